//! What AWS would refuse of an accelerator, found before any write.

use albatross_api::accelerator::{self as api, AddressType, EndpointKind, GlobalAccelerator};
use albatross_model::accelerator::{Listener, MOST_RANGES};
use albatross_model::{LoadBalancerType, Scheme};
use itertools::Itertools;

use super::endpoints::{Found, referent};
use super::object_ref;
use crate::{Fault, Problem};

/// No quota comes near this. It keeps the checks that compare listeners with each other quick.
const MOST_PARTS: usize = 2000;

/// The refusals that show in the object alone.
pub fn check(object: &GlobalAccelerator) -> Vec<Problem> {
    let (me, listeners, mut problems) = (object_ref(object), &object.spec.listeners, Vec::new());
    let groups = || listeners.iter().flat_map(|one| &one.endpoint_groups);
    let parts = listeners.iter().map(|one| 1 + one.port_ranges.len()).sum::<usize>()
        + groups().map(|one| 1 + one.port_overrides.len() + one.endpoints.len()).sum::<usize>();
    if parts > MOST_PARTS {
        let cause =
            format!("it has more than {MOST_PARTS} listeners, ranges, groups, overrides and endpoints");
        return vec![me.at("spec.listeners").refusal(Fault::new(cause, "use fewer"))];
    }
    let mut refuse =
        |path: String, cause: String, fix: &str| problems.push(me.at(path).refusal(Fault::new(cause, fix)));
    let mut earlier = Vec::new();
    for (index, listener) in listeners.iter().enumerate() {
        let at = format!("spec.listeners[{index}]");
        for (position, range) in listener.port_ranges.iter().enumerate() {
            let path = format!("{at}.portRanges[{position}]");
            let overlaps = |(protocol, other): &&(_, api::PortRange)| {
                *protocol == listener.protocol && range.shared_with(*other).is_some()
            };
            if range.from_port < 1 || range.from_port > range.to_port || range.to_port > 65535 {
                refuse(
                    path,
                    format!("{range} is no range of ports"),
                    "use ports from 1 to 65535, the lower first",
                );
            } else if let Some((_, other)) = earlier.iter().find(overlaps) {
                refuse(
                    path,
                    format!("{range} overlaps {other} of the same protocol"),
                    "give each port to one range",
                );
            }
            earlier.push((listener.protocol, *range));
        }
        for (position, group) in listener.endpoint_groups.iter().enumerate() {
            let at = format!("{at}.endpointGroups[{position}]");
            if !(0..=100).contains(&group.traffic_dial_percentage) {
                refuse(
                    format!("{at}.trafficDialPercentage"),
                    "it is out of range".to_owned(),
                    "use 0 to 100",
                );
            }
            let mut seen = Vec::new();
            for (number, endpoint) in group.endpoints.iter().enumerate() {
                let (path, is_id) =
                    (format!("{at}.endpoints[{number}]"), endpoint.kind == EndpointKind::EndpointID);
                let (needed, other) =
                    if is_id { (&endpoint.id, &endpoint.name) } else { (&endpoint.name, &endpoint.id) };
                let identity = (referent(object, endpoint), &endpoint.id);
                if needed.as_ref().is_none_or(String::is_empty) || other.is_some() {
                    let fix = if is_id {
                        "give it an endpointID and no name"
                    } else {
                        "give it a name and no endpointID"
                    };
                    refuse(path, format!("it does not fit the type {}", endpoint.kind), fix);
                } else if seen.contains(&identity) {
                    refuse(path, "the group has this endpoint twice".to_owned(), "remove one");
                } else if !(0..=255).contains(&endpoint.weight) {
                    refuse(format!("{path}.weight"), "it is out of range".to_owned(), "use 0 to 255");
                }
                seen.push(identity);
            }
        }
    }
    problems
}

/// What is wrong with a listener's ports or overrides, once the ports of all are known.
pub(super) fn port_fault(listener: &Listener, all: &[Listener]) -> Option<Fault> {
    if listener.ports.len() > MOST_RANGES {
        let cause = format!("it has {} port ranges, and AWS allows {MOST_RANGES}", listener.ports.len());
        return Some(Fault::new(cause, "set portRanges, with fewer"));
    }
    let elsewhere =
        all.iter().filter(|other| !std::ptr::eq(*other, listener)).flat_map(|other| &other.groups);
    let taken = elsewhere.flat_map(|group| &group.overrides).map(|one| one.endpoint_port).collect_vec();
    listener.groups.iter().find_map(|group| {
        group.overrides.iter().find_map(|one| {
            let (from, to) = (one.listener_port, one.endpoint_port);
            let uses = group
                .overrides
                .iter()
                .filter(|other| other.listener_port == from || other.endpoint_port == to);
            let (cause, fix) = match () {
                () if !listener.has_port(from) => {
                    (format!("the listener has no port {from}"), "override one of its ports")
                }
                () if all.iter().any(|any| any.has_port(to)) => {
                    (format!("a listener has the endpoint port {to}"), "use a port that none has")
                }
                () if taken.contains(&to) => {
                    (format!("another listener uses the endpoint port {to}"), "use another")
                }
                () if uses.count() > 1 => {
                    (format!("port {from} or {to} is in two of them"), "use each port once")
                }
                () => return None,
            };
            Some(Fault::new(format!("in the portOverrides for {}, {cause}", group.region), fix))
        })
    })
}

/// Why AWS would refuse an endpoint, with the field to change if there is one.
pub(super) fn endpoint_fault(found: &Found, preserves: bool, address_type: AddressType) -> Option<Fault> {
    let cannot = |what: &str| {
        Fault::new(
            format!("AWS cannot preserve the client's address for {what}"),
            "set clientIPPreservationEnabled to false",
        )
    };
    if found.id.starts_with("eipalloc-") {
        return preserves.then(|| cannot("an Elastic IP"));
    }
    let spec = found.load_balancer.as_ref()?;
    let (is_nlb, has_ipv6) = (spec.kind == LoadBalancerType::Network, spec.ip_address_type.has_ipv6());
    match address_type {
        AddressType::DualStack if !has_ipv6 => Some(Fault::new(
            "a dual-stack accelerator needs a dual-stack load balancer",
            "give the load balancer IPv6, or set ipAddressType to IPV4",
        )),
        AddressType::Ipv4 if preserves && is_nlb && has_ipv6 => {
            Some(cannot("a dual-stack NLB behind an IPv4 accelerator"))
        }
        _ if preserves && is_nlb && spec.security_groups.is_empty() => {
            Some(cannot("an NLB without security groups"))
        }
        _ if !preserves && !is_nlb && spec.scheme == Scheme::Internal => Some(Fault::new(
            "AWS always preserves the client's address for an internal ALB",
            "set clientIPPreservationEnabled to true",
        )),
        _ => None,
    }
}
