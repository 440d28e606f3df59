//! The front end for Ingresses, which share an ALB in a group, have one alone, or use existing listeners.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use albatross_api::status::HasStatus;
use albatross_model::facts::Needs;
use albatross_model::{
    AlbChoice, FRONTEND_NLB_ID, Facts, LOAD_BALANCER_ID, Model, ObjectName, Observed, Settings, StackId,
};
use albatross_translate::ingress::sharing::{ClassControls, Sharing};
use albatross_translate::ingress::{
    self, Class, DRY_RUN_PLAN, ExistingListeners, GROUP_NAME_ANNOTATION, GROUP_ORDER_ANNOTATION, GroupBuild,
    Outcome,
};
use albatross_translate::{Address, Field, ObjectKind, ObjectRef, Problem};
use jiff::Timestamp;
use k8s_openapi::api::networking::v1::Ingress;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::address::serving;
use super::object::read_by_a_pass;
use super::state::was_spoilt;
use super::{Contribution, Desired, FrontEnd, Input, Member, Names, Object, Owner, Owners, Role, View};
use crate::recency;

/// Upstream's event reason for any problem with an Ingress's class or group.
const BAD_GROUP: &str = "FailedLoadGroupID";

pub(super) struct Ingresses;

impl FrontEnd for Ingresses {
    fn names(&self) -> Names {
        Names {
            controller: "ingress",
            outsider_reason: BAD_GROUP,
            undecidable_reason: BAD_GROUP,
            record_kind: "last-good",
            record_separator: "/",
        }
    }

    fn workers(&self, settings: &Settings) -> usize {
        settings.ingress_workers
    }

    fn stacks(&self, view: View) -> Vec<(StackId, Option<Timestamp>)> {
        let dated = |one: &Ingress| {
            let edited_at = recency::unapplied_since(one);
            stacks_of(one, view).into_iter().map(move |stack| (stack, edited_at))
        };
        view.objects.ingresses().iter().flat_map(|one| dated(one)).collect()
    }

    fn owners(&self, stack: &StackId, view: View) -> Owners {
        let roster = view.objects.roster(stack);
        let candidates = match (stack.sole_owner(), &roster) {
            (Some(name), _) => Vec::from_iter(view.objects.ingress(name)),
            (None, Some(roster)) => roster.seats.values().map(|seat| seat.ingress.clone()).collect(),
            (None, None) => stack
                .group()
                .map_or_else(|| view.objects.ingresses(), |(name, _)| view.objects.ingresses_around(name)),
        };
        let mut owners = Owners::default();
        for candidate in candidates {
            let mut class = ingress::classify(&candidate, view.objects, view.settings);
            if let Class::Ours(ours) = &mut class {
                let seat = roster
                    .as_ref()
                    .and_then(|roster| roster.seats.get(&ObjectName::of(&candidate.metadata))?.alb);
                ours.stack = match (stack.group().filter(|_| ours.stack.is_in_group_of(stack)), seat) {
                    (Some((name, _)), Some(number)) => StackId::of_group(name, number),
                    _ => alb_of(&candidate, &ours.stack, view),
                };
            }
            let object = Object::Ingress(candidate.clone());
            let is_new = || !stack.is_shared() && StackId::held_by(object.meta()).next().is_none();
            let (role, params) = match class {
                Class::Ours(ours) if ours.stack == *stack => {
                    (Role::Member { order: ours.order }, ours.params)
                }
                Class::Ours(ours) => (Role::Moved { to: Some(ours.stack) }, None),
                Class::NotOurs | Class::Undecidable(_)
                    if is_new()
                        && candidate.has_stale_status()
                        && !may_only_be_ours(&candidate, &class, view) =>
                {
                    owners.former = Some(object);
                    continue;
                }
                Class::NotOurs if is_new() => {
                    let problem = ingress::passed_over(&candidate, view.objects, view.settings);
                    owners.outsider = problem.map(|problem| (object.clone(), problem));
                    (Role::Moved { to: None }, None)
                }
                Class::NotOurs => (Role::Moved { to: None }, None),
                Class::Undecidable(ref problem) if is_new() => {
                    owners.is_outsider_ours = may_only_be_ours(&candidate, &class, view);
                    owners.outsider = Some((object, problem.clone()));
                    continue;
                }
                Class::Undecidable(problem) => (Role::Undecidable(problem), None),
            };
            owners.add(stack, object, role, params);
        }
        let ingresses = owners.all.iter().filter_map(ingress_of);
        let reserved_by = stack
            .group()
            .map(|_| Sharing::of(stack, view.objects, ingresses).reserved_by)
            .unwrap_or_default();
        for owner in &mut owners.all {
            let of_class =
                ingress_of(owner).map(|one| ClassControls::of(one, view.objects)).unwrap_or_default();
            owner.add_class_controls(of_class, stack, &reserved_by);
        }
        owners
    }

    fn may_have_owner(&self, stack: &StackId, view: View) -> bool {
        if let Some(name) = stack.sole_owner() {
            return view.objects.ingress(name).is_some();
        }
        if let StackId::Overflow(name, _) = stack {
            // A member that has lost its finalizer may be on any of the group's ALBs.
            let may_be_on_it = |one: &Arc<Ingress>| {
                let held: Vec<_> =
                    StackId::held_by(&one.metadata).filter(|held| held.is_in_group_of(stack)).collect();
                let asks = || match ingress::classify(one, view.objects, view.settings) {
                    Class::Ours(ours) => ours.stack.is_in_group_of(stack),
                    _ => one.annotations().get(GROUP_NAME_ANNOTATION) == Some(name),
                };
                held.contains(stack) || held.is_empty() && asks()
            };
            return view.objects.ingresses().iter().any(may_be_on_it);
        }
        // An Ingress of another controller's class can name a group too.
        let names_it = |one: &Ingress| {
            one.annotations()
                .get(GROUP_NAME_ANNOTATION)
                .is_some_and(|group| *stack == StackId::Group(group.clone()))
        };
        !self.owners(stack, view).all.is_empty() || view.objects.ingresses().iter().any(|one| names_it(one))
    }

    fn served_by(&self, stack: &StackId, target_group_id: Option<&str>, service: &str) -> Option<ObjectRef> {
        if let Some(name) = stack.sole_owner() {
            return Some(id_of(name.clone()));
        }
        let (namespace, rest) = target_group_id?.split_once('/')?;
        let (name, _) = rest.rsplit_once(&format!("-{service}:"))?;
        Some(id_of(ObjectName::new(namespace, name)))
    }

    fn build(&self, input: &Input, facts: &Facts) -> Result<Desired, Needs> {
        let Input { stack, view, live, .. } = *input;
        ingress::build_group(view.settings, stack, &members(input), view.objects, facts, live).map(desired)
    }

    fn status(&self, member: &Owner, model: &Model, live: &Observed) -> Option<Value> {
        let alb = serving(model, live, LOAD_BALANCER_ID)?;
        let ports = model.listeners_of(LOAD_BALANCER_ID).into_iter().map(|(_, one)| i32::from(one.port));
        let nlb = serving(model, live, FRONTEND_NLB_ID).map(|nlb| (nlb, BTreeSet::new()));
        let hides_alb = member.controls.address == Address::FrontendNlb
            && model.load_balancers.contains_key(FRONTEND_NLB_ID);
        if hides_alb && nlb.as_ref().is_none_or(|(nlb, _)| !nlb.is_active() && member.object.has_address()) {
            return None;
        }
        let wanted = (!hides_alb).then(|| (alb, ports.collect())).into_iter().chain(nlb);
        let wanted: Vec<_> = wanted.map(|(live, ports)| (live.dns_name.to_lowercase(), ports)).collect();
        (shown(ingress_of(member)?) != wanted).then(|| wanted.iter().map(entry).collect())
    }

    fn log_deployed(&self, stack: &StackId) {
        tracing::info!(ingressGroup = %stack, "successfully deployed model");
    }

    fn keeps_last_good(&self) -> bool {
        true
    }

    fn recall(&self, input: &Input, facts: &Facts) -> Result<Option<Model>, Needs> {
        let Input { stack, view, live, .. } = *input;
        ingress::recall_group(view.settings, stack, &members(input), view.objects, facts, live)
    }

    fn target_group_prefix(&self, member: &ObjectName) -> Option<String> {
        Some(format!("{member}-"))
    }

    fn kept_out(&self, input: &Input) -> BTreeMap<ObjectRef, Problem> {
        let members = members(input);
        let refusals = ingress::kept_out(input.view.settings, input.stack, input.view.objects, &members);
        let ids = members.iter().map(|member| id_of(ObjectName::of(&member.ingress.metadata)));
        ids.zip(refusals).filter_map(|(id, refusal)| Some((id, refusal?))).collect()
    }

    fn existing_alb(&self, stack: &StackId, view: View) -> Option<AlbChoice> {
        ExistingListeners::of(stack, view.objects).map(|existing| existing.choice)
    }

    fn refusal_reason(&self, refusal: &Problem) -> Option<&'static str> {
        (refusal.field == Field::Annotation(GROUP_ORDER_ANNOTATION.to_owned())).then_some(BAD_GROUP)
    }

    fn model_annotation(&self) -> Option<String> {
        Some(DRY_RUN_PLAN.as_str().to_owned())
    }
}

/// The stacks to queue for an Ingress: the one that it asks for, and those whose finalizer it holds. An
/// Ingress that cannot be classified, or is passed over, gets the stack of its own name, whose pass says so.
pub(crate) fn stacks_of(object: &Ingress, view: View) -> BTreeSet<StackId> {
    let wanted = match ingress::classify(object, view.objects, view.settings) {
        Class::Ours(membership) => Some(alb_of(object, &membership.stack, view)),
        Class::Undecidable(_) => Some(StackId::Ingress(ObjectName::of(&object.metadata))),
        Class::NotOurs => {
            let needs_word = object.has_stale_status()
                || ingress::passed_over(object, view.objects, view.settings).is_some();
            needs_word.then(|| StackId::Ingress(ObjectName::of(&object.metadata)))
        }
    };
    let held = StackId::held_by(&object.metadata).filter(|stack| match stack {
        StackId::Group(_) | StackId::Overflow(..) | StackId::Ingress(_) | StackId::Existing(_) => true,
        StackId::Service(_) | StackId::Gateway(..) => false,
    });
    held.chain(wanted).collect()
}

/// The stack of an Ingress that asks for `asked`, which for a group is the ALB that it is placed on. The first ALB's
/// pass places one that has none yet.
fn alb_of(object: &Ingress, asked: &StackId, view: View) -> StackId {
    let Some((group, _)) = asked.group() else { return asked.clone() };
    let held = || StackId::held_by(&object.metadata).filter_map(|held| held.number_in(group)).last();
    StackId::of_group(
        group,
        view.objects.placed_on(&ObjectName::of(&object.metadata), group).or_else(held).unwrap_or(1),
    )
}

/// Whether an update needs a pass.
pub(crate) fn has_changed(old: &Ingress, new: &Ingress) -> bool {
    // When the status gets its first address, that is our own write and needs no pass. Any later change to
    // the status may be someone else's, and need undoing.
    let status = old.status.as_ref().and_then(|status| status.load_balancer.as_ref());
    let has_lost_address = old.status != new.status && status.is_some_and(|status| status.ingress.is_some());
    read_by_a_pass(&old.metadata) != read_by_a_pass(&new.metadata)
        || old.spec != new.spec
        || has_lost_address
        || was_spoilt(old, new)
}

/// An Ingress that names a class which does not exist may be any controller's.
fn may_only_be_ours(ingress: &Ingress, class: &Class, view: View) -> bool {
    let named = ingress.spec.as_ref().and_then(|spec| spec.ingress_class_name.as_ref());
    let exists =
        |name| view.objects.ingress_classes().iter().any(|it| it.metadata.name.as_ref() == Some(name));
    matches!(class, Class::Undecidable(_)) && named.is_none_or(exists)
}

pub(crate) fn forwards_to(object: &Ingress, service: &ObjectName) -> bool {
    ingress::references(object).contains(service)
}

fn id_of(name: ObjectName) -> ObjectRef {
    ObjectRef { kind: ObjectKind::Ingress, name }
}

pub(crate) fn ingress_of(owner: &Owner) -> Option<&Ingress> {
    if let Object::Ingress(ingress) = &owner.object { Some(ingress) } else { None }
}

fn members<'a>(input: &Input<'a>) -> Vec<ingress::Member<'a>> {
    let member = |&Member { owner, last_good, may_be_live, held, .. }: &Member<'a>| {
        let params = owner.params.as_deref().filter(|_| owner.is_member());
        Some(ingress::Member {
            ingress: ingress_of(owner)?,
            params,
            last_good: last_good.and_then(Contribution::of_ingress),
            may_be_live,
            held: held.cloned(),
        })
    };
    input.members.iter().filter_map(member).collect()
}

fn desired(built: GroupBuild) -> Desired {
    let with_kinds = |(resource, names): (_, Vec<_>)| (resource, names.into_iter().map(id_of).collect());
    let mut desired = Desired {
        model: built.model,
        uses_backend_group: built.uses_backend_security_group,
        is_waiting: built.is_waiting,
        origins: built.origins.into_iter().map(with_kinds).collect(),
        stated: built.stated,
        absent_siblings: built.absent_siblings,
        certificates: built.certificates,
        kept_rules: built.kept_rules,
        ..Desired::default()
    };
    for (name, member) in built.members {
        let id = id_of(name);
        match member.outcome {
            Outcome::Current(contribution) => {
                _ = desired.current.insert(id.clone(), Some(Contribution::Ingress(contribution)))
            }
            Outcome::LastGood => {}
            Outcome::Absent => _ = desired.left_out.insert(id.clone()),
        }
        desired.crowded.extend(member.lacks_room.then(|| id.clone()));
        desired.disputing.extend(member.disputes.then(|| id.clone()));
        desired.notices.extend((!member.notices.is_empty()).then(|| (id.clone(), member.notices)));
        desired.problems.insert(id, member.problems);
    }
    desired
}

/// The hostnames in the Ingress's status, each with its ports.
fn shown(ingress: &Ingress) -> Vec<(String, BTreeSet<i32>)> {
    let entries = ingress.status.iter().flat_map(|status| &status.load_balancer).flat_map(|all| &all.ingress);
    let ports = |ports: &Option<Vec<k8s_openapi::api::networking::v1::IngressPortStatus>>| {
        ports.iter().flatten().map(|status| status.port).collect()
    };
    entries.flatten().map(|entry| (entry.hostname.clone().unwrap_or_default(), ports(&entry.ports))).collect()
}

fn entry((hostname, ports): &(String, BTreeSet<i32>)) -> Value {
    let ports: Vec<_> = ports.iter().map(|port| json!({"port": port, "protocol": ""})).collect();
    if ports.is_empty() {
        json!({"hostname": hostname})
    } else {
        json!({"hostname": hostname, "ports": ports})
    }
}
