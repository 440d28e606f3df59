//! The cluster's objects as `kubectl apply` of some manifests would leave them.

use std::sync::Arc;

use albatross_api::gateway::GatewayObject;
use albatross_model::{ObjectName, Settings};
use albatross_translate::{Listing, Objects, Snapshot};
use k8s_openapi::api::core::v1::ServiceSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::ResourceExt;
use serde_json::Value;

use crate::commands::render::placeholders::allocate_node_ports;
use crate::manifests::{Diagnostic, Gravity, Key, Kind, Manifests};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Starts the annotations by which the controller remembers that a Gateway's add-on is its own.
const ADD_ON_PREFIX: &str = "gateway.k8s.aws.addon.";

/// Returns a note for each object whose effect cannot be foretold exactly.
pub fn apply(manifests: &Manifests, objects: &mut Snapshot, settings: &Settings) -> Vec<Diagnostic> {
    let mut notes = Vec::new();
    let key = |kind, name: &ObjectName| Key { kind, name: name.clone() };
    let mut note = |key: Key, text: &str| {
        notes.push(manifests.locate(Diagnostic::new(Gravity::Note, format!("{key} {text}")), &key, &[]));
    };
    let is_accepted = |kind, name: &ObjectName| !manifests.refused.contains(&key(kind, name));

    for (name, written) in manifests.ingresses.iter().filter(|(name, _)| is_accepted(Kind::Ingress, name)) {
        let (mut ingress, stored) = ((**written).clone(), objects.ingresses.get(name));
        carry_over(&mut ingress.metadata, stored.map(|stored| &stored.metadata));
        ingress.status = stored.and_then(|stored| stored.status.clone());
        objects.ingresses.insert(name.clone(), Arc::new(ingress));
    }
    for (name, written) in manifests.services.iter().filter(|(name, _)| is_accepted(Kind::Service, name)) {
        let (mut service, stored) = ((**written).clone(), objects.services.get(name));
        carry_over(&mut service.metadata, stored.map(|stored| &stored.metadata));
        service.status = stored.and_then(|stored| stored.status.clone());
        let spec = service.spec.get_or_insert_default();
        if let Some(stored) = stored.and_then(|stored| stored.spec.as_ref()) {
            keep_allocated(spec, stored);
        }
        let lacked_ports = allocate_node_ports(spec);
        if stored.is_none() || lacked_ports {
            note(
                key(Kind::Service, name),
                "lacks a UID or node ports as yet, so generated names will differ",
            );
        }
        objects.services.insert(name.clone(), Arc::new(service));
    }
    for ((kind, name), written) in &manifests.gateway_objects {
        if !is_accepted(Kind::Gateway(*kind), name) {
            continue;
        }
        let mut note = |text: &str| note(key(Kind::Gateway(*kind), name), text);
        if kind.is_namespaced() && settings.watch_namespace.as_ref().is_some_and(|it| *it != name.namespace) {
            note("is skipped: it is outside --watch-namespace");
            continue;
        }
        let stored = objects.gateway_object(*kind, name);
        if objects.listing(*kind) == Listing::NotServed {
            note(&format!("needs a CRD that serves {}, which the cluster lacks", kind.api_version()));
        } else if stored.is_none() && written.gateway().is_some() {
            note("lacks a UID as yet, so generated names will differ");
        }
        let applied = applied_over(written, stored.as_deref());
        objects.gateway_objects.insert((*kind, name.clone()), Arc::new(applied));
    }
    for (name, written) in
        manifests.accelerators.iter().filter(|(name, _)| is_accepted(Kind::GlobalAccelerator, name))
    {
        if !settings.serves_accelerators()
            || settings.watch_namespace.as_ref().is_some_and(|it| *it != name.namespace)
        {
            note(
                key(Kind::GlobalAccelerator, name),
                "is skipped: its feature gate is off, or it is outside --watch-namespace",
            );
            continue;
        }
        let (mut object, stored) = ((**written).clone(), objects.accelerators.get(name));
        carry_over(&mut object.metadata, stored.map(|stored| &stored.metadata));
        object.status = stored.and_then(|stored| stored.status.clone());
        object.metadata.generation =
            stored.filter(|stored| stored.spec == object.spec).and_then(|stored| stored.metadata.generation);
        objects.accelerators.insert(name.clone(), Arc::new(object));
    }
    objects.ingress_classes.extend(manifests.classes.clone());
    objects.class_params.extend(manifests.class_params.clone());
    for (name, namespace) in &manifests.namespaces {
        objects.namespace_labels.entry(name.clone()).or_default().extend(namespace.labels().clone());
    }
    for name in manifests.secrets.keys() {
        note(key(Kind::Secret, name), "is not read: an OIDC rule is planned with the cluster's");
    }
    notes
}

/// A new object has no creation time, which makes it the youngest in any conflict.
fn applied_over(written: &GatewayObject, stored: Option<&GatewayObject>) -> GatewayObject {
    let mut object = written.clone();
    carry_over(&mut object.metadata, stored.map(|stored| &stored.metadata));
    object.status = stored.map(|stored| stored.status.clone()).unwrap_or_default();
    let annotations = stored.into_iter().flat_map(|stored| stored.metadata.annotations.iter().flatten());
    for (key, value) in annotations.filter(|(key, _)| key.starts_with(ADD_ON_PREFIX)) {
        object.metadata.annotations.get_or_insert_default().entry(key.clone()).or_insert(value.clone());
    }
    object
}

/// What the cluster owns stays. So do the annotations that others added, where kubectl's record tells them apart.
fn carry_over(written: &mut ObjectMeta, stored: Option<&ObjectMeta>) {
    let new = ObjectMeta { uid: Some(format!("new:{}", ObjectName::of(written))), ..ObjectMeta::default() };
    let stored = stored.unwrap_or(&new);
    written.uid.clone_from(&stored.uid);
    written.finalizers.clone_from(&stored.finalizers);
    written.creation_timestamp.clone_from(&stored.creation_timestamp);
    written.deletion_timestamp.clone_from(&stored.deletion_timestamp);

    let annotations = stored.annotations.clone().unwrap_or_default();
    let Some(Ok(applied)) = annotations.get(LAST_APPLIED).map(|text| serde_json::from_str::<Value>(text))
    else {
        return;
    };
    for (key, value) in
        annotations.into_iter().filter(|(key, _)| applied["metadata"]["annotations"][key].is_null())
    {
        written.annotations.get_or_insert_default().entry(key).or_insert(value);
    }
}

/// What the API server or a webhook filled in stays, while the Service's type has a use for it.
fn keep_allocated(written: &mut ServiceSpec, stored: &ServiceSpec) {
    written.ip_families = written.ip_families.take().or_else(|| stored.ip_families.clone());
    let is_load_balancer = written.type_.as_deref() == Some("LoadBalancer");
    if is_load_balancer {
        written.load_balancer_class =
            written.load_balancer_class.take().or_else(|| stored.load_balancer_class.clone());
        written.health_check_node_port = written.health_check_node_port.or(stored.health_check_node_port);
    }
    if is_load_balancer || written.type_.as_deref() == Some("NodePort") {
        for port in written.ports.iter_mut().flatten().filter(|port| port.node_port.unwrap_or_default() == 0)
        {
            let old = || stored.ports.iter().flatten();
            let same = old().find(|old| old.port == port.port && old.protocol == port.protocol);
            port.node_port =
                same.or_else(|| old().find(|old| old.name == port.name)).and_then(|old| old.node_port);
        }
    }
}
