//! A pass over a stack that nobody stays in.

use std::collections::BTreeSet;
use std::time::Duration;

use albatross_aws::{Confirmed, Inventory};
use albatross_build::DeletionPolicy;
use albatross_model::{DELETION_PROTECTION, Model, Observed, StackId, tags};
use albatross_plan::{HoldReason, preserve};

use super::desire::with_details;
use super::owner::Owner;
use super::pass::Pass;
use super::record::Record;
use super::{Finding, Stage, Trouble};
use crate::deploy::{Options, Outcome};
use crate::orphans;

const INTERFACE_POLL: Duration = Duration::from_secs(2);
/// Protection may be lifted in AWS, of which no watch tells.
const PROTECTION_POLL: Duration = Duration::from_secs(15);

pub(crate) const DELETE: Options = Options { consent: true, keep_unknown_tags: false };
pub(crate) const AMEND: Options = Options { consent: false, keep_unknown_tags: true };

impl Pass<'_> {
    pub async fn tear_down(
        &mut self,
        leaving: &[Owner],
        live: Observed,
        hostname: Option<&str>,
        record: &mut Record,
    ) -> Result<(), Trouble> {
        self.stacks.secrets.keep_only(self.stack, &BTreeSet::new());
        leaving.iter().for_each(|owner| self.report_controls(owner));
        let retains = leaving.iter().any(|owner| owner.controls.deletion_policy == DeletionPolicy::Retain);
        let is_over = if retains && !live.load_balancers.is_empty() {
            self.retain(leaving, &live).await?
        } else {
            self.delete(leaving, &live).await?
        };
        if is_over {
            record.retain(|_| false);
            self.release(leaving, hostname, record).await?;
        }
        Ok(())
    }

    async fn retain(&mut self, leaving: &[Owner], live: &Observed) -> Result<bool, Trouble> {
        let model = retained(&self.context.inventory, self.stack, live).await?;
        let outcome = self.deploy_for(leaving, &model, AMEND).await?;
        if outcome.is_done() {
            tracing::info!(stackID = %self.stack, "retained the load balancer, whose owner has gone");
        }
        Ok(outcome.is_done())
    }

    async fn delete(&mut self, leaving: &[Owner], live: &Observed) -> Result<bool, Trouble> {
        let says = |wish: bool| leaving.iter().filter(move |owner| owner.deletion_protection() == Some(wish));
        if !live.load_balancers.is_empty() && says(true).next().is_some() {
            for owner in says(true) {
                let source = match owner.class_protection {
                    Some(_) => "the IngressClassParams of this object's class have",
                    None => "this object's attributes annotation has",
                };
                let message = format!(
                    "The load balancer stays, because {source} {DELETION_PROTECTION}=true. \
                     Change that to false to let it be deleted"
                );
                self.report.warn(&owner.object, "DeletionProtected", message);
            }
            self.report.held = true;
            return Ok(false);
        }

        // Until its interfaces have gone, the backend group is this stack's to wait for and no other's.
        self.stacks.backend_group.keep_for(self.stack);
        let nothing = Model::empty(self.stack.clone());
        let mut outcome = self.deploy(&nothing, DELETE, |_| leaving.iter().collect()).await?;
        if is_protected(&outcome) && says(false).next().is_some() {
            let mut model = model_of(&self.context.inventory, self.stack, &outcome.observed).await?;
            for load_balancer in model.load_balancers.values_mut() {
                load_balancer.attributes.insert(DELETION_PROTECTION.to_owned(), "false".to_owned());
            }
            self.deploy_for(leaving, &model, AMEND).await?;
            outcome = self.deploy(&nothing, DELETE, |_| leaving.iter().collect()).await?;
        }
        self.report_outcome(&outcome, |_| leaving.iter().collect());
        if is_protected(&outcome) {
            self.look_again_in(PROTECTION_POLL);
        }
        if !outcome.observed.is_empty() {
            return Ok(false);
        }

        let wait = match self.context.inventory.confirm(self.stack).await? {
            Confirmed::View(fresh) if fresh.is_empty() => {
                self.stacks.backend_group.let_go(self.stack);
                return self.collect_backend_group().await;
            }
            Confirmed::View(_) => Duration::ZERO,
            Confirmed::TooSoon(wait) => wait,
        };
        self.look_again_in(wait);
        Ok(false)
    }

    /// Returns false, and comes back, while the group is only waiting for interfaces to go.
    pub async fn collect_backend_group(&mut self) -> Result<bool, Trouble> {
        let is_over = self.stacks.collect_backend_group().await;
        if !matches!(is_over, Ok(true)) {
            self.stacks.backend_group.keep_for(self.stack);
            self.look_again_in(INTERFACE_POLL);
        }
        Ok(is_over?)
    }

    /// A stack is never deleted merely for having no owner in the watch's copy: only on the scan's word,
    /// after the grace period, and after asking the API server once more.
    pub async fn without_owners(&mut self) -> Result<(), Trouble> {
        self.stacks.secrets.keep_only(self.stack, &BTreeSet::new());
        self.stacks.backend_group.let_go(self.stack);
        if self.finding != Some(Finding::Abandoned) {
            return Ok(());
        }
        let (context, stacks) = (self.context, [self.stack.clone()].into());
        let Some(abandoned) = orphans::among(&context.client, &context.inventory, stacks).await?.pop() else {
            return Ok(());
        };
        let outcome =
            self.deploy_for(&[], &abandoned.remainder(), Options { consent: true, ..AMEND }).await?;
        if outcome.retry_after.is_some() {
            self.stacks.findings.lock().insert(self.stack.clone(), Finding::Abandoned);
        } else if outcome.observed.load_balancers.is_empty() {
            let mut record =
                self.shelf().load().await.map_err(|error| Trouble::cluster(Stage::Record, &error))?;
            record.retain(|_| false);
            self.save(&mut record).await?;
        }
        // With no owner there is nobody to tell, and no later pass to take the gauges back.
        self.report = Default::default();
        Ok(())
    }

    async fn deploy_for(
        &mut self,
        owners: &[Owner],
        model: &Model,
        options: Options,
    ) -> Result<Outcome, Trouble> {
        let outcome = self.deploy(model, options, |_| owners.iter().collect()).await?;
        self.report_outcome(&outcome, |_| owners.iter().collect());
        Ok(outcome)
    }
}

fn is_protected(outcome: &Outcome) -> bool {
    outcome.holds.iter().any(|hold| hold.reason == HoldReason::DeletionProtection)
}

/// What is live, marked so that nothing collects it. Its bindings stay, and so do its targets.
pub(crate) async fn retained(
    inventory: &Inventory,
    stack: &StackId,
    live: &Observed,
) -> Result<Model, Trouble> {
    let mut model = model_of(inventory, stack, live).await?;
    let all_tags = (model.load_balancers.values_mut().map(|one| &mut one.tags))
        .chain(model.target_groups.values_mut().map(|one| &mut one.tags))
        .chain(model.security_groups.values_mut().map(|one| &mut one.tags));
    all_tags.for_each(|all| drop(all.insert(tags::RETAINED.to_owned(), "true".to_owned())));
    Ok(model)
}

async fn model_of(inventory: &Inventory, stack: &StackId, live: &Observed) -> Result<Model, Trouble> {
    Ok(preserve::model_of(stack, &with_details(inventory, stack, live).await?))
}
