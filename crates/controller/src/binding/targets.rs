//! The first stage: chooses a binding's endpoints and registers them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use albatross_api::{BINDING_FINALIZER, TargetGroupBinding};
use albatross_aws::Urgency;
use albatross_aws::binding::TargetGroup;
use albatross_model::Gate;
use albatross_plan::binding::{Endpoints, Target, TargetChanges, checkpoint, service_port};
use albatross_runtime::{Failure, Key, Outcome, Priority, finalizer, metrics};
use kube::ResourceExt;
use parking_lot::Mutex;

use super::state::{LAG_RETRY, Problem, Progress, State};
use super::{NAME, Shared, is_deleting, service_of, some_of};

const FAILED: &str = "FailedReconcile";
const NO_BACKEND: &str = "BackendNotFound";

/// One pass over one binding.
struct Pass<'a> {
    shared: &'a Shared,
    key: &'a Key,
    binding: &'a TargetGroupBinding,
    state: &'a Mutex<State>,
    endpoints: &'a Endpoints,
    wanted: BTreeSet<Target>,
    group: TargetGroup,
}

impl Shared {
    pub(super) async fn sync_targets(&self, key: &Key, priority: Priority) -> Result<Outcome, Failure> {
        let Some(binding) = self.context.cluster.bindings.get_key(key) else {
            self.forget(key);
            return Ok(Outcome::Done);
        };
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
        let progress = result.unwrap_or_else(Progress::Failed);
        state.lock().progress = progress.clone();

        // What follows from a pass at the start is no more urgent than it was.
        let follow = |queue: &albatross_runtime::Queue<Key>| match priority {
            Priority::Fresh => queue.add(key.clone()),
            Priority::Low => queue.add_low(key.clone()),
        };
        let (has_gates, has_doomed) = {
            let state = state.lock();
            let has_gates = state.endpoints(&binding).is_some_and(|it| state.gates.have_work(&it, &key.name));
            (has_gates, !state.doomed.is_empty())
        };
        if has_doomed {
            self.queues.removal.add(key.clone());
        }
        if has_gates {
            follow(&self.queues.gates);
        }
        self.release_leftovers(key, &state);
        follow(&self.queues.status);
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
        let (endpoints, no_backend) = self.choose(binding).inspect_err(|_| {
            let mut state = state.lock();
            state.begin(binding, None);
            // Whatever happens to the target group meanwhile goes unseen.
            (state.registered, state.settled_at, state.doomed) = (None, None, Vec::new());
        })?;
        let endpoints = Arc::new(endpoints);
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
        let left_out = urgency.scope(pass.run()).await?;
        if let Some(problem) = no_backend {
            return Err(problem);
        }
        let mut notes = endpoints.skipped.clone();
        if !left_out.is_empty() {
            let count = left_out.len();
            notes.insert(
                0,
                format!("{count} targets are over --max-targets-per-target-group; raise it or run fewer"),
            );
        }
        Ok(Progress::Registered((!notes.is_empty()).then(|| some_of(&notes, ". "))))
    }

    /// The binding's endpoints. A missing Service or port has none, which is also a problem to report.
    fn choose(&self, binding: &TargetGroupBinding) -> Result<(Endpoints, Option<Problem>), Problem> {
        let (spec, key) = (&binding.spec, service_of(binding));
        let unfilled = |field| {
            let fix = "set it, or create the binding again while the webhook that fills it in is running";
            Problem::in_spec(FAILED, format!("{field} is not set; {fix}"))
        };
        if spec.target_group_arn.is_empty() {
            return Err(unfilled("spec.targetGroupARN"));
        }
        let target_type = spec.target_type.ok_or_else(|| unfilled("spec.targetType"))?;
        if let Some(rival) = self.rivals(binding).find(|rival| seniority(rival) < seniority(binding)) {
            let rival = Key::of(&rival.metadata);
            let fix = "delete one of the two, or set spec.multiClusterTargetGroup on both";
            return Err(Problem::in_spec(
                FAILED,
                format!("spec.targetGroupARN is already bound by {rival}; {fix}"),
            ));
        }
        let services = &self.context.cluster.services;
        if let Some(reason) = services.unreadable(&key) {
            return Err(Problem::passing(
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
            .endpoints(&key, spec, target_type, port, fail_open)
            .map_err(|error| Problem::in_spec(FAILED, error))?;
        Ok((endpoints, None))
    }

    /// The other live bindings that cannot share this one's target group with it.
    pub(super) fn rivals(
        &self,
        binding: &TargetGroupBinding,
    ) -> impl Iterator<Item = Arc<TargetGroupBinding>> {
        self.by_target_group.get(&binding.spec.target_group_arn).into_iter().filter(|other| {
            let both_share = other.spec.multi_cluster_target_group && binding.spec.multi_cluster_target_group;
            other.metadata.uid != binding.metadata.uid && !is_deleting(other) && !both_share
        })
    }
}

/// Of two bindings of one target group, the lesser keeps it.
fn seniority(binding: &TargetGroupBinding) -> impl Ord {
    (&binding.metadata.creation_timestamp, &binding.metadata.namespace, &binding.metadata.name)
}

impl Pass<'_> {
    /// Picks up where the last leader stopped, and returns the priority of this pass's reads.
    fn resume(&self, at_start: bool) -> Urgency {
        let (spec, mut state) = (&self.binding.spec, self.state.lock());
        let saved = self.binding.annotations().get(checkpoint::ANNOTATION);
        // A checkpoint is silent about other clusters' targets, and upstream's about those over the limit.
        let tells_all = !spec.multi_cluster_target_group
            && self.shared.context.settings.max_targets_per_target_group.is_none();
        let matches = at_start && saved == Some(&checkpoint::of(spec, &self.endpoints.chosen));
        if matches && tells_all {
            (state.registered, state.assumed) = (Some(self.wanted.iter().cloned().collect()), true);
        }
        let is_probably_done = at_start && (matches || (saved.is_none() && self.binding.status.is_some()));
        state.urgency = Urgency::new(match is_probably_done {
            true => albatross_aws::Priority::Verify,
            false => albatross_aws::Priority::Targets,
        });
        state.urgency.clone()
    }

    /// Returns the targets that are over the limit.
    async fn run(&self) -> Result<Vec<Target>, Problem> {
        let Self { shared, key, binding, state, .. } = *self;
        let finalized = finalizer::add::<TargetGroupBinding>(
            &shared.context.client,
            &binding.metadata,
            BINDING_FINALIZER,
        );
        let (finalized, read, record) =
            tokio::join!(finalized, self.read(), shared.load_record(key, binding, state));
        read.and(record)?;

        // Both exist so that what is registered can be taken out again. Removal needs neither.
        let mut outcome = match finalized {
            Ok(true) => shared.save_record(key, state, &self.wanted).await,
            Ok(false) => Err(Problem::in_spec(FAILED, "the binding is being deleted")),
            Err(error) => Err(Problem::kube("FailedAddFinalizer", "add the finalizer", &error)),
        };
        let mut changes = self.changes();
        let mut is_full = false;
        if outcome.is_ok() && !changes.register.is_empty() {
            let result = self.register(&changes).await;
            is_full = result.as_ref().is_err_and(|error| error.class == albatross_aws::ErrorClass::Quota);
            outcome = result.map_err(|error| Problem::aws(FAILED, &error));
        }

        let mut state = state.lock();
        let Some(registered) = &state.registered else { return outcome.map(|()| changes.left_out) };
        // Old targets are better than none, unless they take the room that the new ones need.
        let would_empty = outcome.is_err()
            && !is_full
            && !self.wanted.is_empty()
            && !self.wanted.iter().any(|target| registered.contains(target));
        let keeps_old = would_empty && !changes.deregister.is_empty();
        if keeps_old {
            changes.deregister.clear();
        }
        let is_settled = match binding.spec.multi_cluster_target_group {
            true => {
                state.record.as_ref() == Some(&self.wanted)
                    && self.wanted.iter().all(|it| registered.contains(it))
            }
            false => registered.equals(&self.wanted),
        };
        state.settled_at = is_settled.then(|| state.settled_at.unwrap_or_else(Instant::now));
        if changes.deregister.is_empty() {
            state.removal_problem = None;
        }
        (state.doomed, state.keeps_old) = (changes.deregister, keeps_old);
        outcome.map(|()| changes.left_out)
    }

    async fn read(&self) -> Result<(), Problem> {
        if self.state.lock().registered.is_none() {
            let health = self.group.health().await.map_err(|error| Problem::aws(FAILED, &error))?;
            let mut state = self.state.lock();
            (state.registered, state.assumed) = (Some(health.into_keys().collect()), false);
        }
        Ok(())
    }

    fn changes(&self) -> TargetChanges {
        let mut state = self.state.lock();
        // Taken back before anything is registered, since some of them may be wanted again.
        state.doomed.retain(|target| !self.wanted.contains(target));
        let Some(registered) = &state.registered else { return TargetChanges::default() };
        let may_remove = |target: &Target| {
            !self.endpoints.spares(target) && state.record.as_ref().is_none_or(|ours| ours.contains(target))
        };
        let mut changes = registered.changes(
            &self.wanted,
            may_remove,
            self.shared.context.settings.max_targets_per_target_group,
        );
        // The removal stage queues another pass when its call returns.
        let is_leaving =
            |target: &Target| state.removing.iter().any(|it| (&it.id, it.port) == (&target.id, target.port));
        changes.register.retain(|target| !is_leaving(target));
        changes
    }

    async fn register(&self, changes: &TargetChanges) -> Result<(), albatross_aws::Error> {
        let _timer = metrics::stage(NAME, "register_targets");
        self.state.lock().doubt(&[&changes.replace[..], &changes.register].concat());
        // Has the checkpoint cleared meanwhile. Waiting for that would tie targets to the webhook.
        self.shared.queues.status.add(self.key.clone());
        if !changes.replace.is_empty() {
            let written = self.group.deregister(&changes.replace).await;
            self.state.lock().note(&written, false);
            written.error.map_or(Ok(()), Err)?;
        }
        let zone_of = |target: &Target| {
            let pod = self.endpoints.chosen.iter().find(|endpoint| endpoint.target == *target)?.pod()?;
            Some(self.shared.watches.nodes.get("", pod.node.as_deref()?)?.zone()?.to_owned())
        };
        let written = self.group.register(&changes.register, zone_of).await;
        let mut state = self.state.lock();
        state.note(&written, true);
        for target in &written.accepted {
            if !state.repairs.remove(target) {
                state.gates.registered(self.endpoints, &self.key.name, target);
            }
        }
        state.repairs.retain(|target| self.wanted.contains(target));
        written.error.map_or(Ok(()), Err)
    }
}
