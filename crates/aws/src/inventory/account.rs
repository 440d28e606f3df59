//! Lists the account, and finds out from tags whose each resource is.

use std::collections::{HashMap, HashSet};

use albatross_model::observed::{LiveLoadBalancer, LiveSecurityGroup};
use albatross_model::{Observed, StackId, tags};
use itertools::Itertools;
use tokio::time::Instant;

use super::Inventory;
use super::state::{Listed, State, merge_listed};
use super::unread::Unread;
use crate::describe::{BATCH, ListedGroup};
use crate::{CallPriority, Error, Urgency};

/// Batches of tags in flight at once. More would only queue ahead of other callers.
const BATCHES_AT_ONCE: usize = 8;

struct Listing {
    started: Instant,
    load_balancers: Vec<LiveLoadBalancer>,
    target_groups: Vec<ListedGroup>,
    security_groups: Vec<LiveSecurityGroup>,
}

impl Inventory {
    /// Makes sure of a listing that began at `since` or later. Callers that overlap share one.
    pub(super) async fn list_since(&self, since: Instant) -> Result<(), Error> {
        let is_fresh = || self.state().listed_at.is_some_and(|at| at >= since);
        if is_fresh() {
            return Ok(());
        }
        let _turn = self.0.listing.lock().await;
        if !is_fresh() {
            // Whoever asks first, a fresh change may come to wait behind these few calls.
            let listing = CallPriority::Change.scope(Box::pin(self.list())).await?;
            self.absorb(&mut self.state(), listing);
        }
        Ok(())
    }

    async fn list(&self) -> Result<Listing, Error> {
        let aws = self.aws();
        let started = Instant::now();
        let tagged = |key: &str| {
            let name = format!("tag:{key}");
            async move { aws.security_groups_where(&[(&name, self.cluster())]).await }
        };
        let (load_balancers, target_groups, current, legacy) = futures::try_join!(
            aws.list_load_balancers(),
            aws.list_target_groups(),
            tagged(tags::CLUSTER),
            tagged(tags::LEGACY_CLUSTER),
        )?;
        let security_groups = current.into_iter().chain(legacy).unique_by(|group| group.id.clone()).collect();
        Ok(Listing { started, load_balancers, target_groups, security_groups })
    }

    fn absorb(&self, state: &mut State, listing: Listing) {
        let Listing { started, load_balancers, target_groups, security_groups } = listing;
        let lag = self.lag();
        let owners: HashMap<String, StackId> = (state.stacks.iter())
            .flat_map(|(id, stack)| stack.arns().map(move |arn| (arn.clone(), id.clone())))
            .collect();
        let mut parts: HashMap<StackId, Observed> = HashMap::new();
        let (mut strangers, mut unread) = (HashSet::new(), Vec::new());
        let load_balancers =
            load_balancers.into_iter().map(|one| (Listed::LoadBalancer(one.into()), Vec::new()));
        let target_groups =
            target_groups.into_iter().map(|(one, users)| (Listed::TargetGroup(one.into()), users));
        for (resource, users) in load_balancers.chain(target_groups) {
            if let Some(id) = owners.get(resource.arn()) {
                let part = parts.entry(id.clone()).or_default();
                match resource {
                    Listed::LoadBalancer(one) => part.load_balancers.push(*one),
                    Listed::TargetGroup(one) => part.target_groups.push(*one),
                }
            } else if let Some(arn) = state.strangers.take(resource.arn()) {
                strangers.insert(arn);
            } else {
                unread.push((resource, users));
            }
        }
        (state.strangers, state.unread) = (strangers, Unread::new(unread, started));
        for group in security_groups {
            if let Some(id) = StackId::from_tags(&group.tags, self.cluster()) {
                state.stack(&id);
                parts.entry(id).or_default().security_groups.push(group);
            }
        }

        for (id, stack) in state.stacks.iter_mut().filter(|(_, stack)| !stack.writes.overtake(started)) {
            let part = parts.remove(id).unwrap_or_default();
            let is_hidden = |id: &str| stack.writes.hides(id, started, lag);
            let outcomes = [
                merge_listed(&mut stack.view.security_groups, part.security_groups, &is_hidden),
                merge_listed(&mut stack.view.load_balancers, part.load_balancers, &is_hidden),
                merge_listed(&mut stack.view.target_groups, part.target_groups, &is_hidden),
            ];
            let lacks_some = outcomes.iter().any(|(_, lacks_some)| *lacks_some);
            if lacks_some {
                stack.doubt(Instant::now());
            }
            if stack.was_observed && (lacks_some || outcomes.iter().any(|(differs, _)| *differs)) {
                state.changed.insert(id.clone());
            }
            stack.writes.prune(lag);
        }
        if state.is_complete {
            state.stacks.retain(|_, stack| !stack.is_idle());
        }
        state.index_names();
        state.listed_at = Some(started);
    }

    /// Reads every tag that is still unread. One caller does, at the priority of the most urgent.
    pub(super) async fn read_all_tags(&self) -> Result<(), Error> {
        let priority = Urgency::current().priority();
        self.0.tag_urgency.lock().raise(priority);
        let _turn = self.0.tag_reading.lock().await;
        loop {
            let urgency = self.0.tag_urgency.lock().clone();
            urgency.raise(priority);
            let arns = {
                let mut state = self.state();
                let mut arns = state.unread.claim_spare(BATCH * BATCHES_AT_ONCE);
                if arns.is_empty() {
                    // Whoever asked for these has failed, been cancelled or is still waiting.
                    arns.extend(state.unread.arns().take(BATCH * BATCHES_AT_ONCE).map(str::to_owned));
                }
                if arns.is_empty() {
                    state.is_complete = true;
                    state.stacks.values_mut().for_each(|stack| stack.hints = None);
                    *self.0.tag_urgency.lock() = Urgency::new(CallPriority::Scan);
                    return Ok(());
                }
                arns
            };
            urgency.scope(self.read_tags(&arns)).await?;
        }
    }

    /// Reads the tags that a hinted stack depends on: those of every load balancer, and then those of
    /// the target groups that its own use or that its bindings name.
    pub(super) async fn read_hinted_tags(&self, id: &StackId) -> Result<(), Error> {
        {
            let _turn = self.0.load_balancer_tag_reading.lock().await;
            let arns = self.state().unread.claim_load_balancers();
            CallPriority::Change.scope(self.read_tags(&arns)).await?;
        }
        let arns = {
            let mut state = self.state();
            let stack = state.stack(id);
            let hints = stack.hints.iter().flatten();
            let wanted =
                hints.chain(stack.view.load_balancers.iter().map(|one| &one.arn)).cloned().collect_vec();
            let mut arns = state.unread.claim(&wanted);
            arns.extend(state.unread.claim_spare(arns.len().next_multiple_of(BATCH) - arns.len()));
            arns
        };
        self.read_tags(&arns).await
    }

    async fn read_tags(&self, arns: &[String]) -> Result<(), Error> {
        let mut read = self.aws().tags_of(arns).await?;
        let mut state = self.state();
        for arn in arns {
            // With no tags to read, it has been deleted since the listing.
            if let (Some(unread), Some(tags)) = (state.unread.remove(arn), read.remove(arn))
                && let Some(id) =
                    state.file(unread.resource, tags, self.cluster(), unread.listed_at, self.lag())
                && state.stack(&id).was_observed
            {
                state.changed.insert(id);
            }
        }
        Ok(())
    }
}
