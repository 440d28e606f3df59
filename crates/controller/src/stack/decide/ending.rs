//! Decides what happens to a stack when its last owners leave: it is retained, protected or deleted.

use albatross_aws::Inventory;
use albatross_model::{DELETION_PROTECTION, Model, Observed, StackId, tags};
use albatross_plan::preserve;
use albatross_translate::{DeletionPolicy, Objects};

use super::desired::with_details;
use super::partition::Partition;
use crate::deploy::Options;
use crate::front_end::{Desired, Owner};
use crate::stack::PassError;

#[derive(Debug)]
pub(crate) enum Ending<'a> {
    /// The load balancer stays, tagged as retained, and the owners lose their finalizers.
    Retain,
    /// These owners ask for deletion protection, so the load balancer stays and all owners keep their finalizers.
    Protected(Vec<&'a Owner>),
    /// It is protected, and the group goes on without it. It loses its listeners, and waits for newcomers.
    Emptied,
    Delete {
        /// An owner asks for protection to be off, so it is turned off in AWS first.
        lifts_protection: bool,
    },
}

pub(crate) fn ending<'a>(
    leaving: &'a [Owner],
    stack: &StackId,
    live: &Observed,
    objects: &dyn Objects,
) -> Ending<'a> {
    if live.load_balancers.is_empty() {
        return Ending::Delete { lifts_protection: false };
    }
    let group_goes_on = objects.roster(stack).is_some_and(|roster| roster.is_one_of_several);
    let attributes = live.load_balancers.iter().filter_map(|one| one.attributes.as_ref());
    let is_protected = attributes.filter_map(|all| all.get(DELETION_PROTECTION)).any(|value| value == "true");
    match asked_for(leaving, stack) {
        Ending::Protected(_) if group_goes_on => Ending::Emptied,
        Ending::Delete { lifts_protection: false } if group_goes_on && is_protected => Ending::Emptied,
        asked => asked,
    }
}

/// The ending that the leaving owners ask for. Only those that [steer](Owner::steers) count. If none does,
/// the others can still keep the load balancer, but cannot lift deletion protection on a shared one.
fn asked_for<'a>(leaving: &'a [Owner], stack: &StackId) -> Ending<'a> {
    let is_steered = leaving.iter().any(Owner::steers);
    let heard = || leaving.iter().filter(move |owner| owner.steers() || !is_steered);
    if heard().any(|owner| owner.controls.deletion_policy == DeletionPolicy::Retain) {
        return Ending::Retain;
    }
    let protectors: Vec<_> = heard().filter(|owner| owner.deletion_protection() == Some(true)).collect();
    if !protectors.is_empty() {
        return Ending::Protected(protectors);
    }
    let is_asked = heard().any(|owner| owner.deletion_protection() == Some(false));
    Ending::Delete { lifts_protection: is_asked && (is_steered || !stack.is_shared()) }
}

/// Whether the staying owners must not change the live resources. That is so if they are all new and none can
/// be built, and either no owner is leaving or the leaving owners want the load balancer kept.
pub(crate) fn must_leave_alone(
    desired: &Desired,
    partition: &Partition,
    stack: &StackId,
    live: &Observed,
) -> bool {
    let is_to_be_kept = || !matches!(asked_for(&partition.leaving, stack), Ending::Delete { .. });
    desired.current.is_empty()
        && !live.is_empty()
        && partition.has_only_newcomers(stack)
        && (partition.leaving.is_empty() || is_to_be_kept())
}

/// Whether the stack should be torn down, because the build has shown that the leaving owners are its last.
pub(crate) fn should_tear_down(
    desired: &Desired,
    partition: &Partition,
    stack: &StackId,
    live: &Observed,
) -> bool {
    let is_deserted = partition.staying.is_empty() && desired.current.is_empty() && desired.model.is_none();
    !partition.leaving.is_empty() && (is_deserted || must_leave_alone(desired, partition, stack, live))
}

impl Ending<'_> {
    /// The model and the options that carry out this ending. Returns `None` if nothing is to be deployed.
    pub async fn model(
        &self,
        inventory: &Inventory,
        stack: &StackId,
        live: &Observed,
    ) -> Result<Option<(Model, Options)>, PassError> {
        Ok(match self {
            Self::Retain => {
                let model = preserve::model_of(stack, &with_details(inventory, stack, live).await?);
                Some((retained(model), Options::for_live_model()))
            }
            Self::Protected(_) => None,
            Self::Emptied => {
                let Model { security_groups, load_balancers, .. } = preserve::model_of(stack, live);
                let model = Model { security_groups, load_balancers, ..Model::empty(stack.clone()) };
                Some((model, Options::for_live_model()))
            }
            &Self::Delete { lifts_protection } => {
                Some((Model::empty(stack.clone()), Options { lifts_protection, ..Options::deleting() }))
            }
        })
    }
}

/// Tags the resources as retained, so that they never count as orphans. The bindings stay, so the targets do too.
fn retained(mut model: Model) -> Model {
    let all_tags = (model.load_balancers.values_mut().map(|one| &mut one.tags))
        .chain(model.target_groups.values_mut().map(|one| &mut one.tags))
        .chain(model.security_groups.values_mut().map(|one| &mut one.tags));
    all_tags.for_each(|all| drop(all.insert(tags::RETAINED.to_owned(), "true".to_owned())));
    model
}

#[cfg(test)]
mod tests {
    use albatross_model::observed::LiveLoadBalancer;
    use albatross_model::{LoadBalancer, LoadBalancerType, ObjectName, Scheme, Tags};

    use super::super::fixtures::{group, owners};
    use super::*;

    fn with_an_alb() -> Observed {
        let spec = LoadBalancer::new("alb".to_owned(), LoadBalancerType::Application, Scheme::Internal);
        let live = LiveLoadBalancer::new("arn".to_owned(), "old".to_owned(), spec, Tags::new());
        Observed { load_balancers: vec![live], ..Observed::default() }
    }

    fn in_words(ending: &Ending) -> String {
        match ending {
            Ending::Retain => "retain".to_owned(),
            Ending::Emptied => "empty".to_owned(),
            Ending::Protected(by) => format!("protected by {}", by.len()),
            Ending::Delete { lifts_protection: false } => "delete".to_owned(),
            Ending::Delete { lifts_protection: true } => "unprotect and delete".to_owned(),
        }
    }

    #[test]
    fn keeping_beats_deleting_and_only_those_that_steer_are_heard() {
        let objects = &albatross_translate::Snapshot::default();
        let lone = StackId::Ingress(ObjectName::new("shop", "owner-0"));
        for (described, stack, wanted) in [
            ("deleting", group(), "delete"),
            ("deleting retains", group(), "retain"),
            ("deleting, deleting retains", group(), "retain"),
            ("deleting protects, deleting retains", group(), "retain"),
            ("deleting protects", group(), "protected by 1"),
            ("deleting protects, deleting protects, deleting", group(), "protected by 2"),
            ("deleting unprotects, deleting protects", group(), "protected by 1"),
            ("deleting unprotects", group(), "unprotect and delete"),
            // The class overrides the annotation.
            ("deleting unprotects class-protects", group(), "protected by 1"),
            ("deleting protects class-unprotects", group(), "unprotect and delete"),
            // If some owner steers the stack, the annotations of an unapplied or kept-out one are ignored.
            ("deleting, deleting unapplied retains", group(), "delete"),
            ("deleting, deleting kept-out protects", group(), "delete"),
            ("deleting, deleting unapplied unprotects", group(), "delete"),
            // If none steers, such an owner can keep the load balancer, but cannot unprotect a shared one.
            ("deleting unapplied retains", group(), "retain"),
            ("deleting kept-out protects", group(), "protected by 1"),
            ("deleting unapplied unprotects", group(), "delete"),
            ("deleting unapplied unprotects", lone, "unprotect and delete"),
        ] {
            let leaving = owners(described, &stack);
            assert_eq!(
                in_words(&ending(&leaving, &stack, &with_an_alb(), objects)),
                wanted,
                "{described} in {stack}"
            );
            assert_eq!(
                in_words(&ending(&leaving, &stack, &Observed::default(), objects)),
                "delete",
                "{described}, with no ALB"
            );
        }
    }

    #[test]
    fn a_newcomer_that_cannot_be_built_neither_takes_over_nor_ends_what_is_to_be_kept() {
        for (staying, leaving, is_built, wanted) in [
            ("member new", "", false, (true, false)),
            ("member new", "deleting retains", false, (true, true)),
            ("member new", "deleting protects", false, (true, true)),
            ("member new", "deleting", false, (false, false)),
            ("member new", "deleting retains", true, (false, false)),
            ("member", "deleting retains", false, (false, false)),
            ("", "deleting", false, (false, true)),
        ] {
            let (stack, live) = (group(), with_an_alb());
            let partition = Partition {
                staying: owners(staying, &stack),
                leaving: owners(leaving, &stack),
                ..Partition::default()
            };
            let built = partition.staying.iter().filter(|_| is_built).map(|owner| (owner.id.clone(), None));
            let desired = Desired { current: built.collect(), ..Desired::default() };
            let found = (
                must_leave_alone(&desired, &partition, &stack, &live),
                should_tear_down(&desired, &partition, &stack, &live),
            );
            assert_eq!(found, wanted, "{staying} beside {leaving}");
        }
    }
}
