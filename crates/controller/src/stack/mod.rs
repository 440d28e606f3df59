//! The Ingress and Service reconcilers. They differ only in how owners are found and models built, so
//! they are one reconciler with two queues, keyed by stack.
//!
//! ```text
//! roster ─► divide ─┬─ some stay ─► desire ─► deploy ─► record, status, release those leaving
//!                   └─ none stay ─► deploy nothing ─► confirm ─► release all
//! ```

mod announce;
mod backend_group;
mod blame;
pub(crate) mod desire;
pub(crate) mod lookup;
pub(crate) mod owner;
mod pass;
pub(crate) mod recency;
pub(crate) mod record;
mod report;
pub(crate) mod roster;
pub(crate) mod secrets;
mod serve;
mod status;
pub(crate) mod teardown;
mod tell;
mod triggers;
mod trouble;

use std::collections::HashMap;
use std::sync::Arc;

use albatross_aws::{Priority as CallPriority, Urgency};
use albatross_model::StackId;
use albatross_runtime::{Failure, Outcome, Priority, Queue, Recorder};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use self::backend_group::BackendGroup;
use self::pass::{Memory, Pass};
use self::roster::Arrival;
use self::secrets::Secrets;
pub(crate) use self::trouble::Stage;
pub use self::trouble::Trouble;
use crate::Context;
use crate::deploy::Deployer;
use crate::meters::{HELD_STACKS, REFUSED_OBJECTS};

/// One of the two reconcilers, by upstream's name for it.
struct Lane {
    name: &'static str,
    queue: Queue<StackId>,
    recorder: Recorder,
}

impl Lane {
    fn new(name: &'static str, context: &Context) -> Self {
        // So that the gauges read 0, not nothing.
        REFUSED_OBJECTS.with([name]);
        HELD_STACKS.with([name]);
        Self { name, queue: Queue::new(name), recorder: Recorder::new(context.client.clone(), name) }
    }
}

/// What a scan has found out about a stack, for its next pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Finding {
    /// AWS differs from what was last seen.
    Changed,
    /// It has been an orphan for the whole grace period.
    Abandoned,
}

pub(crate) struct Stacks {
    context: Context,
    deployer: Deployer,
    ingresses: Lane,
    services: Lane,
    secrets: Secrets,
    backend_group: BackendGroup,
    /// A pass takes its stack's out, and puts it back.
    memories: Mutex<HashMap<StackId, Memory>>,
    /// Of the passes under way.
    urgencies: Mutex<HashMap<StackId, Urgency>>,
    findings: Mutex<HashMap<StackId, Finding>>,
    /// By UID, for each Ingress that is between stacks: its new one, and how it fares there.
    arrivals: Mutex<HashMap<String, (StackId, Arrival)>>,
}

impl Stacks {
    pub fn new(context: Context, deployer: Deployer) -> Arc<Self> {
        let (ingresses, services) = (Lane::new("ingress", &context), Lane::new("service", &context));
        Arc::new(Self {
            secrets: Secrets::new(context.client.clone(), Some(ingresses.queue.clone())),
            context,
            deployer,
            ingresses,
            services,
            backend_group: BackendGroup::default(),
            memories: Mutex::default(),
            urgencies: Mutex::default(),
            findings: Mutex::default(),
            arrivals: Mutex::default(),
        })
    }

    /// Reconciles until cancelled. The stores must be synced.
    pub async fn run(self: &Arc<Self>, cancel: CancellationToken) {
        triggers::subscribe(self);
        let reconcile = |stack, priority| self.clone().reconcile(stack, priority);
        let settings = &self.context.settings;
        tokio::join!(
            self.ingresses.queue.run(settings.ingress_workers, cancel.clone(), reconcile),
            self.services.queue.run(settings.service_workers, cancel, reconcile),
        );
    }

    async fn reconcile(self: Arc<Self>, stack: StackId, priority: Priority) -> Result<Outcome, Failure> {
        let urgency = Urgency::new(match priority {
            Priority::Fresh => CallPriority::Change,
            Priority::Low => CallPriority::Verify,
        });
        self.urgencies.lock().insert(stack.clone(), urgency.clone());
        let mut memory = self.memories.lock().remove(&stack).unwrap_or_default();
        let result = urgency.scope(Box::pin(Pass::new(&self, &stack, &mut memory).run())).await;
        self.urgencies.lock().remove(&stack);
        if memory.is_worth_keeping {
            self.memories.lock().insert(stack, memory);
        }
        result
    }

    fn lane(&self, stack: &StackId) -> &Lane {
        if matches!(stack, StackId::Service(_)) { &self.services } else { &self.ingresses }
    }

    /// Queues a stack for a change that somebody is waiting for.
    fn wake(&self, stack: StackId) {
        if let Some(running) = self.urgencies.lock().get(&stack) {
            running.raise(CallPriority::Change);
        }
        self.lane(&stack).queue.add(stack.clone());
    }

    /// Queues a stack behind all fresh changes.
    pub fn revisit(&self, stack: StackId) {
        self.lane(&stack).queue.add_low(stack.clone());
    }

    pub fn report(&self, stack: StackId, finding: Finding) {
        self.findings.lock().insert(stack.clone(), finding);
        self.revisit(stack);
    }

    /// Deletes the shared backend security group if nothing needs it.
    pub async fn collect_backend_group(&self) -> Result<bool, albatross_aws::Error> {
        self.backend_group.collect(&self.context, &self.deployer.binding_controller).await
    }
}
