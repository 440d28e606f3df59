//! The metrics that say whether the controller needs a person.

use std::sync::LazyLock;

use albatross_model::ResourceKind;
use albatross_runtime::metrics::{self, Counters, Gauges};

pub(crate) static REFUSED_OBJECTS: LazyLock<Gauges<1>> = LazyLock::new(|| {
    metrics::gauges(
        "albatross_refused_objects",
        "Objects whose current version is not applied",
        ["controller"],
    )
});

pub(crate) static HELD_STACKS: LazyLock<Gauges<1>> = LazyLock::new(|| {
    metrics::gauges("albatross_held_stacks", "Stacks with a change that waits for a person", ["controller"])
});

pub(crate) static ORPHANS: LazyLock<Gauges<1>> =
    LazyLock::new(|| metrics::gauges("albatross_orphans", "AWS resources whose owner is gone", ["kind"]));

pub(crate) static DRIFT_REPAIRS: LazyLock<Counters<1>> = LazyLock::new(|| {
    metrics::counters("albatross_drift_repairs", "Changes made in AWS by others, and undone", ["kind"])
});

/// A kind of resource as the value of a label.
pub(crate) fn kind_label(kind: ResourceKind) -> String {
    kind.to_string().to_lowercase().replace(' ', "_")
}
