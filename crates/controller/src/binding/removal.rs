//! The removal stage: deregisters the targets that the targets stage has picked, and follows their draining.
//! It has its own queue, so that registrations do not wait for it.

use std::time::Duration;

use albatross_api::TargetGroupBinding;
use albatross_plan::binding::service_port;
use albatross_runtime::{Failure, Key, Outcome, metrics};
use k8s_openapi::api::core::v1::Service;

use super::problem::Problem;
use super::{NAME, Shared, is_deleting, service_of};

const CATEGORY: &str = "reconcile_targetgroupbinding_error";
const CATCH_UP: Duration = Duration::from_secs(1);

impl Shared {
    pub(super) async fn remove_targets(&self, key: &Key) -> Result<Outcome, Failure> {
        let Some((binding, state)) = self.current(key).filter(|(binding, _)| !is_deleting(binding)) else {
            return Ok(self.follow_draining(key).await);
        };
        if state.lock().to_deregister.is_empty() {
            return Ok(self.follow_draining(key).await);
        }
        if !self.view_is_current(key, &binding).await? {
            return Ok(Outcome::RequeueAfter(CATCH_UP));
        }
        let targets = {
            let mut state = state.lock();
            // If the binding has changed since these targets were picked, a queued targets pass will pick again.
            let Some(endpoints) = state.endpoints(&binding) else { return Ok(Outcome::Done) };
            let wanted = endpoints.targets();
            let mut targets = std::mem::take(&mut state.to_deregister);
            targets.retain(|target| !wanted.contains(target) && !endpoints.spares(target));
            // A targets pass that ran during the last call may have picked that call's targets again. Skip
            // those that are already deregistered.
            let held: Vec<_> = state.registered.iter().flat_map(|it| it.possible()).collect();
            targets.retain(|target| held.binary_search(&target).is_ok());
            state.mark_unconfirmed(&targets);
            state.removing.clone_from(&targets);
            targets
        };
        self.queues.status.add(key.clone());

        let _timer = metrics::stage(NAME, "deregister_targets");
        let written = self.backends.target_group(&binding.spec).deregister(&targets).await;
        let problem = written.error.as_ref().map(|error| Problem::aws("FailedReconcile", error));
        let mut state = state.lock();
        state.note(&written, false);
        state.removing.clear();
        state.removal_problem.clone_from(&problem);
        let Some(problem) = problem else {
            drop(state);
            self.tell_departed_nodes(&targets);
            self.queues.targets.add(key.clone());
            return Ok(Outcome::Done);
        };
        let wanted = state.endpoints(&binding).map(|endpoints| endpoints.targets()).unwrap_or_default();
        if targets.iter().any(|target| wanted.contains(target)) {
            self.queues.targets.add(key.clone());
        }
        if state.to_deregister.is_empty() {
            state.to_deregister = targets;
        }
        self.queues.status.add(key.clone());
        problem.retry(CATEGORY)
    }

    /// Whether the stores can be trusted to say that a target is no longer wanted.
    async fn view_is_current(&self, key: &Key, binding: &TargetGroupBinding) -> Result<bool, Failure> {
        let services = &self.context.cluster.services;
        if !self.watches.are_live() || !services.is_current() {
            return Ok(false);
        }
        if service_port(&binding.spec, services.get_key(&service_of(binding)).as_deref()).is_ok() {
            return Ok(true);
        }
        // The store lacks the Service or its port, so every target is about to go. Confirm that with the API
        // server, because the store may be behind.
        let live = self.api::<Service>(key).get_opt(&binding.spec.service_ref.name).await;
        let live = live.map_err(|error| Failure::new(CATEGORY, albatross_runtime::error_chain(&error)))?;
        Ok(service_port(&binding.spec, live.as_ref()).is_err())
    }
}
