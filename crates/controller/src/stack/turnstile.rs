//! Limits how many large stacks are in hand at once. A pass holds its stack's model, record and live state while it waits
//! for AWS's rate limit, so more passes would finish no sooner and only take memory. A stack in line holds no worker.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use albatross_model::StackId;
use parking_lot::Mutex;

/// The number of owners from which a stack counts as large.
pub(super) const LARGE: usize = 20;
const AT_ONCE: usize = 4;
/// If none has entered for this long, one more may, so that stacks which hang cannot stop the others.
pub(super) const PATIENCE: Duration = Duration::from_secs(4);

pub(super) struct Turnstile {
    state: Mutex<State>,
    queue: Arc<dyn Fn(&StackId) + Send + Sync>,
}

#[derive(Default)]
struct State {
    running: usize,
    entered_at: Option<Instant>,
    line: VecDeque<StackId>,
}

/// A pass keeps it until it ends.
pub(super) struct Place<'a>(Option<&'a Turnstile>);

impl Turnstile {
    /// `queue` is called for the first in line when there is a place for it.
    pub fn new(queue: Arc<dyn Fn(&StackId) + Send + Sync>) -> Self {
        Self { state: Mutex::default(), queue }
    }

    /// With no place, the stack is in line, and must ask again after [`PATIENCE`].
    pub fn enter(&self, stack: &StackId, is_large: bool, now: Instant) -> Option<Place<'_>> {
        let mut state = self.state.lock();
        let has_room = state.running < AT_ONCE || state.entered_at.is_none_or(|at| now >= at + PATIENCE);
        if is_large && !(has_room && state.line.front().is_none_or(|first| first == stack)) {
            if !state.line.contains(stack) {
                state.line.push_back(stack.clone());
            }
            return None;
        }
        state.line.retain(|other| other != stack);
        if is_large {
            (state.running, state.entered_at) = (state.running + 1, Some(now));
        }
        self.call_next(&state);
        Some(Place(is_large.then_some(self)))
    }

    fn call_next(&self, state: &State) {
        state.line.front().filter(|_| state.running < AT_ONCE).into_iter().for_each(&*self.queue);
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        if let Some(turnstile) = self.0 {
            let mut state = turnstile.state.lock();
            state.running -= 1;
            turnstile.call_next(&state);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_stacks_go_in_order_but_neither_wait_for_ever_nor_hold_up_a_small_one() {
        let (called, now) = (Arc::new(Mutex::new(Vec::new())), Instant::now());
        let calling = called.clone();
        let turnstile = Turnstile::new(Arc::new(move |stack| calling.lock().push(stack.to_string())));
        let enter =
            |name: &str, is_large, at| turnstile.enter(&StackId::Group(name.to_owned()), is_large, at);
        let mut running = Vec::from(["a", "b", "c", "d"].map(|name| enter(name, true, now).unwrap()));
        assert!(["e", "f", "g"].iter().all(|name| enter(name, true, now).is_none()));
        assert!(enter("small", false, now).is_some() && called.lock().is_empty());

        running.pop();
        assert_eq!(*called.lock(), ["e"]);
        assert!(enter("f", true, now).is_none());
        running.push(enter("e", true, now).unwrap());
        assert!(enter("f", true, now).is_none());
        running.push(enter("f", true, now + PATIENCE).unwrap());
        assert!(enter("g", true, now + PATIENCE).is_none());
    }
}
