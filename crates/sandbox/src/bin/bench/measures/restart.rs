//! Starts and leader changes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use aws_sim::{Call, Service};
use futures::future::try_join_all;
use rustix::process::Signal;
use sandbox::Controller;

use super::pods::{self, Probes};
use super::{LONGEST_CHANGE, REFILL};
use crate::figures::{Figure, Sample};
use crate::fleet::Phase;
use crate::ledger::Ledger;
use crate::run::{LONGEST_START, Run, cpu_time};

const EDITS: usize = 5;
const LEADER_CHANGES: usize = 3;
const TARGET_READS: [&str; 4] =
    ["DescribeTargetHealth", "DescribeInstances", "DescribeNetworkInterfaces", "DescribeVpcs"];

/// When the rules of the last of the scene's listeners were read.
fn verified(run: &Run<'_>, ledger: &Ledger) -> Option<Instant> {
    let mut listeners = BTreeSet::new();
    let mut reads = ledger.accepted().filter(|call| call.action == "DescribeRules");
    let last = reads.find(|call| {
        listeners.extend(call.params["ListenerArn"].as_str());
        listeners.len() == run.stage.scene.load_balancers()
    });
    last.map(|call| call.at)
}

/// Starts a controller, and waits until it has been through the scene.
pub async fn quietly(run: &Run<'_>) -> Result<Arc<Controller>> {
    let (mut ledger, controller) = (run.ledger(), run.start()?);
    controller.ready().await?;
    ensure!(ledger.until(LONGEST_START, |it| verified(run, it).is_some()).await?, "the start took too long");
    run.calm(&controller).await?;
    Ok(controller)
}

/// Starts a controller just as some Ingresses are edited, while Pods become ready. A rollout follows.
pub async fn measure(run: &Run<'_>) -> Result<Arc<Controller>> {
    let stage = run.stage;
    let (probes, edited) = (Probes::prepare(run).await?, stage.scene.spread(EDITS));
    let (mut ledger, started, controller) = (run.ledger(), Instant::now(), run.start()?);
    let paths = try_join_all(edited.iter().map(|app| stage.change_path(app))).await?;
    let probed = probes.release(run).await?;
    controller.ready().await?;

    let is_done =
        |it: &Ledger| verified(run, it).is_some() && paths.iter().all(|path| it.routed(path).is_some());
    ledger.until(LONGEST_START, is_done).await?;
    let end = verified(run, &ledger);
    run.record(Figure::RestartVerified, [Sample::between(started, end)])?;
    run.record(Figure::RestartEdit, paths.iter().map(|path| Sample::between(started, ledger.routed(path))))?;
    let first_call = ledger.calls.iter().find(|call| call.service == Service::Elb).map(|call| call.at);
    eprintln!("    The first ELBv2 call came after {:.2?}", first_call.map(|at| at - started));
    let once_leading = probed.iter().filter(|(at, _)| first_call.is_some_and(|first| *at >= first));
    run.record(Figure::RestartPod, probed.iter().map(|(_, sample)| *sample))?;
    run.record(Figure::RestartPodOnceLeading, once_leading.map(|(_, sample)| *sample))?;

    run.calm(&controller).await?;
    let is_attribute = |call: &Call| call.action.ends_with("Attributes");
    let is_target = |call: &Call| TARGET_READS.contains(&&*call.action);
    ledger.update().show();
    let reads: Vec<_> = ledger.calls.iter().filter(|call| !call.write && !call.throttled()).collect();
    let count =
        |is_it: &dyn Fn(&Call) -> bool| Sample::count(reads.iter().filter(|call| is_it(call)).count());
    let routing =
        count(&|call| end.is_none_or(|end| call.at <= end) && !is_attribute(call) && !is_target(call));
    run.record(Figure::RestartCalls, [Sample { timed_out: end.is_none(), ..routing }])?;
    run.record(Figure::RestartAttributeCalls, [count(&is_attribute)])?;
    run.record(Figure::RestartTargetCalls, [count(&is_target)])?;

    let is_rolled_out = pods::rollout(run).await?;
    run.calm(&controller).await?;
    run.record(Figure::Cpu, [Sample { timed_out: !is_rolled_out, ..cpu_time(&controller)? }])?;
    Ok(controller)
}

/// Tells the leader to stop. A Pod becomes ready when it has, which gives its successor a write to make.
pub async fn leader_changes(run: &Run<'_>) -> Result<()> {
    let stage = run.stage;
    let (mut leader, mut samples) = (run.start()?, Vec::new());
    stage.sandbox.leader().await?;
    for app in stage.scene.spread(LEADER_CHANGES) {
        let (standby, pod) = (run.start()?, [stage.extra_pod(&app)?]);
        stage.fleet.set(&pod, Phase::Starting).await?;
        standby.ready().await?;
        tokio::time::sleep(REFILL).await;

        let (mut ledger, told) = (run.ledger(), Instant::now());
        leader.process.signal(Signal::TERM);
        leader.process.exited().await?;
        stage.fleet.set(&pod, Phase::Ready).await?;
        let first_write = |it: &Ledger| it.written(|call| call.access_key == standby.name);
        ledger.until(LONGEST_CHANGE, |it| first_write(it).is_some()).await?;
        samples.push(Sample::between(told, first_write(&ledger)));
        leader = standby;
    }
    run.record(Figure::LeaderChange, samples)
}
