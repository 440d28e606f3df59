//! Reads a route's last good version from AWS, for a route that has no record, as after a takeover.

use std::collections::BTreeSet;
use std::mem::discriminant;

use albatross_api::TargetType;
use albatross_api::gateway::GatewayObject;
use albatross_model::{Action, Binding, Condition, Model, ObjectName, Token};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::contribution::{
    Backend, Hosts, PathKind, Precedence, RoutePort, RouteRule, RouteVersion, ServiceBackend, Targets,
};
use super::entry::Entry;
use super::listeners::Listener;
use super::{Context, Contribution, attach, route};
use crate::ingress::matching::canonical;
use crate::targets;

/// A live rule is the route's if it forwards to one of the route's target groups. One that forwards to no group of
/// the stack is the route's if the route has its match.
pub(super) fn adopt(
    context: &Context,
    live: &Model,
    entry: &Entry,
    listeners: &[Listener],
) -> Option<RouteVersion> {
    let (prefix, attached) = (route::id_prefix(&live.id, entry.member.object), entry.listeners(listeners));
    let ids = |actions: &[Action]| -> Vec<String> {
        let tokens = actions.iter().flat_map(Action::target_groups);
        tokens
            .filter_map(|token| if let Token::Ref(id, ..) = token { Some(id.clone()) } else { None })
            .collect()
    };
    let mut version =
        RouteVersion { listeners: attached.iter().map(|one| one.key()).collect(), ..RouteVersion::default() };
    for (id, listener) in &live.listeners {
        let on_port: Vec<_> = attached.iter().copied().filter(|one| one.port == listener.port).collect();
        let of_rules = live.rules_of(id).into_iter().map(|(_, rule)| RouteRule {
            hosts: hosts(context, &rule.conditions, &on_port),
            precedence: precedence(context, &rule.conditions),
            position: (rule.priority.into(), 0),
            conditions: rule.conditions.clone(),
            transforms: rule.transforms.clone(),
            actions: rule.actions.clone(),
            ..RouteRule::default()
        });
        let stream = (!context.is_alb())
            .then(|| RouteRule { actions: listener.default_actions.clone(), ..RouteRule::default() });
        let is_its = |rule: &RouteRule| match ids(&rule.actions).first() {
            Some(id) => id.starts_with(&prefix),
            None if context.is_alb() => entry
                .built
                .drafts
                .iter()
                .any(|draft| draft.port == listener.port && draft.rule.has_match_of(rule)),
            None => {
                super::references::backends(entry.member.object).any(|(kind, ..)| kind == "TargetGroupName")
            }
        };
        let rules: Vec<_> = of_rules.chain(stream).filter(is_its).collect();
        for id in rules.iter().flat_map(|rule| ids(&rule.actions)) {
            let backend = live.bindings.get(&id).map(|binding| backend(context, binding));
            version.targets.insert(
                id.clone(),
                Box::new(Targets { group: live.target_groups.get(&id)?.clone(), backend }),
            );
        }
        if !rules.is_empty() {
            let certificates: BTreeSet<_> = listener.certificates.iter().map(|one| one.arn.clone()).collect();
            version.ports.insert(
                listener.port,
                RoutePort { rules, certificates, ..RoutePort::new(listener.protocol) },
            );
        }
    }
    Some(version)
}

/// Whether a recorded version of a route is what AWS has. Another controller may have run since it was recorded.
pub fn is_live(route: &GatewayObject, recorded: &Contribution, live: &Model) -> bool {
    let Some(version) = recorded.route() else { return true };
    let outline = |actions: &[Action]| {
        let groups: BTreeSet<_> = actions.iter().flat_map(Action::target_groups).cloned().collect();
        (actions.iter().map(discriminant).collect::<Vec<_>>(), groups)
    };
    let of_rules = live.rules.values().filter_map(|rule| {
        Some((rule.listener.resource_id()?, canonical(&rule.conditions), outline(&rule.actions)))
    });
    let of_listeners =
        live.listeners.iter().map(|(id, one)| (id.as_str(), Vec::new(), outline(&one.default_actions)));
    let has: Vec<_> = of_rules
        .chain(of_listeners)
        .map(|(port, conditions, actions)| (port.to_owned(), conditions, actions))
        .collect();
    let had =
        version.ports.iter().flat_map(|(number, port)| port.rules.iter().map(move |rule| (number, rule)));
    let had: Vec<_> = had
        .map(|(number, rule)| (number.to_string(), canonical(&rule.conditions), outline(&rule.actions)))
        .collect();
    let prefix = route::id_prefix(&live.id, route);
    let is_its = |groups: &BTreeSet<Token<_>>| {
        groups.iter().filter_map(Token::resource_id).any(|id| id.starts_with(&prefix))
    };
    had.iter().all(|rule| has.contains(rule))
        && has.iter().all(|rule| !is_its(&rule.2.1) || had.contains(rule))
}

fn backend(context: &Context, Binding { metadata, spec, .. }: &Binding) -> Backend {
    let service = context.objects.service(&ObjectName::new(&metadata.namespace, &spec.service_ref.name));
    let port =
        service.as_ref().and_then(|service| targets::service_port(service, &spec.service_ref.port).ok());
    let opened = spec
        .networking
        .iter()
        .flat_map(|all| &all.ingress)
        .flat_map(|access| &access.ports)
        .find_map(|one| one.port.clone());
    let of_service = port
        .map(|port| targets::traffic_port(spec.target_type, port))
        .filter(|port| *port != IntOrString::Int(0));
    Backend::Service(ServiceBackend {
        namespace: metadata.namespace.clone(),
        service: spec.service_ref.clone(),
        target_type: spec.target_type,
        traffic_port: opened.or(of_service).unwrap_or(spec.service_ref.port.clone()),
        node_selector: spec.node_selector.clone().filter(|_| spec.target_type == TargetType::Instance),
        is_multi_cluster: spec.multi_cluster_target_group,
    })
}

fn hosts(context: &Context, conditions: &[Condition], listeners: &[&Listener]) -> Hosts {
    let route = conditions.iter().find_map(|one| {
        if let Condition::HostHeader { config } = one { config.values.first() } else { None }
    });
    let covering = listeners
        .iter()
        .map(|one| one.hostname())
        .filter(|name| attach::covers(*name, route.map(String::as_str)));
    let listener =
        covering.min_by_key(|name| attach::specificity(*name)).flatten().filter(|_| context.is_strict());
    Hosts { listener: listener.map(str::to_owned), route: route.cloned() }
}

fn precedence(context: &Context, conditions: &[Condition]) -> Precedence {
    let mut found = Precedence::default();
    for condition in conditions {
        match condition {
            Condition::PathPattern { config } => {
                let regex = if context.is_strict() { PathKind::Regex } else { PathKind::LateRegex };
                let (kind, length) = match (&config.values[..], config.regex_values.first()) {
                    ([only], _) if only == "/*" => (PathKind::Prefix, 1),
                    ([only], _) => (PathKind::Exact, only.len()),
                    ([], text) => (regex, text.map_or(0, String::len)),
                    (several, _) => {
                        (PathKind::Prefix, several.iter().map(String::len).min().unwrap_or_default())
                    }
                };
                (found.path, found.lengths) = (kind, (length, 0));
            }
            Condition::HttpRequestMethod { .. } => found.has_method = true,
            Condition::HttpHeader { .. } => found.headers += 1,
            Condition::QueryString { .. } => found.query_parameters += 1,
            _ => {}
        }
    }
    found
}
