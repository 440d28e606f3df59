//! `IngressClassParams`: settings that an IngressClass imposes on its Ingresses.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::TargetType;

/// Settings for every Ingress of a class. Each one that is set replaces the matching annotation.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "elbv2.k8s.aws",
    version = "v1beta1",
    kind = "IngressClassParams",
    doc = "Settings that an IngressClass imposes on its Ingresses.",
    plural = "ingressclassparams",
    singular = "ingressclassparam",
    // Charts create these without a spec, and the derive has no option for that.
    attr = "cfg_attr(true, serde(default))",
    derive = "PartialEq",
    derive = "Default"
)]
#[serde(rename_all = "camelCase")]
pub struct IngressClassParamsSpec {
    /// The name of the load balancer.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub load_balancer_name: String,
    /// The ARNs of the certificates of HTTPS listeners.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub certificate_arn: Vec<String>,
    /// The namespaces that may use the class. All of them if absent or empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,
    /// The group that the Ingresses join, to share one load balancer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<IngressGroup>,
    /// Whether the load balancer can be reached from the internet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheme: Option<Scheme>,
    /// The CIDRs that may reach the load balancer.
    #[serde(rename = "inboundCIDRs", default, skip_serializing_if = "Vec::is_empty")]
    pub inbound_cidrs: Vec<String>,
    /// The TLS policy of HTTPS listeners.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub ssl_policy: String,
    /// The HTTPS port to which HTTP listeners redirect.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub ssl_redirect_port: String,
    /// The subnets of the load balancer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subnets: Option<SubnetSelector>,
    /// The address families of the load balancer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ip_address_type: Option<IpAddressType>,
    /// Tags for the AWS resources.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<KeyValue>,
    /// Whether traffic goes to node ports (`instance`) or straight to Pods (`ip`).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_type: Option<TargetType>,
    /// Attributes of the load balancer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub load_balancer_attributes: Vec<KeyValue>,
    /// Attributes of listeners. An entry does not create its listener.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub listeners: Vec<ListenerParams>,
    /// Capacity to reserve for the load balancer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub minimum_load_balancer_capacity: Option<MinimumCapacity>,
    /// Where the load balancer's public addresses come from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ipam_configuration: Option<IpamConfiguration>,
    /// The older spelling of `prefixListsIDs`.
    #[serde(rename = "PrefixListsIDs", default, skip_serializing_if = "Vec::is_empty")]
    pub legacy_prefix_lists_ids: Vec<String>,
    /// The prefix lists that may reach the load balancer.
    #[serde(rename = "prefixListsIDs", default, skip_serializing_if = "Vec::is_empty")]
    pub prefix_lists_ids: Vec<String>,
    /// The ARN of the WAFv2 web ACL.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub wafv2_acl_arn: String,
    /// The name of the WAFv2 web ACL.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub wafv2_acl_name: String,
}

/// A set of Ingresses that share one load balancer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct IngressGroup {
    /// The name of the group.
    pub name: String,
}

keywords! {
    "kebab-case",
    /// Whether a load balancer can be reached from the internet.
    pub enum Scheme {
        Internal,
        InternetFacing,
    }
}

keywords! {
    "kebab-case",
    /// The address families of a load balancer.
    pub enum IpAddressType {
        Ipv4,
        Dualstack,
        DualstackWithoutPublicIpv4,
    }
}

/// Subnets, either by ID or by tags.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SubnetSelector {
    /// The IDs of the subnets.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1), inner(pattern("subnet-[0-9a-f]+")))]
    pub ids: Option<Vec<String>>,
    /// For each tag key, the values of which a subnet must have one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<BTreeMap<String, Vec<String>>>,
}

/// A tag or an attribute.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct KeyValue {
    /// Its name.
    pub key: String,
    /// Its value.
    pub value: String,
}

/// Attributes for the listener with this protocol and port.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ListenerParams {
    /// `HTTP` or `HTTPS`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub protocol: String,
    /// The port of the listener.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<i32>,
    /// The attributes to set.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub listener_attributes: Vec<KeyValue>,
}

/// Capacity to reserve for a load balancer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MinimumCapacity {
    /// The number of load balancer capacity units; 0 ends the reservation.
    pub capacity_units: i32,
}

/// Where a load balancer's public addresses come from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct IpamConfiguration {
    /// The ID of an IPv4 IPAM pool.
    #[serde(rename = "ipv4IPAMPoolId", skip_serializing_if = "Option::is_none")]
    pub ipv4_ipam_pool_id: Option<String>,
}
