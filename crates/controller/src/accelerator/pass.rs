//! One pass over a GlobalAccelerator: its writes to AWS, its status, its events and its finalizer.

use std::collections::BTreeSet;
use std::time::Duration;

use albatross_api::accelerator::{FINALIZER, GlobalAccelerator};
use albatross_aws::{Error, ErrorClass};
use albatross_model::accelerator::{LiveAccelerator, is_available_in};
use albatross_plan::accelerator::{Change, Goal, Next, next};
use albatross_runtime::{Failure, Key, Outcome, error_chain, finalizer, reference};
use albatross_translate::Problem;
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use tokio::time::Instant;

use super::Accelerators;
use super::decide::{Decision, decide};
use super::endpoints::Usage;
use super::status::{Readiness, status};
use crate::writes::unless_gone;

/// A failure that a person must mend is tried again this much later.
const SLOW_RETRY: Duration = Duration::from_secs(60);

/// What one pass keeps for the next. A restart loses it, which costs a search by tags and repeated events.
#[derive(Default)]
pub(super) struct Memory {
    uid: Option<String>,
    /// The watch may not show it in the status yet.
    arn: Option<String>,
    waiting_since: Option<Instant>,
    /// The Warnings of the last pass, with their reasons.
    warned: BTreeSet<(&'static str, String)>,
    /// The generation that has had its event of success.
    reconciled: Option<i64>,
}

pub(super) struct Pass<'a> {
    all: &'a Accelerators,
    key: &'a Key,
    /// With the status that was last written.
    object: GlobalAccelerator,
    memory: &'a mut Memory,
    warnings: BTreeSet<(&'static str, String)>,
}

impl<'a> Pass<'a> {
    pub fn new(
        all: &'a Accelerators,
        key: &'a Key,
        object: GlobalAccelerator,
        memory: &'a mut Memory,
    ) -> Self {
        if memory.uid != object.metadata.uid {
            *memory = Memory { uid: object.metadata.uid.clone(), ..Memory::default() };
        }
        Self { all, key, object, memory, warnings: BTreeSet::new() }
    }

    pub async fn run(mut self) -> Result<Outcome, Failure> {
        let outcome = self.act().await;
        for (reason, message) in self.warnings.difference(&self.memory.warned) {
            self.all.events.warning(&reference::<GlobalAccelerator>(&self.object.metadata), reason, message);
        }
        self.memory.warned = self.warnings;
        outcome
    }

    fn is_deleting(&self) -> bool {
        self.object.metadata.deletion_timestamp.is_some()
    }

    async fn act(&mut self) -> Result<Outcome, Failure> {
        let (context, known) =
            (&self.all.context, self.memory.arn.clone().or(self.object.arn().map(str::to_owned)));
        let objects = self.all.watches.referents(&self.object, &context.cluster);
        let decision =
            decide(&context.aws, (&self.object, known.as_deref()), &objects, &context.endpoints.outgoing())
                .await;
        let Decision { mut live, goal, is_paused, has_disowned, problems, unresolved } = match decision {
            Ok(decision) => decision,
            Err(error) => {
                // Until it has been read it may have any load balancer. That must not last until a person acts.
                if known.is_none() || !error.is_temporary() {
                    context.endpoints.reserve(self.key, []);
                }
                return self.fail(None, &error).await;
            }
        };
        let is_stuck = is_paused || goal.is_none();
        self.note(live.as_ref(), is_stuck);
        let reason =
            |problem: &Problem| if problem.is_refusal() { "FailedBuildModel" } else { "DubiousSetting" };
        self.warnings.extend(problems.iter().map(|problem| (reason(problem), problem.to_string())));
        self.warnings.extend(unresolved.iter().map(|problem| ("WarningEndpoints", problem.to_string())));
        let Some(goal) = goal.filter(|_| !is_paused) else {
            let ready = match is_paused {
                true => self.hold(
                    "Paused",
                    "it is paused, so nothing is changed in AWS; remove albatross/paused to go on",
                ),
                false => {
                    Readiness::not("ModelBuildFailed", problems.iter().filter(|problem| problem.is_refusal()))
                }
            };
            self.show(live.as_ref(), &ready, false).await?;
            return Ok(self.rest());
        };

        if let Goal::Serve { wanted, .. } = &goal {
            let added =
                finalizer::add::<GlobalAccelerator>(&context.client, &self.object.metadata, FINALIZER).await;
            if !added.map_err(|error| self.cluster_failure("FailedAddFinalizer", &error))? {
                return Ok(Outcome::Done);
            }
            context.endpoints.reserve(self.key, wanted.endpoint_ids());
        }
        // The same token at every try, so that a read which lags cannot lead to a second accelerator.
        let disowned = known.as_deref().filter(|_| has_disowned).and_then(|arn| arn.rsplit('/').next());
        let token: String = self.memory.uid.as_deref().into_iter().chain(disowned).collect();
        let end = loop {
            let change = match next(&goal, live.as_ref(), &context.settings) {
                Next::Write(change) => change,
                end => break end,
            };
            live = match context.aws.change_accelerator(live.clone(), &change, &token).await {
                Ok(after) => after,
                Err(error) if error.class == ErrorClass::InUse => break Next::Wait,
                Err(error) => return self.fail(live.as_ref(), &error).await,
            };
            if let Change::CreateAccelerator(_) = change {
                self.memory.arn = live.as_ref().map(|live| live.arn.clone());
                self.show(live.as_ref(), &Readiness::provisioning(), false).await?;
            }
        };
        self.note(live.as_ref(), false);
        match self.is_deleting() {
            true => self.end_deletion(live.as_ref(), end).await,
            false => self.end(live.as_ref(), end, &unresolved).await,
        }
    }

    fn note(&mut self, live: Option<&LiveAccelerator>, is_stuck: bool) {
        self.memory.arn =
            live.map(|live| live.arn.clone()).or(self.memory.arn.take().filter(|_| self.is_deleting()));
        let ids: BTreeSet<_> = live.into_iter().flat_map(|live| live.spec.endpoint_ids()).cloned().collect();
        let is_pinned =
            |id: &&String| is_stuck || self.object.endpoints().any(|one| one.id.as_ref() == Some(id));
        let pinned = ids.iter().filter(is_pinned).cloned().collect();
        self.all.context.endpoints.set(
            self.key,
            Usage { ids, pinned },
            live.is_none_or(|live| live.is_deployed),
        );
    }

    async fn end(
        &mut self,
        live: Option<&LiveAccelerator>,
        end: Next,
        unresolved: &[Problem],
    ) -> Result<Outcome, Failure> {
        let is_deployed = live.is_some_and(|live| live.is_deployed);
        let ready = match end {
            Next::Hold(hold) => self.hold(hold.reason, hold.message),
            _ if !unresolved.is_empty() => Readiness::not("EndpointLoadFailed", unresolved),
            Next::Done if is_deployed => Readiness::ready(),
            _ => Readiness::provisioning(),
        };
        self.show(live, &ready, end == Next::Done).await?;
        let reconciled = self.object.metadata.generation.filter(|_| ready.status == "True");
        if reconciled.is_some() && std::mem::replace(&mut self.memory.reconciled, reconciled) != reconciled {
            self.all.events.reconciled(&reference::<GlobalAccelerator>(&self.object.metadata));
        }
        Ok(if is_deployed && unresolved.is_empty() { self.rest() } else { self.poll() })
    }

    async fn end_deletion(&mut self, live: Option<&LiveAccelerator>, end: Next) -> Result<Outcome, Failure> {
        if end != Next::Done {
            self.show(
                live,
                &Readiness::not("AcceleratorDeleting", ["AWS is disabling the accelerator"]),
                false,
            )
            .await?;
            return Ok(self.poll());
        }
        let removed = finalizer::remove::<GlobalAccelerator>(
            &self.all.context.client,
            &self.object.metadata,
            FINALIZER,
        )
        .await;
        removed.map_err(|error| self.cluster_failure("FailedRemoveFinalizer", &error)).map(|()| Outcome::Done)
    }

    fn hold(&mut self, reason: &'static str, message: &str) -> Readiness {
        self.warnings.insert((reason, message.to_owned()));
        Readiness::not(reason, [message])
    }

    /// No watch tells of AWS's progress.
    fn poll(&mut self) -> Outcome {
        let waited = self.memory.waiting_since.get_or_insert_with(Instant::now).elapsed();
        Outcome::RequeueAfter((waited / 4).clamp(Duration::from_secs(1), SLOW_RETRY))
    }

    /// Looks for hand edits as often as the drift scan does.
    fn rest(&mut self) -> Outcome {
        self.memory.waiting_since = None;
        let context = &self.all.context;
        let interval = context.settings.drift_scan_interval.filter(|_| is_available_in(context.aws.region()));
        interval.map_or(Outcome::Done, Outcome::RequeueAfter)
    }

    async fn fail(&mut self, live: Option<&LiveAccelerator>, error: &Error) -> Result<Outcome, Failure> {
        self.warnings
            .insert((if self.is_deleting() { "FailedCleanup" } else { "FailedDeploy" }, error.to_string()));
        self.memory.reconciled = None;
        self.show(live, &Readiness::not("DeploymentFailed", [error]), false).await?;
        let failure = Failure::new("deploy_model_error", error);
        Err(if error.is_temporary() { failure } else { failure.retry_after(SLOW_RETRY) })
    }

    fn cluster_failure(&mut self, reason: &'static str, error: &kube::Error) -> Failure {
        self.warnings.insert((reason, error_chain(error)));
        Failure::new("update_object_error", error_chain(error))
    }

    async fn show(
        &mut self,
        live: Option<&LiveAccelerator>,
        ready: &Readiness,
        is_applied: bool,
    ) -> Result<(), Failure> {
        let status = Some(status(&self.object, live, ready, is_applied));
        if status != self.object.status {
            let api =
                Api::<GlobalAccelerator>::namespaced(self.all.context.client.clone(), &self.key.namespace);
            let patch =
                Patch::Merge(json!({"metadata": {"uid": self.object.metadata.uid}, "status": status}));
            let written =
                unless_gone(api.patch_status(&self.key.name, &PatchParams::default(), &patch).await);
            written.map_err(|error| self.cluster_failure("FailedUpdateStatus", &error))?;
            self.object.status = status;
        }
        Ok(())
    }
}
