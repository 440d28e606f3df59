//! What a new leader reads, and what it does before it has listed every Pod.

use super::*;

/// Whether an app's slices have `count` endpoints, and were last written before its checkpoint.
async fn has_fresh_checkpoint(world: &World, app: &str, count: usize) -> bool {
    let mut slices = world.list("endpointslices").await;
    slices.retain(|slice| slice["metadata"]["labels"]["kubernetes.io/service-name"] == app);
    let binding = world.object(&format!("tgb/{app}")).await;
    let written = text(&binding["metadata"]["annotations"][format!("{CHECKPOINT}-timestamp")]).parse::<i64>();
    let mut writes = slices.iter().flat_map(|slice| slice["metadata"]["managedFields"].as_array().unwrap());
    let second = |write: &Value| text(&write["time"]).parse::<jiff::Timestamp>().unwrap().as_second();
    slices.iter().filter_map(|slice| slice["endpoints"].as_array()).flatten().count() == count
        && written.is_ok_and(|written| writes.all(|write| second(write) < written))
}

/// Dates an app's slices long ago, and its checkpoint before them.
async fn outdate_checkpoint(world: &World, app: &str) {
    let slices = world.list("endpointslices").await;
    for slice in
        slices.iter().filter(|slice| slice["metadata"]["labels"]["kubernetes.io/service-name"] == app)
    {
        let mut write = slice["metadata"]["managedFields"][0].clone();
        // The API server ignores a change of the time alone.
        (write["manager"], write["time"]) = ("earlier".into(), "2020-01-01T00:00:00Z".into());
        world.patch(&name_of(slice), json!({"metadata": {"managedFields": [write]}})).await;
    }
    world.annotate(&format!("tgb/{app}"), &format!("{CHECKPOINT}-timestamp"), Some("1")).await;
}

/// Sets a Pod's readiness, and waits until its slice shows that.
async fn set_ready(world: &World, pod: &Value, is_ready: bool) {
    world.annotate(&name_of(pod), sandbox::READY_ANNOTATION, Some(&is_ready.to_string())).await;
    let is_shown = |slice: &Value| {
        sandbox::items(&slice["endpoints"]).iter().any(|endpoint| {
            endpoint["targetRef"]["uid"] == pod["metadata"]["uid"]
                && endpoint["conditions"]["ready"] == is_ready
        })
    };
    world
        .until("the slice to follow", async || world.list("endpointslices").await.iter().any(is_shown))
        .await;
}

/// Makes a Pod unready, and then ready again.
async fn flap(world: &World, pod: &Value) {
    set_ready(world, pod, false).await;
    set_ready(world, pod, true).await;
}

/// As if a leader had deregistered a Pod that flapped, and had died before it could clear the checkpoint.
async fn lose_in_a_flap(world: &World, pod: &Value, target_group: &str) {
    flap(world, pod).await;
    let target = json!([{"Id": pod["status"]["podIP"], "Port": 8080}]);
    elb(world, "DeregisterTargets", json!({"TargetGroupArn": target_group, "Targets": target}));
}

async fn first_pass(world: &World, replica: &sandbox::Controller, binding: &str) {
    let labels = [("controller", "targetgroupbinding"), ("name", binding)];
    let has_passed = async || {
        replica.metrics().await.is_ok_and(|page| page.sum("awslbc_controller_top_talkers", &labels) > 0.0)
    };
    world.until("the binding's first pass", has_passed).await;
}

/// Starts a leader whose check of `web` waits behind that of `db`, which is held.
async fn start_behind_a_check(world: &World, db: &Alb) -> aws_sim::Injected {
    // The checks go by the second of the last change, the latest first.
    tokio::time::sleep(Duration::from_secs(1)).await;
    flap(world, &world.pods("db", 1).await[0]).await;
    let check =
        world.aws.inject(aws_sim::Fault::hold().on("DescribeTargetHealth").mentioning(&db.target_group));
    world.restart().await;
    check.reached().await;
    first_pass(world, &*world.leader().await, "web").await;
    check
}

#[tokio::test]
async fn new_pods_and_edits_do_not_wait_for_the_list_of_pods_and_nothing_goes_before_it_ends() {
    let world = World::setup().without_webhooks().start().await;
    let (growing, shrinking, still) =
        (site(&world, "web").await, site(&world, "old").await, site(&world, "db").await);
    world.scale("old", 2).await;
    let before = pod_targets(&world, "old", 2).await;
    holds(&world, &shrinking.target_group, &before).await;
    world.apply(Ingress::new("shop").path("/a", "db")).await;
    let alb = world.hostname("ingress/shop").await;
    world.serves(&alb, "/a", "db").await;
    let split = |weight: u8| {
        let share = |name, weight| json!({"serviceName": name, "servicePort": 80, "weight": weight});
        let shares = [share("db", 1 - weight), share("web", weight)];
        Ingress::new("canary").action(
            "/",
            "split",
            &json!({"type": "forward", "forwardConfig": {"targetGroups": shares}}),
        )
    };
    world.apply(split(0)).await;
    let canary = world.hostname("ingress/canary").await;
    world.serves(&canary, "/", "db").await;
    checkpointed(&world, "db").await;
    at_rest(&world).await;
    world.stop().await;

    world.scale("web", 2).await;
    world.scale("old", 1).await;
    world.apply(Ingress::new("shop").path("/b", "db")).await;
    world.apply(Ingress::new("blog").path("/", "db")).await;
    world.apply(split(1)).await;
    let (grown, shrunk) = (pod_targets(&world, "web", 2).await, pod_targets(&world, "old", 1).await);
    let (release, mark) = (world.hold_the_list_of_pods().await, world.aws.mark());
    let replica = must(world.run(&world.launch()));
    holds(&world, &growing.target_group, &grown).await;
    world.scale("web", 3).await;
    holds(&world, &growing.target_group, pod_targets(&world, "web", 3).await).await;
    world.serves(&alb, "/b", "db").await;
    for name in ["ingress/blog", "ingress/canary"] {
        let waits =
            async || world.object(name).await["metadata"].to_string().contains("list the cluster's Pods");
        world.until("an Ingress that needs a binding or a target's health to say why it waits", waits).await;
    }
    keeps(&world, &shrinking.target_group, &before).await;
    assert!(!replica.probe("/readyz").await);
    let actions = || BTreeSet::from_iter(world.aws.writes_since(mark).into_iter().map(|call| call.action));
    assert_eq!(Vec::from_iter(actions()), ["ModifyRule", "RegisterTargets"]);

    release.send_replace(true);
    holds(&world, &shrinking.target_group, &shrunk).await;
    world.serves(&world.hostname("ingress/blog").await, "/", "db").await;
    world.serves(&canary, "/", "web").await;
    at_rest(&world).await;
    let writes = world.aws.writes_since(mark);
    assert_eq!(writes.iter().filter(|call| call.action == "DeregisterTargets").count(), 1, "{writes:?}");
    world.serves(&still.dns_name, "/", "db").await;
}

#[tokio::test]
async fn a_start_reads_only_the_target_groups_whose_endpoints_have_changed_since_their_checkpoint() {
    let world = World::setup().without_webhooks().start().await;
    let (still, flapping) = (site(&world, "db").await, site(&world, "web").await);
    let pods = pod_targets(&world, "web", 1).await;
    let cart = site(&world, "cart").await;
    for name in ["db", "web", "cart"] {
        checkpointed(&world, name).await;
    }
    world.stop().await;

    lose_in_a_flap(&world, &world.pods("web", 1).await[0], &flapping.target_group).await;
    outdate_checkpoint(&world, "cart").await;

    let mark = world.aws.mark();
    let read =
        world.aws.inject(aws_sim::Fault::hold().on("DescribeTargetHealth").mentioning(&cart.target_group));
    world.restart().await;
    read.reached().await;
    // So that the read comes after all else that the start does for `cart`.
    tokio::time::sleep(Duration::from_secs(2)).await;
    read.release();
    holds(&world, &flapping.target_group, &pods).await;
    for name in ["web", "cart"] {
        world
            .until("a checkpoint that the next start trusts", async || {
                has_fresh_checkpoint(&world, name, 1).await
            })
            .await;
    }
    at_rest(&world).await;
    let calls = world.aws.calls_since(mark);
    assert!(calls.iter().all(|call| call.params["TargetGroupArn"] != still.target_group), "{calls:?}");
}

#[tokio::test]
async fn a_start_does_not_read_a_target_group_whose_old_pod_ended_after_the_checkpoint() {
    let world = World::setup().without_webhooks().start().await;
    let web = site(&world, "web").await;
    world.scale("web", 2).await;
    holds(&world, &web.target_group, pod_targets(&world, "web", 2).await).await;
    let pods = world.list("pods").await;
    let slow = name_of(pods.iter().find(|pod| pod["metadata"]["labels"]["app"] == "web").unwrap());
    let before = checkpointed(&world, "web").await;
    world.annotate(&slow, sandbox::READY_ANNOTATION, Some("false")).await;
    let has_left = async || ![String::new(), before.clone()].contains(&checkpoint(&world, "web").await);
    world.until("a checkpoint without the Pod", has_left).await;

    world.scale("web", 1).await;
    world
        .until("the checkpoint's time to be renewed", async || has_fresh_checkpoint(&world, "web", 1).await)
        .await;

    world.stop().await;
    let mark = world.aws.mark();
    world.restart().await;
    at_rest(&world).await;
    let calls = world.aws.calls_since(mark);
    assert!(calls.iter().all(|call| call.params["TargetGroupArn"] != web.target_group), "{calls:?}");
}

#[tokio::test]
async fn a_new_pod_does_not_wait_for_the_checks_of_checkpoints_in_doubt() {
    let world = World::setup().without_webhooks().start().await;
    let (web, _db) = (site(&world, "web").await, site(&world, "db").await);
    let flapped = pod_targets(&world, "web", 1).await.remove(0);
    checkpointed(&world, "web").await;
    at_rest(&world).await;
    world.stop().await;
    lose_in_a_flap(&world, &world.pods("web", 1).await[0], &web.target_group).await;

    let hold = aws_sim::Fault::hold().on("DescribeTargetHealth").mentioning(&web.target_group);
    let (check, release) = (world.aws.inject(hold), world.hold_the_list_of_pods().await);
    let replica = must(world.run(&world.launch()));
    first_pass(&world, &replica, "web").await;
    world.scale("web", 2).await;
    let pods = pod_targets(&world, "web", 2).await;
    holds(&world, &web.target_group, pods.iter().filter(|pod| **pod != flapped)).await;

    // A checkpoint would rest on the one in doubt, and another start would trust it.
    world.until("the checkpoint to be cleared", async || checkpoint(&world, "web").await.is_empty()).await;
    release.send_replace(true);
    check.reached().await;
    tokio::time::sleep(Duration::from_secs(5)).await;
    assert_eq!(checkpoint(&world, "web").await, "");

    check.release();
    holds(&world, &web.target_group, &pods).await;
    world.until("a new checkpoint", async || has_fresh_checkpoint(&world, "web", 2).await).await;
    world.warning("tgb/web", "or by the previous leader").await;
}

#[tokio::test]
async fn no_target_is_deregistered_on_the_word_of_a_checkpoint_in_doubt() {
    let world = World::setup().without_webhooks().start().await;
    let (web, db) = (site(&world, "web").await, site(&world, "db").await);
    world.scale("web", 2).await;
    let (pods, both) = (world.pods("web", 2).await, pod_targets(&world, "web", 2).await);
    holds(&world, &web.target_group, &both).await;
    checkpointed(&world, "db").await;
    world.until("a checkpoint", async || has_fresh_checkpoint(&world, "web", 2).await).await;
    at_rest(&world).await;
    world.stop().await;
    lose_in_a_flap(&world, &pods[0], &web.target_group).await;
    let mark = world.aws.mark();
    let _held = start_behind_a_check(&world, &db).await;
    set_ready(&world, &pods[1], false).await;
    holds(&world, &web.target_group, [format!("{}:8080", text(&pods[0]["status"]["podIP"]))]).await;
    let actions = Vec::from_iter(world.aws.writes_since(mark).into_iter().map(|call| call.action));
    assert_eq!(actions, ["RegisterTargets", "DeregisterTargets"]);
}

#[tokio::test]
async fn no_rule_is_revoked_on_the_word_of_a_checkpoint_in_doubt() {
    let world = World::setup().without_webhooks().start().await;
    let (web, db) = (site(&world, "web").await, site(&world, "db").await);
    for name in ["web", "db"] {
        checkpointed(&world, name).await;
    }
    stop_and_lose_the_record(&world).await;
    // As if the targets had followed a change of the port, which was then undone.
    let pod = world.pods("web", 1).await.remove(0);
    lose_in_a_flap(&world, &pod, &web.target_group).await;
    let target = json!([{"Id": pod["status"]["podIP"], "Port": 9090}]);
    elb(&world, "RegisterTargets", json!({"TargetGroupArn": web.target_group, "Targets": target}));
    edit_rule(&world, "Authorize", &web.security_group, 9090, 9090);

    let _held = start_behind_a_check(&world, &db).await;
    let (nodes, rule) = (&world.network.node_security_group, |alb: &Alb, port| {
        format!("{} {port}-{port}", alb.security_group)
    });
    let stays = async || marked_rules(&world, nodes).contains(&rule(&web, 9090));
    let denial = world.aws.inject(aws_sim::Fault::fail("AccessDenied").on("RegisterTargets"));
    world.scale("web", 2).await;
    denial.reached().await;
    world.throughout(Duration::from_secs(5), "the only target has its rule", stays).await;

    // An edit does not wait for the check.
    world.apply(web.binding("web", "http")).await;
    world.throughout(Duration::from_secs(3), "it still has, once the doubt has ended", stays).await;
    denial.release();
    world.scale("web", 3).await;
    holds(&world, &web.target_group, pod_targets(&world, "web", 3).await).await;
    has_rules(&world, nodes, &[rule(&web, 8080), rule(&db, 8080)]).await;
}
