//! Runs one deploy. Each round makes a plan and does the most urgent work in it, until no work can be done now.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use albatross_aws::{CallPriority, ErrorClass};
use albatross_model::observed::Read;
use albatross_model::{Action, Model, Observed, ResourceKey};
use albatross_plan::{Change, HoldReason, Learnt, Op, Plan, Policy, Until, Wait, plan};
use albatross_runtime::blocking;

use super::memory::{Attempt, Memory, pace};
use super::overflow::Overflow;
use super::reads::Reads;
use super::walk::{Limits, walk};
use super::{Deployer, Error, Failure, Outcome, Waiting, blockers};

pub(super) const CHANGES: Limits = Limits { at_once: 32, time: Duration::MAX };
/// Retagging a large group takes many seconds. These limits split it over several passes, so that the group's
/// next edit does not wait for all of it.
const TAGS: Limits = Limits { at_once: 3, time: Duration::from_millis(500) };
/// The most rounds in one deploy. It is enough to replace all the rules of a full load balancer, one at a time.
const MOST_ROUNDS: usize = 1000;
/// How many times one deploy tries a change whose failure suggests that the observed state was stale.
const TRIES_WHEN_STALE: usize = 2;
/// AWS releases what a deleted load balancer used within about 40 s. A resource that is in use for longer
/// than this probably has another user.
pub(crate) const USUAL_RELEASE: Duration = Duration::from_secs(45);
/// The shortest delay between tries to delete a security group. AWS takes 20 s or more to release one, so
/// trying every second would waste calls.
const INTERFACE_POLL: Duration = Duration::from_secs(3);
const LONGEST_RELEASE: Duration = Duration::from_secs(10 * 60);
/// How often a stack that is held at its rule quota is deployed again, in case the quota has been raised.
const QUOTA_RETRY: Duration = Duration::from_secs(5 * 60);
const PODS_POLL: Duration = Duration::from_millis(500);

pub struct Run<'a> {
    pub(super) deployer: &'a Deployer,
    pub(super) model: &'a Model,
    policy: Policy,
    memory: Memory,
    pub(super) outcome: Outcome,
    reads: Reads,
    /// Pending reads of the tags of resources that this deploy changed. Only the plan that makes a change
    /// asks for its tags, and writes go before reads, so the request is kept here for a later round.
    pending_tag_reads: BTreeSet<Read>,
    /// The changes that have failed and are not tried again in this deploy.
    pub(super) failed: BTreeMap<Attempt, Error>,
    /// The first form of each change that AWS refused for a quota. Later plans may have a smaller form of it.
    pub(super) first_refused: BTreeMap<Attempt, Op>,
    pub(super) overflow: Option<Overflow>,
    /// Something was deleted after a quota refusal, so the stack's size no longer gives the quota's value.
    pub(super) deleted_since_refusal: bool,
    stale: BTreeMap<Attempt, usize>,
    has_polled_provisioning: bool,
    /// The deploy stopped early with work that it could do now, so the stack should be deployed again at once.
    is_interrupted: bool,
}

pub(super) fn attempt(change: &Change) -> Attempt {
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
            pending_tag_reads: BTreeSet::new(),
            failed: BTreeMap::new(),
            first_refused: BTreeMap::new(),
            overflow: None,
            deleted_since_refusal: false,
            stale: BTreeMap::new(),
            has_polled_provisioning: false,
            is_interrupted: false,
        }
    }

    pub async fn finish(mut self, refusable: &BTreeSet<ResourceKey>) -> (Outcome, Memory) {
        let (overflows, stack) = (&self.deployer.overflows, &self.model.id);
        let mut plan = self.plan();
        if self.needs_pods(&plan) {
            return self.await_pods(plan);
        }
        if self.lacks_room_in_region(&plan, refusable).await {
            return self.refuse(plan);
        }
        if let Some(earlier) = overflows.take(self.model) {
            if self.stops_at_known_quota(&plan, earlier).await {
                self.overflow.take().into_iter().for_each(|overflow| overflows.put(stack, overflow));
                return self.refuse(plan);
            }
            let Some(next) = self.plan_anew().await else { return self.conclude(plan).await };
            plan = next;
        }
        for round in 1.. {
            if self.needs_pods(&plan) {
                self.overflow.take().into_iter().for_each(|overflow| overflows.put(stack, overflow));
                return self.await_pods(plan);
            }
            if self.is_interrupted || !self.advance(&plan).await {
                break;
            }
            self.is_interrupted |= round == MOST_ROUNDS;
            let Some(next) = self.plan_anew().await else { break };
            plan = next;
        }
        self.remember_overflow(&plan).await;
        self.overflow.take().into_iter().for_each(|overflow| overflows.put(stack, overflow));
        self.conclude(plan).await
    }

    /// Ends a deploy that cannot go on with this plan. All of the plan's changes are reported as pending.
    fn refuse(self, mut plan: Plan) -> (Outcome, Memory) {
        plan.pending.extend(plan.changes.into_iter().map(|change| change.resource));
        (Outcome { pending: plan.pending, has_old_routes: true, ..self.outcome }, self.memory)
    }

    fn needs_pods(&self, plan: &Plan) -> bool {
        !self.deployer.binding_controller.watches().has_all_pods() && depends_on_bindings(plan)
    }

    /// Ends a deploy before any wait's clock starts. Most bindings do nothing until a new leader has listed the Pods,
    /// and it serves no webhook that would admit one.
    fn await_pods(mut self, mut plan: Plan) -> (Outcome, Memory) {
        self.outcome.holds = std::mem::take(&mut plan.holds);
        let mut resources = plan.changes.iter().map(|change| &change.resource).chain(&plan.pending);
        let what = "the controller to list the cluster's Pods".to_owned();
        self.outcome.waits.extend(resources.next().cloned().map(|resource| Waiting { resource, what }));
        self.outcome.look_again_within(Some(PODS_POLL));
        self.refuse(plan)
    }

    /// Observes the stack again and plans. If it cannot be observed, records the failure and returns `None`.
    async fn plan_anew(&mut self) -> Option<Plan> {
        match self.deployer.observe(&self.model.id).await {
            Ok(observed) => self.outcome.observed = observed,
            Err(error) => {
                self.outcome.failures.push(Failure { resource: None, error });
                return None;
            }
        }
        Some(self.plan())
    }

    fn plan(&mut self) -> Plan {
        self.reads.refine(self.model, &mut self.outcome.observed);
        self.deployer.add_selections(&mut self.outcome.observed);
        self.policy.learnt =
            Learnt { cannot_reorder: self.deployer.cannot_reorder(), ..self.memory.learnt() };
        let crate::Context { endpoints, cluster, .. } = &self.deployer.context;
        self.policy.endpoints = endpoints.among(&self.outcome.observed, cluster.accelerators.as_ref());
        let plan = blocking(|| plan(self.model, &self.outcome.observed, &self.policy));
        // A plan that lacks reads may not have got that far.
        if cluster.accelerators.is_some() && (!plan.outgoing.is_empty() || plan.reads.is_empty()) {
            endpoints.announce(&self.model.id, plan.outgoing.clone());
        }
        plan
    }

    /// Does one round's work, and returns whether to plan again. It picks the first of these that applies: stop for a
    /// new disruptive notice, make the urgent changes, make the reads, poll provisioning, or change tags.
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
            self.pending_tag_reads
                .extend(plan.reads.iter().filter(|read| matches!(read, Read::Tags(_))).cloned());
            let results = walk(deployer, stack, &plan.changes, urgent, CHANGES).await;
            self.record_results(&plan.changes, results);
            return true;
        }
        let wanted = plan.reads.iter().cloned().chain(std::mem::take(&mut self.pending_tag_reads)).collect();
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
        let results = CallPriority::Tags.scope(walk(deployer, stack, &plan.changes, tagging, TAGS)).await;
        self.is_interrupted = results.len() < count && started.elapsed() >= TAGS.time;
        self.record_results(&plan.changes, results);
        true
    }

    /// Returns the indexes of the changes that no wait or failure blocks, in two lists. The second has the
    /// tag changes and all that depends on them. The first has the rest, which are urgent.
    fn runnable(&self, changes: &[Change]) -> (Vec<usize>, Vec<usize>) {
        let (mut urgent, mut tagging) = (BTreeSet::new(), BTreeSet::new());
        let full = self.failed.iter().filter(|(_, error)| error.is_full());
        let full: BTreeSet<_> = full.map(|((_, action), _)| *action).collect();
        for (index, change) in changes.iter().enumerate() {
            let is_blocked =
                change.after.iter().any(|earlier| !urgent.contains(earlier) && !tagging.contains(earlier));
            if is_blocked
                || matches!(change.op, Op::Wait { .. })
                || full.contains(change.op.action())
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

    /// Records the results of a round's changes, and decides which of the failed ones this deploy may try again.
    fn record_results(&mut self, changes: &[Change], results: Vec<(usize, Result<(), Error>)>) {
        // Count the rules that exist after these changes. If AWS refused a rule, this is a lower bound for
        // the quota. It may not be exact, since deletions may have come after the refusal.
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
                    if let Op::DeleteLoadBalancer { arn } = &change.op {
                        self.memory.deleted.push(arn.clone());
                    }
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
        let was_refused = self.failed.values().any(|error| error.class() == ErrorClass::Quota);
        self.deleted_since_refusal |= has_made_room && was_refused;
        for (change, error) in failures {
            if matches!(change.op, Op::SetRulePriorities { .. })
                && error.class() == ErrorClass::AccessDenied
                && !self.policy.learnt.cannot_reorder
            {
                *self.deployer.reorder_denied_at.lock() = Some(Instant::now());
                continue;
            }
            if error.class() == ErrorClass::Quota {
                self.first_refused.entry(attempt(change)).or_insert_with(|| change.op.clone());
            }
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

    /// Builds the outcome from the last plan, whose remaining changes give the waits and the failures.
    async fn conclude(mut self, mut plan: Plan) -> (Outcome, Memory) {
        let (mut waits, mut in_use) = (BTreeSet::new(), BTreeSet::new());
        self.outcome.has_old_routes |= plan.awaits_restriction;
        for change in &plan.changes {
            let resource = change.resource.clone();
            self.outcome.has_old_routes |= reroutes(&change.op);
            if let Op::Wait { wait } = &change.op {
                waits.insert(wait);
                let is_held = plan.holds.iter().any(|hold| hold.resource == resource);
                self.outcome.has_old_routes |=
                    matches!(wait.until, Until::Healthy | Until::Registered) && !is_held;
                self.outcome.look_again_within(Some(self.memory.wait(wait)));
                if wait.until == Until::BindingGone {
                    self.note_staying_binding(wait);
                }
                self.outcome.waits.push(Waiting { resource, what: wait.to_string() });
            } else if let Some(error) = self.failed.remove(&attempt(change)) {
                if self.is_aws_catching_up(change, &error) {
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
        // A failed read of a web ACL or of Shield names that resource, so it holds up only the members that use it.
        for (resource, error) in reads.into_errors(&plan.reads) {
            plan.pending.extend(resource.clone());
            outcome.failures.push(Failure { resource, error: error.into() });
        }

        let is_at_quota = plan.holds.iter().any(|hold| hold.reason == HoldReason::RuleQuota);
        if is_interrupted {
            outcome.look_again_within(Some(Duration::ZERO));
        } else if plan.reads.is_empty() {
            // Forget the waits that have ended. This needs a plan that lacks no read, since any other may
            // omit a wait that is still going on.
            memory.waits.retain(|wait, _| waits.contains(wait));
            memory.in_use.retain(|attempt, _| in_use.contains(attempt));
            // Forget the notices that no longer apply, so that a later edit that needs the same step warns again.
            memory.announced.retain(|said| plan.notices.iter().any(|notice| notice.message == *said));
        }
        if !is_interrupted && (is_at_quota || !outcome.failures.is_empty()) {
            // Forget the quotas that were learnt, since someone may raise them before the next try.
            memory.learnt = Learnt { unstageable: memory.learnt.unstageable, ..Learnt::default() };
            outcome.look_again_within(is_at_quota.then_some(QUOTA_RETRY));
        }
        outcome.notices.extend(plan.notices.into_iter().filter(|notice| !notice.disruptive));
        let Plan { holds, pending, attributes_in_place, .. } = plan;
        (Outcome { holds, pending, attributes_in_place, ..outcome }, memory)
    }

    fn note_staying_binding(&mut self, wait: &Wait) {
        let waited = self.memory.waits.get(wait).map_or(Duration::ZERO, Instant::elapsed);
        match USUAL_RELEASE.checked_sub(waited) {
            Some(rest) => self.outcome.look_again_within(Some(rest)),
            None => {
                let blocker =
                    blockers::of_binding(&self.deployer.context, &self.outcome.observed, &wait.subject);
                self.outcome.blockers.extend(blocker);
            }
        }
    }

    /// Whether AWS refused the change only because it is still finishing an earlier one, so that a retry will work.
    fn is_aws_catching_up(&self, change: &Change, error: &Error) -> bool {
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
            op if error.code() == "CertificateNotFound" => {
                op.certificates().any(|arn| self.deployer.context.inventory.certificates().is_new(arn))
            }
            // An NLB takes minutes to leave a zone, and AWS gives this error until it has.
            Op::SetSubnets { .. } => error.to_string().contains("already associated with the load balancer"),
            Op::RegisterAlb { .. } => is_provisioning && error.class() == ErrorClass::Refused,
            // The load balancer that was just replaced is still associated with the stack's target groups.
            op => error.code() == "TargetGroupAssociationLimit" && op.actions().iter().all(is_own),
        }
    }

    /// Reports a refused change as a wait, and schedules a retry. Returns false once it has been refused for
    /// longer than [`LONGEST_RELEASE`], and the caller then reports a failure.
    async fn wait_for_release(&mut self, change: &Change, error: &Error) -> bool {
        let waited = self.memory.in_use.entry(attempt(change)).or_insert_with(Instant::now).elapsed();
        if let Op::DeleteSecurityGroup { id } = &change.op
            && waited > USUAL_RELEASE
            && let Err(error) = self.deployer.binding_controller.collect_rules_from(id).await
        {
            self.outcome.failures.push(Failure { resource: None, error: error.into() });
        }
        if waited > USUAL_RELEASE {
            self.outcome.blockers.extend(
                blockers::of_change(&self.deployer.context.aws, &change.op, error, &self.memory.deleted)
                    .await,
            );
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

/// Records a refusal that the planner can work around. Returns true if it tells the planner something that
/// `before` did not, so that planning again is worthwhile.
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
        "TooManyListeners" => {
            learnt.listeners_full = true;
            !before.listeners_full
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

fn depends_on_bindings(plan: &Plan) -> bool {
    plan.changes.iter().any(|change| !change.op.is_aws_write())
        || plan.reads.iter().any(|read| matches!(read, Read::Targets(_)))
}

fn needs_provisioned(change: &Change) -> bool {
    match &change.op {
        Op::Wait { wait } => wait.until == Until::Provisioned,
        op => matches!(op, Op::RegisterAlb { .. }),
    }
}

/// Whether the op takes requests away from a live route. While it is pending, that old route still serves.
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
