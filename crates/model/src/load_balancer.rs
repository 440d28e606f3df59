//! Load balancers and what attaches to them.

use serde::{Deserialize, Serialize};

use crate::{Attributes, LoadBalancerToken, SecurityGroupToken, Tags, spelt_enum};

/// The attribute that makes AWS refuse to delete a load balancer.
pub const DELETION_PROTECTION: &str = "deletion_protection.enabled";

spelt_enum!(LoadBalancerType { Application = "application", Network = "network" });
spelt_enum!(Scheme { Internal = "internal", InternetFacing = "internet-facing" });
spelt_enum!(Switch { On = "on", Off = "off" });
spelt_enum!(IpAddressType {
    Ipv4 = "ipv4",
    Dualstack = "dualstack",
    DualstackWithoutPublicIpv4 = "dualstack-without-public-ipv4",
});

impl IpAddressType {
    pub fn has_ipv6(self) -> bool {
        self != Self::Ipv4
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LoadBalancer {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: LoadBalancerType,
    pub scheme: Scheme,
    pub ip_address_type: IpAddressType,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enable_prefix_for_ipv6_source_nat: Option<Switch>,
    #[serde(rename = "subnetMapping", skip_serializing_if = "Vec::is_empty")]
    pub subnets: Vec<SubnetMapping>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub security_groups: Vec<SecurityGroupToken>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub security_groups_inbound_rules_on_private_link: Option<Switch>,
    #[serde(rename = "customerOwnedIPv4Pool", skip_serializing_if = "Option::is_none")]
    pub customer_owned_ipv4_pool: Option<String>,
    #[serde(
        rename = "loadBalancerAttributes",
        with = "crate::tags::pairs",
        skip_serializing_if = "Attributes::is_empty"
    )]
    pub attributes: Attributes,
    #[serde(rename = "minimumLoadBalancerCapacity", skip_serializing_if = "Option::is_none")]
    pub minimum_capacity: Option<Capacity>,
    #[serde(skip_serializing_if = "Tags::is_empty")]
    pub tags: Tags,
    #[serde(rename = "ipv4IPAMPool", skip_serializing_if = "Option::is_none")]
    pub ipv4_ipam_pool: Option<String>,
}

impl LoadBalancer {
    /// An IPv4 load balancer with nothing else set.
    pub fn new(name: String, kind: LoadBalancerType, scheme: Scheme) -> Self {
        Self {
            name,
            kind,
            scheme,
            ip_address_type: IpAddressType::Ipv4,
            enable_prefix_for_ipv6_source_nat: None,
            subnets: Vec::new(),
            security_groups: Vec::new(),
            security_groups_inbound_rules_on_private_link: None,
            customer_owned_ipv4_pool: None,
            attributes: Attributes::new(),
            minimum_capacity: None,
            tags: Tags::new(),
            ipv4_ipam_pool: None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SubnetMapping {
    #[serde(rename = "allocationID", skip_serializing_if = "Option::is_none")]
    pub allocation_id: Option<String>,
    #[serde(rename = "privateIPv4Address", skip_serializing_if = "Option::is_none")]
    pub private_ipv4_address: Option<String>,
    #[serde(rename = "ipv6Address", skip_serializing_if = "Option::is_none")]
    pub ipv6_address: Option<String>,
    #[serde(rename = "sourceNatIpv6Prefix", skip_serializing_if = "Option::is_none")]
    pub source_nat_ipv6_prefix: Option<String>,
    #[serde(rename = "subnetID")]
    pub subnet_id: String,
}

impl SubnetMapping {
    pub fn new(subnet_id: impl Into<String>) -> Self {
        Self { subnet_id: subnet_id.into(), ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Capacity {
    /// 0 gives a reservation up.
    pub capacity_units: i32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct WebAclAssociation {
    /// Empty detaches whatever is attached.
    #[serde(rename = "webACLARN")]
    pub web_acl_arn: String,
    #[serde(rename = "resourceARN")]
    pub load_balancer: LoadBalancerToken,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ClassicWebAclAssociation {
    /// Empty detaches whatever is attached.
    #[serde(rename = "webACLID")]
    pub web_acl_id: String,
    #[serde(rename = "resourceARN")]
    pub load_balancer: LoadBalancerToken,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ShieldProtection {
    pub enabled: bool,
    #[serde(rename = "resourceARN")]
    pub load_balancer: LoadBalancerToken,
}
