//! IngressClassParams replace annotations, and `--enforce-class-policy` closes the ways round them.

use albatross_build::ingress::CLASS_ANNOTATION;
use serde_json::{Value, json};

use crate::scene::*;

fn with_params(spec: Value, pairs: Pairs) -> Scene {
    let mut scene = Scene::with(pairs);
    scene.class("alb", Some(spec));
    scene
}

#[test]
#[rustfmt::skip]
fn each_field_replaces_its_annotation() {
    let pair = json!([{"key": "k", "value": "class"}]);
    let listeners = json!([{"protocol": "HTTP", "port": 443}, {"protocol": "HTTPS", "port": 443, "listenerAttributes": pair}]);
    for (spec, annotation, path, value) in [
        (json!({"loadBalancerName": "class"}), ("load-balancer-name", "own"), "alb /name", json!("class")),
        (json!({"scheme": "internet-facing"}), ("scheme", "typo"), "alb /scheme", json!("internet-facing")),
        (json!({"ipAddressType": "dualstack"}), ("ip-address-type", "ipv4"), "alb /ipAddressType", json!("dualstack")),
        (json!({"sslPolicy": "class"}), ("ssl-policy", "own"), "443 /sslPolicy", json!("class")),
        (json!({"targetType": "ip"}), ("target-type", "instance"), "tg /targetType", json!("ip")),
        (json!({"certificateArn": ["arn:class"]}), HTTPS, "443 /certificates", json!([{"certificateARN": "arn:class"}])),
        (json!({"sslRedirectPort": "443"}), ("ssl-redirect", "1"), "80 /defaultActions/0/redirectConfig/port", json!("443")),
        (json!({"inboundCIDRs": ["10.0.0.0/8"]}), ("inbound-cidrs", "0.0.0.0/0"), "sg /ingress/0/ipRanges/0/cidrIP", json!("10.0.0.0/8")),
        (json!({"prefixListsIDs": ["pl-1"]}), ("security-group-prefix-lists", "pl-0"), "sg /ingress/0/prefixLists/0/listID", json!("pl-1")),
        (json!({"PrefixListsIDs": ["pl-1"]}), ("security-group-prefix-lists", "pl-0"), "sg /ingress/0/prefixLists/0/listID", json!("pl-1")),
        (json!({"subnets": {"ids": ["subnet-public-b", "subnet-public-a"]}}), ("subnets", "x"), "alb /subnetMapping/0/subnetID", json!("subnet-public-b")),
        (json!({"subnets": {"tags": {"Name": ["x", "dmz"]}}}), ("subnets", "x"), "alb /subnetMapping/0/subnetID", json!("subnet-public-a")),
        (json!({"tags": pair}), ("tags", "k=own,j=own"), "tg /tags", json!({"k": "class", "j": "own"})),
        (json!({"loadBalancerAttributes": pair}), ("load-balancer-attributes", "k=own"), "alb /loadBalancerAttributes", pair.clone()),
        (json!({"listeners": listeners}), ("listener-attributes.HTTPS-443", "k=own"), "443 /listenerAttributes/0/Value", json!("class")),
        (json!({"minimumLoadBalancerCapacity": {"capacityUnits": 0}}), ("minimum-load-balancer-capacity", "CapacityUnits=1"), "alb /minimumLoadBalancerCapacity/capacityUnits", json!(0)),
        (json!({"ipamConfiguration": {"ipv4IPAMPoolId": "class"}}), ("ipam-ipv4-pool-id", "own"), "alb /ipv4IPAMPool", json!("class")),
        (json!({"wafv2AclArn": "arn:class"}), ("wafv2-acl-arn", "none"), "waf /webACLARN", json!("arn:class")),
        (json!({"wafv2AclName": "class"}), ("wafv2-acl-name", "own"), "waf /webACLARN", json!("arn:class")),
    ] {
        let built = with_params(spec.clone(), &[HTTPS, BOTH_PORTS, annotation]).build();
        assert_eq!(built.at(path), value, "{spec}");
        built.assert_warned("a", "has no effect: IngressClassParams alb sets it");
    }
}

#[test]
fn repeating_the_classs_value_is_not_warned_of() {
    with_params(
        json!({"scheme": "internal", "targetType": "ip"}),
        &[("scheme", "internal"), ("target-type", "ip")],
    )
    .build()
    .assert_clean();
}

#[test]
fn the_first_members_class_attributes_excuse_a_conflict_on_their_key() {
    let mut scene = with_params(
        json!({"loadBalancerAttributes": [{"key": "k", "value": "0"}]}),
        &[("load-balancer-attributes", "k=1")],
    );
    let built = scene.ingress("b", &[("load-balancer-attributes", "k=2,j=2")]).build();
    assert_eq!(
        built.at("alb /loadBalancerAttributes"),
        json!([{"key": "j", "value": "2"}, {"key": "k", "value": "0"}])
    );
}

#[test]
fn a_bad_value_in_params_is_refused_there_and_never_turns_a_redirect_off() {
    let built = with_params(json!({"sslRedirectPort": "https"}), &[HTTPS, BOTH_PORTS]).build();
    built.assert_refused("a", "IngressClassParams alb: spec.sslRedirectPort = 'https'");
}

#[test]
fn a_way_round_the_class_is_a_warning_until_the_policy_is_enforced() {
    let cidrs = json!({"inboundCIDRs": ["10.0.0.0/8"]});
    for (spec, annotation, text) in [
        (json!({"wafv2AclArn": "arn:acl"}), ("wafv2-acl-name", "none"), "replaces the web ACL"),
        (cidrs.clone(), ("security-groups", "sg-1"), "voids the inbound sources"),
        (cidrs.clone(), ("security-group-prefix-lists", "pl-1"), "widens the inbound sources"),
        (json!({"prefixListsIDs": ["pl-1"]}), ("inbound-cidrs", "0.0.0.0/0"), "widens the inbound sources"),
        (json!({"group": {"name": "edge"}}), (CLASS_ANNOTATION, "alb"), "gets round it"),
        (cidrs, (CLASS_ANNOTATION, "alb"), "gets round it"),
    ] {
        let mut scene = with_params(spec, &[annotation]);
        scene.ingress("b", &[]).build().assert_warned("a", text);
        scene.settings.enforce_class_policy = true;
        let built = scene.build();
        built.assert_refused("a", text);
        assert_eq!(built.outcomes(), "a=absent b=current");
    }
}
