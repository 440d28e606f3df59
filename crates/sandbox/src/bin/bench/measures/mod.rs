//! The measures. Every controller goes through the same steps, and every wait has a limit.

mod changes;
mod counts;
mod pods;
mod restart;

use std::time::Duration;

use anyhow::Result;

use crate::figures::{Figure, Sample};
use crate::run::{Run, peak_memory};
use crate::scene::Scene;

/// The longest wait for one change.
const LONGEST_CHANGE: Duration = Duration::from_secs(90);
/// AWS's buckets for reads and writes fill within this time.
const REFILL: Duration = Duration::from_secs(7);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Measure {
    /// The calls that edits cost.
    Calls,
    /// Calls from the fifth minute after a start to the tenth.
    Idle,
    /// A leader that is told to stop, with a standby.
    Leader,
    /// A start, a rollout, and the CPU and memory that they take.
    Restart,
    /// Edited and new Ingresses or routes.
    Changes,
    /// Readiness gates.
    Gates,
    /// Pods that become ready in a burst of edits.
    Burst,
}

impl Measure {
    /// Whether it is taken under each reading of the limits, and not once with none.
    pub fn is_timed(self) -> bool {
        !matches!(self, Self::Calls | Self::Idle)
    }

    /// Whether a scene's targets need it.
    pub fn is_for(self, scene: Scene) -> bool {
        match self {
            Self::Idle | Self::Leader => scene == Scene::Large,
            Self::Calls => matches!(scene, Scene::Large | Scene::Huge),
            Self::Gates => scene != Scene::Gateways,
            Self::Restart | Self::Changes | Self::Burst => true,
        }
    }
}

/// Lets a controller go through the scene once, unmeasured.
pub async fn take_over(run: &Run<'_>) -> Result<()> {
    restart::quietly(run).await?;
    run.stage.clear_replicas().await
}

/// Takes those of `measures` that need no limits.
pub async fn count(run: &Run<'_>, measures: &[Measure]) -> Result<()> {
    let started = tokio::time::Instant::now();
    let size = std::fs::metadata(run.launch.program.binary())?.len();
    run.record(Figure::Binary, [Sample::exactly(size as f64 / f64::from(1 << 20))])?;
    let controller = restart::quietly(run).await?;
    if measures.contains(&Measure::Calls) {
        counts::edits(run, &controller).await?;
    }
    if measures.contains(&Measure::Idle) {
        counts::idle(run, started).await?;
    }
    Ok(())
}

/// Takes those of `measures` that are timed.
pub async fn time(run: &Run<'_>, measures: &[Measure]) -> Result<()> {
    let wants = |measure| measures.contains(&measure);
    if wants(Measure::Leader) {
        restart::leader_changes(run).await?;
        run.stage.clear_replicas().await?;
    }
    if !measures.iter().any(|measure| measure.is_timed() && *measure != Measure::Leader) {
        return Ok(());
    }
    tokio::time::sleep(REFILL).await;
    let mut ledger = run.ledger();
    let controller =
        if wants(Measure::Restart) { restart::measure(run).await? } else { restart::quietly(run).await? };
    if wants(Measure::Gates) {
        pods::gates(run).await?;
    }
    if wants(Measure::Changes) {
        changes::measure(run, &controller).await?;
    }
    if wants(Measure::Burst) {
        pods::burst(run).await?;
    }
    if wants(Measure::Restart) {
        run.record(Figure::Memory, [peak_memory(&controller)?])?;
        ledger.update().show();
        let calls = &ledger.calls;
        let throttled = calls.iter().filter(|call| call.throttled()).count();
        run.record(Figure::Throttled, [Sample::exactly(100.0 * throttled as f64 / calls.len() as f64)])?;
    }
    Ok(())
}
