//! The owners of a stack: the objects that ask for it or hold its finalizer, each with its role.

use std::collections::BTreeSet;
use std::sync::Arc;

use albatross_api::IngressClassParams;
use albatross_model::{DELETION_PROTECTION, ObjectName, StackId};
use albatross_translate::ingress::sharing::ClassControls;
use albatross_translate::{Controls, DeletionPolicy, ObjectKind, ObjectRef, Problem};

use super::Object;

/// How an object relates to one stack.
#[derive(Clone, Debug)]
pub(crate) enum Role {
    /// It asks for this stack.
    Member {
        order: i32,
    },
    /// It holds the finalizer, and we cannot tell whether it still asks for this stack. It is treated as staying.
    Undecidable(Problem),
    /// It holds the finalizer, and now asks for another stack or for none of ours.
    Moved {
        to: Option<StackId>,
    },
    Deleting,
}

#[derive(Clone, Debug)]
pub(crate) struct Owner {
    pub object: Object,
    /// Objects of two kinds can share a stack and a name, so members are keyed by both.
    pub id: ObjectRef,
    pub role: Role,
    /// Its own, with those that its class gives.
    pub controls: Controls,
    pub class_controls: ClassControls,
    /// Only its class can pause its group, retain it or consent for it.
    pub is_reserved: bool,
    /// The parameters of its class, if that class puts it in this stack.
    pub(super) params: Option<Arc<IngressClassParams>>,
    /// The deletion protection that a Gateway's configuration asks for.
    pub(super) configured_protection: Option<bool>,
    /// Some version of it may be live. At first this is true if it holds the finalizer. `mark_applied` then
    /// corrects it from the record and the live state.
    pub is_applied: bool,
    /// An administrator's policy keeps it out of the stack.
    pub is_kept_out: bool,
}

/// The objects that a front end finds for one stack.
#[derive(Debug, Default)]
pub(crate) struct Owners {
    pub all: Vec<Owner>,
    /// An object that seems meant for us and gets no stack, with the reason.
    pub outsider: Option<(Object, Problem)>,
    /// The outsider can be no other controller's, so it shows that it is refused.
    pub is_outsider_ours: bool,
    /// An object that is not ours, and still shows the state of a version that was.
    pub former: Option<Object>,
    /// A kind that would tell has not been listed yet, so finding no owner means nothing.
    pub are_pending: bool,
}

impl Owners {
    /// Adds an object if it asks for the stack or holds its finalizer.
    pub fn add(
        &mut self,
        stack: &StackId,
        object: Object,
        role: Role,
        params: Option<Arc<IngressClassParams>>,
    ) {
        let role = if object.is_deleting() { Role::Deleting } else { role };
        let (id, is_applied) = (object.object_ref(), object.holds(stack));
        if matches!(role, Role::Member { .. }) || is_applied {
            let controls = Controls::read(id.kind, object.meta());
            self.all.push(Owner {
                object,
                id,
                role,
                controls,
                class_controls: ClassControls::default(),
                is_reserved: false,
                params,
                configured_protection: None,
                is_applied,
                is_kept_out: false,
            });
        }
    }
}

impl Owner {
    pub fn is_member(&self) -> bool {
        matches!(self.role, Role::Member { .. })
    }

    /// Whether its pause, consent and deletion policy count for the whole stack. Anyone can name a group, so
    /// they count only once the owner has been applied, and only while policy lets it in.
    pub fn steers(&self) -> bool {
        self.is_applied && !self.is_kept_out && !self.object.is_dependent()
    }

    /// `reserved_by` are the classes that reserve the settings of its group.
    pub fn add_class_controls(
        &mut self,
        mut of_class: ClassControls,
        stack: &StackId,
        reserved_by: &BTreeSet<String>,
    ) {
        let destination = if let Role::Moved { to } = &self.role { to.as_ref() } else { None };
        let changes_alb = destination.is_some_and(|to| to.is_in_group_of(stack));
        // The class that it has now may be that of the stack which it goes to.
        if destination.is_some() && !changes_alb {
            (of_class.pauses, of_class.retains) = (false, false);
        }
        self.controls.paused |= of_class.pauses;
        self.controls.allow_replacement |= of_class.consents;
        self.is_reserved = !reserved_by.is_empty();
        if !self.is_reserved || reserved_by.contains(&of_class.class) {
            self.class_controls = of_class;
        }
        // Rules that were retained after a move would put their hosts on two ALBs.
        if changes_alb || self.is_reserved {
            self.controls.deletion_policy = DeletionPolicy::Delete;
        }
        if self.class_controls.retains && !changes_alb {
            self.controls.deletion_policy = DeletionPolicy::Retain;
        }
    }

    /// Whether it has a pause that can hold up more than itself.
    pub fn pauses_others(&self) -> bool {
        self.controls.paused && (!self.is_reserved || self.class_controls.pauses)
    }

    /// Whether it has a consent that can count for a change to the whole stack.
    pub fn consents_for_others(&self) -> bool {
        self.controls.allow_replacement && (!self.is_reserved || self.class_controls.consents)
    }

    /// Where its pause is set.
    pub fn pause_source(&self) -> ObjectRef {
        match self.class_controls.pauses {
            true => ObjectRef {
                kind: ObjectKind::IngressClass,
                name: ObjectName::new("", &self.class_controls.class),
            },
            false => self.id.clone(),
        }
    }

    pub fn uid(&self) -> &str {
        self.object.uid()
    }

    /// Its sort key among the stack's members: group order first, then namespace and name.
    pub fn rank(&self) -> (i32, String) {
        let order = if let Role::Member { order } = self.role { order } else { 0 };
        (order, self.id.name.to_string())
    }

    /// The deletion protection that it asks for. As for every attribute, its class overrides its annotation.
    pub fn deletion_protection(&self) -> Option<bool> {
        self.class_protection().or(self.configured_protection).or_else(|| self.object.deletion_protection())
    }

    /// Where its deletion protection is set, as the subject and verb of a sentence.
    pub fn protection_source(&self) -> &'static str {
        match (self.class_protection(), self.configured_protection) {
            (Some(_), _) => "the IngressClassParams of this object's class have",
            (_, Some(_)) => "the LoadBalancerConfiguration of this Gateway or of its class has",
            _ => "this object's attributes annotation has",
        }
    }

    /// The deletion protection that its IngressClassParams ask for, if they set it.
    fn class_protection(&self) -> Option<bool> {
        let mut attributes = self.params.iter().flat_map(|class| &class.spec.load_balancer_attributes);
        let protection = attributes.rfind(|pair| pair.key == DELETION_PROTECTION)?;
        Some(!protection.value.eq_ignore_ascii_case("false"))
    }
}
