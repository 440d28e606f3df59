//! An Ingress or a Service, seen as the owner of a stack.

use std::sync::Arc;

use albatross_api::IngressClassParams;
use albatross_build::{Controls, ObjectKind, ObjectRef, Problem, ingress, service};
use albatross_model::{DELETION_PROTECTION, ObjectName, StackId};
use albatross_runtime::{finalizer, reference};
use k8s_openapi::api::core::v1::{ObjectReference, Service};
use k8s_openapi::api::networking::v1::Ingress;
use kube::api::{Patch, PatchParams};
use kube::core::ObjectMeta;
use kube::{Api, Client};

#[derive(Clone, Debug)]
pub(crate) enum Object {
    Ingress(Arc<Ingress>),
    Service(Arc<Service>),
}

/// What an object is to one stack.
#[derive(Clone, Debug)]
pub(crate) enum Standing {
    Member {
        order: i32,
        params: Option<Arc<IngressClassParams>>,
    },
    /// It holds the finalizer, and whether it still belongs cannot be told. It has not left.
    Undecidable(Problem),
    /// It holds the finalizer, and now asks for another stack or for none of ours.
    Moved {
        to: Option<StackId>,
    },
    Deleting,
}

#[derive(Clone, Debug)]
pub(crate) struct Owner {
    pub object: Object,
    pub name: ObjectName,
    pub standing: Standing,
    pub controls: Controls,
    /// What its class says of deletion protection.
    pub class_protection: Option<bool>,
}

impl Owner {
    pub fn new(object: Object, standing: Standing, class: Option<&IngressClassParams>) -> Self {
        let controls = Controls::read(object.kind(), object.meta());
        let mut attributes = class.iter().flat_map(|class| &class.spec.load_balancer_attributes);
        let class_protection = attributes
            .rfind(|pair| pair.key == DELETION_PROTECTION)
            .map(|pair| !pair.value.eq_ignore_ascii_case("false"));
        Self { name: ObjectName::of(object.meta()), object, standing, controls, class_protection }
    }

    pub fn uid(&self) -> &str {
        self.object.meta().uid.as_deref().unwrap_or_default()
    }

    /// What it asks of deletion protection. As for every attribute, its class overrides its annotation.
    pub fn deletion_protection(&self) -> Option<bool> {
        self.class_protection.or_else(|| match &self.object {
            Object::Ingress(object) => ingress::deletion_protection(object),
            Object::Service(object) => service::deletion_protection(object),
        })
    }

    pub fn is_member(&self) -> bool {
        matches!(self.standing, Standing::Member { .. })
    }
}

impl Object {
    pub fn meta(&self) -> &ObjectMeta {
        match self {
            Self::Ingress(ingress) => &ingress.metadata,
            Self::Service(service) => &service.metadata,
        }
    }

    fn kind(&self) -> ObjectKind {
        match self {
            Self::Ingress(_) => ObjectKind::Ingress,
            Self::Service(_) => ObjectKind::Service,
        }
    }

    /// The object as a [`Problem`] names it.
    pub fn culprit(&self) -> ObjectRef {
        ObjectRef::new(self.kind(), self.meta())
    }

    /// The object as an event names it.
    pub fn reference(&self) -> ObjectReference {
        match self {
            Self::Ingress(_) => reference::<Ingress>(self.meta()),
            Self::Service(_) => reference::<Service>(self.meta()),
        }
    }

    pub fn is_deleting(&self) -> bool {
        self.meta().deletion_timestamp.is_some()
    }

    pub fn holds(&self, stack: &StackId) -> bool {
        self.meta().finalizers.as_ref().is_some_and(|held| held.contains(&stack.finalizer()))
    }

    /// Returns false if the object went in the meantime.
    pub async fn add_finalizer(&self, client: &Client, stack: &StackId) -> kube::Result<bool> {
        match self {
            Self::Ingress(_) => finalizer::add::<Ingress>(client, self.meta(), &stack.finalizer()).await,
            Self::Service(_) => finalizer::add::<Service>(client, self.meta(), &stack.finalizer()).await,
        }
    }

    pub async fn remove_finalizer(&self, client: &Client, stack: &StackId) -> kube::Result<()> {
        match self {
            Self::Ingress(_) => finalizer::remove::<Ingress>(client, self.meta(), &stack.finalizer()).await,
            Self::Service(_) => finalizer::remove::<Service>(client, self.meta(), &stack.finalizer()).await,
        }
    }

    /// Sets `status.loadBalancer.ingress`. An object that has gone needs none.
    pub async fn set_addresses(&self, client: &Client, addresses: serde_json::Value) -> kube::Result<()> {
        let ObjectName { namespace, name } = ObjectName::of(self.meta());
        let patch = Patch::Merge(serde_json::json!({"status": {"loadBalancer": {"ingress": addresses}}}));
        let (client, params) = (client.clone(), PatchParams::default());
        let patched = match self {
            Self::Ingress(_) => Api::<Ingress>::namespaced(client, &namespace)
                .patch_status(&name, &params, &patch)
                .await
                .map(drop),
            Self::Service(_) => Api::<Service>::namespaced(client, &namespace)
                .patch_status(&name, &params, &patch)
                .await
                .map(drop),
        };
        unless_gone(patched)
    }

    /// The first hostname in its status.
    pub fn hostname(&self) -> Option<&str> {
        match self {
            Self::Ingress(object) => {
                object.status.as_ref()?.load_balancer.as_ref()?.ingress.as_ref()?.first()?.hostname.as_deref()
            }
            Self::Service(object) => {
                object.status.as_ref()?.load_balancer.as_ref()?.ingress.as_ref()?.first()?.hostname.as_deref()
            }
        }
    }
}

/// The stacks whose finalizers an object holds.
pub(crate) fn stacks_held_by(meta: &ObjectMeta) -> impl Iterator<Item = StackId> {
    let name = ObjectName::of(meta);
    meta.finalizers.iter().flatten().filter_map(move |finalizer| StackId::from_finalizer(finalizer, &name))
}

/// Counts a write to something that no longer exists as done.
pub(crate) fn unless_gone(result: kube::Result<()>) -> kube::Result<()> {
    match result {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        other => other,
    }
}
