//! The ledger: the backend rules that each binding needs, and the rules that each security group holds. It
//! plans the changes to each group, and does no I/O.

mod claim;
mod group;
mod recall;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use albatross_api::TargetGroupBinding;
use albatross_model::Settings;
use albatross_plan::binding::custody::{Origin, Situation};
use albatross_plan::binding::rules::{self, Flow, Rule, RuleChanges, Wants};
use albatross_plan::binding::tenancy::is_generated;
use albatross_runtime::Key;
use itertools::Itertools;
use kube::ResourceExt;

pub(super) use self::claim::{Claim, Completeness, Leftovers};
pub(super) use self::group::Group;
pub(super) use self::recall::{Entry, PAGES, Page};
use self::recall::{Unrecorded, page_of};
use super::problem::Problem;

/// A pass over a security group goes through all claims, and a start enters each. This keeps that work in proportion.
const SLACK_PER_CLAIM: Duration = Duration::from_micros(250);

/// Whether AWS has caught up with a binding's backend rules.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum RuleStatus {
    Pending,
    InPlace,
    Failed(Problem),
}

/// The state of the search for the cluster's security groups. The search finds rules that no binding needs
/// any more, in groups that no claim names.
#[derive(Default, PartialEq, Eq)]
pub(super) enum Discovery {
    #[default]
    NotNeeded,
    Pending,
    Failed(Problem),
    Done,
}

/// The work to queue after a change to the ledger.
#[derive(Default)]
#[must_use]
pub(super) struct Wakes {
    /// The security groups that need a pass.
    pub groups: BTreeSet<String>,
    /// How long those passes can wait, since no traffic does.
    pub slack: Duration,
    /// The bindings to queue for the status stage.
    pub bindings: Vec<Key>,
    pub discovery: bool,
    /// The pages of the rule record that may need to be written.
    pub pages: BTreeSet<u32>,
}

/// How a plan treats the security group's quota of rules.
#[derive(Clone, Copy)]
pub(super) enum Room<'a> {
    /// Assume that the rules fit.
    Enough,
    /// Make room for these rules: a binding that lacks only these gives up its former rules early.
    MakeFor(&'a [Rule]),
    /// The single-port rules that would replace this flow's port ranges did not fit, so the ranges stay whole.
    NoneToSplit(&'a Flow),
}

/// The in-memory table of every binding's [`Claim`] and every backend security [`Group`]. Bindings share
/// rules, so only a view of all claims can tell that a rule may be revoked.
#[derive(Default)]
pub(super) struct Ledger {
    settings: Arc<Settings>,
    claims: HashMap<Key, Claim>,
    pub groups: BTreeMap<String, Group>,
    pub discovery: Discovery,
    /// Rises with every change to the claims.
    pub revision: u64,
    /// The bindings to queue for the status stage after the next pass over any security group.
    watching: HashSet<Key>,
    unrecorded: HashMap<Key, Unrecorded>,
    /// The record's entries for bindings outside `--watch-namespace`. They are written back unchanged.
    unwatched: BTreeMap<String, Entry>,
}

/// The number of the rule record's page that stores a security group.
pub(super) fn page_of_group(id: &str) -> u32 {
    page_of(&id)
}

impl Ledger {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { settings, ..Self::default() }
    }

    /// Replaces a binding's claim.
    pub fn enter(&mut self, key: &Key, mut claim: Claim) -> Wakes {
        let mut wakes = Wakes { bindings: vec![key.clone()], ..Wakes::default() };
        let recorded = self.recorded(key);
        if claim.has_networking && self.discovery == Discovery::NotNeeded {
            (self.discovery, wakes.discovery) = (Discovery::Pending, true);
        }
        let old = self.claims.remove(key);
        if !old.as_ref().is_some_and(|old| claim.repeats(old)) {
            wakes.groups.extend(claim.groups.keys().cloned().chain(self.deferred()));
        }
        let is_edited = old.as_ref().is_some_and(|old| !claim.has_generation_of(old));
        if let Some(old) = old {
            claim.inherit_from(old);
        }
        if self.is_unrecorded(key) {
            for (id, rules) in claim.entry().rules {
                self.groups.entry(id).or_default().inherited.extend(rules);
            }
        }
        wakes.groups.extend(claim.retire(&self.groups));
        // An edit may be meant to shut traffic out.
        if !is_edited && !claim.groups.is_empty() && claim.is_in_place(&self.groups) {
            wakes.slack = SLACK_PER_CLAIM.saturating_mul(self.claims.len().try_into().unwrap_or(u32::MAX));
        }
        self.claims.insert(key.clone(), claim);
        if self.try_recording(key) {
            wakes.groups.extend(self.deferred());
        }
        // Making a page goes through all claims, which is too much for each Pod that comes or goes.
        wakes.pages.extend((self.recorded(key) != recorded).then(|| page_of(key)));
        self.ask_for(&wakes.groups);
        if let Some(claim) = self.claims.get_mut(key) {
            claim.awaited.extend(wakes.groups.iter().map(|id| (id.clone(), self.revision)));
        }
        wakes
    }

    /// Replaces the claim of a binding that is being deleted with an empty one. If the record has no entry for the
    /// binding, `last` holds the rules that it would need today, which are taken as the rules that it had.
    pub fn withdraw(
        &mut self,
        key: &Key,
        binding: &TargetGroupBinding,
        last: BTreeMap<String, Wants>,
        leftovers: Leftovers,
    ) -> Wakes {
        self.unrecorded.entry(key.clone()).and_modify(|it| it.former_ports = Some(BTreeSet::new()));
        let first = (!last.is_empty())
            .then(|| self.enter(key, Claim::new(binding, last, Completeness::Waiting, Leftovers::Any)));
        let mut wakes =
            self.enter(key, Claim::new(binding, BTreeMap::new(), Completeness::Complete, leftovers));
        wakes.discovery |= first.is_some_and(|first| first.discovery);
        wakes
    }

    /// Updates the binding's leftovers, and drops the former rules that they no longer need.
    pub fn note_leftovers(&mut self, key: &Key, leftovers: Leftovers) -> Wakes {
        let Some(claim) = self.claims.get_mut(key) else { return Wakes::default() };
        claim.leftovers = leftovers;
        let groups: BTreeSet<_> = claim.retire(&self.groups).into_iter().collect();
        claim.awaited.extend(groups.iter().map(|id| (id.clone(), self.revision + 1)));
        self.ask_for(&groups);
        let pages = (!groups.is_empty()).then(|| page_of(key)).into_iter().collect();
        Wakes { groups, pages, ..Wakes::default() }
    }

    /// Drops the claim of a binding that no longer exists.
    pub fn forget(&mut self, key: &Key) -> Wakes {
        self.watching.remove(key);
        self.unrecorded.remove(key);
        let claim = self.claims.remove(key);
        let claimed =
            claim.into_iter().flat_map(|claim| claim.groups.into_keys().chain(claim.former.into_keys()));
        let groups = claimed.chain(self.deferred()).collect();
        self.ask_for(&groups);
        Wakes { groups, pages: [page_of(key)].into(), ..Wakes::default() }
    }

    /// Whether any binding has asked for rules, or the record lists some. If not, no security group is read.
    pub fn has_work(&self) -> bool {
        self.discovery != Discovery::NotNeeded
    }

    fn deferred(&self) -> impl Iterator<Item = String> {
        self.groups.iter().filter(|(_, group)| group.deferred).map(|(id, _)| id.clone())
    }

    fn ask_for(&mut self, groups: &BTreeSet<String>) {
        self.revision += 1;
        for id in groups {
            self.groups.entry(id.clone()).or_default();
        }
    }

    /// The security groups that are the sources of group `id`'s backend rules, live or needed.
    pub fn sources(&self, id: &str) -> BTreeSet<String> {
        let live = self.groups.get(id).and_then(|group| group.live.as_ref()).into_iter();
        let marked = live.flat_map(|live| &live.rules).filter(|(_, marked)| **marked).map(|(rule, _)| rule);
        let needed = self.claims.values().filter_map(|claim| claim.groups.get(id)).flat_map(|it| &it.needed);
        let sources: BTreeSet<_> = marked.chain(needed).filter_map(|rule| rule.flow.group()).collect();
        sources.into_iter().map(str::to_owned).collect()
    }

    fn wants(&self, id: &str, room: Room) -> Wants {
        let (mut needed, mut kept) = (BTreeSet::new(), BTreeSet::new());
        for claim in self.claims.values() {
            if let Some(wants) = claim.groups.get(id) {
                needed.extend(&wants.needed);
                kept.extend(&wants.kept);
            }
            let yields = matches!(room, Room::MakeFor(rules) if claim.completeness == Completeness::Complete
                && !claim.is_in_place(&self.groups)
                && claim.unmet(&self.groups).all(|(_, want)| rules.iter().any(|rule| rule.covers(want))));
            kept.extend(claim.former.get(id).into_iter().flatten().filter(|_| !yields));
        }
        Wants { needed: needed.into_iter().cloned().collect(), kept: kept.into_iter().cloned().collect() }
    }

    /// The rules to authorize and revoke in a security group now. `bindings` must list every binding.
    pub fn plan(&mut self, id: &str, bindings: &[Arc<TargetGroupBinding>], room: Room) -> RuleChanges {
        let mut origins = self.groups.get(id).map(|group| group.origins.clone()).unwrap_or_default();
        let (mut unknown, mut has_unknown_rules) = (BTreeSet::<Flow>::new(), false);
        for binding in bindings {
            let key = Key::of(&binding.metadata);
            has_unknown_rules |= self.may_use_any_rule(&key, binding);
            let Some(networking) = &binding.spec.networking else { continue };
            let claim = self.claims.get(&key).filter(|claim| claim.is_for(binding));
            if self.is_unrecorded(&key)
                || !claim.is_some_and(|claim| claim.completeness == Completeness::Complete)
            {
                unknown.extend(rules::flows(networking));
            }
            let needed =
                claim.and_then(|claim| claim.groups.get(id)).into_iter().flat_map(|wants| &wants.needed);
            for source in needed.filter_map(|rule| rule.flow.group()) {
                if !origins.contains_key(source) && is_generated(binding.labels()) {
                    origins.insert(source.to_owned(), Origin::Unseen);
                }
            }
        }
        let wants = self.wants(id, room);
        let Some(group) = self.groups.get_mut(id) else { return RuleChanges::default() };
        let Some(live) = &group.live else { return RuleChanges::default() };
        let situation = Situation {
            settings: &self.settings,
            live,
            wants,
            unknown,
            origins,
            inherited: &group.inherited,
            only_newer: has_unknown_rules.then_some(&group.added),
            leaving: &group.leaving,
        };
        if let Room::NoneToSplit(flow) = room {
            group.custody.leave_whole(flow, &situation);
        }
        let changes = group.custody.plan(&situation);
        group.deferred = changes.deferred;
        // Keep inherited rules while their flow is not fully known. A live port range is recognised as ours
        // only once the bindings that need its lowest and its highest port both have claims.
        let unknown = situation.unknown;
        group.inherited.retain(|rule| has_unknown_rules || unknown.contains(&rule.flow));
        changes
    }

    /// Updates the claims after a pass over a security group: drops the former rules whose successors are now
    /// live, and returns the work to queue.
    pub fn after_pass(&mut self) -> Wakes {
        let mut wakes = Wakes { bindings: self.watching.drain().collect(), ..Wakes::default() };
        let unrecorded = self.unrecorded.keys().cloned().collect_vec();
        wakes.pages.extend(unrecorded.iter().filter(|key| self.try_recording(key)).map(page_of));
        if !wakes.pages.is_empty() {
            wakes.groups.extend(self.deferred());
        }
        for (key, claim) in &mut self.claims {
            let retired = claim.retire(&self.groups);
            wakes.pages.extend((!retired.is_empty()).then(|| page_of(key)));
            wakes.groups.extend(retired);
        }
        self.ask_for(&wakes.groups);
        wakes
    }

    /// The bindings that need rules in a group, and for each whether it lacks one.
    pub fn claimants(&self, id: &str) -> Vec<(Key, bool)> {
        let claims = self.claims.iter().filter(|(_, claim)| claim.groups.contains_key(id));
        let mut claimants: Vec<_> =
            claims.map(|(key, claim)| (key.clone(), claim.unmet(&self.groups).next().is_some())).collect();
        claimants.sort();
        claimants
    }

    /// Splits `rules` into one batch for each binding that needs some, smallest first. A last batch has the
    /// rules that no binding needs.
    pub fn shares(&self, id: &str, rules: &[Rule]) -> Vec<Vec<Rule>> {
        let is_for = |rule: &Rule, wants: &Wants| wants.needed.iter().any(|want| rule.covers(want));
        let all = || self.claims.values().filter_map(|claim| claim.groups.get(id));
        let shares =
            all().map(|wants| rules.iter().filter(|rule| is_for(rule, wants)).cloned().collect_vec());
        let rest = rules.iter().filter(|rule| !all().any(|wants| is_for(rule, wants))).cloned().collect();
        let shares = shares.sorted_by(|a, b| (a.len(), a).cmp(&(b.len(), b))).dedup();
        shares.chain([rest]).filter(|share| !share.is_empty()).collect()
    }

    /// The bindings that have a current or former rule in group `id` which one of `rules` covers.
    pub fn users(&self, id: &str, rules: &[Rule]) -> Vec<Key> {
        let uses = |claim: &Claim| {
            let wants = claim.entry().rules.remove(id).unwrap_or_default();
            wants.iter().any(|want| rules.iter().any(|rule| rule.covers(want)))
        };
        self.claims.iter().filter(|(_, claim)| uses(claim)).map(|(key, _)| key.clone()).collect()
    }

    /// Whether the binding's claim still keeps rules of its earlier claims.
    pub fn has_former_rules(&self, key: &Key) -> bool {
        self.claims.get(key).is_some_and(|claim| !claim.former.is_empty())
    }

    /// Whether the binding has a former rule that no binding needs now, and that would be revoked without it.
    pub fn is_last_user(&self, key: &Key) -> bool {
        let is_needed = |id: &String, rule: &Rule| {
            self.claims.values().filter_map(|claim| claim.groups.get(id)).any(|it| it.needed.contains(rule))
        };
        let mut former = self.claims.get(key).into_iter().flat_map(|claim| &claim.former);
        former.any(|(id, rules)| !rules.iter().all(|rule| is_needed(id, rule)))
    }

    /// Whether new targets at `port` may be registered without waiting for a rule; see [`Claim::admits`]. The
    /// binding is queued for the status stage after the next group pass, which may change the answer.
    pub fn admits(&mut self, key: &Key, port: u16, in_use: &BTreeSet<u16>) -> bool {
        self.watching.insert(key.clone());
        self.claims.get(key).is_some_and(|claim| claim.admits(port, in_use, &self.groups))
    }

    /// Whether the rules that the binding needs are live. If one is missing, the binding is queued for the
    /// status stage after the next group pass.
    pub fn rule_status(&mut self, key: &Key, binding: &TargetGroupBinding) -> RuleStatus {
        let Some(claim) = self.claims.get(key).filter(|claim| claim.is_for(binding)) else {
            return RuleStatus::Pending;
        };
        let mut rule_status = match &claim.completeness {
            Completeness::Complete => RuleStatus::InPlace,
            Completeness::Waiting => RuleStatus::Pending,
            Completeness::Failed(problem) => return RuleStatus::Failed(problem.clone()),
        };
        for (group, rule) in claim.unmet(&self.groups) {
            self.watching.insert(key.clone());
            let problem = group.and_then(|group| {
                let refusal = group.refused.iter().find(|(refused, _)| refused.covers(rule));
                refusal.map(|(_, problem)| problem).or(group.problem.as_ref())
            });
            match problem {
                Some(problem) => return RuleStatus::Failed(problem.clone()),
                None => rule_status = RuleStatus::Pending,
            }
        }
        rule_status
    }

    /// Whether the rules that only a deleted binding needed have been revoked. If not, the binding is queued
    /// for the status stage after the next group pass.
    pub fn withdrawal(&mut self, key: &Key) -> RuleStatus {
        let Some(claim) = self.claims.get(key).filter(|claim| claim.has_networking) else {
            return RuleStatus::InPlace;
        };
        self.watching.insert(key.clone());
        if !claim.former.is_empty() {
            return RuleStatus::Pending;
        }
        match &self.discovery {
            Discovery::Done => {}
            Discovery::Failed(problem) => return RuleStatus::Failed(problem.clone()),
            Discovery::NotNeeded | Discovery::Pending => return RuleStatus::Pending,
        }
        let mut rule_status = RuleStatus::InPlace;
        for (id, group) in &self.groups {
            let is_behind = claim.awaited.get(id).is_some_and(|asked| group.done < Some(*asked));
            match &group.problem {
                Some(problem) if is_behind => return RuleStatus::Failed(problem.clone()),
                // After a restart the claim may name no group, so wait for one pass over every known group.
                None if is_behind || group.done.is_none() => rule_status = RuleStatus::Pending,
                _ => {}
            }
        }
        rule_status
    }
}
