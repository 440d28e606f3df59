//! Upstream's real binary builds ALB and NLB Gateways, albatross takes them over, and upstream takes them back.

use aws_sim::CertificateSpec;

use super::takeover::{DEFAULT_TAGS, hand_over, is_oidc_rewrite, is_retagging, settle_fully, writes_of};
use super::upstream_for;
use crate::harness::*;

/// The Gateway `edge`, which has an ALB, with its routes and configuration.
const MANIFESTS: &str = include_str!("gateways.yaml");
const EDGE: &str = "gateway/edge";
const FRONT: &str = "gateway/front";

/// Its NLB passes port 80 on to `edge`.
fn front() -> Gateway {
    Gateway::new("front", "nlb").listener("TCP", 80).listener("TCP", 5432).listener("UDP", 53)
}

fn stream(name: &str, gateway: &str, port: u16) -> Route {
    Route::new("TCPRoute", name, gateway).section(&format!("tcp-{port}"))
}

async fn converge(world: &World) {
    world.namespace("team-a").await;
    world.apply(App::new("blog").namespace("team-a")).await;
    world.apply(App::new("resolver").without_ports().port("dns", "UDP", 53, 5353)).await;
    world.apps(&["web", "api", "stable", "canary", "db"]).await;
    let manifests = MANIFESTS
        .replace("$CERTIFICATE", &world.aws.add_certificate(CertificateSpec::new(&["*.example.com"])))
        .replace("$WEB_ACL", &world.aws.add_web_acl("shop"));
    world.apply(manifests).await;
    // Upstream fails an NLB Gateway whose backend is not programmed, and is slow to try again.
    world.address(EDGE).await;
    let edge = json!({"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": "edge", "port": 80});
    world.apply(stream("onward", "front", 80).rule(json!({"backendRefs": [edge]}))).await;
    world.apply(stream("db", "front", 5432).backend("db", 80)).await;
    world.apply(Route::new("UDPRoute", "dns", "front").backend("resolver", 53)).await;
    world.apply(front()).await;
    assert_serves(world).await;
}

/// Waits until real requests take every route of the scene.
async fn assert_serves(world: &World) {
    let (alb, nlb) = (world.address(EDGE).await, world.address(FRONT).await);
    let requests = [
        ("/", "web"),
        ("https://shop.example.com/api/cart", "api"),
        ("http://beta.example.com/", "stable"),
        ("http://beta.example.com/", "canary"),
        ("http://blog.example.com:8080/", "blog"),
    ];
    for (url, app) in requests {
        world.serves(&alb, url, app).await;
    }
    assert_eq!(world.serves(&alb, "/v1/cart", "api").await.path, "/api/cart");
    world.answers(&alb, "/old", 301).await;
    let login = world.answers(&alb, "https://admin.example.com/", 302).await;
    assert!(login.header("location").starts_with("https://login.example.com/"), "{login:?}");
    assert!(world.aws.snapshot().target_group("shop-api").is_some());
    world.serves(&nlb, "/", "web").await;
    world.serves_tcp(&nlb, 5432, "db").await;
    world.serves_udp(&nlb, 53, "resolver").await;
}

/// Edits each kind of object, and adds a Gateway of each class.
async fn edit(world: &World) {
    world.scale("web", 3).await;
    world.apply(App::new("fresh")).await;
    world.accepted_route(Route::http("news", "edge").path("/news", "fresh")).await;
    let shares =
        json!([{"name": "stable", "port": 80, "weight": 1}, {"name": "canary", "port": 80, "weight": 1}]);
    world.patch("httproute/rollout", json!({"spec": {"rules": [{"backendRefs": shares}]}})).await;
    world.patch("LoadBalancerConfiguration/edge", json!({"spec": {"tags": {"team": "store"}}})).await;
    let check = json!({"defaultConfiguration": {"healthCheckConfig": {"healthCheckPath": "/ready"}}});
    world.patch("TargetGroupConfiguration/api", json!({"spec": check})).await;
    world.patch("ListenerRuleConfiguration/staff", json!({"spec": {"conditions": null}})).await;
    let mut set = world.object("listenerset/extra").await["spec"].take();
    let second = json!({"name": "second", "protocol": "HTTP", "port": 8081});
    set["listeners"].as_array_mut().unwrap().push(second);
    world.patch("listenerset/extra", json!({"spec": set})).await;
    world.apply(front().listener("TCP", 6379)).await;
    world.apply(stream("cache", "front", 6379).backend("fresh", 80)).await;

    world.apply(Route::http("alone", "alone").path("/", "fresh")).await;
    world.apply(Gateway::new("alone", "alb").listener("HTTP", 80)).await;
    world.apply(stream("raw", "raw", 80).backend("fresh", 80)).await;
    world.apply(Gateway::new("raw", "nlb").listener("TCP", 80)).await;
}

async fn assert_edited(world: &World) {
    let alb = world.address(EDGE).await;
    world.serves(&alb, "/news", "fresh").await;
    world.serves(&alb, "http://example.org:8081/", "blog").await;
    world.spreads_over(&alb, "/", "web", 3).await;
    world.until("the new tag", async || world.load_balancer(&alb).tags["team"] == "store").await;
    let is_checked =
        async || json!(world.aws.snapshot().target_group("shop-api")).to_string().contains("/ready");
    world.until("the new health check", is_checked).await;
    world.serves_tcp(&world.address(FRONT).await, 6379, "fresh").await;
    world.serves(&world.address("gateway/alone").await, "/", "fresh").await;
    world.serves_tcp(&world.address("gateway/raw").await, 80, "fresh").await;
    assert_serves(world).await;
}

#[tokio::test]
#[ignore = "needs upstream's binary in UPSTREAM_CONTROLLER"]
async fn albatross_takes_gateways_over_without_a_write_and_hands_them_back() {
    let test = "migration::gateways::albatross_takes_gateways_over_without_a_write_and_hands_them_back";
    let Some(upstream) = upstream_for(test).await else { return };
    let (theirs, ours) = (must(Release::upstream()), must(Release::chart(&json!({}))));
    let world =
        World::setup().gateways().release(theirs.clone(), upstream.clone()).arg(DEFAULT_TAGS).start().await;
    converge(&world).await;
    let first = world.leader().await;
    settle_fully(&world, &first).await;
    println!("upstream built the Gateways with {} writes", writes_of(&world, &first).len());

    let mark = world.aws.mark();
    let second = hand_over(&world, &theirs, &ours, albatross(), &[]).await;
    println!("albatross took over with {} writes", writes_of(&world, &second).len());
    world.wrote_nothing_since(mark);
    assert_serves(&world).await;

    edit(&world).await;
    assert_edited(&world).await;
    settle_fully(&world, &second).await;
    println!("albatross applied the edits with {} writes", writes_of(&world, &second).len());

    let third = hand_over(&world, &ours, &theirs, upstream, &[]).await;
    let (oidc, rest): (Vec<_>, Vec<_>) = writes_of(&world, &third).into_iter().partition(is_oidc_rewrite);
    println!("upstream took them back with {} OIDC rewrites and {} other writes", oidc.len(), rest.len());
    // Upstream numbers the rules that albatross left where they routed as wanted.
    let is_renumbering = |call: &aws_sim::Call| call.action == "SetRulePriorities" || is_retagging(call);
    assert_eq!(
        rest.iter().filter(|call| !is_renumbering(call)).map(ToString::to_string).collect::<Vec<_>>(),
        [""; 0]
    );
    assert_edited(&world).await;

    // One at a time: upstream can leave the shared backend security group behind if its last users go together.
    for gateway in [FRONT, EDGE, "gateway/raw", "gateway/alone"] {
        world.delete(gateway).await;
        world.gone(gateway).await;
    }
    world.nothing_is_left().await;
}
