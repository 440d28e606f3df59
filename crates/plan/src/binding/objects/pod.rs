//! What bindings need to know of a Pod.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::IpAddr;
use std::sync::Arc;

use albatross_api::{DRAIN_SECONDS, READINESS_GATE_PREFIX};
use base64::prelude::{BASE64_STANDARD, Engine};

use serde::Deserialize;

use super::{ConditionObject, Metadata, Truth, condition};
use crate::binding::gates::GateCondition;

const BRANCH_INTERFACES: &str = "vpc.amazonaws.com/pod-eni";
const QUIC_CONTAINERS: &str = "service.beta.kubernetes.io/aws-load-balancer-quic-enabled-containers";

/// A Pod, less everything that cannot change its target, its gates or its rules.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pod {
    pub namespace: Box<str>,
    pub name: Box<str>,
    pub uid: Box<str>,
    pub created_ms: i64,
    pub node: Option<Box<str>>,
    pub containers_ready: bool,
    pub terminating: bool,
    /// It has succeeded or failed for good.
    pub has_ended: bool,
    /// A container that serves has no `preStop` hook, and the Pod has not said that it wants none.
    pub stops_at_once: bool,
    pub gates: Box<[Gate]>,
    /// The ID of the interface that a Pod with security groups of its own was given.
    pub branch_interface: Option<Box<str>>,
    /// As hashes, since their text would be larger than all the rest.
    labels: Box<[u64]>,
    named_ports: Box<[(Box<str>, u16)]>,
    /// For each container that has a QUIC server ID, its ports and that ID.
    quic_ids: Box<[(Vec<u16>, Arc<str>)]>,
}

/// A readiness gate that waits for the Pod's target in one binding's target group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gate {
    pub binding: Box<str>,
    pub condition: Option<GateCondition>,
    /// When the condition took its present status, in Unix milliseconds.
    pub since_ms: Option<i64>,
}

impl Pod {
    /// Keeps what bindings use. `quic_variable` names the variable that holds a QUIC server ID.
    pub fn trim(pod: PodObject, quic_variable: &str) -> Self {
        let PodObject { metadata, spec, status } = pod;
        let annotation = |key| metadata.annotations.as_ref().and_then(|all| all.get(key));
        let sidecars =
            spec.init_containers.iter().filter(|it| it.restart_policy.as_deref() == Some("Always"));
        let containers = spec.containers.iter().chain(sidecars);
        let ports = containers.clone().flat_map(|container| &container.ports);
        let quic_containers = containers.filter(|_| annotation(QUIC_CONTAINERS).is_some());
        let ip = status.pod_ip.and_then(|ip| ip.parse().ok());
        Self {
            created_ms: metadata.created_ms(),
            node: spec.node_name,
            containers_ready: condition(&status.conditions, "ContainersReady")
                .is_some_and(|ready| ready.status == Truth::True),
            gates: spec.readiness_gates.iter().filter_map(|gate| gate.trim(&status.conditions)).collect(),
            branch_interface: annotation(BRANCH_INTERFACES).and_then(|json| branch_interface(json, ip?)),
            named_ports: ports.filter_map(|port| Some((port.name.clone()?, port.container_port))).collect(),
            quic_ids: quic_containers.filter_map(|container| container.quic_id(quic_variable)).collect(),
            stops_at_once: annotation(DRAIN_SECONDS).is_none_or(|seconds| seconds.trim() != "0")
                && spec.containers.iter().any(|one| {
                    one.lifecycle.pre_stop.is_none() && (!one.ports.is_empty() || spec.containers.len() == 1)
                }),
            terminating: metadata.deletion_timestamp.is_some(),
            has_ended: matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")),
            labels: metadata.labels.iter().flatten().map(hash).collect(),
            namespace: metadata.namespace.unwrap_or_default().into(),
            name: metadata.name.unwrap_or_default().into(),
            uid: metadata.uid.unwrap_or_default().into(),
        }
    }

    /// Whether it has every label of a Service's selector.
    pub fn matches(&self, selector: &BTreeMap<String, String>) -> bool {
        selector.iter().all(|label| self.labels.contains(&hash(label)))
    }

    /// The gate that the binding of this name answers.
    pub fn gate(&self, binding: &str) -> Option<&Gate> {
        self.gates.iter().find(|gate| &*gate.binding == binding)
    }

    /// The number of the first container port of this name.
    pub fn port_named(&self, name: &str) -> Option<u16> {
        self.named_ports.iter().find(|(candidate, _)| &**candidate == name).map(|&(_, port)| port)
    }

    /// The QUIC server ID of the container that declares the port, or else the Pod's first.
    pub fn quic_id(&self, port: u16) -> Option<Arc<str>> {
        let declaring = self.quic_ids.iter().rfind(|(ports, _)| ports.contains(&port));
        declaring.or(self.quic_ids.first()).map(|(_, id)| id.clone())
    }
}

fn hash(label: (&String, &String)) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(label)
}

fn branch_interface(json: &str, ip: IpAddr) -> Option<Box<str>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Entry {
        eni_id: Box<str>,
        private_ip: Option<String>,
        ipv6_addr: Option<String>,
    }
    let holds_ip = |entry: &Entry| {
        entry.private_ip.iter().chain(&entry.ipv6_addr).any(|address| address.parse() == Ok(ip))
    };
    serde_json::from_str::<Vec<Entry>>(json).ok()?.into_iter().find(holds_ip).map(|entry| entry.eni_id)
}

/// The part of a Pod that is decoded.
#[derive(Clone, Debug, Deserialize)]
pub struct PodObject {
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: Option<Box<str>>,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    readiness_gates: Vec<ReadinessGate>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Status {
    #[serde(rename = "podIP")]
    pod_ip: Option<String>,
    phase: Option<String>,
    conditions: Vec<ConditionObject>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    restart_policy: Option<String>,
    ports: Vec<ContainerPort>,
    env: Vec<Variable>,
    lifecycle: Lifecycle,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Lifecycle {
    pre_stop: Option<serde::de::IgnoredAny>,
}

impl Container {
    fn quic_id(&self, variable: &str) -> Option<(Vec<u16>, Arc<str>)> {
        let encoded = self.env.iter().find(|candidate| candidate.name == variable)?.value.as_ref()?;
        let id = format!("0x{}", hex::encode(BASE64_STANDARD.decode(encoded).ok()?));
        Some((self.ports.iter().map(|port| port.container_port).collect(), id.into()))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ContainerPort {
    name: Option<Box<str>>,
    container_port: u16,
}

#[derive(Clone, Deserialize)]
struct Variable {
    name: String,
    value: Option<String>,
}

/// Leaves out the value, which may be a password.
impl std::fmt::Debug for Variable {
    fn fmt(&self, to: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        to.write_str(&self.name)
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReadinessGate {
    condition_type: String,
}

impl ReadinessGate {
    fn trim(&self, conditions: &[ConditionObject]) -> Option<Gate> {
        let binding = self.condition_type.strip_prefix(READINESS_GATE_PREFIX)?.into();
        let found = condition(conditions, &self.condition_type);
        Some(Gate {
            binding,
            condition: found.map(|found| GateCondition {
                status: found.status,
                reason: found.reason.as_deref().unwrap_or_default().into(),
                message: found.message.as_deref().unwrap_or_default().into(),
            }),
            since_ms: found.and_then(|found| Some(found.last_transition_time.as_ref()?.0.as_millisecond())),
        })
    }
}
