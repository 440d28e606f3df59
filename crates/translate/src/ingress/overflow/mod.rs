//! Placing a group's Ingresses on as many ALBs as they need.
//!
//! A host has one ALB, and keeps it. Where an Ingress is shows in its finalizer and its address, and which hosts an
//! ALB serves shows in its live rules, so a placement needs nothing that could be lost. What an ALB's last pass has
//! taken on and refused is its [`History`]. That keeps passes which run side by side from taking the same host.
//!
//! ```text
//! entries ─► claims on hosts ─► moves of served hosts ─► newcomers ─► a roster for each ALB
//! ```

mod demand;
mod entry;
mod history;
mod moves;
mod newcomers;
mod packing;
mod profile;
mod roster;
mod served;
mod siblings;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use albatross_api::TargetType;
use albatross_model::facts::Needs;
use albatross_model::{Facts, ObjectName, Observed, Settings, StackId};

use self::demand::Load;
pub use self::demand::asked_of_an_alb;
use self::entry::{Entry, LiveHost};
pub use self::history::{History, Verdicts};
pub use self::roster::{Roster, Seat};
pub use self::served::Served;
pub(super) use self::siblings::Standing;
use super::hosts::HostIndex;
use super::sharing::Sharing;
use super::{Class, Membership, classify};
use crate::Objects;

/// What a group is placed from.
#[derive(Clone, Copy)]
pub struct Group<'a> {
    pub name: &'a str,
    pub settings: &'a Settings,
    pub objects: &'a dyn Objects,
    /// What is in AWS, by the ALB's number.
    pub live: &'a BTreeMap<u16, Observed>,
    /// How many targets a Service has.
    pub targets: &'a (dyn Fn(&ObjectName, TargetType) -> usize + Sync),
}

/// The rosters of a group, by the ALB's number.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    pub rosters: BTreeMap<u16, Arc<Roster>>,
    /// The group has overflow, or a further ALB from when it had. Otherwise it is like any other, and needs no roster.
    pub is_needed: bool,
}

/// The names of the groups that need a placement, going by the cluster alone.
pub fn groups(objects: &dyn Objects, settings: &Settings) -> BTreeSet<String> {
    let ingresses = objects.ingresses();
    let held = ingresses.iter().flat_map(|one| StackId::held_by(&one.metadata));
    let further = held.filter(|stack| matches!(stack, StackId::Overflow(..)));
    further
        .chain(with_overflow(objects, settings, None))
        .filter_map(|stack| Some(stack.group()?.0.to_owned()))
        .collect()
}

/// Whether a group has overflow.
pub fn is_on(group: &str, objects: &dyn Objects, settings: &Settings) -> bool {
    !with_overflow(objects, settings, Some(group)).is_empty()
}

fn with_overflow(objects: &dyn Objects, settings: &Settings, only: Option<&str>) -> Vec<StackId> {
    let mut members = BTreeMap::<_, Vec<_>>::new();
    let candidates = || only.map_or_else(|| objects.ingresses(), |group| objects.ingresses_around(group));
    for ingress in Sharing::may_overflow(objects).then(candidates).into_iter().flatten() {
        if let Class::Ours(Membership { stack, .. }) = classify(&ingress, objects, settings)
            && only.is_none_or(|group| stack.number_in(group).is_some())
        {
            members.entry(stack).or_default().push(ingress);
        }
    }
    members
        .retain(|stack, all| Sharing::of(stack, objects, all.iter().map(|one| &**one)).most_albs.is_some());
    members.into_keys().collect()
}

/// Places every member. It changes only what `history` keeps to save work.
pub fn place(group: Group, facts: &Facts, history: &mut History) -> Result<Placement, Needs> {
    let mut entries = Entry::all(group, history);
    let members = entries.iter().filter(|one| one.is_member).map(|one| &*one.ingress);
    let sharing = Sharing::of(&StackId::of_group(group.name, 1), group.objects, members);
    let is_further = |number: &u16| *number > 1;
    let is_needed = sharing.most_albs.is_some()
        || group.live.iter().any(|(number, live)| is_further(number) && !live.is_empty())
        || entries.iter().flat_map(|one| &one.holds).any(is_further);
    if !is_needed {
        return Ok(Placement::default());
    }
    entries.iter_mut().for_each(|one| one.locate(group, sharing.most_albs.unwrap_or(1), history));
    let mut placer = Placer {
        live_hosts: group
            .live
            .iter()
            .map(|(number, live)| (*number, LiveHost::all(group.name, *number, live)))
            .collect(),
        has_ssl_redirect: entries
            .iter()
            .any(|one| !one.is_refused() && one.as_member().asks_for_ssl_redirect()),
        claims: HostIndex::default(),
        moving: HostIndex::default(),
        loads: None,
        group,
        facts,
        history,
        sharing,
        entries,
    };
    placer.claim_hosts();
    placer.move_hosts()?;
    placer.seat_newcomers()?;
    placer.hold_back_retries();
    Ok(Placement { rosters: placer.rosters(), is_needed })
}

struct Placer<'a> {
    group: Group<'a>,
    facts: &'a Facts,
    history: &'a History,
    sharing: Sharing,
    /// Oldest first.
    entries: Vec<Entry>,
    live_hosts: BTreeMap<u16, Vec<LiveHost>>,
    has_ssl_redirect: bool,
    /// The ALBs that have each host, or are about to.
    claims: HostIndex<u16>,
    /// The hosts of the moves that have changed no address yet.
    moving: HostIndex<()>,
    /// Those of the ALBs that exist or are about to. They are worked out only if something needs room.
    loads: Option<BTreeMap<u16, Load>>,
}
