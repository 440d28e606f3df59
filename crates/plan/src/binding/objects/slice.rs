//! The endpoints of a Service, from an EndpointSlice or from the older Endpoints.

use std::net::IpAddr;

use albatross_api::IpFamily;
use k8s_openapi::api::discovery::v1::EndpointConditions;

use serde::Deserialize;

use super::{Manager, Metadata};

/// Some of the Pods behind a Service.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slice {
    pub namespace: Box<str>,
    pub service: Box<str>,
    /// Unset for Endpoints, which do not say.
    pub family: Option<IpFamily>,
    pub subsets: Box<[Subset]>,
    /// When it was last written, in Unix seconds.
    pub written_s: Option<i64>,
}

/// Pods that share their port numbers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subset {
    /// The name of each Service port, and the port of the Pods behind it.
    pub ports: Box<[(Box<str>, u16)]>,
    pub members: Box<[Member]>,
    /// How many addresses name no Pod. Nodes forward to them, but they are never `ip` targets.
    pub without_pods: usize,
}

/// One Pod behind a Service.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub ip: IpAddr,
    pod: Box<str>,
    /// Set only if it is not the slice's.
    pod_namespace: Option<Box<str>>,
    pub ready: bool,
    pub serving: bool,
    pub terminating: bool,
}

impl Slice {
    /// Keeps what bindings use.
    pub fn trim(slice: SliceObject) -> Self {
        let written_s = slice.metadata.written_s();
        let namespace = slice.metadata.namespace.unwrap_or_default();
        let count = slice.endpoints.as_ref().map_or(0, Vec::len);
        let members = slice.endpoints.into_iter().flatten().filter_map(|endpoint| {
            let conditions = endpoint.conditions.unwrap_or_default();
            let ready = conditions.ready.unwrap_or(true);
            let (pod, pod_namespace) = endpoint.target_ref?.pod(&namespace)?;
            Some(Member {
                ip: endpoint.addresses.first()?.parse().ok()?,
                pod,
                pod_namespace,
                ready,
                serving: conditions.serving.unwrap_or(ready),
                terminating: conditions.terminating.unwrap_or(false),
            })
        });
        let service = slice.metadata.labels.unwrap_or_default().remove("kubernetes.io/service-name");
        Self {
            namespace: namespace.as_str().into(),
            service: service.unwrap_or_default().into(),
            family: Some(if slice.address_type == "IPv6" { IpFamily::Ipv6 } else { IpFamily::Ipv4 }),
            subsets: [Subset::new(slice.ports, members.collect(), count)].into(),
            written_s,
        }
    }

    /// Keeps what bindings use of an Endpoints object.
    pub fn trim_endpoints(endpoints: EndpointsObject) -> Self {
        let namespace = endpoints.metadata.namespace.as_deref().unwrap_or_default();
        let members = |addresses: Option<Vec<Address>>, ready| {
            addresses.into_iter().flatten().filter_map(move |address| {
                let (ip, (pod, pod_namespace)) =
                    (address.ip.parse().ok()?, address.target_ref?.pod(namespace)?);
                Some(Member { ip, pod, pod_namespace, ready, serving: ready, terminating: false })
            })
        };
        let subsets = endpoints.subsets.into_iter().flatten().map(|subset| {
            let count = subset.addresses.iter().chain(&subset.not_ready_addresses).map(Vec::len).sum();
            let all = members(subset.addresses, true).chain(members(subset.not_ready_addresses, false));
            Subset::new(subset.ports, all.collect(), count)
        });
        Self {
            written_s: endpoints.metadata.written_s(),
            namespace: namespace.into(),
            service: endpoints.metadata.name.unwrap_or_default().into(),
            family: None,
            subsets: subsets.collect(),
        }
    }

    /// Every Pod of the slice.
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.subsets.iter().flat_map(|subset| &subset.members)
    }

    /// The namespace and name of each.
    pub fn pods(&self) -> impl Iterator<Item = (&str, &str)> {
        self.members().map(|member| member.pod_in(self))
    }
}

impl Member {
    /// The namespace and name of its Pod.
    pub fn pod_in<'a>(&'a self, slice: &'a Slice) -> (&'a str, &'a str) {
        (self.pod_namespace.as_deref().unwrap_or(&slice.namespace), &self.pod)
    }
}

impl Subset {
    fn new(ports: Option<Vec<Port>>, members: Box<[Member]>, addresses: usize) -> Self {
        let numbered = |port: Port| Some((port.name.unwrap_or_default(), port.port?.try_into().ok()?));
        let ports = ports.into_iter().flatten().filter_map(numbered).collect();
        Self { ports, without_pods: addresses - members.len(), members }
    }
}

/// The part of an EndpointSlice that is decoded.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SliceObject {
    metadata: Metadata<Vec<Manager>>,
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
    metadata: Metadata<Vec<Manager>>,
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
    namespace: Option<Box<str>>,
    name: Option<Box<str>>,
}

impl Reference {
    /// The name of the Pod, and its namespace unless that is `usual`.
    fn pod(self, usual: &str) -> Option<(Box<str>, Option<Box<str>>)> {
        let name = self.name.filter(|_| self.kind.as_deref() == Some("Pod"))?;
        Some((name, self.namespace.filter(|its| !its.is_empty() && **its != *usual)))
    }
}
