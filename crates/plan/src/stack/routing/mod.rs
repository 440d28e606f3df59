//! Changing a listener's rules and default action so that no request goes to a third place.
//!
//! ```text
//! old rules                      rewrite those that can safely change where they stand
//! old rules, new rules           create the others last, where they get only what fell through
//! wanted rules, obsolete rules   reorder in one call, if the order decides any request
//! wanted rules                   change the default action, then delete from the back
//! ```
//!
//! A rule that waits for its target group is left out of all this, with the later ones that overlap it. Once
//! the wait has become a hold, what is live stands in for that rule, and the others go ahead.

mod actions;
mod scope;
mod staging;
mod steps;
mod table;

use std::collections::BTreeSet;

use albatross_model::observed::{LiveListener, LiveRule};
use albatross_model::{Action, Listener, ResourceKey, Rule};

pub use self::actions::{forbids_sticky_targets, forwards, preparations, unavailable, wanted_actions};
pub use self::scope::Scope;
pub use self::staging::is_warm_up;
use self::steps::Steps;
use super::draft::Draft;
use super::succession;
use crate::{HoldReason, Op};

const LAST_PRIORITY: u16 = 50_000;

/// What the listeners of one load balancer share.
pub struct Router<'a> {
    /// How many more rules fit, if the quota is known and the wanted rules fit it.
    room: Option<usize>,
    /// No rule gets a later priority.
    last_priority: u16,
    /// What is full when there is no room, and what to do about it.
    limit: (&'static str, &'static str),
    /// The IDs of the target groups that this plan attaches.
    staged: BTreeSet<&'a str>,
    /// A rule for which there was no room.
    starved: Option<ResourceKey>,
    /// An obsolete rule that can go out of turn, and its ARN.
    expendable: Option<(ResourceKey, &'a str)>,
    /// Some listener has a step to take, or something to wait for.
    is_moving: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Routed {
    /// After this plan the listener has every wanted rule.
    pub is_complete: bool,
    /// It already routes as wanted.
    pub is_settled: bool,
}

impl<'a> Router<'a> {
    pub fn new(draft: &Draft, wanted: &[(&String, &Listener)], live: &[LiveListener]) -> Self {
        let used: usize = live.iter().map(|listener| listener.rules.len()).sum();
        let needed = || wanted.iter().map(|(id, _)| draft.model.rules_of(id).len()).sum::<usize>();
        // Rules that cannot fit are created all the same, so that AWS's refusal names one of them.
        let quota = draft
            .policy
            .learnt
            .rule_quota
            .map(|quota| quota.max(used))
            .filter(|quota| succession::may_make_room(needed(), *quota));
        let room = quota.map(|quota| quota - used);
        let fix = "raise the quota \"Rules per Application Load Balancer\"";
        Self::limited(room, LAST_PRIORITY, ("the load balancer is at its quota of rules", fix))
    }

    /// For one listener that has only the priorities from 1 to `places`, `used` of them taken, and that
    /// may need `more`. Where that is tight, it is treated as a quota.
    pub fn within(places: usize, used: usize, more: usize) -> Self {
        let room = (places < 5 * (used + more + 2)).then(|| places.saturating_sub(used));
        let limit = ("the class's range of priorities is full", "widen its albatross/priority-range");
        Self::limited(room, u16::try_from(places).unwrap_or(LAST_PRIORITY), limit)
    }

    fn limited(room: Option<usize>, last_priority: u16, limit: (&'static str, &'static str)) -> Self {
        let staged = BTreeSet::new();
        Self { room, last_priority, limit, staged, starved: None, expendable: None, is_moving: false }
    }

    /// Plans the way from a listener's live `rules` and `default` action to the model's.
    pub fn route(
        &mut self,
        draft: &mut Draft<'a>,
        key: &ResourceKey,
        wanted: &'a Listener,
        rules: &'a [LiveRule],
        default: &[Action],
        after: Vec<usize>,
    ) -> Routed {
        Steps::new(draft, self, key, wanted, rules, default, after).take()
    }

    /// At the quota, with no safe step left, gives something up. Says whether that is the `old` listeners.
    pub fn make_room(self, draft: &mut Draft, old: &[&LiveListener]) -> bool {
        let Some(starved) = self.starved.filter(|_| !self.is_moving) else { return false };
        let (full, fix) = self.limit;
        if old.iter().any(|listener| !listener.rules.is_empty()) {
            let message = format!(
                "{full}, so its old listeners go before the new ones have their rules; {fix} to avoid this"
            );
            draft.announce(&starved, message);
            return true;
        }
        if let Some((key, arn)) = self.expendable {
            let message = format!(
                "{full}, so old rules go before the new ones stand, and for a moment their requests fall through \
                 to later rules; {fix} to avoid this"
            );
            draft.announce(&starved, message);
            draft.push(&key, Op::DeleteRule { arn: arn.to_owned() }, &[]);
        } else {
            let message = format!(
                "{full}, and making room would let requests past their authentication, so the old rules stay; \
                 {fix}, or change fewer rules at once"
            );
            draft.hold(&starved, HoldReason::RuleQuota, message);
        }
        false
    }
}

/// Holds a change that has no way round moving rules, which the IAM policy does not allow.
pub fn hold_unmovable(draft: &mut Draft, key: &ResourceKey, why: &str) {
    let message = format!(
        "{why}, and the IAM policy lacks elasticloadbalancing:SetRulePriorities to move rules; allow that"
    );
    draft.hold(key, HoldReason::RuleQuota, message);
}

/// Whether a live rule does what a wanted one, with its tokens resolved, would. Priority and tags are not
/// compared, nor are OIDC credentials that the wanted rule does not know.
pub fn is_same_rule(live: &Rule, wanted: &Rule) -> bool {
    let mut actions = wanted.actions.clone();
    if let Some(live) = actions::oidc(&live.actions) {
        actions::keep_credentials(&mut actions, live);
    }
    has_same_conditions(live, wanted) && table::does_the_same(live, wanted, &actions)
}

pub fn has_same_conditions(live: &Rule, wanted: &Rule) -> bool {
    Scope::of(&live.conditions) == Scope::of(&wanted.conditions)
}
