//! What one deploy of a stack hands to the next. Losing it, as a restart does, only starts the clocks again.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use albatross_model::ResourceKey;
use albatross_plan::{Learnt, Until, Wait};

/// Tells one change from another across plans: its resource and its action.
pub type Attempt = (ResourceKey, &'static str);

#[derive(Default)]
pub struct Memory {
    pub learnt: Learnt,
    /// When each of the plan's waits began.
    pub waits: BTreeMap<Wait, Instant>,
    /// When AWS first said that something is still in use.
    pub in_use: BTreeMap<Attempt, Instant>,
    /// The disruptive notices that the owner has been given.
    pub announced: BTreeSet<String>,
}

impl Memory {
    /// What has been learnt, with the waits that have reached their limit by now.
    pub fn learnt(&self) -> Learnt {
        let is_over =
            |(wait, since): &(&Wait, &Instant)| wait.limit.is_some_and(|limit| since.elapsed() >= limit);
        let expired = self.waits.iter().filter(is_over).map(|(wait, _)| wait.clone()).collect();
        Learnt { expired, ..self.learnt.clone() }
    }

    /// Starts a wait's clock unless it runs, and says when to look again.
    pub fn wait(&mut self, wait: &Wait) -> Duration {
        let waited = self.waits.entry(wait.clone()).or_insert_with(Instant::now).elapsed();
        let poll = match wait.until {
            Until::Healthy => pace(waited, 5),
            Until::Drained | Until::Provisioned => pace(waited, 20),
            // The limit ends the first, and the binding's watch event the others.
            Until::Unused | Until::BindingReady | Until::BindingGone => Duration::from_secs(60),
        };
        wait.limit.map_or(poll, |limit| poll.min(limit.saturating_sub(waited)))
    }
}

/// Looks often at first, and adds at most a quarter to the length of a wait.
pub fn pace(waited: Duration, longest_seconds: u64) -> Duration {
    (waited / 4).clamp(Duration::from_secs(1), Duration::from_secs(longest_seconds))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_looked_at_no_later_than_its_limit_and_then_counts_as_over() {
        let wait =
            Wait { until: Until::Unused, subject: "old".to_owned(), limit: Some(Duration::from_secs(10)) };
        let mut memory = Memory::default();
        assert!(memory.wait(&wait) <= Duration::from_secs(10));
        assert!(memory.learnt().expired.is_empty());

        memory.waits.insert(wait.clone(), Instant::now() - Duration::from_secs(10));
        assert_eq!(memory.learnt().expired, [wait].into());
    }
}
