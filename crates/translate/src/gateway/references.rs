//! Which objects name which, for finding a Gateway's members and the Gateways that a change concerns.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use albatross_api::gateway::{
    API_GROUP, BackendRef, CONFIGURATION_GROUP, Filter, GatewayKind, GatewayObject, ParentRef, RouteRule,
};
use albatross_model::{Gate, ObjectName, Settings};

use super::{Controller, id, id_of};
use crate::{Listing, ObjectKind, ObjectRef, Objects};

pub fn class_of(gateway: &GatewayObject, objects: &dyn Objects) -> Option<Arc<GatewayObject>> {
    objects.gateway_object(
        GatewayKind::GatewayClass,
        &ObjectName::new("", &gateway.gateway()?.gateway_class_name),
    )
}

/// The Gateway or ListenerSet that `child` means by this reference. Unset for another kind, such as a mesh's Service.
pub(super) fn parent(child: &GatewayObject, reference: &ParentRef) -> Option<ObjectRef> {
    let kind = match reference.kind.as_deref() {
        _ if reference.group.as_deref().is_some_and(|group| group.contains('.') && group != API_GROUP) => {
            return None;
        }
        None | Some("Gateway") => GatewayKind::Gateway,
        Some("ListenerSet") => GatewayKind::ListenerSet,
        Some(_) => return None,
    };
    Some(id(
        kind,
        ObjectName::new(reference.namespace.as_deref().unwrap_or(child.namespace()), &reference.name),
    ))
}

fn parents(child: &GatewayObject) -> impl Iterator<Item = ObjectRef> {
    let of_route = child.route().into_iter().flat_map(|spec| &spec.parent_refs);
    of_route
        .chain(child.listener_set().map(|spec| &spec.parent_ref))
        .filter_map(|reference| parent(child, reference))
}

/// The Gateway that a parent is, or belongs to.
pub(super) fn gateway_behind(parent: ObjectRef, objects: &dyn Objects) -> Option<ObjectName> {
    let is_gateway = |one: &ObjectRef| one.kind == ObjectKind::Gateway(GatewayKind::Gateway);
    if is_gateway(&parent) {
        return Some(parent.name);
    }
    let set = objects.gateway_object(GatewayKind::ListenerSet, &parent.name)?;
    parents(&set).find(is_gateway).map(|gateway| gateway.name)
}

/// The Gateways that a route or a ListenerSet asks to be part of.
pub fn gateways_of(child: &GatewayObject, objects: &dyn Objects) -> BTreeSet<ObjectName> {
    parents(child).filter_map(|parent| gateway_behind(parent, objects)).collect()
}

/// The ListenerSets that name a Gateway, and the routes that name it or one of them.
pub fn dependents(
    gateway: &GatewayObject,
    controller: Controller,
    objects: &dyn Objects,
    settings: &Settings,
) -> Vec<Arc<GatewayObject>> {
    let children = |kind, names: &BTreeSet<ObjectRef>| {
        let around = Vec::from_iter(names.iter().map(|parent| &parent.name));
        let near = objects.gateway_objects_around(kind, &around).into_iter();
        let attached =
            near.filter(|one| !one.is_deleting() && parents(one).any(|parent| names.contains(&parent)));
        attached
            .map(|one| (ObjectName::of(&one.metadata), one))
            .collect::<BTreeMap<_, _>>()
            .into_values()
            .collect::<Vec<_>>()
    };
    let mut names = BTreeSet::from([id_of(gateway)]);
    let mut found = children(GatewayKind::ListenerSet, &names);
    found.retain(|_| settings.gates.is_on(Gate::GatewayListenerSet));
    names.extend(found.iter().map(|set| id_of(set)));
    found.extend(controller.route_kinds().iter().flat_map(|kind| children(*kind, &names)));
    found
}

pub fn routes(objects: &dyn Objects, namespace: Option<&str>) -> impl Iterator<Item = Arc<GatewayObject>> {
    GatewayKind::ROUTES.into_iter().flat_map(move |kind| objects.gateway_objects(kind, namespace))
}

fn rules(route: &GatewayObject) -> impl Iterator<Item = &RouteRule> {
    route.route().into_iter().flat_map(|spec| spec.rules.iter().flatten())
}

pub(super) fn backend_kind(backend: &BackendRef) -> &str {
    backend.kind.as_deref().unwrap_or("Service")
}

pub(super) fn backend_name(route: &GatewayObject, backend: &BackendRef) -> ObjectName {
    ObjectName::new(backend.namespace.as_deref().unwrap_or(route.namespace()), &backend.name)
}

/// Each backend of a route: its kind, its name and its port.
pub fn backends(route: &GatewayObject) -> impl Iterator<Item = (&str, ObjectName, Option<i32>)> {
    rules(route)
        .flat_map(|rule| &rule.backend_refs)
        .map(|one| (backend_kind(one), backend_name(route, one), one.port))
}

/// The name of the ListenerRuleConfiguration that a filter stands for.
pub(super) fn rule_configuration(filter: &Filter) -> Option<&str> {
    let reference = filter.extension_ref.as_ref().filter(|_| filter.r#type == "ExtensionRef")?;
    let is_ours = reference.group.as_deref() == Some(CONFIGURATION_GROUP)
        && reference.kind.as_deref() == Some(GatewayKind::ListenerRuleConfiguration.into());
    is_ours.then_some(&reference.name)
}

pub(super) fn rule_configurations(route: &GatewayObject) -> impl Iterator<Item = ObjectName> {
    let names = rules(route).flat_map(|rule| &rule.filters).filter_map(rule_configuration);
    names.map(|name| ObjectName::new(route.namespace(), name))
}

/// The Secrets that the listeners of any Gateway or ListenerSet name. Unset if those could not all be listed.
pub fn tls_secrets(objects: &dyn Objects) -> Option<BTreeSet<ObjectName>> {
    let mut names = BTreeSet::new();
    for kind in [GatewayKind::Gateway, GatewayKind::ListenerSet] {
        matches!(objects.listing(kind), Listing::Listed | Listing::NotServed).then_some(())?;
        for parent in objects.gateway_objects(kind, None) {
            let listeners = parent
                .gateway()
                .map(|spec| &spec.listeners)
                .or(parent.listener_set().map(|spec| &spec.listeners));
            let all = listeners
                .into_iter()
                .flatten()
                .flat_map(|one| &one.tls)
                .flat_map(|tls| &tls.certificate_refs);
            names.extend(all.map(|one| {
                ObjectName::new(one.namespace.as_deref().unwrap_or(parent.namespace()), &one.name)
            }));
        }
    }
    Some(names)
}

/// The LoadBalancerConfiguration that a class or a Gateway names.
pub fn configuration_name(object: &GatewayObject) -> Option<ObjectName> {
    match (object.class(), object.gateway()) {
        (Some(class), _) => {
            let reference = class.parameters_ref.as_ref()?;
            Some(ObjectName::new(reference.namespace.as_ref()?, &reference.name))
        }
        (_, spec) => {
            Some(ObjectName::new(object.namespace(), &spec?.infrastructure.parameters_ref.as_ref()?.name))
        }
    }
}

/// The TargetGroupConfiguration that a LoadBalancerConfiguration names as its default.
pub(super) fn default_name(configuration: &GatewayObject) -> Option<ObjectName> {
    let named = configuration.load_balancer()?.default_target_group_configuration.as_ref()?;
    Some(ObjectName::new(configuration.namespace(), &named.name))
}

/// The kind and name of the backend that a TargetGroupConfiguration is for.
pub(super) fn configured_backend(configuration: &GatewayObject) -> Option<(&str, ObjectName)> {
    let reference = configuration.target_group()?.target_reference.as_ref()?;
    Some((
        reference.kind.as_deref().unwrap_or("Service"),
        ObjectName::new(configuration.namespace(), &reference.name),
    ))
}

/// The Gateways with a route to this backend.
pub fn gateways_forwarding_to(kind: &str, name: &ObjectName, objects: &dyn Objects) -> BTreeSet<ObjectName> {
    let forwards =
        |route: &Arc<GatewayObject>| backends(route).any(|(its, to, _)| its == kind && to == *name);
    let near = GatewayKind::ROUTES.into_iter().flat_map(|kind| objects.gateway_objects_around(kind, &[name]));
    near.filter(forwards).flat_map(|route| gateways_of(&route, objects)).collect()
}

/// The Gateways that some route or ListenerSet of a namespace asks to be part of.
pub fn gateways_used_in(namespace: &str, objects: &dyn Objects) -> BTreeSet<ObjectName> {
    let sets = objects.gateway_objects(GatewayKind::ListenerSet, Some(namespace));
    routes(objects, Some(namespace)).chain(sets).flat_map(|child| gateways_of(&child, objects)).collect()
}

/// The names of an object's parents and backends.
pub fn names_in(object: &GatewayObject) -> Vec<ObjectName> {
    parents(object).map(|parent| parent.name).chain(backends(object).map(|(_, name, _)| name)).collect()
}

/// The Gateways whose model or status this object can affect. Unset if it can affect any.
pub fn gateways_concerned(object: &GatewayObject, objects: &dyn Objects) -> Option<BTreeSet<ObjectName>> {
    let name = ObjectName::of(&object.metadata);
    match object.kind {
        GatewayKind::Gateway => {
            Some(gateways_forwarding_to("Gateway", &name, objects).into_iter().chain([name]).collect())
        }
        GatewayKind::TargetGroupConfiguration => {
            configured_backend(object).map(|(kind, backend)| gateways_forwarding_to(kind, &backend, objects))
        }
        GatewayKind::ListenerRuleConfiguration => {
            let users = routes(objects, Some(object.namespace()))
                .filter(|one| rule_configurations(one).any(|it| it == name));
            Some(users.flat_map(|route| gateways_of(&route, objects)).collect())
        }
        GatewayKind::GatewayClass
        | GatewayKind::ReferenceGrant
        | GatewayKind::BackendTLSPolicy
        | GatewayKind::LoadBalancerConfiguration => None,
        _ => Some(gateways_of(object, objects)),
    }
}
