//! The parts of a model in words. The words hold users' text as it is, for each format to escape.

use albatross_model::{
    Action, Attributes, Binding, Condition, HealthCheck, Matcher, Patterns, Permission, Redirect, Source,
    StackId, SubnetMapping, TargetGroup, TargetGroupToken, Transform,
};
use albatross_translate::targets::port_text;
use itertools::Itertools;

pub fn stack(id: &StackId) -> String {
    match id {
        StackId::Group(name) => format!("Ingress group {name}"),
        StackId::Overflow(name, number) => format!("Ingress group {name}, ALB {number}"),
        StackId::Existing(class) => format!("IngressClass {class} (on existing listeners)"),
        StackId::Ingress(name) => format!("Ingress {name}"),
        StackId::Service(name) => format!("Service {name}"),
        StackId::Gateway(_, name) => format!("Gateway {name}"),
    }
}

pub fn conditions(conditions: &[Condition]) -> String {
    conditions.iter().map(condition).join(" and ")
}

fn condition(condition: &Condition) -> String {
    let either = |Patterns { regex_values, values }: &Patterns| {
        values.iter().cloned().chain(regex_values.iter().map(|regex| format!("~ {regex}"))).join(" | ")
    };
    match condition {
        Condition::HostHeader { config } => format!("host {}", either(config)),
        Condition::PathPattern { config } => format!("path {}", either(config)),
        Condition::HttpHeader { config } => format!("header {}: {}", config.name, either(&config.patterns)),
        Condition::HttpRequestMethod { config } => format!("method {}", config.values.join(" | ")),
        Condition::SourceIp { config } => format!("source {}", config.values.join(" | ")),
        Condition::QueryString { config } => {
            let mut pairs = config
                .values
                .iter()
                .map(|pair| format!("{}={}", pair.key.as_deref().unwrap_or("*"), pair.value));
            format!("query {}", pairs.join(" | "))
        }
        Condition::Unknown { kind } => format!("an unknown {kind} condition"),
    }
}

pub fn transform(transform: &Transform) -> String {
    let (part, config) = match transform {
        Transform::HostHeaderRewrite { config } => ("host", config),
        Transform::UrlRewrite { config } => ("URL", config),
        Transform::Unknown { kind } => return format!("an unknown {kind} transform"),
    };
    config
        .rewrites
        .iter()
        .map(|rewrite| format!("rewrite {part} {} to {}", rewrite.regex, rewrite.replace))
        .join(", ")
}

/// `name` says what to call a target group.
pub fn action(action: &Action, name: &dyn Fn(&TargetGroupToken) -> String) -> String {
    match action {
        Action::Forward { config } => {
            let mut groups = config.target_groups.iter().map(|group| match group.weight {
                Some(weight) if config.target_groups.len() > 1 => {
                    format!("{} (weight {weight})", name(&group.target_group))
                }
                _ => name(&group.target_group),
            });
            let is_sticky = config.stickiness.is_some_and(|stickiness| stickiness.enabled == Some(true));
            format!("forward to {}{}", groups.join(", "), if is_sticky { ", sticky" } else { "" })
        }
        Action::FixedResponse { config } => match &config.message_body {
            Some(body) => format!("respond {} \"{body}\"", config.status_code),
            None => format!("respond {}", config.status_code),
        },
        Action::Redirect { config } => redirect(config),
        Action::AuthenticateCognito { config } => {
            format!("authenticate with Cognito {}", config.user_pool_domain)
        }
        Action::AuthenticateOidc { config } => format!("authenticate with OIDC {}", config.issuer),
        Action::JwtValidation { config } => format!("require a JWT from {}", config.issuer),
        Action::Unknown { kind } => format!("an unknown {kind} action"),
    }
}

fn redirect(config: &Redirect) -> String {
    let part = |part: &Option<String>, unchanged: &str| part.clone().unwrap_or_else(|| unchanged.to_owned());
    format!(
        "redirect {} to {}://{}:{}{}?{}",
        config.status_code.trim_start_matches("HTTP_"),
        part(&config.protocol, "#{protocol}").to_lowercase(),
        part(&config.host, "#{host}"),
        part(&config.port, "#{port}"),
        part(&config.path, "/#{path}"),
        part(&config.query, "#{query}"),
    )
}

/// The Service port that a binding takes its targets from.
pub fn backend(binding: &Binding) -> String {
    let service = &binding.spec.service_ref;
    format!("{}/{}:{}", binding.metadata.namespace, service.name, port_text(&service.port))
}

pub fn target_group(group: &TargetGroup) -> String {
    let version = group.protocol_version.map(|version| format!(", {version}")).unwrap_or_default();
    format!(
        "{} targets, {}:{}{version}, {}",
        group.target_type, group.protocol, group.port, group.ip_address_type
    )
}

pub fn health_check(check: &HealthCheck) -> String {
    let parts = [
        check.protocol.map(|protocol| protocol.to_string()),
        check.path.clone(),
        check.port.map(|port| format!("on {port}")),
        check
            .matcher
            .as_ref()
            .map(|(Matcher::HttpCode(codes) | Matcher::GrpcCode(codes))| format!("expects {codes}")),
        check.interval_seconds.map(|seconds| format!("every {seconds}s")),
        check.timeout_seconds.map(|seconds| format!("timeout {seconds}s")),
        check.healthy_threshold_count.map(|count| format!("healthy after {count}")),
        check.unhealthy_threshold_count.map(|count| format!("unhealthy after {count}")),
    ];
    parts.into_iter().flatten().join(", ")
}

/// With the addresses that the load balancer takes in it.
pub fn subnet(mapping: &SubnetMapping) -> String {
    let addresses = [
        &mapping.allocation_id,
        &mapping.private_ipv4_address,
        &mapping.ipv6_address,
        &mapping.source_nat_ipv6_prefix,
    ];
    std::iter::once(&mapping.subnet_id).chain(addresses.into_iter().flatten()).join("  ")
}

pub fn source(source: &Source) -> String {
    match source {
        Source::Cidr(cidr) => cidr.to_string(),
        Source::PrefixList(id) | Source::Group(id) => id.clone(),
    }
}

pub fn permission(permission: &Permission) -> String {
    let ports = match (permission.from_port, permission.to_port) {
        (Some(kind), Some(code)) if permission.protocol.starts_with("icmp") => {
            format!(" type {kind} code {code}")
        }
        (Some(from), Some(to)) if from != to => format!(" {from}-{to}"),
        (Some(port), _) => format!(" {port}"),
        (None, _) => String::new(),
    };
    format!("{}{ports} from {}", permission.protocol, source(&permission.source))
}

/// Tags or attributes.
pub fn pairs(pairs: &Attributes) -> impl Iterator<Item = String> + '_ {
    pairs.iter().map(|(key, value)| format!("{key}={value}"))
}

pub fn endpoint(one: &albatross_model::accelerator::Endpoint) -> String {
    let address = if one.preserves_client_address { "" } else { ", client address hidden" };
    format!("{} (weight {}{address})", one.id, one.weight)
}

pub fn port_override(one: &albatross_model::accelerator::PortOverride) -> String {
    format!("{} to {}", one.listener_port, one.endpoint_port)
}
