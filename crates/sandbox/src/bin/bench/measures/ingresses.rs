//! New Ingresses.

use std::time::{Duration, Instant};

use anyhow::Result;
use sandbox::Controller;

use super::LONGEST_CHANGE;
use crate::figures::{Figure, Sample};
use crate::ledger::{Ledger, poll};
use crate::run::Run;
use crate::scene::App;

const SAMPLES: usize = 3;
const PROVISIONING: Duration = Duration::from_secs(180);
/// Enough to tell whether a controller waits for provisioning.
const LONGEST_JOIN: Duration = Duration::from_secs(15);

pub async fn measure(run: &Run<'_>, controller: &Controller) -> Result<()> {
    let stage = run.stage;
    let mut members = Vec::new();
    for head in stage.scene.group_heads(SAMPLES) {
        members.push(add(run, controller, &head.group.unwrap_or_default()).await?.2);
    }
    run.record(Figure::NewMember, members)?;

    stage.sandbox.aws.configure(|settings| settings.provisioning = PROVISIONING);
    let (mut group, mut founders) = (String::new(), Vec::new());
    for _ in 0..SAMPLES {
        group = format!("new-{}", stage.unique());
        founders.push(add(run, controller, &group).await?.2);
    }
    run.record(Figure::NewAlone, founders)?;

    let (app, created, routed) = add(run, controller, &group).await?;
    let has_address = async || {
        let ingress = stage.sandbox.cluster.get(&app.ingress_name()).await?.unwrap_or_default();
        Ok(ingress["status"]["loadBalancer"]["ingress"].is_array())
    };
    let is_shown = poll(LONGEST_JOIN, Duration::from_millis(50), has_address).await?;
    run.record(
        Figure::Joining,
        [Sample::between(created, (is_shown && !routed.timed_out).then(Instant::now))],
    )
}

/// Adds an Ingress to a group. Returns when, and how long it took until its rule and targets stood.
async fn add(run: &Run<'_>, controller: &Controller, group: &str) -> Result<(App, Instant, Sample)> {
    let (app, pods) = run.stage.extra_app(group).await?;
    run.calm(controller).await?;
    let (mut ledger, path, created) = (run.ledger(), format!("/{}", run.stage.unique()), Instant::now());
    run.stage.sandbox.cluster.apply(app.ingress(&[&path])).await?;
    let in_place = |it: &Ledger| Some(it.routed(&path)?.max(it.registered(&pods)?));
    ledger.until(LONGEST_CHANGE, |it| in_place(it).is_some()).await?;
    let calls = ledger.calls.iter().take(12);
    let calls: Vec<_> = calls.map(|call| format!("{} {:.2?}", call.action, call.at - created)).collect();
    eprintln!("    {}", calls.join(", "));
    Ok((app, created, Sample::between(created, in_place(&ledger))))
}
