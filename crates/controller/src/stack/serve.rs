//! A pass over a stack that has members: build, deploy, and keep a refused member from stopping the rest.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use albatross_aws::ErrorClass;
use albatross_build::Problem;
use albatross_model::facts::Answer;
use albatross_model::{Model, ObjectName, Observed, ResourceKey, StackId};
use albatross_runtime::metrics;
use itertools::Itertools;
use tokio::time::Instant;

use super::blame::{self, retry_delay};
use super::desire::{Desired, Sources, withholding};
use super::lookup::Lookup;
use super::owner::Owner;
use super::pass::Pass;
use super::record::Record;
use super::roster::Division;
use super::{Finding, Stage, Trouble};
use crate::deploy;
use crate::meters::{DRIFT_REPAIRS, kind_label};

/// What to do after a deploy in which AWS refused something.
enum Verdict<'a> {
    /// Nothing was refused that keeping a member out would avoid.
    Stands,
    /// The one member responsible is now known to be refused.
    Blamed,
    /// Several are suspected: all but the first are to wait, and then be tried one by one.
    Narrow(Vec<&'a Owner>),
}

impl Pass<'_> {
    pub async fn serve(
        &mut self,
        division: &Division,
        mut live: Observed,
        hostname: Option<&str>,
        record: &mut Record,
    ) -> Result<(), Trouble> {
        let (stacks, context, stack) = (self.stacks, self.context, self.stack);
        self.recheck_facts();
        let owners = || division.staying.iter().chain(&division.leaving);
        record.retain(|uid| owners().any(|owner| owner.uid() == uid));
        let mut sources = Sources {
            stack,
            settings: &context.settings,
            world: &context.cluster,
            inventory: &context.inventory,
            division,
            lookup: Lookup::new(stack, context.aws.vpc_id(), context.inventory.facts(), &stacks.secrets),
        };

        let mut deferred: VecDeque<&Owner> = VecDeque::new();
        let mut blamed = BTreeMap::new();
        let (desired, outcome) = loop {
            let mut withheld = blamed.clone();
            withheld.extend(deferred.iter().map(|owner| (owner.name.clone(), withholding(owner))));
            let Some(desired) = self.prepare(&mut sources, &live, record, &mut withheld).await? else {
                // An owner has gone meanwhile, and the news of that queues the stack again.
                return Ok(());
            };
            blamed = withheld;
            blamed.retain(|name, _| deferred.iter().all(|owner| owner.name != *name));
            let Some(model) = &desired.model else { break (desired, None) };
            let is_unchanged = self.log_if_changed(model);
            let options =
                deploy::Options { consent: division.consent, keep_unknown_tags: desired.preserving };
            let outcome = self.deploy(model, options).await?;
            self.report_drift(&outcome, &desired, division, is_unchanged);

            match self.judge(&outcome, &desired, division, record, &mut blamed) {
                Verdict::Blamed => {}
                Verdict::Narrow(waiting) => deferred.extend(waiting),
                Verdict::Stands => {
                    self.record_applied(&outcome, &desired, division, record);
                    if deferred.pop_front().is_none() {
                        break (desired, Some(outcome));
                    }
                }
            }
            live = outcome.observed;
        };

        stacks.secrets.keep_only(stack, &sources.lookup.secrets());
        self.memory
            .refusals
            .keep_only(|name| blamed.contains_key(name) || desired.current.contains_key(name));
        self.report_problems(&desired, division, &blamed, &sources.lookup);
        let is_routed = outcome.as_ref().map_or(live.is_empty(), |outcome| !outcome.has_old_routes);
        if let Some((model, outcome)) = desired.model.as_ref().zip(outcome.as_ref()) {
            self.report_outcome(outcome, |resource| concerned(resource, &desired, division));
            self.announce(model, outcome, &desired, division).await?;
            self.settle_backend_group(outcome, &desired).await?;
        }
        self.release(if is_routed { &division.leaving } else { &[] }, hostname, record).await
    }

    /// Builds, and does what must come before the first AWS write: finalizers, then the backend group.
    /// Adds to `withheld` the members that AWS has lately refused as they are.
    async fn prepare(
        &mut self,
        sources: &mut Sources<'_>,
        live: &Observed,
        record: &mut Record,
        withheld: &mut BTreeMap<ObjectName, Problem>,
    ) -> Result<Option<Desired>, Trouble> {
        let _timer = metrics::stage(self.lane.name, "build_model");
        let mut desired = sources.desire(live, record, withheld).await?;
        let refused = self.memory.refusals.standing(&desired);
        if !refused.is_empty() {
            withheld.extend(refused);
            desired = sources.desire(live, record, withheld).await?;
        }

        // With no member built, those that are left take on what is live.
        let inherit = desired.current.is_empty() && !live.is_empty();
        let newcomers = sources.division.staying.iter().filter(|owner| !owner.object.holds(self.stack));
        for owner in newcomers.filter(|owner| inherit || desired.current.contains_key(&owner.name)) {
            let added = owner.object.add_finalizer(&self.context.client, self.stack).await;
            if !added.map_err(|error| Trouble::cluster(Stage::AddFinalizer, &error))? {
                return Ok(None);
            }
            if record.get(owner.uid()).is_none() && !inherit && !owner.may_be_live(self.stack, live) {
                record.set(owner.uid(), None);
            }
        }

        if desired.uses_backend_group {
            let acquired = self.stacks.backend_group.acquire(self.context, self.stack).await;
            let answer = acquired.map_err(|error| Trouble::aws(Stage::Build, &error))?;
            let built_with = sources.lookup.backend_group();
            if !matches!(&answer, Answer::Ids(ids) if ids.first().map(String::as_str) == built_with) {
                sources.lookup.set_backend_group(answer);
                desired = sources.desire(live, record, withheld).await?;
            }
        }
        Ok(Some(desired))
    }

    fn judge<'o>(
        &mut self,
        outcome: &deploy::Outcome,
        desired: &Desired,
        division: &'o Division,
        record: &Record,
        blamed: &mut BTreeMap<ObjectName, Problem>,
    ) -> Verdict<'o> {
        for failure in outcome.failures.iter().filter(|failure| failure.error.needs_a_person()) {
            let Some(resource) = &failure.resource else { continue };
            // A denial is seldom one member's doing, and going back would meet it too.
            let is_denial = failure.error.class() == ErrorClass::AccessDenied;
            match blame::suspects(resource, &division.staying, desired, record).as_slice() {
                [culprit] if !is_denial || division.staying.len() > 1 => {
                    let Some(tried) = desired.contribution(&culprit.name) else { continue };
                    let problem =
                        self.memory.refusals.add(culprit, tried, resource, &failure.error.to_string());
                    blamed.insert(culprit.name.clone(), problem);
                    return Verdict::Blamed;
                }
                [_, others @ ..] if !is_denial => return Verdict::Narrow(others.to_vec()),
                _ => {}
            }
        }
        Verdict::Stands
    }

    /// Records as good each member that has all of its resources in place.
    fn record_applied(
        &mut self,
        outcome: &deploy::Outcome,
        desired: &Desired,
        division: &Division,
        record: &mut Record,
    ) {
        let unfinished = unfinished(outcome, desired);
        let mut made_room = !division.leaving.is_empty();
        for owner in division.staying.iter().filter(|owner| !unfinished.contains(&owner.name)) {
            let Some(applied) = desired.contribution(&owner.name) else { continue };
            self.memory.refusals.keep_only(|name| *name != owner.name);
            if record.set(owner.uid(), Some(applied)) {
                self.memory.reconciled.remove(owner.uid());
                made_room = true;
            }
        }
        if made_room {
            self.memory.refusals.reconsider();
        }
    }

    /// Returns whether it is the model of the pass before.
    fn log_if_changed(&mut self, model: &Model) -> bool {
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

    fn report_drift(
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
            for owner in concerned(Some(resource), desired, division) {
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

    fn report_problems(
        &mut self,
        desired: &Desired,
        division: &Division,
        blamed: &BTreeMap<ObjectName, Problem>,
        lookup: &Lookup,
    ) {
        let mut any_unbuilt = false;
        for owner in division.staying.iter().filter(|owner| owner.is_member()) {
            let by_aws = blamed.get(&owner.name);
            for problem in desired.problems.get(&owner.name).into_iter().flatten().chain(by_aws) {
                let reason = match problem.is_refusal() {
                    true if by_aws == Some(problem) => Stage::Deploy.reason(),
                    true => Stage::Build.reason(),
                    false if desired.is_waiting => "WaitingForListener",
                    false => "DubiousSetting",
                };
                self.report.warn(&owner.object, reason, problem);
            }
            if !desired.current.contains_key(&owner.name) {
                self.report.refused += usize::from(!desired.is_waiting);
                self.memory.reconciled.remove(owner.uid());
                any_unbuilt |= by_aws.is_none();
            }
        }
        if let Some(delay) = self.memory.refusals.next_retry().filter(|_| !blamed.is_empty()) {
            self.look_again_in(delay);
        }
        self.memory.doubt = any_unbuilt.then(|| {
            let now = Instant::now();
            let (since, due) = self.memory.doubt.take().map_or((now, now), |(since, due, _)| (since, due));
            let due = if due <= now { now + retry_delay(since) } else { due };
            self.look_again_in(due - now);
            (since, due, lookup.queries())
        });
    }

    /// The subnet tag or the certificate that a refused member lacked may be there by now.
    fn recheck_facts(&self) {
        if let Some((_, _, queries)) = self.memory.doubt.as_ref().filter(|(_, due, _)| *due <= Instant::now())
        {
            self.context.inventory.facts().recheck(queries);
        }
    }

    /// Lets the backend group go once the stack has really stopped using it.
    async fn settle_backend_group(
        &mut self,
        outcome: &deploy::Outcome,
        desired: &Desired,
    ) -> Result<(), Trouble> {
        let group = &self.stacks.backend_group;
        if !desired.uses_backend_group && outcome.is_done() && group.let_go(self.stack) {
            self.collect_backend_group().await?;
        }
        Ok(())
    }
}

/// The members that have a part in a resource; everyone, for one that has no known origin.
fn concerned<'a>(
    resource: Option<&ResourceKey>,
    desired: &Desired,
    division: &'a Division,
) -> Vec<&'a Owner> {
    let origins = resource.and_then(|resource| desired.origins.get(resource));
    division.staying.iter().filter(|owner| origins.is_none_or(|names| names.contains(&owner.name))).collect()
}

/// The members that have a part in a resource that is not yet as wanted.
pub(super) fn unfinished<'a>(outcome: &deploy::Outcome, desired: &'a Desired) -> BTreeSet<&'a ObjectName> {
    let members_of = |resource| -> Vec<_> {
        match desired.origins.get(resource) {
            Some(members) => members.iter().collect(),
            None if desired.origins.is_empty() => desired.current.keys().collect(),
            None => Vec::new(),
        }
    };
    outcome.pending.iter().flat_map(members_of).collect()
}
