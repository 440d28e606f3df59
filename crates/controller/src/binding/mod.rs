//! The binding controller: keeps each TargetGroupBinding's targets, readiness gates and backend rules up to
//! date. A backend rule is a security group rule that lets a load balancer reach its targets.
//!
//! The work is split into stages, each with its own queue, so that a slow or failing stage never delays a
//! registration. A pass is one run of a stage for one key. The stages share the binding's [`state::State`].
//!
//! ```text
//! watches ─► targets ─┬─► removal ───────────────────────────┐
//!                     ├─► gates ─────────────────────────────┼─► status, checkpoint, finalizer
//!                     ├─► diagnosis ─────────────────────────┤
//!                     └─► claims ─► ledger ─► backend groups ┘
//!                                     └─◄─► rule record
//! ```

mod assumption;
mod backend_groups;
mod claims;
mod cleanup;
mod departures;
mod diagnosis;
mod draining;
mod drift;
mod forecast;
mod full_group;
mod gate_waits;
mod gates;
mod group_pass;
mod handover;
mod hints;
mod ledger;
mod liveness;
mod owned_targets;
mod ownership;
mod pace;
mod problem;
mod refusals;
mod removal;
mod rule_record;
mod start;
mod state;
mod status;
mod targets;
mod triggers;
mod ungated;
mod watches;
mod workloads;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Deref;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use albatross_api::{BINDING_FINALIZER, TargetGroupBinding};
use albatross_aws::binding::Backends;
use albatross_model::StackId;
use albatross_plan::binding::Target;
use albatross_runtime::{Failure, Index, Key, Outcome, Priority, Queue, Recorder, metrics, reference};
use futures::FutureExt;
use futures::future::BoxFuture;
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use self::backend_groups::Job;
pub use self::forecast::{Forecast, forecast};
use self::ledger::Ledger;
use self::rule_record::{RuleRecord, RuleStore};
use self::state::State;
pub use self::watches::Watches;
use crate::{Context, side_by_side, some_of};

pub(crate) use self::claims::FAILED as NO_BACKEND_RULE;
pub(crate) use self::liveness::{Liveness, Routing};
pub(crate) use self::targets::LEFT_OUT;

const NAME: &str = "targetGroupBinding";

/// Reconciles every TargetGroupBinding. Clones are handles on the same controller.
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
    rule_record: RuleRecord,
    /// When this controller was created, which is after this replica became the leader.
    started: Instant,
    /// The bindings whose target groups are polled for health because a readiness gate is closed.
    polled: Mutex<HashSet<Key>>,
    /// The bindings that keep unwanted targets registered for now. They are queued when a Pod in their
    /// namespace stops, because their EndpointSlices may no longer list that Pod.
    holding: Mutex<HashSet<Key>>,
    /// The bindings that have more targets than AWS has room for.
    at_target_quota: Mutex<HashSet<Key>>,
    /// When the gates of each recently deleted binding were opened.
    released: Mutex<HashMap<Key, Instant>>,
    /// By target group ARN, the targets that a deleted binding recently deregistered, and when.
    vacated: Mutex<HashMap<String, (Vec<Target>, Instant)>>,
    /// What the stacks have said of their bindings.
    routings: Mutex<HashMap<Key, Routing>>,
    liveness_listener: OnceLock<Box<dyn Fn(StackId) + Send + Sync>>,
    hinted: hints::Hinted,
    queues: Queues,
}

struct Queues {
    targets: Queue<Key>,
    removal: Queue<Key>,
    gates: Queue<Key>,
    diagnosis: Queue<Key>,
    claims: Queue<Key>,
    groups: Queue<Job>,
    pages: Queue<u32>,
    status: Queue<Key>,
}

impl Deref for Controller {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Controller {
    /// Creates the controller. It does nothing until [`Self::run`] is called.
    pub fn new(context: Context, watches: Watches) -> Self {
        let bindings = &context.cluster.bindings;
        Self(Arc::new(Shared {
            by_service: bindings.index(|binding| vec![service_of(binding)]),
            by_target_group: bindings.index(|binding| vec![binding.spec.target_group_arn.clone()]),
            backends: Backends::new(context.aws.clone()),
            events: Recorder::new(context.client.clone(), NAME),
            states: Mutex::default(),
            ledger: Mutex::new(Ledger::new(context.settings.clone())),
            rule_record: RuleRecord::new(RuleStore::new(&context.client, &context.settings)),
            started: Instant::now(),
            polled: Mutex::default(),
            holding: Mutex::default(),
            at_target_quota: Mutex::default(),
            released: Mutex::default(),
            vacated: Mutex::default(),
            routings: Mutex::default(),
            hinted: Arc::default(),
            liveness_listener: OnceLock::new(),
            queues: Queues {
                targets: Queue::new(NAME),
                removal: Queue::new("targetRemoval"),
                gates: Queue::new("readinessGate"),
                diagnosis: Queue::new("backendDiagnosis"),
                claims: Queue::new("backendRule"),
                groups: Queue::new("backendSecurityGroup"),
                pages: Queue::new("backendRuleRecord"),
                status: Queue::new("targetGroupBindingStatus"),
            },
            context,
            watches,
        }))
    }

    /// Reconciles until cancelled. Only the leader may call this, and only the Pods may still be unlisted.
    pub async fn run(&self, cancel: CancellationToken) {
        let cluster = &self.context.cluster;
        self.follow_changes();
        self.ledger.lock().begin(&cluster.bindings.list());
        self.export_target_groups();
        let queues = &self.queues;
        side_by_side([
            self.drive(&queues.targets, &cancel, |it, key, priority| async move {
                it.sync_targets(&key, priority).await
            }),
            self.drive(&queues.removal, &cancel, |it, key, _| async move { it.remove_targets(&key).await }),
            self.drive(&queues.gates, &cancel, |it, key, _| async move { it.sync_gates(&key).await }),
            self.drive(&queues.diagnosis, &cancel, |it, key, _| async move { it.diagnose(&key).await }),
            self.drive(&queues.claims, &cancel, |it, key, _| async move { it.sync_claim(&key).await }),
            self.drive(&queues.groups, &cancel, |it, job, _| async move { it.run_job(&job).await }),
            self.drive(&queues.pages, &cancel, |it, page, _| async move { it.sync_page(page).await }),
            self.drive(&queues.status, &cancel, |it, key, _| async move { it.report(&key).await }),
            cancel.run_until_cancelled(self.load_rule_record()).map(drop).boxed(),
            cancel.run_until_cancelled(self.start()).map(drop).boxed(),
        ])
        .await;
    }

    /// The IDs and ports of the binding's wanted targets, without Pods that the Service's selector no longer matches
    /// but its EndpointSlices still list. `None` if the endpoints cannot be chosen or a watch is down.
    pub fn current_targets(&self, binding: &TargetGroupBinding) -> Option<BTreeSet<(String, u16)>> {
        let service = self.context.cluster.services.get_key(&service_of(binding))?;
        let selector = service.spec.as_ref()?.selector.as_ref();
        let (endpoints, None) = self.choose(binding, &binding.spec).ok()? else { return None };
        let current = endpoints.chosen.iter().filter(|endpoint| {
            endpoint.pod().zip(selector).is_none_or(|(pod, selector)| pod.matches(selector))
        });
        let targets = current.map(|endpoint| (endpoint.target.id.to_string(), endpoint.target.port));
        self.watches.are_live().then(|| targets.collect())
    }

    pub fn watches(&self) -> &Watches {
        &self.0.watches
    }

    fn drive<'a, K, F>(
        &'a self,
        queue: &'a Queue<K>,
        cancel: &CancellationToken,
        stage: impl Fn(Self, K, Priority) -> F + Send + 'a,
    ) -> BoxFuture<'a, ()>
    where
        K: Clone + Eq + std::hash::Hash + std::fmt::Display + Send + Sync + 'static,
        F: Future<Output = Result<Outcome, Failure>> + Send + 'static,
    {
        let workers = self.context.settings.binding_workers;
        queue.run(workers, cancel.clone(), move |key, priority| stage(self.clone(), key, priority)).boxed()
    }

    fn export_target_groups(&self) {
        let help = "The target group behind each bound Service";
        let info = metrics::gauges("aws_target_group_info", help, ["namespace", "service", "target_group"]);
        let help = "The bindings whose backend is empty or wholly unhealthy";
        let dead = metrics::gauges(
            "albatross_dead_backends",
            help,
            ["object_namespace", "object_name", "backend", "reason"],
        );
        let bindings = self.context.cluster.bindings.clone();
        metrics::on_scrape(move || {
            info.clear();
            dead.clear();
            for binding in bindings.list() {
                let service = service_of(&binding);
                let group = binding.spec.target_group_arn.rsplit(':').next().unwrap_or_default();
                info.with([&service.namespace, &service.name, group]).set(1);
                if let Some((reason, _)) = binding.dead_backend() {
                    dead.with([&service.namespace, &binding.name_any(), &service.name, reason.into()]).set(1);
                }
            }
        });
    }
}

impl Shared {
    /// A binding and its state. `None` if either is missing, or if the state is left from an earlier binding
    /// of that name or from another target group.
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

    /// Records a Warning that no event budget withholds. Call it, and flush the events, before a step that
    /// can drop requests.
    fn forewarn(&self, binding: &TargetGroupBinding, reason: &str, message: impl Into<String>) {
        self.events.forewarn(&reference::<TargetGroupBinding>(&binding.metadata), reason, message);
    }
}

fn service_of(binding: &TargetGroupBinding) -> Key {
    Key::new(binding.metadata.namespace.clone().unwrap_or_default(), &binding.spec.service_ref.name)
}

fn has_finalizer(binding: &TargetGroupBinding) -> bool {
    binding.metadata.finalizers.iter().flatten().any(|name| name == BINDING_FINALIZER)
}

fn is_deleting(binding: &TargetGroupBinding) -> bool {
    binding.metadata.deletion_timestamp.is_some()
}

fn set_member(set: &Mutex<HashSet<Key>>, key: &Key, is_member: bool) {
    match is_member {
        true => set.lock().insert(key.clone()),
        false => set.lock().remove(key),
    };
}
