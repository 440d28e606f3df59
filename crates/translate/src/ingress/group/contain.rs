//! Choosing a version of each member so that the group can be settled.
//!
//! All members start at their current version. While the group cannot be settled, the members to blame
//! step back: to their last good version, and then out. Last, each of those gets another try if what
//! stood in its way may have stepped back since.

use std::collections::BTreeSet;

use albatross_model::facts::Needs;
use itertools::Itertools;

use super::agree::{Blame, Group, Halt, Included, Obstacle, Refused};
use crate::ingress::draft::Draft;
use crate::ingress::overflow::Standing;
use crate::ingress::{Context, Contribution, Member};
use crate::{Fault, ObjectKind, ObjectRef, Problem};

/// A member, built alone.
pub(super) struct Candidate<'a> {
    pub member: &'a Member<'a>,
    /// Set if it is on another ALB of the group, and brings only its settings.
    pub sibling: Option<Standing>,
    pub draft: Draft,
    pub is_sound: bool,
    /// Its draft differs from its last good version, or it has none.
    pub is_changed: bool,
    /// Class policy refuses it.
    pub is_kept_out: bool,
    pub problems: Vec<Problem>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Version {
    Current,
    LastGood,
    Absent,
}

pub(super) struct Verdict {
    pub version: Version,
    /// Why the group made the member step back.
    pub reasons: Vec<Problem>,
    /// What its current version ran into, and in which round.
    obstacle: Option<(Obstacle, usize)>,
    /// The last round in which its version changed.
    moved_in: usize,
}

impl Verdict {
    pub fn lacks_room(&self) -> bool {
        self.version != Version::Current && matches!(self.obstacle, Some((Obstacle::Room, _)))
    }

    /// The index of the member that stands in the way of its current version.
    pub fn opponent(&self) -> Option<usize> {
        match self.obstacle {
            Some((Obstacle::Member(other), _)) if self.version != Version::Current => Some(other),
            _ => None,
        }
    }
}

impl Candidate<'_> {
    /// The standings open to it, best first.
    fn versions(&self) -> impl Iterator<Item = Version> {
        let current = self.is_sound.then_some(Version::Current);
        current.into_iter().chain(self.member.last_good.map(|_| Version::LastGood))
    }

    fn version_after(&self, version: Version) -> Version {
        self.versions().find(|next| *next > version).unwrap_or(Version::Absent)
    }

    pub fn object(&self) -> ObjectRef {
        ObjectRef::new(ObjectKind::Ingress, &self.member.ingress.metadata)
    }

    /// Newcomers that are alike in this meet the same obstacle of that kind.
    fn likeness(&self, obstacle: Obstacle) -> Option<String> {
        let own = &self.draft.contribution;
        let text = match obstacle {
            _ if self.member.may_be_live || self.sibling.is_some() => return None,
            Obstacle::Member(_) => return None,
            Obstacle::Room => serde_json::to_string(&(
                own.ports.keys().collect_vec(),
                own.routes.len(),
                own.targets.len(),
                own.tags.len(),
                &own.certificates,
            )),
            Obstacle::Allowance => serde_json::to_string(&(own.namespace(), &own.ports, own.routes.len())),
            Obstacle::Tags => serde_json::to_string(&own.tags),
            Obstacle::Settings => {
                let families: BTreeSet<_> =
                    own.targets.values().map(|one| one.group.ip_address_type).collect();
                let Contribution { alb, class, frontend_nlb, tags, ports, certificates, .. } = own;
                serde_json::to_string(&(
                    own.namespace(),
                    alb,
                    class,
                    frontend_nlb,
                    tags,
                    ports,
                    certificates.is_empty(),
                    families,
                ))
            }
        };
        text.ok()
    }
}

/// Verdicts, and the indices in a clash, go by position in `all`.
pub(super) struct Candidates<'a> {
    pub context: Context<'a>,
    pub all: Vec<Candidate<'a>>,
    pub is_recall: bool,
}

impl Candidates<'_> {
    pub fn contain(&self) -> Result<Vec<Verdict>, Needs> {
        let best = |one: &Candidate| one.versions().next().unwrap_or(Version::Absent);
        let verdict = |one| Verdict { version: best(one), reasons: Vec::new(), obstacle: None, moved_in: 0 };
        let mut verdicts: Vec<_> = self.all.iter().map(verdict).collect();
        let mut round = 0;
        while let Some(clash) = self.clash(&verdicts)? {
            round += 1;
            for Blame { index, problem, obstacle } in
                self.blame(&mut verdicts, clash)?.into_iter().unique_by(|one| one.index)
            {
                let verdict = &mut verdicts[index];
                if verdict.version == Version::Current {
                    verdict.obstacle = Some((obstacle, round));
                }
                (verdict.version, verdict.moved_in) = (self.all[index].version_after(verdict.version), round);
                if !verdict.reasons.iter().any(|reason| reason.cause == problem.cause) {
                    verdict.reasons.push(problem);
                }
            }
        }
        while self.readmit(&mut verdicts, &mut round)? {}
        Ok(verdicts)
    }

    /// A member that changed is to blame before one that did not, even where the fault shows on the other.
    fn blame(&self, verdicts: &mut [Verdict], mut clash: Vec<Blame>) -> Result<Vec<Blame>, Needs> {
        let is_changed =
            |index: &usize| verdicts[*index].version == Version::Current && self.all[*index].is_changed;
        if clash.iter().any(|one| is_changed(&one.index)) {
            clash.retain(|one| is_changed(&one.index));
            return Ok(clash);
        }
        let Some(Blame { problem: victim, .. }) = clash.first() else { return Ok(clash) };
        for index in (0..self.all.len()).rev().filter(is_changed).collect_vec() {
            let without = self.clash_if(verdicts, index, self.all[index].version_after(Version::Current))?;
            if without.is_none_or(|still| still.iter().all(|one| one.problem.cause != victim.cause)) {
                let cause = format!(
                    "this version would break {} ({}): {}",
                    victim.object, victim.field, victim.cause
                );
                let fault = Fault::new(cause, "undo the change, or change that Ingress too");
                let problem = self.all[index].object().at("metadata.annotations").refusal(fault);
                return Ok(vec![Blame { index, problem, obstacle: Obstacle::Settings }]);
            }
        }
        Ok(clash)
    }

    /// Gives each member the best standing that fits, and tells whether any moved up. A try settles the
    /// whole group, so those that are sure to fail are left out.
    fn readmit(&self, verdicts: &mut [Verdict], round: &mut usize) -> Result<bool, Needs> {
        let (first_round, mut hopeless) = (*round, BTreeSet::new());
        for (index, candidate) in self.all.iter().enumerate() {
            for better in
                candidate.versions().take_while(|better| *better < verdicts[index].version).collect_vec()
            {
                let is_in_vain = better == Version::Current
                    && match verdicts[index].obstacle {
                        Some((Obstacle::Member(other), since)) => verdicts[other].moved_in < since,
                        Some((Obstacle::Room | Obstacle::Tags | Obstacle::Allowance, since))
                            if since == *round =>
                        {
                            true
                        }
                        _ => [Obstacle::Room, Obstacle::Tags, Obstacle::Allowance, Obstacle::Settings]
                            .into_iter()
                            .any(|kind| {
                                candidate.likeness(kind).is_some_and(|like| hopeless.contains(&like))
                            }),
                    };
                if is_in_vain {
                    continue;
                }
                let Some(clash) = self.clash_if(verdicts, index, better)? else {
                    *round += 1;
                    (verdicts[index].version, verdicts[index].moved_in) = (better, *round);
                    break;
                };
                let own = clash.iter().find(|one| one.index == index && better == Version::Current);
                hopeless.extend(own.and_then(|own| candidate.likeness(own.obstacle)));
                // A member that is tried alone may stand in the way of one that is served.
                if better == Version::Current
                    && own.is_none()
                    && clash.iter().all(|one| one.obstacle == Obstacle::Room)
                {
                    hopeless.extend(candidate.likeness(Obstacle::Room));
                }
            }
            if verdicts[index].version == Version::Current {
                verdicts[index].reasons.clear();
            }
        }
        Ok(*round > first_round)
    }

    fn clash_if(
        &self,
        verdicts: &mut [Verdict],
        index: usize,
        version: Version,
    ) -> Result<Option<Vec<Blame>>, Needs> {
        let actual = std::mem::replace(&mut verdicts[index].version, version);
        let clash = self.clash(verdicts);
        verdicts[index].version = actual;
        clash
    }

    fn clash(&self, verdicts: &[Verdict]) -> Result<Option<Vec<Blame>>, Needs> {
        match self.group(verdicts).settle() {
            Ok(_) => Ok(None),
            Err(Halt::Clash(clash)) => Ok(Some(clash)),
            Err(Halt::Needs(needs)) => Err(needs),
        }
    }

    pub fn group(&self, verdicts: &[Verdict]) -> Group<'_> {
        let mut group = Group {
            context: self.context,
            included: Vec::new(),
            refused: Vec::new(),
            is_recall: self.is_recall,
        };
        for (index, (candidate, verdict)) in self.all.iter().zip(verdicts).enumerate() {
            let Candidate { member, draft, is_kept_out, .. } = candidate;
            let Member { ingress, last_good, may_be_live, .. } = **member;
            // A sibling's record is with its own ALB. If that has applied this version, they are the same.
            let (is_current, is_included) =
                (verdict.version == Version::Current, verdict.version != Version::Absent);
            let is_applied = candidate.sibling == Some(Standing::Applied) && candidate.is_sound;
            let last_good = (is_applied && verdict.version != Version::LastGood)
                .then_some(&draft.contribution)
                .or(last_good);
            if is_included {
                let used = last_good.filter(|_| !is_current).unwrap_or(&draft.contribution);
                let is_changed = is_current && candidate.is_changed;
                group.included.push(Included {
                    index,
                    ingress,
                    used,
                    last_good,
                    may_be_live,
                    is_current,
                    is_changed,
                    is_sibling: candidate.sibling.is_some(),
                });
            }
            if !is_current && (may_be_live || !is_kept_out) {
                let is_kept_out = *is_kept_out;
                group.refused.push(Refused {
                    index,
                    ingress,
                    draft,
                    last_good,
                    may_be_live,
                    is_included,
                    is_kept_out,
                    is_sibling: candidate.sibling.is_some(),
                });
            }
        }
        group.included.sort_by_key(|member| member.used.rank());
        group.refused.sort_by_key(|one| one.known().rank());
        group
    }

    pub fn refuse_all(&self, verdicts: &mut [Verdict], fault: &Fault) {
        let cause = format!("the shared backend security group is not to be had: {}", fault.cause);
        for (candidate, verdict) in self.all.iter().zip(verdicts) {
            verdict.version = candidate.version_after(Version::Current);
            let place = candidate.object().at("spec");
            verdict.reasons.push(place.refusal(Fault::new(&cause, &fault.fix)));
        }
    }
}
