//! A queue's metrics, under the names that upstream's dashboards use.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Failure, Outcome};
use crate::metrics::{Counters, FloatGauges, Gauges, Histograms, counters, float_gauges, gauges, histograms};

const QUEUE_BUCKETS: &[f64] = &[1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0, 1000.0];
const RECONCILE_BUCKETS: &[f64] = &[
    0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.25,
    1.5, 1.75, 2.0, 2.5, 3.0, 3.5, 4.0, 4.5, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 15.0, 20.0, 25.0, 30.0, 40.0,
    50.0, 60.0,
];
const CONVERGE_BUCKETS: &[f64] =
    &[0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0];
const TALKER_WINDOW: Duration = Duration::from_secs(3 * 60);
const TOP_TALKERS: usize = 3;

struct Families {
    reconciles: Counters<2>,
    errors: Counters<1>,
    categories: Counters<2>,
    panics: Counters<1>,
    reconcile_time: Histograms<1>,
    active: Gauges<1>,
    workers: Gauges<1>,
    adds: Counters<2>,
    retries: Counters<2>,
    depth: Gauges<3>,
    unfinished: FloatGauges<2>,
    longest: FloatGauges<2>,
    queue_time: Histograms<2>,
    work_time: Histograms<2>,
    converge_time: Histograms<1>,
    talkers: Gauges<3>,
}

static FAMILIES: LazyLock<Families> = LazyLock::new(|| {
    let (controller, queue) = (["controller"], ["controller", "name"]);
    Families {
        reconciles: counters(
            "controller_runtime_reconcile",
            "Reconciles, by result",
            ["controller", "result"],
        ),
        errors: counters("controller_runtime_reconcile_errors", "Failed reconciles", controller),
        categories: counters(
            "awslbc_controller_reconcile_errors",
            "Failed reconciles, by the step that failed",
            ["controller", "error_category"],
        ),
        panics: counters("controller_runtime_reconcile_panics", "Reconciles that panicked", controller),
        reconcile_time: histograms(
            "controller_runtime_reconcile_time_seconds",
            "Length of a reconcile",
            controller,
            RECONCILE_BUCKETS,
        ),
        active: gauges("controller_runtime_active_workers", "Reconciles running now", controller),
        workers: gauges(
            "controller_runtime_max_concurrent_reconciles",
            "Limit on running reconciles",
            controller,
        ),
        adds: counters("workqueue_adds", "Keys added to the queue", queue),
        retries: counters("workqueue_retries", "Keys put back for later", queue),
        depth: gauges("workqueue_depth", "Keys waiting for a worker", ["controller", "name", "priority"]),
        unfinished: float_gauges(
            "workqueue_unfinished_work_seconds",
            "Total age of running reconciles",
            queue,
        ),
        longest: float_gauges("workqueue_longest_running_processor_seconds", "Age of the oldest one", queue),
        queue_time: histograms("workqueue_queue_duration_seconds", "Wait for a worker", queue, QUEUE_BUCKETS),
        work_time: histograms("workqueue_work_duration_seconds", "Time on a worker", queue, QUEUE_BUCKETS),
        converge_time: histograms(
            "albatross_converge_duration_seconds",
            "Time from a change until nothing is left to do for it, waits and retries included",
            controller,
            CONVERGE_BUCKETS,
        ),
        talkers: gauges(
            "awslbc_controller_top_talkers",
            "Reconciles of the three busiest objects in three minutes",
            ["controller", "namespace", "name"],
        ),
    }
});

pub(super) struct Meter {
    pub controller: &'static str,
    talkers: Mutex<Talkers>,
}

impl Meter {
    pub fn new(controller: &'static str) -> Self {
        // A counter that first appears at 1 has no rate, so an alert would miss the first failure.
        for result in ["success", "error", "requeue", "requeue_after"] {
            FAMILIES.reconciles.with([controller, result]);
        }
        FAMILIES.errors.with([controller]);
        FAMILIES.panics.with([controller]);
        FAMILIES.retries.with([controller; 2]);
        Self { controller, talkers: Mutex::new(Talkers::new(Instant::now())) }
    }

    pub fn added(&self) {
        FAMILIES.adds.with([self.controller; 2]).inc();
    }

    pub fn panicked(&self) {
        FAMILIES.panics.with([self.controller]).inc();
    }

    pub fn converged(&self, took: Duration) {
        FAMILIES.converge_time.with([self.controller]).observe(took.as_secs_f64());
    }

    pub fn ran(
        &self,
        object: [&str; 2],
        waited: Duration,
        took: Duration,
        result: &Result<Outcome, Failure>,
    ) {
        let controller = self.controller;
        let label = match result {
            Ok(Outcome::Done) => "success",
            Ok(Outcome::RequeueAfter(_) | Outcome::Postponed(_)) => "requeue_after",
            Err(failure) => {
                FAMILIES.errors.with([controller]).inc();
                FAMILIES.categories.with([controller, failure.category]).inc();
                "error"
            }
        };
        if label != "success" {
            FAMILIES.retries.with([controller; 2]).inc();
        }
        FAMILIES.reconciles.with([controller, label]).inc();
        FAMILIES.reconcile_time.with([controller]).observe(took.as_secs_f64());
        FAMILIES.work_time.with([controller; 2]).observe(took.as_secs_f64());
        FAMILIES.queue_time.with([controller; 2]).observe(waited.as_secs_f64());
        self.talkers.lock().count(object.map(str::to_owned), Instant::now());
    }

    /// Sets the gauges, given the depth of each lane and the age of each running reconcile.
    pub fn publish(&self, workers: usize, [fresh, low]: [usize; 2], ages: &[Duration]) {
        let controller = self.controller;
        FAMILIES.workers.with([controller]).set(workers as i64);
        FAMILIES.active.with([controller]).set(ages.len() as i64);
        FAMILIES.depth.with([controller, controller, "0"]).set(fresh as i64);
        FAMILIES.depth.with([controller, controller, "-100"]).set(low as i64);
        FAMILIES.unfinished.with([controller; 2]).set(ages.iter().sum::<Duration>().as_secs_f64());
        FAMILIES.longest.with([controller; 2]).set(ages.iter().max().map_or(0.0, Duration::as_secs_f64));

        let (controller, mut talkers) = (controller.to_lowercase(), self.talkers.lock());
        let top = talkers.top(Instant::now());
        for ([namespace, name], _) in std::mem::replace(&mut talkers.published, top) {
            FAMILIES.talkers.remove([&controller, &namespace, &name]);
        }
        for ([namespace, name], count) in &talkers.published {
            FAMILIES.talkers.with([&controller, namespace, name]).set(*count);
        }
    }
}

type Tally = Vec<([String; 2], i64)>;

/// Reconciles per object, in fixed windows.
struct Talkers {
    window_start: Instant,
    counts: HashMap<[String; 2], i64>,
    last_window: Option<Tally>,
    published: Tally,
}

impl Talkers {
    fn new(now: Instant) -> Self {
        Self { window_start: now, counts: HashMap::new(), last_window: None, published: Tally::new() }
    }

    fn count(&mut self, object: [String; 2], now: Instant) {
        self.roll(now);
        *self.counts.entry(object).or_default() += 1;
    }

    /// The busiest of the last whole window, or so far if there has been none.
    fn top(&mut self, now: Instant) -> Tally {
        self.roll(now);
        self.last_window.clone().unwrap_or_else(|| self.busiest())
    }

    fn roll(&mut self, now: Instant) {
        let age = now.saturating_duration_since(self.window_start);
        if age >= TALKER_WINDOW {
            self.last_window = Some(if age < 2 * TALKER_WINDOW { self.busiest() } else { Tally::new() });
            self.counts = HashMap::new();
            self.window_start = now;
        }
    }

    fn busiest(&self) -> Tally {
        let mut counts: Vec<_> = self.counts.iter().collect();
        counts.sort_unstable_by_key(|(object, count)| (Reverse(**count), *object));
        counts.into_iter().take(TOP_TALKERS).map(|(object, count)| (object.clone(), *count)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn top_talkers_are_the_busiest_three_and_expire() {
        let start = Instant::now();
        let mut talkers = Talkers::new(start);
        for name in "abbcccdddd".chars() {
            talkers.count(["shop".to_owned(), name.to_string()], start);
        }
        let top = talkers.top(start + TALKER_WINDOW);
        let top: Vec<_> = top.iter().map(|([_, name], count)| (name.as_str(), *count)).collect();
        assert_eq!(top, [("d", 4), ("c", 3), ("b", 2)]);
        assert_eq!(talkers.top(start + 2 * TALKER_WINDOW), []);
    }
}
