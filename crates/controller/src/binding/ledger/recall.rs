//! Converts between the ledger and the rule record, which carries it across restarts. To recall is to load
//! the record into the ledger. This file also tracks the bindings for which the record has no usable entry.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use albatross_api::TargetGroupBinding;
use albatross_plan::binding::custody::Custody;
use albatross_plan::binding::rules::Rule;
use albatross_runtime::Key;
use serde::{Deserialize, Serialize};

use super::{Claim, Discovery, Ledger, Wakes};
use crate::binding::{has_finalizer, is_deleting};

pub(in crate::binding) const PAGES: u32 = 16;
/// A binding with more rules gets no entry, so that it cannot fill its page's ConfigMap. The limit is far
/// more than a few security groups can hold.
const MOST_RULES_PER_ENTRY: usize = 2000;

/// One of the `PAGES` parts of the rule record, each stored in a ConfigMap. Its fields are a stored format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(in crate::binding) struct Page {
    /// By namespace and name.
    pub bindings: BTreeMap<String, Entry>,
    /// By security group ID, which of the group's rules are this cluster's.
    pub groups: BTreeMap<String, Custody>,
}

/// The rules that one binding's traffic may be using.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(in crate::binding) struct Entry {
    pub generation: i64,
    /// By security group.
    pub rules: BTreeMap<String, BTreeSet<Rule>>,
}

/// A binding that an earlier controller may have added rules for, while it is not known which rules those are.
pub(super) struct Unrecorded {
    generation: i64,
    /// Whether this generation was applied, so that its spec names the sources of all its rules.
    was_applied: bool,
    /// The ports of the former targets that it had at the start, once its target group has been read.
    pub former_ports: Option<BTreeSet<u16>>,
}

/// The number of the page that stores a binding or a security group.
pub(super) fn page_of(name: &impl ToString) -> u32 {
    let mut checksum = flate2::Crc::new();
    checksum.update(name.to_string().as_bytes());
    checksum.sum() % PAGES
}

impl Unrecorded {
    fn of(binding: &TargetGroupBinding) -> Option<Self> {
        let is_readable = !binding.spec.unreadable.contains_key("networking");
        let was_served = has_finalizer(binding);
        let generation = binding.metadata.generation.unwrap_or_default();
        // Upstream sets `observedGeneration` only after applying that generation, and writes no `Ready`
        // condition for it. So a missing condition counts as success.
        let was_reported =
            binding.status.as_ref().is_some_and(|it| it.observed_generation == Some(generation))
                && (binding.ready_condition().is_none() || binding.is_ready());
        let was_applied = is_readable && (generation == 1 || was_reported);
        (binding.spec.has_networking() && (was_served || !is_readable)).then_some(Self {
            generation,
            was_applied,
            former_ports: None,
        })
    }
}

impl Ledger {
    /// Marks as unrecorded the bindings that an earlier controller may have served. Call it before any claim
    /// is entered.
    pub fn begin(&mut self, bindings: &[Arc<TargetGroupBinding>]) {
        let unrecorded =
            |binding: &Arc<TargetGroupBinding>| Some((Key::of(&binding.metadata), Unrecorded::of(binding)?));
        self.unrecorded = bindings.iter().filter_map(unrecorded).collect();
    }

    /// Loads pages of the record into the ledger.
    pub fn recall(&mut self, pages: Vec<Page>) -> Wakes {
        let (mut entries, mut recorded) = (Vec::new(), BTreeSet::new());
        for page in pages {
            entries.extend(page.bindings);
            for (id, custody) in page.groups {
                self.groups.entry(id.clone()).or_default().custody.recall(custody, &self.settings);
                recorded.insert(id);
            }
        }
        for (name, entry) in entries {
            let Some(key) = name.split_once('/').map(|(namespace, name)| Key::new(namespace, name)) else {
                continue;
            };
            if self.settings.watch_namespace.as_ref().is_some_and(|watched| *watched != key.namespace) {
                self.unwatched.insert(name, entry);
                continue;
            }
            // Ignore an entry that is more than one generation behind. Another controller may have applied a
            // generation in between, whose rules the entry lacks.
            let is_recent =
                |it: &Unrecorded| matches!(it.generation.checked_sub(entry.generation), Some(0 | 1));
            if !self.unrecorded.get(&key).is_some_and(is_recent) {
                continue;
            }
            self.unrecorded.remove(&key);
            for (id, rules) in entry.rules.iter().filter(|(id, _)| !recorded.contains(*id)) {
                self.groups.entry(id.clone()).or_default().inherited.extend(rules.iter().cloned());
            }
            let mut claim = Claim::recalled(entry);
            // A page that was read late may find that the binding has a claim already. That claim then keeps
            // the recorded rules as former rules.
            if let Some(mut later) = self.claims.remove(&key) {
                later.inherit_from(claim);
                claim = later;
            }
            self.claims.insert(key, claim);
        }
        let mut wakes = Wakes { pages: (0..PAGES).collect(), ..Wakes::default() };
        match self.discovery {
            Discovery::NotNeeded if !self.groups.is_empty() => {
                (self.discovery, wakes.discovery) = (Discovery::Pending, true);
            }
            _ => wakes.groups.extend(self.groups.keys().cloned()),
        }
        wakes
    }

    /// The binding's entry in the record, if it should have one.
    pub(super) fn recorded(&self, key: &Key) -> Option<Entry> {
        let claim = self.claims.get(key).filter(|claim| claim.has_networking || !claim.former.is_empty());
        claim.filter(|_| !self.is_unrecorded(key)).map(Claim::entry)
    }

    /// The contents that a page of the record should have now.
    pub fn page(&self, number: u32) -> Page {
        let keys = self.claims.keys().filter(|key| page_of(key) == number);
        let unwatched = self.unwatched.iter().filter(|(name, _)| page_of(name) == number);
        let bindings = (keys.filter_map(|key| Some((key.to_string(), self.recorded(key)?))))
            .filter(|(_, entry)| {
                entry.rules.values().map(BTreeSet::len).sum::<usize>() <= MOST_RULES_PER_ENTRY
            })
            .chain(unwatched.map(|(name, entry)| (name.clone(), entry.clone())));
        // A group in use is recorded even with an empty custody. Without that entry, `recall` would adopt the
        // rules that the bindings use there, although someone else added them.
        let is_used = |id: &String| {
            self.claims.values().any(|it| it.groups.contains_key(id) || it.former.contains_key(id))
        };
        let groups = (self.groups.iter()).filter(|(id, group)| {
            page_of(id) == number && (group.custody != Custody::default() || is_used(id))
        });
        Page {
            bindings: bindings.collect(),
            groups: groups.map(|(id, group)| (id.clone(), group.custody.clone())).collect(),
        }
    }

    /// Tells the ledger on which ports an unrecorded binding has former targets. Only the first call counts.
    pub fn note_former_ports(&mut self, key: &Key, ports: BTreeSet<u16>) -> Wakes {
        let Some(unrecorded) = self.unrecorded.get_mut(key) else { return Wakes::default() };
        unrecorded.former_ports.get_or_insert(ports);
        if !self.try_recording(key) {
            return Wakes::default();
        }
        let groups = self.deferred().collect();
        self.ask_for(&groups);
        Wakes { groups, pages: [page_of(key)].into(), ..Wakes::default() }
    }

    /// Ends the state of being unrecorded, if all the rules that the binding may be using are now known: those
    /// of its claim, which are live, and those for the ports of its former targets. Returns whether it did.
    pub(super) fn try_recording(&mut self, key: &Key) -> bool {
        let ports = self.unrecorded.get(key).and_then(|unrecorded| unrecorded.former_ports.as_ref());
        let claim = self.claims.get_mut(key).filter(|claim| claim.is_in_place(&self.groups));
        let Some((claim, ports)) = claim.zip(ports) else { return false };
        claim.keep_ports(ports);
        self.unrecorded.remove(key).is_some()
    }

    /// Whether an earlier controller may have left rules for the binding that are not known yet.
    pub fn is_unrecorded(&self, key: &Key) -> bool {
        self.unrecorded.contains_key(key)
    }

    /// Whether the binding could be using any rule that is older than this process: it is unrecorded, and its
    /// spec may have changed since it was last applied.
    pub fn may_use_any_rule(&self, key: &Key, binding: &TargetGroupBinding) -> bool {
        let is_as_applied =
            |it: &Unrecorded| it.was_applied && Some(it.generation) == binding.metadata.generation;
        binding.spec.has_networking()
            && !is_deleting(binding)
            && self.unrecorded.get(key).is_some_and(|it| !is_as_applied(it))
    }
}
