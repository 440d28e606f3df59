//! Which change wakes which binding.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use albatross_api::{TargetGroupBinding, TargetType};
use albatross_plan::binding::{Node, Slice};
use albatross_runtime::{Key, Store};
use k8s_openapi::api::core::v1::Service;
use parking_lot::Mutex;

use super::{Controller, Shared, watches};

/// A Pod and its slice change moments apart, and a scale-up changes many; this makes them one pass.
const GATHER: Duration = Duration::from_millis(10);
/// A pass costs as much as the Service is large, so larger ones gather for longer.
const GATHER_PER_ENDPOINT: Duration = Duration::from_micros(100);
const LONGEST_GATHER: Duration = Duration::from_millis(200);

/// The slices that name each Pod. Names are held as hashes: a collision only wakes a binding in vain.
#[derive(Default)]
struct Memberships {
    hasher: RandomState,
    slices: BTreeSet<(u64, Option<Arc<Key>>)>,
}

impl Memberships {
    fn update(&mut self, key: &Key, old: Option<&Slice>, new: Option<&Slice>) {
        let slice = Arc::new(key.clone());
        let entry = |pod: &str| (self.hasher.hash_one((key.namespace.as_str(), pod)), Some(slice.clone()));
        for member in old.into_iter().flat_map(Slice::members) {
            self.slices.remove(&entry(&member.pod));
        }
        self.slices.extend(new.into_iter().flat_map(Slice::members).map(|member| entry(&member.pod)));
    }

    fn of(&self, pod: &Key) -> Vec<Arc<Key>> {
        let hash = self.hasher.hash_one((pod.namespace.as_str(), pod.name.as_str()));
        let from_first = self.slices.range((hash, None)..);
        from_first.take_while(|(other, _)| *other == hash).filter_map(|(_, slice)| slice.clone()).collect()
    }
}

impl Controller {
    /// Queues every binding behind fresh changes, and from now on those that a change concerns.
    pub(super) fn follow_changes(&self) {
        let (cluster, watches) = (&self.context.cluster, &self.watches);
        let memberships = Arc::new(Mutex::new(Memberships::default()));
        let filing = memberships.clone();
        watches.slices.subscribe(move |key, old, new| filing.lock().update(key, old, new));

        self.on_change(&watches.slices, |it, _, old, new| {
            for slice in old.into_iter().chain(new) {
                it.wake_service(&watches::service_of(slice), Some(TargetType::Ip));
            }
        });
        self.on_change(&watches.pods, move |it, key, old, new| {
            for gate in new.filter(|_| old.is_none()).iter().flat_map(|pod| &pod.gates) {
                let binding = Key::new(&key.namespace, &*gate.binding);
                if it.expects_latecomers(&binding) {
                    it.queues.gates.add(binding);
                }
            }
            let slices = memberships.lock().of(key);
            for slice in slices.iter().filter_map(|slice| it.watches.slices.get_key(slice)) {
                it.wake_service(&watches::service_of(&slice), Some(TargetType::Ip));
            }
        });
        self.on_change(&watches.nodes, Shared::node_changed);
        self.on_change(&cluster.services, |it, key, old, new| {
            fn ports(service: Option<&Service>) -> Option<impl PartialEq> {
                service.map(|service| service.spec.as_ref().map(|spec| &spec.ports))
            }
            if ports(old) != ports(new) {
                it.wake_service(key, None);
            }
        });
        self.on_change(&cluster.bindings, Shared::binding_changed);
        for binding in cluster.bindings.list() {
            self.queues.targets.add_low(Key::of(&binding.metadata));
        }
    }

    /// Subscribes to changes, leaving out the replay of what the store already holds.
    fn on_change<T: PartialEq + Send + Sync + 'static>(
        &self,
        store: &Store<T>,
        react: impl Fn(&Shared, &Key, Option<&T>, Option<&T>) + Send + 'static,
    ) {
        let (shared, replayed) = (Arc::downgrade(&self.0), Arc::new(AtomicBool::new(false)));
        let is_news = replayed.clone();
        store.subscribe(move |key, old, new| {
            if let Some(shared) = shared.upgrade().filter(|_| is_news.load(Ordering::SeqCst)) {
                react(&shared, key, old, new);
            }
        });
        replayed.store(true, Ordering::SeqCst);
    }
}

impl Shared {
    fn wake(&self, key: Key) {
        let state = self.states.lock().get(&key).cloned();
        let size = state.map_or(0, |state| {
            let state = state.lock();
            // A pass that began as verification may be waiting for its turn at AWS.
            state.urgency.raise(albatross_aws::Priority::Targets);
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

    fn node_changed(&self, key: &Key, old: Option<&Node>, new: Option<&Node>) {
        for binding in self.context.cluster.bindings.list() {
            if binding.spec.target_type == Some(TargetType::Instance) {
                self.wake(Key::of(&binding.metadata));
            }
        }
        // A node's health decides only for those of its Pods that are not ready.
        if old.map(|node| node.ready) == new.map(|node| node.ready) {
            return;
        }
        for slice in self.watches.slices.list() {
            let unready = slice.members().filter(|member| !member.ready);
            let mut pods = unready.filter_map(|member| self.watches.pods.get(&slice.namespace, &member.pod));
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
        self.wake(key.clone());
        // One of these may now have the target group to itself, or no longer.
        for binding in old.into_iter().chain(new) {
            self.by_target_group
                .keys(&binding.spec.target_group_arn)
                .into_iter()
                .for_each(|key| self.wake(key));
        }
    }
}
