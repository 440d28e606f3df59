//! Random edits, kills and losses in a group that has overflow and host ownership.
//!
//! `ALBATROSS_HISTORIES=20` runs that many seeds instead of one, from `ALBATROSS_SEED` on.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use aws_sim::{Outcome, Probe};
use itertools::{Itertools, iproduct};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::*;

const NAMESPACES: [&str; 3] = ["red", "green", "blue"];
const HOSTS: [&str; 8] = ["a.x", "b.x", "c.y", "d.y", "e", "f", "g", "h"];
const WIDE: [&str; 3] = ["*.x.example.com", "*.y.example.com", ""];
const MOST_PATHS: usize = 3;
const STEPS: usize = 30;

/// By host: each ALB that forwards some of its requests, with the namespace that gets them.
type Routing = BTreeMap<&'static str, BTreeSet<(String, String)>>;

fn routing(albs: &BTreeSet<String>, mut route: impl FnMut(&Probe) -> aws_sim::Route) -> Routing {
    let mut all = Routing::new();
    for (alb, name, member, path) in iproduct!(albs, HOSTS, 0..2, 0..MOST_PATHS) {
        if let Outcome::Forward { groups, .. } =
            route(&Probe::get(alb, 80, &host(name), &format!("/m{member}/{path}"))).outcome
        {
            let (_, id) = groups[0].tags.iter().find(|(key, _)| key.ends_with("/resource")).unwrap();
            all.entry(name).or_default().insert((alb.clone(), id.split('/').next().unwrap().to_owned()));
        }
    }
    all
}

fn all_albs(world: &World) -> BTreeSet<String> {
    world.aws.snapshot().load_balancers.into_iter().map(|one| one.dns_name).collect()
}

/// Each Ingress of the two that a namespace may have has paths of its own.
fn version(namespace: &str, number: usize, rng: &mut StdRng) -> Ingress {
    let mut ingress = member(&format!("m{number}")).namespace(namespace);
    for _ in 0..if rng.random_bool(0.25) { 2 } else { 1 } {
        let name = if rng.random_bool(0.85) {
            host(HOSTS.choose(rng).unwrap())
        } else {
            (*WIDE.choose(rng).unwrap()).to_owned()
        };
        for path in 0..rng.random_range(1..=MOST_PATHS) {
            ingress = ingress.rule(&name, "Exact", &format!("/m{number}/{path}"), "web");
        }
    }
    if rng.random_bool(0.1) { ingress.annotation("healthcheck-port", "none") } else { ingress }
}

async fn at_rest(world: &World) {
    let is_answered = |one: &Value| {
        one["metadata"]["deletionTimestamp"].is_null()
            && !matches!(current_status(one)["state"].as_str(), None | Some("Pending"))
    };
    let quiet = async || {
        let mark = world.aws.mark();
        world.settle().await;
        let open = world.list("ingresses").await.into_iter().find(|one| !is_answered(one));
        match open {
            Some(one) => Err(format!("{} shows {}", name_of(&one), current_status(&one))),
            None if world.aws.writes_since(mark).is_empty() => Ok(()),
            None => Err("it still writes".to_owned()),
        }
    };
    world.until("the group to come to rest", quiet).await;
}

/// Returns how many hosts stayed on their ALB over a step, how many moved, and the most ALBs that there were.
async fn run_history(world: &World, seed: u64) -> [usize; 3] {
    let (rng, [mut stayed, mut moved, mut most]) = (&mut StdRng::seed_from_u64(seed), [0; 3]);
    let mut consenting = BTreeSet::new();
    for step in 0..STEPS {
        let albs = all_albs(world);
        let (before, objects) =
            (routing(&albs, |probe| world.aws.route(probe)), world.list("ingresses").await);
        let seen = Arc::new(Mutex::new(Vec::new()));
        let (log, known) = (seen.clone(), albs.clone());
        world
            .aws
            .on_write(move |_, view| log.lock().unwrap().push(routing(&known, |probe| view.route(probe))));

        let (namespace, number) = (*NAMESPACES.choose(rng).unwrap(), rng.random_range(0..2));
        let object = format!("ingress/{namespace}/m{number}");
        let exists = objects.iter().any(|one| name_of(one) == object);
        let (mark, mut may_move) = (world.aws.mark(), consenting.clone());
        match rng.random_range(0..10) {
            0 if exists => world.delete(&object).await,
            1 if exists => world.drop_finalizers(&object).await,
            kind => {
                let ingress = version(namespace, number, rng)
                    .annotation(CONSENT, if kind >= 7 { "true" } else { "false" });
                println!(
                    "seed {seed}, step {step}: {object} {} {}",
                    ingress.0["metadata"]["annotations"], ingress.0["spec"]["rules"]
                );
                _ = if kind >= 7 {
                    consenting.insert((namespace, number))
                } else {
                    consenting.remove(&(namespace, number))
                };
                world.apply(ingress).await;
            }
        }
        may_move.extend(consenting.iter().copied());
        if rng.random_bool(0.25) {
            let writes = rng.random_range(0..4);
            _ = wait_for("a few writes", Duration::from_secs(1), async || {
                world.aws.writes_since(mark).len() >= writes
            })
            .await;
            world.crash().await;
            if rng.random_bool(0.5) {
                world.lose_records().await;
            }
            world.restart().await;
        }
        at_rest(world).await;
        world.aws.on_write(|_, _| {});

        let albs = all_albs(world);
        let after = routing(&albs, |probe| world.aws.route(probe));
        most = most.max(albs.len());
        for (name, places) in &after {
            let at =
                format!("seed {seed}, step {step}, host {name}: {:?}, then {places:?}", before.get(name));
            assert_eq!(
                places.iter().map(|(_, namespace)| namespace).unique().count(),
                1,
                "two namespaces, {at}"
            );
            let Some((old, owner)) = before.get(name).and_then(|all| all.first()) else { continue };
            let consents = may_move.iter().any(|(namespace, _)| namespace == owner);
            let is_unbroken = seen
                .lock()
                .unwrap()
                .iter()
                .all(|then| then.get(name).is_some_and(|all| all.iter().any(|(_, its)| its == owner)));
            if places.iter().all(|(alb, _)| alb == old) {
                stayed += 1;
            } else if places.iter().any(|(_, namespace)| namespace == owner) {
                // A host that one Ingress gives up is new to the next.
                assert!(consents || !is_unbroken, "it moved without consent, {at}");
                moved += usize::from(consents);
            }
            if namespace != owner && !places.iter().any(|(_, its)| its == owner) {
                assert!(!is_unbroken, "it was taken from its owner, {at}");
            }
        }
        for now in world.list("ingresses").await {
            let was =
                objects.iter().find(|one| one["metadata"]["uid"] == now["metadata"]["uid"]).and_then(address);
            let consents = may_move.iter().any(|(namespace, _)| now["metadata"]["namespace"] == *namespace);
            assert!(
                was.is_none() || was == address(&now) || consents,
                "seed {seed}, step {step}: {} left {was:?}",
                name_of(&now)
            );
            let names =
                items(&now["spec"]["rules"]).iter().filter(|_| current_status(&now)["state"] == "Applied");
            for (name, places) in
                names.filter_map(|rule| after.iter().find(|(name, _)| rule["host"] == host(name)))
            {
                assert!(
                    places.iter().any(|(alb, _)| Some(&**alb) == address(&now)),
                    "seed {seed}, step {step}: {name} is not at its address"
                );
            }
        }
        for (name, places) in after.iter().filter(|(name, _)| !before.contains_key(*name)) {
            assert_eq!(places.len(), 1, "seed {seed}, step {step}: the new host {name} is on {places:?}");
        }
    }
    world.second_pass_writes_nothing().await;
    for ingress in world.list("ingresses").await {
        world.delete(&name_of(&ingress)).await;
    }
    world.nothing_is_left().await;
    [stayed, moved, most]
}

#[tokio::test]
async fn no_host_changes_its_alb_without_consent_and_no_namespace_gets_anothers_requests() {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse::<u64>().unwrap());
    let (first, seeds) = (number("ALBATROSS_SEED", 0), number("ALBATROSS_HISTORIES", 1));
    let world = small_albs().without_webhooks().start().await;
    world.teams(&[("overflow", "true"), ("host-ownership", "true"), ("move-delay-seconds", "0")]).await;
    for namespace in NAMESPACES {
        world.team(namespace).await;
    }
    for seed in first..first + seeds {
        let [stayed, moved, most] = run_history(&world, seed).await;
        println!("seed {seed}: {stayed} times a host stayed, {moved} moved with consent, up to {most} ALBs");
        assert!(stayed > 0 && (most > 1 || seeds > 1));
    }
}
