//! The stack reconciler. It serves every front end, with a queue for each, keyed by stack.
//!
//! [`decide`] works out what a stack should be and is shared with the commands. [`pass`] acts on that.
//!
//! ```text
//! owners ─► partition ─┬─ some stay ─► desired ─► deploy ─► record, status, release those that leave
//!                      └─ none stay ─► ending ─► deploy ─► release all
//! ```

mod backend_group;
pub(crate) mod decide;
mod error;
mod groups;
mod pass;
pub(crate) mod record;
pub(crate) mod secrets;
mod triggers;
mod turnstile;
mod usage;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use albatross_aws::{CallPriority, Urgency};
use albatross_model::StackId;
use albatross_runtime::{Failure, Outcome, Priority, Queue, Recorder};
use futures::future::{BoxFuture, join_all};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use self::backend_group::BackendGroup;
use self::decide::partition::Arrival;
pub use self::error::PassError;
pub(crate) use self::error::Stage;
use self::groups::Groups;
use self::pass::{Mark, Memory, Pass};
use self::record::RecordSync;
use self::secrets::Secrets;
use self::turnstile::Turnstile;
use self::usage::Usages;
use crate::Context;
use crate::certificates::Certificates;
use crate::deploy::Deployer;
use crate::front_end::{self, FrontEnd};
use crate::meters::{HELD_STACKS, REFUSED_OBJECTS};

/// A future that ends when something that a pass was waiting for has finished or failed. The stack is then queued.
pub(crate) type Wakeup = BoxFuture<'static, ()>;

/// The queue and the event recorder of one front end.
struct Reconciler {
    front_end: &'static dyn FrontEnd,
    name: &'static str,
    queue: Queue<StackId>,
    recorder: Recorder,
}

impl Reconciler {
    fn new(front_end: &'static dyn FrontEnd, context: &Context) -> Self {
        let name = front_end.names().controller;
        // Touching the gauges makes them read 0. Otherwise they would be missing until the first refusal.
        REFUSED_OBJECTS.with([name]);
        HELD_STACKS.with([name]);
        Self {
            front_end,
            name,
            queue: Queue::new(name),
            recorder: Recorder::new(context.client.clone(), name),
        }
    }
}

/// One for each entry of [`front_end::ALL`], by name.
struct Reconcilers(BTreeMap<&'static str, Reconciler>);

impl Reconcilers {
    fn of(&self, stack: &StackId) -> &Reconciler {
        &self.0[front_end::of(stack).names().controller]
    }
}

/// What the drift scan has found out about a stack, for its next pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Finding {
    /// Someone has changed it in AWS.
    Changed,
    /// It has had no owner for the whole grace period.
    Abandoned,
}

pub(crate) struct Stacks {
    context: Context,
    deployer: Deployer,
    reconcilers: Arc<Reconcilers>,
    secrets: Secrets<StackId>,
    /// Unset if no certificate is managed.
    pub certificates: Option<Arc<Certificates>>,
    record_sync: RecordSync,
    backend_group: BackendGroup,
    groups: Groups,
    usages: Usages,
    turnstile: Turnstile,
    /// Each stack's state between passes. A pass takes its entry out, and puts it back when it ends.
    memories: Mutex<HashMap<StackId, Memory>>,
    /// The priority of each running pass's AWS calls. It is raised if the stack is edited during the pass.
    urgencies: Mutex<HashMap<StackId, Urgency>>,
    findings: Mutex<HashMap<StackId, Finding>>,
    /// For each member that is moving between stacks, by UID: its new stack, and whether that serves it yet.
    arrivals: Mutex<HashMap<String, (StackId, Arrival)>>,
    /// For each such member, by UID: what keeps it from leaving its old stack.
    departure_marks: Mutex<HashMap<String, Mark>>,
}

impl Stacks {
    pub fn new(context: Context, deployer: Deployer) -> Arc<Self> {
        let reconcilers = front_end::ALL.iter().map(|front_end| Reconciler::new(*front_end, &context));
        let reconcilers = Arc::new(Reconcilers(reconcilers.map(|one| (one.name, one)).collect()));
        let queues = reconcilers.clone();
        let queue = Arc::new(move |stack: &StackId| queues.of(stack).queue.add(stack.clone()));
        Arc::new(Self {
            certificates: Certificates::new(&context, queue.clone()),
            turnstile: Turnstile::new(queue.clone()),
            secrets: Secrets::new(context.client.clone(), queue),
            usages: Usages::export(&context, deployer.binding_controller.watches().clone()),
            groups: Groups::default(),
            context,
            deployer,
            reconcilers,
            record_sync: RecordSync::default(),
            backend_group: BackendGroup::default(),
            memories: Mutex::default(),
            urgencies: Mutex::default(),
            findings: Mutex::default(),
            arrivals: Mutex::default(),
            departure_marks: Mutex::default(),
        })
    }

    /// Reconciles until cancelled. Only the Pods may still be unlisted.
    pub async fn run(self: &Arc<Self>, cancel: CancellationToken) {
        triggers::subscribe(self);
        let reconcile = |stack, priority| self.clone().reconcile(stack, priority);
        let mut queues = Vec::new();
        for Reconciler { front_end, queue, .. } in self.reconcilers.0.values() {
            queues.push(queue.run(front_end.workers(&self.context.settings), cancel.clone(), reconcile));
        }
        let watches = self.deployer.binding_controller.watches();
        let certificates = self.certificates.iter().map(|one| Box::pin(one.run(watches, cancel.clone())));
        // The inventory must have its hints before the first pass.
        let start = cancel.run_until_cancelled(triggers::queue_all(self));
        tokio::join!(biased; start, join_all(queues), join_all(certificates));
    }

    async fn reconcile(self: Arc<Self>, stack: StackId, priority: Priority) -> Result<Outcome, Failure> {
        // A check waits for AWS behind all changes, so it must not keep a place from one.
        let owners = self.memories.lock().get(&stack).map_or(0, |memory| memory.owners);
        let is_large = priority == Priority::Fresh && owners >= turnstile::LARGE;
        let Some(_place) = self.turnstile.enter(&stack, is_large, Instant::now()) else {
            return Ok(Outcome::Postponed(turnstile::PATIENCE));
        };
        let urgency = Urgency::new(match priority {
            Priority::Fresh => CallPriority::Change,
            Priority::Low => CallPriority::Verify,
        });
        self.urgencies.lock().insert(stack.clone(), urgency.clone());
        let mut memory = self.memories.lock().remove(&stack).unwrap_or_default();
        let result = urgency.scope(Box::pin(Pass::new(&self, &stack, priority, &mut memory).run())).await;
        self.urgencies.lock().remove(&stack);
        if memory.is_worth_keeping {
            self.memories.lock().insert(stack, memory);
        }
        result
    }

    /// Queues a stack at high priority. If a pass is already running for it, that pass's AWS calls are raised too.
    fn wake(&self, stack: StackId) {
        if let Some(running) = self.urgencies.lock().get(&stack) {
            running.raise(CallPriority::Change);
        }
        self.reconcilers.of(&stack).queue.add(stack.clone());
    }

    /// Queues a stack at low priority, behind all fresh changes.
    pub fn revisit(&self, stack: StackId) {
        self.reconcilers.of(&stack).queue.add_low(stack.clone());
    }

    pub fn report(&self, stack: StackId, finding: Finding) {
        self.findings.lock().insert(stack.clone(), finding);
        self.revisit(stack);
    }

    /// Deletes the shared backend security group if nothing needs it. Returns false if that must be tried again.
    pub async fn collect_backend_group(&self) -> Result<bool, albatross_aws::Error> {
        self.backend_group.collect(&self.context, &self.deployer.binding_controller).await
    }
}
