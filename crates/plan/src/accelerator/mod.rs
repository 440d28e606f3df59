//! The way from a live accelerator to the wanted one, a write at a time. Each step follows from the two alone, so
//! a process that is killed loses nothing.

mod change;
mod listeners;

use albatross_model::accelerator::{Accelerator, AddressType, Endpoint, LiveAccelerator};
use albatross_model::{Settings, Tags, tags};
use itertools::Itertools;

pub use self::change::Change;
use self::listeners::Listeners;

pub enum Goal {
    Serve {
        wanted: Accelerator,
        /// Addresses may be given up.
        consents: bool,
    },
    /// It stays as it is, tagged as retained.
    Retain,
    Delete,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Next {
    Write(Change),
    /// The rest has to wait until AWS has deployed the earlier changes.
    Wait,
    /// All else is done, and this stands in the way of the rest.
    Hold(Hold),
    Done,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hold {
    pub reason: &'static str,
    pub message: &'static str,
}

const LOSES_IPV6: Hold = Hold {
    reason: "ConsentNeeded",
    message: "changing spec.ipAddressType to IPV4 gives up the accelerator's IPv6 addresses for good. To go ahead, \
              annotate it with albatross/allow-replacement=true, or else undo the change",
};

const LACKS_SUCCESSOR: Hold = Hold {
    reason: "EndpointLoadFailed",
    message: "the listeners and groups that the spec no longer has stay, since a group that may take their traffic has \
              no endpoint yet. Correct or remove that group",
};

pub fn next(goal: &Goal, live: Option<&LiveAccelerator>, settings: &Settings) -> Next {
    match (goal, live) {
        (Goal::Serve { wanted, .. }, None) => Next::Write(Change::CreateAccelerator(wanted.clone())),
        (Goal::Serve { wanted, consents }, Some(live)) => serve(wanted, *consents, live, settings),
        (Goal::Retain, Some(live)) if !live.spec.tags.contains_key(tags::RETAINED) => {
            Next::Write(Change::TagResource([(tags::RETAINED.to_owned(), "true".to_owned())].into()))
        }
        (Goal::Delete, Some(live)) => delete(live),
        (Goal::Retain | Goal::Delete, _) => Next::Done,
    }
}

fn serve(wanted: &Accelerator, consents: bool, live: &LiveAccelerator, settings: &Settings) -> Next {
    let is_held = !consents
        && (live.spec.address_type, wanted.address_type) == (AddressType::DualStack, AddressType::Ipv4);
    // A generated name goes with the address type.
    let own = if is_held { &live.spec } else { wanted };
    let is_as_wanted =
        (&own.name, own.address_type, true) == (&live.spec.name, live.spec.address_type, live.is_enabled);
    let update = (!is_as_wanted).then(|| Change::UpdateAccelerator {
        name: own.name.clone(),
        address_type: own.address_type,
        is_enabled: true,
    });
    let (gains_ipv6, loses_ipv6) =
        (own.address_type > live.spec.address_type, own.address_type < live.spec.address_type);
    let has = |one: &Endpoint, all: &Accelerator| all.endpoint_ids().contains(&one.id);
    let mut listeners = wanted.listeners.clone();
    let groups = listeners.iter_mut().flat_map(|one| &mut one.groups);
    // An IPv4 accelerator cannot preserve addresses for a dual-stack NLB, and a dual-stack one takes no IPv4 endpoint.
    let is_late =
        gains_ipv6 && !live.spec.groups().flat_map(|group| &group.endpoints).all(|one| has(one, wanted));
    if is_late {
        let nlbs =
            groups.flat_map(|group| &mut group.endpoints).filter(|one| one.id.contains(":loadbalancer/net/"));
        nlbs.for_each(|one| one.preserves_client_address = false);
    } else if loses_ipv6 {
        groups.for_each(|group| group.endpoints.retain(|one| has(one, &live.spec)));
    }
    let listeners = Listeners::new(&listeners, &live.spec.listeners);
    let (early, late) = if is_late { (None, update) } else { (update, None) };
    let change = match listeners.make() {
        first @ Some(Change::UpdateEndpointGroup { .. }) if loses_ipv6 => first,
        made => early.or(made),
    };
    if let Some(change) = change {
        return Next::Write(change);
    }
    let (retagging, end) = (
        retag(&wanted.tags, &live.spec.tags, settings),
        if is_held { Next::Hold(LOSES_IPV6) } else { Next::Done },
    );
    match listeners.retire() {
        Some((change, _))
            if listeners.lacks_endpoints() && !matches!(change, Change::RemoveEndpoints { .. }) =>
        {
            retagging.map_or(Next::Hold(LACKS_SUCCESSOR), Next::Write)
        }
        Some((_, true)) if !live.is_deployed => retagging.map_or(Next::Wait, Next::Write),
        Some((change, _)) => Next::Write(change),
        None => late.or(retagging).map_or(end, Next::Write),
    }
}

/// Those that go do so first, to make room.
fn retag(wanted: &Tags, live: &Tags, settings: &Settings) -> Option<Change> {
    let is_surplus = |key: &&String| !wanted.contains_key(*key) && !settings.is_foreign_tag(key);
    let surplus: Vec<_> = live.keys().filter(is_surplus).cloned().collect();
    let new: Tags = wanted.clone().into_iter().filter(|(key, value)| live.get(key) != Some(value)).collect();
    (!surplus.is_empty())
        .then_some(Change::UntagResource(surplus))
        .or((!new.is_empty()).then_some(Change::TagResource(new)))
}

fn delete(live: &LiveAccelerator) -> Next {
    let Accelerator { name, address_type, listeners, .. } = &live.spec;
    match listeners.first() {
        _ if live.is_enabled => Next::Write(Change::UpdateAccelerator {
            name: name.clone(),
            address_type: *address_type,
            is_enabled: false,
        }),
        Some(listener) => Next::Write(listeners::delete(listener)),
        None if live.is_deployed => Next::Write(Change::DeleteAccelerator),
        None => Next::Wait,
    }
}

/// Every write that `next` would give, each with the accelerator before it, and the hold at the end if any.
pub fn forecast(
    goal: &Goal,
    mut live: Option<LiveAccelerator>,
    settings: &Settings,
) -> (Vec<(Change, Option<LiveAccelerator>)>, Option<Hold>) {
    let mut changes = Vec::new();
    loop {
        match next(goal, live.as_ref(), settings) {
            Next::Write(change) => {
                let after = change.apply(live.clone(), &format!("new-{}", changes.len()));
                changes.push((change, std::mem::replace(&mut live, after)));
            }
            Next::Wait => live.iter_mut().for_each(|live| live.is_deployed = true),
            Next::Hold(why) => return (changes, Some(why)),
            Next::Done => return (changes, None),
        }
    }
}
