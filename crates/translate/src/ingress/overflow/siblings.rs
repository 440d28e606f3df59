//! The members on a group's other ALBs, whose settings an ALB must have too.

use std::collections::BTreeSet;
use std::sync::Arc;

use albatross_api::IngressClassParams;
use itertools::Itertools;
use k8s_openapi::api::networking::v1::Ingress;

use super::entry::Entry;
use super::profile::hash;
use super::{Placer, Served};
use crate::ingress::Member;

#[derive(Clone, Debug)]
pub(in crate::ingress) struct Sibling {
    pub ingress: Arc<Ingress>,
    params: Option<Arc<IngressClassParams>>,
    last_good: Option<Arc<Served>>,
    pub standing: Standing,
    /// It is refused by an ALB that does not have it, so where it is sent changes with what running passes have reserved.
    is_adrift: bool,
    /// Siblings for which this is equal set the same.
    likeness: u64,
}

/// How much a sibling's current version counts. An edit counts once its own ALB has accepted it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::ingress) enum Standing {
    Applied,
    /// Its edit waits for members on other ALBs to make the same one, so those must be able to see it.
    Disputing,
    /// Its edit is refused, paused or yet to be built.
    Edited,
    /// The same, and its ALB has had no pass that would tell what is live.
    Unread,
    Untried,
    /// It is served, and no longer says plainly that it is in the group.
    Departing,
    Refused,
}

impl Standing {
    /// Whether its current settings are applied. A newcomer's change no live ALB.
    pub fn counts(self, is_alb_live: bool) -> bool {
        matches!(self, Self::Applied | Self::Disputing) || self == Self::Untried && !is_alb_live
    }

    pub fn is_served_member(self) -> bool {
        matches!(self, Self::Applied | Self::Disputing | Self::Edited | Self::Unread)
    }
}

impl Sibling {
    pub fn as_member(&self) -> Member<'_> {
        Member {
            ingress: &self.ingress,
            params: self.params.as_deref(),
            last_good: self.last_good.as_ref().map(|one| &one.shared),
            may_be_live: self.standing.is_served_member() || self.standing == Standing::Departing,
            held: None,
        }
    }
}

/// Every entry that has a word, in sets that set the same. Each is in the group's order.
pub(super) struct Siblings<'a>(Vec<Vec<(&'a Entry, Sibling)>>);

impl Placer<'_> {
    pub fn siblings(&self) -> Siblings<'_> {
        let all = self.entries.iter().filter_map(|entry| Some((entry, self.sibling(entry)?)));
        let all = all.sorted_by_key(|(entry, _)| (entry.order, &entry.name));
        Siblings(all.into_group_map_by(|(_, sibling)| sibling.likeness).into_values().collect())
    }

    fn sibling(&self, entry: &Entry) -> Option<Sibling> {
        let (Entry { name, profile, .. }, history) = (entry, self.history);
        let last_good =
            entry.seat.into_iter().chain(entry.origin).find_map(|alb| history.served(alb, name, profile));
        let is_served = !entry.holds.is_empty() || entry.origin.is_some() && !entry.is_in_flight;
        let is_first_version = last_good.is_none() && entry.shows.is_none() && entry.is_untried();
        let standing = match entry.is_member {
            false if entry.ingress.metadata.deletion_timestamp.is_some() => return None,
            false => Standing::Departing,
            true if !is_served && entry.is_untried() && entry.held.is_none() => Standing::Untried,
            true if !is_served => Standing::Refused,
            true if is_first_version || history.has_accepted(name, profile) => Standing::Applied,
            true if entry.judgement.disputes => Standing::Disputing,
            true if entry.origin.is_none_or(|alb| history.has_record(alb)) => Standing::Edited,
            true => Standing::Unread,
        };
        let earlier = last_good.filter(|_| standing != Standing::Applied).map(|one| one.settings());
        let is_elsewhere = |alb: u16| Some(alb) != entry.origin && !entry.holds.contains(&alb);
        let is_adrift = standing == Standing::Refused || entry.judgement.refused_on.is_some_and(is_elsewhere);
        Some(Sibling {
            ingress: entry.ingress.clone(),
            params: entry.params.clone(),
            last_good: last_good.cloned(),
            likeness: hash((profile.settings, standing, earlier, is_adrift)),
            is_adrift,
            standing,
        })
    }
}

impl Siblings<'_> {
    /// The first of each set that the ALB does not have. With them come those that move away from it, since a pass may
    /// release these at any time. Those that are adrift are in the second fingerprint, which wakes no ALB while passes run.
    pub fn of(&self, alb: u16) -> (Vec<Sibling>, [u64; 2]) {
        let first = self.0.iter().filter_map(|all| all.iter().find(|(one, _)| !one.albs().contains(&alb)));
        let is_leaving = |one: &Entry| one.seat.is_some_and(|seat| seat != alb) && one.albs().contains(&alb);
        let leaving = self.0.iter().flatten().filter(|(one, _)| is_leaving(one));
        let all = first.chain(leaving).sorted_by_key(|(entry, _)| &entry.name).collect_vec();
        let words = |are_adrift: bool| {
            let some = all.iter().filter(|(_, one)| one.is_adrift == are_adrift);
            hash(BTreeSet::from_iter(some.map(|(entry, one)| (one.likeness, entry.profile.certificates))))
        };
        (all.iter().map(|(_, one)| one.clone()).collect(), [words(false), words(true)])
    }
}
