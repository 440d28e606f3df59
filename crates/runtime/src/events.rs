//! Core v1 events, which is all that upstream's RBAC allows.

use std::collections::HashMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{Patch, PatchParams, PostParams};
use kube::core::ObjectMeta;
use kube::{Api, Client, Resource};
use serde_json::json;
use tokio::sync::{mpsc, oneshot};

use crate::error_chain;

const BACKLOG: usize = 4096;
const LONGEST_FLUSH: Duration = Duration::from_secs(10);
const MESSAGE_LIMIT: usize = 2048;
/// Leaves room in an event's name for its suffix.
const NAME_LIMIT: usize = 230;
/// How long the API server keeps an event by default.
const EVENT_LIFE: SignedDuration = SignedDuration::from_hours(1);

/// A reference to the `K` with this metadata. `kubectl describe` needs the UID to show its events.
pub fn reference<K: Resource<DynamicType = ()>>(meta: &ObjectMeta) -> ObjectReference {
    ObjectReference {
        api_version: Some(K::api_version(&()).into_owned()),
        kind: Some(K::kind(&()).into_owned()),
        namespace: meta.namespace.clone(),
        name: meta.name.clone(),
        uid: meta.uid.clone(),
        ..Default::default()
    }
}

struct Note {
    object: ObjectReference,
    kind: &'static str,
    reason: String,
    message: String,
}

enum Job {
    Write(Box<Note>),
    Acknowledge(oneshot::Sender<()>),
}

/// Writes events in the background, in order. A repeat raises the count of the first.
#[derive(Clone)]
pub struct Recorder(mpsc::Sender<Job>);

impl Recorder {
    /// `component` is shown as the events' source.
    pub fn new(client: Client, component: &str) -> Self {
        let (sender, jobs) = mpsc::channel(BACKLOG);
        tokio::spawn(Writer { client, component: component.to_owned(), written: HashMap::new() }.run(jobs));
        Self(sender)
    }

    pub fn normal(&self, object: &ObjectReference, reason: &str, message: impl Into<String>) {
        self.record(object, "Normal", reason, message.into());
    }

    pub fn warning(&self, object: &ObjectReference, reason: &str, message: impl Into<String>) {
        self.record(object, "Warning", reason, message.into());
    }

    /// Waits, for a bounded time, until the events so far have been written.
    pub async fn flush(&self) {
        let (acknowledge, acknowledged) = oneshot::channel();
        let flushed = async {
            self.0.send(Job::Acknowledge(acknowledge)).await.ok()?;
            acknowledged.await.ok()
        };
        let _ = tokio::time::timeout(LONGEST_FLUSH, flushed).await;
    }

    fn record(&self, object: &ObjectReference, kind: &'static str, reason: &str, mut message: String) {
        if message.len() > MESSAGE_LIMIT {
            message.truncate(message.floor_char_boundary(MESSAGE_LIMIT - 3));
            message.push_str("...");
        }
        let note = Note { object: object.clone(), kind, reason: reason.to_owned(), message };
        if self.0.try_send(Job::Write(Box::new(note))).is_err() {
            tracing::warn!(reason, object = object.name, "dropped an event: too many are waiting");
        }
    }
}

struct Written {
    name: String,
    count: i32,
    last: Timestamp,
}

struct Writer {
    client: Client,
    component: String,
    written: HashMap<String, Written>,
}

impl Writer {
    async fn run(mut self, mut jobs: mpsc::Receiver<Job>) {
        while let Some(job) = jobs.recv().await {
            let note = match job {
                Job::Write(note) => note,
                Job::Acknowledge(waiter) => {
                    let _ = waiter.send(());
                    continue;
                }
            };
            match self.write(&note).await {
                Ok(()) => {}
                // The namespace is going, or has gone, and its events with it.
                Err(kube::Error::Api(status))
                    if status.is_not_found() || status.message.contains("being terminated") => {}
                Err(error) => tracing::warn!(
                    reason = note.reason,
                    object = note.object.name,
                    note = note.message,
                    error = error_chain(&error),
                    "cannot record an event"
                ),
            }
        }
    }

    async fn write(&mut self, note: &Note) -> kube::Result<()> {
        let Note { object, kind, reason, message } = note;
        let api =
            Api::<Event>::namespaced(self.client.clone(), object.namespace.as_deref().unwrap_or("default"));
        let identity = json!([object, kind, reason, message]).to_string();
        let now = Timestamp::now();
        if let Some(written) = self.written.get_mut(&identity) {
            written.count = written.count.saturating_add(1);
            written.last = now;
            let patch = Patch::Merge(json!({"count": written.count, "lastTimestamp": Time(now)}));
            match api.patch(&written.name, &PatchParams::default(), &patch).await {
                Err(kube::Error::Api(status)) if status.is_not_found() => {}
                other => return other.map(drop),
            }
        }
        let stem: String = object.name.as_deref().unwrap_or_default().chars().take(NAME_LIMIT).collect();
        let name = format!("{}.{:x}", stem.trim_end_matches(['.', '-']), now.as_nanosecond());
        let event = Event {
            metadata: ObjectMeta { name: Some(name.clone()), ..Default::default() },
            involved_object: object.clone(),
            type_: Some((*kind).to_owned()),
            reason: Some(reason.clone()),
            message: Some(message.clone()),
            source: Some(EventSource { component: Some(self.component.clone()), host: None }),
            reporting_component: Some(self.component.clone()),
            first_timestamp: Some(Time(now)),
            last_timestamp: Some(Time(now)),
            count: Some(1),
            ..Default::default()
        };
        api.create(&PostParams::default(), &event).await?;
        if self.written.len() >= BACKLOG {
            self.written.retain(|_, written| now.duration_since(written.last) < EVENT_LIFE);
        }
        if self.written.len() >= BACKLOG {
            self.written.clear();
        }
        self.written.insert(identity, Written { name, count: 1, last: now });
        Ok(())
    }
}
