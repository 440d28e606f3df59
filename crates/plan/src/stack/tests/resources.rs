use albatross_model::*;

use super::cloud::Cloud;
use super::site::*;
use crate::{Op, Plan};

/// The actions of the changes that no failure of `action` would block.
fn independent_of(plan: &Plan, action: &str) -> Vec<&'static str> {
    let mut blocked = Vec::new();
    for change in &plan.changes {
        blocked.push(change.op.action() == action || change.after.iter().any(|earlier| blocked[*earlier]));
    }
    plan.changes
        .iter()
        .zip(blocked)
        .filter(|(_, blocked)| !blocked)
        .map(|(change, _)| change.op.action())
        .collect()
}

#[test]
fn a_new_stack_is_built_without_a_read_and_deleted_in_dependency_order() {
    let mut cloud = Cloud::new();
    let built = [
        "CreateSecurityGroup",
        "AuthorizeSecurityGroupIngress",
        "CreateTargetGroup",
        "CreateTargetGroupBinding",
        "CreateLoadBalancer",
        "CreateListener",
        "AddListenerCertificates",
        "CreateRule",
    ];
    assert_eq!(cloud.converge(&site(&[("/", "red")])), built);
    let deleted =
        ["DeleteLoadBalancer", "DeleteTargetGroupBinding", "DeleteSecurityGroup", "DeleteTargetGroup"];
    assert_eq!(cloud.converge(&empty()), deleted);
}

#[test]
fn tags_are_authoritative_but_for_the_keys_that_others_own() {
    let model = site(&[("/", "red")]);
    let mut cloud = Cloud::serving(&model);
    cloud.settings().external_managed_tags.insert("cost".to_owned());
    let foreign =
        pairs([("aws:x", "1"), ("cost", "1"), ("kubernetes.io/cluster/prod", "owned"), ("stray", "1")]);
    cloud.live().load_balancers[0].tags.extend(foreign);
    cloud.policy().keep_unknown_tags = true;
    assert!(cloud.writes(&model).is_empty());
    cloud.policy().keep_unknown_tags = false;
    assert_eq!(cloud.writes(&model), ["RemoveTags"]);
    let tags = &cloud.live().load_balancers[0].tags;
    assert_eq!((tags.len(), tags.get("stray")), (6, None));
}

#[test]
fn a_resource_whose_resource_tag_was_removed_is_recognised_by_name_and_tagged_again() {
    let model = site(&[("/", "red")]);
    let mut cloud = Cloud::serving(&model);
    cloud.live().load_balancers[0].tags.remove("ingress.k8s.aws/resource");
    assert_eq!(cloud.writes(&model), ["AddTags"]);
}

#[test]
fn default_tags_reach_a_frontend_nlb_only_along_with_a_real_change() {
    let tagged = |path| {
        edited(&with_frontend(site(&[(path, "red")])), |model| {
            model.load_balancers.get_mut(FRONTEND_NLB_ID).unwrap().tags = pairs([("owner", "kops")]);
            model.listeners.get_mut("FrontendNlb-ls-TCP-443").unwrap().tags = pairs([("owner", "kops")]);
        })
    };
    let mut cloud = Cloud::serving(&with_frontend(site(&[("/a", "red")])));
    cloud.settings().default_tags = pairs([("owner", "kops")]);
    assert!(cloud.writes(&tagged("/a")).is_empty());
    assert_eq!(cloud.writes(&tagged("/b")), ["ModifyRule", "AddTags", "AddTags"]);
}

#[test]
fn the_default_certificate_may_or_may_not_be_in_the_sni_list() {
    let model = edited(&site(&[]), |model| https(model).certificates = certificates(&["first", "second"]));
    let mut cloud = Cloud::serving(&model);
    assert!(cloud.writes(&model).is_empty());
    assert!(cloud.live().load_balancers[0].listeners[0].sni_certificates.as_mut().unwrap().remove("first"));
    assert!(cloud.writes(&model).is_empty());
}

#[test]
fn certificates_are_added_before_old_ones_go_unless_the_quota_is_full() {
    let with = |arns: &[&str]| edited(&site(&[]), |model| https(model).certificates = certificates(arns));
    let mut cloud = Cloud::serving(&with(&["a", "b"]));
    let (add, remove) = ("AddListenerCertificates", "RemoveListenerCertificates");
    assert_eq!(cloud.writes(&with(&["c", "b"])), [add, "ModifyListener", remove]);
    assert!(independent_of(&cloud.plan(&with(&["c", "d"])), add).is_empty());
    cloud.policy().learnt.certificates_full = true;
    assert!(cloud.plan(&with(&["c", "d"])).notices[0].disruptive);
    assert_eq!(cloud.writes(&with(&["c", "d"])), [remove, add]);
}

#[test]
fn a_listener_that_cannot_be_created_keeps_the_old_port_open_and_blocks_nothing_else() {
    let cloud = Cloud::serving(&site(&[("/", "red")]));
    let moved = edited(&site_with(&[8443], &[route("/", "red")], None), |model| {
        model.target_groups.get_mut("red").unwrap().health_check.path = Some("/ready".to_owned());
    });
    let plan = cloud.plan(&moved);
    assert_eq!(
        independent_of(&plan, "CreateListener"),
        ["AuthorizeSecurityGroupIngress", "ModifyTargetGroup"]
    );
    assert_eq!(plan.changes.iter().filter(|change| change.destructive).count(), 2);
}

#[test]
fn inbound_rules_are_added_before_old_ones_go_and_host_bits_make_no_difference() {
    let allowing = |cidr: &str| {
        edited(&site(&[]), |model| {
            let group = model.security_groups.get_mut(MANAGED_SECURITY_GROUP_ID).unwrap();
            group.ingress = [permission(443, Source::Cidr(cidr.parse().unwrap()))].into();
        })
    };
    let mut cloud = Cloud::serving(&allowing("10.0.0.0/8"));
    assert!(cloud.writes(&allowing("10.1.2.3/8")).is_empty());
    let mut order = ["AuthorizeSecurityGroupIngress", "RevokeSecurityGroupIngress"];
    assert_eq!(cloud.writes(&allowing("10.0.0.0/16")), order);
    cloud.policy().learnt.security_group_full = true;
    order.reverse();
    assert_eq!(cloud.writes(&allowing("10.0.0.0/24")), order);
}

#[test]
fn a_target_group_deleted_by_hand_comes_back_with_a_binding_of_the_same_name() {
    let model = site(&[("/", "red")]);
    let mut cloud = Cloud::serving(&model);
    cloud.live().load_balancers[0].listeners[0].rules.clear();
    cloud.live().target_groups.clear();
    let writes = cloud.writes(&model);
    assert_eq!(
        writes,
        ["CreateTargetGroup", "CreateRule", "DeleteTargetGroupBinding", "CreateTargetGroupBinding"]
    );
    assert_eq!(cloud.live().bindings[0].name, model.bindings["red"].metadata);
}

#[test]
fn a_target_group_of_another_ip_family_is_replaced_under_a_free_name() {
    let old = site(&[("/", "red")]);
    let new =
        edited(&old, |model| model.target_groups.get_mut("red").unwrap().ip_address_type = IpFamily::Ipv6);
    let mut cloud = Cloud::serving(&old);
    cloud.advance(&new);
    assert_eq!((cloud.live().target_groups.len(), cloud.live().bindings.len()), (2, 2));
    cloud.converge(&new);
    let live = cloud.live();
    assert_eq!((live.target_groups.len(), live.target_groups[0].spec.ip_address_type), (1, IpFamily::Ipv6));
    assert_eq!(live.bindings[0].spec.target_group_arn, live.target_groups[0].arn);
}

#[test]
fn a_binding_is_patched_only_for_what_can_change_and_nothing_waits_for_it() {
    let model = site(&[("/", "red")]);
    let mut cloud = Cloud::serving(&model);
    cloud.live().bindings[0].spec.target_group_protocol = None;
    assert!(cloud.writes(&model).is_empty());
    cloud.live().bindings[0].spec.networking = None;
    assert!(matches!(cloud.plan(&model).changes[0].op, Op::UpdateBinding { .. }));
    assert!(cloud.advance(&model).changes.is_empty() && !cloud.live().bindings[0].ready);
}

#[test]
fn a_setting_that_leaves_the_model_stays_in_force_with_a_notice() {
    let plain = site(&[("/", "red")]);
    let mut cloud = Cloud::new();
    cloud.converge(&edited(&plain, |model| {
        alb(model).attributes = pairs([("idle_timeout.timeout_seconds", "600")]);
        alb(model).minimum_capacity = Some(Capacity { capacity_units: 100 });
        model.web_acl =
            Some(WebAclAssociation { web_acl_arn: "acl".into(), load_balancer: Token::to(LOAD_BALANCER_ID) });
        https(model).mutual_authentication = Some(MutualAuthentication {
            mode: MutualAuthenticationMode::Passthrough,
            trust_store_arn: String::new(),
            ignore_client_certificate_expiry: None,
            advertise_trust_store_ca_names: None,
        });
        let Action::Forward { config } = &mut model.rules.get_mut("443:1").unwrap().actions[0] else {
            panic!()
        };
        config.stickiness = Some(Stickiness { enabled: Some(true), duration_seconds: Some(60) });
    }));
    let plan = cloud.plan(&plain);
    assert!(plan.changes.is_empty());
    for subject in
        ["idle_timeout", "capacity units", "acl is no longer", "mutual authentication", "stickiness"]
    {
        assert!(plan.notices.iter().any(|notice| notice.message.contains(subject)), "{subject}");
    }
    cloud.settings().gates.set(Gate::EnhancedDefaultBehavior, true);
    assert_eq!(cloud.writes(&plain), ["ModifyListener"]);
}

#[test]
fn only_a_shield_protection_of_our_own_is_deleted() {
    let with = |enabled| {
        edited(&site(&[]), |model| {
            model.shield = Some(ShieldProtection { enabled, load_balancer: Token::to(LOAD_BALANCER_ID) })
        })
    };
    let mut cloud = Cloud::serving(&with(true));
    assert_eq!(cloud.writes(&with(false)), ["DeleteProtection"]);
    cloud.live().load_balancers[0].shield =
        Some(observed::Shield::Protected { id: "1".into(), name: "theirs".into() });
    assert!(cloud.writes(&with(false)).is_empty());
}

#[test]
fn a_listener_gains_https_before_its_authentication_and_loses_it_after() {
    let secure = site_with(&[443], &[route("/", "red").guarded()], None);
    let plain = edited(&site(&[("/", "red")]), |model| {
        https(model).protocol = Protocol::Http;
        https(model).certificates.clear();
    });
    let mut cloud = Cloud::serving(&plain);
    assert!(cloud.plan(&secure).notices[0].disruptive);
    assert_eq!(cloud.writes(&secure), ["ModifyListener", "ModifyRule"]);
    assert_eq!(cloud.writes(&plain), ["ModifyRule", "ModifyListener"]);
}

#[test]
fn a_port_redirects_only_once_the_new_listener_has_its_rules() {
    let routes = [route("/", "red")];
    let cloud = Cloud::serving(&site_with(&[80], &routes, None));
    let redirecting = edited(&site_with(&[80, 443], &routes, None), |model| {
        let config =
            Redirect { port: Some("443".into()), status_code: "HTTP_301".into(), ..Redirect::default() };
        model.listeners.get_mut("80").unwrap().default_actions = vec![Action::Redirect { config }];
        model.rules.remove("80:1");
    });
    let plan = cloud.plan(&redirecting);
    let early = ["AuthorizeSecurityGroupIngress", "CreateListener", "AddListenerCertificates"];
    assert_eq!(independent_of(&plan, "CreateRule"), early);
    assert_eq!(plan.changes.len(), early.len() + ["CreateRule", "ModifyListener", "DeleteRule"].len());
}
