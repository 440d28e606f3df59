//! Decides whether the owners' annotations pause a stack, and whether they consent to a replacement. No I/O.

use std::collections::BTreeSet;

use albatross_translate::ObjectRef;
use itertools::Itertools;

use crate::front_end::Owner;

/// The owners, or their classes, that pause the stack. An owner that does not [steer](Owner::steers) pauses only itself, unless every
/// owner is paused.
pub(crate) fn pausing(owners: &[Owner]) -> Vec<ObjectRef> {
    let is_unanimous = owners.iter().all(Owner::pauses_others);
    let pausing = owners.iter().filter(|owner| owner.pauses_others() && (is_unanimous || owner.steers()));
    pausing.map(Owner::pause_source).unique().collect()
}

/// Whether the owners that stay agree to their load balancer being replaced.
#[derive(Clone, Debug, Default)]
pub(crate) struct Consent {
    pub is_given: bool,
    /// The namespaces that are served and have not consented. It is empty if only one namespace is served.
    pub missing: Vec<String>,
}

impl Consent {
    pub fn of(staying: &[Owner]) -> Self {
        let served = || staying.iter().filter(|owner| owner.is_applied && !owner.object.is_dependent());
        let consenting = || served().filter(|owner| owner.consents_for_others());
        let namespace = |owner: &Owner| owner.id.name.namespace.clone();
        let all: BTreeSet<_> = served().map(namespace).collect();
        let missing = &all - &consenting().map(namespace).collect();
        // An owner that is moving, undecidable or kept out can consent for its namespace. But at least one
        // consent must come from a member that steers the stack.
        let is_asked_for = consenting().any(|owner| owner.is_member() && owner.steers());
        Self {
            is_given: is_asked_for && missing.is_empty(),
            missing: missing.into_iter().filter(|_| all.len() > 1).collect(),
        }
    }
}
