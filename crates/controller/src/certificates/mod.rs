//! The certificate controller. It is the only writer of managed certificates, since stacks share imported ones.
//!
//! ```text
//! a build asks ─► status ◄─ ACM's inventory ◄─ reconcile ◄─ Secrets, drift scan
//! a pass claims ─────────────────────────────────┘
//! ```
//!
//! It has a queue of its own, keyed by certificate. No pass waits for it: a stack is queued again when the status that
//! it was given changes.

mod preview;
mod reconcile;
mod release;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use albatross_aws::{CallPriority, Error, ManagedCertificates, failed_answer, unix_time};
use albatross_model::facts::Answer;
use albatross_model::{
    CertificateKey, CertificateSpec, CertificateStatus, KeyPair, LiveCertificate, ObjectName, Settings,
    StackId,
};
use albatross_plan::certificate::{self, Claim, Claims, Learnt, Obstacle, Situation};
use albatross_runtime::{Queue, blocking};
use albatross_translate::Fault;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub use self::preview::{CertificateChange, CertificatePreview};
use self::release::Release;
use crate::stack::secrets::{Secrets, Wake};
use crate::{Context, binding, front_end};

const WORKERS: usize = 16;
const LISTING_POLL: Duration = Duration::from_millis(100);
/// How long after a start the stacks that make no claim, or cannot be listed, keep unused imports from being deleted.
const LONGEST_SILENCE: Duration = Duration::from_secs(10 * 60);

pub(crate) struct Certificates {
    context: Context,
    queue: Queue<CertificateKey>,
    secrets: Secrets<CertificateKey>,
    wake_stack: Wake<StackId>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    claims: Claims,
    memories: HashMap<CertificateKey, Memory>,
    /// Why ACM has not been read yet, once that is known.
    load_failure: Option<Error>,
    /// The stacks that have asked before ACM was read.
    early_askers: BTreeSet<StackId>,
    /// ACM has been listed a whole read lag after the start, so the last leader's writes are known.
    is_confirmed: bool,
    releases: HashMap<StackId, Release>,
}

/// The state that one reconcile of a key keeps for the next.
#[derive(Default)]
struct Memory {
    /// What the Secret held when it was last read.
    secret: Option<Result<KeyPair, Obstacle>>,
    learnt: Learnt,
    /// What each stack has asked for, and what it was last told.
    answers: BTreeMap<StackId, (CertificateSpec, Option<CertificateStatus>)>,
    backoff: Option<reconcile::Backoff>,
    /// The ARNs that are about to be deleted, and that no stack may be given.
    deleting: BTreeSet<String>,
    /// When a certificate that should go was first found in use.
    in_use_since: Option<Instant>,
    /// A reconcile is under way, and may be making a certificate.
    is_running: bool,
    /// The ARNs that have a series in the expiry gauge.
    exported: Vec<String>,
}

impl Certificates {
    /// Unset if the settings have no certificate managed.
    pub fn new(context: &Context, wake_stack: Wake<StackId>) -> Option<Arc<Self>> {
        context.settings.manages_certificates().then_some(())?;
        let queue = Queue::new("certificate");
        let woken = queue.clone();
        let secrets = Secrets::new(
            context.client.clone(),
            Arc::new(move |key: &CertificateKey| woken.add(key.clone())),
        );
        Some(Arc::new(Self { context: context.clone(), queue, secrets, wake_stack, state: Mutex::default() }))
    }

    /// Most stacks are first queued when `watches` are synced.
    pub async fn run(self: &Arc<Self>, watches: &binding::Watches, cancel: CancellationToken) {
        let reconcile = |key, _| {
            let this = self.clone();
            async move { Ok(CallPriority::Change.scope(Box::pin(this.reconcile(&key))).await) }
        };
        tokio::join!(
            self.queue.run(WORKERS, cancel.clone(), reconcile),
            cancel.run_until_cancelled(self.expect_stacks()),
            cancel.run_until_cancelled(Box::pin(self.start(watches)))
        );
    }

    /// A leader starts before Gateway API's kinds are listed, so it has to wait to learn which stacks there are.
    async fn expect_stacks(&self) {
        let (view, started) = (self.context.view(), Instant::now());
        while front_end::gateway::is_any_pending(view) {
            tokio::time::sleep((started.elapsed() / 4).clamp(LISTING_POLL, 100 * LISTING_POLL)).await;
        }
        let stacks: Vec<_> = blocking(|| front_end::stacks(view).map(|(stack, _)| stack).collect());
        self.hear(&mut self.state.lock(), |claims| claims.expect(stacks));
    }

    /// Changes the claims. If no stack is unheard any more, every certificate is planned again.
    fn hear<T>(&self, state: &mut State, change: impl FnOnce(&mut Claims) -> T) -> T {
        let had_heard_all = state.claims.has_heard_all();
        let result = change(&mut state.claims);
        if !had_heard_all && state.claims.has_heard_all() {
            self.inventory().keys().into_iter().for_each(|key| self.queue.add_low(key));
        }
        result
    }

    async fn start(&self, watches: &binding::Watches) {
        let started = Instant::now();
        let pause = || {
            tokio::time::sleep(
                (started.elapsed() / 4).clamp(Duration::from_secs(1), Duration::from_secs(120)),
            )
        };
        while let Err(error) = self.inventory().load(|stall| self.tell_early_askers(Some(stall))).await {
            tracing::warn!(%error, "cannot list the cluster's certificates");
            self.tell_early_askers(Some(error));
            pause().await;
        }
        self.queue_all();
        self.tell_early_askers(None);
        while let Err(error) = self.inventory().confirm_start().await {
            tracing::warn!(%error, "cannot list the cluster's certificates");
            pause().await;
        }
        self.state.lock().is_confirmed = true;
        self.queue_all();
        watches.synced().await;
        tokio::time::sleep(LONGEST_SILENCE).await;
        self.hear(&mut self.state.lock(), Claims::expect_no_more);
    }

    fn tell_early_askers(&self, failure: Option<Error>) {
        let mut state = self.state.lock();
        let is_news = failure.is_none() || state.load_failure.is_none();
        state.load_failure = failure;
        state.early_askers.iter().filter(|_| is_news).for_each(|stack| (self.wake_stack)(stack));
        if state.load_failure.is_none() {
            state.early_askers.clear();
        }
    }

    fn queue_all(&self) {
        let known: Vec<_> = self.state.lock().memories.keys().cloned().collect();
        known.into_iter().chain(self.inventory().keys()).for_each(|key| self.queue.add_low(key));
    }

    /// The drift scan's step: reads ACM again, and has every certificate planned again.
    pub async fn scan(&self) -> Result<(), Error> {
        if !self.inventory().is_loaded() {
            return Ok(());
        }
        self.inventory().refresh().await?;
        {
            let mut state = self.state.lock();
            state.claims.prune(|stack| !self.inventory().issued_for(stack).is_empty());
            // Someone may have deleted a record that a certificate still waits for.
            state.memories.values_mut().for_each(|memory| memory.learnt.records.clear());
        }
        self.queue_all();
        Ok(())
    }

    /// Answers a build, unless the answer is still being looked up. From now on a change to it queues the stack.
    pub fn status(&self, stack: &StackId, spec: &CertificateSpec) -> Option<Answer> {
        let (key, mut state) = (spec.key(), self.state.lock());
        if state.claims.name(stack, &key) {
            self.queue.add(key.clone());
        }
        let memory = state.memories.entry(key.clone()).or_default();
        let status = self.status_now(&key, spec, memory);
        memory.answers.insert(stack.clone(), (spec.clone(), status.clone()));
        status
            .map(|status| Answer::ManagedCertificate(status.into()))
            .or_else(|| self.unless_loaded(&mut state, stack))
    }

    /// Answers a build from the inventory. If that is not loaded yet, the stack is queued when it is.
    pub fn once_loaded(
        &self,
        stack: &StackId,
        answer: impl FnOnce(&ManagedCertificates) -> Answer,
    ) -> Option<Answer> {
        let mut state = self.state.lock();
        match self.inventory().is_loaded() {
            true => Some(answer(self.inventory())),
            false => self.unless_loaded(&mut state, stack),
        }
    }

    fn unless_loaded(&self, state: &mut State, stack: &StackId) -> Option<Answer> {
        (!self.inventory().is_loaded()).then(|| state.early_askers.insert(stack.clone()))?;
        state.load_failure.as_ref().map(failed_answer)
    }

    fn status_now(
        &self,
        key: &CertificateKey,
        spec: &CertificateSpec,
        memory: &Memory,
    ) -> Option<CertificateStatus> {
        let mut live = self.inventory().is_loaded().then(|| self.inventory().of(key))?;
        live.retain(|one| !memory.deleting.contains(&one.arn));
        certificate::status(spec, self.situation(&live, memory))
    }

    /// Replaces what a stack claims. With no claim, its issued certificates are left as they are.
    pub fn claim(&self, stack: &StackId, claim: Option<Claim>) {
        let mut state = self.state.lock();
        state.releases.remove(stack);
        self.set_claim(&mut state, stack, claim);
    }

    /// Returns the keys of the claim that it replaces, and queues those of both.
    fn set_claim(
        &self,
        state: &mut State,
        stack: &StackId,
        claim: Option<Claim>,
    ) -> BTreeSet<CertificateKey> {
        let old = self.hear(state, |claims| claims.set(stack, claim));
        let claim = state.claims.of(stack).cloned();
        let [old_keys, new_keys] = [&old, &claim].map(|one| self.keys_of(one.as_ref()));
        if old == claim {
            return old_keys;
        }
        for key in old_keys.iter().filter(|key| claim.as_ref().is_none_or(|new| !new.named.contains(key))) {
            state.memories.get_mut(key).map(|memory| memory.answers.remove(stack));
        }
        let concerned = old_keys.iter().cloned().chain(new_keys).chain(self.inventory().issued_for(stack));
        concerned.for_each(|key| self.queue.add(key));
        old_keys
    }

    fn keys_of(&self, claim: Option<&Claim>) -> BTreeSet<CertificateKey> {
        let Some(Claim { wanted, named, attached, .. }) = claim else { return BTreeSet::new() };
        let of_listeners = attached.iter().filter_map(|arn| self.inventory().key_of(arn));
        wanted.keys().chain(named).cloned().chain(of_listeners).collect()
    }

    fn inventory(&self) -> &ManagedCertificates {
        self.context.inventory.certificates()
    }

    fn situation<'a>(&'a self, live: &'a [LiveCertificate], memory: &'a Memory) -> Situation<'a> {
        let (settings, vpc_id) = (&*self.context.settings, self.context.aws.vpc_id());
        Situation {
            settings,
            vpc_id,
            live,
            secret: memory.secret.as_ref(),
            learnt: &memory.learnt,
            now: unix_time(),
        }
    }
}

pub(crate) fn imported_from(inventory: &ManagedCertificates, secret: &ObjectName) -> Answer {
    Answer::Ids(
        inventory.of(&CertificateKey::Imported(secret.clone())).into_iter().map(|one| one.arn).collect(),
    )
}

pub(crate) fn source_of(inventory: &ManagedCertificates, arn: &str) -> Answer {
    Answer::Source(match inventory.key_of(arn) {
        Some(CertificateKey::Imported(secret)) => Some(secret),
        _ => None,
    })
}

/// What can be imported from the answer to a read of a Secret.
fn key_pair(name: &ObjectName, answer: Answer, settings: &Settings) -> Result<KeyPair, Obstacle> {
    let read = match answer {
        Answer::Secret(secret) => {
            albatross_translate::certificates::key_pair(name, secret.as_ref(), settings, unix_time())
        }
        Answer::Failed { cause, fix } => Err(Fault { cause, fix }),
        _ => Err(Fault::new(
            format!("the controller's service account may not get, list and watch Secret {name}"),
            "grant that, as the chart's value tlsSecrets does",
        )),
    };
    read.map_err(|Fault { cause, fix }| Obstacle { cause, fix })
}
