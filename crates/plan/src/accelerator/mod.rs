//! The way from a live accelerator to the wanted one, a write at a time. Each step follows from the two alone, so
//! a process that is killed loses nothing.

mod change;
mod listeners;

use albatross_model::accelerator::{Accelerator, AddressType, LiveAccelerator};
use albatross_model::{Settings, Tags, tags};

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
    /// All else is done, and the change that this describes needs consent.
    Hold(&'static str),
    Done,
}

const LOSES_IPV6: &str = "changing spec.ipAddressType to IPV4 gives up the accelerator's IPv6 addresses for good. To go \
                          ahead, annotate it with albatross/allow-replacement=true, or else undo the change";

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
    // IPv6 comes only once every endpoint has it.
    let (early, late) =
        if own.address_type > live.spec.address_type { (None, update) } else { (update, None) };

    let listeners = Listeners::new(&wanted.listeners, &live.spec.listeners);
    if let Some(change) = early.or_else(|| listeners.make()) {
        return Next::Write(change);
    }
    let retagging = retag(&wanted.tags, &live.spec.tags, settings);
    match listeners.retire() {
        Some((_, true)) if !live.is_deployed => retagging.map_or(Next::Wait, Next::Write),
        Some((change, _)) => Next::Write(change),
        None => {
            late.or(retagging).map_or(if is_held { Next::Hold(LOSES_IPV6) } else { Next::Done }, Next::Write)
        }
    }
}

/// Those that go do so first, to make room.
fn retag(wanted: &Tags, live: &Tags, settings: &Settings) -> Option<Change> {
    let is_surplus = |key: &&String| {
        !wanted.contains_key(*key)
            && !key.starts_with("aws:")
            && !settings.external_managed_tags.contains(*key)
    };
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
) -> (Vec<(Change, Option<LiveAccelerator>)>, Option<&'static str>) {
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
