//! Core v1 events, which is all that upstream's RBAC allows.

mod budget;
mod writer;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::core::ApiResource;
use kube::core::ObjectMeta;
use kube::{Client, Resource};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

pub use self::budget::{Admission, EVENT_WINDOW};
use self::budget::{Budgets, Weight};
use self::writer::{BACKLOG, Job, Note, Writer};
use crate::printable;

const LONGEST_FLUSH: Duration = Duration::from_secs(10);
const MESSAGE_LIMIT: usize = 2048;

/// One version of the object that an event is about.
#[derive(Clone, Debug)]
pub struct Subject {
    pub object: ObjectReference,
    /// Differs after an edit.
    version: u64,
}

/// The `K` with this metadata. `kubectl describe` needs the UID to show its events.
pub fn reference<K: Resource<DynamicType = ()>>(meta: &ObjectMeta) -> Subject {
    reference_as(ApiResource::erase::<K>(&()), meta)
}

/// As [`reference`], for a kind that is not known when compiling.
pub fn reference_as(resource: ApiResource, meta: &ObjectMeta) -> Subject {
    let object = ObjectReference {
        api_version: Some(resource.api_version),
        kind: Some(resource.kind),
        namespace: meta.namespace.clone(),
        name: meta.name.clone(),
        uid: meta.uid.clone(),
        ..Default::default()
    };
    // The resource version also changes with the status, but a Service has no generation.
    let version = match meta.generation {
        Some(generation) => digest((generation, &meta.annotations, &meta.labels)),
        None => digest(&meta.resource_version),
    };
    Subject { object, version }
}

fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// Writes events in the background, within a budget for each object. A repeat raises the count of the first.
#[derive(Clone)]
pub struct Recorder {
    jobs: mpsc::Sender<Job>,
    budgets: Arc<Mutex<Budgets>>,
}

impl Recorder {
    /// `component` is shown as the events' source.
    pub fn new(client: Client, component: &str) -> Self {
        let (jobs, queue) = mpsc::channel(BACKLOG);
        tokio::spawn(Writer::new(client, component).run(queue));
        Self { jobs, budgets: Arc::default() }
    }

    pub fn normal(&self, subject: &Subject, reason: &str, message: impl Into<String>) -> Admission {
        self.record(subject, "Normal", reason, &message.into(), Weight::Ordinary)
    }

    pub fn warning(&self, subject: &Subject, reason: &str, message: impl Into<String>) -> Admission {
        self.record(subject, "Warning", reason, &message.into(), Weight::Ordinary)
    }

    /// A Warning that must come before a step that costs requests. No budget withholds it.
    pub fn forewarn(&self, subject: &Subject, reason: &str, message: impl Into<String>) {
        self.record(subject, "Warning", reason, &message.into(), Weight::Urgent);
    }

    /// Says that all is well. No budget withholds that, or whatever goes wrong next.
    pub fn reconciled(&self, subject: &Subject) {
        self.record(subject, "Normal", "SuccessfullyReconciled", "Successfully reconciled", Weight::AllClear);
    }

    /// Waits, for a bounded time, until the events so far have been tried and the forewarnings are written.
    pub async fn flush(&self) {
        let (acknowledge, acknowledged) = oneshot::channel();
        let flushed = async {
            self.jobs.send(Job::Acknowledge(acknowledge)).await.ok()?;
            acknowledged.await.ok()
        };
        let _ = tokio::time::timeout(LONGEST_FLUSH, flushed).await;
    }

    fn record(
        &self,
        Subject { object, version }: &Subject,
        kind: &'static str,
        reason: &str,
        message: &str,
        weight: Weight,
    ) -> Admission {
        let uid = object.uid.as_deref().unwrap_or_default();
        let may_be_a_recovery = || weight == Weight::AllClear && self.budgets.lock().awaits_all_clear(uid);
        // A start has good news for every object, which must not crowd out a warning.
        if kind == "Normal" && self.jobs.capacity() <= BACKLOG / 2 && !may_be_a_recovery() {
            tracing::debug!(reason, object = object.name, "withheld an event: too many are waiting");
            return Admission::Withheld;
        }
        let Ok(place) = self.jobs.try_reserve() else {
            tracing::warn!(reason, object = object.name, "withheld an event: too many are waiting");
            return Admission::Withheld;
        };
        let mut message = printable(message);
        if message.len() > MESSAGE_LIMIT {
            message.truncate(message.floor_char_boundary(MESSAGE_LIMIT - 3));
            message.push_str("...");
        }
        let text = digest((reason, &message));
        let admission = self.budgets.lock().admit(uid, *version, text, weight, Instant::now());
        if admission == Admission::Sent {
            let (object, reason, is_urgent) = (object.clone(), reason.to_owned(), weight == Weight::Urgent);
            place.send(Job::Write(Box::new(Note {
                object,
                kind,
                reason,
                message,
                is_urgent,
                at: Timestamp::now(),
            })));
        }
        admission
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Service;
    use kube::client::Body;

    use super::*;

    #[tokio::test]
    async fn good_news_of_ten_thousand_objects_leaves_room_for_a_warning_and_its_end() {
        let silent = tower::service_fn(|_: http::Request<Body>| {
            std::future::pending::<std::io::Result<http::Response<Body>>>()
        });
        let recorder = Recorder::new(Client::new(silent, "default"), "test");
        let service =
            |uid: u32| reference::<Service>(&ObjectMeta { uid: Some(uid.to_string()), ..Default::default() });
        (0..10_000).for_each(|uid| recorder.reconciled(&service(uid)));
        assert_eq!(recorder.warning(&service(9_999), "FailedDeployModel", "denied"), Admission::Sent);
        let room = recorder.jobs.capacity();
        recorder.reconciled(&service(9_999));
        assert_eq!(recorder.jobs.capacity(), room - 1);
    }
}
