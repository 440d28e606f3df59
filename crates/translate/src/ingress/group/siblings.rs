//! What becomes of an ALB whose siblings' settings it cannot take.

use super::contain::{Candidates, Verdict, Version};
use crate::ingress::overflow::Standing;
use crate::{Fault, Problem};

impl Candidates<'_> {
    /// A further ALB is not made while the group's settings are in doubt, since its scheme could not be changed
    /// afterwards.
    pub fn wait_for_siblings(&mut self) {
        let unreadable = self.all.iter().filter(|one| one.sibling.is_some_and(Standing::is_served_member));
        let mut causes =
            unreadable.filter_map(|one| one.problems.iter().find(|problem| problem.is_refusal()));
        let Some(cause) = causes.next().filter(|_| self.context.live_alb().is_none() && !self.is_recall)
        else {
            return;
        };
        let fault = Fault::new(
            format!(
                "it needs a further ALB, and the group's settings are unclear: {}: {}: {}",
                cause.object, cause.field, cause.cause
            ),
            "have that corrected",
        );
        for one in self.all.iter_mut().filter(|one| one.sibling.is_none() && one.is_sound) {
            one.is_sound = false;
            one.problems.push(one.object().at("spec").refusal(fault.clone()));
        }
    }

    /// Tells the first member of each setting that is in force on another ALB of the group and not on this one.
    pub fn sibling_warnings(&self, verdicts: &[Verdict]) -> Vec<(usize, Problem)> {
        let all = || self.all.iter().zip(verdicts).enumerate();
        let first =
            all().find(|(_, (one, verdict))| one.sibling.is_none() && verdict.version == Version::Current);
        let Some((index, (member, _))) = first else { return Vec::new() };
        let left_out = all().filter(|(_, (one, verdict))| {
            one.sibling == Some(Standing::Applied) && verdict.version == Version::Absent
        });
        let warning = |reason: &Problem| {
            let cause = format!(
                "its ALB differs from that of {}, whose {} cannot be applied here: {}",
                reason.object, reason.field, reason.cause
            );
            (index, member.object().at("metadata.annotations").warning(Fault::new(cause, &reason.fix)))
        };
        left_out.filter_map(|(_, (_, verdict))| verdict.reasons.first()).map(warning).collect()
    }
}
