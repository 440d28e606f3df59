//! Leader election on a `Lease`, compatible with client-go's, so that upstream and albatross exclude each other.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::PostParams;
use kube::core::ObjectMeta;
use kube::{Api, Client};
use parking_lot::RwLock;
use tokio::time::{sleep, timeout};

use crate::error_chain;
use crate::metrics::{Gauges, gauges};

const LEASE_SECONDS: i32 = 15;
/// Shorter than the lease, so that writes under way have ended before anyone else may lead.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
/// Upstream's RBAC allows no watch on the lease.
const POLL_EVERY: Duration = Duration::from_millis(500);
const CALL_TIMEOUT: Duration = Duration::from_secs(4);

static LEADING: LazyLock<Gauges<1>> =
    LazyLock::new(|| gauges("leader_election_master_status", "1 on the leader, 0 on a standby", ["name"]));

#[derive(Clone, Copy, Debug)]
enum Permit {
    Never,
    Until(Instant),
    Always,
}

/// Says whether this process may write at this instant.
#[derive(Clone, Debug)]
pub struct Fence(Arc<RwLock<Permit>>);

impl Fence {
    /// A fence that lets everything through, for when there is no election.
    pub fn open() -> Self {
        Self(Arc::new(RwLock::new(Permit::Always)))
    }

    /// A fence that lets no write through.
    pub fn read_only() -> Self {
        Self(Arc::new(RwLock::new(Permit::Never)))
    }

    /// Reads the clock, and so needs no other task to have run: it is right just after a freeze too.
    pub fn may_write(&self) -> bool {
        match *self.0.read() {
            Permit::Never => false,
            Permit::Until(deadline) => Instant::now() < deadline,
            Permit::Always => true,
        }
    }

    pub(crate) fn shut(&self) {
        self.set(Permit::Never);
    }

    fn set(&self, permit: Permit) {
        *self.0.write() = permit;
    }
}

/// Another process has held the lease since we last renewed it.
#[derive(Debug, thiserror::Error)]
#[error("leader election lost to {0:?}")]
pub struct LeaseLost(String);

#[derive(Debug, thiserror::Error)]
enum CallError {
    #[error("the API call failed")]
    Api(#[from] kube::Error),
    #[error("the API server did not answer in time")]
    Timeout(#[from] tokio::time::error::Elapsed),
}

/// One process's part in the election.
pub struct Election {
    api: Api<Lease>,
    name: String,
    identity: String,
    fence: Fence,
    /// The lease as last read or written, and when we first saw it so. Clocks of other hosts are not trusted.
    seen: Option<(Lease, Instant)>,
    failing: bool,
}

impl Election {
    pub fn new(client: Client, namespace: &str, name: &str) -> Self {
        LEADING.with([name]).set(0);
        Self {
            api: Api::namespaced(client, namespace),
            name: name.to_owned(),
            identity: format!("{}_{}", gethostname::gethostname().to_string_lossy(), uuid::Uuid::new_v4()),
            fence: Fence(Arc::new(RwLock::new(Permit::Never))),
            seen: None,
            failing: false,
        }
    }

    /// Shut until [`Election::acquire`] returns.
    pub fn fence(&self) -> Fence {
        self.fence.clone()
    }

    /// Waits until this process leads. Until it `is_warm`, it leaves a lease that comes free to other standbys for two polls.
    pub async fn acquire(&mut self, is_warm: impl Fn() -> bool) {
        tracing::info!(lease = self.name, identity = self.identity, "attempting to acquire leader lease");
        loop {
            let handicap = if is_warm() || self.seen.is_none() { Duration::ZERO } else { 2 * POLL_EVERY };
            let attempt = self.try_acquire(handicap).await;
            if self.note(attempt) == Some(true) {
                LEADING.with([&self.name]).set(1);
                tracing::info!(lease = self.name, "successfully acquired lease");
                return;
            }
            sleep(POLL_EVERY).await;
        }
    }

    /// Renews the lease until someone else has taken it. While the API server is away the fence shuts by
    /// itself; if the lease is still ours afterwards, nobody else has led, so it is safe to carry on.
    pub async fn keep(&mut self) -> LeaseLost {
        loop {
            sleep(if self.failing { POLL_EVERY } else { RENEW_EVERY }).await;
            let attempt = self.try_renew().await;
            if let Some(Some(lost)) = self.note(attempt) {
                self.fence.shut();
                LEADING.with([&self.name]).set(0);
                return lost;
            }
        }
    }

    /// Shuts the fence and, if the lease is ours, frees it for a standby.
    pub async fn release(mut self) {
        self.fence.shut();
        LEADING.with([&self.name]).set(0);
        let attempt = self.try_release().await;
        if self.note(attempt) == Some(true) {
            tracing::info!(lease = self.name, "released lease");
        }
    }

    async fn try_acquire(&mut self, handicap: Duration) -> Result<bool, CallError> {
        let Some((mut lease, since)) = self.read().await? else {
            let metadata = ObjectMeta { name: Some(self.name.clone()), ..Default::default() };
            return self.write(Lease { metadata, spec: Some(self.claim(0)) }).await;
        };
        let spec = lease.spec.take().unwrap_or_default();
        let holder = spec.holder_identity.unwrap_or_default();
        let term =
            Duration::from_secs(spec.lease_duration_seconds.unwrap_or(LEASE_SECONDS).unsigned_abs().into());
        let held_for = if holder.is_empty() { Duration::ZERO } else { term };
        if holder != self.identity && since.elapsed() < held_for + handicap {
            return Ok(false);
        }
        lease.spec = Some(self.claim(spec.lease_transitions.unwrap_or(0).saturating_add(1)));
        self.write(lease).await
    }

    async fn try_renew(&mut self) -> Result<Option<LeaseLost>, CallError> {
        let mut known = self.seen.clone();
        loop {
            let mut lease = known.map(|(lease, _)| lease).unwrap_or_default();
            if holder(&lease) != self.identity {
                return Ok(Some(LeaseLost(holder(&lease).to_owned())));
            }
            lease.spec.get_or_insert_default().renew_time = Some(now());
            if self.write(lease).await? {
                return Ok(None);
            }
            known = self.read().await?;
        }
    }

    async fn try_release(&mut self) -> Result<bool, CallError> {
        loop {
            let ours = self.read().await?.filter(|(lease, _)| holder(lease) == self.identity);
            let Some((mut lease, _)) = ours else { return Ok(false) };
            let spec = lease.spec.get_or_insert_default();
            spec.holder_identity = Some(String::new());
            spec.lease_duration_seconds = Some(1);
            spec.renew_time = Some(now());
            if self.write(lease).await? {
                return Ok(true);
            }
        }
    }

    fn claim(&self, transitions: i32) -> LeaseSpec {
        LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(LEASE_SECONDS),
            acquire_time: Some(now()),
            renew_time: Some(now()),
            lease_transitions: Some(transitions),
            ..Default::default()
        }
    }

    /// A lease that was deleted under its holder is given back as it was, without a version, until its
    /// term is over: the holder may not know yet.
    async fn read(&mut self) -> Result<Option<(Lease, Instant)>, CallError> {
        let Some(lease) = timeout(CALL_TIMEOUT, self.api.get_opt(&self.name)).await?? else {
            if let Some((lease, _)) = &mut self.seen {
                lease.metadata = ObjectMeta { name: Some(self.name.clone()), ..Default::default() };
            }
            return Ok(self.seen.clone());
        };
        let unchanged = self.seen.take().filter(|(before, _)| before.spec == lease.spec);
        self.seen = Some((lease, unchanged.map_or_else(Instant::now, |(_, since)| since)));
        Ok(self.seen.clone())
    }

    /// Returns false if someone else wrote first.
    async fn write(&mut self, lease: Lease) -> Result<bool, CallError> {
        // Standbys count from when they see the write, which is no earlier than this.
        let (sent, params) = (Instant::now(), PostParams::default());
        let written = match lease.metadata.resource_version {
            Some(_) => timeout(CALL_TIMEOUT, self.api.replace(&self.name, &params, &lease)).await?,
            None => timeout(CALL_TIMEOUT, self.api.create(&params, &lease)).await?,
        };
        match written {
            Ok(lease) => {
                if holder(&lease) == self.identity {
                    self.fence.set(Permit::Until(sent + RENEW_DEADLINE));
                }
                self.seen = Some((lease, sent));
                Ok(true)
            }
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    /// Logs the first of a run of failures.
    fn note<T>(&mut self, attempt: Result<T, CallError>) -> Option<T> {
        if let (Err(error), false) = (&attempt, self.failing) {
            tracing::error!(lease = self.name, error = error_chain(error), "cannot read or write the lease");
        }
        self.failing = attempt.is_err();
        attempt.ok()
    }
}

fn holder(lease: &Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}

fn now() -> MicroTime {
    MicroTime(jiff::Timestamp::now())
}
