//! Node ports and health check node ports, as kube-proxy serves them.

use std::collections::BTreeMap;

use anyhow::Result;
use aws_sim::{Sim, Transport};
use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;

use super::Node;
use super::echo::{EchoServer, Responder};

/// A running Pod, as far as Services care.
pub(super) struct Endpoint {
    pub namespace: String,
    pub labels: BTreeMap<String, String>,
    pub node: String,
    pub ready: bool,
    pub terminating: bool,
    pub ports: Vec<OpenPort>,
}

#[derive(Clone)]
pub(super) struct OpenPort {
    pub name: Option<String>,
    pub transport: Transport,
    pub responder: Responder,
}

pub(super) fn transport(protocol: Option<&str>) -> Transport {
    if protocol == Some("UDP") { Transport::Udp } else { Transport::Tcp }
}

/// An instance ID, a port and a protocol.
type Socket = (String, u16, Transport);

/// The ports that one Service has open on the nodes.
pub(super) struct NodePorts {
    aws: Sim,
    namespace: String,
    spec: ServiceSpec,
    open: Vec<(Socket, EchoServer)>,
}

impl NodePorts {
    pub fn new(aws: &Sim) -> Self {
        Self { aws: aws.clone(), namespace: String::new(), spec: ServiceSpec::default(), open: Vec::new() }
    }

    pub fn describe(&mut self, service: Service) {
        self.namespace = service.namespace().unwrap_or_default();
        self.spec = service.spec.unwrap_or_default();
    }

    pub fn selects(&self, pod: &Endpoint) -> bool {
        let matches = |selector: &BTreeMap<_, _>| {
            selector.iter().all(|(key, value)| pod.labels.get(key) == Some(value))
        };
        pod.namespace == self.namespace && self.spec.selector.as_ref().is_some_and(matches)
    }

    /// Opens the ports that have a Pod to answer, and closes the others.
    pub fn refresh<'a>(&mut self, nodes: &[Node], pods: impl Iterator<Item = &'a Endpoint>) -> Result<()> {
        let pods: Vec<_> = pods.filter(|pod| pod.ready && self.selects(pod)).collect();
        let mut wanted: Vec<_> = nodes.iter().flat_map(|node| self.wanted_on(node, &pods)).collect();
        wanted.retain(|(_, responders)| !responders.is_empty());

        self.close_unless(|socket| wanted.iter().any(|(other, _)| other == socket));
        for (socket, responders) in wanted {
            if let Some((_, server)) = self.open.iter().find(|(other, _)| *other == socket) {
                server.set_responders(responders);
            } else {
                let server = EchoServer::start(socket.2, responders)?;
                self.aws.set_backend(&socket.0, socket.1, socket.2, server.address())?;
                self.open.push((socket, server));
            }
        }
        Ok(())
    }

    fn wanted_on(&self, node: &Node, pods: &[&Endpoint]) -> Vec<(Socket, Vec<Responder>)> {
        let local_only = self.spec.external_traffic_policy.as_deref() == Some("Local");
        let eligible = pods.iter().copied().filter(|pod| !local_only || pod.node == node.name);
        let (terminating, staying): (Vec<_>, Vec<_>) = eligible.partition(|pod| pod.terminating);
        // Terminating Pods serve when no others can, but they do not pass the health check.
        let serving = if staying.is_empty() { &terminating } else { &staying };
        let socket = |port: Option<i32>, transport| {
            Some((node.instance.id.clone(), port?.try_into().ok()?, transport))
        };

        let traffic = self.spec.ports.iter().flatten().filter_map(|port| {
            let responders = serving.iter().filter_map(|pod| responder(pod, port)).collect();
            Some((socket(port.node_port, transport(port.protocol.as_deref()))?, responders))
        });
        let health = socket(self.spec.health_check_node_port, Transport::Tcp)
            .map(|socket| (socket, staying.iter().map(|_| Responder::default()).collect()));
        traffic.chain(health).collect()
    }

    fn close_unless(&mut self, keep: impl Fn(&Socket) -> bool) {
        for ((instance, port, transport), _) in self.open.extract_if(.., |(socket, _)| !keep(socket)) {
            self.aws.remove_backend(&instance, port, transport);
        }
    }
}

impl Drop for NodePorts {
    fn drop(&mut self) {
        self.close_unless(|_| false);
    }
}

fn responder(pod: &Endpoint, port: &ServicePort) -> Option<Responder> {
    let is_target = |open: &OpenPort| match &port.target_port {
        Some(IntOrString::String(name)) => open.name.as_ref() == Some(name),
        Some(IntOrString::Int(number)) => i32::from(open.responder.identity.port) == *number,
        None => false,
    };
    let wanted = transport(port.protocol.as_deref());
    pod.ports
        .iter()
        .find(|open| open.transport == wanted && is_target(open))
        .map(|open| open.responder.clone())
}
