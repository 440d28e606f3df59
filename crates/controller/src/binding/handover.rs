//! The handover from former targets to new ones: gathers the facts that decide when new targets may be
//! registered and former ones deregistered, and sends the events about the wait.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use albatross_api::TargetGroupBinding;
use albatross_plan::binding::succession::{Gap, Life, SHORTEST_WARM_UP, Succession, former_backend, warm_up};
use albatross_plan::binding::tenancy::is_generated;
use albatross_plan::binding::{Backend, Backends, Health, Target, TargetId};
use albatross_runtime::reference;
use kube::ResourceExt;

use super::ledger::RuleStatus;
use super::state::Wait;
use super::targets::{LEFT_OUT, Pass};
use super::{service_of, some_of};

const GAP: &str = "TargetsNotHealthy";
/// How long a user's binding keeps its targets when its Service is missing. It is long enough for a tool that
/// deletes a Service to create it again.
const MISSING_SERVICE: Duration = Duration::from_secs(15);
/// A wait shorter than this gets no `Waiting` event.
const NOTICEABLE: Duration = Duration::from_secs(2);

impl Pass<'_> {
    /// The new targets that must wait until a backend rule opens their port. If the health check uses another port,
    /// such a target would turn healthy without the rule, and the security group would drop its requests.
    pub(super) async fn awaiting_rule(&self, new: &[Target], formers: &[(Target, Life)]) -> Vec<Target> {
        self.state.lock().wait.for_rule = None;
        if new.is_empty() || !self.binding.spec.has_networking() {
            return Vec::new();
        }
        let living = formers.iter().filter(|(_, life)| *life != Life::Gone).map(|(target, _)| target);
        let in_service: Vec<_> = {
            let state = self.state.lock();
            let is_registered =
                |target: &&Target| state.registered.as_ref().is_some_and(|it| it.contains(target));
            self.wanted.iter().chain(living).filter(is_registered).collect()
        };
        let in_use: BTreeSet<_> = in_service.iter().map(|target| target.port).collect();
        let mut closed: BTreeSet<_> = new.iter().map(|target| target.port).collect();
        closed.retain(|port| {
            !in_use.is_empty()
                && !in_use.contains(port)
                && !self.shared.ledger.lock().admits(self.key, *port, &in_use)
        });
        let Some(&port) = closed.first() else { return Vec::new() };
        self.poll_health().await;
        let (patience, is_locked_out) = (self.patience().await, self.is_locked_out());
        let waited = {
            let wait = &mut self.state.lock().wait;
            if !in_service.iter().any(|target| wait.health.get(target).is_none_or(Health::may_serve)) {
                return Vec::new();
            }
            wait.handover.waited(Instant::now())
        };
        if waited >= patience && !is_locked_out {
            let message = format!(
                "Targets are registered at port {port}, which spec.networking does not open; add it there"
            );
            self.announce(message).await;
            self.state.lock().wait.has_warned = false;
            return Vec::new();
        }
        self.state.lock().wait.for_rule = Some((port, in_use));
        self.send_waiting_event(|| {
            format!("Waiting for a backend rule for port {port} before its targets are registered")
        });
        new.iter().filter(|target| closed.contains(&target.port)).cloned().collect()
    }

    /// Pairs each former target with the state of its Pod or node: running, terminating or gone.
    pub(super) fn backend_states(&self, formers: Vec<Target>) -> Vec<(Target, Life)> {
        let known = {
            let state = &mut *self.state.lock();
            let held: Vec<_> = state.registered.iter().flat_map(|it| it.possible()).collect();
            let is_former =
                |target: &Target| held.binary_search(&target).is_ok() && !self.wanted.contains(target);
            state.former_backends.retain(|target, _| is_former(target));
            state.former_backends.clone()
        };
        let (service, services) = (service_of(self.binding), &self.shared.context.cluster.services);
        let backends = self.shared.watches.behind(&service, None);
        // The node port of a missing Service counts as open, because the Service may come back with the same one.
        let is_open = |port: u16| {
            services.get_key(&service).is_none()
                || services.list_in(&service.namespace).iter().any(|service| {
                    let mut ports = service.spec.iter().flat_map(|spec| spec.ports.iter().flatten());
                    ports.any(|it| it.node_port == Some(port.into()))
                })
        };
        let mut node_ports = BTreeMap::new();
        // After a restart `former_backends` is empty, so a target's node is looked up by its instance ID.
        let mut nodes: Option<BTreeMap<_, _>> = None;
        let life = |target: Target| {
            let node = match &target.id {
                TargetId::Instance(id) if !known.contains_key(&target) => {
                    let by_instance =
                        || backends.nodes().into_iter().filter_map(|it| Some((it.instance.clone()?, it)));
                    nodes.get_or_insert_with(|| by_instance().collect()).get(id).cloned().map(Backend::Node)
                }
                _ => None,
            };
            let unfit = self.endpoints.other_at(&target).map(|endpoint| &endpoint.backend);
            let life = match former_backend(unfit, known.get(&target)).or(node.as_ref()) {
                Some(Backend::Node(_))
                    if !*node_ports.entry(target.port).or_insert_with(|| is_open(target.port)) =>
                {
                    Life::Gone
                }
                Some(backend) => Life::of(backend, unfit.is_some(), &backends),
                None => Life::Running,
            };
            (target, life)
        };
        formers.into_iter().map(life).collect()
    }

    /// Returns the former targets that may be deregistered now, and warns first if that can drop requests.
    /// `left_out` counts the wanted targets that do not fit in the group.
    pub(super) async fn release(&self, formers: &[(Target, Life)], left_out: usize) -> Vec<Target> {
        if formers.iter().any(|(_, life)| *life == Life::Running) {
            self.poll_health().await;
        }
        let (patience, is_locked_out) = (self.patience().await, !formers.is_empty() && self.is_locked_out());
        let (removal, poll) = {
            let state = &mut *self.state.lock();
            let Some(registered) = &state.registered else { return Vec::new() };
            let succession = Succession {
                wanted: &self.wanted,
                registered,
                formers,
                health: &state.wait.health,
                left_out,
                is_room_certain: state.refusals.limit().is_none(),
                is_locked_out,
                is_shared: state.record.is_some(),
                patience,
            };
            // Cancel the removals that an earlier pass decided. Together with this pass's, they could take
            // too many targets.
            state.to_deregister.clear();
            let removal = state.wait.handover.decide(&succession, Instant::now());
            let is_waiting = !removal.waiting.is_empty() || state.wait.for_rule.is_some();
            if !is_waiting && formers.iter().all(|(_, life)| *life == Life::Gone) {
                state.wait = Wait::default();
            }
            let rest = patience.checked_sub(state.wait.handover.age(Instant::now())).unwrap_or(Duration::MAX);
            (removal, is_waiting.then(|| state.wait.poll.due_in().min(rest)))
        };
        if let Some(delay) = poll {
            self.shared.queues.targets.add_after(self.key.clone(), delay);
        }
        if !removal.waiting.is_empty() {
            self.send_waiting_event(|| {
                format!("Waiting for a healthy target to take over from {}", some_of(&removal.waiting, ", "))
            });
        }
        if removal.makes_room && removal.gap.is_none() {
            let message = format!(
                "Deregistering {} to make room for new targets, which leaves fewer to serve meanwhile; raise the \
                 quota of targets to avoid this",
                some_of(&removal.deregister, ", ")
            );
            self.shared.forewarn(self.binding, LEFT_OUT, message);
            self.shared.events.flush().await;
        }
        if let Some(gap) = removal.gap {
            let (going, seconds) = (some_of(&removal.deregister, ", "), patience.as_secs());
            let why = match gap {
                Gap::LastPlace => {
                    "its successor needs the place; raise --max-targets-per-target-group".to_owned()
                }
                Gap::Overdue if self.wanted.is_empty() => {
                    format!(
                        "there has been no endpoint to take over for {seconds} s; check the Service and its selector"
                    )
                }
                Gap::Overdue => {
                    format!(
                        "no new target turned healthy within {seconds} s; check the Pods and the health check"
                    )
                }
            };
            self.announce(format!("Deregistering {going}, which may interrupt traffic: {why}")).await;
        }
        removal.deregister
    }

    /// Reads target health if a poll is due. If the read fails, the wait goes on with the last known health
    /// and still times out.
    async fn poll_health(&self) {
        if self.state.lock().wait.poll.take_turn() {
            match self.group.health().await {
                Ok(health) => self.state.lock().wait.health = health,
                Err(error) => tracing::warn!(%error, "cannot tell whether the new targets are healthy"),
            }
        }
    }

    /// How long a handover waits for new targets. It is `Duration::MAX` until the warm-up time has been read.
    async fn patience(&self) -> Duration {
        // A generated binding gets the full wait even without its Service: an Ingress that has switched to
        // another Service still needs this target group until the new one is healthy.
        let service = self.shared.context.cluster.services.get_key(&service_of(self.binding));
        if service.is_none() && !is_generated(self.binding.labels()) {
            return MISSING_SERVICE;
        }
        let (known, waited) = {
            let wait = &self.state.lock().wait;
            (wait.warm_up, wait.handover.age(Instant::now()))
        };
        if known.is_some() || waited < SHORTEST_WARM_UP {
            return known.unwrap_or(Duration::MAX);
        }
        let read =
            self.group.usage().await.map_or_else(|_| warm_up(false, None, None), |usage| usage.warm_up);
        *self.state.lock().wait.warm_up.insert(read)
    }

    /// Whether the binding's backend rules have failed, so that its new targets may be unreachable.
    fn is_locked_out(&self) -> bool {
        matches!(self.shared.ledger.lock().rule_status(self.key, self.binding), RuleStatus::Failed(_))
    }

    fn send_waiting_event(&self, message: impl FnOnce() -> String) {
        let wait = &mut self.state.lock().wait;
        if wait.handover.age(Instant::now()) >= NOTICEABLE
            && !std::mem::replace(&mut wait.sent_waiting_event, true)
        {
            let binding = reference::<TargetGroupBinding>(&self.binding.metadata);
            self.shared.events.normal(&binding, "Waiting", message());
        }
    }

    /// Sends the `TargetsNotHealthy` Warning unless this wait has sent it already, and waits for it to be written.
    async fn announce(&self, message: String) {
        if !std::mem::replace(&mut self.state.lock().wait.has_warned, true) {
            self.shared.forewarn(self.binding, GAP, message);
            self.shared.events.flush().await;
        }
    }
}
