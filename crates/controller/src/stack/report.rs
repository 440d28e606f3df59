//! What a pass tells the owners of a stack, as events and gauges.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use albatross_runtime::Recorder;
use k8s_openapi::api::core::v1::ObjectReference;
use tokio::time::Instant;

use super::owner::Object;
use crate::meters::{HELD_STACKS, REFUSED_OBJECTS};

/// Events expire after an hour, so a warning that still holds is sent again this often.
pub(crate) const REMINDER: Duration = Duration::from_secs(30 * 60);

/// The object's UID, the reason and the message.
type Warning = (String, &'static str, String);

/// The state of a stack as one pass found it.
#[derive(Default)]
pub(crate) struct Report {
    warnings: BTreeMap<Warning, ObjectReference>,
    /// By the object's UID and the message.
    waits: BTreeMap<(String, String), ObjectReference>,
    pub refused: usize,
    pub held: bool,
}

impl Report {
    pub fn warn(&mut self, object: &Object, reason: &'static str, message: impl ToString) {
        let uid = object.meta().uid.clone().unwrap_or_default();
        self.warnings.insert((uid, reason, message.to_string()), object.reference());
    }

    /// Says why an edit is not in force yet, although nothing is wrong.
    pub fn wait(&mut self, object: &Object, message: impl ToString) {
        let uid = object.meta().uid.clone().unwrap_or_default();
        self.waits.insert((uid, message.to_string()), object.reference());
    }
}

/// What the owners of a stack have been told.
#[derive(Default)]
pub(crate) struct Told {
    sent: BTreeMap<Warning, Instant>,
    waits: BTreeSet<(String, String)>,
    refused: usize,
    held: bool,
}

impl Told {
    /// Sends what is new. Returns whether any warning stands.
    pub fn update(&mut self, report: Report, recorder: &Recorder, controller: &str) -> bool {
        let mut earlier = std::mem::take(&mut self.sent);
        for (warning, object) in report.warnings {
            let sent =
                earlier.remove(&warning).filter(|sent| sent.elapsed() < REMINDER).unwrap_or_else(|| {
                    let (_, reason, message) = &warning;
                    tracing::warn!(
                        object = object.name,
                        objectNamespace = object.namespace,
                        reason,
                        "{message}"
                    );
                    recorder.warning(&object, reason, message);
                    Instant::now()
                });
            self.sent.insert(warning, sent);
        }
        for ((_, message), object) in report.waits.iter().filter(|(wait, _)| !self.waits.contains(wait)) {
            recorder.normal(object, "Waiting", message);
        }
        self.waits = report.waits.into_keys().collect();
        REFUSED_OBJECTS.with([controller]).inc_by(report.refused as i64 - self.refused as i64);
        HELD_STACKS.with([controller]).inc_by(i64::from(report.held) - i64::from(self.held));
        (self.refused, self.held) = (report.refused, report.held);
        !self.sent.is_empty()
    }
}
