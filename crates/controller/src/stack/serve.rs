//! A pass over a stack that has members: build, deploy, and keep a refused member from stopping the rest.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use albatross_aws::ErrorClass;
use albatross_build::{Fault, Problem};
use albatross_model::facts::Answer;
use albatross_model::{ObjectName, Observed, ResourceKey};
use albatross_runtime::metrics;
use tokio::time::Instant;

use super::desire::{Desired, Sources, withholding};
use super::lookup::Lookup;
use super::owner::Owner;
use super::pass::Pass;
use super::record::Record;
use super::roster::Division;
use super::tell::FINALIZERS;
use super::trouble::apart_from_refusal;
use super::{Stage, Trouble, blame};
use crate::deploy;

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
        // Those deployed in this pass without a refusal. One that waits for health is not on record yet.
        let mut cleared = BTreeSet::new();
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
            let concerns = |resource: Option<&ResourceKey>| desired.concerned(resource, &division.staying);
            let outcome = self.deploy(model, options, concerns).await?;
            self.report_drift(&outcome, &desired, division, is_unchanged);

            match self.judge(&outcome, &desired, division, record, &cleared, &mut blamed) {
                Verdict::Blamed => {}
                Verdict::Narrow(waiting) => deferred.extend(waiting),
                Verdict::Stands => {
                    self.record_applied(&outcome, &desired, division, record);
                    cleared.extend(desired.current.keys().cloned());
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
            self.report_outcome(outcome, |resource| desired.concerned(resource, &division.staying));
            self.announce(model, outcome, &desired, division).await?;
            self.settle_backend_group(outcome, &desired).await?;
        }
        let leaving = if is_routed { division.leaving.as_slice() } else { &[] };
        if !leaving.is_empty() {
            // The news of their release brings the pass that tries again.
            self.memory.refusals.reconsider();
        }
        self.release(leaving, hostname, record).await
    }

    /// Builds, and does what must come before the first AWS write: finalizers, then the backend group.
    /// Adds to `withheld` the members that AWS has lately refused as they are, and those that cannot
    /// be given the finalizer.
    async fn prepare(
        &mut self,
        sources: &mut Sources<'_>,
        live: &Observed,
        record: &mut Record,
        withheld: &mut BTreeMap<ObjectName, Problem>,
    ) -> Result<Option<Desired>, Trouble> {
        let _timer = metrics::stage(self.lane.name, "build_model");
        let mut desired = loop {
            let desired = sources.desire(live, record, withheld).await?;
            let mut refused = self.memory.refusals.standing(&desired);
            if refused.is_empty() {
                let admitted = self.admit(sources.division, &desired, live, record).await?;
                let Some(barred) = admitted else { return Ok(None) };
                refused = barred;
            }
            refused.retain(|name, _| !withheld.contains_key(name));
            if refused.is_empty() {
                break desired;
            }
            withheld.extend(refused);
        };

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

    /// Gives newcomers the finalizer. Returns those for which that is refused; nothing if one has gone.
    async fn admit(
        &self,
        division: &Division,
        desired: &Desired,
        live: &Observed,
        record: &mut Record,
    ) -> Result<Option<BTreeMap<ObjectName, Problem>>, Trouble> {
        // With no member built, those that are left take on what is live.
        let inherit = desired.current.is_empty() && !live.is_empty();
        let newcomers = division.staying.iter().filter(|owner| !owner.object.holds(self.stack));
        let mut barred = BTreeMap::new();
        for owner in newcomers.filter(|owner| inherit || desired.current.contains_key(&owner.name)) {
            let added = owner.object.add_finalizer(&self.context.client, self.stack).await;
            match apart_from_refusal(Stage::AddFinalizer, added)? {
                Ok(false) => return Ok(None),
                Ok(true) => {
                    if record.get(owner.uid()).is_none()
                        && !inherit
                        && !division.may_be_live(owner, self.stack, live)
                    {
                        record.set(owner.uid(), None);
                    }
                }
                Err(refusal) => {
                    let fix = "let the controller update this object, in its RBAC and in admission policies";
                    let fault = Fault::new(format!("the API server refused the finalizer: {refusal}"), fix);
                    barred.insert(owner.name.clone(), owner.object.culprit().at(FINALIZERS).refusal(fault));
                }
            }
        }
        Ok(Some(barred))
    }

    fn judge<'o>(
        &mut self,
        outcome: &deploy::Outcome,
        desired: &Desired,
        division: &'o Division,
        record: &Record,
        cleared: &BTreeSet<ObjectName>,
        blamed: &mut BTreeMap<ObjectName, Problem>,
    ) -> Verdict<'o> {
        for failure in outcome.failures.iter().filter(|failure| failure.error.needs_a_person()) {
            let Some(resource) = &failure.resource else { continue };
            // A denial is seldom one member's doing, and going back would meet it too.
            let is_denial = failure.error.class() == ErrorClass::AccessDenied;
            let mut suspects = blame::suspects(resource, &division.staying, desired, record);
            suspects.retain(|owner| !cleared.contains(&owner.name));
            match suspects.as_slice() {
                [culprit] if !is_denial || division.staying.len() > 1 => {
                    let Some(tried) = desired.contribution(&culprit.name) else { continue };
                    let problem = self.memory.refusals.add(culprit, tried, resource, &failure.error);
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
        let unfinished = desired.unfinished(&outcome.pending);
        let mut made_room = false;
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
