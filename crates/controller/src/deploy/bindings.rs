//! A stack's TargetGroupBindings: reading them from a watch that may lag, and writing them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use albatross_api::TargetGroupBinding;
use albatross_model::observed::LiveBinding;
use albatross_model::{Binding, ObjectName, StackId};
use albatross_plan::binding_spec;
use albatross_runtime::{Index, Store};
use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, PatchOperation};
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use serde_json::json;

use super::Error;

/// The bindings that were written, with the version that the write gave, until the watch has caught up.
type Unconfirmed = BTreeMap<ObjectName, Option<String>>;

#[derive(Clone)]
pub struct Bindings {
    client: Client,
    store: Store<TargetGroupBinding>,
    by_stack: Arc<Index<StackId, TargetGroupBinding>>,
    unconfirmed: Arc<Mutex<HashMap<StackId, Unconfirmed>>>,
}

/// A binding as the planner sees it.
pub fn live_binding(binding: &TargetGroupBinding) -> LiveBinding {
    LiveBinding {
        name: ObjectName::of(&binding.metadata),
        spec: binding.spec.clone(),
        ready: binding.is_ready(),
        deleting: binding.metadata.deletion_timestamp.is_some(),
    }
}

fn stack_of(binding: &TargetGroupBinding) -> Option<StackId> {
    StackId::from_binding_labels(binding.labels())
}

impl Bindings {
    pub fn new(client: Client, store: Store<TargetGroupBinding>) -> Self {
        let by_stack = Arc::new(store.index(|binding| stack_of(binding).into_iter().collect()));
        Self { client, store, by_stack, unconfirmed: Arc::default() }
    }

    /// The stack's bindings, never older than this process's own writes.
    pub async fn of(&self, stack: &StackId) -> Result<Vec<LiveBinding>, Error> {
        let unconfirmed = self.unconfirmed.lock().get(stack).cloned().unwrap_or_default();
        let fetches =
            unconfirmed.into_iter().map(|(name, written)| self.fetch_if_behind(stack, name, written));
        let fetched = futures::future::try_join_all(fetches).await?;

        let watched = self.by_stack.get(stack);
        let mut bindings: BTreeMap<_, _> = watched
            .iter()
            .map(|binding| (ObjectName::of(&binding.metadata), live_binding(binding)))
            .collect();
        for (name, fetched) in fetched.into_iter().flatten() {
            match fetched.filter(|binding| stack_of(binding).as_ref() == Some(stack)) {
                Some(binding) => bindings.insert(name, live_binding(&binding)),
                None => bindings.remove(&name),
            };
        }
        Ok(bindings.into_values().collect())
    }

    async fn fetch_if_behind(
        &self,
        stack: &StackId,
        name: ObjectName,
        written: Option<String>,
    ) -> Result<Option<(ObjectName, Option<TargetGroupBinding>)>, Error> {
        let watched =
            || self.store.get(&name.namespace, &name.name).and_then(|binding| binding.resource_version());
        if written.is_none() || written != watched() {
            let fetched = self.api(&name).get_opt(&name.name).await.map_err(failed("read", &name))?;
            if fetched.as_ref().and_then(ResourceExt::resource_version) != watched() {
                return Ok(Some((name, fetched)));
            }
        }
        let mut unconfirmed = self.unconfirmed.lock();
        if let Some(names) = unconfirmed.get_mut(stack) {
            names.remove(&name);
            if names.is_empty() {
                unconfirmed.remove(stack);
            }
        }
        Ok(None)
    }

    pub async fn create(&self, stack: &StackId, binding: &Binding) -> Result<(), Error> {
        let name = &binding.metadata;
        let mut object = TargetGroupBinding::new(&name.name, binding_spec(&binding.spec));
        object.metadata.labels = Some(stack.binding_labels());
        let created = self.api(name).create(&PostParams::default(), &object).await;
        self.note(stack, name, created.as_ref().ok());
        created.map(drop).map_err(failed("create", name))
    }

    /// Sets the fields that can change, and leaves the rest, others' labels and annotations included.
    pub async fn update(&self, stack: &StackId, binding: &Binding) -> Result<(), Error> {
        let (name, spec) = (&binding.metadata, binding_spec(&binding.spec));
        // The API server drops a field that is set to null.
        let fields = [
            ("serviceRef", json!(spec.service_ref)),
            ("networking", json!(spec.networking)),
            ("nodeSelector", json!(spec.node_selector)),
            ("multiClusterTargetGroup", json!(spec.multi_cluster_target_group)),
        ];
        let set = |(field, value)| {
            PatchOperation::Add(AddOperation { path: PointerBuf::from_tokens(["spec", field]), value })
        };
        let patch = Patch::<()>::Json(json_patch::Patch(fields.map(set).into()));
        let patched = self.api(name).patch(&name.name, &PatchParams::default(), &patch).await;
        self.note(stack, name, patched.as_ref().ok());
        patched.map(drop).map_err(failed("update", name))
    }

    pub async fn delete(&self, stack: &StackId, name: &ObjectName) -> Result<(), Error> {
        let deleted = self.api(name).delete(&name.name, &DeleteParams::default()).await;
        self.note(stack, name, None);
        deleted.map(drop).map_err(failed("delete", name))
    }

    /// Even a write that failed may have landed, or have failed because the watch is behind.
    fn note(&self, stack: &StackId, name: &ObjectName, written: Option<&TargetGroupBinding>) {
        let version = written.and_then(ResourceExt::resource_version);
        self.unconfirmed.lock().entry(stack.clone()).or_default().insert(name.clone(), version);
    }

    fn api(&self, name: &ObjectName) -> Api<TargetGroupBinding> {
        Api::namespaced(self.client.clone(), &name.namespace)
    }
}

fn failed(verb: &'static str, name: &ObjectName) -> impl FnOnce(kube::Error) -> Error {
    move |error| Error::Binding { verb, name: name.clone(), error: Box::new(error) }
}
