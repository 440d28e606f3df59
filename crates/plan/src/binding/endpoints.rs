//! Which Pods or nodes a binding registers.

use std::collections::BTreeSet;
use std::sync::Arc;

use albatross_api::{TargetGroupBindingSpec, TargetGroupProtocol};
use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::{Selector, SelectorExt};

use super::{Member, Node, Pod, Slice, Target, TargetId, Truth};

/// The objects from which one binding's endpoints are chosen.
pub trait Backends {
    /// The binding's Service.
    fn service(&self) -> Option<&ServiceSpec>;
    /// The slices of that Service.
    fn slices(&self) -> Vec<Arc<Slice>>;
    fn pod(&self, namespace: &str, name: &str) -> Option<Arc<Pod>>;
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

    /// The node of an `instance` target.
    pub fn node(&self) -> Option<&Arc<Node>> {
        match &self.backend {
            Backend::Pod(_) => None,
            Backend::Node(node) => Some(node),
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
    /// The Pods that a slice written by hand names, and that cannot be found.
    pub missing: Vec<String>,
    /// The nodes that are chosen although an autoscaler has marked them.
    pub reprieved: Vec<Box<str>>,
    /// Whether the slices have yet to show the Service's `targetPort`.
    pub is_behind: bool,
    /// Whether they come from slices that Kubernetes does not make, since the Service has no selector.
    pub are_hand_made: bool,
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
         make it a NodePort or LoadBalancer Service, or bind a target group of ip targets instead"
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
    // With `publishNotReadyAddresses`, an endpoint stays ready while its Pod terminates.
    let is_terminating = member.terminating || pod.terminating;
    if member.ready && !is_terminating {
        return Fitness::Target;
    }
    // A Pod whose containers are ready may be waiting only for its gate, which needs the target.
    let node = pod.node.as_deref().filter(|_| pod.containers_ready).and_then(|name| backends.node(name));
    match node.map(|node| node.ready) {
        Some(Truth::True) if !is_terminating => Fitness::Target,
        Some(Truth::Unknown) => Fitness::Reserve,
        _ => Fitness::Unfit,
    }
}

fn is_target_port(port: &ServicePort, endpoint: &Endpoint) -> bool {
    match &port.target_port {
        Some(IntOrString::Int(number)) => *number == i32::from(endpoint.target.port),
        Some(IntOrString::String(name)) => {
            endpoint.pod().and_then(|pod| pod.port_named(name)) == Some(endpoint.target.port)
        }
        None => true,
    }
}

/// Whether a node's port answers only for the Pods on that node.
pub fn is_local(service: &ServiceSpec) -> bool {
    service.external_traffic_policy.as_deref() == Some("Local")
}

/// Those of the `marked` nodes that must go on serving, since none of the `unmarked` can.
fn reprieve(mut marked: Vec<Endpoint>, unmarked: &[Endpoint], backends: &impl Backends) -> Vec<Endpoint> {
    if unmarked.is_empty() || marked.is_empty() {
        return marked;
    }
    let (mut ready, mut serving) = (BTreeSet::new(), BTreeSet::new());
    for slice in backends.slices().iter().filter(|_| backends.service().is_some_and(is_local)) {
        for member in slice.members().filter(|member| member.ready || member.serving) {
            let (namespace, name) = member.pod_in(slice);
            let nodes = if member.ready && !member.terminating { &mut ready } else { &mut serving };
            nodes.extend(backends.pod(namespace, name).and_then(|pod| pod.node.clone()));
        }
    }
    let is_among =
        |nodes: &BTreeSet<Box<str>>, it: &Endpoint| it.node().is_some_and(|node| nodes.contains(&node.name));
    let has_successor = unmarked.iter().any(|it| is_among(&ready, it));
    marked.retain(|it| !has_successor && (is_among(&ready, it) || is_among(&serving, it)));
    marked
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
        let subsets = of_family.flat_map(|slice| slice.subsets.iter().map(move |subset| (slice, subset)));
        let members = subsets.flat_map(|(slice, subset)| {
            let ports = subset.ports.iter().filter(|(name, _)| port_name.is_empty() || &**name == port_name);
            ports.flat_map(move |&(_, port)| subset.members.iter().map(move |member| (slice, member, port)))
        });

        let (mut endpoints, mut reserve) = (Self::default(), Vec::new());
        let has_selector = backends.service().is_some_and(|service| service.selector.is_some());
        for (slice, member, port) in members {
            if member.ready || member.serving {
                endpoints.last_resort.insert((member.ip, port));
            }
            let (namespace, name) = member.pod_in(slice);
            let Some(mut pod) = backends.pod(namespace, name) else {
                endpoints.missing.extend((!has_selector).then(|| format!("{namespace}/{name}")));
                continue;
            };
            // The watch of Pods can be behind that of slices. In a hand-made one, only `serving` says that a Pod answers.
            if member.terminating && !pod.terminating && (member.serving || has_selector) {
                let pod = Arc::make_mut(&mut pod);
                pod.terminating = true;
                pod.containers_ready |= member.serving;
            }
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
        if slices.iter().flat_map(|slice| &slice.subsets).any(|subset| subset.without_pods > 0) {
            let fix = "give each a targetRef to its Pod, or use instance targets";
            endpoints.skipped.push(format!("Addresses without a Pod are left out; {fix}"));
        }
        endpoints.are_hand_made = !has_selector;
        endpoints.is_behind = has_selector
            && !endpoints.chosen.is_empty()
            && !endpoints.chosen.iter().any(|endpoint| is_target_port(port, endpoint));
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

        let (mut endpoints, mut marked, mut reserve) = (Self::default(), Vec::new(), Vec::new());
        for node in
            backends.nodes().into_iter().filter(|it| it.takes_traffic() && selector.matches(&it.labels))
        {
            let list = match (node.ready, node.leaving) {
                (Truth::True, false) => &mut endpoints.chosen,
                (Truth::True, true) if node.instance.is_some() => &mut marked,
                (Truth::Unknown, leaving) if !leaving || node.instance.is_some() => &mut reserve,
                _ => continue,
            };
            let Some(instance) = node.instance.clone() else {
                endpoints.skipped.push(format!(
                    "Node {:?} has no EC2 instance in spec.providerID; set it, or leave the node out with spec.nodeSelector",
                    node.name
                ));
                continue;
            };
            let target = Target { id: TargetId::Instance(instance), port, quic_id: None };
            list.push(Endpoint { target, backend: Backend::Node(node) });
        }
        let marked = reprieve(marked, &endpoints.chosen, backends);
        endpoints.reprieved = marked.iter().filter_map(|it| Some(it.node()?.name.clone())).collect();
        endpoints.chosen.extend(marked);
        if endpoints.chosen.is_empty() && fail_open {
            let is_marked = |endpoint: &Endpoint| endpoint.node().is_some_and(|node| node.leaving);
            if !reserve.iter().all(is_marked) {
                reserve.retain(|endpoint| !is_marked(endpoint));
            }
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
        self.missing.sort();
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

    /// The endpoint at a target, if it is chosen.
    pub fn chosen_at(&self, target: &Target) -> Option<&Endpoint> {
        self.chosen.get(self.chosen.binary_search_by(|it| it.target.cmp(target)).ok()?)
    }

    /// The endpoint at a target, if it is among the others.
    pub fn other_at(&self, target: &Target) -> Option<&Endpoint> {
        self.others.get(self.others.binary_search_by(|it| it.target.cmp(target)).ok()?)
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
