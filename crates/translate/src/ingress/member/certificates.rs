//! A member's certificates: named, issued, imported from its Secrets, or discovered, in that order of precedence.

use std::collections::{BTreeMap, BTreeSet};

use albatross_api::IngressClassParamsSpec;
use albatross_model::facts::{Missing, Needs};
use albatross_model::{CertificateSpec, Discovery, Facts, Gate, Issuance, ObjectName, Settings};
use itertools::Itertools;
use k8s_openapi::api::networking::v1::{Ingress, IngressTLS};

use super::{Builder, non_empty};
use crate::annotations::{Annotations, Grammar, Key};
use crate::certificates::discovery;
use crate::certificates::managed::{Gathered, Need, secret_does_not_cover};
use crate::controls::{CERTIFICATE_DISCOVERY, IMPORT_TLS};
use crate::ingress::contribution::Contribution;
use crate::ingress::{Member, class, keys};
use crate::{Fault, ObjectKind, Objects, Place, Report};

/// Each Secret takes a watch. An ALB holds 25 certificates unless its quota is raised.
const MAX_SECRETS: usize = 100;

/// The value of one of our annotations and its place: on the Ingress, or else on its class.
fn own_or_class<G: Grammar>(
    ingress: &Ingress,
    objects: &dyn Objects,
    report: &Report,
    key: &Key<G>,
) -> Option<(G::Value, Place)> {
    let read = |kind, metadata| {
        let on = Annotations::new(kind, metadata, report);
        Some((on.get(key)?, on.place(key)))
    };
    let class = class::class_of(ingress, objects);
    read(ObjectKind::Ingress, &ingress.metadata)
        .or_else(|| read(ObjectKind::IngressClass, &class.as_ref()?.metadata))
}

/// The entries of `spec.tls` that name a Secret, each with its index and that name.
fn secrets(ingress: &Ingress) -> impl Iterator<Item = (usize, &IngressTLS, &str)> {
    let entries = ingress.spec.iter().flat_map(|spec| spec.tls.iter().flatten()).enumerate();
    entries
        .filter_map(|(at, tls)| Some((at, tls, tls.secret_name.as_deref().filter(|name| !name.is_empty())?)))
}

/// Whether the Ingress or its class asks for imports, and it has a Secret to import.
pub(super) fn asks_for_import(ingress: &Ingress, objects: &dyn Objects) -> bool {
    secrets(ingress).next().is_some()
        && own_or_class(ingress, objects, &Report::default(), &IMPORT_TLS).is_some_and(|(asks, _)| asks)
}

pub(super) fn names_certificates(own: &Annotations, class: Option<&IngressClassParamsSpec>) -> bool {
    class.is_some_and(|class| !class.certificate_arn.is_empty())
        || own.get(&keys::CERTIFICATE_ARN).is_some_and(|arns| !arns.is_empty())
}

/// As under upstream, only the Ingress's own `certificate-arn` prevents issuance.
pub(super) fn asks_for_issuance(own: &Annotations, settings: &Settings) -> bool {
    settings.gates.is_on(Gate::EnableCertificateManagement)
        && !names_certificates(own, None)
        && own.or_default(&keys::CREATE_CERTIFICATE) == Some(true)
}

/// What tells apart the certificates that a member with an HTTPS port is likely to bring. No Secret is read for it.
pub(in crate::ingress) fn expected(
    own: &Annotations,
    member: &Member,
    objects: &dyn Objects,
    settings: &Settings,
    facts: &Facts,
) -> Result<BTreeSet<String>, Needs> {
    let (ingress, name) = (member.ingress, &own.object.name);
    let of_class = member.params.and_then(|params| non_empty(&params.spec.certificate_arn));
    if let Some(named) = of_class.or_else(|| own.get(&keys::CERTIFICATE_ARN)).filter(|arns| !arns.is_empty())
    {
        return Ok(named.into_iter().collect());
    }
    if asks_for_issuance(own, settings) {
        return Ok([format!("issued for {name}")].into());
    }
    let imported = || secrets(ingress).map(|(.., secret)| format!("Secret {}/{secret}", name.namespace));
    if asks_for_import(ingress, objects) {
        return Ok(imported().collect());
    }
    let asked = own_or_class(ingress, objects, own.report, &CERTIFICATE_DISCOVERY);
    let discovery = asked.map_or(settings.certificate_discovery, |(discovery, _)| discovery);
    let of_rules =
        ingress.spec.iter().flat_map(|spec| spec.rules.iter().flatten()).flat_map(|rule| &rule.host);
    let of_tls = ingress
        .spec
        .iter()
        .flat_map(|spec| spec.tls.iter().flatten())
        .flat_map(|tls| tls.hosts.iter().flatten());
    let (mut found, mut is_short) = (BTreeSet::new(), false);
    for host in of_rules.chain(of_tls).unique() {
        match discovery::covering(facts, discovery, host) {
            Err(Missing::Unanswered(query)) => return Err([query].into()),
            Ok(arns) if !arns.is_empty() => found.extend(arns),
            _ => is_short = true,
        }
    }
    found.extend(imported().filter(|_| is_short && settings.import_tls_secrets));
    Ok(found)
}

impl Builder<'_> {
    pub(super) fn named_certificates(&self) -> Vec<String> {
        self.class_or(non_empty(&self.class.certificate_arn), &keys::CERTIFICATE_ARN).unwrap_or_default()
    }

    /// Returns those that the controller is to manage for it.
    pub(super) fn add_certificates(&self, built: &mut Contribution) -> Vec<CertificateSpec> {
        let named = self.named_certificates();
        let has_https = built.ports.values().any(|port| port.is_https);
        let import = own_or_class(self.ingress, self.context.objects, self.report, &IMPORT_TLS);
        let mut gathered = Gathered::default();
        let is_issued = self.issue(&mut gathered, built, has_https && named.is_empty());
        if !has_https {
            self.warn_of_no_https(!named.is_empty());
        } else if !named.is_empty() || is_issued {
            self.warn_of_secrets(Fault::new("it has no effect: the certificate comes from ACM", "remove it"));
        } else {
            let has_http = built.ports.values().any(|port| !port.is_https);
            let need = if has_http { Need::AnswersChallenge } else { Need::Required };
            self.import_or_discover(&mut gathered, import, need);
            built.imports = !gathered.specs.is_empty();
            built.awaits_secret = gathered.is_short();
        }
        let specs = std::mem::take(&mut gathered.specs);
        if has_https {
            built.certificates =
                if named.is_empty() { gathered.into_arns(self.earlier_certificates(built)) } else { named };
        }
        specs
    }

    /// Returns whether the Ingress asks for issuance.
    fn issue(&self, gathered: &mut Gathered, built: &Contribution, is_used: bool) -> bool {
        let (settings, key) = (self.context.settings, keys::CREATE_CERTIFICATE);
        if !asks_for_issuance(&self.own, settings) {
            return false;
        }
        let authority = self.own.get(&keys::PRIVATE_CA).filter(|arn| !arn.is_empty());
        let issuance = Issuance {
            stack: self.context.stack.clone(),
            ingress: self.own.object.name.clone(),
            ingress_uid: self.ingress.metadata.uid.clone().unwrap_or_default(),
            authority: authority.or_else(|| settings.default_private_authority.clone()),
            names: self.hosts().into_keys().map(str::to_owned).collect(),
            tags: settings.default_tags.clone().into_iter().chain(built.tags.clone()).collect(),
        };
        if issuance.subject().is_none() {
            let cause = format!(
                "ACM needs a host of at most {} characters, and the Ingress has none",
                Issuance::LONGEST_SUBJECT
            );
            self.own.refuse(&key, Fault::new(cause, "add one to spec.rules or spec.tls"));
            return true;
        }
        if !is_used && self.class.certificate_arn.is_empty() {
            self.own.warn(&key, no_https_port());
        }
        let (spec, need) =
            (CertificateSpec::Issued(issuance.into()), if is_used { Need::Required } else { Need::Unused });
        gathered.ask(self.context.facts, self.report, spec, &self.own.place(&key), need);
        true
    }

    fn import_or_discover(&self, gathered: &mut Gathered, import: Option<(bool, Place)>, need: Need) {
        let (settings, entries) = (self.context.settings, secrets(self.ingress).collect_vec());
        let asked_at =
            import.as_ref().filter(|(asks, _)| *asks && !entries.is_empty()).map(|(_, place)| place);
        if let Some(place) = asked_at.filter(|_| !settings.import_tls_secrets) {
            let cause = "the controller runs without --import-tls-secrets";
            return self.report.refuse(place.clone(), Fault::new(cause, "turn that on, or remove this"));
        }
        let may_import = settings.import_tls_secrets && import.as_ref().is_none_or(|(asks, _)| *asks);
        if may_import && entries.len() > MAX_SECRETS {
            let fault = Fault::new(format!("it names more than {MAX_SECRETS} Secrets"), "split the Ingress");
            return self.report.refuse(self.own.object.at("spec.tls"), fault);
        }
        let usable = if may_import { &entries[..] } else { &[] };
        let mut imported = BTreeSet::new();
        let mut import = |gathered: &mut Gathered, &(at, _, name): &(usize, &IngressTLS, &str)| {
            let spec = CertificateSpec::Imported(ObjectName::new(&self.own.object.name.namespace, name));
            if imported.insert(at) {
                gathered.ask(self.context.facts, self.report, spec, &self.secret_place(at, name), need);
            }
        };
        let hosts = self.hosts();
        if asked_at.is_some() || hosts.is_empty() {
            usable.iter().for_each(|entry| import(gathered, entry));
        }
        let listing = usable
            .iter()
            .flat_map(|entry| entry.1.hosts.iter().flatten().map(move |host| (host.as_str(), entry)));
        let (listing, discovery, mut found) = (listing.into_group_map(), self.discovery(), BTreeSet::new());
        for (host, place) in hosts {
            let is_left_to_secrets =
                asked_at.is_some() && (listing.contains_key(host) || gathered.may_cover(host));
            let discovery = if is_left_to_secrets { Discovery::Off } else { discovery };
            let Some(covering) =
                self.report.take(discovery::covering(self.context.facts, discovery, host), || place.clone())
            else {
                continue;
            };
            if !covering.is_empty() {
                found.extend(covering);
            } else if !usable.is_empty() {
                let own = listing.get(host).cloned().unwrap_or_else(|| usable.iter().collect());
                own.into_iter().for_each(|entry| import(gathered, entry));
                if !gathered.may_cover(host) {
                    self.report.warn(place, secret_does_not_cover());
                }
            } else if discovery != Discovery::Off {
                self.report.refuse(place, discovery::none_covers("the certificate-arn annotation"));
            }
        }
        gathered.arns.extend(found);
        let fix = match settings.import_tls_secrets {
            true => "set albatross/import-tls to true to serve it, or remove it",
            false => "run with --import-tls-secrets and set albatross/import-tls to serve it, or remove it",
        };
        for &(at, _, name) in entries.iter().filter(|(at, ..)| !imported.contains(at)) {
            self.report.warn(
                self.secret_place(at, name),
                Fault::new("it has no effect: the Secret is not imported into ACM", fix),
            );
        }
    }

    fn discovery(&self) -> Discovery {
        let asked = own_or_class(self.ingress, self.context.objects, self.report, &CERTIFICATE_DISCOVERY);
        asked.map_or(self.context.settings.certificate_discovery, |(discovery, _)| discovery)
    }

    /// Those that may serve its hosts now. With no record of it, that is any live one which no other member explains.
    fn earlier_certificates(&self, built: &Contribution) -> Vec<&String> {
        if let Some(good) = self.member.last_good {
            return good.certificates.iter().collect();
        }
        let listeners = self
            .context
            .live_alb()
            .filter(|_| self.member.may_be_live)
            .into_iter()
            .flat_map(|alb| &alb.listeners);
        let live = listeners
            .filter(|one| built.ports.contains_key(&one.spec.port))
            .flat_map(|one| one.certificates());
        live.filter(|arn| !self.features.recorded_certificates.contains(*arn)).collect()
    }

    fn secret_place(&self, index: usize, name: &str) -> Place {
        self.own.object.at(format!("spec.tls[{index}].secretName")).holding(name)
    }

    fn warn_of_secrets(&self, fault: Fault) {
        secrets(self.ingress)
            .for_each(|(at, _, name)| self.report.warn(self.secret_place(at, name), fault.clone()));
    }

    fn warn_of_no_https(&self, has_named: bool) {
        for index in 0..self.spec.tls.as_ref().map_or(0, Vec::len) {
            self.report.warn(self.own.object.at(format!("spec.tls[{index}]")), no_https_port());
        }
        if has_named && self.class.certificate_arn.is_empty() {
            self.own.warn(&keys::CERTIFICATE_ARN, no_https_port());
        }
    }

    /// Each host, with the first place where it is written.
    fn hosts(&self) -> BTreeMap<&str, Place> {
        let of_rules = (self.spec.rules.iter().flatten().enumerate())
            .filter_map(|(index, rule)| Some((rule.host.as_deref()?, format!("spec.rules[{index}].host"))));
        let of_tls = self.spec.tls.iter().flatten().enumerate().flat_map(|(index, tls)| {
            let hosts = tls.hosts.iter().flatten().enumerate();
            hosts.map(move |(inner, host)| (host.as_str(), format!("spec.tls[{index}].hosts[{inner}]")))
        });
        let mut hosts = BTreeMap::new();
        for (host, path) in of_rules.chain(of_tls).filter(|(host, _)| !host.is_empty()) {
            hosts.entry(host).or_insert_with(|| self.own.object.at(path).holding(host));
        }
        hosts
    }
}

fn no_https_port() -> Fault {
    Fault::new("it has no effect: the Ingress has no HTTPS port", "add one to the listen-ports annotation")
}
