//! Warming a target group before it takes requests from a healthy one.
//!
//! AWS checks the health only of groups that a listener uses. So the new group is first attached where no
//! request reaches it: at weight 0 beside the old one, or else on a rule that nothing can match.

use std::time::Duration;

use albatross_model::observed::{LiveTarget, Read, TargetState};
use albatross_model::{
    Action, Condition, Gate, Patterns, ResourceKey, ResourceKind, TargetGroup, TargetGroupToken, Token,
    Values, WeightedTargetGroup,
};

use super::actions;
use super::scope::Scope;
use crate::Until;
use crate::stack::attributes::{STICKINESS, is_true};
use crate::stack::draft::Draft;

const GROUPS_PER_FORWARD: usize = 5;

/// A read is missing, without which the listener cannot be planned.
pub struct Unread;

/// A target group of the model that is not ready for its requests.
pub struct Cold<'a> {
    pub id: &'a str,
    /// That of the live group, if there is one yet.
    name: &'a str,
    pub spec: &'a TargetGroup,
    pub token: TargetGroupToken,
}

impl Cold<'_> {
    pub fn key(&self) -> ResourceKey {
        ResourceKey::new(ResourceKind::TargetGroup, self.id)
    }

    /// Waits for its health. Says whether the wait goes on.
    pub fn wait(&self, draft: &mut Draft) -> bool {
        let check = &self.spec.health_check;
        let checks = check
            .interval_seconds
            .unwrap_or(30)
            .saturating_mul(check.healthy_threshold_count.unwrap_or(5).saturating_add(1));
        // An NLB takes minutes to register a target.
        let registration = if self.spec.protocol.is_http() { 60 } else { 300 };
        let seconds = registration + u64::from(checks.unsigned_abs());
        let goes_on = draft.wait(&self.key(), Until::Healthy, self.name, Some(Duration::from_secs(seconds)));
        if !goes_on {
            self.give_up(
                draft,
                &format!(
                    "its targets did not turn healthy within {seconds} s; check its Pods and its health check"
                ),
            );
        }
        goes_on
    }

    pub fn give_up(&self, draft: &mut Draft, why: &str) {
        let message =
            format!("target group {} takes over without being known to be healthy: {why}", self.name);
        draft.announce(&self.key(), message);
    }
}

/// The groups of `actions` that are not yet healthy, if the `displaced` groups have anything healthy to lose.
pub fn cold_groups<'a>(
    draft: &mut Draft<'a>,
    actions: &[Action],
    displaced: &[&TargetGroupToken],
    in_service: &[&TargetGroupToken],
) -> Result<Vec<Cold<'a>>, Unread> {
    let mut cold = Vec::new();
    if displaced.is_empty() {
        return Ok(cold);
    }
    for token in actions::serving_groups(actions)
        .filter(|group| !displaced.contains(group) && !in_service.contains(group))
    {
        let mut groups = draft.model.target_groups.iter();
        let group =
            groups.find(|(id, _)| draft.resolved(ResourceKind::TargetGroup, &Token::to(*id)) == *token);
        // Someone else fills a group that is named by its ARN, and knows when it is ready.
        if let Some((id, spec)) = group
            && !is_warm(draft, id, token)?
        {
            let live = token.as_literal().and_then(|arn| draft.observed.target_group(arn));
            cold.push(Cold {
                id,
                name: &live.map_or(spec, |live| &live.spec).name,
                spec,
                token: token.clone(),
            });
        }
    }
    if !cold.is_empty() && !any_healthy(draft, displaced)? {
        cold.clear();
    }
    Ok(cold)
}

fn is_warm(draft: &mut Draft, id: &str, token: &TargetGroupToken) -> Result<bool, Unread> {
    let observed = draft.observed;
    let Some(live) =
        token.as_literal().filter(|arn| draft.is_attached(arn)).and_then(|arn| observed.target_group(arn))
    else {
        return Ok(false);
    };
    let targets = draft.need(&live.targets, Read::Targets, &live.arn).ok_or(Unread)?;
    let is_bound = !draft.model.bindings.contains_key(id)
        || observed.bindings.iter().any(|binding| binding.spec.target_group_arn == live.arn && binding.ready);
    Ok(is_bound && has(targets, TargetState::Healthy) && !has(targets, TargetState::Initial))
}

fn any_healthy(draft: &mut Draft, groups: &[&TargetGroupToken]) -> Result<bool, Unread> {
    let mut answer = Ok(false);
    for group in groups {
        let Some(live) = group.as_literal().and_then(|arn| draft.observed.target_group(arn)) else {
            return Ok(true);
        };
        match draft.need(&live.targets, Read::Targets, &live.arn) {
            Some(targets) if has(targets, TargetState::Healthy) => return Ok(true),
            Some(_) => {}
            None => answer = Err(Unread),
        }
    }
    answer
}

fn has(targets: &[LiveTarget], state: TargetState) -> bool {
    targets.iter().any(|target| target.state == Some(state))
}

/// The `live` actions with the cold groups at weight 0, if AWS allows that.
pub fn at_weight_zero(
    draft: &mut Draft,
    live: &[Action],
    wanted: &[Action],
    cold: &[&Cold],
) -> Result<Option<Vec<Action>>, Unread> {
    let Some(mut forward) = actions::forward(live).cloned() else { return Ok(None) };
    if !draft.gate(Gate::WeightedTargetGroups)
        || live.iter().any(|action| matches!(action, Action::Unknown { .. }))
    {
        return Ok(None);
    }
    if let [lone] = forward.target_groups.as_mut_slice() {
        lone.weight = Some(1);
    }
    // A group that was staged for a change since undone makes room.
    forward.target_groups.retain(|group| {
        group.weight != Some(0)
            || wanted.iter().flat_map(Action::target_groups).any(|one| *one == group.target_group)
    });

    let mut is_sticky = cold.iter().any(|cold| is_true(&cold.spec.attributes, STICKINESS));
    for group in &forward.target_groups {
        let Some(old) = group.target_group.as_literal().and_then(|arn| draft.observed.target_group(arn))
        else {
            return Ok(None);
        };
        if cold.iter().any(|cold| cold.spec.protocol_version != old.spec.protocol_version) {
            return Ok(None);
        }
        let attributes = draft.need(&old.attributes, Read::TargetGroupAttributes, &old.arn).ok_or(Unread)?;
        is_sticky |= is_true(attributes, STICKINESS);
    }
    let added =
        cold.iter().map(|cold| WeightedTargetGroup { target_group: cold.token.clone(), weight: Some(0) });
    forward.target_groups.extend(added);
    if forward.target_groups.len() > GROUPS_PER_FORWARD || (is_sticky && !actions::is_sticky(live)) {
        return Ok(None);
    }
    let others = live.iter().filter(|action| !matches!(action, Action::Forward { .. })).cloned();
    Ok(Some(others.chain([Action::Forward { config: forward }]).collect()))
}

/// No connection comes from this address. The path tells a reader of the console what the rule is for.
pub fn warm_up_conditions() -> Vec<Condition> {
    vec![
        Condition::PathPattern { config: Patterns::wildcards(["/albatross/warm-up"]) },
        Condition::SourceIp { config: Values { values: vec!["0.0.0.0/32".to_owned()] } },
    ]
}

/// Whether these are the conditions of a temporary rule that only lets a target group turn healthy.
pub fn is_warm_up(conditions: &[Condition]) -> bool {
    conditions.iter().any(|condition| matches!(condition, Condition::SourceIp { .. }))
        && Scope::of(conditions) == Scope::of(&warm_up_conditions())
}
