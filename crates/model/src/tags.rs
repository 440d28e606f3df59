//! Tags and attributes, and the tag keys that carry ownership.

use std::collections::BTreeMap;

pub type Tags = BTreeMap<String, String>;

/// Attributes of a load balancer, listener or target group.
pub type Attributes = BTreeMap<String, String>;

/// Holds the cluster's name. Upstream's IAM policy requires it on all that is created or changed.
pub const CLUSTER: &str = "elbv2.k8s.aws/cluster";

/// The cluster tag of the ALB Ingress Controller, upstream's predecessor.
pub const LEGACY_CLUSTER: &str = "ingress.k8s.aws/cluster";

/// The tag, key and value, that marks the shared backend security group.
pub const BACKEND_SECURITY_GROUP: (&str, &str) = ("elbv2.k8s.aws/resource", "backend-sg");

/// Marks a resource that was kept on purpose when its owner went, so that nothing collects it.
pub const RETAINED: &str = "albatross/retained";

/// Keys that carry ownership, which no flag may name.
pub const RESERVED: [&str; 14] = [
    CLUSTER,
    BACKEND_SECURITY_GROUP.0,
    "ingress.k8s.aws/stack",
    "ingress.k8s.aws/resource",
    "service.k8s.aws/stack",
    "service.k8s.aws/resource",
    "listener.albatross/stack",
    "listener.albatross/resource",
    "overflow.albatross/stack",
    "overflow.albatross/resource",
    "gateway.k8s.aws.alb/stack",
    "gateway.k8s.aws.alb/resource",
    "gateway.k8s.aws.nlb/stack",
    "gateway.k8s.aws.nlb/resource",
];

/// The key by which Kubernetes marks a cluster's subnets and node security groups.
pub fn kubernetes_cluster_key(cluster: &str) -> String {
    format!("kubernetes.io/cluster/{cluster}")
}

/// Whether the tags say that the controller of some cluster manages the resource.
pub fn is_of_a_controller(tags: &Tags) -> bool {
    (tags.contains_key(CLUSTER) || tags.contains_key(LEGACY_CLUSTER))
        && tags.keys().any(|key| key.ends_with("/stack"))
}

/// Whether the tags name `cluster` as the owner.
pub fn is_of_cluster(tags: &Tags, cluster: &str) -> bool {
    [CLUSTER, LEGACY_CLUSTER].iter().any(|key| tags.get(*key).is_some_and(|value| value == cluster))
}

/// Attributes in JSON, where upstream has them as a list of pairs.
pub(crate) mod pairs {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::Attributes;

    #[derive(Serialize, Deserialize)]
    struct Pair<T> {
        key: T,
        value: T,
    }

    pub fn serialize<S: Serializer>(attributes: &Attributes, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(attributes.iter().map(|(key, value)| Pair { key, value }))
    }

    /// A listener's pairs alone have capitalised field names.
    pub fn capitalised<S: Serializer>(attributes: &Attributes, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(attributes.iter().map(|(key, value)| serde_json::json!({"Key": key, "Value": value})))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Attributes, D::Error> {
        let pairs = Vec::<Pair<String>>::deserialize(from)?;
        Ok(pairs.into_iter().map(|pair| (pair.key, pair.value)).collect())
    }
}
