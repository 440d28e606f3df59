//! What becomes of an ALB whose siblings' settings it cannot take.

use super::contain::{Candidates, Verdict, Version};
use crate::ingress::overflow::Standing;
use crate::{Fault, Problem};

impl Candidates<'_> {
    /// A further ALB is not made while the group's settings are in doubt, since its scheme could not be changed
    /// afterwards.
    pub fn wait_for_siblings(&mut self) {
        let context = self.context;
        // Where settings are reserved, the class has the last word.
        if context.live_alb().is_some() || self.is_recall || !context.sharing.reserved_by.is_empty() {
            return;
        }
        let served = self.all.iter().filter(|one| one.sibling.is_some_and(Standing::is_served_member));
        let doubt = served.filter(|one| one.member.last_good.is_none()).find_map(|one| {
            let refusal = one.problems.iter().find(|problem| problem.is_refusal());
            let unread = || format!("{} has an edit that its ALB has not checked yet", one.object());
            (refusal.map(|it| format!("{}: {}: {}", it.object, it.field, it.cause)))
                .or_else(|| (one.sibling == Some(Standing::Unread)).then(unread))
        });
        let Some(doubt) = doubt else { return };
        let fault = Fault::new(
            format!("it needs a further ALB, and the group's settings are unclear: {doubt}"),
            "have that Ingress applied or deleted",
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
            one.sibling == Some(Standing::Applied) && verdict.version != Version::Current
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
