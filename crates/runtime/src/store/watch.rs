//! Lists a kind page by page, then follows its changes.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::AsyncBufReadExt;
use kube::Client;
use kube::api::{ListParams, WatchParams};
use kube::core::{Request, Status};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::ahead::Ahead;
use super::contents::Contents;
use crate::health::Condition;
use crate::{Key, error_chain};

const PAGE_SIZE: u32 = 250;
const PAGE_TIMEOUT: Duration = Duration::from_secs(135);
/// The server ends each watch after this long. HTTP/1 has no ping, so that is how a dead connection shows.
const WATCH_SECONDS: u32 = 25;
/// How long the server may take to begin a watch, and to end it.
const GRACE: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_millis(200);
const LAST_RETRY: Duration = Duration::from_secs(5);
/// A permission on one object can be withheld for good, and there may be hundreds of those.
const LAST_RETRY_IF_WITHHELD: Duration = Duration::from_secs(20);
const UNREADY_AFTER: Duration = Duration::from_secs(60);
const DEAD_AFTER: Duration = Duration::from_secs(5 * 60);

/// Which objects of a kind to watch.
#[derive(Clone, Debug)]
pub enum Scope {
    All,
    Namespace(String),
    /// One object, which RBAC can grant by name.
    Named(Key),
}

impl Scope {
    /// One namespace, or all of them.
    pub fn within(namespace: Option<&str>) -> Self {
        namespace.map_or(Self::All, |namespace| Self::Namespace(namespace.to_owned()))
    }

    pub(super) fn namespace(&self) -> Option<&str> {
        match self {
            Self::All => None,
            Self::Namespace(namespace) | Self::Named(Key { namespace, .. }) => {
                Some(namespace.as_str()).filter(|namespace| !namespace.is_empty())
            }
        }
    }

    pub(super) fn field_selector(&self) -> Option<String> {
        let Self::Named(key) = self else { return None };
        // The name may come from an annotation, and must not add terms of its own.
        let name = key.name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        Some(format!("metadata.name={name}"))
    }
}

/// Why a list or watch failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct WatchError {
    /// The HTTP status, if the API server answered.
    pub code: Option<u16>,
    pub message: String,
}

impl WatchError {
    pub fn is_forbidden(&self) -> bool {
        self.code == Some(403)
    }

    /// The server no longer has, or does not yet have, the version that we asked to resume from.
    fn needs_relist(&self) -> bool {
        self.code == Some(410) || (self.code == Some(504) && self.message.contains("resource version"))
    }

    fn silence(_: tokio::time::error::Elapsed) -> Self {
        Self { code: None, message: "the connection to the API server has gone silent".to_owned() }
    }

    fn other(error: impl std::error::Error + 'static) -> Self {
        Self { code: None, message: error_chain(&error) }
    }
}

impl From<Status> for WatchError {
    fn from(status: Status) -> Self {
        Self { code: Some(status.code), message: crate::status_message(&status) }
    }
}

impl From<kube::Error> for WatchError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => (*status).into(),
            other => Self::other(other),
        }
    }
}

#[derive(Default)]
struct State {
    /// The first list has given a page.
    has_begun: bool,
    synced: bool,
    /// The watch has expired, and changes are missing until it has listed again.
    is_behind: bool,
    failing: Option<(Instant, WatchError)>,
}

/// How a watch is doing.
pub(super) struct Progress {
    resource: String,
    is_optional: bool,
    state: watch::Sender<State>,
    listeners: Mutex<Vec<Box<dyn Fn() + Send>>>,
}

impl Progress {
    pub fn new(resource: String) -> Self {
        Self { resource, is_optional: false, state: watch::Sender::default(), listeners: Mutex::default() }
    }

    pub fn optional(resource: String) -> Self {
        Self { is_optional: true, ..Self::new(resource) }
    }

    pub fn is_synced(&self) -> bool {
        self.state.borrow().synced
    }

    pub fn failure(&self) -> Option<WatchError> {
        self.state.borrow().failing.as_ref().map(|(_, error)| error.clone())
    }

    pub fn is_current(&self) -> bool {
        let state = self.state.borrow();
        state.synced && !state.is_behind && state.failing.is_none()
    }

    pub async fn synced(&self) {
        // `self` holds the sender, so the wait cannot fail.
        let _ = self.state.subscribe().wait_for(|state| state.synced).await;
    }

    pub async fn begun(&self) {
        let _ = self.state.subscribe().wait_for(|state| state.has_begun).await;
    }

    pub async fn settled(&self) -> Result<(), WatchError> {
        let _ = self.state.subscribe().wait_for(|state| state.synced || state.failing.is_some()).await;
        self.failure().map_or(Ok(()), Err)
    }

    pub fn on_failure_change(&self, listener: impl Fn() + Send + 'static) {
        self.listeners.lock().push(Box::new(listener));
    }

    pub fn condition(&self) -> Condition {
        self.condition_at(Instant::now())
    }

    fn condition_at(&self, now: Instant) -> Condition {
        let state = self.state.borrow();
        let Some((since, error)) = &state.failing else {
            return match state.synced {
                true => Condition::Fine,
                false => Condition::Unready(format!("still listing {}", self.resource)),
            };
        };
        let problem = format!("cannot watch {}: {error}", self.resource);
        match now.saturating_duration_since(*since) {
            age if age >= DEAD_AFTER => Condition::Dead(problem),
            age if age >= UNREADY_AFTER || !state.synced => Condition::Unready(problem),
            _ => Condition::Fine,
        }
    }

    /// Listing and watching are separate permissions, so only a running watch ends a later failure.
    fn listed(&self) {
        if !self.is_synced() {
            self.recovered();
        }
    }

    fn recovered(&self) {
        let before =
            self.state.send_replace(State { has_begun: true, synced: true, is_behind: false, failing: None });
        if before.failing.is_some() {
            tracing::info!(resource = self.resource, "watch recovered");
        }
        if before.failing.is_some() || self.is_optional && !before.synced {
            self.listeners.lock().iter().for_each(|listener| listener());
        }
    }

    fn failed(&self, error: WatchError) {
        let is_news = self.failure().is_none_or(|before| before.code != error.code);
        if is_news && self.is_optional && !self.is_synced() && matches!(error.code, Some(403 | 404)) {
            let why =
                if error.is_forbidden() { "RBAC does not allow it" } else { "the cluster lacks the CRD" };
            tracing::info!(
                resource = self.resource,
                why,
                "not watching an optional kind, until that changes"
            );
        } else if is_news {
            tracing::warn!(resource = self.resource, %error, "watch failed; retrying");
        }
        self.state.send_modify(|state| {
            let since = state.failing.take().map_or_else(Instant::now, |(since, _)| since);
            state.failing = Some((since, error));
        });
        if is_news {
            self.listeners.lock().iter().for_each(|listener| listener());
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    namespace: String,
    name: String,
    resource_version: String,
    r#continue: String,
}

#[derive(Deserialize)]
struct Header {
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: Metadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct Event<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

type Decode<T> = Box<dyn Fn(&str) -> serde_json::Result<T> + Send + Sync>;

pub(super) struct Watcher<T> {
    pub client: Client,
    pub request: Request,
    pub field_selector: Option<String>,
    pub decode: Decode<T>,
    pub contents: Arc<Contents<T>>,
    pub progress: Arc<Progress>,
    pub ahead: Mutex<Ahead>,
}

impl<T: PartialEq + Send + Sync + 'static> Watcher<T> {
    pub async fn run(self: Arc<Self>) {
        let mut resume_from = None;
        let mut pause = FIRST_RETRY;
        loop {
            let started = Instant::now();
            match self.list_and_watch(&mut resume_from).await {
                Ok(()) => {}
                Err(error) if error.needs_relist() => {
                    tracing::debug!(resource = self.progress.resource, "watch expired; listing again");
                    self.progress.state.send_modify(|state| state.is_behind = true);
                    resume_from = None;
                }
                Err(error) => self.progress.failed(error),
            }
            if started.elapsed() > LAST_RETRY {
                pause = FIRST_RETRY;
            } else {
                sleep(pause).await;
                let is_withheld = self.field_selector.is_some()
                    && self.progress.failure().is_some_and(|error| error.is_forbidden());
                pause = (pause * 2).min(if is_withheld { LAST_RETRY_IF_WITHHELD } else { LAST_RETRY });
            }
        }
    }

    async fn list_and_watch(&self, resume_from: &mut Option<String>) -> Result<(), WatchError> {
        let version = match resume_from {
            Some(version) => version,
            None => resume_from.insert(self.list().await?),
        };
        self.follow(version).await
    }

    async fn list(&self) -> Result<String, WatchError> {
        let mut params =
            ListParams { field_selector: self.field_selector.clone(), ..Default::default() }.limit(PAGE_SIZE);
        let mut listed = HashSet::new();
        loop {
            let text = self.page(&self.request, &params).await?;
            let page: Page = serde_json::from_str(&text).map_err(WatchError::other)?;
            if params.continue_token.is_none() {
                self.ahead.lock().begin_list(&page.metadata.resource_version);
            }
            for object in page.items.unwrap_or_default() {
                let (key, version) = identify(object)?;
                self.unless_outdated(&key, &version, || self.put(&key, object));
                listed.insert(key);
            }
            if page.metadata.r#continue.is_empty() {
                listed.extend(self.ahead.lock().end_list().cloned());
                self.contents.keep_only(&listed);
                self.progress.listed();
                return Ok(page.metadata.resource_version);
            }
            self.progress.state.send_if_modified(|state| !std::mem::replace(&mut state.has_begun, true));
            params.continue_token = Some(page.metadata.r#continue);
        }
    }

    async fn page(&self, request: &Request, params: &ListParams) -> Result<String, WatchError> {
        let request = request.list(params).map_err(WatchError::other)?;
        Ok(timeout(PAGE_TIMEOUT, self.client.request_text(request)).await.map_err(WatchError::silence)??)
    }

    /// Returns whether the store now has the objects that match, as they are.
    pub async fn read_ahead(&self, request: &Request, labels: &str) -> Result<bool, WatchError> {
        let text = self.page(request, &ListParams::default().labels(labels).limit(PAGE_SIZE)).await?;
        let page: Page = serde_json::from_str(&text).map_err(WatchError::other)?;
        let mut ahead = self.ahead.lock();
        if !ahead.is_in_time(&page.metadata.resource_version) || !page.metadata.r#continue.is_empty() {
            return Ok(false);
        }
        for object in page.items.unwrap_or_default() {
            let (key, version) = identify(object)?;
            if ahead.admit(&key, &version) {
                self.put(&key, object);
            }
        }
        Ok(true)
    }

    fn unless_outdated(&self, key: &Key, version: &str, change: impl FnOnce()) {
        let mut ahead = self.ahead.lock();
        if !ahead.outdates(key, version) {
            change();
        }
    }

    async fn follow(&self, version: &mut String) -> Result<(), WatchError> {
        let params = WatchParams { field_selector: self.field_selector.clone(), ..Default::default() };
        let request =
            self.request.watch(&params.timeout(WATCH_SECONDS), version).map_err(WatchError::other)?;
        let stream =
            timeout(GRACE, self.client.request_stream(request)).await.map_err(WatchError::silence)?;
        let mut stream = std::pin::pin!(stream?);
        let ends_at = Instant::now() + Duration::from_secs(WATCH_SECONDS.into());
        self.progress.recovered();
        loop {
            let mut line = String::new();
            let patience = ends_at.saturating_duration_since(Instant::now()) + GRACE;
            let read = timeout(patience, stream.read_line(&mut line)).await;
            if read.map_err(WatchError::silence)?.map_err(WatchError::other)? == 0 {
                return Ok(());
            }
            let event: Event = serde_json::from_str(&line).map_err(WatchError::other)?;
            if event.r#type == "ERROR" {
                let status: Status = serde_json::from_str(event.object.get()).map_err(WatchError::other)?;
                return Err(status.into());
            }
            let (key, reached) = identify(event.object)?;
            match event.r#type {
                "ADDED" | "MODIFIED" => self.unless_outdated(&key, &reached, || self.put(&key, event.object)),
                "DELETED" => self.unless_outdated(&key, &reached, || self.contents.remove(&key)),
                _ => {}
            }
            *version = reached;
        }
    }

    fn put(&self, key: &Key, object: &RawValue) {
        let decoded = catch_unwind(AssertUnwindSafe(|| (self.decode)(object.get())));
        match decoded.unwrap_or_else(|_| Err(serde::de::Error::custom("reading it panicked"))) {
            Ok(value) => self.contents.put(key, value),
            Err(error) => {
                if self.contents.mark_unreadable(key, &error.to_string()) {
                    let resource = &self.progress.resource;
                    tracing::warn!(resource, object = %key, %error, "cannot decode an object; leaving it alone");
                }
            }
        }
    }
}

fn identify(object: &RawValue) -> Result<(Key, String), WatchError> {
    let Header { metadata } = serde_json::from_str(object.get()).map_err(WatchError::other)?;
    Ok((Key::new(metadata.namespace, metadata.name), metadata.resource_version))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failing_watch_first_fails_readiness_and_then_liveness() {
        let progress = Progress::new("pods".to_owned());
        assert_eq!(progress.condition(), Condition::Unready("still listing pods".to_owned()));
        progress.listed();
        progress.failed(WatchError { code: Some(403), message: "forbidden".to_owned() });
        progress.listed();
        let (now, problem) = (Instant::now(), "cannot watch pods: forbidden".to_owned());
        assert_eq!(progress.condition_at(now), Condition::Fine);
        assert_eq!(progress.condition_at(now + UNREADY_AFTER), Condition::Unready(problem.clone()));
        assert_eq!(progress.condition_at(now + DEAD_AFTER), Condition::Dead(problem));
        progress.recovered();
        assert_eq!(progress.condition_at(now + DEAD_AFTER), Condition::Fine);
    }

    #[tokio::test]
    async fn a_store_is_not_current_while_it_lists_again() {
        let (asks, mut asked) = tokio::sync::mpsc::unbounded_channel();
        let server = tower::service_fn(move |_: http::Request<kube::client::Body>| {
            let (reply, body) = tokio::sync::oneshot::channel::<&str>();
            asks.send(reply).unwrap();
            async { body.await.map(|body| http::Response::new(kube::client::Body::from(Vec::from(body)))) }
        });
        let client = Client::new(server, "default");
        let store = crate::Store::watch(&client, Scope::All, |_: k8s_openapi::api::core::v1::Pod| ());
        let list = r#"{"metadata": {"resourceVersion": "1"}}"#;
        let expired = r#"{"type": "ERROR", "object": {"code": 410, "message": "too old"}}"#;
        let mut seen = Vec::new();
        // A list, a watch that expires, a list, a watch that ends, and the next.
        for body in [list, expired, list, "", ""] {
            let reply = asked.recv().await.unwrap();
            seen.push(store.is_current());
            reply.send(body).unwrap();
        }
        assert_eq!(seen, [false, true, false, false, true]);
    }

    #[tokio::test]
    async fn what_was_read_ahead_never_goes_back_to_an_older_version() {
        use k8s_openapi::api::core::v1::Pod;
        use serde_json::{Value, json};

        let (asks, mut asked) = tokio::sync::mpsc::unbounded_channel();
        let server = tower::service_fn(move |_: http::Request<kube::client::Body>| {
            let (reply, body) = tokio::sync::oneshot::channel::<String>();
            asks.send(reply).unwrap();
            async { body.await.map(|body| http::Response::new(kube::client::Body::from(Vec::from(body)))) }
        });
        let version = |pod: Pod| pod.metadata.resource_version.unwrap();
        let store = crate::Store::watch(&Client::new(server, "default"), Scope::All, version);
        let heard = Arc::new(Mutex::new(Vec::new()));
        let hearing = heard.clone();
        store.subscribe(move |key, _, new| {
            hearing.lock().push(format!("{}={}", key.name, new.map_or("", |it| it)))
        });
        let pod =
            |name, version: u8| json!({"metadata": {"name": name, "resourceVersion": version.to_string()}});
        let page = |version: u8, more, items: &[Value]| {
            json!({"metadata": {"resourceVersion": version.to_string(), "continue": more}, "items": items})
                .to_string()
        };

        asked.recv().await.unwrap().send(page(10, "more", &[pod("a", 5)])).unwrap();
        store.begun().await;
        let last_page = asked.recv().await.unwrap();
        let reads = [
            (page(9, "", &[pod("a", 4)]), false),
            (page(20, "more", &[pod("b", 11)]), false),
            (page(20, "", &[pod("b", 12), pod("new", 15)]), true),
            (page(11, "", &[pod("b", 11)]), true),
        ];
        for (body, is_stored) in reads {
            let answer = async { asked.recv().await.unwrap().send(body).unwrap() };
            assert_eq!(tokio::join!(store.read_ahead::<Pod>("", "app=web"), answer).0, Ok(is_stored));
        }
        last_page.send(page(10, "", &[pod("b", 6)])).unwrap();
        let events =
            [("MODIFIED", "b", 11), ("MODIFIED", "b", 12), ("ADDED", "new", 13), ("DELETED", "new", 14)];
        let events = events.into_iter().chain([("ADDED", "new", 15), ("DELETED", "b", 21)]);
        let lines =
            events.map(|(kind, name, at)| format!("{}\n", json!({"type": kind, "object": pod(name, at)})));
        asked.recv().await.unwrap().send(lines.collect()).unwrap();
        let _next_watch = asked.recv().await.unwrap();
        assert_eq!(*heard.lock(), ["a=5", "b=12", "new=15", "b="]);
    }

    #[test]
    fn a_name_cannot_add_terms_to_the_field_selector() {
        let scope = Scope::Named(Key::new("a", "x,type=y"));
        assert_eq!(scope.field_selector().unwrap(), r"metadata.name=x\,type\=y");
    }
}
