//! Limits how many large stacks are in hand at once. A pass holds its stack's model, record and live state while it waits
//! for AWS's rate limit, so more passes would finish no sooner and only take memory.

use std::time::Duration;

use tokio::sync::{Mutex, Semaphore, SemaphorePermit};

/// The number of owners from which a stack counts as large.
const LARGE: usize = 20;
const AT_ONCE: usize = 4;
/// One more goes ahead this often regardless, so that stacks which hang cannot stop the others.
const PATIENCE: Duration = Duration::from_secs(4);

pub(super) struct Turnstile {
    line: Mutex<()>,
    places: Semaphore,
}

impl Turnstile {
    pub fn new() -> Self {
        Self { line: Mutex::default(), places: Semaphore::new(AT_ONCE) }
    }

    /// Waits until a stack with this many owners may have its pass, which must keep the result until it ends.
    pub async fn enter(&self, owners: usize) -> Option<SemaphorePermit<'_>> {
        if owners < LARGE {
            return None;
        }
        let _first_in_line = self.line.lock().await;
        tokio::time::timeout(PATIENCE, self.places.acquire()).await.ok()?.ok()
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn large_stacks_take_turns_but_neither_wait_for_ever_nor_hold_up_a_small_one() {
        let turnstile = Turnstile::new();
        let at_once = |owners| turnstile.enter(owners).now_or_never();
        let mut running: Vec<_> = (0..4).map(|_| at_once(45).unwrap()).collect();
        assert!(at_once(20).is_none() && at_once(19).is_some());
        running.pop();
        running.push(at_once(45).unwrap());
        assert!(tokio::time::timeout(10 * PATIENCE, turnstile.enter(45)).await.unwrap().is_none());
    }
}
