//! One route, built alone into its rules and target groups.

mod backends;
mod filters;
mod health_check;
mod matches;
mod rule_configuration;
mod target_groups;

use std::collections::{BTreeMap, BTreeSet};

use albatross_api::gateway::{self as api, GatewayKind, GatewayObject};
use albatross_model::facts::Needs;
use albatross_model::{Action, CertificateSpec, ObjectName, Protocol, Redirect, Stickiness};

use self::backends::Destination;
pub(super) use self::backends::NOT_FOUND;
use self::filters::Treatment;
pub(super) use self::target_groups::id_prefix;
use super::contribution::{Hosts, RoutePort, RouteRule, RouteVersion, Targets};
use super::findings::Flaw;
use super::ports::Port;
use super::security::Security;
use super::{Context, id_of};
use crate::alb::limits;
use crate::certificates::managed::Gathered;
use crate::{Controls, Fault, ObjectRef, Place, Problem, Report};

/// Ten times what an ALB holds by default. It bounds the work that one route can cause.
const MAX_RULES: usize = 1000;

/// The ports that a route is attached to, each with the route's hosts there.
pub(super) type Seats<'a> = BTreeMap<u16, (&'a Port, BTreeSet<Hosts>)>;

/// One rule of AWS that the route asks for, even if the route is refused.
pub(super) struct Draft {
    pub port: u16,
    pub rule: RouteRule,
    /// Its rule has a filter that may keep clients out.
    pub is_guarded: bool,
    /// It answers 500 because its ListenerRuleConfiguration cannot be used.
    pub lacks_configuration: bool,
}

#[derive(Default)]
pub(super) struct Built {
    /// Unset if the route is refused.
    pub version: Option<RouteVersion>,
    pub drafts: Vec<Draft>,
    pub problems: Vec<Problem>,
    /// A rule answers 500, or the route is refused, for a reason that the API has a name for.
    pub unaccepted: Option<Flaw>,
    pub unresolved: Vec<Flaw>,
    /// Its backend is a Gateway that is not programmed at the moment.
    pub is_waiting: bool,
    pub secrets: BTreeMap<ObjectName, Option<Fault>>,
    /// By port, until they go into `version`.
    pub gathered: BTreeMap<u16, Gathered>,
    /// Those that are imported for `version`.
    pub certificates: Vec<CertificateSpec>,
}

struct Builder<'a> {
    context: &'a Context<'a>,
    route: &'a GatewayObject,
    id: ObjectRef,
    seats: &'a Seats<'a>,
    security: &'a Security<'a>,
    controls: Controls,
    report: Report,
    targets: BTreeMap<String, Box<Targets>>,
    built: Built,
}

/// A rule of the route, with its references looked up.
struct Resolved<'r> {
    index: usize,
    spec: &'r api::RouteRule,
    treatment: Treatment,
    destinations: Vec<Destination>,
}

/// With no `seats`, it only checks the route's references.
pub(super) fn build(
    context: &Context,
    route: &GatewayObject,
    seats: &Seats,
    security: &Security,
) -> Result<Built, Needs> {
    let id = id_of(route);
    let controls = Controls::read(id.kind, &route.metadata);
    let mut builder = Builder {
        context,
        route,
        id,
        seats,
        security,
        controls,
        report: Report::default(),
        targets: BTreeMap::new(),
        built: Built::default(),
    };
    let by_default = Vec::from_iter((route.kind == GatewayKind::HTTPRoute).then(api::RouteRule::default));
    let specs = route.route().and_then(|spec| spec.rules.as_ref()).unwrap_or(&by_default);
    let rules: Vec<_> = specs.iter().enumerate().map(|(index, spec)| builder.resolve(index, spec)).collect();
    let mut ports = BTreeMap::new();
    if builder.is_of_bounded_size(specs) {
        for (&number, (port, hosts)) in seats {
            builder.built.gathered.insert(number, context.gather(&builder.id, port, hosts, &builder.report));
            ports.insert(number, RoutePort::new(port.listener.protocol));
            match context.is_alb() {
                true => rules.iter().for_each(|rule| builder.draft_rules(rule, port, hosts)),
                false => builder.draft_stream(&rules, port),
            }
        }
    }
    let Builder { report, controls, targets, mut built, .. } = builder;
    for draft in &built.drafts {
        ports.entry(draft.port).and_modify(|port| port.rules.push(draft.rule.clone()));
    }
    built.version = report.is_sound().then(|| RouteVersion { listeners: BTreeSet::new(), ports, targets });
    built.problems.extend(report.finish()?.into_iter().chain(controls.problems));
    Ok(built)
}

pub(super) fn server_error() -> Action {
    Action::plain_response(500, None)
}

impl Builder<'_> {
    fn at(&self, rule: usize, field: &str) -> Place {
        self.id.at(format!("spec.rules[{rule}]{field}"))
    }

    /// Notes a flaw that costs one rule, while the route's other rules serve.
    fn close_rule(&mut self, flaw: Flaw) {
        self.built.problems.push(flaw.problem.clone());
        self.built.unaccepted.get_or_insert(flaw);
    }

    /// Reports something that AWS cannot do. Under upstream's names such a route may be live, so it stays.
    fn unsupported(&self, place: Place, cause: &str, fix: &str) {
        match self.context.is_strict() {
            true => self.report.refuse(place, Fault::new(cause, fix)),
            false => self.report.warn(place, Fault::new(format!("it has no effect: {cause}"), fix)),
        }
    }

    fn resolve<'r>(&mut self, index: usize, spec: &'r api::RouteRule) -> Resolved<'r> {
        let unsupported = [
            (&spec.timeouts, ".timeouts", "AWS has only an idle timeout, for the whole load balancer"),
            (&spec.retry, ".retry", "AWS does not retry requests"),
            (
                &spec.session_persistence,
                ".sessionPersistence",
                "AWS has stickiness only for a whole target group",
            ),
        ];
        for (_, field, cause) in unsupported.iter().filter(|(value, ..)| value.is_some()) {
            self.unsupported(self.at(index, field), cause, "remove it");
        }
        let treatment = self.treatment(index, spec);
        let backends = spec.backend_refs.iter().enumerate();
        let destinations = backends
            .filter_map(|(at, one)| self.destination(self.at(index, &format!(".backendRefs[{at}]")), one));
        Resolved { index, spec, treatment, destinations: destinations.collect() }
    }

    fn is_of_bounded_size(&self, rules: &[api::RouteRule]) -> bool {
        let matches: usize = rules.iter().map(|rule| rule.matches.len().max(1)).sum();
        let count = matches * self.seats.values().map(|(_, hosts)| hosts.len()).sum::<usize>();
        if count > MAX_RULES {
            let cause =
                format!("its matches, hosts and ports need {count} rules, over the limit of {MAX_RULES}");
            self.report.refuse(
                self.id.at("spec.rules"),
                Fault::new(cause, "use fewer, or spread them over several Gateways"),
            );
        }
        count <= MAX_RULES
    }

    /// An ALB gets one rule for each match and host.
    fn draft_rules(&mut self, rule: &Resolved, port: &Port, hosts: &BTreeSet<Hosts>) {
        let (actions, secret) = self.actions(rule, port);
        let Treatment { configuration, is_guarded, lacks_configuration, .. } = &rule.treatment;
        let anything = [api::RouteMatch::default()];
        let matches = if rule.spec.matches.is_empty() { &anything[..] } else { &rule.spec.matches };
        for (index, spec) in matches.iter().enumerate() {
            let place = self.at(rule.index, &format!(".matches[{index}]"));
            let Some((own, precedence)) = self.conditions(spec, &place) else { continue };
            let transforms = self.transforms(&rule.treatment, spec, self.at(rule.index, ".filters"));
            for hosts in hosts {
                let host = hosts.route.iter().map(|host| matches::host(host));
                let of_match: Vec<_> = host.chain(own.clone()).collect();
                if self.report.take(limits::check_conditions(&of_match), || place.clone()).is_none() {
                    continue;
                }
                // If its sources are refused, the match alone is still what a stand-in has to close.
                let whole: Vec<_> =
                    of_match.iter().cloned().chain(configuration.sources_for(index)).collect();
                let conditions = self
                    .report
                    .take(limits::check_conditions(&whole), || place.clone())
                    .map_or(of_match, |()| whole);
                let rule = RouteRule {
                    hosts: hosts.clone(),
                    precedence,
                    position: (rule.index, index),
                    conditions,
                    transforms: transforms.clone(),
                    actions: actions.clone(),
                    tags: configuration.tags.clone(),
                    secret: secret.clone(),
                };
                let (port, is_guarded, lacks_configuration) =
                    (port.listener.port, *is_guarded, *lacks_configuration);
                self.built.drafts.push(Draft { port, rule, is_guarded, lacks_configuration });
            }
        }
    }

    /// A rule's actions on one port, and the Secret that they use.
    fn actions(&mut self, rule: &Resolved, port: &Port) -> (Vec<Action>, Option<(String, String)>) {
        let (treatment, place) = (&rule.treatment, self.at(rule.index, ""));
        if treatment.is_closed {
            return (vec![server_error()], None);
        }
        let configuration = &treatment.configuration;
        let forward = self.forward(&rule.destinations, port, configuration.stickiness, &place);
        let redirect = treatment.redirect.clone().map(|config| Action::Redirect { config });
        let answer = configuration.response.clone().or(redirect).or(forward).unwrap_or_else(server_error);
        let is_https = port.listener.protocol == Protocol::Https;
        self.report.take(
            limits::check_action(&answer, is_https).and(filters::check_no_loop(&answer, &port.listener)),
            || place.clone(),
        );
        let Some(guard) = configuration.guard.clone() else { return (vec![answer], None) };
        if is_https {
            return (vec![guard, answer], configuration.secret.clone());
        }
        let has_content = match &answer {
            Action::FixedResponse { config } => config.status_code.starts_with('2'),
            other => !matches!(other, Action::Redirect { .. }),
        };
        if !has_content || configuration.is_guard_optional || self.controls.allow_unauthenticated_http {
            return (vec![answer], None);
        }
        let https = self.seats.iter().find(|(_, (port, _))| port.listener.protocol == Protocol::Https);
        if let Some((number, _)) = https {
            return (vec![Action::Redirect { config: Redirect::to_https(*number, 302) }], None);
        }
        let cause =
            "an ALB authenticates on HTTPS listeners only, and the route has none, so its requests get a 403";
        let fix = "attach it to one; albatross/allow-unauthenticated-http keeps HTTP open";
        self.report.warn(place, Fault::new(cause, fix));
        (vec![Action::plain_response(403, None)], None)
    }

    /// An NLB's listener forwards to all of the route's backends.
    fn draft_stream(&mut self, rules: &[Resolved], port: &Port) {
        let destinations: Vec<_> = rules.iter().flat_map(|rule| rule.destinations.clone()).collect();
        let stickiness =
            port.is_sticky.map(|enabled| Stickiness { enabled: Some(enabled), duration_seconds: None });
        if let Some(forward) = self.forward(&destinations, port, stickiness, &self.id.at("spec.rules")) {
            let rule = RouteRule { actions: vec![forward], ..RouteRule::default() };
            self.built.drafts.push(Draft {
                port: port.listener.port,
                rule,
                is_guarded: false,
                lacks_configuration: false,
            });
        }
    }
}
