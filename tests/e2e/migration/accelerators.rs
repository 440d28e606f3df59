//! What upstream has made of a GlobalAccelerator and of Pods is taken over without a write.

use super::takeover::{DEFAULT_TAGS, hand_over, settle_fully, writes_of};
use super::upstream_for;
use crate::accelerators::{GATE, accelerator, ingress, listener};
use crate::harness::*;
use crate::pods::injectors::{AGENTS, injects_agents, injects_ids, quic_app, quic_targets_have_their_ids};

#[tokio::test]
#[ignore = "needs upstream's binary in UPSTREAM_CONTROLLER"]
async fn upstreams_accelerators_and_injected_pods_are_taken_over_without_a_write() {
    let test =
        "migration::accelerators::upstreams_accelerators_and_injected_pods_are_taken_over_without_a_write";
    let Some(upstream) = upstream_for(test).await else { return };
    let gates = json!({"controllerConfig": {"featureGates": {"GlobalAcceleratorController": true, "ALBTargetControlAgent": true}}});
    let (theirs, ours) = (must(Release::upstream()), must(Release::chart(&gates)));
    let both = format!("{GATE},{}", AGENTS.trim_start_matches("--feature-gates="));
    let setup = World::setup().release(theirs.clone(), upstream).arg(DEFAULT_TAGS).arg(&both);
    let world = setup.aws(|aws| aws.allow_accelerators = true).start().await;
    injects_ids(&world).await;
    // On the traffic port upstream locks the health checks out, which albatross corrects with a write.
    world.apply(quic_app().annotation("healthcheck-port", "8080")).await;
    quic_targets_have_their_ids(&world).await;
    injects_agents(&world).await;
    world.alb_for(Ingress::new("shop").annotation("target-control-port.web.80", "3000")).await;
    world.apply(App::new("db").nlb("ip")).await;
    world.hostname("service/db").await;

    let weighing = |weight| json!([{"type": "Ingress", "name": "shop", "weight": weight}, {"type": "Service", "name": "db"}]);
    let mut overridden = listener(443, weighing(200));
    overridden["endpointGroups"][0]["portOverrides"] = json!([{"listenerPort": 443, "endpointPort": 8443}]);
    overridden["endpointGroups"][0]["trafficDialPercentage"] = 40.into();
    let mut edge = accelerator("edge", json!([listener(80, weighing(10)), overridden]));
    edge["spec"]["tags"] = json!({"team": "web"});
    world.apply(edge).await;
    world.apply(accelerator("found", json!([{"endpointGroups": [{"endpoints": [ingress("shop")]}]}]))).await;
    for object in ["globalaccelerator/edge", "globalaccelerator/found"] {
        world.accelerator_is(object, "AcceleratorReady").await;
    }
    settle_fully(&world, &*world.leader().await).await;

    let (mark, pods) = (world.aws.mark(), world.list("pods").await);
    let leader = hand_over(&world, &theirs, &ours, albatross(), &[]).await;
    world.warning("globalaccelerator/edge", "make any edit of the spec to have 10 applied").await;
    println!("albatross took over with {} writes", writes_of(&world, &leader).len());
    world.wrote_nothing_since(mark);
    assert_eq!(world.list("pods").await, pods);

    world.patch("globalaccelerator/edge", json!({"spec": {"tags": {"team": "shop"}}})).await;
    let weights = || {
        world
            .aws
            .snapshot()
            .accelerators
            .into_iter()
            .flat_map(|one| one.listeners)
            .flat_map(|one| one.groups)
            .flat_map(|one| one.endpoints)
    };
    world.until("the written weight", async || weights().any(|one| one.weight == 10)).await;
}
