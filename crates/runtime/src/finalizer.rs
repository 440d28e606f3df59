//! Adds and removes one finalizer without disturbing the others.

use std::fmt::Debug;

use kube::api::{Patch, PatchParams};
use kube::core::{NamespaceResourceScope, ObjectMeta};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use serde_json::json;

const CONFLICT_RETRIES: u32 = 5;

/// A namespaced kind.
pub trait Kind:
    Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned
{
}

impl<K> Kind for K where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned
{
}

/// Returns whether the object now carries `finalizer`. It cannot if it is gone, was replaced by another of
/// its name, or is being deleted: then nothing may be created for it.
pub async fn add<K: Kind>(client: &Client, meta: &ObjectMeta, finalizer: &str) -> kube::Result<bool> {
    set(&api::<K>(client, meta), meta, finalizer, true).await
}

pub async fn remove<K: Kind>(client: &Client, meta: &ObjectMeta, finalizer: &str) -> kube::Result<()> {
    set(&api::<K>(client, meta), meta, finalizer, false).await.map(drop)
}

fn api<K: Kind>(client: &Client, meta: &ObjectMeta) -> Api<K> {
    Api::namespaced(client.clone(), meta.namespace.as_deref().unwrap_or_default())
}

/// As [`add`] or [`remove`], for a kind that need not be known when compiling.
pub async fn set<K: Resource + Clone + Debug + DeserializeOwned>(
    api: &Api<K>,
    known: &ObjectMeta,
    finalizer: &str,
    wanted: bool,
) -> kube::Result<bool> {
    write(api, known, finalizer, wanted.then_some(Place::Last)).await
}

/// Gives back a finalizer that the object has lost. It goes ahead of those that the object got since.
pub async fn restore<K: Resource + Clone + Debug + DeserializeOwned>(
    api: &Api<K>,
    known: &ObjectMeta,
    finalizer: &str,
) -> kube::Result<bool> {
    write(api, known, finalizer, Some(Place::First)).await
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    First,
    Last,
}

async fn write<K: Resource + Clone + Debug + DeserializeOwned>(
    api: &Api<K>,
    known: &ObjectMeta,
    finalizer: &str,
    place: Option<Place>,
) -> kube::Result<bool> {
    let wanted = place.is_some();
    let carries = |meta: &ObjectMeta| meta.finalizers.iter().flatten().any(|name| name == finalizer);
    // A stale copy can lack a finalizer that was just added, so a removal is always checked.
    if wanted && carries(known) {
        return Ok(true);
    }
    let name = known.name.as_deref().unwrap_or_default();
    let mut conflicts = 0;
    loop {
        let Some(live) = api.get_metadata_opt(name).await?.map(|object| object.metadata) else {
            return Ok(false);
        };
        if known.uid.is_some() && known.uid != live.uid {
            return Ok(false);
        }
        if carries(&live) == wanted || (wanted && live.deletion_timestamp.is_some()) {
            return Ok(carries(&live));
        }
        let others = live.finalizers.iter().flatten().map(String::as_str).filter(|name| *name != finalizer);
        let at = |end| (place == Some(end)).then_some(finalizer);
        let finalizers: Vec<&str> =
            at(Place::First).into_iter().chain(others).chain(at(Place::Last)).collect();
        let patch = json!({"metadata": {"resourceVersion": live.resource_version, "finalizers": finalizers}});
        match api.patch_metadata(name, &PatchParams::default(), &Patch::Merge(patch)).await {
            Ok(_) => return Ok(wanted),
            Err(kube::Error::Api(status)) if status.is_not_found() => return Ok(false),
            Err(kube::Error::Api(status)) if status.is_conflict() && conflicts < CONFLICT_RETRIES => {
                conflicts += 1
            }
            Err(error) => return Err(error),
        }
    }
}
