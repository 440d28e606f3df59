//! Failures planted in chosen calls.

use std::sync::Arc;

use tokio::sync::watch;

use crate::account::digest;
use crate::ledger::Call;

/// What happens to which calls. It applies to every call until it is narrowed:
/// `Fault::fail("InternalFailure").on("CreateRule").times(2)`, `Fault::lose_reply().on_writes().nth(3)`.
#[derive(Clone, Debug)]
pub struct Fault {
    effect: Effect,
    actions: Vec<String>,
    write: Option<bool>,
    access_key: Option<String>,
    text: Option<String>,
    skip: usize,
    times: usize,
    /// A probability, and the last roll of the dice.
    chance: Option<(f64, u64)>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Effect {
    Fail(String),
    LoseReply,
    Hold,
    HoldReply,
}

impl Fault {
    fn new(effect: Effect) -> Self {
        Self {
            effect,
            actions: Vec::new(),
            write: None,
            access_key: None,
            text: None,
            skip: 0,
            times: usize::MAX,
            chance: None,
        }
    }

    /// The call does nothing and answers `code`. `InternalFailure` is a 500, `ServiceUnavailable` a 503.
    /// `Throttling` and `AccessDenied` become each service's own code and wording.
    pub fn fail(code: &str) -> Self {
        Self::new(Effect::Fail(code.to_owned()))
    }

    /// The call lands, and then its connection is closed.
    pub fn lose_reply() -> Self {
        Self::new(Effect::LoseReply)
    }

    /// The call waits, before it lands, for [`Injected::release`] or [`Injected::discard`].
    pub fn hold() -> Self {
        Self::new(Effect::Hold)
    }

    /// The call lands, and its reply waits for [`Injected::release`] or [`Injected::discard`].
    pub fn hold_reply() -> Self {
        Self::new(Effect::HoldReply)
    }

    /// Only this action. Repeat it for several.
    pub fn on(mut self, action: &str) -> Self {
        self.actions.push(action.to_owned());
        self
    }

    pub fn on_writes(self) -> Self {
        Self { write: Some(true), ..self }
    }

    pub fn on_reads(self) -> Self {
        Self { write: Some(false), ..self }
    }

    /// Only calls signed with this access key.
    pub fn by(self, access_key: &str) -> Self {
        Self { access_key: Some(access_key.to_owned()), ..self }
    }

    /// Only calls with a parameter that contains `text`.
    pub fn mentioning(self, text: &str) -> Self {
        Self { text: Some(text.to_owned()), ..self }
    }

    /// Spares the first `count` matching calls.
    pub fn after(self, count: usize) -> Self {
        Self { skip: count, ..self }
    }

    /// Ends after `count` hits.
    pub fn times(self, count: usize) -> Self {
        Self { times: count, ..self }
    }

    /// Only the `n`th matching call, counted from 1.
    pub fn nth(self, n: usize) -> Self {
        self.after(n.saturating_sub(1)).times(1)
    }

    /// Each matching call with this probability.
    pub fn with_probability(self, probability: f64, seed: u64) -> Self {
        Self { chance: Some((probability, seed)), ..self }
    }

    fn strikes(&mut self, call: &Call) -> bool {
        let matches = (self.actions.is_empty() || self.actions.contains(&call.action))
            && self.write.is_none_or(|write| write == call.write)
            && self.access_key.as_ref().is_none_or(|key| *key == call.access_key)
            && self.text.as_ref().is_none_or(|text| call.mentions(text));
        if !matches || self.times == 0 {
            return false;
        }
        if self.skip > 0 {
            self.skip -= 1;
            return false;
        }
        let struck = self.chance.as_mut().is_none_or(|(chance, roll)| {
            *roll = digest(*roll);
            (*roll as f64) < *chance * u64::MAX as f64
        });
        self.times -= usize::from(struck);
        struck
    }
}

#[derive(Debug, Default)]
struct Progress {
    hits: usize,
    /// Set when the fault has ended: whether the calls that it holds go on.
    released: Option<bool>,
}

/// A planted [`Fault`]. Dropping this handle leaves the fault in place.
#[derive(Clone, Debug, Default)]
pub struct Injected(Arc<watch::Sender<Progress>>);

impl Injected {
    /// How many calls it has struck.
    pub fn hits(&self) -> usize {
        self.0.borrow().hits
    }

    /// Waits until it has struck a call. If the fault lets the call land, it has landed.
    pub async fn reached(&self) {
        self.wait_for(|progress| progress.hits > 0).await;
    }

    /// Ends the fault. Held calls go on, even if their client has gone.
    pub fn release(&self) {
        self.0.send_modify(|progress| _ = progress.released.get_or_insert(true));
    }

    /// Ends the fault. Held calls go no further, and their connections are closed.
    pub fn discard(&self) {
        self.0.send_modify(|progress| _ = progress.released.get_or_insert(false));
    }

    pub(crate) fn hit(&self) {
        self.0.send_modify(|progress| progress.hits += 1);
    }

    /// Holds a call until the fault ends, and says whether it goes on.
    pub(crate) async fn hold(&self) -> bool {
        self.hit();
        self.wait_for(|progress| progress.released.is_some()).await;
        self.0.borrow().released == Some(true)
    }

    async fn wait_for(&self, condition: impl FnMut(&Progress) -> bool) {
        // This fails only without a sender, and `self` is one.
        _ = self.0.subscribe().wait_for(condition).await;
    }
}

#[derive(Default)]
pub(crate) struct Faults(Vec<(Fault, Injected)>);

impl Faults {
    pub(crate) fn add(&mut self, fault: Fault) -> Injected {
        let handle = Injected::default();
        self.0.push((fault, handle.clone()));
        handle
    }

    pub(crate) fn clear(&mut self) {
        self.0.drain(..).for_each(|(_, handle)| handle.release());
    }

    /// The oldest fault that strikes this call.
    pub(crate) fn strike(&mut self, call: &Call) -> Option<(Effect, Injected)> {
        self.0.retain(|(_, handle)| handle.0.borrow().released.is_none());
        self.0
            .iter_mut()
            .find_map(|(fault, handle)| fault.strikes(call).then(|| (fault.effect.clone(), handle.clone())))
    }
}
