//! From a Service's port to the parts of a target group and its binding.

use std::collections::BTreeMap;

use albatross_api::TargetType;
use albatross_model::{HealthCheckPort, IpFamily};
use itertools::Itertools;
use k8s_openapi::api::core::v1::{Service, ServicePort};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use crate::Fault;
use crate::shapes::port_number;

/// A port as it is written in resource IDs and hashed into names.
pub fn port_text(port: &IntOrString) -> String {
    match port {
        IntOrString::Int(number) => number.to_string(),
        IntOrString::String(name) => name.clone(),
    }
}

/// The Service's port with this number or name.
pub fn service_port<'a>(service: &'a Service, wanted: &IntOrString) -> Result<&'a ServicePort, Fault> {
    let ports = service.spec.as_ref().and_then(|spec| spec.ports.as_deref()).unwrap_or_default();
    let found = ports.iter().find(|port| match wanted {
        IntOrString::Int(number) => port.port == *number,
        IntOrString::String(name) => port.name.as_deref().unwrap_or_default() == name,
    });
    found.ok_or_else(|| {
        let name = service.metadata.name.as_deref().unwrap_or_default();
        let mut known = ports.iter().map(|port| match &port.name {
            Some(name) => format!("{} ({name})", port.port),
            None => port.port.to_string(),
        });
        let fix = match ports {
            [] => "add that port to the Service".to_owned(),
            _ => format!("use one of its ports: {}", known.join(", ")),
        };
        Fault::new(format!("Service {name} has no port {}", port_text(wanted)), fix)
    })
}

/// Where the targets listen: the node port, or the Pods' port by number or by name.
pub fn traffic_port(target_type: TargetType, port: &ServicePort) -> IntOrString {
    match (target_type, &port.target_port) {
        (TargetType::Instance, _) => IntOrString::Int(port.node_port.unwrap_or_default()),
        // The API server fills this in, but a manifest may not have been there yet.
        (TargetType::Ip, None | Some(IntOrString::Int(0))) => IntOrString::Int(port.port),
        (TargetType::Ip, Some(target_port)) => target_port.clone(),
    }
}

/// The target group's own port. Each target is registered with its port, so 1 stands for a named one.
pub fn target_group_port(target_type: TargetType, port: &ServicePort) -> Result<u16, Fault> {
    match traffic_port(target_type, port) {
        IntOrString::String(_) => Ok(1),
        IntOrString::Int(0) if target_type == TargetType::Instance => Err(Fault::new(
            format!("instance targets need a node port, and port {} of the Service has none", port.port),
            "use the target type ip, or give the Service the type NodePort",
        )),
        IntOrString::Int(number) => port_number(number),
    }
}

/// IPv6 if the Service has that family at all, as upstream has it.
pub fn ip_family(service: &Service) -> IpFamily {
    let families = service.spec.as_ref().and_then(|spec| spec.ip_families.as_deref()).unwrap_or_default();
    if families.iter().any(|family| family == "IPv6") { IpFamily::Ipv6 } else { IpFamily::Ipv4 }
}

/// Reads `traffic-port`, a number, or the name of one of the Service's ports.
pub fn health_check_port(
    text: &str,
    service: &Service,
    target_type: TargetType,
) -> Result<HealthCheckPort, Fault> {
    if text == "traffic-port" {
        return Ok(HealthCheckPort::Traffic);
    }
    if let Ok(number) = text.parse::<i32>() {
        return port_number(number).map(HealthCheckPort::Number);
    }
    let port = service_port(service, &IntOrString::String(text.to_owned()))?;
    if let IntOrString::String(name) = traffic_port(target_type, port) {
        let cause = format!("that port's targetPort is the name {name:?}, and a health check needs a number");
        return Err(Fault::new(cause, "give the number, or traffic-port"));
    }
    target_group_port(target_type, port).map(HealthCheckPort::Number)
}

/// Selects the nodes that have all of these labels. Without any, a binding has no selector.
pub fn node_selector(labels: BTreeMap<String, String>) -> Option<LabelSelector> {
    (!labels.is_empty()).then_some(LabelSelector { match_labels: Some(labels), match_expressions: None })
}
