//! What one ALB is told of its group: who is on it, and what the members on the other ALBs set for all.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use albatross_api::IngressClassParams;
use albatross_model::ObjectName;
use itertools::Itertools;
use k8s_openapi::api::networking::v1::Ingress;

use super::entry::Entry;
use super::profile::{Profile, hash};
use super::{Placer, asked_of_an_alb};
use crate::Problem;
use crate::controls::ALLOW_REPLACEMENT;
use crate::ingress::Member;

#[derive(Clone, Debug, Default)]
pub struct Roster {
    /// The Ingresses that the ALB is to serve, and those that hold its finalizer.
    pub seats: BTreeMap<ObjectName, Seat>,
    pub move_delay: Duration,
    /// One for each way in which the members on other ALBs set the group's settings.
    pub(in crate::ingress) siblings: Vec<Sibling>,
    /// By namespace. Empty unless there is a limit.
    pub(in crate::ingress) rules_elsewhere: BTreeMap<String, usize>,
    /// Of the siblings' settings, and of all else that a pass reads.
    pub(super) fingerprints: [u64; 2],
}

#[derive(Clone, Debug)]
pub struct Seat {
    pub ingress: Arc<Ingress>,
    /// The number of the ALB that is to serve it. Unset if it no longer asks for the group.
    pub alb: Option<u16>,
    /// While it moves between two of the group's ALBs: all that move with it, itself too. They change their address
    /// together.
    pub company: Option<Arc<[ObjectName]>>,
    held: Option<Problem>,
    way_out: Option<String>,
    pub(super) profile: Arc<Profile>,
    /// It is new to its ALB, and no build has refused this version.
    pub(super) is_untried: bool,
}

#[derive(Clone, Debug)]
pub(in crate::ingress) struct Sibling {
    ingress: Arc<Ingress>,
    params: Option<Arc<IngressClassParams>>,
    pub standing: Standing,
}

/// How much a sibling's word counts, most first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(in crate::ingress) enum Standing {
    Applied,
    /// Another version of it is live.
    Served,
    Untried,
    /// It is served, and no longer says plainly that it is in the group.
    Departing,
    Refused,
}

impl Standing {
    /// Whether its settings are applied. A newcomer's change no live ALB until its own ALB has accepted it.
    pub fn counts(self, is_alb_live: bool) -> bool {
        self.is_served_member() || self == Self::Untried && !is_alb_live
    }

    pub fn is_served_member(self) -> bool {
        matches!(self, Self::Applied | Self::Served)
    }

    fn of(entry: &Entry) -> Option<Self> {
        let is_served = !entry.holds.is_empty() || entry.origin.is_some() && !entry.is_in_flight;
        Some(match entry.is_member {
            false
                if entry.ingress.metadata.deletion_timestamp.is_some()
                    || !entry.profile.has_shared_annotation =>
            {
                return None;
            }
            false => Self::Departing,
            true if is_served && entry.profile.is_applied => Self::Applied,
            true if is_served => Self::Served,
            true if entry.is_untried() && entry.held.is_none() => Self::Untried,
            true => Self::Refused,
        })
    }
}

impl Seat {
    pub(in crate::ingress) fn way_out(&self) -> String {
        let usual = || {
            format!(
                "to move its hosts to another ALB of the group, set {}: \"true\"",
                ALLOW_REPLACEMENT.as_str()
            )
        };
        self.way_out.clone().unwrap_or_else(usual)
    }
}

impl Roster {
    /// The siblings, and then the members, of which those that must not be on this ALB are held.
    pub(in crate::ingress) fn with_siblings<'a>(&'a self, members: &[Member<'a>]) -> Vec<Member<'a>> {
        let siblings = self.siblings.iter().map(|one| Member {
            ingress: &one.ingress,
            params: one.params.as_deref(),
            last_good: None,
            may_be_live: one.standing.is_served_member() || one.standing == Standing::Departing,
            held: None,
        });
        let members = members.iter().map(|member| {
            let of_seat = || self.seats.get(&ObjectName::of(&member.ingress.metadata))?.held.clone();
            Member { held: member.held.clone().or_else(of_seat), ..member.clone() }
        });
        siblings.chain(members).collect()
    }

    /// Whether a member moves here with the version that its old ALB serves.
    pub(in crate::ingress) fn brings_applied_version(&self, name: &ObjectName) -> bool {
        self.seats.get(name).is_some_and(|seat| seat.company.is_some() && seat.profile.is_applied)
    }

    /// The members that this ALB may deploy.
    pub fn admitted(&self, alb: u16) -> impl Iterator<Item = (&ObjectName, &Seat)> {
        self.seats.iter().filter(move |(_, seat)| seat.alb == Some(alb) && seat.held.is_none())
    }

    pub(super) fn has_waiting(&self) -> bool {
        self.seats.values().any(|seat| seat.held.is_some() || seat.company.is_some())
    }
}

impl Placer<'_> {
    pub fn rosters(&self) -> BTreeMap<u16, Arc<Roster>> {
        let mut on_albs = BTreeMap::<u16, Vec<&Entry>>::new();
        for entry in &self.entries {
            albs_of(entry).unique().for_each(|alb| on_albs.entry(alb).or_default().push(entry));
        }
        let standings = self.entries.iter().filter_map(|entry| Some((Standing::of(entry)?, entry)));
        let standings = standings.sorted_by_key(|(standing, entry)| (*standing, entry.order, &entry.name));
        let alike = standings.into_group_map_by(|(_, entry)| entry.profile.settings);
        let rules = self.rules_by_member();
        let roster = |(alb, entries): (u16, Vec<&Entry>)| {
            let siblings = alike
                .values()
                .filter_map(|all| all.iter().find(|(_, one)| albs_of(one).all(|its| its != alb)));
            let siblings = siblings.sorted_by_key(|(_, entry)| &entry.name).collect_vec();
            let elsewhere = rules.iter().filter(|(entry, _)| albs_of(entry).all(|its| its != alb));
            let elsewhere = elsewhere
                .map(|(entry, count)| (entry.name.namespace.clone(), *count))
                .into_grouping_map()
                .sum();
            // Whether a sibling is applied decides only disputes, and flips with each of its edits.
            let settings = siblings
                .iter()
                .map(|(standing, one)| (one.profile.settings, *standing.max(&Standing::Served)));
            let refused =
                entries.iter().filter(|one| one.is_refused()).map(|one| elsewhere.get(&one.name.namespace));
            let seats = entries
                .iter()
                .map(|one| (&one.profile.digest, one.seat, &one.held, &one.way_out, &one.company));
            let fingerprints =
                [hash(settings.collect::<BTreeSet<_>>()), hash((seats.collect_vec(), refused.collect_vec()))];
            let sibling = |(standing, one): &(Standing, &Entry)| Sibling {
                ingress: one.ingress.clone(),
                params: one.params.clone(),
                standing: *standing,
            };
            let roster = Roster {
                seats: entries.into_iter().map(|entry| (entry.name.clone(), seat(entry))).collect(),
                move_delay: self.sharing.move_delay(),
                siblings: siblings.into_iter().map(sibling).collect(),
                rules_elsewhere: elsewhere.into_iter().collect(),
                fingerprints,
            };
            (alb, Arc::new(roster))
        };
        on_albs.into_iter().map(roster).collect()
    }

    /// What an ALB has or is about to build counts, so that two passes do not each give a namespace its last rules.
    fn rules_by_member(&self) -> Vec<(&Entry, usize)> {
        let served =
            self.entries.iter().filter(|one| self.sharing.rule_limit.is_some() && one.origin.is_some());
        let count = |one: &Entry| {
            let [asked, _] = asked_of_an_alb(
                &one.as_member(),
                self.group.objects,
                self.group.settings,
                self.has_ssl_redirect,
            );
            self.history.rules_of(&one.name).max(if one.is_untried() || one.is_in_flight { asked } else { 0 })
        };
        served.map(|one| (one, count(one))).collect()
    }
}

fn albs_of(entry: &Entry) -> impl Iterator<Item = u16> {
    entry.holds.iter().copied().chain(entry.seat).chain(entry.origin)
}

fn seat(entry: &Entry) -> Seat {
    Seat {
        ingress: entry.ingress.clone(),
        alb: entry.seat,
        company: entry.company.clone(),
        held: entry.held.clone(),
        way_out: entry.way_out.clone(),
        profile: entry.profile.clone(),
        is_untried: entry.judgement.refused_on.is_none()
            && entry.seat.is_some_and(|seat| {
                !entry.holds.contains(&seat) && !entry.judgement.crowded_on.contains(&seat)
            }),
    }
}
