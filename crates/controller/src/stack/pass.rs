//! One pass over one stack: the steps that serving it and tearing it down share.

use std::collections::BTreeSet;
use std::time::Duration;

use albatross_build::ingress::ExistingListeners;
use albatross_model::facts::Query;
use albatross_model::{LOAD_BALANCER_ID, Model, ResourceKey, StackId};
use albatross_runtime::{Failure, Outcome, metrics};
use itertools::Itertools;
use tokio::time::Instant;

use super::blame::Refusals;
use super::owner::{Object, Owner, Standing};
use super::record::{Packed, Record, Shelf};
use super::report::{REMINDER, Report, Told};
use super::roster::{Division, Roster, Why};
use super::trouble::{CALM_PACE, apart_from_refusal};
use super::{Finding, Lane, Stacks, Stage, Trouble};
use crate::{Context, deploy};

/// What passes over a stack hand on. Losing it costs calls and repeats events, and nothing more.
#[derive(Default)]
pub(super) struct Memory {
    pub is_worth_keeping: bool,
    /// Unset until loaded.
    pub record: Option<Packed>,
    pub refusals: Refusals,
    /// Since when a member has been refused, when to try again, and the facts that it may be for want of.
    pub doubt: Option<(Instant, Instant, BTreeSet<Query>)>,
    /// The hash of the model that was last logged.
    pub logged: Option<u64>,
    /// The last pass left nothing to do for that model.
    pub was_settled: bool,
    /// The UIDs of the owners whose last event says that all is well.
    pub reconciled: BTreeSet<String>,
    told: Told,
}

pub(super) struct Pass<'a> {
    pub stacks: &'a Stacks,
    pub context: &'a Context,
    pub lane: &'a Lane,
    pub stack: &'a StackId,
    pub memory: &'a mut Memory,
    pub report: Report,
    pub finding: Option<Finding>,
    /// What failed without ending the pass.
    pub trouble: Option<Trouble>,
    again: Option<Duration>,
}

impl<'a> Pass<'a> {
    pub fn new(stacks: &'a Stacks, stack: &'a StackId, memory: &'a mut Memory) -> Self {
        Self {
            stacks,
            context: &stacks.context,
            lane: stacks.lane(stack),
            stack,
            memory,
            report: Report::default(),
            finding: stacks.findings.lock().remove(stack),
            trouble: None,
            again: None,
        }
    }

    pub async fn run(mut self) -> Result<Outcome, Failure> {
        let mut roster = Roster::of(self.stack, &self.context.cluster, &self.context.settings);
        let owners: Vec<Object> = roster.owners.iter().map(|owner| owner.object.clone()).collect();
        self.memory.is_worth_keeping = !owners.is_empty() || roster.outsider.is_some();
        if let Some((object, problem)) = roster.outsider.take() {
            let reason =
                if matches!(object, Object::Ingress(_)) { "FailedLoadGroupID" } else { "NotClaimed" };
            self.report.warn(&object, reason, problem);
        }

        if let Err(trouble) = self.act(roster).await {
            // The pass has not seen enough to take back what was said before.
            for object in &owners {
                self.lane.recorder.warning(&object.reference(), trouble.stage.reason(), &trouble.message);
            }
            self.memory.reconciled.clear();
            self.stacks.findings.lock().extend(self.finding.map(|finding| (self.stack.clone(), finding)));
            return Err(trouble.into());
        }
        if self.memory.told.update(std::mem::take(&mut self.report), &self.lane.recorder, self.lane.name) {
            self.look_again_in(REMINDER);
        }
        match self.trouble {
            Some(trouble) => Err(trouble.into()),
            None => Ok(self.again.map_or(Outcome::Done, Outcome::RequeueAfter)),
        }
    }

    async fn act(&mut self, roster: Roster) -> Result<(), Trouble> {
        if roster.owners.is_empty() {
            return self.without_owners().await;
        }
        if roster.is_paused() {
            self.report_pause(&roster);
            return Ok(());
        }
        self.choose_host();
        let live = self.stacks.deployer.observe(self.stack).await?;
        let hostname = live.load_balancers_with_id(self.stack, LOAD_BALANCER_ID).next();
        let hostname = hostname.map(|live| live.dns_name.to_lowercase());
        let division = roster.divide(self.stack, &self.context.settings, hostname.as_deref(), |owner, to| {
            let arrivals = self.stacks.arrivals.lock();
            arrivals.get(owner.uid()).filter(|(stack, _)| stack == to).map(|(_, arrival)| arrival.clone())
        });
        self.report_held(&division);

        let mut record = match self.memory.record.take().and_then(Packed::unpack) {
            Some(record) => record,
            None => self.shelf().load().await.map_err(|error| Trouble::cluster(Stage::Record, &error))?,
        };
        let result = if division.staying.is_empty() {
            self.tear_down(&division.leaving, live, hostname.as_deref(), &mut record).await
        } else {
            self.serve(&division, live, hostname.as_deref(), &mut record).await
        };
        self.memory.record = Packed::of(&record);
        result
    }

    /// For a guest stack. No watch tells of a listener that appears, or of a priority that is set free.
    fn choose_host(&self) {
        let Context { inventory, cluster, .. } = self.context;
        let choice = ExistingListeners::of(self.stack, cluster).map(|existing| existing.choice);
        if choice.is_some() && self.memory.doubt.as_ref().is_some_and(|(_, due, _)| *due <= Instant::now()) {
            inventory.invalidate(self.stack);
        }
        inventory.choose_host(self.stack, choice);
    }

    fn report_pause(&mut self, roster: &Roster) {
        let pausing =
            roster.owners.iter().filter(|owner| owner.controls.paused).map(|owner| &owner.name).join(", ");
        let message = format!(
            "Stack {} is paused, so no change or deletion reaches its load balancer, while targets keep \
             following the Pods. To resume, remove the annotation albatross/paused from {pausing}",
            self.stack
        );
        for owner in &roster.owners {
            self.report.warn(&owner.object, "Paused", &message);
            self.report_controls(owner);
        }
        self.memory.reconciled.clear();
    }

    /// For an owner that is not built, as a build reports these too.
    pub fn report_controls(&mut self, owner: &Owner) {
        for problem in &owner.controls.problems {
            self.report.warn(&owner.object, "DubiousSetting", problem);
        }
    }

    fn report_held(&mut self, division: &Division) {
        for owner in &division.staying {
            match (division.held.get(&owner.name), &owner.object) {
                (Some((Why::Undecidable, problem)), object) => {
                    let is_ingress = matches!(object, Object::Ingress(_));
                    self.report.count_as_refused(object);
                    self.report.warn(
                        object,
                        if is_ingress { "FailedLoadGroupID" } else { "FailedBuildModel" },
                        problem,
                    );
                }
                (Some((Why::NeedsConsent, problem)), object) => {
                    self.report.held = true;
                    self.report.warn(object, "ConsentNeeded", problem);
                }
                (Some((Why::Moving, _)) | None, _) => continue,
            }
            self.report_controls(owner);
        }
    }

    /// Deploys, and comes back for whatever it waits for. A disruptive step is taken once the owners
    /// that it `concerns` have an event about it. The rest of the outcome is the caller's to report.
    pub async fn deploy<'o>(
        &mut self,
        model: &Model,
        options: deploy::Options,
        concerns: impl Fn(Option<&ResourceKey>) -> Vec<&'o Owner>,
    ) -> Result<deploy::Outcome, Trouble> {
        let _timer = metrics::stage(self.lane.name, "deploy_model");
        let mut outcome = self.stacks.deployer.deploy(model, options).await?;
        while outcome.notices.iter().any(|notice| notice.disruptive) {
            for notice in outcome.notices.iter().filter(|notice| notice.disruptive) {
                let message = format!("{}: {}", notice.resource, notice.message);
                tracing::warn!(stackID = %self.stack, reason = "Notice", "{message}");
                for owner in concerns(Some(&notice.resource)) {
                    self.lane.recorder.warning(&owner.object.reference(), "Notice", &message);
                }
            }
            self.lane.recorder.flush().await;
            let written = outcome.written;
            outcome = self.stacks.deployer.deploy(model, options).await?;
            outcome.written.extend(written);
        }
        outcome.retry_after.into_iter().for_each(|delay| self.look_again_in(delay));
        if !outcome.waits.is_empty() {
            tracing::debug!(stackID = %self.stack, "{}", outcome.waits.iter().join(", "));
        }
        Ok(outcome)
    }

    /// Tells of a deploy's holds, notices and failures, each to the owners that `concerns` picks for
    /// its resource.
    pub fn report_outcome<'o>(
        &mut self,
        outcome: &deploy::Outcome,
        concerns: impl Fn(Option<&ResourceKey>) -> Vec<&'o Owner>,
    ) {
        let holds = outcome.holds.iter().map(|hold| {
            let reason = match hold.reason {
                albatross_plan::HoldReason::NeedsConsent => "ConsentNeeded",
                albatross_plan::HoldReason::DeletionProtection => "DeletionProtected",
                albatross_plan::HoldReason::RuleQuota => "RuleQuotaFull",
            };
            (Some(&hold.resource), reason, hold.message.clone())
        });
        let notices = (outcome.notices.iter()).map(|notice| {
            (Some(&notice.resource), "Notice", format!("{}: {}", notice.resource, notice.message))
        });
        let failures = (outcome.failures.iter())
            .map(|failure| (failure.resource.as_ref(), Stage::Deploy.reason(), failure.to_string()));
        for (resource, reason, message) in holds.chain(notices).chain(failures) {
            concerns(resource)
                .into_iter()
                .for_each(|owner| self.report.warn(&owner.object, reason, &message));
        }
        for wait in outcome.waits.iter().filter(|wait| outcome.pending.contains(&wait.resource)) {
            concerns(Some(&wait.resource))
                .into_iter()
                .for_each(|owner| self.report.wait(&owner.object, wait));
        }
        self.report.held |= !outcome.holds.is_empty();

        let (lasting, passing): (Vec<_>, Vec<_>) =
            outcome.failures.iter().partition(|one| one.error.needs_a_person());
        let refused = lasting.iter().flat_map(|failure| concerns(failure.resource.as_ref()));
        refused.for_each(|owner| self.report.count_as_refused(&owner.object));
        if !outcome.failures.is_empty() {
            let message = outcome.failures.iter().join("; ");
            self.trouble =
                Some(Trouble { stage: Stage::Deploy, message, needs_a_person: passing.is_empty() });
        }
    }

    /// Lets owners go whose resources are gone. `hostname` is the stack's, as it was.
    pub async fn release(
        &mut self,
        leaving: &[Owner],
        hostname: Option<&str>,
        record: &mut Record,
    ) -> Result<(), Trouble> {
        record.retain(|uid| leaving.iter().all(|owner| owner.uid() != uid));
        self.save(record).await?;
        let client = &self.context.client;
        for owner in leaving {
            let is_not_ours = matches!(owner.standing, Standing::Moved { to: None });
            // Another controller may have written an address since. With the load balancer gone there is
            // only its domain to go by, which an object that held our finalizer got from us.
            let is_ours = |shown: &str| hostname.map_or(shown.contains(".elb."), |ours| ours == shown);
            if is_not_ours && owner.object.hostname().is_some_and(is_ours) {
                let cleared = owner.object.set_addresses(client, serde_json::Value::Null).await;
                if !self.was_written(owner, Stage::Status, cleared)? {
                    continue;
                }
            }
            let removed = owner.object.remove_finalizer(client, self.stack).await;
            self.was_written(owner, Stage::RemoveFinalizer, removed)?;
            self.memory.reconciled.remove(owner.uid());
            if is_not_ours || owner.object.is_deleting() {
                self.stacks.arrivals.lock().remove(owner.uid());
            }
        }
        Ok(())
    }

    /// A write to an owner that the API server refuses is told to that owner alone, and tried again later.
    pub fn was_written(
        &mut self,
        owner: &Owner,
        stage: Stage,
        result: kube::Result<()>,
    ) -> Result<bool, Trouble> {
        let Err(refusal) = apart_from_refusal(stage, result)? else { return Ok(true) };
        self.report.warn(&owner.object, stage.reason(), refusal);
        self.look_again_in(CALM_PACE);
        Ok(false)
    }

    pub async fn save(&self, record: &mut Record) -> Result<(), Trouble> {
        self.shelf().save(record).await.map_err(|error| Trouble::cluster(Stage::Record, &error))
    }

    pub fn shelf(&self) -> Shelf<'a> {
        Shelf::new(&self.context.client, &self.context.settings, self.stack)
    }

    pub fn look_again_in(&mut self, delay: Duration) {
        self.again = Some(self.again.map_or(delay, |earlier| earlier.min(delay)));
    }
}
