//! Tells the owner of a target's Pod that the Pod will lose requests when it stops.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use albatross_api::{DRAIN_LABEL, TargetGroupBinding};
use albatross_plan::binding::{Endpoints, Pod};
use albatross_runtime::{Key, Subject, reference, reference_as};
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1;
use kube::api::{ApiResource, ListParams};
use kube::core::{GroupVersion, ObjectMeta};
use kube::{Api, Client};
use parking_lot::Mutex;

use super::Shared;
use super::state::State;

/// The UIDs of the owners that have had the hint.
pub(super) type Hinted = Arc<Mutex<HashSet<String>>>;

impl Shared {
    /// Only what is newer than this process counts, so that a restart does not repeat every hint.
    pub(super) fn hint_at_draining(
        &self,
        key: &Key,
        binding: &TargetGroupBinding,
        state: &Mutex<State>,
        endpoints: &Endpoints,
    ) {
        // Creation times are cut to seconds.
        let since =
            jiff::Timestamp::now().as_millisecond() - self.started.elapsed().as_millis() as i64 - 1000;
        let is_new =
            binding.metadata.creation_timestamp.as_ref().is_some_and(|at| at.0.as_millisecond() >= since);
        let pods = endpoints.chosen.iter().filter_map(|endpoint| endpoint.pod());
        let lacking = pods.filter(|pod| pod.stops_at_once && (is_new || pod.created_ms >= since));
        // The Pods of one workload differ only in the end of their names.
        let stem =
            |pod: &Pod| Box::<str>::from(pod.name.rsplit_once('-').map_or(&*pod.name, |(stem, _)| stem));
        let mut workloads: BTreeMap<_, _> = lacking.map(|pod| (stem(pod), pod)).collect();
        let known = std::mem::replace(&mut state.lock().gates.hinted, workloads.keys().cloned().collect());
        workloads.retain(|stem, _| !known.contains(stem));
        workloads.into_values().for_each(|pod| self.hint(key, pod));
    }

    fn hint(&self, key: &Key, pod: &Arc<Pod>) {
        let labels = self.context.cluster.namespace_labels.get("", &pod.namespace);
        let fix = match labels.is_some_and(|all| all.get(DRAIN_LABEL).is_some_and(|value| value == "enabled"))
        {
            true => "Restart it: the webhooks of albatross's chart add one as a Pod is created, if its binding exists"
                .to_owned(),
            false => format!("Label the namespace {DRAIN_LABEL}=enabled, and new Pods get one"),
        };
        let message = format!(
            "Pod {} is a target of TargetGroupBinding {key} and has no preStop hook, so it stops while the load balancer \
             still sends it requests. {fix}",
            pod.name
        );
        let (client, events, hinted, pod) =
            (self.context.client.clone(), self.events.clone(), self.hinted.clone(), pod.clone());
        // A hint is not worth delaying the next registration for.
        tokio::spawn(async move {
            if let Some((uid, owner)) = owner_of(&client, &pod).await
                && hinted.lock().insert(uid)
            {
                events.normal(&owner, "NoPreStopHook", message);
            }
        });
    }
}

/// The workload that makes the Pod, or else the Pod itself, with its UID.
async fn owner_of(client: &Client, pod: &Pod) -> Option<(String, Subject)> {
    let controller = |meta: &ObjectMeta| {
        meta.owner_references.iter().flatten().find(|one| one.controller == Some(true)).cloned()
    };
    let meta = Api::<v1::Pod>::namespaced(client.clone(), &pod.namespace)
        .get_metadata(&pod.name)
        .await
        .ok()?
        .metadata;
    let Some(mut owner) = controller(&meta) else {
        return Some((pod.uid.to_string(), reference::<v1::Pod>(&meta)));
    };
    if owner.kind == "ReplicaSet" {
        let named = ListParams::default().fields(&format!("metadata.name={}", owner.name));
        let sets = Api::<ReplicaSet>::namespaced(client.clone(), &pod.namespace).list_metadata(&named).await;
        owner = sets.iter().flatten().find_map(|set| controller(&set.metadata)).unwrap_or(owner);
    }
    let kind = owner.api_version.parse::<GroupVersion>().ok()?.with_kind(&owner.kind);
    let meta = ObjectMeta {
        name: Some(owner.name),
        uid: Some(owner.uid.clone()),
        namespace: meta.namespace,
        ..ObjectMeta::default()
    };
    Some((owner.uid, reference_as(ApiResource::from_gvk(&kind), &meta)))
}
