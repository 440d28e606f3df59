//! The last stage: writes what the others have achieved onto the binding.

use std::time::Duration;

use albatross_api::{BINDING_FINALIZER, TargetGroupBinding};
use albatross_plan::binding::checkpoint;
use albatross_runtime::{Failure, Key, Outcome, finalizer, reference};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use super::ledger::Standing;
use super::state::{Problem, Progress, State};
use super::{Shared, cleanup, is_deleting};

const RECONCILED: &str = "SuccessfullyReconciled";
/// A checkpoint is written once targets have stood still this long, so a rollout costs two patches.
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

enum Checkpoint {
    Leave,
    Write(String),
    Wait(Duration),
}

/// `None` while work is under way: the condition then stays, and its generation shows its age.
fn verdict(state: &State, rules: &Standing) -> Option<Verdict> {
    let ready = |reason, message: &str| Some(Verdict { is_ready: true, reason, message: message.to_owned() });
    match (&state.progress, &state.removal_problem, rules) {
        (Progress::Failed(problem), _, _) | (_, Some(problem), _) | (_, _, Standing::Failed(problem)) => {
            Some(problem.clone().into())
        }
        (Progress::Registered(None), _, Standing::InPlace) => ready(RECONCILED, "Successfully reconciled"),
        (Progress::Registered(Some(note)), _, Standing::InPlace) => ready("TargetsLeftOut", note),
        _ => None,
    }
}

/// Upstream skips a binding whose checkpoint matches, so one is left only while nothing is undone.
fn next_checkpoint(binding: &TargetGroupBinding, state: &State, rules: &Standing) -> Checkpoint {
    let saved = binding.annotations().get(checkpoint::ANNOTATION).map_or("", String::as_str);
    let clear = if saved.is_empty() { Checkpoint::Leave } else { Checkpoint::Write(String::new()) };
    let Some(endpoints) = state.endpoints(binding) else { return clear };
    if matches!(state.progress, Progress::Failed(_)) || matches!(rules, Standing::Failed(_)) {
        return clear;
    }
    let is_working = state.progress == Progress::Working;
    if saved.is_empty() && (is_working || state.settled_at.is_none()) {
        return Checkpoint::Leave;
    }
    let exact = checkpoint::of(&binding.spec, &endpoints.chosen);
    let is_done =
        !is_working && *rules == Standing::InPlace && !state.gates.have_work(&endpoints, &binding.name_any());
    match state.settled_at {
        Some(_) if saved == exact => Checkpoint::Leave,
        None if saved == exact && is_working => Checkpoint::Leave,
        Some(since) if is_done => match QUIET.checked_sub(since.elapsed()).filter(|_| saved.is_empty()) {
            Some(rest) => Checkpoint::Wait(rest),
            None => Checkpoint::Write(exact),
        },
        _ => clear,
    }
}

/// The binding has changed or gone. The store will say so, and that wakes this stage again.
fn is_overtaken(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.is_conflict() || status.is_not_found())
}

impl Shared {
    pub(super) async fn report(&self, key: &Key) -> Result<Outcome, Failure> {
        let Some((binding, state)) = self.current(key) else { return Ok(Outcome::Done) };
        if !state.lock().is_for(&binding) {
            return Ok(Outcome::Done);
        }
        if is_deleting(&binding) {
            let progress = state.lock().progress.clone();
            return self.report_deletion(key, &binding, progress).await;
        }
        let rules = self.ledger.lock().standing(key, &binding);
        let (verdict, checkpoint) = {
            let state = state.lock();
            (verdict(&state, &rules), next_checkpoint(&binding, &state, &rules))
        };
        // A write wakes this stage again, with the resource version that the next one needs.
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
                    && !is_overtaken(&error)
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
    ) -> Result<Outcome, Failure> {
        let standing = match progress {
            Progress::Cleared => self.ledger.lock().withdrawal(key),
            Progress::Failed(problem) => Standing::Failed(problem),
            Progress::Working | Progress::Registered(_) => Standing::Pending,
        };
        match standing {
            Standing::Pending => {}
            Standing::Failed(problem) => {
                self.write_verdict(key, binding, Verdict { reason: cleanup::FAILED, ..problem.into() })
                    .await?;
            }
            Standing::InPlace => {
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

    /// Sets `Ready`, with an event, unless it says this already. Returns whether the binding changed.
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
            message: verdict.message.clone(),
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
            .api::<TargetGroupBinding>(key)
            .patch_status(&key.name, &PatchParams::default(), &patch)
            .await
        {
            Ok(written) => written,
            Err(error) if is_overtaken(&error) => return Ok(true),
            Err(error) => {
                let problem = Problem::kube("FailedUpdateStatus", "write the status", &error);
                self.warn(binding, problem.reason, &problem.message);
                return problem.retry("update_status_error").map(|_| false);
            }
        };
        // An older CRD has no conditions, and drops them: then nothing changed, and nothing is news.
        let has_changed = written.metadata.resource_version != binding.metadata.resource_version;
        match verdict.reason {
            RECONCILED if !has_changed => {}
            RECONCILED => self.events.normal(
                &reference::<TargetGroupBinding>(&binding.metadata),
                RECONCILED,
                verdict.message,
            ),
            reason => self.warn(binding, reason, verdict.message),
        }
        Ok(has_changed)
    }
}
