//! Lists the cluster's objects once from the API server, for callers that have no watch or cannot rely on one.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use albatross_api::accelerator::GlobalAccelerator;
use albatross_api::gateway::{GatewayKind, GatewayObject};
use albatross_api::{IngressClassParams, StoredBinding, TargetGroupBinding};
use albatross_model::{ObjectName, Settings};
use albatross_translate::{Listing, Snapshot};
use k8s_openapi::api::core::v1::{Namespace, Service};
use k8s_openapi::api::networking::v1::{Ingress, IngressClass};
use kube::api::ListParams;
use kube::core::{DynamicObject, ObjectList, Request};
use kube::{Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;

const PAGE_SIZE: u32 = 500;

/// Lists every object that a stack can be built from.
pub async fn load(client: &Client, settings: &Settings) -> kube::Result<Snapshot> {
    let namespace = settings.watch_namespace.as_deref();
    let (ingresses, services, classes, params, namespaces) = tokio::try_join!(
        list::<Ingress>(client, namespace),
        list::<Service>(client, namespace),
        list::<IngressClass>(client, None),
        list::<IngressClassParams>(client, None),
        list::<Namespace>(client, None),
    )?;
    let mut snapshot = Snapshot {
        ingresses: keyed(ingresses, |one| ObjectName::of(&one.metadata)),
        ingress_classes: keyed(classes, ResourceExt::name_any),
        class_params: keyed(params, ResourceExt::name_any),
        namespace_labels: namespaces.iter().map(|one| (one.name_any(), one.labels().clone())).collect(),
        services: keyed(services, |one| ObjectName::of(&one.metadata)),
        ..Snapshot::default()
    };
    if settings.serves_accelerators() {
        snapshot.accelerators =
            keyed(list::<GlobalAccelerator>(client, namespace).await?, |one| ObjectName::of(&one.metadata));
    }
    let lists = GatewayKind::ALL.iter().map(|kind| list_optional(client, *kind, namespace));
    for (kind, listed) in GatewayKind::ALL.iter().zip(futures::future::try_join_all(lists).await?) {
        match listed {
            Ok(all) => {
                snapshot.gateway_objects.extend(keyed(all, |one| (*kind, ObjectName::of(&one.metadata))))
            }
            Err(why) => _ = snapshot.unlisted.insert(*kind, why),
        }
    }
    Ok(snapshot)
}

/// Lists a kind of Gateway API or its configuration, or says why that cannot be done.
pub async fn list_optional(
    client: &Client,
    kind: GatewayKind,
    namespace: Option<&str>,
) -> kube::Result<Result<Vec<GatewayObject>, Listing>> {
    let path = DynamicObject::url_path(&kind.resource(), namespace.filter(|_| kind.is_namespaced()));
    let read = |json: serde_json::Value| {
        let mut object = GatewayObject::read(kind, json).map_err(kube::Error::SerdeError)?;
        object.metadata.managed_fields = None;
        Ok(object)
    };
    match pages(client, path, read).await {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(Err(Listing::NotServed)),
        Err(kube::Error::Api(status)) if status.code == 403 => Ok(Err(Listing::Forbidden)),
        listed => listed.map(Ok),
    }
}

pub fn keyed<K: Ord, T>(all: Vec<T>, key: impl Fn(&T) -> K) -> BTreeMap<K, Arc<T>> {
    all.into_iter().map(|one| (key(&one), Arc::new(one))).collect()
}

/// Lists every object of a kind, page by page. The list is empty if the cluster does not serve that kind.
pub async fn list<K>(client: &Client, namespace: Option<&str>) -> kube::Result<Vec<K>>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    let trim = |mut one: K| {
        one.meta_mut().managed_fields = None;
        Ok(one)
    };
    match pages(client, K::url_path(&(), namespace), trim).await {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(Vec::new()),
        listed => listed,
    }
}

async fn pages<K: Clone + DeserializeOwned, T>(
    client: &Client,
    path: String,
    keep: impl Fn(K) -> kube::Result<T>,
) -> kube::Result<Vec<T>> {
    let (request, mut all) = (Request::new(path), Vec::new());
    let mut params = ListParams::default().limit(PAGE_SIZE);
    loop {
        let page: ObjectList<K> =
            client.request(request.list(&params).map_err(kube::Error::BuildRequest)?).await?;
        for item in page.items {
            all.push(keep(item)?);
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(all);
        }
    }
}

/// Lists every TargetGroupBinding, including those with a field that cannot be decoded.
pub async fn list_bindings(
    client: &Client,
    namespace: Option<&str>,
) -> kube::Result<Vec<TargetGroupBinding>> {
    Ok(list(client, namespace).await?.into_iter().map(StoredBinding::read).collect())
}
