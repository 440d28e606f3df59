//! Keeps a deleted Pod serving until its load balancer has heard, with a `preStop` sleep.

use std::sync::Arc;

use albatross_api::{DRAIN_LABEL, DRAIN_SECONDS, TargetGroupBinding, TargetGroupProtocol};
use albatross_model::StackId;
use albatross_translate::Objects;
use albatross_translate::targets::service_port;
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{annotation, containers, grace_period, has_hook, items, namespace_label, selecting, sleep_of};
use crate::review::{Admitted, Request};

/// Holds the seconds that were added to the grace period, so that a second call adds none.
const ADDED: &str = "albatross/drain-added";
pub(super) const BEHIND_AN_ALB: i64 = 30;
const BEHIND_AN_NLB: i64 = 180;
const LONGEST: i64 = 3600;

pub fn mutate(request: &Request, bindings: &[Arc<TargetGroupBinding>], objects: &dyn Objects) -> Admitted {
    let (mut admitted, grace) = (Admitted::default(), grace_period(request));
    let read =
        |key| annotation(request, key)?.trim().parse().ok().filter(|seconds| (0..=LONGEST).contains(seconds));
    let is_asked = annotation(request, DRAIN_SECONDS).is_some();
    let is_labelled = namespace_label(request, objects, DRAIN_LABEL).is_some_and(|value| value == "enabled");
    if !request.is_create() || !(is_asked || is_labelled) || grace <= 0 {
        return admitted;
    }
    let bindings = selecting(request, bindings, objects);
    let usual =
        bindings.iter().map(|(binding, _)| usual_sleep(binding)).max().or(is_asked.then_some(BEHIND_AN_ALB));
    if is_asked && read(DRAIN_SECONDS).is_none() {
        admitted.warnings.push(format!(
            "{DRAIN_SECONDS} cannot be read, so the usual sleep is added; write a number from 0 to {LONGEST}"
        ));
    }
    // A manifest that was copied from a Pod can have the mark without the sleep.
    let added =
        read(ADDED).filter(|seconds| containers(request).iter().any(|one| sleep_of(one) == Some(*seconds)));
    let Some(seconds) = added.or(read(DRAIN_SECONDS)).or(usual).filter(|seconds| *seconds > 0) else {
        return admitted;
    };

    let is_too_short = |one: &&Value| has_hook(one) && sleep_of(one).is_none_or(|own| own < seconds);
    let serves = |one: &&Value| {
        containers(request).len() == 1
            || bindings.iter().any(|(binding, service)| has_target_port(one, binding, service))
    };
    for container in containers(request).iter().filter(is_too_short).filter(serves) {
        admitted.warnings.push(format!(
            "container {} keeps its own preStop hook; have that take at least {seconds} s, or requests are lost when the Pod stops",
            container["name"]
        ));
    }
    add_sleep(request, seconds, added.is_none(), &mut admitted);
    admitted
}

/// Gives the sleep to each container that has no hook, and returns the grace period that the Pod has then.
pub(super) fn add_sleep(
    request: &Request,
    seconds: i64,
    extends_grace: bool,
    admitted: &mut Admitted,
) -> i64 {
    for (index, _) in containers(request).iter().enumerate().filter(|(_, one)| !has_hook(one)) {
        let path = format!("/spec/containers/{index}/lifecycle");
        admitted.insert(&request.object, &path, "preStop", json!({"sleep": {"seconds": seconds}}));
    }
    if !extends_grace || containers(request).iter().all(has_hook) {
        return grace_period(request);
    }
    let grace = grace_period(request).saturating_add(seconds);
    admitted.set("terminationGracePeriodSeconds", grace);
    admitted.insert(&request.object, "/metadata/annotations", ADDED, seconds.to_string().into());
    grace
}

/// A binding from before the protocol was recorded is an ALB's only if its labels say so.
fn usual_sleep(binding: &TargetGroupBinding) -> i64 {
    let is_of_an_alb = match binding.spec.target_group_protocol {
        Some(protocol) => matches!(protocol, TargetGroupProtocol::Http | TargetGroupProtocol::Https),
        None => StackId::from_binding_labels(binding.labels())
            .is_some_and(|stack| !matches!(stack, StackId::Service(_) | StackId::Gateway(..))),
    };
    if is_of_an_alb { BEHIND_AN_ALB } else { BEHIND_AN_NLB }
}

fn has_target_port(container: &Value, binding: &TargetGroupBinding, service: &Service) -> bool {
    let Ok(port) = service_port(service, &binding.spec.service_ref.port) else { return false };
    let target = json!(port.target_port.clone().unwrap_or(IntOrString::Int(port.port)));
    items(&container["ports"]).iter().any(|own| own["containerPort"] == target || own["name"] == target)
}
