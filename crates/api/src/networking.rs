//! The traffic that a binding allows in the security groups of its targets.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Traffic to allow in the security groups of the targets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Networking {
    /// The rules, all of which apply.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ingress: Vec<NetworkingRule>,
}

/// Allows each of the peers to reach each of the ports.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NetworkingRule {
    /// Where the traffic comes from.
    pub from: Vec<NetworkingPeer>,
    /// Where it goes. An empty list allows nothing.
    pub ports: Vec<NetworkingPort>,
}

/// A source of traffic. Of the two fields, `securityGroup` wins.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NetworkingPeer {
    /// A range of addresses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ip_block: Option<IpBlock>,
    /// The members of a security group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub security_group: Option<SecurityGroupPeer>,
}

impl NetworkingPeer {
    /// The addresses of a CIDR.
    pub fn cidr(cidr: impl Into<String>) -> Self {
        Self { ip_block: Some(IpBlock { cidr: cidr.into() }), security_group: None }
    }

    /// The members of a security group.
    pub fn group(id: impl Into<String>) -> Self {
        Self { ip_block: None, security_group: Some(SecurityGroupPeer { group_id: id.into() }) }
    }
}

/// A range of addresses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct IpBlock {
    /// An IPv4 or IPv6 CIDR.
    pub cidr: String,
}

/// The members of a security group.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecurityGroupPeer {
    /// The ID of the security group.
    #[serde(rename = "groupID")]
    pub group_id: String,
}

/// A port of the targets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NetworkingPort {
    /// `TCP` if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol: Option<NetworkingProtocol>,
    /// A number or, for `ip` targets, the name of a container port. Every port if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<IntOrString>,
}

keywords! {
    "UPPERCASE",
    /// The protocol of a port.
    #[derive(Default)]
    pub enum NetworkingProtocol {
        #[default]
        Tcp,
        Udp,
    }
}
