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
    /// An accelerator is missing until it has been read.
    used: Mutex<HashMap<Key, Usage>>,
    outgoing: Mutex<HashMap<StackId, Outgoing>>,
    news: Notify,
}

#[derive(Default)]
pub(super) struct Usage {
    /// The endpoints that an accelerator has, or is about to get.
    pub ids: BTreeSet<String>,
    /// Those of them that it cannot move to a successor.
    pub pinned: BTreeSet<String>,
}

impl Endpoints {
    /// By ARN, the stack's load balancers that an accelerator may have, each with that accelerator.
    pub fn among(&self, live: &Observed, watches: Option<&Watches>) -> BTreeMap<String, String> {
        let Some(Watches { accelerators: store, .. }) = watches else { return BTreeMap::new() };
        let (used, all) = (self.0.used.lock(), store.list());
        let user = |arn: &String| {
            let keys = all.iter().map(|one| Key::of(&one.metadata));
            let user = keys.into_iter().find(|key| used.get(key).is_none_or(|usage| usage.ids.contains(arn)));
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

    /// A successor serves only once the old load balancer is gone, so no accelerator moves unless all can.
    pub(super) fn outgoing(&self) -> Outgoing {
        let mut all: Outgoing = self.0.outgoing.lock().values().flat_map(Clone::clone).collect();
        let used = self.0.used.lock();
        all.retain(|arn, successor| {
            successor.is_none() || used.values().all(|usage| !usage.pinned.contains(arn))
        });
        all
    }

    /// Adds to what an accelerator is known to have.
    pub(super) fn reserve<'a>(&self, key: &Key, ids: impl IntoIterator<Item = &'a String>) {
        self.0.used.lock().entry(key.clone()).or_default().ids.extend(ids.into_iter().cloned());
    }

    /// Until a removal is deployed, AWS may still send to that endpoint. It counts as used that long, unless
    /// traffic has nowhere else to go until it is deleted.
    pub(super) fn set(&self, key: &Key, mut usage: Usage, is_deployed: bool) {
        let outgoing = self.outgoing();
        let mut used = self.0.used.lock();
        let earlier = used.remove(key).unwrap_or_default();
        if !is_deployed && !usage.ids.is_empty() {
            usage
                .ids
                .extend(earlier.ids.into_iter().filter(|id| outgoing.get(id).is_none_or(Option::is_none)));
        }
        let has_news = earlier.pinned != usage.pinned;
        used.insert(key.clone(), usage);
        drop(used);
        if has_news && !self.0.outgoing.lock().is_empty() {
            self.0.news.notify_one();
        }
    }

    pub(super) fn forget(&self, key: &Key) {
        self.set(key, Usage::default(), true);
        self.0.used.lock().remove(key);
    }
}
