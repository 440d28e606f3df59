//! A model as an outline.

use albatross_model::accelerator::Accelerator;
use albatross_model::{
    Action, BackendAccess, CertificateSpec, LOAD_BALANCER_ID, Listener, LoadBalancer, Model, ObjectName,
    Peer, ResourceKind, SecurityGroupToken, StackId, TargetGroup, TargetGroupToken,
};
use albatross_translate::targets::port_text;
use itertools::Itertools;

use super::offline::Stack;
use crate::terminal::Outline;
use crate::{describe, origins};

pub fn outline(stack: &Stack) -> String {
    let (model, mut out) = (&stack.model, Outline::default());
    out.heading(0, &describe::stack(&model.id), "");
    for (id, load_balancer) in &model.load_balancers {
        write_load_balancer(&mut out, model, id, load_balancer);
        for (id, listener) in model.listeners_of(id) {
            write_listener(&mut out, stack, id, listener);
        }
    }
    for (id, group) in &model.target_groups {
        write_target_group(&mut out, model, id, group);
    }
    for (id, spec) in &model.certificates {
        out.heading(1, &format!("certificate {id}"), "");
        if let CertificateSpec::Issued(issuance) = spec {
            out.field(2, "names", &issuance.names);
            out.field(2, "authority", &issuance.authority);
            out.field(2, "tags", describe::pairs(&issuance.tags));
        }
    }
    for group in model.security_groups.values() {
        out.heading(1, &format!("security group {}", group.name), "");
        out.field(2, "lets in", group.ingress.iter().map(describe::permission));
    }
    out.finish()
}

pub fn accelerator(name: &ObjectName, spec: &Accelerator) -> String {
    let mut out = Outline::default();
    out.heading(0, &format!("GlobalAccelerator {name}"), "");
    out.heading(1, &format!("accelerator {}", spec.name), &spec.address_type.to_string());
    out.field(2, "addresses", &spec.ip_addresses);
    for listener in &spec.listeners {
        out.heading(
            2,
            &format!("listener {}", listener.label()),
            &format!("client affinity {}", listener.affinity),
        );
        for group in &listener.groups {
            out.heading(
                3,
                &format!("endpoint group {}", group.region),
                &format!("dial {}%", group.dial_percentage()),
            );
            out.field(4, "port overrides", group.overrides.iter().map(describe::port_override));
            out.field(4, "endpoints", group.endpoints.iter().map(describe::endpoint));
        }
    }
    out.finish()
}

fn write_load_balancer(out: &mut Outline, model: &Model, id: &str, spec: &LoadBalancer) {
    let kind = format!("{}, {}, {}", spec.kind, spec.scheme, spec.ip_address_type);
    out.heading(1, &format!("load balancer {}", spec.name), &kind);
    out.field(2, "subnets", spec.subnets.iter().map(describe::subnet));
    out.field(2, "security groups", spec.security_groups.iter().map(|token| security_group(model, token)));
    out.field(2, "attributes", describe::pairs(&spec.attributes));
    out.field(2, "capacity units", spec.minimum_capacity.map(|capacity| capacity.capacity_units));
    out.field(2, "address pool", spec.ipv4_ipam_pool.iter().chain(&spec.customer_owned_ipv4_pool));
    if id == LOAD_BALANCER_ID {
        let acls = model.web_acl.iter().map(|acl| &acl.web_acl_arn);
        let acls = acls.chain(model.classic_web_acl.iter().map(|acl| &acl.web_acl_id));
        out.field(2, "web ACL", acls.map(|acl| if acl.is_empty() { "none" } else { acl }));
        out.field(2, "Shield", model.shield.as_ref().map(|shield| if shield.enabled { "on" } else { "off" }));
    }
    out.field(2, "tags", describe::pairs(&spec.tags));
}

fn security_group(model: &Model, token: &SecurityGroupToken) -> String {
    let managed = token.resource_id().and_then(|id| model.security_groups.get(id));
    managed.map(|group| group.name.as_str()).or(token.as_literal()).unwrap_or_default().to_owned()
}

fn write_listener(out: &mut Outline, stack: &Stack, id: &str, listener: &Listener) {
    let model = &stack.model;
    let name = |token: &TargetGroupToken| match token {
        TargetGroupToken::Literal(arn) => arn.clone(),
        TargetGroupToken::Ref(id, _) => {
            model.bindings.get(id).map_or_else(|| "the ALB".to_owned(), describe::backend)
        }
    };
    let actions =
        |actions: &[Action]| actions.iter().map(|action| describe::action(action, &name)).collect_vec();

    out.heading(2, &format!("listener {}:{}", listener.protocol, listener.port), "");
    out.field(3, "from", origins::route(stack.origins_of(ResourceKind::Listener, id)));
    out.field(3, "certificates", listener.certificates.iter().map(|certificate| &certificate.arn));
    out.field(3, "TLS policy", &listener.ssl_policy);
    out.field(3, "ALPN", &listener.alpn_policy);
    let mutual = listener.mutual_authentication.as_ref();
    out.field(3, "mutual TLS", mutual.map(|mutual| format!("{} {}", mutual.mode, mutual.trust_store_arn)));
    out.field(3, "attributes", describe::pairs(&listener.attributes));
    for (id, rule) in model.rules_of(id) {
        let mut lines = vec![format!("if {}", describe::conditions(&rule.conditions))];
        lines.extend(rule.transforms.iter().map(describe::transform).chain(actions(&rule.actions)));
        let origins = stack.origins_of(ResourceKind::Rule, id);
        if let Some(first) = origins.first().filter(|_| !matches!(model.id, StackId::Ingress(_))) {
            lines.push(format!("from {} {}", first.kind, origins.iter().map(|one| &one.name).join(", ")));
        }
        out.field(3, &format!("rule {}", rule.priority), lines);
    }
    out.field(3, "default", actions(&listener.default_actions));
}

fn write_target_group(out: &mut Outline, model: &Model, id: &str, group: &TargetGroup) {
    let binding = model.bindings.get(id);
    out.heading(1, &format!("target group {}", group.name), &describe::target_group(group));
    out.field(2, "Service", binding.map(describe::backend));
    out.field(2, "ALB", model.alb_targets.get(id).and_then(|target| target.load_balancer.as_literal()));
    out.field(2, "ALB port", model.alb_targets.get(id).map(|target| target.port));
    let labels = binding.and_then(|binding| binding.spec.node_selector.as_ref()?.match_labels.as_ref());
    out.field(2, "node labels", labels.into_iter().flat_map(describe::pairs));
    out.field(2, "health check", [describe::health_check(&group.health_check)]);
    out.field(2, "attributes", describe::pairs(&group.attributes));
    let rules =
        binding.and_then(|binding| binding.spec.networking.as_ref()).map(|networking| &networking.ingress);
    out.field(2, "backend rules", rules.into_iter().flatten().map(|rule| backend_rule(model, rule)));
}

fn backend_rule(model: &Model, rule: &BackendAccess) -> String {
    let mut ports = (rule.ports.iter()).map(|port| {
        format!("{} {}", port.protocol, port.port.as_ref().map_or_else(|| "all".to_owned(), port_text))
    });
    let mut sources = rule.from.iter().map(|peer| match peer {
        Peer::IpBlock { cidr } => cidr.clone(),
        Peer::SecurityGroup { group } => security_group(model, group),
    });
    format!("{} from {}", ports.join(", "), sources.join(", "))
}
