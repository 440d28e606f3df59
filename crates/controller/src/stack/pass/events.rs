//! Composes the text of a pass's events and log lines.
//!
//! The `report_` methods mostly add to the pass's [`Report`](super::report::Report). When the pass ends, only
//! the new events in it are sent. A Warning that must come before an AWS write is sent at once.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use albatross_api::status::State;
use albatross_model::{DELETION_PROTECTION, Model, ResourceKey, ResourceKind, TroubleKind};
use albatross_plan::HoldReason;
use albatross_runtime::blocking;
use albatross_translate::{Field, ObjectRef, Problem};
use itertools::Itertools;
use tokio::time::Instant;

use super::Pass;
use super::finalizers::FINALIZERS;
use super::mark::Mark;
use crate::deploy;
use crate::front_end::{Desired, Object, Owner};
use crate::meters::{DRIFT_REPAIRS, kind_label};
use crate::stack::decide::controls;
use crate::stack::decide::desired::Withheld;
use crate::stack::decide::partition::{Partition, StayReason};
use crate::stack::{Finding, PassError, Stage};

const BLOCKED: &str = "DeletionBlocked";

impl Pass<'_> {
    /// Logs the model if it differs from the one last logged. Returns true if it is unchanged.
    pub(super) fn log_if_changed(&mut self, model: &Model) -> bool {
        let json = blocking(|| serde_json::to_string(model)).unwrap_or_default();
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(&json);
        if self.memory.logged.replace(hash) == Some(hash) {
            return true;
        }
        tracing::info!(model = json, "successfully built model");
        self.memory.was_settled = false;
        // Each edit should get a new success event. With no last good version to compare, a changed model is
        // the only sign of an edit.
        if !self.front_end.keeps_last_good() {
            self.memory.reconciled.clear();
        }
        false
    }

    /// Tells members what another member's change is about to do to them, and waits until the events are written.
    pub(super) async fn give_notice(&mut self, desired: &Desired, partition: &Partition) {
        let earlier = std::mem::take(&mut self.memory.notified);
        for owner in &partition.staying {
            for notice in desired.notices.get(&owner.id).into_iter().flatten() {
                let said = (owner.uid().to_owned(), notice.to_string());
                if !earlier.contains(&said) {
                    self.reconciler.recorder.forewarn(&owner.object.reference(), "Notice", &said.1);
                }
                self.memory.notified.insert(said);
            }
        }
        if !self.memory.notified.is_subset(&earlier) {
            self.reconciler.recorder.flush().await;
        }
    }

    /// Warns of the steps of the next deploy that can lose requests.
    pub(super) fn forewarn<'o>(
        &self,
        outcome: &deploy::Outcome,
        concerned: impl Fn(Option<&ResourceKey>) -> Vec<&'o Owner>,
    ) {
        for notice in outcome.notices.iter().filter(|notice| notice.disruptive) {
            let message = format!("{}: {}", notice.resource, notice.message);
            tracing::warn!(stackID = %self.stack, reason = "Notice", "{message}");
            for owner in concerned(Some(&notice.resource)) {
                self.reconciler.recorder.forewarn(&owner.object.reference(), "Notice", &message);
            }
        }
    }

    pub(super) fn report_kept_out(&mut self, kept_out: &[(Object, Problem)]) {
        for (object, problem) in kept_out {
            self.report.count_as_refused(object);
            self.report.warn_as(State::Refused, object, Stage::Build.reason(), problem);
        }
    }

    /// Returns whether the stack is paused.
    pub(super) fn report_pause(&mut self, owners: &[Owner]) -> bool {
        let name = |one: &ObjectRef| {
            if one.name.namespace.is_empty() { one.to_string() } else { one.name.to_string() }
        };
        let pausing = controls::pausing(owners).iter().map(name).join(", ");
        if pausing.is_empty() {
            return false;
        }
        let message = format!(
            "Stack {} is paused, so no change or deletion reaches its load balancer, while targets keep \
             following the Pods. To resume, remove the annotation albatross/paused from {pausing}",
            self.stack
        );
        for owner in owners {
            self.report.warn_as(State::Paused, &owner.object, "Paused", &message);
            self.report_controls(owner);
        }
        self.memory.reconciled.clear();
        true
    }

    /// Reports mistakes in an owner's `albatross/` annotations. Only for owners that are not built, since a
    /// build reports them itself.
    pub(super) fn report_controls(&mut self, owner: &Owner) {
        for problem in &owner.controls.problems {
            self.report.warn(&owner.object, "DubiousSetting", problem);
        }
    }

    pub(super) fn report_held(&mut self, partition: &Partition) {
        for owner in &partition.staying {
            let Some((why, problem)) = partition.held.get(&owner.id) else { continue };
            let (state, reason) = match why {
                StayReason::Undecidable => {
                    self.report.count_as_refused(&owner.object);
                    (State::Refused, self.front_end.names().undecidable_reason)
                }
                StayReason::NeedsConsent => {
                    self.report.held = true;
                    (State::Held, "ConsentNeeded")
                }
                StayReason::Paused => (State::Paused, "Paused"),
                StayReason::Moving => continue,
            };
            self.report.warn_as(state, &owner.object, reason, problem);
            self.report_controls(owner);
        }
    }

    pub(super) fn report_protection(&mut self, protectors: &[&Owner]) {
        for owner in protectors {
            let source = owner.protection_source();
            let message = format!(
                "The load balancer stays, because {source} {DELETION_PROTECTION}=true. \
                 Change that to false to let it be deleted"
            );
            self.report.warn_as(State::Held, &owner.object, "DeletionProtected", message);
        }
        self.report.held = true;
    }

    /// Reports the problems that the build found, and the refusals of the `blamed` members.
    pub(super) fn report_problems(&mut self, desired: &Desired, partition: &Partition, blamed: &Withheld) {
        for (owner, kept) in partition.owners().cartesian_product(&desired.unwatched) {
            self.report.warn(&owner.object, "UnwatchedMembers", kept);
        }
        for owner in partition.staying.iter().filter(|owner| !partition.held.contains_key(&owner.id)) {
            let blame = blamed.get(&owner.id);
            for problem in desired.problems.get(&owner.id).into_iter().flatten().chain(blame) {
                let stage = if blame == Some(problem) { Stage::Deploy } else { Stage::Build };
                if problem.certificate_trouble() == Some(TroubleKind::Pending) {
                    self.report.wait(&owner.object, format!("waiting for a certificate: {}", problem.cause));
                    continue;
                }
                let reason = match problem.is_refusal() {
                    _ if let Some(reason) = problem.certificate_trouble().and_then(certificate_reason) => {
                        reason
                    }
                    true if problem.field == Field::Path(FINALIZERS.to_owned()) => {
                        Stage::AddFinalizer.reason()
                    }
                    true => self.front_end.refusal_reason(problem).unwrap_or(stage.reason()),
                    false if desired.is_waiting => "WaitingForListener",
                    false => "DubiousSetting",
                };
                self.report.warn(&owner.object, reason, problem);
                if let Some(mark) = mark_of(problem, reason, desired.is_waiting) {
                    self.report.mark(&owner.object, mark);
                }
            }
            if !desired.is_current(owner) || desired.lacks_secret(owner) {
                let has_no_fault = desired.idle.contains(&owner.id) || desired.awaits_certificate(owner);
                if !desired.is_waiting && (!has_no_fault || desired.has_refusal(owner)) {
                    self.report.count_as_refused(&owner.object);
                }
                self.memory.reconciled.remove(owner.uid());
            }
        }
    }

    /// Reports a deploy's holds, notices, failures and waits, each to the owners that `concerned` picks for its
    /// resource.
    pub(super) fn report_outcome<'o>(
        &mut self,
        outcome: &deploy::Outcome,
        concerned: impl Fn(Option<&ResourceKey>) -> Vec<&'o Owner>,
    ) {
        let since = self.memory.failing_since.take().unwrap_or_else(Instant::now);
        self.memory.failing_since = (!outcome.failures.is_empty()).then_some(since);
        let failed_for = since.elapsed();
        let holds = outcome.holds.iter().map(|hold| {
            let is_for_all =
                hold.reason == HoldReason::NeedsConsent && hold.resource.kind == ResourceKind::LoadBalancer;
            let message = match is_for_all && concerned(None).iter().any(|owner| owner.is_reserved) {
                true => {
                    format!("{}. In this group that annotation counts only on the IngressClass", hold.message)
                }
                false => hold.message.clone(),
            };
            (Some(&hold.resource), Some(State::Held), reason_of(hold.reason), message)
        });
        let notices = (outcome.notices.iter()).map(|notice| {
            (Some(&notice.resource), None, "Notice", format!("{}: {}", notice.resource, notice.message))
        });
        let failures = (outcome.failures.iter()).map(|failure| {
            (failure.resource.as_ref(), state_after(failure), Stage::Deploy.reason(), failure.to_string())
        });
        for (resource, state, reason, message) in holds.chain(notices).chain(failures) {
            for owner in concerned(resource) {
                match state {
                    Some(State::Pending) => {
                        self.report.warn(&owner.object, reason, &message);
                        self.report.mark(
                            &owner.object,
                            Mark::of_failure(State::Pending, reason, &message, failed_for),
                        );
                    }
                    Some(_) if !owner.is_member() => {
                        self.report.warn_as(State::Held, &owner.object, reason, &message)
                    }
                    Some(state) => self.report.warn_as(state, &owner.object, reason, &message),
                    None => self.report.warn(&owner.object, reason, &message),
                }
            }
        }
        for (blocker, owner) in outcome.blockers.iter().cartesian_product(concerned(None)) {
            self.report_blocker(owner, blocker);
        }
        for wait in outcome.waits.iter().filter(|wait| outcome.pending.contains(&wait.resource)) {
            concerned(Some(&wait.resource))
                .into_iter()
                .for_each(|owner| self.report.wait(&owner.object, wait));
        }
        self.report.held |= !outcome.holds.is_empty();

        let (lasting, passing): (Vec<_>, Vec<_>) =
            outcome.failures.iter().partition(|one| one.error.needs_a_person());
        let refused = lasting.iter().flat_map(|failure| concerned(failure.resource.as_ref()));
        refused.for_each(|owner| self.report.count_as_refused(&owner.object));
        if !outcome.failures.is_empty() {
            let message = outcome.failures.iter().join("; ");
            self.error = Some(PassError::new(Stage::Deploy, message, passing.is_empty()));
        }
    }

    /// What is left over for an owner that stays does not bear on its state.
    pub(super) fn report_blocker(&mut self, owner: &Owner, blocker: &str) {
        let message = format!("A deletion is blocked: {blocker}");
        match owner.is_member() {
            true => self.report.warn(&owner.object, BLOCKED, message),
            false => self.report.warn_as(State::Held, &owner.object, BLOCKED, message),
        }
    }

    /// Sends one success event when a member has been applied, unless one of its resources has a held change.
    pub(super) fn report_success(
        &mut self,
        member: &Owner,
        is_applied: bool,
        outcome: &deploy::Outcome,
        desired: &Desired,
    ) {
        // A dependent's status says as much, and there can be thousands of them.
        if member.object.is_dependent() {
            return;
        }
        let alone = std::slice::from_ref(member);
        let is_held =
            outcome.holds.iter().any(|hold| !desired.concerned(Some(&hold.resource), alone).is_empty());
        if !is_applied || desired.lacks_secret(member) {
            self.memory.reconciled.remove(member.uid());
        } else if !is_held && self.memory.reconciled.insert(member.uid().to_owned()) {
            self.reconciler.recorder.reconciled(&member.object.reference());
        }
    }

    /// Reports the deploy's writes as drift repairs. They are repairs only if the scan found the stack
    /// changed in AWS, and the model is unchanged and was already fully deployed.
    pub(super) fn report_drift(
        &mut self,
        outcome: &deploy::Outcome,
        desired: &Desired,
        partition: &Partition,
        is_unchanged: bool,
    ) {
        if self.finding.take() != Some(Finding::Changed) || !is_unchanged || !self.memory.was_settled {
            return;
        }
        let mut repairs: BTreeMap<&ObjectRef, (&Owner, Vec<String>)> = BTreeMap::new();
        for (resource, actions) in outcome.written.iter().map(|(key, action)| (key, action)).into_group_map()
        {
            DRIFT_REPAIRS.with([&kind_label(resource.kind)]).inc();
            for owner in desired.concerned(Some(resource), &partition.staying) {
                let repair = format!("{resource} ({})", actions.iter().unique().join(", "));
                repairs.entry(&owner.id).or_insert((owner, Vec::new())).1.push(repair);
            }
        }
        for (owner, repairs) in repairs.into_values() {
            let message =
                format!("Changed outside the cluster, and put back: {}", repairs.iter().sorted().join(", "));
            self.reconciler.recorder.warning(&owner.object.reference(), "DriftRepaired", message);
        }
    }
}

/// How a problem of the build bears on its object's state. Most warnings do not.
fn mark_of(problem: &Problem, reason: &'static str, is_waiting: bool) -> Option<Mark> {
    let (state, reason) = match problem.certificate_trouble() {
        _ if problem.is_refusal() => (State::Refused, reason),
        Some(TroubleKind::NoSecret) => (State::Pending, reason),
        Some(TroubleKind::NotRenewed) => (State::Degraded, reason),
        _ if is_waiting => (State::Pending, reason),
        _ if problem.is_missing_backend() => (State::Degraded, "BackendNotFound"),
        _ => return None,
    };
    Some(Mark::new(state, reason, problem))
}

/// A failure that names no resource is of a read or a removal, which keeps nothing from going live.
fn state_after(failure: &deploy::Failure) -> Option<State> {
    match (&failure.resource, failure.error.needs_a_person()) {
        (Some(_), true) => Some(State::Refused),
        (Some(_), false) => Some(State::Pending),
        (None, true) => Some(State::Degraded),
        (None, false) => None,
    }
}

fn reason_of(hold: HoldReason) -> &'static str {
    match hold {
        HoldReason::NeedsConsent => "ConsentNeeded",
        HoldReason::DeletionProtection => "DeletionProtected",
        HoldReason::RuleQuota => "RuleQuotaFull",
        HoldReason::NoTargets => "NoTargets",
        HoldReason::NoBackendRule => "NoBackendRule",
        HoldReason::LoadBalancerFailed => "LoadBalancerFailed",
    }
}

fn certificate_reason(trouble: TroubleKind) -> Option<&'static str> {
    match trouble {
        TroubleKind::NoSecret | TroubleKind::Failed => Some("NoCertificate"),
        TroubleKind::NotRenewed => Some("CertificateNotRenewed"),
        TroubleKind::Pending | TroubleKind::Differs => None,
    }
}
