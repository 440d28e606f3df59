//! The objects whose changes change what an Ingress builds.

use std::collections::BTreeSet;

use albatross_model::ObjectName;
use k8s_openapi::api::networking::v1::Ingress;

use super::keys::{ACTIONS, AUTH_OIDC};
use super::member::{named_backends, uses_annotation};
use crate::annotations::Annotations;
use crate::{ObjectKind, Objects, Report};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct References {
    /// Those that do not exist, too.
    pub services: BTreeSet<ObjectName>,
    pub secrets: BTreeSet<ObjectName>,
}

/// The Services that an Ingress forwards to, and the OIDC Secrets that it or they name.
pub fn references(ingress: &Ingress, objects: &dyn Objects) -> References {
    let report = Report::default();
    let own = Annotations::new(ObjectKind::Ingress, &ingress.metadata, &report);
    let beside = |name: String| ObjectName::new(&own.object.name.namespace, name);
    let mut services = BTreeSet::new();
    for backend in named_backends(ingress) {
        if !uses_annotation(backend) {
            services.insert(beside(backend.name.clone()));
        } else if let Some(forward) = own.get(&ACTIONS.with(&backend.name)).and_then(|one| one.forward_config)
        {
            services.extend(forward.target_groups.into_iter().filter_map(|to| to.service_name).map(beside));
        }
    }
    let providers = (services.iter().filter_map(|name| objects.service(name))).filter_map(|service| {
        Annotations::new(ObjectKind::Service, &service.metadata, &report).get(&AUTH_OIDC)
    });
    let secrets = providers.chain(own.get(&AUTH_OIDC)).map(|provider| beside(provider.secret_name)).collect();
    References { services, secrets }
}
