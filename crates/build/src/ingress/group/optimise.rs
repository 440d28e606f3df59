//! Which of the members' routes become rules of a listener.
//!
//! An Ingress's routes go on all of its ports, so a redirect from HTTP to HTTPS also lands on the HTTPS
//! listener, where it would loop, and on the HTTP listener it leaves the routes behind it unreachable.
//! Both are dropped, exactly where upstream drops them: rules are identified by their priority.

use albatross_model::{Action, Condition, Listener, Patterns, Redirect};

use super::agree::{Group, Party};
use crate::ingress::contribution::Route;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Kept,
    /// It redirects requests to themselves: all that it takes, or only some.
    Loops {
        wholly: bool,
    },
    /// The redirect at this index takes all of its requests.
    Preempted(usize),
}

pub(super) struct Placed<'g, 'a> {
    pub party: &'g Party<'a>,
    pub route: &'a Route,
    pub fate: Fate,
}

impl<'a> Group<'a> {
    /// The routes of the members on a listener, in order.
    pub fn place_routes(&self, listener: &Listener) -> Vec<Placed<'_, 'a>> {
        let mut placed = Vec::new();
        let mut redirects: Vec<(usize, &Route)> = Vec::new();
        for party in self.parties_on(listener.port) {
            for route in &party.used.routes {
                let preempted = || redirects.iter().find(|(_, earlier)| preempts(earlier, route));
                let fate = (redirect(route).and_then(|redirect| looping(route, redirect, listener)))
                    .or_else(|| preempted().map(|(index, _)| Fate::Preempted(*index)))
                    .unwrap_or(Fate::Kept);
                if fate == Fate::Kept && redirect(route).is_some() {
                    redirects.push((placed.len(), route));
                }
                placed.push(Placed { party, route, fate });
            }
        }
        placed
    }
}

pub(super) fn redirect(route: &Route) -> Option<&Redirect> {
    match &route.backend.action {
        Some(Action::Redirect { config }) => Some(config),
        _ => None,
    }
}

static ANY: Patterns = Patterns { regex_values: Vec::new(), values: Vec::new() };

pub(super) fn hosts(route: &Route) -> &Patterns {
    let found = route.conditions.iter().find_map(|condition| match condition {
        Condition::HostHeader { config } => Some(config),
        _ => None,
    });
    found.unwrap_or(&ANY)
}

pub(super) fn paths(route: &Route) -> &Patterns {
    let found = route.conditions.iter().find_map(|condition| match condition {
        Condition::PathPattern { config } => Some(config),
        _ => None,
    });
    found.unwrap_or(&ANY)
}

/// The conditions on anything but the host and the path.
pub(super) fn other_conditions(route: &Route) -> impl Iterator<Item = &Condition> {
    (route.conditions.iter())
        .filter(|one| !matches!(one, Condition::HostHeader { .. } | Condition::PathPattern { .. }))
}

fn looping(route: &Route, to: &Redirect, listener: &Listener) -> Option<Fate> {
    fn changed<'a>(part: &'a Option<String>, unchanged: &str) -> Option<&'a String> {
        part.as_ref().filter(|part| *part != unchanged)
    }
    let parts = [(changed(&to.host, "#{host}"), hosts(route)), (changed(&to.path, "/#{path}"), paths(route))];
    let loops = paths(route).regex_values.is_empty()
        && parts.iter().all(|(part, matched)| part.is_none_or(|part| matched.values.contains(part)))
        && changed(&to.port, "#{port}").is_none_or(|port| *port == listener.port.to_string())
        && changed(&to.protocol, "#{protocol}")
            .is_none_or(|protocol| *protocol == listener.protocol.to_string())
        && changed(&to.query, "#{query}").is_none();
    let wholly = parts.iter().all(|(part, matched)| part.is_none() || matched.values.len() == 1);
    loops.then_some(Fate::Loops { wholly })
}

/// Compares patterns as text, so it misses many a rule that is hidden. Those stay, to no harm.
fn preempts(earlier: &Route, later: &Route) -> bool {
    let covers = |earlier: &Patterns, later: &Patterns| {
        *earlier == ANY
            || (*later != ANY
                && later.values.iter().all(|value| earlier.values.contains(value))
                && later.regex_values.iter().all(|regex| earlier.regex_values.contains(regex)))
    };
    other_conditions(earlier).next().is_none()
        && covers(hosts(earlier), hosts(later))
        && (paths(earlier).values.iter().any(|path| path == "/*") || covers(paths(earlier), paths(later)))
}
