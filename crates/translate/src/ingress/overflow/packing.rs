//! Finding an ALB that has room.

use std::collections::{BTreeMap, BTreeSet};

use albatross_model::facts::{Needs, Query};
use albatross_model::{Limit, Quota};

use super::Placer;
use super::demand::{Demand, Load};
use crate::ingress::sharing::{MAX_LOAD_BALANCERS, OVERFLOW};

/// How full an ALB may get.
#[derive(Clone, Copy)]
pub(super) enum Fill {
    LeavingHeadroom,
    Full,
    /// A quota that is only assumed may have been raised, and AWS will say if it was not.
    AsFarAsKnown,
}

impl Placer<'_> {
    pub fn demand(&self, unit: &[usize]) -> Result<Demand, Needs> {
        let mut all = Demand::default();
        for index in unit {
            all.add(&Demand::of(
                &self.entries[*index].as_member(),
                self.group,
                self.facts,
                self.has_ssl_redirect,
            )?);
        }
        Ok(all)
    }

    /// Call it before any member's seat is changed.
    pub fn weigh_albs(&mut self) -> Result<(), Needs> {
        if self.loads.is_some() {
            return Ok(());
        }
        self.facts.limit(Quota::Rules).ok_or_else(|| Needs::from([Query::Quotas]))?;
        let mut loads = BTreeMap::<u16, Load>::new();
        for (index, entry) in self.entries.iter().enumerate() {
            let Some(seat) = entry.seat.filter(|seat| !entry.is_refused() || entry.holds.contains(seat))
            else {
                continue;
            };
            let load = loads.entry(seat).or_default();
            // A version that is refused must not take the room of others.
            if !entry.was_turned_down_for(seat) && entry.conflicts.is_empty() {
                load.add(&self.demand(&[index])?);
            }
        }
        for (number, live) in self.group.live.iter().filter(|(_, live)| !live.is_empty()) {
            loads.entry(*number).or_default().raise_to(live);
        }
        self.loads = Some(loads);
        Ok(())
    }

    pub fn fits(&self, load: &Load, demand: &Demand, fill: Fill) -> bool {
        load.has_room(demand, |quota| match (self.facts.limit(quota), fill) {
            (None, _) | (Some(Limit::Assumed(_)), Fill::AsFarAsKnown) => usize::MAX,
            (Some(limit), Fill::LeavingHeadroom) => Quota::less_headroom(limit.value()),
            (Some(limit), _) => limit.value(),
        })
    }

    pub fn fits_on(&self, alb: u16, demand: &Demand, fill: Fill) -> bool {
        self.loads.iter().filter_map(|loads| loads.get(&alb)).all(|load| self.fits(load, demand, fill))
    }

    /// The first ALB that keeps its headroom, or else a new one. Only once there may be no more is the headroom used.
    /// The ALBs that have refused the demand for room come last, and `origin` is never taken.
    pub fn find_room(&self, demand: &Demand, refusing: &BTreeSet<u16>, origin: Option<u16>) -> Option<u16> {
        let loads = self.loads.as_ref()?;
        let first = |fill, is_refusing| {
            let mut albs = loads
                .iter()
                .filter(|(number, _)| Some(**number) != origin && refusing.contains(number) == is_refusing);
            albs.find(|(_, load)| self.fits(load, demand, fill)).map(|(number, _)| *number)
        };
        let most = self.sharing.most_albs.unwrap_or(1);
        let new = || {
            let mut free = (1..=most).filter(|number| !loads.contains_key(number) && Some(*number) != origin);
            free.next().filter(|_| loads.len() < most.into())
        };
        (first(Fill::LeavingHeadroom, false).or_else(new))
            .or_else(|| first(Fill::Full, false))
            .or_else(|| first(Fill::AsFarAsKnown, false))
            .or_else(|| first(Fill::AsFarAsKnown, true))
    }

    pub fn seat(&mut self, unit: &[usize], alb: u16, demand: &Demand) {
        self.loads.get_or_insert_default().entry(alb).or_default().add(demand);
        unit.iter().for_each(|index| self.entries[*index].seat = Some(alb));
    }

    /// What an administrator can do when no ALB has room.
    pub fn way_to_more_albs(&self) -> String {
        match self.sharing.most_albs {
            Some(most) => format!("have the class's {} raised from {most}", MAX_LOAD_BALANCERS.as_str()),
            None => format!("have {} set on the class", OVERFLOW.as_str()),
        }
    }
}
