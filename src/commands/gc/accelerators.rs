//! The accelerators whose object is gone. Their addresses can never be got back, so any doubt spares one.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use albatross_api::accelerator::GlobalAccelerator;
use albatross_aws::{Aws, Error, ErrorClass};
use albatross_controller::accelerator::{of_cluster, serves_another_vpc};
use albatross_controller::listing::list;
use albatross_model::ObjectName;
use albatross_model::accelerator::{LiveAccelerator, is_available_in};
use albatross_plan::accelerator::{Goal, Next, next};
use kube::Client;

use super::select::{Item, Kind, State, Verdict, spared_by_tags};
use crate::terminal::{self, printable};

const PAUSE: Duration = Duration::from_secs(2);

/// Also spares the load balancers of the accelerators that stay. `client` is unset if no cluster answers.
pub async fn survey(
    aws: &Aws,
    client: Option<&Client>,
    verdicts: &mut BTreeMap<String, Verdict>,
) -> anyhow::Result<Vec<(Item, LiveAccelerator)>> {
    let settings = aws.settings();
    if !settings.serves_accelerators() || !is_available_in(aws.region()) {
        return Ok(Vec::new());
    }
    let all = match of_cluster(aws).await {
        Err(error) if error.class == ErrorClass::AccessDenied => {
            terminal::diagnose(&printable(&format!("note: accelerators are left out: {error}")));
            return Ok(Vec::new());
        }
        all => all?,
    };
    if all.is_empty() {
        return Ok(Vec::new());
    }
    // An object is older than its accelerator, so this list, which comes later, lacks none.
    let objects = match client {
        Some(client) => list::<GlobalAccelerator>(client, settings.watch_namespace.as_deref()).await?,
        None => Vec::new(),
    };
    let (foreign, mut found) = (aws.load_balancers_of_region().await?.1, Vec::new());
    for (name, live) in all {
        let live = aws.with_accelerator_listeners(live).await?;
        let object = objects.iter().find(|one| ObjectName::of(&one.metadata) == name);
        let is_unwatched =
            settings.watch_namespace.as_ref().is_some_and(|watched| *watched != name.namespace);
        let is_in_use = is_unwatched || object.is_some_and(|one| one.arn().is_none_or(|arn| arn == live.arn));
        let spared = (spared_by_tags(&settings.cluster_name, &live.spec.tags))
            .or(object.map(|_| "its object uses another, but DNS may still lead to this one".to_owned()))
            .or(serves_another_vpc(&live, &foreign)
                .then(|| "it serves load balancers of another VPC".to_owned()));
        if is_in_use || spared.is_some() {
            spare_endpoints(&live, verdicts);
        }
        if !is_in_use {
            let verdict = Verdict { why: format!("made for GlobalAccelerator {name}"), spared };
            found
                .push((Item::new(Kind::Accelerator, &live.arn, live.spec.name.clone(), verdict, None), live));
        }
    }
    Ok(found)
}

fn spare_endpoints(live: &LiveAccelerator, verdicts: &mut BTreeMap<String, Verdict>) {
    for id in live.spec.endpoint_ids() {
        if let Some(verdict) = verdicts.get_mut(id) {
            verdict
                .spared
                .get_or_insert_with(|| format!("accelerator {} stays, and uses it", live.spec.name));
        }
    }
}

/// Leaves the item deleted, or else blocked with its load balancers spared.
pub async fn delete(
    aws: &Aws,
    (item, live): (&mut Item, &LiveAccelerator),
    timeout: Duration,
    verdicts: &mut BTreeMap<String, Verdict>,
) {
    item.because = match delete_within(aws, live.clone(), timeout).await {
        Ok(true) => None,
        Ok(false) => Some("AWS is still disabling it. Run gc again later".to_owned()),
        Err(error) => Some(error.to_string()),
    };
    item.state = State::Deleted;
    if item.because.is_some() {
        item.state = State::Blocked;
        spare_endpoints(live, verdicts);
    }
}

async fn delete_within(aws: &Aws, live: LiveAccelerator, timeout: Duration) -> Result<bool, Error> {
    let (started, arn, mut live) = (Instant::now(), live.arn.clone(), Some(live));
    loop {
        match next(&Goal::Delete, live.as_ref(), aws.settings()) {
            Next::Write(change) => live = aws.change_accelerator(live, &change, "").await?,
            Next::Wait if started.elapsed() >= timeout => return Ok(false),
            Next::Wait => {
                tokio::time::sleep(PAUSE.min(timeout)).await;
                live = aws.accelerators().await?.into_iter().find(|one| one.arn == arn);
            }
            Next::Done | Next::Hold(_) => return Ok(true),
        }
    }
}
