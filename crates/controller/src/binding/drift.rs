//! Finds targets and backend rules that were changed in AWS, and has them put right.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use albatross_api::{TargetGroupBinding, TargetType};
use albatross_aws::{Error, ErrorClass, Priority};
use albatross_plan::binding::{Health, Surprises, Target};
use albatross_runtime::Key;
use itertools::Itertools;
use parking_lot::Mutex;

use super::backend_groups::Job;
use super::state::{Progress, State};
use super::{Controller, Shared, is_deleting, some_of};
use crate::meters::DRIFT_REPAIRS;

const DRIFT: &str = "DriftRepaired";
const FIRST_PASS_POLL: Duration = Duration::from_millis(50);

impl Controller {
    /// Reads one binding's targets, in one call, and repairs what was changed by hand.
    pub async fn check_targets(&self, key: &Key) -> Result<(), Error> {
        let Some((binding, state)) = self.current(key) else { return Ok(()) };
        if is_deleting(&binding) || state.lock().registered.is_none() {
            return Ok(());
        }
        self.read_targets(key, &binding, &state).await.map(drop)
    }

    /// Reads the backend security groups, and which of them the nodes are in, with a call each, and
    /// repairs what was changed by hand.
    pub async fn check_backend_rules(&self) -> Result<(), Error> {
        if self.backends.nodes_changed_groups().await? {
            for binding in self.context.cluster.bindings.list() {
                self.queues.claims.add_low(Key::of(&binding.metadata));
            }
        }
        let ids = self.ledger.lock().groups.keys().cloned().collect_vec();
        let asked = Instant::now();
        let mut found = self.backends.rules_of(&ids).await?;
        for id in ids {
            let differs = match (self.ledger.lock().groups.get_mut(&id), found.remove(&id)) {
                (Some(group), Some(live)) => group.observe(live, asked, self.backends.read_lag()),
                (Some(group), None) => group.live.take().is_some(),
                (None, _) => false,
            };
            if differs {
                self.report_rule_drift(&id);
                self.queues.groups.add(Job::Group(id));
            }
        }
        Ok(())
    }

    /// Checks, behind all other work, the bindings that were taken on the word of their checkpoints.
    pub(super) async fn verify_after_start(&self) {
        let bindings = self.context.cluster.bindings.list();
        if bindings.iter().any(|binding| binding.spec.target_type == Some(TargetType::Ip)) {
            // A registration that needs the answer asks again, and reports the failure.
            _ = self.backends.warm_up().await;
        }
        let keys = bindings.into_iter().map(|binding| Key::of(&binding.metadata)).collect_vec();
        for key in keys {
            while self.awaits_first_pass(&key) {
                tokio::time::sleep(FIRST_PASS_POLL).await;
            }
            let Some((_, state)) = self.current(&key).filter(|(_, state)| state.lock().assumed) else {
                continue;
            };
            if Priority::Scan.scope(self.check_targets(&key)).await.is_err() {
                self.start_over(&key, &state);
            }
        }
    }
}

impl Shared {
    /// Reads the health of a binding's targets. Any read is also a chance to notice drift.
    pub(super) async fn read_targets(
        &self,
        key: &Key,
        binding: &TargetGroupBinding,
        state: &Mutex<State>,
    ) -> Result<BTreeMap<Target, Health>, Error> {
        let asked = Instant::now();
        let health = self.backends.target_group(&binding.spec).health().await.inspect_err(|error| {
            if error.class == ErrorClass::NotFound {
                self.start_over(key, state);
            }
        })?;
        let mut state = state.lock();
        state.assumed = false;
        let listed = health.keys().cloned().collect();
        let Surprises { mut gone, mut appeared } = state
            .registered
            .as_mut()
            .map(|registered| registered.observe(&listed, asked, self.backends.read_lag()))
            .unwrap_or_default();
        if gone.is_empty() && appeared.is_empty() {
            return Ok(health);
        }
        self.queues.targets.add(key.clone());

        let wanted = state.endpoints(binding).map(|endpoints| endpoints.targets()).unwrap_or_default();
        gone.retain(|target| wanted.contains(target));
        appeared.retain(|target| !wanted.contains(target) && !binding.spec.multi_cluster_target_group);
        for (targets, what) in [
            (&gone, "deregistered outside the cluster; registering"),
            (&appeared, "registered outside the cluster; deregistering"),
        ] {
            if !targets.is_empty() {
                DRIFT_REPAIRS.with(["targets"]).inc();
                self.warn(binding, DRIFT, format!("Targets were {what} {}", some_of(targets, ", ")));
            }
        }
        state.repairs.extend(gone);
        Ok(health)
    }

    fn awaits_first_pass(&self, key: &Key) -> bool {
        let Some((_, state)) = self.current(key) else {
            return self.context.cluster.bindings.get_key(key).is_some();
        };
        let state = state.lock();
        state.progress == Progress::Working && state.registered.is_none()
    }

    /// Has the next pass read the target group itself, and so report why that fails.
    fn start_over(&self, key: &Key, state: &Mutex<State>) {
        let mut state = state.lock();
        (state.registered, state.settled_at) = (None, None);
        self.queues.targets.add_low(key.clone());
    }

    fn report_rule_drift(&self, id: &str) {
        let changes = self.plan(id, false);
        let steps = [("authorizing", &changes.authorize), ("revoking", &changes.revoke)];
        let steps = steps.iter().filter(|(_, rules)| !rules.is_empty());
        let steps = steps.map(|(verb, rules)| format!("{verb} {}", some_of(rules, ", "))).join(" and ");
        if steps.is_empty() {
            return;
        }
        DRIFT_REPAIRS.with(["backend_rules"]).inc();
        let claimants = self.ledger.lock().claimants(id);
        // A surplus rule is no one binding's, and one event is enough to make it known.
        let harmed = claimants.iter().filter(|(_, lacks)| *lacks).collect_vec();
        let told = if harmed.is_empty() { claimants.iter().take(1).collect() } else { harmed };
        for (key, _) in told {
            if let Some(binding) = self.context.cluster.bindings.get_key(key) {
                self.warn(
                    &binding,
                    DRIFT,
                    format!("The rules of {id} were changed outside the cluster; {steps}"),
                );
                self.queues.status.add(key.clone());
            }
        }
    }
}
