//! What each stack is in AWS, shared by the whole process.
//!
//! ```text
//! listing ──► unread ── tags ──► strangers (ARNs only)
//!                          └───► stacks ◄── listeners, rules and details, per stack, on demand
//!                                   ▲
//!                                   └────── our own writes
//! ```
//!
//! Three rules keep it true although AWS's reads lag and replies get lost:
//!
//! - For the length of the read lag, no read changes a resource that we have written.
//! - A write with an unclear outcome puts its stack in doubt. The stack is then read again at every
//!   look, until a read that began a whole lag later.
//! - A scan is thrown away if the stack was written or read while it ran.
//!
//! Callers observe, read and write any one stack from one task at a time. Scans may overlap with that.

mod account;
mod apply;
mod existing;
mod log;
mod merge;
mod ownership;
mod reread;
mod state;
mod unread;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use albatross_model::observed::Read;
use albatross_model::{Observed, StackId};
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use self::merge::{known_details, merge};
use self::state::State;
use crate::{Aws, CallPriority, CloudFacts, Error, Urgency, count_calls};

/// The cluster's resources in AWS. Clones share one view. Make it on becoming the only writer.
#[derive(Clone)]
pub struct Inventory(Arc<Shared>);

struct Shared {
    aws: Aws,
    facts: CloudFacts,
    created_at: Instant,
    state: Mutex<State>,
    listing: tokio::sync::Mutex<()>,
    tag_reading: tokio::sync::Mutex<()>,
    load_balancer_tag_reading: tokio::sync::Mutex<()>,
    /// That of the most urgent caller that waits for `tag_reading`.
    tag_urgency: Mutex<Urgency>,
}

/// What [`Inventory::confirm`] found.
#[derive(Clone, Debug, PartialEq)]
pub enum Confirmed {
    View(Observed),
    /// A write, ours or the last leader's, may not show yet. Ask again after this long.
    TooSoon(Duration),
}

/// What one step of the drift scan did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Refreshed {
    pub calls: usize,
    /// The stacks to plan again. AWS reads our own writes back in other forms, so not all have drifted.
    pub changed: BTreeSet<StackId>,
}

impl Inventory {
    /// Reads nothing yet.
    pub fn new(aws: Aws) -> Self {
        Self(Arc::new(Shared {
            facts: CloudFacts::new(aws.clone()),
            aws,
            created_at: Instant::now(),
            state: Mutex::default(),
            listing: tokio::sync::Mutex::default(),
            tag_reading: tokio::sync::Mutex::default(),
            load_balancer_tag_reading: tokio::sync::Mutex::default(),
            tag_urgency: Mutex::new(Urgency::new(CallPriority::Scan)),
        }))
    }

    pub fn aws(&self) -> &Aws {
        &self.0.aws
    }

    pub fn facts(&self) -> &CloudFacts {
        &self.0.facts
    }

    pub fn certificates(&self) -> &crate::ManagedCertificates {
        self.0.facts.managed()
    }

    /// Lets a stack be observed before the whole account's tags are read, given the target groups that
    /// its bindings name. Such a view can lack only target groups that nothing uses or names;
    /// [`Self::load`] reports the stacks where it did.
    pub fn hint(&self, id: &StackId, bound_target_groups: impl IntoIterator<Item = String>) {
        let mut state = self.state();
        if !state.is_complete {
            state.stack(id).hints = Some(bound_target_groups.into_iter().collect());
        }
    }

    /// Whether the target group is already known to be the stack's. It makes no call.
    pub fn has_target_group(&self, id: &StackId, arn: &str) -> bool {
        self.state()
            .stacks
            .get(id)
            .is_some_and(|stack| stack.view.target_groups.iter().any(|one| one.arn == arn))
    }

    /// Whether the stack has a load balancer, or rules on someone else's.
    pub async fn has_load_balancer(&self, id: &StackId) -> Result<bool, Error> {
        self.complete().await?;
        let state = self.state();
        let view = state.stacks.get(id).map(|stack| &stack.view);
        Ok(view.is_some_and(|view| !view.load_balancers.is_empty() || !view.existing_albs.is_empty()))
    }

    /// Makes the listing that every first [`Self::observe`] waits for.
    pub async fn warm_up(&self) -> Result<(), Error> {
        self.list_since(self.0.created_at).await
    }

    /// Finishes the first reading of the account. Returns the stacks that have grown since observed.
    pub async fn load(&self) -> Result<BTreeSet<StackId>, Error> {
        self.complete().await?;
        Ok(std::mem::take(&mut self.state().changed))
    }

    /// Every stack of this cluster that has something in this VPC.
    pub async fn stacks(&self) -> Result<BTreeSet<StackId>, Error> {
        self.complete().await?;
        let state = self.state();
        Ok(state
            .stacks
            .iter()
            .filter(|(_, stack)| !stack.view.is_empty())
            .map(|(id, _)| id.clone())
            .collect())
    }

    /// The numbers of a group's ALBs that have something in AWS, or a binding, as far as is known. It makes no call.
    pub fn albs_of(&self, group: &str) -> BTreeSet<u16> {
        let state = self.state();
        let known = state
            .stacks
            .iter()
            .filter(|(_, stack)| !stack.view.is_empty() || !state.is_complete && stack.hints.is_some());
        known.filter_map(|(id, _)| id.number_in(group)).collect()
    }

    /// A stack as it is known, for a task other than the one that observes it. It makes no call.
    pub fn peek(&self, id: &StackId) -> Observed {
        self.state().stacks.get(id).map(|stack| stack.view.clone()).unwrap_or_default()
    }

    /// A stack, without its bindings. Once known, and unless in doubt, it costs no call.
    pub async fn observe(&self, id: &StackId) -> Result<Observed, Error> {
        let is_hinted = {
            let mut state = self.state();
            !state.is_complete && state.stack(id).hints.is_some()
        };
        if is_hinted {
            self.list_since(self.0.created_at).await?;
            self.read_hinted_tags(id).await?;
        } else {
            self.complete().await?;
        }
        Box::pin(self.settle_doubt(id)).await?;
        Box::pin(self.know_existing_albs(id)).await?;
        loop {
            self.read_routing(id).await?;
            let mut state = self.state();
            let stack = state.stack(id);
            // A scan may have just found another load balancer.
            if stack.view.load_balancers.iter().all(|one| stack.routed.contains(&one.arn)) {
                stack.was_observed = true;
                stack.forget_pod_targets();
                return Ok(stack.view.clone());
            }
        }
    }

    /// Makes the planner's reads side by side, and returns the stack with their answers. Targets are
    /// always read afresh, and unless they are ALBs they last only until the next [`Self::observe`].
    pub async fn read(&self, id: &StackId, reads: &BTreeSet<Read>) -> Result<Observed, Error> {
        Box::pin(self.read_details(id, reads)).await?;
        self.read_routing(id).await?;
        Ok(self.state().stack(id).view.clone())
    }

    /// Has the next [`Self::observe`] read the stack again, and forget its details.
    pub fn invalidate(&self, id: &StackId) {
        let now = Instant::now();
        let mut state = self.state();
        let stack = state.stack(id);
        let mut details = known_details(&stack.view);
        details.retain(|read| !stack.writes.hides(merge::arn_of(read), now, self.lag()));
        stack.doubt(now).details.extend(details);
    }

    /// After a write with an unclear outcome: how long until one more [`Self::observe`] is conclusive.
    pub fn recheck_in(&self, id: &StackId) -> Option<Duration> {
        let until = self.state().stacks.get(id)?.doubt.as_ref()?.until;
        Some(until.saturating_duration_since(Instant::now()))
    }

    /// Finds out whether the stack's load balancers that were provisioning still are.
    pub async fn poll_provisioning(&self, id: &StackId) -> Result<(), Error> {
        let arns: Vec<_> = (self.state().stack(id).view.load_balancers.iter())
            .filter(|one| one.provisioning)
            .map(|one| one.arn.clone())
            .collect();
        let read = self.aws().load_balancers_with_arns(&arns).await?;
        let mut state = self.state();
        let stack = state.stack(id);
        if read.len() < arns.len() {
            stack.doubt(Instant::now());
        }
        merge(&mut stack.view.load_balancers, read, &|_| true);
        Ok(())
    }

    /// A fresh and complete view, as is needed to declare a stack gone.
    pub async fn confirm(&self, id: &StackId) -> Result<Confirmed, Error> {
        let now = Instant::now();
        let since_start = (self.0.created_at + self.lag()).saturating_duration_since(now);
        let wait = since_start.max(self.recheck_in(id).unwrap_or_default());
        if !wait.is_zero() {
            return Ok(Confirmed::TooSoon(wait));
        }
        self.list_since(now).await?;
        self.read_all_tags().await?;
        self.observe(id).await.map(Confirmed::View)
    }

    /// Lists the account again: load balancers, target groups, security groups, and the tags of any
    /// that are new.
    pub async fn refresh_account(&self) -> Result<Refreshed, Error> {
        let refresh = async {
            self.list_since(Instant::now()).await?;
            self.read_all_tags().await
        };
        let (outcome, calls) = count_calls(refresh).await;
        outcome.map(|()| Refreshed { calls, changed: std::mem::take(&mut self.state().changed) })
    }

    /// Reads again a stack's listeners, rules and tags, and the details that are known.
    pub async fn refresh_stack(&self, id: &StackId) -> Result<Refreshed, Error> {
        let scan = async { Ok::<_, Error>(self.scan(id).await? | self.scan_existing_albs(id).await?) };
        let (differs, calls) = count_calls(Box::pin(scan)).await;
        Ok(Refreshed { calls, changed: differs?.then(|| id.clone()).into_iter().collect() })
    }

    async fn complete(&self) -> Result<(), Error> {
        if self.state().is_complete {
            return Ok(());
        }
        self.list_since(self.0.created_at).await?;
        self.read_all_tags().await
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock()
    }

    fn cluster(&self) -> &str {
        &self.aws().settings().cluster_name
    }

    fn lag(&self) -> Duration {
        self.aws().read_lag()
    }
}
