//! The account's quotas: read if the IAM policy allows that, and else learnt from refusals.

use std::collections::BTreeMap;
use std::time::Duration;

use albatross_model::facts::{Answer, Query};
use albatross_model::{Quota, Quotas};
use tokio::time::Instant;

use super::CloudFacts;
use crate::{Error, ErrorClass};

/// Upstream's IAM policy lacks the call, so most denials are here to stay.
const DENIAL_LIFE: Duration = Duration::from_secs(5 * 60);

#[derive(Default)]
pub(super) struct Experience {
    learnt: BTreeMap<Quota, usize>,
    denied_at: Option<Instant>,
}

impl CloudFacts {
    /// Notes that AWS has refused more than `value`.
    pub fn learn_quota(&self, quota: Quota, value: usize) {
        self.0.quotas.lock().learnt.insert(quota, value);
        self.forget(|query| *query == Query::Quotas);
    }

    /// What is known of the quotas, if they have been looked up. It makes no call.
    pub fn known_quotas(&self) -> Option<Quotas> {
        match self.slot(&Query::Quotas).current()? {
            Answer::Quotas(quotas) => Some(quotas),
            _ => None,
        }
    }

    /// Whether a scan should leave the quotas alone. A refused object still asks again.
    pub(super) fn are_quotas_denied(&self) -> bool {
        self.0.quotas.lock().denied_at.is_some()
    }

    pub(super) async fn quotas(&self) -> Result<Answer, Error> {
        let mut read = BTreeMap::new();
        if self.0.quotas.lock().denied_at.is_none_or(|at| at.elapsed() >= DENIAL_LIFE) {
            let outcome = self.0.aws.quotas().await;
            let is_denied = outcome.as_ref().is_err_and(|error| error.class == ErrorClass::AccessDenied);
            self.0.quotas.lock().denied_at = is_denied.then(Instant::now);
            read = match outcome {
                Err(error) if error.is_temporary() => return Err(error),
                outcome => outcome.unwrap_or_default(),
            };
        }
        Ok(Answer::Quotas(Quotas { read, learnt: self.0.quotas.lock().learnt.clone() }))
    }
}
