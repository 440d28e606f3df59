//! The targets stage: chooses a binding's endpoints, registers them, and decides which former targets the
//! removal stage may deregister.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use albatross_api::{BINDING_FINALIZER, TargetGroupBinding, TargetGroupBindingSpec};
use albatross_aws::Urgency;
use albatross_aws::binding::TargetGroup;
use albatross_model::Gate;
use albatross_plan::binding::tenancy::is_generated;
use albatross_plan::binding::{Endpoints, Pod, Registered, Target, TargetChanges, checkpoint, service_port};
use albatross_runtime::{Failure, Key, Outcome, Priority, finalizer, metrics};
use kube::ResourceExt;
use parking_lot::Mutex;

use super::ownership::Tenure;
use super::pace::LAG_RETRY;
use super::problem::Problem;
use super::state::{Progress, State};
use super::{NAME, Shared, is_deleting, set_member, some_of};

const FAILED: &str = "FailedReconcile";
const NO_BACKEND: &str = "BackendNotFound";
pub(crate) const LEFT_OUT: &str = "TargetsLeftOut";
/// How long a Pod may be missing before that is reported. The watch may deliver an EndpointSlice a little
/// before the Pod that it names.
const POD_LAG: Duration = Duration::from_secs(3);

/// One pass of the targets stage over one binding.
pub(super) struct Pass<'a> {
    pub shared: &'a Shared,
    pub key: &'a Key,
    pub binding: &'a TargetGroupBinding,
    pub state: &'a Mutex<State>,
    pub endpoints: &'a Endpoints,
    pub wanted: BTreeSet<Target>,
    pub group: TargetGroup,
}

impl Shared {
    pub(super) async fn sync_targets(&self, key: &Key, priority: Priority) -> Result<Outcome, Failure> {
        let Some(binding) = self.context.cluster.bindings.get_key(key) else {
            self.forget(key);
            return Ok(Outcome::Done);
        };
        if !Box::pin(self.has_pods_of(&binding)).await {
            // What an earlier pass picked may be wanted again by now.
            self.current(key).into_iter().for_each(|(_, state)| state.lock().to_deregister.clear());
            return Ok(Outcome::Done);
        }
        let (state, is_first) = self.state_for(key, &binding);
        let (result, category) = match is_deleting(&binding) {
            true => (self.clean_up(key, &binding, &state).await, "cleanup_error"),
            false => {
                let at_start = is_first && priority == Priority::Low;
                (self.converge(key, &binding, &state, at_start).await, "reconcile_targetgroupbinding_error")
            }
        };
        let is_missing = result.as_ref().is_err_and(Problem::is_not_found);
        if state.lock().missing_group.may_be_lag(is_missing, self.backends.read_lag()) {
            return Ok(Outcome::RequeueAfter(LAG_RETRY));
        }
        // The target group may never be read, and that must not keep the rules of other bindings for ever.
        if result.as_ref().is_err_and(|problem| !problem.is_transient()) && !state.lock().is_in_doubt() {
            let ports = state.lock().former_ports(&binding);
            self.note_former_ports(key, ports);
        }
        let progress = result.unwrap_or_else(Progress::Failed);
        state.lock().progress = progress.clone();

        // The later stages inherit this pass's priority, so that checks after a start stay behind real changes.
        let follow = |queue: &albatross_runtime::Queue<Key>| match priority {
            Priority::Fresh => queue.add(key.clone()),
            Priority::Low => queue.add_low(key.clone()),
        };
        let (has_gates, has_removals) = {
            let state = state.lock();
            let has_gates = state.endpoints(&binding).is_some_and(|it| state.gates.have_work(&it, &key.name));
            (has_gates, !state.to_deregister.is_empty())
        };
        if has_removals {
            self.queues.removal.add(key.clone());
        }
        // The gates stage learns of its own writes from the watch of Pods.
        if has_gates && self.watches.pods.is_synced() {
            follow(&self.queues.gates);
        }
        self.release_leftovers(key, &state.lock());
        // A binding that lacks room itself uses the places that it freed, so other bindings are not told of them.
        let is_at_quota = self.at_target_quota.lock().contains(key) && !is_deleting(&binding);
        let has_freed_room = std::mem::take(&mut state.lock().has_freed_room);
        if has_freed_room && !is_at_quota {
            self.offer_room(&binding);
        }
        follow(&self.queues.status);
        follow(&self.queues.diagnosis);
        match progress {
            Progress::Failed(problem) => problem.retry(category),
            _ => Ok(Outcome::Done),
        }
    }

    fn state_for(&self, key: &Key, binding: &TargetGroupBinding) -> (Arc<Mutex<State>>, bool) {
        let known = self.states.lock().get(key).cloned();
        if let Some(state) = known.filter(|state| state.lock().belongs_to(binding)) {
            return (state, false);
        }
        let state = Arc::new(Mutex::new(State::new(binding)));
        self.states.lock().insert(key.clone(), state.clone());
        (state, true)
    }

    async fn converge(
        &self,
        key: &Key,
        binding: &TargetGroupBinding,
        state: &Mutex<State>,
        at_start: bool,
    ) -> Result<Progress, Problem> {
        let spec = spec_in_force(binding, &mut state.lock());
        let (mut endpoints, no_backend) = self.choose(binding, &spec).inspect_err(|_| {
            let mut state = state.lock();
            state.begin(binding, None);
            // Passes stop tracking the target group while this error lasts, so it must be read again afterwards.
            (state.registered, state.settled_at, state.to_deregister) = (None, None, Vec::new());
        })?;
        let is_gone =
            |pod: &Pod| self.watches.pods.get(&pod.namespace, &pod.name).is_none_or(|now| now.uid != pod.uid);
        state.lock().spare_only_the_living(&mut endpoints, is_gone);
        let endpoints = Arc::new(endpoints);
        let is_edited = !at_start && !state.lock().is_for(binding);
        let is_news = state.lock().begin(binding, Some(endpoints.clone()));
        if is_news {
            match at_start {
                true => self.queues.claims.add_low(key.clone()),
                false => self.queues.claims.add(key.clone()),
            }
        }
        let (wanted, group) = (endpoints.targets(), self.backends.target_group(&binding.spec));
        let pass = Pass { shared: self, key, binding, state, endpoints: &endpoints, wanted, group };
        let urgency = pass.resume(at_start);
        let was_in_doubt = state.lock().is_in_doubt();
        let left_out = urgency.scope(Box::pin(pass.run())).await;
        if was_in_doubt {
            urgency
                .scope(Box::pin(pass.settle_doubt(is_edited)))
                .await
                .map_err(|error| Problem::aws(FAILED, &error))?;
        }
        let left_out = left_out?;
        self.tell_of_ungated(key, binding, state, &endpoints);
        self.hint_at_draining(key, binding, state, &endpoints);
        let unreadable = binding.spec.unreadable.get_key_value("serviceRef");
        if let Some(problem) =
            unreadable.map(|(field, cause)| Problem::unreadable(FAILED, field, cause)).or(no_backend)
        {
            return Err(problem);
        }
        pass.progress(left_out)
    }

    /// Chooses the binding's endpoints. A missing Service or port gives no endpoints and a problem to report.
    pub(super) fn choose(
        &self,
        binding: &TargetGroupBinding,
        spec: &TargetGroupBindingSpec,
    ) -> Result<(Endpoints, Option<Problem>), Problem> {
        check_readable(spec)?;
        let key = Key::new(binding.namespace().unwrap_or_default(), &spec.service_ref.name);
        let unfilled = |field, by_hand| {
            let fix = format!(
                "{by_hand}, or create the binding again while the webhook that fills it in is running"
            );
            Problem::in_spec(FAILED, format!("{field} is not set; {fix}"))
        };
        if spec.target_group_arn.is_empty() {
            return Err(unfilled("spec.targetGroupARN", "give it in a new binding"));
        }
        let target_type = spec.target_type.ok_or_else(|| unfilled("spec.targetType", "set it"))?;
        check_rivals(binding, self.neighbours(binding))?;
        let services = &self.context.cluster.services;
        if let Some(reason) = services.unreadable(&key) {
            return Err(Problem::transient(
                FAILED,
                format!("spec.serviceRef: Service {key} cannot be read: {reason}"),
            ));
        }
        let service = services.get_key(&key);
        let port = match service_port(spec, service.as_deref()) {
            Ok(port) => port,
            Err(error) => return Ok((Endpoints::default(), Some(Problem::in_spec(NO_BACKEND, error)))),
        };
        let fail_open = self.context.settings.gates.is_on(Gate::EndpointsFailOpen);
        let endpoints = self
            .watches
            .endpoints((&key, service.as_deref()), spec, target_type, port, fail_open)
            .map_err(|error| Problem::in_spec(FAILED, error))?;
        Ok((endpoints, None))
    }

    /// The other bindings of the same target group that are not being deleted.
    pub(super) fn neighbours(
        &self,
        binding: &TargetGroupBinding,
    ) -> impl Iterator<Item = Arc<TargetGroupBinding>> {
        let all = self.by_target_group.get(&binding.spec.target_group_arn).into_iter();
        all.filter(|other| other.metadata.uid != binding.metadata.uid && !is_deleting(other))
    }
}

/// Fails if an older one of the target group's other bindings would deregister this one's targets, or lose its own
/// to this one. Two bindings do not conflict if both share the group, or if they select the same endpoints.
pub(super) fn check_rivals(
    binding: &TargetGroupBinding,
    mut neighbours: impl Iterator<Item = Arc<TargetGroupBinding>>,
) -> Result<(), Problem> {
    fn choice(binding: &TargetGroupBinding) -> impl PartialEq {
        let spec = &binding.spec;
        let shares = spec.multi_cluster_target_group;
        (&binding.metadata.namespace, &spec.service_ref, spec.target_type, &spec.node_selector, shares)
    }
    let is_senior_rival = |other: &Arc<TargetGroupBinding>| {
        let both_share = other.spec.multi_cluster_target_group && binding.spec.multi_cluster_target_group;
        !both_share && choice(other) != choice(binding) && seniority(other) < seniority(binding)
    };
    let Some(rival) = neighbours.find(is_senior_rival).map(|rival| Key::of(&rival.metadata)) else {
        return Ok(());
    };
    let fix = "delete one of the two, or set spec.multiClusterTargetGroup on both";
    Err(Problem::in_spec(FAILED, format!("spec.targetGroupARN is already bound by {rival}; {fix}")))
}

/// Fails if a field of the spec does not decode, except `networking`, which is not needed to register targets.
pub(super) fn check_readable(spec: &TargetGroupBindingSpec) -> Result<(), Problem> {
    let unreadable = spec.unreadable.iter().find(|(field, _)| *field != "networking");
    unreadable.map_or(Ok(()), |(field, cause)| Err(Problem::unreadable(FAILED, field, cause)))
}

/// The spec that is used to choose endpoints. An unreadable `serviceRef` is replaced by the last readable one
/// for the same Service, and `multiClusterTargetGroup` is turned on if another cluster made the target group.
fn spec_in_force(binding: &TargetGroupBinding, state: &mut State) -> TargetGroupBindingSpec {
    let mut spec = binding.spec.clone();
    spec.multi_cluster_target_group = state.tenure(binding) != Tenure::Sole;
    if !spec.unreadable.contains_key("serviceRef") {
        state.service_ref = Some(spec.service_ref.clone());
    } else if let Some(last) = state.service_ref.as_ref().filter(|last| last.name == spec.service_ref.name) {
        spec.service_ref = last.clone();
        spec.unreadable.remove("serviceRef");
    }
    spec
}

/// Orders conflicting bindings of one target group. The first, which is the oldest, keeps the group.
fn seniority(binding: &TargetGroupBinding) -> impl Ord {
    (&binding.metadata.creation_timestamp, &binding.metadata.namespace, &binding.metadata.name)
}

impl Pass<'_> {
    /// Sets and returns the priority of this pass's AWS reads. On the first pass after a start, a matching
    /// checkpoint stands in for reading the target group.
    fn resume(&self, at_start: bool) -> Urgency {
        let assumption = at_start.then(|| self.shared.assumption_for(self.binding)).flatten();
        let (spec, mut state) = (&self.binding.spec, self.state.lock());
        let saved = self.binding.annotations().get(checkpoint::ANNOTATION);
        let matches = at_start && saved == Some(&checkpoint::of(spec, &self.endpoints.chosen));
        if matches && assumption.is_some() {
            (state.registered, state.assumption) = (Some(self.wanted.iter().cloned().collect()), assumption);
        }
        let is_probably_done = at_start && (matches || (saved.is_none() && self.binding.status.is_some()));
        state.urgency = Urgency::new(match is_probably_done {
            true => albatross_aws::CallPriority::Verify,
            false => albatross_aws::CallPriority::Targets,
        });
        state.urgency.clone()
    }

    /// Registers targets and picks those to deregister. Returns how many wanted targets do not fit in the group.
    async fn run(&self) -> Result<usize, Problem> {
        let Self { shared, key, binding, state, .. } = *self;
        let finalized = finalizer::add::<TargetGroupBinding>(
            &shared.context.client,
            &binding.metadata,
            BINDING_FINALIZER,
        );
        let (finalized, read, record) =
            tokio::join!(finalized, self.read(), shared.load_record(key, binding, state));
        read.and(record)?;
        // Taken before the targets are looked at. If doubt ends during this pass, another follows.
        let is_in_doubt = state.lock().is_in_doubt();
        shared.recheck_vacated(binding, state);
        let unsure = self.check_tenure().await?;

        // Registering needs the finalizer and, for a shared group, the ConfigMap of our targets, so that the
        // targets can be deregistered later. Deregistering goes ahead even if either write fails.
        let mut outcome = match finalized {
            Ok(true) => shared.save_record(key, binding, state, &self.wanted).await,
            Ok(false) => Err(Problem::in_spec(FAILED, "the binding is being deleted")),
            Err(error) => Err(Problem::kube("FailedAddFinalizer", "add the finalizer", &error)),
        };
        let changes = |withheld: &[Target]| {
            let mut changes = self.changes(withheld);
            if unsure.is_some() {
                let state = state.lock();
                changes.deregister.retain(|target| state.tag_checked.contains(target));
                changes.replace.retain(|target| state.tag_checked.contains(target));
            }
            changes
        };
        let first = changes(&[]);
        let new = [first.register, first.left_out].concat();
        let withheld = self.awaiting_rule(&new, &self.backend_states(first.deregister)).await;
        if outcome.is_ok() {
            outcome = self
                .register_what_fits(changes(&withheld))
                .await
                .map_err(|error| Problem::aws(FAILED, &error));
        }

        let TargetChanges { deregister: formers, left_out, register, .. } = changes(&withheld);
        let retry = self.retry_in(&left_out).or((!register.is_empty()).then_some(Duration::ZERO));
        if let Some(delay) = retry.filter(|_| outcome.is_ok()) {
            shared.queues.targets.add_after(key.clone(), delay);
        }
        let ports = formers.iter().map(|target| target.port).collect();
        // Before their Pods are looked at, or one that went just after that would queue no pass.
        set_member(&shared.holding, key, !formers.is_empty());
        let formers = self.backend_states(formers);
        let to_deregister = if is_in_doubt {
            Vec::new()
        } else {
            shared.note_former_ports(key, ports);
            self.release(&formers, if outcome.is_ok() { left_out.len() } else { 0 }).await
        };
        set_member(&shared.holding, key, to_deregister.len() < formers.len());

        let mut state = state.lock();
        set_member(&shared.at_target_quota, key, !left_out.is_empty() && state.refusals.limit().is_some());
        let Some(registered) = &state.registered else { return outcome.map(|()| left_out.len()) };
        let is_settled = match &state.record {
            Some(ours) => *ours == self.wanted && self.wanted.iter().all(|it| registered.contains(it)),
            None => registered.equals(&self.wanted),
        };
        state.settled_at = is_settled.then(|| state.settled_at.unwrap_or_else(Instant::now));
        if to_deregister.is_empty() {
            state.removal_problem = None;
        }
        (state.to_deregister, state.has_former_targets) =
            (to_deregister, is_in_doubt || !formers.is_empty() || self.endpoints.is_behind);
        outcome.and(unsure.clone().map_or(Ok(left_out.len()), Err))
    }

    /// How long until a refused target is retried. `None` if there is none, or if the group is at
    /// `--max-targets-per-target-group`.
    fn retry_in(&self, left_out: &[Target]) -> Option<Duration> {
        let state = self.state.lock();
        let count = state.registered.as_ref()?.count();
        let has_place =
            self.shared.context.settings.max_targets_per_target_group.is_none_or(|max| count < max);
        state.refusals.retry_in(left_out).filter(|_| has_place)
    }

    /// Registers the new targets. If there are none, it retries one refused target when that is due.
    async fn register_what_fits(&self, mut changes: TargetChanges) -> Result<(), albatross_aws::Error> {
        if changes.register.is_empty() && self.retry_in(&changes.left_out) == Some(Duration::ZERO) {
            changes.register.extend(self.state.lock().refusals.next(&changes.left_out));
        }
        if changes.register.is_empty() { Ok(()) } else { self.register(&changes).await }
    }

    /// The progress to report after a pass has made its calls. `left_out` counts the targets that did not fit.
    fn progress(&self, left_out: usize) -> Result<Progress, Problem> {
        let (mut state, endpoints) = (self.state.lock(), self.endpoints);
        if let Some(fault) = state.refusals.fault() {
            return Err(Problem::refused(FAILED, fault));
        }
        if state.wait.for_rule.is_some() {
            return Ok(Progress::Working);
        }
        let mut notes = Vec::new();
        if left_out > 0 {
            let flag = self.shared.context.settings.max_targets_per_target_group;
            let is_aws = state.refusals.limit().is_some_and(|limit| flag.is_none_or(|flag| limit < flag));
            let note = state
                .refusals
                .shortfall(left_out, self.wanted.len())
                .filter(|_| is_aws)
                .unwrap_or_else(|| {
                    format!(
                        "{left_out} targets are over --max-targets-per-target-group; raise it or run fewer"
                    )
                });
            match (left_out < self.wanted.len(), state.to_deregister.is_empty()) {
                (true, _) => notes.push(note),
                (false, true) => return Err(Problem::refused(FAILED, note)),
                (false, false) => return Ok(Progress::Working),
            }
        }
        notes.extend(endpoints.skipped.iter().cloned());
        if state.missing_pod.may_be_lag(!endpoints.missing.is_empty(), POD_LAG) {
            self.shared.queues.targets.add_after(self.key.clone(), POD_LAG);
        } else {
            let fix = "create it in a namespace that is watched, or correct the endpoint's targetRef";
            notes.extend(endpoints.missing.iter().map(|pod| format!("Pod {pod} cannot be found; {fix}")));
        }
        let reason = if notes.is_empty() { "MarkedNodesKept" } else { LEFT_OUT };
        if !endpoints.reprieved.is_empty() {
            notes.push(format!(
                "An autoscaler has marked Node {} for removal, but no other node can serve, so it stays \
                 registered; add a node, or with externalTrafficPolicy Local run a Pod on another",
                some_of(&endpoints.reprieved, ", ")
            ));
        }
        Ok(Progress::Registered((!notes.is_empty()).then(|| (reason, some_of(&notes, ". ")))))
    }

    /// Checks which cluster made the target group, if the pass has anything to write. If the tags cannot be
    /// read, a generated binding fails at once. A user's binding gets `Ok(Some(problem))`: the pass changes
    /// only the binding's own targets, and reports the problem at its end.
    async fn check_tenure(&self) -> Result<Option<Problem>, Problem> {
        let Self { shared, key, binding, state, .. } = *self;
        state.lock().update_tag_checked(&self.wanted);
        let changes = self.changes(&[]);
        if !changes.is_empty() || !changes.left_out.is_empty() {
            match shared.check_tenure(binding, state, &[changes.replace, changes.deregister].concat()).await {
                Ok(false) => {}
                // The tenure changed. Endpoints are chosen differently for a shared group, so another pass is needed.
                Ok(true) => shared.queues.targets.add(key.clone()),
                Err(error) if is_generated(binding.labels()) => return Err(Problem::aws(FAILED, &error)),
                Err(error) => return Ok(Some(Problem::aws(FAILED, &error))),
            }
        }
        let tenure = state.lock().tenure(binding);
        if let (Tenure::Barred(_), Some(warning)) = (&tenure, tenure.warning()) {
            return Err(Problem::in_spec(FAILED, warning));
        }
        shared.load_record(key, binding, state).await.map(|()| None)
    }

    async fn read(&self) -> Result<(), Problem> {
        if self.state.lock().registered.is_none() {
            let health = self.group.health().await.map_err(|error| Problem::aws(FAILED, &error))?;
            let mut state = self.state.lock();
            (state.registered, state.assumption) = (Some(health.keys().cloned().collect()), None);
            self.shared.note_health(self.key, self.binding, &mut state, &health);
            state.wait.seed(health);
        }
        Ok(())
    }

    /// The calls needed to reach the wanted targets, leaving out targets that AWS refuses and those `withheld`.
    fn changes(&self, withheld: &[Target]) -> TargetChanges {
        let mut state = self.state.lock();
        // Cancel the pending removal of targets that are wanted again, before anything is registered.
        state.to_deregister.retain(|target| !self.wanted.contains(target));
        let mut offered = state.refusals.without_invalid(&self.wanted);
        withheld.iter().for_each(|target| _ = offered.remove(target));
        let Some(registered) = &state.registered else { return TargetChanges::default() };
        let may_remove = |target: &Target| {
            !self.wanted.contains(target)
                && !self.endpoints.spares(target)
                && state.record.as_ref().is_none_or(|ours| ours.contains(target))
        };
        let limits = [self.shared.context.settings.max_targets_per_target_group, state.refusals.limit()];
        let mut changes = registered.changes(&offered, may_remove, limits.into_iter().flatten().min());
        // A target that is being deregistered is not registered now. The removal stage queues another pass
        // when its call returns.
        let is_leaving =
            |target: &Target| state.removing.iter().any(|it| (&it.id, it.port) == (&target.id, target.port));
        changes.register.retain(|target| !is_leaving(target));
        changes
    }

    async fn register(&self, changes: &TargetChanges) -> Result<(), albatross_aws::Error> {
        let _timer = metrics::stage(NAME, "register_targets");
        // Count before the call. If AWS refuses it for a quota while the removal stage deregisters targets, a
        // later count would put the limit too low.
        let count = self.state.lock().registered.as_ref().map_or(0, Registered::count);
        self.state.lock().mark_unconfirmed(&[&changes.replace[..], &changes.register].concat());
        // The status stage clears the checkpoint in parallel. Registration does not wait for that patch,
        // because it goes through the admission webhook, which may be down.
        self.shared.queues.status.add(self.key.clone());
        if !changes.replace.is_empty() {
            let written = self.group.deregister(&changes.replace).await;
            self.state.lock().note(&written, false);
            written.error.map_or(Ok(()), Err)?;
        }
        let zone_of = |target: &Target| {
            let pod = self.endpoints.chosen_at(target)?.pod()?;
            Some(self.shared.watches.nodes.get("", pod.node.as_deref()?)?.zone()?.to_owned())
        };
        let written = self.group.register(&changes.register, zone_of).await;
        let mut state = self.state.lock();
        state.note(&written, true);
        state.refusals.note(&written, (count + written.accepted.len()).saturating_sub(changes.replace.len()));
        for target in &written.accepted {
            if !state.repairs.remove(target) {
                state.gates.registered(self.endpoints, &self.key.name, target);
            }
        }
        state.repairs.retain(|target| self.wanted.contains(target));
        written.error.map_or(Ok(()), Err)
    }
}
