//! Deletes, in a snapshot, the objects that the manifests no longer have.

use std::collections::BTreeSet;
use std::sync::Arc;

use albatross_model::ObjectName;
use albatross_translate::{ObjectKind, ObjectRef, Snapshot};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use k8s_openapi::jiff::Timestamp;

use crate::manifests::{Key, Manifests};

#[derive(clap::Args, Clone, Debug)]
#[group(id = "pruning")]
pub struct Choice {
    /// Plan as if what the manifests lack were deleted from their namespaces, and from that of -n
    #[arg(long, requires = "paths")]
    prune: bool,
    /// Prune only objects with these labels. Without -n, they are looked for in all namespaces
    #[arg(short = 'l', long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = label, requires = "prune")]
    selector: Vec<(String, String)>,
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let is_plain = |part: &str| part.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    let pair = text.split_once("==").or(text.split_once('=')).map(|(key, value)| (key.trim(), value.trim()));
    let pair = pair.filter(|(key, value)| !key.is_empty() && is_plain(key) && is_plain(value));
    pair.map(|(key, value)| (key.to_owned(), value.to_owned()))
        .ok_or("only equality is taken, as in app=shop")
}

impl Choice {
    /// Returns what it deleted. `namespace` is that of `-n`, if it was given.
    pub fn apply(
        &self,
        manifests: &Manifests,
        namespace: Option<&str>,
        objects: &mut Snapshot,
    ) -> anyhow::Result<Vec<ObjectRef>> {
        if !self.prune {
            return Ok(Vec::new());
        }
        let names =
            manifests.keys().map(|key| &key.name).chain(manifests.workloads.iter().map(|one| &one.name));
        let namespaces: BTreeSet<_> = names
            .map(|name| &name.namespace)
            .chain(manifests.namespaces.keys())
            .map(String::as_str)
            .chain(namespace)
            .filter(|it| !it.is_empty())
            .collect();
        // Labels mark a release wherever it is, even in a namespace that the manifests have left.
        let is_everywhere = !self.selector.is_empty() && namespace.is_none();
        anyhow::ensure!(
            is_everywhere || !namespaces.is_empty(),
            "--prune: the manifests are in no namespace; name one with -n"
        );

        let mut pruned = Vec::new();
        // As in the API server, an object with a finalizer is marked, and any other is gone at once.
        let mut stays = |kind, metadata: &mut ObjectMeta| {
            let object = ObjectRef::new(kind, metadata);
            if !(is_everywhere || namespaces.contains(object.name.namespace.as_str()))
                || manifests.has(&Key::of(&object))
                || !self.selects(metadata)
            {
                return true;
            }
            pruned.push(object);
            metadata.deletion_timestamp = Some(Time(Timestamp::now()));
            metadata.finalizers.iter().flatten().next().is_some()
        };
        objects.ingresses.retain(|_, one| stays(ObjectKind::Ingress, &mut Arc::make_mut(one).metadata));
        objects.services.retain(|name, one| {
            *name == ObjectName::new("default", "kubernetes")
                || stays(ObjectKind::Service, &mut Arc::make_mut(one).metadata)
        });
        objects
            .accelerators
            .retain(|_, one| stays(ObjectKind::GlobalAccelerator, &mut Arc::make_mut(one).metadata));
        let gateway_objects = &mut objects.gateway_objects;
        gateway_objects
            .retain(|(kind, _), one| stays(ObjectKind::Gateway(*kind), &mut Arc::make_mut(one).metadata));
        Ok(pruned)
    }

    /// What a controller made, such as cert-manager's solver, was never in a manifest.
    fn selects(&self, metadata: &ObjectMeta) -> bool {
        let has = |(key, value): &(String, String)| {
            metadata.labels.as_ref().and_then(|all| all.get(key)) == Some(value)
        };
        metadata.deletion_timestamp.is_none()
            && !metadata.owner_references.iter().flatten().any(|owner| owner.controller == Some(true))
            && self.selector.iter().all(has)
    }
}
