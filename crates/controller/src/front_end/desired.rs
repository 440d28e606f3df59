//! The result of building a stack: its model, and what became of each member.

use std::collections::{BTreeMap, BTreeSet};

use albatross_model::{
    CertificateSpec, Model, ObjectName, ResourceKey, ResourceKind, SharedSetting, TroubleKind,
};
use albatross_translate::gateway::Findings;
use albatross_translate::ingress::overflow::Verdicts;
use albatross_translate::{ObjectRef, Problem, Usage};

use super::{Contribution, Owner};

#[derive(Debug, Default)]
pub(crate) struct Desired {
    /// Unset if the live resources must be left as they are.
    pub model: Option<Model>,
    pub uses_backend_group: bool,
    /// There is no model only because the existing listeners that the stack names are not there yet.
    pub is_waiting: bool,
    /// There is no model because the owner's class, or another object that it is built from, cannot be read.
    pub is_undecidable: bool,
    /// The members whose current version is in the model, with that version if the record keeps it.
    pub current: BTreeMap<ObjectRef, Option<Contribution>>,
    /// The members of which no version is in the model.
    pub left_out: BTreeSet<ObjectRef>,
    /// The members that have no part in the stack, and that only a change in the cluster can give one.
    pub idle: BTreeSet<ObjectRef>,
    /// The members that are refused only because the load balancer is full.
    pub crowded: BTreeSet<ObjectRef>,
    /// The members that are refused because one on another ALB of the group asks for something else.
    pub disputing: BTreeSet<ObjectRef>,
    /// The served members on the group's other ALBs whose settings are not in the model.
    pub absent_siblings: Vec<ObjectName>,
    /// How many certificates each namespace brings, if the front end tells.
    pub certificates: BTreeMap<String, usize>,
    /// How many live rules each member of `left_out` keeps, if the front end tells. They have no origins.
    pub kept_rules: BTreeMap<ObjectName, usize>,
    pub problems: BTreeMap<ObjectRef, Vec<Problem>>,
    /// Warnings for each member about what another member's change will do to it. They are sent before the deploy.
    pub notices: BTreeMap<ObjectRef, Vec<Problem>>,
    /// The members that each resource comes from.
    pub origins: BTreeMap<ResourceKey, Vec<ObjectRef>>,
    /// The rules that close a guarded path of a refused member, if they may be left out when AWS refuses them.
    pub stand_ins: BTreeSet<ResourceKey>,
    /// The settings of the model that a member asks for, as opposed to defaults.
    pub stated: BTreeSet<SharedSetting>,
    /// Live resources have been added to the model, for members that have no last good version.
    pub preserving: bool,
    /// A message that lists what was kept because it may belong to members outside `--watch-namespace`.
    pub unwatched: Option<String>,
    /// To be written before the deploy.
    pub annotations_before: Vec<Annotation>,
    /// To be written once their member's resources are in place.
    pub annotations_after: Vec<Annotation>,
    /// What a Gateway's build has found for its members' conditions.
    pub findings: Option<Findings>,
}

/// A member, the key of one of its annotations, and the value that it should have.
pub(crate) type Annotation = (ObjectRef, &'static str, Option<String>);

impl Desired {
    pub fn is_current(&self, owner: &Owner) -> bool {
        self.current.contains_key(&owner.id)
    }

    /// The current version of a member, if that is in the model and the record keeps it.
    pub fn contribution(&self, member: &ObjectRef) -> Option<&Contribution> {
        self.current.get(member)?.as_ref()
    }

    /// The certificates whose lack is all that keeps a member's current version out of the model.
    pub fn awaited_certificates(&self, member: &ObjectRef) -> Vec<&CertificateSpec> {
        let problems = self.problems.get(member).map_or(&[][..], Vec::as_slice);
        let is_refused_anyway = problems.iter().any(|one| one.is_refusal() && one.certificate.is_none());
        if self.current.contains_key(member) || is_refused_anyway {
            return Vec::new();
        }
        let troubles = problems.iter().filter_map(|one| one.certificate.as_deref());
        troubles
            .filter(|(_, kind)| matches!(kind, TroubleKind::Pending | TroubleKind::Failed))
            .map(|(spec, _)| spec)
            .collect()
    }

    /// One that waits for a certificate counts as accepted, since that is issued for its stack.
    pub fn verdicts(&self) -> Verdicts {
        let awaiting = self.problems.keys().filter(|member| !self.awaited_certificates(member).is_empty());
        let mut verdicts = Verdicts {
            accepted: self.current.keys().chain(awaiting).map(|member| member.name.clone()).collect(),
            crowded: self.crowded.iter().map(|member| member.name.clone()).collect(),
            disputing: self.disputing.iter().map(|member| member.name.clone()).collect(),
            ..Verdicts::default()
        };
        let of_rules = self.origins.iter().filter(|(resource, _)| resource.kind == ResourceKind::Rule);
        for member in of_rules.filter_map(|(_, members)| members.first()) {
            *verdicts.rules.entry(member.name.clone()).or_default() += 1;
        }
        for (member, kept) in &self.kept_rules {
            // Its stand-ins have origins, and are among those that it keeps.
            let count = verdicts.rules.entry(member.clone()).or_default();
            *count = (*count).max(*kept);
        }
        verdicts
    }

    pub fn usage(&self) -> Option<Usage> {
        Some(Usage::of(self.model.as_ref()?, &self.origins, &self.certificates))
    }

    pub fn awaits_certificate(&self, owner: &Owner) -> bool {
        !self.awaited_certificates(&owner.id).is_empty()
    }

    pub fn has_refusal(&self, owner: &Owner) -> bool {
        self.problems.get(&owner.id).into_iter().flatten().any(Problem::is_refusal)
    }

    /// Whether one of a member's TLS Secrets has given no certificate yet.
    pub fn lacks_secret(&self, owner: &Owner) -> bool {
        let mut problems = self.problems.get(&owner.id).into_iter().flatten();
        problems.any(|one| one.certificate_trouble() == Some(TroubleKind::NoSecret))
    }

    /// The `owners` that a resource comes from. If that is unknown, returns all but the dependents.
    pub fn concerned<'a>(&self, resource: Option<&ResourceKey>, owners: &'a [Owner]) -> Vec<&'a Owner> {
        let origins = resource.and_then(|resource| self.origins.get(resource));
        owners
            .iter()
            .filter(|owner| {
                origins.map_or(!owner.object.is_dependent(), |members| members.contains(&owner.id))
            })
            .collect()
    }

    /// The members that still have a resource in `pending`. If the front end gives no origins, any pending
    /// resource counts for every current member.
    pub fn unfinished(&self, pending: &BTreeSet<ResourceKey>) -> BTreeSet<&ObjectRef> {
        if self.origins.is_empty() && !pending.is_empty() {
            return self.current.keys().collect();
        }
        pending.iter().filter_map(|resource| self.origins.get(resource)).flatten().collect()
    }
}
