//! What `/healthz` and `/readyz` report. Watches and queues register themselves.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// The state of one part of the process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    Fine,
    /// It should get no traffic now.
    Unready(String),
    /// It should be restarted.
    Dead(String),
}

type Check = dyn Fn() -> Condition + Send + Sync;

static CHECKS: Mutex<Vec<Weak<Check>>> = Mutex::new(Vec::new());

/// Keeps a check in the probes until it is dropped.
#[must_use = "the check ends when this is dropped"]
pub struct Registration {
    _check: Arc<Check>,
}

pub fn register(check: impl Fn() -> Condition + Send + Sync + 'static) -> Registration {
    let check: Arc<Check> = Arc::new(check);
    let mut checks = CHECKS.lock();
    checks.retain(|check| check.strong_count() > 0);
    checks.push(Arc::downgrade(&check));
    Registration { _check: check }
}

/// Keeps the process unready, for this reason, until the result is dropped.
pub fn unready(reason: impl Into<String>) -> Registration {
    let reason = reason.into();
    register(move || Condition::Unready(reason.clone()))
}

pub(crate) fn conditions() -> Vec<Condition> {
    let checks: Vec<_> = CHECKS.lock().iter().filter_map(Weak::upgrade).collect();
    checks.iter().map(|check| check()).collect()
}
