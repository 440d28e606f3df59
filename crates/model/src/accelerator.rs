//! An accelerator of AWS Global Accelerator, as it should be and as it is.

use std::collections::BTreeSet;

pub use albatross_api::accelerator::{AddressType, Affinity, IpSet, PortOverride, PortRange, Protocol};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::{ObjectName, Tags, tags};

pub const MOST_LISTENERS: usize = 10;
pub const MOST_RANGES: usize = 10;
pub const MOST_ENDPOINTS: usize = 10;

const REGION_TAG: &str = "elbv2.k8s.aws/cluster-region";
const STACK_TAG: &str = "aga.k8s.aws/stack";
const RESOURCE: (&str, &str) = ("aga.k8s.aws/resource", "GlobalAccelerator");

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Accelerator {
    pub name: String,
    /// The user's own, which count only at creation.
    pub ip_addresses: Vec<String>,
    pub address_type: AddressType,
    pub tags: Tags,
    pub listeners: Vec<Listener>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listener {
    /// Empty in what is wanted, as is a group's.
    pub arn: String,
    pub protocol: Protocol,
    pub ports: BTreeSet<PortRange>,
    pub affinity: Affinity,
    pub groups: Vec<EndpointGroup>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EndpointGroup {
    pub arn: String,
    pub region: String,
    /// In thousandths of a percent, since a hand edit can set a fraction.
    pub dial: i32,
    pub overrides: BTreeSet<PortOverride>,
    pub endpoints: Vec<Endpoint>,
    /// Some endpoint that it should have could not be worked out.
    pub is_partial: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub id: String,
    pub weight: i32,
    pub preserves_client_address: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LiveAccelerator {
    pub arn: String,
    pub spec: Accelerator,
    pub is_enabled: bool,
    /// Every change so far has reached AWS's edge.
    pub is_deployed: bool,
    pub dns_name: Option<String>,
    pub dual_stack_dns_name: Option<String>,
    pub ip_sets: Vec<IpSet>,
}

/// Whether the region's partition has the service.
pub fn is_available_in(region: &str) -> bool {
    !["cn-", "us-gov-", "us-iso", "eu-isoe-", "eusc-"].iter().any(|start| region.starts_with(start))
}

/// The protocols by which an accelerator reaches a load balancer's listener.
pub fn protocols_for(listener: crate::Protocol) -> &'static [Protocol] {
    match listener {
        crate::Protocol::Udp | crate::Protocol::Quic => &[Protocol::Udp],
        crate::Protocol::TcpUdp | crate::Protocol::TcpQuic => &[Protocol::Tcp, Protocol::Udp],
        _ => &[Protocol::Tcp],
    }
}

/// Whose accelerators are meant.
#[derive(Clone, Copy)]
pub struct Home<'a> {
    pub cluster: &'a str,
    pub region: &'a str,
}

impl Home<'_> {
    /// The name of an accelerator whose object gives none. It equals upstream's.
    pub fn name(self, object: &ObjectName, address_type: AddressType) -> String {
        let ObjectName { namespace, name } = object;
        let hash = hex::encode(Sha256::digest(format!(
            "{}{}{namespace}{name}{address_type}",
            self.cluster, self.region
        )));
        let plain = |text: &str| text.replace(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c), "");
        format!("k8s_{:.16}_{:.16}_{hash:.25}", plain(namespace), plain(name))
    }

    /// The tags by which an object's accelerator is found.
    pub fn tags(self, object: &ObjectName) -> Tags {
        let pairs = [
            (tags::CLUSTER, self.cluster),
            (REGION_TAG, self.region),
            (STACK_TAG, &object.to_string()),
            RESOURCE,
        ];
        pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).into()
    }

    /// The object of this cluster that an accelerator with these tags was made for.
    pub fn owner(self, tags: &Tags) -> Option<ObjectName> {
        let (namespace, name) = tags.get(STACK_TAG)?.split_once('/')?;
        let object = ObjectName::new(namespace, name);
        self.tags(&object).iter().all(|(key, value)| tags.get(key) == Some(value)).then_some(object)
    }
}

impl Listener {
    pub fn has_port(&self, port: i32) -> bool {
        self.ports.iter().any(|range| range.contains(port))
    }

    /// The ports for which the two cannot exist side by side.
    pub fn shared_with(&self, other: &Self) -> BTreeSet<PortRange> {
        let pairs = self.ports.iter().flat_map(|one| other.ports.iter().map(move |other| (one, other)));
        pairs
            .filter(|_| self.protocol == other.protocol)
            .filter_map(|(one, other)| one.shared_with(*other))
            .collect()
    }

    pub fn group_in(&self, region: &str) -> Option<&EndpointGroup> {
        self.groups.iter().find(|group| group.region == region)
    }

    /// As in `TCP 80, 8000-8080`.
    pub fn label(&self) -> String {
        format!(
            "{} {}",
            self.protocol,
            self.ports.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
        )
    }
}

impl EndpointGroup {
    pub const DIAL_STEPS: i32 = 1000;

    pub fn endpoint(&self, id: &str) -> Option<&Endpoint> {
        self.endpoints.iter().find(|one| one.id == id)
    }

    pub fn dial_percentage(&self) -> f32 {
        self.dial as f32 / Self::DIAL_STEPS as f32
    }
}

impl Accelerator {
    pub fn groups(&self) -> impl Iterator<Item = &EndpointGroup> {
        self.listeners.iter().flat_map(|listener| &listener.groups)
    }

    pub fn endpoint_ids(&self) -> impl Iterator<Item = &String> {
        self.groups().flat_map(|group| &group.endpoints).map(|endpoint| &endpoint.id)
    }

    /// In the form of the other models.
    pub fn to_json(&self, id: &ObjectName) -> Value {
        let kind = |name: &str| format!("AWS::GlobalAccelerator::{name}");
        let reference = |name: &str, id: &str, field: &str| json!({"$ref": format!("#/resources/{}/{id}/status/{field}", kind(name))});
        let (mut listeners, mut groups) = (Map::new(), Map::new());
        for (index, listener) in self.listeners.iter().enumerate() {
            let id = format!("Listener-{index}");
            for (position, group) in listener.groups.iter().enumerate() {
                let endpoints = group.endpoints.iter().map(|one| {
                    json!({"endpointId": one.id, "weight": one.weight, "clientIPPreservationEnabled": one.preserves_client_address})
                });
                let spec = json!({
                    "listenerARN": reference("Listener", &id, "listenerARN"),
                    "region": group.region,
                    "trafficDialPercentage": group.dial / EndpointGroup::DIAL_STEPS,
                    "portOverrides": group.overrides,
                    "endpointConfigurations": endpoints.collect::<Vec<_>>(),
                });
                groups.insert(format!("EndpointGroup-{index}-{position}"), json!({"spec": spec}));
            }
            let spec = json!({
                "acceleratorARN": reference("Accelerator", RESOURCE.1, "acceleratorARN"),
                "protocol": listener.protocol,
                "portRanges": listener.ports,
                "clientAffinity": listener.affinity,
            });
            listeners.insert(id, json!({"spec": spec}));
        }
        let spec = json!({
            "name": self.name, "ipAddresses": self.ip_addresses, "ipAddressType": self.address_type, "enabled": true,
            "tags": self.tags,
        });
        json!({"id": id.to_string(), "resources": {
            kind("Accelerator"): {RESOURCE.1: {"spec": spec}}, kind("Listener"): listeners, kind("EndpointGroup"): groups,
        }})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_equals_upstreams_and_only_all_four_tags_name_an_owner() {
        let (home, shop) =
            (Home { cluster: "prod", region: "us-east-1" }, ObjectName::new("default", "shop"));
        assert_eq!(home.name(&shop, AddressType::Ipv4), "k8s_default_shop_50a2312a35d2bcaa4317477a2");
        assert_eq!(home.owner(&home.tags(&shop)), Some(shop.clone()));
        for other in [Home { cluster: "dev", ..home }, Home { region: "eu-west-1", ..home }] {
            assert_eq!(other.owner(&home.tags(&shop)), None);
        }
    }
}
