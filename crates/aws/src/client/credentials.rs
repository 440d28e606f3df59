//! Credentials that are renewed before they expire, and at once when AWS says that they have.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, future};
use futures::future::BoxFuture;
use tokio::sync::Mutex;
use tokio::time::Instant;

const RENEW_BEFORE: Duration = Duration::from_secs(5 * 60);
/// For keys that give no expiry, such as those in a file that something else rotates.
const ASSUMED_LIFE: Duration = Duration::from_secs(15 * 60);
/// Keeps a source that fails, or gives keys about to expire, from being asked for every call.
const SHORTEST_LIFE: Duration = Duration::from_secs(10);
const FAILURE_LIFE: Duration = Duration::from_secs(1);
const LOAD_TIMEOUT: Duration = Duration::from_secs(30);

type Load = dyn Fn() -> BoxFuture<'static, Result<Credentials, CredentialsError>> + Send + Sync;
pub(super) type Loaded = Result<Credentials, Arc<CredentialsError>>;

#[derive(Clone)]
pub(super) struct CredentialCache {
    load: Arc<Load>,
    /// The last outcome, and when to load again.
    held: Arc<Mutex<Option<(Loaded, Instant)>>>,
}

impl CredentialCache {
    pub fn new(
        load: impl Fn() -> BoxFuture<'static, Result<Credentials, CredentialsError>> + Send + Sync + 'static,
    ) -> Self {
        Self { load: Arc::new(load), held: Arc::default() }
    }

    pub async fn get(&self) -> Loaded {
        let mut held = self.held.lock().await;
        if let Some((loaded, _)) = held.as_ref().filter(|(_, until)| Instant::now() < *until) {
            return loaded.clone();
        }
        let loaded = tokio::time::timeout(LOAD_TIMEOUT, (self.load)())
            .await
            .unwrap_or_else(|_| Err(CredentialsError::provider_timed_out(LOAD_TIMEOUT)));
        let old = held.take().and_then(|(old, _)| old.ok()).filter(|old| !time_left(old).is_zero());
        let (loaded, life) = match (loaded, old) {
            (Ok(new), _) => {
                let life = time_left(&new).saturating_sub(RENEW_BEFORE).max(SHORTEST_LIFE);
                (Ok(new), life)
            }
            (Err(_), Some(old)) => (Ok(old), SHORTEST_LIFE),
            (Err(error), None) => (Err(Arc::new(error)), FAILURE_LIFE),
        };
        *held = Some((loaded.clone(), Instant::now() + life));
        loaded
    }

    /// Drops `expired`, unless another call has already replaced them.
    pub async fn forget(&self, expired: &Credentials) {
        self.held.lock().await.take_if(|(held, _)| held.as_ref().is_ok_and(|held| held == expired));
    }
}

fn time_left(credentials: &Credentials) -> Duration {
    credentials.expiry().map_or(ASSUMED_LIFE, |at| at.duration_since(SystemTime::now()).unwrap_or_default())
}

impl ProvideCredentials for CredentialCache {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async { self.get().await.map_err(CredentialsError::provider_error) })
    }
}

impl fmt::Debug for CredentialCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CredentialCache")
    }
}
