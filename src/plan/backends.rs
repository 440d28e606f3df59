//! The part of a plan that follows from bindings: targets, and the rules in their security groups.

use std::collections::BTreeMap;

use albatross_api::TargetGroupBinding;
use albatross_controller::binding::{Forecast, forecast};
use albatross_controller::listing::{Listing, list};
use albatross_model::{ObjectName, StackId};
use kube::ResourceExt;

use super::fields::FieldChange;
use super::report::{Effect, StackReport, Step};
use crate::connect::Connection;

const TITLE: &str = "Targets and backend rules";

/// `stacks` give their bindings as they will be. All other bindings stay as they are.
pub async fn report(
    connection: &Connection,
    listing: &Listing,
    stacks: &[(StackId, StackReport)],
) -> StackReport {
    let mut report = StackReport::titled(TITLE);
    match foresee(connection, listing, stacks).await {
        Ok(Forecast { targets, rules, gaps }) => {
            // Rules come first and go last, so that no target is ever locked out.
            let group = |id: &String| format!("security group {id}");
            for (id, changes) in &rules {
                report.changes.extend(step(
                    "AuthorizeSecurityGroupIngress",
                    group(id),
                    "ingress",
                    &changes.authorize,
                    true,
                ));
            }
            for (name, changes) in &targets {
                let resource = || format!("of TargetGroupBinding {name}");
                report.changes.extend(step(
                    "DeregisterTargets",
                    resource(),
                    "target",
                    &changes.replace,
                    false,
                ));
                report.changes.extend(step("RegisterTargets", resource(), "target", &changes.register, true));
                report.changes.extend(step(
                    "DeregisterTargets",
                    resource(),
                    "target",
                    &changes.deregister,
                    false,
                ));
            }
            for (id, changes) in &rules {
                report.changes.extend(step(
                    "RevokeSecurityGroupIngress",
                    group(id),
                    "ingress",
                    &changes.revoke,
                    false,
                ));
            }
            report.notices.extend(
                gaps.iter().map(|(name, why)| format!("TargetGroupBinding {name} is left out: {why}")),
            );
        }
        Err(error) => report.error = Some(error.to_string()),
    }
    report
}

async fn foresee(
    connection: &Connection,
    listing: &Listing,
    stacks: &[(StackId, StackReport)],
) -> anyhow::Result<Forecast> {
    let Connection { client, settings, aws } = connection;
    let planned: BTreeMap<_, _> =
        stacks.iter().filter(|(_, stack)| stack.error.is_none()).map(|(id, stack)| (id, stack)).collect();
    let stays = |binding: &TargetGroupBinding| {
        let stack = StackId::from_binding_labels(binding.labels());
        binding.metadata.deletion_timestamp.is_none() && stack.is_none_or(|id| !planned.contains_key(&id))
    };
    let others = list(client, settings.watch_namespace.as_deref()).await?.into_iter().filter(stays);
    let own = planned.values().flat_map(|stack| &stack.bindings).filter(|binding| !binding.deleting);
    let bindings = (others.map(|binding| (ObjectName::of(&binding.metadata), binding.spec)))
        .chain(own.map(|binding| (binding.name.clone(), binding.spec.clone())))
        .collect();
    forecast(client, aws, listing, &bindings).await.map_err(anyhow::Error::from_boxed)
}

fn step(
    action: &'static str,
    resource: String,
    field: &str,
    values: &[impl ToString],
    adds: bool,
) -> Option<Step> {
    let change = |value: String| {
        let (before, after) = if adds { (None, Some(value)) } else { (Some(value), None) };
        FieldChange { field: field.to_owned(), before, after }
    };
    let fields: Vec<_> = values.iter().map(ToString::to_string).map(change).collect();
    let step =
        Step { action, effect: Effect::Change, resource, destructive: !adds, ingresses: Vec::new(), fields };
    (!values.is_empty()).then_some(step)
}
