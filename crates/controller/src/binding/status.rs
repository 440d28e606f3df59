//! The status stage: writes a binding's `Ready` condition and checkpoint, and removes its finalizer when
//! cleanup is done.

use std::sync::Arc;
use std::time::Duration;

use albatross_api::{BINDING_FINALIZER, StoredBinding, TargetGroupBinding, TargetType};
use albatross_plan::binding::{Slice, checkpoint};
use albatross_runtime::{Failure, Key, Outcome, finalizer, printable, reference};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use super::ledger::RuleStatus;
use super::liveness::Liveness;
use super::problem::Problem;
use super::state::{Progress, State};
use super::watches::last_written;
use super::{Shared, cleanup, is_deleting, service_of};

const RECONCILED: &str = "SuccessfullyReconciled";
pub(super) const HOLDS_BACK: &str = "There is no record of which backend rules this binding uses, so no older rule is revoked until it is corrected or deleted";
/// A checkpoint is written once targets have not changed for this long, so a rollout costs few patches: one to
/// clear it, one to set it, and one to renew its time when the last old Pod has gone.
const QUIET: Duration = Duration::from_secs(3);

/// What the `Ready` condition should say.
struct Verdict {
    is_ready: bool,
    reason: &'static str,
    message: String,
}

impl From<Problem> for Verdict {
    fn from(problem: Problem) -> Self {
        Self { is_ready: false, reason: problem.reason, message: problem.message }
    }
}

/// What to do with the checkpoint annotation, a hash of the endpoints and spec that says that they are applied.
enum Checkpoint {
    Leave,
    Write(String),
    Wait(Duration),
}

/// Returns `None` while work is under way. The stored condition then stays, and its `observedGeneration`
/// shows which spec it describes.
fn verdict(state: &State, rules: &RuleStatus) -> Option<Verdict> {
    let ready = |reason, message: &str| Some(Verdict { is_ready: true, reason, message: message.to_owned() });
    match (&state.progress, &state.removal_problem, rules) {
        (Progress::Failed(problem), _, _) | (_, Some(problem), _) | (_, _, RuleStatus::Failed(problem)) => {
            Some(problem.clone().into())
        }
        (Progress::Registered(_), _, RuleStatus::InPlace)
            if let Liveness::Dead(reason, message) = &state.diagnosis.liveness =>
        {
            Some(Verdict { is_ready: false, reason: reason.into(), message: message.clone() })
        }
        (Progress::Registered(None), _, RuleStatus::InPlace) => ready(RECONCILED, "Successfully reconciled"),
        (Progress::Registered(Some((reason, note))), _, RuleStatus::InPlace) => ready(reason, note),
        _ => None,
    }
}

/// Upstream skips a binding whose checkpoint matches. So one is written only when targets, rules and gates
/// are all done, and it is cleared on a failure or while targets change.
fn next_checkpoint(
    binding: &TargetGroupBinding,
    state: &State,
    rules: &RuleStatus,
    slices: &[Arc<Slice>],
) -> Checkpoint {
    let saved = binding.annotations().get(checkpoint::ANNOTATION).map_or("", String::as_str);
    let clear = if saved.is_empty() { Checkpoint::Leave } else { Checkpoint::Write(String::new()) };
    let Some(endpoints) = state.endpoints(binding) else { return clear };
    if matches!(state.progress, Progress::Failed(_)) || matches!(rules, RuleStatus::Failed(_)) {
        return clear;
    }
    let is_working = state.progress == Progress::Working;
    if saved.is_empty() && (is_working || state.settled_at.is_none()) {
        return Checkpoint::Leave;
    }
    let exact = checkpoint::of(&binding.spec, &endpoints.chosen);
    let is_done = !is_working
        && !state.is_in_doubt()
        && *rules == RuleStatus::InPlace
        && !state.gates.have_work(&endpoints, &binding.name_any());
    match state.settled_at {
        Some(_) if saved == exact && is_done && state.assumption.is_none() => renewal(binding, slices, exact),
        Some(_) if saved == exact => Checkpoint::Leave,
        None if saved == exact && is_working => Checkpoint::Leave,
        Some(since) if is_done => match QUIET.checked_sub(since.elapsed()).filter(|_| saved.is_empty()) {
            Some(rest) => Checkpoint::Wait(rest),
            None => Checkpoint::Write(exact),
        },
        _ => clear,
    }
}

/// Slices change without the endpoints, as when a Pod that has left them ends. The next start trusts only a checkpoint
/// that is newer.
fn renewal(binding: &TargetGroupBinding, slices: &[Arc<Slice>], exact: String) -> Checkpoint {
    let is_outdated =
        binding.spec.target_type == Some(TargetType::Ip) && !checkpoint::is_newer_than(binding, slices);
    let Some(changed_at) = last_written(slices).filter(|_| is_outdated) else { return Checkpoint::Leave };
    match Duration::try_from(Timestamp::now().duration_since(changed_at)).unwrap_or_default() {
        age if age >= QUIET => Checkpoint::Write(exact),
        age => Checkpoint::Wait(QUIET - age),
    }
}

/// Whether a patch failed because the binding has changed or gone. That needs no retry: the watch event for
/// the change queues this stage again.
fn is_conflict_or_gone(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.is_conflict() || status.is_not_found())
}

impl Shared {
    pub(super) async fn report(&self, key: &Key) -> Result<Outcome, Failure> {
        let Some((binding, state)) = self.current(key) else { return Ok(Outcome::Done) };
        if !state.lock().is_for(&binding) {
            return Ok(Outcome::Done);
        }
        if is_deleting(&binding) {
            let (progress, stay) = {
                let state = state.lock();
                (state.progress.clone(), state.finalizer_time_left())
            };
            return self.report_deletion(key, &binding, progress, stay).await;
        }
        let for_rule = state.lock().wait.for_rule.clone();
        if for_rule.is_some_and(|(port, in_use)| self.ledger.lock().admits(key, port, &in_use)) {
            self.queues.targets.add(key.clone());
        }
        let rules = self.ledger.lock().rule_status(key, &binding);
        let slices = self.watches.slices_of(&service_of(&binding));
        let (mut verdict, checkpoint) = {
            let state = state.lock();
            (verdict(&state, &rules), next_checkpoint(&binding, &state, &rules, &slices))
        };
        if let Some(verdict) = verdict.as_mut().filter(|verdict| !verdict.is_ready)
            && self.ledger.lock().may_use_any_rule(key, &binding)
        {
            verdict.message = format!("{}. {HOLDS_BACK}", verdict.message);
        }
        // Write the checkpoint only if the status was not just written. A status write queues this stage
        // again, with the new resource version that the checkpoint patch needs.
        if let Some(verdict) = verdict
            && self.write_verdict(key, &binding, verdict).await?
        {
            return Ok(Outcome::Done);
        }
        match checkpoint {
            Checkpoint::Leave => {}
            Checkpoint::Wait(rest) => self.queues.status.add_after(key.clone(), rest),
            Checkpoint::Write(value) => {
                let now = Timestamp::now().as_second().to_string();
                let annotations = json!({checkpoint::ANNOTATION: value, checkpoint::TIME_ANNOTATION: now});
                let version = &binding.metadata.resource_version;
                let patch = Patch::Merge(
                    json!({"metadata": {"resourceVersion": version, "annotations": annotations}}),
                );
                let api = self.api::<TargetGroupBinding>(key);
                if let Err(error) = api.patch_metadata(&key.name, &PatchParams::default(), &patch).await
                    && !is_conflict_or_gone(&error)
                {
                    return Problem::kube("FailedReconcile", "write the checkpoint", &error)
                        .retry("checkpoint_error");
                }
            }
        }
        Ok(Outcome::Done)
    }

    async fn report_deletion(
        &self,
        key: &Key,
        binding: &TargetGroupBinding,
        progress: Progress,
        stay: Option<Duration>,
    ) -> Result<Outcome, Failure> {
        let rule_status = match progress {
            Progress::Cleared if stay == Some(Duration::ZERO) && self.ledger.lock().has_former_rules(key) => {
                RuleStatus::InPlace
            }
            Progress::Cleared => self.ledger.lock().withdrawal(key),
            Progress::Failed(problem) => RuleStatus::Failed(problem),
            Progress::Working | Progress::Registered(_) => RuleStatus::Pending,
        };
        match rule_status {
            RuleStatus::Pending => {
                return Ok(stay.filter(|rest| !rest.is_zero()).map_or(Outcome::Done, Outcome::RequeueAfter));
            }
            RuleStatus::Failed(problem) => {
                self.write_verdict(key, binding, Verdict { reason: cleanup::FAILED, ..problem.into() })
                    .await?;
            }
            RuleStatus::InPlace => {
                let removed = finalizer::remove::<TargetGroupBinding>(
                    &self.context.client,
                    &binding.metadata,
                    BINDING_FINALIZER,
                );
                if let Err(error) = removed.await {
                    let problem = Problem::kube("FailedRemoveFinalizer", "remove the finalizer", &error);
                    self.warn(binding, problem.reason, &problem.message);
                    return problem.retry("remove_finalizer_error");
                }
            }
        }
        Ok(Outcome::Done)
    }

    /// Sets the `Ready` condition and sends an event, unless the condition is up to date. Returns whether the
    /// binding's resource version changed, by this write or by someone else's.
    async fn write_verdict(
        &self,
        key: &Key,
        binding: &TargetGroupBinding,
        verdict: Verdict,
    ) -> Result<bool, Failure> {
        let generation = binding.metadata.generation;
        let stored = binding.status.clone().unwrap_or_default();
        let (before, mut conditions): (Vec<_>, Vec<_>) =
            stored.conditions.into_iter().partition(|it| it.type_ == "Ready");
        let status = if verdict.is_ready { "True" } else { "False" };
        let since = before
            .iter()
            .find(|ready| ready.status == status)
            .map(|ready| ready.last_transition_time.clone());
        let ready = Condition {
            type_: "Ready".to_owned(),
            status: status.to_owned(),
            reason: verdict.reason.to_owned(),
            message: printable(&verdict.message),
            observed_generation: generation,
            last_transition_time: since.unwrap_or_else(|| Time(Timestamp::now())),
        };
        if before.first() == Some(&ready) && stored.observed_generation == generation {
            return Ok(false);
        }
        conditions.push(ready);
        let patch = Patch::Merge(json!({
            "metadata": {"resourceVersion": binding.metadata.resource_version},
            "status": {"observedGeneration": generation, "conditions": conditions},
        }));
        let written = match self
            .api::<StoredBinding>(key)
            .patch_status(&key.name, &PatchParams::default(), &patch)
            .await
        {
            Ok(written) => written,
            Err(error) if is_conflict_or_gone(&error) => return Ok(true),
            Err(error) => {
                let problem = Problem::kube("FailedUpdateStatus", "write the status", &error);
                self.warn(binding, problem.reason, &problem.message);
                return problem.retry("update_status_error").map(|_| false);
            }
        };
        // An older CRD has no conditions, so the API server drops them and the patch may change nothing. The
        // success event is then skipped, or every pass would repeat it.
        let has_changed = written.metadata.resource_version != binding.metadata.resource_version;
        match verdict.reason {
            RECONCILED if !has_changed => {}
            RECONCILED => self.events.reconciled(&reference::<TargetGroupBinding>(&binding.metadata)),
            reason => self.warn(binding, reason, verdict.message),
        }
        Ok(has_changed)
    }
}
