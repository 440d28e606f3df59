//! Maps changes to watched objects to the bindings that must be queued.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use albatross_api::{READINESS_GATE_LABEL, TargetGroupBinding, TargetType};
use albatross_plan::binding::{Node, Pod, Slice, is_local};
use albatross_runtime::{Key, Store};
use k8s_openapi::api::core::v1::Service;
use parking_lot::Mutex;

use super::{Controller, Shared, watches};

/// The delay that merges a burst of changes into one pass. A Pod and its EndpointSlice change moments apart,
/// and a scale-up changes many Pods.
const GATHER: Duration = Duration::from_millis(10);
/// Extra delay for each endpoint, because a pass over a larger Service costs more.
const GATHER_PER_ENDPOINT: Duration = Duration::from_micros(100);
const LONGEST_GATHER: Duration = Duration::from_millis(200);

/// The EndpointSlices that name each Pod. Pod names are stored as hashes: a collision only causes a needless pass.
#[derive(Default)]
struct Memberships {
    hasher: RandomState,
    slices: BTreeSet<(u64, Option<Arc<Key>>)>,
}

impl Memberships {
    fn update(&mut self, key: &Key, old: Option<&Slice>, new: Option<&Slice>) {
        let slice = Arc::new(key.clone());
        let entry = |pod: (&str, &str)| (self.hasher.hash_one(pod), Some(slice.clone()));
        for pod in old.into_iter().flat_map(Slice::pods) {
            self.slices.remove(&entry(pod));
        }
        self.slices.extend(new.into_iter().flat_map(Slice::pods).map(entry));
    }

    fn of(&self, pod: &Key) -> Vec<Arc<Key>> {
        let hash = self.hasher.hash_one((pod.namespace.as_str(), pod.name.as_str()));
        let from_first = self.slices.range((hash, None)..);
        from_first.take_while(|(other, _)| *other == hash).filter_map(|(_, slice)| slice.clone()).collect()
    }
}

impl Controller {
    /// Subscribes to the watches, so that each change queues the bindings that it affects.
    pub(super) fn follow_changes(&self) {
        let (cluster, watches) = (&self.context.cluster, &self.watches);
        self.on_change(&watches.slices, |it, _, old, new| {
            old.into_iter().chain(new).for_each(|slice| it.wake_slice(slice));
        });
        self.on_change(&watches.nodes, Shared::node_changed);
        self.on_change(&cluster.services, |it, key, old, new| {
            fn used(service: Option<&Service>) -> Option<impl PartialEq> {
                service.map(|it| {
                    it.spec.as_ref().map(|spec| (&spec.ports, is_local(spec), spec.selector.is_some()))
                })
            }
            if used(old) != used(new) {
                it.wake_service(key, None);
            }
            it.diagnose_service(key);
        });
        self.on_change(&cluster.namespace_labels, |it, namespace, old, new| {
            let [old, new] =
                [old, new].map(|labels| labels.and_then(|labels| labels.get(READINESS_GATE_LABEL)));
            if old != new {
                let bindings = it.context.cluster.bindings.list_in(&namespace.name);
                bindings.iter().for_each(|binding| it.wake(Key::of(&binding.metadata)));
            }
        });
        self.on_change(&cluster.bindings, Shared::binding_changed);
    }

    /// The same for Pods, once they are listed: each Pod of the list would count as a change.
    pub(super) fn follow_pods(&self) {
        let watches = &self.watches;
        let memberships = Arc::new(Mutex::new(Memberships::default()));
        let filing = memberships.clone();
        watches.slices.subscribe(move |key, old, new| filing.lock().update(key, old, new));

        self.on_change(&watches.pods, move |it, key, old, new| {
            for gate in new.filter(|_| old.is_none()).iter().flat_map(|pod| &pod.gates) {
                let binding = Key::new(&key.namespace, &*gate.binding);
                if it.expects_latecomers(&binding) {
                    it.queues.gates.add(binding);
                }
            }
            let slices = memberships.lock().of(key);
            for slice in slices.iter().filter_map(|slice| it.watches.slices.get_key(slice)) {
                it.wake_slice(&slice);
            }
            let runs = |pod: &Pod| pod.containers_ready && !pod.terminating;
            if old.is_some() && !new.is_some_and(runs) {
                let holding = it.holding.lock().clone();
                holding
                    .into_iter()
                    .filter(|binding| binding.namespace == key.namespace)
                    .for_each(|key| it.wake(key));
            }
        });
    }

    /// Subscribes to changes, leaving out the replay of what the store already holds.
    fn on_change<T: PartialEq + Send + Sync + 'static>(
        &self,
        store: &Store<T>,
        react: impl Fn(&Shared, &Key, Option<&T>, Option<&T>) + Send + 'static,
    ) {
        let shared = Arc::downgrade(&self.0);
        store.on_change(move |key, old, new| {
            if let Some(shared) = shared.upgrade() {
                react(&shared, key, old, new);
            }
        });
    }
}

impl Shared {
    fn wake(&self, key: Key) {
        let state = self.states.lock().get(&key).cloned();
        let size = state.map_or(0, |state| {
            let state = state.lock();
            // A pass that began at low priority after a start may still be waiting in the AWS call scheduler.
            // Raise its priority, since the next pass must wait for it.
            state.urgency.raise(albatross_aws::CallPriority::Targets);
            u32::try_from(state.size()).unwrap_or(u32::MAX)
        });
        self.queues.targets.add_after(key, LONGEST_GATHER.min(GATHER + GATHER_PER_ENDPOINT * size));
    }

    fn wake_service(&self, service: &Key, only: Option<TargetType>) {
        for binding in self.by_service.get(service) {
            if only.is_none() || binding.spec.target_type == only {
                self.wake(Key::of(&binding.metadata));
            }
        }
    }

    /// Queues the `ip` bindings of the slice's Service. With `externalTrafficPolicy: Local` it queues `instance`
    /// bindings too, because the Pods' placement decides whether a node marked for removal stays registered.
    fn wake_slice(&self, slice: &Slice) {
        let key = watches::service_of(slice);
        let service = self.context.cluster.services.get_key(&key);
        let is_local = service.is_some_and(|service| service.spec.as_ref().is_some_and(is_local));
        self.wake_service(&key, (!is_local).then_some(TargetType::Ip));
        self.diagnose_service(&key);
    }

    /// Queues the diagnosis of a Service's bindings, late enough for their targets to have been chosen again.
    fn diagnose_service(&self, service: &Key) {
        for key in self.by_service.keys(service) {
            self.queues.diagnosis.add_after(key, 2 * LONGEST_GATHER);
        }
    }

    fn node_changed(&self, key: &Key, old: Option<&Node>, new: Option<&Node>) {
        for binding in self.context.cluster.bindings.list() {
            if binding.spec.target_type == Some(TargetType::Instance) {
                self.wake(Key::of(&binding.metadata));
            }
        }
        // For `ip` bindings, only a change in the node's readiness matters, and only if it has an endpoint
        // that is not ready.
        if old.map(|node| node.ready) == new.map(|node| node.ready) {
            return;
        }
        for slice in self.watches.slices.list() {
            let unready = slice.members().filter(|member| !member.ready);
            let mut pods = unready
                .map(|member| member.pod_in(&slice))
                .filter_map(|(namespace, name)| self.watches.pods.get(namespace, name));
            if pods.any(|pod| pod.node.as_deref() == Some(&key.name)) {
                self.wake_service(&watches::service_of(&slice), Some(TargetType::Ip));
            }
        }
    }

    fn binding_changed(&self, key: &Key, old: Option<&TargetGroupBinding>, new: Option<&TargetGroupBinding>) {
        self.queues.status.add(key.clone());
        fn version(binding: &TargetGroupBinding) -> impl PartialEq {
            (&binding.metadata.uid, binding.metadata.generation, &binding.metadata.finalizers)
        }
        if old.map(version) == new.map(version) {
            return;
        }
        match old {
            // No burst of changes comes with a new binding, so there is nothing to gather.
            None => self.queues.targets.add(key.clone()),
            Some(_) => self.wake(key.clone()),
        }
        // Queue every binding of the target group, because this change may start or end a conflict between them.
        for binding in old.into_iter().chain(new) {
            let others = self.by_target_group.keys(&binding.spec.target_group_arn).into_iter();
            others.filter(|other| other != key).for_each(|other| self.wake(other));
        }
    }
}
