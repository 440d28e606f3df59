//! The cluster's objects, read once from the API server instead of watched.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use albatross_api::IngressClassParams;
use albatross_build::{Objects, Snapshot};
use albatross_model::{ObjectName, Settings};
use k8s_openapi::api::core::v1::{Namespace, Service};
use k8s_openapi::api::networking::v1::{Ingress, IngressClass};
use kube::api::ListParams;
use kube::core::{ObjectList, Request};
use kube::{Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;

use crate::stack::roster::World;

const PAGE_SIZE: u32 = 500;

/// The fields are public so that manifests can be laid over them.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub ingresses: BTreeMap<ObjectName, Arc<Ingress>>,
    pub objects: Snapshot,
}

impl Listing {
    pub async fn load(client: &Client, settings: &Settings) -> kube::Result<Self> {
        let namespace = settings.watch_namespace.as_deref();
        let (ingresses, services, classes, params, namespaces) = tokio::try_join!(
            list::<Ingress>(client, namespace),
            list::<Service>(client, namespace),
            list::<IngressClass>(client, None),
            list::<IngressClassParams>(client, None),
            list::<Namespace>(client, None),
        )?;
        let objects = Snapshot {
            ingress_classes: keyed(classes, ResourceExt::name_any),
            class_params: keyed(params, ResourceExt::name_any),
            namespace_labels: namespaces.iter().map(|one| (one.name_any(), one.labels().clone())).collect(),
            services: keyed(services, |one| ObjectName::of(&one.metadata)),
        };
        Ok(Self { ingresses: keyed(ingresses, |one| ObjectName::of(&one.metadata)), objects })
    }
}

fn keyed<K: Ord, T>(all: Vec<T>, key: impl Fn(&T) -> K) -> BTreeMap<K, Arc<T>> {
    all.into_iter().map(|one| (key(&one), Arc::new(one))).collect()
}

/// Every object of a kind, page by page. A kind that the cluster does not serve has none.
pub async fn list<K>(client: &Client, namespace: Option<&str>) -> kube::Result<Vec<K>>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    let (request, mut all) = (Request::new(K::url_path(&(), namespace)), Vec::new());
    let mut params = ListParams::default().limit(PAGE_SIZE);
    loop {
        let page = request.list(&params).map_err(kube::Error::BuildRequest)?;
        let mut page = match client.request::<ObjectList<K>>(page).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => return Ok(all),
            page => page?,
        };
        page.items.iter_mut().for_each(|one| one.meta_mut().managed_fields = None);
        all.extend(page.items);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(all);
        }
    }
}

impl Objects for Listing {
    fn ingress_classes(&self) -> Vec<Arc<IngressClass>> {
        self.objects.ingress_classes()
    }

    fn class_params(&self, name: &str) -> Option<Arc<IngressClassParams>> {
        self.objects.class_params(name)
    }

    fn namespace_labels(&self, name: &str) -> Option<BTreeMap<String, String>> {
        self.objects.namespace_labels(name)
    }

    fn service(&self, name: &ObjectName) -> Option<Arc<Service>> {
        self.objects.service(name)
    }
}

impl World for Listing {
    fn ingress(&self, name: &ObjectName) -> Option<Arc<Ingress>> {
        self.ingresses.get(name).cloned()
    }

    fn ingresses(&self) -> Vec<Arc<Ingress>> {
        self.ingresses.values().cloned().collect()
    }
}
