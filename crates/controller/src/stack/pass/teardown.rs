//! Runs the pass for a stack that all owners have left: deletes or retains its resources, then removes the
//! finalizers. It also deletes orphans.

use std::collections::BTreeSet;
use std::time::Duration;

use albatross_aws::Confirmed;
use albatross_model::{Model, Observed};
use albatross_plan::HoldReason;
use albatross_plan::certificate::Claim;
use itertools::Itertools;

use super::Pass;
use crate::deploy::{Options, Outcome};
use crate::front_end::Owner;
use crate::orphans;
use crate::stack::decide::ending::{Ending, ending};
use crate::stack::record::Record;
use crate::stack::{Finding, PassError};

const CERTIFICATE_POLL: Duration = Duration::from_millis(500);
const INTERFACE_POLL: Duration = Duration::from_secs(2);
/// How often to check a deletion that protection blocks. No watch reports when someone turns protection off in AWS.
const PROTECTION_POLL: Duration = Duration::from_secs(15);

impl Pass<'_> {
    pub(super) async fn tear_down(
        &mut self,
        leaving: &[Owner],
        live: Observed,
        hostname: Option<&str>,
        record: &mut Record,
    ) -> Result<(), PassError> {
        self.stacks.secrets.keep_only(self.stack, &BTreeSet::new());
        self.stacks.usages.set(self.stack, None);
        leaving.iter().for_each(|owner| self.report_controls(owner));
        let ending = ending(leaving, self.stack, &live, &self.context.cluster);
        let is_over = match (&ending, ending.model(&self.context.inventory, self.stack, &live).await?) {
            (Ending::Retain, Some((model, options))) => self.retain(leaving, &model, options).await?,
            (Ending::Delete { .. }, Some((model, options))) => self.delete(leaving, &model, options).await?,
            (Ending::Emptied, Some((model, options))) => {
                let is_done = self.deploy_for(leaving, &model, options).await?.is_done();
                self.certificates()
                    .filter(|_| is_done)
                    .into_iter()
                    .for_each(|all| all.claim(self.stack, Some(Claim::nothing())));
                is_done
            }
            (Ending::Protected(protectors), _) => {
                self.report_protection(protectors);
                self.keep_certificates().await?;
                false
            }
            (_, None) => false,
        };
        if is_over {
            record.clear();
            self.memory.reading = None;
            self.release(leaving, &[], hostname, record).await?;
        }
        Ok(())
    }

    /// Tags the resources as retained. Returns true once that is done, so that the owners can be released.
    async fn retain(
        &mut self,
        leaving: &[Owner],
        model: &Model,
        options: Options,
    ) -> Result<bool, PassError> {
        let outcome = self.deploy_for(leaving, model, options).await?;
        if outcome.is_done() {
            tracing::info!(stackID = %self.stack, "retained the load balancer, whose owner has gone");
        }
        Ok(outcome.is_done())
    }

    /// Deletes the resources. Returns true once AWS has confirmed that nothing is left, so that the
    /// owners can be released.
    async fn delete(
        &mut self,
        leaving: &[Owner],
        nothing: &Model,
        options: Options,
    ) -> Result<bool, PassError> {
        // A deleted load balancer's network interfaces keep the backend group in use for a while. This stack counts as
        // a user until it is gone, so that other stacks do not try to delete the group and wait for those interfaces.
        self.stacks.backend_group.keep_for(self.stack);
        let outcome = self.deploy_for(leaving, nothing, options).await?;
        if outcome.holds.iter().any(|hold| hold.reason == HoldReason::DeletionProtection) {
            self.look_again_in(PROTECTION_POLL);
            self.keep_certificates().await?;
        }
        if !outcome.observed.is_empty() {
            return Ok(false);
        }
        if !self.certificates().is_none_or(|all| all.release(self.stack)) {
            let message =
                "waiting for up to two minutes until ACM no longer counts its certificate as in use";
            leaving.iter().for_each(|owner| self.report.wait(&owner.object, message));
            self.look_again_in(CERTIFICATE_POLL);
            return Ok(false);
        }

        let wait = match self.context.inventory.confirm(self.stack).await? {
            Confirmed::View(fresh) if fresh.is_empty() => {
                self.stacks.backend_group.remove_user(self.stack);
                let is_over = self.collect_backend_group().await?;
                let blocker = self.stacks.backend_group.blocker(self.context).await;
                leaving
                    .iter()
                    .cartesian_product(&blocker)
                    .for_each(|(owner, it)| self.report_blocker(owner, it));
                return Ok(is_over);
            }
            Confirmed::View(_) => Duration::ZERO,
            Confirmed::TooSoon(wait) => wait,
        };
        self.look_again_in(wait);
        Ok(false)
    }

    /// Deletes the backend group if nothing needs it. While interfaces still use it, this returns false and has
    /// the stack queued again.
    pub(super) async fn collect_backend_group(&mut self) -> Result<bool, PassError> {
        let is_over = self.stacks.collect_backend_group().await;
        if !matches!(is_over, Ok(true)) {
            self.stacks.backend_group.keep_for(self.stack);
            self.look_again_in(INTERFACE_POLL);
        }
        Ok(is_over?)
    }

    /// Handles a stack for which the watches show no owner. A watch can lag, so that alone deletes nothing.
    /// Orphans are deleted only if the drift scan found the stack abandoned for the whole grace period, and a
    /// fresh list from the API server agrees.
    pub(super) async fn without_owners(&mut self) -> Result<(), PassError> {
        self.stacks.secrets.keep_only(self.stack, &BTreeSet::new());
        self.stacks.usages.set(self.stack, None);
        self.certificates().into_iter().for_each(|all| all.forget(self.stack));
        // A pass that still saw a released owner counts as a user again, and another stack may have left the group to it.
        if self.stacks.backend_group.remove_user(self.stack) {
            self.collect_backend_group().await?;
        }
        if self.finding != Some(Finding::Abandoned) {
            return Ok(());
        }
        let (context, stacks) = (self.context, [self.stack.clone()].into());
        let Some(abandoned) = orphans::among(&context.client, &context.inventory, stacks).await?.pop() else {
            return Ok(());
        };
        let outcome = self
            .deploy_for(&[], &abandoned.remainder(), Options { consent: true, ..Options::for_live_model() })
            .await?;
        if outcome.retry_after.is_some() {
            self.stacks.findings.lock().insert(self.stack.clone(), Finding::Abandoned);
        } else if outcome.observed.load_balancers.is_empty() {
            self.certificates().into_iter().for_each(|all| all.claim(self.stack, Some(Claim::nothing())));
            let mut record = Record::default();
            record.clear();
            self.save(&mut record).await;
        }
        // The report is dropped: there is no owner to tell, and no later pass would reset the gauges.
        self.report = Default::default();
        Ok(())
    }

    async fn deploy_for(
        &mut self,
        owners: &[Owner],
        model: &Model,
        options: Options,
    ) -> Result<Outcome, PassError> {
        let outcome = self.deploy(model, &options, |_| owners.iter().collect()).await?;
        self.report_outcome(&outcome, |_| owners.iter().collect());
        Ok(outcome)
    }
}
