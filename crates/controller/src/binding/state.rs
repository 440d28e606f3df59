//! The in-memory state of one binding, which the stages share between passes. A restart loses it, and passes
//! start again from what AWS and the cluster show.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use albatross_api::{ServiceRef, TargetGroupBinding};
use albatross_aws::binding::Written;
use albatross_aws::{CallPriority, Urgency};
use albatross_plan::binding::succession::Handover;
use albatross_plan::binding::tenancy::{OtherCluster, is_generated};
use albatross_plan::binding::{Backend, Endpoints, Health, Pod, Registered, Target, TargetId};
use kube::ResourceExt;

use super::assumption::Assumption;
use super::gate_waits::Gates;
use super::has_finalizer;
use super::ledger::Leftovers;
use super::liveness::Diagnosis;
use super::pace::{Absence, Poll};
use super::problem::Problem;
use super::refusals::Refusals;

/// What the controller knows about one binding. A former target is one that is no longer wanted but may still
/// be registered or draining.
pub(super) struct State {
    uid: Option<String>,
    target_group: String,
    /// The priority of the running pass's AWS reads. A change to the endpoints can raise it during the pass.
    pub urgency: Urgency,
    /// The generation that `endpoints` and `progress` are for.
    generation: Option<i64>,
    endpoints: Option<Arc<Endpoints>>,
    pub progress: Progress,
    /// The targets that the target group is believed to hold. `None` until it is read or assumed.
    pub registered: Option<Registered>,
    /// `registered` reflects deregistrations by deleted bindings of the same target group, if AWS's reads
    /// showed them by this time. `recheck_vacated` handles later ones.
    pub trusted_since: Instant,
    /// Set while `registered` is inferred from a matching checkpoint, and has not been checked against AWS.
    pub assumption: Option<Assumption>,
    /// For a shared target group, the targets that the ConfigMap says are ours.
    pub record: Option<BTreeSet<Target>>,
    /// Whether the ConfigMap may lack some of `record`.
    pub is_record_behind: bool,
    /// Whether the target group's tags must be read before the first write. Otherwise they are read only for
    /// a target that is not in `tag_checked`.
    pub needs_tags: bool,
    /// The other cluster that made the target group, according to its tags.
    pub maker: Option<OtherCluster>,
    /// The targets that can be deregistered without reading the tags again: the binding has wanted them, or
    /// the tags were read on their account. A target is dropped once it is neither registered nor wanted.
    pub tag_checked: BTreeSet<Target>,
    /// The last `spec.serviceRef` that could be read.
    pub service_ref: Option<ServiceRef>,
    /// The generation for which the `NoPorts` Warning has been sent.
    pub no_ports_warned_at: Option<i64>,
    pub warned_of_label: bool,
    /// The targets that the removal stage may deregister. The targets stage sets this after it has registered.
    pub to_deregister: Vec<Target>,
    /// The Pod or node behind each former target that is still registered.
    pub former_backends: BTreeMap<Target, Backend>,
    /// Whether targets of an earlier spec or of earlier endpoints may still be registered, and so need their rules.
    pub has_former_targets: bool,
    pub wait: Wait,
    pub refusals: Refusals,
    /// The ports of the targets that are draining. `None` if unknown, as after each deregistration.
    pub draining: Option<BTreeSet<u16>>,
    pub drain_poll: Poll,
    /// Whether targets were deregistered since the last targets pass, so that bindings at a quota may have room.
    pub has_freed_room: bool,
    /// Set once a deleted binding's targets are deregistered: a copy of the binding, and the time. The copy
    /// lets the controller follow the draining after the object is gone.
    pub cleared: Option<(Box<TargetGroupBinding>, Instant)>,
    /// The targets in a DeregisterTargets call that is in flight. Registering one of them would race with it.
    pub removing: Vec<Target>,
    pub removal_problem: Option<Problem>,
    /// Wanted targets that were deregistered outside the cluster. Registering them again does not close their
    /// Pods' readiness gates.
    pub repairs: BTreeSet<Target>,
    /// Since when the target group has held exactly what is wanted.
    pub settled_at: Option<Instant>,
    pub missing_group: Absence,
    /// Since when the security group of some endpoint could not be found, as when EC2 does not show its
    /// network interface yet.
    pub missing_interface: Absence,
    /// Since when a Pod that an EndpointSlice names has been missing.
    pub missing_pod: Absence,
    pub gates: Gates,
    pub diagnosis: Diagnosis,
}

/// The state of a handover: the period in which former targets wait for new ones to turn healthy, or new
/// targets wait for a backend rule.
#[derive(Default)]
pub(super) struct Wait {
    pub handover: Handover,
    pub health: BTreeMap<Target, Health>,
    pub poll: Poll,
    /// How long a new target may need to turn healthy. It costs an AWS call, so it is read only once the wait
    /// has lasted `SHORTEST_WARM_UP`.
    pub warm_up: Option<Duration>,
    /// A port whose new targets wait for a backend rule, and the ports of the targets that serve now.
    pub for_rule: Option<(u16, BTreeSet<u16>)>,
    /// Whether the `Waiting` event has been sent.
    pub sent_waiting_event: bool,
    /// Whether the `TargetsNotHealthy` Warning has been sent.
    pub has_warned: bool,
}

impl Wait {
    /// Stores target health that the pass has read anyway, and counts it as a poll to save a call.
    pub fn seed(&mut self, health: BTreeMap<Target, Health>) {
        self.poll.take_turn();
        self.health = health;
    }
}

/// How far the targets of a binding have got.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Progress {
    /// The endpoints have changed, and are being registered.
    Working,
    /// The targets are registered. Any exception, such as targets left out, comes as a reason and a message.
    Registered(Option<(&'static str, String)>),
    Failed(Problem),
    /// The binding is being deleted, and its targets are gone.
    Cleared,
}

impl State {
    pub fn new(binding: &TargetGroupBinding) -> Self {
        Self {
            uid: binding.metadata.uid.clone(),
            target_group: binding.spec.target_group_arn.clone(),
            urgency: Urgency::new(CallPriority::Targets),
            generation: None,
            endpoints: None,
            progress: Progress::Working,
            registered: None,
            trusted_since: Instant::now(),
            assumption: None,
            record: None,
            is_record_behind: false,
            needs_tags: is_generated(binding.labels()) || !has_finalizer(binding),
            maker: None,
            tag_checked: BTreeSet::new(),
            service_ref: None,
            no_ports_warned_at: None,
            warned_of_label: false,
            to_deregister: Vec::new(),
            former_backends: BTreeMap::new(),
            has_former_targets: true,
            wait: Wait::default(),
            refusals: Refusals::default(),
            draining: None,
            drain_poll: Poll::default(),
            has_freed_room: false,
            cleared: None,
            removing: Vec::new(),
            removal_problem: None,
            repairs: BTreeSet::new(),
            settled_at: None,
            missing_group: Absence::default(),
            missing_interface: Absence::default(),
            missing_pod: Absence::default(),
            gates: Gates::default(),
            diagnosis: Diagnosis::new(binding),
        }
    }

    pub fn belongs_to(&self, binding: &TargetGroupBinding) -> bool {
        self.uid == binding.metadata.uid && self.target_group == binding.spec.target_group_arn
    }

    /// The ports of the targets that are known to be registered, and are no longer wanted.
    pub fn former_ports(&self, binding: &TargetGroupBinding) -> BTreeSet<u16> {
        let wanted = self.endpoints(binding).map(|it| it.targets()).unwrap_or_default();
        let possible = self.registered.iter().flat_map(Registered::possible);
        possible.filter(|target| !wanted.contains(target)).map(|target| target.port).collect()
    }

    pub fn is_in_doubt(&self) -> bool {
        self.registered.is_some() && self.assumption == Some(Assumption::InDoubt)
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

    /// Stores the endpoints of a new pass. Returns whether the spec, or the Pods or nodes behind the targets,
    /// have changed since the last pass.
    pub fn begin(&mut self, binding: &TargetGroupBinding, endpoints: Option<Arc<Endpoints>>) -> bool {
        let is_news = !self.is_for(binding)
            || match (&self.endpoints, &endpoints) {
                (Some(old), Some(new)) => !old.has_same_backends(new),
                (old, new) => old.is_some() != new.is_some(),
            };
        if !self.is_for(binding) {
            self.refusals.retry_now();
        }
        if is_news && self.generation.is_some() {
            self.diagnosis.note_change();
        }
        if is_news {
            (self.progress, self.has_former_targets) = (Progress::Working, true);
            let dropped = self.endpoints.iter().flat_map(|old| &old.chosen);
            let dropped =
                dropped.filter(|it| endpoints.as_ref().is_none_or(|new| new.chosen_at(&it.target).is_none()));
            self.former_backends.extend(dropped.map(|it| (it.target.clone(), it.backend.clone())));
        }
        (self.generation, self.endpoints) = (binding.metadata.generation, endpoints);
        is_news
    }

    /// Keeps a target from being the last resort if its Pod has gone. A stale slice can list it for any length of time,
    /// and its address may be given to another Pod.
    pub fn spare_only_the_living(&self, endpoints: &mut Endpoints, is_gone: impl Fn(&Pod) -> bool) {
        let chosen = self.endpoints.iter().flat_map(|old| &old.chosen).map(|it| (&it.target, &it.backend));
        for (target, backend) in chosen.chain(&self.former_backends) {
            if let (TargetId::Ip(ip), Backend::Pod(pod)) = (&target.id, backend)
                && endpoints.spares(target)
                && is_gone(pod)
            {
                endpoints.last_resort.remove(&(*ip, target.port));
            }
        }
    }

    /// Adds the wanted targets to `tag_checked`, and drops those that are neither wanted nor registered.
    pub fn update_tag_checked(&mut self, wanted: &BTreeSet<Target>) {
        if let Some(registered) = &self.registered {
            let former = registered.possible().filter(|target| self.tag_checked.contains(target));
            self.tag_checked = former.cloned().collect();
        }
        self.tag_checked.extend(wanted.iter().cloned());
    }

    /// The former targets to which the load balancer may still be sending. The ledger keeps their rules.
    pub fn leftovers(&self) -> Leftovers {
        let ports = self.draining.clone().filter(|_| !self.has_former_targets);
        ports.map_or(Leftovers::Any, Leftovers::OnPorts)
    }

    /// Whether every former target is deregistered, but some may still be draining.
    pub fn may_be_draining(&self) -> bool {
        !self.has_former_targets && self.leftovers() != Leftovers::NONE
    }

    /// Marks targets as unconfirmed: they may or may not be registered until `note` records a call's result.
    pub fn mark_unconfirmed(&mut self, targets: &[Target]) {
        self.settled_at = None;
        if let Some(registered) = &mut self.registered {
            registered.mark_unconfirmed(targets);
        }
    }

    /// Notes the result of registering targets, or of deregistering them.
    pub fn note(&mut self, written: &Written, registering: bool) {
        if let Some(registered) = &mut self.registered {
            registered.settle(&written.accepted, registering, Instant::now());
            let refused = written.invalid.keys().chain(&written.left_out).cloned();
            registered.settle(&Vec::from_iter(refused), false, Instant::now());
        }
        if !registering {
            (self.draining, self.drain_poll, self.has_freed_room) = (None, Poll::default(), true);
        }
    }
}
