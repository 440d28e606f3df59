//! Which Pods or nodes a binding registers.

use std::collections::BTreeSet;
use std::sync::Arc;

use albatross_api::{TargetGroupBindingSpec, TargetGroupProtocol};
use k8s_openapi::api::core::v1::{Service, ServicePort};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::{Selector, SelectorExt};

use super::{Member, Node, Pod, Slice, Target, TargetId, Truth};

/// The objects from which one binding's endpoints are chosen.
pub trait Backends {
    /// The slices of the binding's Service.
    fn slices(&self) -> Vec<Arc<Slice>>;
    /// A Pod of the binding's namespace.
    fn pod(&self, name: &str) -> Option<Arc<Pod>>;
    fn node(&self, name: &str) -> Option<Arc<Node>>;
    fn nodes(&self) -> Vec<Arc<Node>>;
}

/// A target, and what answers there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub target: Target,
    pub backend: Backend,
}

/// What answers at a target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Backend {
    Pod(Arc<Pod>),
    Node(Arc<Node>),
}

impl Endpoint {
    /// The Pod of an `ip` target.
    pub fn pod(&self) -> Option<&Arc<Pod>> {
        match &self.backend {
            Backend::Pod(pod) => Some(pod),
            Backend::Node(_) => None,
        }
    }
}

/// The endpoints of a binding.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Endpoints {
    /// Those to register, in the order of their targets.
    pub chosen: Vec<Endpoint>,
    /// Pods that are not ready or are shutting down. Traffic may still be on its way to them.
    pub others: Vec<Endpoint>,
    /// While nothing is chosen, the targets that are better left registered than none at all.
    pub last_resort: BTreeSet<IpAndPort>,
    /// Why some Pods or nodes cannot be registered.
    pub skipped: Vec<String>,
}

/// Where a Pod listens.
pub type IpAndPort = (std::net::IpAddr, u16);

/// Why a binding has no endpoints to choose from.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BackendError {
    #[error(
        "spec.serviceRef.name: Service {0:?} does not exist in this namespace; create it or correct the name"
    )]
    NoService(String),
    #[error("spec.serviceRef.port: Service {service:?} has no port {port}; add it or name one of its ports")]
    NoPort { service: String, port: String },
    #[error(
        "spec.targetType: instance targets need a node port, and Service {0:?} has none for this port; \
         make it a NodePort or LoadBalancer Service, or use ip targets"
    )]
    NoNodePort(String),
    #[error("spec.nodeSelector: {0}; use In or NotIn with values, or Exists or DoesNotExist")]
    NodeSelector(String),
}

/// The port of the Service that a binding names.
pub fn service_port<'a>(
    spec: &TargetGroupBindingSpec,
    service: Option<&'a Service>,
) -> Result<&'a ServicePort, BackendError> {
    let reference = &spec.service_ref;
    let service = service.ok_or_else(|| BackendError::NoService(reference.name.clone()))?;
    let mut ports = service.spec.iter().flat_map(|spec| spec.ports.iter().flatten());
    let (found, port) = match &reference.port {
        IntOrString::Int(number) => (ports.find(|port| port.port == *number), number.to_string()),
        IntOrString::String(name) => {
            (ports.find(|port| port.name.as_deref().unwrap_or_default() == name), format!("named {name:?}"))
        }
    };
    found.ok_or_else(|| BackendError::NoPort { service: reference.name.clone(), port })
}

enum Fitness {
    Target,
    /// Its node has stopped reporting, which may be the control plane's fault and not the node's.
    Reserve,
    Unfit,
}

fn fitness(member: &Member, pod: &Pod, backends: &impl Backends) -> Fitness {
    if member.ready {
        return Fitness::Target;
    }
    // A Pod whose containers are ready may be waiting only for its gate, which needs the target.
    let node = pod.node.as_deref().filter(|_| pod.containers_ready).and_then(|name| backends.node(name));
    match node.map(|node| node.ready) {
        Some(Truth::True) if !member.terminating => Fitness::Target,
        Some(Truth::Unknown) => Fitness::Reserve,
        _ => Fitness::Unfit,
    }
}

impl Endpoints {
    /// The endpoints of an `ip` binding.
    pub fn of_pods(
        spec: &TargetGroupBindingSpec,
        port: &ServicePort,
        backends: &impl Backends,
        fail_open: bool,
    ) -> Self {
        use TargetGroupProtocol::{Quic, TcpQuic};
        let quic = matches!(spec.target_group_protocol, Some(Quic | TcpQuic));
        let family = spec.ip_address_type.unwrap_or_default();
        let port_name = port.name.as_deref().unwrap_or_default();
        let slices = backends.slices();
        let of_family = slices.iter().filter(|slice| slice.family.is_none_or(|its| its == family));
        let members = of_family.flat_map(|slice| &slice.subsets).flat_map(|subset| {
            let ports = subset.ports.iter().filter(|(name, _)| port_name.is_empty() || &**name == port_name);
            ports.flat_map(|&(_, port)| subset.members.iter().map(move |member| (member, port)))
        });

        let (mut endpoints, mut reserve) = (Self::default(), Vec::new());
        for (member, port) in members {
            if member.ready || member.serving {
                endpoints.last_resort.insert((member.ip, port));
            }
            let Some(pod) = backends.pod(&member.pod) else { continue };
            let quic_id = quic.then(|| pod.quic_id(port)).flatten();
            let list = match fitness(member, &pod, backends) {
                Fitness::Target if quic && quic_id.is_none() => {
                    endpoints.skipped.push(format!(
                        "Pod {:?} has no QUIC server ID; annotate it with its QUIC containers and give them the variable",
                        pod.name
                    ));
                    continue;
                }
                Fitness::Target => &mut endpoints.chosen,
                Fitness::Reserve if quic == quic_id.is_some() => &mut reserve,
                Fitness::Reserve | Fitness::Unfit => &mut endpoints.others,
            };
            let target = Target { id: TargetId::Ip(member.ip), port, quic_id };
            list.push(Endpoint { target, backend: Backend::Pod(pod) });
        }
        match endpoints.chosen.is_empty() && fail_open {
            true => endpoints.chosen = reserve,
            false => endpoints.others.append(&mut reserve),
        }
        // A shared target group has other clusters' targets to fall back on.
        if !endpoints.chosen.is_empty() || spec.multi_cluster_target_group {
            endpoints.last_resort.clear();
        }
        endpoints.sorted()
    }

    /// The endpoints of an `instance` binding.
    pub fn of_nodes(
        spec: &TargetGroupBindingSpec,
        port: &ServicePort,
        backends: &impl Backends,
        fail_open: bool,
    ) -> Result<Self, BackendError> {
        let node_port = port.node_port.and_then(|port| u16::try_from(port).ok()).filter(|&port| port != 0);
        let port = node_port.ok_or_else(|| BackendError::NoNodePort(spec.service_ref.name.clone()))?;
        let selector = Selector::try_from(spec.node_selector.clone().unwrap_or_default())
            .map_err(|error| BackendError::NodeSelector(error.0))?;

        let (mut endpoints, mut reserve) = (Self::default(), Vec::new());
        for node in backends.nodes() {
            if node.ready == Truth::False || !node.takes_traffic() || !selector.matches(&node.labels) {
                continue;
            }
            let Some(instance) = node.instance.clone() else {
                endpoints.skipped.push(format!(
                    "Node {:?} has no EC2 instance in spec.providerID; set it, or leave the node out with spec.nodeSelector",
                    node.name
                ));
                continue;
            };
            let list = if node.ready == Truth::True { &mut endpoints.chosen } else { &mut reserve };
            let target = Target { id: TargetId::Instance(instance), port, quic_id: None };
            list.push(Endpoint { target, backend: Backend::Node(node) });
        }
        if endpoints.chosen.is_empty() && fail_open {
            endpoints.chosen = reserve;
        }
        Ok(endpoints.sorted())
    }

    fn sorted(mut self) -> Self {
        for list in [&mut self.chosen, &mut self.others] {
            list.sort_by(|a, b| a.target.cmp(&b.target));
            list.shrink_to_fit();
        }
        self.skipped.sort();
        self
    }

    /// Whether the same Pods or nodes are behind the same targets, whatever their conditions say.
    pub fn has_same_backends(&self, other: &Self) -> bool {
        fn identity(endpoint: &Endpoint) -> impl PartialEq {
            (&endpoint.target, endpoint.pod().map(|pod| (&pod.uid, &pod.node, &pod.branch_interface)))
        }
        let are_same = |ours: &[Endpoint], theirs: &[Endpoint]| {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| identity(a) == identity(b))
        };
        are_same(&self.chosen, &other.chosen) && are_same(&self.others, &other.others)
    }

    /// The targets to register.
    pub fn targets(&self) -> BTreeSet<Target> {
        self.chosen.iter().map(|endpoint| endpoint.target.clone()).collect()
    }

    /// Whether a target that is not chosen should stay registered all the same.
    pub fn spares(&self, target: &Target) -> bool {
        matches!(target.id, TargetId::Ip(ip) if self.last_resort.contains(&(ip, target.port)))
    }
}
