//! The Pod conditions that hold a rollout until targets are healthy, and when to look again.

use std::time::Duration;

use super::{Health, Truth};

/// The state of a readiness gate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GateCondition {
    pub status: Truth,
    pub reason: Box<str>,
    pub message: Box<str>,
}

impl GateCondition {
    fn new(status: Truth, reason: &str, message: &str) -> Self {
        Self { status, reason: reason.into(), message: message.into() }
    }

    /// For a target that AWS has only just been given.
    pub fn registering() -> Self {
        Self::new(Truth::False, "Elb.RegistrationInProgress", "Target registration is in progress")
    }

    /// For a Pod that should be a target and is not.
    pub fn unregistered() -> Self {
        let message = "The target is not registered; the status of the TargetGroupBinding says why";
        Self::new(Truth::False, "Target.NotRegistered", message)
    }

    /// For a Pod whose binding is going, and so has nothing left to wait for.
    pub fn released() -> Self {
        Self::new(Truth::True, "", "Target Group Binding is deleted")
    }

    /// For a target of this health.
    pub fn of(health: &Health) -> Self {
        Self::new(
            if health.healthy { Truth::True } else { Truth::False },
            &health.reason,
            &health.description,
        )
    }

    /// Whether the Pod may become ready.
    pub fn is_open(&self) -> bool {
        self.status == Truth::True
    }
}

/// The shortest time between two reads of one target group's health.
const FASTEST_POLL: Duration = Duration::from_secs(1);
/// Each waiting target group adds this much to the interval, so all together make five calls a second.
const POLL_COST: Duration = Duration::from_millis(200);

/// When to read the health of one target group.
#[derive(Clone, Copy, Debug, Default)]
pub struct PollPace {
    /// The age up to which no new target of the group has been seen to turn healthy.
    warm_up: Option<Duration>,
}

impl PollPace {
    /// How long after the last read the next is due, for a target that was `age` old at that read.
    ///
    /// A target that has waited long is unlikely to change in the next second, so reads thin out.
    pub fn interval(&self, age: Duration, waiting_groups: usize, slowest: Duration) -> Duration {
        let warming = self.warm_up.unwrap_or_default().saturating_sub(age);
        let crowd = POLL_COST.saturating_mul(u32::try_from(waiting_groups).unwrap_or(u32::MAX));
        FASTEST_POLL.max(warming).max(age / 30).max(crowd).min(slowest)
    }

    /// Notes that a new target is healthy, and how old it was when last seen not to be.
    pub fn learn(&mut self, unhealthy_at: Option<Duration>) {
        self.warm_up = match (self.warm_up, unhealthy_at) {
            (Some(known), Some(seen)) => Some(known.min(seen)),
            // Healthy at first sight, so that look may have come late.
            (Some(known), None) => Some(known / 2),
            (None, seen) => seen,
        };
    }
}
