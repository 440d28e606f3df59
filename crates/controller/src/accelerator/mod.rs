//! The reconciler of GlobalAccelerators.
//!
//! ```text
//! watches ─► decide: find it, resolve its endpoints, build ─► pass: a write at a time, then the status
//!                         ▲
//!      deployer ◄─► endpoints: which load balancers are in use, and which are about to go
//! ```

mod decide;
mod endpoints;
mod find;
mod pass;
mod status;
mod watches;

use std::collections::HashMap;
use std::sync::Arc;

use albatross_api::accelerator::GlobalAccelerator;
use albatross_api::gateway::GatewayKind;
use albatross_aws::CallPriority;
use albatross_model::ObjectName;
use albatross_runtime::{Failure, Key, Outcome, Priority, Queue, Recorder, Store};
use albatross_translate::accelerator::referent;
use albatross_translate::{ObjectKind, ObjectRef};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub use self::decide::{Decision, decide};
pub(crate) use self::endpoints::Endpoints;
pub use self::find::{of_cluster, serves_another_vpc};
use self::pass::{Memory, Pass};
pub(crate) use self::watches::Watches;
use crate::Context;

const NAME: &str = "globalAccelerator";

struct Accelerators {
    context: Context,
    watches: Watches,
    events: Recorder,
    memories: Mutex<HashMap<Key, Memory>>,
}

/// Reconciles until cancelled, if accelerators are turned on.
pub(crate) async fn run(context: Context, cancel: CancellationToken) {
    let Some(watches) = context.cluster.accelerators.clone() else { return };
    let settled = async { tokio::join!(watches.gateways.settled(), watches.grants.settled()) };
    if cancel.run_until_cancelled(settled).await.is_none() {
        return;
    }
    let (queue, events) = (Queue::new(NAME), Recorder::new(context.client.clone(), NAME));
    let all = Arc::new(Accelerators { context, watches, events, memories: Mutex::default() });
    all.follow_changes(&queue);
    let follow_deployer = async {
        loop {
            all.context.endpoints.announcement().await;
            wake_all(&all.watches.accelerators, &queue);
        }
    };
    let reconcile = |key: Key, priority| {
        let urgency = if priority == Priority::Fresh { CallPriority::Change } else { CallPriority::Scan };
        let all = all.clone();
        async move { urgency.scope(Box::pin(all.reconcile(&key))).await }
    };
    tokio::select! {
        () = queue.run(all.context.settings.accelerator_workers, cancel, reconcile) => {}
        () = follow_deployer => {}
    }
}

fn wake_all(accelerators: &Store<GlobalAccelerator>, queue: &Queue<Key>) {
    accelerators.list().iter().for_each(|one| queue.add(Key::of(&one.metadata)));
}

impl Accelerators {
    async fn reconcile(&self, key: &Key) -> Result<Outcome, Failure> {
        let mut memory = self.memories.lock().remove(key).unwrap_or_default();
        let Some(object) = self.watches.accelerators.get_key(key) else {
            self.context.endpoints.forget(key);
            return Ok(Outcome::Done);
        };
        let outcome = Pass::new(self, key, (*object).clone(), &mut memory).run().await;
        self.memories.lock().insert(key.clone(), memory);
        outcome
    }

    fn follow_changes(&self, queue: &Queue<Key>) {
        let (Watches { accelerators, gateways, grants }, cluster) = (&self.watches, &self.context.cluster);
        let own = queue.clone();
        accelerators.subscribe(move |key, old, new| {
            fn read(one: &GlobalAccelerator) -> impl PartialEq {
                let meta = &one.metadata;
                (
                    &meta.uid,
                    meta.generation,
                    &meta.annotations,
                    &meta.deletion_timestamp,
                    one.arn().is_some(),
                    meta.finalizers.is_some(),
                )
            }
            if old.map(read) != new.map(read) {
                own.add(key.clone());
            }
        });
        let users = accelerators
            .index(|one| one.endpoints().filter_map(|endpoint| referent(one, endpoint)).collect());
        let users = Arc::new(users);
        let wake_users = |kind| {
            let (users, queue) = (users.clone(), queue.clone());
            move |key: &Key| {
                let object = ObjectRef { kind, name: ObjectName::new(&key.namespace, &key.name) };
                users.keys(&object).into_iter().for_each(|user| queue.add(user));
            }
        };
        let wake = wake_users(ObjectKind::Ingress);
        cluster.ingresses.on_change(move |key, old, new| {
            if old.map(|it| (&it.status, &it.metadata.deletion_timestamp))
                != new.map(|it| (&it.status, &it.metadata.deletion_timestamp))
            {
                wake(key);
            }
        });
        let wake = wake_users(ObjectKind::Service);
        cluster.services.on_change(move |key, _, _| wake(key));
        let wake = wake_users(ObjectKind::Gateway(GatewayKind::Gateway));
        gateways.on_change(move |key, _, _| wake(key));
        let (accelerators, queue) = (accelerators.clone(), queue.clone());
        grants.on_change(move |_, _, _| wake_all(&accelerators, &queue));
    }
}
