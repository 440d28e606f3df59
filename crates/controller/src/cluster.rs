//! The watches that the reconcilers share. A standby replica runs them too, so it can take over as leader at once.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use albatross_api::gateway::{GatewayKind, GatewayObject};
use albatross_api::{IngressClassParams, StoredBinding, TargetGroupBinding};
use albatross_model::{ObjectName, Settings, StackId};
use albatross_runtime::{Index, Scope, Store, metrics};
use albatross_translate::ingress::overflow::Roster;
use albatross_translate::{Listing, Objects, ingress};
use k8s_openapi::api::core::v1::{Namespace, Service};
use k8s_openapi::api::networking::v1::{Ingress, IngressClass};
use kube::core::{ObjectMeta, PartialObjectMeta};
use kube::{Client, Resource};
use parking_lot::RwLock;

use crate::gateway_watches::GatewayWatches;
use crate::{accelerator, recency};

#[derive(Clone)]
pub struct Cluster {
    pub ingresses: Store<Ingress>,
    by_group: Index<String, Ingress>,
    by_class: Index<Option<String>, Ingress>,
    pub classes: Store<IngressClass>,
    pub class_params: Store<IngressClassParams>,
    pub namespace_labels: Store<BTreeMap<String, String>>,
    pub services: Store<Service>,
    pub bindings: Store<TargetGroupBinding>,
    pub(crate) gateways: GatewayWatches,
    /// Unset unless accelerators are turned on.
    pub(crate) accelerators: Option<accelerator::Watches>,
    /// Only the leader has any.
    pub(crate) placements: Arc<RwLock<Placements>>,
}

/// Where the members are of the groups that may have several ALBs.
#[derive(Default)]
pub(crate) struct Placements {
    /// Those of the passes that are running.
    pub rosters: HashMap<StackId, Arc<Roster>>,
    /// By group, the number of each member's ALB.
    pub albs: HashMap<String, HashMap<ObjectName, u16>>,
}

impl Cluster {
    /// Starts every watch, and returns at once.
    pub fn watch(client: &Client, settings: &Settings) -> Self {
        let scope = || Scope::within(settings.watch_namespace.as_deref());
        let ingresses = Store::watch(client, scope(), dated);
        let cluster = Self {
            by_group: ingresses.index(ingress::groups_named_by),
            by_class: ingresses
                .index(|one| vec![one.spec.as_ref().and_then(|spec| spec.ingress_class_name.clone())]),
            ingresses,
            classes: Store::watch(client, Scope::All, trimmed),
            class_params: Store::watch(client, Scope::All, trimmed),
            namespace_labels: Store::watch_as::<Namespace, PartialObjectMeta<Namespace>>(
                client,
                Scope::All,
                |namespace| namespace.metadata.labels.unwrap_or_default(),
            ),
            services: Store::watch(client, scope(), dated),
            bindings: Store::watch(client, scope(), |stored: StoredBinding| trimmed(stored.read())),
            gateways: GatewayWatches::start(client, settings),
            accelerators: settings
                .serves_accelerators()
                .then(|| accelerator::Watches::start(client, settings)),
            placements: Arc::default(),
        };
        cluster.export_sizes();
        cluster
    }

    /// Waits until every store has its initial list. A Gateway's pass checks its optional kinds by itself.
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
                ("gateway", cluster.gateways.len(GatewayKind::Gateway)),
                ("route", GatewayKind::ROUTES.map(|kind| cluster.gateways.len(kind)).iter().sum()),
            ] {
                sizes.with([resource]).set(count as i64);
            }
        });
    }
}

/// Saves memory by dropping `managedFields` and kubectl's last-applied annotation, which are large and never read.
fn trimmed<K: Resource + Clone>(mut object: K) -> K {
    object.meta_mut().managed_fields = None;
    dated(object)
}

/// As [`trimmed`], but keeps the time of the last edit in `managedFields`.
fn dated<K: Resource + Clone>(mut object: K) -> K {
    trim_metadata(object.meta_mut());
    // Deserializing leaves spare capacity in each `Vec`. A clone has none, so it takes less memory.
    object.clone()
}

pub(crate) fn trim_metadata(meta: &mut ObjectMeta) {
    recency::keep_edit_time(meta);
    if let Some(annotations) = &mut meta.annotations {
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    }
}

impl Objects for Cluster {
    fn ingress(&self, name: &ObjectName) -> Option<Arc<Ingress>> {
        self.ingresses.get(&name.namespace, &name.name)
    }

    fn ingresses(&self) -> Vec<Arc<Ingress>> {
        self.ingresses.list()
    }

    fn ingresses_around(&self, group: &str) -> Vec<Arc<Ingress>> {
        let assigned =
            ingress::classes_assigning(group, self).into_iter().flat_map(|class| self.by_class.get(&class));
        let all = assigned.chain(self.by_group.get(&group.to_owned()));
        all.map(|one| (ObjectName::of(&one.metadata), one))
            .collect::<BTreeMap<_, _>>()
            .into_values()
            .collect()
    }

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

    fn services(&self) -> Vec<Arc<Service>> {
        self.services.list()
    }

    fn gateway_object(&self, kind: GatewayKind, name: &ObjectName) -> Option<Arc<GatewayObject>> {
        self.gateways.get(kind, name)
    }

    fn gateway_objects(&self, kind: GatewayKind, namespace: Option<&str>) -> Vec<Arc<GatewayObject>> {
        self.gateways.list(kind, namespace)
    }

    fn gateway_objects_around(&self, kind: GatewayKind, names: &[&ObjectName]) -> Vec<Arc<GatewayObject>> {
        self.gateways.naming(kind, names)
    }

    fn listing(&self, kind: GatewayKind) -> Listing {
        self.gateways.listing(kind)
    }

    fn roster(&self, stack: &StackId) -> Option<Arc<Roster>> {
        self.placements.read().rosters.get(stack).cloned()
    }

    fn placed_on(&self, ingress: &ObjectName, group: &str) -> Option<u16> {
        self.placements.read().albs.get(group)?.get(ingress).copied()
    }
}
