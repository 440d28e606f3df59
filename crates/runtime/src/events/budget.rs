//! How many events one object may get. No I/O.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

/// The span over which an object's events are counted.
pub const EVENT_WINDOW: Duration = Duration::from_secs(5 * 60);
/// Longer than the time between two repeats of a standing warning.
const TROUBLE_SPAN: Duration = Duration::from_secs(60 * 60);
const MOST_EVENTS: usize = 10;
/// Repeats are sent only while the window holds fewer than this, which leaves the rest to news.
const MOST_WITH_REPEATS: usize = 3;
/// What an edit is owed even from a spent budget: enough for its verdict.
const FOR_AN_EDIT: usize = 5;

/// What became of an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    Sent,
    /// Not sent, because the object has just been told the same.
    Known,
    /// Not sent. There will be room within [`EVENT_WINDOW`].
    Withheld,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Weight {
    Ordinary,
    /// Never withheld.
    Urgent,
    /// Always sent, and starts the count again.
    AllClear,
}

struct Sent {
    at: Instant,
    version: u64,
    text: u64,
}

#[derive(Default)]
struct Budget {
    /// Oldest first.
    recent: VecDeque<Sent>,
    /// When it last had an event, unless that was an all-clear.
    troubled_at: Option<Instant>,
}

impl Budget {
    fn judge(&self, version: u64, text: u64, weight: Weight) -> Admission {
        let since_edit = || self.recent.iter().rev().take_while(|sent| sent.version == version);
        let last = self.recent.back().filter(|_| weight != Weight::Urgent);
        let is_repeat = since_edit().chain(last).any(|sent| sent.text == text);
        match self.recent.len() {
            count if is_repeat && count >= MOST_WITH_REPEATS => Admission::Known,
            count if count < MOST_EVENTS => Admission::Sent,
            _ if weight == Weight::Urgent || since_edit().count() < FOR_AN_EDIT => Admission::Sent,
            _ => Admission::Withheld,
        }
    }

    fn forget_old(&mut self, now: Instant) {
        self.recent.retain(|sent| now.duration_since(sent.at) <= EVENT_WINDOW);
    }
}

/// By the object's UID.
#[derive(Default)]
pub(super) struct Budgets {
    all: HashMap<String, Budget>,
    swept_at: Option<Instant>,
}

impl Budgets {
    /// `version` and `text` are digests of the object and of the event.
    pub fn admit(&mut self, uid: &str, version: u64, text: u64, weight: Weight, now: Instant) -> Admission {
        self.sweep(now);
        if weight == Weight::AllClear {
            self.all.remove(uid);
        }
        let budget = self.all.entry(uid.to_owned()).or_default();
        budget.forget_old(now);
        budget.troubled_at = (weight != Weight::AllClear).then_some(now);
        let admission = budget.judge(version, text, weight);
        if admission == Admission::Sent {
            budget.recent.push_back(Sent { at: now, version, text });
        }
        admission
    }

    /// Whether the object has lately had an event that no all-clear has followed.
    pub fn awaits_all_clear(&self, uid: &str) -> bool {
        self.all.get(uid).is_some_and(|budget| budget.troubled_at.is_some())
    }

    fn sweep(&mut self, now: Instant) {
        if self.swept_at.is_none_or(|at| now.duration_since(at) > EVENT_WINDOW) {
            self.swept_at = Some(now);
            self.all.retain(|_, budget| {
                budget.forget_old(now);
                !budget.recent.is_empty()
                    || budget.troubled_at.is_some_and(|at| now.duration_since(at) <= TROUBLE_SPAN)
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Admission::*;
    use super::*;

    #[test]
    fn no_five_minutes_hold_more_than_ten_events_whatever_retries_say() {
        let (mut budgets, start) = (Budgets::default(), Instant::now());
        for (uid, texts) in [("the same", 1), ("a few in turn", 7), ("always new", u64::MAX)] {
            let at = |second| start + Duration::from_secs(second);
            let is_sent =
                |second: &u64| budgets.admit(uid, 1, second % texts, Weight::Ordinary, at(*second)) == Sent;
            let sent: Vec<u64> = (0..1800).filter(is_sent).collect();
            assert!(sent.windows(11).all(|eleven| eleven[10] - eleven[0] > 300), "{uid}: {sent:?}");
            assert!(sent.last() > Some(&1490), "{uid} is still told now and then: {sent:?}");
        }
    }

    #[test]
    fn an_object_awaits_its_all_clear_between_the_repeats_of_a_warning() {
        let (mut budgets, start) = (Budgets::default(), Instant::now());
        budgets.admit("broken", 1, 1, Weight::Ordinary, start);
        let mut after = |minutes: u64| {
            budgets.admit("other", 1, 1, Weight::AllClear, start + Duration::from_secs(60 * minutes));
            budgets.awaits_all_clear("broken")
        };
        assert_eq!([after(29), after(120)], [true, false]);
    }

    #[test]
    fn an_edit_a_forewarning_and_a_recovery_get_through_a_spent_budget() {
        let (mut budgets, now) = (Budgets::default(), Instant::now());
        let mut admit = |version, text, weight| budgets.admit("shop", version, text, weight, now);
        (0..10).for_each(|text| assert_eq!(admit(1, text, Weight::Ordinary), Sent));
        assert_eq!(admit(1, 10, Weight::Ordinary), Withheld);
        assert_eq!(admit(2, 9, Weight::Ordinary), Known, "a touch that changes no verdict");
        assert_eq!(
            [0, 11, 12, 13, 14, 15].map(|text| admit(2, text, Weight::Ordinary)),
            [Sent, Sent, Sent, Sent, Sent, Withheld]
        );
        assert_eq!([16, 16].map(|text| admit(2, text, Weight::Urgent)), [Sent, Known]);
        assert_eq!(admit(3, 16, Weight::Urgent), Sent, "the same step, for another edit");
        assert_eq!([admit(3, 17, Weight::AllClear), admit(3, 14, Weight::Ordinary)], [Sent, Sent]);
    }
}
