//! The drift scan: reads AWS again, slowly, to find what others have changed and what nobody owns.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use albatross_aws::{Priority, count_calls};
use albatross_model::{ResourceKind, StackId};
use albatross_runtime::Key;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep_until};

use crate::meters::{ORPHANS, kind_label};
use crate::stack::{Finding, Stacks, Trouble, roster};
use crate::{Context, binding, orphans};

/// The budget: two calls a second, on average.
const TIME_PER_CALL: Duration = Duration::from_millis(500);

pub(crate) struct Scan {
    context: Context,
    stacks: Arc<Stacks>,
    bindings: binding::Controller,
    /// When the calls made so far are paid for.
    paid_at: Instant,
    orphaned_since: BTreeMap<StackId, Instant>,
    /// There have been orphans, which may have been the last users of the backend group.
    owes_backend_group: bool,
}

impl Scan {
    pub fn new(context: Context, stacks: Arc<Stacks>, bindings: binding::Controller) -> Self {
        Self {
            context,
            stacks,
            bindings,
            paid_at: Instant::now(),
            orphaned_since: BTreeMap::new(),
            owes_backend_group: false,
        }
    }

    /// Starts a round every `period`, or when the last has ended if that is later.
    pub async fn run(mut self, period: Duration) {
        // The start has just read everything, so the first round need only end within one period.
        let mut rounds = interval_at(Instant::now() + period / 2, period);
        rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            rounds.tick().await;
            Priority::Scan.scope(Box::pin(self.round())).await;
        }
    }

    async fn round(&mut self) {
        let (context, bindings) = (self.context.clone(), self.bindings.clone());
        let Context { inventory, cluster, settings, .. } = &context;
        let owned = || roster::all_stacks(cluster, &cluster.services.list(), settings);

        let listed = self.paced(inventory.refresh_account()).await;
        let is_listed = listed.is_some();
        self.report(listed.into_iter().flat_map(|listed| listed.changed));
        if is_listed && let Some(found) = self.paced(abandoned(&context)).await {
            self.follow_orphans(&found).await;
        }
        if self.paced(inventory.facts().refresh()).await.is_some_and(|facts| !facts.changed.is_empty()) {
            owned().into_iter().for_each(|stack| self.stacks.revisit(stack));
        }
        for stack in owned() {
            let read = self.paced(inventory.refresh_stack(&stack)).await;
            self.report(read.into_iter().flat_map(|read| read.changed));
        }
        self.paced(bindings.check_backend_rules()).await;
        let keys: Vec<_> = cluster.bindings.list().iter().map(|one| Key::of(&one.metadata)).collect();
        for key in keys {
            self.paced(bindings.check_targets(&key)).await;
        }
    }

    fn report(&self, changed: impl Iterator<Item = StackId>) {
        changed.for_each(|stack| self.stacks.report(stack, Finding::Changed));
    }

    async fn paced<T, E: Display>(&mut self, step: impl Future<Output = Result<T, E>>) -> Option<T> {
        sleep_until(self.paid_at).await;
        let (result, calls) = count_calls(step).await;
        self.paid_at = Instant::now() + TIME_PER_CALL * u32::try_from(calls).unwrap_or(u32::MAX);
        result.inspect_err(|error| tracing::warn!(%error, "the drift scan skips a step")).ok()
    }

    async fn follow_orphans(&mut self, found: &[orphans::Abandoned]) {
        for kind in [
            ResourceKind::LoadBalancer,
            ResourceKind::Rule,
            ResourceKind::TargetGroup,
            ResourceKind::SecurityGroup,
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
            self.owes_backend_group = settings.delete_orphans;
        } else if self.owes_backend_group {
            let stacks = self.stacks.clone();
            self.owes_backend_group = self.paced(stacks.collect_backend_group()).await != Some(true);
        }
    }
}

/// The API server is asked only about stacks for which the watches show no owner.
async fn abandoned(context: &Context) -> Result<Vec<orphans::Abandoned>, Trouble> {
    let mut stacks = context.inventory.stacks().await?;
    stacks.retain(|stack| !orphans::may_have_owner(stack, &context.cluster, &context.settings));
    orphans::among(&context.client, &context.inventory, stacks).await
}
