//! One replica acts at a time, and another takes over when it goes.

use std::time::{Duration, Instant};

use crate::harness::*;

const LEASE: &str = "lease/kube-system/aws-load-balancer-controller-leader";

fn writers_since(world: &World, mark: usize) -> Vec<String> {
    let mut writers: Vec<_> = world.aws.writes_since(mark).into_iter().map(|call| call.access_key).collect();
    writers.dedup();
    writers
}

#[tokio::test]
async fn a_standby_takes_over_after_a_shutdown_and_after_a_crash() {
    let world = World::setup().replicas(2).start().await;
    let shop = |path| Ingress::new("shop").path(path, "web");
    world.apps(&["web"]).await;
    world.apply(shop("/first")).await;
    let alb = world.hostname("ingress/shop").await;
    world.serves(&alb, "/first", "web").await;
    world.settle().await;
    let first = world.leader().await;
    assert_eq!(writers_since(&world, 0), [first.name.as_str()]);

    let (mark, stopping) = (world.aws.mark(), Instant::now());
    assert!(must(first.terminate().await).success());
    let second = world.leader().await;
    assert!(stopping.elapsed() < Duration::from_secs(12), "the lease was left to expire");
    world.apply(shop("/second")).await;
    world.serves(&alb, "/second", "web").await;
    assert_eq!(writers_since(&world, mark), [second.name.as_str()]);

    let third = world.start_replica().await;
    world.settle().await;
    let (mark, crashed) = (world.aws.mark(), Instant::now());
    second.kill();
    world.apply(shop("/third")).await;
    world.scale("web", 2).await;
    world.serves(&alb, "/second", "web").await;
    world.spreads_over(&alb, "/third", "web", 2).await;
    assert!(crashed.elapsed() > Duration::from_secs(5), "the lease was taken while it was valid");
    assert_eq!(writers_since(&world, mark), [third.name.as_str()]);
    assert_eq!(world.object(LEASE).await["spec"]["leaseTransitions"], 2);

    world.delete("ingress/shop").await;
    world.nothing_is_left().await;
}
