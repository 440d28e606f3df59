//! Publishes the result of a deploy: writes each member's status, and tells the stacks that members are moving from.

use std::time::Duration;

use albatross_api::status::State;
use albatross_model::observed::{LiveBinding, LiveLoadBalancer, Shield};
use albatross_model::{Binding, Gate, LOAD_BALANCER_ID, Model, ResourceKey, ResourceKind, StackId};
use albatross_runtime::metrics;
use futures::{StreamExt, stream};
use tokio::time::Instant;

use super::{Mark, Pass};
use crate::deploy;
use crate::front_end::{Annotation, Desired, Owner, address};
use crate::stack::decide::partition::{Arrival, Partition};
use crate::stack::{PassError, Stage};
use crate::writes::PATCHES_AT_ONCE;

const PROVISIONING_POLL: Duration = Duration::from_secs(5);
const IDLE_PROVISIONING_POLL: Duration = Duration::from_secs(30);

/// How far a deploy has got with one member.
pub(super) struct Progress<'a> {
    pub member: &'a Owner,
    /// The other stacks whose finalizers it holds, and from which it is moving here.
    pub former_stacks: Vec<StackId>,
    /// All resources of its current version are in place.
    is_applied: bool,
    /// It is applied. If it is moving here, the load balancer is also active and its bindings are ready.
    pub has_arrived: bool,
}

impl Pass<'_> {
    pub(super) async fn publish(
        &mut self,
        model: &Model,
        outcome: &deploy::Outcome,
        desired: &Desired,
        partition: &Partition,
    ) -> Result<(), PassError> {
        let _timer = metrics::stage(self.reconciler.name, "update_status");
        let serving = address::serving(model, &outcome.observed, LOAD_BALANCER_ID);
        let mut members = self.progress(serving, outcome, desired, partition);
        self.hold_back_movers(&mut members, model, outcome, desired).await;
        let lingering = self.lingering(&members, &outcome.observed);
        self.write_addresses(&members, model, outcome, desired).await?;
        self.annotate_with_model(&members, model)
            .await
            .map_err(|error| PassError::cluster(Stage::Status, &error))?;
        // The note that a protection is ours must stay until the protection is known to be gone.
        let is_unsure =
            outcome.observed.load_balancers.iter().any(|it| matches!(it.shield, Some(Shield::Unreadable(_))));
        let is_due = |(id, ..): &&Annotation| {
            !is_unsure && members.iter().any(|one| one.member.id == *id && one.is_applied)
        };
        self.annotate(desired.annotations_after.iter().filter(is_due).collect::<Vec<_>>(), partition).await?;
        if outcome.observed.load_balancers.iter().any(|live| live.provisioning) {
            let is_any_moving = members.iter().any(|one| !one.former_stacks.is_empty());
            self.poll_provisioning(is_any_moving || self.front_end.has_conditions()).await?;
        }
        let is_provisioning = address::is_provisioning(model, &outcome.observed);
        for progress in &members {
            self.mark_progress(progress, is_provisioning, outcome);
            self.report_success(progress.member, progress.is_applied, outcome, desired);
            self.tell_former_stacks(progress, serving, outcome, lingering.contains(progress.member.uid()));
        }
        if outcome.is_routed() && !self.memory.was_settled {
            self.front_end.log_deployed(self.stack);
        }
        self.memory.was_settled = outcome.is_routed();
        Ok(())
    }

    fn progress<'o>(
        &self,
        serving: Option<&LiveLoadBalancer>,
        outcome: &deploy::Outcome,
        desired: &Desired,
        partition: &'o Partition,
    ) -> Vec<Progress<'o>> {
        let unfinished = desired.unfinished(&outcome.pending);
        let progress = |member: &'o Owner| {
            let former_stacks: Vec<_> =
                StackId::held_by(member.object.meta()).filter(|held| held != self.stack).collect();
            let is_applied = desired.is_current(member) && !unfinished.contains(&member.id);
            let can_serve = || {
                serving.is_some_and(LiveLoadBalancer::is_active)
                    && bindings_of(member, desired, outcome).iter().all(|binding| binding.ready)
                    && !desired.lacks_secret(member)
            };
            let has_arrived = is_applied && (former_stacks.is_empty() || can_serve());
            Progress { member, former_stacks, is_applied, has_arrived }
        };
        partition.staying.iter().filter(|owner| owner.is_member()).map(progress).collect()
    }

    fn mark_progress(&mut self, progress: &Progress, is_provisioning: bool, outcome: &deploy::Outcome) {
        let mark = match progress.has_arrived {
            _ if is_provisioning => {
                Mark::new(State::Pending, "Waiting", "waiting for the load balancer to be provisioned")
            }
            false => return,
            true if outcome.has_old_routes && outcome.holds.is_empty() => {
                Mark::waiting("waiting for old rules to go")
            }
            true => Mark::applied(),
        };
        self.report.mark(&progress.member.object, mark);
    }

    /// Writes the stack's addresses to the members' status. A member first gets them once this stack serves
    /// it. After that they are kept up to date, even while the member is refused.
    async fn write_addresses(
        &mut self,
        members: &[Progress<'_>],
        model: &Model,
        outcome: &deploy::Outcome,
        desired: &Desired,
    ) -> Result<(), PassError> {
        let (mut due, mut arriving, live) = (Vec::new(), Vec::new(), &outcome.observed);
        for &Progress { member, ref former_stacks, has_arrived, .. } in members {
            let Some(addresses) = self.front_end.status(member, model, live) else { continue };
            let takeovers = &mut self.memory.takeovers;
            let is_moving = !former_stacks.is_empty();
            takeovers.own_hostnames.extend(member.object.hostname().filter(|_| is_moving).map(str::to_owned));
            if !is_moving && takeovers.shows_anothers_address(member, model, live) {
                arriving.extend(has_arrived.then_some((member, addresses)));
            } else if has_arrived || !is_moving && member.object.hostname().is_some() {
                due.push((member, addresses));
            }
        }
        due.extend(self.take_over(arriving, model, outcome, desired).await);
        let mut patches = Vec::new();
        for (member, addresses) in due {
            let patch = member.object.set_addresses(&self.context.client, addresses);
            patches.push(async move { (member, patch.await) });
        }
        let patched: Vec<_> = stream::iter(patches).buffer_unordered(PATCHES_AT_ONCE).collect().await;
        for (member, result) in patched {
            self.was_written(member, Stage::Status, result)?;
        }
        Ok(())
    }

    /// Takes our address out of the status of an owner that is no longer ours. Returns false if the API server
    /// refuses that.
    pub(super) async fn clear_address(
        &mut self,
        owner: &Owner,
        hostname: Option<&str>,
    ) -> Result<bool, PassError> {
        // Another controller may have written its own address already. Once our load balancer is gone its hostname
        // is unknown, so any address of an AWS load balancer is taken to be ours.
        let is_ours = |shown: &str| {
            hostname.map_or(shown.contains(".elb."), |ours| ours == shown)
                || self.memory.takeovers.own_hostnames.contains(shown)
        };
        if !owner.object.hostname().is_some_and(is_ours) {
            return Ok(true);
        }
        let cleared = owner.object.set_addresses(&self.context.client, serde_json::Value::Null).await;
        self.was_written(owner, Stage::Status, cleared)
    }

    pub(super) async fn annotate(
        &mut self,
        annotations: impl IntoIterator<Item = &Annotation>,
        partition: &Partition,
    ) -> Result<(), PassError> {
        for (id, key, value) in annotations {
            let Some(owner) = partition.staying.iter().find(|owner| owner.id == *id) else { continue };
            let written = owner.object.annotate(&self.context.client, key, value.clone()).await;
            self.was_written(owner, Stage::Status, written)?;
        }
        Ok(())
    }

    /// With the `IngressPlanAnnotation` gate on, writes the model's JSON to an annotation on the first
    /// member. The annotation is removed from all other members, and from every member if the gate is off.
    async fn annotate_with_model(&self, members: &[Progress<'_>], model: &Model) -> kube::Result<()> {
        let Some(key) = self.front_end.model_annotation() else { return Ok(()) };
        let is_on = self.context.settings.gates.is_on(Gate::IngressPlanAnnotation);
        let first =
            members.iter().filter(|_| is_on).min_by_key(|one| one.member.rank()).map(|one| &one.member.id);
        for Progress { member, .. } in members {
            let json = (first == Some(&member.id)).then(|| serde_json::to_string(model).unwrap_or_default());
            member.object.annotate(&self.context.client, &key, json).await?;
        }
        Ok(())
    }

    /// Asks whether a new load balancer is active yet. It asks even if no member waits for that, though less
    /// often, so that one which fails is noticed.
    async fn poll_provisioning(&mut self, is_awaited: bool) -> Result<(), PassError> {
        let now = Instant::now();
        let due = *self.memory.provisioning_check.get_or_insert(now + IDLE_PROVISIONING_POLL);
        if !is_awaited && now < due {
            self.look_again_in(due - now);
            return Ok(());
        }
        self.memory.provisioning_check = None;
        self.context.inventory.poll_provisioning(self.stack).await?;
        let live = self.context.inventory.observe(self.stack).await?;
        let still_is = live.load_balancers.iter().any(|live| live.provisioning);
        self.look_again_in(if still_is { PROVISIONING_POLL } else { Duration::ZERO });
        Ok(())
    }

    /// Records whether this stack serves a moving member yet, and queues the member's former stacks when that
    /// changes. They keep serving the member until this stack does.
    fn tell_former_stacks(
        &self,
        progress: &Progress,
        serving: Option<&LiveLoadBalancer>,
        outcome: &deploy::Outcome,
        is_lingering: bool,
    ) {
        let Progress { member, former_stacks, is_applied, has_arrived } = progress;
        if former_stacks.is_empty() {
            self.stacks.arrivals.lock().remove(member.uid());
            return;
        }
        let clashes = outcome.failures.iter().any(|failure| failure.error.is_clash())
            || self.memory.refusals.clashes(&member.id);
        let arrival = match serving.map(|live| live.dns_name.to_lowercase()) {
            hostname if is_lingering => Arrival::Underway { hostname },
            Some(hostname) if *has_arrived => Arrival::Served { hostname },
            _ if clashes && !is_applied && !former_stacks.iter().any(|it| it.is_in_group_of(self.stack)) => {
                Arrival::Blocked
            }
            hostname => Arrival::Underway { hostname },
        };
        let entry = (self.stack.clone(), arrival);
        if self.stacks.arrivals.lock().insert(member.uid().to_owned(), entry.clone()) != Some(entry) {
            former_stacks.iter().for_each(|stack| self.stacks.wake(stack.clone()));
        }
    }
}

pub(super) fn bindings_of<'a>(
    member: &Owner,
    desired: &Desired,
    outcome: &'a deploy::Outcome,
) -> Vec<&'a LiveBinding> {
    let bindings = desired.model.iter().flat_map(|model| &model.bindings);
    let is_its = |id: &str| {
        let origins = desired.origins.get(&ResourceKey::new(ResourceKind::Binding, id));
        origins.map_or(desired.origins.is_empty(), |members| members.contains(&member.id))
    };
    let live = |wanted: &Binding| outcome.observed.bindings.iter().find(|live| live.name == wanted.metadata);
    bindings.filter(|(id, _)| is_its(id)).filter_map(|(_, wanted)| live(wanted)).collect()
}
