//! The backend groups stage, which is the only writer of backend rules. It finds the security groups, and
//! runs a pass over each one that is queued.

use std::fmt;
use std::time::{Duration, Instant};

use albatross_aws::{Error, ErrorClass};
use albatross_runtime::{Failure, Outcome};
use itertools::Itertools;

use super::claims::{CATEGORY, FAILED};
use super::ledger::{Discovery, Wakes, page_of_group};
use super::pace::LAG_RETRY;
use super::problem::Problem;
use super::{Controller, Shared};

/// The delay before a group's pass, so that bindings created or deleted together change a port range only once.
const GATHER: Duration = Duration::from_millis(25);
/// The delay before a page of the record is written, so that a burst of changes costs one write.
const GATHER_RECORD: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Job {
    /// Find the groups that are tagged as the cluster's, or that the record lists.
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
    /// Queues a pass over every security group with a rule from `source`, so that those rules are revoked and
    /// `source` can be deleted. That includes groups which no binding uses any more. It does nothing while a
    /// binding names `source`, and rules that a binding may still need stay.
    pub async fn collect_rules_from(&self, source: &str) -> Result<(), Error> {
        let bindings = &self.context.cluster.bindings;
        if !bindings.is_synced() || bindings.list().iter().any(|binding| binding.spec.admits_group(source)) {
            return Ok(());
        }
        let asked = Instant::now();
        for (id, live) in self.backends.rules_naming(source).await? {
            let mut ledger = self.ledger.lock();
            let group = ledger.groups.entry(id.clone()).or_default();
            group.observe(live, asked, self.backends.read_lag());
            group.leaving.insert(source.to_owned());
            self.queues.groups.add(Job::Group(id));
        }
        Ok(())
    }
}

impl Shared {
    /// Queues the work that a change to the ledger calls for.
    pub(super) fn follow(&self, wakes: Wakes) {
        if wakes.discovery {
            self.queues.groups.add(Job::Discover);
        }
        let delay = GATHER + wakes.slack;
        wakes.groups.into_iter().for_each(|id| self.queues.groups.add_after(Job::Group(id), delay));
        wakes.pages.into_iter().for_each(|page| self.queues.pages.add_after(page, GATHER_RECORD));
        wakes.bindings.into_iter().for_each(|key| self.queues.status.add(key));
    }

    pub(super) async fn run_job(&self, job: &Job) -> Result<Outcome, Failure> {
        self.load_rule_record().await;
        let result = match job {
            Job::Discover => self.discover().await.map(|()| Outcome::Done),
            Job::Group(id) => self.sync_group(id).await,
        };
        let mut wakes = self.ledger.lock().after_pass();
        if let Job::Group(id) = job {
            wakes.pages.insert(page_of_group(id));
        }
        self.follow(wakes);
        result.or_else(|problem| problem.retry(CATEGORY))
    }

    async fn discover(&self) -> Result<(), Problem> {
        let (asked, known) = (Instant::now(), self.ledger.lock().groups.keys().cloned().collect_vec());
        let found =
            self.backends.rules_of_cluster_and(&known).await.map_err(|error| Problem::aws(FAILED, &error));
        let mut ledger = self.ledger.lock();
        ledger.discovery = found.as_ref().err().cloned().map_or(Discovery::Done, Discovery::Failed);
        for (id, live) in found? {
            let group = ledger.groups.entry(id).or_default();
            if group.live.is_none() && group.written_at.is_none() {
                (group.live, group.read_at) = (Some(live), Some(asked));
            }
        }
        for id in ledger.groups.keys().cloned() {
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
        let recheck = self.until_recheck(id);
        let mut ledger = self.ledger.lock();
        // A second `Stale` error means that reads still lag behind AWS's state. No binding is at fault, so
        // the error is not stored for their status.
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
            let gone = Problem::transient(
                FAILED,
                format!("the security group {id} of some targets no longer exists"),
            );
            ledger.groups.entry(id.to_owned()).or_default().problem = Some(gone.clone());
            return Err(gone);
        }
        let awaits_source = ledger.groups.get(id).is_some_and(|group| group.missing_source.is_missing());
        let outcome =
            awaits_source.then_some(LAG_RETRY).or(recheck).map_or(Outcome::Done, Outcome::RequeueAfter);
        problem.or(refusal).map_or(Ok(outcome), Err)
    }
}
