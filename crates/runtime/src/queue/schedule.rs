//! Which key runs next. No I/O, and no clock of its own.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::time::{Duration, Instant};

use super::{Failure, Outcome, Priority};

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LAST_BACKOFF: Duration = Duration::from_secs(2 * 60);
/// One turn in this many goes to a waiting low key, so that churn cannot starve it.
const LOW_TURN: u64 = 8;

/// A place in a lane or among the timers. The number breaks ties.
type Ticket = (Instant, u64);

#[derive(Default)]
struct Entry {
    waiting: Option<(Priority, Ticket)>,
    running: Option<(Priority, Instant)>,
    /// When a run last showed that it is moving.
    stirred_at: Option<Instant>,
    /// Set by a run's result, and void once the key runs again.
    retry: Option<Ticket>,
    /// Set from outside, and kept until it is due.
    alarm: Option<Ticket>,
    failures: u32,
    changed_at: Option<Instant>,
}

pub(super) struct Turn<K> {
    pub key: K,
    pub priority: Priority,
    pub waited: Duration,
}

pub(super) struct Schedule<K> {
    entries: HashMap<K, Entry>,
    /// The waiting keys that are not also running, by priority.
    lanes: [BTreeMap<Ticket, K>; 2],
    timers: BTreeMap<Ticket, (K, Priority)>,
    running: [usize; 2],
    tickets: u64,
    turns: u64,
}

impl<K> Default for Schedule<K> {
    fn default() -> Self {
        Self {
            entries: HashMap::new(),
            lanes: Default::default(),
            timers: BTreeMap::new(),
            running: [0; 2],
            tickets: 0,
            turns: 0,
        }
    }
}

impl<K: Clone + Eq + Hash> Schedule<K> {
    /// Returns whether the key was not waiting already.
    pub fn add(&mut self, key: K, priority: Priority, now: Instant) -> bool {
        let entry = self.entries.entry(key.clone()).or_default();
        match priority {
            Priority::Fresh => _ = entry.changed_at.get_or_insert(now),
            // A scan brings no news, so it must not cut a backoff short.
            Priority::Low if entry.failures > 0 && entry.retry.is_some() => return false,
            Priority::Low => {}
        }
        self.enqueue(key, priority, now)
    }

    /// Returns whether the next timer is now sooner.
    pub fn add_at(&mut self, key: K, due: Instant) -> bool {
        let (ticket, is_next) = (self.ticket(due), self.next_timer().is_none_or(|next| due < next));
        let entry = self.entries.entry(key.clone()).or_default();
        if entry.alarm.is_some_and(|earlier| earlier < ticket) {
            return false;
        }
        if let Some(later) = entry.alarm.replace(ticket) {
            self.timers.remove(&later);
        }
        self.timers.insert(ticket, (key, Priority::Fresh));
        is_next
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.first_key_value().map(|((due, _), _)| *due)
    }

    /// Starts the next key, if one is due and fewer than `workers` are running.
    pub fn start(&mut self, workers: usize, now: Instant) -> Option<Turn<K>> {
        self.fire_timers(now);
        let priority = self.pick_lane(workers)?;
        let ((since, _), key) = self.lanes[priority as usize].pop_first()?;
        let entry = self.entries.get_mut(&key)?;
        entry.waiting = None;
        entry.running = Some((priority, now));
        if let Some(retry) = entry.retry.take() {
            self.timers.remove(&retry);
        }
        self.running[priority as usize] += 1;
        self.turns += 1;
        Some(Turn { key, priority, waited: now.saturating_duration_since(since) })
    }

    /// Ends a run. If that leaves the key settled after a change, returns when the change came.
    pub fn finish(&mut self, key: &K, result: &Result<Outcome, Failure>, now: Instant) -> Option<Instant> {
        let (_, number) = self.ticket(now);
        let entry = self.entries.get_mut(key)?;
        let (priority, _) = entry.running.take()?;
        self.running[priority as usize] -= 1;
        entry.failures = match result {
            Ok(Outcome::Postponed(_)) => entry.failures,
            Ok(_) => 0,
            Err(_) => entry.failures.saturating_add(1),
        };
        if let Some((priority, ticket)) = entry.waiting {
            self.lanes[priority as usize].insert(ticket, key.clone());
            return None;
        }
        let delay = match result {
            Ok(Outcome::Done) => {
                let changed_at = entry.changed_at.take();
                if entry.alarm.is_none() {
                    self.entries.remove(key);
                    // A start queues every key once, and few are ever queued together again.
                    self.entries.shrink_to(4 * self.entries.len() + 16);
                }
                return changed_at;
            }
            Ok(Outcome::RequeueAfter(delay) | Outcome::Postponed(delay)) => *delay,
            Err(failure) => backoff(entry.failures).max(failure.min_delay),
        };
        let ticket = *entry.retry.insert((now.checked_add(delay)?, number));
        self.timers.insert(ticket, (key.clone(), priority));
        None
    }

    pub fn depth(&self, priority: Priority) -> usize {
        self.lanes[priority as usize].len()
    }

    /// The running keys, and when each started.
    pub fn running(&self) -> impl Iterator<Item = (&K, Instant)> {
        self.entries.iter().filter_map(|(key, entry)| Some((key, entry.running?.1)))
    }

    pub fn stir(&mut self, key: &K, now: Instant) {
        if let Some(entry) = self.entries.get_mut(key) {
            entry.stirred_at = Some(now);
        }
    }

    /// The running keys, and since when each has stood still.
    pub fn still(&self) -> impl Iterator<Item = (&K, Instant)> {
        self.entries
            .iter()
            .filter_map(|(key, entry)| Some((key, entry.stirred_at.max(Some(entry.running?.1))?)))
    }

    fn ticket(&mut self, time: Instant) -> Ticket {
        self.tickets += 1;
        (time, self.tickets)
    }

    fn enqueue(&mut self, key: K, priority: Priority, now: Instant) -> bool {
        let ticket = self.ticket(now);
        let entry = self.entries.entry(key.clone()).or_default();
        let was_waiting = entry.waiting;
        match was_waiting {
            Some((Priority::Low, old)) if priority == Priority::Fresh => {
                self.lanes[Priority::Low as usize].remove(&old);
            }
            Some(_) => return false,
            None => {}
        }
        entry.waiting = Some((priority, ticket));
        if entry.running.is_none() {
            self.lanes[priority as usize].insert(ticket, key);
        }
        was_waiting.is_none()
    }

    fn fire_timers(&mut self, now: Instant) {
        while let Some(timer) = self.timers.first_entry().filter(|timer| timer.key().0 <= now) {
            let (ticket, (key, priority)) = timer.remove_entry();
            if let Some(entry) = self.entries.get_mut(&key) {
                entry.retry.take_if(|retry| *retry == ticket);
                entry.alarm.take_if(|alarm| *alarm == ticket);
            }
            self.enqueue(key, priority, now);
        }
    }

    fn pick_lane(&self, workers: usize) -> Option<Priority> {
        let [fresh_running, low_running] = self.running;
        if fresh_running + low_running >= workers {
            return None;
        }
        // Low keys leave a quarter of the workers free, so that a fresh change starts at once.
        let low_may_start =
            self.depth(Priority::Low) > 0 && low_running < workers - workers.div_ceil(4).min(workers - 1);
        match self.depth(Priority::Fresh) {
            0 => low_may_start.then_some(Priority::Low),
            _ if low_may_start && self.turns % LOW_TURN == LOW_TURN - 1 => Some(Priority::Low),
            _ => Some(Priority::Fresh),
        }
    }
}

fn backoff(failures: u32) -> Duration {
    FIRST_BACKOFF.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(LAST_BACKOFF)
}
