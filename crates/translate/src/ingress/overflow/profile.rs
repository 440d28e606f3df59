//! What a placement needs of one version of an Ingress, whatever else is in the cluster.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use albatross_api::status::{HasStatus, State};
use albatross_model::Condition;
use k8s_openapi::api::networking::v1::Ingress;
use kube::ResourceExt;

use crate::annotations::Annotations;
use crate::controls::IMPORT_TLS;
use crate::ingress::hosts::Host;
use crate::ingress::member::read_conditions;
use crate::ingress::{CLASS_ANNOTATION, keys};
use crate::{Controls, ObjectKind, Report};

/// Each is compared with every host of the group. An Ingress that has more is taken to match any host.
const MOST_REGEXES: usize = 20;

#[derive(Debug)]
pub(super) struct Profile {
    pub uid: Option<String>,
    pub digest: String,
    /// It shows this version as live.
    pub is_applied: bool,
    pub consents: bool,
    pub hosts: BTreeSet<Host>,
    /// Members for which this is equal set the same for the group.
    pub settings: u64,
    /// Of the certificates that it names, which members on other ALBs may rely on.
    pub certificates: u64,
}

impl Profile {
    pub fn of(ingress: &Ingress) -> Self {
        let (digest, annotations) = (ingress.digest(), ingress.annotations());
        let status = ingress.stored_status().filter(|status| status.digest == digest);
        let shared: Vec<_> = annotations.iter().filter(|(key, _)| keys::is_shared(key)).collect();
        let spec = ingress.spec.as_ref();
        let for_ports =
            [keys::LISTEN_PORTS.literal(), keys::CREATE_CERTIFICATE.literal(), IMPORT_TLS.literal()];
        let settings = hash((
            &shared,
            for_ports.map(|key| annotations.get(key)),
            annotations.get(keys::CERTIFICATE_ARN.literal()).map(String::is_empty),
            spec.is_some_and(|spec| spec.tls.iter().flatten().any(|tls| tls.secret_name.is_some())),
            (spec.map(|spec| &spec.ingress_class_name), annotations.get(CLASS_ANNOTATION)),
            unknown_annotations(ingress),
        ));
        Self {
            uid: ingress.metadata.uid.clone(),
            is_applied: status.is_some_and(|status| matches!(status.state, State::Applied | State::Degraded)),
            consents: Controls::read(ObjectKind::Ingress, &ingress.metadata).allow_replacement,
            hosts: hosts(ingress),
            certificates: hash(annotations.get(keys::CERTIFICATE_ARN.literal())),
            settings,
            digest,
        }
    }

    /// Changes with each edit that matters to the group's other ALBs.
    pub fn shared(&self) -> u64 {
        hash((&self.uid, self.settings, self.certificates))
    }
}

pub(super) fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// One of these may be a misspelt restriction, which counts for the whole group.
fn unknown_annotations(ingress: &Ingress) -> Vec<&String> {
    let keys = ingress.annotations().keys();
    keys.filter(|key| key.contains("ingress.") && keys::TABLE.row(key).is_none()).collect()
}

/// Those that its rules take, and those that external-dns would point at its address.
fn hosts(ingress: &Ingress) -> BTreeSet<Host> {
    let Some(spec) = &ingress.spec else { return BTreeSet::new() };
    let report = Report::default();
    let own = Annotations::new(ObjectKind::Ingress, &ingress.metadata, &report);
    let (mut hosts, mut read) = (BTreeSet::new(), std::collections::BTreeMap::new());
    for rule in spec.rules.iter().flatten() {
        let host = rule.host.as_deref().filter(|host| !host.is_empty());
        hosts.extend(host.map(Host::named));
        for backend in rule.http.iter().flat_map(|http| &http.paths).flat_map(|path| &path.backend.service) {
            let names_host = *read.entry(&backend.name).or_insert_with(|| {
                let conditions =
                    read_conditions(&own, &keys::CONDITIONS.with(&backend.name)).unwrap_or_default();
                let mut names_host = false;
                for condition in conditions {
                    if let Condition::HostHeader { config } = condition {
                        hosts.extend(Host::listed(&config));
                        names_host = true;
                    }
                }
                names_host
            });
            hosts.extend((host.is_none() && !names_host).then(Host::any));
        }
    }
    // Many Ingresses list the same wildcard for their certificate, and a record for an exact name wins over it.
    let of_tls = spec.tls.iter().flatten().flat_map(|tls| tls.hosts.iter().flatten());
    hosts.extend(of_tls.map(|host| Host::named(host)).filter(Host::is_exact));
    hosts.extend(spec.default_backend.as_ref().map(|_| Host::any()));
    if hosts.iter().filter(|host| host.is_regex()).count() > MOST_REGEXES {
        hosts.retain(|host| !host.is_regex());
        hosts.insert(Host::any());
    }
    hosts
}
