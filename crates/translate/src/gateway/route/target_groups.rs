//! The target group for one backend of a route.

use albatross_api::gateway::{GatewayKind, GatewayObject, TargetGroupProps};
use albatross_api::{ServiceRef, TargetType};
use albatross_model::{
    Gate, IpFamily, ObjectName, Protocol, ProtocolVersion, StackId, TargetGroup, TargetGroupToken, Token,
    names,
};
use k8s_openapi::api::core::v1::{Service, ServicePort};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::Builder;
use super::backends::{Destination, To};
use crate::attributes::{self, Holder};
use crate::backend_rules::Reach;
use crate::gateway::contribution::{Backend, ServiceBackend, Targets};
use crate::gateway::id_of;
use crate::gateway::layers::Layers;
use crate::gateway::ports::Port;
use crate::{Fault, checks, targets};

pub(super) type Props<'a> = Layers<'a, TargetGroupProps>;

/// What the resource IDs of a route's target groups start with.
pub(in crate::gateway) fn id_prefix(stack: &StackId, route: &GatewayObject) -> String {
    format!("{stack}:{}-{}:{}-", route.namespace(), route.name(), route.kind)
}

impl Builder<'_> {
    /// The first port that uses a backend fixes its group. A later port gets another only if it cannot use that.
    pub(super) fn target_group(
        &mut self,
        destination: &Destination,
        port: &Port,
    ) -> Option<TargetGroupToken> {
        let (kind, name, port_text) = match &destination.to {
            To::Group(arn) => return Some(Token::literal(arn)),
            To::Service(service, port) => (
                "Service",
                ObjectName::of(&service.metadata),
                targets::port_text(&targets::traffic_port(TargetType::Ip, port)),
            ),
            To::Gateway { name, port, .. } => ("Gateway", name.clone(), port.to_string()),
        };
        let mut id = format!(
            "{}{}-{}:{port_text}",
            id_prefix(&self.context.stack(), self.route),
            name.namespace,
            name.name
        );
        let listener = port.listener.protocol;
        let is_unusable = |made: &Targets| {
            !suits(listener, &made.group) || made.backend.as_ref().is_some_and(|it| it.object().1 != name)
        };
        if self.targets.get(&id).is_some_and(|made| is_unusable(made)) {
            id = format!("{id}:{}", names::hash(&[&name, &listener]));
        }
        if !self.targets.contains_key(&id) {
            self.report.take(targets::check_resource_id(&id), || self.id.at("metadata.name"));
            let configurations = self.context.attached.to(
                self.context.objects,
                GatewayKind::TargetGroupConfiguration,
                kind,
                &name,
            );
            if let [first, ignored, ..] = &configurations[..] {
                let cause = format!(
                    "it has no effect: the older TargetGroupConfiguration {} is for the same backend",
                    first.name()
                );
                self.report
                    .warn(id_of(ignored).at("spec.targetReference"), Fault::new(cause, "merge the two"));
            }
            let own = configurations.first().map(|one| &**one);
            let props =
                self.context.target_settings(self.route, own, kind == "Service", destination.place.clone());
            let made = self.make(&destination.to, &name, &props, listener)?;
            self.targets.insert(id.clone(), Box::new(made));
        }
        Some(Token::to(id))
    }

    fn make(&self, to: &To, backend_name: &ObjectName, props: &Props, listener: Protocol) -> Option<Targets> {
        let (backend, target_type, port, service) = match to {
            To::Service(service, port) => {
                let name_place = || id_of(self.context.object).at("metadata.name");
                self.report.take(targets::check_owner_name(&self.context.stack()), name_place);
                targets::external_name(service)
                    .into_iter()
                    .for_each(|fault| self.report.warn(props.home.clone(), fault));
                let backend = self.service_backend(service, port, props);
                let number = self
                    .report
                    .take(targets::target_group_port(backend.target_type, port), || props.home.clone())?;
                let target_type = backend.target_type.into();
                (Backend::Service(backend), target_type, number, Some((&**service, &**port)))
            }
            To::Gateway { name, arn, port } => (
                Backend::Gateway { name: name.clone(), arn: arn.clone() },
                albatross_model::TargetType::Alb,
                *port,
                None,
            ),
            To::Group(_) => return None,
        };
        let protocol = self.protocol(props, listener, service.is_none());
        let mut group = TargetGroup {
            name: String::new(),
            target_type,
            port,
            protocol,
            protocol_version: service.and_then(|(_, port)| self.protocol_version(props, listener, port)),
            ip_address_type: service.map_or(IpFamily::Ipv4, |(service, _)| self.ip_family(service, props)),
            health_check: Default::default(),
            attributes: props.attributes(|one| &one.target_group_attributes),
            tags: props.tags(self.context.settings, &self.report, |one| &one.tags),
            target_control_port: None,
        };
        let place = || props.place("targetGroupAttributes", |one| &one.target_group_attributes);
        self.report.take(attributes::GATEWAY.check(Holder::TargetGroup, &group.attributes), place);
        group.health_check = self.health_check(props, &group, service.map(|(service, _)| service));
        if let Some(fault) = service.and_then(|(service, _)| targets::proxied_node_check(&group, service)) {
            self.report.warn(props.home.clone(), fault);
        }
        group.target_control_port = self.control_port(props, &group);
        group.name = self.group_name(props, backend_name, &group);
        if !suits(listener, &group) {
            let cause = format!("a {listener} listener cannot forward to a {protocol} target group");
            self.report.refuse(
                props.place("protocol", |one| &one.protocol),
                Fault::new(cause, "remove it, or write one that fits"),
            );
        }
        let traffic_port = if let Backend::Service(one) = &backend {
            one.traffic_port.clone()
        } else {
            IntOrString::Int(port.into())
        };
        self.report.take(self.security.check(Reach { group: &group, traffic_port: &traffic_port }), || {
            props.home.clone()
        });
        Some(Targets { group, backend: Some(backend) })
    }

    /// A Service with both families gets IPv6 targets if the load balancer can reach those.
    fn ip_family(&self, service: &Service, props: &Props) -> IpFamily {
        let reaches_ipv6 =
            self.context.configuration().value(|spec| &spec.ip_address_type).is_some_and(|it| it != "ipv4");
        let mut families = service.spec.iter().flat_map(|spec| spec.ip_families.iter().flatten());
        match targets::ip_family(service) {
            IpFamily::Ipv6 if !reaches_ipv6 && families.all(|family| family != "IPv4") => {
                let cause = "the Service has only IPv6 addresses, which an IPv4 load balancer cannot reach";
                self.report.refuse(
                    props.home.clone(),
                    Fault::new(cause, "give the Gateway ipAddressType: dualstack"),
                );
                IpFamily::Ipv6
            }
            IpFamily::Ipv6 if reaches_ipv6 => IpFamily::Ipv6,
            _ => IpFamily::Ipv4,
        }
    }

    fn service_backend(&self, service: &Service, port: &ServicePort, props: &Props) -> ServiceBackend {
        let settings = self.context.settings;
        let by_default = if self.context.is_strict() { TargetType::Ip } else { settings.default_target_type };
        let target_type =
            props.keyword(&self.report, "targetType", |one| &one.target_type).unwrap_or(by_default);
        if target_type == TargetType::Ip && !settings.gates.is_on(Gate::EnableIPTargetType) {
            let fault = Fault::new(
                "ip targets are turned off by the gate EnableIPTargetType",
                "use instance targets, or turn the gate on",
            );
            self.report.refuse(props.place("targetType", |one| &one.target_type), fault);
        }
        let ObjectName { namespace, name } = ObjectName::of(&service.metadata);
        ServiceBackend {
            namespace,
            service: ServiceRef { name, port: IntOrString::Int(port.port) },
            target_type,
            traffic_port: targets::traffic_port(target_type, port),
            node_selector: props
                .value(|one| &one.node_selector)
                .filter(|_| target_type == TargetType::Instance)
                .cloned(),
            is_multi_cluster: props.is_true(|one| &one.enable_multi_cluster),
        }
    }

    fn protocol(&self, props: &Props, listener: Protocol, is_alb_target: bool) -> Protocol {
        let asked = props.keyword(&self.report, "protocol", |one| &one.protocol);
        // Upstream encrypts again behind a TLSRoute. For the API, a listener that ends TLS forwards in clear.
        let encrypts_again =
            self.route.kind == GatewayKind::TLSRoute && !self.context.is_strict() && !is_alb_target;
        match listener {
            Protocol::TcpUdp | Protocol::Quic | Protocol::TcpQuic => listener,
            Protocol::Http | Protocol::Https => asked.unwrap_or(Protocol::Http),
            Protocol::Tls if encrypts_again => asked.unwrap_or(Protocol::Tls),
            Protocol::Tls | Protocol::Tcp => asked.unwrap_or(Protocol::Tcp),
            Protocol::Udp => asked.unwrap_or(Protocol::Udp),
        }
    }

    fn protocol_version(
        &self,
        props: &Props,
        listener: Protocol,
        port: &ServicePort,
    ) -> Option<ProtocolVersion> {
        let asked = props.keyword(&self.report, "protocolVersion", |one| &one.protocol_version);
        let wanted = asked.unwrap_or(match (self.route.kind, port.app_protocol.as_deref()) {
            (GatewayKind::GRPCRoute, _) => ProtocolVersion::Grpc,
            (_, Some("kubernetes.io/h2c")) => ProtocolVersion::Http2,
            _ => ProtocolVersion::Http1,
        });
        if listener == Protocol::Http && wanted != ProtocolVersion::Http1 {
            let cause =
                format!("the backend wants {wanted}, which an ALB speaks only behind an HTTPS listener");
            self.unsupported(props.home.clone(), &cause, "attach the route to HTTPS listeners only");
            return Some(ProtocolVersion::Http1);
        }
        listener.is_http().then_some(wanted)
    }

    fn control_port(&self, props: &Props, group: &TargetGroup) -> Option<u16> {
        let (number, place) = props.get("targetControlPort", |one| &one.target_control_port)?;
        let port = match group.protocol.is_http() && group.target_type == albatross_model::TargetType::Ip {
            true => checks::port_number(*number),
            false => Err(Fault::new("only an ALB's ip targets have a control port", "remove it")),
        };
        self.report.take(port, || place)
    }

    fn group_name(&self, props: &Props, backend: &ObjectName, group: &TargetGroup) -> String {
        if let Some(name) = props.value(|one| &one.target_group_name).filter(|name| !name.is_empty()) {
            return name.clone();
        }
        let (gateway, route) = (self.context.name(), &self.id.name);
        let version = group.protocol_version.map(|version| version.to_string()).unwrap_or_default();
        let control_port = group.target_control_port.map(|port| port.to_string()).unwrap_or_default();
        let objects = [
            gateway.namespace,
            gateway.name,
            route.namespace.clone(),
            route.name.clone(),
            self.route.kind.to_string(),
        ]
        .concat();
        let cluster = &self.context.settings.cluster_name;
        names::for_object(
            route,
            &[
                cluster,
                &objects,
                &backend.namespace,
                &backend.name,
                &group.port,
                &group.target_type,
                &group.protocol,
                &version,
                &control_port,
            ],
        )
    }
}

/// Whether AWS lets a listener of this protocol forward to the group.
fn suits(listener: Protocol, group: &TargetGroup) -> bool {
    use Protocol::*;
    match listener {
        _ if group.target_type == albatross_model::TargetType::Alb => {
            (listener, group.protocol) == (Tcp, Tcp)
        }
        Https => group.protocol.is_http(),
        Http => {
            group.protocol.is_http() && group.protocol_version.is_none_or(|it| it == ProtocolVersion::Http1)
        }
        Tls => matches!(group.protocol, Tcp | Tls),
        Tcp | Udp => group.protocol == listener || group.protocol == TcpUdp,
        TcpUdp | Quic | TcpQuic => group.protocol == listener,
    }
}
