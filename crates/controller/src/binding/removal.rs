//! Deregisters what the first stage has cleared for removal, while that stage goes on registering.

use std::time::Duration;

use albatross_api::TargetGroupBinding;
use albatross_plan::binding::service_port;
use albatross_runtime::{Failure, Key, Outcome, metrics};
use k8s_openapi::api::core::v1::Service;

use super::state::Problem;
use super::{NAME, Shared, is_deleting, service_of};

const CATEGORY: &str = "reconcile_targetgroupbinding_error";
const CATCH_UP: Duration = Duration::from_secs(1);

impl Shared {
    pub(super) async fn remove_targets(&self, key: &Key) -> Result<Outcome, Failure> {
        let Some((binding, state)) = self.current(key).filter(|(binding, _)| !is_deleting(binding)) else {
            return Ok(Outcome::Done);
        };
        if state.lock().doomed.is_empty() {
            return Ok(Outcome::Done);
        }
        if !self.view_is_current(key, &binding).await? {
            return Ok(Outcome::RequeueAfter(CATCH_UP));
        }
        let targets = {
            let mut state = state.lock();
            // A later version of the binding has a pass coming, which decides anew.
            let Some(endpoints) = state.endpoints(&binding) else { return Ok(Outcome::Done) };
            let wanted = endpoints.targets();
            let mut targets = std::mem::take(&mut state.doomed);
            targets.retain(|target| !wanted.contains(target) && !endpoints.spares(target));
            // A pass that ran during the last call doomed that call's targets again.
            let held: Vec<_> = state.registered.iter().flat_map(|it| it.possible()).collect();
            targets.retain(|target| held.binary_search(&target).is_ok());
            state.doubt(&targets);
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
            self.queues.targets.add(key.clone());
            return Ok(Outcome::Done);
        };
        let wanted = state.endpoints(&binding).map(|endpoints| endpoints.targets()).unwrap_or_default();
        if targets.iter().any(|target| wanted.contains(target)) {
            self.queues.targets.add(key.clone());
        }
        if state.doomed.is_empty() {
            state.doomed = targets;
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
        // Every target is about to go, and the Service may only be newer than the store.
        let live = self.api::<Service>(key).get_opt(&binding.spec.service_ref.name).await;
        let live = live.map_err(|error| Failure::new(CATEGORY, albatross_runtime::error_chain(&error)))?;
        Ok(service_port(&binding.spec, live.as_ref()).is_err())
    }
}
