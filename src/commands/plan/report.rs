//! A plan in the form in which it is printed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use albatross_controller::PassError;
use albatross_controller::preview::StackPreview;
use albatross_model::observed::LiveBinding;
use albatross_model::{Action, ObjectName, Observed, Settings, StackId, names};
use albatross_plan::{Op, Plan, Policy};
use albatross_translate::Problem;
use itertools::Itertools;
use serde::Serialize;

use super::fields::{FieldChange, Fields};
use crate::manifests::Diagnostic;
use crate::{describe, origins};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub stacks_checked: usize,
    /// Those of which there is something to say.
    pub stacks: Vec<StackReport>,
    /// The JSON has this list, and nothing belongs in it.
    pub unsupported: [(); 0],
    /// The objects that `--prune` takes to be deleted.
    pub pruned: Vec<String>,
    /// The ALBs of the groups that may have several.
    pub placement: Vec<super::placement::Alb>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StackReport {
    pub stack: String,
    pub changes: Vec<Step>,
    /// The owners that pause it.
    pub paused_by: Vec<String>,
    /// The changes that are made once the pause ends.
    pub queued: Vec<Step>,
    /// The changes that are not made until a person acts.
    pub holds: Vec<String>,
    pub notices: Vec<String>,
    pub problems: Vec<Problem>,
    /// The objects that are served now, and whose edits would no longer be applied.
    pub frozen: Vec<String>,
    /// Why the stack could not be planned.
    pub error: Option<String>,
    /// Whether some of `notices` would be Warnings on an object.
    #[serde(skip)]
    pub has_warnings: bool,
    #[serde(skip)]
    pub hints: Vec<Diagnostic>,
    /// The bindings whose changes could not be worked out, each with the reason.
    #[serde(skip)]
    pub left_out: BTreeMap<ObjectName, String>,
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
    /// The objects that the resource is, or will be, there for, each as `Kind namespace/name`.
    pub owners: Vec<String>,
    /// The Ingresses among them.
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

impl Step {
    /// One that is made for no object in particular.
    pub fn unowned(action: &'static str, resource: String, destructive: bool) -> Self {
        let (owners, ingresses, fields) = Default::default();
        Self { action, effect: Effect::of(action), resource, destructive, owners, ingresses, fields }
    }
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
        [certificates, unused_certificates]: [StackReport; 2],
        backend_group: Option<&str>,
        settings: &Settings,
    ) -> Self {
        let stacks_checked = stacks.len();
        let shared = backend_group_report(&stacks, backend_group, settings);
        stacks.insert(0, certificates);
        stacks.extend([backends, unused_certificates].into_iter().chain(shared));
        stacks.retain(|stack| stack.has_outline() || !stack.problems.is_empty() || stack.error.is_some());
        Self { stacks_checked, stacks, unsupported: [], pruned: Vec::new(), placement: Vec::new() }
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
    let resource = format!("security group {}", names::backend_security_group(&settings.cluster_name));
    let changes = vec![Step::unowned(action, resource, Effect::of(action) == Effect::Delete)];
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
        let forwarding = forwarding(&observed);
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
            let owners = stack.origins.get(&change.resource).filter(|_| effect != Effect::Delete);
            let owners = owners.map_or(&[][..], Vec::as_slice);
            changes.push(Step {
                action,
                effect,
                resource: match &change.op {
                    Op::Wait { wait } => format!("for {wait}"),
                    _ => change.resource.to_string(),
                },
                destructive: (change.destructive && !is_temporary) || ends_a_forward(&change.op, &forwarding),
                owners: owners.iter().map(ToString::to_string).collect(),
                ingresses: origins::ingresses(owners),
                fields,
            });
            (last, before, bindings) = (security_groups(&state), after, state.bindings);
        }
        let left_alone = stack.left_alone.map(|reason| format!("left as it is: {reason}"));
        Self {
            stack: describe::stack(id),
            changes,
            paused_by: stack.paused_by.iter().map(ToString::to_string).collect(),
            queued: Vec::new(),
            has_warnings: !(plan.notices.is_empty() && stack.notices.is_empty()),
            hints: Vec::new(),
            left_out: BTreeMap::new(),
            holds: plan.holds.into_iter().map(|hold| hold.message).collect(),
            notices: plan
                .notices
                .into_iter()
                .map(|notice| notice.message)
                .chain(stack.notices.clone())
                .chain(left_alone)
                .collect(),
            problems: stack.problems.values().flatten().unique().cloned().collect(),
            frozen: stack.frozen.iter().map(ToString::to_string).collect(),
            error: None,
            bindings,
            creates_backend_group: stack.creates_backend_group,
            groups: [first, last],
        }
    }

    /// Adds to the report of a paused stack what would happen without the pause.
    pub fn queue(&mut self, resumed: Self) {
        (self.queued, self.holds, self.problems) = (resumed.changes, resumed.holds, resumed.problems);
        (self.has_warnings, self.hints) = (resumed.has_warnings, resumed.hints);
        self.notices.extend(resumed.notices);
    }

    /// Its changes, whether or not a pause delays them.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.changes.iter().chain(&self.queued)
    }

    /// For changes that are no one stack's.
    pub fn titled(title: &str) -> Self {
        Self { stack: title.to_owned(), ..Self::default() }
    }

    pub fn failed(id: &StackId, error: &PassError) -> Self {
        Self { stack: describe::stack(id), error: Some(error.to_string()), ..Self::default() }
    }

    pub fn has_outline(&self) -> bool {
        !(self.changes.is_empty()
            && self.holds.is_empty()
            && self.notices.is_empty()
            && self.frozen.is_empty())
    }
}

fn security_groups(observed: &Observed) -> BTreeSet<String> {
    let tokens = observed.load_balancers.iter().flat_map(|live| &live.spec.security_groups);
    tokens.filter_map(|token| token.as_literal()).map(str::to_owned).collect()
}

/// The ARNs of the rules, and of the listeners by their default action, that forward.
fn forwarding(observed: &Observed) -> BTreeSet<String> {
    let routes = observed.listeners().flat_map(|listener| {
        let rules = listener.rules.iter().map(|rule| (&rule.arn, &rule.spec.actions));
        rules.chain([(&listener.arn, &listener.spec.default_actions)])
    });
    routes.filter(|(_, actions)| forwards(actions)).map(|(arn, _)| arn.clone()).collect()
}

fn forwards(actions: &[Action]) -> bool {
    actions.iter().any(|action| matches!(action, Action::Forward { .. }))
}

/// Whether requests that reach a backend now would get a redirect or a fixed response.
fn ends_a_forward(op: &Op, forwarding: &BTreeSet<String>) -> bool {
    let arn = match op {
        Op::ModifyRule { arn, .. } => Some(arn.as_str()),
        Op::SetDefaultActions { listener, .. } => listener.as_literal(),
        _ => None,
    };
    arn.is_some_and(|arn| forwarding.contains(arn)) && !forwards(op.actions())
}

fn sends_credentials(op: &Op) -> bool {
    let actions = match op {
        Op::ModifyRule { spec, .. } => &spec.actions,
        Op::ModifyListener { spec, .. } => &spec.default_actions,
        Op::SetDefaultActions { actions, .. } => actions,
        _ => return false,
    };
    actions.iter().any(|action| matches!(action, Action::AuthenticateOidc { .. }))
}
