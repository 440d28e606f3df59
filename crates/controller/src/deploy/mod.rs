//! The deployer. It observes a stack, plans, makes the changes, and plans again until it can do no more. It
//! never sleeps: it returns any waits in the [`Outcome`], and the caller queues the stack again.

mod bindings;
pub(crate) mod blockers;
mod memory;
mod outcome;
mod overflow;
mod reads;
mod region;
mod retry;
mod run;
mod walk;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use albatross_model::{Model, Observed, ResourceKey, Settings, StackId};
use albatross_plan::{AppliedAttributes, Policy};
use parking_lot::Mutex;

use self::bindings::Bindings;
pub use self::bindings::{live_binding, stack_of};
use self::memory::Memory;
pub use self::outcome::{Error, Failure, Outcome, Waiting};
use self::overflow::Overflows;
pub use self::reads::preview;
pub use self::region::Region;
use self::run::Run;
pub(crate) use self::run::USUAL_RELEASE;
use crate::{Context, binding};

/// After IAM denies SetRulePriorities, plans rewrite rules instead of moving them. The call is
/// tried again after this long.
const REORDER_RETRY: Duration = Duration::from_secs(10 * 60);

/// What one deploy is allowed to do. Most fields are passed on to the planner's [`Policy`].
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The owners consent to a load balancer being replaced. `--allow-replacement` consents even if this is false.
    pub consent: bool,
    /// The resources whose own Ingresses consent. These may take over requests before they have any target.
    pub consenting: BTreeSet<ResourceKey>,
    /// The namespaces whose consent is missing, to be named in the message of a hold.
    pub unconsenting: Vec<String>,
    /// An earlier deploy attached the model's web ACLs, so routes need not wait for WAF to confirm them.
    pub trusts_web_acls: bool,
    /// Turn deletion protection off if it would block the deletion of a load balancer.
    pub lifts_protection: bool,
    /// Remove no tag, because the model may lack some that are still wanted.
    pub keep_unknown_tags: bool,
    /// Read the tags of all rules, because the last leader may have died in the middle of an edit.
    pub doubts_rule_tags: bool,
    /// The attributes that earlier deploys set. Those that the model no longer has are reset.
    pub applied: AppliedAttributes,
    /// The load balancers and target groups whose owner can be refused without holding up another member. If
    /// a plan creates no others and would exceed a regional quota, the deploy fails before its first write.
    pub refusable: BTreeSet<ResourceKey>,
}

impl Options {
    pub fn deleting() -> Self {
        Self { consent: true, ..Self::default() }
    }

    /// The options for a model that was copied from the live state.
    pub fn for_live_model() -> Self {
        Self { keep_unknown_tags: true, ..Self::default() }
    }

    pub fn policy(&self, settings: &Arc<Settings>) -> Policy {
        let policy = Policy::new(settings.clone());
        Policy {
            consent: self.consent || policy.consent,
            consenting: self.consenting.clone(),
            unconsenting: self.unconsenting.clone(),
            trusts_web_acls: self.trusts_web_acls,
            lifts_protection: self.lifts_protection,
            keep_unknown_tags: self.keep_unknown_tags,
            doubts_rule_tags: self.doubts_rule_tags,
            applied: self.applied.clone(),
            ..policy
        }
    }
}

/// Deploys stacks. Create one for the whole process. The caller must not run two deploys of one stack at once.
#[derive(Clone)]
pub struct Deployer {
    context: Context,
    bindings: Bindings,
    pub(crate) binding_controller: binding::Controller,
    /// Only stacks whose last deploy failed or asked to be run again have an entry.
    memories: Arc<Mutex<HashMap<StackId, Memory>>>,
    overflows: Arc<Overflows>,
    region: Arc<Region>,
    reorder_denied_at: Arc<Mutex<Option<Instant>>>,
}

impl Deployer {
    pub fn new(context: Context, binding_controller: binding::Controller) -> Self {
        let bindings = Bindings::new(context.client.clone(), context.cluster.bindings.clone());
        let (memories, overflows, region, reorder_denied_at) = Default::default();
        Self { context, bindings, binding_controller, memories, overflows, region, reorder_denied_at }
    }

    fn cannot_reorder(&self) -> bool {
        self.reorder_denied_at.lock().is_some_and(|at| at.elapsed() < REORDER_RETRY)
    }

    pub fn has_bindings(&self, stack: &StackId) -> bool {
        self.bindings.has_any(stack)
    }

    /// Returns the stack's live state: its AWS resources from the inventory, and its bindings.
    pub async fn observe(&self, stack: &StackId) -> Result<Observed, Error> {
        let observed = self.context.inventory.observe(stack).await?;
        Ok(Observed { bindings: self.bindings.of(stack).await?, ..observed })
    }

    /// Adds what each binding selects now, where there are targets to compare that with.
    fn add_selections(&self, Observed { bindings, target_groups, .. }: &mut Observed) {
        for group in target_groups.iter().filter(|group| group.targets.is_some()) {
            for live in bindings.iter_mut().filter(|live| live.spec.target_group_arn == group.arn) {
                let watched = self.context.cluster.bindings.get(&live.name.namespace, &live.name.name);
                live.selected = watched.and_then(|binding| self.binding_controller.current_targets(&binding));
            }
        }
    }

    /// Makes every change towards `model` that is possible now. It returns an error only if the stack cannot
    /// be observed at the start. Later failures are listed in the outcome.
    pub async fn deploy(&self, model: &Model, options: &Options) -> Result<Outcome, Error> {
        let observed = self.observe(&model.id).await?;
        let policy = options.policy(&self.context.settings);
        let memory = self.memories.lock().remove(&model.id).unwrap_or_default();

        let (mut outcome, memory) =
            Run::new(self, model, observed, policy, memory).finish(&options.refusable).await;
        if outcome.retry_after.is_some() || !outcome.failures.is_empty() {
            self.memories.lock().insert(model.id.clone(), memory);
        }
        outcome.look_again_within(self.context.inventory.recheck_in(&model.id));
        Ok(outcome)
    }
}
