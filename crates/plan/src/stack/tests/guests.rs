//! Rules on someone else's listener.

use std::ops::RangeInclusive;

use albatross_model::observed::{LiveListener, LiveLoadBalancer, LiveRule};
use albatross_model::{
    Action, Condition, Host, LOAD_BALANCER_ID, LiveHost, Model, Observed, Rule, StackId, Tags, Token,
};
use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::site::site;
use crate::forecast::Rehearsal;
use crate::matcher::Request;
use crate::{Op, Outputs, Policy, plan};

const PATHS: [&str; 5] = ["/a", "/a*", "/b", "/c", "/*"];
const PROBES: [&str; 5] = ["/a", "/ab", "/b", "/c", "/d"];
const FOREIGN: [u16; 3] = [50, 101, 104];

fn guest(routes: &[(&'static str, &'static str)], priorities: RangeInclusive<u16>) -> Model {
    let mut model = site(routes);
    model.id = StackId::Guest("shared".to_owned());
    model.host = Some(Host { arn: "host".to_owned(), priorities: Some(priorities) });
    model.security_groups.clear();
    model.bindings.values_mut().for_each(|binding| binding.spec.networking = None);
    model
}

fn host() -> Rehearsal {
    let model = site(&[("/theirs", "theirs")]);
    let foreign = |priority: u16| LiveRule {
        arn: format!("foreign-{priority}"),
        spec: Rule { listener: Token::literal("listener"), priority, ..model.rules["443:1"].clone() },
        tags: None,
    };
    let spec = model.load_balancers[LOAD_BALANCER_ID].clone();
    let mut load_balancer = LiveLoadBalancer::new("host".to_owned(), String::new(), spec, Tags::new());
    load_balancer.listeners.push(LiveListener {
        arn: "listener".to_owned(),
        spec: model.listeners["443"].clone(),
        rules: Vec::new(),
        tags: None,
        attributes: None,
        sni_certificates: None,
    });
    let host = LiveHost { load_balancer, foreign_rules: FOREIGN.map(foreign).into(), is_chosen: true };
    Rehearsal::new(Observed { hosts: vec![host], ..Observed::default() }, Policy::default())
}

/// The name of the target group that gets each probe.
fn routing(live: &Observed) -> [Option<String>; 5] {
    PROBES.map(|path| {
        let rules = live.hosts[0].own_rules().map(|rule| &rule.spec);
        let Action::Forward { config } = Request::get("example.com", path).route(rules)?.actions.last()?
        else {
            return None;
        };
        let group = config.target_groups.iter().find(|group| group.weight != Some(0))?;
        Some(live.target_group(group.target_group.as_literal()?)?.spec.name.clone())
    })
}

/// Returns the routing after each write, and whether a gap was announced.
fn converge(cloud: &mut Rehearsal, model: &Model) -> (Vec<[Option<String>; 5]>, bool) {
    let (mut seen, mut was_announced) = (vec![routing(&cloud.observed)], false);
    let range = model.host.as_ref().and_then(|host| host.priorities.clone());
    for _ in 0..100 {
        let plan = plan(model, &cloud.observed, &cloud.policy);
        assert_eq!((&plan.holds, &plan.reads), (&vec![], &[].into()));
        was_announced |= plan.notices.iter().any(|notice| notice.message.contains("is full"));
        if plan.changes.is_empty() {
            assert_eq!(plan.pending, [].into());
            return (seen, was_announced);
        }
        let mut outputs = Outputs::default();
        for change in &plan.changes {
            let op = cloud.perform(change, &mut outputs);
            let action = op.action();
            assert!(!action.contains("Listener") && !action.contains("LoadBalancer"), "{op:?}");
            let written = match &op {
                Op::CreateRule { spec } => vec![spec.priority],
                Op::SetRulePriorities { priorities } => priorities.iter().map(|(_, to)| *to).collect(),
                _ => Vec::new(),
            };
            assert!(
                written.iter().all(|one| range.as_ref().is_some_and(|range| range.contains(one))),
                "{op:?}"
            );
            assert!(
                cloud.observed.hosts[0]
                    .own_rules()
                    .map(|rule| rule.spec.priority)
                    .chain(FOREIGN)
                    .all_unique()
            );
            seen.push(routing(&cloud.observed));
        }
        for change in &plan.changes {
            if let Op::Wait { wait } = &change.op {
                cloud.pass(wait);
            }
        }
    }
    panic!("the plans never end");
}

fn version() -> impl Strategy<Value = (Vec<(&'static str, &'static str)>, RangeInclusive<u16>)> {
    let routes = prop::sample::subsequence(PATHS.to_vec(), 0..=4).prop_shuffle().prop_flat_map(|paths| {
        let backends = prop::collection::vec(prop::sample::select(vec!["web", "api", "blog"]), paths.len());
        backends.prop_map(move |backends| paths.iter().copied().zip(backends).collect_vec())
    });
    // Four priorities are free in the first, and five in the second.
    (routes, prop::sample::select(vec![100..=105, 100..=106, 100..=199, 300..=303]))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_edit_keeps_to_the_free_priorities_and_routes_as_before_or_as_after(
        versions in prop::collection::vec(version(), 1..5),
    ) {
        let mut cloud = host();
        for (routes, priorities) in versions {
            let model = guest(&routes, priorities.clone());
            let (seen, was_announced) = converge(&mut cloud, &model);
            let (before, after) = (&seen[0], &seen[seen.len() - 1]);
            let is_either = |now: &[Option<String>; 5]| (0..5).all(|at| now[at] == before[at] || now[at] == after[at]);
            prop_assert!(was_announced || seen.iter().all(is_either), "{seen:#?}");

            let live = cloud.observed.hosts[0].own_rules().map(|rule| (rule.spec.priority, &rule.spec.conditions));
            let wanted = model.rules_of("443").into_iter().map(|(_, rule)| &rule.conditions);
            let wanted: Vec<(u16, &Vec<Condition>)> = priorities.filter(|one| !FOREIGN.contains(one)).zip(wanted).collect();
            prop_assert_eq!(live.collect_vec(), wanted);
        }
        converge(&mut cloud, &Model::empty(StackId::Guest("shared".to_owned())));
        prop_assert_eq!(cloud.observed, host().observed);
    }
}
