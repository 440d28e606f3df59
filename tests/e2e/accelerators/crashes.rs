//! The controller is killed at every write to an accelerator: once before it lands, and once with the reply lost.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use super::*;

/// Starts controllers, and kills each at its first write, until one gets to the `end` without any.
async fn crash_until(world: &World, end: impl AsyncFn()) -> usize {
    for crashes in 0..100 {
        let first = world
            .aws
            .inject(if crashes % 2 == 1 { Fault::hold_reply() } else { Fault::hold() }.on_writes().times(1));
        let others = world.aws.inject(Fault::hold().on_writes());
        must(world.run(&world.launch()));
        let has_written = tokio::select! {
            () = first.reached() => true,
            () = end() => false,
        };
        world.crash().await;
        first.discard();
        others.discard();
        if !has_written {
            return crashes;
        }
    }
    panic!("it never ends");
}

#[tokio::test]
async fn it_keeps_its_addresses_and_its_traffic_through_a_crash_at_every_write() {
    let world = setup().without_webhooks().start().await;
    world.aws.configure(|aws| aws.accelerator_token_lifetime = Duration::ZERO);
    let (shop, blog) = (world.alb_for(Ingress::new("shop")).await, world.alb_for(Ingress::new("blog")).await);
    world.serves(&world.hostname("ingress/blog").await, "/", "web").await;
    world.settle().await;
    world.crash().await;
    let seen = Arc::new(Mutex::new((BTreeSet::new(), Vec::new())));
    let log = seen.clone();
    world.aws.on_write(move |_, view| {
        let (mut log, all) = (log.lock().unwrap(), view.snapshot().accelerators);
        log.0.extend(all.iter().map(|one| one.ipv4.clone()));
        log.1.push(all.iter().any(|one| !one.route("TCP", 80).is_empty()));
    });
    let is_ready = async || drop(world.accelerator_is(EDGE, "AcceleratorReady").await);

    world
        .apply(accelerator(
            "edge",
            json!([listener(80, json!([ingress("shop")])), listener(81, json!([ingress("shop")]))]),
        ))
        .await;
    assert_eq!(crash_until(&world, is_ready).await, 2 * 5);
    world.leads(81, &[&shop]).await;

    seen.lock().unwrap().1.clear();
    let mut wider = listener(80, json!([ingress("blog")]));
    wider["portRanges"][0]["toPort"] = 81.into();
    let mut overridden = listener(443, json!([ingress("shop")]));
    overridden["endpointGroups"][0]["portOverrides"] = json!([{"listenerPort": 443, "endpointPort": 8443}]);
    let mut edited = accelerator("edge", json!([wider, overridden]));
    (edited["spec"]["name"], edited["spec"]["tags"]) = ("renamed".into(), json!({"team": "web"}));
    world.apply(edited).await;
    let crashes = crash_until(&world, is_ready).await;
    world.leads(81, &[&blog]).await;
    assert_eq!(world.only_accelerator().route("TCP", 443), [(&*shop, 8443)]);
    assert!(crashes >= 16 && !seen.lock().unwrap().1.contains(&false), "{crashes} crashes, {seen:?}");

    world.delete(EDGE).await;
    assert_eq!(crash_until(&world, async || world.gone(EDGE).await).await, 2 * 6);
    assert!(world.aws.snapshot().accelerators.is_empty());
    assert_eq!(seen.lock().unwrap().0.len(), 1);
}
