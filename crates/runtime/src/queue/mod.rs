//! A work queue: one run per key at a time, bounded concurrency, and a backoff per key.

mod meter;
mod schedule;
#[cfg(test)]
mod tests;

use std::fmt::Display;
use std::hash::Hash;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use self::meter::Meter;
use self::schedule::{Schedule, Turn};
use crate::health::{self, Condition};

/// Waits requeue and every call has a timeout, so a run that nothing wakes for this long will never end.
/// One that is woken may take longer: many large changes at once share a rate limit.
const STUCK_AFTER: Duration = Duration::from_secs(10 * 60);
/// How long runs may take to finish at shutdown. They are safe to stop anywhere.
const DRAIN: Duration = Duration::from_millis(500);

/// Why a key is being run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// Something changed.
    Fresh,
    /// Verification after a start, or a scan.
    Low,
}

/// The result of a reconcile that did not fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done,
    /// Something is awaited. This is not an error, and holds no worker.
    RequeueAfter(Duration),
    /// As that, but nothing was tried, so earlier failures still count for the backoff.
    Postponed(Duration),
}

/// The result of a reconcile that failed, and will be retried with a backoff.
#[derive(Clone, Debug)]
pub struct Failure {
    category: &'static str,
    message: String,
    min_delay: Duration,
}

impl Failure {
    /// `category` becomes the `error_category` label, so it comes from a fixed set.
    pub fn new(category: &'static str, message: impl Display) -> Self {
        Self { category, message: message.to_string(), min_delay: Duration::ZERO }
    }

    /// Retries no sooner than this, unless the key changes.
    #[must_use]
    pub fn retry_after(self, min_delay: Duration) -> Self {
        Self { min_delay, ..self }
    }
}

struct Shared<K> {
    schedule: Mutex<Schedule<K>>,
    wake: Notify,
    meter: Meter,
}

/// Keys that need a reconcile. It can be filled before it is run. A key that displays as `a/b` is logged
/// as namespace `a` and name `b`.
pub struct Queue<K>(Arc<Shared<K>>);

impl<K> Clone for Queue<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K: Clone + Eq + Hash + Display + Send + Sync + 'static> Queue<K> {
    /// `controller` labels its logs and metrics.
    pub fn new(controller: &'static str) -> Self {
        Self(Arc::new(Shared {
            schedule: Mutex::default(),
            wake: Notify::new(),
            meter: Meter::new(controller),
        }))
    }

    pub fn add(&self, key: K) {
        self.push(key, Priority::Fresh);
    }

    /// Adds a key behind all fresh changes.
    pub fn add_low(&self, key: K) {
        self.push(key, Priority::Low);
    }

    /// Adds a key later. Of several delays the earliest counts, so this also gathers a burst into one run.
    pub fn add_after(&self, key: K, delay: Duration) {
        if Instant::now().checked_add(delay).is_some_and(|due| self.0.schedule.lock().add_at(key, due)) {
            self.0.wake.notify_one();
        }
    }

    fn push(&self, key: K, priority: Priority) {
        if self.0.schedule.lock().add(key, priority, Instant::now()) {
            self.0.meter.added();
        }
        self.0.wake.notify_one();
    }

    /// Reconciles keys, `workers` at a time, until cancelled.
    pub async fn run<F, Fut>(&self, workers: usize, cancel: CancellationToken, reconcile: F)
    where
        F: Fn(K, Priority) -> Fut,
        Fut: Future<Output = Result<Outcome, Failure>> + Send + 'static,
    {
        let (workers, began) = (workers.max(1), Instant::now());
        let queue = self.clone();
        let _probe = health::register(move || queue.condition(Instant::now()));
        self.publish_on_scrape(workers);
        let mut runs = JoinSet::new();
        while !cancel.is_cancelled() {
            while let Some(turn) = self.start(workers) {
                let work = reconcile(turn.key.clone(), turn.priority);
                runs.spawn(self.clone().supervise(turn, began, work));
            }
            let timer = self.0.schedule.lock().next_timer();
            let timer = timer.unwrap_or_else(|| Instant::now() + STUCK_AFTER);
            tokio::select! {
                () = cancel.cancelled() => {}
                () = self.0.wake.notified() => {}
                () = tokio::time::sleep_until(timer.into()) => {}
                Some(_) = runs.join_next() => {}
            }
        }
        let _ = tokio::time::timeout(DRAIN, async { while runs.join_next().await.is_some() {} }).await;
    }

    fn start(&self, workers: usize) -> Option<Turn<K>> {
        self.0.schedule.lock().start(workers, Instant::now())
    }

    async fn supervise(
        self,
        turn: Turn<K>,
        began: Instant,
        work: impl Future<Output = Result<Outcome, Failure>>,
    ) {
        let (meter, object) = (&self.0.meter, turn.key.to_string());
        let (namespace, name) = object.split_once('/').unwrap_or(("", &object));
        let span = tracing::info_span!(
            "reconcile",
            logger = format!("controllers.{}", meter.controller),
            controller = meter.controller,
            namespace,
            name,
            reconcileID = %uuid::Uuid::new_v4(),
        );
        let started = Instant::now();
        let mut work = std::pin::pin!(work);
        let work = std::future::poll_fn(|context| {
            self.0.schedule.lock().stir(&turn.key, Instant::now());
            work.as_mut().poll(context)
        });
        let result =
            AssertUnwindSafe(work).catch_unwind().instrument(span.clone()).await.unwrap_or_else(|_| {
                meter.panicked();
                Err(Failure::new("panic", "the reconcile panicked; this is a bug in albatross"))
            });
        if let Err(failure) = &result {
            span.in_scope(|| tracing::error!(object, error = failure.message, "Reconciler error"));
        }
        meter.ran([namespace, name], turn.waited, started.elapsed(), &result);
        if let Some(changed_at) = self.0.schedule.lock().finish(&turn.key, &result, Instant::now()) {
            // A standby's wait for the lease is not part of converging.
            meter.converged(changed_at.max(began).elapsed());
        }
    }

    fn condition(&self, now: Instant) -> Condition {
        let schedule = self.0.schedule.lock();
        let mut ages = schedule.still().map(|(key, since)| (key, now.saturating_duration_since(since)));
        ages.find(|(_, age)| *age >= STUCK_AFTER).map_or(Condition::Fine, |(key, age)| {
            let controller = self.0.meter.controller;
            Condition::Dead(format!(
                "the {controller} reconcile of {key} has stood still for {} s",
                age.as_secs()
            ))
        })
    }

    fn publish_on_scrape(&self, workers: usize) {
        let shared = Arc::downgrade(&self.0);
        crate::metrics::on_scrape(move || {
            let Some(shared) = shared.upgrade() else { return };
            let schedule = shared.schedule.lock();
            let ages: Vec<Duration> = schedule.running().map(|(_, since)| since.elapsed()).collect();
            let depths = [Priority::Fresh, Priority::Low].map(|priority| schedule.depth(priority));
            shared.meter.publish(workers, depths, &ages);
        });
    }
}
