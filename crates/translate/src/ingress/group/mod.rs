//! The members' contributions to one model, with each member's faults kept to itself.

mod agree;
mod allowance;
mod assemble;
mod certificates;
mod contain;
mod existing;
mod exposure;
mod frontend_nlb;
mod listeners;
mod notices;
mod ownership;
mod placement;
mod precedence;
mod quota;
mod restrictions;
mod settle;
mod siblings;
mod stand_ins;
mod stated;
mod tenancy;
mod unwatched;
mod warnings;

use std::collections::BTreeMap;

use albatross_model::facts::Needs;
use albatross_model::{Facts, Model, ObjectName, Observed, ResourceKey, ResourceKind, Settings, StackId};
use itertools::Itertools;

use self::contain::{Candidate, Candidates, Version};
use super::draft::{Draft, Restriction};
use super::member::{self, Features};
use super::overflow::Standing;
use super::sharing::Sharing;
use super::{Context, ExistingListeners, GroupBuild, Member, MemberBuild, Outcome, policy};
use crate::{Objects, Problem, Report, Stop, security_groups};

/// Builds the model of a group from its members, given in any order.
pub fn build_group(
    settings: &Settings,
    stack: &StackId,
    members: &[Member],
    objects: &dyn Objects,
    facts: &Facts,
    live: &Observed,
) -> Result<GroupBuild, Needs> {
    build((settings, stack, objects, facts, live), members, false)
}

/// The model that the members' last good versions gave, to hold against what is live.
pub fn recall_group(
    settings: &Settings,
    stack: &StackId,
    members: &[Member],
    objects: &dyn Objects,
    facts: &Facts,
    live: &Observed,
) -> Result<Option<Model>, Needs> {
    Ok(build((settings, stack, objects, facts, live), members, true)?.model)
}

fn build(
    (settings, stack, objects, facts, live): (&Settings, &StackId, &dyn Objects, &Facts, &Observed),
    members: &[Member],
    is_recall: bool,
) -> Result<GroupBuild, Needs> {
    let found = match ExistingListeners::of(stack, objects).map(|existing| existing.find(live)) {
        Some(Ok(found)) => Some(found),
        Some(Err(problem)) => return Ok(unbuilt(members, Some(*problem))),
        // Without its class, every member is held or has left.
        None if matches!(stack, StackId::Existing(_)) => return Ok(unbuilt(members, None)),
        None => None,
    };
    let roster = &*objects.roster(stack).unwrap_or_default();
    let (members, siblings) = roster.with_siblings(members);
    let sharing = &Sharing::of(stack, objects, members.iter().map(|member| member.ingress));
    let context = Context { settings, stack, objects, facts, live, found: found.as_ref(), roster, sharing };
    let mut candidates =
        Candidates { context, all: build_members(context, &members, &siblings, is_recall)?, is_recall };
    candidates.wait_for_siblings();
    let mut verdicts = candidates.contain()?;

    let group = candidates.group(&verdicts);
    let mut build = GroupBuild::default();
    let (mut warnings, mut notices, mut arrivals) = (Vec::new(), Vec::new(), BTreeMap::new());
    if let Ok(Some(settled)) = group.settle() {
        let backend_group = settled.uses_backend_group().then(|| security_groups::backend(settings, facts));
        match backend_group.transpose() {
            Ok(backend_group) => {
                build.uses_backend_security_group = backend_group.is_some();
                warnings = group.warnings(&settled);
                warnings.extend(group.certificate_warnings(&settled)?);
                warnings.extend(candidates.sibling_warnings(&verdicts));
                let owners = group.host_owners();
                warnings.extend(owners.warnings());
                arrivals = owners.arrivals();
                build.certificates = group.certificates_by_namespace();
                let takings = group.takings(&settled, true);
                notices = [takings.notices, group.notices(&settled)].concat();
                build.stated = group.stated(&settled);
                let (model, origins) = group.assemble(&settled, backend_group, &takings.handovers);
                warnings.extend(group.quota_warnings(&model));
                (build.model, build.origins) = (Some(model), origins);
            }
            Err(Stop::Needs(needs)) => return Err(needs),
            Err(Stop::Fault(fault)) => candidates.refuse_all(&mut verdicts, &fault),
        }
    }
    build.kept_rules = candidates.group(&verdicts).kept_rules();

    let (mut warnings, mut notices) =
        (warnings.into_iter().into_group_map(), notices.into_iter().into_group_map());
    for (index, (mut candidate, mut verdict)) in candidates.all.into_iter().zip(verdicts).enumerate() {
        let name = ObjectName::of(&candidate.member.ingress.metadata);
        if candidate.sibling.is_some() {
            build
                .absent_siblings
                .extend((verdict.version == Version::Absent && candidate.member.may_be_live).then_some(name));
            continue;
        }
        let lacks_room = verdict.lacks_room();
        let disputes = verdict.opponent().is_some_and(|other| other < siblings.len());
        if let Some((reason, seat)) =
            verdict.reasons.first_mut().filter(|_| lacks_room).zip(roster.seats.get(&name))
        {
            reason.fix = format!("{}; or {}", seat.way_out(), reason.fix);
        }
        candidate.draft.contribution.arrivals = arrivals.remove(&index).unwrap_or_default();
        let mut problems = [verdict.reasons, candidate.problems].concat();
        problems.extend(warnings.remove(&index).into_iter().flatten());
        crate::certificates::drop_idle_waits(&mut problems);
        problems.sort_by_key(|problem| problem.severity);
        if let Some(model) = build.model.as_mut().filter(|_| verdict.version == Version::Current) {
            for spec in candidate.draft.certificates {
                let resource = ResourceKey::new(ResourceKind::Certificate, spec.key().id());
                model.certificates.insert(resource.id.clone(), spec);
                build.origins.entry(resource).or_default().push(name.clone());
            }
        }
        let outcome = match verdict.version {
            Version::Current => Outcome::Current(Box::new(candidate.draft.contribution)),
            Version::LastGood => Outcome::LastGood,
            Version::Absent => Outcome::Absent,
        };
        let notices = notices.remove(&index).unwrap_or_default();
        build.members.insert(name, MemberBuild { outcome, problems, notices, lacks_room, disputes });
    }
    Ok(build)
}

/// An existing-listener stack whose listeners are not to be had.
fn unbuilt(members: &[Member], why: Option<Problem>) -> GroupBuild {
    let members = members.iter().map(|member| {
        let outcome = if member.last_good.is_some() { Outcome::LastGood } else { Outcome::Absent };
        let problems = member.held.clone().or_else(|| why.clone()).into_iter().collect();
        let built =
            MemberBuild { outcome, problems, notices: Vec::new(), lacks_room: false, disputes: false };
        (ObjectName::of(&member.ingress.metadata), built)
    });
    let is_waiting = why.as_ref().is_some_and(|problem| !problem.is_refusal());
    GroupBuild { members: members.collect(), is_waiting, ..GroupBuild::default() }
}

fn build_members<'a>(
    context: Context,
    members: &'a [Member<'a>],
    siblings: &[Standing],
    is_recall: bool,
) -> Result<Vec<Candidate<'a>>, Needs> {
    let features = Features::of(members, context.objects, context.settings);
    let breaches = policy::check(context.settings, context.stack, context.objects, context.sharing, members);
    let (mut candidates, mut needs) = (Vec::new(), Needs::new());
    for (index, (member, breach)) in members.iter().zip(breaches).enumerate() {
        let (report, sibling) = (Report::default(), siblings.get(index).copied());
        let is_kept_out = breach.as_ref().is_some_and(Problem::is_refusal);
        breach.into_iter().for_each(|problem| report.add(problem));
        // One that only waits its turn, or for its move to end, has no word beyond its last good version.
        let only_waits =
            member.last_good.is_some() && member.held.as_ref().is_some_and(|why| !why.is_refusal());
        let mut draft = match only_waits {
            true => Draft::default(),
            false if sibling.is_some() => member::build_sibling(context, &features, member, &report),
            false => member::build(context, &features, member, &report),
        };
        if is_kept_out {
            // Its live rules may be behind its class's sources only, and must stay behind them.
            draft.unreadable.insert(Restriction::Sources);
        }
        let counts = sibling.map_or(!is_recall, |standing| standing.counts(context.live_alb().is_some()));
        let is_sound = report.is_sound() && member.held.is_none() && counts;
        let is_changed = member.last_good != Some(&draft.contribution);
        match report.finish() {
            Ok(problems) => {
                let problems = member.held.clone().map_or(problems, |reason| vec![reason]);
                candidates.push(Candidate {
                    member,
                    sibling,
                    draft,
                    is_sound,
                    is_changed,
                    is_kept_out,
                    problems,
                });
            }
            Err(more) => needs.extend(more),
        }
    }
    if needs.is_empty() { Ok(candidates) } else { Err(needs) }
}
