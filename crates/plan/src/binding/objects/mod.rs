//! Pods, Nodes and endpoints, cut down to what bindings use.
//!
//! A cluster has far more of these than of anything else that is watched. The `*Object` types decode
//! only the fields of interest, so the rest of a reply is skipped and never allocated.

mod node;
mod pod;
mod slice;

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::Deserialize;
use serde::de::IgnoredAny;

pub use node::*;
pub use pod::*;
pub use slice::*;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata<Managers = IgnoredAny> {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    creation_timestamp: Option<Time>,
    deletion_timestamp: Option<Time>,
    labels: Option<BTreeMap<String, String>>,
    annotations: Option<BTreeMap<String, String>>,
    managed_fields: Option<Managers>,
}

#[derive(Clone, Debug, Deserialize)]
struct Manager {
    time: Option<Time>,
}

impl Metadata<Vec<Manager>> {
    fn written_s(&self) -> Option<i64> {
        self.managed_fields
            .iter()
            .flatten()
            .flat_map(|manager| &manager.time)
            .map(|time| time.0.as_second())
            .max()
    }
}

impl Metadata {
    fn created_ms(&self) -> i64 {
        self.creation_timestamp.as_ref().map_or(0, |time| time.0.as_millisecond())
    }
}

/// The status of a Kubernetes condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, serde::Serialize)]
pub enum Truth {
    True,
    False,
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ConditionObject {
    r#type: String,
    status: Truth,
    reason: Option<String>,
    message: Option<String>,
    last_transition_time: Option<Time>,
}

fn condition<'a>(conditions: &'a [ConditionObject], kind: &str) -> Option<&'a ConditionObject> {
    conditions.iter().find(|condition| condition.r#type == kind)
}
