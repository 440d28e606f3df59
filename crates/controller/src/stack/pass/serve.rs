//! Runs the pass for a stack in which some owners stay: deploys it, reports the result, and releases the
//! owners that have left.

use std::collections::{BTreeMap, BTreeSet};

use albatross_api::status::State;
use albatross_model::Observed;
use albatross_plan::preserve;
use albatross_translate::ingress::sharing::Sharing;
use albatross_translate::{ObjectRef, Usage};
use tokio::time::Instant;

use super::blame::retry_delay;
use super::finalizers::has_routes;
use super::rollout::Rollout;
use super::{Mark, Pass, Recheck};
use crate::deploy;
use crate::front_end::ingress::ingress_of;
use crate::front_end::{Desired, Owner};
use crate::stack::decide::desired::{Sources, with_details};
use crate::stack::decide::ending;
use crate::stack::decide::lookup::{CertificateSource, Lookup};
use crate::stack::decide::partition::Partition;
use crate::stack::error::SLOW_RETRY;
use crate::stack::record::Record;
use crate::stack::usage::Reading;
use crate::stack::{PassError, Stage};

impl Pass<'_> {
    pub(super) async fn serve(
        &mut self,
        partition: &Partition,
        live: Observed,
        hostname: Option<&str>,
        record: &mut Record,
    ) -> Result<(), PassError> {
        let (stacks, context, stack) = (self.stacks, self.context, self.stack);
        let lookup = Lookup::new(
            stack,
            context.aws.vpc_id(),
            context.inventory.facts(),
            &stacks.secrets,
            CertificateSource::Controller(self.certificates()),
            self.delay(),
        );
        let (settings, objects, inventory) = (&context.settings, &context.cluster, &context.inventory);
        let is_unedited = |id: &ObjectRef, generation: &mut Option<i64>| {
            partition
                .staying
                .iter()
                .any(|owner| owner.id == *id && owner.object.meta().generation == *generation)
        };
        self.memory.bad_stand_ins.retain(is_unedited);
        let bad_stand_ins = self.memory.bad_stand_ins.keys().cloned().collect();
        let mut sources = Sources { stack, settings, objects, inventory, partition, lookup, bad_stand_ins };
        let result = self.serve_from(&mut sources, live, hostname, record).await;
        if result.is_err()
            || self.memory.recheck.is_some()
            || sources.lookup.has_failure()
            || sources.lookup.expects_more()
        {
            self.wakeups.get_mut().extend(sources.lookup.into_wakeups());
        }
        result
    }

    async fn serve_from(
        &mut self,
        sources: &mut Sources<'_>,
        live: Observed,
        hostname: Option<&str>,
        record: &mut Record,
    ) -> Result<(), PassError> {
        let partition = sources.partition;
        // While an owner is no member, its dependents are not looked for, and have not left.
        if !self.stack.has_dependents() || partition.staying.iter().any(Owner::is_member) {
            let uids: BTreeSet<_> = partition.owners().map(Owner::uid).collect();
            record.retain(|uid| uids.contains(uid));
        }
        // With no rollout, an owner was deleted meanwhile. Its deletion queues the stack again.
        let Some(mut rollout) = self.roll_out(sources, live, record).await? else { return Ok(()) };
        if rollout.outcome.is_none() && rollout.desired.model.is_none() && partition.leaving.is_empty() {
            self.context.endpoints.announce(self.stack, Default::default());
        }
        self.results.verdicts = Some(rollout.desired.verdicts());
        rollout.desired.usage().into_iter().for_each(|usage| self.export_usage(usage, &partition.staying));
        report_failed_lookups(&mut rollout, sources, record).await;
        self.forget_what_is_unused(&rollout, &sources.lookup);
        self.claim_certificates(&rollout, &sources.lookup).await?;
        self.report_problems(&rollout.desired, partition, &rollout.blamed);
        self.schedule_retries(&rollout, partition, &sources.lookup);

        if ending::should_tear_down(&rollout.desired, partition, self.stack, &rollout.live) {
            return self.tear_down(&partition.leaving, rollout.live, hostname, record).await;
        }
        if let Rollout {
            desired: desired @ Desired { model: Some(model), .. }, outcome: Some(outcome), ..
        } = &rollout
        {
            self.report_outcome(outcome, |resource| desired.concerned(resource, &partition.staying));
            self.report_backends(&rollout, partition, &sources.lookup);
            self.publish(model, outcome, desired, partition).await?;
            self.release_backend_group_if_unused(outcome, desired).await?;
        }
        self.write_conditions(&rollout, partition).await?;
        let gone = self.owners_without_routes(&rollout, partition);
        if !gone.is_empty() {
            // Removing their finalizers queues this stack, and that pass retries the refused members.
            self.memory.refusals.reconsider();
        }
        self.release(&gone, &partition.staying, hostname, record).await
    }

    /// For a stack that is not built, so that a pause does not hide it from the gauges after a restart.
    pub(super) async fn export_live_usage(&self, owners: &[Owner], live: &Observed) {
        if self.stacks.usages.has(self.stack) || live.is_empty() {
            return;
        }
        if let Ok(live) = with_details(&self.context.inventory, self.stack, live).await {
            let model = preserve::model_of(self.stack, &live);
            self.export_usage(Usage::of(&model, &BTreeMap::new(), &BTreeMap::new()), owners);
        }
    }

    fn export_usage(&self, usage: Usage, owners: &[Owner]) {
        let ingresses = owners.iter().filter_map(ingress_of);
        let Sharing { rule_limit, most_albs, .. } = Sharing::of(self.stack, &self.context.cluster, ingresses);
        self.stacks.usages.set(self.stack, Some(Reading { usage, rule_limit, most_albs }));
    }

    /// Ends the watches of Secrets that no member names any more, and drops the refusals that no longer apply.
    fn forget_what_is_unused(&mut self, Rollout { desired, blamed, .. }: &Rollout, lookup: &Lookup) {
        self.stacks.secrets.keep_only(self.stack, &lookup.secrets());
        self.memory
            .refusals
            .keep_only(|member| blamed.contains_key(member) || desired.current.contains_key(member));
    }

    /// Schedules retries of the refused members, at growing intervals. A change in AWS can fix a refusal, and
    /// no watch would report it.
    fn schedule_retries(
        &mut self,
        Rollout { desired, blamed, .. }: &Rollout,
        partition: &Partition,
        lookup: &Lookup,
    ) {
        for member in blamed.keys() {
            self.look_again_in(self.memory.refusals.retry_in(member).unwrap_or(SLOW_RETRY));
        }
        let is_refused_by_builder = |owner: &Owner| {
            !desired.is_current(owner)
                && !partition.held.contains_key(&owner.id)
                && !desired.idle.contains(&owner.id)
                && !blamed.contains_key(&owner.id)
                && !desired.awaits_certificate(owner)
        };
        let (earlier, now) = (self.memory.recheck.take(), Instant::now());
        if !partition.staying.iter().any(is_refused_by_builder) {
            return;
        }
        if earlier.is_some_and(|recheck| recheck.due <= now) {
            self.context.inventory.facts().recheck(&lookup.queries());
        }
        let mut recheck = earlier.unwrap_or(Recheck { refused_since: now, due: now });
        if recheck.due <= now {
            recheck.due = now + retry_delay(recheck.refused_since);
        }
        self.look_again_in(recheck.due - now);
        self.memory.recheck = Some(recheck);
    }

    async fn release_backend_group_if_unused(
        &mut self,
        outcome: &deploy::Outcome,
        desired: &Desired,
    ) -> Result<(), PassError> {
        if !desired.uses_backend_group
            && outcome.is_done()
            && self.stacks.backend_group.remove_user(self.stack)
        {
            self.collect_backend_group().await?;
        }
        Ok(())
    }

    /// Returns the leaving owners whose routes are gone. The others are told what keeps their rules.
    fn owners_without_routes(
        &mut self,
        Rollout { outcome, live, .. }: &Rollout,
        partition: &Partition,
    ) -> Vec<Owner> {
        let is_routed = outcome.as_ref().map_or(live.is_empty(), |outcome| !outcome.has_old_routes);
        let held = outcome.as_ref().and_then(|outcome| Some((outcome.holds.first()?, &outcome.observed)));
        let mut gone = Vec::new();
        for owner in &partition.leaving {
            match held.filter(|(_, live)| has_routes(&owner.id, self.stack, live)) {
                Some((hold, _)) => {
                    let message = format!(
                        "waiting until its rules can go, which a change that is held prevents: {}",
                        hold.message
                    );
                    self.report.wait(&owner.object, &message);
                    self.report.mark(&owner.object, Mark::new(State::Held, "Waiting", message));
                }
                None if is_routed => gone.push(owner.clone()),
                None => match outcome.as_ref().map(|it| (it.failures.first(), it.waits.first())) {
                    Some((Some(failure), _)) if failure.error.needs_a_person() => {
                        self.report_blocker(owner, &failure.to_string());
                    }
                    Some((Some(failure), _)) => {
                        self.report.warn(&owner.object, Stage::Deploy.reason(), failure)
                    }
                    Some((None, Some(wait))) => self.report.wait(&owner.object, wait),
                    _ => {}
                },
            }
        }
        gone
    }
}

/// Corrects the reason for a refusal that rests on a cached answer whose look-up now fails. What the member
/// lacked may exist by now, so it is told about the failed look-up instead.
async fn report_failed_lookups(rollout: &mut Rollout, sources: &mut Sources<'_>, record: &Record) {
    let Rollout { desired, live, blamed, .. } = rollout;
    if desired.current.len() < sources.partition.staying.len() && sources.lookup.drop_unconfirmed() {
        let rebuilt = sources.desired(live, &mut record.clone(), blamed).await;
        let problems = rebuilt.into_iter().flat_map(|rebuilt| rebuilt.problems);
        desired.problems.extend(problems.filter(|(member, _)| !desired.current.contains_key(member)));
    }
}
