//! The older version of `TargetGroupBinding`: still served, and a subset of `v1beta1`.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Networking, ServiceRef, TargetType};

/// Keeps the targets of an AWS target group equal to the endpoints of a Service.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "elbv2.k8s.aws",
    version = "v1alpha1",
    kind = "TargetGroupBinding",
    doc = "Keeps the targets of an AWS target group equal to the endpoints of a Service.",
    namespaced,
    status = "TargetGroupBindingStatus",
    derive = "PartialEq"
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
    /// The Service, in the binding's namespace, whose endpoints are registered.
    pub service_ref: ServiceRef,
    /// Traffic to allow in the security groups of the targets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub networking: Option<Networking>,
    /// The IAM role to assume for a target group in another account.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub iam_role_arn_to_assume: String,
    /// The external ID that the role's trust policy asks for.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub assume_role_external_id: String,
}

/// What the controller last did about a binding.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TargetGroupBindingStatus {
    /// The generation that the controller last acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}
