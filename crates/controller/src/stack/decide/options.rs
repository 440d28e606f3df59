//! Derives the options of a deploy from the stack's owners and its record. No I/O.

use std::collections::BTreeSet;

use albatross_model::{Model, ResourceKey, ResourceKind};

use super::partition::Partition;
use crate::deploy::{Options, Outcome};
use crate::front_end::{Desired, Owner};
use crate::stack::record::Record;

/// Whether we know every attribute that is asked of a resource. An unrecorded member may ask for any attribute
/// of the resources that the members share.
fn is_accounted_for(desired: &Desired, resource: &ResourceKey) -> bool {
    !desired.preserving
        || (resource.kind == ResourceKind::TargetGroup && desired.origins.contains_key(resource))
}

pub(crate) fn is_web_acl(resource: &ResourceKey) -> bool {
    matches!(resource.kind, ResourceKind::WebAcl | ResourceKind::ClassicWebAcl)
}

/// Whether each web ACL in the model comes from a member version that was already applied in full.
fn trusts_web_acls(desired: &Desired, partition: &Partition, record: &Record) -> bool {
    let is_as_applied = |owner: &Owner| {
        let last_good = record.last_good(owner.uid());
        last_good.is_some() && desired.contribution(&owner.id).is_none_or(|used| Some(used) == last_good)
    };
    let mut web_acls = desired.origins.keys().filter(|resource| is_web_acl(resource));
    web_acls.all(|one| desired.concerned(Some(one), &partition.staying).into_iter().any(is_as_applied))
}

/// The load balancers and target groups whose owner can be refused without holding up another member.
fn refusable(desired: &Desired, partition: &Partition, record: &Record) -> BTreeSet<ResourceKey> {
    let Some(model) = desired.model.as_ref().filter(|_| partition.leaving.is_empty()) else {
        return BTreeSet::new();
    };
    let has_changed = |owner: &&Owner| {
        desired.contribution(&owner.id).is_some_and(|used| Some(used) != record.last_good(owner.uid()))
    };
    let changed: BTreeSet<_> = partition.staying.iter().filter(has_changed).map(|owner| &owner.id).collect();
    let is_refusable = |resource: &ResourceKey| {
        partition.staying.len() == 1
            || desired
                .origins
                .get(resource)
                .is_some_and(|names| names.iter().any(|name| changed.contains(name)))
    };
    let load_balancers =
        model.load_balancers.keys().map(|id| ResourceKey::new(ResourceKind::LoadBalancer, id));
    let target_groups = model.target_groups.keys().map(|id| ResourceKey::new(ResourceKind::TargetGroup, id));
    load_balancers.chain(target_groups).filter(is_refusable).collect()
}

/// Whether a member gives up rules that the record has, which a deploy may rewrite for another member.
pub(crate) fn may_pass_rules_on(desired: &Desired, partition: &Partition, record: &Record) -> bool {
    let is_edited = |owner: &Owner| {
        desired
            .contribution(&owner.id)
            .zip(record.last_good(owner.uid()))
            .is_some_and(|(used, good)| used != good)
    };
    partition.owners().count() > 1
        && (!partition.leaving.is_empty() || partition.staying.iter().any(is_edited))
}

/// The options for deploying `desired`.
pub(crate) fn of(desired: &Desired, partition: &Partition, record: &Record) -> Options {
    let applied = match desired.preserving {
        true => record.attributes().only(desired.origins.keys().filter(|one| is_accounted_for(desired, one))),
        false => record.attributes().clone(),
    };
    let consents = |resource: &&ResourceKey| {
        desired.concerned(Some(resource), &partition.staying).iter().all(|owner| match resource.kind {
            ResourceKind::LoadBalancer => owner.consents_for_others(),
            _ => owner.controls.allow_replacement,
        })
    };
    let is_any = partition.staying.iter().any(|owner| owner.controls.allow_replacement);
    Options {
        doubts_rule_tags: false,
        consent: partition.consent.is_given,
        consenting: desired.origins.keys().filter(|_| is_any).filter(consents).cloned().collect(),
        unconsenting: partition.consent.missing.clone(),
        trusts_web_acls: trusts_web_acls(desired, partition, record),
        lifts_protection: false,
        keep_unknown_tags: desired.preserving,
        applied,
        refusable: refusable(desired, partition, record),
    }
}

/// Removes from the record the attributes that have been reset, and those of resources that were deleted.
pub(crate) fn settle_attributes(model: &Model, desired: &Desired, outcome: &Outcome, record: &mut Record) {
    record.edit_attributes(|applied| {
        applied
            .settle(model, outcome.attributes_in_place.iter().filter(|one| is_accounted_for(desired, one)));
        if outcome.is_done() && outcome.holds.is_empty() && outcome.retry_after.is_none() {
            applied.keep_to(model);
        }
    });
}
