//! Finding the one value that a group's members ask for, or the members that must give way.

use std::collections::{BTreeMap, BTreeSet};

use albatross_model::ObjectName;
use albatross_model::facts::Needs;
use itertools::Itertools;
use k8s_openapi::api::networking::v1::Ingress;
use kube::ResourceExt;
use serde::Serialize;

use crate::annotations::{Grammar, Key};
use crate::ingress::{Context, Contribution};
use crate::{Fault, Field, ObjectKind, ObjectRef, Place, Problem, Stop};

/// One choice of the members' versions.
pub(super) struct Group<'a> {
    pub context: Context<'a>,
    /// The members that take part, in the group's order.
    pub parties: Vec<Party<'a>>,
    /// What can be made out of the members that are left out.
    pub bystanders: Vec<&'a Contribution>,
}

pub(super) struct Party<'a> {
    pub index: usize,
    pub ingress: &'a Ingress,
    pub used: &'a Contribution,
    pub last_good: Option<&'a Contribution>,
    pub is_current: bool,
}

impl Party<'_> {
    pub fn name(&self) -> ObjectName {
        ObjectName::of(&self.ingress.metadata)
    }

    pub fn place(&self, field: &Field) -> Place {
        let value = match field {
            Field::Annotation(key) if self.is_current => self.ingress.annotations().get(key).cloned(),
            _ => None,
        };
        Place {
            object: ObjectRef::new(ObjectKind::Ingress, &self.ingress.metadata),
            field: field.clone(),
            value,
        }
    }
}

/// Why a group cannot be settled as it is.
pub(super) enum Halt {
    /// The parties at fault, by index. There is at least one.
    Clash(Vec<(usize, Problem)>),
    Needs(Needs),
}

/// What members may disagree on.
pub(super) struct Topic {
    pub field: Field,
    /// Narrows it down, as in " on port 443".
    detail: String,
}

impl Topic {
    pub fn about(self, detail: impl std::fmt::Display) -> Self {
        Self { detail: format!("{} {detail}", self.detail), ..self }
    }
}

impl<G: Grammar> From<Key<G>> for Topic {
    fn from(key: Key<G>) -> Self {
        Self { field: annotation(&key), detail: String::new() }
    }
}

pub(super) fn annotation<G: Grammar>(key: &Key<G>) -> Field {
    Field::Annotation(key.as_str().to_owned())
}

/// A list that equals any other with the same items.
#[derive(Serialize)]
pub(super) struct AnyOrder<'a>(pub &'a [String]);

impl PartialEq for AnyOrder<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.0.iter().sorted().eq(other.0.iter().sorted())
    }
}

/// For a setting that cannot be told from what is live.
pub(super) fn unseen<T>(_: &T) -> bool {
    false
}

impl<'a> Group<'a> {
    /// The value that the parties ask for. If none does, a member that is left out still keeps its
    /// value where that is live: its typo must not lift, say, the group's only `inbound-cidrs`.
    pub fn agree<T: PartialEq + Serialize>(
        &self,
        topic: impl Into<Topic>,
        wish: impl Fn(&'a Contribution) -> Option<T>,
        is_live: impl Fn(&T) -> bool,
    ) -> Result<Option<T>, Halt> {
        let wishes: Vec<_> =
            self.parties.iter().filter_map(|party| Some((party, wish(party.used)?))).collect();
        if wishes.iter().map(|(_, value)| value).all_equal() {
            let of_bystanders = || self.bystanders.iter().filter_map(|used| wish(used)).find(&is_live);
            return Ok(wishes.into_iter().next().map(|(_, value)| value).or_else(of_bystanders));
        }
        let recorded: Vec<_> = self.parties.iter().filter_map(|party| wish(party.last_good?)).collect();
        let novelty = |(party, value): &&(&Party<'a>, T)| {
            (
                party.last_good.and_then(&wish).as_ref() != Some(value),
                !recorded.contains(value),
                !is_live(value),
            )
        };
        let Some((winner, kept)) = wishes.iter().min_by_key(novelty) else { return Ok(None) };
        let topic = topic.into();
        let show = |value: &T| serde_json::to_string(value).unwrap_or_default();
        let losers = wishes.iter().filter(|(_, value)| value != kept).map(|(party, value)| {
            let (detail, other) = (&topic.detail, &winner.used.ingress);
            let fault = Fault::new(
                format!(
                    "it asks for {}{detail}, but Ingress {other} of its group for {}",
                    show(value),
                    show(kept)
                ),
                "give it the same value on every member that sets it, or set it on only one",
            );
            (party.index, party.place(&topic.field).refusal(fault))
        });
        Err(Halt::Clash(losers.collect()))
    }

    /// Merges maps key by key. `overrides` settle their keys, whatever the members ask for.
    pub fn agree_by_key(
        &self,
        topic: impl Fn() -> Topic,
        wish: impl Fn(&'a Contribution) -> Option<&'a BTreeMap<String, String>>,
        overrides: &BTreeMap<String, String>,
        live: Option<&BTreeMap<String, String>>,
    ) -> Result<BTreeMap<String, String>, Halt> {
        let everyone = self.parties.iter().map(|party| party.used).chain(self.bystanders.iter().copied());
        let keys: BTreeSet<_> = everyone.filter_map(&wish).flat_map(BTreeMap::keys).collect();
        let mut merged = overrides.clone();
        for key in keys.into_iter().filter(|key| !overrides.contains_key(*key)) {
            let is_live = |value: &&String| live.and_then(|live| live.get(key)) == Some(value);
            let value =
                self.agree(topic().about(format_args!("as {key}")), |used| wish(used)?.get(key), is_live)?;
            merged.extend(value.map(|value| (key.clone(), value.clone())));
        }
        Ok(merged)
    }

    /// Of the parties that claim something that only one can have, refuses all but the one that has it.
    pub fn only_one(
        &self,
        claims: impl Fn(&Contribution) -> bool,
        is_live: impl Fn(&Contribution) -> bool,
        refusal: impl Fn(&Party, &str) -> Problem,
    ) -> Result<Option<&Party<'a>>, Halt> {
        let claimants = || self.parties.iter().filter(|party| claims(party.used));
        let novelty = |party: &&Party| (!party.last_good.is_some_and(&claims), !is_live(party.used));
        let Some(owner) = claimants().min_by_key(novelty) else { return Ok(None) };
        let others = claimants().filter(|party| party.index != owner.index);
        let clash: Vec<_> = others.map(|party| (party.index, refusal(party, &owner.used.ingress))).collect();
        if clash.is_empty() { Ok(Some(owner)) } else { Err(Halt::Clash(clash)) }
    }

    /// Blames the parties that are involved or, if none is, all of them.
    pub fn halt(
        &self,
        field: Field,
        is_involved: impl Fn(&Contribution) -> bool,
        stop: impl Into<Stop>,
    ) -> Halt {
        let fault = match stop.into() {
            Stop::Fault(fault) => fault,
            Stop::Needs(needs) => return Halt::Needs(needs),
        };
        let is_anyone = self.parties.iter().any(|party| is_involved(party.used));
        let blamed = self.parties.iter().filter(|party| !is_anyone || is_involved(party.used));
        Halt::Clash(blamed.map(|party| (party.index, party.place(&field).refusal(fault.clone()))).collect())
    }
}
