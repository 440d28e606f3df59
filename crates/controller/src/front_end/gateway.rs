//! The front ends for Gateways: one for those with an ALB, and one for those with an NLB. A Gateway's ListenerSets
//! and routes are dependent members of its stack.

use std::collections::BTreeSet;
use std::sync::Arc;

use albatross_api::gateway::{GatewayKind, GatewayObject};
use albatross_model::facts::Needs;
use albatross_model::{Facts, LoadBalancerType, Model, ObjectName, Observed, Settings, StackId};
use albatross_plan::preserve;
use albatross_translate::gateway::{
    self, Claim, DRY_RUN, DRY_RUN_PLAN, GatewayBuild, Outcome, Request, references, status,
};
use albatross_translate::{Fault, Listing, ObjectKind, ObjectRef, Problem};
use jiff::Timestamp;
use serde_json::Value;

use super::{
    Annotation, Contribution, Desired, FrontEnd, Input, Member, Names, Object, Owner, Owners, Progress, Role,
    View,
};
use crate::{recency, writes};

pub(super) static ALB: Gateways = Gateways(LoadBalancerType::Application);
pub(super) static NLB: Gateways = Gateways(LoadBalancerType::Network);

pub(super) struct Gateways(LoadBalancerType);

impl FrontEnd for Gateways {
    fn names(&self) -> Names {
        let (controller, record_separator) = match self.0 {
            LoadBalancerType::Application => ("gateway.k8s.aws/alb", "/alb-gateway/"),
            LoadBalancerType::Network => ("gateway.k8s.aws/nlb", "/nlb-gateway/"),
        };
        let reason = "FailedBuildModel";
        Names {
            controller,
            outsider_reason: reason,
            undecidable_reason: reason,
            record_kind: "gateway",
            record_separator,
        }
    }

    fn workers(&self, settings: &Settings) -> usize {
        match self.0 {
            LoadBalancerType::Application => settings.alb_gateway_workers,
            LoadBalancerType::Network => settings.nlb_gateway_workers,
        }
    }

    fn stacks(&self, view: View) -> Vec<(StackId, Option<Timestamp>)> {
        let dated = |one: &GatewayObject| {
            let stack = StackId::Gateway(self.0, ObjectName::of(&one.metadata));
            let dependents = || match gateway::claim(one, view.objects, view.settings) {
                Claim::Ours(controller, _) => {
                    references::dependents(one, controller, view.objects, view.settings)
                }
                _ => Vec::new(),
            };
            stacks_of(one, view).contains(&stack).then(|| {
                let edits = dependents().into_iter().map(|it| recency::edited_at(&it.metadata));
                (stack, edits.fold(recency::edited_at(&one.metadata), Option::max))
            })
        };
        view.objects.gateway_objects(GatewayKind::Gateway, None).iter().filter_map(|one| dated(one)).collect()
    }

    fn owners(&self, stack: &StackId, view: View) -> Owners {
        let mut owners = Owners::default();
        // Asked first, since the list may arrive between the two.
        let are_pending = may_be_unlisted(view);
        let Some(found) = self.gateway_of(stack, view) else { return Owners { are_pending, ..owners } };
        let object = Object::Gateway(found.clone());
        let is_new = !object.holds(stack);
        let (role, controller) = match gateway::claim(&found, view.objects, view.settings) {
            Claim::Pending => return Owners { are_pending: true, ..owners },
            Claim::Ours(controller, layer) if layer == self.0 => {
                (Role::Member { order: -2 }, Some(controller))
            }
            Claim::Ours(..) | Claim::NotOurs => (Role::Moved { to: None }, None),
            Claim::Unreadable(layer, problem) if is_new && layer == self.0 => {
                return Owners { outsider: Some((object, problem)), ..Owners::default() };
            }
            Claim::Classless(problem) | Claim::Unreadable(_, problem) => (Role::Undecidable(problem), None),
        };
        // Its ALB and its NLB would have the same name, so the old one has to go first.
        if is_new && controller.is_some() && StackId::held_by(&found.metadata).next().is_some() {
            owners.outsider = Some((object.clone(), needs_other_type(&object)));
            return owners;
        }
        owners.add(stack, object, role, None);
        owners.all.iter_mut().for_each(|owner| {
            owner.configured_protection = gateway::deletion_protection(&found, view.objects)
        });
        let dependents = controller
            .filter(|_| !found.is_deleting())
            .map(|it| references::dependents(&found, it, view.objects, view.settings));
        for dependent in dependents.into_iter().flatten() {
            let order = if dependent.kind == GatewayKind::ListenerSet { -1 } else { 0 };
            owners.add(stack, Object::Gateway(dependent), Role::Member { order }, None);
        }
        owners
    }

    fn may_have_owner(&self, stack: &StackId, view: View) -> bool {
        let is_known =
            self.is_enabled(view.settings) && view.objects.listing(GatewayKind::Gateway) == Listing::Listed;
        !is_known || self.gateway_of(stack, view).is_some()
    }

    fn served_by(&self, stack: &StackId, _: Option<&str>, _: &str) -> Option<ObjectRef> {
        Some(ObjectRef { kind: ObjectKind::Gateway(GatewayKind::Gateway), name: stack.sole_owner()?.clone() })
    }

    fn build(&self, input: &Input, facts: &Facts) -> Result<Desired, Needs> {
        let Some(Member { owner, .. }) = input.members.first() else { return Ok(Desired::default()) };
        if !owner.is_member() {
            return Ok(left_alone(owner, input.view));
        }
        let built = self
            .with_request(input, |request| gateway::build_gateway(request, facts))
            .transpose()?
            .unwrap_or_default();
        let is_dry_run = object_of(owner).is_some_and(|one| one.annotation(DRY_RUN) == Some("true"))
            && !owner.object.holds(input.stack);
        Ok(if is_dry_run { dry_run(owner, built) } else { desired(owner, built) })
    }

    fn status(&self, _: &Owner, _: &Model, _: &Observed) -> Option<Value> {
        None
    }

    fn has_conditions(&self) -> bool {
        true
    }

    fn conditions(
        &self,
        Progress { view, desired, members, load_balancer }: &Progress,
    ) -> Vec<(Object, Value)> {
        let (Some(findings), now) = (&desired.findings, &writes::now()) else { return Vec::new() };
        let of_members = members.iter().filter_map(|(owner, state, problems)| {
            let progress = status::Progress {
                findings,
                state: state.clone(),
                problems,
                load_balancer: *load_balancer,
                now,
            };
            Some((owner.object.clone(), status::of(object_of(owner)?, &progress)?))
        });
        let of_configurations = status::secrets_checked(findings).filter_map(|(name, fault)| {
            let configuration = view.objects.gateway_object(GatewayKind::ListenerRuleConfiguration, name)?;
            status::of_rule_configuration(&configuration, fault)
                .map(|fields| (Object::Gateway(configuration), fields))
        });
        of_members.chain(of_configurations).collect()
    }

    fn log_deployed(&self, stack: &StackId) {
        tracing::info!(gateway = %stack, "successfully deployed model");
    }

    fn keeps_last_good(&self) -> bool {
        true
    }

    fn outdated_dependents<'a>(&self, input: &Input<'a>) -> Vec<&'a Owner> {
        let live = preserve::model_of(input.stack, input.live);
        let is_outdated = |member: &&Member| {
            let recorded = object_of(member.owner).zip(member.last_good.and_then(Contribution::of_gateway));
            recorded.is_some_and(|(object, recorded)| !gateway::is_live(object, recorded, &live))
        };
        input.members.iter().filter(is_outdated).map(|member| member.owner).collect()
    }

    fn recall(&self, input: &Input, facts: &Facts) -> Result<Option<Model>, Needs> {
        self.with_request(input, |request| gateway::recall_gateway(request, facts)).unwrap_or(Ok(None))
    }
}

impl Gateways {
    fn is_enabled(&self, settings: &Settings) -> bool {
        settings.gates.is_on(gateway::gate_of(self.0))
    }

    fn gateway_of(&self, stack: &StackId, view: View) -> Option<Arc<GatewayObject>> {
        view.objects.gateway_object(
            GatewayKind::Gateway,
            stack.sole_owner().filter(|_| self.is_enabled(view.settings))?,
        )
    }

    fn with_request<'a, T>(&self, input: &Input<'a>, build: impl FnOnce(&Request) -> T) -> Option<T> {
        let member = |&Member { owner, last_good, held, has_bad_stand_in, .. }: &Member<'a>| {
            Some(gateway::Member {
                object: object_of(owner)?,
                last_good: last_good.and_then(Contribution::of_gateway),
                held,
                has_bad_stand_in,
            })
        };
        let members: Vec<_> = input.members.iter().filter_map(member).collect();
        let (&gateway, dependents) = members.split_first()?;
        let Input { stack, view: View { objects, settings }, live, .. } = *input;
        let live_model = &|| preserve::model_of(stack, live);
        Some(build(&Request { settings, objects, live, live_model, layer: self.0, gateway, dependents }))
    }
}

/// The stacks to queue for a Gateway: the one that it asks for, and those whose finalizer it holds.
fn stacks_of(object: &GatewayObject, view: View) -> BTreeSet<StackId> {
    let wanted = match gateway::claim(object, view.objects, view.settings) {
        Claim::Ours(_, layer) | Claim::Unreadable(layer, _) => {
            Some(StackId::Gateway(layer, ObjectName::of(&object.metadata)))
        }
        Claim::NotOurs | Claim::Classless(_) | Claim::Pending => None,
    };
    let is_served = |stack: &StackId| match stack {
        StackId::Gateway(layer, _) => Gateways(*layer).is_enabled(view.settings),
        StackId::Group(_)
        | StackId::Overflow(..)
        | StackId::Ingress(_)
        | StackId::Existing(_)
        | StackId::Service(_) => false,
    };
    StackId::held_by(&object.metadata).filter(is_served).chain(wanted).collect()
}

/// Whether there may be Gateways that the watch does not show.
fn may_be_unlisted(view: View) -> bool {
    matches!(view.objects.listing(GatewayKind::Gateway), Listing::Pending | Listing::Forbidden)
}

/// Whether a list is still missing that tells which Gateways are ours.
pub(crate) fn is_any_pending(view: View) -> bool {
    let View { objects, settings } = view;
    let is_pending =
        |one: &Arc<GatewayObject>| matches!(gateway::claim(one, objects, settings), Claim::Pending);
    may_be_unlisted(view) || objects.gateway_objects(GatewayKind::Gateway, None).iter().any(is_pending)
}

/// The stacks of the Gateways with these names, or of all Gateways.
pub(crate) fn stacks_named(names: Option<BTreeSet<ObjectName>>, view: View) -> BTreeSet<StackId> {
    let gateways = match names {
        Some(names) => {
            names.iter().filter_map(|name| view.objects.gateway_object(GatewayKind::Gateway, name)).collect()
        }
        None => view.objects.gateway_objects(GatewayKind::Gateway, None),
    };
    gateways.iter().flat_map(|one| stacks_of(one, view)).collect()
}

/// The stacks that one version of an object concerns.
pub(crate) fn stacks_concerned(object: &GatewayObject, view: View) -> BTreeSet<StackId> {
    let mut stacks = stacks_named(references::gateways_concerned(object, view.objects), view);
    stacks.extend(object.gateway().map(|_| stacks_of(object, view)).unwrap_or_default());
    stacks
}

pub(crate) fn stacks_used_in(namespace: &str, view: View) -> BTreeSet<StackId> {
    stacks_named(Some(references::gateways_used_in(namespace, view.objects)), view)
}

pub(crate) fn stacks_forwarding_to(service: &ObjectName, view: View) -> BTreeSet<StackId> {
    stacks_named(Some(references::gateways_forwarding_to("Service", service, view.objects)), view)
}

fn object_of(owner: &Owner) -> Option<&GatewayObject> {
    if let Object::Gateway(object) = &owner.object { Some(object) } else { None }
}

/// Why a Gateway that is ours cannot have this stack while it has one of the other type.
fn needs_other_type(gateway: &Object) -> Problem {
    gateway.object_ref().at("spec").refusal(Fault::new(
        "it needs another type of load balancer than the one that it has, which must be deleted first",
        "undo the change, or annotate the Gateway with albatross/allow-replacement: \"true\"",
    ))
}

/// What is live stays. The Gateway's status says why, unless that is another controller's to write now.
fn left_alone(owner: &Owner, view: View) -> Desired {
    let problem =
        match (&owner.role, object_of(owner).map(|one| gateway::claim(one, view.objects, view.settings))) {
            (Role::Undecidable(problem), _) => problem.clone(),
            (_, Some(Claim::Ours(..))) => needs_other_type(&owner.object),
            _ => return Desired::default(),
        };
    Desired {
        problems: [(owner.id.clone(), vec![problem])].into(),
        findings: Some(Default::default()),
        is_undecidable: matches!(owner.role, Role::Undecidable(_)),
        ..Desired::default()
    }
}

fn desired(owner: &Owner, built: GatewayBuild) -> Desired {
    let mut desired = Desired {
        uses_backend_group: built.uses_backend_security_group,
        problems: built.problems,
        origins: built.origins,
        stand_ins: built.stand_ins,
        preserving: built.is_preserving,
        findings: Some(built.findings),
        annotations_before: vec![(owner.id.clone(), DRY_RUN_PLAN, None)],
        ..Desired::default()
    };
    if let Some(notes) = built.model.as_ref().map(gateway::add_on_notes) {
        let set = |keys: Vec<_>, value: bool| -> Vec<Annotation> {
            keys.into_iter().map(|key| (owner.id.clone(), key, Some(value.to_string()))).collect()
        };
        desired.annotations_before.extend(set(notes.added, true));
        desired.annotations_after = set(notes.removed, false);
    }
    for (id, outcome) in built.outcomes {
        match outcome {
            Outcome::Current(contribution) => {
                _ = desired.current.insert(id, Some(Contribution::Gateway(contribution)))
            }
            Outcome::Earlier => {}
            Outcome::Absent => _ = desired.left_out.insert(id),
            Outcome::Idle => {
                desired.idle.insert(id.clone());
                desired.left_out.insert(id);
            }
        }
    }
    Desired { model: built.model, ..desired }
}

/// The model goes into an annotation, and nothing else is written.
fn dry_run(owner: &Owner, built: GatewayBuild) -> Desired {
    let plan = built.model.and_then(|model| serde_json::to_string(&model).ok());
    Desired {
        idle: built.outcomes.into_keys().collect(),
        problems: built.problems,
        annotations_before: vec![(owner.id.clone(), DRY_RUN_PLAN, plan)],
        ..Desired::default()
    }
}
