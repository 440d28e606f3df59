//! The limit on one namespace's rules in a group.

use std::collections::BTreeMap;

use albatross_model::{Condition, ObjectName};
use itertools::Itertools;

use super::agree::{Group, Halt, Obstacle, halt_for};
use super::settle::Settled;
use crate::ingress::Contribution;
use crate::ingress::matching::canonical;
use crate::ingress::sharing::NAMESPACE_RULE_LIMIT;
use crate::{Fault, Field};

impl<'a> Group<'a> {
    /// What is live stays even if the limit is lowered, so only growth is refused.
    pub fn check_allowance(&self, settled: &Settled) -> Result<(), Halt> {
        let Some(limit) = self.context.sharing.rule_limit.filter(|_| !self.is_recall) else { return Ok(()) };
        let size = |used: &Contribution| used.routes.len() * settled.serving_ports(used).count();
        // A version that redirected to HTTPS had no rules on its HTTP ports.
        let ports_of = |good: &'a Contribution| {
            let had_rules =
                |port: &u16| good.alb.ssl_redirect.is_none() || good.ports[port].is_https || good.imports;
            settled.serving_ports(good).filter(had_rules)
        };
        let mut unclaimed = self.unclaimed_rules();
        let mut take_live = |used: &Contribution| take_all(&mut unclaimed, used, settled.serving_ports(used));
        // A member that moves here and is left out still has its rules on its old ALB.
        let stranded = self.context.roster.rules_arriving.iter().map(|(name, rules)| (name.clone(), *rules));
        let stranded = stranded.filter(|(name, _)| self.own().all(|member| member.name() != *name));
        let left_out = stranded.chain(self.kept_rules()).into_grouping_map().max();
        let mut clash = Vec::new();
        let by_namespace = self.own().into_group_map_by(|member| member.namespace());
        for (namespace, members) in by_namespace.into_iter().sorted_by_key(|(namespace, _)| *namespace) {
            // An included member cannot claim these as its own.
            for one in self.refused.iter().filter(|one| one.is_unrecorded() && one.namespace() == namespace) {
                take_live(one.known());
            }
            let kept = left_out.iter().filter(|(name, _)| name.namespace == namespace);
            let mut count = self.context.roster.rules_elsewhere.get(namespace).copied().unwrap_or_default()
                + kept.map(|(_, rules)| rules).sum::<usize>();
            let mut growing = Vec::new();
            for member in members {
                // A member that moves here brings rules that the namespace has already.
                let former =
                    self.context.roster.seats.get(&member.name()).and_then(|seat| seat.former.as_ref());
                let had = match (member.last_good, former) {
                    (Some(good), _) if good == member.used => size(good),
                    (Some(good), _) => good.routes.len() * ports_of(good).count(),
                    (None, Some(former)) => former.conditions.len() * ports_of(&former.shared).count(),
                    (None, None) if member.may_be_live => take_live(member.used),
                    (None, None) => 0,
                };
                count += had.min(size(member.used));
                growing.push((member, size(member.used).saturating_sub(had)));
            }
            for (member, growth) in growing.into_iter().filter(|(_, growth)| *growth > 0) {
                if count + growth <= limit {
                    count += growth;
                    continue;
                }
                let fault = Fault::new(
                    format!(
                        "with it namespace {namespace} would have more than its {limit} rules in the group"
                    ),
                    format!(
                        "use fewer paths or ports, or have the class's {} raised",
                        NAMESPACE_RULE_LIMIT.as_str()
                    ),
                );
                let problem = member.place(&Field::Path("spec.rules".to_owned())).refusal(fault);
                clash.push(member.blame(problem, Obstacle::Allowance));
            }
        }
        halt_for(clash)
    }

    /// How many live rules stay for each member that is left out.
    pub fn kept_rules(&self) -> BTreeMap<ObjectName, usize> {
        let unrecorded =
            self.refused.iter().filter(|one| one.is_unrecorded() && !one.is_sibling).collect_vec();
        if unrecorded.is_empty() {
            return BTreeMap::new();
        }
        let mut unclaimed = self.unclaimed_rules();
        let asked = unrecorded.iter().map(|one| {
            (one.name(), take_all(&mut unclaimed, one.known(), one.known().ports.keys().copied()))
        });
        let mut kept: BTreeMap<_, _> = asked.collect();
        // A manifest may have changed since, so the other rules go by their target groups.
        let names = self.own().map(|member| member.name()).chain(kept.keys().cloned());
        let prefixes = names.map(|name| (format!("{name}-"), name)).collect_vec();
        for id in unclaimed.values().flatten().flatten() {
            let owners = prefixes.iter().filter(|(prefix, _)| id.starts_with(prefix));
            let owner = owners.max_by_key(|(prefix, _)| prefix.len());
            if let Some(count) = owner.and_then(|(_, name)| kept.get_mut(name)) {
                *count += 1;
            }
        }
        kept
    }

    /// The live rules that no record accounts for. Anyone can copy a rule's manifest, so each counts only once.
    fn unclaimed_rules(&self) -> Rules<'a> {
        let mut rules = Rules::new();
        for listener in self.context.live.listeners() {
            for rule in &listener.rules {
                let target_group =
                    rule.spec.actions.last().and_then(|action| self.first_own_target_group(action));
                rules
                    .entry((listener.spec.port, canonical(&rule.spec.conditions)))
                    .or_default()
                    .push(target_group.filter(|id| id.contains('/')));
            }
        }
        for good in self.own().filter_map(|member| member.last_good) {
            take_all(&mut rules, good, good.ports.keys().copied());
        }
        rules
    }
}

/// By port and conditions, the ID of the target group that each rule forwards to, if that names a namespace.
type Rules<'a> = BTreeMap<(u16, Vec<Condition>), Vec<Option<&'a str>>>;

/// Removes the rules that may be a member's on some ports, and tells how many there were.
fn take_all(rules: &mut Rules, used: &Contribution, ports: impl Iterator<Item = u16>) -> usize {
    let wanted = ports.cartesian_product(&used.routes);
    wanted.filter(|(port, route)| take(rules, (*port, &route.conditions), used.namespace())).count()
}

/// Removes a rule that may be the namespace's, and tells whether there was one.
fn take(rules: &mut Rules, (port, conditions): (u16, &[Condition]), namespace: &str) -> bool {
    let Some(all) = rules.get_mut(&(port, canonical(conditions))) else { return false };
    let is_own = |id: &str| id.split_once('/').is_some_and(|(its, _)| its == namespace);
    let at =
        all.iter().position(|id| id.is_some_and(is_own)).or_else(|| all.iter().position(Option::is_none));
    at.map(|at| all.swap_remove(at)).is_some()
}
