//! Waiting for conditions.

use std::fmt::Display;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

/// How long a wait lasts by default. Generous, since only a failure uses it up.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// What one look at a condition found: `bool`, `Option` and `Result` all serve.
pub trait Outcome {
    /// What the wait returns.
    type Value;

    /// The value, or why there is none yet.
    fn reached(self) -> Result<Self::Value, String>;
}

impl Outcome for bool {
    type Value = ();

    fn reached(self) -> Result<(), String> {
        self.then_some(()).reached()
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;

    fn reached(self) -> Result<T, String> {
        self.ok_or_else(|| "not yet".to_owned())
    }
}

impl<T, E: Display> Outcome for Result<T, E> {
    type Value = T;

    fn reached(self) -> Result<T, String> {
        self.map_err(|error| format!("{error:#}"))
    }
}

/// Looks at a condition until it holds. The error names `what` and says what was last seen.
pub async fn wait_for<O: Outcome>(
    what: &str,
    limit: Duration,
    mut look: impl AsyncFnMut() -> O,
) -> Result<O::Value> {
    let start = Instant::now();
    loop {
        let seen = match tokio::time::timeout(limit, look()).await.map(Outcome::reached) {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(seen)) => seen,
            Err(_) => "no answer".to_owned(),
        };
        if start.elapsed() > limit {
            bail!("waited {limit:?} for {what}; last seen: {seen}");
        }
        // Long waits look less often, to leave the cores to whatever is being waited for.
        let pause = (start.elapsed() / 10).clamp(Duration::from_millis(20), Duration::from_millis(250));
        tokio::time::sleep(pause).await;
    }
}
