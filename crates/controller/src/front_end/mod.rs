//! The front ends, one for each kind of object that asks for a load balancer. They hold all the code that
//! differs between those kinds.
//!
//! A front end finds the owners of a stack, builds their model and computes their status. The stack reconciler does the
//! rest, and reaches a front end only through [`FrontEnd`]. Nothing here imports from `stack`.

pub(crate) mod address;
mod contribution;
mod desired;
pub(crate) mod gateway;
pub(crate) mod ingress;
mod object;
mod owner;
pub(crate) mod service;
mod state;

use std::collections::BTreeMap;

use albatross_model::facts::Needs;
use albatross_model::observed::LiveLoadBalancer;
use albatross_model::{AlbChoice, Facts, LoadBalancerType, Model, ObjectName, Observed, Settings, StackId};
pub(crate) use albatross_translate::gateway::status::State;
use albatross_translate::{ObjectRef, Objects, Problem};
use jiff::Timestamp;
use serde_json::Value;

pub(crate) use self::contribution::Contribution;
pub(crate) use self::desired::{Annotation, Desired};
pub(crate) use self::object::Object;
pub(crate) use self::owner::{Owner, Owners, Role};

/// Every front end. Each gets a queue and workers of its own.
pub(crate) static ALL: [&dyn FrontEnd; 4] =
    [&ingress::Ingresses, &service::Services, &gateway::ALB, &gateway::NLB];

pub(crate) fn of(stack: &StackId) -> &'static dyn FrontEnd {
    match stack {
        StackId::Group(_) | StackId::Overflow(..) | StackId::Ingress(_) | StackId::Existing(_) => {
            &ingress::Ingresses
        }
        StackId::Service(_) => &service::Services,
        StackId::Gateway(LoadBalancerType::Application, _) => &gateway::ALB,
        StackId::Gateway(LoadBalancerType::Network, _) => &gateway::NLB,
    }
}

/// The cluster's objects, whether watched or listed once, and the controller's settings.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub objects: &'a dyn Objects,
    pub settings: &'a Settings,
}

/// A front end's names in metrics, events and ConfigMaps. Users and stored data depend on them.
pub(crate) struct Names {
    /// Upstream's name for the controller, in metrics, logs and the source of events.
    pub controller: &'static str,
    /// The event reason for an object that seems meant for us and gets no stack.
    pub outsider_reason: &'static str,
    /// The event reason for an owner whose role is [`Role::Undecidable`].
    pub undecidable_reason: &'static str,
    /// Part of the names of the record's ConfigMaps.
    pub record_kind: &'static str,
    /// Part of the hash in those names. It keeps apart the records of objects of two kinds that have the same name.
    pub record_separator: &'static str,
}

/// What a stack is built from.
pub(crate) struct Input<'a> {
    pub stack: &'a StackId,
    pub view: View<'a>,
    pub live: &'a Observed,
    pub members: Vec<Member<'a>>,
}

/// An owner as the builder gets it, with what the reconciler knows of its earlier versions.
pub(crate) struct Member<'a> {
    pub owner: &'a Owner,
    pub last_good: Option<&'a Contribution>,
    /// Some version of it may be in AWS.
    pub may_be_live: bool,
    /// If set, its current version must not be used, for this reason.
    pub held: Option<&'a Problem>,
    /// AWS has refused one of its [stand-ins](Desired::stand_ins).
    pub has_bad_stand_in: bool,
}

/// How far a pass has got with a stack's members.
pub(crate) struct Progress<'a> {
    pub view: View<'a>,
    pub desired: &'a Desired,
    /// Each owner that stays, with its state and its problems.
    pub members: Vec<(&'a Owner, State, Vec<Problem>)>,
    /// The one that clients should use.
    pub load_balancer: Option<&'a LiveLoadBalancer>,
}

/// What the stack reconciler needs from one kind of object. No method does I/O. The default methods suit a
/// front end whose stacks each have one owner.
pub(crate) trait FrontEnd: Sync {
    fn names(&self) -> Names;

    fn workers(&self, settings: &Settings) -> usize;

    /// The stacks that need a pass for this front end's objects, each with the time of its object's last
    /// edit. A stack appears once for each such object.
    fn stacks(&self, view: View) -> Vec<(StackId, Option<Timestamp>)>;

    fn owners(&self, stack: &StackId, view: View) -> Owners;

    /// Whether any object could own the stack, even one served by another controller that tags its resources
    /// as we do. If none could, the stack's resources are orphans.
    fn may_have_owner(&self, stack: &StackId, view: View) -> bool;

    /// The object that a live target group serves, given the group's resource ID and the name of its Service.
    fn served_by(&self, stack: &StackId, target_group_id: Option<&str>, service: &str) -> Option<ObjectRef>;

    /// Builds the stack, or says which facts it lacks.
    fn build(&self, input: &Input, facts: &Facts) -> Result<Desired, Needs>;

    /// The value of `status.loadBalancer.ingress` for a member, if that has to be written.
    fn status(&self, member: &Owner, model: &Model, live: &Observed) -> Option<Value>;

    /// Whether members show conditions in their status. If not, the next method is not needed.
    fn has_conditions(&self) -> bool {
        false
    }

    /// The fields to merge into the status of each object whose status is not as wanted.
    fn conditions(&self, _progress: &Progress) -> Vec<(Object, Value)> {
        Vec::new()
    }

    /// Logs upstream's "successfully deployed model" line. The field that names the stack differs by kind.
    fn log_deployed(&self, stack: &StackId);

    /// Whether a refused member is built from its last good version. If not, a refusal leaves the whole stack
    /// as it is, and the next two methods are not needed.
    fn keeps_last_good(&self) -> bool {
        false
    }

    /// Builds a model from the members' last good versions alone.
    fn recall(&self, _input: &Input, _facts: &Facts) -> Result<Option<Model>, Needs> {
        Ok(None)
    }

    /// The dependents whose last good version is not what is live. They are checked one by one, so that a route
    /// which was deleted meanwhile costs no other its record.
    fn outdated_dependents<'a>(&self, _input: &Input<'a>) -> Vec<&'a Owner> {
        Vec::new()
    }

    /// The prefix of the resource IDs of a member's target groups. It identifies that member's live rules
    /// when the record has no entry for it.
    fn target_group_prefix(&self, _member: &ObjectName) -> Option<String> {
        None
    }

    /// The members that an administrator's policy keeps out of the stack, each with the reason.
    fn kept_out(&self, _input: &Input) -> BTreeMap<ObjectRef, Problem> {
        BTreeMap::new()
    }

    /// The existing ALB that the stack adds its rules to, if it has no load balancer of its own.
    fn existing_alb(&self, _stack: &StackId, _view: View) -> Option<AlbChoice> {
        None
    }

    /// Upstream's event reason for this refusal, if it has one of its own.
    fn refusal_reason(&self, _refusal: &Problem) -> Option<&'static str> {
        None
    }

    /// The annotation in which the first member gets the model's JSON, if the `IngressPlanAnnotation` gate is on.
    fn model_annotation(&self) -> Option<String> {
        None
    }
}

/// The [`FrontEnd::stacks`] of all front ends together. A stack may repeat.
pub(crate) fn stacks(view: View) -> impl Iterator<Item = (StackId, Option<Timestamp>)> {
    ALL.iter().flat_map(move |front_end| front_end.stacks(view))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_front_end_of_every_kind_of_stack_has_a_queue_of_its_own() {
        let (name, group) = (ObjectName::new("shop", "web"), "site".to_owned());
        let stacks = [
            StackId::Group(group.clone()),
            StackId::Existing(group),
            StackId::Ingress(name.clone()),
            StackId::Gateway(LoadBalancerType::Application, name.clone()),
            StackId::Gateway(LoadBalancerType::Network, name.clone()),
            StackId::Service(name),
        ];
        for stack in stacks {
            let is_it = |one: &&&dyn FrontEnd| one.names().controller == of(&stack).names().controller;
            assert_eq!(ALL.iter().filter(is_it).count(), 1, "{stack:?}");
        }
    }
}
