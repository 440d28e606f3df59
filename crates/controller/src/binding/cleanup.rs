//! Undoes the work of a binding that is being deleted.

use std::collections::BTreeSet;

use albatross_api::{BINDING_FINALIZER, TargetGroupBinding};
use albatross_aws::{ErrorClass, Priority};
use albatross_runtime::Key;
use kube::ResourceExt;
use parking_lot::Mutex;

use super::Shared;
use super::state::{Problem, Progress, State};

pub(super) const FAILED: &str = "FailedCleanup";

impl Shared {
    /// Takes out the targets, then opens the gates and gives up the rules. The status stage lets the
    /// binding go once those have been revoked.
    pub(super) async fn clean_up(
        &self,
        key: &Key,
        binding: &TargetGroupBinding,
        state: &Mutex<State>,
    ) -> Result<Progress, Problem> {
        {
            let mut state = state.lock();
            state.begin(binding, None);
            state.doomed.clear();
            if state.progress == Progress::Cleared {
                return Ok(Progress::Cleared);
            }
        }
        if binding.finalizers().iter().any(|name| name == BINDING_FINALIZER) {
            Priority::Targets.scope(self.deregister_all(key, binding, state)).await?;
            if binding.spec.multi_cluster_target_group {
                self.delete_record(key).await?;
            }
            let writing = state.lock().gates.writing.clone();
            let _writing = writing.lock().await;
            self.expect_latecomers(key);
            self.release_gates(key)
                .await
                .map_err(|error| Problem::kube(FAILED, "open a readiness gate", &error))?;
        }
        self.withdraw_claim(key, binding);
        Ok(Progress::Cleared)
    }

    async fn deregister_all(
        &self,
        key: &Key,
        binding: &TargetGroupBinding,
        state: &Mutex<State>,
    ) -> Result<(), Problem> {
        if binding.spec.target_group_arn.is_empty() {
            return Ok(());
        }
        // Another binding has the target group, and takes out whatever it does not want itself.
        if self.rivals(binding).any(|rival| !rival.spec.multi_cluster_target_group) {
            return Ok(());
        }
        self.load_record(key, binding, state).await?;
        let group = self.backends.target_group(&binding.spec);
        let mut targets: BTreeSet<_> = match group.health().await {
            Ok(listed) => listed.into_keys().collect(),
            Err(error) if error.class == ErrorClass::NotFound => return Ok(()),
            // Only a malformed ARN is refused so, and nothing can have been registered under that.
            Err(error) if error.code == "ValidationError" && error.action == "DescribeTargetHealth" => {
                return Ok(());
            }
            Err(error) => return Err(Problem::aws(FAILED, &error)),
        };
        {
            let state = state.lock();
            // The read may not show our latest registrations yet.
            targets.extend(state.registered.iter().flat_map(|registered| registered.possible()).cloned());
            targets.retain(|target| state.record.as_ref().is_none_or(|ours| ours.contains(target)));
        }
        let written = group.deregister(&Vec::from_iter(targets)).await;
        written.error.map_or(Ok(()), |error| Err(Problem::aws(FAILED, &error)))
    }

    /// Drops what is remembered of a binding that no longer exists.
    pub(super) fn forget(&self, key: &Key) {
        self.states.lock().remove(key);
        self.forget_gates(key);
        let wakes = self.ledger.lock().forget(key);
        self.follow(wakes);
    }
}
