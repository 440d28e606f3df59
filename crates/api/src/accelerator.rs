//! `GlobalAccelerator`: static addresses in front of load balancers.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const FINALIZER: &str = "aga.k8s.aws/resources";

/// An accelerator of AWS Global Accelerator, with its listeners and endpoints.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "aga.k8s.aws",
    version = "v1beta1",
    kind = "GlobalAccelerator",
    doc = "Static addresses in front of load balancers.",
    namespaced,
    status = "Status",
    attr = "cfg_attr(true, serde(default))",
    derive = "PartialEq",
    derive = "Default"
)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// The accelerator's name in AWS. It is generated if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = "^[a-zA-Z0-9_-]{1,64}$"), length(min = 1, max = 64))]
    pub name: Option<String>,
    /// Addresses of your own. They count only when the accelerator is created.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 2))]
    pub ip_addresses: Vec<String>,
    /// The address families of the accelerator.
    #[serde(default)]
    pub ip_address_type: AddressType,
    /// Tags for the accelerator.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tags: BTreeMap<String, String>,
    /// The ports that it takes traffic on, and where that goes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub listeners: Vec<Listener>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Listener {
    /// It is that of the endpoint if absent, where the accelerator has only one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol: Option<Protocol>,
    /// They are those of the endpoint if absent, where the accelerator has only one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 10))]
    pub port_ranges: Vec<PortRange>,
    /// Whether a client's address always leads to the same endpoint.
    #[serde(default)]
    pub client_affinity: Affinity,
    /// One for each region.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub endpoint_groups: Vec<EndpointGroup>,
}

/// Both ends are included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self.fromPort <= self.toPort", "message": "fromPort must not be above toPort"}
]))]
pub struct PortRange {
    #[schemars(range(min = 1, max = 65535))]
    pub from_port: i32,
    #[schemars(range(min = 1, max = 65535))]
    pub to_port: i32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EndpointGroup {
    /// It is the cluster's if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 255))]
    pub region: Option<String>,
    /// How much of the traffic that is nearest to this region it takes.
    #[serde(default = "number::<100>")]
    #[schemars(range(min = 0, max = 100))]
    pub traffic_dial_percentage: i32,
    /// The listener's ports that lead to another port of the endpoints.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub port_overrides: Vec<PortOverride>,
    /// Up to ten.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub endpoints: Vec<Endpoint>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PortOverride {
    #[schemars(range(min = 1, max = 65535))]
    pub listener_port: i32,
    #[schemars(range(min = 1, max = 65535))]
    pub endpoint_port: i32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "has(self.endpointID) == (self.type == 'EndpointID') && has(self.name) != has(self.endpointID)",
        "message": "the type EndpointID takes an endpointID and no name, and the other types a name and no endpointID"
    }
]))]
pub struct Endpoint {
    /// The kind of the object whose load balancer it is, or `EndpointID`.
    #[serde(rename = "type")]
    pub kind: EndpointKind,
    /// An ARN or an ID that AWS takes as an endpoint.
    #[serde(rename = "endpointID", skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 255))]
    pub id: Option<String>,
    /// The object's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The object's namespace. Another than the accelerator's needs a ReferenceGrant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Its share of the group's traffic.
    #[serde(default = "number::<128>")]
    #[schemars(range(min = 0, max = 255))]
    pub weight: i32,
    /// Whether the endpoint sees the client's address.
    #[serde(rename = "clientIPPreservationEnabled", default = "yes")]
    pub preserves_client_address: bool,
}

keywords!(
    "SCREAMING_SNAKE_CASE",
    #[derive(Default)]
    pub enum AddressType {
        #[default]
        Ipv4,
        DualStack,
    }
);
keywords!(
    "UPPERCASE",
    pub enum Protocol {
        Tcp,
        Udp,
    }
);
keywords!(
    "SCREAMING_SNAKE_CASE",
    #[derive(Default)]
    pub enum Affinity {
        SourceIp,
        #[default]
        None,
    }
);

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    strum::Display,
    Serialize,
    Deserialize,
    JsonSchema,
)]
pub enum EndpointKind {
    EndpointID,
    Service,
    Ingress,
    Gateway,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The generation that was last applied in full.
    pub observed_generation: Option<i64>,
    #[serde(rename = "acceleratorARN")]
    pub arn: Option<String>,
    pub dns_name: Option<String>,
    pub dual_stack_dns_name: Option<String>,
    pub ip_sets: Option<Vec<IpSet>>,
    /// `DEPLOYED`, `IN_PROGRESS` or `DELETING`.
    pub status: Option<String>,
    pub conditions: Option<Vec<Condition>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IpSet {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ip_addresses: Vec<String>,
    pub ip_address_family: Option<String>,
}

pub(crate) fn number<const N: i32>() -> i32 {
    N
}

fn yes() -> bool {
    true
}

impl GlobalAccelerator {
    /// The ARN that its status has.
    pub fn arn(&self) -> Option<&str> {
        self.status.as_ref()?.arn.as_deref().filter(|arn| !arn.is_empty())
    }

    pub fn endpoints(&self) -> impl Iterator<Item = &Endpoint> {
        self.spec.listeners.iter().flat_map(|one| &one.endpoint_groups).flat_map(|group| &group.endpoints)
    }
}

impl PortRange {
    pub fn contains(self, port: i32) -> bool {
        (self.from_port..=self.to_port).contains(&port)
    }

    /// The ports that both have.
    pub fn shared_with(self, other: Self) -> Option<Self> {
        let (from_port, to_port) = (self.from_port.max(other.from_port), self.to_port.min(other.to_port));
        (from_port <= to_port).then_some(Self { from_port, to_port })
    }
}

impl std::fmt::Display for PortRange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.from_port == self.to_port {
            true => write!(f, "{}", self.from_port),
            false => write!(f, "{}-{}", self.from_port, self.to_port),
        }
    }
}
