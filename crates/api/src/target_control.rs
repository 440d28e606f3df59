//! `ALBTargetControlConfig`: how the target control agent is added to Pods.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ResourceClaim;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The settings of the agent. A Pod's annotations replace them one by one.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "elbv2.k8s.aws",
    version = "v1beta1",
    kind = "ALBTargetControlConfig",
    doc = "How the target control agent is added to Pods.",
    namespaced,
    attr = "cfg_attr(true, serde(default))",
    derive = "Default"
)]
#[serde(rename_all = "camelCase")]
pub struct AgentSpec {
    /// The agent's image.
    pub image: String,
    /// Where it takes the load balancer's requests, as an address and a port.
    #[schemars(regex(pattern = "^.+:[0-9]+$"))]
    pub data_address: String,
    /// Where it takes the load balancer's control traffic.
    #[schemars(regex(pattern = "^.+:[0-9]+$"))]
    pub control_address: String,
    /// Where the application listens.
    #[schemars(regex(pattern = "^.+:[0-9]+$"))]
    pub destination_address: String,
    /// How many requests the application gets at once.
    #[serde(default = "crate::accelerator::number::<1>")]
    #[schemars(range(min = 0, max = 1000))]
    pub max_concurrency: i32,
    /// The agent's certificate, in a volume that one of the Pod's containers mounts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls_cert_path: Option<String>,
    /// The certificate's key, likewise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls_key_path: Option<String>,
    /// The TLS policy of the target group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls_security_policy: Option<String>,
    /// The protocol version of the target group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol_version: Option<AgentProtocol>,
    /// The agent's log level.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rust_log: Option<AgentLogLevel>,
    /// Those of the agent's container.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<AgentResources>,
}

keywords!(
    "UPPERCASE",
    pub enum AgentProtocol {
        Http1,
        Http2,
        Grpc,
    }
);
keywords!(
    "lowercase",
    pub enum AgentLogLevel {
        Debug,
        Info,
        Error,
    }
);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AgentResources {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<ResourceClaim>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub limits: BTreeMap<String, IntOrString>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub requests: BTreeMap<String, IntOrString>,
}
