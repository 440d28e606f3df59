//! A trace as an outline.

use super::request::Request;
use super::topology::Target;
use super::trace::{Access, RuleSummary, Share, Trace};
use crate::terminal::Outline;

pub fn outline(trace: &Trace, request: &Request) -> String {
    let mut out = Outline::default();
    write_trace(&mut out, trace, request);
    out.finish()
}

fn write_trace(out: &mut Outline, trace: &Trace, request: &Request) {
    out.heading(0, &format!("load balancer {}", trace.load_balancer), &trace.stack);
    out.field(1, "DNS name", &trace.dns_name);
    let Some(listener) = &trace.listener else {
        let (scheme, port) = (request.destination.scheme(), request.destination.port);
        out.field(
            1,
            "listener",
            [format!("none takes {scheme} on port {port}; it has {}", trace.listeners.join(", "))],
        );
        return;
    };
    out.field(1, "listener", [listener]);
    out.field(1, "security groups", [access(&trace.access)]);
    match &trace.rule {
        Some(rule) => {
            out.field(1, "rule", [format!("{}: {}", rule.priority, rule.conditions)]);
            out.field(1, "Ingress", &rule.ingresses);
        }
        None if listener.starts_with("HTTP") => {
            out.field(1, "rule", ["none matches, so the default action applies"])
        }
        None => {}
    }
    out.field(1, "action", &trace.actions);
    out.field(1, "hides", trace.hidden_rules.iter().map(rule));
    let earlier = trace.source_dependent_rules.iter();
    out.field(1, "unless", earlier.map(|one| format!("{} matches first; try --source", rule(one))));
    for share in &trace.target_groups {
        write_share(out, share);
    }
    for next in trace.target_groups.iter().filter_map(|share| share.next.as_ref()) {
        write_trace(out, next, request);
    }
}

fn access(access: &Access) -> String {
    match access {
        Access::Open => "let it in".to_owned(),
        Access::Unguarded => "none, so those of the targets decide".to_owned(),
        Access::Restricted { sources } => format!("let it in only from {}", sources.join(", ")),
        Access::Unknown { security_groups } => {
            format!("not checked: the rules of {} are unknown", security_groups.join(", "))
        }
        Access::Blocked { security_groups, sources } if sources.is_empty() => {
            format!("BLOCKED: no rule of {} opens this port", security_groups.join(", "))
        }
        Access::Blocked { security_groups, sources } => {
            format!(
                "BLOCKED by {}: this port is open only to {}",
                security_groups.join(", "),
                sources.join(", ")
            )
        }
    }
}

fn rule(rule: &RuleSummary) -> String {
    let owners = if rule.ingresses.is_empty() {
        String::new()
    } else {
        format!(" of Ingress {}", rule.ingresses.join(", "))
    };
    format!("rule {} ({}){owners}", rule.priority, rule.conditions)
}

fn write_share(out: &mut Outline, share: &Share) {
    let weight = share.weight.map(|weight| format!("weight {weight}")).unwrap_or_default();
    out.heading(1, &format!("target group {}", share.group.name), &weight);
    out.field(2, "Service", &share.group.service);
    match share.group.targets.as_deref() {
        Some([]) => out.field(2, "targets", ["none, so requests fail"]),
        Some(targets) => out.field(2, "targets", targets.iter().map(target)),
        None => {}
    }
}

fn target(target: &Target) -> String {
    let parts = [
        Some(format!("{:21}", format!("{}:{}", target.id, target.port))),
        Some(format!("{:9}", target.health)),
        target.pod.as_ref().map(|pod| format!("Pod {pod}")),
        target.node.as_ref().map(|node| format!("Node {node}")),
        target.reason.as_ref().map(|reason| format!("({reason})")),
        target
            .blocked_by
            .as_ref()
            .map(|group| format!("BLOCKED: no rule of {group} lets the load balancer in")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("  ")
}
