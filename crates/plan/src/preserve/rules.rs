//! Which live rules may be an unrecorded member's, and where they go among the others'.

use std::collections::{BTreeMap, BTreeSet};

use albatross_model::{Action, FRONTEND_NLB_ID, Model, Rule, Token};
use itertools::Itertools;

use super::UnrecordedMember;
use crate::is_same_rule;
use crate::stack::{Scope, has_same_conditions};

type Rules<'a> = [(&'a String, &'a Rule)];

pub struct Ownership<'a> {
    unrecorded: &'a [UnrecordedMember],
    /// The unrecorded member that each live target group may be of, by the group's ID.
    target_groups: BTreeMap<String, &'a UnrecordedMember>,
}

impl<'a> Ownership<'a> {
    pub fn new(
        model: &Model,
        recorded: &Model,
        current: &Model,
        unrecorded: &'a [UnrecordedMember],
        others: &[String],
    ) -> Self {
        let unexplained = |id: &&String| {
            !model.target_groups.contains_key(*id) && !recorded.target_groups.contains_key(*id)
        };
        let owned = current.target_groups.keys().filter(unexplained).filter_map(|id| {
            // One prefix can start another, as `web-` does `web-api-`. The binding tells the Service, and
            // without one the longest prefix wins.
            let service =
                current.bindings.get(id).map(|binding| format!("{}:", binding.spec.service_ref.name));
            let fits = |prefix: &&String| {
                id.strip_prefix(*prefix)
                    .is_some_and(|rest| rest.starts_with(service.as_deref().unwrap_or_default()))
            };
            let prefixes = unrecorded.iter().map(|member| &member.target_group_prefix).chain(others);
            let prefix = prefixes.filter(fits).max_by_key(|prefix| prefix.len())?;
            Some((id.clone(), unrecorded.iter().find(|member| member.target_group_prefix == *prefix)?))
        });
        Self { unrecorded, target_groups: owned.collect() }
    }

    pub fn member_of(&self, target_group_id: &str) -> Option<&'a UnrecordedMember> {
        self.target_groups.get(target_group_id).copied()
    }

    /// Whether the actions forward to target groups that other members made, and to none of an unrecorded member's.
    pub fn is_of_others(&self, actions: &[Action]) -> bool {
        let is_of_a_member = |id: &str| !id.starts_with(FRONTEND_NLB_ID);
        own_groups(actions).any(is_of_a_member) && own_groups(actions).all(|id| self.member_of(id).is_none())
    }

    /// The model's rules in order, each with its ID, and among them the live ones that may be an
    /// unrecorded member's. Those keep their place relative to the rules whose conditions stay; among the
    /// others, the order of the members decides.
    pub fn interleave(&self, own: &Rules, recorded: &Rules, live: &Rules) -> Vec<(Option<String>, Rule)> {
        let (mut anchors, explained) = (matches(live, own), matches(live, recorded));
        // A rule whose action changes keeps its place too.
        for (index, (_, rule)) in live.iter().enumerate() {
            if !anchors.contains_key(&index)
                && (explained.contains_key(&index) || self.is_of_others(&rule.actions))
            {
                let is_successor = |at: &usize| {
                    has_same_conditions(rule, own[*at].1) && anchors.values().all(|anchor| anchor != at)
                };
                anchors.extend((0..own.len()).find(is_successor).map(|at| (index, at)));
            }
        }
        // A rule is created behind all others, and stays there until it is moved. So the live order may differ from the
        // model's, except among rules that share requests.
        let scopes = live.iter().map(|(_, rule)| Scope::of(&rule.conditions)).collect_vec();
        let share = |one: usize, other: usize| scopes[one].may_overlap(&scopes[other]);
        let mut latest = anchors.clone();
        for index in (0..live.len()).rev().filter(|index| !anchors.contains_key(index)) {
            let first =
                latest.range(index..).filter(|(other, _)| share(index, **other)).map(|(_, at)| *at).min();
            latest.insert(index, first.unwrap_or(own.len()));
        }
        let mut earliest: BTreeMap<_, _> =
            anchors.iter().map(|(index, anchor)| (*index, anchor + 1)).collect();
        let mut kept: BTreeMap<usize, Vec<&Rule>> = BTreeMap::new();
        let (mut place, mut owner) = (0, self.unrecorded.first());
        for (index, (_, rule)) in live.iter().enumerate() {
            if let Some(anchor) = anchors.get(&index) {
                place = place.max(anchor + 1);
            } else if !explained.contains_key(&index)
                && !self.is_of_others(&rule.actions)
                // The model has each stand-in that is still needed.
                && rule.actions != [Action::stand_in()]
            {
                owner = own_groups(&rule.actions).find_map(|id| self.member_of(id)).or(owner);
                let next = anchors.range(index..).map(|(_, anchor)| *anchor).find(|anchor| *anchor >= place);
                let changed = own.iter().take(next.unwrap_or(own.len())).skip(place);
                place += changed
                    .take_while(|(id, _)| owner.is_some_and(|owner| owner.follows.contains(*id)))
                    .count();
                let last = earliest
                    .range(..index)
                    .filter(|(other, _)| share(index, **other))
                    .map(|(_, at)| *at)
                    .max();
                let safe = place.min(latest[&index]).max(last.unwrap_or(0));
                earliest.insert(index, safe);
                kept.entry(safe).or_default().push(rule);
            }
        }
        let mut merged = Vec::new();
        for place in 0..=own.len() {
            merged.extend(kept.remove(&place).into_iter().flatten().map(|rule| (None, rule.clone())));
            merged.extend(own.get(place).map(|(id, rule)| (Some((*id).clone()), (*rule).clone())));
        }
        merged
    }
}

pub fn same_actions(live: &[Action], wanted: &[Action]) -> bool {
    let rule = |actions: &[Action]| Rule {
        listener: Token::literal(""),
        priority: 0,
        actions: actions.to_vec(),
        conditions: Vec::new(),
        transforms: Vec::new(),
        tags: BTreeMap::new(),
    };
    is_same_rule(&rule(live), &rule(wanted))
}

/// The IDs of the stack's own target groups that the actions forward to.
fn own_groups(actions: &[Action]) -> impl Iterator<Item = &str> {
    actions.iter().flat_map(Action::target_groups).filter_map(Token::resource_id)
}

/// For each live rule that has one, the index of an equal rule, none being used twice.
fn matches(live: &Rules, wanted: &Rules) -> BTreeMap<usize, usize> {
    let mut taken = BTreeSet::new();
    let pairs = live.iter().enumerate().filter_map(|(index, (_, live))| {
        let mut candidates = wanted.iter().enumerate();
        let (found, _) =
            candidates.find(|(at, (_, rule))| !taken.contains(at) && is_same_rule(live, rule))?;
        taken.insert(found);
        Some((index, found))
    });
    pairs.collect()
}
