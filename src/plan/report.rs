//! A plan in the form in which it is printed.

use std::collections::BTreeSet;
use std::sync::Arc;

use albatross_build::Problem;
use albatross_controller::Trouble;
use albatross_controller::preview::StackPreview;
use albatross_model::observed::LiveBinding;
use albatross_model::{Observed, Settings, StackId, names};
use albatross_plan::{Op, Plan, Policy};
use itertools::Itertools;
use serde::Serialize;

use super::fields::{FieldChange, Fields};
use crate::render::describe;
use crate::unsupported::Unsupported;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub stacks_checked: usize,
    /// Those of which there is something to say.
    pub stacks: Vec<StackReport>,
    /// The features in use that only upstream has.
    pub unsupported: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StackReport {
    pub stack: String,
    pub changes: Vec<Step>,
    /// The changes that are not made until a person acts.
    pub holds: Vec<String>,
    pub notices: Vec<String>,
    pub problems: Vec<Problem>,
    /// Why the stack could not be planned.
    pub error: Option<String>,
    /// As they will be.
    #[serde(skip)]
    pub bindings: Vec<LiveBinding>,
    #[serde(skip)]
    creates_backend_group: bool,
    /// The security groups of its load balancers, before and after.
    #[serde(skip)]
    groups: [BTreeSet<String>; 2],
}

/// One write, or one wait.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    /// For a call to AWS, the name of its action.
    pub action: &'static str,
    pub effect: Effect,
    pub resource: String,
    pub destructive: bool,
    /// The Ingresses that the resource is, or will be, there for.
    pub ingresses: Vec<String>,
    pub fields: Vec<FieldChange>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Effect {
    Create,
    Change,
    Delete,
    Wait,
}

impl Effect {
    fn of(action: &str) -> Self {
        match action {
            "Wait" => Self::Wait,
            "CreateTags" | "DeleteTags" => Self::Change,
            _ if action.starts_with("Create") => Self::Create,
            _ if action.starts_with("Delete") => Self::Delete,
            _ => Self::Change,
        }
    }
}

impl Report {
    pub fn new(
        mut stacks: Vec<StackReport>,
        backends: StackReport,
        backend_group: Option<&str>,
        unsupported: &[Unsupported],
        settings: &Settings,
    ) -> Self {
        let stacks_checked = stacks.len();
        let shared = backend_group_report(&stacks, backend_group, settings);
        stacks.extend([backends].into_iter().chain(shared));
        stacks.retain(|stack| stack.has_outline() || !stack.problems.is_empty() || stack.error.is_some());
        Self { stacks_checked, stacks, unsupported: unsupported.iter().map(ToString::to_string).collect() }
    }

    /// Whether AWS differs from what is asked for, or something is asked for that would not be served.
    pub fn differs(&self) -> bool {
        !self.unsupported.is_empty()
            || self.stacks.iter().any(|one| !one.changes.is_empty() || !one.holds.is_empty())
    }
}

/// The shared backend group is in no stack. It comes with its first user and goes with its last.
fn backend_group_report(
    stacks: &[StackReport],
    id: Option<&str>,
    settings: &Settings,
) -> Option<StackReport> {
    let is_used =
        |when: usize| id.is_some_and(|id| stacks.iter().any(|stack| stack.groups[when].contains(id)));
    let action = if stacks.iter().any(|stack| stack.creates_backend_group) {
        "CreateSecurityGroup"
    } else if is_used(0) && !is_used(1) && stacks.iter().all(|stack| stack.error.is_none()) {
        "DeleteSecurityGroup"
    } else {
        return None;
    };
    let effect = Effect::of(action);
    let resource = format!("security group {}", names::backend_security_group(&settings.cluster_name));
    let (destructive, ingresses, fields) = (effect == Effect::Delete, Vec::new(), Vec::new());
    let changes = vec![Step { action, effect, resource, destructive, ingresses, fields }];
    Some(StackReport { changes, ..StackReport::titled("Shared by all stacks") })
}

impl StackReport {
    pub fn new(
        id: &StackId,
        stack: &StackPreview,
        plan: Plan,
        observed: Observed,
        settings: &Arc<Settings>,
    ) -> Self {
        let first = security_groups(&observed);
        let at_first = Fields::of(&observed);
        let (mut last, mut before) = (first.clone(), Fields::of(&observed));
        let (mut changes, mut bindings) = (Vec::new(), observed.bindings.clone());
        let states = albatross_plan::replay(observed, &plan.changes, Policy::new(settings.clone()));
        for (change, state) in plan.changes.iter().zip(states) {
            let (action, after) = (change.op.action(), Fields::of(&state));
            let mut fields = before.changes_to(&after, matches!(change.op, Op::SetRulePriorities { .. }));
            if fields.is_empty() && sends_credentials(&change.op) {
                fields.push(FieldChange::hidden("OIDC credentials"));
            }
            let is_temporary = matches!(&change.op, Op::DeleteRule { arn } if !at_first.has(arn));
            // A deleted rule's ID may be that of another rule in the model.
            let effect = Effect::of(action);
            let origins = stack.origins.get(&change.resource).filter(|_| effect != Effect::Delete);
            changes.push(Step {
                action,
                effect,
                resource: match &change.op {
                    Op::Wait { wait } => format!("for {wait}"),
                    _ => change.resource.to_string(),
                },
                destructive: change.destructive && !is_temporary,
                ingresses: origins.into_iter().flatten().map(ToString::to_string).collect(),
                fields,
            });
            (last, before, bindings) = (security_groups(&state), after, state.bindings);
        }
        let left_alone = stack.left_alone.map(|reason| format!("left as it is: {reason}"));
        Self {
            stack: describe::stack(id),
            changes,
            holds: plan.holds.into_iter().map(|hold| hold.message).collect(),
            notices: plan.notices.into_iter().map(|notice| notice.message).chain(left_alone).collect(),
            problems: stack.problems.values().flatten().unique().cloned().collect(),
            error: None,
            bindings,
            creates_backend_group: stack.creates_backend_group,
            groups: [first, last],
        }
    }

    /// For changes that are no one stack's.
    pub fn titled(title: &str) -> Self {
        Self { stack: title.to_owned(), ..Self::default() }
    }

    pub fn failed(id: &StackId, trouble: &Trouble) -> Self {
        Self { stack: describe::stack(id), error: Some(trouble.to_string()), ..Self::default() }
    }

    pub fn has_outline(&self) -> bool {
        !(self.changes.is_empty() && self.holds.is_empty() && self.notices.is_empty())
    }
}

fn security_groups(observed: &Observed) -> BTreeSet<String> {
    let tokens = observed.load_balancers.iter().flat_map(|live| &live.spec.security_groups);
    tokens.filter_map(|token| token.as_literal()).map(str::to_owned).collect()
}

fn sends_credentials(op: &Op) -> bool {
    let actions = match op {
        Op::ModifyRule { spec, .. } => &spec.actions,
        Op::ModifyListener { spec, .. } => &spec.default_actions,
        Op::SetDefaultActions { actions, .. } => actions,
        _ => return false,
    };
    actions.iter().any(|action| matches!(action, albatross_model::Action::AuthenticateOidc { .. }))
}
