//! What every binding wants of the backend security groups, and what those hold. No I/O.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use albatross_api::TargetGroupBinding;
use albatross_plan::binding::rules::{self, Flow, LiveRules, Rule, RuleChanges, Wants, is_covered};
use albatross_runtime::Key;

use super::state::{Absence, Problem};

/// What one version of one binding wants.
pub(super) struct Claim {
    uid: Option<String>,
    generation: Option<i64>,
    has_networking: bool,
    groups: BTreeMap<String, Wants>,
    completeness: Completeness,
    /// Whether targets of earlier claims are still registered.
    has_leftovers: bool,
    /// The rules of earlier claims. They stay until the new ones are in place and the old targets gone.
    former: BTreeMap<String, BTreeSet<Rule>>,
    /// The groups that have yet to be gone over, each with the revision that asked for it.
    awaited: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Completeness {
    Complete,
    /// Some endpoint is too new to be found in EC2.
    Waiting,
    Failed(Problem),
}

/// How a binding's rules stand.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    Pending,
    InPlace,
    Failed(Problem),
}

/// One backend security group.
#[derive(Default)]
pub(super) struct Group {
    /// Unset until it has been read, and when a write has shown it to be stale.
    pub live: Option<LiveRules>,
    /// The rules that AWS would not add.
    pub refused: BTreeMap<Rule, Problem>,
    /// Why the last pass could not read the group or revoke from it.
    pub problem: Option<Problem>,
    /// Of the source of some rule.
    pub missing_source: Absence,
    pub is_being_written: bool,
    pub written_at: Option<Instant>,
    /// Whether the last pass left something undone for want of other bindings' claims.
    deferred: bool,
    /// The revision of the ledger that the last finished pass acted on.
    pub done: Option<u64>,
}

impl Group {
    /// Takes in a read that began at `asked`, unless one of our writes may be newer. Returns whether
    /// it differed from what was believed.
    pub fn observe(&mut self, live: LiveRules, asked: Instant, lag: Duration) -> bool {
        let may_lag = self.written_at.is_some_and(|at| asked.saturating_duration_since(at) < lag);
        !self.is_being_written && !may_lag && self.live.replace(live.clone()).is_some_and(|old| old != live)
    }
}

/// The search for the cluster's groups, which finds the rules that nobody claims any more.
#[derive(Default, PartialEq, Eq)]
pub(super) enum Discovery {
    #[default]
    NotNeeded,
    Pending,
    Failed(Problem),
    Done,
}

/// The work that a change to the ledger calls for.
#[derive(Default)]
#[must_use]
pub(super) struct Wakes {
    pub groups: BTreeSet<String>,
    pub bindings: Vec<Key>,
    pub discovery: bool,
}

#[derive(Default)]
pub(super) struct Ledger {
    claims: HashMap<Key, Claim>,
    pub groups: BTreeMap<String, Group>,
    pub discovery: Discovery,
    /// Rises with every change to the claims.
    pub revision: u64,
    /// The bindings whose status hangs on a pass over some group.
    watching: HashSet<Key>,
}

impl Claim {
    pub fn new(
        binding: &TargetGroupBinding,
        groups: BTreeMap<String, Wants>,
        completeness: Completeness,
        has_leftovers: bool,
    ) -> Self {
        Self {
            uid: binding.metadata.uid.clone(),
            generation: binding.metadata.generation,
            has_networking: binding.spec.networking.is_some(),
            groups,
            completeness,
            has_leftovers,
            former: BTreeMap::new(),
            awaited: BTreeMap::new(),
        }
    }

    fn is_for(&self, binding: &TargetGroupBinding) -> bool {
        self.uid == binding.metadata.uid && self.generation == binding.metadata.generation
    }

    /// The needed rules that no live rule covers, each with its group.
    fn unmet<'a>(
        &'a self,
        groups: &'a BTreeMap<String, Group>,
    ) -> impl Iterator<Item = (Option<&'a Group>, &'a Rule)> {
        self.groups.iter().flat_map(|(id, wants)| {
            let group = groups.get(id);
            let live = group.and_then(|group| group.live.as_ref());
            let unmet =
                wants.needed.iter().filter(move |rule| !live.is_some_and(|live| is_covered(rule, live)));
            unmet.map(move |rule| (group, rule))
        })
    }

    /// Lets the former rules go if it is time, and returns their groups.
    fn retire(&mut self, groups: &BTreeMap<String, Group>) -> Vec<String> {
        let is_time = !self.former.is_empty()
            && !self.has_leftovers
            && self.completeness == Completeness::Complete
            && self.unmet(groups).next().is_none();
        if is_time { std::mem::take(&mut self.former).into_keys().collect() } else { Vec::new() }
    }
}

impl Ledger {
    /// Replaces a binding's claim.
    pub fn enter(&mut self, key: &Key, mut claim: Claim) -> Wakes {
        let mut wakes = Wakes { bindings: vec![key.clone()], ..Wakes::default() };
        if claim.has_networking && self.discovery == Discovery::NotNeeded {
            (self.discovery, wakes.discovery) = (Discovery::Pending, true);
        }
        let old = self.claims.remove(key);
        let is_same = old.as_ref().is_some_and(|old| {
            (&old.groups, &old.completeness, old.generation)
                == (&claim.groups, &claim.completeness, claim.generation)
        });
        if !is_same {
            wakes.groups.extend(claim.groups.keys().cloned().chain(self.deferred()));
        }
        if let Some(Claim { groups, former, awaited, .. }) = old {
            (claim.former, claim.awaited) = (former, awaited);
            for (id, Wants { needed, kept }) in groups.into_iter().filter(|_| !is_same) {
                claim.former.entry(id).or_default().extend(needed.into_iter().chain(kept));
            }
            for (id, wants) in &claim.groups {
                claim.former.entry(id.clone()).or_default().retain(|rule| !wants.needed.contains(rule));
            }
            claim.former.retain(|_, rules| !rules.is_empty());
        }
        wakes.groups.extend(claim.retire(&self.groups));
        self.ask_for(&wakes.groups);
        claim.awaited.extend(wakes.groups.iter().map(|id| (id.clone(), self.revision)));
        self.claims.insert(key.clone(), claim);
        wakes
    }

    /// Notes that every former target of the binding has been deregistered.
    pub fn release_leftovers(&mut self, key: &Key) -> Wakes {
        let Some(claim) = self.claims.get_mut(key) else { return Wakes::default() };
        claim.has_leftovers = false;
        let groups = claim.retire(&self.groups).into_iter().collect();
        self.ask_for(&groups);
        Wakes { groups, ..Wakes::default() }
    }

    /// Drops the claim of a binding that no longer exists.
    pub fn forget(&mut self, key: &Key) -> Wakes {
        self.watching.remove(key);
        let claim = self.claims.remove(key);
        let claimed =
            claim.into_iter().flat_map(|claim| claim.groups.into_keys().chain(claim.former.into_keys()));
        let groups = claimed.chain(self.deferred()).collect();
        self.ask_for(&groups);
        Wakes { groups, ..Wakes::default() }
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

    /// The calls that a group needs now. `make_room` gives up former rules before their successors exist.
    pub fn plan(
        &mut self,
        id: &str,
        bindings: &[Arc<TargetGroupBinding>],
        ranges: bool,
        make_room: bool,
    ) -> RuleChanges {
        let mut unknown = BTreeSet::<Flow>::new();
        for binding in bindings {
            let Some(networking) = &binding.spec.networking else { continue };
            let claim = self.claims.get(&Key::of(&binding.metadata));
            if !claim
                .is_some_and(|claim| claim.is_for(binding) && claim.completeness == Completeness::Complete)
            {
                unknown.extend(rules::flows(networking));
            }
        }
        let (mut needed, mut kept) = (BTreeSet::new(), BTreeSet::new());
        for claim in self.claims.values() {
            if let Some(wants) = claim.groups.get(id) {
                needed.extend(&wants.needed);
                kept.extend(&wants.kept);
            }
            let yields = make_room && claim.completeness == Completeness::Complete;
            kept.extend(claim.former.get(id).into_iter().flatten().filter(|_| !yields));
        }
        let wants = Wants {
            needed: needed.into_iter().cloned().collect(),
            kept: kept.into_iter().cloned().collect(),
        };
        let Some(Group { live: Some(live), deferred, .. }) = self.groups.get_mut(id) else {
            return RuleChanges::default();
        };
        let changes = rules::changes(&wants, &unknown, live, ranges);
        *deferred = changes.deferred;
        changes
    }

    /// What follows from a pass over some group.
    pub fn after_pass(&mut self) -> Wakes {
        let groups = self.claims.values_mut().flat_map(|claim| claim.retire(&self.groups)).collect();
        self.ask_for(&groups);
        Wakes { groups, bindings: self.watching.drain().collect(), discovery: false }
    }

    /// The bindings that need rules in a group, and for each whether it lacks one.
    pub fn claimants(&self, id: &str) -> Vec<(Key, bool)> {
        let claims = self.claims.iter().filter(|(_, claim)| claim.groups.contains_key(id));
        let mut claimants: Vec<_> =
            claims.map(|(key, claim)| (key.clone(), claim.unmet(&self.groups).next().is_some())).collect();
        claimants.sort();
        claimants
    }

    /// Whether the rules that the binding needs are there. If not, it is woken when that may change.
    pub fn standing(&mut self, key: &Key, binding: &TargetGroupBinding) -> Standing {
        let Some(claim) = self.claims.get(key).filter(|claim| claim.is_for(binding)) else {
            return Standing::Pending;
        };
        let mut standing = match &claim.completeness {
            Completeness::Complete => Standing::InPlace,
            Completeness::Waiting => Standing::Pending,
            Completeness::Failed(problem) => return Standing::Failed(problem.clone()),
        };
        for (group, rule) in claim.unmet(&self.groups) {
            self.watching.insert(key.clone());
            let problem = group.and_then(|group| {
                let refusal = group.refused.iter().find(|(refused, _)| refused.covers(rule));
                refusal.map(|(_, problem)| problem).or(group.problem.as_ref())
            });
            match problem {
                Some(problem) => return Standing::Failed(problem.clone()),
                None => standing = Standing::Pending,
            }
        }
        standing
    }

    /// Whether the rules that only a withdrawn claim wanted are gone. If not, as [`Self::standing`].
    pub fn withdrawal(&mut self, key: &Key) -> Standing {
        let Some(claim) = self.claims.get(key).filter(|claim| claim.has_networking) else {
            return Standing::InPlace;
        };
        self.watching.insert(key.clone());
        match &self.discovery {
            Discovery::Done => {}
            Discovery::Failed(problem) => return Standing::Failed(problem.clone()),
            Discovery::NotNeeded | Discovery::Pending => return Standing::Pending,
        }
        let mut standing = Standing::InPlace;
        for (id, group) in &self.groups {
            let is_behind = claim.awaited.get(id).is_some_and(|asked| group.done < Some(*asked));
            match &group.problem {
                Some(problem) if is_behind => return Standing::Failed(problem.clone()),
                // After a restart the claim names no group, so each that was found is gone over once.
                None if is_behind || group.done.is_none() => standing = Standing::Pending,
                _ => {}
            }
        }
        standing
    }
}
