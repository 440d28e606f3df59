//! What one ALB is told of its group: who is on it, and what the members on the other ALBs set for all.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use albatross_model::{FRONTEND_NLB_ID, LOAD_BALANCER_ID, ObjectName, Scheme, StackId};
use itertools::Itertools;
use k8s_openapi::api::networking::v1::Ingress;

use super::demand::paths;
use super::entry::Entry;
use super::profile::{Profile, hash};
use super::siblings::{Sibling, Standing};
use super::{Placer, Served, asked_of_an_alb};
use crate::Problem;
use crate::controls::ALLOW_REPLACEMENT;
use crate::ingress::Member;
use crate::ingress::hosts::Host;

#[derive(Clone, Debug, Default)]
pub struct Roster {
    /// The Ingresses that the ALB is to serve, and those that hold its finalizer.
    pub seats: BTreeMap<ObjectName, Seat>,
    pub move_delay: Duration,
    /// Members on other ALBs are in the group too.
    pub is_one_of_several: bool,
    /// One for each way in which the members on other ALBs set the group's settings.
    siblings: Vec<Sibling>,
    /// The schemes of the first other ALB that exists, and of its frontend NLB.
    pub(in crate::ingress) schemes: [Option<Scheme>; 2],
    /// By namespace. Empty unless there is a limit.
    pub rules_elsewhere: BTreeMap<String, usize>,
    /// What each member that moves here has on its old ALB. Empty unless there is a limit.
    pub(in crate::ingress) rules_arriving: BTreeMap<ObjectName, usize>,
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
    /// While it moves: the version that its old ALB serves, and the hosts of its rules there.
    pub(in crate::ingress) former: Option<Arc<Served>>,
    pub(in crate::ingress) former_hosts: BTreeSet<Host>,
    held: Option<Problem>,
    way_out: Option<String>,
    pub(super) profile: Arc<Profile>,
    /// It is new to its ALB, and no build has refused this version.
    pub(super) is_untried: bool,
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
    /// The siblings, and then the members, of which those that must not be on this ALB are held. Also returns the
    /// standing of each sibling.
    pub(in crate::ingress) fn with_siblings<'a>(
        &'a self,
        members: &[Member<'a>],
    ) -> (Vec<Member<'a>>, Vec<Standing>) {
        let is_member = |one: &&Sibling| {
            let name = ObjectName::of(&one.ingress.metadata);
            self.seats.contains_key(&name)
                && members.iter().any(|it| ObjectName::of(&it.ingress.metadata) == name)
        };
        let (mut all, standings): (Vec<_>, _) = self
            .siblings
            .iter()
            .filter(|one| !is_member(one))
            .map(|one| (one.as_member(), one.standing))
            .unzip();
        all.extend(members.iter().map(|member| {
            let of_seat = || self.seats.get(&ObjectName::of(&member.ingress.metadata))?.held.clone();
            Member { held: member.held.clone().or_else(of_seat), ..member.clone() }
        }));
        (all, standings)
    }

    /// The members that this ALB may deploy.
    pub fn admitted(&self, alb: u16) -> impl Iterator<Item = (&ObjectName, &Seat)> {
        self.seats.iter().filter(move |(_, seat)| seat.alb == Some(alb) && seat.held.is_none())
    }

    pub(super) fn has_waiting(&self) -> bool {
        self.seats.values().any(|seat| seat.held.is_some() || seat.company.is_some())
            || self.siblings.iter().any(|one| one.standing != Standing::Applied)
    }
}

impl Placer<'_> {
    pub fn rosters(&self) -> BTreeMap<u16, Arc<Roster>> {
        let mut on_albs = BTreeMap::<u16, Vec<&Entry>>::new();
        for entry in &self.entries {
            entry.albs().unique().for_each(|alb| on_albs.entry(alb).or_default().push(entry));
        }
        let (siblings, rules) = (self.siblings(), self.rules_by_member());
        let roster = |(alb, entries): (u16, Vec<&Entry>)| {
            let (siblings, [settings, wishes]) = siblings.of(alb);
            let elsewhere = self.rules_beside(alb, &rules);
            let refused =
                entries.iter().filter(|one| one.is_refused()).map(|one| elsewhere.get(&one.name.namespace));
            let seats = entries
                .iter()
                .map(|one| (&one.profile.digest, one.seat, &one.held, &one.way_out, &one.company));
            let roster = Roster {
                fingerprints: [settings, hash((seats.collect_vec(), refused.collect_vec(), wishes))],
                seats: entries.into_iter().map(|entry| (entry.name.clone(), self.seat_of(entry))).collect(),
                move_delay: self.sharing.move_delay(),
                is_one_of_several: siblings.iter().any(|one| one.standing.is_served_member()),
                schemes: self.schemes_beside(alb),
                rules_elsewhere: elsewhere,
                rules_arriving: self.rules_arriving(alb, &rules),
                siblings,
            };
            (alb, Arc::new(roster))
        };
        on_albs.into_iter().map(roster).collect()
    }

    fn schemes_beside(&self, alb: u16) -> [Option<Scheme>; 2] {
        let others = self.group.live.iter().filter(|(number, _)| **number != alb);
        let mut schemes = others.map(|(number, live)| {
            let key = StackId::of_group(self.group.name, *number).resource_tag_key();
            let find = |id: &str| {
                live.load_balancers.iter().find(|one| one.tags.get(&key).is_some_and(|it| it == id))
            };
            [LOAD_BALANCER_ID, FRONTEND_NLB_ID].map(|id| find(id).map(|one| one.spec.scheme))
        });
        schemes.find(|[of_alb, _]| of_alb.is_some()).unwrap_or_default()
    }

    fn seat_of(&self, entry: &Entry) -> Seat {
        let origin = entry.origin.filter(|_| entry.is_moving());
        Seat {
            ingress: entry.ingress.clone(),
            alb: entry.seat,
            company: entry.company.clone(),
            former: origin.and_then(|alb| self.history.served(alb, &entry.name, &entry.profile)).cloned(),
            former_hosts: origin.map(|alb| self.served_hosts(entry, alb)).unwrap_or_default(),
            held: entry.held.clone(),
            way_out: entry.way_out.clone(),
            profile: entry.profile.clone(),
            is_untried: entry.judgement.refused_on.is_none()
                && entry.seat.is_some_and(|seat| {
                    !entry.holds.contains(&seat) && !entry.judgement.crowded_on.contains(&seat)
                }),
        }
    }

    /// By namespace, the rules that an ALB's own build does not count. It knows a member that is moving away only by
    /// the version that it has served.
    fn rules_beside(&self, alb: u16, rules: &[(&Entry, usize)]) -> BTreeMap<String, usize> {
        let mut beside = BTreeMap::new();
        for (entry, count) in rules {
            let own = match entry.albs().contains(&alb) {
                true if entry.seat.is_none_or(|seat| seat == alb) => continue,
                true => self.history.rules_on(alb, &entry.name).unwrap_or_default(),
                false => 0,
            };
            *beside.entry(entry.name.namespace.clone()).or_default() += count.saturating_sub(own);
        }
        beside
    }

    fn rules_arriving(&self, alb: u16, rules: &[(&Entry, usize)]) -> BTreeMap<ObjectName, usize> {
        let arriving = rules.iter().filter(|(one, _)| one.is_moving() && one.seat == Some(alb));
        let had = |(one, count): &(&Entry, usize)| {
            let counted = one.origin.and_then(|old| self.history.rules_on(old, &one.name));
            (one.name.clone(), counted.unwrap_or(*count))
        };
        arriving.map(had).collect()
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
            let is_tried = self.history.is_trying(&one.name, &one.profile);
            let may_be_built = one.is_untried() || is_tried;
            // The build that tries it may leave out some of its ports.
            let least = if is_tried { paths(&one.as_member()) } else { asked };
            // No build lets one member grow past the limit. Until one has counted its rules, it may have them already.
            let is_hopeless = self.sharing.rule_limit.is_some_and(|limit| least > limit)
                && one.origin.is_some_and(|alb| self.history.rules_on(alb, &one.name).is_some());
            self.history.rules_of(&one.name).max(if may_be_built && !is_hopeless { asked } else { 0 })
        };
        served.map(|one| (one, count(one))).collect()
    }
}
