//! Bindings while AWS, the webhooks or people misbehave.

use aws_sim::Fault;

use super::*;

#[tokio::test]
async fn hand_edits_of_targets_and_rules_are_undone() {
    let world = World::setup().arg("--drift-scan-interval=2s").start().await;
    let (alb, nodes) = (Alb::new(&world, "site", "ip"), &world.network.node_security_group);
    world.apps(&["web"]).await;
    let pods = pod_targets(&world, "web", 1).await;
    world.apply(alb.binding("web", 8080)).await;
    world.serves(&alb.dns_name, "/", "web").await;
    let rules = Vec::from_iter(marked_rules(&world, nodes));

    let ours = json!([{"Id": pods[0].trim_end_matches(":8080"), "Port": 8080}]);
    elb(&world, "DeregisterTargets", json!({"TargetGroupArn": alb.target_group, "Targets": ours}));
    elb(
        &world,
        "RegisterTargets",
        json!({"TargetGroupArn": alb.target_group, "Targets": [{"Id": "10.0.64.250"}]}),
    );
    let source = json!([{"GroupId": alb.security_group, "Description": MARKER}]);
    let rule = |port| json!({"GroupId": nodes, "IpPermissions": [{"IpProtocol": "tcp", "FromPort": port, "ToPort": port, "UserIdGroupPairs": source}]});
    ec2(&world, "RevokeSecurityGroupIngress", rule(8080));
    ec2(&world, "AuthorizeSecurityGroupIngress", rule(22));

    holds(&world, &alb.target_group, &pods).await;
    has_rules(&world, nodes, &rules).await;
    for said in [&pods[0], "10.0.64.250:80", "authorizing TCP 8080-8080"] {
        assert_eq!(world.warning("tgb/web", said).await.reason, "DriftRepaired");
    }
    for kind in ["targets", "backend_rules"] {
        assert!(world.metrics().await.sum("albatross_drift_repairs_total", &[("kind", kind)]) >= 1.0);
    }

    elb(&world, "DeleteLoadBalancer", json!({"LoadBalancerArn": world.load_balancer("site").arn}));
    let delete = async || {
        world.aws.call(Service::Elb, "DeleteTargetGroup", json!({"TargetGroupArn": alb.target_group})).is_ok()
    };
    world.until("the target group to be deleted", delete).await;
    assert!(reports(&world, "web", "False", "FailedReconcile").await.contains("TargetGroupNotFound"));
}

#[tokio::test]
async fn after_a_restart_new_pods_go_before_verification_which_still_finds_drift() {
    let world = World::setup().arg("--drift-scan-interval=0").start().await;
    let group = target_group(&world, "site", json!({}));
    world.apps(&["web"]).await;
    world.pods("web", 1).await;
    world.apply(binding("web", &group, json!({}))).await;
    checkpointed(&world, "web").await;
    world.stop().await;
    elb(&world, "RegisterTargets", json!({"TargetGroupArn": group, "Targets": [{"Id": "10.0.64.250"}]}));

    let verification = world.aws.inject(Fault::hold().on("DescribeTargetHealth"));
    world.restart().await;
    verification.reached().await;
    world.scale("web", 2).await;
    let pods = pod_targets(&world, "web", 2).await;
    holds(&world, &group, pods.iter().map(String::as_str).chain(["10.0.64.250:80"])).await;
    verification.release();
    holds(&world, &group, &pods).await;
}

#[tokio::test]
async fn targets_follow_the_pods_while_a_webhook_refuses_every_checkpoint() {
    let world = World::new().await;
    let group = target_group(&world, "site", json!({}));
    world.apply(App::new("web").replicas(2)).await;
    world.pods("web", 2).await;
    world.apply(binding("web", &group, json!({}))).await;
    let before = checkpointed(&world, "web").await;

    let rules = json!([{"apiGroups": ["elbv2.k8s.aws"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["targetgroupbindings"]}]);
    world.apply(json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": "down"},
        "webhooks": [{
            "name": "down.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "rules": rules,
            "clientConfig": {"service": {"namespace": "default", "name": "missing"}},
        }],
    })).await;
    let touch = json!({"metadata": {"labels": {"touched": "yes"}}});
    world
        .until("updates to be refused", async || world.cluster.patch("tgb/web", &touch).await.is_err())
        .await;

    for replicas in [1, 3] {
        world.scale("web", replicas).await;
        holds(&world, &group, pod_targets(&world, "web", replicas).await).await;
    }
    world.delete("validatingwebhookconfiguration/down").await;
    world.until("the checkpoint to catch up", async || checkpointed(&world, "web").await != before).await;
}

#[tokio::test]
async fn a_slow_deregistration_holds_up_no_registration_and_changes_are_gathered() {
    let world = World::new().await;
    let group = target_group(&world, "site", json!({}));
    world.apply(App::new("web").replicas(2)).await;
    world.apply(binding("web", &group, json!({}))).await;
    let mut all = pod_targets(&world, "web", 2).await;
    holds(&world, &group, &all).await;
    checkpointed(&world, "web").await;

    let removal = world.aws.inject(Fault::hold().on("DeregisterTargets"));
    let leaving = name_of(&world.pods("web", 2).await[0]);
    world.annotate(&leaving, READY_ANNOTATION, Some("false")).await;
    removal.reached().await;
    world.until("the checkpoint to be cleared", async || checkpoint(&world, "web").await.is_empty()).await;
    world.annotate(&leaving, READY_ANNOTATION, None).await;

    let (mark, first) = (world.aws.mark(), world.aws.inject(Fault::hold().on("RegisterTargets").times(1)));
    world.scale("web", 12).await;
    all = pod_targets(&world, "web", 12).await;
    let in_slices = async || {
        world.list("endpointslices").await.iter().map(|it| items(&it["endpoints"]).len()).sum::<usize>() >= 12
    };
    world.until("the slice to have every Pod", in_slices).await;
    first.reached().await;
    first.release();
    holds(&world, &group, &all).await;
    assert!(writes(&world, mark).len() <= 4, "{:?}", writes(&world, mark));

    // The call that was held takes out a Pod that has since come back.
    let mark = world.aws.mark();
    removal.release();
    world
        .until("it to be registered again", async || {
            writes(&world, mark) == ["DeregisterTargets", "RegisterTargets"]
        })
        .await;
    holds(&world, &group, &all).await;
}

#[tokio::test]
async fn old_targets_stay_while_no_new_one_can_be_registered() {
    let world = World::new().await;
    let alb = Alb::new(&world, "site", "ip");
    world.apps(&["web", "next"]).await;
    world.apply(alb.binding("web", 8080)).await;
    world.serves(&alb.dns_name, "/", "web").await;
    world.pods("next", 1).await;

    let denial = world.aws.inject(Fault::fail("AccessDenied").on("RegisterTargets"));
    world.patch("tgb/web", json!({"spec": {"serviceRef": {"name": "next"}}})).await;
    assert!(reports(&world, "web", "False", "FailedReconcile").await.contains("RegisterTargets"));
    world.settle().await;
    assert_eq!(must(must(world.get(&alb.dns_name, "/").await).echo()).app, "web");
    assert!(denial.hits() <= 3, "{} attempts", denial.hits());

    denial.release();
    for action in ["RegisterTargets", "DeregisterTargets"] {
        world.aws.inject(Fault::lose_reply().on(action).times(1));
    }
    world.scale("next", 2).await;
    holds(&world, &alb.target_group, pod_targets(&world, "next", 2).await).await;
    ready(&world, "web").await;
}

#[tokio::test]
async fn an_instance_that_aws_refuses_keeps_out_no_other() {
    let world = World::new().await;
    let group = target_group(&world, "site", json!({"TargetType": "instance"}));
    let stopped = world.kubelet.nodes()[0].instance.id.clone();
    world.apply(App::new("web").service).await;
    world.aws.terminate_instance(&stopped).unwrap();
    world.apply(binding("web", &group, json!({}))).await;

    assert!(reports(&world, "web", "False", "FailedReconcile").await.contains(&stopped));
    assert_eq!(targets(&world, &group).len(), 2);
    world.delete("node/node-0").await;
    ready(&world, "web").await;
}

#[tokio::test]
async fn resources_too_new_for_aws_to_show_are_waited_for_without_alarm() {
    let world = World::setup().arg("--aws-read-lag=60s").start().await;
    let alb = Alb::new(&world, "site", "ip");
    world.apps(&["web"]).await;
    world.pods("web", 1).await;
    let faults = [
        ("DescribeTargetHealth", "TargetGroupNotFound"),
        ("RegisterTargets", "TargetGroupNotFound"),
        ("AuthorizeSecurityGroupIngress", "InvalidGroup.NotFound"),
    ]
    .map(|(action, code)| world.aws.inject(Fault::fail(code).on(action).times(2)));
    world.apply(alb.binding("web", 8080)).await;

    world.event("tgb/web", "SuccessfullyReconciled").await;
    assert_eq!(faults.map(|fault| fault.hits()), [2; 3]);
    world.serves(&alb.dns_name, "/", "web").await;
    assert_eq!(world.events("tgb/web").await.len(), 1);
    assert_eq!(world.errors(), [] as [Value; 0]);
}
