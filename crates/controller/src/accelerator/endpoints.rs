//! What the deployer and the accelerators tell each other, so that no load balancer is deleted while it is an endpoint.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use albatross_model::{Observed, StackId};
use albatross_runtime::Key;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Watches;

type Outgoing = BTreeMap<String, Option<String>>;

#[derive(Clone, Default)]
pub(crate) struct Endpoints(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// The IDs that each accelerator has, or is about to get. One is missing until its first pass has tried to read it.
    used: Mutex<HashMap<Key, BTreeSet<String>>>,
    outgoing: Mutex<HashMap<StackId, Outgoing>>,
    news: Notify,
}

impl Endpoints {
    /// By ARN, the stack's load balancers that an accelerator may have, each with that accelerator.
    pub fn among(&self, live: &Observed, watches: Option<&Watches>) -> BTreeMap<String, String> {
        let Some(Watches { accelerators: store, .. }) = watches else { return BTreeMap::new() };
        let (used, all) = (self.0.used.lock(), store.list());
        let user = |arn: &String| {
            let keys = all.iter().map(|one| Key::of(&one.metadata));
            let user = keys.into_iter().find(|key| used.get(key).is_none_or(|ids| ids.contains(arn)));
            let is_unread = !store.is_synced() && store.failure().is_none();
            user.map(|key| format!("GlobalAccelerator {key}"))
                .or(is_unread.then(|| "any GlobalAccelerator".to_owned()))
        };
        live.load_balancers.iter().filter_map(|one| Some((one.arn.clone(), user(&one.arn)?))).collect()
    }

    /// Says which of a stack's load balancers are about to go.
    pub fn announce(&self, stack: &StackId, outgoing: Outgoing) {
        let mut all = self.0.outgoing.lock();
        if all.get(stack).map_or(!outgoing.is_empty(), |known| *known != outgoing) {
            _ = if outgoing.is_empty() { all.remove(stack) } else { all.insert(stack.clone(), outgoing) };
            self.0.news.notify_one();
        }
    }

    pub(super) async fn announcement(&self) {
        self.0.news.notified().await;
    }

    pub(super) fn outgoing(&self) -> Outgoing {
        self.0.outgoing.lock().values().flat_map(Clone::clone).collect()
    }

    /// Adds to what an accelerator is known to have.
    pub(super) fn reserve<'a>(&self, key: &Key, ids: impl IntoIterator<Item = &'a String>) {
        self.0.used.lock().entry(key.clone()).or_default().extend(ids.into_iter().cloned());
    }

    pub(super) fn set(&self, key: &Key, ids: Option<BTreeSet<String>>) {
        let mut used = self.0.used.lock();
        _ = match ids {
            Some(ids) => used.insert(key.clone(), ids),
            None => used.remove(key),
        };
    }
}
