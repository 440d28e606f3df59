//! Hand edits in AWS are found and undone, within a budget of calls.

use std::time::{Duration, Instant};

use super::*;

#[tokio::test]
async fn hand_edits_and_hand_deletions_are_repaired_and_reported() {
    let world = World::setup().arg("--drift-scan-interval=1s").start().await;
    let alb = group_of(&world, &["a", "b"]).await;
    world.settle().await;
    let (start, mark) = (Instant::now(), world.aws.mark());
    super::orphans::scan_rounds(&world, 2).await;
    world.wrote_nothing_since(mark);
    // One step's calls go out together, and are paid for afterwards.
    assert!((world.aws.calls_since(mark).len() as f64) <= 2.0 * start.elapsed().as_secs_f64() + 5.0);
    assert_eq!(world.metrics().await.sum("albatross_drift_repairs_total", &[]), 0.0);

    let live = world.load_balancer(&alb);
    let rules = &live.listeners[0].rules;
    let conditions = json!([{"Field": "path-pattern", "Values": ["/elsewhere"]}]);
    elb(&world, "ModifyRule", json!({"RuleArn": rules[0].arn, "Conditions": conditions}));
    elb(&world, "DeleteRule", json!({"RuleArn": rules[1].arn}));
    let managed =
        world.aws.snapshot().security_groups.into_iter().find(|group| group.name.starts_with("k8s-site-"));
    let open =
        json!([{"IpProtocol": "tcp", "FromPort": 80, "ToPort": 80, "IpRanges": [{"CidrIp": "0.0.0.0/0"}]}]);
    ec2(&world, "RevokeSecurityGroupIngress", json!({"GroupId": managed.unwrap().id, "IpPermissions": open}));
    world.serves(&alb, "/a", "a").await;
    world.serves(&alb, "/b", "b").await;
    assert_eq!(world.warning("ingress/a", "ModifyRule").await.reason, "DriftRepaired");
    assert_eq!(world.warning("ingress/b", "CreateRule").await.reason, "DriftRepaired");
    let repairs = async |kind| world.metrics().await.sum("albatross_drift_repairs_total", &[("kind", kind)]);
    assert!(repairs("rule").await >= 2.0 && repairs("security_group").await >= 1.0);

    elb(&world, "DeleteListener", json!({"ListenerArn": live.listeners[0].arn}));
    elb(&world, "DeleteTargetGroup", json!({"TargetGroupArn": live.target_groups.first()}));
    world.serves(&alb, "/a", "a").await;
    world.serves(&alb, "/b", "b").await;

    elb(&world, "DeleteLoadBalancer", json!({"LoadBalancerArn": live.arn}));
    let again = async || Some(world.hostname("ingress/a").await).filter(|name| *name != alb);
    world.serves(&world.until("a new load balancer", again).await, "/b", "b").await;
}

#[tokio::test]
async fn with_the_scan_off_an_idle_controller_makes_no_call() {
    let world = World::setup().arg("--drift-scan-interval=0").start().await;
    group_of(&world, &["a"]).await;
    world.settle().await;
    let mark = world.aws.mark();
    world.annotate("ingress/a", "example.com/note", Some("changes nothing")).await;
    world.annotate("service/a", "example.com/note", Some("changes nothing")).await;
    world.throughout(Duration::from_secs(3), "no call is made", async || world.aws.mark() == mark).await;
}
