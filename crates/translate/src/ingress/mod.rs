//! Ingresses to the model of an ALB.
//!
//! ```text
//! Ingress ─► classify ─► member: one Ingress alone ─► Contribution ─┐
//!                                       its last good Contribution ─┴─► group: agree, contain ─► Model
//! ```

mod class;
mod contribution;
mod draft;
pub mod existing;
mod group;
mod hosts;
mod keys;
pub(crate) mod matching;
mod member;
pub mod overflow;
mod passed_over;
mod policy;
mod references;
mod reserved;
pub mod sharing;
mod size;
mod syntax;

use std::collections::{BTreeMap, BTreeSet};

use albatross_api::IngressClassParams;
use albatross_model::observed::LiveLoadBalancer;
use albatross_model::{
    DELETION_PROTECTION, Facts, LOAD_BALANCER_ID, Model, ObjectName, Observed, ResourceKey, Settings,
    SharedSetting, StackId,
};
use k8s_openapi::api::networking::v1::Ingress;

pub use class::{
    CLASS_ANNOTATION, CONTROLLER, Class, DEFAULT_CLASS_ANNOTATION, GROUP_NAME_ANNOTATION,
    GROUP_ORDER_ANNOTATION, Membership, classes_assigning, classify, groups_named_by,
};
pub use contribution::Contribution;
pub use existing::ExistingListeners;
pub use group::{build_group, recall_group};
pub use keys::{DRY_RUN_PLAN, TABLE};
pub use member::{condition_problems, lint};
pub use passed_over::passed_over;
pub use policy::kept_out;
pub use references::{backend_ports, references};

use crate::annotations::{Annotations, Grammar};
use crate::{ObjectKind, Objects, Problem, Report};

/// An Ingress of a group.
#[derive(Clone, Debug)]
pub struct Member<'a> {
    pub ingress: &'a Ingress,
    pub params: Option<&'a IngressClassParams>,
    pub last_good: Option<&'a Contribution>,
    /// Some version of it may be in AWS. One that is not has no say over what is live.
    pub may_be_live: bool,
    /// Why its current version must not be used, if the caller knows of a reason.
    pub held: Option<Problem>,
}

impl Member<'_> {
    pub fn asks_for_ssl_redirect(&self) -> bool {
        self.params.is_some_and(|params| !params.spec.ssl_redirect_port.is_empty())
            || self
                .ingress
                .metadata
                .annotations
                .as_ref()
                .is_some_and(|all| all.contains_key(keys::SSL_REDIRECT.literal()))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct GroupBuild {
    /// Unset if no member can be built.
    pub model: Option<Model>,
    pub members: BTreeMap<ObjectName, MemberBuild>,
    /// The members that each resource comes from, in the group's order.
    pub origins: BTreeMap<ResourceKey, Vec<ObjectName>>,
    /// The settings of the model that a sound member asks for, as opposed to defaults.
    pub stated: BTreeSet<SharedSetting>,
    pub uses_backend_security_group: bool,
    /// There is no model only because an existing-listener stack's listeners do not exist yet.
    pub is_waiting: bool,
    /// The served members on the group's other ALBs whose settings are not in the model. What is live may be theirs.
    pub absent_siblings: Vec<ObjectName>,
    /// How many certificates each namespace brings.
    pub certificates: BTreeMap<String, usize>,
    /// How many live rules each refused member has of which no version is in the model.
    pub kept_rules: BTreeMap<ObjectName, usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct MemberBuild {
    pub outcome: Outcome,
    /// At least one is a refusal unless the outcome is `Current`, or the member only waits.
    pub problems: Vec<Problem>,
    /// What deploying the model is about to do to this member because of another, or the other way round.
    pub notices: Vec<Problem>,
    /// It is refused only because the ALB is full.
    pub lacks_room: bool,
    /// It is refused because a member on another ALB of the group asks for something else.
    pub disputes: bool,
}

/// Which version of a member the model holds.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// Once the model is deployed, this is the member's last good contribution.
    Current(Box<Contribution>),
    LastGood,
    /// It is refused, and has no last good version that fits the group.
    Absent,
}

/// What the Ingress's own attributes say of deletion protection, if they parse and say anything.
pub fn deletion_protection(ingress: &Ingress) -> Option<bool> {
    let report = Report::default();
    let own = Annotations::new(ObjectKind::Ingress, &ingress.metadata, &report);
    let attributes = own.get(&keys::LOAD_BALANCER_ATTRIBUTES)?;
    bool::parse(attributes.get(DELETION_PROTECTION)?, &mut Vec::new()).ok()
}

/// What every step of one build reads.
#[derive(Clone, Copy)]
struct Context<'a> {
    settings: &'a Settings,
    stack: &'a StackId,
    objects: &'a dyn Objects,
    facts: &'a Facts,
    live: &'a Observed,
    /// Set for an existing-listener stack.
    found: Option<&'a existing::FoundListeners<'a>>,
    /// Empty unless the group may have several ALBs.
    roster: &'a overflow::Roster,
    sharing: &'a sharing::Sharing,
}

impl<'a> Context<'a> {
    fn live_load_balancer(&self, resource_id: &'static str) -> Option<&'a LiveLoadBalancer> {
        self.live.load_balancers_with_id(self.stack, resource_id).next()
    }

    fn live_alb(&self) -> Option<&'a LiveLoadBalancer> {
        self.live_load_balancer(LOAD_BALANCER_ID)
    }

    /// The ALB's number, unless it is the first of its group.
    fn further_number(&self) -> Option<u16> {
        self.stack.group().map(|(_, number)| number).filter(|number| *number > 1)
    }

    fn alb_min_zones(&self) -> usize {
        if self.settings.gates.is_on(albatross_model::Gate::ALBSingleSubnet) { 1 } else { 2 }
    }
}
