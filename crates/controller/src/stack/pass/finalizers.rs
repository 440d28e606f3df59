//! Adds and removes the stack's finalizer. An owner has it for as long as it may have anything in AWS.

use std::collections::BTreeSet;

use albatross_api::status::State;
use albatross_model::observed::LiveBinding;
use albatross_model::{Observed, StackId, tags};
use albatross_translate::{Fault, ObjectRef};

use super::{Mark, Pass};
use crate::front_end::{self, Desired, Object, Owner, Role};
use crate::stack::decide::desired::Withheld;
use crate::stack::decide::partition::Partition;
use crate::stack::error::{SLOW_RETRY, split_refusal};
use crate::stack::record::Record;
use crate::stack::{PassError, Stage};

/// The field that a member's problem names when the member cannot be given the finalizer.
pub(super) const FINALIZERS: &str = "metadata.finalizers";

impl Pass<'_> {
    /// Gives the finalizer to the members that are about to be deployed. Returns the members for which the
    /// API server refused it, or `None` if a member was deleted meanwhile.
    pub(super) async fn add_finalizers(
        &self,
        partition: &Partition,
        desired: &Desired,
        live: &Observed,
        record: &mut Record,
    ) -> Result<Option<Withheld>, PassError> {
        let lacks_it = |owner: &&Owner| !owner.object.holds(self.stack);
        let holders = || partition.staying.iter().filter(|owner| !owner.object.is_dependent());
        // Live resources must always have an owner with the finalizer. So if no member can be built, refused
        // members get it too: those that were applied, or all of them if none holds it.
        let is_unheld = !live.is_empty() && holders().all(|owner| lacks_it(&owner));
        let is_none_built = !holders().any(|owner| desired.is_current(owner));
        let inherits = |owner: &Owner| is_none_built && (is_unheld || owner.is_applied);
        let mut barred = Withheld::new();
        // A certificate goes with the stack, so one that waits for it needs the finalizer only as the stack's first.
        let is_new = partition.owners().all(|owner| !owner.is_applied);
        let gets_something =
            |owner: &Owner| desired.is_current(owner) || is_new && desired.awaits_certificate(owner);
        for owner in holders().filter(lacks_it).filter(|owner| inherits(owner) || gets_something(owner)) {
            let added = owner.object.add_finalizer(&self.context.client, self.stack).await;
            match split_refusal(Stage::AddFinalizer, added)? {
                Ok(false) => return Ok(None),
                Ok(true) => {
                    // Without this entry, the finalizer would suggest that the member has something in AWS.
                    if self.front_end.keeps_last_good()
                        && record.get(owner.uid()).is_none()
                        && !owner.is_applied
                    {
                        record.set(owner.uid(), None);
                    }
                }
                Err(refusal) => {
                    let fix = "let the controller update this object, in its RBAC and in admission policies";
                    let fault = Fault::new(format!("the API server refused the finalizer: {refusal}"), fix);
                    barred.insert(owner.id.clone(), owner.id.at(FINALIZERS).refusal(fault));
                }
            }
        }
        Ok(Some(barred))
    }

    /// Gives the finalizer back to objects that still have live routes in the stack but are not among the
    /// `owners`. Returns whether there were any, in which case that write queues the stack again.
    ///
    /// `kubectl replace` drops the finalizer. If the same edit takes an object out of its stack, only the
    /// live routes still show that it was an owner.
    pub(super) async fn restore_finalizers(
        &mut self,
        owners: &[Owner],
        live: &Observed,
    ) -> Result<bool, PassError> {
        let (context, mut is_any) = (self.context, false);
        let mut seen: BTreeSet<_> = owners.iter().map(|owner| owner.id.clone()).collect();
        for (id, binding) in served(self.stack, live) {
            let binding = context.cluster.bindings.get(&binding.name.namespace, &binding.name.name);
            let Some((object, binding)) = Object::get(&id, &context.cluster).zip(binding) else { continue };
            // An object that is younger than the binding is not its owner. It only has the same name.
            let is_the_owner = object.meta().creation_timestamp <= binding.metadata.creation_timestamp;
            if is_the_owner && !object.is_deleting() && !object.holds(self.stack) && seen.insert(id) {
                let added = object.restore_finalizer(&context.client, self.stack).await;
                match split_refusal(Stage::AddFinalizer, added)? {
                    Ok(is_added) => is_any |= is_added,
                    Err(refusal) => self.report.warn(&object, Stage::AddFinalizer.reason(), refusal),
                }
            }
        }
        Ok(is_any)
    }

    /// Defers the pass if the owners that would keep the load balancer have been released already, which their watch is yet
    /// to show. Releasing the others would then leave the load balancer with no owner.
    pub(super) async fn confirm_last_holders(&self, partition: &Partition) -> Result<(), PassError> {
        let holders: Vec<_> =
            partition.staying.iter().filter(|owner| owner.object.holds(self.stack)).collect();
        if partition.leaving.is_empty() || holders.is_empty() || holders.iter().any(|owner| owner.is_member())
        {
            return Ok(());
        }
        for owner in holders {
            let holds = owner.object.holds_now(&self.context.client, self.stack).await;
            if holds.map_err(|error| PassError::cluster(Stage::RemoveFinalizer, &error))? {
                return Ok(());
            }
        }
        Err(PassError::deferral())
    }

    /// Drops the `leaving` owners from the record and removes their finalizers. `hostname` is the one that
    /// the stack had when the pass began.
    pub(super) async fn release(
        &mut self,
        leaving: &[Owner],
        staying: &[Owner],
        hostname: Option<&str>,
        record: &mut Record,
    ) -> Result<(), PassError> {
        record.retain(|uid| leaving.iter().all(|owner| owner.uid() != uid));
        self.save_for(staying, record).await;
        for owner in leaving {
            let is_not_ours = matches!(owner.role, Role::Moved { to: None });
            if is_not_ours && !self.clear_address(owner, hostname).await? {
                continue;
            }
            if is_not_ours {
                self.clear_state(&owner.object).await?;
            }
            let removed = owner.object.remove_finalizer(&self.context.client, self.stack).await;
            self.was_written(owner, Stage::RemoveFinalizer, removed)?;
            self.memory.reconciled.remove(owner.uid());
            if is_not_ours || owner.object.is_deleting() {
                self.stacks.arrivals.lock().remove(owner.uid());
            }
        }
        Ok(())
    }

    /// Returns whether a write to an owner succeeded. If the API server refused it, warns only that
    /// owner and schedules a retry.
    pub(super) fn was_written(
        &mut self,
        owner: &Owner,
        stage: Stage,
        result: kube::Result<()>,
    ) -> Result<bool, PassError> {
        let Err(refusal) = split_refusal(stage, result)? else { return Ok(true) };
        let state = if stage == Stage::RemoveFinalizer { State::Held } else { State::Degraded };
        self.report.mark(&owner.object, Mark::new(state, stage.reason(), &refusal));
        self.report_refused_write(&owner.object, stage, refusal);
        Ok(false)
    }

    pub(super) fn report_refused_write(&mut self, object: &Object, stage: Stage, refusal: String) {
        self.report.warn(object, stage.reason(), refusal);
        self.look_again_in(SLOW_RETRY);
    }
}

pub(super) fn has_routes(owner: &ObjectRef, stack: &StackId, live: &Observed) -> bool {
    served(stack, live).iter().any(|(served, _)| served == owner)
}

/// The objects whose target groups a live rule or default action forwards to, each with that group's binding.
/// Retained target groups do not count.
fn served<'a>(stack: &StackId, live: &'a Observed) -> Vec<(ObjectRef, &'a LiveBinding)> {
    let attached = live.attached_groups();
    let key = stack.resource_tag_key();
    let served = |binding: &'a LiveBinding| {
        let group = live.target_group(attached.get(binding.spec.target_group_arn.as_str())?)?;
        let id = group.tags.get(&key).map(String::as_str);
        let object = front_end::of(stack).served_by(stack, id, &binding.spec.service_ref.name)?;
        (!group.tags.contains_key(tags::RETAINED)).then_some((object, binding))
    };
    live.bindings.iter().filter_map(served).collect()
}
