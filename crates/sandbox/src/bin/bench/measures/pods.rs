//! Pods that become ready, are rolled out, or wait at a readiness gate.

use std::slice::from_ref;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1;
use kube::Api;
use kube::runtime::wait::await_condition;
use tokio::time::{sleep, sleep_until, timeout};

use super::{LONGEST_CHANGE, REFILL};
use crate::figures::{Figure, Sample};
use crate::fleet::{Phase, Pod};
use crate::ledger::Ledger;
use crate::run::Run;

const PROBES: usize = 40;
/// Half of what AWS allows for registrations.
const PROBE_GAP: Duration = Duration::from_millis(500);
const BURST: usize = 200;
/// An app takes a registration and a deregistration, so this is all that AWS allows.
const ROLLOUT_GAP: Duration = Duration::from_millis(500);
const ROLLOUT_STEP: Duration = Duration::from_secs(1);
const GATES: u32 = 20;
const FIRST_HEALTHY: Duration = Duration::from_secs(5);
/// One period of upstream's poll, so that no phase of it is favoured.
const HEALTHY_SPAN: Duration = Duration::from_secs(15);

/// Pods of different apps that are about to become ready.
pub struct Probes(Vec<Pod>);

impl Probes {
    pub async fn prepare(run: &Run<'_>) -> Result<Self> {
        let apps = run.stage.scene.spread(PROBES);
        // Not in the order of their names, in which a controller may go through them.
        let shuffled = (0..PROBES).map(|turn| run.stage.extra_pod(&apps[turn * 17 % PROBES]));
        let pods = shuffled.collect::<Result<Vec<_>>>()?;
        run.stage.fleet.set(&pods, Phase::Starting).await?;
        sleep(ROLLOUT_STEP).await;
        Ok(Self(pods))
    }

    /// Makes them ready one by one. Returns when each was, and how long it took to be registered.
    pub async fn release(self, run: &Run<'_>) -> Result<Vec<(Instant, Sample)>> {
        let (mut ledger, mut ready_at) = (run.ledger(), Vec::new());
        for pod in &self.0 {
            ready_at.push(Instant::now());
            run.stage.fleet.set(from_ref(pod), Phase::Ready).await?;
            sleep(PROBE_GAP).await;
        }
        ledger.until(LONGEST_CHANGE, |it| it.registered(&self.0).is_some()).await?;
        let sample = |(at, pod)| (at, Sample::between(at, ledger.registered(from_ref(pod))));
        Ok(ready_at.into_iter().zip(&self.0).map(sample).collect())
    }
}

pub async fn burst(run: &Run<'_>) -> Result<()> {
    let (probes, edited) = (Probes::prepare(run).await?, run.stage.scene.spread(BURST));
    sleep(REFILL).await;
    let edit = async {
        for app in &edited {
            run.stage.change_path(app).await?;
        }
        Ok(())
    };
    let (probed, ()) = tokio::try_join!(probes.release(run), edit)?;
    run.record(Figure::BurstPod, probed.into_iter().map(|(_, sample)| sample))
}

/// Replaces the Pods of a tenth of the apps. Says whether the targets have followed.
pub async fn rollout(run: &Run<'_>) -> Result<bool> {
    let (stage, mut ledger) = (run.stage, run.ledger());
    let apps = stage.scene.spread(stage.scene.apps().len() / 10);
    let roll = async |(turn, app)| -> Result<_> {
        sleep(ROLLOUT_GAP * turn).await;
        let (old, new) = stage.replace_pods(app)?;
        let arrival = [Phase::Pending, Phase::Starting, Phase::Ready].map(|phase| (&new, phase));
        for (pods, phase) in arrival.into_iter().chain([(&old, Phase::Terminating), (&old, Phase::Gone)]) {
            stage.fleet.set(pods, phase).await?;
            sleep(ROLLOUT_STEP).await;
        }
        Ok((old, new))
    };
    let rolled = try_join_all((0..).zip(&apps).map(roll)).await?;
    let has_followed = |it: &Ledger| {
        let is_swapped = |(old, new): &(Vec<Pod>, Vec<Pod>)| {
            it.registered(new).is_some() && it.targeted("DeregisterTargets", old).is_some()
        };
        rolled.iter().rev().all(is_swapped)
    };
    ledger.until(LONGEST_CHANGE, has_followed).await
}

/// Pods of different apps are registered together, and pass their health checks one after another.
pub async fn gates(run: &Run<'_>) -> Result<()> {
    let (stage, aws) = (run.stage, &run.stage.sandbox.aws);
    let gates = stage.gates().await?;
    let mut pods = Vec::new();
    for app in stage.scene.spread(GATES as usize) {
        let mut pod = stage.extra_pod(&app)?;
        pod.gate = gates.get(&app.name).cloned();
        aws.fail_health_checks(pod.address, true);
        pods.push(pod);
    }
    stage.fleet.set(&pods, Phase::Starting).await?;
    sleep(ROLLOUT_STEP).await;
    stage.fleet.set(&pods, Phase::Ready).await?;

    let start = Instant::now();
    let wait = async |(turn, pod): (u32, &Pod)| -> Result<_> {
        sleep_until((start + FIRST_HEALTHY + HEALTHY_SPAN * (turn * 7 % GATES) / GATES).into()).await;
        aws.fail_health_checks(pod.address, false);
        let healthy_at = Instant::now();
        let is_open = |seen: Option<&v1::Pod>| {
            let mut conditions =
                seen.into_iter().flat_map(|it| &it.status).flat_map(|it| it.conditions.iter().flatten());
            conditions.any(|it| Some(&it.type_) == pod.gate.as_ref() && it.status == "True")
        };
        let api = Api::namespaced(stage.sandbox.cluster.client(), &pod.app.namespace);
        let opened =
            timeout(LONGEST_CHANGE, await_condition(api, &pod.name, is_open)).await.ok().transpose()?;
        Ok(Sample::between(healthy_at, opened.map(|_| Instant::now())))
    };
    run.record(Figure::Gate, try_join_all((0..).zip(&pods).map(wait)).await?)
}
