//! The watches of Gateway API's kinds and of their configuration. Any of them may be missing or forbidden.

use std::collections::BTreeMap;
use std::sync::Arc;

use albatross_api::gateway::{GatewayKind, GatewayObject};
use albatross_model::{ObjectName, Settings};
use albatross_runtime::{Index, Store};
use albatross_translate::Listing;
use albatross_translate::gateway::{Controller, references};
use kube::Client;
use tokio_util::sync::CancellationToken;

use crate::cluster::trim_metadata;

/// It has no store if Gateways are turned off.
#[derive(Clone)]
pub struct GatewayWatches {
    stores: Arc<BTreeMap<GatewayKind, Store<GatewayObject>>>,
    by_reference: Arc<BTreeMap<GatewayKind, Index<ObjectName, GatewayObject>>>,
}

impl GatewayWatches {
    /// Routes and the like are watched only once a class of ours exists. Until then they are all another controller's.
    pub fn start(client: &Client, settings: &Settings) -> Self {
        let has_class = CancellationToken::new();
        let watch = |&kind: &GatewayKind| {
            let holds_finalizers = matches!(kind, GatewayKind::GatewayClass | GatewayKind::Gateway)
                || GatewayKind::CONFIGURATIONS.contains(&kind);
            let needed = has_class.clone();
            let start = async move {
                if !holds_finalizers {
                    needed.cancelled().await;
                }
            };
            (kind, watch_kind(client, settings, kind, start))
        };
        let stores: BTreeMap<_, _> =
            GatewayKind::ALL.iter().filter(|_| Controller::Own.is_enabled(settings)).map(watch).collect();
        if let Some(classes) = stores.get(&GatewayKind::GatewayClass) {
            classes.subscribe(move |_, _, class| {
                if class.and_then(Controller::of_class).is_some() {
                    has_class.cancel();
                }
            });
        }
        let by_reference =
            stores.iter().map(|(kind, store)| (*kind, store.index(references::names_in))).collect();
        Self { stores: Arc::new(stores), by_reference: Arc::new(by_reference) }
    }

    pub fn stores(&self) -> impl Iterator<Item = &Store<GatewayObject>> {
        self.stores.values()
    }

    pub fn get(&self, kind: GatewayKind, name: &ObjectName) -> Option<Arc<GatewayObject>> {
        self.stores.get(&kind)?.get(&name.namespace, &name.name)
    }

    pub fn list(&self, kind: GatewayKind, namespace: Option<&str>) -> Vec<Arc<GatewayObject>> {
        self.stores
            .get(&kind)
            .map_or_else(Vec::new, |store| namespace.map_or_else(|| store.list(), |it| store.list_in(it)))
    }

    /// The objects that have a parent or a backend of one of these names.
    pub fn naming(&self, kind: GatewayKind, names: &[&ObjectName]) -> Vec<Arc<GatewayObject>> {
        self.by_reference.get(&kind).map_or_else(Vec::new, |index| index.get_all(names))
    }

    pub fn len(&self, kind: GatewayKind) -> usize {
        self.stores.get(&kind).map_or(0, Store::len)
    }

    pub fn listing(&self, kind: GatewayKind) -> Listing {
        self.stores.get(&kind).map_or(Listing::NotServed, listing)
    }
}

/// Nothing is asked of the API server until `start` ends.
pub(crate) fn watch_kind(
    client: &Client,
    settings: &Settings,
    kind: GatewayKind,
    start: impl Future<Output = ()> + Send + 'static,
) -> Store<GatewayObject> {
    let decode = move |json: &str| {
        let mut object = GatewayObject::read(kind, &mut serde_json::Deserializer::from_str(json))?;
        trim_metadata(&mut object.metadata);
        Ok(object)
    };
    let namespace = settings.watch_namespace.as_deref().filter(|_| kind.is_namespaced());
    Store::watch_optional(client, &kind.resource(), namespace, start, decode)
}

pub(crate) fn listing(store: &Store<GatewayObject>) -> Listing {
    match store.failure().and_then(|error| error.code) {
        _ if store.is_synced() => Listing::Listed,
        Some(404) => Listing::NotServed,
        Some(403) => Listing::Forbidden,
        _ => Listing::Pending,
    }
}
