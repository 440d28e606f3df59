//! Many Ingresses in one group, under a new account's quotas and upstream's IAM policy.
//!
//! `ALBATROSS_CROWD=1000` sets how many.

use futures::{StreamExt, stream};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;

use super::*;

const TARGET_GROUPS_PER_ALB: usize = 100;
const KILLS: usize = 4;

/// A Pod and a headless Service, which spares the cluster a Deployment and a cluster IP for each.
fn backend(name: &str) -> Value {
    let App { deployment, service } =
        App::new(name).service_spec("type", "ClusterIP").service_spec("clusterIP", "None");
    let mut pod = deployment["spec"]["template"].clone();
    (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
    (pod["metadata"]["name"], pod["metadata"]["namespace"]) = (name.into(), "default".into());
    json!([service, pod])
}

fn tenant(name: &str) -> Ingress {
    member(name).rule(&host(name), "Prefix", "/", name)
}

async fn at_rest(world: &World, patience: Duration) {
    must(world.leader().await.settled(Duration::from_secs(3), patience).await);
}

/// The calls for a newcomer. Each here sorts before all others, which costs the most.
async fn cost_of_one_more(world: &World, name: &str, patience: Duration) -> Vec<String> {
    world.apply(backend(name)).await;
    world.pods(name, 1).await;
    at_rest(world, patience).await;
    let mark = world.aws.mark();
    let alb = world.join(tenant(name)).await;
    world.serves(&alb, &url(name, "/"), name).await;
    at_rest(world, patience).await;
    let mut calls: Vec<_> = world.aws.calls_since(mark).into_iter().map(|call| call.action).collect();
    calls.sort();
    calls
}

#[tokio::test]
async fn a_crowd_that_comes_in_any_order_between_kills_is_served_by_few_albs_and_one_more_costs_what_it_did()
{
    let count: usize = std::env::var("ALBATROSS_CROWD").map_or(100, |count| count.parse().unwrap());
    let patience = PATIENCE * (2 + count as u32 / 100);
    let world =
        World::setup().without_webhooks().arg(NO_CLIENT_LIMITS).arg("--drift-scan-interval=0").start().await;
    world.teams(&[("overflow", "true"), ("max-load-balancers", "20")]).await;
    let mut names: Vec<_> = (0..count).map(|index| format!("t{index:04}")).collect();
    names.shuffle(&mut StdRng::seed_from_u64(1));
    let backends = stream::iter(&names).for_each_concurrent(8, |name| world.apply(backend(name)));
    backends.await;
    let (few, others) = names.split_at(9);
    for name in few {
        world.join(tenant(name)).await;
    }
    // A process reads some things once, when it first needs them.
    cost_of_one_more(&world, "b-2", patience).await;
    let among_ten = cost_of_one_more(&world, "b-1", patience).await;
    for name in ["b-2", "b-1"] {
        world.delete(&format!("ingress/{name}")).await;
        world.gone(&format!("ingress/{name}")).await;
    }

    let mut first_shown = std::collections::BTreeMap::new();
    let mut shown = async || {
        for ingress in world.list("ingresses").await {
            if let Some(alb) = address(&ingress) {
                let first = first_shown
                    .entry(text(&ingress["metadata"]["name"]).to_owned())
                    .or_insert(alb.to_owned());
                assert_eq!(first, alb, "{} has changed its ALB", name_of(&ingress));
            }
        }
        first_shown.clone()
    };
    let started = std::time::Instant::now();
    for batch in others.chunks(others.len().div_ceil(KILLS)) {
        let mark = world.aws.mark();
        stream::iter(batch).for_each_concurrent(4, |name| world.apply(tenant(name))).await;
        must(
            wait_for("a part to be written", patience, async || {
                world.aws.writes_since(mark).len() > batch.len()
            })
            .await,
        );
        world.crash().await;
        shown().await;
        world.restart().await;
    }
    let all_show_one = async || {
        tokio::time::sleep(Duration::from_secs(2)).await;
        Some(shown().await).filter(|all| all.len() == count)
    };
    let addresses = must(wait_for("every Ingress to show an address", patience, all_show_one).await);
    at_rest(&world, patience).await;
    let took = started.elapsed();
    for (name, alb) in &addresses {
        world.serves(alb, &url(name, "/"), name).await;
    }
    let (albs, fewest) = (world.aws.snapshot().load_balancers.len(), count.div_ceil(TARGET_GROUPS_PER_ALB));
    assert!(albs > 1 && albs <= (fewest * 13).div_ceil(10), "{albs} ALBs, where {fewest} could do");

    world.stop().await;
    let mark = world.aws.mark();
    world.restart().await;
    at_rest(&world, patience).await;
    world.wrote_nothing_since(mark);
    assert_eq!(shown().await, addresses);

    cost_of_one_more(&world, "a-2", patience).await;
    let among_all = cost_of_one_more(&world, "a-1", patience).await;
    println!(
        "{count} Ingresses on {albs} ALBs after {took:?}; one more costs {among_ten:?} among ten, {among_all:?} among all"
    );
    assert!(among_all.len() <= among_ten.len());
}
