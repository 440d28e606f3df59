//! Tracks a binding's closed readiness gates, and the condition that each should have. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use albatross_plan::binding::gates::{GateCondition, PollPace};
use albatross_plan::binding::{Endpoints, Health, Pod, Target};
use albatross_runtime::metrics;

pub(super) static READY_SECONDS: LazyLock<metrics::Histograms<2>> = LazyLock::new(|| {
    metrics::histograms(
        "awslbc_readiness_gate_ready_seconds",
        "Seconds from registering a Pod until its readiness gate opened",
        ["namespace", "name"],
        &[10., 30., 60., 120., 180., 240., 300., 360., 420., 480., 540., 600.],
    )
});

/// The gates of one binding that are closed, or that the store does not yet show as open.
#[derive(Default)]
pub(super) struct Gates {
    pub waits: BTreeMap<Target, Wait>,
    pub last_poll: Option<Instant>,
    pub pace: PollPace,
    /// The UIDs of the Pods that an event has reported for having no gate.
    pub ungated: BTreeSet<Box<str>>,
    /// The stems of the names of the Pods whose owners have been told of a missing `preStop` hook.
    pub hinted: BTreeSet<Box<str>>,
    /// Held while conditions are written, so that a gates pass cannot close a gate that cleanup has just opened.
    pub writing: Arc<tokio::sync::Mutex<()>>,
}

/// One Pod's wait for its gate to open.
pub(super) struct Wait {
    pub pod_uid: Box<str>,
    pub since: Instant,
    /// Whether `since` is when the target was registered. If not, it is when the closed gate was first noticed.
    pub is_new: bool,
    pub looked_at: Option<Instant>,
    /// What the Pod's condition should be, once that is known.
    pub wanted: Option<GateCondition>,
    /// What was last written, which the store may not show yet.
    pub written: Option<(GateCondition, Instant)>,
}

impl Wait {
    fn new(pod: &Pod, is_new: bool) -> Self {
        let wanted = is_new.then(GateCondition::registering);
        Self {
            pod_uid: pod.uid.clone(),
            since: Instant::now(),
            is_new,
            looked_at: None,
            wanted,
            written: None,
        }
    }

    pub fn is_open(&self) -> bool {
        self.wanted.as_ref().is_some_and(GateCondition::is_open)
    }
}

pub(super) fn stored<'a>(pod: &'a Pod, binding: &str) -> Option<&'a GateCondition> {
    pod.gate(binding)?.condition.as_ref()
}

/// The chosen Pods that carry the binding's gate.
pub(super) fn gated<'a>(
    endpoints: &'a Endpoints,
    binding: &'a str,
) -> impl Iterator<Item = (&'a Target, &'a Arc<Pod>)> {
    let pods = endpoints.chosen.iter().filter_map(|endpoint| Some((&endpoint.target, endpoint.pod()?)));
    pods.filter(move |(_, pod)| pod.gate(binding).is_some())
}

impl Gates {
    /// Whether some gate is not known to be open.
    pub fn have_work(&self, endpoints: &Endpoints, binding: &str) -> bool {
        !self.waits.is_empty()
            || gated(endpoints, binding)
                .any(|(_, pod)| !stored(pod, binding).is_some_and(GateCondition::is_open))
    }

    /// Closes the gate of a Pod that has just been registered: its health checks start over.
    pub fn registered(&mut self, endpoints: &Endpoints, binding: &str, target: &Target) {
        let pod = endpoints.chosen_at(target).and_then(|endpoint| endpoint.pod());
        if let Some(pod) = pod.filter(|pod| pod.gate(binding).is_some()) {
            self.waits.insert(target.clone(), Wait::new(pod, true));
        }
    }

    /// Starts a wait for each closed gate, and ends those whose Pod has gone or shows its gate open.
    pub fn follow(&mut self, endpoints: &Endpoints, binding: &str) {
        let mut waits = BTreeMap::new();
        for (target, pod) in gated(endpoints, binding) {
            let shows_open = stored(pod, binding).is_some_and(GateCondition::is_open);
            match self.waits.remove(target).filter(|wait| wait.pod_uid == pod.uid) {
                Some(wait)
                    if shows_open
                        && wait.is_open()
                        && wait.written.as_ref().is_none_or(|(it, _)| it.is_open()) => {}
                Some(wait) => _ = waits.insert(target.clone(), wait),
                None if shows_open => {}
                None => _ = waits.entry(target.clone()).or_insert_with(|| Wait::new(pod, false)),
            }
        }
        self.waits = waits;
    }

    pub fn take_in(&mut self, health: &BTreeMap<Target, Health>, asked: Instant) {
        // Skip waits that began after the read did: it cannot show the health of a later registration.
        for (target, wait) in self.waits.iter_mut().filter(|(_, wait)| !wait.is_open() && wait.since <= asked)
        {
            let last_age = wait.looked_at.replace(asked).map(|at| at - wait.since);
            let Some(health) = health.get(target) else { continue };
            wait.wanted = Some(GateCondition::of(health));
            if health.healthy && wait.is_new {
                self.pace.learn(last_age);
            }
        }
    }
}
