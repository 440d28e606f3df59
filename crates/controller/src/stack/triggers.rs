//! Which stacks a change in the cluster concerns.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use albatross_api::TargetGroupBinding;
use albatross_build::{ingress, service};
use albatross_model::{ObjectName, StackId};
use albatross_runtime::{Key, Store};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::networking::v1::Ingress;
use kube::ResourceExt;
use kube::core::ObjectMeta;

use super::roster::{stack_of_service, stacks_of_ingress};
use super::{Stacks, recency};

/// Queues every stack for verification, and from then on those that changes concern.
pub(super) fn subscribe(stacks: &Arc<Stacks>) {
    let (cluster, settings) = (&stacks.context.cluster, &stacks.context.settings);
    follow(stacks, &cluster.ingresses, Stacks::on_ingress);
    follow(stacks, &cluster.services, Stacks::on_service);
    follow(stacks, &cluster.bindings, Stacks::on_binding);
    follow(stacks, &cluster.classes, |stacks, _, _, _| {
        stacks.of_ingresses(&stacks.context.cluster.ingresses.list())
    });
    follow(stacks, &cluster.class_params, |stacks, _, _, _| {
        stacks.of_ingresses(&stacks.context.cluster.ingresses.list())
    });
    follow(stacks, &cluster.namespace_labels, |stacks, key, _, _| {
        stacks.of_ingresses(&stacks.context.cluster.ingresses.list_in(&key.name))
    });

    let mut bound: BTreeMap<StackId, Vec<String>> = BTreeMap::new();
    for binding in cluster.bindings.list() {
        if let Some(stack) = StackId::from_binding_labels(binding.labels()) {
            bound.entry(stack).or_default().push(binding.spec.target_group_arn.clone());
        }
    }
    for (stack, target_groups) in bound {
        stacks.context.inventory.hint(&stack, target_groups);
    }
    let of_ingresses = cluster.ingresses.list().into_iter().flat_map(|one| {
        let edited_at = recency::edited_at(&one.metadata);
        stacks_of_ingress(&one, cluster, settings).into_iter().map(move |stack| (stack, edited_at))
    });
    let of_services = (cluster.services.list().into_iter())
        .filter_map(|one| Some((stack_of_service(&one, settings)?, recency::edited_at(&one.metadata))));
    for (stack, is_awaited) in recency::order(of_ingresses.chain(of_services), Timestamp::now()) {
        if is_awaited { stacks.wake(stack) } else { stacks.revisit(stack) }
    }
}

/// Subscribes, without the replay of what the store already holds.
fn follow<T: PartialEq + Send + Sync + 'static>(
    stacks: &Arc<Stacks>,
    store: &Store<T>,
    concerned: impl Fn(&Stacks, &Key, Option<&T>, Option<&T>) -> BTreeSet<StackId> + Send + 'static,
) {
    let (stacks, is_live) = (Arc::downgrade(stacks), Arc::new(AtomicBool::new(false)));
    let replayed = is_live.clone();
    store.subscribe(move |key, old, new| {
        if let Some(stacks) = Weak::upgrade(&stacks).filter(|_| replayed.load(Ordering::SeqCst)) {
            concerned(&stacks, key, old, new).into_iter().for_each(|stack| stacks.wake(stack));
        }
    });
    is_live.store(true, Ordering::SeqCst);
}

/// The metadata that a pass reads.
fn steering(meta: &ObjectMeta) -> impl PartialEq + '_ {
    (&meta.uid, &meta.annotations, &meta.finalizers, &meta.deletion_timestamp)
}

impl Stacks {
    fn of_ingresses<'a, I: std::borrow::Borrow<Ingress> + 'a>(
        &self,
        ingresses: impl IntoIterator<Item = &'a I>,
    ) -> BTreeSet<StackId> {
        let (cluster, settings) = (&self.context.cluster, &self.context.settings);
        ingresses.into_iter().flat_map(|one| stacks_of_ingress(one.borrow(), cluster, settings)).collect()
    }

    fn on_ingress(&self, _: &Key, old: Option<&Ingress>, new: Option<&Ingress>) -> BTreeSet<StackId> {
        if let Some((old, new)) = old.zip(new) {
            // A first address is our own write coming back. One that goes or changes may not be.
            let keeps_address = old.status == new.status || !has_address(old);
            if steering(&old.metadata) == steering(&new.metadata) && old.spec == new.spec && keeps_address {
                return BTreeSet::new();
            }
        }
        self.of_ingresses(old.into_iter().chain(new))
    }

    fn on_service(&self, key: &Key, old: Option<&Service>, new: Option<&Service>) -> BTreeSet<StackId> {
        let (cluster, settings) = (&self.context.cluster, &self.context.settings);
        let mut concerned: BTreeSet<_> =
            old.into_iter().chain(new).filter_map(|one| stack_of_service(one, settings)).collect();
        let is_same_backend = old.zip(new).is_some_and(|(old, new)| {
            steering(&old.metadata) == steering(&new.metadata) && old.spec == new.spec
        });
        if !is_same_backend {
            let name = ObjectName::new(&key.namespace, &key.name);
            let mut ingresses = cluster.ingresses.list_in(&key.namespace);
            ingresses.retain(|one| ingress::references(one, cluster).services.contains(&name));
            concerned.extend(self.of_ingresses(&ingresses));
            let services = cluster.services.list_in(&key.namespace);
            let weighted = services.iter().filter(|one| service::references(one).contains(&name));
            concerned.extend(weighted.filter_map(|one| stack_of_service(one, settings)));
        }
        concerned
    }

    fn on_binding(
        &self,
        _: &Key,
        old: Option<&TargetGroupBinding>,
        new: Option<&TargetGroupBinding>,
    ) -> BTreeSet<StackId> {
        let is_same = old.zip(new).is_some_and(|(old, new)| {
            (&old.spec, old.labels(), old.is_ready(), &old.metadata.deletion_timestamp)
                == (&new.spec, new.labels(), new.is_ready(), &new.metadata.deletion_timestamp)
        });
        let changed = old.into_iter().chain(new).filter(|_| !is_same);
        changed.filter_map(|binding| StackId::from_binding_labels(binding.labels())).collect()
    }
}

fn has_address(ingress: &Ingress) -> bool {
    let status = ingress.status.as_ref().and_then(|status| status.load_balancer.as_ref());
    status.is_some_and(|status| status.ingress.is_some())
}
