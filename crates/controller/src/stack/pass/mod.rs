//! Runs one pass over one stack: finds its owners, deploys or tears it down, and reports the result.
//!
//! | File | Job |
//! |---|---|
//! | [`serve`], [`rollout`], [`blame`] | A stack in which some owners stay |
//! | [`teardown`] | A stack that all owners have left |
//! | [`finalizers`] | Writes the owners' finalizers |
//! | [`claims`] | Tells the certificate controller what the stack needs |
//! | [`status`], [`takeover`], [`conditions`] | Write their addresses, and a Gateway's conditions |
//! | [`moves`] | Paces the move of hosts between two ALBs of a group |
//! | [`backends`] | Reports their dead backends |
//! | [`mark`], [`states`] | Work out the state of each, and show it |
//! | [`events`], [`report`] | Compose their events, and send those that are new |
//! | [`record`] | Reads and writes the record |

mod backends;
mod blame;
mod claims;
mod conditions;
mod events;
mod finalizers;
mod mark;
mod moves;
mod record;
mod report;
mod rollout;
mod serve;
mod states;
mod status;
mod takeover;
mod teardown;

use std::collections::BTreeSet;
use std::time::Duration;

use albatross_api::status::State;
use albatross_model::{Model, Observed, ResourceKey, StackId};
use albatross_runtime::{Failure, Outcome, Priority, blocking, metrics};
use albatross_translate::Objects;
use albatross_translate::ingress::overflow::Verdicts;
use itertools::Itertools;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use self::blame::Refusals;
pub(super) use self::mark::Mark;
use self::report::{Report, SentEvents};
use super::decide::applied;
use super::decide::lookup::Delay;
use super::decide::partition::{Partition, partition};
use super::decide::placement;
use super::decide::unwatched::watched_part;
use super::groups::Results;
use super::record::{Packed, Reading, Record};
use super::{Finding, PassError, Reconciler, Stacks, Wakeup};
use crate::front_end::{FrontEnd, Object, Owner, address};
use crate::{Context, deploy};

/// How long a change waits for slow look-ups, before it goes on without the members that asked for them.
const LONGEST_DEFERRAL: Duration = Duration::from_secs(8);
/// The same limit for a low-priority pass, such as the check after a start. It is longer because look-ups
/// then queue behind AWS's rate limits, and no edit is waiting.
const LONGEST_IDLE_DEFERRAL: Duration = Duration::from_secs(120);

/// The state that one pass over a stack keeps for the next. A restart loses it, which costs extra calls,
/// repeated events, and any part of the record that was not stored yet.
#[derive(Default)]
pub(super) struct Memory {
    pub is_worth_keeping: bool,
    /// How many the last pass found.
    pub owners: usize,
    record: Option<Packed>,
    /// The read of the stored record, until that has finished.
    reading: Option<Reading>,
    /// When passes began to end early to wait for something, such as a look-up. Any other ending clears it.
    deferred_since: Option<Instant>,
    /// A task that queues the stack when one of the last pass's wakeups ends.
    listener: Option<AbortOnDropHandle<()>>,
    /// Since when each deploy has had a failure.
    failing_since: Option<Instant>,
    refusals: Refusals,
    /// The members of which AWS has refused a stand-in, with the generation that it was made from.
    bad_stand_ins: std::collections::BTreeMap<albatross_translate::ObjectRef, Option<i64>>,
    /// Set while the builder refuses some member.
    recheck: Option<Recheck>,
    /// The hash of the model that was last logged.
    logged: Option<u64>,
    /// Set by a leader's first deploy, and kept until one finishes. See [`deploy::Options`].
    doubts_rule_tags: bool,
    /// The UID and the text of each notice that has been given, so that none is given twice.
    notified: BTreeSet<(String, String)>,
    /// When to ask next whether a load balancer has been provisioned.
    provisioning_check: Option<Instant>,
    /// The last pass found the routes in place for the model that was last logged.
    was_settled: bool,
    /// The UIDs of the owners that have had a success event for their current version.
    reconciled: BTreeSet<String>,
    sent_events: SentEvents,
    shown: states::Shown,
    takeovers: takeover::Takeovers,
    moves: moves::Moves,
    status_patches: crate::writes::GuardedPatches,
}

/// When to repeat the look-ups of members that the builder refused. They need polling, since no watch reports
/// a new certificate or subnet tag.
#[derive(Clone, Copy)]
struct Recheck {
    refused_since: Instant,
    due: Instant,
}

pub(super) struct Pass<'a> {
    stacks: &'a Stacks,
    context: &'a Context,
    front_end: &'static dyn FrontEnd,
    reconciler: &'a Reconciler,
    stack: &'a StackId,
    memory: &'a mut Memory,
    report: Report,
    finding: Option<Finding>,
    /// A failure that did not end the pass.
    error: Option<PassError>,
    /// The mutex is only there to make `Pass` `Sync`.
    wakeups: Mutex<Vec<Wakeup>>,
    priority: Priority,
    again: Option<Duration>,
    /// A build has told the certificate controller what the stack needs.
    has_claimed: bool,
    results: Results,
}

impl<'a> Pass<'a> {
    pub fn new(stacks: &'a Stacks, stack: &'a StackId, priority: Priority, memory: &'a mut Memory) -> Self {
        let reconciler = stacks.reconcilers.of(stack);
        Self {
            stacks,
            context: &stacks.context,
            front_end: reconciler.front_end,
            reconciler,
            stack,
            memory,
            report: Report::default(),
            finding: stacks.findings.lock().remove(stack),
            error: None,
            wakeups: Mutex::default(),
            priority,
            again: None,
            has_claimed: false,
            results: Results::default(),
        }
    }

    pub async fn run(mut self) -> Result<Outcome, Failure> {
        let turn = self.stacks.begin_turn(self.stack).await.map_err(PassError::from);
        let owners = blocking(|| self.front_end.owners(self.stack, self.context.view()));
        let objects: Vec<Object> = owners.all.iter().map(|owner| owner.object.clone()).collect();
        self.memory.owners = objects.len();
        self.memory.is_worth_keeping = !objects.is_empty() || owners.outsider.is_some();
        if let Some((object, problem)) = &owners.outsider {
            let reason = self.front_end.names().outsider_reason;
            self.report.warn_as(State::Refused, object, reason, problem);
        }

        let (acted, turn) = match turn {
            Ok(turn) => (self.act(owners.all.clone(), owners.are_pending).await, turn),
            Err(error) => (Err(error), None),
        };
        let result = match acted {
            Ok(()) => {
                self.error = self.show_states(&owners).await.err().or(self.error.take());
                Ok(())
            }
            Err(error) if error.is_deferral => Err(error),
            Err(error) => {
                // The pass is tried again whether or not that is written.
                _ = self.show_failure(&owners.all, &error).await;
                Err(error)
            }
        };
        if let Some(turn) = turn {
            self.stacks.end_turn(self.stack, turn, std::mem::take(&mut self.results)).await;
        }
        self.listen_for_wakeups();
        let deferred_since = self.memory.deferred_since.take();
        match result {
            Ok(()) => self.conclude(),
            Err(error) => self.abort(error, &objects, deferred_since),
        }
    }

    async fn act(&mut self, owners: Vec<Owner>, are_pending: bool) -> Result<(), PassError> {
        if owners.is_empty() {
            let deployer = &self.stacks.deployer;
            if deployer.has_bindings(self.stack)
                && self.restore_finalizers(&[], &deployer.observe(self.stack).await?).await?
            {
                return Ok(());
            }
            return if are_pending { Ok(()) } else { self.without_owners().await };
        }
        // A sole owner's pause always counts, so it is honoured before AWS or the record is read.
        if !self.stack.is_shared() && self.report_pause(&owners) {
            self.context.endpoints.announce(self.stack, Default::default());
            return self.keep_certificates().await;
        }
        self.choose_existing_alb();
        let live = self.stacks.deployer.observe(self.stack).await?;
        if self.restore_finalizers(&owners, &live).await? {
            return Err(PassError::deferral());
        }
        let mut record = self.load_record(&owners, &live).await?;
        let placed = self.context.cluster.roster(self.stack).map(|_| owners.clone());
        let result = self.act_on(owners, live, &mut record).await;
        self.results.served = placed.map(|owners| placement::served(&owners, &record));
        self.keep_in_memory(&record);
        result
    }

    async fn act_on(
        &mut self,
        mut owners: Vec<Owner>,
        live: Observed,
        record: &mut Record,
    ) -> Result<(), PassError> {
        let kept_out = blocking(|| {
            applied::mark_applied(&mut owners, self.stack, &live, record);
            applied::remove_kept_out(&mut owners, (self.stack, self.context.view()), &live, record)
        });
        self.report_kept_out(&kept_out);
        if owners.is_empty() {
            self.results.verdicts = Some(Verdicts::default());
            return self.without_owners().await;
        }
        if self.report_pause(&owners) {
            self.results.is_paused = true;
            self.context.endpoints.announce(self.stack, Default::default());
            self.export_live_usage(&owners, &live).await;
            return self.keep_certificates().await;
        }
        let hostname = address::hostname(self.stack, &live);
        self.memory
            .takeovers
            .own_hostnames
            .extend(live.load_balancers.iter().map(|it| it.dns_name.to_lowercase()));
        let partition = self.partition(owners, hostname.as_deref());
        self.confirm_last_holders(&partition).await?;
        self.report_held(&partition);
        if partition.staying.is_empty() && watched_part(&self.context.settings, self.stack).is_none() {
            self.tear_down(&partition.leaving, live, hostname.as_deref(), record).await
        } else {
            self.serve(&partition, live, hostname.as_deref(), record).await
        }
    }

    fn partition(&self, owners: Vec<Owner>, hostname: Option<&str>) -> Partition {
        partition(owners, self.stack, &self.context.settings, hostname, |owner, to| {
            let arrivals = self.stacks.arrivals.lock();
            arrivals.get(owner.uid()).filter(|(stack, _)| stack == to).map(|(_, arrival)| arrival.clone())
        })
    }

    /// Ends a pass that ran to completion: sends its new events, and tells the queue when to run the stack again.
    fn conclude(mut self) -> Result<Outcome, Failure> {
        let (report, Reconciler { recorder, name, .. }) = (std::mem::take(&mut self.report), self.reconciler);
        if let Some(delay) = self.memory.sent_events.update(report, recorder, name) {
            self.look_again_in(delay);
        }
        match self.error {
            Some(error) => Err(error.into()),
            None => Ok(self.again.map_or(Outcome::Done, Outcome::RequeueAfter)),
        }
    }

    /// Ends a pass that stopped early. Its report is incomplete and is dropped, so earlier warnings and gauges stand.
    fn abort(
        self,
        error: PassError,
        owners: &[Object],
        deferred_since: Option<Instant>,
    ) -> Result<Outcome, Failure> {
        self.stacks.findings.lock().extend(self.finding.map(|finding| (self.stack.clone(), finding)));
        if error.is_deferral {
            let waited =
                self.memory.deferred_since.insert(deferred_since.unwrap_or_else(Instant::now)).elapsed();
            let left = self.longest_deferral().saturating_sub(waited);
            return Ok(Outcome::RequeueAfter(left.max(Duration::from_secs(1))));
        }
        for object in owners {
            self.reconciler.recorder.warning(&object.reference(), error.stage.reason(), &error.message);
        }
        self.memory.reconciled.clear();
        Err(error.into())
    }

    fn listen_for_wakeups(&mut self) {
        let wakeups = std::mem::take(self.wakeups.get_mut());
        let (queue, stack, priority) = (self.reconciler.queue.clone(), self.stack.clone(), self.priority);
        self.memory.listener = (!wakeups.is_empty()).then(|| {
            AbortOnDropHandle::new(tokio::spawn(async move {
                futures::future::select_all(wakeups).await;
                if priority == Priority::Fresh { queue.add(stack) } else { queue.add_low(stack) }
            }))
        });
    }

    fn longest_deferral(&self) -> Duration {
        if self.priority == Priority::Fresh { LONGEST_DEFERRAL } else { LONGEST_IDLE_DEFERRAL }
    }

    /// What this pass does about a look-up that has no answer yet.
    fn delay(&self) -> Delay {
        let is_spent =
            self.memory.deferred_since.is_some_and(|since| since.elapsed() >= self.longest_deferral());
        if is_spent { Delay::RefuseAskers } else { Delay::EndThePass }
    }

    /// Tells the inventory which existing ALB the stack uses, if any. No watch reports when that ALB gets a
    /// listener or a free priority, so it is read again whenever a refused member is due another try.
    fn choose_existing_alb(&self) {
        let choice = self.front_end.existing_alb(self.stack, self.context.view());
        if choice.is_some() && self.memory.recheck.is_some_and(|recheck| recheck.due <= Instant::now()) {
            self.context.inventory.invalidate(self.stack);
        }
        self.context.inventory.choose_existing_alb(self.stack, choice);
    }

    /// Deploys a model, and has the stack queued again for whatever the deploy waits for.
    ///
    /// A step that can lose requests is taken only after the owners that `concerned` picks have their Warning.
    /// The caller reports the rest of the outcome.
    async fn deploy<'o>(
        &mut self,
        model: &Model,
        options: &deploy::Options,
        concerned: impl Fn(Option<&ResourceKey>) -> Vec<&'o Owner>,
    ) -> Result<deploy::Outcome, PassError> {
        let _timer = metrics::stage(self.reconciler.name, "deploy_model");
        let mut outcome = self.stacks.deployer.deploy(model, options).await?;
        while outcome.notices.iter().any(|notice| notice.disruptive) {
            self.forewarn(&outcome, &concerned);
            self.reconciler.recorder.flush().await;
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

    fn look_again_in(&mut self, delay: Duration) {
        self.again = Some(self.again.map_or(delay, |earlier| earlier.min(delay)));
    }
}
