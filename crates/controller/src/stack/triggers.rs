//! Maps watch events to the stacks that they affect, and queues those stacks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use albatross_api::TargetGroupBinding;
use albatross_model::facts::Query;
use albatross_model::{ObjectName, StackId};
use albatross_runtime::{Key, Store, blocking};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::networking::v1::Ingress;
use kube::ResourceExt;

use super::Stacks;
use crate::front_end::{self, gateway, ingress, service};
use crate::{Context, deploy, recency};

/// Subscribes to the watches, so that each change queues the stacks that it affects.
pub(super) fn subscribe(stacks: &Arc<Stacks>) {
    let cluster = &stacks.context.cluster;
    follow(stacks, &cluster.ingresses, on_ingress);
    follow(stacks, &cluster.services, on_service);
    follow(stacks, &cluster.bindings, on_binding);
    follow(stacks, &cluster.classes, |context, _, _, _| {
        of_ingresses(context, &context.cluster.ingresses.list())
    });
    follow(stacks, &cluster.class_params, |context, _, _, _| {
        of_ingresses(context, &context.cluster.ingresses.list())
    });
    follow(stacks, &cluster.namespace_labels, |context, namespace, _, _| {
        let of_gateways = gateway::stacks_used_in(&namespace.name, context.view());
        &of_ingresses(context, &context.cluster.ingresses.list_in(&namespace.name)) | &of_gateways
    });
    follow_gateways(stacks);
    let weak = Arc::downgrade(stacks);
    stacks
        .deployer
        .binding_controller
        .on_liveness(move |stack| weak.upgrade().into_iter().for_each(|it| it.revisit(stack.clone())));
}

/// Every change counts, even to a status: a patch that met a newer version has to be made again.
fn follow_gateways(stacks: &Arc<Stacks>) {
    for store in stacks.context.cluster.gateways.stores() {
        follow(stacks, store, |context, _, old, new| {
            old.into_iter()
                .chain(new)
                .flat_map(|one| gateway::stacks_concerned(one, context.view()))
                .collect()
        });
        let stacks = Arc::downgrade(stacks);
        store.on_failure_change(move || {
            if let Some(stacks) = stacks.upgrade() {
                gateway::stacks_named(None, stacks.context.view())
                    .into_iter()
                    .for_each(|stack| stacks.wake(stack));
            }
        });
    }
}

/// Queues every stack. Recently edited ones go first, since the previous leader may not have finished them. The
/// others wait for the list of Pods, which their requests would slow down.
pub(super) async fn queue_all(stacks: &Stacks) {
    let mut bound: BTreeMap<StackId, Vec<String>> = BTreeMap::new();
    for binding in stacks.context.cluster.bindings.list() {
        if let Some(stack) = deploy::stack_of(&binding) {
            bound.entry(stack).or_default().push(binding.spec.target_group_arn.clone());
        }
    }
    if !bound.is_empty() && stacks.context.settings.enable_backend_security_group {
        // This starts the look-up. Nearly every build needs the answer, but asks only once its stack has been read.
        stacks.context.inventory.facts().inquire(&Query::ExistingBackendSecurityGroup).outcome();
    }
    let mut unclaimed: BTreeSet<_> = bound.keys().cloned().collect();
    bound.into_iter().for_each(|(stack, target_groups)| stacks.context.inventory.hint(&stack, target_groups));
    let mut later = Vec::new();
    for (stack, is_awaited) in recency::order(front_end::stacks(stacks.context.view()), Timestamp::now()) {
        unclaimed.remove(&stack);
        if is_awaited { stacks.wake(stack) } else { later.push(stack) }
    }
    stacks.deployer.binding_controller.watches().synced().await;
    // Also queue the stacks that only a binding names. Their owner may have lost its finalizer and need it back.
    later.into_iter().chain(unclaimed).for_each(|stack| stacks.revisit(stack));
}

fn follow<T: PartialEq + Send + Sync + 'static>(
    stacks: &Arc<Stacks>,
    store: &Store<T>,
    concerned: impl Fn(&Context, &Key, Option<&T>, Option<&T>) -> BTreeSet<StackId> + Send + 'static,
) {
    let stacks = Arc::downgrade(stacks);
    store.on_change(move |key, old, new| {
        if let Some(stacks) = stacks.upgrade() {
            concerned(&stacks.context, key, old, new).into_iter().for_each(|stack| stacks.wake(stack));
        }
    });
}

fn of_ingresses(context: &Context, ingresses: &[Arc<Ingress>]) -> BTreeSet<StackId> {
    ingresses.iter().flat_map(|one| ingress::stacks_of(one, context.view())).collect()
}

fn on_ingress(context: &Context, _: &Key, old: Option<&Ingress>, new: Option<&Ingress>) -> BTreeSet<StackId> {
    let has_changed = old.zip(new).is_none_or(|(old, new)| ingress::has_changed(old, new));
    let versions = old.into_iter().chain(new).filter(|_| has_changed);
    versions.flat_map(|one| ingress::stacks_of(one, context.view())).collect()
}

fn on_service(
    context: &Context,
    key: &Key,
    old: Option<&Service>,
    new: Option<&Service>,
) -> BTreeSet<StackId> {
    let own = |one: &Service| service::stack_of(one, context.view());
    let has_changed = old.zip(new).is_none_or(|(old, new)| service::has_changed(old, new));
    let mut concerned: BTreeSet<_> =
        old.into_iter().chain(new).filter(|_| has_changed).filter_map(own).collect();
    if old.zip(new).is_none_or(|(old, new)| service::has_changed_as_backend(old, new)) {
        let name = ObjectName::new(&key.namespace, &key.name);
        let mut ingresses = context.cluster.ingresses.list_in(&key.namespace);
        let mut services = context.cluster.services.list_in(&key.namespace);
        // This parses the annotations of a whole namespace, which can take long.
        blocking(|| {
            ingresses.retain(|one| ingress::forwards_to(one, &name));
            services.retain(|one| service::forwards_to(one, &name));
        });
        concerned.extend(of_ingresses(context, &ingresses));
        concerned.extend(gateway::stacks_forwarding_to(&name, context.view()));
        concerned.extend(services.iter().filter_map(|one| own(one)));
    }
    concerned
}

fn on_binding(
    _: &Context,
    _: &Key,
    old: Option<&TargetGroupBinding>,
    new: Option<&TargetGroupBinding>,
) -> BTreeSet<StackId> {
    fn used(it: &TargetGroupBinding) -> impl PartialEq {
        let problem = it.ready_condition().filter(|_| !it.is_ready()).map(|ready| &ready.message);
        let progress = (it.is_ready(), it.has_status_without_conditions(), problem);
        (&it.spec, it.labels(), progress, &it.metadata.deletion_timestamp)
    }
    let is_same = old.zip(new).is_some_and(|(old, new)| used(old) == used(new));
    let changed = old.into_iter().chain(new).filter(|_| !is_same);
    changed.filter_map(|binding| StackId::from_binding_labels(binding.labels())).collect()
}
