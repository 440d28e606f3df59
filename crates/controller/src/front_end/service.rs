//! The front end for Services of type `LoadBalancer`. Each has an NLB of its own.

use albatross_api::status::HasStatus;
use albatross_model::facts::Needs;
use albatross_model::{Facts, LOAD_BALANCER_ID, Model, ObjectName, Observed, Settings, StackId};
use albatross_translate::service::{self, Claim};
use albatross_translate::{ObjectKind, ObjectRef};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Service;
use serde_json::{Value, json};

use super::address::serving;
use super::object::read_by_a_pass;
use super::state::was_spoilt;
use super::{Desired, FrontEnd, Input, Names, Object, Owner, Owners, Role, View};
use crate::recency;

pub(super) struct Services;

impl FrontEnd for Services {
    fn names(&self) -> Names {
        Names {
            controller: "service",
            outsider_reason: "NotClaimed",
            undecidable_reason: "FailedBuildModel",
            record_kind: "service",
            record_separator: "/service/",
        }
    }

    fn workers(&self, settings: &Settings) -> usize {
        settings.service_workers
    }

    fn stacks(&self, view: View) -> Vec<(StackId, Option<Timestamp>)> {
        let dated = |one: &Service| Some((stack_of(one, view)?, recency::unapplied_since(one)));
        view.objects.services().iter().filter_map(|one| dated(one)).collect()
    }

    fn owners(&self, stack: &StackId, view: View) -> Owners {
        let mut owners = Owners::default();
        let Some(found) = stack.sole_owner().and_then(|name| view.objects.service(name)) else {
            return owners;
        };
        let (claim, object) = (service::claim(&found, view.settings), Object::Service(found));
        match claim {
            Claim::Ours => owners.add(stack, object, Role::Member { order: 0 }, None),
            Claim::Released => owners.add(stack, object, Role::Moved { to: None }, None),
            Claim::Undecidable(problem) => owners.add(stack, object, Role::Undecidable(problem), None),
            Claim::NotOurs(problem) => {
                owners.former =
                    object.with_status().is_some_and(HasStatus::has_stale_status).then(|| object.clone());
                owners.outsider = problem.map(|problem| (object, problem));
            }
        }
        owners
    }

    fn may_have_owner(&self, stack: &StackId, view: View) -> bool {
        stack.sole_owner().is_some_and(|name| view.objects.service(name).is_some())
    }

    fn served_by(&self, stack: &StackId, _: Option<&str>, _: &str) -> Option<ObjectRef> {
        Some(ObjectRef { kind: ObjectKind::Service, name: stack.sole_owner()?.clone() })
    }

    fn build(&self, input: &Input, facts: &Facts) -> Result<Desired, Needs> {
        let Input { view, live, .. } = *input;
        let member = input.members.first().filter(|member| member.held.is_none());
        let Some((owner, object)) = member.and_then(|member| Some((member.owner, service_of(member.owner)?)))
        else {
            return Ok(Desired::default());
        };
        let built = service::build_service(view.settings, object, view.objects, facts, live)?;
        Ok(Desired {
            current: built.model.iter().map(|_| (owner.id.clone(), None)).collect(),
            model: built.model,
            uses_backend_group: built.uses_backend_security_group,
            problems: [(owner.id.clone(), built.problems)].into(),
            ..Desired::default()
        })
    }

    fn status(&self, member: &Owner, model: &Model, live: &Observed) -> Option<Value> {
        let nlb = serving(model, live, LOAD_BALANCER_ID)?;
        service::status(service_of(member)?, &nlb.dns_name).map(|status| json!(status.ingress))
    }

    fn log_deployed(&self, stack: &StackId) {
        tracing::info!(service = %stack, "successfully deployed model");
    }

    fn target_group_prefix(&self, member: &ObjectName) -> Option<String> {
        Some(format!("{member}:"))
    }
}

/// The stack to queue for a Service. Returns `None` if the Service is not ours and needs no event either.
pub(crate) fn stack_of(object: &Service, view: View) -> Option<StackId> {
    let concerns_us =
        service::claim(object, view.settings) != Claim::NotOurs(None) || object.has_stale_status();
    concerns_us.then(|| StackId::Service(ObjectName::of(&object.metadata)))
}

/// Whether an update needs a pass of the Service's own stack.
pub(crate) fn has_changed(old: &Service, new: &Service) -> bool {
    let [before, after] = [old, new].map(|it| it.status.as_ref().map(|status| &status.load_balancer));
    has_changed_as_backend(old, new) || before != after || was_spoilt(old, new)
}

/// Whether an update can change the stacks that forward to the Service.
pub(crate) fn has_changed_as_backend(old: &Service, new: &Service) -> bool {
    read_by_a_pass(&old.metadata) != read_by_a_pass(&new.metadata) || old.spec != new.spec
}

/// Whether its NLB has a weighted forward to another Service.
pub(crate) fn forwards_to(object: &Service, other: &ObjectName) -> bool {
    service::references(object).contains(other)
}

fn service_of(owner: &Owner) -> Option<&Service> {
    if let Object::Service(service) = &owner.object { Some(service) } else { None }
}
