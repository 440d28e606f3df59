//! Works out which managed certificates a stack needs.

use std::collections::BTreeSet;

use albatross_model::Observed;
use albatross_model::facts::Query;
use albatross_model::observed::LiveListener;
use albatross_plan::certificate::Claim;

use crate::front_end::Desired;

/// The claim of a stack that has been built with these `queries`. It covers the model's listeners, and not the live ones.
pub(crate) fn of_build(desired: &Desired, queries: &BTreeSet<Query>, live: &Observed) -> Claim {
    let in_model = desired.model.iter().flat_map(|model| model.certificates.values());
    let awaited = desired.problems.keys().flat_map(|member| desired.awaited_certificates(member));
    let named = queries.iter().filter_map(|query| match query {
        Query::ManagedCertificate(spec) => Some(spec.key()),
        _ => None,
    });
    let listeners = desired.model.iter().flat_map(|model| model.listeners.values());
    Claim {
        wanted: in_model.chain(awaited).map(|spec| (spec.key(), spec.clone())).collect(),
        named: named.collect(),
        attached: listeners.flat_map(|one| &one.certificates).map(|one| one.arn.clone()).collect(),
        is_complete: !desired.preserving && (desired.model.is_some() || live.is_empty()),
        is_undecidable: desired.is_undecidable,
    }
}

/// The claim of a stack that is left as it is. What its listeners have is still renewed.
pub(crate) fn of_live(live: &Observed) -> Claim {
    Claim {
        attached: live.listeners().flat_map(LiveListener::certificates).cloned().collect(),
        ..Claim::default()
    }
}
