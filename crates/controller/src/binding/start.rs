//! What the binding controller does once, as it begins to lead. Listing a cluster's Pods takes seconds, so the bindings
//! whose endpoints are changing read their own Pods and do not wait for that.

use std::time::Duration;

use albatross_api::{TargetGroupBinding, TargetType};
use albatross_aws::CallPriority;
use albatross_runtime::Key;
use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;

use super::assumption::Assumption;
use super::state::Progress;
use super::watches::last_written;
use super::{Controller, Shared, is_deleting, service_of};
use crate::recency;

const FIRST_PASS_POLL: Duration = Duration::from_millis(50);

impl Controller {
    pub(super) async fn start(&self) {
        let warm_up = async {
            let bindings = self.context.cluster.bindings.list();
            if bindings.iter().any(|binding| binding.spec.target_type == Some(TargetType::Ip)) {
                // A registration that needs what this reads tries again, and reports any error.
                _ = self.backends.warm_up().await;
            }
        };
        let queue = async {
            if !self.watches.pods.is_synced() {
                self.queue_changing();
                self.watches.pods.synced().await;
            }
            self.follow_pods();
            self.queue_changing();
            self.latest_first(|_| true).into_iter().for_each(|(key, _)| self.queues.targets.add_low(key));
        };
        tokio::join!(warm_up, queue);
        self.check_assumptions().await;
    }

    /// Queues the few bindings whose endpoints changed last, if the previous leader may not have finished with them.
    fn queue_changing(&self) {
        let is_changing = |binding: &TargetGroupBinding| !self.has_fresh_checkpoint(binding);
        for (key, _) in self.latest_first(is_changing).into_iter().filter(|(_, is_urgent)| *is_urgent) {
            // Slices often change without the endpoints. A low pass relies on a checkpoint that still matches, so that
            // checking it does not hold up the Pods that are ready.
            match self.may_be_assumed(&key) {
                true => self.queues.targets.add_low(key),
                false => self.queues.targets.add(key),
            }
        }
    }

    /// Reads, one at a time and behind all changes, the target groups whose checkpoints are not left to the drift scan
    /// to check.
    async fn check_assumptions(&self) {
        let mut keys = self.latest_first(|_| true);
        // A first pass that has no checkpoint to rely on may wait long for AWS, so those bindings come last.
        keys.sort_by_cached_key(|(key, _)| self.awaits_first_pass(key) && !self.may_be_assumed(key));
        let has_scan = self.context.settings.drift_scan_interval.is_some();
        let needs_check = |assumption| assumption == Assumption::InDoubt || !has_scan;
        for (key, is_urgent) in keys {
            while self.awaits_first_pass(&key) {
                tokio::time::sleep(FIRST_PASS_POLL).await;
            }
            let current = self.current(&key);
            let Some((_, state)) =
                current.filter(|(_, state)| state.lock().assumption.is_some_and(needs_check))
            else {
                continue;
            };
            let priority = if is_urgent { CallPriority::Verify } else { CallPriority::Scan };
            if priority.scope(self.check_targets(&key)).await.is_err() {
                self.start_over(&key, &state);
            }
        }
    }

    /// The matching bindings by the last change to their slices, each with whether it is urgent.
    fn latest_first(&self, matches: impl Fn(&TargetGroupBinding) -> bool) -> Vec<(Key, bool)> {
        let bindings = self.context.cluster.bindings.list().into_iter().filter(|binding| matches(binding));
        let changes = bindings
            .map(|it| (Key::of(&it.metadata), last_written(&self.watches.slices_of(&service_of(&it)))));
        recency::order(changes, Timestamp::now()).collect()
    }
}

impl Shared {
    /// Whether the store has the Pods that a pass over the binding needs. If it has not, the end of the list queues the
    /// binding again. Until then the removal stage waits too.
    pub(super) async fn has_pods_of(&self, binding: &TargetGroupBinding) -> bool {
        let (pods, key) = (&self.watches.pods, service_of(binding));
        if pods.is_synced() {
            return true;
        }
        let service = self.context.cluster.services.get_key(&key);
        let selector = service.as_ref().and_then(|service| service.spec.as_ref()?.selector.as_ref());
        let is_simple = binding.spec.target_type == Some(TargetType::Ip) && !is_deleting(binding);
        let Some(selector) = selector.filter(|selector| is_simple && !selector.is_empty()) else {
            return false;
        };
        let labels = selector.iter().map(|(key, value)| format!("{key}={value}")).join(",");
        let is_read = pods.read_ahead::<Pod>(&key.namespace, &labels).await == Ok(true);
        let slices = self.watches.slices_of(&key);
        let mut named = slices.iter().flat_map(|slice| slice.pods());
        pods.is_synced() || is_read && named.all(|(namespace, name)| pods.get(namespace, name).is_some())
    }

    fn may_be_assumed(&self, key: &Key) -> bool {
        let binding = self.context.cluster.bindings.get_key(key);
        binding.is_some_and(|binding| self.assumption_for(&binding).is_some())
    }

    fn awaits_first_pass(&self, key: &Key) -> bool {
        let is_live =
            self.context.cluster.bindings.get_key(key).is_some_and(|binding| !is_deleting(&binding));
        is_live
            && self.current(key).is_none_or(|(_, state)| {
                let state = state.lock();
                state.progress == Progress::Working && state.registered.is_none()
            })
    }
}
