//! Reads times and counts off aws-sim's ledger, so that looking neither disturbs a controller nor blurs a time.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use aws_sim::{Call, Sim};
use sandbox::{items, text};

use crate::fleet::Pod;

pub const READ_LATENCY: Duration = Duration::from_millis(50);
pub const WRITE_LATENCY: Duration = Duration::from_millis(300);

/// Looks until a condition holds or `limit` has passed, and says whether it held.
pub async fn poll(
    limit: Duration,
    pause: Duration,
    mut look: impl AsyncFnMut() -> Result<bool>,
) -> Result<bool> {
    let start = Instant::now();
    while !look().await? {
        if start.elapsed() > limit {
            return Ok(false);
        }
        tokio::time::sleep(pause).await;
    }
    Ok(true)
}

/// The calls since it was opened.
pub struct Ledger {
    aws: Sim,
    mark: usize,
    pub calls: Vec<Call>,
}

impl Ledger {
    pub fn open(aws: &Sim) -> Self {
        Self { aws: aws.clone(), mark: aws.mark(), calls: Vec::new() }
    }

    pub fn update(&mut self) -> &Self {
        self.calls.extend(self.aws.calls_since(self.mark + self.calls.len()));
        self
    }

    /// Follows the ledger until `is_done` or for `limit`, and says whether it was done.
    pub async fn until(&mut self, limit: Duration, is_done: impl Fn(&Self) -> bool) -> Result<bool> {
        poll(limit, Duration::from_millis(250), async || Ok(is_done(self.update()))).await
    }

    /// The calls that AWS carried out.
    pub fn accepted(&self) -> impl Iterator<Item = &Call> {
        self.calls.iter().filter(|call| call.error.is_none())
    }

    /// Shows how often each action was called, and with what errors.
    pub fn show(&self) {
        let mut counts = BTreeMap::<_, usize>::new();
        for call in &self.calls {
            *counts.entry((&call.action, call.error.as_deref().unwrap_or("ok"))).or_default() += 1;
        }
        let counts = counts.iter().map(|((action, outcome), count)| format!("{count} {action} {outcome}"));
        eprintln!("    {}", counts.collect::<Vec<_>>().join(", "));
    }

    /// When the first such write was answered. It takes effect halfway through its latency.
    pub fn written(&self, is_it: impl Fn(&Call) -> bool) -> Option<Instant> {
        self.accepted().find(|call| call.write && is_it(call)).map(|call| call.at + WRITE_LATENCY / 2)
    }

    /// When a rule got this path.
    pub fn routed(&self, path: &str) -> Option<Instant> {
        self.written(|call| matches!(&*call.action, "CreateRule" | "ModifyRule") && call.mentions(path))
    }

    /// When the last of these Pods was named in this action, if all were.
    pub fn targeted(&self, action: &str, pods: &[Pod]) -> Option<Instant> {
        let when = |pod: &Pod| {
            let address = pod.address.to_string();
            let names_it =
                |call: &Call| items(&call.params["Targets"]).iter().any(|it| text(&it["Id"]) == address);
            self.written(|call| call.action == action && names_it(call))
        };
        pods.iter().map(when).collect::<Option<Vec<_>>>()?.into_iter().max()
    }

    pub fn registered(&self, pods: &[Pod]) -> Option<Instant> {
        self.targeted("RegisterTargets", pods)
    }
}
