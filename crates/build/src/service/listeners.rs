//! One listener for each port number of the Service.

use albatross_model::{Certificate, Gate, LOAD_BALANCER_ID, Listener, LoadBalancerToken, Model, Protocol};
use itertools::Itertools;
use k8s_openapi::api::core::v1::ServicePort;

use super::table::{
    ALPN_POLICY, BACKEND_PROTOCOL, LISTENER_ATTRIBUTES, QUIC_PORTS, SSL_CERT, SSL_POLICY, SSL_PORTS, TCP_UDP,
};
use super::target_groups::{Backend, Backends};
use super::{Builder, ports_of, protocol_of};
use crate::annotations::{Key, List};
use crate::{Fault, Place, shapes};

const MAX_LISTENERS: usize = 50;

/// One entry of `spec.ports`, with its position.
type Entry<'a> = (usize, &'a ServicePort);

impl Builder<'_> {
    /// Adds the listeners, and returns the backends that they forward to.
    pub(super) fn add_listeners(&self, model: &mut Model) -> Vec<Backend> {
        let ports = ports_of(self.service);
        let by_number = ports.iter().enumerate().into_group_map_by(|(_, port)| port.port);
        if by_number.len() > MAX_LISTENERS {
            let cause =
                format!("it has {} ports, and an NLB has at most {MAX_LISTENERS} listeners", by_number.len());
            self.own.report.refuse(self.own.object.at("spec.ports"), Fault::new(cause, "split the Service"));
            return Vec::new();
        }
        let joins = self.tolerate(&TCP_UDP).unwrap_or(self.settings.gates.is_on(Gate::EnableTCPUDPListener));
        let certificates = self.certificates();
        let tls_ports = self.named_ports(&SSL_PORTS, |fault| self.own.refuse(&SSL_PORTS, fault));
        let quic_ports = self.named_ports(&QUIC_PORTS, |fault| self.own.warn(&QUIC_PORTS, fault));

        let mut backends = Backends::new(self);
        for entries in by_number.values().sorted_by_key(|entries| entries.first().map(|(index, _)| *index)) {
            let Some((&(index, port), others)) = entries.split_first() else { continue };
            let place = self.port_place(index, "port").holding(port.port);
            let Some(number) = self.own.report.take(shapes::port_number(port.port), || place.clone()) else {
                continue;
            };
            let Some(transport) = self.transport((index, port), others, joins) else { continue };
            let wants_tls = !certificates.is_empty() && (tls_ports.is_empty() || is_among(port, &tls_ports));
            let protocol = self.listener_protocol(port, transport, wants_tls, is_among(port, &quic_ports));

            let group_protocol = match protocol {
                Protocol::Tls if !self.encrypts_to_targets() => Protocol::Tcp,
                other => other,
            };
            let own_group = backends.add(self.service, port, group_protocol, &place);
            let action = self.default_action(&mut backends, own_group, protocol, number);
            let mut listener =
                Listener::new(LoadBalancerToken::to(LOAD_BALANCER_ID), number, protocol, vec![action]);
            if protocol == Protocol::Tls {
                listener.certificates.clone_from(&certificates);
                listener.ssl_policy =
                    self.own.get(&SSL_POLICY).or(Some(self.settings.default_ssl_policy.clone()));
                listener
                    .alpn_policy
                    .extend(self.own.get(&ALPN_POLICY).map(|policy| <&str>::from(policy).to_owned()));
            }
            listener.tags.clone_from(&self.tags);
            listener.attributes = self
                .own
                .get(&LISTENER_ATTRIBUTES.with(format_args!("{protocol}-{number}")))
                .unwrap_or_default();
            model.listeners.insert(number.to_string(), listener);
        }
        self.warn_of_missing_tls(model, &certificates, &tls_ports);
        backends.finish()
    }

    fn port_place(&self, index: usize, field: &str) -> Place {
        self.own.object.at(format!("spec.ports[{index}].{field}"))
    }

    /// TCP, UDP or both, for the entries that share one port number.
    fn transport(&self, (index, first): Entry, others: &[Entry], joins: bool) -> Option<Protocol> {
        let report = self.own.report;
        let protocol_place =
            |(index, port): Entry| self.port_place(index, "protocol").holding(protocol_of(port));
        let protocol = match protocol_of(first) {
            "TCP" => Protocol::Tcp,
            "UDP" => Protocol::Udp,
            _ => {
                let fault = Fault::new("an NLB does not carry this protocol", "write TCP or UDP");
                report.refuse(protocol_place((index, first)), fault);
                return None;
            }
        };
        let opposite = if protocol == Protocol::Tcp { "UDP" } else { "TCP" };
        match (others, joins) {
            ([], _) => Some(protocol),
            ([second, ..], false) => {
                let cause = format!(
                    "port {} gets only a {protocol} listener, so this entry is not served",
                    first.port
                );
                let fix = format!("set {}: \"true\"", TCP_UDP.as_str());
                report.warn(protocol_place(*second), Fault::new(cause, fix));
                Some(protocol)
            }
            (&[(index, second)], true) if protocol_of(second) == opposite => {
                self.warn_of_differing_targets(first, (index, second));
                Some(Protocol::TcpUdp)
            }
            ([.., last], true) => {
                let cause = format!("port {} can be shared only by one TCP and one UDP entry", first.port);
                report.refuse(protocol_place(*last), Fault::new(cause, "give this entry another port"));
                None
            }
        }
    }

    fn warn_of_differing_targets(&self, first: &ServicePort, (index, second): Entry) {
        let differing = [
            ("targetPort", first.target_port != second.target_port),
            ("nodePort", first.node_port != second.node_port),
        ];
        for (field, _) in differing.into_iter().filter(|(_, differs)| *differs) {
            let cause =
                format!("a TCP_UDP listener has one {field}, which is that of the first entry of its number");
            let fix = format!("give both entries the same {field}");
            self.own.report.warn(self.port_place(index, field), Fault::new(cause, fix));
        }
    }

    fn listener_protocol(&self, port: &ServicePort, transport: Protocol, tls: bool, quic: bool) -> Protocol {
        match transport {
            Protocol::Udp if quic => Protocol::Quic,
            Protocol::TcpUdp if quic => Protocol::TcpQuic,
            Protocol::Tcp => {
                if quic {
                    let cause =
                        format!("QUIC runs over UDP, and the listener on port {} is TCP only", port.port);
                    let fix = "name a UDP port, or join a TCP and a UDP one with enable-tcp-udp-listener";
                    self.own.refuse(&QUIC_PORTS, Fault::new(cause, fix));
                }
                if tls { Protocol::Tls } else { Protocol::Tcp }
            }
            other => other,
        }
    }

    fn encrypts_to_targets(&self) -> bool {
        let value = self.own.text(&BACKEND_PROTOCOL);
        if value.is_some_and(|value| !["ssl", "tcp", "http"].contains(&value)) {
            let fault = Fault::new(
                "the traffic to the targets is not encrypted",
                "write ssl, or tcp if that is meant",
            );
            self.own.warn(&BACKEND_PROTOCOL, fault);
        }
        value == Some("ssl")
    }

    fn certificates(&self) -> Vec<Certificate> {
        let arns = self.own.get(&SSL_CERT).unwrap_or_default();
        if let Some(item) = arns.iter().find(|item| !item.starts_with("arn:")) {
            let fault = Fault::new(format!("{item:?} is not an ARN"), "give the certificate's whole ARN");
            self.own.refuse(&SSL_CERT, fault);
        }
        arns.into_iter().map(|arn| Certificate { arn }).collect()
    }

    /// The port names and numbers in a list. Each that matches no port is reported.
    fn named_ports(&self, key: &Key<List>, report: impl Fn(Fault)) -> Vec<String> {
        let (items, ports) = (self.own.get(key).unwrap_or_default(), ports_of(self.service));
        for item in items.iter().filter(|item| !ports.iter().any(|port| is_named(port, item))) {
            let fix = format!(
                "use names or numbers of its ports: {}",
                ports.iter().map(|port| port.port).join(", ")
            );
            report(Fault::new(format!("the Service has no port {item:?}"), fix));
        }
        items
    }

    fn warn_of_missing_tls(&self, model: &Model, certificates: &[Certificate], tls_ports: &[String]) {
        if certificates.is_empty() && !tls_ports.is_empty() {
            let fix = format!("set {}", SSL_CERT.as_str());
            self.own.warn(&SSL_PORTS, Fault::new("without a certificate these ports stay unencrypted", fix));
        }
        let has_tls = model.listeners.values().any(|listener| listener.protocol == Protocol::Tls);
        if !certificates.is_empty() && !has_tls && self.own.report.is_sound() {
            let fault = Fault::new("it has no effect: only a TCP listener can end TLS", "remove it");
            self.own.warn(&SSL_CERT, fault);
        }
    }
}

fn is_named(port: &ServicePort, item: &str) -> bool {
    port.name.as_deref() == Some(item) || port.port.to_string() == item
}

fn is_among(port: &ServicePort, items: &[String]) -> bool {
    items.iter().any(|item| is_named(port, item))
}
