//! The watches that the reconcilers share. A standby keeps them warm, so it can lead at once.

use std::collections::BTreeMap;
use std::sync::Arc;

use albatross_api::{IngressClassParams, TargetGroupBinding};
use albatross_build::Objects;
use albatross_model::{ObjectName, Settings};
use albatross_runtime::{Scope, Store, metrics};
use k8s_openapi::api::core::v1::{Namespace, Service};
use k8s_openapi::api::networking::v1::{Ingress, IngressClass};
use kube::core::PartialObjectMeta;
use kube::{Client, Resource, ResourceExt};

use crate::stack::recency;

#[derive(Clone)]
pub struct Cluster {
    pub ingresses: Store<Ingress>,
    pub classes: Store<IngressClass>,
    pub class_params: Store<IngressClassParams>,
    pub namespace_labels: Store<BTreeMap<String, String>>,
    pub services: Store<Service>,
    pub bindings: Store<TargetGroupBinding>,
}

impl Cluster {
    /// Starts every watch, and returns at once.
    pub fn watch(client: &Client, settings: &Settings) -> Self {
        let scope = || Scope::within(settings.watch_namespace.as_deref());
        let cluster = Self {
            ingresses: Store::watch(client, scope(), dated),
            classes: Store::watch(client, Scope::All, trimmed),
            class_params: Store::watch(client, Scope::All, trimmed),
            namespace_labels: Store::watch_as::<Namespace, PartialObjectMeta<Namespace>>(
                client,
                Scope::All,
                |namespace| namespace.metadata.labels.unwrap_or_default(),
            ),
            services: Store::watch(client, scope(), dated),
            bindings: Store::watch(client, scope(), trimmed),
        };
        cluster.export_sizes();
        cluster
    }

    /// Waits until every store holds a whole list.
    pub async fn synced(&self) {
        tokio::join!(
            self.ingresses.synced(),
            self.classes.synced(),
            self.class_params.synced(),
            self.namespace_labels.synced(),
            self.services.synced(),
            self.bindings.synced(),
        );
    }

    fn export_sizes(&self) {
        let sizes =
            metrics::gauges("awslbc_controller_cache_object_total", "Objects held in memory", ["resource"]);
        let cluster = self.clone();
        metrics::on_scrape(move || {
            for (resource, count) in [
                ("ingress", cluster.ingresses.len()),
                ("service", cluster.services.len()),
                ("targetgroupbinding", cluster.bindings.len()),
            ] {
                sizes.with([resource]).set(count as i64);
            }
        });
    }
}

/// Drops the two parts of an object that are larger than the rest and never read.
fn trimmed<K: Resource + Clone>(mut object: K) -> K {
    object.meta_mut().managed_fields = None;
    dated(object)
}

/// As [`trimmed`], but keeps when the object was last edited.
fn dated<K: Resource + Clone>(mut object: K) -> K {
    recency::keep_edit_time(object.meta_mut());
    if object.meta().annotations.is_some() {
        object.annotations_mut().remove("kubectl.kubernetes.io/last-applied-configuration");
    }
    // Decoding leaves room for four items in every list. A copy has none to spare.
    object.clone()
}

impl Objects for Cluster {
    fn ingress_classes(&self) -> Vec<Arc<IngressClass>> {
        self.classes.list()
    }

    fn class_params(&self, name: &str) -> Option<Arc<IngressClassParams>> {
        self.class_params.get("", name)
    }

    fn namespace_labels(&self, name: &str) -> Option<BTreeMap<String, String>> {
        self.namespace_labels.get("", name).map(|labels| (*labels).clone())
    }

    fn service(&self, name: &ObjectName) -> Option<Arc<Service>> {
        self.services.get(&name.namespace, &name.name)
    }
}
