//! Random edits, carried out in random orders with restarts in between, and probed after every write.

use std::collections::BTreeSet;

use albatross_model::observed::TargetState;
use albatross_model::{Action, Model, Observed};
use itertools::{Itertools, iproduct};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRng};

use super::cloud::{Cloud, wait_of};
use super::site::{Route, edited, empty, pairs, site_with};
use crate::matcher::Request;
use crate::{HoldReason, Outputs};

const HOSTS: [Option<&str>; 4] = [None, Some("a.example.com"), Some("b.example.com"), Some("*.example.com")];
const PATHS: [&str; 7] = ["/*", "/a", "/a/*", "/a/b/*", "/b*", "/c", "*/x"];
const BACKENDS: [&str; 5] = ["red", "green", "blue", "grey", "sticky"];
const PROBE_HOSTS: [&str; 4] = ["a.example.com", "b.example.com", "c.example.com", "other.org"];
const PROBE_PATHS: [&str; 9] = ["/", "/a", "/a/x", "/a/y", "/a/b/x", "/a/b/y", "/b", "/b/x", "/c"];

#[derive(Clone, Debug, Default)]
struct Site {
    routes: Vec<Route>,
    default: Option<&'static str>,
    has_second_port: bool,
    is_tagged: bool,
}

#[derive(Clone, Debug)]
enum Edit {
    Insert(Index, Route),
    Remove(Index),
    Swap(Index, Index),
    Path(Index, &'static str),
    Backend(Index, &'static str),
    Guard(Index),
    Default(Option<&'static str>),
    Port,
    Tags,
}

impl Site {
    fn edit(&mut self, edit: &Edit) {
        let count = self.routes.len();
        match edit {
            Edit::Insert(at, route) => self.routes.insert(at.index(count + 1), route.clone()),
            Edit::Default(backend) => self.default = *backend,
            Edit::Port => self.has_second_port ^= true,
            Edit::Tags => self.is_tagged ^= true,
            _ if count == 0 => {}
            Edit::Remove(at) => drop(self.routes.remove(at.index(count))),
            Edit::Swap(a, b) => self.routes.swap(a.index(count), b.index(count)),
            Edit::Path(at, path) => self.routes[at.index(count)].path = path,
            Edit::Backend(at, backend) => self.routes[at.index(count)].backend = backend,
            Edit::Guard(at) => self.routes[at.index(count)].is_guarded ^= true,
        }
    }

    fn model(&self) -> Model {
        let ports = if self.has_second_port { &[443, 8443][..] } else { &[443] };
        edited(&site_with(ports, &self.routes, self.default), |model| {
            let rules = model.rules.values_mut().map(|rule| &mut rule.tags);
            let all = rules.chain(model.load_balancers.values_mut().map(|one| &mut one.tags));
            all.filter(|_| self.is_tagged).for_each(|tags| *tags = pairs([("team", "shop")]));
        })
    }
}

fn routes() -> impl Strategy<Value = Route> {
    (select(&HOSTS[..]), select(&PATHS[..]), select(&BACKENDS[..]), prop::bool::weighted(0.3))
        .prop_map(|(host, path, backend, is_guarded)| Route { host, path, backend, is_guarded })
}

fn edits() -> impl Strategy<Value = Edit> {
    let at = any::<Index>;
    prop_oneof![
        3 => (at(), routes()).prop_map(|(at, route)| Edit::Insert(at, route)),
        3 => at().prop_map(Edit::Remove),
        2 => (at(), at()).prop_map(|(a, b)| Edit::Swap(a, b)),
        2 => (at(), select(&PATHS[..])).prop_map(|(at, path)| Edit::Path(at, path)),
        3 => (at(), select(&BACKENDS[..])).prop_map(|(at, backend)| Edit::Backend(at, backend)),
        1 => at().prop_map(Edit::Guard),
        1 => prop::option::of(select(&BACKENDS[..])).prop_map(Edit::Default),
        1 => Just(Edit::Port),
        1 => Just(Edit::Tags),
    ]
}

/// Where a request ends: a target group's name or a status, and whether it had to authenticate.
#[derive(Clone, Debug, PartialEq)]
struct Place {
    name: String,
    is_guarded: bool,
    is_backend: bool,
    is_healthy: bool,
}

fn place(live: &Observed, actions: &[Action]) -> Place {
    let is_guarded = actions.len() > 1;
    match actions.last().unwrap() {
        Action::Forward { config } => {
            let serving =
                config.target_groups.iter().filter(|group| group.weight != Some(0)).exactly_one().unwrap();
            let group = live.target_group(serving.target_group.as_literal().unwrap()).unwrap();
            let is_healthy = group
                .targets
                .iter()
                .flatten()
                .any(|target| target.state == Some(TargetState::Healthy))
                && live.bindings.iter().any(|one| one.spec.target_group_arn == group.arn && !one.deleting);
            Place { name: group.spec.name.clone(), is_guarded, is_backend: true, is_healthy }
        }
        other => Place { name: format!("{other:?}"), is_guarded, is_backend: false, is_healthy: false },
    }
}

/// Where each probe ends on a port; nothing if no one listens there.
fn probe(live: &Observed, port: u16) -> Option<Vec<Place>> {
    let listener = live.listeners().find(|listener| listener.spec.port == port)?;
    let places = iproduct!(PROBE_HOSTS, PROBE_PATHS).map(|(host, path)| {
        let rule = Request::get(host, path).route(listener.rules.iter().map(|rule| &rule.spec));
        place(live, rule.map_or(&listener.spec.default_actions, |rule| &rule.actions))
    });
    Some(places.collect())
}

/// The stack without its ARNs.
fn summary(live: &Observed) -> Vec<String> {
    let mut lines = Vec::new();
    for listener in live.listeners() {
        lines.push(format!("{} {:?}", listener.spec.port, place(live, &listener.spec.default_actions)));
        for rule in &listener.rules {
            let (spec, groups) =
                (&rule.spec, rule.spec.actions.iter().flat_map(Action::target_groups).count());
            // A rule keeps the ID that it was made with.
            let mut tags = rule.tags.clone();
            tags.iter_mut().for_each(|tags| _ = tags.remove("ingress.k8s.aws/resource"));
            lines.push(format!(
                "{} {:?} {:?} {groups} {tags:?}",
                spec.priority,
                spec.conditions,
                place(live, &spec.actions),
            ));
        }
    }
    lines.extend(live.load_balancers.iter().map(|one| format!("{:?}", one.tags)));
    lines.extend(live.security_groups.iter().map(|group| format!("{:?}", group.ingress)));
    lines
        .extend(live.target_groups.iter().map(|group| format!("{} {:?}", group.spec.name, group.attributes)));
    lines.extend(live.bindings.iter().map(|binding| binding.name.to_string()));
    lines.sort();
    lines
}

/// Takes the stack to `model` in a random order. Says whether it got there: the quota may hold it.
fn change(cloud: &mut Cloud, model: &Model, rng: &mut TestRng) -> Result<bool, TestCaseError> {
    let mut fresh = Cloud::serving(model);
    let ends = [443, 8443].map(|port| (port, probe(cloud.live(), port), probe(fresh.live(), port)));
    let mut is_announced = false;
    for _ in 0..1000 {
        let plan = cloud.plan(model);
        is_announced |= plan.notices.iter().any(|notice| notice.disruptive);
        prop_assert!(!is_announced || cloud.rule_quota < usize::MAX, "{:?}", plan.notices);
        if plan.changes.is_empty() && plan.reads.is_empty() {
            if plan.holds.iter().any(|hold| hold.reason == HoldReason::RuleQuota) {
                return Ok(false);
            }
            prop_assert_eq!(plan.pending, BTreeSet::new());
            cloud.turn_healthy();
            for lines in summary(cloud.live()).into_iter().zip_longest(summary(fresh.live())) {
                let (line, fresh_line) = lines.or_default();
                prop_assert_eq!(line, fresh_line);
            }
            return Ok(true);
        }

        let (mut outputs, mut done, mut left) =
            (Outputs::default(), BTreeSet::new(), (0..plan.changes.len()).collect_vec());
        while rng.random_bool(0.9) {
            let ready = left
                .iter()
                .positions(|index| plan.changes[*index].after.iter().all(|earlier| done.contains(earlier)));
            let ready = ready.collect_vec();
            if ready.is_empty() {
                break;
            }
            let index = left.remove(ready[rng.random_range(0..ready.len())]);
            let change = &plan.changes[index];
            if let Some(wait) = wait_of(change) {
                if rng.random_bool(0.4) {
                    cloud.pass(wait);
                }
            } else if cloud.perform(change, &mut outputs) {
                done.insert(index);
            }
            for (port, before, after) in &ends {
                check(probe(cloud.live(), *port), before, after, is_announced).map_err(|fault| {
                    TestCaseError::fail(format!("port {port} after {:?}: {fault}", change.op))
                })?;
            }
        }
        cloud.read(&plan.reads);
        if rng.random_bool(0.1) {
            cloud.restart();
        }
    }
    Err(TestCaseError::fail(format!("writes never stop: {:#?}", cloud.plan(model))))
}

fn check(
    now: Option<Vec<Place>>,
    before: &Option<Vec<Place>>,
    after: &Option<Vec<Place>>,
    is_announced: bool,
) -> Result<(), String> {
    let Some(now) = now else {
        return if before.is_some() && after.is_some() {
            Err("the listener is gone".to_owned())
        } else {
            Ok(())
        };
    };
    for (index, now) in now.iter().enumerate() {
        let [before, after] = [before, after].map(|places| places.as_ref().map(|places| &places[index]));
        let is = |end: Option<&Place>| {
            end.is_some_and(|end| (&end.name, end.is_guarded) == (&now.name, now.is_guarded))
        };
        // A listener that is being built refuses what it has no rule for yet.
        let is_in_place = is(before) || is(after) || (before.is_none() && !now.is_backend);
        let is_exposed =
            now.is_backend && !now.is_guarded && before.iter().chain(&after).all(|end| end.is_guarded);
        let is_dropped = now.is_backend && !now.is_healthy && before.is_some_and(|before| before.is_healthy);
        if is_exposed || (!is_announced && (!is_in_place || is_dropped)) {
            return Err(format!("probe {index} went from {before:?} to {now:?} on its way to {after:?}"));
        }
    }
    Ok(())
}

fn run(
    first: Vec<Route>,
    history: &[Vec<Edit>],
    headroom: Option<usize>,
    mut rng: TestRng,
) -> Result<(), TestCaseError> {
    let mut site = Site { routes: first, ..Site::default() };
    let mut cloud = Cloud::serving(&site.model());
    for edits in history {
        let before = site.model().rules.len();
        edits.iter().for_each(|edit| site.edit(edit));
        let model = site.model();
        cloud.rule_quota = headroom.map_or(usize::MAX, |headroom| before.max(model.rules.len()) + headroom);
        if !change(&mut cloud, &model, &mut rng)? {
            break;
        }
        cloud.restart();
        prop_assert_eq!(cloud.writes(&model), Vec::<&str>::new());
    }
    cloud.converge(&empty());
    prop_assert!(cloud.live().is_empty());
    Ok(())
}

fn histories() -> impl Strategy<Value = (Vec<Route>, Vec<Vec<Edit>>, TestRng)> {
    use prop::collection::vec;
    (vec(routes(), 0..7), vec(vec(edits(), 1..5), 1..4), Just(()).prop_perturb(|(), rng| rng))
}

/// `PROPTEST_CASES` makes a longer run.
fn config() -> ProptestConfig {
    let cases =
        if std::env::var_os("PROPTEST_CASES").is_some() { ProptestConfig::default().cases } else { 100 };
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn every_write_routes_as_before_or_as_after_and_the_end_equals_a_fresh_install((first, history, rng) in histories()) {
        run(first, &history, None, rng)?;
    }

    #[test]
    fn at_the_rule_quota_a_detour_is_announced_first_and_never_passes_authentication(
        (first, history, rng) in histories(),
        headroom in 0..2usize,
    ) {
        run(first, &history, Some(headroom), rng)?;
    }
}
