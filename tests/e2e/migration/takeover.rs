//! Upstream's real binary converges a scene, albatross takes it over, and upstream takes it back.

use std::sync::Arc;

use aws_sim::Call;

use super::{scene, upstream_for};
use crate::harness::*;

pub const DEFAULT_TAGS: &str = "--default-tags=owner=platform";

/// Starts a release's controller beside the one that leads, then stops the old one and removes its webhooks.
pub async fn hand_over(
    world: &World,
    from: &Release,
    to: &Release,
    program: Program,
    args: &[&str],
) -> Arc<Controller> {
    let old = world.leader().await;
    world.set_launch(must(world.install(to, program).await));
    [DEFAULT_TAGS].iter().chain(args).for_each(|arg| world.add_arg(arg));
    let new = world.start_replica().await;
    assert!(!new.is_leader().await && old.is_leader().await, "the two do not share a lease");

    for webhooks in from.objects.iter().filter(|object| object.get("webhooks").is_some()) {
        world.delete(&name_of(webhooks)).await;
    }
    must(old.terminate().await);
    world.leader().await;
    settle_fully(world, &new).await;
    new
}

/// Waits until a new leader has been through everything, with time for what it puts off at the start.
pub async fn settle_fully(world: &World, leader: &Controller) {
    let listed = |call: &Call| call.access_key == leader.name && call.action == "DescribeRules";
    world.until("the new leader to read the rules", async || world.aws.calls().iter().any(listed)).await;
    must(leader.settled(std::time::Duration::from_secs(12), PATIENCE).await);
}

pub fn writes_of(world: &World, replica: &Controller) -> Vec<Call> {
    world.aws.writes_since(0).into_iter().filter(|call| call.access_key == replica.name).collect()
}

/// AWS never returns an OIDC client secret, so upstream sends each such rule again on every pass.
pub fn is_oidc_rewrite(call: &Call) -> bool {
    call.action == "ModifyRule" && call.mentions("authenticate-oidc")
}

/// Edits that make albatross create, change and delete each kind of resource.
async fn edit(world: &World) {
    world.scale("web", 3).await;
    let news = Ingress::new("news").group("site").annotation("group.order", "-1").path("/news", "legacy");
    world.apply(news).await;
    world.annotate("ingress/tuned", "alb.ingress.kubernetes.io/healthcheck-path", Some("/ready")).await;
    world.annotate("ingress/secure", "alb.ingress.kubernetes.io/tags", Some("team=security")).await;
    world.annotate("ingress/own-groups", "alb.ingress.kubernetes.io/target-type", Some("ip")).await;
    world.patch("service/tcp-ip", json!({"spec": {"loadBalancerSourceRanges": ["203.0.113.0/25"]}})).await;
    world.apply(App::new("fresh").nlb("ip")).await;
    world.apply(Ingress::new("alone").path("/", "fresh")).await;
    let fronted = Ingress::new("fronted-too").annotation("enable-frontend-nlb", "true").path("/", "fresh");
    world.apply(fronted.annotation("frontend-nlb-tags", "edge=nlb")).await;

    world.serves(&world.hostname("ingress/news").await, "/news", "legacy").await;
    world.serves(&world.hostname("ingress/alone").await, "/", "fresh").await;
    world.serves(&scene::frontend_nlb(world, "ingress/fronted-too").await, "/", "fresh").await;
    world.serves_tcp(&world.hostname("service/fresh").await, 80, "fresh").await;
    world.spreads_over(&world.hostname("ingress/own-groups").await, "/", "web", 3).await;
    scene::assert_serves(world).await;
}

#[tokio::test]
#[ignore = "needs upstream's binary in UPSTREAM_CONTROLLER"]
async fn albatross_takes_over_without_a_write_and_hands_back() {
    let test = "migration::takeover::albatross_takes_over_without_a_write_and_hands_back";
    let Some(upstream) = upstream_for(test).await else { return };
    let (theirs, ours) = (must(Release::upstream()), must(Release::chart(&json!({}))));
    let world = World::setup().release(theirs.clone(), upstream.clone()).arg(DEFAULT_TAGS).start().await;
    scene::converge(&world).await;
    let first = world.leader().await;
    settle_fully(&world, &first).await;
    println!("upstream converged the scene with {} writes", writes_of(&world, &first).len());

    let mark = world.aws.mark();
    let plan =
        world.cli(&["plan", "--deployment=kube-system/aws-load-balancer-controller", DEFAULT_TAGS]).await;
    assert_eq!(plan.has_no_changes(), Ok(()));
    let second = hand_over(&world, &theirs, &ours, albatross(), &[]).await;
    println!("albatross took over with {} writes", writes_of(&world, &second).len());
    world.wrote_nothing_since(mark);
    scene::assert_serves(&world).await;

    edit(&world).await;
    settle_fully(&world, &second).await;
    println!("albatross applied the edits with {} writes", writes_of(&world, &second).len());

    let third = hand_over(&world, &ours, &theirs, upstream, &[]).await;
    let writes = writes_of(&world, &third);
    let (oidc, rest): (Vec<_>, Vec<_>) = writes.iter().partition(|call| is_oidc_rewrite(call));
    // Upstream lets `frontend-nlb-tags` displace the default tags.
    let (untagged, rest): (Vec<&Call>, Vec<_>) = rest
        .into_iter()
        .partition(|call| call.action == "RemoveTags" && call.params["TagKeys"] == json!(["owner"]));
    println!(
        "upstream took it back with {} OIDC rewrites, {} tag removals and {} other writes",
        oidc.len(),
        untagged.len(),
        rest.len()
    );
    assert_eq!(
        rest.iter().filter(|call| !is_retagging(call)).map(ToString::to_string).collect::<Vec<_>>(),
        [""; 0]
    );
    assert!(
        untagged.len() <= 3,
        "only the new frontend NLB, its listener and its target group may lose the tag"
    );
    scene::assert_serves(&world).await;

    scene::strike(&world).await;
    // One at a time: upstream can leave the shared backend security group behind if its last users go together.
    for made_by_albatross in ["ingress/news", "ingress/fronted-too", "service/fresh", "ingress/alone"] {
        world.delete(made_by_albatross).await;
        world.gone(made_by_albatross).await;
    }
    world.nothing_is_left().await;
}

/// Upstream gives each rule the resource tag of its priority.
pub(super) fn is_retagging(call: &Call) -> bool {
    let tags = items(&call.params["Tags"]);
    let is_number = matches!(tags, [only] if text(&only["Key"]).ends_with("/resource"));
    call.action == "AddTags" && is_number && call.mentions("listener-rule/")
}
