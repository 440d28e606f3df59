//! The reads that a plan asks for.

use std::collections::{BTreeMap, BTreeSet};

use albatross_aws::Inventory;
use albatross_model::observed::{LiveTarget, Read};
use albatross_model::{Model, Observed, StackId};
use albatross_plan::{Plan, Policy, forecast};
use itertools::Itertools;

/// The reads of one deploy. None is made twice.
#[derive(Default)]
pub struct Reads {
    made: BTreeSet<Read>,
    /// The inventory does not keep health, which is stale at once.
    targets: BTreeMap<String, Vec<LiveTarget>>,
    failed: Vec<(BTreeSet<Read>, albatross_aws::Error)>,
}

impl Reads {
    /// Makes those that are new, and says whether there were any. Each kind goes by itself, so that a
    /// denied look at a web ACL does not hide a target's health.
    pub async fn make(&mut self, inventory: &Inventory, stack: &StackId, wanted: &BTreeSet<Read>) -> bool {
        let kinds = wanted.difference(&self.made).cloned().into_grouping_map_by(std::mem::discriminant);
        let kinds = kinds.collect::<BTreeSet<_>>().into_values().collect_vec();
        let answers = futures::future::join_all(kinds.iter().map(|reads| inventory.read(stack, reads))).await;
        let is_new = !kinds.is_empty();
        for (reads, answer) in kinds.into_iter().zip(answers) {
            self.made.extend(reads.iter().cloned());
            match answer {
                Ok(view) => {
                    let read = view
                        .target_groups
                        .into_iter()
                        .filter(|group| reads.contains(&Read::Targets(group.arn.clone())));
                    self.targets.extend(read.filter_map(|group| Some((group.arn, group.targets?))));
                }
                Err(error) => self.failed.push((reads, error)),
            }
        }
        is_new
    }

    /// Adds the health that was read, and takes away what must not come from a cache.
    pub fn refine(&self, model: &Model, observed: &mut Observed) {
        albatross_plan::forget_perishable(model, observed, |read| {
            self.made.contains(read) && self.failed.iter().all(|(reads, _)| !reads.contains(read))
        });
        for group in observed.target_groups.iter_mut().filter(|group| group.targets.is_none()) {
            group.targets = self.targets.get(&group.arn).cloned();
        }
    }

    /// For after a write that changes targets.
    pub fn forget_targets(&mut self) {
        self.targets.clear();
        self.made.retain(|read| !matches!(read, Read::Targets(_)));
    }

    /// The errors of the reads that are still `wanted`.
    pub fn into_errors(self, wanted: &BTreeSet<Read>) -> impl Iterator<Item = albatross_aws::Error> {
        self.failed.into_iter().filter(|(reads, _)| !reads.is_disjoint(wanted)).map(|(_, error)| error)
    }
}

/// Every change that deploying `model` would make, found with reads alone. Returns it with what was
/// observed; the bindings are those of `observed`.
pub async fn preview(
    inventory: &Inventory,
    model: &Model,
    mut observed: Observed,
    policy: &Policy,
) -> Result<(Plan, Observed), albatross_aws::Error> {
    let mut reads = Reads::default();
    loop {
        reads.refine(model, &mut observed);
        let plan = forecast(model, &observed, policy);
        if !reads.make(inventory, &model.id, &plan.reads).await {
            let error = reads.into_errors(&plan.reads).next();
            return error.map_or(Ok((plan, observed)), Err);
        }
        observed = Observed { bindings: observed.bindings, ..inventory.observe(&model.id).await? };
    }
}
