//! The cluster's objects, as far as albatross looks them up.

use std::collections::BTreeMap;
use std::sync::Arc;

use albatross_api::IngressClassParams;
use albatross_api::accelerator::GlobalAccelerator;
use albatross_api::gateway::{GatewayKind, GatewayObject};
use albatross_model::{ObjectName, StackId};
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::networking::v1::{Ingress, IngressClass};

use crate::ingress::overflow::{Placement, Roster};

/// Look-ups that never wait. `None` means that the object does not exist.
pub trait Objects: Sync {
    fn ingress(&self, name: &ObjectName) -> Option<Arc<Ingress>>;
    fn ingresses(&self) -> Vec<Arc<Ingress>>;

    /// Each Ingress that is in a group or holds one of its finalizers, and maybe others.
    fn ingresses_around(&self, _group: &str) -> Vec<Arc<Ingress>> {
        self.ingresses()
    }

    fn ingress_classes(&self) -> Vec<Arc<IngressClass>>;
    fn class_params(&self, name: &str) -> Option<Arc<IngressClassParams>>;
    /// Asked only for a class whose params select namespaces.
    fn namespace_labels(&self, name: &str) -> Option<BTreeMap<String, String>>;
    fn service(&self, name: &ObjectName) -> Option<Arc<Service>>;
    fn services(&self) -> Vec<Arc<Service>>;
    /// These kinds are optional, so "none" means nothing unless [`Self::listing`] says that the kind is listed.
    fn gateway_object(&self, kind: GatewayKind, name: &ObjectName) -> Option<Arc<GatewayObject>>;
    fn gateway_objects(&self, kind: GatewayKind, namespace: Option<&str>) -> Vec<Arc<GatewayObject>>;

    /// Each object of a kind that has a parent or a backend of one of these names, and maybe others or some twice.
    /// All are from one moment, so one that moves between these parents is among them.
    fn gateway_objects_around(&self, kind: GatewayKind, _names: &[&ObjectName]) -> Vec<Arc<GatewayObject>> {
        self.gateway_objects(kind, None)
    }

    fn listing(&self, kind: GatewayKind) -> Listing;
    /// Unset unless the stack is an ALB of a group that may have several.
    fn roster(&self, stack: &StackId) -> Option<Arc<Roster>>;
    /// The number of the ALB on which a member of such a group was last placed.
    fn placed_on(&self, ingress: &ObjectName, group: &str) -> Option<u16>;
}

/// What is known of the objects of an optional kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    Listed,
    /// The cluster has no such CRD, or not in the version that we read.
    NotServed,
    Forbidden,
    /// There has been no answer yet.
    Pending,
}

/// Objects held in memory, by name.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub ingresses: BTreeMap<ObjectName, Arc<Ingress>>,
    pub ingress_classes: BTreeMap<String, Arc<IngressClass>>,
    pub class_params: BTreeMap<String, Arc<IngressClassParams>>,
    pub namespace_labels: BTreeMap<String, BTreeMap<String, String>>,
    pub services: BTreeMap<ObjectName, Arc<Service>>,
    pub gateway_objects: BTreeMap<(GatewayKind, ObjectName), Arc<GatewayObject>>,
    pub accelerators: BTreeMap<ObjectName, Arc<GlobalAccelerator>>,
    /// The kinds that could not be listed.
    pub unlisted: BTreeMap<GatewayKind, Listing>,
    pub rosters: BTreeMap<StackId, Arc<Roster>>,
}

impl Snapshot {
    /// Replaces the rosters of a group.
    pub fn set_placement(&mut self, group: &str, placement: &Placement) {
        self.rosters.retain(|stack, _| stack.number_in(group).is_none());
        let rosters = placement.rosters.iter();
        self.rosters.extend(rosters.map(|(number, one)| (StackId::of_group(group, *number), one.clone())));
    }
}

impl Objects for Snapshot {
    fn ingress(&self, name: &ObjectName) -> Option<Arc<Ingress>> {
        self.ingresses.get(name).cloned()
    }

    fn ingresses(&self) -> Vec<Arc<Ingress>> {
        self.ingresses.values().cloned().collect()
    }

    fn ingress_classes(&self) -> Vec<Arc<IngressClass>> {
        self.ingress_classes.values().cloned().collect()
    }

    fn class_params(&self, name: &str) -> Option<Arc<IngressClassParams>> {
        self.class_params.get(name).cloned()
    }

    fn namespace_labels(&self, name: &str) -> Option<BTreeMap<String, String>> {
        self.namespace_labels.get(name).cloned()
    }

    fn service(&self, name: &ObjectName) -> Option<Arc<Service>> {
        self.services.get(name).cloned()
    }

    fn services(&self) -> Vec<Arc<Service>> {
        self.services.values().cloned().collect()
    }

    fn gateway_object(&self, kind: GatewayKind, name: &ObjectName) -> Option<Arc<GatewayObject>> {
        self.gateway_objects.get(&(kind, name.clone())).cloned()
    }

    fn gateway_objects(&self, kind: GatewayKind, namespace: Option<&str>) -> Vec<Arc<GatewayObject>> {
        let from = self.gateway_objects.range((kind, ObjectName::new(namespace.unwrap_or_default(), ""))..);
        let is_within =
            |one: &&Arc<GatewayObject>| one.kind == kind && namespace.is_none_or(|it| it == one.namespace());
        from.map(|(_, one)| one).take_while(is_within).cloned().collect()
    }

    fn listing(&self, kind: GatewayKind) -> Listing {
        self.unlisted.get(&kind).copied().unwrap_or(Listing::Listed)
    }

    fn roster(&self, stack: &StackId) -> Option<Arc<Roster>> {
        self.rosters.get(stack).cloned()
    }

    fn placed_on(&self, ingress: &ObjectName, group: &str) -> Option<u16> {
        let mut rosters = self.rosters.iter().filter(|(stack, _)| stack.number_in(group).is_some());
        rosters.find_map(|(_, roster)| roster.seats.get(ingress)?.alb)
    }
}
