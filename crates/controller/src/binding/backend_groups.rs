//! The one writer of backend rules: a pass over a security group, for all bindings at once.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use albatross_aws::{Error, ErrorClass};
use albatross_model::Source;
use albatross_plan::binding::rules::{self, Rule, RuleChanges};
use albatross_runtime::{Failure, Outcome};
use itertools::Itertools;

use super::claims::{CATEGORY, FAILED};
use super::ledger::{Discovery, Group, Wakes};
use super::state::{LAG_RETRY, Problem};
use super::{Controller, Shared};

/// Bindings that are made or deleted together then move a port range once.
const GATHER: Duration = Duration::from_millis(25);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Job {
    /// Find the groups that are tagged as the cluster's.
    Discover,
    Group(String),
}

impl fmt::Display for Job {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Discover => to.write_str("discovery"),
            Self::Group(id) => to.write_str(id),
        }
    }
}

impl Controller {
    /// Revokes the backend rules that keep the security group `source` from being deleted, also in
    /// groups that no binding leads to any more. Rules that a binding may still need stay.
    pub async fn collect_rules_from(&self, source: &str) -> Result<(), Error> {
        let source_group = Source::Group(source.to_owned());
        let is_named = || {
            let bindings = self.context.cluster.bindings.list();
            let all = bindings.iter().filter_map(|binding| binding.spec.networking.as_ref());
            all.flat_map(rules::flows).any(|flow| flow.source == source_group)
        };
        if !self.context.cluster.bindings.is_synced() || is_named() {
            return Ok(());
        }
        let asked = Instant::now();
        for (id, live) in self.backends.rules_naming(source).await? {
            if let Some(group) = self.ledger.lock().groups.get_mut(&id) {
                group.observe(live, asked, self.backends.read_lag());
                self.queues.groups.add(Job::Group(id));
                continue;
            }
            // The group may be another cluster's too, so nothing else in it is touched.
            let stale = live.into_iter().filter(|(rule, ours)| *ours && rule.flow.source == source_group);
            let stale = stale.map(|(rule, _)| rule).collect_vec();
            if !stale.is_empty() && !is_named() {
                self.backends.revoke(&id, &stale).await?;
            }
        }
        Ok(())
    }
}

impl Shared {
    pub(super) fn follow(&self, wakes: Wakes) {
        if wakes.discovery {
            self.queues.groups.add(Job::Discover);
        }
        wakes.groups.into_iter().for_each(|id| self.queues.groups.add_after(Job::Group(id), GATHER));
        wakes.bindings.into_iter().for_each(|key| self.queues.status.add(key));
    }

    pub(super) async fn run_job(&self, job: &Job) -> Result<Outcome, Failure> {
        let result = match job {
            Job::Discover => self.discover().await.map(|()| Outcome::Done),
            Job::Group(id) => self.sync_group(id).await,
        };
        let wakes = self.ledger.lock().after_pass();
        self.follow(wakes);
        result.or_else(|problem| problem.retry(CATEGORY))
    }

    async fn discover(&self) -> Result<(), Problem> {
        let found = self.backends.rules_of_cluster().await.map_err(|error| Problem::aws(FAILED, &error));
        let mut ledger = self.ledger.lock();
        ledger.discovery = found.as_ref().err().cloned().map_or(Discovery::Done, Discovery::Failed);
        for (id, live) in found? {
            let group = ledger.groups.entry(id.clone()).or_default();
            if group.live.is_none() && group.written_at.is_none() {
                group.live = Some(live);
            }
            self.queues.groups.add_after(Job::Group(id), GATHER);
        }
        Ok(())
    }

    async fn sync_group(&self, id: &str) -> Result<Outcome, Problem> {
        let mut result = self.pass_over(id).await;
        if result.as_ref().is_err_and(|error| error.class == ErrorClass::Stale) {
            result = self.pass_over(id).await;
        }
        let problem = result.as_ref().err().map(|error| Problem::aws(FAILED, error));
        let mut ledger = self.ledger.lock();
        // A read that still lags behind the write that was refused is no fault of any binding.
        if let Some(group) = ledger.groups.get_mut(id) {
            group.problem =
                problem.clone().filter(|_| !result.as_ref().is_err_and(|it| it.class == ErrorClass::Stale));
        }
        let refusal = ledger.groups.get(id).and_then(|group| group.refused.values().next().cloned());
        if let Ok(false) = result {
            if ledger.claimants(id).is_empty() {
                ledger.groups.remove(id);
                return Ok(Outcome::Done);
            }
            let gone =
                Problem::passing(FAILED, format!("the security group {id} of some targets no longer exists"));
            ledger.groups.entry(id.to_owned()).or_default().problem = Some(gone.clone());
            return Err(gone);
        }
        let awaits_source = ledger.groups.get(id).is_some_and(|group| group.missing_source.is_missing());
        let outcome = if awaits_source { Outcome::RequeueAfter(LAG_RETRY) } else { Outcome::Done };
        problem.or(refusal).map_or(Ok(outcome), Err)
    }

    /// Adds what is missing, then removes what is surplus. Returns whether the group exists.
    async fn pass_over(&self, id: &str) -> Result<bool, Error> {
        if self.with_group(id, |group| group.live.is_none()) {
            let Some(live) = self.backends.rules_of(&[id.to_owned()]).await?.remove(id) else {
                return Ok(false);
            };
            self.with_group(id, |group| group.live = Some(live));
        }
        let mut refused = self.authorize(id, self.plan(id, false).authorize).await?;
        let is_full =
            |refused: &BTreeMap<Rule, Error>| refused.values().any(|it| it.class == ErrorClass::Quota);
        if is_full(&refused) && self.make_room(id, &refused).await? {
            refused = self.authorize(id, self.plan(id, false).authorize).await?;
        }
        let problems =
            refused.iter().map(|(rule, error)| (rule.clone(), Problem::aws(FAILED, error))).collect();
        self.with_group(id, |group| {
            group.refused = problems;
            let is_missing = group.refused.values().any(Problem::is_not_found);
            if group.missing_source.may_be_lag(is_missing, self.backends.read_lag()) {
                group.refused.retain(|_, problem| !problem.is_not_found());
            }
        });

        let revision = self.ledger.lock().revision;
        // A rule that stands in for one that is not there yet stays.
        let surplus = self
            .take_surplus(id, false, |changes, rule| changes.authorize.iter().all(|it| it.flow != rule.flow));
        self.revoke(id, surplus).await?;
        self.with_group(id, |group| group.done = Some(revision));
        Ok(true)
    }

    /// In a full group the old rules must go first. Returns whether any did.
    async fn make_room(&self, id: &str, refused: &BTreeMap<Rule, Error>) -> Result<bool, Error> {
        let claimants = self.ledger.lock().claimants(id);
        let surplus = self.take_surplus(id, true, |_, _| true);
        if surplus.is_empty() {
            return Ok(false);
        }
        let message = format!(
            "{id} is at its quota of rules, so {} must go before {} can be added, which may interrupt traffic; \
             raise the quota to avoid this",
            super::some_of(&surplus, ", "),
            super::some_of(&refused.keys().collect_vec(), ", "),
        );
        for (key, _) in claimants.iter().filter(|(_, lacks)| *lacks) {
            if let Some(binding) = self.context.cluster.bindings.get_key(key) {
                self.warn(&binding, "SecurityGroupFull", &message);
            }
        }
        self.revoke(id, surplus).await.map(|()| true)
    }

    pub(super) fn plan(&self, id: &str, make_room: bool) -> RuleChanges {
        let (bindings, ranges) =
            (self.context.cluster.bindings.list(), !self.context.settings.disable_restricted_sg_rules);
        self.ledger.lock().plan(id, &bindings, ranges, make_room)
    }

    /// The rules to revoke. They stop counting as live at once, so that no binding turns ready on them.
    fn take_surplus(
        &self,
        id: &str,
        make_room: bool,
        may_go: impl Fn(&RuleChanges, &Rule) -> bool,
    ) -> Vec<Rule> {
        let (bindings, ranges) =
            (self.context.cluster.bindings.list(), !self.context.settings.disable_restricted_sg_rules);
        let mut ledger = self.ledger.lock();
        let changes = ledger.plan(id, &bindings, ranges, make_room);
        let surplus = changes.revoke.iter().filter(|rule| may_go(&changes, rule)).cloned().collect_vec();
        if let Some(live) = ledger.groups.get_mut(id).and_then(|group| group.live.as_mut()) {
            live.retain(|rule, _| !surplus.contains(rule));
        }
        surplus
    }

    /// Returns the rules that AWS refuses. One binding's bad source must not keep out the others' rules.
    async fn authorize(&self, id: &str, rules: Vec<Rule>) -> Result<BTreeMap<Rule, Error>, Error> {
        let mut refused = BTreeMap::new();
        let mut batches = Vec::from_iter(Some(rules).filter(|rules| !rules.is_empty()));
        while let Some(batch) = batches.pop() {
            match self.write(id, self.backends.authorize(id, &batch), &batch, false).await {
                Ok(()) => {}
                Err(error)
                    if matches!(error.class, ErrorClass::NotFound | ErrorClass::Refused)
                        && batch.len() > 1 =>
                {
                    batches.extend(batch.into_iter().map(|rule| vec![rule]));
                }
                Err(error) if error.class == ErrorClass::NotFound || !error.is_temporary() => {
                    refused.extend(batch.into_iter().map(|rule| (rule, error.clone())));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(refused)
    }

    async fn revoke(&self, id: &str, rules: Vec<Rule>) -> Result<(), Error> {
        if rules.is_empty() {
            return Ok(());
        }
        let result = self.write(id, self.backends.revoke(id, &rules), &rules, true).await;
        if result.as_ref().is_err_and(|error| error.class == ErrorClass::NotFound) {
            self.with_group(id, |group| group.live = None);
        }
        result
    }

    /// Makes a call, and keeps the picture of the group in step with what came of it.
    async fn write(
        &self,
        id: &str,
        call: impl Future<Output = Result<(), Error>>,
        rules: &[Rule],
        is_removal: bool,
    ) -> Result<(), Error> {
        self.with_group(id, |group| group.is_being_written = true);
        let result = call.await;
        self.with_group(id, |group| {
            (group.is_being_written, group.written_at) = (false, Some(Instant::now()));
            if result.as_ref().is_err_and(|error| error.class == ErrorClass::Stale || error.may_have_landed) {
                group.live = None;
            }
            if let Some(live) = group.live.as_mut().filter(|_| result.is_ok() != is_removal) {
                live.extend(rules.iter().map(|rule| (rule.clone(), true)));
            }
        });
        result
    }

    fn with_group<T>(&self, id: &str, work: impl FnOnce(&mut Group) -> T) -> T {
        work(self.ledger.lock().groups.entry(id.to_owned()).or_default())
    }
}
