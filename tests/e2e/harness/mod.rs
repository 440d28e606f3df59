//! The world that a test runs in: `use crate::harness::*`, then `let world = World::new().await`.
//!
//! Methods of [`World`] panic on failure, and a test that panics prints the controllers' logs, the events
//! and the last AWS calls. `World` also dereferences to [`Sandbox`], for `world.aws`, `world.cluster`,
//! `world.network` and `world.kubelet`.

mod checks;
mod controllers;
mod gateways;
mod objects;
mod pool;
mod relay;
mod report;
mod setup;
mod traffic;

use std::ops::Deref;
use std::sync::Mutex;
use std::time::Duration;

pub use sandbox::*;
pub use serde_json::{Value, json};

pub use self::controllers::{Ran, albatross};
pub use self::gateways::{Gateway, Route, configuration, extension};
use self::pool::Loan;
pub use self::setup::Setup;

/// Spares the tests the seconds for which an old target group is kept after its last request.
pub const NO_DRAINING: (&str, &str) = ("target-group-attributes", "deregistration_delay.timeout_seconds=0");

/// Lifts the limits that the controller puts on its own calls.
pub const NO_CLIENT_LIMITS: &str = "--aws-api-throttle=Elastic Load Balancing v2:.*=1000:1000";

/// A cluster with three Nodes, an AWS account, and albatross installed from its chart.
pub struct World {
    sandbox: Sandbox,
    launch: Mutex<Option<Launch>>,
    /// After the sandbox, so that the control plane is passed on only when all else has stopped.
    _loan: Option<Loan>,
}

impl World {
    /// The usual world, with one replica running and leading.
    pub async fn new() -> Self {
        Self::setup().start().await
    }

    /// The start of any other world.
    pub fn setup() -> Setup {
        Setup::default()
    }

    /// Waits until `look` gives `true`, `Some` or `Ok`. An `Err` is shown if time runs out.
    pub async fn until<O: Outcome>(&self, what: &str, look: impl AsyncFnMut() -> O) -> O::Value {
        must(wait_for(what, PATIENCE, look).await)
    }

    /// Checks that `look` keeps giving `true`, `Some` or `Ok` for a while.
    pub async fn throughout<O: Outcome>(
        &self,
        period: Duration,
        what: &str,
        mut look: impl AsyncFnMut() -> O,
    ) {
        let start = std::time::Instant::now();
        while start.elapsed() < period {
            if let Err(seen) = look().await.reached() {
                panic!("after {:?} it no longer held that {what}: {seen}", start.elapsed());
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

impl Deref for World {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", report::describe(&self.sandbox));
        }
    }
}

/// Unwraps, showing the chain of causes on one line.
#[track_caller]
pub fn must<T>(result: anyhow::Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error:#}"),
    }
}
