//! The cluster's objects, as far as a build looks them up.

use std::collections::BTreeMap;
use std::sync::Arc;

use albatross_api::IngressClassParams;
use albatross_model::ObjectName;
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::networking::v1::IngressClass;

/// Look-ups that never wait. `None` means that the object does not exist.
pub trait Objects {
    fn ingress_classes(&self) -> Vec<Arc<IngressClass>>;
    fn class_params(&self, name: &str) -> Option<Arc<IngressClassParams>>;
    /// Asked only for a class whose params select namespaces.
    fn namespace_labels(&self, name: &str) -> Option<BTreeMap<String, String>>;
    fn service(&self, name: &ObjectName) -> Option<Arc<Service>>;
}

/// Objects held in memory, by name.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub ingress_classes: BTreeMap<String, Arc<IngressClass>>,
    pub class_params: BTreeMap<String, Arc<IngressClassParams>>,
    pub namespace_labels: BTreeMap<String, BTreeMap<String, String>>,
    pub services: BTreeMap<ObjectName, Arc<Service>>,
}

impl Objects for Snapshot {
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
}
