//! Nodes and Pods in bulk. Pods are written to etcd, status and all, which the API does not allow in one step.
//! The API server serves them like any other, and the real controller makes their EndpointSlices.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use aws_sim::{Instance, InterfaceSpec, Sim, SubnetSpec, Transport};
use k8s_openapi::api::core::v1;
use kube::Api;
use sandbox::{ControlPlane, Sandbox};
use serde_json::{Value, json};

use crate::scene::{App, PORT, Scene};

/// A target is healthy if it has a backend. The benchmark sends no traffic, so nothing need listen there.
const BACKEND: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 9);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Pending,
    Starting,
    /// Its containers are ready. With a gate, the Pod is not.
    Ready,
    Terminating,
    Gone,
}

#[derive(Clone, Debug)]
pub struct Pod {
    pub app: App,
    pub name: String,
    pub address: IpAddr,
    /// The condition type of its readiness gate.
    pub gate: Option<String>,
    serial: usize,
}

pub struct Fleet {
    aws: Sim,
    control_plane: Arc<ControlPlane>,
    instances: Vec<Instance>,
    template: Value,
    made: AtomicUsize,
}

impl Fleet {
    /// Makes the Nodes. The sandbox's kubelet does not know them, and so leaves their Pods alone.
    pub async fn start(sandbox: &Sandbox, scene: Scene) -> Result<Self> {
        let (network, api) = (&sandbox.network, Api::<v1::Node>::all(sandbox.cluster.client()));
        let mut subnets = network.private_subnets.clone();
        for ((subnet, zone), block) in subnets.iter_mut().zip(&network.zones).zip(scene.pod_blocks()) {
            let (vpc_id, zone, cidr) = (network.vpc_id.clone(), zone.clone(), block.parse()?);
            *subnet = sandbox.aws.add_subnet(SubnetSpec { vpc_id, zone, cidr, ..SubnetSpec::default() })?;
        }
        let mut instances = Vec::new();
        for index in 0..scene.nodes() {
            let zone = index % network.zones.len();
            let instance = sandbox.aws.add_instance(InterfaceSpec {
                subnet_id: subnets[zone].clone(),
                security_groups: vec![network.node_security_group.clone()],
                ..InterfaceSpec::default()
            })?;
            let node = node(&node_name(index), &network.zones[zone], &instance);
            api.create(&Default::default(), &serde_json::from_value(node)?).await?;
            instances.push(instance);
        }
        Ok(Self {
            aws: sandbox.aws.clone(),
            control_plane: sandbox.control_plane.clone(),
            instances,
            template: serde_json::from_str(include_str!("pod.json"))?,
            made: AtomicUsize::new(0),
        })
    }

    /// A Pod with an address that no other has had. The cluster does not know it yet.
    pub fn pod(&self, app: &App) -> Result<Pod> {
        let serial = self.made.fetch_add(1, Ordering::Relaxed);
        let interface = &self.instances[serial % self.instances.len()].interface_id;
        let address = self.aws.assign_address(interface, None)?;
        self.aws.set_backend(address, PORT, Transport::Tcp, BACKEND)?;
        let name = format!("{}-7c9d6b5f84-{serial:05}", app.name);
        Ok(Pod { app: app.clone(), name, address, gate: None, serial })
    }

    pub async fn set(&self, pods: &[Pod], phase: Phase) -> Result<()> {
        let entry = |pod: &Pod| {
            let object = (phase != Phase::Gone).then(|| self.object(pod, phase));
            (format!("pods/{}/{}", pod.app.namespace, pod.name), object)
        };
        self.control_plane.store(pods.iter().map(entry)).await
    }

    fn object(&self, pod: &Pod, phase: Phase) -> Value {
        let mut object = self.template.clone();
        let node = pod.serial % self.instances.len();
        let metadata = &mut object["metadata"];
        metadata["namespace"] = json!(pod.app.namespace);
        metadata["name"] = json!(pod.name);
        metadata["uid"] = json!(format!("00000000-0000-4000-8000-{:012x}", pod.serial));
        metadata["labels"]["app"] = json!(pod.app.name);
        if phase == Phase::Terminating {
            metadata["deletionTimestamp"] = json!("2026-01-02T00:00:00Z");
            metadata["deletionGracePeriodSeconds"] = json!(30);
        }
        object["spec"]["nodeName"] = json!(node_name(node));
        if let Some(gate) = &pod.gate {
            object["spec"]["readinessGates"] = json!([{"conditionType": gate}]);
        }
        if phase == Phase::Pending {
            object["status"] = json!({"phase": "Pending"});
            return object;
        }
        let condition = |kind: &str, holds: bool| {
            let status = if holds { "True" } else { "False" };
            json!({"type": kind, "status": status, "lastTransitionTime": "2026-01-01T00:00:05Z"})
        };
        let (status, containers_ready) = (&mut object["status"], phase != Phase::Starting);
        status["hostIP"] = json!(self.instances[node].address);
        status["podIP"] = json!(pod.address);
        status["podIPs"] = json!([{"ip": pod.address}]);
        status["containerStatuses"][0]["ready"] = json!(containers_ready);
        status["conditions"] = json!([
            condition("PodScheduled", true),
            condition("Initialized", true),
            condition("ContainersReady", containers_ready),
            condition("Ready", containers_ready && pod.gate.is_none()),
        ]);
        object
    }
}

fn node_name(index: usize) -> String {
    format!("worker-{index:03}")
}

fn node(name: &str, zone: &str, instance: &Instance) -> Value {
    let image = |index: usize| {
        let names = [
            format!("registry.example.com/app@sha256:{index:064x}"),
            format!("registry.example.com/app:1.{index}"),
        ];
        json!({"names": names, "sizeBytes": 100_000_000})
    };
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, "topology.kubernetes.io/zone": zone}},
        "spec": {"providerID": format!("aws:///{zone}/{}", instance.id)},
        "status": {
            "addresses": [{"type": "InternalIP", "address": instance.address}],
            "conditions": [{"type": "Ready", "status": "True"}],
            "images": (0..25).map(image).collect::<Vec<_>>(),
        },
    })
}
