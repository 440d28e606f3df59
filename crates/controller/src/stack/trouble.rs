//! Why a pass could not finish.

use std::error::Error;
use std::time::Duration;

use albatross_runtime::{Failure, error_chain};

use crate::deploy;

/// How soon a call that only a person can make succeed is tried again.
pub(super) const CALM_PACE: Duration = Duration::from_secs(60);

/// The steps of a pass, as upstream's events and metrics name them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    AddFinalizer,
    Build,
    Deploy,
    Record,
    Status,
    RemoveFinalizer,
}

impl Stage {
    pub fn reason(self) -> &'static str {
        self.names().0
    }

    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::AddFinalizer => ("FailedAddFinalizer", "add_finalizers_error"),
            Self::Build => ("FailedBuildModel", "build_model_error"),
            Self::Deploy => ("FailedDeployModel", "deploy_model_error"),
            Self::Record => ("FailedRecordModel", "record_model_error"),
            Self::Status => ("FailedUpdateStatus", "update_status_error"),
            Self::RemoveFinalizer => ("FailedRemoveFinalizer", "remove_finalizers_error"),
        }
    }
}

/// A failed call to AWS or to the API server.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Trouble {
    pub(crate) stage: Stage,
    pub(crate) message: String,
    pub(crate) needs_a_person: bool,
}

impl Trouble {
    pub(crate) fn cluster(stage: Stage, error: &(dyn Error + 'static)) -> Self {
        Self { stage, message: error_chain(error), needs_a_person: false }
    }

    pub(crate) fn aws(stage: Stage, error: &albatross_aws::Error) -> Self {
        Self { stage, message: error.to_string(), needs_a_person: !error.is_temporary() }
    }
}

/// Sets apart the API server's refusal of a write to one object, by an admission policy say, which need
/// not hold up the rest of its stack.
pub(super) fn apart_from_refusal<T>(
    stage: Stage,
    result: kube::Result<T>,
) -> Result<Result<T, String>, Trouble> {
    match result {
        Err(kube::Error::Api(status)) if matches!(status.code, 400 | 403 | 422) => Ok(Err(status.message)),
        other => other.map(Ok).map_err(|error| Trouble::cluster(stage, &error)),
    }
}

impl From<albatross_aws::Error> for Trouble {
    fn from(error: albatross_aws::Error) -> Self {
        Self::aws(Stage::Deploy, &error)
    }
}

impl From<deploy::Error> for Trouble {
    fn from(error: deploy::Error) -> Self {
        Self { stage: Stage::Deploy, message: error.to_string(), needs_a_person: error.needs_a_person() }
    }
}

impl From<Trouble> for Failure {
    fn from(trouble: Trouble) -> Self {
        let pace = if trouble.needs_a_person { CALM_PACE } else { Duration::ZERO };
        Self::new(trouble.stage.names().1, trouble.message).retry_after(pace)
    }
}
