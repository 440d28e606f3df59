//! Our copy of one of AWS's token buckets, which learns from AWS's replies.
//!
//! It starts at the documented rate. An account's limit may be higher, so while calls wait, one at a
//! time goes without a token: enough such probes succeeding proves it. The account is also shared, so
//! any other throttling slows the bucket, and time restores it.

use std::time::Duration;

use tokio::time::Instant;

use super::CallPriority;

/// Calls reach AWS unevenly, so the last of its tokens are never counted on.
const USABLE: f64 = 0.9;
/// The share of tokens that background work leaves, so that a fresh change finds some.
const RESERVE: f64 = 0.15;
/// The ratio between the two read limits that AWS documents.
const RAISE: f64 = 5.0;
const HIGHEST_SCALE: f64 = RAISE * RAISE;
const PROBE_PAUSE: Duration = Duration::from_secs(15 * 60);
const SLOWDOWN: f64 = 0.6;
const LOWEST_PACE: f64 = 0.01;
const RECOVERY_PER_SECOND: f64 = 0.005;
/// Calls that were sent together are throttled together, and count once.
const ONE_EPISODE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Bucket {
    per_second: f64,
    burst: f64,
    /// Whether AWS may allow more. A user's own limit is never passed.
    may_be_higher: bool,
    /// How many times the documented limit AWS has been seen to allow.
    scale: f64,
    /// The share of that which others in the account leave to us.
    pace: f64,
    tokens: f64,
    refilled_at: Instant,
    slowed_at: Option<Instant>,
    probe_in_flight: bool,
    probes_passed: u32,
    probe_after: Instant,
}

impl Bucket {
    pub fn documented(per_second: f64, burst: f64, now: Instant) -> Self {
        Self { may_be_higher: true, ..Self::fixed(per_second, burst * USABLE, now) }
    }

    pub fn fixed(per_second: f64, burst: f64, now: Instant) -> Self {
        Self {
            per_second,
            burst,
            may_be_higher: false,
            scale: 1.0,
            pace: 1.0,
            tokens: burst.max(1.0),
            refilled_at: now,
            slowed_at: None,
            probe_in_flight: false,
            probes_passed: 0,
            probe_after: now,
        }
    }

    fn rate(&self) -> f64 {
        self.per_second * self.scale * self.pace
    }

    fn capacity(&self) -> f64 {
        (self.burst * self.scale * self.pace).max(1.0)
    }

    fn needed(&self, priority: CallPriority) -> f64 {
        match priority {
            // Pods do not wait until all of the debt that throttling leaves is paid.
            CallPriority::Targets if self.is_in_episode(self.refilled_at) => 1.0 - self.margin() / 2.0,
            CallPriority::Targets | CallPriority::Change => 1.0,
            _ => 1.0 + (self.capacity() - 1.0) * RESERVE,
        }
    }

    fn margin(&self) -> f64 {
        self.capacity() * (1.0 - USABLE)
    }

    pub fn refill(&mut self, now: Instant) {
        let elapsed = now.duration_since(self.refilled_at).as_secs_f64();
        self.refilled_at = now;
        self.pace = (self.pace + elapsed * RECOVERY_PER_SECOND).min(1.0);
        self.tokens = (self.tokens + elapsed * self.rate()).min(self.capacity());
        if self.tokens >= self.capacity() {
            // AWS's bucket has had time to fill too, so earlier probes prove nothing.
            self.probes_passed = 0;
        }
    }

    pub fn has_token(&self, priority: CallPriority) -> bool {
        self.tokens >= self.needed(priority)
    }

    /// Seconds until a call of this priority finds a token.
    pub fn shortfall(&self, priority: CallPriority) -> f64 {
        (self.needed(priority) - self.tokens).max(0.0) / self.rate()
    }

    pub fn take(&mut self) {
        self.tokens -= 1.0;
    }

    pub fn may_probe(&self, now: Instant) -> bool {
        self.may_be_higher && !self.probe_in_flight && self.scale < HIGHEST_SCALE && now >= self.probe_after
    }

    pub fn start_probe(&mut self) {
        self.probe_in_flight = true;
    }

    pub fn end_probe(&mut self, passed: bool) {
        self.probe_in_flight = false;
        self.probes_passed += u32::from(passed);
        // More than the tokens that we held back could explain.
        if f64::from(self.probes_passed) >= (self.capacity() / 2.0).max(8.0) {
            self.probes_passed = 0;
            self.scale *= RAISE;
        }
    }

    /// Whether a throttled call is no news: our own probes have emptied AWS's bucket, or it has just
    /// been found empty.
    pub fn explains_throttling(&self, now: Instant) -> bool {
        self.probe_in_flight || self.probes_passed > 0 || self.is_in_episode(now)
    }

    fn is_in_episode(&self, now: Instant) -> bool {
        self.slowed_at.is_some_and(|at| now.duration_since(at) < ONE_EPISODE)
    }

    pub fn throttled(&mut self, now: Instant) {
        if !self.explains_throttling(now) {
            self.pace = (self.pace * SLOWDOWN).max(LOWEST_PACE);
        }
        if !self.is_in_episode(now) {
            self.slowed_at = Some(now);
        }
        // A debt, so that AWS's bucket, now empty, regains the margin that ours assumes.
        self.tokens = self.tokens.min(-self.margin());
        self.probes_passed = 0;
        self.probe_after = now + PROBE_PAUSE;
    }
}
