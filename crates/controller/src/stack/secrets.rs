//! The Secrets that OIDC actions name. Users grant them one by one, so each has a watch of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use albatross_model::facts::{Answer, SecretData};
use albatross_model::{Hidden, ObjectName, StackId};
use albatross_runtime::{Key, Queue, Scope, Store};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use parking_lot::Mutex;

use super::Trouble;

type Users = Arc<Mutex<BTreeSet<StackId>>>;

pub(crate) struct Secrets {
    client: Client,
    /// Unset for a command, which reads each Secret once.
    queue: Option<Queue<StackId>>,
    watches: Mutex<BTreeMap<ObjectName, (Store<SecretData>, Users)>>,
}

impl Secrets {
    pub fn new(client: Client, queue: Option<Queue<StackId>>) -> Self {
        Self { client, queue, watches: Mutex::default() }
    }

    /// The Secret as it is now. From here on, its changes queue `stack`.
    pub async fn answer(&self, stack: &StackId, name: &ObjectName) -> Result<Answer, Trouble> {
        let refused = || {
            Answer::Refused(format!(
                "the controller's service account may not get, list and watch Secret {name}"
            ))
        };
        let Some(queue) = &self.queue else {
            return match Api::namespaced(self.client.clone(), &name.namespace).get_opt(&name.name).await {
                Ok(secret) => Ok(Answer::Secret(secret.map(secret_data))),
                Err(kube::Error::Api(status)) if status.code == 403 => Ok(refused()),
                Err(error) => Err(Trouble::cluster(super::Stage::Build, &error)),
            };
        };
        let store = {
            let mut watches = self.watches.lock();
            let (store, users) = watches.entry(name.clone()).or_insert_with(|| self.watch(name, queue));
            users.lock().insert(stack.clone());
            store.clone()
        };
        let settled = store.settled().await;
        match (store.failure(), settled) {
            (Some(error), _) if error.is_forbidden() => Ok(refused()),
            (_, Err(error)) => Err(Trouble::cluster(super::Stage::Build, &error)),
            (_, Ok(())) => {
                Ok(Answer::Secret(store.get(&name.namespace, &name.name).map(Arc::unwrap_or_clone)))
            }
        }
    }

    fn watch(&self, name: &ObjectName, queue: &Queue<StackId>) -> (Store<SecretData>, Users) {
        let store =
            Store::watch(&self.client, Scope::Named(Key::new(&name.namespace, &name.name)), secret_data);
        let users = Users::default();
        let wake = {
            let (users, queue) = (users.clone(), queue.clone());
            move || users.lock().iter().for_each(|stack| queue.add(stack.clone()))
        };
        store.on_failure_change(wake.clone());
        store.subscribe(move |_, _, _| wake());
        (store, users)
    }

    /// Ends the watches that only `stack` had and no longer needs.
    pub fn keep_only(&self, stack: &StackId, needed: &BTreeSet<ObjectName>) {
        self.watches.lock().retain(|name, (_, users)| {
            let mut users = users.lock();
            if !needed.contains(name) {
                users.remove(stack);
            }
            !users.is_empty()
        });
    }
}

fn secret_data(secret: Secret) -> SecretData {
    let Secret { metadata, data, .. } = secret;
    let values = data.into_iter().flatten();
    SecretData {
        version: format!(
            "{}/{}",
            metadata.uid.unwrap_or_default(),
            metadata.resource_version.unwrap_or_default()
        ),
        labels: metadata.labels.unwrap_or_default(),
        data: values.map(|(key, bytes)| (key, Hidden::new(String::from_utf8_lossy(&bytes.0)))).collect(),
    }
}
