//! The planner: from a stack's model and its observed state to the next changes.
//!
//! It remembers nothing. A change that takes several steps leaves its progress in AWS, in a form that the
//! next plan recognises, so a restart goes on from where the last process stopped. Whatever is old goes
//! only once the observed state shows that nothing uses it.

mod access;
mod add_ons;
mod applied;
mod attribute_defaults;
mod attributes;
mod bindings;
mod draft;
mod existing;
mod listeners;
mod load_balancers;
mod replacement;
mod routing;
mod security_groups;
mod succession;
mod tags;
mod target_groups;
#[cfg(test)]
mod tests;

use albatross_model::observed::Read;
use albatross_model::{Model, Observed, TargetType};

pub use self::applied::AppliedAttributes;
use self::draft::Draft;
pub use self::routing::{Scope, has_same_conditions, is_same_rule, is_warm_up};
use crate::{Plan, Policy};

/// The changes that bring `observed` closer to `model`, as far as the next read or wait.
pub fn plan(model: &Model, observed: &Observed, policy: &Policy) -> Plan {
    if matches!(model.id, albatross_model::StackId::Existing(_)) {
        return existing::plan(model, observed, policy);
    }
    let mut draft = Draft::new(model, observed, policy);
    let security_groups = security_groups::provide(&mut draft);
    let old_target_groups = target_groups::provide(&mut draft);
    let is_admitted = bindings::provide(&mut draft);

    let fates = replacement::decide(&mut draft);
    for serving in &fates.serving {
        load_balancers::provide(&mut draft, serving, is_admitted.then_some(&security_groups.opened));
    }
    add_ons::provide(&mut draft, &fates.serving);
    let alb_targets_removed = target_groups::remove_alb_targets(&mut draft, &fates.doomed);
    let (mut listeners_built, mut is_complete, mut is_settled) = (Vec::new(), true, true);
    for serving in &fates.serving {
        let listeners = listeners::provide(&mut draft, serving, alb_targets_removed.as_deref());
        listeners_built.extend(listeners.built);
        is_complete &= listeners.are_complete;
        is_settled &= listeners.are_settled;
    }
    if let Some(removed) = &alb_targets_removed {
        target_groups::add_alb_targets(&mut draft, removed);
        load_balancers::delete(&mut draft, &fates.doomed, removed);
    }
    access::widen(&mut draft, is_settled);
    draft.note_pending();

    security_groups::retire(&mut draft, security_groups, is_complete.then_some(&listeners_built));
    bindings::retire_strays(&mut draft);
    target_groups::retire(&mut draft, &old_target_groups);
    tags::mend(&mut draft);
    draft.plan
}

/// Forgets the answers that must not come from a cache, unless they are among the `fresh`: the health of
/// targets, and the deletion protection of a load balancer that the model has no use for.
pub fn forget_perishable(model: &Model, observed: &mut Observed, fresh: impl Fn(&Read) -> bool) {
    for group in &mut observed.target_groups {
        if group.spec.target_type != TargetType::Alb && !fresh(&Read::Targets(group.arn.clone())) {
            group.targets = None;
        }
    }
    for arn in replacement::unwanted(model, observed) {
        if !fresh(&Read::LoadBalancerAttributes(arn.clone()))
            && let Some(live) = crate::apply::load_balancer(observed, &arn)
        {
            live.attributes = None;
        }
    }
}
