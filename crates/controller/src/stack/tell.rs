//! What a pass over a stack that has members says of its model, of drift and of the members' problems.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use albatross_build::{Field, Problem};
use albatross_model::{Model, ObjectName, StackId};
use itertools::Itertools;
use tokio::time::Instant;

use super::blame::retry_delay;
use super::desire::Desired;
use super::lookup::Lookup;
use super::owner::Owner;
use super::pass::Pass;
use super::roster::Division;
use super::trouble::CALM_PACE;
use super::{Finding, Stage};
use crate::deploy;
use crate::meters::{DRIFT_REPAIRS, kind_label};

/// The field of the problem that a member has if it cannot be given the finalizer.
pub(super) const FINALIZERS: &str = "metadata.finalizers";

impl Pass<'_> {
    /// Returns whether it is the model of the pass before.
    pub fn log_if_changed(&mut self, model: &Model) -> bool {
        let json = serde_json::to_string(model).unwrap_or_default();
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(&json);
        if self.memory.logged.replace(hash) == Some(hash) {
            return true;
        }
        tracing::info!(model = json, "successfully built model");
        self.memory.was_settled = false;
        if matches!(self.stack, StackId::Service(_)) {
            self.memory.reconciled.clear();
        }
        false
    }

    pub fn report_drift(
        &mut self,
        outcome: &deploy::Outcome,
        desired: &Desired,
        division: &Division,
        is_unchanged: bool,
    ) {
        if self.finding.take() != Some(Finding::Changed) || !is_unchanged || !self.memory.was_settled {
            return;
        }
        let mut repairs: BTreeMap<&ObjectName, (&Owner, Vec<String>)> = BTreeMap::new();
        for (resource, actions) in outcome.written.iter().map(|(key, action)| (key, action)).into_group_map()
        {
            DRIFT_REPAIRS.with([&kind_label(resource.kind)]).inc();
            for owner in desired.concerned(Some(resource), &division.staying) {
                let repair = format!("{resource} ({})", actions.iter().unique().join(", "));
                repairs.entry(&owner.name).or_insert((owner, Vec::new())).1.push(repair);
            }
        }
        for (owner, repairs) in repairs.into_values() {
            let message =
                format!("Changed outside the cluster, and put back: {}", repairs.iter().sorted().join(", "));
            self.lane.recorder.warning(&owner.object.reference(), "DriftRepaired", message);
        }
    }

    pub fn report_problems(
        &mut self,
        desired: &Desired,
        division: &Division,
        blamed: &BTreeMap<ObjectName, Problem>,
        lookup: &Lookup,
    ) {
        let mut any_unbuilt = false;
        for owner in division.staying.iter().filter(|owner| owner.is_member()) {
            let kept_out = blamed.get(&owner.name);
            for problem in desired.problems.get(&owner.name).into_iter().flatten().chain(kept_out) {
                let reason = match problem.is_refusal() {
                    true if problem.field == Field::Path(FINALIZERS.to_owned()) => {
                        Stage::AddFinalizer.reason()
                    }
                    true if kept_out == Some(problem) => Stage::Deploy.reason(),
                    true => Stage::Build.reason(),
                    false if desired.is_waiting => "WaitingForListener",
                    false => "DubiousSetting",
                };
                self.report.warn(&owner.object, reason, problem);
            }
            if !desired.current.contains_key(&owner.name) {
                if !desired.is_waiting {
                    self.report.count_as_refused(&owner.object);
                }
                self.memory.reconciled.remove(owner.uid());
                any_unbuilt |= kept_out.is_none();
            }
        }
        for name in blamed.keys() {
            self.look_again_in(self.memory.refusals.retry_in(name).unwrap_or(CALM_PACE));
        }
        self.memory.doubt = any_unbuilt.then(|| {
            let now = Instant::now();
            let (since, due) = self.memory.doubt.take().map_or((now, now), |(since, due, _)| (since, due));
            let due = if due <= now { now + retry_delay(since) } else { due };
            self.look_again_in(due - now);
            (since, due, lookup.queries())
        });
    }
}
