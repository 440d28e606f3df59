//! [`Object`] wraps an object of any front end, so that a pass can read and patch them all in the same way.

use std::sync::Arc;

use albatross_api::gateway::{GatewayKind, GatewayObject};
use albatross_api::status;
use albatross_model::StackId;
use albatross_runtime::{Subject, finalizer, reference_as};
use albatross_translate::{ObjectKind, ObjectRef, Objects, ingress, service};
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::networking::v1::Ingress;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::core::ObjectMeta;
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use crate::writes::unless_gone;

#[derive(Clone, Debug)]
pub(crate) enum Object {
    Ingress(Arc<Ingress>),
    Service(Arc<Service>),
    /// A Gateway, or any other object of its API or its configuration.
    Gateway(Arc<GatewayObject>),
}

impl Object {
    pub fn get(id: &ObjectRef, objects: &dyn Objects) -> Option<Self> {
        match id.kind {
            ObjectKind::Ingress => objects.ingress(&id.name).map(Self::Ingress),
            ObjectKind::Service => objects.service(&id.name).map(Self::Service),
            ObjectKind::Gateway(kind) => objects.gateway_object(kind, &id.name).map(Self::Gateway),
            ObjectKind::IngressClass | ObjectKind::IngressClassParams | ObjectKind::GlobalAccelerator => None,
        }
    }

    pub fn meta(&self) -> &ObjectMeta {
        match self {
            Self::Ingress(ingress) => &ingress.metadata,
            Self::Service(service) => &service.metadata,
            Self::Gateway(object) => &object.metadata,
        }
    }

    /// The reference to this object that a `Problem` uses.
    pub fn object_ref(&self) -> ObjectRef {
        match self {
            Self::Ingress(_) => ObjectRef::new(ObjectKind::Ingress, self.meta()),
            Self::Service(_) => ObjectRef::new(ObjectKind::Service, self.meta()),
            Self::Gateway(object) => ObjectRef::new(ObjectKind::Gateway(object.kind), self.meta()),
        }
    }

    /// The reference to this object that an event uses.
    pub fn reference(&self) -> Subject {
        reference_as(self.resource(), self.meta())
    }

    /// Whether it is a member only through another owner, as a route is through its Gateway. It then has no
    /// finalizer, and no say in what happens to the stack as a whole.
    pub fn is_dependent(&self) -> bool {
        match self {
            Self::Ingress(_) | Self::Service(_) => false,
            Self::Gateway(object) => object.kind != GatewayKind::Gateway,
        }
    }

    pub fn uid(&self) -> &str {
        self.meta().uid.as_deref().unwrap_or_default()
    }

    pub fn is_deleting(&self) -> bool {
        self.meta().deletion_timestamp.is_some()
    }

    /// Whether it has the stack's finalizer.
    pub fn holds(&self, stack: &StackId) -> bool {
        self.meta().finalizers.as_ref().is_some_and(|held| held.contains(&stack.finalizer()))
    }

    /// As [`Self::holds`], but it asks the API server.
    pub async fn holds_now(&self, client: &Client, stack: &StackId) -> kube::Result<bool> {
        let (api, name) = self.api(client);
        Ok(api
            .get_metadata_opt(name)
            .await?
            .is_some_and(|live| live.finalizers().contains(&stack.finalizer())))
    }

    /// The deletion protection that its own annotations ask for, if they set it.
    pub(super) fn deletion_protection(&self) -> Option<bool> {
        match self {
            Self::Ingress(object) => ingress::deletion_protection(object),
            Self::Service(object) => service::deletion_protection(object),
            Self::Gateway(_) => None,
        }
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
            Self::Gateway(object) => object.status["addresses"][0]["value"].as_str(),
        }
    }

    /// Whether an Ingress or a Service shows a hostname or an IP address. A Gateway's do not count.
    pub fn has_address(&self) -> bool {
        let count = match self {
            Self::Ingress(it) => {
                it.status.as_ref().and_then(|it| Some(it.load_balancer.as_ref()?.ingress.as_ref()?.len()))
            }
            Self::Service(it) => {
                it.status.as_ref().and_then(|it| Some(it.load_balancer.as_ref()?.ingress.as_ref()?.len()))
            }
            Self::Gateway(_) => None,
        };
        count.is_some_and(|count| count > 0)
    }

    /// Returns false if the object was deleted in the meantime.
    pub async fn add_finalizer(&self, client: &Client, stack: &StackId) -> kube::Result<bool> {
        finalizer::set(&self.api(client).0, self.meta(), &stack.finalizer(), true).await
    }

    /// As [`Self::add_finalizer`], for a stack that the object is leaving. The last finalizer says where it goes.
    pub async fn restore_finalizer(&self, client: &Client, stack: &StackId) -> kube::Result<bool> {
        finalizer::restore(&self.api(client).0, self.meta(), &stack.finalizer()).await
    }

    pub async fn remove_finalizer(&self, client: &Client, stack: &StackId) -> kube::Result<()> {
        finalizer::set(&self.api(client).0, self.meta(), &stack.finalizer(), false).await.map(drop)
    }

    /// Sets `status.loadBalancer.ingress`, or a Gateway's `status.addresses`.
    pub async fn set_addresses(&self, client: &Client, addresses: Value) -> kube::Result<()> {
        let (api, name) = self.api(client);
        let patch = Patch::Merge(match self {
            Self::Ingress(_) | Self::Service(_) => {
                json!({"status": {"loadBalancer": {"ingress": addresses}}})
            }
            Self::Gateway(_) => json!({"status": {"addresses": addresses}}),
        });
        unless_gone(api.patch_status(name, &PatchParams::default(), &patch).await)
    }

    /// Sets an annotation, or removes it if `value` is `None`. Nothing is written if that would change nothing.
    pub async fn annotate(&self, client: &Client, key: &str, value: Option<String>) -> kube::Result<()> {
        if self.meta().annotations.as_ref().and_then(|all| all.get(key)) == value.as_ref() {
            return Ok(());
        }
        let ((api, name), patch) =
            (self.api(client), Patch::Merge(json!({"metadata": {"annotations": {key: value}}})));
        unless_gone(api.patch_metadata(name, &PatchParams::default(), &patch).await)
    }

    /// Returns an API client for the object's kind and namespace, and the object's name.
    pub fn api(&self, client: &Client) -> (Api<DynamicObject>, &str) {
        let ObjectMeta { namespace, name, .. } = self.meta();
        let api = match namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &self.resource()),
            None => Api::all_with(client.clone(), &self.resource()),
        };
        (api, name.as_deref().unwrap_or_default())
    }

    fn resource(&self) -> ApiResource {
        match self {
            Self::Ingress(_) => ApiResource::erase::<Ingress>(&()),
            Self::Service(_) => ApiResource::erase::<Service>(&()),
            Self::Gateway(object) => object.kind.resource(),
        }
    }
}

/// The metadata that a pass reads. A change to the rest needs no pass.
pub(super) fn read_by_a_pass(meta: &ObjectMeta) -> impl PartialEq + '_ {
    let annotations: Vec<_> =
        meta.annotations.iter().flatten().filter(|(key, _)| *key != status::ANNOTATION).collect();
    (&meta.uid, annotations, &meta.finalizers, &meta.deletion_timestamp)
}
