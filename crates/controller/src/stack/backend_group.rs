//! The shared backend security group: made for its first user, deleted after its last.

use std::collections::BTreeSet;
use std::time::Duration;

use albatross_aws::{Error, ErrorClass};
use albatross_model::facts::{Answer, Query};
use albatross_model::{SecurityGroupToken, StackId};
use tokio::sync::{Mutex, RwLock};
use tokio::time::Instant;

use crate::{Context, binding};

/// Interfaces go within a minute of their load balancer. Past this, something that is not ours has it.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(crate) struct BackendGroup {
    /// The stacks whose model has it, or whose deletion is under way.
    users: parking_lot::Mutex<BTreeSet<StackId>>,
    /// Held exclusively around a delete, so that nobody is handed a group that is going.
    existence: RwLock<()>,
    in_use_since: Mutex<Option<Instant>>,
}

impl BackendGroup {
    /// Finds or creates the group, and keeps it until `stack` lets go.
    pub async fn acquire(&self, context: &Context, stack: &StackId) -> Result<Answer, Error> {
        self.keep_for(stack);
        let _exists = self.existence.read().await;
        context.inventory.facts().answer(&Query::BackendSecurityGroup).await
    }

    pub fn keep_for(&self, stack: &StackId) {
        self.users.lock().insert(stack.clone());
    }

    /// Returns whether `stack` was a user.
    pub fn let_go(&self, stack: &StackId) -> bool {
        self.users.lock().remove(stack)
    }

    /// Deletes the group if nothing of ours needs it. Returns false while that has to be tried again.
    pub async fn collect(&self, context: &Context, bindings: &binding::Controller) -> Result<bool, Error> {
        let mut in_use_since = self.in_use_since.lock().await;
        let is_first_try = in_use_since.is_none();
        let since = in_use_since.take().unwrap_or_else(Instant::now);
        if !self.is_unused(context).await? {
            return Ok(true);
        }
        let _going = self.existence.write().await;
        if !self.users.lock().is_empty() {
            return Ok(true);
        }
        match context.inventory.facts().release_backend_security_group().await {
            Err(error) if error.class == ErrorClass::InUse && since.elapsed() < PATIENCE => {
                // A binding that went during a restart can leave a rule in a group that nothing leads to.
                if is_first_try {
                    bindings.collect_rules_from(&error.resource).await?;
                }
                *in_use_since = Some(since);
                Ok(false)
            }
            Err(error) if error.class == ErrorClass::InUse => {
                tracing::info!(%error, "leaving the backend security group, which something else uses");
                Ok(true)
            }
            released => released.map(|()| true),
        }
    }

    async fn is_unused(&self, context: &Context) -> Result<bool, Error> {
        if !self.users.lock().is_empty() || context.settings.backend_security_group.is_some() {
            return Ok(false);
        }
        let Some(id) = context.inventory.facts().find_backend_security_group().await? else {
            return Ok(false);
        };
        if context.cluster.bindings.list().iter().any(|binding| binding.spec.admits_group(&id)) {
            return Ok(false);
        }
        let token = SecurityGroupToken::literal(id);
        for stack in context.inventory.stacks().await? {
            let live = context.inventory.observe(&stack).await?;
            if live.load_balancers.iter().any(|live| live.spec.security_groups.contains(&token)) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
