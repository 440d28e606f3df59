//! A member's listeners: ports, certificates, client certificates and who may connect.

use std::collections::{BTreeMap, BTreeSet};

use albatross_model::facts::{IssuedCertificate, Query};
use albatross_model::{Gate, MutualAuthentication, MutualAuthenticationMode};

use super::{Builder, non_empty, pairs};
use crate::ingress::contribution::{Contribution, Port};
use crate::ingress::keys;
use crate::ingress::syntax::{ListenPorts, MutualTls, WebProtocol};
use crate::{Fault, Place, Stop, shapes};

impl Builder<'_> {
    pub(super) fn add_ports(&self, built: &mut Contribution) {
        let class = non_empty(&self.class.certificate_arn);
        let named = self.class_or(class, &keys::CERTIFICATE_ARN).unwrap_or_default();
        self.check_issuance(&named);
        built.ports = match self.own.get(&keys::LISTEN_PORTS) {
            Some(listed) => self.own.take(&keys::LISTEN_PORTS, self.listen_ports(listed)).unwrap_or_default(),
            None if named.is_empty() => [(80, Port::default())].into(),
            None => [(443, Port { is_https: true, ..Port::default() })].into(),
        };
        for (number, port) in &mut built.ports {
            self.add_attributes(*number, port);
        }
        self.add_mutual_tls(&mut built.ports);
        self.add_sources(built);

        let has_https = built.ports.values().any(|port| port.is_https);
        self.warn_of_tls(has_https);
        if has_https {
            built.ssl_policy = self.class_or(non_empty(&self.class.ssl_policy), &keys::SSL_POLICY);
            built.certificates = if named.is_empty() { self.discover_certificates() } else { named };
        } else if !named.is_empty() && self.class.certificate_arn.is_empty() {
            self.own.warn(&keys::CERTIFICATE_ARN, no_https_port());
        }
    }

    pub(super) fn class_prefix_lists(&self) -> Option<Vec<String>> {
        non_empty(&self.class.prefix_lists_ids).or_else(|| non_empty(&self.class.legacy_prefix_lists_ids))
    }

    pub(super) fn listen_ports(&self, listed: ListenPorts) -> Result<BTreeMap<u16, Port>, Fault> {
        const FIX: &str = r#"write it as in [{"HTTP":80},{"HTTPS":443}]"#;
        let mut ports = BTreeMap::new();
        for (protocol, number) in listed.into_iter().flatten() {
            let unknown = |_| Fault::new(format!("{protocol:?} is neither HTTP nor HTTPS"), FIX);
            let is_https = protocol.parse::<WebProtocol>().map_err(unknown)? == WebProtocol::Https;
            let earlier = ports.insert(shapes::port_number(number)?, Port { is_https, ..Port::default() });
            if earlier.is_some_and(|earlier| earlier.is_https != is_https) {
                let cause = format!("port {number} is given both protocols, and {protocol} wins");
                self.own.warn(&keys::LISTEN_PORTS, Fault::new(cause, "list it once"));
            }
        }
        if ports.is_empty() { Err(Fault::new("it lists no port", FIX)) } else { Ok(ports) }
    }

    fn add_attributes(&self, number: u16, port: &mut Port) {
        let protocol = port.protocol().to_string();
        let key = keys::LISTENER_ATTRIBUTES.with(format_args!("{protocol}-{number}"));
        let mut listeners = self.class.listeners.iter();
        let class = listeners.find(|one| one.protocol == protocol && one.port == Some(number.into()));
        let class = class.map_or(&[][..], |listener| &listener.listener_attributes);
        port.attributes = self.under_class(&self.own, &key, class);
        port.class_attributes = pairs(class);
    }

    fn add_sources(&self, built: &mut Contribution) {
        let class = non_empty(&self.class.inbound_cidrs);
        let is_from_class = class.is_some();
        let place = || self.place_of(is_from_class, "spec.inboundCIDRs", &keys::INBOUND_CIDRS);
        let listed = self.class_or(class, &keys::INBOUND_CIDRS).unwrap_or_default();
        built.cidrs = listed.iter().filter_map(|text| self.report.take(shapes::cidr(text), place)).collect();
        for cidr in built.cidrs.iter().filter(|cidr| cidr.trunc() != **cidr) {
            let cause = format!("{cidr} has host bits, so it lets all of {} in", cidr.trunc());
            self.report.warn(place(), Fault::new(cause, "write that, or a longer prefix"));
        }
        let prefix_lists = self.class_or(self.class_prefix_lists(), &keys::PREFIX_LISTS);
        built.prefix_lists = prefix_lists.into_iter().flatten().collect();
    }

    fn add_mutual_tls(&self, ports: &mut BTreeMap<u16, Port>) {
        let key = keys::MUTUAL_AUTHENTICATION;
        let Some(entries) = self.own.get(&key) else { return };
        if entries.is_empty() {
            self.own.refuse(&key, Fault::new("it lists no port", "add an entry, or remove the annotation"));
        }
        for entry in entries {
            let Some((number, mut settings)) = self.own.take(&key, mutual_tls(entry)) else { continue };
            let Some(port) = ports.get_mut(&number).filter(|port| port.is_https) else {
                if settings.mode != MutualAuthenticationMode::Off {
                    let cause = format!(
                        "port {number} is not an HTTPS port of this Ingress, so its entry is ignored"
                    );
                    self.own.warn(&key, Fault::new(cause, "use a port from listen-ports"));
                }
                continue;
            };
            let store = &mut settings.trust_store_arn;
            if !store.is_empty() && !store.starts_with("arn:") {
                let arn = self.arn_of(Query::TrustStoreNamed, "trust store", store);
                *store = self.own.take(&key, arn).unwrap_or_default();
            }
            port.mutual_authentication = Some(settings);
        }
    }

    fn check_issuance(&self, named: &[String]) {
        const FIX: &str = "request a certificate in ACM, and remove this";
        if self.context.settings.gates.is_on(Gate::EnableCertificateManagement)
            && named.is_empty()
            && self.own.or_default(&keys::CREATE_CERTIFICATE) == Some(true)
        {
            self.own.refuse(&keys::CREATE_CERTIFICATE, Fault::new("albatross issues no certificates", FIX));
        }
        if self.own.has(&keys::PRIVATE_CA) {
            self.own.warn(
                &keys::PRIVATE_CA,
                Fault::new("it has no effect: albatross issues no certificates", FIX),
            );
        }
    }

    fn warn_of_tls(&self, has_https: bool) {
        for (index, tls) in self.spec.tls.iter().flatten().enumerate() {
            let path = format!("spec.tls[{index}]");
            if !has_https {
                self.report.warn(self.own.object.at(path), no_https_port());
            } else if let Some(secret) = tls.secret_name.as_ref().filter(|name| !name.is_empty()) {
                let fault =
                    Fault::new("it has no effect: an ALB takes certificates from ACM only", "remove it");
                self.report.warn(self.own.object.at(format!("{path}.secretName")).holding(secret), fault);
            }
        }
    }

    /// Every issued certificate that covers one of the Ingress's hosts, by ARN.
    fn discover_certificates(&self) -> Vec<String> {
        let mut found = BTreeSet::new();
        for (host, place) in self.hosts() {
            found.extend(self.report.take(self.certificates_for(host), || place).into_iter().flatten());
        }
        found.into_iter().collect()
    }

    fn certificates_for(&self, host: &str) -> Result<Vec<String>, Stop> {
        let covers = |name: &String| match name.strip_prefix("*.") {
            Some(domain) => host.split_once('.').is_some_and(|(_, rest)| rest == domain),
            None => name == host,
        };
        let is_match = |certificate: &&IssuedCertificate| certificate.names.iter().any(covers);
        let arns: Vec<_> =
            self.context.facts.certificates()?.iter().filter(is_match).map(|one| one.arn.clone()).collect();
        if arns.is_empty() {
            let fix = "request one, or name one with the certificate-arn annotation";
            return Err(Fault::new("no issued certificate in ACM covers this host", fix).into());
        }
        Ok(arns)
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

/// The entry's port and settings, with the trust store as it was given.
fn mutual_tls(entry: MutualTls) -> Result<(u16, MutualAuthentication), Fault> {
    let port = shapes::port_number(entry.port)?;
    let is_verify = entry.mode == MutualAuthenticationMode::Verify;
    let advertise =
        entry.advertise_trust_store_ca_names.as_deref().map(str::parse).transpose().map_err(|_| {
            Fault::new(
                format!("port {port}: advertiseTrustStoreCaNames is neither on nor off"),
                "write one of those",
            )
        })?;
    let expiry = entry.ignore_client_certificate_expiry;
    if is_verify && entry.trust_store.is_empty() {
        return Err(Fault::new(
            format!("port {port}: the mode verify needs a trustStore"),
            "give its ARN or name",
        ));
    }
    if !is_verify && (!entry.trust_store.is_empty() || expiry.is_some() || advertise.is_some()) {
        let cause = format!("port {port}: the mode {} takes no further settings", entry.mode);
        return Err(Fault::new(cause, "keep only port and mode, or use the mode verify"));
    }
    let settings = MutualAuthentication {
        mode: entry.mode,
        trust_store_arn: entry.trust_store,
        ignore_client_certificate_expiry: is_verify.then_some(expiry.unwrap_or(false)),
        advertise_trust_store_ca_names: advertise,
    };
    Ok((port, settings))
}
