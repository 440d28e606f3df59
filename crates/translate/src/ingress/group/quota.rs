//! Choosing the members to refuse when together they pass a limit.

use std::collections::{BTreeMap, BTreeSet};

use albatross_model::{LoadBalancerType, Model, Quota};
use itertools::Itertools;

use super::agree::{Group, Halt, Included, Obstacle, annotation, halt_for};
use super::placement::Placed;
use super::settle::Settled;
use crate::ingress::{Contribution, keys};
use crate::tags::MAX_TAGS;
use crate::{Fault, Field, Problem, quotas};

const MAX_TARGET_GROUPS: usize = Quota::TargetGroups.by_default();

type Complaint = (Field, Fault);

impl<'a> Group<'a> {
    pub fn check_target_quota(&self, settled: &Settled) -> Result<(), Halt> {
        let serving = self.included.iter().filter(|member| settled.serves(member.used));
        let wants = serving.map(|member| (member, member.used.target_groups().collect()));
        let fault = Fault::new(
            format!(
                "with it the ALB would have more than the {MAX_TARGET_GROUPS} target groups that AWS allows"
            ),
            "use fewer backends, or move it to another group",
        );
        self.share_out(
            wants.collect(),
            |good| good.target_groups().unique().count(),
            MAX_TARGET_GROUPS.saturating_sub(self.unrecorded_rules().unique().count()),
            (Field::Path("spec.rules".to_owned()), fault),
        )
    }

    /// On someone else's ALB, the class's range of priorities is the bound.
    pub fn check_account_quotas(&self, settled: &Settled) -> Result<(), Halt> {
        if self.context.found.is_some() || self.is_recall {
            return Ok(());
        }
        let (alb, all) = (LoadBalancerType::Application, || self.own());
        if let Some((most, fault)) = self.bound(Quota::Listeners(alb), settled.listeners.len())? {
            let wants = all().map(|member| (member, member.used.ports.keys().collect()));
            self.share_out(wants.collect(), |good| good.ports.len(), most, fault)?;
        }

        let certificates = |used: &'a Contribution| {
            let ports = used.ports.iter().filter(|(_, port)| port.is_https).map(|(number, _)| *number);
            ports.cartesian_product(&used.certificates)
        };
        let listed = settled.listeners.values().map(|one| one.listener.certificates.len());
        let defaults = listed.clone().filter(|count| *count > 0).count();
        if let Some((most, fault)) = self.bound(Quota::Certificates(alb), listed.sum::<usize>() - defaults)? {
            let wants = all().map(|member| (member, certificates(member.used).collect()));
            self.share_out(wants.collect(), |good| certificates(good).count(), most + defaults, fault)?;
        }

        let at_most = |used: &Contribution| used.routes.len() * settled.serving_ports(used).count();
        let (kept, asked) = (self.unrecorded_rules().count(), all().map(|member| at_most(member.used)));
        if let Some((most, fault)) = self.bound(Quota::Rules, kept + asked.sum::<usize>())? {
            let mut rules = BTreeMap::<_, BTreeSet<_>>::new();
            let listeners = settled.listeners.values().map(|one| &one.listener);
            for listener in listeners {
                let is_rule =
                    |one: &Placed| one.is_kept() && (one.answers_challenge || !settled.redirects(listener));
                for one in self.place_routes(listener).into_iter().filter(is_rule) {
                    let index = one.member.index;
                    rules.entry(index).or_default().insert((index, listener.port, one.route.position));
                }
            }
            let wants = all().map(|member| (member, rules.remove(&member.index).unwrap_or_default()));
            self.share_out(wants.collect(), at_most, most.saturating_sub(kept), fault)?;
        }
        Ok(())
    }

    /// The target group of each live rule that stays for a member which is left out. These take room too.
    fn unrecorded_rules(&self) -> impl Iterator<Item = &'a str> {
        let unrecorded = self.refused.iter().filter(|one| one.is_unrecorded() && !one.is_sibling);
        let prefixes = unrecorded.map(|one| format!("{}-", one.name())).collect_vec();
        let listeners = self.context.live.listeners().take(if prefixes.is_empty() { 0 } else { usize::MAX });
        let actions = listeners.flat_map(|one| &one.rules).filter_map(|rule| rule.spec.actions.last());
        actions.filter_map(|action| self.first_own_target_group(action)).filter(move |id| {
            prefixes.iter().any(|prefix| id.starts_with(prefix))
                && !self.own().any(|member| id.starts_with(&format!("{}-", member.used.ingress)))
        })
    }

    /// The known quota that `wanted` exceeds, and what to tell those that do not fit.
    fn bound(&self, quota: Quota, wanted: usize) -> Result<Option<(usize, Complaint)>, Halt> {
        let bound = quotas::exceeded(self.context.facts, self.context.live, quota, wanted);
        let bound = bound.map_err(|stop| self.halt(field_of(quota), |_| true, stop))?;
        Ok(bound.filter(|bound| !bound.is_assumed).map(|bound| (bound.most, (field_of(quota), bound.fault))))
    }

    /// Warns the last member that has changed of each assumed quota that the model exceeds.
    pub fn quota_warnings(&self, model: &Model) -> Vec<(usize, Problem)> {
        let Some(member) = self.own().rfind(|member| member.is_changed && model.existing_alb.is_none())
        else {
            return Vec::new();
        };
        let warning = |(quota, wanted)| {
            let bound = quotas::exceeded(self.context.facts, self.context.live, quota, wanted).ok()??;
            bound.is_assumed.then(|| (member.index, member.place(&field_of(quota)).warning(bound.fault)))
        };
        quotas::demands(model).into_iter().filter_map(warning).collect()
    }

    /// The ALB gets the tags of all members.
    pub fn check_tag_quota(&self) -> Result<(), Halt> {
        let defaults = &self.context.settings.default_tags;
        let own = |used: &'a Contribution| used.tags.keys().filter(|key| !defaults.contains_key(*key));
        let wants = self.included.iter().map(|member| (member, own(member.used).collect()));
        let cause =
            format!("with its tags the ALB would have more than the {MAX_TAGS} that there is room for");
        let fault = (annotation(&keys::TAGS), Fault::new(cause, "remove some"));
        let room = MAX_TAGS.saturating_sub(defaults.len());
        let mut shared_out = self.share_out(wants.collect(), |good| own(good).count(), room, fault);
        if let Err(Halt::Clash(clash)) = &mut shared_out {
            clash.iter_mut().for_each(|blame| blame.obstacle = Obstacle::Tags);
        }
        shared_out
    }

    /// Gives room first to the included members that have not grown, then to the others in the group's order, and
    /// refuses all for which none is left. `size` tells how much a last good version takes.
    pub fn share_out<T: Ord>(
        &self,
        mut wants: Vec<(&Included<'a>, BTreeSet<T>)>,
        size: impl Fn(&'a Contribution) -> usize,
        limit: usize,
        (field, fault): Complaint,
    ) -> Result<(), Halt> {
        if wants.iter().flat_map(|(_, items)| items).collect::<BTreeSet<_>>().len() <= limit {
            return Ok(());
        }
        let had = |member: &Included<'a>| member.last_good.map_or(0, &size);
        let has_grown = |member: &Included<'a>, items: &BTreeSet<T>| items.len() > had(member);
        wants.sort_by_cached_key(|(member, items)| {
            let has_new_group = member.used.targets.values().any(|one| self.live_family(one).is_none());
            (items.len() > limit, has_grown(member, items), has_new_group)
        });
        // One that is refused falls back on its last good version, which needs its room.
        let grown = wants.iter().filter(|(member, items)| has_grown(member, items));
        let mut reserved: usize = grown.map(|(member, _)| had(member)).sum();
        let (mut given, mut clash) = (BTreeSet::new(), Vec::new());
        for (member, items) in &wants {
            let more = items.iter().filter(|item| !given.contains(item)).count();
            let for_others = if has_grown(member, items) { reserved - had(member) } else { 0 };
            if given.len() + more + for_others <= limit {
                given.extend(items);
                reserved -= if has_grown(member, items) { had(member) } else { 0 };
            } else {
                let problem = member.place(&field).refusal(fault.clone());
                clash.push(member.blame(problem, Obstacle::Room));
            }
        }
        halt_for(clash)
    }
}

fn field_of(quota: Quota) -> Field {
    match quota {
        Quota::Rules | Quota::TargetGroups | Quota::Targets => Field::Path("spec.rules".to_owned()),
        Quota::Listeners(_) => annotation(&keys::LISTEN_PORTS),
        Quota::Certificates(_) => annotation(&keys::CERTIFICATE_ARN),
        Quota::InboundRules => annotation(&keys::INBOUND_CIDRS),
    }
}
