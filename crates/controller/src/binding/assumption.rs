//! After a start, a checkpoint that matches a binding's endpoints stands in for reading its target group.

use albatross_api::{TargetGroupBinding, TargetType};
use albatross_aws::Error;
use albatross_plan::binding::{Registered, checkpoint};
use kube::ResourceExt;

use super::targets::Pass;
use super::{Shared, service_of};

/// How far that checkpoint can be relied on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Assumption {
    /// Only a hand edit can have made it wrong, so it is left to the drift scan.
    Trusted,
    /// The previous leader may have left work unfinished. Targets are registered on this basis. Until the group is read,
    /// no target or rule of one is removed, and no checkpoint is written, since the next start would trust it.
    InDoubt,
}

impl Shared {
    /// What may be assumed of the binding's target group, should its checkpoint match.
    pub(super) fn assumption_for(&self, binding: &TargetGroupBinding) -> Option<Assumption> {
        let has_checkpoint =
            binding.annotations().get(checkpoint::ANNOTATION).is_some_and(|it| !it.is_empty());
        // A checkpoint does not show what the group holds if other clusters have targets there, or if a
        // target limit is set: upstream writes one even when targets are left out.
        let tells_all = !binding.spec.multi_cluster_target_group
            && self.context.settings.max_targets_per_target_group.is_none();
        // Nothing tells when the set of nodes last changed.
        let has_change_times = binding.spec.target_type == Some(TargetType::Ip);
        let is_trusted = has_change_times && binding.is_ready() && self.has_fresh_checkpoint(binding);
        (has_checkpoint && tells_all).then_some(if is_trusted {
            Assumption::Trusted
        } else {
            Assumption::InDoubt
        })
    }

    pub(super) fn has_fresh_checkpoint(&self, binding: &TargetGroupBinding) -> bool {
        checkpoint::is_newer_than(binding, &self.watches.slices_of(&service_of(binding)))
    }
}

impl Pass<'_> {
    /// Ends a pass that began in doubt. If that may have kept a target or a rule from going, it has the target group read,
    /// and queues the pass that can release them.
    pub(super) async fn settle_doubt(&self, is_edited: bool) -> Result<(), Error> {
        let (has_formers, is_in_doubt) = {
            let state = self.state.lock();
            let mut possible = state.registered.iter().flat_map(Registered::possible);
            (possible.any(|target| !self.wanted.contains(target)), state.is_in_doubt())
        };
        if !has_formers && !is_edited {
            return Ok(());
        }
        if is_in_doubt {
            let health = self.shared.read_targets(self.key, self.binding, self.state).await?;
            self.state.lock().wait.seed(health);
        }
        self.shared.queues.targets.add(self.key.clone());
        Ok(())
    }
}
