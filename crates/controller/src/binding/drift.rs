//! Finds targets and backend rules that were changed outside the cluster, and queues their repair.

use std::collections::BTreeMap;
use std::time::Instant;

use albatross_api::TargetGroupBinding;
use albatross_aws::{Error, ErrorClass};
use albatross_plan::binding::{Health, Surprises, Target};
use albatross_runtime::Key;
use itertools::Itertools;
use parking_lot::Mutex;

use super::assumption::Assumption;
use super::backend_groups::Job;
use super::ledger::Room;
use super::ownership::Tenure;
use super::state::State;
use super::{Controller, Shared, is_deleting, some_of};
use crate::meters::DRIFT_REPAIRS;

const DRIFT: &str = "DriftRepaired";

impl Controller {
    /// Reads one binding's targets, and repairs what was changed by hand.
    pub async fn check_targets(&self, key: &Key) -> Result<(), Error> {
        let Some((binding, state)) = self.current(key) else { return Ok(()) };
        if is_deleting(&binding) || state.lock().registered.is_none() {
            return Ok(());
        }
        // A user hands a target group over to this cluster by removing the other cluster's tag, so read the tags again.
        let is_anothers = matches!(state.lock().tenure(&binding), Tenure::Foreign(_) | Tenure::Barred(_));
        if is_anothers && self.read_tenure(&binding, &state).await? {
            self.queues.targets.add(key.clone());
        }
        self.read_targets(key, &binding, &state).await.map(drop)
    }

    /// Reads the nodes' security group memberships and the backend security groups' rules, each in batches,
    /// and queues the repair of what was changed by hand.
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
}

impl Shared {
    /// Reads the health of a binding's targets. If the read shows drift, it also queues the repair.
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
        let strangers = {
            let state = state.lock();
            health.keys().filter(|target| !state.tag_checked.contains(target)).cloned().collect_vec()
        };
        // An error here is not returned. A target that has appeared queues a targets pass below, which
        // repeats the check and reports the error.
        let checked = if strangers.is_empty() {
            Ok(false)
        } else {
            self.check_tenure(binding, state, &strangers).await
        };
        if checked == Ok(true) {
            self.queues.targets.add(key.clone());
        }
        let mut state = state.lock();
        let assumption = state.assumption.take();
        self.note_health(key, binding, &mut state, &health);
        let listed = health.keys().cloned().collect();
        let Surprises { mut gone, mut appeared } = state
            .registered
            .as_mut()
            .map(|registered| registered.observe(&listed, asked, self.backends.read_lag()))
            .unwrap_or_default();
        if gone.is_empty() && appeared.is_empty() {
            // The checkpoint was right. Renewing it spares the next start this read, and what doubt has kept can go.
            match assumption {
                Some(Assumption::Trusted) => self.queues.status.add_low(key.clone()),
                Some(Assumption::InDoubt) => self.queues.targets.add_low(key.clone()),
                None => {}
            }
            return Ok(health);
        }
        self.queues.targets.add(key.clone());

        let wanted = state.endpoints(binding).map(|endpoints| endpoints.targets()).unwrap_or_default();
        let tenure = state.tenure(binding);
        gone.retain(|target| wanted.contains(target) && !matches!(tenure, Tenure::Barred(_)));
        appeared.retain(|target| !wanted.contains(target) && tenure == Tenure::Sole && checked.is_ok());
        let by = match assumption {
            Some(Assumption::InDoubt) => "outside the cluster, or by the previous leader",
            _ => "outside the cluster",
        };
        for (targets, what, repair) in
            [(&gone, "deregistered", "registering"), (&appeared, "registered", "deregistering")]
        {
            if !targets.is_empty() {
                state.settled_at = None;
                DRIFT_REPAIRS.with(["targets"]).inc();
                self.warn(
                    binding,
                    DRIFT,
                    format!("Targets were {what} {by}; {repair} {}", some_of(targets, ", ")),
                );
            }
        }
        state.repairs.extend(gone);
        Ok(health)
    }

    /// Forgets the registered targets and queues a pass, which reads the target group again and reports any error.
    pub(super) fn start_over(&self, key: &Key, state: &Mutex<State>) {
        let mut state = state.lock();
        (state.registered, state.settled_at) = (None, None);
        self.queues.targets.add_low(key.clone());
    }

    fn report_rule_drift(&self, id: &str) {
        let changes = self.plan(id, Room::Enough);
        let steps = [("authorizing", &changes.authorize), ("revoking", &changes.revoke)];
        let steps = steps.iter().filter(|(_, rules)| !rules.is_empty());
        let steps = steps.map(|(verb, rules)| format!("{verb} {}", some_of(rules, ", "))).join(" and ");
        if steps.is_empty() {
            return;
        }
        DRIFT_REPAIRS.with(["backend_rules"]).inc();
        let claimants = self.ledger.lock().claimants(id);
        // Warn each binding that lacks a rule. If none does, one event is enough, since a surplus rule
        // belongs to no particular binding.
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
