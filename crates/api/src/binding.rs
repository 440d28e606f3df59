//! `TargetGroupBinding`, version `v1beta1`.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Networking;

/// Holds a binding until its targets and security group rules are gone.
pub const BINDING_FINALIZER: &str = "elbv2.k8s.aws/resources";

/// Followed by a binding's name, the type of the Pod condition that reports the target's health.
pub const READINESS_GATE_PREFIX: &str = "target-health.elbv2.k8s.aws/";
/// The limit on the name part of a condition type, and so on the name of a binding that gives gates.
pub const LONGEST_GATE_NAME: usize = 63;
/// With the value `enabled`, the label by which a namespace asks for readiness gates.
pub const READINESS_GATE_LABEL: &str = "elbv2.k8s.aws/pod-readiness-gate-inject";
/// A namespace that has this label set to `enabled` gets a `preStop` sleep in its targets' Pods.
pub const DRAIN_LABEL: &str = "albatross/drain";
/// The annotation by which a Pod chooses that sleep. With 0 it gets none.
pub const DRAIN_SECONDS: &str = "albatross/drain-seconds";

/// Keeps the targets of an AWS target group equal to the endpoints of a Service.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "elbv2.k8s.aws",
    version = "v1beta1",
    kind = "TargetGroupBinding",
    doc = "Keeps the targets of an AWS target group equal to the endpoints of a Service.",
    namespaced,
    status = "TargetGroupBindingStatus",
    derive = "PartialEq",
    derive = "Default"
)]
#[serde(rename_all = "camelCase")]
pub struct TargetGroupBindingSpec {
    /// The ARN of the target group.
    #[serde(rename = "targetGroupARN", default, skip_serializing_if = "String::is_empty")]
    pub target_group_arn: String,
    /// The name of the target group, from which a missing ARN is filled in on creation.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub target_group_name: String,
    /// Whether others register targets too. If so, only this binding's own are ever deregistered.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub multi_cluster_target_group: bool,
    /// Whether nodes (`instance`) or Pods (`ip`) are registered. Filled in on creation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_type: Option<TargetType>,
    /// The protocol of the target group. Filled in on creation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_group_protocol: Option<TargetGroupProtocol>,
    /// The Service, in the binding's namespace, whose endpoints are registered.
    pub service_ref: ServiceRef,
    /// Traffic to allow in the security groups of the targets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub networking: Option<Networking>,
    /// Limits `instance` targets to the nodes that match.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_selector: Option<LabelSelector>,
    /// The address family of the target group. Filled in on creation; `ipv4` if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ip_address_type: Option<IpFamily>,
    /// The VPC of the target group. Filled in on creation; the cluster's if absent.
    #[serde(rename = "vpcID", default, skip_serializing_if = "String::is_empty")]
    pub vpc_id: String,
    /// The IAM role to assume for a target group in another account.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub iam_role_arn_to_assume: String,
    /// The external ID that the role's trust policy asks for.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub assume_role_external_id: String,
    /// The fields that [`crate::StoredBinding`] could not decode, each with the reason.
    #[serde(skip)]
    pub unreadable: BTreeMap<String, String>,
}

/// What the controller last did about a binding.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TargetGroupBindingStatus {
    /// The generation that the conditions describe.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// `Ready` says whether the targets are registered and their security group rules in place.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

impl TargetGroupBindingSpec {
    /// Whether it asks for backend rules, even if in a way that cannot be read.
    pub fn has_networking(&self) -> bool {
        self.networking.is_some() || self.unreadable.contains_key("networking")
    }

    /// Whether it lets this security group reach the targets.
    pub fn admits_group(&self, id: &str) -> bool {
        let peers =
            self.networking.iter().flat_map(|networking| &networking.ingress).flat_map(|rule| &rule.from);
        peers.filter_map(|peer| peer.security_group.as_ref()).any(|group| group.group_id == id)
    }
}

impl TargetGroupBinding {
    /// The `Ready` condition, unless it describes an earlier spec.
    pub fn ready_condition(&self) -> Option<&Condition> {
        let conditions = &self.status.as_ref()?.conditions;
        conditions.iter().find(|condition| {
            condition.type_ == "Ready" && condition.observed_generation == self.metadata.generation
        })
    }

    /// Whether the targets are registered and the backend rules in place for the current spec. The backend may be dead.
    pub fn is_ready(&self) -> bool {
        self.ready_condition().is_some_and(|ready| ready.status == "True") || self.dead_backend().is_some()
    }

    /// Why the backend takes no request, with a message that has the cause and the fix.
    pub fn dead_backend(&self) -> Option<(DeadBackend, &str)> {
        let ready = self.ready_condition()?;
        Some((ready.reason.parse().ok()?, &ready.message))
    }

    /// Whether the current spec has been answered under an older CRD, which drops conditions.
    pub fn has_status_without_conditions(&self) -> bool {
        let status = self.status.as_ref();
        status
            .is_some_and(|it| it.conditions.is_empty() && it.observed_generation == self.metadata.generation)
    }
}

/// The reasons of a `Ready` condition that is false although the binding has done all its work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
pub enum DeadBackend {
    NoEndpoints,
    NoHealthyTargets,
    ZoneNotEnabled,
}

/// A port of a Service.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ServiceRef {
    /// The name of the Service.
    pub name: String,
    /// The number or name of the Service's port.
    pub port: IntOrString,
}

keywords! {
    "lowercase",
    /// Whether traffic goes to node ports (`instance`) or straight to Pods (`ip`).
    pub enum TargetType {
        Instance,
        Ip,
    }
}

keywords! {
    "lowercase",
    /// The address family of a target group.
    #[derive(Default)]
    pub enum IpFamily {
        #[default]
        Ipv4,
        Ipv6,
    }
}

keywords! {
    "SCREAMING_SNAKE_CASE",
    /// The protocol of a target group.
    pub enum TargetGroupProtocol {
        Http,
        Https,
        Tcp,
        Tls,
        Udp,
        TcpUdp,
        Quic,
        TcpQuic,
    }
}
