//! A GlobalAccelerator to the accelerator that it asks for.
//!
//! An endpoint that cannot be worked out is not taken for absent: its group keeps what is live.

mod checks;
mod endpoints;

use std::collections::{BTreeMap, BTreeSet};

use albatross_api::accelerator::{self as api, GlobalAccelerator};
use albatross_model::accelerator::{
    Accelerator, Endpoint, EndpointGroup, Home, Listener, LiveAccelerator, MOST_ENDPOINTS, PortRange,
    Protocol,
};
use albatross_model::{ObjectName, Settings, Tags};
use itertools::Itertools;

pub use self::checks::check;
pub use self::endpoints::{Found, Ports, Resolution, Resolver, check_grant, referent};
use crate::{Controls, Fault, ObjectKind, ObjectRef, Problem, tags};

const MOST_TAGS: usize = 50;

pub struct Input<'a> {
    pub object: &'a GlobalAccelerator,
    pub settings: &'a Settings,
    pub region: &'a str,
    pub live: Option<&'a LiveAccelerator>,
    pub resolve: &'a dyn Fn(&api::Endpoint) -> Resolution,
    /// Whether a live endpoint's load balancer is known to be gone.
    pub is_gone: &'a dyn Fn(&str) -> bool,
    /// The answer to an earlier build's [`Built::needs_ports`].
    pub ports: Option<&'a Result<Ports, String>>,
}

#[derive(Default)]
pub struct Built {
    /// Unset if the object is refused.
    pub model: Option<Accelerator>,
    /// Refusals, and warnings of settings.
    pub problems: Vec<Problem>,
    /// A warning for each endpoint that is not as it is asked for.
    pub unresolved: Vec<Problem>,
    /// Build again with the ports of this load balancer's listeners.
    pub needs_ports: Option<String>,
}

pub fn object_ref(object: &GlobalAccelerator) -> ObjectRef {
    ObjectRef::new(ObjectKind::GlobalAccelerator, &object.metadata)
}

pub fn controls(object: &GlobalAccelerator) -> Controls {
    Controls::read(ObjectKind::GlobalAccelerator, &object.metadata)
}

pub fn build(input: &Input) -> Built {
    let Input { object, settings, region, .. } = *input;
    let problems = [check(object), controls(object).problems].concat();
    let mut builder =
        Builder { input, me: object_ref(object), built: Built { problems, ..Built::default() } };
    if builder.is_refused() {
        return builder.built;
    }
    let (spec, name, home) =
        (&object.spec, ObjectName::of(&object.metadata), Home { cluster: &settings.cluster_name, region });
    let model = Accelerator {
        name: spec.name.clone().unwrap_or_else(|| home.name(&name, spec.ip_address_type)),
        ip_addresses: spec.ip_addresses.clone(),
        address_type: spec.ip_address_type,
        tags: builder.tags(home.tags(&name)),
        listeners: builder.listeners(),
    };
    builder.check_addresses();
    builder.built.model = (!builder.is_refused()).then_some(model);
    builder.built.unresolved = builder.built.unresolved.into_iter().unique().collect();
    builder.built.problems = builder.built.problems.into_iter().unique().collect();
    builder.built
}

struct Builder<'a> {
    input: &'a Input<'a>,
    me: ObjectRef,
    built: Built,
}

impl<'a> Builder<'a> {
    fn is_refused(&self) -> bool {
        self.built.problems.iter().any(Problem::is_refusal)
    }

    fn refuse(&mut self, path: impl Into<String>, fault: Fault) {
        self.built.problems.push(self.me.at(path).refusal(fault));
    }

    fn warn(&mut self, path: impl Into<String>, fault: Fault) {
        self.built.problems.push(self.me.at(path).warning(fault));
    }

    fn live_listeners(&self) -> &'a [Listener] {
        self.input.live.map_or(&[], |live| &live.spec.listeners)
    }

    fn tags(&mut self, tracking: Tags) -> Tags {
        let (settings, own) = (self.input.settings, &self.input.object.spec.tags);
        tags::check(settings, own).err().into_iter().for_each(|fault| self.refuse("spec.tags", fault));
        tags::overridden(settings, own).into_iter().for_each(|fault| self.warn("spec.tags", fault));
        let mut all = tags::with_defaults(settings, own);
        all.extend(tracking);
        if all.len() > MOST_TAGS {
            self.refuse(
                "spec.tags",
                Fault::new(format!("the accelerator would have more than {MOST_TAGS} tags"), "remove some"),
            );
        }
        all
    }

    fn check_addresses(&mut self) {
        let Some(live) = self.input.live else { return };
        let has = |address: &&String| live.ip_sets.iter().any(|set| set.ip_addresses.contains(address));
        if let Some(address) = self.input.object.spec.ip_addresses.iter().find(|address| !has(address)) {
            let cause = format!(
                "the accelerator does not have {address}, and this field counts only at its creation"
            );
            self.warn(
                "spec.ipAddresses",
                Fault::new(cause, "undo the change, or create another GlobalAccelerator"),
            );
        }
    }

    fn listeners(&mut self) -> Vec<Listener> {
        let (mut listeners, mut paths) = (Vec::new(), Vec::new());
        for (index, spec) in self.input.object.spec.listeners.iter().enumerate() {
            let at = format!("spec.listeners[{index}]");
            for (protocol, ports) in self.ports(spec, &at) {
                let mut listener = Listener {
                    arn: String::new(),
                    protocol,
                    ports,
                    affinity: spec.client_affinity,
                    groups: Vec::new(),
                };
                listener.groups = self.groups(spec, &at, &listener);
                listeners.push(listener);
                paths.push(at.clone());
            }
        }
        for (listener, at) in listeners.iter().zip(paths) {
            checks::port_fault(listener, &listeners).into_iter().for_each(|fault| self.refuse(&at, fault));
        }
        listeners
    }

    /// The listeners that one entry stands for. What it leaves out is taken from the accelerator's only endpoint.
    fn ports(&mut self, spec: &api::Listener, at: &str) -> BTreeMap<Protocol, BTreeSet<PortRange>> {
        let given: BTreeSet<_> = spec.port_ranges.iter().copied().collect();
        if let Some(protocol) = spec.protocol.filter(|_| !given.is_empty()) {
            return [(protocol, given)].into();
        }
        let only = match (&self.input.object.spec.listeners[..], &spec.endpoint_groups[..]) {
            ([_], [group]) => group.endpoints.iter().exactly_one().ok(),
            _ => None,
        };
        let Some(endpoint) = only else {
            let cause = "protocol and portRanges can be left out only where there is one listener, group and endpoint";
            self.refuse(at, Fault::new(cause, "set both"));
            return BTreeMap::new();
        };
        let mut found = BTreeMap::<_, BTreeSet<_>>::new();
        match self.ports_of(endpoint, at) {
            Some(ports) => {
                for (protocol, ports) in ports.into_iter().into_group_map() {
                    found.insert(protocol, ranges(ports));
                }
            }
            // The listeners stay as they are, and their group says why.
            None => self
                .live_listeners()
                .iter()
                .for_each(|live| found.entry(live.protocol).or_default().extend(&live.ports)),
        }
        let had_any = !found.is_empty();
        found.retain(|protocol, _| spec.protocol.is_none_or(|asked| asked == *protocol));
        if let Some(protocol) = spec.protocol.filter(|_| had_any && found.is_empty()) {
            self.refuse(
                at,
                Fault::new(
                    format!("its endpoint has no {protocol} port"),
                    "set portRanges, or another protocol",
                ),
            );
        }
        if !had_any {
            // With no listener, no group would report the endpoint.
            let nowhere = Listener {
                arn: String::new(),
                protocol: Protocol::Tcp,
                ports: BTreeSet::new(),
                affinity: spec.client_affinity,
                groups: Vec::new(),
            };
            self.groups(spec, at, &nowhere);
        }
        found.values_mut().filter(|_| !given.is_empty()).for_each(|ports| ports.clone_from(&given));
        found
    }

    fn ports_of(&mut self, endpoint: &api::Endpoint, at: &str) -> Option<Ports> {
        let Resolution::Found(found) = (self.input.resolve)(endpoint) else { return None };
        let cause = match self.input.ports {
            _ if !found.ports.is_empty() => return Some(found.ports),
            Some(Ok(ports)) if !ports.is_empty() => return Some(ports.clone()),
            Some(Ok(_)) => "it has no listener",
            Some(Err(cause)) => cause,
            None => {
                self.built.needs_ports = Some(found.id);
                return None;
            }
        };
        let fault = Fault::new(
            format!("the ports of its endpoint are not known: {cause}"),
            "set protocol and portRanges",
        );
        self.built.unresolved.push(self.me.at(at).warning(fault));
        None
    }

    fn groups(&mut self, spec: &api::Listener, at: &str, listener: &Listener) -> Vec<EndpointGroup> {
        let region_of = |group: &api::EndpointGroup| {
            group.region.clone().filter(|it| !it.is_empty()).unwrap_or_else(|| self.input.region.to_owned())
        };
        let regions = spec.endpoint_groups.iter().map(region_of).collect_vec();
        let mut groups = Vec::new();
        for (index, (group, region)) in spec.endpoint_groups.iter().zip(&regions).enumerate() {
            let at = format!("{at}.endpointGroups[{index}]");
            if regions[index + 1..].contains(region) {
                self.warn(
                    at,
                    Fault::new(
                        format!("it has no effect: a later group is for {region} too"),
                        "merge the two",
                    ),
                );
                continue;
            }
            let overlapping =
                self.live_listeners().iter().filter(|live| !live.shared_with(listener).is_empty());
            let live = overlapping.filter_map(|live| live.group_in(region)).collect_vec();
            groups.push(self.group(group, region, &at, &live));
        }
        groups
    }

    /// `live` are the groups that have this one's traffic now.
    fn group(
        &mut self,
        spec: &api::EndpointGroup,
        region: &str,
        at: &str,
        live: &[&EndpointGroup],
    ) -> EndpointGroup {
        let mut group = EndpointGroup {
            region: region.to_owned(),
            dial: spec.traffic_dial_percentage * EndpointGroup::DIAL_STEPS,
            overrides: spec.port_overrides.iter().copied().collect(),
            ..EndpointGroup::default()
        };
        let mut gone = Vec::new();
        for (index, endpoint) in spec.endpoints.iter().enumerate() {
            let at = format!("{at}.endpoints[{index}]");
            let resolution = (self.input.resolve)(endpoint);
            let is_gone = matches!(resolution, Resolution::Gone(..));
            let fault = match resolution {
                Resolution::Found(found) => match self.endpoint(endpoint, &found, (region, &at), live) {
                    Ok(new) => {
                        if group.endpoint(&new.id).is_some_and(|earlier| *earlier != new) {
                            let cause = "an earlier endpoint is the same load balancer, and only this one's settings count";
                            self.warn(at, Fault::new(cause, "remove one"));
                        }
                        group.endpoints.retain(|earlier| earlier.id != new.id);
                        group.endpoints.push(new);
                        gone.extend(found.replaces);
                        continue;
                    }
                    Err(fault) => fault,
                },
                Resolution::Unknown(fault) => fault,
                Resolution::Gone(fault, id) => {
                    gone.extend(id);
                    fault
                }
            };
            group.is_partial |= !is_gone;
            self.built.unresolved.push(self.me.at(at).warning(fault));
        }
        if group.endpoints.len() > MOST_ENDPOINTS {
            let fault = Fault::new(format!("AWS allows a group {MOST_ENDPOINTS} endpoints"), "use fewer");
            self.refuse(format!("{at}.endpoints"), fault);
        }
        if group.is_partial {
            let stays = |one: &&Endpoint| !gone.contains(&one.id) && !(self.input.is_gone)(&one.id);
            let kept = live.iter().flat_map(|live| &live.endpoints).filter(stays).cloned();
            // An unknown endpoint must not be pushed out by a new one.
            let (old, new): (Vec<_>, Vec<_>) = std::mem::take(&mut group.endpoints)
                .into_iter()
                .partition(|one| live.iter().any(|live| live.endpoint(&one.id).is_some()));
            group.endpoints = old
                .into_iter()
                .chain(kept)
                .chain(new)
                .unique_by(|one| one.id.clone())
                .take(MOST_ENDPOINTS)
                .collect();
        }
        group
    }

    fn endpoint(
        &mut self,
        spec: &api::Endpoint,
        found: &Found,
        (region, at): (&str, &str),
        live: &[&EndpointGroup],
    ) -> Result<Endpoint, Fault> {
        let object = self.input.object;
        if let Some(its) = found.id.split(':').nth(3).filter(|its| *its != region) {
            return Err(Fault::new(
                format!("it is in {its}, and its group is for {region}"),
                "move it to a group for that region",
            ));
        }
        let (live, preserves) =
            (live.iter().find_map(|live| live.endpoint(&found.id)), spec.preserves_client_address);
        // What AWS has taken is not judged again.
        let is_taken = live.is_some_and(|live| live.preserves_client_address == preserves)
            && self.input.live.is_some_and(|live| live.spec.address_type == object.spec.ip_address_type);
        if let Some(fault) =
            checks::endpoint_fault(found, preserves, object.spec.ip_address_type).filter(|_| !is_taken)
        {
            return Err(fault);
        }
        let mut weight = spec.weight;
        // Upstream gives every use of an object the weight of the last. Mending that would shift traffic at a takeover.
        let is_same = |other: &&api::Endpoint| {
            (referent(object, other), &other.id) == (referent(object, spec), &spec.id)
        };
        let is_unedited = object
            .status
            .as_ref()
            .is_some_and(|status| status.observed_generation == object.metadata.generation);
        let last = object.endpoints().filter(is_same).last().map(|last| last.weight);
        if let Some(last) = last
            .filter(|last| is_unedited && *last != weight && live.is_some_and(|live| live.weight == *last))
        {
            let cause = format!(
                "AWS has {last}, the weight of its last use, as the AWS Load Balancer Controller writes it"
            );
            self.warn(
                format!("{at}.weight"),
                Fault::new(
                    cause,
                    format!("write {last}, or make any edit of the spec to have {weight} applied"),
                ),
            );
            weight = last;
        }
        Ok(Endpoint { id: found.id.clone(), weight, preserves_client_address: preserves })
    }
}

/// Joins neighbours. The ports are in order.
fn ranges(ports: Vec<i32>) -> BTreeSet<PortRange> {
    let single = ports.into_iter().map(|port| PortRange { from_port: port, to_port: port });
    let join = |low: PortRange, high: PortRange| match low.to_port.saturating_add(1) == high.from_port {
        true => Ok(PortRange { to_port: high.to_port, ..low }),
        false => Err((low, high)),
    };
    single.coalesce(join).collect()
}
