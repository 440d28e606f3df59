//! What a stack should be, given its owners, their record and what is live. Nothing is written.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use albatross_aws::Inventory;
use albatross_build::ingress::{self, Contribution, GroupBuild, Member, Outcome};
use albatross_build::{Fault, Problem, service};
use albatross_model::{Model, ObjectName, Observed, ResourceKey, ResourceKind, Settings, StackId};
use albatross_plan::preserve::{self, Absentee};
use albatross_plan::{Op, Policy};
use k8s_openapi::api::core::v1::Service;

use super::Trouble;
use super::lookup::Lookup;
use super::owner::{Object, Owner, Standing};
use super::record::Record;
use super::roster::{Division, World};
use crate::deploy;

#[derive(Debug, Default)]
pub(crate) struct Desired {
    /// Unset if what is live is to be left alone.
    pub model: Option<Model>,
    /// Part of the model was taken from what is live, for members that have no last good version.
    pub preserving: bool,
    pub uses_backend_group: bool,
    /// A guest stack's listeners do not exist yet.
    pub is_waiting: bool,
    /// The members whose current version is in the model. Only an Ingress has a contribution.
    pub current: BTreeMap<ObjectName, Option<Box<Contribution>>>,
    pub problems: BTreeMap<ObjectName, Vec<Problem>>,
    /// The Ingresses that each resource comes from.
    pub origins: BTreeMap<ResourceKey, Vec<ObjectName>>,
}

impl Desired {
    /// The current version of an Ingress, if that is in the model.
    pub fn contribution(&self, name: &ObjectName) -> Option<&Contribution> {
        self.current.get(name)?.as_deref()
    }

    /// Those of `owners` that have a part in a resource; all, for one that has no known origin.
    pub fn concerned<'a>(&self, resource: Option<&ResourceKey>, owners: &'a [Owner]) -> Vec<&'a Owner> {
        let origins = resource.and_then(|resource| self.origins.get(resource));
        owners.iter().filter(|owner| origins.is_none_or(|names| names.contains(&owner.name))).collect()
    }

    /// The members that have a part in a resource that is not yet as wanted.
    pub fn unfinished(&self, pending: &BTreeSet<ResourceKey>) -> BTreeSet<&ObjectName> {
        if self.origins.is_empty() && !pending.is_empty() {
            return self.current.keys().collect();
        }
        pending.iter().filter_map(|resource| self.origins.get(resource)).flatten().collect()
    }
}

pub(crate) struct Sources<'a> {
    pub stack: &'a StackId,
    pub settings: &'a Arc<Settings>,
    pub world: &'a dyn World,
    pub inventory: &'a Inventory,
    pub division: &'a Division,
    pub lookup: Lookup<'a>,
}

impl Sources<'_> {
    /// `withheld` names members whose current version must not be used. Entries of `record` that turn
    /// out not to describe what is live are dropped from it.
    pub async fn desire(
        &mut self,
        live: &Observed,
        record: &mut Record,
        withheld: &BTreeMap<ObjectName, Problem>,
    ) -> Result<Desired, Trouble> {
        let division = self.division;
        if let [owner @ Owner { object: Object::Service(object), .. }] = division.staying.as_slice() {
            if !owner.is_member() || withheld.contains_key(&owner.name) {
                return Ok(Desired::default());
            }
            return self.desire_service(owner, object, live).await;
        }
        let held = |owner: &Owner| {
            division.held.get(&owner.name).map(|(_, problem)| problem).or(withheld.get(&owner.name)).cloned()
        };
        let mut built = self.build(division.staying.iter(), held, record, live).await?;
        let unconfirmed = |owner: &&Owner| {
            !is_current(&built, owner) && record.get(owner.uid()).is_some_and(|entry| !entry.confirmed)
        };
        let doubted: BTreeSet<&str> = division.staying.iter().filter(unconfirmed).map(Owner::uid).collect();
        if !doubted.is_empty() {
            if self.record_is_live(record, live).await? {
                record.confirm_all();
            } else {
                record.retain(|uid| !doubted.contains(uid));
                built = self.build(division.staying.iter(), held, record, live).await?;
            }
        }

        // A last good version that no longer fits the group is of no use, but its rules must stay.
        let is_left_out = |owner: &&Owner| {
            record.last_good(owner.uid()).is_some()
                && built.members.get(&owner.name).is_some_and(|member| member.outcome == Outcome::Absent)
        };
        let left_out: BTreeSet<&str> = division.staying.iter().filter(is_left_out).map(Owner::uid).collect();
        record.retain(|uid| !left_out.contains(uid));

        let unaccounted = |owner: &&Owner| {
            let may_have_rules = match record.get(owner.uid()) {
                None => division.may_be_live(owner, self.stack, live),
                // A first version can be serving before it is whole. Only AWS's refusal takes it back.
                Some(entry) => {
                    entry.contribution.is_none()
                        && !withheld.contains_key(&owner.name)
                        && division.has_target_groups(owner, self.stack, live)
                }
            };
            !is_current(&built, owner) && (may_have_rules || built.model.is_none())
        };
        let absentees: Vec<_> =
            division.staying.iter().filter(unaccounted).map(|owner| self.absentee(owner, &built)).collect();
        let preserving = !absentees.is_empty() && !live.is_empty();
        let mut desired = Desired::from(built);
        if preserving {
            let recorded = self.recorded_model(record, live).await?;
            let live = with_details(self.inventory, self.stack, live).await?;
            let model = desired.model.get_or_insert_with(|| Model::empty(self.stack.clone()));
            let renamed = preserve::graft(model, &live, recorded.as_ref(), &absentees);
            desired.origins = std::mem::take(&mut desired.origins)
                .into_iter()
                .filter_map(|(resource, members)| match resource.kind {
                    ResourceKind::Rule => {
                        Some((ResourceKey::new(resource.kind, renamed.get(&resource.id)?), members))
                    }
                    _ => Some((resource, members)),
                })
                .collect();
            desired.preserving = true;
        }
        Ok(desired)
    }

    async fn desire_service(
        &mut self,
        owner: &Owner,
        object: &Service,
        live: &Observed,
    ) -> Result<Desired, Trouble> {
        let (settings, world) = (self.settings, self.world);
        let built =
            self.lookup.finish(|facts| service::build_service(settings, object, world, facts, live)).await?;
        Ok(Desired {
            current: built.model.iter().map(|_| (owner.name.clone(), None)).collect(),
            model: built.model,
            uses_backend_group: built.uses_backend_security_group,
            problems: [(owner.name.clone(), built.problems)].into(),
            ..Desired::default()
        })
    }

    async fn build(
        &mut self,
        owners: impl Iterator<Item = &Owner>,
        held: impl Fn(&Owner) -> Option<Problem>,
        record: &Record,
        live: &Observed,
    ) -> Result<GroupBuild, Trouble> {
        let mut members = Vec::new();
        for owner in owners {
            let Object::Ingress(ingress) = &owner.object else { continue };
            let params = match &owner.standing {
                Standing::Member { params, .. } => params.as_deref(),
                _ => None,
            };
            members.push(Member {
                ingress,
                params,
                last_good: record.last_good(owner.uid()),
                held: held(owner),
            });
        }
        let (settings, stack, world) = (self.settings, self.stack, self.world);
        self.lookup.finish(|facts| ingress::build_group(settings, stack, &members, world, facts, live)).await
    }

    /// The model that the record alone gives.
    async fn recorded_model(&mut self, record: &Record, live: &Observed) -> Result<Option<Model>, Trouble> {
        let owners = self.division.staying.iter().chain(&self.division.leaving);
        let recall = |owner: &Owner| Some(withholding(owner));
        Ok(self.build(owners, recall, record, live).await?.model)
    }

    async fn record_is_live(&mut self, record: &Record, live: &Observed) -> Result<bool, Trouble> {
        let Some(recorded) = self.recorded_model(record, live).await? else { return Ok(live.is_empty()) };
        let policy = Policy::new(self.settings.clone());
        let (plan, _) = deploy::preview(self.inventory, &recorded, live.clone(), &policy).await?;
        // An interrupted change leaves target groups and bindings that nothing uses.
        let is_tidying = |op: &Op| {
            op.is_tagging()
                || matches!(op, Op::DeleteTargetGroup { .. } | Op::DeleteBinding { .. } | Op::Wait { .. })
        };
        Ok(plan.holds.is_empty() && plan.changes.iter().all(|change| is_tidying(&change.op)))
    }

    fn absentee(&self, owner: &Owner, built: &GroupBuild) -> Absentee {
        let earlier: BTreeSet<_> = self
            .division
            .staying
            .iter()
            .filter(|other| rank(other) < rank(owner))
            .map(|other| &other.name)
            .collect();
        let rules = built.origins.iter().filter(|(resource, _)| resource.kind == ResourceKind::Rule);
        let follows = rules.filter(|(_, members)| members.iter().any(|member| earlier.contains(member)));
        Absentee { name: owner.name.clone(), follows: follows.map(|(rule, _)| rule.id.clone()).collect() }
    }
}

/// What is live, with the parts that a model of it needs.
pub(crate) async fn with_details(
    inventory: &Inventory,
    stack: &StackId,
    live: &Observed,
) -> Result<Observed, Trouble> {
    let reads = preserve::reads(live);
    if reads.is_empty() {
        return Ok(live.clone());
    }
    Ok(Observed { bindings: live.bindings.clone(), ..inventory.read(stack, &reads).await? })
}

/// Holds a member at its last good version for a build whose problems are not shown.
pub(crate) fn withholding(owner: &Owner) -> Problem {
    let fault = Fault::new("its changes wait while those of another member are tried", "nothing needs doing");
    owner.object.culprit().at("spec").warning(fault)
}

/// The order of members in a group.
pub(crate) fn rank(owner: &Owner) -> (i32, String) {
    let order = if let Standing::Member { order, .. } = owner.standing { order } else { 0 };
    (order, owner.name.to_string())
}

fn is_current(built: &GroupBuild, owner: &Owner) -> bool {
    built.members.get(&owner.name).is_some_and(|member| matches!(member.outcome, Outcome::Current(_)))
}

impl From<GroupBuild> for Desired {
    fn from(built: GroupBuild) -> Self {
        let mut desired = Self {
            model: built.model,
            uses_backend_group: built.uses_backend_security_group,
            origins: built.origins,
            is_waiting: built.is_waiting,
            ..Self::default()
        };
        for (name, member) in built.members {
            if let Outcome::Current(contribution) = member.outcome {
                desired.current.insert(name.clone(), Some(contribution));
            }
            desired.problems.insert(name, member.problems);
        }
        desired
    }
}
