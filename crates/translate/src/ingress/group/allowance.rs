//! The limit on one namespace's rules in a group.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::agree::{Group, Halt, Included, Obstacle, halt_for};
use super::settle::Settled;
use crate::ingress::Contribution;
use crate::ingress::matching::canonical;
use crate::ingress::sharing::NAMESPACE_RULE_LIMIT;
use crate::{Fault, Field};

impl Group<'_> {
    /// What is live stays even if the limit is lowered, so only growth is refused.
    pub fn check_allowance(&self, settled: &Settled) -> Result<(), Halt> {
        let Some(limit) = self.context.sharing.rule_limit.filter(|_| !self.is_recall) else { return Ok(()) };
        let size = |used: &Contribution| used.routes.len() * settled.serving_ports(used).count();
        let live: BTreeSet<_> = (self.context.live.listeners())
            .flat_map(|listener| listener.rules.iter().map(|rule| canonical(&rule.spec.conditions)))
            .collect();
        let size_if_live = |used: &Contribution| {
            let routes = used.routes.iter().filter(|route| live.contains(&canonical(&route.conditions)));
            routes.count() * settled.serving_ports(used).count()
        };
        let kept = |member: &Included| match member.last_good {
            Some(good) => size(good).min(size(member.used)),
            None if member.may_be_live => size_if_live(member.used),
            None => 0,
        };
        let mut clash = Vec::new();
        for (namespace, members) in self.own().into_group_map_by(|member| member.namespace()) {
            let unrecorded =
                self.refused.iter().filter(|one| one.is_unrecorded() && one.namespace() == namespace);
            let mut count = self.context.roster.rules_elsewhere.get(namespace).copied().unwrap_or_default()
                + unrecorded.map(|one| size_if_live(one.known())).sum::<usize>()
                + members.iter().map(|member| kept(member)).sum::<usize>();
            // A member that moves here brings rules that the namespace has already.
            let growth = |member: &Included| size(member.used) - kept(member);
            let (moving, others): (Vec<_>, Vec<_>) = members
                .into_iter()
                .partition(|member| self.context.roster.brings_applied_version(&member.name()));
            count += moving.into_iter().map(growth).sum::<usize>();
            for member in others.into_iter().filter(|member| growth(member) > 0) {
                if count + growth(member) <= limit {
                    count += growth(member);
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
}
