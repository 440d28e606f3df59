//! The exact AWS calls that a new route costs.

use super::EDGE;
use crate::harness::*;

#[tokio::test]
async fn a_new_route_costs_no_call_for_the_others() {
    let world = World::setup().gateways().arg("--drift-scan-interval=0").arg(NO_CLIENT_LIMITS).start().await;
    // The class's target group attribute would cost a call.
    let defaults = json!({"spec": {"defaultConfiguration": {"targetGroupAttributes": null}}});
    world.patch("TargetGroupConfiguration/class", defaults).await;
    world.apps(&["web"]).await;
    world.apply(Gateway::new("edge", "alb").listener("HTTP", 80)).await;
    let alb = world.address(EDGE).await;
    let many =
        (0..15).fold(Route::http("zoo", "edge"), |zoo, index| zoo.path(&format!("/zoo-{index:02}"), "web"));
    world.accepted_route(many).await;
    world.serves(&alb, "/zoo-14", "web").await;
    world.settle().await;
    // Made only now, so that its address is in no interface that was read for `web`.
    world.apps(&["shop"]).await;
    world.pods("shop", 1).await;
    world.settle().await;

    let mark = world.aws.mark();
    world.accepted_route(Route::http("shop", "edge").path("/shop", "shop")).await;
    world.serves(&alb, "/shop", "shop").await;
    world.settle().await;
    let mut calls: Vec<_> = world.aws.calls_since(mark).into_iter().map(|call| call.action).collect();
    calls.sort();
    assert_eq!(
        calls.join(" "),
        "CreateRule CreateTargetGroup DescribeInstances DescribeTags DescribeTargetHealth RegisterTargets"
    );
}
