//! A Service's port to a target group.

use std::fmt::Display;
use std::ops::RangeInclusive;

use albatross_api::{ServiceRef, TargetType};
use albatross_model::{
    Gate, HealthCheck, HealthCheckPort, LoadBalancerType, Matcher, ObjectName, Protocol, ProtocolVersion,
    TargetGroup, names,
};
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;

use super::{Builder, Layers};
use crate::annotations::{Annotations, Key};
use crate::attributes::{self, Holder};
use crate::ingress::contribution::Targets;
use crate::ingress::keys;
use crate::{Fault, ObjectKind, Place, checks, targets};

impl Builder<'_> {
    /// Builds the target group, once for each way of naming the port, and gives its resource ID.
    pub(super) fn target_group(
        &self,
        service: &Service,
        port: IntOrString,
        place: &dyn Fn() -> Place,
    ) -> Option<String> {
        let id = format!("{}-{}:{}", self.own.object.name, service.name_any(), targets::port_text(&port));
        if !self.targets.borrow().contains_key(&id) {
            let names = targets::check_owner_name(self.context.stack).and(targets::check_resource_id(&id));
            self.report.take(names, || self.own.object.at("metadata.name"));
            targets::external_name(service).into_iter().for_each(|fault| self.report.warn(place(), fault));
            let built = self.build_targets(service, port, place)?;
            self.count(&built, 1);
            self.targets.borrow_mut().insert(id.clone(), Box::new(built));
        }
        Some(id)
    }

    fn build_targets(
        &self,
        service: &Service,
        port: IntOrString,
        place: &dyn Fn() -> Place,
    ) -> Option<Targets> {
        let of_service = Annotations::new(ObjectKind::Service, &service.metadata, self.report);
        let layers = Layers { service: Some(&of_service), ingress: &self.own };
        let (name, port_text) = (ObjectName::of(&service.metadata), targets::port_text(&port));

        let target_type = self.target_type(layers);
        let protocol = Protocol::from(layers.or_default(&keys::BACKEND_PROTOCOL).unwrap_or_default());
        let version = layers.or_default(&keys::BACKEND_PROTOCOL_VERSION)?;
        let health_check = health_check(layers, service, target_type, protocol, version);
        let attributes = layers.get(&keys::TARGET_GROUP_ATTRIBUTES).unwrap_or_default();
        layers.take(
            &keys::TARGET_GROUP_ATTRIBUTES,
            attributes::INGRESS.check(Holder::TargetGroup, &attributes),
        );
        let tags = self.tags(Some(&of_service));
        // Only now, so that a bad target type hides none of the problems above.
        let target_type = target_type?;
        let control_port = control_port(layers, &format!("{}.{port_text}", name.name), target_type);
        let node_labels =
            (target_type == TargetType::Instance).then(|| layers.get(&keys::TARGET_NODE_LABELS)).flatten();
        let multi_cluster = [&self.own, &of_service].map(|on| on.or_default(&keys::MULTI_CLUSTER));

        let service_port = self.report.take(targets::service_port(service, &port), place)?;
        let group_port = self.report.take(targets::target_group_port(target_type, service_port), place)?;
        let health_port = match health_check.port {
            Some(HealthCheckPort::Number(number)) => Some(number),
            _ => None,
        };
        let other_ports =
            health_port.into_iter().chain(control_port).map(|port| IntOrString::Int(port.into()));
        let hashed: [&dyn Display; 11] = [
            &self.context.settings.cluster_name,
            self.context.stack,
            &self.own.object.name.namespace,
            &self.own.object.name.name,
            &service.uid().unwrap_or_default(),
            &port_text,
            &group_port,
            &target_type,
            &protocol,
            &version,
            &control_port.map(|port| port.to_string()).unwrap_or_default(),
        ];
        let families = service.spec.as_ref().and_then(|spec| spec.ip_families.as_ref());
        Some(Targets {
            group: TargetGroup {
                name: names::for_object(&name, &hashed),
                target_type: target_type.into(),
                port: group_port,
                protocol,
                protocol_version: Some(version),
                ip_address_type: targets::ip_family(service),
                health_check,
                attributes,
                tags,
                target_control_port: control_port,
            },
            target_type,
            service: ServiceRef { name: name.name, port },
            is_dual_stack: families.is_some_and(|families| families.len() > 1),
            backend_ports: [targets::traffic_port(target_type, service_port)]
                .into_iter()
                .chain(other_ports)
                .collect(),
            node_labels,
            is_multi_cluster: multi_cluster.contains(&Some(true)),
        })
    }

    fn target_type(&self, layers: Layers) -> Option<TargetType> {
        let (settings, key) = (self.context.settings, keys::TARGET_TYPE);
        let holder = layers.holder(&key);
        self.warn_if_overridden(holder, &key, self.class.target_type.as_ref());
        let target_type = match self.class.target_type {
            Some(of_class) => of_class,
            // Going on with the default would only add problems that are not there.
            None if holder.has(&key) => holder.get(&key)?,
            None => settings.default_target_type,
        };
        if target_type == TargetType::Ip && !settings.gates.is_on(Gate::EnableIPTargetType) {
            holder.refuse(
                &key,
                Fault::new("the gate EnableIPTargetType is off", "turn it on, or use instance"),
            );
        }
        Some(target_type)
    }
}

fn control_port(layers: Layers, backend: &str, target_type: TargetType) -> Option<u16> {
    let key = keys::TARGET_CONTROL_PORT.with(backend);
    let number = layers.get(&key)?;
    let port = match target_type {
        TargetType::Ip => checks::port_number(number),
        TargetType::Instance => {
            Err(Fault::new("instance targets have no control port", "use the target type ip"))
        }
    };
    layers.take(&key, port)
}

fn health_check(
    layers: Layers,
    service: &Service,
    target_type: Option<TargetType>,
    protocol: Protocol,
    version: ProtocolVersion,
) -> HealthCheck {
    let number = |key: Key<i32>, range: RangeInclusive<i32>| {
        layers.take(&key, checks::in_range(layers.or_default(&key)?, range))
    };
    let (path, codes, range, matcher): (_, _, _, fn(String) -> Matcher) = match version {
        ProtocolVersion::Grpc => {
            ("/AWS.ALB/healthcheck", "12", checks::GRPC_SUCCESS_CODES, Matcher::GrpcCode)
        }
        _ => ("/", "200", checks::ALB_SUCCESS_CODES, Matcher::HttpCode),
    };
    let path = layers.get(&keys::HEALTH_PATH).unwrap_or_else(|| path.to_owned());
    let codes = layers.get(&keys::SUCCESS_CODES).unwrap_or_else(|| codes.to_owned());
    let check = HealthCheck {
        port: layers.or_default(&keys::HEALTH_PORT).and_then(|text| {
            layers.take(&keys::HEALTH_PORT, targets::health_check_port(&text, service, target_type?))
        }),
        protocol: Some(layers.get(&keys::HEALTH_PROTOCOL).map_or(protocol, Into::into)),
        path: layers.take(&keys::HEALTH_PATH, checks::health_check_path(path)),
        matcher: layers.take(&keys::SUCCESS_CODES, checks::success_codes(codes, range)).map(matcher),
        interval_seconds: number(keys::HEALTH_INTERVAL, checks::HEALTH_CHECK_INTERVAL),
        timeout_seconds: number(keys::HEALTH_TIMEOUT, checks::HEALTH_CHECK_TIMEOUT),
        healthy_threshold_count: number(keys::HEALTHY_THRESHOLD, checks::HEALTH_CHECK_THRESHOLD),
        unhealthy_threshold_count: number(keys::UNHEALTHY_THRESHOLD, checks::HEALTH_CHECK_THRESHOLD),
    };
    let is_timeout_set = layers.holder(&keys::HEALTH_TIMEOUT).has(&keys::HEALTH_TIMEOUT);
    let key = if is_timeout_set { keys::HEALTH_TIMEOUT } else { keys::HEALTH_INTERVAL };
    layers.take(&key, checks::health_check_pace(&check, LoadBalancerType::Application));
    check
}
