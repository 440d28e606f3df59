//! The steps for one listener, each planned against the table as the earlier ones leave it.

mod warming;

use std::collections::BTreeSet;

use albatross_model::observed::LiveRule;
use albatross_model::{Action, Listener, ResourceKey, ResourceKind, Rule, StackId, Tags, Token, rule_id};
use itertools::Itertools;

use super::scope::Scope;
use super::staging::{self, Unread};
use super::table::{Slot, Table, Wanted};
use super::{Routed, Router, actions};
use crate::Op;
use crate::stack::draft::Draft;
use crate::stack::tags;

/// More than an ALB holds by default. Ordering a plan's steps takes time by the square of their number.
const NEW_RULES_PER_PLAN: usize = 128;

pub struct Steps<'s, 'a> {
    draft: &'s mut Draft<'a>,
    router: &'s mut Router<'a>,
    key: &'s ResourceKey,
    listener: &'a Listener,
    table: Table<'a>,
    warm_ups: Vec<&'a LiveRule>,
    /// Of live rules and of the warm-up rules of this plan.
    used_priorities: BTreeSet<u16>,
    live_default: &'s [Action],
    default: Vec<Action>,
    /// What every step waits for.
    after: Vec<usize>,
    /// Each step so far, with the requests that it may reroute.
    taken: Vec<(usize, Vec<Scope>)>,
    /// The table has what is live in place of some route that is wanted.
    is_held: bool,
}

impl<'s, 'a> Steps<'s, 'a> {
    pub fn new(
        draft: &'s mut Draft<'a>,
        router: &'s mut Router<'a>,
        key: &'s ResourceKey,
        listener: &'a Listener,
        rules: &'a [LiveRule],
        live_default: &'s [Action],
        after: Vec<usize>,
    ) -> Self {
        let (warm_ups, real): (Vec<_>, Vec<_>) =
            rules.iter().partition(|rule| staging::is_warm_up(&rule.spec.conditions));
        let slot = |live: &'a LiveRule| Slot {
            token: Token::literal(&live.arn),
            live: Some(live),
            priority: live.spec.priority,
            scope: Scope::of(&live.spec.conditions),
            wanted: None,
        };
        let slots = real.into_iter().map(slot).collect_vec();
        let mut wanted = Vec::new();
        for (id, model) in draft.model.rules_of(&key.id) {
            let (key, scope) = (ResourceKey::new(ResourceKind::Rule, id), Scope::of(&model.conditions));
            let secret_holder =
                slots.iter().find(|slot| actions::oidc(slot.live_actions()).is_some() && slot.scope == scope);
            let actions =
                actions::wanted_actions(draft, &key, &model.actions, secret_holder.map(Slot::live_actions));
            wanted.push(Wanted { key, model, actions, scope, is_waiting: false });
        }
        let default = actions::wanted_actions(draft, key, &listener.default_actions, Some(live_default));
        let mut table = Table { wanted, slots, has_wanted_default: actions::satisfy(live_default, &default) };
        table.pair();
        let used_priorities = rules.iter().map(|rule| rule.spec.priority).collect();
        Self {
            draft,
            router,
            key,
            listener,
            table,
            warm_ups,
            used_priorities,
            live_default,
            default,
            after,
            taken: Vec::new(),
            is_held: false,
        }
    }

    pub fn take(mut self) -> Routed {
        self.track_unchanged();
        self.remove_warm_ups();
        let is_complete = self.reroute().unwrap_or_else(|Unread| {
            self.router.is_moving = true;
            false
        });
        let is_settled = is_complete && self.taken.is_empty() && self.table.has_wanted_default;
        self.router.is_moving |= !self.taken.is_empty();
        // Upstream takes a rule that signs in for its own only at the model's priority, and would write it anew behind
        // the others. A Gateway's rules are sorted by their paths, so nearly every edit would move many.
        if is_settled && !matches!(self.draft.model.id, StackId::Gateway(..)) {
            self.renumber();
        }
        Routed { is_complete, is_settled: is_settled && !self.is_held }
    }

    fn reroute(&mut self) -> Result<bool, Unread> {
        let default_waits = self.stage()?;
        self.rewrite();
        let can_reorder = !self.draft.policy.learnt.cannot_reorder;
        if !can_reorder {
            self.table.unpair_misplaced();
        }
        let placed = self.create();
        self.delete();
        if can_reorder {
            self.reorder(&placed);
        }
        if !self.table.has_wanted_default && !default_waits && self.table.can_change_default() {
            let actions = self.default.clone();
            self.step(
                self.key,
                Op::SetDefaultActions { listener: Token::to(&self.key.id), actions },
                everything(),
            );
            self.table.has_wanted_default = true;
        }
        self.delete();

        let mut obsolete = self.table.obsolete().into_iter().rev();
        let expendable = obsolete
            .find(|at| self.table.keeps_authentication_without(*at, self.live_default, &self.default));
        if let Some(live) = expendable.and_then(|at| self.table.slots[at].live) {
            self.router.expendable = Some((self.key_of(live), &live.arn));
        }
        Ok(placed.len() == self.table.wanted.len())
    }

    /// Adds a change after the earlier steps that concern any of the same requests.
    fn step(&mut self, key: &ResourceKey, op: Op, scopes: Vec<Scope>) -> usize {
        let related =
            |earlier: &[Scope]| itertools::iproduct!(earlier, &scopes).any(|(a, b)| a.may_overlap(b));
        let mut after =
            self.taken.iter().filter(|(_, earlier)| related(earlier)).map(|(index, _)| *index).collect_vec();
        after.extend(&self.after);
        after.extend(actions::preparations(self.draft, op.actions()).into_iter().flatten());
        let index = self.draft.push(key, op, &after);
        self.taken.push((index, scopes));
        index
    }

    fn key_of(&self, live: &LiveRule) -> ResourceKey {
        ResourceKey::new(ResourceKind::Rule, rule_id(self.listener.port, live.spec.priority))
    }

    fn track_unchanged(&mut self) {
        let mut unchanged = Vec::new();
        for slot in &self.table.slots {
            if let Some((live, wanted)) = slot.live.zip(slot.wanted.map(|index| &self.table.wanted[index])) {
                tags::track(self.draft, &wanted.key, &live.arn, live.tags.as_ref(), &wanted.model.tags);
                unchanged.push((&wanted.key, live.spec.actions.as_slice(), &wanted.actions));
            }
        }
        unchanged.extend(self.table.has_wanted_default.then_some((
            self.key,
            self.live_default,
            &self.default,
        )));
        for (key, live, wanted) in unchanged {
            self.draft.plan.pending.remove(key);
            if actions::is_sticky(live) && !actions::is_sticky(wanted) {
                let message = "its target group stickiness is no longer set, and stays in force; set `enabled` to false to remove it";
                self.draft.notice(key, message.to_owned());
            }
        }
    }

    /// Turns obsolete rules into missing ones where they stand.
    fn rewrite(&mut self) {
        for index in self.table.missing() {
            let (table, wanted) = (&self.table, &self.table.wanted[index]);
            let mut candidates = table.obsolete();
            candidates.sort_by_key(|at| {
                (table.slots[*at].scope != wanted.scope, table.slots[*at].priority != wanted.model.priority)
            });
            let fits = |at: &usize| {
                let slot = &table.slots[*at];
                let has_secret = slot.scope == wanted.scope && actions::oidc(slot.live_actions()).is_some();
                if actions::needs_live_secret(&wanted.actions) {
                    has_secret
                } else {
                    table.can_rewrite(*at, index)
                }
            };
            let Some(at) = candidates.into_iter().filter(|_| !wanted.is_waiting).find(fits) else { continue };
            let Some(live) = table.slots[at].live else { continue };
            let spec = Rule { priority: live.spec.priority, ..spec(wanted, Tags::new()) };
            let reset_transforms = spec.transforms.is_empty() && !live.spec.transforms.is_empty();
            let (key, scope) = (wanted.key.clone(), wanted.scope.clone());
            let scopes = vec![std::mem::replace(&mut self.table.slots[at].scope, scope.clone()), scope];
            self.table.slots[at].wanted = Some(index);
            self.step(&key, Op::ModifyRule { arn: live.arn.clone(), spec, reset_transforms }, scopes);
            tags::ask(self.draft, &live.arn, &live.tags);
        }
    }

    /// Creates missing rules behind all others. Returns the wanted rules that may take their requests now.
    fn create(&mut self) -> Vec<usize> {
        let (mut placed, mut left_out) = (Vec::new(), Vec::<Scope>::new());
        let most_slots = self.table.slots.len() + NEW_RULES_PER_PLAN;
        for index in 0..self.table.wanted.len() {
            if self.table.slots.len() == most_slots {
                break;
            }
            let (wanted, exists) = (&self.table.wanted[index], self.table.has(index));
            let is_held = (wanted.is_waiting && !exists)
                || left_out.iter().any(|earlier| earlier.may_overlap(&wanted.scope));
            let is_starved = !exists && !is_held && self.router.room == Some(0);
            if is_starved {
                self.router.starved.get_or_insert_with(|| wanted.key.clone());
            }
            let last = self.table.slots.last().map_or(0, |slot| slot.priority);
            let is_past_the_end = !exists
                && !is_held
                && !is_starved
                && self.draft.policy.learnt.cannot_reorder
                && last >= self.router.last_priority;
            if is_past_the_end {
                super::hold_unmovable(self.draft, &wanted.key, "no priority is free behind the last rule");
            }
            if is_held || is_starved || is_past_the_end {
                left_out.push(wanted.scope.clone());
                continue;
            }
            placed.push(index);
            if !exists {
                self.append(index);
            }
        }
        placed
    }

    fn append(&mut self, index: usize) {
        let last = |table: &Table| table.slots.last().map_or(0, |slot| slot.priority);
        // Upstream parks obsolete rules at the very end, where no new rule fits behind them.
        let crowded = self.router.last_priority - self.router.last_priority / 5;
        let is_sparse = usize::from(last(&self.table)) > self.table.slots.len();
        if last(&self.table) >= crowded && is_sparse && !self.draft.policy.learnt.cannot_reorder {
            self.set_priorities((0..self.table.slots.len()).zip(1..).collect());
        }
        let wanted = &self.table.wanted[index];
        let (key, scope) = (wanted.key.clone(), wanted.scope.clone());
        let priority = wanted.model.priority.max(last(&self.table) + 1);
        let spec = Rule { priority, ..spec(wanted, self.draft.tags(&key, &wanted.model.tags)) };
        self.step(&key, Op::CreateRule { spec }, vec![scope.clone()]);
        self.table.slots.push(Slot {
            token: Token::to(key.id),
            live: None,
            priority,
            scope,
            wanted: Some(index),
        });
        self.router.room = self.router.room.map(|room| room.saturating_sub(1));
    }

    fn delete(&mut self) {
        for at in self.table.obsolete().into_iter().rev() {
            if let Some(live) = self.table.slots[at].live.filter(|_| self.table.can_release(at, None)) {
                let slot = self.table.slots.remove(at);
                self.step(&self.key_of(live), Op::DeleteRule { arn: live.arn.clone() }, vec![slot.scope]);
            }
        }
    }

    /// Moves the `placed` rules ahead of the rest, if that reroutes anything.
    fn reorder(&mut self, placed: &[usize]) {
        let Table { wanted, slots, .. } = &self.table;
        let rank = |at: &usize| slots[*at].wanted.filter(|index| placed.contains(index));
        let order = (0..slots.len()).sorted_by_key(|at| rank(at).unwrap_or(usize::MAX)).collect_vec();
        // With no room to create a rule, an obsolete one may be fit for rewriting once it stands behind.
        let may_help = self.router.starved.is_some() && self.taken.is_empty() && !order.is_sorted();
        if !may_help && !self.table.is_rerouted_by(&order) {
            return;
        }
        let mut behind = wanted.last().map_or(0, |last| last.model.priority) + 1;
        let mut number = |at: &usize| match rank(at) {
            Some(index) => wanted[index].model.priority,
            None => {
                behind += 1;
                behind
            }
        };
        let numbered = order.into_iter().map(|at| (at, number(&at))).collect();
        self.set_priorities(numbered);
    }

    fn set_priorities(&mut self, mut numbered: Vec<(usize, u16)>) {
        if numbered.iter().any(|(_, priority)| *priority > self.router.last_priority) {
            numbered.iter_mut().zip(1..).for_each(|((_, priority), dense)| *priority = dense);
        }
        let mut priorities = Vec::new();
        for (at, priority) in numbered {
            let slot = &mut self.table.slots[at];
            if std::mem::replace(&mut slot.priority, priority) != priority {
                priorities.push((slot.token.clone(), priority));
            }
        }
        self.table.slots.sort_by_key(|slot| slot.priority);
        self.step(self.key, Op::SetRulePriorities { priorities }, everything());
    }

    /// Gives the rules the model's priorities, which reroutes nothing.
    fn renumber(&mut self) {
        let Table { wanted, slots, .. } = &self.table;
        let priorities = (slots.iter())
            .filter_map(|slot| Some((slot, wanted[slot.wanted?].model.priority)))
            .filter(|(slot, priority)| slot.priority != *priority)
            .map(|(slot, priority)| (slot.token.clone(), priority))
            .collect_vec();
        if priorities.is_empty() || !self.table.obsolete().is_empty() {
            return;
        }
        if self.draft.policy.learnt.cannot_reorder {
            let message = "its rules route as wanted but keep other priorities, and moving one means writing it anew, \
                           since the IAM policy lacks elasticloadbalancing:SetRulePriorities; allow that";
            return self.draft.notice(self.key, message.to_owned());
        }
        self.draft.push(self.key, Op::SetRulePriorities { priorities }, &[]);
    }
}

fn spec(wanted: &Wanted, tags: Tags) -> Rule {
    Rule { actions: wanted.actions.clone(), tags, ..wanted.model.clone() }
}

fn everything() -> Vec<Scope> {
    vec![Scope::default()]
}
