//! The Kubernetes API in the manner of kubectl: any kind, as JSON.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::Event;
use kube::api::{Api, DeleteParams, DynamicObject, ListParams, Patch, PatchParams};
use kube::discovery::{ApiResource, Discovery, Scope};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::manifest::{Manifest, text};

/// A client of one cluster.
///
/// Objects are named `kind/name` or `kind/namespace/name`, such as `ingress/shop`. The namespace defaults to
/// `default`. A kind may be given in any case or as its plural, and `tgb` is short for TargetGroupBinding.
#[derive(Clone)]
pub struct Cluster {
    client: kube::Client,
    kinds: Arc<Mutex<Vec<(ApiResource, Scope)>>>,
}

/// The parts of an object's name.
struct Named<'a> {
    kind: &'a str,
    namespace: &'a str,
    name: &'a str,
}

impl<'a> Named<'a> {
    fn parse(object: &'a str) -> Result<Self> {
        match *object.splitn(3, '/').collect::<Vec<_>>() {
            [kind, name] => Ok(Self { kind, namespace: "default", name }),
            [kind, namespace, name] => Ok(Self { kind, namespace, name }),
            _ => bail!("{object:?} is neither kind/name nor kind/namespace/name"),
        }
    }
}

/// The name by which [`Cluster`] knows an object.
pub fn name_of(object: &Value) -> String {
    let metadata = &object["metadata"];
    let namespace = metadata["namespace"].as_str().unwrap_or("default");
    format!("{}/{namespace}/{}", text(&object["kind"]), text(&metadata["name"]))
}

impl Cluster {
    pub(crate) fn new(client: kube::Client) -> Self {
        Self { client, kinds: Arc::default() }
    }

    /// The typed client.
    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// Applies objects on the server's side, so that a field left out the next time is removed.
    pub async fn apply(&self, manifest: impl Manifest) -> Result<()> {
        let params = PatchParams::apply("sandbox").force();
        for object in manifest.objects()? {
            let name = name_of(&object);
            let named = Named::parse(&name)?;
            let (mut resource, scope) = self.resolve(named.kind).await?;
            resource.api_version = text(&object["apiVersion"]).to_owned();
            resource.version = resource.api_version.rsplit('/').next().unwrap_or_default().to_owned();
            let api = self.api_in(&resource, &scope, named.namespace);
            let applied = api.patch(named.name, &params, &Patch::Apply(&object)).await;
            applied.map_err(brief).with_context(|| format!("applying {name}"))?;
        }
        Ok(())
    }

    /// An object, if it exists.
    pub async fn get(&self, object: &str) -> Result<Option<Value>> {
        let (api, name) = self.locate(object).await?;
        Ok(api.get_opt(name).await.map_err(brief)?.map(|found| json!(found)))
    }

    /// All objects of a kind, in all namespaces.
    pub async fn list(&self, kind: &str) -> Result<Vec<Value>> {
        let (resource, _) = self.resolve(kind).await?;
        let api = Api::<DynamicObject>::all_with(self.client(), &resource);
        let list = api.list(&ListParams::default()).await.map_err(brief)?;
        let with_kind = |item: DynamicObject| {
            let mut object = json!(item);
            object["kind"] = resource.kind.as_str().into();
            object["apiVersion"] = resource.api_version.as_str().into();
            object
        };
        Ok(list.items.into_iter().map(with_kind).collect())
    }

    /// Sends a JSON merge patch.
    pub async fn patch(&self, object: &str, patch: &Value) -> Result<()> {
        let (api, name) = self.locate(object).await?;
        api.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await.map_err(brief)?;
        Ok(())
    }

    /// Sends a strategic merge patch to the status of a built-in kind. Conditions merge by their type.
    pub async fn patch_status(&self, object: &str, status: &Value) -> Result<()> {
        let (api, name) = self.locate(object).await?;
        let patch = Patch::Strategic(json!({"status": status}));
        api.patch_status(name, &PatchParams::default(), &patch).await.map_err(brief)?;
        Ok(())
    }

    /// Asks for an object to be deleted, without waiting for its finalizers.
    pub async fn delete(&self, object: &str) -> Result<()> {
        let (api, name) = self.locate(object).await?;
        api.delete(name, &DeleteParams::background()).await.map_err(brief)?;
        Ok(())
    }

    /// All events of the cluster, oldest first.
    pub async fn events(&self) -> Result<Vec<Notice>> {
        let mut events = Api::<Event>::all(self.client()).list(&ListParams::default()).await?.items;
        events.sort_by_key(|event| event.metadata.resource_version.as_deref()?.parse::<u64>().ok());
        Ok(events.into_iter().map(Notice::from).collect())
    }

    /// The events of one object, oldest first.
    pub async fn events_of(&self, object: &str) -> Result<Vec<Notice>> {
        let Named { kind, namespace, name } = Named::parse(object)?;
        let wanted = format!("{}/{namespace}/{name}", self.resolve(kind).await?.0.kind);
        Ok(self.events().await?.into_iter().filter(|event| event.object == wanted).collect())
    }

    async fn locate<'a>(&self, object: &'a str) -> Result<(Api<DynamicObject>, &'a str)> {
        let named = Named::parse(object)?;
        let (resource, scope) = self.resolve(named.kind).await?;
        Ok((self.api_in(&resource, &scope, named.namespace), named.name))
    }

    fn api_in(&self, resource: &ApiResource, scope: &Scope, namespace: &str) -> Api<DynamicObject> {
        match scope {
            Scope::Cluster => Api::all_with(self.client(), resource),
            Scope::Namespaced => Api::namespaced_with(self.client(), namespace, resource),
        }
    }

    async fn resolve(&self, kind: &str) -> Result<(ApiResource, Scope)> {
        let kind = if kind == "tgb" { "TargetGroupBinding" } else { kind };
        let known = || {
            let is_it =
                |resource: &ApiResource| resource.kind.eq_ignore_ascii_case(kind) || resource.plural == kind;
            self.kinds.lock().iter().find(|(resource, _)| is_it(resource)).cloned()
        };
        if let Some(found) = known() {
            return Ok(found);
        }
        let discovery = Discovery::new(self.client()).run_aggregated().await?;
        let resources =
            discovery.groups_alphabetical().into_iter().flat_map(|group| group.recommended_resources());
        *self.kinds.lock() = resources.map(|(resource, details)| (resource, details.scope)).collect();
        known().with_context(|| format!("the cluster has no kind {kind}"))
    }
}

/// Keeps the API server's message and drops the dump of its whole reply.
fn brief(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow::anyhow!("{}", status.message),
        other => other.into(),
    }
}

/// A Kubernetes event.
#[derive(Debug, Clone)]
pub struct Notice {
    /// What it is about, as `Kind/namespace/name`.
    pub object: String,
    /// Whether its type is `Warning`.
    pub warning: bool,
    /// Its reason, such as `SuccessfullyReconciled`.
    pub reason: String,
    /// Its message.
    pub message: String,
    /// How often it happened.
    pub count: i32,
}

impl From<Event> for Notice {
    fn from(event: Event) -> Self {
        let about = event.involved_object;
        let namespace = about.namespace.unwrap_or_else(|| "default".to_owned());
        Self {
            object: format!(
                "{}/{namespace}/{}",
                about.kind.unwrap_or_default(),
                about.name.unwrap_or_default()
            ),
            warning: event.type_.as_deref() == Some("Warning"),
            reason: event.reason.unwrap_or_default(),
            message: event.message.unwrap_or_default(),
            count: event.count.unwrap_or(1),
        }
    }
}

impl std::fmt::Display for Notice {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let level = if self.warning { "Warning" } else { "Normal" };
        write!(out, "{} {level} {} (x{}): {}", self.object, self.reason, self.count, self.message)
    }
}
