//! Edited and new Ingresses and routes.

use std::time::{Duration, Instant};

use anyhow::Result;
use sandbox::{Controller, items};
use serde_json::Value;

use super::LONGEST_CHANGE;
use crate::figures::{Figure, Sample};
use crate::ledger::{Ledger, poll};
use crate::run::Run;
use crate::scene::{App, Scene};

const SAMPLES: usize = 3;
const PROVISIONING: Duration = Duration::from_secs(180);
/// Enough to tell whether a controller waits for provisioning.
const LONGEST_JOIN: Duration = Duration::from_secs(15);

pub async fn measure(run: &Run<'_>, controller: &Controller) -> Result<()> {
    let stage = run.stage;
    let (mut edits, mut members, mut calls) = (Vec::new(), Vec::new(), Vec::new());
    for head in stage.scene.group_heads(SAMPLES) {
        run.calm(controller).await?;
        let (mut ledger, edited) = (run.ledger(), Instant::now());
        let path = stage.change_path(&head).await?;
        ledger.until(LONGEST_CHANGE, |it| it.routed(&path).is_some()).await?;
        edits.push(Sample::between(edited, ledger.routed(&path)));

        let mut added = add(run, controller, &head.group.unwrap_or_default()).await?;
        members.push(added.took);
        run.calm(controller).await?;
        calls
            .push(Sample::count(added.ledger.update().calls.iter().filter(|call| !call.throttled()).count()));
    }
    run.record(Figure::Edit, edits)?;
    run.record(Figure::NewMember, members)?;
    // Elsewhere the drift scan has begun by now, and its calls cannot be told from the others.
    if stage.scene == Scene::Gateways {
        return run.record(Figure::NewMemberCalls, calls);
    }

    stage.sandbox.aws.configure(|settings| settings.provisioning = PROVISIONING);
    let (mut group, mut founders) = (String::new(), Vec::new());
    for _ in 0..SAMPLES {
        group = format!("new-{}", stage.unique());
        founders.push(add(run, controller, &group).await?.took);
    }
    run.record(Figure::NewAlone, founders)?;

    let Added { app, created, took: routed, .. } = add(run, controller, &group).await?;
    let has_address = async || {
        let ingress = stage.sandbox.cluster.get(&app.routing_name()).await?.unwrap_or_default();
        Ok(ingress["status"]["loadBalancer"]["ingress"].is_array())
    };
    let is_shown = poll(LONGEST_JOIN, Duration::from_millis(50), has_address).await?;
    run.record(
        Figure::Joining,
        [Sample::between(created, (is_shown && !routed.timed_out).then(Instant::now))],
    )
}

struct Added {
    app: App,
    created: Instant,
    /// Until its rule and targets stood, and a route was `Accepted` too.
    took: Sample,
    /// The calls since `created`.
    ledger: Ledger,
}

/// Adds an Ingress to a group, or a route to a Gateway.
async fn add(run: &Run<'_>, controller: &Controller, group: &str) -> Result<Added> {
    let (app, pods) = run.stage.extra_app(group).await?;
    run.calm(controller).await?;
    let (mut ledger, path, created) = (run.ledger(), format!("/{}", run.stage.unique()), Instant::now());
    run.stage.sandbox.cluster.apply(app.routing(&[&path])).await?;
    let in_place = |it: &Ledger| Some(it.routed(&path)?.max(it.registered(&pods)?));
    let accepted = accepted_at(run, &app, created).await?;
    ledger.until(LONGEST_CHANGE, |it| in_place(it).is_some()).await?;
    let calls = ledger.calls.iter().take(12);
    let calls: Vec<_> = calls.map(|call| format!("{} {:.2?}", call.action, call.at - created)).collect();
    eprintln!("    {}", calls.join(", "));
    let took = Sample::between(created, in_place(&ledger).zip(accepted).map(|(one, other)| one.max(other)));
    Ok(Added { app, created, took, ledger })
}

/// When a route was first seen to be `Accepted`. An Ingress has no such step.
async fn accepted_at(run: &Run<'_>, app: &App, created: Instant) -> Result<Option<Instant>> {
    if app.scene != Scene::Gateways {
        return Ok(Some(created));
    }
    let is_accepted = async || {
        let route = run.stage.sandbox.cluster.get(&app.routing_name()).await?.unwrap_or_default();
        let accepts = |condition: &Value| condition["type"] == "Accepted" && condition["status"] == "True";
        Ok(items(&route["status"]["parents"][0]["conditions"]).iter().any(accepts))
    };
    Ok(poll(LONGEST_CHANGE, Duration::from_millis(25), is_accepted).await?.then(Instant::now))
}
