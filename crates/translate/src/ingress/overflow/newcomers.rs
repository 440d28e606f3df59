//! Seating the members that no ALB has yet.

use std::collections::{BTreeMap, BTreeSet};

use albatross_model::facts::Needs;
use itertools::Itertools;

use super::Placer;
use super::demand::Load;
use super::entry::units;
use super::packing::Fill;
use crate::Fault;
use crate::ingress::hosts::{Host, HostIndex};

impl Placer<'_> {
    /// Those that have been refused come last and bind nobody, so that they take no room and no host from the others.
    pub fn seat_newcomers(&mut self) -> Result<(), Needs> {
        let newcomers =
            self.entries.iter().positions(|one| one.is_member && one.seat.is_none()).collect_vec();
        if newcomers.is_empty() {
            return Ok(());
        }
        self.weigh_albs()?;
        let newcomers = newcomers.into_iter().filter(|index| !self.wait_for_move(*index)).collect_vec();
        let (untried, refused): (Vec<_>, Vec<_>) =
            newcomers.into_iter().partition(|index| self.entries[*index].is_untried());
        for unit in units(untried.into_iter().map(|index| (index, self.entries[index].profile.hosts.clone())))
        {
            let is_whole = match self.ties(&unit).len() {
                0 => self.fits(&Load::default(), &self.demand(&unit)?, Fill::Full),
                ties => ties == 1,
            };
            for part in unit.chunks(if is_whole { unit.len() } else { 1 }) {
                if let Some(alb) = self.seat_unit(part, None)? {
                    part.iter()
                        .flat_map(|index| &self.entries[*index].profile.hosts)
                        .for_each(|host| self.claims.insert(host, alb));
                }
            }
        }
        let (mut wishes, mut new_there) = (HostIndex::<u16>::default(), Vec::new());
        for index in refused {
            let profile = self.entries[index].profile.clone();
            let beside =
                profile.hosts.iter().find_map(|host| wishes.overlapping(host).first().map(|(_, alb)| **alb));
            if let Some(alb) = self.seat_unit(&[index], beside)? {
                profile.hosts.iter().for_each(|host| wishes.insert(host, alb));
                new_there.extend((!self.entries[index].was_turned_down_for(alb)).then_some((profile, alb)));
            }
        }
        for (profile, alb) in new_there {
            profile.hosts.iter().for_each(|host| self.claims.insert(host, alb));
        }
        Ok(())
    }

    /// The ALBs that have a host of these entries, each with one such host.
    pub fn ties(&self, unit: &[usize]) -> BTreeMap<u16, Host> {
        let hosts: BTreeSet<_> = unit.iter().flat_map(|index| &self.entries[*index].profile.hosts).collect();
        let claims = hosts.into_iter().flat_map(|host| self.claims.overlapping(host));
        claims.map(|(host, alb)| (*alb, host.clone())).collect()
    }

    /// Its address would lead to an ALB that has only a part of the host.
    fn wait_for_move(&mut self, index: usize) -> bool {
        let entry = &self.entries[index];
        let Some(host) = entry.profile.hosts.iter().find(|host| !self.moving.overlapping(host).is_empty())
        else {
            return false;
        };
        let fault = Fault::new(
            format!("the rules for {host} are moving to another ALB of the group"),
            "it is applied when that ALB serves them",
        );
        let (problem, alb) =
            (entry.object().at("spec.rules").warning(fault), self.ties(&[index]).into_keys().next());
        (self.entries[index].held, self.entries[index].seat) = (Some(problem), Some(alb.unwrap_or(1)));
        true
    }

    /// Returns the ALB, unless they are refused. `beside` is taken if it has room.
    fn seat_unit(&mut self, unit: &[usize], beside: Option<u16>) -> Result<Option<u16>, Needs> {
        let (ties, demand) = (self.ties(unit), self.demand(unit)?);
        let refusing = unit
            .iter()
            .flat_map(|index| &self.entries[*index].judgement.crowded_on)
            .copied()
            .collect::<BTreeSet<_>>();
        let (alb, fault) = match ties.iter().collect_vec()[..] {
            [] => {
                let beside =
                    beside.filter(|alb| !refusing.contains(alb) && self.fits_on(*alb, &demand, Fill::Full));
                match beside.or_else(|| self.find_room(&demand, &refusing, None)) {
                    Some(alb) => (alb, None),
                    None => {
                        let last =
                            self.loads.iter().flat_map(BTreeMap::keys).next_back().copied().unwrap_or(1);
                        let fix = format!("{}, or use another group", self.way_to_more_albs());
                        (
                            last,
                            Some(Fault::new(
                                "no ALB of its group has room for it, and there may be no more",
                                fix,
                            )),
                        )
                    }
                }
            }
            [(alb, _)] => (*alb, None),
            [(alb, host), (other_alb, other), ..] => {
                (*alb, Some(spanning((*alb, host), (*other_alb, other))))
            }
        };
        let Some(fault) = fault else {
            self.seat(unit, alb, &demand);
            return Ok(Some(alb));
        };
        for index in unit {
            let entry = &mut self.entries[*index];
            (entry.seat, entry.held) =
                (Some(alb), Some(entry.object().at("spec.rules").refusal(fault.clone())));
        }
        Ok(None)
    }
}

pub(super) fn spanning((alb, host): (u16, &Host), (other_alb, other): (u16, &Host)) -> Fault {
    Fault::new(
        format!(
            "it could take requests for {host}, on ALB {alb} of its group, and for {other}, on ALB {other_alb}, and an \
             Ingress has one ALB"
        ),
        "give each host an Ingress of its own, and name a host in every rule",
    )
}
