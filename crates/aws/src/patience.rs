//! Retries for as long as AWS may take to show a write.

use std::time::Duration;

use tokio::time::Instant;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub(crate) struct Patience {
    until: Option<Instant>,
    pause: Duration,
}

impl Patience {
    /// Lasts for `span` after a write; without one, there is none.
    pub fn after(written_at: Option<Instant>, span: Duration) -> Self {
        Self { until: written_at.map(|at| at + span), pause: FIRST_PAUSE }
    }

    /// Pauses before the next try, or says that time is up.
    pub async fn wait(&mut self) -> bool {
        let now = Instant::now();
        let Some(until) = self.until.filter(|until| now < *until) else { return false };
        tokio::time::sleep_until(until.min(now + self.pause)).await;
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
        true
    }
}
