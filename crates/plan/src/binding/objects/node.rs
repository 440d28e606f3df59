//! What bindings need to know of a Node.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use k8s_openapi::api::core::v1;

use serde::Deserialize;

use super::{ConditionObject, Metadata, Truth, condition};

const EXCLUDED: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
const OLDER_EXCLUSIONS: [&str; 2] =
    ["node-role.kubernetes.io/master", "alpha.service-controller.kubernetes.io/exclude-balancer"];

/// A Node, less its heartbeats and everything else that cannot change a target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub name: Box<str>,
    pub uid: Box<str>,
    pub created_ms: i64,
    pub labels: BTreeMap<String, String>,
    /// The EC2 instance that `spec.providerID` names, if it names one.
    pub instance: Option<Arc<str>>,
    pub internal_ip: Option<IpAddr>,
    pub ready: Truth,
    /// Whether it is being deleted or is marked for removal, which can take any length of time.
    pub leaving: bool,
}

/// What a node runs on, which decides how its Pods are attached to the VPC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compute {
    Ec2,
    Fargate,
    HyperPod,
    /// A machine outside AWS.
    Hybrid,
}

impl Node {
    /// Keeps what bindings use. `removal_taints` are the keys of further taints that mark it for removal.
    pub fn trim(node: NodeObject, removal_taints: &BTreeSet<String>) -> Self {
        let NodeObject { metadata, spec, status } = node;
        let instance = spec.provider_id.rsplit('/').next().filter(|id| id.starts_with("i-"));
        let internal = status.addresses.iter().find(|address| address.type_ == "InternalIP");
        Self {
            created_ms: metadata.created_ms(),
            name: metadata.name.unwrap_or_default().into(),
            uid: metadata.uid.unwrap_or_default().into(),
            labels: metadata.labels.unwrap_or_default(),
            instance: instance.map(Arc::from),
            internal_ip: internal.and_then(|address| address.address.parse().ok()),
            ready: condition(&status.conditions, "Ready").map_or(Truth::False, |ready| ready.status),
            leaving: metadata.deletion_timestamp.is_some()
                || spec.taints.iter().any(|taint| {
                    removal_taints.contains(&taint.key)
                        || taint.key == "ToBeDeletedByClusterAutoscaler"
                        || (taint.key == "karpenter.sh/disrupted" && taint.effect == "NoSchedule")
                }),
        }
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    /// The node's availability zone.
    pub fn zone(&self) -> Option<&str> {
        self.label("topology.kubernetes.io/zone")
    }

    /// What the node runs on.
    pub fn compute(&self) -> Compute {
        match (
            self.label("eks.amazonaws.com/compute-type"),
            self.label("sagemaker.amazonaws.com/compute-type"),
        ) {
            (Some("fargate"), _) => Compute::Fargate,
            (Some("hybrid"), _) => Compute::Hybrid,
            (_, Some("hyperpod")) => Compute::HyperPod,
            _ => Compute::Ec2,
        }
    }

    /// Whether load balancers may use the node's ports, apart from its health and an autoscaler's marks.
    pub fn takes_traffic(&self) -> bool {
        // Karpenter adds the label, with its own name for a value, together with its taint.
        self.label(EXCLUDED).is_none_or(|value| self.leaving && value == "karpenter")
            && !matches!(self.compute(), Compute::Fargate | Compute::Hybrid)
            && !OLDER_EXCLUSIONS.iter().any(|key| self.labels.contains_key(*key))
    }
}

/// The part of a Node that is decoded.
#[derive(Clone, Debug, Deserialize)]
pub struct NodeObject {
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(rename = "providerID")]
    provider_id: String,
    taints: Vec<v1::Taint>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Status {
    addresses: Vec<v1::NodeAddress>,
    conditions: Vec<ConditionObject>,
}
