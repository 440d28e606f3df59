//! What the API server fills in when an object is stored, as far as models depend on it.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{Namespace, Secret, Service};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

pub fn service(service: &mut Service) {
    let spec = service.spec.get_or_insert_default();
    default_text(&mut spec.type_, "ClusterIP");
    for port in spec.ports.iter_mut().flatten() {
        default_text(&mut port.protocol, "TCP");
        let is_unset = match &port.target_port {
            None | Some(IntOrString::Int(0)) => true,
            Some(IntOrString::Int(_)) => false,
            Some(IntOrString::String(name)) => name.is_empty(),
        };
        if is_unset {
            port.target_port = Some(IntOrString::Int(port.port));
        }
    }
    if spec.ip_family_policy.as_deref() == Some("RequireDualStack") {
        let families = spec.ip_families.get_or_insert_default();
        for family in ["IPv4", "IPv6"] {
            if !families.iter().any(|given| given == family) {
                families.push(family.to_owned());
            }
        }
    }
}

pub fn secret(secret: &mut Secret) {
    let plain = secret.string_data.take().into_iter().flatten();
    secret.data.get_or_insert_default().extend(plain.map(|(key, text)| (key, ByteString(text.into_bytes()))));
}

pub fn namespace(namespace: &mut Namespace) {
    let name = namespace.metadata.name.clone().unwrap_or_default();
    namespace.metadata.labels.get_or_insert_default().insert("kubernetes.io/metadata.name".to_owned(), name);
}

fn default_text(field: &mut Option<String>, default: &str) {
    if field.as_deref().is_none_or(str::is_empty) {
        *field = Some(default.to_owned());
    }
}
