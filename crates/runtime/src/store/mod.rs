//! A live, trimmed copy of one kind of object.

mod ahead;
mod contents;
mod watch;

use std::hash::Hash;
use std::sync::Arc;

use kube::core::{ApiResource, DynamicObject, Request};
use kube::{Client, Resource};
use serde::de::DeserializeOwned;
use tokio_util::task::AbortOnDropHandle;

use self::contents::Contents;
pub use self::contents::Index;
use self::watch::{Progress, Watcher};
pub use self::watch::{Scope, WatchError};
use crate::Key;
use crate::health::{self, Registration};

/// The objects of one kind, each cut down to a `T`. The watch stops when the last clone is dropped.
pub struct Store<T> {
    contents: Arc<Contents<T>>,
    progress: Arc<Progress>,
    watcher: Arc<Watcher<T>>,
    _running: Arc<(AbortOnDropHandle<()>, Option<Registration>)>,
}

impl<T> Clone for Store<T> {
    fn clone(&self) -> Self {
        Self {
            contents: self.contents.clone(),
            progress: self.progress.clone(),
            watcher: self.watcher.clone(),
            _running: self._running.clone(),
        }
    }
}

impl<T: PartialEq + Send + Sync + 'static> Store<T> {
    /// Starts to list and watch `K`, keeping only what `trim` returns.
    pub fn watch<K>(client: &Client, scope: Scope, trim: impl Fn(K) -> T + Send + Sync + 'static) -> Self
    where
        K: Resource<DynamicType = ()> + DeserializeOwned,
    {
        Self::watch_as::<K, K>(client, scope, trim)
    }

    /// As [`Store::watch`], but decodes each `K` as a `D`, so that fields which `D` lacks cost nothing.
    pub fn watch_as<K, D>(
        client: &Client,
        scope: Scope,
        trim: impl Fn(D) -> T + Send + Sync + 'static,
    ) -> Self
    where
        K: Resource<DynamicType = ()>,
        D: DeserializeOwned,
    {
        let contents = Arc::new(Contents::default());
        let progress = Arc::new(Progress::new(K::plural(&()).into_owned()));
        // A named object is a user's to grant or withhold, so it says nothing about this process.
        let probe = (!matches!(scope, Scope::Named(_))).then(|| {
            let progress = progress.clone();
            health::register(move || progress.condition())
        });
        let watcher = Arc::new(Watcher {
            client: client.clone(),
            request: Request::new(K::url_path(&(), scope.namespace())),
            field_selector: scope.field_selector(),
            decode: Box::new(move |json| serde_json::from_str(json).map(&trim)),
            contents: contents.clone(),
            progress: progress.clone(),
            ahead: Default::default(),
        });
        let task = AbortOnDropHandle::new(tokio::spawn(watcher.clone().run()));
        Self { contents, progress, watcher, _running: Arc::new((task, probe)) }
    }

    /// Watches a kind that the cluster may lack, or that we may not be allowed to read. Neither affects the
    /// process's health. Nothing is asked of the API server until `start` ends.
    pub fn watch_optional(
        client: &Client,
        resource: &ApiResource,
        namespace: Option<&str>,
        start: impl Future<Output = ()> + Send + 'static,
        decode: impl Fn(&str) -> serde_json::Result<T> + Send + Sync + 'static,
    ) -> Self {
        let (contents, progress) =
            (Arc::new(Contents::default()), Arc::new(Progress::optional(resource.plural.clone())));
        let watcher = Arc::new(Watcher {
            client: client.clone(),
            request: Request::new(DynamicObject::url_path(resource, namespace)),
            field_selector: None,
            decode: Box::new(decode),
            contents: contents.clone(),
            progress: progress.clone(),
            ahead: Default::default(),
        });
        let run = watcher.clone().run();
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            start.await;
            run.await;
        }));
        Self { contents, progress, watcher, _running: Arc::new((task, None)) }
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<T>> {
        self.get_key(&Key::new(namespace, name))
    }

    pub fn get_key(&self, key: &Key) -> Option<Arc<T>> {
        self.contents.get(key)
    }

    /// Every object, in key order.
    pub fn list(&self) -> Vec<Arc<T>> {
        self.contents.list()
    }

    pub fn list_in(&self, namespace: &str) -> Vec<Arc<T>> {
        self.contents.list_in(namespace)
    }

    pub fn len(&self) -> usize {
        self.contents.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Why the object, which exists, could not be decoded. Its last readable value, if any, stays in the store.
    pub fn unreadable(&self, key: &Key) -> Option<String> {
        self.contents.unreadable(key)
    }

    /// The objects that exist but could not be decoded.
    pub fn unreadable_keys(&self) -> Vec<Key> {
        self.contents.unreadable_keys()
    }

    /// Files every object, now and later, under each value that `terms` returns for it.
    pub fn index<I>(&self, terms: impl Fn(&T) -> Vec<I> + Send + 'static) -> Index<I, T>
    where
        I: Eq + Hash + Send + Sync + 'static,
    {
        self.contents.index(terms)
    }

    /// Calls `subscriber` with the old and new value whenever they differ, and at once for each object
    /// already here. The store and its indexes are up to date by then. It must not block.
    pub fn subscribe(&self, subscriber: impl Fn(&Key, Option<&T>, Option<&T>) + Send + 'static) {
        self.contents.subscribe(subscriber);
    }

    /// As [`Self::subscribe`], but not called for the objects that are already here.
    pub fn on_change(&self, subscriber: impl Fn(&Key, Option<&T>, Option<&T>) + Send + 'static) {
        self.contents.on_change(subscriber);
    }

    /// Whether a whole list has been read. Until then, a missing object may only be late.
    pub fn is_synced(&self) -> bool {
        self.progress.is_synced()
    }

    /// Whether changes are arriving: the watch is neither failing nor listing.
    pub fn is_current(&self) -> bool {
        self.progress.is_current()
    }

    pub async fn synced(&self) {
        self.progress.synced().await;
    }

    /// Waits until the first list has given its first page.
    pub async fn begun(&self) {
        self.progress.begun().await;
    }

    /// While the first list goes on, reads the objects of a namespace that match a label selector. Returns whether the
    /// store now has them, which it has not if they are more than a page. They never go back to an older version.
    pub async fn read_ahead<K>(&self, namespace: &str, labels: &str) -> Result<bool, WatchError>
    where
        K: Resource<DynamicType = ()>,
    {
        self.watcher.read_ahead(&Request::new(K::url_path(&(), Some(namespace))), labels).await
    }

    /// Waits until the store is either synced or failing, and says which.
    pub async fn settled(&self) -> Result<(), WatchError> {
        self.progress.settled().await
    }

    /// Why the watch is not running now. It is retried for as long as the store lives.
    pub fn failure(&self) -> Option<WatchError> {
        self.progress.failure()
    }

    /// Calls `listener` when the watch starts or stops failing, and when an optional one has its first list.
    pub fn on_failure_change(&self, listener: impl Fn() + Send + 'static) {
        self.progress.on_failure_change(listener);
    }
}
