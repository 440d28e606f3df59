//! Reads one stack's own resources: at first, when in doubt, and for the drift scan.

use std::collections::{BTreeSet, HashSet};

use albatross_model::observed::{LiveListener, Read};
use albatross_model::{StackId, Tags};
use futures::future::{join_all, try_join_all};
use itertools::{Either, Itertools};
use tokio::time::Instant;

use super::Inventory;
use super::merge::{Edit, arn_of, edit_detail, find, known_details, merge};
use super::state::{Listed, Name, Stack};
use crate::client::Call;
use crate::describe::Detail;
use crate::patience::Patience;
use crate::{Error, ErrorClass};

/// Each load balancer's listeners; none if it is gone.
type Routing = Vec<(String, Option<Vec<LiveListener>>)>;

impl Inventory {
    /// Reads a stack again if it is in doubt. Its listeners are left to [`Self::read_routing`].
    pub(super) async fn settle_doubt(&self, id: &StackId) -> Result<(), Error> {
        let started = Instant::now();
        let (names, load_balancers, target_groups) = {
            let mut state = self.state();
            let stack = state.stack(id);
            let Some(doubt) = &stack.doubt else { return Ok(()) };
            let load_balancers = stack.view.load_balancers.iter().map(|one| one.arn.clone()).collect_vec();
            (
                doubt.names.clone(),
                load_balancers,
                stack.view.target_groups.iter().map(|one| one.arn.clone()).collect_vec(),
            )
        };
        let arns = [load_balancers.as_slice(), &target_groups].concat();
        let stack_tag = id.tracking_tags("", "").into_iter().find(|(key, _)| key.ends_with("/stack"));
        let (key, value) = stack_tag.unwrap_or_default();
        let filter = [(&*format!("tag:{key}"), value.as_str())];
        let aws = self.aws();
        let (mut security_groups, load_balancers, target_groups, tags, _) = futures::try_join!(
            aws.security_groups_where(&filter),
            aws.load_balancers_with_arns(&load_balancers),
            aws.target_groups_with_arns(&target_groups),
            aws.tags_of(&arns),
            try_join_all(names.iter().map(|name| self.look_up(name))),
        )?;
        security_groups.retain(|group| StackId::from_tags(&group.tags, self.cluster()).as_ref() == Some(id));

        let mut state = self.state();
        let stack = state.stack(id);
        let asked: HashSet<_> = arns.iter().map(String::as_str).collect();
        let is_hidden = |id: &str| stack.writes.hides(id, started, self.lag());
        let stands = |arn: &str| is_hidden(arn) || !asked.contains(arn);
        merge(&mut stack.view.security_groups, security_groups, &is_hidden);
        merge(&mut stack.view.load_balancers, load_balancers, &stands);
        merge(&mut stack.view.target_groups, target_groups, &stands);
        stack.set_tags(&tags, started, self.lag());
        stack.disown(id, self.cluster());
        stack.routed.clear();
        stack.search.is_current = false;
        for read in stack.doubt.iter().flat_map(|doubt| &doubt.details) {
            edit_detail(&mut stack.view, read, Edit::Forget);
        }
        stack.doubt.take_if(|doubt| started >= doubt.until);
        stack.writes.touch();
        Ok(())
    }

    /// Finds a resource by name and files it by its tags, read afresh.
    pub(super) async fn look_up(&self, name: &Name) -> Result<Option<Found>, Error> {
        let started = Instant::now();
        let resource = match name {
            Name::LoadBalancer(name) => {
                self.aws().load_balancer_named(name).await?.map(|it| Listed::LoadBalancer(it.into()))
            }
            Name::TargetGroup(name) => {
                self.aws().target_group_named(name).await?.map(|it| Listed::TargetGroup(it.into()))
            }
        };
        let Some(resource) = resource else { return Ok(None) };
        let arn = resource.arn().to_owned();
        let Some(tags) = self.aws().tags_of(std::slice::from_ref(&arn)).await?.remove(&arn) else {
            return Ok(None);
        };
        let mut state = self.state();
        let was_unknown = state.file(resource, tags.clone(), self.cluster(), started, self.lag()).is_some();
        let is_deleted = StackId::from_tags(&tags, self.cluster())
            .is_some_and(|owner| state.stack(&owner).arns().all(|known| *known != arn));
        Ok((!is_deleted).then_some(Found { arn, tags, was_unknown }))
    }

    /// Reads the listeners and rules that are not known yet.
    pub(super) async fn read_routing(&self, id: &StackId) -> Result<(), Error> {
        loop {
            let started = Instant::now();
            let arns = {
                let mut state = self.state();
                let stack = state.stack(id);
                let arns = stack.view.load_balancers.iter().map(|one| &one.arn);
                arns.filter(|arn| !stack.routed.contains(*arn)).cloned().collect_vec()
            };
            if arns.is_empty() {
                return Ok(());
            }
            let routing = self.routing(arns).await?;
            let mut state = self.state();
            let stack = state.stack(id);
            self.set_routing(stack, routing, started);
            stack.writes.touch();
        }
    }

    async fn routing(&self, arns: Vec<String>) -> Result<Routing, Error> {
        try_join_all(arns.into_iter().map(|arn| async {
            let listeners = self.aws().routing_of(&arn).await?;
            Ok((arn, listeners))
        }))
        .await
    }

    fn set_routing(&self, stack: &mut Stack, routing: Routing, started: Instant) -> bool {
        let is_hidden = |id: &str| stack.writes.hides(id, started, self.lag());
        let mut differs = false;
        for (arn, listeners) in routing {
            match (listeners, find(&mut stack.view.load_balancers, &arn)) {
                (Some(listeners), Some(known)) => {
                    differs |= merge(&mut known.listeners, listeners, &is_hidden)
                }
                (None, Some(_)) if is_hidden(&arn) => {}
                _ => {
                    stack.view.load_balancers.retain(|one| one.arn != arn);
                    stack.routed.remove(&arn);
                    differs = true;
                    continue;
                }
            }
            stack.routed.insert(arn);
        }
        differs
    }

    /// Answers the planner's reads. What succeeds is kept even if another fails.
    pub(super) async fn read_details(&self, id: &StackId, reads: &BTreeSet<Read>) -> Result<(), Error> {
        let mut patience = Patience::after(self.state().stack(id).writes.last_created_at(), self.lag());
        let mut pending = reads.iter().cloned().collect_vec();
        loop {
            let started = Instant::now();
            let (answers, mut failures) = self.details(pending).await;
            {
                let mut state = self.state();
                let stack = state.stack(id);
                for (read, detail) in answers {
                    let is_hidden = stack.writes.hides(arn_of(&read), started, self.lag());
                    let may_lag = is_hidden && !matches!(read, Read::Targets(_));
                    edit_detail(
                        &mut stack.view,
                        &read,
                        if may_lag { Edit::Fill(detail) } else { Edit::Replace(detail) },
                    );
                    stack.watched.extend(is_add_on(&read).then_some(read));
                }
                stack.writes.touch();
            }
            // Any other failure comes first: waiting cannot mend it.
            failures.sort_by_key(|(_, error)| error.class == ErrorClass::NotFound);
            match failures.first() {
                None => return Ok(()),
                Some((_, error)) if error.class != ErrorClass::NotFound => return Err(error.clone()),
                Some((_, error)) if !patience.wait().await => {
                    self.state().stack(id).doubt(Instant::now() + self.lag());
                    return Err(error.clone());
                }
                Some(_) => pending = failures.into_iter().map(|(read, _)| read).collect(),
            }
        }
    }

    async fn details(&self, reads: Vec<Read>) -> (Vec<(Read, Detail)>, Vec<(Read, Error)>) {
        let (tagged, others): (Vec<_>, Vec<_>) = reads.into_iter().partition_map(|read| match read {
            Read::Tags(arn) => Either::Left(arn),
            other => Either::Right(other),
        });
        let each = others.into_iter().map(|read| async {
            let outcome = self.aws().detail(&read).await;
            (read, outcome)
        });
        let (mut tags, others) = futures::join!(self.aws().tags_of(&tagged), join_all(each));
        let tags = tagged.into_iter().map(|arn| {
            let gone = || Call::elb("DescribeTags", &arn).error(ErrorClass::NotFound, "it does not exist");
            let outcome = match &mut tags {
                Ok(tags) => tags.remove(&arn).map(Detail::Pairs).ok_or_else(gone),
                Err(error) => Err(error.clone()),
            };
            (Read::Tags(arn), outcome)
        });
        tags.chain(others).partition_map(|(read, outcome)| match outcome {
            Ok(detail) => Either::Left((read, detail)),
            Err(error) => Either::Right((read, error)),
        })
    }

    /// Reads again what the listing does not cover, and says whether anything differed.
    pub(super) async fn scan(&self, id: &StackId) -> Result<bool, Error> {
        let started = Instant::now();
        let (routed, arns, mut reads) = {
            let mut state = self.state();
            let Some(stack) = state.stacks.get_mut(id).filter(|stack| stack.was_observed) else {
                return Ok(false);
            };
            // A new load balancer's add-ons were assumed absent. That does not stay true by itself.
            let is_assumed = |read: &Read| is_add_on(read) && !stack.watched.contains(read);
            let (assumed, mut reads): (Vec<_>, Vec<_>) =
                known_details(&stack.view).into_iter().partition(is_assumed);
            for read in &assumed {
                edit_detail(&mut stack.view, read, Edit::Forget);
            }
            stack.watched.retain(|read| reads.contains(read));
            let is_alb = |arn: &str| {
                stack
                    .view
                    .target_group(arn)
                    .is_some_and(|it| it.spec.target_type == albatross_model::TargetType::Alb)
            };
            reads.retain(|read| !matches!(read, Read::Targets(arn) if !is_alb(arn)));
            (stack.routed.iter().cloned().collect(), stack.arns().cloned().collect::<BTreeSet<_>>(), reads)
        };
        reads.extend(arns.iter().cloned().map(Read::Tags));
        let (routing, (answers, failures)) = futures::join!(self.routing(routed), self.details(reads));
        let routing = routing?;

        let mut state = self.state();
        let stack = state.stack(id);
        if stack.writes.overtake(started) {
            return Ok(false);
        }
        let mut differs = self.set_routing(stack, routing, started);
        let mut own_tags = std::collections::HashMap::new();
        for (read, detail) in answers {
            match (read, detail) {
                (Read::Tags(arn), Detail::Pairs(tags)) if arns.contains(&arn) => {
                    _ = own_tags.insert(arn, tags)
                }
                (read, _) if stack.writes.hides(arn_of(&read), started, self.lag()) => {}
                (read, detail) => {
                    differs |= edit_detail(&mut stack.view, &read, Edit::Replace(detail)) == Some(true)
                }
            }
        }
        differs |= stack.set_tags(&own_tags, started, self.lag());
        stack.disown(id, self.cluster());
        let (gone, failures): (Vec<_>, Vec<_>) =
            failures.into_iter().partition(|(_, error)| error.class == ErrorClass::NotFound);
        let mut gone = gone.iter().map(|(read, _)| arn_of(read));
        if gone.any(|arn| arns.contains(arn) && !stack.writes.hides(arn, started, self.lag())) {
            stack.doubt(Instant::now());
            differs = true;
        }
        match failures.into_iter().next() {
            Some((_, error)) if !differs => Err(error),
            _ => Ok(differs),
        }
    }
}

/// What a look-up by name found.
pub(super) struct Found {
    pub arn: String,
    pub tags: Tags,
    /// It belongs to a stack that did not know of it.
    pub was_unknown: bool,
}

/// Whether reading it takes a permission or a feature that only some clusters have.
pub(super) fn is_add_on(read: &Read) -> bool {
    matches!(read, Read::Capacity(_) | Read::WebAcl(_) | Read::ClassicWebAcl(_) | Read::Shield(_))
}
