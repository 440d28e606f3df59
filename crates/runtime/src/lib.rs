//! What any Kubernetes controller needs. It knows nothing of load balancers.
//!
//! ```text
//! API server ─► Store ─► subscribers ─► Queue ─► reconcile ─► Recorder, finalizer
//!      └──────► Election ─► Fence: may this process write now?
//! ```
//!
//! Metrics, probes and logs belong to the process, and are global.

pub mod client;
pub mod endpoints;
mod events;
pub mod finalizer;
pub mod health;
mod key;
mod lease;
pub mod logging;
pub mod metrics;
mod queue;
mod store;

use std::error::Error;

pub use events::{Recorder, reference};
pub use key::Key;
pub use lease::{Election, Fence, LeaseLost};
pub use queue::{Failure, Outcome, Priority, Queue};
pub use store::{Index, Scope, Store, WatchError};

/// An error and its causes on one line, each said once.
pub fn error_chain(error: &(dyn Error + 'static)) -> String {
    let mut parts: Vec<String> = Vec::new();
    for error in std::iter::successors(Some(error), |error| (*error).source()) {
        // kube's own text for this is a debug dump of the whole status.
        if let Some(kube::Error::Api(status)) = error.downcast_ref() {
            parts.push(status.message.clone());
            break;
        }
        let part = error.to_string();
        if !parts.iter().any(|said| said.contains(&part)) {
            parts.push(part);
        }
    }
    parts.join(": ")
}
