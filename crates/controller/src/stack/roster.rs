//! Who owns a stack, and which of them stay in it. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use albatross_api::IngressClassParams;
use albatross_build::ingress::{self, Class, GROUP_NAME_ANNOTATION};
use albatross_build::service::{self, Claim};
use albatross_build::{Fault, Objects, Problem};
use albatross_model::{ObjectName, Observed, Settings, StackId};
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::networking::v1::Ingress;
use kube::ResourceExt;

use super::owner::{Object, Owner, Standing, stacks_held_by};
use crate::Cluster;

/// The annotation by which an owner consents to losing a load balancer.
pub(crate) const CONSENT: &str = "albatross/allow-replacement: \"true\"";

/// The objects that stacks are built from, whether watched or listed once.
pub(crate) trait World: Objects + Sync {
    fn ingress(&self, name: &ObjectName) -> Option<Arc<Ingress>>;
    fn ingresses(&self) -> Vec<Arc<Ingress>>;
}

impl World for Cluster {
    fn ingress(&self, name: &ObjectName) -> Option<Arc<Ingress>> {
        self.ingresses.get(&name.namespace, &name.name)
    }

    fn ingresses(&self) -> Vec<Arc<Ingress>> {
        self.ingresses.list()
    }
}

/// The stacks that have something to do, or to say, about an Ingress.
pub(crate) fn stacks_of_ingress(
    object: &Ingress,
    world: &dyn World,
    settings: &Settings,
) -> BTreeSet<StackId> {
    let wanted = match ingress::classify(object, world, settings) {
        Class::Ours(membership) => Some(membership.stack),
        Class::Undecidable(_) => Some(StackId::Ingress(ObjectName::of(&object.metadata))),
        Class::NotOurs => None,
    };
    stacks_held_by(&object.metadata)
        .filter(|stack| !matches!(stack, StackId::Service(_)))
        .chain(wanted)
        .collect()
}

/// The stack of a Service, if it has something to do or to say.
pub(crate) fn stack_of_service(object: &Service, settings: &Settings) -> Option<StackId> {
    let concerns_us = service::claim(object, settings) != Claim::NotOurs(None);
    concerns_us.then(|| StackId::Service(ObjectName::of(&object.metadata)))
}

/// Whether any Ingress, of whatever class, names this group.
pub(crate) fn names_group(world: &dyn World, group: &str) -> bool {
    let by_annotation =
        |one: &Arc<Ingress>| one.annotations().get(GROUP_NAME_ANNOTATION).is_some_and(|name| name == group);
    world.ingresses().iter().any(by_annotation)
}

/// Every stack that some object concerns.
pub(crate) fn all_stacks(
    world: &dyn World,
    services: &[Arc<Service>],
    settings: &Settings,
) -> BTreeSet<StackId> {
    let of_ingresses = world.ingresses().into_iter().flat_map(|one| stacks_of_ingress(&one, world, settings));
    of_ingresses.chain(services.iter().filter_map(|one| stack_of_service(one, settings))).collect()
}

#[derive(Debug, Default)]
pub(crate) struct Roster {
    pub owners: Vec<Owner>,
    /// An object that seems meant for us and has no stack, with the reason.
    pub outsider: Option<(Object, Problem)>,
}

impl Roster {
    pub fn of(stack: &StackId, world: &dyn World, settings: &Settings) -> Self {
        let mut roster = Self::default();
        let ingresses = match stack {
            StackId::Group(_) | StackId::Guest(_) => world.ingresses(),
            StackId::Ingress(name) => Vec::from_iter(world.ingress(name)),
            StackId::Service(name) => {
                if let Some(found) = world.service(name) {
                    roster.consider_service(stack, found, settings);
                }
                return roster;
            }
        };
        for found in ingresses {
            let class = ingress::classify(&found, world, settings);
            roster.consider_ingress(stack, Object::Ingress(found), class);
        }
        roster
    }

    fn consider_ingress(&mut self, stack: &StackId, object: Object, class: Class) {
        let params = match &class {
            Class::Ours(ours) if ours.stack == *stack => ours.params.clone(),
            _ => None,
        };
        let standing = match class {
            Class::Ours(ours) if ours.stack == *stack => {
                Standing::Member { order: ours.order, params: ours.params }
            }
            Class::Ours(ours) => Standing::Moved { to: Some(ours.stack) },
            Class::NotOurs => Standing::Moved { to: None },
            Class::Undecidable(problem) => {
                if matches!(stack, StackId::Ingress(_)) && stacks_held_by(object.meta()).next().is_none() {
                    self.outsider = Some((object, problem));
                    return;
                }
                Standing::Undecidable(problem)
            }
        };
        self.admit(stack, object, standing, params.as_deref());
    }

    fn consider_service(&mut self, stack: &StackId, found: Arc<Service>, settings: &Settings) {
        let standing = match service::claim(&found, settings) {
            Claim::Ours => Standing::Member { order: 0, params: None },
            Claim::Released => Standing::Moved { to: None },
            Claim::Undecidable(problem) => Standing::Undecidable(problem),
            Claim::NotOurs(problem) => {
                self.outsider = problem.map(|problem| (Object::Service(found), problem));
                return;
            }
        };
        self.admit(stack, Object::Service(found), standing, None);
    }

    fn admit(
        &mut self,
        stack: &StackId,
        object: Object,
        standing: Standing,
        class: Option<&IngressClassParams>,
    ) {
        let standing = if object.is_deleting() { Standing::Deleting } else { standing };
        if matches!(standing, Standing::Member { .. }) || object.holds(stack) {
            self.owners.push(Owner::new(object, standing, class));
        }
    }

    pub fn is_paused(&self) -> bool {
        self.owners.iter().any(|owner| owner.controls.paused)
    }

    /// Divides the owners. A mistyped name looks just like a move, so one that has moved stays until its
    /// new stack serves it, and the last one stays until it consents.
    pub fn divide(
        self,
        stack: &StackId,
        settings: &Settings,
        hostname: Option<&str>,
        arrival: impl Fn(&Owner, &StackId) -> Option<Arrival>,
    ) -> Division {
        // A guest that leaves takes no load balancer with it.
        let has_others = matches!(stack, StackId::Guest(_))
            || self.owners.iter().any(|owner| {
                matches!(owner.standing, Standing::Member { .. } | Standing::Undecidable(_))
                    && owner.object.holds(stack)
            });
        let mut division = Division::default();
        for owner in self.owners {
            let consents = settings.allow_replacement || owner.controls.allow_replacement;
            // One that is on its way out consents to its own move, not to replacing the others' load balancer.
            division.consent |= consents && owner.is_member();
            let held = match (&owner.standing, hostname) {
                (Standing::Member { .. }, _) => {
                    division.staying.push(owner);
                    continue;
                }
                (Standing::Undecidable(problem), _) => Some((Why::Undecidable, problem.clone())),
                (Standing::Moved { to }, Some(hostname)) => {
                    let arrival = to.as_ref().and_then(|to| arrival(&owner, to));
                    let departure = Departure { to: to.as_ref(), arrival, hostname, consents, has_others };
                    departure
                        .obstacle()
                        .map(|(why, fault)| (why, owner.object.culprit().at("metadata").warning(fault)))
                }
                (Standing::Moved { .. }, None) | (Standing::Deleting, _) => None,
            };
            match held {
                Some(held) => {
                    division.held.insert(owner.name.clone(), held);
                    division.staying.push(owner);
                }
                None => division.leaving.push(owner),
            }
        }
        division
    }
}

/// How the stack that an Ingress has moved to fared with it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Arrival {
    Underway {
        hostname: Option<String>,
    },
    Served {
        hostname: String,
    },
    /// It needs a name or a target group that another load balancer has, most likely the old one.
    Blocked,
}

/// Why an owner is kept at its last good version although it is not a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Why {
    Undecidable,
    NeedsConsent,
    /// Its new stack is being built, which needs nobody.
    Moving,
}

#[derive(Debug, Default)]
pub(crate) struct Division {
    pub staying: Vec<Owner>,
    /// Their resources are to go.
    pub leaving: Vec<Owner>,
    /// Those staying that are not members.
    pub held: BTreeMap<ObjectName, (Why, Problem)>,
    pub consent: bool,
}

impl Division {
    /// Whether an owner may have something in AWS. The finalizer comes before any AWS write, but
    /// `kubectl replace` drops it.
    pub fn may_be_live(&self, owner: &Owner, stack: &StackId, live: &Observed) -> bool {
        owner.object.holds(stack) || self.has_target_groups(owner, stack, live)
    }

    pub fn has_target_groups(&self, owner: &Owner, stack: &StackId, live: &Observed) -> bool {
        let starts_as = |id: &str, one: &Owner| id.starts_with(&format!("{}-", one.name));
        // The IDs of `web-api`'s target groups also start as `web`'s would.
        let holders = || self.staying.iter().chain(&self.leaving).filter(|one| one.object.holds(stack));
        let is_of_a_longer_name =
            |id: &str| holders().any(|one| one.name.name.len() > owner.name.name.len() && starts_as(id, one));
        let key = stack.resource_tag_key();
        let mut ids = live.target_groups.iter().filter_map(|group| group.tags.get(&key));
        ids.any(|id| starts_as(id, owner) && !is_of_a_longer_name(id))
    }
}

struct Departure<'a> {
    to: Option<&'a StackId>,
    arrival: Option<Arrival>,
    hostname: &'a str,
    consents: bool,
    has_others: bool,
}

impl Departure<'_> {
    fn obstacle(&self) -> Option<(Why, Fault)> {
        let destination = match (self.to, &self.arrival) {
            (None, _) => "no longer asks for a load balancer of this controller's".to_owned(),
            (
                Some(to),
                Some(Arrival::Served { hostname } | Arrival::Underway { hostname: Some(hostname) }),
            ) => {
                format!("now belongs to stack {to}, at {hostname}")
            }
            (Some(to), _) => format!("now belongs to stack {to}, which does not serve it yet"),
        };
        let cause = format!("it {destination}, and {} keeps serving it", self.hostname);
        let consent = |purpose: &str| {
            let fix = format!("undo the change if it was a slip, or annotate it with {CONSENT} to {purpose}");
            Some((Why::NeedsConsent, Fault::new(&cause, fix)))
        };
        match &self.arrival {
            _ if !self.consents && !self.has_others => consent("delete that load balancer"),
            Some(Arrival::Blocked) if !self.consents => {
                consent("take its rules off that load balancer first")
            }
            Some(Arrival::Served { .. } | Arrival::Blocked) => None,
            _ => self.to.map(|_| (Why::Moving, Fault::new(&cause, "that ends when the new stack serves it"))),
        }
    }
}
