//! One deploy: rounds of planning, each followed by the most urgent thing that the plan allows.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use albatross_aws::{ErrorClass, Priority};
use albatross_model::observed::Read;
use albatross_model::{Action, Model, Observed};
use albatross_plan::{Change, HoldReason, Learnt, Op, Plan, Policy, Until, plan};

use super::memory::{Attempt, Memory, pace};
use super::reads::Reads;
use super::walk::{Limits, walk};
use super::{Deployer, Error, Failure, Outcome, Waiting};

const CHANGES: Limits = Limits { at_once: 32, time: Duration::MAX };
/// Retagging a large group takes many seconds, for which its next edit should not have to wait.
const TAGS: Limits = Limits { at_once: 3, time: Duration::from_millis(500) };
/// Enough to replace a full load balancer's rules one at a time.
const MOST_ROUNDS: usize = 1000;
/// How often a change is tried in one deploy if its failure shows the view to have been stale.
const TRIES_WHEN_STALE: usize = 2;
/// AWS frees what a deleted load balancer used within about 40 s. Longer means that something else uses it.
const USUAL_RELEASE: Duration = Duration::from_secs(45);
/// A security group is the last to be freed, after 20 s or more, so asking every second is of no use.
const INTERFACE_POLL: Duration = Duration::from_secs(3);
const LONGEST_RELEASE: Duration = Duration::from_secs(10 * 60);
/// How often to find out whether a quota has been raised.
const QUOTA_RETRY: Duration = Duration::from_secs(5 * 60);

pub struct Run<'a> {
    deployer: &'a Deployer,
    model: &'a Model,
    policy: Policy,
    memory: Memory,
    outcome: Outcome,
    reads: Reads,
    /// The tags of what this deploy has changed. Only the plan that made the change asks for them.
    owed_reads: BTreeSet<Read>,
    /// The changes that are not tried again in this deploy.
    failed: BTreeMap<Attempt, Error>,
    stale: BTreeMap<Attempt, usize>,
    has_polled_provisioning: bool,
    /// It stopped with work left that needs no waiting.
    is_interrupted: bool,
}

fn attempt(change: &Change) -> Attempt {
    (change.resource.clone(), change.op.action())
}

impl<'a> Run<'a> {
    pub fn new(
        deployer: &'a Deployer,
        model: &'a Model,
        observed: Observed,
        policy: Policy,
        memory: Memory,
    ) -> Self {
        Self {
            deployer,
            model,
            policy,
            memory,
            outcome: Outcome { observed, ..Outcome::default() },
            reads: Reads::default(),
            owed_reads: BTreeSet::new(),
            failed: BTreeMap::new(),
            stale: BTreeMap::new(),
            has_polled_provisioning: false,
            is_interrupted: false,
        }
    }

    pub async fn finish(mut self) -> (Outcome, Memory) {
        let mut plan = self.plan();
        for round in 1.. {
            if self.is_interrupted || !self.advance(&plan).await {
                break;
            }
            self.is_interrupted |= round == MOST_ROUNDS;
            match self.deployer.observe(&self.model.id).await {
                Ok(observed) => self.outcome.observed = observed,
                Err(error) => {
                    self.outcome.failures.push(Failure { resource: None, error });
                    break;
                }
            }
            plan = self.plan();
        }
        self.conclude(plan).await
    }

    fn plan(&mut self) -> Plan {
        self.reads.refine(self.model, &mut self.outcome.observed);
        self.policy.learnt = self.memory.learnt();
        plan(self.model, &self.outcome.observed, &self.policy)
    }

    /// Announces, writes, reads or tags, whichever comes first. Says whether to plan again.
    async fn advance(&mut self, plan: &Plan) -> bool {
        let news = plan
            .notices
            .iter()
            .filter(|notice| notice.disruptive && self.memory.announced.insert(notice.message.clone()));
        self.outcome.notices.extend(news.cloned());
        if !self.outcome.notices.is_empty() {
            self.is_interrupted = true;
            return false;
        }

        let (deployer, stack) = (self.deployer, &self.model.id);
        let (urgent, tagging) = self.runnable(&plan.changes);
        if !urgent.is_empty() {
            self.owed_reads.extend(plan.reads.iter().filter(|read| matches!(read, Read::Tags(_))).cloned());
            let results = walk(deployer, stack, &plan.changes, urgent, CHANGES).await;
            self.digest(&plan.changes, results);
            return true;
        }
        let wanted = plan.reads.iter().cloned().chain(std::mem::take(&mut self.owed_reads)).collect();
        if self.reads.make(&deployer.context.inventory, stack, &wanted).await {
            return true;
        }
        if !self.has_polled_provisioning && plan.changes.iter().any(needs_provisioned) {
            self.has_polled_provisioning = true;
            if let Err(error) = deployer.context.inventory.poll_provisioning(stack).await {
                self.outcome.failures.push(Failure { resource: None, error: error.into() });
            }
            return true;
        }
        if tagging.is_empty() {
            return false;
        }
        let (count, started) = (tagging.len(), Instant::now());
        let results = Priority::Tags.scope(walk(deployer, stack, &plan.changes, tagging, TAGS)).await;
        self.is_interrupted = results.len() < count && started.elapsed() >= TAGS.time;
        self.digest(&plan.changes, results);
        true
    }

    /// The changes that no failure blocks: those that are urgent, and those that are or follow tagging.
    fn runnable(&self, changes: &[Change]) -> (Vec<usize>, Vec<usize>) {
        let (mut urgent, mut tagging) = (BTreeSet::new(), BTreeSet::new());
        for (index, change) in changes.iter().enumerate() {
            let is_blocked =
                change.after.iter().any(|earlier| !urgent.contains(earlier) && !tagging.contains(earlier));
            if is_blocked
                || matches!(change.op, Op::Wait { .. })
                || self.failed.contains_key(&attempt(change))
            {
                continue;
            }
            if change.op.is_tagging() || change.after.iter().any(|earlier| tagging.contains(earlier)) {
                tagging.insert(index);
            } else {
                urgent.insert(index);
            }
        }
        (urgent.into_iter().collect(), tagging.into_iter().collect())
    }

    fn digest(&mut self, changes: &[Change], results: Vec<(usize, Result<(), Error>)>) {
        // The quota is at least what was there and what was created; deletions may have come later.
        let mut rules: usize = self.outcome.observed.listeners().map(|listener| listener.rules.len()).sum();
        let (mut failures, mut has_made_room) = (Vec::new(), false);
        for (index, result) in results {
            let change = &changes[index];
            match result {
                Ok(()) => {
                    rules += usize::from(matches!(change.op, Op::CreateRule { .. }));
                    rules = rules.saturating_sub(usize::from(matches!(change.op, Op::DeleteRule { .. })));
                    self.memory.learnt.has_written |= change.op.is_aws_write();
                    has_made_room |= change.destructive;
                    self.outcome.written.push(attempt(change));
                    if matches!(
                        change.op,
                        Op::DeleteBinding { .. } | Op::RegisterAlb { .. } | Op::DeregisterAlb { .. }
                    ) {
                        self.reads.forget_targets();
                    }
                }
                Err(error) => failures.push((change, error)),
            }
        }
        let before = self.memory.learnt.clone();
        for (change, error) in failures {
            let is_stale = matches!(
                error.class(),
                ErrorClass::Stale | ErrorClass::NotFound | ErrorClass::OutcomeUnknown
            );
            let tries = self.stale.entry(attempt(change)).or_default();
            *tries += usize::from(is_stale);
            let is_worth_another = (is_stale && *tries < TRIES_WHEN_STALE)
                || (has_made_room && error.class() == ErrorClass::Quota);
            if !learn(&mut self.memory.learnt, &before, change, &error, rules) && !is_worth_another {
                self.failed.insert(attempt(change), error);
            }
        }
    }

    /// Sorts what the last plan still holds into waits and failures.
    async fn conclude(mut self, plan: Plan) -> (Outcome, Memory) {
        let (mut waits, mut in_use) = (BTreeSet::new(), BTreeSet::new());
        for change in &plan.changes {
            let resource = change.resource.clone();
            self.outcome.has_old_routes |= reroutes(&change.op);
            if let Op::Wait { wait } = &change.op {
                waits.insert(wait);
                self.outcome.has_old_routes |= wait.until == Until::Healthy;
                self.outcome.look_again_within(Some(self.memory.wait(wait)));
                self.outcome.waits.push(Waiting { resource, what: wait.to_string() });
            } else if let Some(error) = self.failed.remove(&attempt(change)) {
                if self.is_passing(change, &error) {
                    in_use.insert(attempt(change));
                    if self.wait_for_release(change, &error).await {
                        continue;
                    }
                }
                let resource = (!change.destructive).then_some(resource);
                self.outcome.failures.push(Failure { resource, error });
            }
        }
        let Self { mut outcome, mut memory, reads, is_interrupted, .. } = self;
        let read_errors = reads.into_errors(&plan.reads);
        outcome.failures.extend(read_errors.map(|error| Failure { resource: None, error: error.into() }));

        let is_at_quota = plan.holds.iter().any(|hold| hold.reason == HoldReason::RuleQuota);
        if is_interrupted {
            outcome.look_again_within(Some(Duration::ZERO));
        } else if plan.reads.is_empty() {
            // With a read missing, the plan may have left out a wait that goes on.
            memory.waits.retain(|wait, _| waits.contains(wait));
            memory.in_use.retain(|attempt, _| in_use.contains(attempt));
        }
        if !is_interrupted && (is_at_quota || !outcome.failures.is_empty()) {
            // Someone may raise the quota before the next try.
            memory.learnt = Learnt { unstageable: memory.learnt.unstageable, ..Learnt::default() };
            outcome.look_again_within(is_at_quota.then_some(QUOTA_RETRY));
        }
        outcome.notices.extend(plan.notices.into_iter().filter(|notice| !notice.disruptive));
        (Outcome { holds: plan.holds, pending: plan.pending, ..outcome }, memory)
    }

    /// Whether AWS refused only because it has not yet finished an earlier change.
    fn is_passing(&self, change: &Change, error: &Error) -> bool {
        let observed = &self.outcome.observed;
        let is_own = |action: &Action| {
            action
                .target_groups()
                .all(|group| group.as_literal().is_none_or(|arn| observed.target_group(arn).is_some()))
        };
        let is_provisioning = observed.load_balancers.iter().any(|live| live.provisioning);
        match &change.op {
            _ if error.class() == ErrorClass::InUse => true,
            _ if error.code() == "WAFUnavailableEntityException" => true,
            Op::RegisterAlb { .. } => is_provisioning && error.class() == ErrorClass::Refused,
            // The load balancer that was just replaced still holds the stack's target groups.
            op => error.code() == "TargetGroupAssociationLimit" && op.actions().iter().all(is_own),
        }
    }

    /// Notes a wait for AWS to catch up, unless that has taken too long to be the reason.
    async fn wait_for_release(&mut self, change: &Change, error: &Error) -> bool {
        let waited = self.memory.in_use.entry(attempt(change)).or_insert_with(Instant::now).elapsed();
        if let Op::DeleteSecurityGroup { id } = &change.op
            && waited > USUAL_RELEASE
            && let Err(error) = self.deployer.binding_controller.collect_rules_from(id).await
        {
            self.outcome.failures.push(Failure { resource: None, error: error.into() });
        }
        if waited > LONGEST_RELEASE {
            return false;
        }
        let what = format!("AWS to accept {} for {} ({})", change.op.action(), change.resource, error.code());
        self.outcome.waits.push(Waiting { resource: change.resource.clone(), what });
        let is_group = matches!(change.op, Op::DeleteSecurityGroup { .. });
        let delay = pace(waited, if waited > USUAL_RELEASE { 30 } else { 4 });
        self.outcome.look_again_within(Some(if is_group { delay.max(INTERFACE_POLL) } else { delay }));
        true
    }
}

/// Learns from a refusal what the planner can work around. Says whether that is news since `before`.
fn learn(learnt: &mut Learnt, before: &Learnt, change: &Change, error: &Error, rules: usize) -> bool {
    if !change.stages.is_empty() && matches!(error.class(), ErrorClass::Refused | ErrorClass::Quota) {
        tracing::info!(resourceID = change.resource.id, %error, "AWS refused to attach a target group ahead of its requests");
        learnt.unstageable.extend(change.stages.iter().cloned());
        return true;
    }
    match error.code() {
        "TooManyRules" => {
            learnt.rule_quota = learnt.rule_quota.max(Some(rules));
            learnt.rule_quota != before.rule_quota
        }
        "TooManyCertificates" => {
            learnt.certificates_full = true;
            !before.certificates_full
        }
        "RulesPerSecurityGroupLimitExceeded" => {
            learnt.security_group_full = true;
            !before.security_group_full
        }
        _ => false,
    }
}

fn needs_provisioned(change: &Change) -> bool {
    match &change.op {
        Op::Wait { wait } => wait.until == Until::Provisioned,
        op => matches!(op, Op::RegisterAlb { .. }),
    }
}

/// Whether an op that is still to come takes requests from where they go now.
fn reroutes(op: &Op) -> bool {
    matches!(
        op,
        Op::ModifyRule { .. }
            | Op::SetDefaultActions { .. }
            | Op::DeleteRule { .. }
            | Op::DeleteListener { .. }
            | Op::DeleteLoadBalancer { .. }
    )
}
