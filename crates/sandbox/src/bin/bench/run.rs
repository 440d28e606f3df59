//! One controller's turn on a stage.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sandbox::{Controller, Launch};

use crate::figures::{Contestant, Figure, Reading, Record, Sample};
use crate::ledger::{Ledger, poll};
use crate::stage::Stage;

/// The longest wait for a controller to work through a whole scene.
pub const LONGEST_START: Duration = Duration::from_secs(10 * 60);
const CALM: Duration = Duration::from_secs(3);
/// What a background scan of two calls a second makes in that time, with some room.
const CALLS_WHEN_CALM: usize = 9;

pub struct Run<'a> {
    pub stage: &'a Stage,
    pub launch: &'a Launch,
    pub contestant: Contestant,
    pub reading: Option<Reading>,
    pub results: &'a Path,
}

impl Run<'_> {
    pub fn start(&self) -> Result<Arc<Controller>> {
        self.stage.sandbox.run(self.launch)
    }

    pub fn ledger(&self) -> Ledger {
        Ledger::open(&self.stage.sandbox.aws)
    }

    pub fn record(&self, figure: Figure, samples: impl IntoIterator<Item = Sample>) -> Result<()> {
        let load = fs::read_to_string("/proc/loadavg")?.split(' ').next().unwrap_or_default().parse()?;
        let Self { stage, reading, contestant, .. } = *self;
        let samples: Vec<_> = samples.into_iter().collect();
        eprintln!("  {figure:?}: {:.2?}", samples.iter().map(|sample| sample.value).collect::<Vec<_>>());
        Record { scene: stage.scene, reading, contestant, figure, load, samples }.append_to(self.results)
    }

    /// Waits until the controller has no work, and makes no more calls than a background scan does.
    pub async fn calm(&self, controller: &Controller) -> Result<()> {
        self.rest(controller, CALLS_WHEN_CALM).await
    }

    /// Waits until the controller has no work, and makes no call.
    pub async fn silence(&self, controller: &Controller) -> Result<()> {
        self.rest(controller, 0).await
    }

    /// Metrics are asked for only when calls have died down, since a scrape costs the controller CPU.
    async fn rest(&self, controller: &Controller, most_calls: usize) -> Result<()> {
        let aws = &self.stage.sandbox.aws;
        let is_at_rest = async || {
            let mark = aws.mark();
            tokio::time::sleep(CALM).await;
            ensure!(controller.is_awake(), "the controller has ended:\n{}", controller.process.log_tail(10));
            if aws.mark() - mark > most_calls {
                return Ok(false);
            }
            let page = controller.metrics().await?;
            Ok(page.sum("workqueue_depth", &[]) + page.sum("controller_runtime_active_workers", &[]) == 0.0)
        };
        let has_rested = poll(LONGEST_START, Duration::ZERO, is_at_rest).await?;
        ensure!(has_rested, "the controller is still busy:\n{}", controller.process.log_tail(10));
        Ok(())
    }
}

/// The most resident memory that a process has had, in MiB.
pub fn peak_memory(controller: &Controller) -> Result<Sample> {
    let status = fs::read_to_string(format!("/proc/{}/status", controller.process.id()))?;
    eprintln!("    {}", status.lines().filter(|line| line.starts_with("Rss")).collect::<Vec<_>>().join(", "));
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(Sample::exactly(peak.context("the kernel reports no peak memory")?.trim().parse::<f64>()? / 1024.0))
}

/// The user and system time of a process, in seconds.
pub fn cpu_time(controller: &Controller) -> Result<Sample> {
    let stat = fs::read_to_string(format!("/proc/{}/stat", controller.process.id()))?;
    let after_name = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    let ticks = after_name.skip(11).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()?;
    Ok(Sample::exactly(ticks / rustix::param::clock_ticks_per_second() as f64))
}
