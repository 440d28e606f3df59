//! The changes to accelerators.

use std::collections::BTreeMap;

use albatross_api::accelerator::GlobalAccelerator;
use albatross_aws::Aws;
use albatross_controller::accelerator::{Decision, decide};
use albatross_model::accelerator::LiveAccelerator;
use albatross_plan::accelerator::{Change, forecast};
use albatross_translate::Snapshot;
use albatross_translate::accelerator::{object_ref, referent};
use futures::future::join_all;

use super::fields::Fields;
use super::report::{Effect, StackReport, Step};
use super::scope::Touched;

pub async fn reports(aws: &Aws, objects: &Snapshot, touched: Option<&Touched>) -> Vec<StackReport> {
    let is_planned = |one: &&GlobalAccelerator| {
        let mut concerned =
            one.endpoints().filter_map(|endpoint| referent(one, endpoint)).chain([object_ref(one)]);
        touched.is_none_or(|touched| concerned.any(|object| touched.objects.contains(&object)))
    };
    let all = objects.accelerators.values().map(|one| &**one).filter(is_planned);
    join_all(all.map(|one| report(aws, one, objects))).await
}

async fn report(aws: &Aws, object: &GlobalAccelerator, objects: &Snapshot) -> StackReport {
    let owner = object_ref(object).to_string();
    let mut report = StackReport::titled(&owner);
    let Decision { live, goal, is_paused, problems, unresolved, .. } =
        match decide(aws, (object, object.arn()), objects, &BTreeMap::new()).await {
            Ok(decision) => decision,
            Err(error) => {
                report.error = Some(error.to_string());
                return report;
            }
        };
    report.problems = [problems, unresolved].concat();
    let Some(goal) = goal else {
        report.frozen.extend(object.arn().map(|_| owner));
        return report;
    };
    let (changes, hold) = forecast(&goal, live, aws.settings());
    let steps = changes.into_iter().map(|(change, before)| step(&change, before, &owner)).collect();
    report.holds.extend(hold.map(|hold| hold.message.to_owned()));
    match is_paused {
        true => (report.queued, report.paused_by) = (steps, vec![owner.clone()]),
        false => report.changes = steps,
    }
    report
}

fn step(change: &Change, before: Option<LiveAccelerator>, owner: &str) -> Step {
    let after = change.apply(before.clone(), "new");
    let name = after.iter().chain(&before).map(|one| &one.spec.name).next().cloned().unwrap_or_default();
    let has_less = |count: fn(&LiveAccelerator) -> i32| {
        before.iter().map(count).sum::<i32>() > after.iter().map(count).sum()
    };
    let takes_away = has_less(|one| one.spec.endpoint_ids().count() as i32)
        || has_less(|one| i32::from(one.is_enabled) + one.spec.address_type as i32)
        || has_less(|one| {
            one.spec.listeners.iter().flat_map(|it| &it.ports).map(|it| it.to_port - it.from_port + 1).sum()
        });
    let mut step = Step::unowned(change.action(), format!("accelerator {name}"), takes_away);
    step.destructive |= step.effect == Effect::Delete;
    step.owners = vec![owner.to_owned()];
    step.fields =
        Fields::of_accelerator(before.as_ref()).changes_to(&Fields::of_accelerator(after.as_ref()), false);
    step
}
