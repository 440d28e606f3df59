//! The drift scan. It slowly reads AWS again, and queues the stacks that were changed outside the controller.
//! It also has the bindings checked, and looks for orphans.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use albatross_aws::{CallPriority, SCAN_TIME_PER_CALL, count_calls};
use albatross_model::{ResourceKind, StackId};
use albatross_runtime::Key;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep_until};

use crate::meters::{ORPHANS, kind_label};
use crate::stack::{Finding, PassError, Stacks};
use crate::{Context, binding, front_end, orphans};

pub(crate) struct Scan {
    context: Context,
    stacks: Arc<Stacks>,
    bindings: binding::Controller,
    /// The earliest time at which the next step may start, given the calls that the last step made.
    next_step_at: Instant,
    /// Each process has an order of its own, so that frequent restarts do not leave the same subjects unchecked.
    order: RandomState,
    orphaned_since: BTreeMap<StackId, Instant>,
    /// Orphans were found while `--delete-orphans` is on. They may be the last users of the shared backend
    /// security group, so the scan tries to delete that group once they are gone.
    should_collect_backend_group: bool,
}

#[derive(Hash)]
enum Subject {
    Stack(StackId),
    Binding(Key),
}

impl Scan {
    pub fn new(context: Context, stacks: Arc<Stacks>, bindings: binding::Controller) -> Self {
        Self {
            context,
            stacks,
            bindings,
            next_step_at: Instant::now(),
            order: RandomState::new(),
            orphaned_since: BTreeMap::new(),
            should_collect_backend_group: false,
        }
    }

    /// Starts a round every `period`. If a round takes longer, the next one starts when it ends.
    pub async fn run(mut self, period: Duration) {
        // The inventory has just been loaded, so the first round can wait. Starting after half a period
        // leaves it the other half to finish in.
        let mut rounds = interval_at(Instant::now() + period / 2, period);
        rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            rounds.tick().await;
            CallPriority::Scan.scope(Box::pin(self.round())).await;
        }
    }

    async fn round(&mut self) {
        let (context, bindings) = (self.context.clone(), self.bindings.clone());
        let Context { inventory, cluster, .. } = &context;
        let owned = || front_end::stacks(context.view()).map(|(stack, _)| stack).collect::<BTreeSet<_>>();

        let listed = self.paced(inventory.refresh_account()).await;
        let is_listed = listed.is_some();
        self.report(listed.into_iter().flat_map(|listed| listed.changed));
        if let Some(certificates) = self.stacks.certificates.clone() {
            self.paced(certificates.scan()).await;
        }
        if is_listed && let Some(found) = self.paced(abandoned(&context)).await {
            self.follow_orphans(&found).await;
        }
        if self.paced(inventory.facts().refresh()).await.is_some_and(|facts| !facts.changed.is_empty()) {
            owned().into_iter().for_each(|stack| self.stacks.revisit(stack));
        }
        self.paced(bindings.check_backend_rules()).await;
        let keys = cluster.bindings.list().into_iter().map(|one| Subject::Binding(Key::of(&one.metadata)));
        let mut subjects: Vec<_> = owned().into_iter().map(Subject::Stack).chain(keys).collect();
        subjects.sort_by_cached_key(|subject| self.order.hash_one(subject));
        for subject in subjects {
            match subject {
                Subject::Stack(stack) => {
                    let read = self.paced(inventory.refresh_stack(&stack)).await;
                    self.report(read.into_iter().flat_map(|read| read.changed));
                }
                Subject::Binding(key) => _ = self.paced(bindings.check_targets(&key)).await,
            }
        }
    }

    fn report(&self, changed: impl Iterator<Item = StackId>) {
        changed.for_each(|stack| self.stacks.report(stack, Finding::Changed));
    }

    /// Runs one step when the budget allows it. A step that fails is logged and gives `None`.
    async fn paced<T, E: Display>(&mut self, step: impl Future<Output = Result<T, E>>) -> Option<T> {
        sleep_until(self.next_step_at).await;
        let (result, calls) = count_calls(step).await;
        self.next_step_at = Instant::now() + SCAN_TIME_PER_CALL * u32::try_from(calls).unwrap_or(u32::MAX);
        result.inspect_err(|error| tracing::warn!(%error, "the drift scan skips a step")).ok()
    }

    /// Logs new orphans and sets their gauge. With `--delete-orphans`, it queues each stack whose grace period is over.
    async fn follow_orphans(&mut self, found: &[orphans::Abandoned]) {
        for kind in [
            ResourceKind::LoadBalancer,
            ResourceKind::Rule,
            ResourceKind::TargetGroup,
            ResourceKind::SecurityGroup,
            ResourceKind::Certificate,
        ] {
            let count = found.iter().flat_map(|stack| &stack.orphans).filter(|one| one.kind == kind).count();
            ORPHANS.with([&kind_label(kind)]).set(count as i64);
        }
        let (settings, earlier) = (self.context.settings.clone(), std::mem::take(&mut self.orphaned_since));
        for abandoned in found {
            let since = earlier.get(&abandoned.stack).copied().unwrap_or_else(|| {
                for orphan in &abandoned.orphans {
                    tracing::warn!(stackID = %abandoned.stack, kind = %orphan.kind, id = orphan.id, why = abandoned.why(), "found an orphan");
                }
                Instant::now()
            });
            self.orphaned_since.insert(abandoned.stack.clone(), since);
            if settings.delete_orphans && since.elapsed() >= settings.orphan_grace_period {
                self.stacks.report(abandoned.stack.clone(), Finding::Abandoned);
            }
        }
        if !found.is_empty() {
            self.should_collect_backend_group = settings.delete_orphans;
        } else if self.should_collect_backend_group {
            let stacks = self.stacks.clone();
            self.should_collect_backend_group =
                self.paced(stacks.collect_backend_group()).await != Some(true);
        }
    }
}

/// Finds the abandoned stacks. The watches rule out most stacks first, so the API server is listed only if
/// some stack seems to have no owner.
async fn abandoned(context: &Context) -> Result<Vec<orphans::Abandoned>, PassError> {
    let mut stacks = orphans::candidates(&context.inventory).await?;
    stacks.retain(|stack| !front_end::of(stack).may_have_owner(stack, context.view()));
    orphans::among(&context.client, &context.inventory, stacks).await
}
