//! An Ingress becomes an ALB that carries traffic, follows its edits, and is cleaned up.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::harness::*;

async fn create_scale_edit_delete(world: &World, target_type: &str) {
    let shop = || Ingress::new("shop").annotation("target-type", target_type);
    world.apply(App::new("web").replicas(2)).await;
    world.apply(App::new("api")).await;
    world.apply(shop().path("/api", "api").path("/", "web")).await;

    let alb = world.hostname("ingress/shop").await;
    world.spreads_over(&alb, "/", "web", 2).await;
    let echo = world.serves(&alb, "/api/items?page=2", "api").await;
    assert_eq!((echo.path.as_str(), echo.port), ("/api/items?page=2", 8080));
    assert!(world.target_groups(&alb).iter().all(|group| group.target_type == target_type));
    world.event("ingress/shop", "SuccessfullyReconciled").await;

    world.scale("web", 5).await;
    world.spreads_over(&alb, "/", "web", 5).await;
    world.scale("web", 1).await;
    world.spreads_over(&alb, "/", "web", 1).await;

    world.apply(shop().path("/v2", "api").path("/", "web")).await;
    world.serves(&alb, "/v2/items", "api").await;
    world.serves(&alb, "/api/items", "web").await;
    world.second_pass_writes_nothing().await;

    world.delete("ingress/shop").await;
    world.nothing_is_left().await;
    assert!(world.get(&alb, "/").await.is_err());
    assert_eq!(world.errors(), [] as [Value; 0]);
}

#[tokio::test]
async fn an_ingress_with_ip_targets_serves_from_creation_to_deletion() {
    create_scale_edit_delete(&World::new().await, "ip").await;
}

#[tokio::test]
async fn an_ingress_with_instance_targets_serves_from_creation_to_deletion() {
    create_scale_edit_delete(&World::new().await, "instance").await;
}

/// How the controller runs in production: no kubeconfig, only a Pod's variables and files.
#[tokio::test]
async fn the_controller_runs_with_only_what_a_pod_has() {
    let world = World::setup().launch(|launch| launch.in_pod = true).start().await;
    let arguments = std::fs::read_to_string(format!("/proc/{}/cmdline", world.leader().await.process.id()));
    assert!(!arguments.unwrap().contains("--kubeconfig"));
    world.object("lease/kube-system/aws-load-balancer-controller-leader").await;
    create_scale_edit_delete(&world, "ip").await;
}

#[tokio::test]
async fn members_join_and_leave_a_shared_load_balancer() {
    let world = World::new().await;
    world.apps(&["web", "blog"]).await;
    world.apply(Ingress::new("shop").group("site").path("/shop", "web")).await;
    let alb = world.hostname("ingress/shop").await;
    world.serves(&alb, "/shop", "web").await;

    let blog = || Ingress::new("blog").annotation("target-type", "instance").path("/blog", "blog");
    world.apply(blog().group("site")).await;
    assert_eq!(world.hostname("ingress/blog").await, alb);
    world.serves(&alb, "/blog", "blog").await;
    world.serves(&alb, "/shop", "web").await;
    world.second_pass_writes_nothing().await;

    world.apply(blog()).await;
    let moved = async || Some(world.hostname("ingress/blog").await).filter(|name| *name != alb);
    let own = world.until("the blog to get a load balancer of its own", moved).await;
    world.serves(&own, "/blog", "blog").await;
    world.answers(&alb, "/blog", 404).await;
    world.serves(&alb, "/shop", "web").await;

    world.delete("ingress/shop").await;
    world.gone("ingress/shop").await;
    assert!(world.aws.snapshot().load_balancer(&alb).is_none());
    world.serves(&own, "/blog", "blog").await;
    world.delete("ingress/blog").await;
    world.nothing_is_left().await;
}

#[tokio::test]
async fn the_last_member_takes_the_load_balancer_along_while_the_watch_still_shows_one_that_has_left() {
    let world = World::setup().without_webhooks().start().await;
    world.stop().await;
    let release = world.relay_the_watch_of_ingresses().await;
    world.restart().await;
    world.apps(&["web"]).await;
    let member = |name: &str| Ingress::new(name).path(&format!("/{name}"), "web");
    world.apply(member("shop").group("site")).await;
    world.apply(member("blog").group("site")).await;
    let alb = world.hostname("ingress/blog").await;
    world.serves(&alb, "/blog", "web").await;
    world.serves(&alb, "/shop", "web").await;

    let leaving = world.aws.inject(aws_sim::Fault::hold().on("DeleteRule").times(1));
    world.apply(member("blog")).await;
    leaving.reached().await;
    world.delete("ingress/shop").await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    release.send_replace(false);
    leaving.release();
    let has_left = async || items(&world.object("ingress/blog").await["metadata"]["finalizers"]).len() == 1;
    world.until("the blog to leave the group", has_left).await;
    tokio::time::sleep(Duration::from_secs(2)).await;

    release.send_replace(true);
    world.gone("ingress/shop").await;
    assert!(world.aws.snapshot().load_balancer(&alb).is_none());
    assert_eq!(world.warnings("ingress/blog").await, [""; 0]);
}

#[tokio::test]
async fn instance_targets_follow_the_nodes() {
    let world = World::new().await;
    world.apps(&["web"]).await;
    world.apply(Ingress::new("shop").annotation("target-type", "instance").path("/", "web")).await;
    let alb = world.hostname("ingress/shop").await;
    let targets_are_the_nodes = async || {
        let group = world.target_groups(&alb).pop()?;
        let targets: BTreeSet<_> = group.registered().map(|target| target.id.clone()).collect();
        (targets == world.kubelet.nodes().into_iter().map(|node| node.instance.id).collect()).then_some(())
    };
    world.until("the first Nodes to be targets", &targets_are_the_nodes).await;

    must(world.kubelet.add_node().await);
    world.until("the new Node to be a target", &targets_are_the_nodes).await;
    must(world.kubelet.remove_node("node-0").await);
    world.until("the old Node to be deregistered", &targets_are_the_nodes).await;
    world.spreads_over(&alb, "/", "web", 1).await;
}

#[tokio::test]
async fn a_security_group_that_stays_attached_is_waited_for_calmly() {
    const ATTACHED: Duration = Duration::from_secs(30);
    // With one worker, a wait that held it would hold up everyone.
    let setup = World::setup().arg("--ingress-max-concurrent-reconciles=1");
    let world = setup.aws(|aws| aws.security_group_release = ATTACHED).start().await;
    world.apps(&["web"]).await;
    world.apply(Ingress::new("old").path("/", "web")).await;
    let old = world.hostname("ingress/old").await;
    world.serves(&old, "/", "web").await;
    let groups = world.load_balancer(&old).security_groups;
    let remaining = || groups.iter().filter(|id| world.aws.snapshot().security_group(id).is_some()).count();

    world.delete("ingress/old").await;
    world.until("the load balancer to go", async || world.aws.snapshot().load_balancer(&old).is_none()).await;
    world.apply(Ingress::new("new").path("/", "web")).await;
    world.serves(&world.hostname("ingress/new").await, "/", "web").await;
    assert_eq!(remaining(), 2, "the new Ingress was served only after the wait");
    assert!(must(world.cluster.get("ingress/old").await).is_some(), "the finalizer went before the group");

    world.gone("ingress/old").await;
    assert_eq!(remaining(), 1, "only the shared backend group should stay");
    assert_eq!(world.errors(), [] as [Value; 0]);
    let warnings: Vec<_> =
        world.events("ingress/old").await.into_iter().filter(|event| event.warning).collect();
    assert!(warnings.is_empty(), "{warnings:?}");
    let attempts = world.aws.calls().iter().filter(|call| call.action == "DeleteSecurityGroup").count();
    assert!(attempts <= 16, "{attempts} attempts to delete the group in {ATTACHED:?}");
}
