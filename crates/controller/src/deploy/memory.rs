//! The state that one deploy of a stack keeps for the next. A restart loses it, which only restarts the waits
//! and may repeat a warning or a refused call.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use albatross_model::ResourceKey;
use albatross_plan::{Learnt, Until, Wait};

/// Identifies a change across plans, by its resource and its action.
pub type Attempt = (ResourceKey, &'static str);

#[derive(Default)]
pub struct Memory {
    pub learnt: Learnt,
    /// When each of the plan's waits began.
    pub waits: BTreeMap<Wait, Instant>,
    /// When AWS first refused each change because it was still finishing an earlier one.
    pub in_use: BTreeMap<Attempt, Instant>,
    /// The messages of the disruptive notices that were already returned to the caller, to warn the owners with.
    pub announced: BTreeSet<String>,
    /// The ARNs of the load balancers that were deleted.
    pub deleted: Vec<String>,
}

impl Memory {
    /// What the planner should know: `self.learnt`, plus the waits that have reached their time limit by now.
    pub fn learnt(&self) -> Learnt {
        let is_over =
            |(wait, since): &(&Wait, &Instant)| wait.limit.is_some_and(|limit| since.elapsed() >= limit);
        let expired = self.waits.iter().filter(is_over).map(|(wait, _)| wait.clone()).collect();
        Learnt { expired, ..self.learnt.clone() }
    }

    /// Starts timing a wait, unless it is already timed. Returns how long until the stack should be deployed again.
    pub fn wait(&mut self, wait: &Wait) -> Duration {
        let waited = self.waits.entry(wait.clone()).or_insert_with(Instant::now).elapsed();
        let poll = match wait.until {
            // Past their limit these two waits become holds, which can last long, so they are polled less often.
            Until::Registered | Until::BindingReady if wait.limit.is_some_and(|limit| waited >= limit) => {
                return pace(waited / 4, 30);
            }
            Until::Registered | Until::Healthy | Until::EndpointMoved => pace(waited, 5),
            Until::Drained | Until::Provisioned => pace(waited, 20),
            // These need no frequent poll. `Unused` ends at its limit, and a binding's watch event queues the
            // stack for the other two.
            Until::Unused | Until::BindingReady | Until::BindingGone => Duration::from_secs(60),
        };
        wait.limit.map_or(poll, |limit| poll.min(limit.saturating_sub(waited)))
    }
}

/// The delay before the next poll: a quarter of the time waited so far, from one second up to `longest_seconds`.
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
