//! Decides which owners stay in a stack and which leave it. No I/O.

use std::collections::BTreeMap;

use albatross_model::{Observed, Settings, StackId};
use albatross_translate::{Fault, ObjectRef, Problem};

use super::applied::has_target_groups;
use super::controls::Consent;
use crate::front_end::{Owner, Role};

/// The annotation by which an owner consents to losing a load balancer.
const CONSENT: &str = "albatross/allow-replacement: \"true\"";

#[derive(Debug, Default)]
pub(crate) struct Partition {
    pub staying: Vec<Owner>,
    /// The owners whose resources are to be removed from the stack.
    pub leaving: Vec<Owner>,
    /// The owners that stay although their current version is not used, and what to tell them.
    pub held: BTreeMap<ObjectRef, (StayReason, Problem)>,
    pub consent: Consent,
}

/// Why an owner stays in the stack although its current version is not used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StayReason {
    Undecidable,
    NeedsConsent,
    /// Its new stack does not serve it yet. Nobody has to do anything.
    Moving,
    /// It is paused, and is a dependent, was never applied or has no say over its group, so it pauses only itself.
    Paused,
}

/// Whether a moving member's new stack serves it yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Arrival {
    Underway {
        hostname: Option<String>,
    },
    Served {
        hostname: String,
    },
    /// The member needs a name or a target group that another load balancer has, most likely its old one.
    Blocked,
}

/// Splits the owners into those that stay and those that leave. `hostname` is that of the stack's load balancer.
///
/// A mistyped group or class looks just like a move. So an owner that has moved stays until its new stack
/// serves it, and the last owner stays until it consents to losing the load balancer.
pub(crate) fn partition(
    owners: Vec<Owner>,
    stack: &StackId,
    settings: &Settings,
    hostname: Option<&str>,
    arrival: impl Fn(&Owner, &StackId) -> Option<Arrival>,
) -> Partition {
    let keeps_it =
        |owner: &Owner| matches!(owner.role, Role::Member { .. } | Role::Undecidable(_)) && owner.is_applied;
    let load_balancer_stays = !stack.owns_load_balancer() || owners.iter().any(keeps_it);
    let mut partition = Partition::default();
    for owner in owners {
        let held = match (&owner.role, hostname) {
            (Role::Member { .. }, _) if owner.controls.paused && !owner.is_applied => {
                Some((StayReason::Paused, paused_alone(&owner)))
            }
            (Role::Member { .. }, _)
                if owner.controls.paused && (owner.object.is_dependent() || owner.is_reserved) =>
            {
                Some((StayReason::Paused, paused_alone(&owner)))
            }
            (Role::Undecidable(problem), _) => Some((StayReason::Undecidable, problem.clone())),
            (Role::Moved { to }, Some(hostname)) => {
                let arrival = to.as_ref().and_then(|to| arrival(&owner, to));
                // A move to another ALB of the same group was placed only with consent.
                let is_placed = to.as_ref().is_some_and(|to| to.is_in_group_of(stack));
                let consents = is_placed || settings.allow_replacement || owner.controls.allow_replacement;
                let departure =
                    Departure { to: to.as_ref(), arrival, hostname, consents, load_balancer_stays };
                departure.obstacle().map(|(reason, fault)| (reason, owner.id.at("metadata").warning(fault)))
            }
            (Role::Member { .. } | Role::Deleting, _) | (Role::Moved { .. }, None) => None,
        };
        let stays = owner.is_member() || held.is_some();
        partition.held.extend(held.map(|held| (owner.id.clone(), held)));
        if stays { &mut partition.staying } else { &mut partition.leaving }.push(owner);
    }
    partition.consent = Consent::of(&partition.staying);
    partition
}

fn paused_alone(owner: &Owner) -> Problem {
    let cause = match owner.object.is_dependent() {
        true => "it is paused, so it keeps what it had, while the rest of its Gateway carries on",
        false if owner.is_applied => {
            "it is paused, so it keeps what it had, while the rest of its group carries on"
        }
        false => {
            "it is paused and was never applied, so nothing of it is, while the rest of its group carries on"
        }
    };
    let fault = Fault::new(cause, "remove albatross/paused to have it applied");
    owner.id.at("metadata.annotations").warning(fault)
}

impl Partition {
    /// All owners: first those that stay, then those that leave.
    pub fn owners(&self) -> impl Iterator<Item = &Owner> + Clone {
        self.staying.iter().chain(&self.leaving)
    }

    pub fn has_target_groups(&self, owner: &Owner, stack: &StackId, live: &Observed) -> bool {
        has_target_groups(owner, self.owners(), stack, live)
    }

    /// Whether every staying owner is new to the stack: not applied, and without the finalizer.
    pub fn has_only_newcomers(&self, stack: &StackId) -> bool {
        self.staying.iter().all(|owner| !owner.is_applied && !owner.object.holds(stack))
    }
}

/// An owner that no longer asks for this stack.
struct Departure<'a> {
    to: Option<&'a StackId>,
    arrival: Option<Arrival>,
    hostname: &'a str,
    consents: bool,
    load_balancer_stays: bool,
}

impl Departure<'_> {
    /// Why the owner cannot leave yet. Returns `None` if it can.
    fn obstacle(&self) -> Option<(StayReason, Fault)> {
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
            Some((StayReason::NeedsConsent, Fault::new(&cause, fix)))
        };
        match &self.arrival {
            _ if !self.consents && !self.load_balancer_stays => consent("delete that load balancer"),
            Some(Arrival::Blocked) if !self.consents => {
                consent("take its rules off that load balancer first")
            }
            Some(Arrival::Served { .. } | Arrival::Blocked) => None,
            _ => self
                .to
                .map(|_| (StayReason::Moving, Fault::new(&cause, "that ends when the new stack serves it"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::{group, owners};
    use super::*;

    /// What becomes of the first of the `described` owners.
    fn fate(
        described: &str,
        stack: &StackId,
        settings: &Settings,
        hostname: Option<&str>,
        arrival: Option<Arrival>,
    ) -> String {
        let owners = owners(described, stack);
        let first = owners[0].id.clone();
        let partition = partition(owners, stack, settings, hostname, |_, _| arrival.clone());
        match (partition.staying.iter().any(|owner| owner.id == first), partition.held.get(&first)) {
            (true, None) => "stays".to_owned(),
            (true, Some((reason, _))) => format!("{reason:?}"),
            (false, held) => format!("leaves{}", if held.is_some() { " though held" } else { "" }),
        }
    }

    #[test]
    fn an_owner_leaves_only_when_it_is_deleted_or_its_requests_are_safe() {
        let served = || Some(Arrival::Served { hostname: "new".to_owned() });
        let underway = || Some(Arrival::Underway { hostname: None });
        let blocked = || Some(Arrival::Blocked);
        for (described, arrival, wanted) in [
            ("member", None, "stays"),
            ("member paused", None, "stays"),
            ("member new paused, member", None, "Paused"),
            ("deleting", None, "leaves"),
            ("undecidable", None, "Undecidable"),
            ("undecidable consents", None, "Undecidable"),
            // The last owner needs consent to leave, since the load balancer is then deleted.
            ("released", None, "NeedsConsent"),
            ("released consents", None, "leaves"),
            ("moved", served(), "NeedsConsent"),
            ("moved consents", None, "Moving"),
            ("moved consents", underway(), "Moving"),
            ("moved consents", served(), "leaves"),
            // A new member does not keep the load balancer, and neither does another owner that is leaving.
            ("moved, member new", served(), "NeedsConsent"),
            ("moved, deleting", served(), "NeedsConsent"),
            ("moved, moved consents", served(), "NeedsConsent"),
            // Another owner stays, so the load balancer does too.
            ("released, member", None, "leaves"),
            ("released, undecidable", None, "leaves"),
            ("moved, member", None, "Moving"),
            ("moved, member", underway(), "Moving"),
            ("moved, member", served(), "leaves"),
            ("moved, member", blocked(), "NeedsConsent"),
            ("moved consents, member", blocked(), "leaves"),
        ] {
            let fate = fate(described, &group(), &Settings::default(), Some("old"), arrival.clone());
            assert_eq!(fate, wanted, "{described}, {arrival:?}");
        }
    }

    #[test]
    fn no_consent_is_needed_where_no_load_balancer_is_lost_or_the_flag_gives_it() {
        let (usual, allowing) =
            (Settings::default(), Settings { allow_replacement: true, ..Settings::default() });
        for (described, stack, settings, hostname, wanted) in [
            ("released", group(), &usual, None, "leaves"),
            ("moved", group(), &usual, None, "leaves"),
            ("released", StackId::Existing("edge".to_owned()), &usual, Some("old"), "leaves"),
            ("released", group(), &allowing, Some("old"), "leaves"),
            ("moved", group(), &allowing, Some("old"), "Moving"),
            ("undecidable", group(), &allowing, None, "Undecidable"),
        ] {
            assert_eq!(fate(described, &stack, settings, hostname, None), wanted, "{described} in {stack}");
        }
    }

    #[test]
    fn a_replacement_needs_a_served_member_to_ask_and_each_served_namespace_to_agree() {
        for (described, is_given, missing) in [
            ("member", false, vec![]),
            ("member consents", true, vec![]),
            ("member consents, member", true, vec![]),
            ("member, member new consents", false, vec![]),
            ("member, member kept-out consents", false, vec![]),
            ("member consents, member elsewhere", false, vec!["other"]),
            ("member consents, member elsewhere new", true, vec![]),
            ("member consents, undecidable elsewhere consents", true, vec![]),
            ("member consents, deleting elsewhere", true, vec![]),
        ] {
            let stack = group();
            let consent =
                partition(owners(described, &stack), &stack, &Settings::default(), Some("old"), |_, _| None)
                    .consent;
            assert_eq!(
                (consent.is_given, consent.missing),
                (is_given, Vec::from_iter(missing.into_iter().map(String::from))),
                "{described}"
            );
        }
    }
}
