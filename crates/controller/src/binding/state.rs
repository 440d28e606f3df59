//! What is remembered of one binding between passes. All of it can be read again after a restart.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use albatross_api::TargetGroupBinding;
use albatross_aws::binding::Written;
use albatross_aws::{ErrorClass, Priority, Urgency};
use albatross_plan::binding::{Endpoints, Registered, Target};
use albatross_runtime::Failure;

use super::gates::Gates;

/// A refusal needs a person, so asking again sooner would only fill the log and CloudTrail.
const CALM_RETRY: Duration = Duration::from_secs(60);

/// How often to look again for something that may only be too new for AWS to show.
pub(super) const LAG_RETRY: Duration = Duration::from_millis(500);

/// Since when AWS has said that something does not exist.
#[derive(Default)]
pub(super) struct Absence(Option<Instant>);

impl Absence {
    /// Notes whether it is missing now, and returns whether that may still be AWS's lag and no fault.
    pub fn may_be_lag(&mut self, is_missing: bool, lag: Duration) -> bool {
        self.0 = is_missing.then(|| self.0.unwrap_or_else(Instant::now));
        self.0.is_some_and(|since| since.elapsed() < lag)
    }

    pub fn is_missing(&self) -> bool {
        self.0.is_some()
    }
}

pub(super) struct State {
    uid: Option<String>,
    target_group: String,
    /// The priority of the reads of the pass that is running.
    pub urgency: Urgency,
    /// The generation that `endpoints` and `progress` are for.
    generation: Option<i64>,
    endpoints: Option<Arc<Endpoints>>,
    pub progress: Progress,
    /// Unset until the target group has been read.
    pub registered: Option<Registered>,
    /// Whether `registered` rests on a checkpoint alone.
    pub assumed: bool,
    /// For a shared target group, the targets that the ConfigMap says are ours.
    pub record: Option<BTreeSet<Target>>,
    /// Cleared for removal by a pass whose registrations have been made.
    pub doomed: Vec<Target>,
    /// Whether unwanted targets are left in place because no wanted one could be registered.
    pub keeps_old: bool,
    /// In a DeregisterTargets call right now. Registering one of them would race with it.
    pub removing: Vec<Target>,
    pub removal_problem: Option<Problem>,
    /// Found missing from AWS, and to be put back without disturbing their Pods.
    pub repairs: BTreeSet<Target>,
    /// Since when the target group has held exactly what is wanted.
    pub settled_at: Option<Instant>,
    pub missing_group: Absence,
    /// Of some endpoint's network interface.
    pub missing_interface: Absence,
    pub gates: Gates,
}

/// How far the targets of a binding have got.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Progress {
    /// The endpoints have changed, and are being registered.
    Working,
    /// Registered, except for those that the text explains.
    Registered(Option<String>),
    Failed(Problem),
    /// The binding is being deleted, and its targets are gone.
    Cleared,
}

/// Why a binding is not ready.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Problem {
    /// The reason of the event and of the condition.
    pub reason: &'static str,
    pub message: String,
    retry: Retry,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Retry {
    Soon,
    /// Soon too: what AWS cannot find may only be new.
    NotFound,
    Calmly,
    /// Only a change to some object can help, and that wakes the binding.
    Never,
}

impl Problem {
    /// A mistake in the binding or in what it names.
    pub fn in_spec(reason: &'static str, message: impl Display) -> Self {
        Self { reason, message: message.to_string(), retry: Retry::Never }
    }

    /// Something that may clear up without any object changing.
    pub fn passing(reason: &'static str, message: impl Display) -> Self {
        Self { reason, message: message.to_string(), retry: Retry::Soon }
    }

    pub fn aws(reason: &'static str, error: &albatross_aws::Error) -> Self {
        let retry = match error.class {
            ErrorClass::NotFound => Retry::NotFound,
            // An instance that is not running yet is refused like one that never will be.
            _ if error.is_temporary() || error.code == "InvalidTarget" => Retry::Soon,
            _ => Retry::Calmly,
        };
        let hint = match error.code.as_str() {
            "TargetGroupNotFound" => ". Create the target group, or bind another in spec.targetGroupARN",
            _ => "",
        };
        Self { reason, message: format!("{error}{hint}"), retry }
    }

    pub fn kube(reason: &'static str, step: &str, error: &kube::Error) -> Self {
        Self::passing(reason, format!("cannot {step}: {}", albatross_runtime::error_chain(error)))
    }

    pub fn is_not_found(&self) -> bool {
        self.retry == Retry::NotFound
    }

    /// What the queue should make of it.
    pub fn retry(&self, category: &'static str) -> Result<albatross_runtime::Outcome, Failure> {
        let failure = Failure::new(category, &self.message);
        match self.retry {
            Retry::Soon | Retry::NotFound => Err(failure),
            Retry::Calmly => Err(failure.retry_after(CALM_RETRY)),
            Retry::Never => Ok(albatross_runtime::Outcome::Done),
        }
    }
}

impl State {
    pub fn new(binding: &TargetGroupBinding) -> Self {
        Self {
            uid: binding.metadata.uid.clone(),
            target_group: binding.spec.target_group_arn.clone(),
            urgency: Urgency::new(Priority::Targets),
            generation: None,
            endpoints: None,
            progress: Progress::Working,
            registered: None,
            assumed: false,
            record: None,
            doomed: Vec::new(),
            keeps_old: false,
            removing: Vec::new(),
            removal_problem: None,
            repairs: BTreeSet::new(),
            settled_at: None,
            missing_group: Absence::default(),
            missing_interface: Absence::default(),
            gates: Gates::default(),
        }
    }

    pub fn belongs_to(&self, binding: &TargetGroupBinding) -> bool {
        self.uid == binding.metadata.uid && self.target_group == binding.spec.target_group_arn
    }

    /// Whether a pass has begun for this version of the binding.
    pub fn is_for(&self, binding: &TargetGroupBinding) -> bool {
        self.generation == binding.metadata.generation
    }

    /// The endpoints of this version of the binding, if they could be chosen.
    pub fn endpoints(&self, binding: &TargetGroupBinding) -> Option<Arc<Endpoints>> {
        self.endpoints.clone().filter(|_| self.is_for(binding))
    }

    /// How many endpoints were last chosen.
    pub fn size(&self) -> usize {
        self.endpoints.as_ref().map_or(0, |endpoints| endpoints.chosen.len())
    }

    /// Begins a pass, and returns whether the spec or the backends differ from those of the last.
    pub fn begin(&mut self, binding: &TargetGroupBinding, endpoints: Option<Arc<Endpoints>>) -> bool {
        let is_news = !self.is_for(binding)
            || match (&self.endpoints, &endpoints) {
                (Some(old), Some(new)) => !old.has_same_backends(new),
                (old, new) => old.is_some() != new.is_some(),
            };
        (self.generation, self.endpoints) = (binding.metadata.generation, endpoints);
        if is_news {
            self.progress = Progress::Working;
        }
        is_news
    }

    /// Whether the load balancer may still be sending to targets that are no longer wanted.
    pub fn has_leftovers(&self) -> bool {
        self.progress == Progress::Working
            || self.keeps_old
            || !self.doomed.is_empty()
            || !self.removing.is_empty()
    }

    /// Notes that a call is about to name these targets.
    pub fn doubt(&mut self, targets: &[Target]) {
        self.settled_at = None;
        if let Some(registered) = &mut self.registered {
            registered.doubt(targets);
        }
    }

    /// Notes the result of registering targets, or of deregistering them.
    pub fn note(&mut self, written: &Written, registering: bool) {
        if let Some(registered) = &mut self.registered {
            registered.settle(&written.accepted, registering, Instant::now());
            registered.settle(&written.invalid, false, Instant::now());
        }
    }
}
