//! The members' contributions to one model, with each member's faults kept to itself.
//!
//! All members start at their current version. While the group cannot be settled, the members to blame
//! step back: to their last good version, and then out. Last, each of those gets another try, in case
//! what stood in its way has stepped back since.

mod agree;
mod assemble;
mod doubts;
mod frontend;
mod guest;
mod listeners;
mod optimise;
mod settle;

use albatross_model::facts::Needs;
use albatross_model::{Facts, ObjectName, Observed, Settings, StackId};

use self::agree::{Group, Halt, Party};
use super::member::{self, Features};
use super::{Context, Contribution, ExistingListeners, GroupBuild, Member, MemberBuild, Outcome};
use crate::{Fault, ObjectKind, ObjectRef, Objects, Problem, Report, Stop, security_groups};

/// Builds the model of a group from its members, given in any order.
pub fn build_group(
    settings: &Settings,
    stack: &StackId,
    members: &[Member],
    objects: &dyn Objects,
    facts: &Facts,
    live: &Observed,
) -> Result<GroupBuild, Needs> {
    let lodging = match ExistingListeners::of(stack, objects).map(|existing| existing.find(live)) {
        Some(Ok(lodging)) => Some(lodging),
        Some(Err(problem)) => return Ok(unbuilt(members, Some(*problem))),
        // Without its class, every member is held or has left.
        None if matches!(stack, StackId::Guest(_)) => return Ok(unbuilt(members, None)),
        None => None,
    };
    let context = Context { settings, stack, objects, facts, live, lodging: lodging.as_ref() };
    let candidates = Candidates { context, all: build_members(context, members)? };
    let mut verdicts = candidates.contain()?;

    let group = candidates.group(&verdicts);
    let mut build = GroupBuild::default();
    let mut doubts = Vec::new();
    if let Ok(Some(settled)) = group.settle() {
        let backend_group = settled.uses_backend_group().then(|| security_groups::backend(settings, facts));
        match backend_group.transpose() {
            Ok(backend_group) => {
                build.uses_backend_security_group = backend_group.is_some();
                doubts = group.doubts(&settled);
                let (model, origins) = group.assemble(settled, backend_group);
                (build.model, build.origins) = (Some(model), origins);
            }
            Err(Stop::Needs(needs)) => return Err(needs),
            Err(Stop::Fault(fault)) => candidates.refuse_all(&mut verdicts, &fault),
        }
    }

    for (index, (candidate, verdict)) in candidates.all.into_iter().zip(verdicts).enumerate() {
        let mut problems = [verdict.reasons, candidate.problems].concat();
        problems.extend(doubts.extract_if(.., |(of, _)| *of == index).map(|(_, doubt)| doubt));
        problems.sort_by_key(|problem| problem.severity);
        let outcome = match verdict.standing {
            Standing::Current => Outcome::Current(Box::new(candidate.draft)),
            Standing::LastGood => Outcome::LastGood,
            Standing::Absent => Outcome::Absent,
        };
        build
            .members
            .insert(ObjectName::of(&candidate.member.ingress.metadata), MemberBuild { outcome, problems });
    }
    Ok(build)
}

/// A guest stack whose listeners are not to be had.
fn unbuilt(members: &[Member], why: Option<Problem>) -> GroupBuild {
    let members = members.iter().map(|member| {
        let outcome = if member.last_good.is_some() { Outcome::LastGood } else { Outcome::Absent };
        let problems = member.held.clone().or_else(|| why.clone()).into_iter().collect();
        (ObjectName::of(&member.ingress.metadata), MemberBuild { outcome, problems })
    });
    let is_waiting = why.as_ref().is_some_and(|problem| !problem.is_refusal());
    GroupBuild { members: members.collect(), is_waiting, ..GroupBuild::default() }
}

/// A member, built alone.
struct Candidate<'a> {
    member: &'a Member<'a>,
    /// Whole only if the member is sound.
    draft: Contribution,
    is_sound: bool,
    problems: Vec<Problem>,
}

fn build_members<'a>(context: Context, members: &'a [Member<'a>]) -> Result<Vec<Candidate<'a>>, Needs> {
    let features = Features::of(members);
    let (mut candidates, mut needs) = (Vec::new(), Needs::new());
    for (member, trespass) in members.iter().zip(member::group_trespass(context, members)) {
        let report = Report::default();
        // With nothing on record, even a held member's draft tells which live settings are its own.
        let draft = match member.held.is_some() && member.last_good.is_some() {
            true => Contribution::default(),
            false => member::build(context, features, member, &report),
        };
        trespass.into_iter().for_each(|problem| report.add(problem));
        let is_sound = report.is_sound() && member.held.is_none();
        match report.finish() {
            Ok(problems) => {
                let problems = member.held.clone().map_or(problems, |reason| vec![reason]);
                candidates.push(Candidate { member, draft, is_sound, problems });
            }
            Err(more) => needs.extend(more),
        }
    }
    if needs.is_empty() { Ok(candidates) } else { Err(needs) }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Current,
    LastGood,
    Absent,
}

#[derive(Clone)]
struct Verdict {
    standing: Standing,
    /// Why the group made the member step back.
    reasons: Vec<Problem>,
}

impl Candidate<'_> {
    /// The standings open to it, best first.
    fn standings(&self) -> impl Iterator<Item = Standing> {
        let current = self.is_sound.then_some(Standing::Current);
        current.into_iter().chain(self.member.last_good.map(|_| Standing::LastGood))
    }

    fn standing_after(&self, standing: Standing) -> Standing {
        self.standings().find(|next| *next > standing).unwrap_or(Standing::Absent)
    }

    fn object(&self) -> ObjectRef {
        ObjectRef::new(ObjectKind::Ingress, &self.member.ingress.metadata)
    }
}

/// Verdicts, and the indices in a clash, go by position in `all`.
struct Candidates<'a> {
    context: Context<'a>,
    all: Vec<Candidate<'a>>,
}

impl Candidates<'_> {
    fn contain(&self) -> Result<Vec<Verdict>, Needs> {
        let best = |one: &Candidate| one.standings().next().unwrap_or(Standing::Absent);
        let mut verdicts: Vec<_> =
            self.all.iter().map(|one| Verdict { standing: best(one), reasons: Vec::new() }).collect();
        while let Some(clash) = self.clash(&verdicts)? {
            for (index, problem) in self.blame(&mut verdicts, clash)? {
                let verdict = &mut verdicts[index];
                verdict.standing = self.all[index].standing_after(verdict.standing);
                if !verdict.reasons.iter().any(|reason| reason.cause == problem.cause) {
                    verdict.reasons.push(problem);
                }
            }
        }
        while self.readmit(&mut verdicts)? {}
        Ok(verdicts)
    }

    /// A member that changed is to blame before one that did not, even where the fault shows on the other.
    fn blame(
        &self,
        verdicts: &mut [Verdict],
        clash: Vec<(usize, Problem)>,
    ) -> Result<Vec<(usize, Problem)>, Needs> {
        let changed: Vec<_> = (0..self.all.len())
            .filter(|&index| verdicts[index].standing == Standing::Current)
            .filter(|&index| self.all[index].member.last_good != Some(&self.all[index].draft))
            .collect();
        if clash.iter().any(|(index, _)| changed.contains(index)) {
            return Ok(clash.into_iter().filter(|(index, _)| changed.contains(index)).collect());
        }
        let Some((_, victim)) = clash.first() else { return Ok(clash) };
        for index in changed.into_iter().rev() {
            let without =
                self.clash_if(verdicts, index, self.all[index].standing_after(Standing::Current))?;
            if without.is_none_or(|still| still.iter().all(|(_, problem)| problem.cause != victim.cause)) {
                let cause = format!(
                    "this version would break {} ({}): {}",
                    victim.object, victim.field, victim.cause
                );
                let fault = Fault::new(cause, "undo the change, or change that Ingress too");
                return Ok(vec![(index, self.all[index].object().at("metadata.annotations").refusal(fault))]);
            }
        }
        Ok(clash)
    }

    /// Gives each member the best standing that fits, and tells whether any moved up.
    fn readmit(&self, verdicts: &mut [Verdict]) -> Result<bool, Needs> {
        let mut has_moved = false;
        for (index, candidate) in self.all.iter().enumerate() {
            for better in candidate.standings() {
                if better < verdicts[index].standing && self.clash_if(verdicts, index, better)?.is_none() {
                    verdicts[index].standing = better;
                    has_moved = true;
                }
            }
            if verdicts[index].standing == Standing::Current {
                verdicts[index].reasons.clear();
            }
        }
        Ok(has_moved)
    }

    fn clash_if(
        &self,
        verdicts: &mut [Verdict],
        index: usize,
        standing: Standing,
    ) -> Result<Option<Vec<(usize, Problem)>>, Needs> {
        let actual = std::mem::replace(&mut verdicts[index].standing, standing);
        let clash = self.clash(verdicts);
        verdicts[index].standing = actual;
        clash
    }

    fn clash(&self, verdicts: &[Verdict]) -> Result<Option<Vec<(usize, Problem)>>, Needs> {
        match self.group(verdicts).settle() {
            Ok(_) => Ok(None),
            Err(Halt::Clash(clash)) => Ok(Some(clash)),
            Err(Halt::Needs(needs)) => Err(needs),
        }
    }

    fn group(&self, verdicts: &[Verdict]) -> Group<'_> {
        let mut group = Group { context: self.context, parties: Vec::new(), bystanders: Vec::new() };
        for (index, (candidate, verdict)) in self.all.iter().zip(verdicts).enumerate() {
            let Member { ingress, last_good, .. } = *candidate.member;
            let is_current = verdict.standing == Standing::Current;
            let used = last_good.filter(|_| !is_current).unwrap_or(&candidate.draft);
            match verdict.standing {
                Standing::Absent => group.bystanders.push(used),
                _ => group.parties.push(Party { index, ingress, used, last_good, is_current }),
            }
        }
        group.parties.sort_by_key(|party| (party.used.order, &party.used.ingress));
        group
    }

    fn refuse_all(&self, verdicts: &mut [Verdict], fault: &Fault) {
        let cause = format!("the shared backend security group is not to be had: {}", fault.cause);
        for (candidate, verdict) in self.all.iter().zip(verdicts) {
            verdict.standing = candidate.standing_after(Standing::Current);
            let place = candidate.object().at("spec");
            verdict.reasons.push(place.refusal(Fault::new(&cause, &fault.fix)));
        }
    }
}
