//! Keeping each served host on its ALB, and moving it to another with consent.
//!
//! A member that moves holds the finalizers of both ALBs, and the later one is where it goes. Once one member of a
//! unit shows the new address, DNS may have followed, and the move is never called off. Until then it needs consent.

use std::collections::BTreeSet;
use std::sync::Arc;

use albatross_model::facts::Needs;
use itertools::Itertools;

use super::Placer;
use super::demand::Load;
use super::entry::{Entry, units};
use super::newcomers::spanning;
use super::packing::Fill;
use crate::Fault;
use crate::controls::ALLOW_REPLACEMENT;
use crate::ingress::hosts::Host;
use crate::ingress::sharing::ClassControls;

/// How many Ingresses a message names.
const NAMED: usize = 5;

impl Placer<'_> {
    /// Gives each host to the ALB that has it live, or else to the first member that asks for it.
    pub fn claim_hosts(&mut self) {
        let gone = self.complete_moves();
        let live = self.live_hosts.iter().flat_map(|(alb, all)| all.iter().map(|one| (*alb, &one.host)));
        for (alb, host) in live.chain(self.history.reserved_hosts()) {
            if !gone.contains(&(alb, host.clone())) {
                self.claims.insert(host, alb);
            }
        }
        let seated = self.entries.iter().positions(|one| one.seat.is_some());
        for index in seated.sorted_by_key(|index| !self.entries[*index].profile.is_applied) {
            let entry = &mut self.entries[index];
            let Some(seat) = entry.seat else { continue };
            let origin = entry.origin.filter(|_| entry.company.is_none());
            for host in entry.profile.hosts.iter().filter(|host| !self.claims.has(host, &seat)) {
                let others = self
                    .claims
                    .overlapping(host)
                    .into_iter()
                    .filter(|(_, alb)| **alb != seat && Some(**alb) != origin);
                entry.conflicts.extend(others.map(|(host, alb)| (*alb, host.clone())));
            }
            if entry.conflicts.is_empty() && !entry.was_turned_down_for(seat) {
                entry.profile.hosts.iter().for_each(|host| self.claims.insert(host, seat));
            }
        }
    }

    /// Finds the moves that have changed an address. Returns the hosts that their old ALBs serve only for DNS's sake.
    fn complete_moves(&mut self) -> BTreeSet<(u16, Host)> {
        let mut gone = BTreeSet::new();
        let movers = self.entries.iter().positions(Entry::is_moving);
        for ((origin, seat), movers) in
            movers.into_group_map_by(|index| (self.entries[*index].origin, self.entries[*index].seat))
        {
            let Some(origin) = origin else { continue };
            let hosts = |index: usize| {
                &self.entries[index].profile.hosts | &self.served_hosts(&self.entries[index], origin)
            };
            for unit in units(movers.into_iter().map(|index| (index, hosts(index)))) {
                if unit.iter().any(|index| self.entries[*index].shows == seat) {
                    gone.extend(
                        unit.iter()
                            .flat_map(|index| self.entries[*index].profile.hosts.clone())
                            .map(|host| (origin, host)),
                    );
                    self.join(&unit);
                }
            }
        }
        gone
    }

    fn join(&mut self, unit: &[usize]) {
        let company: Arc<[_]> = unit.iter().map(|index| self.entries[*index].name.clone()).collect();
        unit.iter().for_each(|index| self.entries[*index].company = Some(company.clone()));
    }

    /// The hosts of the live rules that may be an entry's, whatever it asks for now.
    pub fn served_hosts(&self, entry: &Entry, alb: u16) -> BTreeSet<Host> {
        let prefix = format!("{}-", entry.name);
        // The target groups of `web-api` begin as those of `web` do.
        let is_anothers = |id: &str| {
            let longer = self.entries.iter().filter(|other| {
                other.name.name.len() > entry.name.name.len() && other.name.name.starts_with(&entry.name.name)
            });
            longer
                .filter(|other| other.origin == Some(alb))
                .any(|other| id.starts_with(&format!("{}-", other.name)))
        };
        let all = self.live_hosts.get(&alb).into_iter().flatten();
        let its = all.filter(|one| {
            one.target_group.as_ref().map_or(entry.profile.hosts.contains(&one.host), |id| {
                id.starts_with(&prefix) && !is_anothers(id)
            })
        });
        its.map(|one| one.host.clone()).collect()
    }

    /// Goes on with the moves that have begun, starts those that are needed and have consent, and refuses each
    /// version that would put a host on two ALBs.
    pub fn move_hosts(&mut self) -> Result<(), Needs> {
        let mut at_home = Vec::new();
        for (index, entry) in self.entries.iter().enumerate() {
            // A newcomer that is too much for the ALB of its host can only come if the host moves.
            let tie = || self.ties(&[index]).into_keys().exactly_one().ok();
            let home = entry.origin.or_else(|| (!entry.judgement.crowded_on.is_empty()).then(tie)?);
            let is_staying = entry.company.is_none() && entry.ingress.metadata.deletion_timestamp.is_none();
            at_home.extend(home.filter(|_| is_staying).map(|home| (home, index)));
        }
        let mut all = Vec::new();
        for (home, indices) in at_home.into_iter().into_group_map().into_iter().sorted() {
            let is_due = |index: &usize| self.entries[*index].is_moving() || self.has_outgrown(*index, home);
            if indices.iter().any(is_due) {
                let hosts = |index: usize| match self.is_refused_on(index, home) {
                    true => self.served_hosts(&self.entries[index], home),
                    false => self.entries[index].profile.hosts.clone(),
                };
                let due = units(indices.iter().map(|index| (*index, hosts(*index)))).into_iter();
                all.extend(due.filter(|unit| unit.iter().any(is_due)).map(|unit| (home, unit)));
            }
        }
        all.sort_by_key(|(_, unit)| !unit.iter().any(|index| self.entries[*index].is_moving()));
        for (home, unit) in all {
            self.weigh_albs()?;
            self.move_unit(home, &unit)?;
        }
        let has_terms = self.sharing.has_host_ownership || self.sharing.rule_limit.is_some();
        for entry in self.entries.iter_mut().filter(|one| one.held.is_none()) {
            let place = || entry.object().at("spec.rules");
            // Its rights are in the record of its old ALB.
            let is_unread = entry.origin.is_some_and(|origin| !self.history.has_record(origin));
            let wait =
                (has_terms && is_unread && entry.is_moving() && entry.shows != entry.seat).then(|| {
                    place().warning(Fault::new(
                        "its move waits for a check of its old ALB",
                        "nothing needs doing",
                    ))
                });
            entry.held = conflict(entry).map(|fault| place().refusal(fault)).or(wait);
        }
        Ok(())
    }

    /// A version that was turned down claims no host, but reserves its hosts while a pass tries it again. So it gives way
    /// to what other ALBs have just been given. Otherwise two passes could send a newcomer to each other for ever.
    pub fn hold_back_retries(&mut self) {
        for mover in self.entries.iter().filter(|one| one.company.is_some() && one.held.is_none()) {
            let Some(seat) = mover.seat.filter(|seat| !mover.was_turned_down_for(*seat)) else { continue };
            mover.profile.hosts.iter().for_each(|host| self.claims.insert(host, seat));
        }
        for entry in self.entries.iter_mut().filter(|one| one.held.is_none() && one.company.is_none()) {
            let Some(seat) = entry.seat.filter(|seat| entry.was_turned_down_for(*seat)) else { continue };
            let added = entry.profile.hosts.iter().filter(|host| !self.claims.has(host, &seat));
            let claims = added.flat_map(|host| self.claims.overlapping(host));
            let of_others = claims.filter(|(_, alb)| !entry.albs().contains(alb));
            entry.conflicts = of_others.map(|(host, alb)| (*alb, host.clone())).collect();
            entry.held = conflict(entry).map(|fault| entry.object().at("spec.rules").refusal(fault));
        }
    }

    fn is_refused_on(&self, index: usize, alb: u16) -> bool {
        let entry = &self.entries[index];
        !entry.is_member || entry.judgement.refused_on == Some(alb) || entry.conflicts.len() > 1
    }

    fn has_outgrown(&self, index: usize, home: u16) -> bool {
        let entry = &self.entries[index];
        let needs_another = entry.judgement.crowded_on.contains(&home) || entry.conflicts.len() == 1;
        needs_another && !entry.is_in_flight && !self.is_refused_on(index, home)
    }

    fn move_unit(&mut self, home: u16, unit: &[usize]) -> Result<(), Needs> {
        let served = unit.iter().copied().filter(|index| self.entries[*index].origin.is_some()).collect_vec();
        let begun = served
            .iter()
            .map(|index| &self.entries[*index])
            .find(|one| one.is_moving())
            .and_then(|one| one.seat);
        let has_all = served.iter().all(|index| self.entries[*index].seat == begun);
        let destination = match begun {
            Some(alb) if has_all => self.check_consent(home, unit).map(|()| alb),
            Some(alb) => {
                self.check_members(home, unit).and_then(|()| self.check_consent(home, unit)).map(|()| alb)
            }
            None => {
                self.destination(home, unit)?.and_then(|alb| self.check_consent(home, unit).map(|()| alb))
            }
        };
        match destination {
            Ok(alb) if !served.is_empty() => {
                let new =
                    unit.iter().copied().filter(|index| self.entries[*index].seat != Some(alb)).collect_vec();
                self.seat(&served, alb, &self.demand(&new)?);
                self.join(&served);
                for index in unit {
                    let entry = &mut self.entries[*index];
                    entry.conflicts.remove(&alb);
                    entry.way_out = Some(format!(
                        "use fewer, as ALB {alb} of the group, to which it is moving, has no room either"
                    ));
                    entry.profile.hosts.iter().for_each(|host| self.moving.insert(host, ()));
                }
            }
            Ok(_) => {}
            Err(way_out) => {
                served.iter().for_each(|index| {
                    self.entries[*index].seat = self.entries[*index].is_member.then_some(home)
                });
                unit.iter().for_each(|index| self.entries[*index].way_out = Some(way_out.clone()));
            }
        }
        Ok(())
    }

    /// The ALB that a unit could move to, or else what to do about that.
    fn destination(&self, home: u16, unit: &[usize]) -> Result<Result<u16, String>, Needs> {
        if let Err(way_out) = self.check_members(home, unit) {
            return Ok(Err(way_out));
        }
        let entries = || unit.iter().map(|index| &self.entries[*index]);
        let demand = self.demand(unit)?;
        if !self.fits(&Load::default(), &demand, Fill::AsFarAsKnown) {
            let hosts = entries().flat_map(|one| one.profile.hosts.iter().map(move |host| (one, host)));
            return Ok(Err(
                match hosts.clone().find(|(_, host)| !host.is_exact()).filter(|_| unit.len() > 1) {
                    Some((one, host)) => format!(
                        "narrow the rule of {} for {host}, which keeps {} Ingresses on one ALB",
                        one.object(),
                        unit.len()
                    ),
                    None => {
                        "spread the paths over more hosts, with an Ingress for each, since a host has one ALB"
                            .to_owned()
                    }
                },
            ));
        }
        if entries().flat_map(|one| &one.profile.hosts).any(|host| !self.moving.overlapping(host).is_empty())
        {
            return Ok(Err("wait until the move of one of its hosts has ended".to_owned()));
        }
        let refusing: BTreeSet<_> = entries().flat_map(|one| &one.judgement.crowded_on).copied().collect();
        Ok(match entries().flat_map(|one| one.conflicts.keys()).unique().collect_vec()[..] {
            [] => self.find_room(&demand, &refusing, Some(home)).ok_or_else(|| {
                format!("{}, so that its hosts can move to another ALB", self.way_to_more_albs())
            }),
            [alb] if self.fits_on(*alb, &demand, Fill::AsFarAsKnown) => Ok(*alb),
            [alb] => Err(format!("make room on ALB {alb}, so that its hosts can move there")),
            _ => Err("undo the edits that tie its hosts to several other ALBs".to_owned()),
        })
    }

    /// A refused member has no last good version on another ALB, so its paths would be lost.
    fn check_members(&self, home: u16, unit: &[usize]) -> Result<(), String> {
        match unit.iter().find(|index| self.is_refused_on(**index, home)) {
            Some(index) => Err(format!(
                "have {} applied or deleted, so that the hosts which it shares can move to another ALB",
                self.entries[*index].object()
            )),
            None => Ok(()),
        }
    }

    /// Each namespace must consent for what it has live.
    fn check_consent(&self, home: u16, unit: &[usize]) -> Result<(), String> {
        let entries = || unit.iter().map(|index| &self.entries[*index]);
        let consents = |one: &Entry| {
            self.group.settings.allow_replacement
                || one.profile.consents
                || ClassControls::of(&one.ingress, self.group.objects).consents
        };
        let consenting: BTreeSet<_> =
            entries().filter(|one| consents(one)).map(|one| &one.name.namespace).collect();
        let is_live = |one: &&Entry| {
            one.origin.is_some() && (one.shows.is_some() || !self.served_hosts(one, home).is_empty())
        };
        let missing = entries()
            .filter(is_live)
            .map(|one| &one.name)
            .filter(|name| !consenting.contains(&name.namespace));
        let missing = missing.unique_by(|name| &name.namespace).sorted().collect_vec();
        if missing.is_empty() {
            return Ok(());
        }
        let more = if missing.len() > NAMED { " and one in each other namespace of those hosts" } else { "" };
        Err(format!(
            "to move its hosts to another ALB of the group, set {}: \"true\" on Ingress {}{more}",
            ALLOW_REPLACEMENT.as_str(),
            missing.iter().take(NAMED).join(", ")
        ))
    }
}

fn conflict(entry: &Entry) -> Option<Fault> {
    match entry.conflicts.iter().collect_vec()[..] {
        [] => None,
        [(alb, host)] => {
            let way_out = entry.way_out.as_ref().filter(|_| entry.company.is_none());
            Some(Fault::new(
                format!(
                    "it could take requests for {host}, which ALB {alb} of its group serves, and a host has one ALB"
                ),
                format!(
                    "give that host an Ingress of its own{}",
                    way_out.map(|it| format!("; or {it}")).unwrap_or_default()
                ),
            ))
        }
        [(alb, host), (other_alb, other), ..] => Some(spanning((*alb, host), (*other_alb, other))),
    }
}
