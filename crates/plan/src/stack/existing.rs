//! The plan of an existing-listener stack: rules on someone else's listeners, and the target groups behind them.
//!
//! Nothing here plans a load balancer or a listener, and the router never sees a foreign rule. It works
//! in places 1, 2, 3..., which stand for the priorities that are ours to use, in order.

use std::sync::Arc;

use albatross_model::observed::{LiveListener, LiveRule};
use albatross_model::{
    Action, Gate, Listener, LiveExistingAlb, Model, Observed, ResourceKey, ResourceKind, Rule, Token,
};
use itertools::Itertools;

use super::draft::Draft;
use super::routing::{self, Router};
use super::{bindings, tags, target_groups};
use crate::{HoldReason, Op, Plan, Policy};

/// One listener that has rules of ours, or is to get some.
struct ExistingListener<'a> {
    live: &'a LiveListener,
    /// That of the model's listener, or else one that the model does not have.
    key: ResourceKey,
    is_wanted: bool,
    is_on_former_alb: bool,
    /// The priority of each place.
    priorities: Vec<u16>,
    /// Our rules, each numbered by its place; unset while some are in none.
    rules: Option<Vec<LiveRule>>,
    /// Its default action is reduced to what matters here: the groups that new rules take requests from.
    listener: Listener,
}

pub fn plan(model: &Model, observed: &Observed, policy: &Policy) -> Plan {
    // Only its tags tell a rule of ours from the others.
    let mut policy = policy.clone();
    Arc::make_mut(&mut policy.settings).gates.set(Gate::ListenerRulesTagging, true);
    let placed = in_places(model);
    let listeners = observed
        .existing_albs
        .iter()
        .flat_map(|existing_alb| listeners_of(model, existing_alb))
        .collect_vec();

    let mut draft = Draft::new(&placed, observed, &policy);
    let old_target_groups = target_groups::provide(&mut draft);
    bindings::provide(&mut draft);
    let (wanted, old): (Vec<_>, Vec<_>) = listeners.iter().partition(|existing| existing.is_wanted);
    let must_move_out = model.existing_alb.is_some() && old.iter().any(|existing| existing.is_on_former_alb);
    if must_move_out {
        let message = "its class now names another load balancer, and a target group can serve only one, so its \
                       old rules go before the new ones are made";
        model.listeners.keys().for_each(|id| draft.announce(&listener_key(id), message.to_owned()));
    }
    if must_move_out || wanted.iter().filter(|existing| !route(&mut draft, existing)).count() == 0 {
        old.iter().for_each(|existing| _ = route(&mut draft, existing));
    }
    draft.note_pending();
    bindings::retire_strays(&mut draft);
    target_groups::retire(&mut draft, &old_target_groups);
    tags::mend(&mut draft);
    draft.plan
}

fn listener_key(id: &str) -> ResourceKey {
    ResourceKey::new(ResourceKind::Listener, id)
}

/// The model with each rule numbered by its place. Others may have taken priorities since it was built.
fn in_places(model: &Model) -> Model {
    let mut placed = model.clone();
    for listener in model.listeners.keys() {
        for ((id, rule), priority) in model.rules_of(listener).into_iter().zip(1..) {
            placed.rules.insert(id.clone(), Rule { priority, ..rule.clone() });
        }
    }
    placed
}

fn listeners_of<'a>(model: &Model, existing_alb: &'a LiveExistingAlb) -> Vec<ExistingListener<'a>> {
    let wanted_alb =
        model.existing_alb.as_ref().filter(|wanted| wanted.arn == existing_alb.load_balancer.arn);
    let existing = |live: &'a LiveListener| {
        let wanted =
            model.listeners.iter().find(|(_, one)| wanted_alb.is_some() && one.port == live.spec.port);
        if wanted.is_none() && live.rules.is_empty() {
            return None;
        }
        let held = live.rules.iter().map(|rule| rule.spec.priority).collect_vec();
        let range = wanted.and(wanted_alb).and_then(|wanted| wanted.priorities.as_ref());
        // After a range has shrunk, the rules stay where they are until few enough are left.
        let free = range
            .map(|range| existing_alb.free_priorities(live, range))
            .filter(|free| free.len() >= held.len());
        let priorities = free.unwrap_or(held);
        let in_place = |rule: &LiveRule| {
            let place = priorities.binary_search(&rule.spec.priority).ok()?;
            let spec = Rule { priority: u16::try_from(place + 1).ok()?, ..rule.spec.clone() };
            Some(LiveRule { spec, ..rule.clone() })
        };
        let forwards =
            live.spec.default_actions.iter().filter(|action| matches!(action, Action::Forward { .. }));
        Some(ExistingListener {
            live,
            key: listener_key(wanted.map_or(&live.arn, |(id, _)| id)),
            is_wanted: wanted.is_some(),
            is_on_former_alb: wanted_alb.is_none(),
            rules: live.rules.iter().map(in_place).collect(),
            listener: Listener { default_actions: forwards.cloned().collect(), ..live.spec.clone() },
            priorities,
        })
    };
    existing_alb.load_balancer.listeners.iter().filter_map(existing).collect()
}

/// Says whether the listener has all its rules after this plan.
fn route<'a>(draft: &mut Draft<'a>, existing: &'a ExistingListener<'a>) -> bool {
    let ExistingListener { live, key, priorities, listener, .. } = existing;
    draft.adopt(key, &live.arn);
    let Some(rules) = &existing.rules else {
        if draft.policy.learnt.cannot_reorder {
            routing::hold_unmovable(draft, key, "its rules are outside the class's albatross/priority-range");
            return false;
        }
        let moves = live.rules.iter().map(|rule| Token::literal(&rule.arn)).zip(priorities.iter().copied());
        draft.push(key, Op::SetRulePriorities { priorities: moves.collect() }, &[]);
        return false;
    };
    let wanted = draft.model.rules_of(&key.id).len();
    if wanted > priorities.len() {
        let message = format!(
            "{wanted} rules do not fit into the {} priorities that are free; widen the class's albatross/priority-range",
            priorities.len()
        );
        draft.hold(key, HoldReason::RuleQuota, message);
        return false;
    }

    let first_change = draft.plan.changes.len();
    let mut router = Router::within(priorities.len(), rules.len(), wanted + draft.model.target_groups.len());
    let routed = router.route(draft, key, listener, rules, &listener.default_actions, Vec::new());
    router.make_room(draft, &[]);
    let changes = draft.plan.changes.iter_mut().skip(first_change).map(|change| &mut change.op);
    for place in changes.flat_map(places_in) {
        // AWS refuses 0, should the router ever name a place that there is not.
        *place =
            usize::from(*place).checked_sub(1).and_then(|index| priorities.get(index)).copied().unwrap_or(0);
    }
    routed.is_complete
}

fn places_in(op: &mut Op) -> Vec<&mut u16> {
    match op {
        Op::CreateRule { spec } | Op::ModifyRule { spec, .. } => vec![&mut spec.priority],
        Op::SetRulePriorities { priorities } => priorities.iter_mut().map(|(_, place)| place).collect(),
        _ => Vec::new(),
    }
}
