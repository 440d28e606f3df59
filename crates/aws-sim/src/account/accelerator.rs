//! The accelerators of Global Accelerator.

use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::Tags;

#[derive(Clone, Debug)]
pub struct Accelerator {
    pub arn: String,
    pub name: String,
    pub dns_name: String,
    pub is_dual_stack: bool,
    pub is_enabled: bool,
    pub ipv4: Vec<String>,
    /// Empty unless it is dual-stack.
    pub ipv6: Vec<String>,
    pub tags: Tags,
    pub listeners: Vec<AcceleratorListener>,
    /// Until then it is `IN_PROGRESS`.
    pub(crate) deployed_at: Instant,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct AcceleratorListener {
    #[serde(rename = "ListenerArn")]
    pub arn: String,
    pub protocol: String,
    pub port_ranges: Vec<PortRange>,
    pub client_affinity: String,
    #[serde(skip)]
    pub groups: Vec<EndpointGroup>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct PortRange {
    pub from_port: u16,
    pub to_port: u16,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct EndpointGroup {
    #[serde(rename = "EndpointGroupArn")]
    pub arn: String,
    #[serde(rename = "EndpointGroupRegion")]
    pub region: String,
    pub traffic_dial_percentage: f64,
    pub port_overrides: Vec<PortOverride>,
    #[serde(rename = "EndpointDescriptions")]
    pub endpoints: Vec<Endpoint>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct PortOverride {
    pub listener_port: u16,
    pub endpoint_port: u16,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Endpoint {
    #[serde(rename = "EndpointId")]
    pub id: String,
    pub weight: u32,
    #[serde(rename = "ClientIPPreservationEnabled")]
    pub preserves_client_address: bool,
}

impl AcceleratorListener {
    pub fn has_port(&self, port: u16) -> bool {
        self.port_ranges.iter().any(|range| (range.from_port..=range.to_port).contains(&port))
    }
}

impl Accelerator {
    /// The endpoints that may get what comes to a port, each with the port that it would come to there.
    pub fn route(&self, protocol: &str, port: u16) -> Vec<(&str, u16)> {
        let listeners = self
            .listeners
            .iter()
            .filter(|one| self.is_enabled && one.protocol == protocol && one.has_port(port));
        let groups =
            listeners.flat_map(|one| &one.groups).filter(|group| group.traffic_dial_percentage > 0.0);
        let mut all = Vec::new();
        for group in groups {
            let port = group
                .port_overrides
                .iter()
                .find(|one| one.listener_port == port)
                .map_or(port, |one| one.endpoint_port);
            all.extend(
                group.endpoints.iter().filter(|one| one.weight > 0).map(|one| (one.id.as_str(), port)),
            );
        }
        all
    }
}
