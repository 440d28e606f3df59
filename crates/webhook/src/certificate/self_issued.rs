//! Keeps the Secret and the webhooks' `caBundle`s in step. Every replica does this, leader or not: each write
//! names the version that it read, so one wins and the others adopt its result.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use albatross_runtime::{Key, Scope, Store};
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::core::PartialObjectMeta;
use kube::{Api, Client, Resource};
use serde_json::{Value, json};
use time::OffsetDateTime;
use tokio::sync::Notify;

use super::rotation::Rotation;
use super::{Certificate, TlsError};

const RETRY: Duration = Duration::from_secs(1);

/// Names the Secret, the Service and both webhook configurations, which all share one name.
#[derive(Clone, Debug)]
pub struct SelfIssued {
    pub namespace: String,
    pub name: String,
    pub lifetime: Duration,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("Secret {0} does not exist; create it empty, as the chart does")]
    NoSecret(String),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("cannot issue a certificate")]
    Issue(#[from] rcgen::Error),
    #[error("an API call failed")]
    Api(#[from] kube::Error),
}

impl SelfIssued {
    pub(super) async fn maintain(self, client: &Client, certificate: &Certificate) -> Infallible {
        let changed = Arc::new(Notify::new());
        let _watches = [
            watch::<Secret>(client, Key::new(&self.namespace, &self.name), &changed),
            watch::<MutatingWebhookConfiguration>(client, Key::cluster(&self.name), &changed),
            watch::<ValidatingWebhookConfiguration>(client, Key::cluster(&self.name), &changed),
        ];
        let kinds = [
            ApiResource::erase::<MutatingWebhookConfiguration>(&()),
            ApiResource::erase::<ValidatingWebhookConfiguration>(&()),
        ];
        let mut keeper = Keeper {
            rotation: Rotation {
                host: format!("{}.{}.svc", self.name, self.namespace),
                lifetime: self.lifetime,
            },
            secrets: Api::namespaced(client.clone(), &self.namespace),
            configurations: kinds.map(|kind| Api::all_with(client.clone(), &kind)),
            name: self.name,
            trusted: None,
        };
        loop {
            let attempt = keeper.pass(certificate).await;
            let pause = if attempt.is_ok() { keeper.rotation.overlap() / 10 } else { RETRY };
            if !matches!(&attempt, Err(Error::Api(kube::Error::Api(status))) if status.is_conflict()) {
                certificate.report(attempt);
            }
            let _ = tokio::time::timeout(pause, changed.notified()).await;
        }
    }
}

/// Only a trigger: each pass reads afresh.
fn watch<K>(client: &Client, key: Key, changed: &Arc<Notify>) -> Store<Option<String>>
where
    K: Resource<DynamicType = ()> + 'static,
{
    let version = |object: PartialObjectMeta<K>| object.metadata.resource_version;
    let (store, changed) = (Store::watch_as::<K, _>(client, Scope::Named(key), version), changed.clone());
    store.subscribe(move |_, _, _| changed.notify_one());
    store
}

struct Keeper {
    name: String,
    rotation: Rotation,
    secrets: Api<Secret>,
    configurations: [Api<DynamicObject>; 2],
    /// The bundle that every webhook has been seen to hold, and since when.
    trusted: Option<(Value, Instant)>,
}

impl Keeper {
    async fn pass(&mut self, certificate: &Certificate) -> Result<(), Error> {
        // Read before the Secret, so that a patch which names their version cannot put back an older bundle.
        let mut configurations = Vec::new();
        for api in &self.configurations {
            configurations.extend(api.get_opt(&self.name).await?.map(|configuration| (api, configuration)));
        }
        let secret =
            self.secrets.get_opt(&self.name).await?.ok_or_else(|| Error::NoSecret(self.name.clone()))?;
        let now = OffsetDateTime::now_utc();
        let stored = self.rotation.read(&secret.data.unwrap_or_default(), now);

        let bundle = json!(stored.as_ref().map(|keyring| ByteString(keyring.bundle())));
        let is_trusted =
            configurations.iter().all(|(_, configuration)| lacking(configuration, &bundle).is_empty());
        let since = self
            .trusted
            .take()
            .filter(|(seen, _)| *seen == bundle)
            .map_or_else(Instant::now, |(_, since)| since);
        self.trusted = is_trusted.then_some((bundle, since));
        let trusted_for = if is_trusted { since.elapsed() } else { Duration::ZERO };

        let keyring = self.rotation.advance(stored.clone(), trusted_for, now)?;
        if stored.as_ref() != Some(&keyring) {
            let patch = json!({"metadata": {"resourceVersion": secret.metadata.resource_version}, "data": keyring.entries()});
            self.secrets.patch_metadata(&self.name, &patch_params(), &Patch::Merge(patch)).await?;
        }
        certificate.install(&keyring.current.certificate, &keyring.current.key)?;

        let bundle = json!(ByteString(keyring.bundle()));
        for (api, configuration) in configurations {
            let names = lacking(&configuration, &bundle).into_iter();
            let webhooks: Vec<Value> =
                names.map(|name| json!({"name": name, "clientConfig": {"caBundle": bundle}})).collect();
            if !webhooks.is_empty() {
                let patch = json!({"metadata": {"resourceVersion": configuration.metadata.resource_version}, "webhooks": webhooks});
                api.patch(&self.name, &patch_params(), &Patch::Strategic(patch)).await?;
            }
        }
        Ok(())
    }
}

/// The names of the webhooks that do not hold exactly `bundle`.
fn lacking<'a>(configuration: &'a DynamicObject, bundle: &Value) -> Vec<&'a Value> {
    let webhooks = configuration.data["webhooks"].as_array().into_iter().flatten();
    webhooks
        .filter(|webhook| webhook["clientConfig"]["caBundle"] != *bundle)
        .map(|webhook| &webhook["name"])
        .collect()
}

/// A manager of our own, so that a server-side apply of the chart leaves these fields alone.
fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some("albatross-certificate".to_owned()), ..PatchParams::default() }
}
