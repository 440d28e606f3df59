//! The limit on a namespace's rules, reserved settings, and mistakes in a class's annotations.

use albatross_model::facts::{Answer, Query};
use albatross_model::{Quota, Quotas};
use serde_json::{Value, json};

use crate::scene::*;

fn paths(count: usize) -> [Value; 1] {
    let paths: Vec<_> = (0..count).map(|index| format!("Exact /{index} web")).collect();
    [rule("", &paths.iter().map(String::as_str).collect::<Vec<_>>())]
}

fn on(host: &str, count: usize) -> [Value; 1] {
    let [mut rule] = paths(count);
    rule["host"] = format!("{host}.example.com").into();
    [rule]
}

#[test]
fn a_namespace_is_refused_rules_past_its_limit_and_keeps_those_that_it_has() {
    let mut scene = Scene::new();
    scene
        .term("alb", "namespace-rule-limit", "5")
        .routed("b", &[], &on("b", 3))
        .routed("dev/a", &[], &on("dev", 5))
        .deploy()
        .assert_clean();
    scene.routed("a", &[], &on("a", 3)).routed("c", &[], &on("c", 2));
    let built = scene.deploy();
    built.assert_refused("a", "namespace shop would have more than its 5 rules");
    assert_eq!(built.outcomes(), "dev/a=current a=absent b=current c=current");

    let two_ports = [("listen-ports", r#"[{"HTTP":80},{"HTTP":81}]"#)];
    scene.routed("c", &two_ports, &on("c", 2)).build().assert_refused("c", "its 5 rules");
    scene.routed("c", &[], &on("c", 2)).term("alb", "namespace-rule-limit", "1").records.clear();
    assert_eq!(scene.deploy().outcomes(), "dev/a=current a=absent b=current c=current");
    assert!(scene.routed("b", &[], &on("renamed", 3)).build().outcomes().contains("b=current"));
}

fn reserved() -> Scene {
    let listeners = json!([{"port": 8443, "protocol": "HTTPS"}]);
    let params = json!({"group": {"name": "edge"}, "scheme": "internal", "tags": [{"key": "cost", "value": "web"}], "listeners": listeners});
    let mut scene = Scene::new();
    scene
        .class("alb", Some(params))
        .term("alb", "reserve-group-settings", "true")
        .ingress("base", &[])
        .deploy();
    scene
}

#[test]
fn where_settings_are_reserved_a_member_sets_only_its_own() {
    for pair in [
        ("inbound-cidrs", "192.0.2.0/24"),
        ("security-groups", "sg-1"),
        ("ssl-redirect", "443"),
        ("load-balancer-attributes", "idle_timeout.timeout_seconds=1"),
        ("listener-attributes.HTTP-80", "routing.http.response.server.enabled=false"),
        ("tags", "cost=web,team=shop"),
        ("wafv2-acl-arn", "none"),
        ("enable-frontend-nlb", "true"),
        ("listen-ports", r#"[{"HTTP":443}]"#),
        ("listen-ports", r#"[{"HTTP":8080}]"#),
    ] {
        let mut scene = reserved();
        let before = scene.build().json;
        let built = scene.ingress("a", &[pair]).build();
        built.assert_refused("a", pair.0);
        built.assert_refused("a", "IngressClass alb has albatross/reserve-group-settings");
        assert_eq!(built.json, before, "{pair:?}");
    }
    reserved()
        .specified("a", &[], json!({"defaultBackend": backend("web")}))
        .build()
        .assert_refused("a", "spec.defaultBackend");

    let ports = ("listen-ports", r#"[{"HTTP":80},{"HTTPS":443},{"HTTPS":8443}]"#);
    let own = [("scheme", "internal"), ("tags", "cost=web"), ("healthcheck-path", "/ok"), ports, HTTPS];
    reserved().ingress("a", &own).build().assert_clean();
}

#[test]
fn another_class_or_the_old_annotation_gets_round_no_term() {
    for class in [json!("other"), json!(null)] {
        let by_annotation = [("kubernetes.io/ingress.class", "alb")];
        let pairs = if class.is_null() { &by_annotation[..] } else { &[] };
        let spec = json!({"ingressClassName": class, "rules": paths(3)});
        let mut scene = reserved();
        scene.settings.enforce_class_policy = false;
        scene.class("other", None).specified("dev/a", pairs, spec);
        scene.build().assert_refused("dev/a", "reserved for IngressClass alb");
        scene.term("alb", "reserve-group-settings", "false").term("alb", "namespace-rule-limit", "2");
        scene.build().assert_refused("dev/a", "its 2 rules");
    }
}

#[test]
fn a_served_member_keeps_its_settings_when_they_become_reserved() {
    let mut scene = Scene::with(&[("inbound-cidrs", "192.0.2.0/24")]);
    let before = scene.ingress("b", &[]).deploy();
    let after = scene.term("alb", "reserve-group-settings", "true").build();
    assert_eq!((after.outcomes().as_str(), &after.json), ("a=last-good b=current", &before.json));
}

#[test]
fn a_slip_in_a_term_fails_closed_and_is_reported() {
    for (name, value, refusal, warning) in [
        ("host-ownership", "yes", "belongs to namespace shop", "the cautious value"),
        ("host-ownershp", "true", "belongs to namespace shop", "write albatross/host-ownership"),
        ("namespace-rule-limit", "ten", "its 0 rules", "the cautious value"),
        ("namespace-rules-limit", "10", "its 0 rules", "write albatross/namespace-rule-limit"),
        ("reserve-group-setting", "true", "affects every member", "write albatross/reserve-group-settings"),
    ] {
        let mut scene = Scene::new();
        scene.routed("a", &[], &on("a", 1)).deploy();
        let built = scene
            .term("alb", name, value)
            .routed("dev/b", &[("tags", "a=b")], &[rule("a.example.com", &["Exact /b web"])])
            .build();
        built.assert_refused("dev/b", refusal);
        built.assert_warned("a", warning);
    }
    Scene::with(&[("albatross/host-ownership", "true")])
        .build()
        .assert_warned("a", "set it on the IngressClass");
}

#[test]
fn a_refused_member_with_no_record_counts_with_its_live_rules_whatever_it_asks_for_now() {
    for host in ["a", "renamed"] {
        let mut scene = Scene::new();
        scene.term("alb", "namespace-rule-limit", "4").routed("a", &[], &on("a", 3)).deploy();
        scene.routed("a", &[("healthcheck-interval-seconds", "soon")], &on(host, 3)).records.clear();
        let built = scene.routed("b", &[], &on("b", 2)).build();
        built.assert_refused("b", "its 4 rules");
        assert_eq!(built.group.kept_rules, [(name("a"), 3)].into());
        assert_eq!(scene.routed("b", &[], &on("b", 1)).build().outcomes(), "a=absent b=current");
    }
}

#[test]
fn a_kept_rule_counts_once_when_one_member_has_it_and_another_asks_for_it() {
    let mut scene = Scene::new();
    scene.routed("a", &[], &on("a", 1)).routed("b", &[], &on("b", 3)).deploy();
    let bad = [("healthcheck-interval-seconds", "soon")];
    scene.routed("a", &bad, &on("b", 3)).routed("b", &bad, &on("other", 1)).records.clear();
    assert_eq!(scene.build().group.kept_rules.values().sum::<usize>(), 4);
}

#[test]
fn neither_a_copied_manifest_nor_a_dropped_redirect_gets_round_the_limit() {
    let mut scene = Scene::new();
    scene.term("alb", "namespace-rule-limit", "3").routed("a", &[], &on("a", 3)).deploy();
    for copy in ["copy", "dev/own"] {
        scene.routed(copy, &[], &on("a", 3)).served.insert(copy.to_owned());
    }
    scene.routed("dev/more", &[("group.order", "-1")], &on("dev", 1));
    let built = scene.build();
    built.assert_refused("copy", "its 3 rules");
    built.assert_refused("dev/own", "its 3 rules");

    let mut scene = Scene::new();
    let pairs = [BOTH_PORTS, HTTPS, ("ssl-redirect", "443")];
    scene.term("alb", "namespace-rule-limit", "3").routed("a", &pairs, &on("a", 3)).deploy().assert_clean();
    scene.routed("a", &pairs[..2], &on("a", 3)).build().assert_refused("a", "its 3 rules");
}

#[test]
fn where_settings_are_reserved_an_early_order_does_not_make_a_certificate_the_default() {
    let mut scene = reserved();
    let before = scene.ingress("b", &[HTTPS]).deploy().at("443 /certificates");
    let early = [("certificate-arn", "arn:other"), ("group.order", "-9")];
    let after = scene.routed("a", &early, &on("a", 1)).deploy().at("443 /certificates");
    assert_eq!((&after[0], after.as_array().map(Vec::len)), (&before[0], Some(2)));
}

#[test]
fn an_annotation_for_ingresses_on_a_class_is_reported() {
    Scene::with(&[])
        .term("alb", "share-hosts-with", "dev")
        .build()
        .assert_warned("a", "set it on the Ingress");
}

#[test]
fn the_live_rules_of_a_refused_member_without_a_record_take_room() {
    let mut scene = Scene::new();
    let read = [(Quota::Rules.name().unwrap().to_owned(), 5)].into();
    scene.answers.insert(Query::Quotas, Answer::Quotas(Quotas { read, ..Quotas::default() }));
    scene.routed("a", &[], &on("a", 3)).routed("b", &[], &on("b", 1)).deploy();
    scene.records.remove("a");
    scene.routed("a", &[("healthcheck-port", "none")], &on("a", 3));
    assert!(scene.routed("b", &[], &on("b", 2)).build().outcomes().contains("b=current"));
    scene.routed("b", &[], &on("b", 3)).build().assert_refused("b", "more than 5 rules");
}
