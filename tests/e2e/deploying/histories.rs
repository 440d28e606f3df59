//! Random edits to a group while AWS throttles, fails, loses replies and lags.
//!
//! `ALBATROSS_HISTORIES=20` runs that many seeds instead of one.

use std::time::Duration;

use aws_sim::{CertificateSpec, Fault, Probe};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::watch::Watch;
use super::*;

const EDITS: usize = 8;
const MEMBERS: [&str; 3] = ["first", "second", "third"];
const APPS: [&str; 3] = ["red", "green", "blue"];
const HOSTS: [&str; 3] = ["", "a.example.com", "*.example.com"];
const PATHS: [&str; 5] = ["/", "/a", "/a/b", "/b", "/c"];

#[derive(Clone, Debug, Default)]
struct Member {
    /// Host, path and backend.
    rules: Vec<[&'static str; 3]>,
    order: u8,
    is_guarded: bool,
    revision: usize,
}

impl Member {
    fn edit(&mut self, rng: &mut StdRng) {
        let rule = [&HOSTS[..], &PATHS, &APPS].map(|choices| *choices.choose(rng).unwrap());
        let (count, at) = (self.rules.len(), rng.random_range(0..self.rules.len().max(1)));
        match rng.random_range(0..8) {
            _ if count == 0 => self.rules.push(rule),
            0 | 1 => self.rules.insert(at, rule),
            2 if count > 1 => drop(self.rules.remove(at)),
            2 | 3 => self.rules[at][1] = rule[1],
            4 | 5 => self.rules[at][2] = rule[2],
            6 => self.order = rng.random_range(0..4),
            _ => self.is_guarded ^= true,
        }
    }

    fn manifest(&self, name: &str, certificate: &str) -> Ingress {
        let pool = json!({
            "userPoolARN": "arn:aws:cognito-idp:us-west-2:123456789012:userpool/us-west-2_pool",
            "userPoolClientID": "client", "userPoolDomain": "login",
        });
        let member = (ingress(name).group("site").annotation("certificate-arn", certificate))
            .annotation("group.order", &self.order.to_string())
            .annotation("tags", &format!("{name}={}", self.revision))
            .annotation("auth-type", if self.is_guarded { "cognito" } else { "none" });
        let member =
            if self.is_guarded { member.annotation("auth-idp-cognito", &pool.to_string()) } else { member };
        self.rules.iter().fold(member, |member, [host, path, app]| member.rule(host, "Prefix", path, app))
    }
}

/// A load balancer's tags are written last, so they show which revisions are in force.
async fn in_force(world: &World, members: &[Option<Member>; 3]) {
    let revisions =
        members.each_ref().map(|member| member.as_ref().map(|member| member.revision.to_string()));
    let look = async || {
        let aws = world.aws.snapshot();
        let tagged =
            MEMBERS.map(|name| aws.load_balancers.first().and_then(|one| one.tags.get(name).cloned()));
        ensure!(tagged == revisions, "the load balancer is at {tagged:?}");
        Ok(())
    };
    world.until("the edit to be in force", look).await;
    at_rest(world).await;
}

fn make_trouble(world: &World, seed: u64) {
    world.aws.configure(|aws| {
        (aws.read_lag, aws.write_lag) = (Duration::from_millis(300), Duration::from_millis(100))
    });
    world.aws.inject(Fault::fail("Throttling").with_probability(0.08, seed));
    world.aws.inject(Fault::fail("InternalFailure").with_probability(0.05, seed + 1000));
    world.aws.inject(Fault::lose_reply().on_writes().with_probability(0.05, seed + 2000));
}

/// Returns the numbers of writes, of refused calls and of probes routed.
async fn run_history(world: &World, certificate: &str, seed: u64) -> [usize; 3] {
    let mut rng = StdRng::seed_from_u64(seed);
    let mut members: [Option<Member>; 3] = Default::default();
    let (mark, mut routed) = (world.aws.mark(), 0);
    make_trouble(world, seed);
    for revision in 0..=EDITS {
        let balancers = world.aws.snapshot().load_balancers;
        let mut probes = Vec::new();
        for (balancer, host) in balancers
            .iter()
            .flat_map(|one| ["a.example.com", "b.example.com", "c.org"].map(|host| (one, host)))
        {
            probes.extend(
                ["/", "/a", "/a/b/c", "/b/c", "/c"]
                    .map(|path| Probe::get(&balancer.dns_name, 443, host, path)),
            );
        }
        let watch = Watch::start(world, probes);

        // The first member stays, and so does the load balancer.
        let index = if revision == 0 { 0 } else { rng.random_range(0..MEMBERS.len()) };
        if index > 0 && members[index].is_some() && rng.random_bool(0.25) {
            members[index] = None;
            world.delete(&format!("ingress/{}", MEMBERS[index])).await;
            world.gone(&format!("ingress/{}", MEMBERS[index])).await;
        } else {
            let member = members[index].get_or_insert_default();
            (0..rng.random_range(1..5)).for_each(|_| member.edit(&mut rng));
            member.revision = revision;
            world.apply(member.manifest(MEMBERS[index], certificate)).await;
        }
        println!("seed {seed}, edit {revision}: {members:?}");
        in_force(world, &members).await;
        routed += watch.finish(world);
    }
    let calls = world.aws.calls_since(mark);
    let after_history = state(world);
    world.aws.clear_faults();
    world.aws.configure(|aws| (aws.read_lag, aws.write_lag) = Default::default());
    world.second_pass_writes_nothing().await;

    let present = || MEMBERS.iter().zip(&members).filter_map(|(name, member)| Some((name, member.as_ref()?)));
    let delete_all = async || {
        for (name, _) in present() {
            world.delete(&format!("ingress/{name}")).await;
        }
        world.nothing_is_left().await;
    };
    delete_all().await;
    world
        .apply(json!(Vec::from_iter(present().map(|(name, member)| member.manifest(name, certificate).0))))
        .await;
    in_force(world, &members).await;
    assert_eq!(
        json!(json_patch::diff(&state(world), &after_history)),
        json!([]),
        "seed {seed} against a fresh install"
    );
    delete_all().await;
    [
        calls.iter().filter(|call| call.write).count(),
        calls.iter().filter(|call| call.error.is_some()).count(),
        routed,
    ]
}

#[tokio::test]
async fn under_throttling_errors_and_lag_every_write_routes_as_before_or_as_after() {
    let seeds: u64 = std::env::var("ALBATROSS_HISTORIES").map_or(1, |count| count.parse().unwrap());
    let world = World::setup().without_webhooks().arg(NO_CLIENT_LIMITS).start().await;
    let certificate = world.aws.add_certificate(CertificateSpec::new(&["*.example.com"]));
    world.apps(&APPS).await;
    let mut totals = [0; 3];
    for seed in 0..seeds {
        let counts = run_history(&world, &certificate, seed).await;
        totals.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
    }
    let [writes, refused, routed] = totals;
    println!(
        "{seeds} histories of {EDITS} edits: {writes} writes, {refused} calls refused, {routed} probes routed"
    );
    assert!(refused > 0 && routed > 0);
}
