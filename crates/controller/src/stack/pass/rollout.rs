//! Builds and deploys a stack. If AWS refuses a member's change, it builds and deploys again without that
//! change, so that one member does not block the others.

use std::collections::{BTreeSet, VecDeque};

use albatross_aws::ErrorClass;
use albatross_model::{Model, Observed, ResourceKey};
use albatross_plan::AppliedAttributes;
use albatross_runtime::metrics;
use albatross_translate::ObjectRef;

use super::{Pass, blame};
use crate::deploy;
use crate::front_end::{Desired, Owner};
use crate::stack::PassError;
use crate::stack::decide::desired::{Sources, Withheld, deferral};
use crate::stack::decide::partition::Partition;
use crate::stack::decide::{ending, options};
use crate::stack::record::Record;

const REGION_FULL: [&str; 2] = ["TooManyLoadBalancers", "SecurityGroupLimitExceeded"];

/// How the last build and deploy of a pass went.
pub(super) struct Rollout {
    pub desired: Desired,
    /// Unset if there was no model to deploy.
    pub outcome: Option<deploy::Outcome>,
    /// What was live when `desired` was built.
    pub live: Observed,
    /// The members that AWS or the API server has refused.
    pub blamed: Withheld,
}

/// What to do after a deploy.
enum Verdict<'a> {
    /// AWS refused nothing that leaving a member out would avoid.
    NoneToBlame,
    /// One member is to blame, and is left out of the next build.
    Blamed,
    /// Several members are suspects. These are left out of the next build, and then come back one by one.
    Narrow(Vec<&'a Owner>),
}

impl Pass<'_> {
    /// Builds and deploys until no further member is to blame for a refusal. Returns `None` if an
    /// owner was deleted meanwhile.
    pub(super) async fn roll_out(
        &mut self,
        sources: &mut Sources<'_>,
        mut live: Observed,
        record: &mut Record,
    ) -> Result<Option<Rollout>, PassError> {
        let partition = sources.partition;
        let mut deferred: VecDeque<&Owner> = VecDeque::new();
        let mut blamed = Withheld::new();
        // The members that this pass has deployed without a refusal, which are no longer suspects. The record
        // is not enough to tell, since a member that still waits for healthy targets is not recorded yet.
        let mut cleared = BTreeSet::new();
        loop {
            let mut withheld = blamed;
            withheld.extend(deferred.iter().map(|owner| (owner.id.clone(), deferral(owner))));
            let Some(desired) = self.prepare(sources, &live, record, &mut withheld).await? else {
                return Ok(None);
            };
            blamed = withheld;
            blamed.retain(|member, _| deferred.iter().all(|owner| owner.id != *member));
            let Some(model) = &desired.model else {
                return Ok(Some(Rollout { desired, outcome: None, live, blamed }));
            };
            let outcome = self.deploy_desired(model, &desired, partition, record).await?;
            if self.bar_refused_stand_ins(&outcome, &desired, sources) {
                live = outcome.observed;
                continue;
            }
            match self.judge(&outcome, &desired, partition, record, &cleared, &mut blamed) {
                Verdict::Blamed => {}
                Verdict::Narrow(suspects) => deferred.extend(suspects),
                Verdict::NoneToBlame => {
                    self.record_applied(&outcome, &desired, partition, record);
                    cleared.extend(desired.current.keys().cloned());
                    if deferred.pop_front().is_none() {
                        return Ok(Some(Rollout { desired, outcome: Some(outcome), live, blamed }));
                    }
                }
            }
            live = outcome.observed;
        }
    }

    /// Builds, and does what must come before the first AWS write: the finalizers, then the backend group.
    ///
    /// It adds to `withheld` the members whose current version AWS has lately refused, and those that cannot be
    /// given the finalizer. Returns nothing if an owner was deleted meanwhile.
    async fn prepare(
        &mut self,
        sources: &mut Sources<'_>,
        live: &Observed,
        record: &mut Record,
        withheld: &mut Withheld,
    ) -> Result<Option<Desired>, PassError> {
        let _timer = metrics::stage(self.reconciler.name, "build_model");
        let mut desired = loop {
            let desired = sources.desired(live, record, withheld).await?;
            if ending::must_leave_alone(&desired, sources.partition, self.stack, live) {
                return Ok(Some(Desired { model: None, ..desired }));
            }
            let mut refused = self.memory.refusals.still_refused(&desired);
            if refused.is_empty() {
                let Some(barred) = self.add_finalizers(sources.partition, &desired, live, record).await?
                else {
                    return Ok(None);
                };
                refused = barred;
            }
            refused.retain(|member, _| !withheld.contains_key(member));
            if refused.is_empty() {
                break desired;
            }
            withheld.extend(refused);
        };

        if desired.uses_backend_group {
            self.stacks.backend_group.acquire(self.stack).await;
            if sources.lookup.provide_backend_group()? {
                desired = sources.desired(live, record, withheld).await?;
            }
        }
        self.annotate(&desired.annotations_before, sources.partition).await?;
        Ok(Some(desired))
    }

    async fn deploy_desired(
        &mut self,
        model: &Model,
        desired: &Desired,
        partition: &Partition,
        record: &mut Record,
    ) -> Result<deploy::Outcome, PassError> {
        self.memory.doubts_rule_tags |=
            self.memory.logged.is_none() && options::may_pass_rules_on(desired, partition, record);
        let doubts_rule_tags = self.memory.doubts_rule_tags;
        let is_unchanged = self.log_if_changed(model);
        // Start saving the attributes before AWS is written. In the other order, a crash in between would
        // leave an attribute that is set but not recorded, and so is never reset.
        if record.edit_attributes(|applied| applied.extend(AppliedAttributes::of(model))) {
            self.save(record).await;
        }
        self.give_notice(desired, partition).await;
        let options = deploy::Options { doubts_rule_tags, ..options::of(desired, partition, record) };
        let outcome =
            self.deploy(model, &options, |resource| desired.concerned(resource, &partition.staying)).await?;
        self.memory.doubts_rule_tags &= !outcome.is_done() || outcome.retry_after.is_some();
        options::settle_attributes(model, desired, &outcome, record);
        self.report_drift(&outcome, desired, partition, is_unchanged);
        Ok(outcome)
    }

    /// A stand-in that AWS refuses would hold up the rules behind it for ever. Returns whether there was one.
    fn bar_refused_stand_ins(
        &mut self,
        outcome: &deploy::Outcome,
        desired: &Desired,
        sources: &mut Sources,
    ) -> bool {
        let lasting = outcome
            .failures
            .iter()
            .filter(|one| matches!(one.error.class(), ErrorClass::Refused | ErrorClass::Quota));
        let refused =
            lasting.filter_map(|one| one.resource.as_ref()).filter(|one| desired.stand_ins.contains(one));
        let mut is_any = false;
        for owner in
            refused.flat_map(|resource| desired.concerned(Some(resource), &sources.partition.staying))
        {
            self.memory.bad_stand_ins.insert(owner.id.clone(), owner.object.meta().generation);
            is_any |= sources.bad_stand_ins.insert(owner.id.clone());
        }
        is_any
    }

    fn judge<'o>(
        &mut self,
        outcome: &deploy::Outcome,
        desired: &Desired,
        partition: &'o Partition,
        record: &Record,
        cleared: &BTreeSet<ObjectRef>,
        blamed: &mut Withheld,
    ) -> Verdict<'o> {
        for failure in &outcome.failures {
            // Every new route waits for a new web ACL. So the member that asks for one is left out even if WAF is
            // only down, or it would hold up the others.
            let is_lasting =
                |resource: &&ResourceKey| failure.error.needs_a_person() || options::is_web_acl(resource);
            let Some(resource) = failure.resource.as_ref().filter(is_lasting) else { continue };
            // No member is to blame if the region has no room for the stack's first load balancer.
            if outcome.observed.load_balancers.is_empty() && REGION_FULL.contains(&failure.error.code()) {
                continue;
            }
            // An IAM denial is seldom one member's fault, and undoing that member's change would be denied too.
            let is_denial = failure.error.class() == ErrorClass::AccessDenied;
            let mut suspects = blame::suspects(resource, &partition.staying, desired, record);
            suspects.retain(|owner| !cleared.contains(&owner.id));
            match suspects.as_slice() {
                [suspect] if !is_denial || partition.staying.len() > 1 => {
                    let Some(tried) = desired.contribution(&suspect.id) else { continue };
                    let problem = self.memory.refusals.add(suspect, tried, resource, &failure.error);
                    blamed.insert(suspect.id.clone(), problem);
                    return Verdict::Blamed;
                }
                [_, others @ ..] if !is_denial => return Verdict::Narrow(others.to_vec()),
                _ => {}
            }
        }
        Verdict::NoneToBlame
    }

    /// Records the current version of each member that has all of its resources in place.
    fn record_applied(
        &mut self,
        outcome: &deploy::Outcome,
        desired: &Desired,
        partition: &Partition,
        record: &mut Record,
    ) {
        let unfinished = desired.unfinished(&outcome.pending);
        let mut has_any_changed = false;
        for owner in partition.staying.iter().filter(|owner| !unfinished.contains(&owner.id)) {
            let Some(applied) = desired.contribution(&owner.id) else { continue };
            self.memory.refusals.keep_only(|member| *member != owner.id);
            if record.set(owner.uid(), Some(applied)) {
                self.memory.reconciled.remove(owner.uid());
                has_any_changed = true;
            }
        }
        if has_any_changed {
            self.memory.refusals.reconsider();
        }
    }
}
