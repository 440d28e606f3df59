//! What is added to a new Pod.

pub mod agent;
pub mod drain;
pub mod gates;
pub mod quic;

use std::sync::Arc;

use albatross_api::{TargetGroupBinding, TargetType};
use albatross_model::ObjectName;
use albatross_translate::Objects;
use k8s_openapi::api::core::v1::Service;
use serde_json::Value;

use crate::review::Request;

/// What the API server gives a Pod that names no grace period.
const USUAL_GRACE: i64 = 30;

/// The `ip` bindings whose Service selects the Pod. One that is going may be gone before the Pod runs.
fn selecting<'a>(
    request: &Request,
    bindings: &'a [Arc<TargetGroupBinding>],
    objects: &dyn Objects,
) -> Vec<(&'a TargetGroupBinding, Arc<Service>)> {
    let labels = &request.object["metadata"]["labels"];
    let with_service = |binding: &'a Arc<TargetGroupBinding>| {
        let service =
            objects.service(&ObjectName::new(&request.namespace, &binding.spec.service_ref.name))?;
        let selector = service.spec.as_ref()?.selector.as_ref()?;
        let selects = !selector.is_empty() && selector.iter().all(|(key, value)| labels[key] == *value);
        selects.then_some((&**binding, service))
    };
    let takes_pods = |one: &&Arc<TargetGroupBinding>| {
        one.spec.target_type == Some(TargetType::Ip) && one.metadata.deletion_timestamp.is_none()
    };
    bindings.iter().filter(takes_pods).filter_map(with_service).collect()
}

fn annotation<'a>(request: &'a Request, key: &str) -> Option<&'a str> {
    request.object["metadata"]["annotations"][key].as_str()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn containers(request: &Request) -> &[Value] {
    items(&request.object["spec"]["containers"])
}

fn grace_period(request: &Request) -> i64 {
    request.object["spec"]["terminationGracePeriodSeconds"].as_i64().unwrap_or(USUAL_GRACE)
}

fn sleep_of(container: &Value) -> Option<i64> {
    container["lifecycle"]["preStop"]["sleep"]["seconds"].as_i64()
}

fn namespace_label(request: &Request, objects: &dyn Objects, key: &str) -> Option<String> {
    objects.namespace_labels(&request.namespace)?.remove(key)
}

fn has_hook(container: &Value) -> bool {
    !container["lifecycle"]["preStop"].is_null()
}
