//! What the targets' security groups must let in: traffic and health checks.

use albatross_model::facts::Subnet;
use albatross_model::{
    BackendAccess, BackendPort, BindingNetworking, HealthCheckPort, IpFamily, MANAGED_SECURITY_GROUP_ID,
    Peer, Protocol, Scheme, SecurityGroupToken, Transport,
};
use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::security::Security;
use super::table::SOURCE_RANGES;
use super::target_groups::Backend;
use super::{Builder, subnets};

impl Backend {
    fn carries_tcp(&self) -> bool {
        !matches!(self.group.protocol, Protocol::Udp | Protocol::Quic)
    }

    fn carries_udp(&self) -> bool {
        !matches!(self.group.protocol, Protocol::Tcp | Protocol::Tls)
    }

    fn traffic(&self, protocol: Transport) -> BackendPort {
        BackendPort { protocol, port: Some(self.traffic_port.clone()) }
    }

    /// Health checks use TCP, whatever the traffic does.
    fn health_checks(&self) -> BackendPort {
        match self.group.health_check.port {
            Some(HealthCheckPort::Number(number)) => {
                BackendPort { protocol: Transport::Tcp, port: Some(IntOrString::Int(number.into())) }
            }
            Some(HealthCheckPort::Traffic) | None => self.traffic(Transport::Tcp),
        }
    }

    fn is_of_family(&self, cidr: &IpNet) -> bool {
        matches!(cidr, IpNet::V6(_)) == (self.group.ip_address_type == IpFamily::Ipv6)
    }
}

impl Builder<'_> {
    pub(super) fn backend_rules(
        &self,
        security: &Security,
        subnets: &[&Subnet],
        backend: &Backend,
    ) -> Option<BindingNetworking> {
        let ingress = match security {
            Security::Unmanaged => return None,
            Security::Cidrs => self.rules_from_cidrs(subnets, backend),
            Security::ManagedGroup => {
                self.rules_from_group(SecurityGroupToken::to(MANAGED_SECURITY_GROUP_ID), backend)
            }
            Security::BackendGroup(id) => {
                self.rules_from_group(SecurityGroupToken::literal(id.as_ref()?), backend)
            }
        };
        Some(BindingNetworking { ingress })
    }

    // The ports stand in upstream's order, so that a binding that it made is not rewritten.
    fn rules_from_group(&self, group: SecurityGroupToken, backend: &Backend) -> Vec<BackendAccess> {
        let mut ports = Vec::new();
        if self.settings.disable_restricted_sg_rules {
            let every_port = |protocol| BackendPort { protocol, port: None };
            ports.push(every_port(Transport::Tcp));
            ports.extend(backend.carries_udp().then(|| every_port(Transport::Udp)));
        } else {
            ports.extend(backend.carries_udp().then(|| backend.traffic(Transport::Udp)));
            ports.extend(backend.carries_tcp().then(|| backend.traffic(Transport::Tcp)));
            if !ports.contains(&backend.health_checks()) {
                ports.push(backend.health_checks());
            }
        }
        vec![BackendAccess { from: vec![Peer::SecurityGroup { group }], ports }]
    }

    fn rules_from_cidrs(&self, subnets: &[&Subnet], backend: &Backend) -> Vec<BackendAccess> {
        let nlb_cidrs: Vec<_> = subnets
            .iter()
            .flat_map(|subnet| subnets::cidrs(subnet))
            .filter(|cidr| backend.is_of_family(cidr))
            .collect();
        let mut is_restricted = false;
        let sources = if backend.carries_udp() || backend.preserves_client_ip() {
            let ranges: Vec<_> = self.source_ranges().into_iter().map(|(cidr, _)| cidr).collect();
            is_restricted = !ranges.is_empty() && ranges.iter().all(|cidr| cidr.prefix_len() > 0);
            if ranges.is_empty() { self.all_clients(backend) } else { ranges }
        } else {
            self.warn_of_source_ranges(
                "the NLB has no security groups, and the targets see its addresses instead of the clients'",
                "set preserve_client_ip.enabled=true in target-group-attributes",
            );
            nlb_cidrs.clone()
        };

        let mut ports = Vec::new();
        ports.extend(backend.carries_tcp().then(|| backend.traffic(Transport::Tcp)));
        ports.extend(backend.carries_udp().then(|| backend.traffic(Transport::Udp)));
        let admits_checks = ports.contains(&backend.health_checks())
            && nlb_cidrs.iter().all(|cidr| sources.iter().any(|source| source.contains(cidr)));
        let mut rules = vec![access(&sources, ports)];
        // Upstream also writes the rule in the second case, where it may be redundant.
        if !admits_checks || (is_restricted && backend.preserves_client_ip()) {
            rules.push(access(&nlb_cidrs, vec![backend.health_checks()]));
        }
        rules
    }

    fn all_clients(&self, backend: &Backend) -> Vec<IpNet> {
        let everyone = [Ipv4Net::default().into(), Ipv6Net::default().into()];
        let cidrs = match self.scheme {
            Scheme::InternetFacing => &everyone,
            Scheme::Internal => self.own.take(&SOURCE_RANGES, self.facts.vpc_cidrs()).unwrap_or_default(),
        };
        cidrs.iter().copied().filter(|cidr| backend.is_of_family(cidr)).collect()
    }
}

fn access(sources: &[IpNet], ports: Vec<BackendPort>) -> BackendAccess {
    BackendAccess {
        from: sources.iter().map(|cidr| Peer::IpBlock { cidr: cidr.to_string() }).collect(),
        ports,
    }
}
