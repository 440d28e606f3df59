//! What the commands and the gauges say of a group that has several ALBs.

use super::*;
use crate::render::{offline, stream};

fn class(terms: Value) -> Value {
    let params = json!({"apiGroup": "elbv2.k8s.aws", "kind": "IngressClassParams", "name": "teams"});
    json!([
        {"apiVersion": "elbv2.k8s.aws/v1beta1", "kind": "IngressClassParams", "metadata": {"name": "teams"},
            "spec": {"group": {"name": "edge"}}},
        {"apiVersion": "networking.k8s.io/v1", "kind": "IngressClass", "metadata": {"name": "teams", "annotations": terms},
            "spec": {"controller": "ingress.k8s.aws/alb", "parameters": params}},
    ])
}

#[test]
fn render_and_explain_show_the_albs_of_manifests_and_convert_leaves_the_group_out() {
    let mut sites: Vec<_> = (0..200).map(|index| site(&format!("s{index:03}"), 1).0).collect();
    sites.push(member("with-first").rule(&host("s000"), "Prefix", "/more", "web").0);
    let input = stream(&[&class(json!({"albatross/overflow": "true"})), &App::new("web"), &json!(sites)]);
    let rendered = offline(&["render", "-f", "-", "-o", "json"], &input);
    assert!(
        rendered.code == Some(0) && rendered.stderr.contains("group edge takes 3 ALBs"),
        "{}",
        rendered.stderr
    );
    let models: Vec<Value> =
        rendered.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let groups = |model: &Value| {
        model["resources"]["AWS::ElasticLoadBalancingV2::TargetGroup"].as_object().unwrap().len()
    };
    let shown: Vec<_> = models.iter().map(|model| (text(&model["id"]), groups(model))).collect();
    assert_eq!(shown, [("edge", 80), ("edge@2", 80), ("edge@3", 41)]);
    assert!(models[0].to_string().contains("default/with-first-web:80"));

    for subject in ["http://s199.example.com/0", "ingress/s199"] {
        let explained = offline(&["explain", subject, "-f", "-"], &input);
        assert!(
            explained.code == Some(0) && explained.stdout.contains("Ingress group edge, ALB 3"),
            "{explained:?}"
        );
    }
    let converted = offline(&["convert", "--to", "gateway", "-f", "-"], &input);
    assert!(
        converted.stderr.contains("it has more than one ALB") && !converted.stdout.contains("HTTPRoute"),
        "{}",
        converted.stderr
    );
}

#[test]
fn render_names_the_rule_that_keeps_a_group_from_spreading() {
    let mut sites: Vec<_> = (0..101).map(|index| site(&format!("s{index:03}"), 1).0).collect();
    sites.push(member("catch-all").default_backend("web").0);
    let input = stream(&[&class(json!({"albatross/overflow": "true"})), &App::new("web"), &json!(sites)]);
    let ran = offline(&["render", "-f", "-", "-o", "problems"], &input);
    assert!(ran.stdout.contains("narrow the rule of Ingress default/catch-all for every host"), "{ran:?}");
}

#[tokio::test]
async fn plan_foretells_the_placement_and_status_doctor_and_the_gauges_say_who_uses_what() {
    let world = small_albs().start().await;
    world.teams(&[("overflow", "true"), ("namespace-rule-limit", "20")]).await;
    world.team("blog").await;
    world.join(site("a", 3)).await;
    world.join(site("news", 1).namespace("blog")).await;
    world.settle().await;
    let alone = world.cli(&["plan", "--fail-on=warning,change"]).await;
    assert_eq!(alone.code, Some(0), "{alone:?}");
    let healthy = world.cli(&["doctor"]).await.stdout;
    assert!(
        healthy.contains("ok        sharing") && healthy.contains("edge has 4 of 5 rules: default 3, blog 1"),
        "{healthy}"
    );

    let file = world.scratch.path("b.json");
    std::fs::write(&file, stream(&[&site("b", 2)])).unwrap();
    let planned = world.cli(&["plan", "--scope=input", "-f", file.to_str().unwrap()]).await;
    assert!(
        planned
            .stdout
            .contains("Ingress group edge, ALB 2 serves 1 of the group's Ingresses; new: default/b"),
        "{planned:?}"
    );
    assert!(
        planned.stdout.contains("CreateLoadBalancer") && !planned.stderr.contains("hand-back"),
        "{planned:?}"
    );
    let second = world.join(site("b", 2)).await;
    assert!(planned.stdout.contains(&world.load_balancer(&second).name), "{}", planned.stdout);
    world.join(site("a", 4)).await;
    world.settle().await;

    let whole = world.cli(&["plan", "-o", "json"]).await;
    assert!(whole.code == Some(0) && whole.stderr.contains("After a hand-back"), "{whole:?}");
    let placement = &serde_json::from_str::<Value>(&whole.stdout).unwrap()["placement"];
    assert_eq!(
        (&placement[0]["ingresses"], &placement[1]["ingresses"]),
        (&json!(["blog/news", "default/a"]), &json!(["default/b"]))
    );
    let explained = world.cli(&["explain", &url("b", "/1")]).await;
    assert!(
        explained.stdout.contains("Ingress group edge, ALB 2") && explained.stdout.contains("default/b"),
        "{explained:?}"
    );
    assert!(!world.cli(&["gc"]).await.stdout.contains("edge"));

    let status = world.cli(&["status", "-A"]).await.stdout;
    let usage: Vec<_> = status
        .lines()
        .filter(|line| line.starts_with("edge"))
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    assert_eq!(
        usage,
        ["edge 1 blog 1 1 1 20", "edge 1 default 1 4 1 20", "edge 2 default 1 2 1 20"],
        "{status}"
    );
    let tight = world.cli(&["doctor"]).await.stdout;
    assert!(
        tight.contains("PROBLEM   sharing") && tight.contains("edge has 5 of 5 rules: default 4, blog 1"),
        "{tight}"
    );

    let metrics = world.metrics().await;
    for (name, labels, value) in [
        ("quota_used", [("stack", "edge"), ("quota", "rules")], 5.0),
        ("quota_allowed", [("stack", "edge"), ("quota", "rules")], 5.0),
        ("quota_used", [("stack", "edge@2"), ("quota", "target_groups")], 1.0),
        ("quota_used", [("stack", "edge"), ("quota", "targets")], 2.0),
        ("quota_used", [("stack", "edge"), ("quota", "load_balancers")], 2.0),
        ("quota_allowed", [("stack", "edge"), ("quota", "load_balancers")], 10.0),
        ("namespace_quota_used", [("object_namespace", "default"), ("quota", "rules")], 6.0),
        ("namespace_quota_allowed", [("object_namespace", "blog"), ("quota", "rules")], 20.0),
    ] {
        assert_eq!(metrics.sum(&format!("albatross_{name}"), &labels), value, "{name} {labels:?}");
    }
    world.delete("ingress/b").await;
    world
        .until("its gauges to go", async || {
            world.metrics().await.values("albatross_quota_used", &[("stack", "edge@2")]).is_empty()
        })
        .await;
}
