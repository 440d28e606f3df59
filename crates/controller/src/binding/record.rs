//! The ConfigMap that lists which targets of a shared target group are this cluster's.

use std::collections::BTreeSet;

use albatross_api::TargetGroupBinding;
use albatross_plan::binding::Target;
use albatross_runtime::Key;
use itertools::Itertools;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, ObjectMeta, PostParams};
use parking_lot::Mutex;

use super::Shared;
use super::state::{Problem, State};

const DATA_KEY: &str = "targets";

fn name(binding: &Key) -> String {
    format!("aws-lbc-targets-{}", binding.name)
}

fn problem(verb: &str, binding: &Key, error: &kube::Error) -> Problem {
    Problem::kube("FailedReconcile", &format!("{verb} ConfigMap {}", name(binding)), error)
}

impl Shared {
    /// Reads the record once. Without a ConfigMap no target is ours, so none is deregistered.
    pub(super) async fn load_record(
        &self,
        key: &Key,
        binding: &TargetGroupBinding,
        state: &Mutex<State>,
    ) -> Result<(), Problem> {
        if !binding.spec.multi_cluster_target_group {
            state.lock().record = None;
        } else if state.lock().record.is_none() {
            let stored = self.api::<ConfigMap>(key).get_opt(&name(key)).await;
            let stored = stored.map_err(|error| problem("read", key, &error))?;
            let text = stored.and_then(|map| map.data?.remove(DATA_KEY)).unwrap_or_default();
            state.lock().record = Some(text.split(',').filter_map(Target::parse).collect());
        }
        Ok(())
    }

    /// Records the wanted targets, and keeps those of ours that are not yet known to be gone.
    pub(super) async fn save_record(
        &self,
        key: &Key,
        state: &Mutex<State>,
        wanted: &BTreeSet<Target>,
    ) -> Result<(), Problem> {
        let ours: BTreeSet<Target> = {
            let state = state.lock();
            let Some(record) = state.record.as_ref() else {
                return Ok(());
            };
            let held = state.registered.iter().flat_map(|registered| registered.possible());
            let ours = held.filter(|target| record.contains(target)).chain(wanted).cloned().collect();
            if *record == ours {
                return Ok(());
            }
            ours
        };
        let map = ConfigMap {
            metadata: ObjectMeta { name: Some(name(key)), ..ObjectMeta::default() },
            data: Some([(DATA_KEY.to_owned(), ours.iter().join(","))].into()),
            ..ConfigMap::default()
        };
        let (api, params) = (self.api::<ConfigMap>(key), PostParams::default());
        let saved = match api.replace(&name(key), &params, &map).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => api.create(&params, &map).await,
            other => other,
        };
        saved.map_err(|error| problem("write", key, &error))?;
        state.lock().record = Some(ours);
        Ok(())
    }

    pub(super) async fn delete_record(&self, key: &Key) -> Result<(), Problem> {
        match self.api::<ConfigMap>(key).delete(&name(key), &DeleteParams::default()).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            other => other.map(drop).map_err(|error| problem("delete", key, &error)),
        }
    }
}
