//! The objects that were read ahead of a long list. Its pages show them as they were when it began, and its watch
//! replays what followed, so both must be kept from putting older versions in their place. No I/O.

use std::collections::HashMap;

use crate::Key;

/// Resource versions of one kind are numbers that grow. One that is not counts as unknown.
fn number(version: &str) -> Option<u64> {
    version.parse().ok()
}

#[derive(Default)]
pub(super) struct Ahead {
    /// The version of the list, once its first page has come.
    listing: Option<u64>,
    has_listed: bool,
    versions: HashMap<Key, u64>,
}

impl Ahead {
    pub fn begin_list(&mut self, version: &str) {
        self.listing = number(version);
    }

    /// Returns the objects that the list may lack only because it is older than they are.
    pub fn end_list(&mut self) -> impl Iterator<Item = &Key> {
        self.has_listed = true;
        self.versions.retain(|_, version| Some(*version) > self.listing);
        self.versions.keys()
    }

    /// Whether a read at this version is at least as new as all that the list has given.
    pub fn is_in_time(&self, version: &str) -> bool {
        !self.has_listed && self.listing.zip(number(version)).is_some_and(|(listing, read)| read >= listing)
    }

    /// Whether to store an object that was read ahead.
    pub fn admit(&mut self, key: &Key, version: &str) -> bool {
        let newer = number(version).filter(|new| self.versions.get(key).is_none_or(|known| known < new));
        self.versions.extend(newer.map(|new| (key.clone(), new)));
        newer.is_some()
    }

    /// Whether to ignore what the list or the watch says of an object.
    pub fn outdates(&mut self, key: &Key, version: &str) -> bool {
        let is_older = self.versions.get(key).zip(number(version)).is_some_and(|(known, new)| new < *known);
        // During the list, a slow read ahead may still bring an older version.
        if !is_older && self.has_listed {
            self.versions.remove(key);
        }
        is_older
    }
}
