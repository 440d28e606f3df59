//! The watches of Pods, Nodes and EndpointSlices, which only the binding controller needs.

use std::sync::Arc;

use albatross_api::{TargetGroupBindingSpec, TargetType};
use albatross_model::{ObjectName, Settings};
use albatross_plan::binding::{BackendError, Backends, Endpoints, Node, Pod, Slice};
use albatross_runtime::{Index, Key, Scope, Store};
use k8s_openapi::api::{core, discovery};
use kube::Client;

/// The stores of Pods, Nodes and endpoints. A standby replica runs them too, so that it can lead at once.
#[derive(Clone)]
pub struct Watches {
    pub(super) pods: Store<Pod>,
    pub(super) nodes: Store<Node>,
    pub(super) slices: Store<Slice>,
    by_service: Index<Key, Slice>,
}

/// When the last of these slices was written. Unset if there are none, or one does not say.
pub(super) fn last_written(slices: &[Arc<Slice>]) -> Option<jiff::Timestamp> {
    let times: Option<Vec<_>> = slices.iter().map(|slice| slice.written_s).collect();
    jiff::Timestamp::from_second(times?.into_iter().max()?).ok()
}

impl Watches {
    /// Starts every watch, and returns at once.
    pub fn start(client: &Client, settings: &Settings) -> Self {
        let scope = || Scope::within(settings.watch_namespace.as_deref());
        let (quic_variable, removal_taints) =
            (settings.quic_variable.clone(), settings.node_removal_taints.clone());
        let slices = match settings.enable_endpoint_slices {
            true => Store::watch_as::<discovery::v1::EndpointSlice, _>(client, scope(), Slice::trim),
            false => Store::watch_as::<core::v1::Endpoints, _>(client, scope(), Slice::trim_endpoints),
        };
        Self {
            pods: Store::watch_as::<core::v1::Pod, _>(client, scope(), move |pod| {
                Pod::trim(pod, &quic_variable)
            }),
            nodes: Store::watch_as::<core::v1::Node, _>(client, Scope::All, move |node| {
                Node::trim(node, &removal_taints)
            }),
            by_service: slices.index(|slice| vec![service_of(slice)]),
            slices,
        }
    }

    /// Waits until every store holds a whole list.
    pub async fn synced(&self) {
        tokio::join!(self.pods.synced(), self.nodes.synced(), self.slices.synced());
    }

    /// Waits until only the list of Pods, by far the longest, may be unfinished.
    pub async fn usable(&self) {
        tokio::join!(self.pods.begun(), self.nodes.synced(), self.slices.synced());
    }

    pub(crate) fn has_all_pods(&self) -> bool {
        self.pods.is_synced()
    }

    pub(super) fn slices_of(&self, service: &Key) -> Vec<Arc<Slice>> {
        self.by_service.get(service)
    }

    /// About how many targets a target group for this Service has.
    pub fn count_targets(&self, service: &ObjectName, target_type: TargetType) -> usize {
        match target_type {
            TargetType::Instance => self.nodes.len(),
            TargetType::Ip => {
                let slices = self.by_service.get(&Key::new(&service.namespace, &service.name));
                // A Service with both address families lists each Pod twice.
                let family = slices.first().and_then(|slice| slice.family);
                let subsets =
                    slices.iter().filter(|slice| slice.family == family).flat_map(|slice| &slice.subsets);
                subsets.map(|subset| subset.members.len()).sum()
            }
        }
    }

    /// Whether every watch is running. While one is not, the stores can disagree.
    pub(super) fn are_live(&self) -> bool {
        self.pods.is_current() && self.nodes.is_current() && self.slices.is_current()
    }

    /// The endpoints behind a port of a Service.
    pub(super) fn endpoints(
        &self,
        (key, service): (&Key, Option<&core::v1::Service>),
        spec: &TargetGroupBindingSpec,
        target_type: TargetType,
        port: &core::v1::ServicePort,
        fail_open: bool,
    ) -> Result<Endpoints, BackendError> {
        let backends = self.behind(key, service.and_then(|service| service.spec.as_ref()));
        match target_type {
            TargetType::Ip => Ok(Endpoints::of_pods(spec, port, &backends, fail_open)),
            TargetType::Instance => Endpoints::of_nodes(spec, port, &backends, fail_open),
        }
    }

    pub(super) fn behind<'a>(
        &'a self,
        service: &'a Key,
        spec: Option<&'a core::v1::ServiceSpec>,
    ) -> impl Backends + 'a {
        Behind { watches: self, service, spec }
    }
}

pub(super) fn service_of(slice: &Slice) -> Key {
    Key::new(&*slice.namespace, &*slice.service)
}

struct Behind<'a> {
    watches: &'a Watches,
    service: &'a Key,
    spec: Option<&'a core::v1::ServiceSpec>,
}

impl Backends for Behind<'_> {
    fn service(&self) -> Option<&core::v1::ServiceSpec> {
        self.spec
    }

    fn slices(&self) -> Vec<Arc<Slice>> {
        self.watches.slices_of(self.service)
    }

    fn pod(&self, namespace: &str, name: &str) -> Option<Arc<Pod>> {
        let mut pod = self.watches.pods.get(namespace, name)?;
        // A Pod's gates name bindings in the Pod's own namespace, so hide them from a binding in another.
        if namespace != self.service.namespace {
            Arc::make_mut(&mut pod).gates = Box::default();
        }
        Some(pod)
    }

    fn node(&self, name: &str) -> Option<Arc<Node>> {
        self.watches.nodes.get("", name)
    }

    fn nodes(&self) -> Vec<Arc<Node>> {
        self.watches.nodes.list()
    }
}
