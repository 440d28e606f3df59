//! The stack reconciler, its front ends, the deployer and the binding controller.
//!
//! ```text
//! Ingresses, Services, Gateways ─► front_end ─► stack ─► deploy ─► AWS, TargetGroupBindings
//!                                                 ▲                          │
//!                                               scan ──────────────────► binding ─► targets, backend rules, gates
//! ```

pub mod accelerator;
pub mod binding;
mod certificates;
mod cluster;
mod context;
pub mod deploy;
mod front_end;
mod gateway_upkeep;
mod gateway_watches;
pub mod listing;
mod meters;
pub mod orphans;
pub mod preview;
mod recency;
mod scan;
mod stack;
mod writes;

use std::sync::Arc;
use std::time::Duration;

use albatross_aws::{Aws, CallPriority, Inventory};
use albatross_model::Settings;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use kube::Client;
use tokio_util::sync::CancellationToken;

pub use self::certificates::{CertificateChange, CertificatePreview};
pub use self::cluster::Cluster;
pub use self::context::Context;
use self::deploy::Deployer;
use self::scan::Scan;
pub use self::stack::PassError;
use self::stack::Stacks;

const LOAD_RETRY: Duration = Duration::from_secs(30);

/// Every watch that the reconcilers need.
#[derive(Clone)]
pub struct Watches {
    pub cluster: Cluster,
    endpoints: binding::Watches,
}

impl Watches {
    pub fn start(client: &Client, settings: &Settings) -> Self {
        Self {
            cluster: Cluster::watch(client, settings),
            endpoints: binding::Watches::start(client, settings),
        }
    }

    pub async fn synced(&self) {
        tokio::join!(self.cluster.synced(), self.endpoints.synced());
    }

    pub fn has_all_pods(&self) -> bool {
        self.endpoints.has_all_pods()
    }

    /// Waits until reconciling can begin. The Pods may still be being listed.
    pub async fn usable(&self) {
        tokio::join!(self.cluster.synced(), self.endpoints.usable());
    }
}

/// Reconciles until cancelled. Only the leader calls this.
pub async fn run(
    client: Client,
    settings: Arc<Settings>,
    aws: Aws,
    watches: Watches,
    cancel: CancellationToken,
) {
    if cancel.run_until_cancelled(watches.usable()).await.is_none() {
        return;
    }
    let inventory = Inventory::new(aws.clone());
    let context =
        Context { client, settings, aws, inventory, cluster: watches.cluster, endpoints: Default::default() };
    let bindings = binding::Controller::new(context.clone(), watches.endpoints);
    let stacks = Stacks::new(context.clone(), Deployer::new(context.clone(), bindings.clone()));
    let background = async {
        // Whoever needs the listing reports a failure. The other tags can wait, and leave the rate limit to edits.
        _ = tokio::join!(context.inventory.warm_up(), bindings.watches().synced());
        finish_loading(&context.inventory, &stacks).await;
        if let Some(period) = context.settings.drift_scan_interval {
            Scan::new(context.clone(), stacks.clone(), bindings.clone()).run(period).await;
        }
    };
    side_by_side([
        stacks.run(cancel.clone()).boxed(),
        bindings.run(cancel.clone()).boxed(),
        accelerator::run(context.clone(), cancel.clone()).boxed(),
        cancel.run_until_cancelled(gateway_upkeep::run(&context)).map(drop).boxed(),
        cancel.run_until_cancelled(background).map(drop).boxed(),
    ])
    .await;
}

/// Runs loops until all have ended. Unlike a `join!`, it polls only the one that was woken.
async fn side_by_side<const N: usize>(loops: [BoxFuture<'_, ()>; N]) {
    FuturesUnordered::from_iter(loops).collect().await
}

/// Finishes loading the inventory at the lowest priority, and queues the stacks that turn out to have more
/// resources than their passes saw.
async fn finish_loading(inventory: &Inventory, stacks: &Stacks) {
    loop {
        match CallPriority::Scan.scope(inventory.load()).await {
            Ok(grown) => return grown.into_iter().for_each(|stack| stacks.revisit(stack)),
            Err(error) => tracing::warn!(%error, "cannot list the account's load balancing resources"),
        }
        tokio::time::sleep(LOAD_RETRY).await;
    }
}

/// Joins the first few items and counts the rest, so that a message stays short however long the list is.
fn some_of<T: std::fmt::Display>(items: &[T], separator: &str) -> String {
    const SHOWN: usize = 5;
    let shown = itertools::join(items.iter().take(SHOWN), separator);
    match items.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} (and {more} more)"),
    }
}
