//! Keeps the last owners of a stack until its certificates have gone, so that deleting a cluster after them leaks none.

use std::collections::BTreeSet;
use std::time::Duration;

use albatross_model::{CertificateKey, StackId};
use albatross_plan::certificate::Claim;
use tokio::time::Instant;

use super::{Certificates, State};

/// ACM can count a certificate as in use for long after its listener went, or something else may use it. After this
/// long the owners go, and the certificate controller carries on alone.
const PATIENCE: Duration = Duration::from_secs(120);

pub(super) struct Release {
    since: Instant,
    /// Those that the stack had claimed. Unset if that was before this process started.
    keys: Option<BTreeSet<CertificateKey>>,
}

impl Certificates {
    /// Gives up the claim of a stack whose load balancer has gone. Returns whether its owners can go too.
    pub fn release(&self, stack: &StackId) -> bool {
        let mut state = self.state.lock();
        let was_heard = state.claims.has_heard(stack);
        let claimed = self.set_claim(&mut state, stack, Some(Claim::nothing()));
        let new = || Release { since: Instant::now(), keys: was_heard.then_some(claimed) };
        let release = state.releases.remove(stack).unwrap_or_else(new);
        let is_over = release.since.elapsed() >= PATIENCE || self.are_gone(&state, stack, &release);
        // The teardown may ask again, and must not start a new wait.
        state.releases.insert(stack.clone(), release);
        is_over
    }

    fn are_gone(&self, state: &State, stack: &StackId, release: &Release) -> bool {
        let inventory = self.inventory();
        let is_import = |key: &CertificateKey| matches!(key, CertificateKey::Imported(_));
        let keys: Vec<_> = match &release.keys {
            Some(keys) => keys.iter().cloned().collect(),
            None if state.is_confirmed => inventory.keys().into_iter().filter(is_import).collect(),
            None => return false,
        };
        let is_settled = |key: &CertificateKey| {
            let live = inventory.of(key);
            let is_running = state.memories.get(key).is_some_and(|memory| memory.is_running);
            state.claims.demand(key, &live).is_claimed
                || (live.is_empty() && !is_running && inventory.doubt(key).is_none())
        };
        keys.iter().chain(&inventory.issued_for(stack)).all(is_settled)
    }

    /// Drops the claim of a stack that has no owner, unless it has released its certificates.
    pub fn forget(&self, stack: &StackId) {
        let mut state = self.state.lock();
        state.releases.remove(stack);
        if state.claims.of(stack) != Some(&Claim::nothing()) {
            self.set_claim(&mut state, stack, None);
        }
    }
}
