//! Warnings that only show once a group is settled: hidden rules, bypassed authentication and settings
//! that others void.

use std::collections::BTreeMap;

use albatross_model::{Patterns, Protocol};
use ipnet::IpNet;
use wildmatch::WildMatchPattern;

use super::agree::{Group, Party, annotation};
use super::frontend::alb_port;
use super::optimise::{Fate, Placed, hosts, other_conditions, paths, redirect};
use super::settle::Settled;
use crate::ingress::contribution::{Route, path_field};
use crate::ingress::keys;
use crate::{Fault, Field, Problem};

type Doubt = (Field, Fault);

impl Group<'_> {
    /// By the party's index. A member that is at its last good version gets none.
    pub fn doubts(&self, settled: &Settled) -> Vec<(usize, Problem)> {
        let mut of_routes = self.route_doubts(settled);
        let mut all = Vec::new();
        for party in self.parties.iter().filter(|party| party.is_current) {
            let doubts = setting_doubts(party, settled)
                .into_iter()
                .chain(of_routes.remove(&party.index).into_iter().flatten());
            all.extend(doubts.map(|(field, fault)| (party.index, party.place(&field).warning(fault))));
        }
        all
    }

    fn route_doubts(&self, settled: &Settled) -> BTreeMap<usize, Vec<Doubt>> {
        let mut reach: BTreeMap<(usize, (usize, usize)), Reach> = BTreeMap::new();
        let mut open_ports = BTreeMap::new();
        for listener in settled.listeners.values().map(|settled| &settled.listener) {
            let is_plain = listener.protocol == Protocol::Http;
            if is_plain && settled.ssl_redirect.is_some() {
                continue;
            }
            let placed = self.place_routes(listener);
            let matchers: Vec<_> = placed.iter().map(|one| Matcher::of(one.route)).collect();
            for (index, one) in placed.iter().enumerate() {
                let earlier = || {
                    placed.iter().zip(&matchers).take(index).filter(|(earlier, _)| earlier.fate == Fate::Kept)
                };
                let hider = match one.fate {
                    Fate::Preempted(by) => placed.get(by),
                    Fate::Kept => {
                        earlier().find(|(_, matcher)| matcher.covers(one.route)).map(|(hider, _)| hider)
                    }
                    Fate::Loops { .. } => None,
                };
                let is_reached = one.fate == Fate::Kept && hider.is_none();
                reach.entry((one.party.index, one.route.position)).or_default().note(one, hider, is_reached);
                if is_plain
                    && is_reached
                    && one.route.backend.guard.is_some()
                    && redirect(one.route).is_none()
                {
                    open_ports.insert(one.party.index, listener.port);
                }
            }
            let has_guarded_default =
                |party: &&Party| party.used.default_backend.iter().any(|one| one.guard.is_some());
            if is_plain && !matchers.iter().any(|matcher| matcher.covers(&Route::default())) {
                open_ports.extend(
                    self.parties_on(listener.port)
                        .filter(has_guarded_default)
                        .map(|party| (party.index, listener.port)),
                );
            }
        }

        let mut doubts: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (index, port) in open_ports {
            let cause = format!(
                "requests to the HTTP port {port} are not authenticated: an ALB does that on HTTPS only"
            );
            let fault = Fault::new(cause, "set the ssl-redirect annotation, or remove that port");
            doubts.entry(index).or_default().push((annotation(&keys::LISTEN_PORTS), fault));
        }
        for ((index, position), reach) in reach {
            let fault = reach.partial_loop.or(reach.why_not.filter(|_| !reach.is_reached));
            doubts
                .entry(index)
                .or_default()
                .extend(fault.map(|fault| (Field::Path(path_field(position)), fault)));
        }
        doubts
    }
}

/// How one route fares over all of its ports. Being reached on any one is enough.
#[derive(Default)]
struct Reach {
    is_reached: bool,
    why_not: Option<Fault>,
    partial_loop: Option<Fault>,
}

impl Reach {
    fn note(&mut self, placed: &Placed, hider: Option<&Placed>, is_reached: bool) {
        self.is_reached |= is_reached;
        match (placed.fate, hider) {
            (Fate::Loops { wholly: false }, _) => {
                let cause =
                    "the redirect is dropped whole, as it would send some of its requests to themselves";
                self.partial_loop =
                    Some(Fault::new(cause, "leave its own target out of its hosts and paths"));
            }
            (Fate::Loops { .. }, _) => {
                let cause = "the redirect is dropped, as it would send requests to themselves";
                self.why_not = Some(Fault::new(cause, "have it change the protocol, host, port or path"));
            }
            (_, Some(hider)) => {
                let (field, ingress) = (path_field(hider.route.position), &hider.party.used.ingress);
                let cause = format!(
                    "no request reaches it: {field} of Ingress {ingress} comes first and takes them all"
                );
                let fix = match hider.party.index == placed.party.index {
                    true => "move it ahead of that path, or narrow that one",
                    false => "give this Ingress a lower group.order, or narrow that path",
                };
                self.why_not = Some(Fault::new(cause, fix));
            }
            (_, None) => {}
        }
    }
}

/// Only `*` is a wildcard here. Then a pattern that matches another's text matches all that the other does.
type Wildcard = WildMatchPattern<'*', '\0'>;

struct Matcher<'a> {
    route: &'a Route,
    hosts: Vec<Wildcard>,
    paths: Vec<Wildcard>,
}

impl<'a> Matcher<'a> {
    fn of(route: &'a Route) -> Self {
        Self {
            route,
            hosts: hosts(route).values.iter().map(|host| Wildcard::new_case_insensitive(host)).collect(),
            paths: paths(route).values.iter().map(|path| Wildcard::new(path)).collect(),
        }
    }

    /// Whether this route surely takes every request that `later` would.
    fn covers(&self, later: &Route) -> bool {
        let covers = |own: &Patterns, compiled: &[Wildcard], later: &Patterns| {
            *own == Patterns::default()
                || (*later != Patterns::default()
                    && later.values.iter().all(|value| compiled.iter().any(|pattern| pattern.matches(value)))
                    && later.regex_values.iter().all(|regex| own.regex_values.contains(regex)))
        };
        let takes_all_paths = paths(self.route).values.iter().any(|path| path == "/*" || path == "*");
        covers(hosts(self.route), &self.hosts, hosts(later))
            && (takes_all_paths || covers(paths(self.route), &self.paths, paths(later)))
            && other_conditions(self.route).all(|condition| later.conditions.contains(condition))
    }
}

fn setting_doubts(party: &Party, settled: &Settled) -> Vec<Doubt> {
    let used = party.used;
    let mut doubts = Vec::new();
    let mut doubt = |applies: bool, field: Field, cause: &str, fix: &str| {
        doubts.extend(applies.then(|| (field, Fault::new(cause, fix))));
    };
    let has_own_groups = settled.security_group_ids.is_some();
    let voided = "it has no effect: the group has security-groups of its own";
    doubt(
        has_own_groups && !used.cidrs.is_empty(),
        annotation(&keys::INBOUND_CIDRS),
        voided,
        "put the rules there",
    );
    doubt(
        has_own_groups && !used.prefix_lists.is_empty(),
        annotation(&keys::PREFIX_LISTS),
        voided,
        "put the rules there",
    );
    doubt(
        !has_own_groups
            && !settled.alb.ip_address_type.has_ipv6()
            && used.cidrs.iter().any(|cidr| matches!(cidr, IpNet::V6(_))),
        annotation(&keys::INBOUND_CIDRS),
        "its IPv6 CIDRs have no effect: the ALB is IPv4 only",
        "set ip-address-type to dualstack, or remove them",
    );
    doubt(
        !settled.serves(used) && used.backends().next().is_some() && used.wishes.ssl_redirect.is_none(),
        annotation(&keys::LISTEN_PORTS),
        "its rules are not served: it has HTTP ports only, and another member's ssl-redirect takes those",
        "add an HTTPS port",
    );
    doubt(
        used.wishes.web_acl.is_some() && used.wishes.web_acl != settled.web_acl,
        annotation(&keys::WAFV2_ARN),
        "it has no effect: a wafv2-acl-name in the group wins",
        "keep one of the two",
    );
    let frontend =
        settled.frontend.iter().filter(|frontend| frontend.security_group_ids.is_none() && !has_own_groups);
    let mut nlb_ports = frontend.flat_map(|frontend| frontend.ports.keys());
    doubt(
        nlb_ports.any(|port| alb_port(used, *port).is_some() && !settled.listeners.contains_key(port)),
        annotation(&keys::NLB_PORT_MAPPING),
        "the NLB shares the managed security group, which opens only the ALB's ports",
        "give the NLB groups of its own with frontend-nlb-security-groups",
    );
    doubts
}
