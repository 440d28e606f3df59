//! Works out what a stack should be, from its owners, its record and its live state.
//!
//! The front end builds the model. This file then makes sure that a refused member keeps its resources. It checks that
//! member's last good version against AWS, and if there is no usable one it adds the live resources to the model.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use albatross_aws::Inventory;
use albatross_model::{Model, ObjectName, Observed, ResourceKey, ResourceKind, Settings, StackId};
use albatross_plan::preserve::{self, Others, Traces, UnrecordedMember};
use albatross_plan::{Change, Op, Policy};
use albatross_runtime::blocking;
use albatross_translate::{Fault, ObjectRef, Objects, Problem};

use super::lookup::Lookup;
use super::partition::Partition;
use super::unwatched::{kept_for_unwatched, watched_part};
use crate::deploy;
use crate::front_end::{self, Desired, Input, Member, Owner, View};
use crate::stack::PassError;
use crate::stack::record::Record;

/// The members whose current version must not be used in a build, each with the reason.
pub(crate) type Withheld = BTreeMap<ObjectRef, Problem>;

/// The inputs that all builds of one pass share.
pub(crate) struct Sources<'a> {
    pub stack: &'a StackId,
    pub settings: &'a Arc<Settings>,
    pub objects: &'a dyn Objects,
    pub inventory: &'a Inventory,
    pub partition: &'a Partition,
    pub lookup: Lookup<'a>,
    /// The members of which AWS has refused a stand-in.
    pub bad_stand_ins: BTreeSet<ObjectRef>,
}

impl<'a> Sources<'a> {
    /// Builds the stack. It drops the entries of `record` that turn out not to match AWS, or not to fit the stack.
    pub async fn desired(
        &mut self,
        live: &Observed,
        record: &mut Record,
        withheld: &Withheld,
    ) -> Result<Desired, PassError> {
        let mut desired = self.build(record, withheld, live).await?;
        if !front_end::of(self.stack).keeps_last_good() {
            return Ok(desired);
        }
        if self.drop_outdated_entries(&desired, record, withheld, live).await? {
            desired = self.build(record, withheld, live).await?;
        }
        // A builder that copies from what is live needs all of it, such as a listener's certificates.
        if (desired.preserving || self.lookup.lacks_certificates()) && !preserve::reads(live).is_empty() {
            desired =
                self.build(record, withheld, &with_details(self.inventory, self.stack, live).await?).await?;
        }
        // Drop a last good version that the builder had to leave out. The member then counts as unrecorded,
        // so its live rules are kept.
        let is_unfit =
            |owner: &&Owner| desired.left_out.contains(&owner.id) && record.last_good(owner.uid()).is_some();
        let unfit: BTreeSet<&str> = self.partition.staying.iter().filter(is_unfit).map(Owner::uid).collect();
        record.retain(|uid| !unfit.contains(uid));

        let unrecorded = self.unrecorded_members(&desired, record, withheld, live);
        if live.is_empty() || (unrecorded.is_empty() && watched_part(self.settings, self.stack).is_none()) {
            return Ok(desired);
        }
        let recorded = self.recorded_model(record, withheld, live).await?;
        let live = with_details(self.inventory, self.stack, live).await?;
        Ok(blocking(|| self.preserve(desired, recorded.as_ref(), &live, unrecorded)))
    }

    async fn build(
        &mut self,
        record: &Record,
        withheld: &Withheld,
        live: &Observed,
    ) -> Result<Desired, PassError> {
        let input = self.input(self.partition.staying.iter(), record, withheld, live);
        self.lookup.finish(|facts| front_end::of(input.stack).build(&input, facts)).await
    }

    /// Builds a model from the last good versions in the record alone.
    async fn recorded_model(
        &mut self,
        record: &Record,
        withheld: &Withheld,
        live: &Observed,
    ) -> Result<Option<Model>, PassError> {
        let input = self.input(self.partition.owners(), record, withheld, live);
        self.lookup.finish(|facts| front_end::of(input.stack).recall(&input, facts)).await
    }

    fn input<'i>(
        &self,
        owners: impl Iterator<Item = &'i Owner>,
        record: &'i Record,
        withheld: &'i Withheld,
        live: &'i Observed,
    ) -> Input<'i>
    where
        'a: 'i,
    {
        let partition = self.partition;
        let member = |owner: &'i Owner| Member {
            owner,
            last_good: record.last_good(owner.uid()),
            may_be_live: self.may_be_live(owner, record, withheld, live),
            held: partition.held.get(&owner.id).map(|(_, problem)| problem).or(withheld.get(&owner.id)),
            has_bad_stand_in: self.bad_stand_ins.contains(&owner.id),
        };
        let view = View { objects: self.objects, settings: self.settings };
        Input { stack: self.stack, view, live, members: owners.map(member).collect() }
    }

    fn may_be_live(&self, owner: &Owner, record: &Record, withheld: &Withheld, live: &Observed) -> bool {
        let has_target_groups = || self.partition.has_target_groups(owner, self.stack, live);
        match record.get(owner.uid()) {
            // An owner gets the finalizer before any AWS write. But `kubectl replace` drops it, so look for
            // the owner's target groups too.
            None => !live.is_empty() && (owner.object.holds(self.stack) || has_target_groups()),
            Some(entry) if entry.contribution.is_some() => true,
            // A first version is recorded only when it is complete, so part of it may already be serving.
            // That part is kept unless the member is withheld, as it is when AWS has refused it.
            Some(_) => !withheld.contains_key(&owner.id) && has_target_groups(),
        }
    }

    /// Another controller may have changed AWS since the record was stored. So before a refused member falls back
    /// on a stored entry, the record is compared with what is live. Returns whether entries were dropped.
    async fn drop_outdated_entries(
        &mut self,
        desired: &Desired,
        record: &mut Record,
        withheld: &Withheld,
        live: &Observed,
    ) -> Result<bool, PassError> {
        let is_unconfirmed = |owner: &&Owner| {
            let falls_back = !desired.is_current(owner) && !desired.idle.contains(&owner.id);
            falls_back && record.get(owner.uid()).is_some_and(|entry| !entry.confirmed)
        };
        let partition = self.partition;
        let (dependents, holders): (Vec<_>, Vec<_>) =
            partition.staying.iter().filter(is_unconfirmed).partition(|owner| owner.object.is_dependent());
        let mut outdated = BTreeSet::new();
        if !dependents.is_empty() {
            let input = self.input(dependents.iter().copied(), record, withheld, live);
            let found: Vec<_> = front_end::of(self.stack)
                .outdated_dependents(&input)
                .iter()
                .map(|one| one.uid().to_owned())
                .collect();
            outdated.extend(found);
            record.confirm(|uid| dependents.iter().any(|owner| owner.uid() == uid));
        }
        if !holders.is_empty() {
            match self.record_is_live(record, withheld, live).await? {
                true => record.confirm(|uid| {
                    partition.owners().all(|one| one.uid() != uid || !one.object.is_dependent())
                }),
                false => outdated.extend(holders.iter().map(|owner| owner.uid().to_owned())),
            }
        }
        record.retain(|uid| !outdated.contains(uid));
        Ok(!outdated.is_empty())
    }

    async fn record_is_live(
        &mut self,
        record: &Record,
        withheld: &Withheld,
        live: &Observed,
    ) -> Result<bool, PassError> {
        let Some(recorded) = self.recorded_model(record, withheld, live).await? else {
            return Ok(live.is_empty());
        };
        let policy = Policy::new(self.settings.clone());
        let (plan, _) = deploy::preview(self.inventory, &recorded, live.clone(), &policy).await?;
        // Ignore tags, waits, and the unused target groups and bindings that an interrupted change leaves
        // behind. They do not mean that the record is out of date.
        let is_tidying = |op: &Op| {
            op.is_tagging()
                || matches!(op, Op::DeleteTargetGroup { .. } | Op::DeleteBinding { .. } | Op::Wait { .. })
        };
        // What dependents add is checked for each of them, and says nothing of the other members.
        let is_of_a_dependent = |change: &Change| match change.resource.kind {
            _ if !self.stack.has_dependents() => false,
            ResourceKind::Rule | ResourceKind::TargetGroup | ResourceKind::Binding => true,
            ResourceKind::Listener => {
                !matches!(change.op, Op::ModifyListener { .. } | Op::ModifyListenerAttributes { .. })
            }
            _ => false,
        };
        Ok(plan.holds.is_empty()
            && plan.changes.iter().all(|change| is_tidying(&change.op) || is_of_a_dependent(change)))
    }

    /// The members that may have resources in AWS, but have no version in the model.
    fn unrecorded_members(
        &self,
        desired: &Desired,
        record: &Record,
        withheld: &Withheld,
        live: &Observed,
    ) -> Vec<UnrecordedMember> {
        let is_unrecorded = |owner: &&Owner| {
            let is_unknown =
                || record.last_good(owner.uid()).is_none() && self.may_be_live(owner, record, withheld, live);
            !desired.is_current(owner) && (desired.model.is_none() || is_unknown())
        };
        let unrecorded = self.partition.staying.iter().filter(is_unrecorded);
        let siblings = desired.absent_siblings.iter().map(|name| (name, (0, name.to_string())));
        let all = unrecorded.map(|owner| (&owner.id.name, owner.rank())).chain(siblings);
        all.filter_map(|(name, rank)| self.unrecorded_member(name, rank, desired)).collect()
    }

    fn unrecorded_member(
        &self,
        name: &ObjectName,
        rank: (i32, String),
        desired: &Desired,
    ) -> Option<UnrecordedMember> {
        let target_group_prefix = front_end::of(self.stack).target_group_prefix(name)?;
        let earlier = self.partition.staying.iter().filter(|other| other.rank() < rank);
        let earlier: BTreeSet<_> = earlier.map(|other| &other.id).collect();
        let rules = desired.origins.iter().filter(|(resource, _)| resource.kind == ResourceKind::Rule);
        let follows = rules.filter(|(_, members)| members.iter().any(|member| earlier.contains(member)));
        Some(UnrecordedMember {
            target_group_prefix,
            follows: follows.map(|(rule, _)| rule.id.clone()).collect(),
        })
    }

    /// Adds to the model all that is live and may belong to the `unrecorded` members or to an unwatched namespace.
    fn preserve(
        &self,
        mut desired: Desired,
        recorded: Option<&Model>,
        live: &Observed,
        mut unrecorded: Vec<UnrecordedMember>,
    ) -> Desired {
        let (partition, nothing) = (self.partition, Model::empty(self.stack.clone()));
        let traces_outside =
            |watched| Traces::of(watched, desired.model.as_ref().unwrap_or(&nothing), recorded, live);
        let traces = watched_part(self.settings, self.stack).map(traces_outside).unwrap_or_default();
        desired.unwatched = kept_for_unwatched(&traces, partition.staying.is_empty());
        if unrecorded.is_empty() && desired.unwatched.is_none() {
            return desired;
        }
        let unwatched = traces.members.iter();
        unrecorded.extend(
            unwatched.filter_map(|name| self.unrecorded_member(name, (0, name.to_string()), &desired)),
        );

        let holders = partition.owners().filter(|owner| owner.object.holds(self.stack));
        let prefixes: Vec<_> = holders
            .filter_map(|owner| front_end::of(self.stack).target_group_prefix(&owner.id.name))
            .collect();
        let stated = &desired.stated - &traces.restrictions;
        let others = Others { target_group_prefixes: &prefixes, recorded, stated: &stated };
        let new_ids = preserve::graft(desired.model.get_or_insert(nothing), live, others, &unrecorded);
        let renumber = |(resource, members): (ResourceKey, _)| match resource.kind {
            ResourceKind::Rule => {
                Some((ResourceKey::new(resource.kind, new_ids.get(&resource.id)?), members))
            }
            _ => Some((resource, members)),
        };
        desired.origins = std::mem::take(&mut desired.origins).into_iter().filter_map(renumber).collect();
        desired.preserving = true;
        desired
    }
}

/// Returns `live` with the extra details read that are needed to turn it into a model.
pub(crate) async fn with_details(
    inventory: &Inventory,
    stack: &StackId,
    live: &Observed,
) -> Result<Observed, PassError> {
    let reads = preserve::reads(live);
    if reads.is_empty() {
        return Ok(live.clone());
    }
    Ok(Observed { bindings: live.bindings.clone(), ..inventory.read(stack, &reads).await? })
}

/// The reason for withholding a member while another member's change is tried alone. It is never shown.
pub(crate) fn deferral(owner: &Owner) -> Problem {
    let fault = Fault::new("its changes wait while those of another member are tried", "nothing needs doing");
    owner.id.at("spec").warning(fault)
}
