//! The endpoints of a Service, from an EndpointSlice or from the older Endpoints.

use std::net::IpAddr;

use albatross_api::IpFamily;
use k8s_openapi::api::discovery::v1::EndpointConditions;

use serde::Deserialize;

use super::Metadata;

/// Some of the Pods behind a Service.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slice {
    pub namespace: Box<str>,
    pub service: Box<str>,
    /// Unset for Endpoints, which do not say.
    pub family: Option<IpFamily>,
    pub subsets: Box<[Subset]>,
}

/// Pods that share their port numbers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subset {
    /// The name of each Service port, and the port of the Pods behind it.
    pub ports: Box<[(Box<str>, u16)]>,
    pub members: Box<[Member]>,
}

/// One Pod behind a Service.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub ip: IpAddr,
    pub pod: Box<str>,
    pub ready: bool,
    pub serving: bool,
    pub terminating: bool,
}

impl Slice {
    /// Keeps what bindings use.
    pub fn trim(slice: SliceObject) -> Self {
        let members = slice.endpoints.into_iter().flatten().filter_map(|endpoint| {
            let conditions = endpoint.conditions.unwrap_or_default();
            let ready = conditions.ready.unwrap_or(true);
            Some(Member {
                ip: endpoint.addresses.first()?.parse().ok()?,
                pod: endpoint.target_ref?.pod()?,
                ready,
                serving: conditions.serving.unwrap_or(ready),
                terminating: conditions.terminating.unwrap_or(false),
            })
        });
        let service = slice.metadata.labels.unwrap_or_default().remove("kubernetes.io/service-name");
        Self {
            namespace: slice.metadata.namespace.unwrap_or_default().into(),
            service: service.unwrap_or_default().into(),
            family: Some(if slice.address_type == "IPv6" { IpFamily::Ipv6 } else { IpFamily::Ipv4 }),
            subsets: [Subset { ports: numbered(slice.ports), members: members.collect() }].into(),
        }
    }

    /// Keeps what bindings use of an Endpoints object.
    pub fn trim_endpoints(endpoints: EndpointsObject) -> Self {
        let members = |addresses: Option<Vec<Address>>, ready| {
            addresses.into_iter().flatten().filter_map(move |address| {
                let (ip, pod) = (address.ip.parse().ok()?, address.target_ref?.pod()?);
                Some(Member { ip, pod, ready, serving: ready, terminating: false })
            })
        };
        let subsets = endpoints.subsets.into_iter().flatten().map(|subset| Subset {
            ports: numbered(subset.ports),
            members: members(subset.addresses, true)
                .chain(members(subset.not_ready_addresses, false))
                .collect(),
        });
        Self {
            namespace: endpoints.metadata.namespace.unwrap_or_default().into(),
            service: endpoints.metadata.name.unwrap_or_default().into(),
            family: None,
            subsets: subsets.collect(),
        }
    }

    /// Every Pod of the slice.
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.subsets.iter().flat_map(|subset| &subset.members)
    }
}

fn numbered(ports: Option<Vec<Port>>) -> Box<[(Box<str>, u16)]> {
    let ports = ports.into_iter().flatten();
    ports.filter_map(|port| Some((port.name.unwrap_or_default(), port.port?.try_into().ok()?))).collect()
}

/// The part of an EndpointSlice that is decoded.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SliceObject {
    metadata: Metadata,
    address_type: String,
    endpoints: Option<Vec<SliceEndpoint>>,
    ports: Option<Vec<Port>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SliceEndpoint {
    addresses: Vec<String>,
    conditions: Option<EndpointConditions>,
    target_ref: Option<Reference>,
}

/// The part of an Endpoints object that is decoded.
#[derive(Clone, Debug, Deserialize)]
pub struct EndpointsObject {
    metadata: Metadata,
    subsets: Option<Vec<EndpointsSubset>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct EndpointsSubset {
    addresses: Option<Vec<Address>>,
    not_ready_addresses: Option<Vec<Address>>,
    ports: Option<Vec<Port>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Address {
    ip: String,
    target_ref: Option<Reference>,
}

#[derive(Clone, Debug, Deserialize)]
struct Port {
    name: Option<Box<str>>,
    port: Option<i32>,
}

#[derive(Clone, Debug, Deserialize)]
struct Reference {
    kind: Option<String>,
    name: Option<Box<str>>,
}

impl Reference {
    fn pod(self) -> Option<Box<str>> {
        self.name.filter(|_| self.kind.as_deref() == Some("Pod"))
    }
}
