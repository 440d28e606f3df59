//! What a GlobalAccelerator's status is to say. No I/O.

use albatross_api::accelerator::{GlobalAccelerator, Status};
use albatross_model::accelerator::LiveAccelerator;
use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use crate::some_of;

/// The `Ready` condition.
#[derive(Clone, Debug)]
pub(super) struct Readiness {
    pub status: &'static str,
    pub reason: &'static str,
    pub message: String,
}

impl Readiness {
    pub fn ready() -> Self {
        Self { status: "True", reason: "AcceleratorReady", message: "The accelerator is deployed".to_owned() }
    }

    pub fn provisioning() -> Self {
        Self {
            status: "Unknown",
            reason: "AcceleratorProvisioning",
            message: "AWS is deploying the accelerator".to_owned(),
        }
    }

    pub fn not(reason: &'static str, causes: impl IntoIterator<Item = impl ToString>) -> Self {
        let causes = causes
            .into_iter()
            .map(|cause| cause.to_string().chars().take(2000).collect::<String>())
            .collect_vec();
        Self { status: "False", reason, message: some_of(&causes, ". ") }
    }
}

/// `is_applied` says that AWS has all that the spec asks for. Without `live`, the addresses that it shows stay.
pub(super) fn status(
    object: &GlobalAccelerator,
    live: Option<&LiveAccelerator>,
    ready: &Readiness,
    is_applied: bool,
) -> Status {
    let (mut status, generation) = (object.status.clone().unwrap_or_default(), object.metadata.generation);
    let is_deleting = object.metadata.deletion_timestamp.is_some();
    if let Some(live) = live {
        let state = if live.is_deployed { "DEPLOYED" } else { "IN_PROGRESS" };
        status.status = Some(if is_deleting { "DELETING" } else { state }.to_owned());
        status.arn = Some(live.arn.clone());
        status.dns_name.clone_from(&live.dns_name);
        status.dual_stack_dns_name.clone_from(&live.dual_stack_dns_name);
        status.ip_sets = Some(live.ip_sets.clone());
    }
    if is_applied {
        status.observed_generation = generation;
    }
    let disabling = (is_deleting && live.is_some_and(|live| !live.is_enabled)).then(|| Readiness {
        status: "True",
        reason: "AcceleratorDisabling",
        message: "AWS deletes it once that is deployed".to_owned(),
    });
    let conditions = status.conditions.get_or_insert_default();
    for (kind, new) in [("Ready", Some(ready)), ("AcceleratorDisabling", disabling.as_ref())] {
        let Some(new) = new else { continue };
        let old =
            conditions.extract_if(.., |one| one.type_ == kind).last().filter(|old| old.status == new.status);
        conditions.push(Condition {
            type_: kind.to_owned(),
            status: new.status.to_owned(),
            reason: new.reason.to_owned(),
            message: new.message.clone(),
            observed_generation: generation,
            last_transition_time: old
                .map_or_else(|| Time(jiff::Timestamp::now()), |old| old.last_transition_time),
        });
    }
    status
}
