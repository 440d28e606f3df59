//! What each ALB of a group took on at its last pass, and what became of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use albatross_model::ObjectName;
use k8s_openapi::api::networking::v1::Ingress;

use super::profile::Profile;
use super::{Placement, Roster, Served};
use crate::ingress::hosts::Host;

/// Losing it costs a pass or two, and moves no host.
#[derive(Debug, Default)]
pub struct History {
    /// Each with the resource version that it is of.
    profiles: BTreeMap<ObjectName, (String, Arc<Profile>)>,
    judgements: BTreeMap<ObjectName, Judgement>,
    /// [`Profile::shared`] of the last version that each member's ALB accepted.
    accepted: BTreeMap<ObjectName, u64>,
    turns: BTreeMap<u16, Turn>,
    /// What each ALB was last woken for. A pass that builds nothing leaves it outdated, and must not wake it again.
    woken_for: BTreeMap<u16, Option<[u64; 2]>>,
    builds: usize,
}

/// What one ALB's build has made of its members. Those that are in neither set are refused.
#[derive(Debug, Default)]
pub struct Verdicts {
    pub accepted: BTreeSet<ObjectName>,
    /// Refused only for lack of room.
    pub crowded: BTreeSet<ObjectName>,
    /// Refused because a member on another ALB asks for something else.
    pub disputing: BTreeSet<ObjectName>,
    /// How many rules each member has in the model, or keeps in AWS for want of a record.
    pub rules: BTreeMap<ObjectName, usize>,
}

/// What became of one version of a member.
#[derive(Clone, Debug, Default)]
pub(super) struct Judgement {
    digest: String,
    /// The last ALB to judge it, if that refused it for something other than room.
    pub refused_on: Option<u16>,
    pub crowded_on: BTreeSet<u16>,
    pub disputes: bool,
}

#[derive(Debug, Default)]
struct Turn {
    fingerprints: [u64; 2],
    /// The members that it may deploy, each with whether a build has accepted that.
    members: BTreeMap<ObjectName, (Arc<Profile>, bool)>,
    /// Unset until a build has counted them.
    rules: Option<BTreeMap<ObjectName, usize>>,
    is_paused: bool,
    /// Unset until a pass has read its record.
    record: Option<BTreeMap<ObjectName, Arc<Served>>>,
}

impl History {
    /// Frees what an ALB's last pass took on and never built. Call it before the placement for its next pass.
    pub fn begin(&mut self, alb: u16) {
        self.turns.entry(alb).and_modify(|turn| turn.members.retain(|_, (_, is_accepted)| *is_accepted));
    }

    /// Reserves the members of a roster, with their hosts, for the pass that is about to build them.
    pub fn take(&mut self, alb: u16, placement: &Placement) {
        let (earlier, Some(roster)) =
            (self.turns.remove(&alb).unwrap_or_default(), placement.rosters.get(&alb))
        else {
            // Another pass may hold, for now, the hosts that it was woken for.
            self.woken_for.remove(&alb);
            return;
        };
        let members = roster.admitted(alb).map(|(name, seat)| {
            let was_accepted =
                earlier.members.get(name).is_some_and(|(old, is)| *is && old.digest == seat.profile.digest);
            (name.clone(), (seat.profile.clone(), was_accepted))
        });
        let (fingerprints, members) = (roster.fingerprints, members.collect());
        self.turns.insert(alb, Turn { fingerprints, members, is_paused: false, ..earlier });
    }

    /// Notes that an ALB's pass has deployed none of the members that it took on.
    pub fn report_pause(&mut self, alb: u16) {
        self.turns.entry(alb).and_modify(|turn| turn.is_paused = true);
    }

    /// Keeps the last good versions of an ALB's members.
    pub fn remember(&mut self, alb: u16, record: BTreeMap<ObjectName, Arc<Served>>) {
        self.turns.entry(alb).and_modify(|turn| turn.record = Some(record));
    }

    pub fn report(&mut self, alb: u16, verdicts: Verdicts) {
        self.woken_for.remove(&alb);
        let Some(turn) = self.turns.get_mut(&alb) else { return };
        turn.members.retain(|name, (profile, is_accepted)| {
            *is_accepted = verdicts.accepted.contains(name);
            let earlier = self.judgements.remove(name).filter(|one| one.digest == profile.digest);
            if *is_accepted {
                self.accepted.insert(name.clone(), profile.shared());
            } else {
                let mut judgement =
                    Judgement { digest: profile.digest.clone(), ..earlier.unwrap_or_default() };
                judgement.refused_on = (!verdicts.crowded.contains(name)).then_some(alb);
                judgement.crowded_on.extend(judgement.refused_on.is_none().then_some(alb));
                judgement.disputes = verdicts.disputing.contains(name);
                self.judgements.insert(name.clone(), judgement);
            }
            *is_accepted
        });
        turn.rules = Some(verdicts.rules);
    }

    /// The ALBs whose roster is not the one that their last pass had. Ask only while no pass is running: what one
    /// has reserved changes the others' rosters, and they would wake each other for ever.
    pub fn outdated(&self, placement: &Placement) -> BTreeSet<u16> {
        let differs = |number: &&u16| {
            self.turns.get(number).map(|turn| turn.fingerprints)
                != placement.rosters.get(number).map(|it| it.fingerprints)
        };
        self.turns.keys().chain(placement.rosters.keys()).filter(differs).copied().collect()
    }

    /// The outdated ALBs that have not been woken for their roster yet.
    pub fn newly_outdated(&mut self, placement: &Placement) -> BTreeSet<u16> {
        let mut outdated = self.outdated(placement);
        outdated.retain(|number| {
            let now = placement.rosters.get(number).map(|it| it.fingerprints);
            self.woken_for.insert(*number, now) != Some(now)
        });
        outdated
    }

    /// For a caller that builds one ALB at a time: the next to build, until the placement has come to rest. A build
    /// changes little, so the bound is never met.
    pub fn next_due(&mut self, placement: &Placement) -> Option<u16> {
        self.builds += 1;
        let is_built = |number: &u16| self.turns.contains_key(number);
        let next = self.outdated(placement).into_iter().min_by_key(is_built);
        next.filter(|_| self.builds <= 8 * (placement.rosters.len() + 1))
            .inspect(|next| self.take(*next, placement))
    }

    /// The ALBs that must not wait until no pass is running: they have a new member to try, or the group's settings have changed.
    pub fn urgent(&self, placement: &Placement) -> BTreeSet<u16> {
        let has_news = |(number, roster): &(&u16, &Arc<Roster>)| {
            let turn = self.turns.get(number);
            let is_taken = |name| turn.is_some_and(|turn| turn.members.contains_key(name));
            turn.is_some_and(|turn| turn.fingerprints[0] != roster.fingerprints[0])
                || roster.admitted(**number).any(|(name, seat)| seat.is_untried && !is_taken(name))
        };
        placement.rosters.iter().filter(has_news).map(|(number, _)| *number).collect()
    }

    /// Whether some member was refused, or waits. A pass that ends may then change the placement.
    pub fn is_unsettled(&self, placement: &Placement) -> bool {
        !self.judgements.is_empty()
            || !self.outdated(placement).is_empty()
            || placement.rosters.values().any(|it| it.has_waiting())
    }

    pub(super) fn profile(&mut self, name: &ObjectName, ingress: &Ingress) -> Arc<Profile> {
        let Some(version) = &ingress.metadata.resource_version else { return Arc::new(Profile::of(ingress)) };
        match self.profiles.get(name) {
            Some((known, profile)) if known == version => profile.clone(),
            _ => {
                let profile = Arc::new(Profile::of(ingress));
                self.accepted.extend(profile.is_applied.then(|| (name.clone(), profile.shared())));
                self.profiles.insert(name.clone(), (version.clone(), profile.clone()));
                profile
            }
        }
    }

    pub(super) fn keep_only(&mut self, names: &BTreeSet<&ObjectName>) {
        self.profiles.retain(|name, _| names.contains(name));
        self.judgements.retain(|name, _| names.contains(name));
        self.accepted.retain(|name, _| names.contains(name));
    }

    /// Whether its ALB has accepted a version that sets the same for the group.
    pub(super) fn has_accepted(&self, name: &ObjectName, profile: &Profile) -> bool {
        profile.is_applied || self.accepted.get(name) == Some(&profile.shared())
    }

    pub(super) fn has_record(&self, alb: u16) -> bool {
        self.turns.get(&alb).is_some_and(|turn| turn.record.is_some())
    }

    pub(super) fn served(&self, alb: u16, name: &ObjectName, profile: &Profile) -> Option<&Arc<Served>> {
        self.turns.get(&alb)?.record.as_ref()?.get(name).filter(|one| Some(&one.uid) == profile.uid.as_ref())
    }

    pub(super) fn judgement(&self, name: &ObjectName, profile: &Profile) -> Judgement {
        self.judgements.get(name).filter(|one| one.digest == profile.digest).cloned().unwrap_or_default()
    }

    /// The ALBs that have taken a member on, each with whether it has accepted it.
    pub(super) fn takers<'a>(
        &'a self,
        name: &'a ObjectName,
        profile: &'a Profile,
    ) -> impl Iterator<Item = (u16, bool)> {
        self.turns.iter().filter_map(move |(number, turn)| {
            let (_, is_accepted) = turn.members.get(name).filter(|(taken, _)| taken.uid == profile.uid)?;
            Some((*number, *is_accepted))
        })
    }

    /// Whether a pass that has not judged a member may be deploying it, or may have done so before it failed.
    pub(super) fn is_trying(&self, name: &ObjectName, profile: &Profile) -> bool {
        self.takers(name, profile).any(|(alb, is_accepted)| !is_accepted && !self.turns[&alb].is_paused)
    }

    /// Unset until a build of that ALB has counted.
    pub(super) fn rules_on(&self, alb: u16, name: &ObjectName) -> Option<usize> {
        Some(self.turns.get(&alb)?.rules.as_ref()?.get(name).copied().unwrap_or_default())
    }

    pub(super) fn reserved_hosts(&self) -> impl Iterator<Item = (u16, &Host)> {
        let members =
            self.turns.iter().flat_map(|(number, turn)| turn.members.values().map(|(one, _)| (*number, one)));
        members.flat_map(|(number, profile)| profile.hosts.iter().map(move |host| (number, host)))
    }

    pub(super) fn rules_of(&self, name: &ObjectName) -> usize {
        self.turns.keys().filter_map(|alb| self.rules_on(*alb, name)).max().unwrap_or_default()
    }
}
