//! Works out the rules that a binding's endpoints need, and enters them in the ledger.

use std::collections::BTreeMap;
use std::time::Instant;

use albatross_api::{Networking, TargetGroupBinding};
use albatross_aws::binding::{Backends, Unplaced};
use albatross_plan::binding::rules::{self, Wants};
use albatross_plan::binding::{Backend, Endpoint, Endpoints, Placement};
use albatross_runtime::{Failure, Key, Outcome};
use itertools::Itertools;
use parking_lot::Mutex;

use super::ledger::{Claim, Completeness};
use super::state::{LAG_RETRY, Problem, State};
use super::{Shared, Watches};

pub(super) const FAILED: &str = "FailedNetworkReconcile";
pub(super) const CATEGORY: &str = "backend_rules_error";

/// An endpoint, and the group that guards it.
pub(super) struct Placed<'a> {
    endpoint: &'a Endpoint,
    is_chosen: bool,
    group: Result<String, Unplaced>,
}

impl Shared {
    pub(super) async fn sync_claim(&self, key: &Key) -> Result<Outcome, Failure> {
        let Some((binding, state)) = self.current(key) else { return Ok(Outcome::Done) };
        let Some(endpoints) = state.lock().endpoints(&binding) else { return Ok(Outcome::Done) };
        let (groups, completeness) = match &binding.spec.networking {
            Some(networking) if !networking.ingress.is_empty() => {
                match place(&self.backends, &self.watches, &endpoints).await {
                    Ok(placed) => wants(networking, placed, |is_missing| {
                        state.lock().missing_interface.may_be_lag(is_missing, self.backends.read_lag())
                    }),
                    Err(error) => (BTreeMap::new(), Completeness::Failed(Problem::aws(FAILED, &error))),
                }
            }
            _ => (BTreeMap::new(), Completeness::Complete),
        };
        let outcome = match &completeness {
            Completeness::Complete => Ok(Outcome::Done),
            Completeness::Waiting => Ok(Outcome::RequeueAfter(LAG_RETRY)),
            Completeness::Failed(problem) => problem.retry(CATEGORY),
        };
        // Held across the entry, so that a deletion cannot withdraw the claim just before it is made.
        let state = state.lock();
        if state.endpoints(&binding).is_some() && self.context.cluster.bindings.get_key(key).is_some() {
            let claim = Claim::new(&binding, groups, completeness, state.has_leftovers());
            let wakes = self.ledger.lock().enter(key, claim);
            self.follow(wakes);
        }
        outcome
    }

    /// Lets the rules of former targets go, if those are all deregistered.
    pub(super) fn release_leftovers(&self, key: &Key, state: &Mutex<State>) {
        let state = state.lock();
        if !state.has_leftovers() {
            let wakes = self.ledger.lock().release_leftovers(key);
            self.follow(wakes);
        }
    }

    pub(super) fn withdraw_claim(&self, key: &Key, binding: &TargetGroupBinding) {
        let claim = Claim::new(binding, BTreeMap::new(), Completeness::Complete, false);
        let wakes = self.ledger.lock().enter(key, claim);
        self.follow(wakes);
    }
}

pub(super) async fn place<'a>(
    backends: &Backends,
    watches: &Watches,
    endpoints: &'a Endpoints,
) -> Result<Vec<Placed<'a>>, albatross_aws::Error> {
    let started = Instant::now();
    let all =
        endpoints.chosen.iter().map(|it| (it, true)).chain(endpoints.others.iter().map(|it| (it, false)));
    let placed = all.filter_map(|(endpoint, is_chosen)| {
        let node = endpoint.pod().and_then(|pod| watches.nodes.get("", pod.node.as_deref()?));
        let placement = Placement::of(endpoint, node.as_deref())?;
        Some((placement, Placed { endpoint, is_chosen, group: Err(Unplaced::NoInterface) }))
    });
    let mut placed = placed.collect_vec();
    // First from the cache; then afresh, for the chosen endpoints that it could not place.
    for since in [None, Some(started)] {
        let is_open = |placed: &Placed| placed.group.is_err() && (since.is_none() || placed.is_chosen);
        let open = placed.iter_mut().filter(|(_, placed)| is_open(placed));
        let (placements, open): (Vec<_>, Vec<_>) =
            open.map(|(placement, placed)| (&*placement, placed)).unzip();
        let groups = backends.security_groups(&placements, since).await?;
        open.into_iter().zip(groups).for_each(|(placed, group)| placed.group = group);
    }
    Ok(placed.into_iter().map(|(_, placed)| placed).collect())
}

/// The rules wanted of each group. An endpoint or a peer that is wrong costs only its own rules.
pub(super) fn wants(
    networking: &Networking,
    placed: Vec<Placed>,
    may_be_lag: impl FnOnce(bool) -> bool,
) -> (BTreeMap<String, Wants>, Completeness) {
    let mut groups = BTreeMap::<String, Wants>::new();
    let (mut mistake, mut unplaced) = (None, None);
    for Placed { endpoint, is_chosen, group } in placed {
        let wants = match group {
            Ok(group) => groups.entry(group).or_default(),
            Err(why) if is_chosen => {
                unplaced.get_or_insert((endpoint, why));
                continue;
            }
            Err(_) => continue,
        };
        for rule in rules::for_endpoint(networking, endpoint.pod().map(AsRef::as_ref)) {
            match (rule, is_chosen) {
                (Ok(rule), true) => _ = wants.needed.insert(rule),
                (Ok(rule), false) if !wants.needed.contains(&rule) => _ = wants.kept.insert(rule),
                (Err(error), true) => _ = mistake.get_or_insert(error),
                (_, false) => {}
            }
        }
    }

    let may_lag = may_be_lag(unplaced.is_some());
    let completeness = match (unplaced, mistake) {
        (Some((_, Unplaced::NoInterface)), _) if may_lag => Completeness::Waiting,
        (Some((endpoint, why)), _) => {
            let (kind, name) = match &endpoint.backend {
                Backend::Pod(pod) => ("Pod", &pod.name),
                Backend::Node(node) => ("Node", &node.name),
            };
            let message =
                format!("spec.networking: cannot tell the security group of {kind} {name:?}: {why}");
            Completeness::Failed(Problem::passing(FAILED, message))
        }
        (None, Some(mistake)) => Completeness::Failed(Problem::in_spec(FAILED, mistake)),
        (None, None) => Completeness::Complete,
    };
    (groups, completeness)
}
