//! Finding the one value that a group's members ask for, or the members that must give way.

use std::collections::{BTreeMap, BTreeSet};

use albatross_model::ObjectName;
use albatross_model::facts::Needs;
use itertools::Itertools;
use k8s_openapi::api::networking::v1::Ingress;
use kube::ResourceExt;
use serde::Serialize;

use crate::annotations::{Grammar, Key};
use crate::ingress::draft::Draft;
use crate::ingress::{Context, Contribution};
use crate::{Fault, Field, ObjectKind, ObjectRef, Place, Problem, Stop};

/// One choice of the members' versions.
pub(super) struct Group<'a> {
    pub context: Context<'a>,
    /// The members that take part, in the group's order.
    pub included: Vec<Included<'a>>,
    /// The members whose current version is not used, in the group's order.
    pub refused: Vec<Refused<'a>>,
    /// The model is only to be compared with what is live.
    pub is_recall: bool,
}

pub(super) struct Included<'a> {
    pub index: usize,
    pub ingress: &'a Ingress,
    pub used: &'a Contribution,
    pub last_good: Option<&'a Contribution>,
    pub may_be_live: bool,
    pub is_current: bool,
    /// It is at its current version, and that is not the one on record.
    pub is_changed: bool,
    /// It is on another ALB of the group.
    pub is_sibling: bool,
}

impl<'a> Included<'a> {
    pub fn namespace(&self) -> &'a str {
        self.used.namespace()
    }

    pub fn blame(&self, problem: Problem, obstacle: Obstacle) -> Blame {
        Blame { index: self.index, problem, obstacle }
    }

    pub fn name(&self) -> ObjectName {
        ObjectName::of(&self.ingress.metadata)
    }

    pub fn place(&self, field: &Field) -> Place {
        let value = match field {
            Field::Annotation(key) if self.is_current => {
                self.ingress.annotations().get(key).map(|text| Place::excerpt(text))
            }
            _ => None,
        };
        Place {
            object: ObjectRef::new(ObjectKind::Ingress, &self.ingress.metadata),
            field: field.clone(),
            value,
        }
    }
}

pub(super) struct Refused<'a> {
    pub index: usize,
    pub ingress: &'a Ingress,
    pub draft: &'a Draft,
    pub last_good: Option<&'a Contribution>,
    pub may_be_live: bool,
    /// It takes part with its last good version.
    pub is_included: bool,
    /// Class policy refuses it, so it keeps what it has and has no further say.
    pub is_kept_out: bool,
    pub is_sibling: bool,
}

impl<'a> Refused<'a> {
    pub fn name(&self) -> ObjectName {
        ObjectName::of(&self.ingress.metadata)
    }

    pub fn namespace(&self) -> &'a str {
        self.known().namespace()
    }

    /// The best guess at what it has in AWS.
    pub fn known(&self) -> &'a Contribution {
        self.last_good.unwrap_or(&self.draft.contribution)
    }

    /// It may have rules in AWS, and the model has none of them.
    pub fn is_unrecorded(&self) -> bool {
        self.may_be_live && !self.is_included
    }

    /// Refuses an included member that would change a live setting which this member still depends on.
    pub fn stops(&self, member: &Included, topic: &Topic, value: &impl Serialize) -> Blame {
        let cause = format!(
            "it asks for {}{}, but Ingress {} of its group, which is refused, keeps what is live",
            show(value),
            topic.detail,
            self.name()
        );
        let fault =
            Fault::new(cause, "correct that Ingress, and give both the same value or set it on only one");
        member.blame(member.place(&topic.field).refusal(fault), Obstacle::Member(self.index))
    }
}

/// Why a group cannot be settled as it is.
pub(super) enum Halt {
    /// There is at least one included member to blame.
    Clash(Vec<Blame>),
    Needs(Needs),
}

pub(super) struct Blame {
    pub index: usize,
    pub problem: Problem,
    pub obstacle: Obstacle,
}

/// What stands in an included member's way, which tells when it is worth another try.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Obstacle {
    /// The member with this index.
    Member(usize),
    /// A limit on what the members of one ALB have together.
    Room,
    /// The limit on tags, which all of a group's ALBs get.
    Tags,
    /// The limit on its namespace's rules.
    Allowance,
    /// The shared settings as a whole.
    Settings,
}

fn show(value: &impl Serialize) -> String {
    const CHARS: usize = 200;
    let json = serde_json::to_string(value).unwrap_or_default();
    json.char_indices().nth(CHARS).map_or(json.clone(), |(end, _)| format!("{}...", &json[..end]))
}

/// What members may disagree on.
#[derive(Clone)]
pub(super) struct Topic {
    pub field: Field,
    /// Narrows it down, as in " on port 443".
    detail: String,
}

impl Topic {
    pub fn on_port<G: Grammar>(key: Key<G>, port: u16) -> Self {
        Self::from(key).about(format_args!("on port {port}"))
    }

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
    /// The included members that this ALB serves.
    pub fn own(&self) -> impl DoubleEndedIterator<Item = &Included<'a>> {
        self.included.iter().filter(|member| !member.is_sibling)
    }

    /// The served siblings that are left out, if this ALB is new. What they ask for is taken to be live on theirs.
    fn live_elsewhere(&self) -> impl Iterator<Item = &'a Contribution> {
        let is_new = self.context.live_alb().is_none();
        self.incumbents().filter(move |one| one.is_sibling && is_new).map(Refused::known)
    }

    /// What can be made out of the members that are left out.
    pub fn excluded(&self) -> impl Iterator<Item = &'a Contribution> {
        self.refused.iter().filter(|one| !one.is_included).map(Refused::known)
    }

    /// The members that are left out, and still have a say over what is live.
    pub fn incumbents(&self) -> impl Iterator<Item = &Refused<'a>> {
        self.refused.iter().filter(|one| one.is_unrecorded() && !one.is_kept_out)
    }

    /// The value that the included members ask for. If none does, a member that is left out still keeps its
    /// value where that is live: its typo must not, say, change the ALB's scheme.
    pub fn agree<T: PartialEq + Serialize>(
        &self,
        topic: impl Into<Topic>,
        requested: impl Fn(&'a Contribution) -> Option<T>,
        is_live: impl Fn(&T) -> bool,
    ) -> Result<Option<T>, Halt> {
        let topic = topic.into();
        self.agree_on(&|_| topic.clone(), &requested, &is_live)
    }

    /// The same, for a setting that several annotations can give.
    pub fn agree_on<T: PartialEq + Serialize>(
        &self,
        topic: &dyn Fn(&T) -> Topic,
        requested: &dyn Fn(&'a Contribution) -> Option<T>,
        is_live: &dyn Fn(&T) -> bool,
    ) -> Result<Option<T>, Halt> {
        let requests: Vec<_> =
            self.included.iter().filter_map(|member| Some((member, requested(member.used)?))).collect();
        if let Some((holder, live)) =
            self.incumbents().find_map(|one| Some((one, requested(one.known()).filter(is_live)?)))
        {
            let differing = requests.iter().filter(|(member, value)| member.is_current && *value != live);
            halt_for(differing.map(|(member, value)| holder.stops(member, &topic(value), value)))?;
            return Ok(Some(live));
        }
        if requests.iter().map(|(_, value)| value).all_equal() {
            let of_excluded = || {
                self.excluded()
                    .filter_map(requested)
                    .find(is_live)
                    .or_else(|| self.live_elsewhere().find_map(requested))
            };
            return Ok(requests.into_iter().next().map(|(_, value)| value).or_else(of_excluded));
        }
        let recorded: Vec<_> =
            self.included.iter().filter_map(|member| requested(member.last_good?)).dedup().collect();
        let novelty = |(member, value): &&(&Included<'a>, T)| {
            let is_edited = member.last_good.and_then(requested).as_ref() != Some(value);
            (is_edited, !recorded.contains(value), !is_live(value), !member.may_be_live)
        };
        let Some((winner, kept)) = requests.iter().min_by_key(novelty) else { return Ok(None) };
        let (other, shown) = (&winner.used.ingress, show(kept));
        let losers = requests.iter().filter(|(_, value)| value != kept).map(|(member, value)| {
            let Topic { field, detail } = topic(value);
            let fault = Fault::new(
                format!("it asks for {}{detail}, but Ingress {other} of its group for {shown}", show(value)),
                "give it the same value on every member that sets it, or set it on only one",
            );
            member.blame(member.place(&field).refusal(fault), Obstacle::Member(winner.index))
        });
        Err(Halt::Clash(losers.collect()))
    }

    /// Merges maps key by key. `overrides` settle their keys, whatever the members ask for.
    pub fn agree_by_key(
        &self,
        topic: impl Fn() -> Topic,
        requested: impl Fn(&'a Contribution) -> Option<&'a BTreeMap<String, String>>,
        overrides: &BTreeMap<String, String>,
        live: Option<&BTreeMap<String, String>>,
    ) -> Result<BTreeMap<String, String>, Halt> {
        let is_live = |key: &String, value: &String| live.and_then(|live| live.get(key)) == Some(value);
        let of_included = self.included.iter().filter_map(|member| requested(member.used)).flatten();
        let of_excluded =
            self.excluded().filter_map(&requested).flatten().filter(|(key, value)| is_live(key, value));
        let (mut merged, mut disputed) = (overrides.clone(), BTreeSet::new());
        let of_siblings = self.live_elsewhere().filter_map(&requested).flatten();
        for (key, value) in
            of_included.chain(of_excluded).chain(of_siblings).filter(|(key, _)| !overrides.contains_key(*key))
        {
            if merged.entry(key.clone()).or_insert_with(|| value.clone()) != value {
                disputed.insert(key);
            }
        }
        for key in disputed {
            let topic = topic().about(format_args!("as {key}"));
            let value = self.agree(topic, |used| requested(used)?.get(key), |value| is_live(key, value))?;
            merged.extend(value.map(|value| (key.clone(), value.clone())));
        }
        Ok(merged)
    }

    /// Of the `claimants` of something that only one can have, blames all but the one that has it.
    pub fn only_one(
        &self,
        claimants: &[&Included<'a>],
        claims: impl Fn(&Contribution) -> bool,
        is_live: impl Fn(&Contribution) -> bool,
        refusal: impl Fn(&Included, &str) -> Problem,
    ) -> Vec<Blame> {
        let novelty = |member: &&&Included| (!member.last_good.is_some_and(&claims), !is_live(member.used));
        let Some(best) = claimants.iter().min_by_key(novelty) else { return Vec::new() };
        let incumbent =
            self.incumbents().find(|one| best.is_changed && claims(one.known()) && is_live(one.known()));
        let (index, owner) = incumbent.map_or((best.index, best.used), |one| (one.index, one.known()));
        let others = claimants.iter().filter(|member| member.index != index);
        others.map(|member| member.blame(refusal(member, &owner.ingress), Obstacle::Member(index))).collect()
    }

    /// Blames the included members that are involved or, if none is, all of them.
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
        let is_anyone = self.included.iter().any(|member| is_involved(member.used));
        let blamed = self.included.iter().filter(|member| !is_anyone || is_involved(member.used));
        let blame =
            |member: &Included| member.blame(member.place(&field).refusal(fault.clone()), Obstacle::Settings);
        Halt::Clash(blamed.map(blame).collect())
    }
}

/// Halts if anyone is to blame.
pub(super) fn halt_for(clash: impl IntoIterator<Item = Blame>) -> Result<(), Halt> {
    let clash: Vec<_> = clash.into_iter().collect();
    if clash.is_empty() { Ok(()) } else { Err(Halt::Clash(clash)) }
}
