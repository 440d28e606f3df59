//! Which live rules may be an absentee's, and where they go among the others'.

use std::collections::{BTreeMap, BTreeSet};

use albatross_model::{Action, FRONTEND_NLB_ID, Model, Rule, Token};

use super::Absentee;
use crate::is_same_rule;

type Rules<'a> = [(&'a String, &'a Rule)];

pub struct Ownership<'a> {
    absentees: &'a [Absentee],
    /// The absentee that each live target group may be of, by the group's ID.
    target_groups: BTreeMap<String, &'a Absentee>,
}

impl<'a> Ownership<'a> {
    pub fn new(model: &Model, recorded: &Model, current: &Model, absentees: &'a [Absentee]) -> Self {
        let unexplained = |id: &&String| {
            !model.target_groups.contains_key(*id) && !recorded.target_groups.contains_key(*id)
        };
        let owned = current.target_groups.keys().filter(unexplained).filter_map(|id| {
            let owner = absentees.iter().find(|absentee| id.starts_with(&format!("{}-", absentee.name)))?;
            Some((id.clone(), owner))
        });
        Self { absentees, target_groups: owned.collect() }
    }

    pub fn absentee_of(&self, target_group_id: &str) -> Option<&'a Absentee> {
        self.target_groups.get(target_group_id).copied()
    }

    /// Whether the actions forward to target groups that other members made, and to none of an absentee's.
    pub fn is_of_others(&self, actions: &[Action]) -> bool {
        let is_of_a_member = |id: &str| !id.starts_with(FRONTEND_NLB_ID);
        own_groups(actions).any(is_of_a_member)
            && own_groups(actions).all(|id| self.absentee_of(id).is_none())
    }

    /// The model's rules in order, each with its ID, and among them the live ones that may be an
    /// absentee's. Those keep their place relative to the rules that have not changed; among rules that
    /// have, the order of the members decides.
    pub fn interleave(&self, own: &Rules, recorded: &Rules, live: &Rules) -> Vec<(Option<String>, Rule)> {
        let (anchors, explained) = (matches(live, own), matches(live, recorded));
        let mut kept: BTreeMap<usize, Vec<&Rule>> = BTreeMap::new();
        let (mut place, mut owner) = (0, self.absentees.first());
        for (index, (_, rule)) in live.iter().enumerate() {
            if let Some(anchor) = anchors.get(&index) {
                place = place.max(anchor + 1);
            } else if !explained.contains_key(&index) && !self.is_of_others(&rule.actions) {
                owner = own_groups(&rule.actions).find_map(|id| self.absentee_of(id)).or(owner);
                let next = anchors.range(index..).map(|(_, anchor)| *anchor).find(|anchor| *anchor >= place);
                let changed = own.iter().take(next.unwrap_or(own.len())).skip(place);
                place += changed
                    .take_while(|(id, _)| owner.is_some_and(|owner| owner.follows.contains(*id)))
                    .count();
                kept.entry(place).or_default().push(rule);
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
