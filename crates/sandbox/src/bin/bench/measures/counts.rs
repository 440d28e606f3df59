//! Calls, which are the same whatever the limits and the machine.

use std::time::Duration;

use anyhow::{Result, ensure};
use sandbox::Controller;
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until};

use super::LONGEST_CHANGE;
use crate::figures::{Figure, Sample};
use crate::ledger::{Ledger, poll};
use crate::run::Run;

const EDITS: usize = 3;
/// Longer than a start, and one whole period of albatross's drift scan.
const IDLE: Duration = Duration::from_secs(5 * 60);

/// Each edit is to the first Ingress of a group of 45.
pub async fn edits(run: &Run<'_>, controller: &Controller) -> Result<()> {
    let (stage, cluster) = (run.stage, &run.stage.sandbox.cluster);
    let cost = async |mut ledger: Ledger, path: Option<&str>| -> Result<Sample> {
        if let Some(path) = path {
            let is_live = ledger.until(LONGEST_CHANGE, |it| it.routed(path).is_some()).await?;
            ensure!(is_live, "the path {path} got no rule");
        }
        run.silence(controller).await?;
        ledger.update().show();
        Ok(Sample::count(ledger.calls.len()))
    };
    let reconciles = async || -> Result<f64> {
        Ok(controller
            .metrics()
            .await?
            .sum("controller_runtime_reconcile_total", &[("controller", "ingress")]))
    };
    let (mut touches, mut changes) = (Vec::new(), Vec::new());
    for app in stage.scene.group_heads(EDITS) {
        let (ledger, before) = (run.ledger(), reconciles().await?);
        let touch = json!({"metadata": {"annotations": {"example.com/touched": stage.unique()}}});
        cluster.patch(&app.routing_name(), &touch).await?;
        let is_seen = async || Ok(reconciles().await? > before);
        ensure!(poll(LONGEST_CHANGE, Duration::from_millis(250), is_seen).await?, "an edit was not seen");
        touches.push(cost(ledger, None).await?);

        let ledger = run.ledger();
        changes.push(cost(ledger, Some(&stage.change_path(&app).await?)).await?);
    }
    run.record(Figure::NoChangeCalls, touches)?;
    run.record(Figure::PathCalls, changes)?;

    for app in stage.scene.group_heads(1) {
        // The longer of two prefixes comes first.
        let (ledger, old, new) = (run.ledger(), stage.path_of(&app), format!("/front/{}", stage.unique()));
        cluster.apply(app.routing(&[&new, &old])).await?;
        run.record(Figure::InsertionCalls, [cost(ledger, Some(&new)).await?])?;
        let mut ledger = run.ledger();
        cluster.apply(app.routing(&[&old])).await?;
        let is_gone = |it: &Ledger| it.written(|call| call.action == "DeleteRule").is_some();
        ensure!(ledger.until(LONGEST_CHANGE, is_gone).await?, "the path {new} kept its rule");
        run.record(Figure::RemovalCalls, [cost(ledger, None).await?])?;
    }
    Ok(())
}

pub async fn idle(run: &Run<'_>, started: Instant) -> Result<()> {
    sleep_until(started + IDLE).await;
    let mut ledger = run.ledger();
    sleep(IDLE).await;
    let per_minute = ledger.update().calls.len() as f64 * 60.0 / IDLE.as_secs_f64();
    run.record(Figure::IdleCalls, [Sample::exactly(per_minute.round())])
}
