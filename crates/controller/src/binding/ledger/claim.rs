//! One binding's entry in the ledger: the backend rules that it needs now, and the former ones that it keeps.

use std::collections::{BTreeMap, BTreeSet};

use albatross_api::TargetGroupBinding;
use albatross_plan::binding::rules::{self, Flow, Rule, Wants, is_covered};

use super::{Entry, Group};
use crate::binding::problem::Problem;

/// A claim: the rules that one generation of one binding needs for its endpoints, by security group.
pub(in crate::binding) struct Claim {
    uid: Option<String>,
    generation: Option<i64>,
    pub(super) has_networking: bool,
    pub(super) groups: BTreeMap<String, Wants>,
    pub(super) completeness: Completeness,
    /// The flows (pairs of source and protocol) that the binding's spec names.
    flows: BTreeSet<Flow>,
    pub(super) leftovers: Leftovers,
    /// The rules of earlier claims. They stay until the new ones are in place and the old targets gone.
    pub(super) former: BTreeMap<String, BTreeSet<Rule>>,
    /// For each security group that this claim has queued, the ledger revision that a pass must reach. A
    /// deleted binding keeps its finalizer until then.
    pub(super) awaited: BTreeMap<String, u64>,
}

/// Whether a claim lists all the rules that its binding needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::binding) enum Completeness {
    Complete,
    /// An endpoint is too new to be found in EC2, or the claim is a placeholder that only holds earlier rules.
    Waiting,
    Failed(Problem),
}

/// A binding's leftovers: its former targets to which a load balancer may still be sending.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::binding) enum Leftovers {
    /// Some may still be registered, or it is not known which are draining. Any former rule may be in use.
    Any,
    /// Only draining targets are left, at these ports.
    OnPorts(BTreeSet<u16>),
}

impl Leftovers {
    pub const NONE: Self = Self::OnPorts(BTreeSet::new());

    fn may_use(&self, rule: &Rule) -> bool {
        match self {
            Self::Any => true,
            Self::OnPorts(ports) => ports.iter().any(|port| rule.has_port(*port)),
        }
    }
}

impl Claim {
    pub fn new(
        binding: &TargetGroupBinding,
        groups: BTreeMap<String, Wants>,
        completeness: Completeness,
        leftovers: Leftovers,
    ) -> Self {
        Self {
            uid: binding.metadata.uid.clone(),
            generation: binding.metadata.generation,
            has_networking: binding.spec.has_networking(),
            groups,
            completeness,
            flows: binding.spec.networking.iter().flat_map(rules::flows).collect(),
            leftovers,
            former: BTreeMap::new(),
            awaited: BTreeMap::new(),
        }
    }

    /// A placeholder claim, built from the record after a restart. It needs nothing, and keeps the recorded
    /// rules as former rules.
    pub(super) fn recalled(entry: Entry) -> Self {
        let blank =
            Self::new(&TargetGroupBinding::default(), BTreeMap::new(), Completeness::Waiting, Leftovers::Any);
        Self { generation: Some(entry.generation), has_networking: true, former: entry.rules, ..blank }
    }

    /// The claim's entry in the record: every rule that the binding's traffic may be using.
    pub(super) fn entry(&self) -> Entry {
        let mut rules = self.former.clone();
        for (id, wants) in &self.groups {
            rules.entry(id.clone()).or_default().extend(wants.needed.union(&wants.kept).cloned());
        }
        Entry { generation: self.generation.unwrap_or_default(), rules }
    }

    pub(super) fn is_for(&self, binding: &TargetGroupBinding) -> bool {
        self.uid == binding.metadata.uid && self.generation == binding.metadata.generation
    }

    pub(super) fn has_generation_of(&self, old: &Self) -> bool {
        self.generation == old.generation
    }

    pub(super) fn repeats(&self, old: &Self) -> bool {
        (&old.groups, &old.completeness, old.generation)
            == (&self.groups, &self.completeness, self.generation)
    }

    /// Keeps the rules of the claim that this one replaces as former rules, except those that are still needed.
    pub(super) fn inherit_from(&mut self, old: Self) {
        let is_same = self.repeats(&old);
        (self.former, self.awaited) = (old.former, old.awaited);
        for (id, Wants { needed, kept }) in old.groups.into_iter().filter(|_| !is_same) {
            self.former.entry(id).or_default().extend(needed.into_iter().chain(kept));
        }
        for (id, wants) in &self.groups {
            self.former.entry(id.clone()).or_default().retain(|rule| !wants.needed.contains(rule));
        }
        self.former.retain(|_, rules| !rules.is_empty());
    }

    /// Takes it that its sources could reach these ports too, and keeps such rules as former rules.
    pub(super) fn keep_ports(&mut self, ports: &BTreeSet<u16>) {
        for ((id, wants), flow, &port) in itertools::iproduct!(&self.groups, &self.flows, ports) {
            let rule = Rule { flow: flow.clone(), from_port: port, to_port: port };
            if !wants.needed.iter().any(|needed| needed.covers(&rule)) {
                self.former.entry(id.clone()).or_default().insert(rule);
            }
        }
    }

    /// The needed rules that no live rule covers, each with its group.
    pub(super) fn unmet<'a>(
        &'a self,
        groups: &'a BTreeMap<String, Group>,
    ) -> impl Iterator<Item = (Option<&'a Group>, &'a Rule)> {
        self.groups.iter().flat_map(|(id, wants)| {
            let group = groups.get(id);
            let live = group.and_then(|group| group.live.as_ref());
            let is_met = move |rule: &Rule| live.is_some_and(|live| is_covered(rule, &live.rules));
            wants.needed.iter().filter(move |rule| !is_met(rule)).map(move |rule| (group, rule))
        })
    }

    pub(super) fn is_in_place(&self, groups: &BTreeMap<String, Group>) -> bool {
        self.completeness == Completeness::Complete && self.unmet(groups).next().is_none()
    }

    /// Whether new targets at `port` may be registered. If the claim needs rules for `port`, they must be
    /// live. If it needs none, they may be registered only if its rules do not open the ports `in_use`
    /// either, since something other than `spec.networking` then lets the traffic in.
    pub(super) fn admits(&self, port: u16, in_use: &BTreeSet<u16>, groups: &BTreeMap<String, Group>) -> bool {
        let needed = || self.groups.values().flat_map(|wants| &wants.needed);
        if needed().any(|rule| rule.has_port(port)) {
            return !self.unmet(groups).any(|(_, rule)| rule.has_port(port));
        }
        // While only terminating Pods are left, their rule is kept and no longer needed.
        let held = self.groups.values().flat_map(|wants| &wants.kept).chain(self.former.values().flatten());
        let mut named = needed().chain(held).filter(|it| self.flows.contains(&it.flow));
        self.completeness != Completeness::Waiting
            && !named.any(|rule| in_use.iter().any(|port| rule.has_port(*port)))
    }

    /// Once the needed rules are live, drops the former rules that no leftover target uses, and returns their
    /// security groups. A rule whose source or protocol the spec no longer names does not wait for the
    /// leftovers, because the user means to shut that traffic out.
    pub(super) fn retire(&mut self, groups: &BTreeMap<String, Group>) -> Vec<String> {
        let mut retired = Vec::new();
        if !self.former.is_empty() && self.is_in_place(groups) {
            self.former.retain(|id, rules| {
                let count = rules.len();
                rules.retain(|rule| self.flows.contains(&rule.flow) && self.leftovers.may_use(rule));
                retired.extend((rules.len() < count || count == 0).then(|| id.clone()));
                !rules.is_empty()
            });
        }
        retired
    }
}
