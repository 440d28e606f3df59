//! The deployer: observes a stack, plans, carries the plan out, and plans again until nothing is left to do
//! but wait. It never sleeps: what it waits for is part of its [`Outcome`].

mod bindings;
mod memory;
mod outcome;
mod reads;
mod run;
mod walk;

use std::collections::HashMap;
use std::sync::Arc;

use albatross_model::{Model, Observed, StackId};
use albatross_plan::Policy;
use parking_lot::Mutex;

use self::bindings::Bindings;
pub use self::bindings::live_binding;
use self::memory::Memory;
pub use self::outcome::{Error, Failure, Outcome, Waiting};
pub use self::reads::preview;
use self::run::Run;
use crate::{Context, binding};

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// The owner agrees to a load balancer being replaced. `--allow-replacement` agrees for all.
    pub consent: bool,
    /// Remove no tag.
    pub keep_unknown_tags: bool,
}

/// Make one for the process. The caller sees to it that a stack has one deploy at a time.
#[derive(Clone)]
pub struct Deployer {
    context: Context,
    bindings: Bindings,
    pub(crate) binding_controller: binding::Controller,
    /// Only of the stacks that are in the middle of a change.
    memories: Arc<Mutex<HashMap<StackId, Memory>>>,
}

impl Deployer {
    pub fn new(context: Context, binding_controller: binding::Controller) -> Self {
        let bindings = Bindings::new(context.client.clone(), context.cluster.bindings.clone());
        Self { context, bindings, binding_controller, memories: Arc::default() }
    }

    /// What the stack is now, with its bindings.
    pub async fn observe(&self, stack: &StackId) -> Result<Observed, Error> {
        let observed = self.context.inventory.observe(stack).await?;
        Ok(Observed { bindings: self.bindings.of(stack).await?, ..observed })
    }

    /// Does all that can be done now to make the stack equal `model`. It fails only if the stack cannot be
    /// observed at all; a change that fails is in the outcome.
    pub async fn deploy(&self, model: &Model, options: Options) -> Result<Outcome, Error> {
        let observed = self.observe(&model.id).await?;
        let mut policy = Policy::new(self.context.settings.clone());
        policy.consent |= options.consent;
        policy.keep_unknown_tags = options.keep_unknown_tags;
        let memory = self.memories.lock().remove(&model.id).unwrap_or_default();

        let (mut outcome, memory) = Run::new(self, model, observed, policy, memory).finish().await;
        if outcome.retry_after.is_some() || !outcome.failures.is_empty() {
            self.memories.lock().insert(model.id.clone(), memory);
        }
        outcome.look_again_within(self.context.inventory.recheck_in(&model.id));
        Ok(outcome)
    }
}
