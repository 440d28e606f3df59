//! The next write to an accelerator's listeners, groups and endpoints. What is new comes first, unless it needs
//! the ports or the room of what is old.

use std::collections::BTreeSet;

use albatross_model::accelerator::{
    EndpointGroup, Listener, MOST_ENDPOINTS, MOST_LISTENERS, MOST_RANGES, PortOverride,
};
use itertools::{Itertools, iproduct};

use super::Change;

pub(super) struct Listeners<'a> {
    wanted: &'a [Listener],
    live: &'a [Listener],
    /// Each wanted one that has a live one, and that one.
    pairs: Vec<(&'a Listener, &'a Listener)>,
}

impl<'a> Listeners<'a> {
    /// Those that share the most ports are paired first.
    pub fn new(wanted: &'a [Listener], live: &'a [Listener]) -> Self {
        let shared = |(wanted, live): &(&Listener, &Listener)| {
            wanted.shared_with(live).iter().map(|range| range.to_port - range.from_port + 1).sum::<i32>()
        };
        let mut pairs: Vec<(&Listener, &Listener)> = Vec::new();
        for (wanted, live) in
            iproduct!(wanted, live).filter(|pair| shared(pair) > 0).sorted_by_cached_key(|pair| -shared(pair))
        {
            if pairs.iter().all(|(one, other)| !std::ptr::eq(*one, wanted) && other.arn != live.arn) {
                pairs.push((wanted, live));
            }
        }
        Self { wanted, live, pairs }
    }

    fn wanted_for(&self, live: &Listener) -> Option<&'a Listener> {
        self.pairs.iter().find(|(_, one)| one.arn == live.arn).map(|(wanted, _)| *wanted)
    }

    fn surplus(&self) -> impl Iterator<Item = &'a Listener> {
        self.live.iter().filter(|live| self.wanted_for(live).is_none())
    }

    fn missing(&self) -> Option<&'a Listener> {
        self.wanted.iter().find(|wanted| self.pairs.iter().all(|(one, _)| !std::ptr::eq(*one, *wanted)))
    }

    fn groups(&self) -> impl Iterator<Item = (&'a EndpointGroup, &'a Listener, Option<&'a EndpointGroup>)> {
        self.pairs.iter().flat_map(|&(wanted, live)| {
            wanted.groups.iter().map(move |group| (group, live, live.group_in(&group.region)))
        })
    }

    /// The next change that takes nothing away which could stay for now.
    pub fn make(&self) -> Option<Change> {
        (self.clear_overrides().or_else(|| self.clear_ports()))
            .or_else(|| self.groups().find_map(provide))
            .or_else(|| self.update_listener())
            .or_else(|| self.create_listener())
    }

    /// AWS refuses a listener's new ports, or another's new override, while these overrides exist.
    fn clear_overrides(&self) -> Option<Change> {
        self.live.iter().find_map(|live| {
            let own = self.wanted_for(live);
            let others =
                || self.wanted.iter().filter(move |one| own.is_none_or(|own| !std::ptr::eq(own, *one)));
            let may_stay = |one: &PortOverride| {
                own.is_none_or(|own| own.has_port(one.listener_port))
                    && !self.wanted.iter().any(|any| any.has_port(one.endpoint_port))
                    && !others().flat_map(endpoint_ports).contains(&one.endpoint_port)
            };
            let group = live.groups.iter().find(|group| !group.overrides.iter().all(may_stay))?;
            Some(with_overrides(group, group.overrides.iter().copied().filter(may_stay).collect()))
        })
    }

    /// Takes from a live listener the ports that something else is to have.
    fn clear_ports(&self) -> Option<Change> {
        self.live.iter().find_map(|live| {
            let own = self.wanted_for(live);
            let mut others = self.wanted.iter().filter(|one| own.is_none_or(|own| !std::ptr::eq(own, *one)));
            let is_in_the_way = others.any(|other| !other.shared_with(live).is_empty())
                || self.wanted.iter().flat_map(endpoint_ports).any(|port| live.has_port(port));
            match own {
                _ if !is_in_the_way => None,
                Some(own) => {
                    let ports = own.shared_with(live).into_iter().take(MOST_RANGES).collect();
                    Some(Change::UpdateListener(Listener { ports, groups: Vec::new(), ..live.clone() }))
                }
                None => Some(delete(live)),
            }
        })
    }

    fn update_listener(&self) -> Option<Change> {
        let differs = |(wanted, live): &&(&Listener, &Listener)| {
            (&wanted.ports, wanted.affinity) != (&live.ports, live.affinity)
        };
        let (wanted, live) = self.pairs.iter().find(differs)?;
        Some(Change::UpdateListener(Listener {
            arn: live.arn.clone(),
            groups: Vec::new(),
            ..(*wanted).clone()
        }))
    }

    fn create_listener(&self) -> Option<Change> {
        let missing = self.missing()?;
        Some(match self.surplus().next().filter(|_| self.live.len() >= MOST_LISTENERS) {
            Some(surplus) => delete(surplus),
            None => Change::CreateListener(Listener { groups: Vec::new(), ..missing.clone() }),
        })
    }

    /// Whether some group has no endpoint that could be worked out. It may be the successor of any other.
    pub fn lacks_endpoints(&self) -> bool {
        self.groups().any(|(wanted, ..)| wanted.is_partial && wanted.endpoints.is_empty())
    }

    /// The next deletion, with whether something else takes over its traffic.
    pub fn retire(&self) -> Option<(Change, bool)> {
        let of_endpoints = self.groups().find_map(|(wanted, _, live)| {
            let live = live?;
            let endpoints =
                live.endpoints.iter().filter(|one| wanted.endpoint(&one.id).is_none()).cloned().collect_vec();
            (!endpoints.is_empty()).then(|| {
                (Change::RemoveEndpoints { arn: live.arn.clone(), endpoints }, !wanted.endpoints.is_empty())
            })
        });
        let of_groups = self.pairs.iter().find_map(|(wanted, live)| {
            let group = live.groups.iter().find(|group| wanted.group_in(&group.region).is_none())?;
            Some((Change::DeleteEndpointGroup { arn: group.arn.clone() }, !wanted.groups.is_empty()))
        });
        of_endpoints.or(of_groups).or_else(|| {
            self.surplus()
                .next()
                .map(|live| (delete(live), !self.wanted.is_empty() && !live.groups.is_empty()))
        })
    }
}

fn endpoint_ports(listener: &Listener) -> impl Iterator<Item = i32> {
    listener.groups.iter().flat_map(|group| &group.overrides).map(|one| one.endpoint_port)
}

fn with_overrides(live: &EndpointGroup, overrides: BTreeSet<PortOverride>) -> Change {
    Change::UpdateEndpointGroup { arn: live.arn.clone(), dial: live.dial, overrides, endpoints: None }
}

/// A listener goes after its groups.
pub(super) fn delete(live: &Listener) -> Change {
    match live.groups.first() {
        Some(group) => Change::DeleteEndpointGroup { arn: group.arn.clone() },
        None => Change::DeleteListener { arn: live.arn.clone() },
    }
}

/// An override waits until the listener has its port.
fn provide((wanted, listener, live): (&EndpointGroup, &Listener, Option<&EndpointGroup>)) -> Option<Change> {
    let overrides: BTreeSet<_> =
        wanted.overrides.iter().copied().filter(|one| listener.has_port(one.listener_port)).collect();
    let Some(live) = live else {
        return Some(Change::CreateEndpointGroup {
            arn: listener.arn.clone(),
            group: EndpointGroup { overrides, ..wanted.clone() },
        });
    };
    let new = wanted.endpoints.iter().filter(|one| live.endpoint(&one.id).is_none()).cloned().collect_vec();
    let update = |endpoints| Change::UpdateEndpointGroup {
        arn: live.arn.clone(),
        dial: wanted.dial,
        overrides: overrides.clone(),
        endpoints,
    };
    if live.endpoints.len() + new.len() > MOST_ENDPOINTS && !new.is_empty() {
        return Some(update(Some(wanted.endpoints.clone())));
    }
    if !new.is_empty() {
        return Some(Change::AddEndpoints { arn: live.arn.clone(), endpoints: new });
    }
    // AWS checks every endpoint of a list, and one that is to go may no longer exist. So the list waits for its removal.
    let endpoints: Option<Vec<_>> =
        live.endpoints.iter().map(|one| wanted.endpoint(&one.id).cloned()).collect();
    let endpoints = endpoints.filter(|all| *all != live.endpoints);
    (endpoints.is_some() || (wanted.dial, &overrides) != (live.dial, &live.overrides))
        .then(|| update(endpoints))
}
