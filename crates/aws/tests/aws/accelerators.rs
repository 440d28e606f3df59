//! The planner's steps from one random accelerator to another, sent to aws-sim.

use std::collections::BTreeSet;

use albatross_model::ObjectName;
use albatross_model::accelerator::{
    Accelerator, Affinity, Endpoint, EndpointGroup, Home, Listener, PortOverride, PortRange, Protocol,
};
use albatross_plan::accelerator::{Goal, Next, next};
use rand::rngs::StdRng;
use rand::seq::IteratorRandom;
use rand::{RngExt, SeedableRng};

use crate::scene::*;

const PORTS: std::ops::Range<i32> = 1..14;

/// Each port is one listener's, or an override's of one listener, or nobody's. Its endpoints are in other regions.
fn listeners(rng: &mut StdRng) -> Vec<Listener> {
    let count = rng.random_range(0..4);
    let uses: Vec<_> = PORTS.map(|port| (port, rng.random_range(0..4), rng.random_bool(0.7))).collect();
    let mut all = Vec::new();
    for index in 0..count {
        let [own, targets] = [true, false].map(|kind| {
            uses.iter().filter(|one| (one.1, one.2) == (index, kind)).map(|one| one.0).collect::<Vec<_>>()
        });
        let mut groups = Vec::new();
        for region in
            ["eu-west-1", "eu-west-2"].into_iter().filter(|_| !own.is_empty()).take(rng.random_range(1..3))
        {
            let most = rng.random_range(1..=10);
            let endpoint = |id| Endpoint {
                id: format!("i-{id}"),
                weight: rng.random_range(1..3),
                preserves_client_address: true,
            };
            let endpoints = (0..14)
                .sample(&mut StdRng::seed_from_u64(most), most as usize)
                .into_iter()
                .map(endpoint)
                .collect();
            let overrides = own.iter().zip(&targets).filter(|_| rng.random_bool(0.5));
            let overrides = overrides
                .map(|(from, to)| PortOverride { listener_port: *from, endpoint_port: *to })
                .collect();
            groups.push(EndpointGroup {
                region: region.to_owned(),
                dial: 1000 * rng.random_range(99..=100),
                overrides,
                endpoints,
                ..EndpointGroup::default()
            });
        }
        all.extend((!own.is_empty()).then(|| Listener {
            arn: String::new(),
            protocol: if rng.random_bool(0.8) { Protocol::Tcp } else { Protocol::Udp },
            ports: own.iter().take(10).map(|port| PortRange { from_port: *port, to_port: *port }).collect(),
            affinity: if rng.random_bool(0.8) { Affinity::None } else { Affinity::SourceIp },
            groups,
        }));
    }
    all
}

/// Without ARNs, and in one order.
fn shape(listeners: &[Listener]) -> BTreeSet<String> {
    let group = |one: &EndpointGroup| {
        let endpoints: BTreeSet<_> = one.endpoints.iter().map(|it| format!("{it:?}")).collect();
        format!("{} {} {:?} {endpoints:?}", one.region, one.dial, one.overrides)
    };
    listeners
        .iter()
        .map(|one| {
            format!(
                "{} {} {:?}",
                one.label(),
                one.affinity,
                one.groups.iter().map(group).collect::<BTreeSet<_>>()
            )
        })
        .collect()
}

#[tokio::test]
async fn any_accelerator_becomes_any_other_without_a_refusal_and_serves_the_ports_that_stay_with_their_listener()
 {
    let mut scene = Scene::new();
    scene.options.region = Some("eu-central-1".to_owned());
    scene.sim.configure(|settings| settings.allow_accelerators = true);
    let (aws, rng) = (scene.aws().await, &mut StdRng::seed_from_u64(1));
    let tags = Home { cluster: CLUSTER, region: aws.region() }.tags(&ObjectName::new("shop", "edge"));
    let (mut live, mut checked) = (None, 0);
    for round in 0..150 {
        let wanted = Accelerator {
            name: "edge".to_owned(),
            tags: tags.clone(),
            listeners: listeners(rng),
            ..Accelerator::default()
        };
        let goal = Goal::Serve { wanted: wanted.clone(), consents: false };
        let before = scene.sim.snapshot().accelerators.pop();
        // With one listener before and after, no port changes its listener.
        let staying = before
            .filter(|one| one.listeners.len() == 1 && wanted.listeners.len() == 1)
            .into_iter()
            .flat_map(|before| {
                let is_kept = |port: &i32| {
                    wanted.listeners[0].protocol == Protocol::Tcp && wanted.listeners[0].has_port(*port)
                };
                PORTS.filter(is_kept).filter(move |port| !before.route("TCP", *port as u16).is_empty())
            });
        let staying: Vec<_> = staying.collect();
        for step in 0.. {
            assert!(step < 100, "round {round} never ends");
            match next(&goal, live.as_ref(), aws.settings()) {
                Next::Write(change) => {
                    live = aws
                        .change_accelerator(live, &change, "token")
                        .await
                        .unwrap_or_else(|error| panic!("round {round}: {change:?}: {error}"));
                }
                Next::Wait => live.as_mut().unwrap().is_deployed = true,
                Next::Done | Next::Hold(_) => break,
            }
            let now = scene.sim.snapshot().accelerators.remove(0);
            assert!(
                staying.iter().all(|port| !now.route("TCP", *port as u16).is_empty()),
                "round {round}, step {step}"
            );
            checked += staying.len();
        }
        let read = aws.with_accelerator_listeners(live.clone().unwrap()).await.unwrap();
        assert_eq!(shape(&read.spec.listeners), shape(&wanted.listeners), "round {round}");
        assert_eq!(next(&goal, Some(&read), aws.settings()), Next::Done);
    }
    assert!(checked > 0);
}
