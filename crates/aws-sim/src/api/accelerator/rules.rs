//! What must hold of an accelerator after each write.

use std::collections::BTreeSet;

use super::{INVALID, OVER_QUOTA};
use crate::account::{Accelerator, AcceleratorListener, Endpoint, EndpointGroup};
use crate::api::{Context, is_tag_text};
use crate::error::{Result, refuse, require};

const BAD_RANGE: &str = "InvalidPortRangeException";

pub(super) fn check(cx: &Context, before: &Accelerator, it: &Accelerator) -> Result<()> {
    let are_tags = it
        .tags
        .iter()
        .all(|(key, value)| !key.is_empty() && is_tag_text(key, 128) && is_tag_text(value, 256));
    require!(are_tags && it.tags.len() <= 50, INVALID, "The tags are not valid");
    require!(it.listeners.len() <= 10, OVER_QUOTA, "The accelerator has too many listeners");
    require!(
        it.listeners.iter().map(|one| one.groups.len()).sum::<usize>() <= 42,
        OVER_QUOTA,
        "The accelerator has too many endpoint groups"
    );
    let mut ranges = Vec::new();
    for listener in &it.listeners {
        require!(["TCP", "UDP"].contains(&listener.protocol.as_str()), INVALID, "Unknown protocol");
        require!(
            ["NONE", "SOURCE_IP"].contains(&listener.client_affinity.as_str()),
            INVALID,
            "Unknown client affinity"
        );
        require!(
            (1..=10).contains(&listener.port_ranges.len()),
            INVALID,
            "A listener has 1 to 10 port ranges"
        );
        for range in &listener.port_ranges {
            require!(
                (1..=range.to_port).contains(&range.from_port),
                BAD_RANGE,
                "The port range is not valid"
            );
            let overlaps = |&(protocol, from, to): &(&str, u16, u16)| {
                protocol == listener.protocol && from <= range.to_port && range.from_port <= to
            };
            require!(!ranges.iter().any(overlaps), BAD_RANGE, "Port ranges overlap");
            ranges.push((&listener.protocol, range.from_port, range.to_port));
        }
        for group in &listener.groups {
            check_group(it, listener, group)?;
            let earlier =
                before.listeners.iter().flat_map(|one| &one.groups).find(|old| old.arn == group.arn);
            let is_known = |one: &&Endpoint| {
                let is_same = |old: &Endpoint| {
                    old.id == one.id && old.preserves_client_address == one.preserves_client_address
                };
                before.is_dual_stack == it.is_dual_stack
                    && earlier.is_some_and(|old| old.endpoints.iter().any(is_same))
            };
            group
                .endpoints
                .iter()
                .filter(|one| !is_known(one))
                .try_for_each(|one| check_endpoint(cx, it, group, one))?;
        }
    }
    Ok(())
}

fn check_group(it: &Accelerator, listener: &AcceleratorListener, group: &EndpointGroup) -> Result<()> {
    require!(
        group.endpoints.len() <= 10 && group.port_overrides.len() <= 10,
        OVER_QUOTA,
        "The group has too many endpoints or overrides"
    );
    require!(
        (0.0..=100.0).contains(&group.traffic_dial_percentage),
        INVALID,
        "The traffic dial is out of range"
    );
    let ids: BTreeSet<_> = group.endpoints.iter().map(|one| &one.id).collect();
    require!(ids.len() == group.endpoints.len(), INVALID, "The group has an endpoint twice");
    require!(group.endpoints.iter().all(|one| one.weight <= 255), INVALID, "A weight is out of range");
    let (mut sources, mut targets) = (BTreeSet::new(), BTreeSet::new());
    for one in &group.port_overrides {
        let (from, to) = (one.listener_port, one.endpoint_port);
        require!(listener.has_port(from), BAD_RANGE, "The listener has no port {from}");
        require!(
            !it.listeners.iter().any(|any| any.has_port(to)),
            BAD_RANGE,
            "The endpoint port {to} is a listener's"
        );
        let others =
            it.listeners.iter().filter(|other| other.arn != listener.arn).flat_map(|other| &other.groups);
        let is_taken = others.flat_map(|other| &other.port_overrides).any(|other| other.endpoint_port == to);
        require!(
            !is_taken && sources.insert(from) && targets.insert(to),
            INVALID,
            "The override of {from} to {to} repeats a port"
        );
    }
    Ok(())
}

/// The account has one region, so an endpoint of another is taken on trust.
fn check_endpoint(cx: &Context, it: &Accelerator, group: &EndpointGroup, endpoint: &Endpoint) -> Result<()> {
    let (id, preserves) = (&endpoint.id, endpoint.preserves_client_address);
    require!(
        id.split(':').nth(3).is_none_or(|region| region == group.region),
        INVALID,
        "'{id}' is not in {}",
        group.region
    );
    if group.region != cx.account.region || cx.account.instances.contains_key(id) {
        return Ok(());
    }
    let cannot = match cx.account.load_balancers.get(id) {
        None if cx.account.elastic_ips.contains(id) => preserves,
        None => refuse!(INVALID, "The endpoint '{id}' does not exist"),
        Some(balancer) => {
            let has_ipv6 = balancer.ip_address_type != "ipv4";
            require!(balancer.state(cx.now) == "active", INVALID, "The endpoint '{id}' is not active");
            require!(has_ipv6 || !it.is_dual_stack, INVALID, "The endpoint '{id}' is not dual-stack");
            match balancer.is_application() {
                true => !preserves && balancer.scheme == "internal",
                false => preserves && (balancer.security_groups.is_empty() || has_ipv6 && !it.is_dual_stack),
            }
        }
    };
    require!(!cannot, INVALID, "ClientIPPreservationEnabled cannot be {preserves} for '{id}'");
    Ok(())
}
