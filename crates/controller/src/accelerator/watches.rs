//! The watches that only accelerators need. Any of their kinds may be missing or forbidden.

use albatross_api::accelerator::GlobalAccelerator;
use albatross_api::gateway::{GatewayKind, GatewayObject};
use albatross_model::{ObjectName, Settings};
use albatross_runtime::Store;
use albatross_translate::accelerator::referent;
use albatross_translate::{ObjectKind, Objects, Snapshot};
use kube::Client;
use kube::api::ApiResource;

use crate::Cluster;
use crate::gateway_watches::{listing, watch_kind};

#[derive(Clone)]
pub(crate) struct Watches {
    pub(super) accelerators: Store<GlobalAccelerator>,
    /// An endpoint can be any controller's Gateway, so these do not wait for a GatewayClass of ours.
    pub(super) gateways: Store<GatewayObject>,
    pub(super) grants: Store<GatewayObject>,
}

impl Watches {
    pub fn start(client: &Client, settings: &Settings) -> Self {
        let (resource, namespace) =
            (ApiResource::erase::<GlobalAccelerator>(&()), settings.watch_namespace.as_deref());
        let decode = |json: &str| {
            let mut object: GlobalAccelerator = serde_json::from_str(json)?;
            object.metadata.managed_fields = None;
            Ok(object)
        };
        let watch = |kind| watch_kind(client, settings, kind, std::future::ready(()));
        Self {
            accelerators: Store::watch_optional(client, &resource, namespace, std::future::ready(()), decode),
            gateways: watch(GatewayKind::Gateway),
            grants: watch(GatewayKind::ReferenceGrant),
        }
    }

    /// The objects that an accelerator's endpoints name, and the grants beside them.
    pub(super) fn referents(&self, object: &GlobalAccelerator, cluster: &Cluster) -> Snapshot {
        let kinds = [(GatewayKind::Gateway, &self.gateways), (GatewayKind::ReferenceGrant, &self.grants)];
        let mut all = Snapshot {
            unlisted: kinds.map(|(kind, store)| (kind, listing(store))).into(),
            ..Snapshot::default()
        };
        for one in object.endpoints().filter_map(|endpoint| referent(object, endpoint)) {
            let name = one.name;
            let grants = self.grants.list_in(&name.namespace).into_iter();
            all.gateway_objects.extend(grants.map(|one| ((one.kind, ObjectName::of(&one.metadata)), one)));
            match one.kind {
                ObjectKind::Ingress => all.ingresses.extend(cluster.ingress(&name).map(|one| (name, one))),
                ObjectKind::Service => all.services.extend(cluster.service(&name).map(|one| (name, one))),
                _ => all.gateway_objects.extend(
                    self.gateways.get(&name.namespace, &name.name).map(|one| ((one.kind, name), one)),
                ),
            }
        }
        all
    }
}
