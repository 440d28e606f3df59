//! Whether one namespace lets another's objects in.

use albatross_api::gateway::{API_GROUP, GatewayKind, GrantSpec, Namespaces};
use albatross_model::ObjectName;
use kube::core::{Selector, SelectorExt};

use crate::{Fault, ObjectKind, ObjectRef, Objects};

/// Checks that `from` may refer to an object of this group and kind.
pub(crate) fn check(
    objects: &dyn Objects,
    from: &ObjectRef,
    (group, kind): (&str, &str),
    to: &ObjectName,
) -> Result<(), Fault> {
    let (from_kind, namespace) = (from.kind.to_string(), &from.name.namespace);
    let from_group = if from.kind == ObjectKind::GlobalAccelerator { "aga.k8s.aws" } else { API_GROUP };
    let permits = |grant: &GrantSpec| {
        grant.from.iter().any(|one| {
            (one.group.as_deref(), one.kind.as_ref(), one.namespace.as_ref())
                == (Some(from_group), Some(&from_kind), Some(namespace))
        }) && grant.to.iter().any(|one| {
            (one.group.as_deref().unwrap_or_default(), one.kind.as_deref()) == (group, Some(kind))
                && (one.name.is_empty() || one.name == to.name)
        })
    };
    let grants = || objects.gateway_objects(GatewayKind::ReferenceGrant, Some(&to.namespace));
    if to.namespace == *namespace || grants().iter().filter_map(|one| one.grant()).any(permits) {
        return Ok(());
    }
    Err(Fault::new(
        format!("no ReferenceGrant lets a {from_kind} of namespace {namespace} use {kind} {to}"),
        format!("create one in namespace {}", to.namespace),
    ))
}

/// Whether a parent in namespace `home` admits objects of `namespace`. A selector that cannot be read admits none.
pub(super) fn admits(
    objects: &dyn Objects,
    allowed: &Namespaces,
    by_default: &str,
    home: &str,
    namespace: &str,
) -> bool {
    match allowed.from.as_deref().unwrap_or(by_default) {
        "All" => true,
        "Same" => home == namespace,
        "Selector" => selector(allowed)
            .zip(objects.namespace_labels(namespace))
            .is_some_and(|(one, labels)| one.matches(&labels)),
        _ => false,
    }
}

pub(super) fn selector(allowed: &Namespaces) -> Option<Selector> {
    Selector::try_from(allowed.selector.clone()?).ok()
}
