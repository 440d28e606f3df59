//! A Gateway, with its ListenerSets and routes, to the model of its ALB or NLB.
//!
//! ```text
//! Gateway, sets ─► parents ─► listeners ─► attach ─► route ─► fallback ─► admission ─► assemble ─► model
//!                     └─► load_balancer ──────────────────────────────────────────────────┘
//! ```
//!
//! Each of those objects is a member of the stack, and is built into a [`Contribution`] of its own. One that is
//! refused is represented by its last good one.

mod add_ons;
mod admission;
mod adoption;
mod assemble;
mod attach;
mod attached;
mod build;
mod certificates;
mod class;
mod configuration;
mod contribution;
mod differences;
mod entry;
mod fallback;
mod findings;
pub(crate) mod grants;
mod layers;
mod listeners;
mod load_balancer;
mod order;
mod parents;
mod ports;
pub mod references;
mod route;
mod security;
pub mod status;
mod streams;
#[cfg(test)]
mod tests;
mod unwatched;
pub mod upkeep;

use std::collections::{BTreeMap, BTreeSet};

use albatross_api::gateway::{GatewayKind, GatewayObject};
use albatross_model::{Facts, LoadBalancerType, Model, ObjectName, Observed, ResourceKey, Settings, StackId};

pub use self::add_ons::{AddOnNotes, add_on_notes};
pub use self::adoption::is_live;
pub use self::attach::{covers, specificity};
pub use self::build::{build_gateway, recall_gateway};
pub use self::class::{Claim, Controller, claim, gate_of};
pub use self::configuration::deletion_protection;
pub use self::contribution::Contribution;
use self::contribution::GatewayVersion;
pub use self::findings::Findings;
use crate::{ObjectKind, ObjectRef, Objects, Problem};

/// On a Gateway with no load balancer yet, `true` asks for its model and for nothing in AWS.
pub const DRY_RUN: &str = "gateway.k8s.aws/dry-run";
pub const DRY_RUN_PLAN: &str = "gateway.k8s.aws/dry-run-plan";

/// A Gateway, a ListenerSet or a route, with what is known of its earlier versions.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub object: &'a GatewayObject,
    pub last_good: Option<&'a Contribution>,
    /// If set, its current version must not be used, for this reason.
    pub held: Option<&'a Problem>,
    /// AWS has refused a rule that stood in for one of its own.
    pub has_bad_stand_in: bool,
}

/// What a Gateway's stack is built from.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub settings: &'a Settings,
    pub objects: &'a dyn Objects,
    pub live: &'a Observed,
    /// The model that `live` equals. It is asked for only if a broken route has no last good version.
    pub live_model: &'a dyn Fn() -> Model,
    pub layer: LoadBalancerType,
    pub gateway: Member<'a>,
    /// The ListenerSets and routes that [`references::dependents`] gives.
    pub dependents: &'a [Member<'a>],
}

/// What became of a member.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Current(Box<Contribution>),
    /// It is refused, and what it had stays.
    Earlier,
    /// It is refused, and has nothing.
    Absent,
    /// It has no part in the stack, and only a change in the cluster can give it one.
    Idle,
}

#[derive(Debug, Default)]
pub struct GatewayBuild {
    /// Unset if what is live must stay as it is.
    pub model: Option<Model>,
    pub uses_backend_security_group: bool,
    pub outcomes: BTreeMap<ObjectRef, Outcome>,
    pub problems: BTreeMap<ObjectRef, Vec<Problem>>,
    pub origins: BTreeMap<ResourceKey, Vec<ObjectRef>>,
    /// The rules that close a guarded path of a refused route.
    pub stand_ins: BTreeSet<ResourceKey>,
    /// Some of the model is copied from what is live.
    pub is_preserving: bool,
    pub findings: Findings,
}

/// What every step of one build reads.
#[derive(Clone, Copy)]
struct Context<'a> {
    settings: &'a Settings,
    objects: &'a dyn Objects,
    attached: &'a attached::Attached,
    facts: &'a Facts,
    live: &'a Observed,
    layer: LoadBalancerType,
    object: &'a GatewayObject,
    /// The version of the Gateway that is being built on.
    version: &'a GatewayVersion,
}

impl Context<'_> {
    fn name(&self) -> ObjectName {
        ObjectName::of(&self.object.metadata)
    }

    fn stack(&self) -> StackId {
        StackId::Gateway(self.layer, self.name())
    }

    fn is_alb(&self) -> bool {
        self.layer == LoadBalancerType::Application
    }

    /// Whether to follow the API where upstream does not.
    fn is_strict(&self) -> bool {
        self.version.controller == Controller::Own
    }

    fn is_live(&self, port: u16) -> bool {
        self.live.listeners().any(|listener| listener.spec.port == port)
    }
}

pub fn id_of(object: &GatewayObject) -> ObjectRef {
    ObjectRef::new(ObjectKind::Gateway(object.kind), &object.metadata)
}

fn id(kind: GatewayKind, name: ObjectName) -> ObjectRef {
    ObjectRef { kind: ObjectKind::Gateway(kind), name }
}

/// Of two objects that ask for the same thing, the one that sorts first gets it.
fn seniority(object: &GatewayObject) -> impl Ord + use<> {
    let created = object.metadata.creation_timestamp.clone();
    (created.is_none(), created, ObjectName::of(&object.metadata).to_string(), object.kind)
}
