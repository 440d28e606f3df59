//! A log line before and after each create and delete, in upstream's words, and one after any other write.

use albatross_model::{StackId, Tags};
use albatross_plan::{Op, Output};

use crate::write::subject;

pub(super) fn starting(id: &StackId, op: &Op) {
    match kind_of(op) {
        Some((kind, Some(tags))) => {
            line(id, &format!("creating {kind}"), resource_id(id, op, tags).as_deref(), None)
        }
        Some((kind, None)) => line(id, &format!("deleting {kind}"), None, Some(subject(op))),
        None => {}
    }
}

pub(super) fn done(id: &StackId, op: &Op, output: &Output) {
    match kind_of(op) {
        Some((kind, Some(tags))) => {
            line(id, &format!("created {kind}"), resource_id(id, op, tags).as_deref(), Some(&output.id));
        }
        Some((kind, None)) => line(id, &format!("deleted {kind}"), None, Some(subject(op))),
        None => tracing::info!(stackID = %id, action = op.action(), resource = subject(op), "modified"),
    }
}

fn line(id: &StackId, message: &str, resource_id: Option<&str>, subject: Option<&str>) {
    let group = subject.filter(|subject| subject.starts_with("sg-"));
    let arn = subject.filter(|_| group.is_none());
    tracing::info!(stackID = %id, resourceID = resource_id, arn, securityGroupID = group, "{message}");
}

/// The kind that an op creates, with its tags, or deletes.
fn kind_of(op: &Op) -> Option<(&'static str, Option<&Tags>)> {
    Some(match op {
        Op::CreateSecurityGroup { spec } => ("securityGroup", Some(&spec.tags)),
        Op::CreateLoadBalancer { spec } => ("loadBalancer", Some(&spec.tags)),
        Op::CreateListener { spec } => ("listener", Some(&spec.tags)),
        Op::CreateRule { spec } => ("listener rule", Some(&spec.tags)),
        Op::CreateTargetGroup { spec } => ("targetGroup", Some(&spec.tags)),
        Op::DeleteSecurityGroup { .. } => ("securityGroup", None),
        Op::DeleteLoadBalancer { .. } => ("loadBalancer", None),
        Op::DeleteListener { .. } => ("listener", None),
        Op::DeleteRule { .. } => ("listener rule", None),
        Op::DeleteTargetGroup { .. } => ("targetGroup", None),
        _ => return None,
    })
}

/// Listeners have no tags with `ListenerRulesTagging` off.
fn resource_id(id: &StackId, op: &Op, tags: &Tags) -> Option<String> {
    match (tags.get(&id.resource_tag_key()), op) {
        (None, Op::CreateListener { spec }) => Some(spec.port.to_string()),
        (tagged, _) => tagged.cloned(),
    }
}
