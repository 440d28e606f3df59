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
    /// The UIDs of the objects whose current version is not applied.
    refused: BTreeSet<String>,
    pub held: bool,
}

impl Report {
    pub fn warn(&mut self, object: &Object, reason: &'static str, message: impl ToString) {
        let uid = object.meta().uid.clone().unwrap_or_default();
        self.warnings.insert((uid, reason, message.to_string()), object.reference());
    }

    pub fn count_as_refused(&mut self, object: &Object) {
        self.refused.insert(object.meta().uid.clone().unwrap_or_default());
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
    counted: Option<Counted>,
}

/// A stack's share of the gauges. Dropping it takes that back, however its pass ends.
struct Counted {
    controller: &'static str,
    refused: i64,
    held: i64,
}

impl Counted {
    fn new(controller: &'static str, report: &Report) -> Self {
        let counted = Self { controller, refused: report.refused.len() as i64, held: report.held.into() };
        counted.add(1);
        counted
    }

    fn add(&self, sign: i64) {
        REFUSED_OBJECTS.with([self.controller]).inc_by(sign * self.refused);
        HELD_STACKS.with([self.controller]).inc_by(sign * self.held);
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.add(-1);
    }
}

impl Told {
    /// Sends what is new. Returns whether any warning stands.
    pub fn update(&mut self, report: Report, recorder: &Recorder, controller: &'static str) -> bool {
        self.counted = Some(Counted::new(controller, &report));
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
        !self.sent.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn an_object_counts_once_and_only_while_its_stack_is_remembered() {
        let (mut report, object) =
            (Report { held: true, ..Report::default() }, Object::Ingress(Arc::default()));
        report.count_as_refused(&object);
        report.count_as_refused(&object);
        let gauges = || (REFUSED_OBJECTS.with(["test"]).get(), HELD_STACKS.with(["test"]).get());
        let counted = Counted::new("test", &report);
        assert_eq!(gauges(), (1, 1));
        drop(counted);
        assert_eq!(gauges(), (0, 0));
    }
}
