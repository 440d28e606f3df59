//! When a target that is no longer wanted may be deregistered.
//!
//! One that works goes only when its successor serves, or when none is wanted. Every deregistration of a
//! live binding is decided here.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::{Backend, Backends, Health, Registered, Target, Truth};

/// The least that [`warm_up`] gives.
pub const SHORTEST_WARM_UP: Duration = Duration::from_secs(60);

/// How long a new target may need to turn healthy, given its group's health check.
pub fn warm_up(is_http: bool, interval_seconds: Option<i32>, healthy_threshold: Option<i32>) -> Duration {
    let checks =
        interval_seconds.unwrap_or(30).saturating_mul(healthy_threshold.unwrap_or(5).saturating_add(1));
    // An NLB takes minutes to register a target.
    let registration = if is_http { SHORTEST_WARM_UP } else { Duration::from_secs(300) };
    registration + Duration::from_secs(checks.unsigned_abs().into())
}

/// What the cluster says of the Pod or node behind a former target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Life {
    Gone,
    /// It answers, but is terminating.
    Leaving,
    /// It answers, or it is nothing that the binding has known.
    Running,
}

impl Life {
    /// That of a backend as it is now. `is_unfit` says that the Service lists it, but not as ready.
    pub fn of(backend: &Backend, is_unfit: bool, backends: &impl Backends) -> Self {
        let is_down = |name: &str| backends.node(name).map(|node| node.ready != Truth::True);
        match backend {
            Backend::Node(node) if is_down(&node.name) == Some(false) => Self::Running,
            Backend::Node(_) => Self::Gone,
            Backend::Pod(known) => {
                let pod = backends.pod(&known.namespace, &known.name);
                let pod = pod.filter(|pod| pod.uid == known.uid);
                // What its slice has told is newer, if the watch of Pods is behind.
                let pod =
                    pod.map(|pod| if known.terminating && !pod.terminating { known.clone() } else { pod });
                let pod = pod.filter(|pod| pod.containers_ready);
                match pod.filter(|pod| pod.node.as_deref().and_then(is_down) != Some(true)) {
                    Some(pod) if pod.terminating => Self::Leaving,
                    Some(_) if !is_unfit => Self::Running,
                    _ => Self::Gone,
                }
            }
        }
    }
}

/// What is behind a former target: the backend that the Service lists as unfit, or else the one last chosen.
pub fn former_backend<'a>(unfit: Option<&'a Backend>, known: Option<&'a Backend>) -> Option<&'a Backend> {
    match (unfit, known) {
        // A slice that is behind names the new Pod of a StatefulSet at the old one's address.
        (Some(Backend::Pod(new)), Some(Backend::Pod(old))) if new.name == old.name && new.uid != old.uid => {
            known
        }
        _ => unfit.or(known),
    }
}

/// All that bears on the former targets of one target group.
pub struct Succession<'a> {
    pub wanted: &'a BTreeSet<Target>,
    pub registered: &'a Registered,
    pub formers: &'a [(Target, Life)],
    /// A target that it does not list is too new for the read.
    pub health: &'a BTreeMap<Target, Health>,
    /// How many wanted targets lack only a place in the group.
    pub left_out: usize,
    /// Whether a place that is freed is theirs for sure. Under a quota of AWS's it may go to another
    /// target group, or count as taken while its target drains.
    pub is_room_certain: bool,
    /// Whether a backend rule that the wanted targets need is known to be missing.
    pub is_locked_out: bool,
    /// Whether other clusters have targets in the group.
    pub is_shared: bool,
    /// How long they are given to turn healthy.
    pub patience: Duration,
}

/// What becomes of the former targets for now.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Removal {
    pub deregister: Vec<Target>,
    /// Those that stay until a successor is healthy.
    pub waiting: Vec<Target>,
    /// Some that work go, to make room for the first successors.
    pub makes_room: bool,
    /// Why requests may be lost by the removal.
    pub gap: Option<Gap>,
}

/// A removal that no healthy successor covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    Overdue,
    /// The only place is needed for the successor.
    LastPlace,
}

/// What is remembered while former targets wait for their successors.
#[derive(Debug, Default)]
pub struct Handover {
    since: Option<Instant>,
    /// The successors that the wait began with. Others get a wait of their own.
    awaited: BTreeSet<Target>,
    /// Given up to make room for the first successors.
    yielded: BTreeSet<Target>,
}

impl Succession<'_> {
    fn works(&self, target: &Target) -> bool {
        self.health.get(target).is_none_or(Health::may_serve)
    }

    fn successors(&self) -> impl Iterator<Item = &Target> {
        self.wanted.iter().filter(|target| self.registered.contains(target))
    }

    /// At most half, and the least useful first. The last that works stays, unless its place is sure to help.
    fn to_yield(&self, mut formers: Vec<&(Target, Life)>) -> (Vec<Target>, Option<Gap>) {
        formers.sort_by_key(|(target, life)| (self.works(target), *life));
        let (count, gap) = match formers.as_slice() {
            [(last, _)] if !self.works(last) => (1, None),
            [_] if self.is_room_certain => (1, Some(Gap::LastPlace)),
            _ => (self.left_out.min(formers.len() / 2), None),
        };
        (formers.into_iter().take(count).map(|(target, _)| target.clone()).collect(), gap)
    }
}

impl Handover {
    /// How long the wait has lasted. The first call begins it.
    pub fn waited(&mut self, now: Instant) -> Duration {
        now.saturating_duration_since(*self.since.get_or_insert(now))
    }

    /// As [`Self::waited`], without beginning it.
    pub fn age(&self, now: Instant) -> Duration {
        self.since.map_or(Duration::ZERO, |since| now.saturating_duration_since(since))
    }

    pub fn decide(&mut self, it: &Succession, now: Instant) -> Removal {
        let has_successor = it.successors().next().is_some();
        if has_successor && !it.successors().any(|target| self.awaited.contains(target)) {
            *self = Self { awaited: it.successors().cloned().collect(), ..Self::default() };
        }
        let (gone, mut living): (Vec<_>, Vec<_>) = it.formers.iter().partition(|(target, life)| {
            *life == Life::Gone || !it.registered.contains(target) || self.yielded.contains(target)
        });
        let mut removal = Removal::default();
        removal.deregister.extend(gone.into_iter().map(|(target, _)| target.clone()));

        // A terminating Pod is better deregistered while it still answers, unless nothing else does.
        let has_runner = living.iter().any(|(target, life)| *life == Life::Running && it.works(target));
        let can_spare_leaving = has_successor || has_runner || (it.is_shared && it.wanted.is_empty());
        let leaving = living.extract_if(.., |(_, life)| *life == Life::Leaving && can_spare_leaving);
        removal.deregister.extend(leaving.map(|(target, _)| target.clone()));

        if !has_successor && !it.wanted.is_empty() {
            self.awaited.clear();
            // If the room that was made did not help, more would not either.
            if it.left_out > 0
                && removal.deregister.is_empty()
                && (it.is_room_certain || self.yielded.is_empty())
            {
                (removal.deregister, removal.gap) = it.to_yield(living);
                removal.makes_room = removal.deregister.iter().any(|target| it.works(target));
                self.yielded.extend(removal.deregister.iter().cloned());
            }
            return removal;
        }

        for (target, life) in living {
            if !it.works(target) {
                removal.deregister.push(target.clone());
            } else if *life == Life::Running {
                removal.waiting.push(target.clone());
            }
        }
        if removal.waiting.is_empty() {
            return removal;
        }
        let healths = || it.successors().map(|target| it.health.get(target));
        let healthy = healths().flatten().filter(|health| health.healthy).count();
        let is_settled = healths().all(|health| health.is_some_and(|health| !health.is_initial));
        let is_overdue = self.waited(now) >= it.patience;
        let may_go = match healthy {
            0 => is_overdue && !(has_successor && it.is_locked_out),
            _ => is_overdue || is_settled || healthy >= removal.waiting.len(),
        };
        if may_go {
            removal.deregister.append(&mut removal.waiting);
            removal.gap = (healthy == 0).then_some(Gap::Overdue);
        }
        removal
    }
}
