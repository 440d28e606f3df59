//! The binding controller: targets, readiness gates and backend security group rules.
//!
//! The work on a binding is split into stages, each with a queue of its own, so that a slow or
//! failing one never holds up a registration. They meet in the binding's [`state::State`].
//!
//! ```text
//! watches ─► targets ─┬─► removal ───────────────────────────┐
//!                     ├─► gates ─────────────────────────────┼─► status, checkpoint, finalizer
//!                     └─► claims ─► ledger ─► backend groups ┘
//! ```

mod backend_groups;
mod claims;
mod cleanup;
mod drift;
mod forecast;
mod gates;
mod ledger;
mod record;
mod removal;
mod state;
mod status;
mod targets;
mod triggers;
mod watches;

use std::collections::{HashMap, HashSet};
use std::ops::Deref;
use std::sync::Arc;
use std::time::Instant;

use albatross_api::TargetGroupBinding;
use albatross_aws::binding::Backends;
use albatross_runtime::{Failure, Index, Key, Outcome, Priority, Queue, Recorder, metrics, reference};
use kube::Api;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use self::backend_groups::Job;
pub use self::forecast::{Forecast, forecast};
use self::ledger::Ledger;
use self::state::State;
pub use self::watches::Watches;
use crate::Context;

const NAME: &str = "targetGroupBinding";

/// Keeps every TargetGroupBinding true. Clones are handles on the same controller.
#[derive(Clone)]
pub struct Controller(Arc<Shared>);

/// What the stages share.
pub struct Shared {
    context: Context,
    watches: Watches,
    backends: Backends,
    events: Recorder,
    by_service: Index<Key, TargetGroupBinding>,
    by_target_group: Index<String, TargetGroupBinding>,
    states: Mutex<HashMap<Key, Arc<Mutex<State>>>>,
    ledger: Mutex<Ledger>,
    /// The bindings whose target groups are polled for health.
    polled: Mutex<HashSet<Key>>,
    /// When the gates of each recently deleted binding were opened.
    released: Mutex<HashMap<Key, Instant>>,
    queues: Queues,
}

struct Queues {
    targets: Queue<Key>,
    removal: Queue<Key>,
    gates: Queue<Key>,
    claims: Queue<Key>,
    groups: Queue<Job>,
    status: Queue<Key>,
}

impl Deref for Controller {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Controller {
    /// Does nothing until it is run.
    pub fn new(context: Context, watches: Watches) -> Self {
        let bindings = &context.cluster.bindings;
        Self(Arc::new(Shared {
            by_service: bindings.index(|binding| vec![service_of(binding)]),
            by_target_group: bindings.index(|binding| vec![binding.spec.target_group_arn.clone()]),
            backends: Backends::new(context.aws.clone()),
            events: Recorder::new(context.client.clone(), NAME),
            states: Mutex::default(),
            ledger: Mutex::default(),
            polled: Mutex::default(),
            released: Mutex::default(),
            queues: Queues {
                targets: Queue::new(NAME),
                removal: Queue::new("targetRemoval"),
                gates: Queue::new("readinessGate"),
                claims: Queue::new("backendRule"),
                groups: Queue::new("backendSecurityGroup"),
                status: Queue::new("targetGroupBindingStatus"),
            },
            context,
            watches,
        }))
    }

    /// Reconciles until cancelled. Only the leader may call this.
    pub async fn run(&self, cancel: CancellationToken) {
        let cluster = &self.context.cluster;
        let synced = async {
            tokio::join!(self.watches.synced(), cluster.services.synced(), cluster.bindings.synced())
        };
        if cancel.run_until_cancelled(synced).await.is_none() {
            return;
        }
        self.follow_changes();
        self.export_target_groups();
        let queues = &self.queues;
        tokio::join!(
            self.drive(&queues.targets, &cancel, |it, key, priority| async move {
                it.sync_targets(&key, priority).await
            }),
            self.drive(&queues.removal, &cancel, |it, key, _| async move { it.remove_targets(&key).await }),
            self.drive(&queues.gates, &cancel, |it, key, _| async move { it.sync_gates(&key).await }),
            self.drive(&queues.claims, &cancel, |it, key, _| async move { it.sync_claim(&key).await }),
            self.drive(&queues.groups, &cancel, |it, job, _| async move { it.run_job(&job).await }),
            self.drive(&queues.status, &cancel, |it, key, _| async move { it.report(&key).await }),
            cancel.run_until_cancelled(Box::pin(self.verify_after_start())),
        );
    }

    async fn drive<K, F>(
        &self,
        queue: &Queue<K>,
        cancel: &CancellationToken,
        stage: impl Fn(Self, K, Priority) -> F,
    ) where
        K: Clone + Eq + std::hash::Hash + std::fmt::Display + Send + Sync + 'static,
        F: Future<Output = Result<Outcome, Failure>> + Send + 'static,
    {
        let workers = self.context.settings.binding_workers;
        queue.run(workers, cancel.clone(), |key, priority| stage(self.clone(), key, priority)).await;
    }

    fn export_target_groups(&self) {
        let help = "The target group behind each bound Service";
        let info = metrics::gauges("aws_target_group_info", help, ["namespace", "service", "target_group"]);
        let bindings = self.context.cluster.bindings.clone();
        metrics::on_scrape(move || {
            info.clear();
            for binding in bindings.list() {
                let service = service_of(&binding);
                let group = binding.spec.target_group_arn.rsplit(':').next().unwrap_or_default();
                info.with([&service.namespace, &service.name, group]).set(1);
            }
        });
    }
}

impl Shared {
    /// A binding and its state, unless the state is of an earlier binding of that name, or missing.
    fn current(&self, key: &Key) -> Option<(Arc<TargetGroupBinding>, Arc<Mutex<State>>)> {
        let binding = self.context.cluster.bindings.get_key(key)?;
        let state = self.states.lock().get(key)?.clone();
        let belongs = state.lock().belongs_to(&binding);
        belongs.then_some((binding, state))
    }

    fn api<K: albatross_runtime::finalizer::Kind>(&self, key: &Key) -> Api<K> {
        Api::namespaced(self.context.client.clone(), &key.namespace)
    }

    fn warn(&self, binding: &TargetGroupBinding, reason: &str, message: impl Into<String>) {
        self.events.warning(&reference::<TargetGroupBinding>(&binding.metadata), reason, message);
    }
}

fn service_of(binding: &TargetGroupBinding) -> Key {
    Key::new(binding.metadata.namespace.clone().unwrap_or_default(), &binding.spec.service_ref.name)
}

fn is_deleting(binding: &TargetGroupBinding) -> bool {
    binding.metadata.deletion_timestamp.is_some()
}

/// The first few of a list that can be as long as a Service has Pods.
fn some_of<T: std::fmt::Display>(items: &[T], separator: &str) -> String {
    const SHOWN: usize = 5;
    let shown = itertools::join(items.iter().take(SHOWN), separator);
    match items.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} (and {more} more)"),
    }
}
