//! The annotation by which upstream, and a restart, know that a binding's targets are in place.
//!
//! Upstream skips a binding whose checkpoint matches, so the value must equal its own byte for byte.

use std::sync::Arc;

use albatross_api::{TargetGroupBinding, TargetGroupBindingSpec};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use itertools::Itertools;
use kube::ResourceExt;
use sha2::{Digest, Sha256};

use super::{Backend, Endpoint, Slice};

/// Holds the checkpoint, or nothing while targets are changing.
pub const ANNOTATION: &str = "elbv2.k8s.aws/checkpoint";
/// When the checkpoint was written, in Unix seconds.
pub const TIME_ANNOTATION: &str = "elbv2.k8s.aws/checkpoint-timestamp";

/// The checkpoint of a binding that has exactly these endpoints registered.
pub fn of(spec: &TargetGroupBindingSpec, endpoints: &[Endpoint]) -> String {
    let identify = |endpoint: &Endpoint| {
        let created_ms = match &endpoint.backend {
            Backend::Pod(pod) => pod.created_ms,
            Backend::Node(node) => node.created_ms,
        };
        format!("{}:{created_ms}", endpoint.target)
    };
    format!("{}/{}", hash(&endpoints.iter().map(identify).sorted().join(",")), hash(&go_json(spec)))
}

/// Whether the binding's checkpoint was written after the last change to its Service's slices. If not, it may match only
/// because the endpoints have changed back, while the targets have followed just the first of those changes.
pub fn is_newer_than(binding: &TargetGroupBinding, slices: &[Arc<Slice>]) -> bool {
    let annotations = binding.annotations();
    let written = annotations.get(TIME_ANNOTATION).and_then(|seconds| seconds.parse::<i64>().ok());
    let is_older = |slice: &Arc<Slice>| slice.written_s.is_some() && slice.written_s < written;
    annotations.get(ANNOTATION).is_some_and(|value| !value.is_empty())
        && !slices.is_empty()
        && slices.iter().all(is_older)
}

/// The spec as Go's encoder writes it.
pub(super) fn go_json(spec: &TargetGroupBindingSpec) -> String {
    let mut spec = spec.clone();
    if let Some(selector) = &mut spec.node_selector {
        selector.match_labels.take_if(|labels| labels.is_empty());
        selector.match_expressions.take_if(|expressions| expressions.is_empty());
        for expression in selector.match_expressions.iter_mut().flatten() {
            expression.values.take_if(|values| values.is_empty());
        }
    }
    let mut json = serde_json::to_string(&spec).unwrap_or_default();
    // Go has `matchLabels` before `matchExpressions`, and k8s-openapi has them the other way round.
    if let Some(selector) = &spec.node_selector
        && let (Some(labels), Some(expressions)) = (&selector.match_labels, &selector.match_expressions)
    {
        let labels = format!(r#""matchLabels":{}"#, serde_json::json!(labels));
        let expressions = format!(r#""matchExpressions":{}"#, serde_json::json!(expressions));
        json = json.replace(&format!("{expressions},{labels}"), &format!("{labels},{expressions}"));
    }
    json.replace('<', r"\u003c").replace('>', r"\u003e").replace('&', r"\u0026")
}

fn hash(text: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(text))
}
