//! The one error of this crate, classed by AWS's code and never by its text.

use std::fmt;

use albatross_model::Tags;
use itertools::Itertools;

use crate::Service;

/// What a caller should do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ErrorClass {
    /// Throttled, unreachable or not ready, even after retries. Try again with backoff.
    Transient,
    /// Something named in the call does not exist, or does not show yet.
    NotFound,
    /// Something exists that the caller did not know of. Read and plan again.
    Stale,
    /// Still in use. A wait, not a failure.
    InUse,
    /// A quota is full.
    Quota,
    /// The request is wrong. It needs a person.
    Refused,
    AccessDenied,
    /// Not sent, because this process may not write.
    Fenced,
    /// A write got no clear reply, and may have landed.
    OutcomeUnknown,
}

/// A failed AWS call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub class: ErrorClass,
    pub service: Service,
    /// The API operation, such as `CreateRule`.
    pub action: &'static str,
    /// An ARN, ID or name; empty for a listing.
    pub resource: String,
    /// AWS's code; empty if AWS gave none.
    pub code: String,
    pub message: String,
    /// The tags in the request, on which IAM policies put conditions.
    pub tags: Tags,
    /// An attempt at this write got no clear reply, so this error may be caused by that attempt.
    pub may_have_landed: bool,
}

impl Error {
    /// Whether the same call can succeed later, with nobody's help.
    pub fn is_temporary(&self) -> bool {
        !matches!(self.class, ErrorClass::Refused | ErrorClass::AccessDenied | ErrorClass::Quota)
    }

    /// What failed, without [`Self::advice`].
    pub fn cause(&self) -> String {
        let mut cause = self.iam_action();
        if !self.resource.is_empty() {
            cause += &format!(" on {}", self.resource);
        }
        if !self.code.is_empty() {
            cause += &format!(": {}", self.code);
        }
        cause += &format!(": {}", self.message.trim_end_matches('.'));
        match self.class {
            ErrorClass::AccessDenied if self.tags.is_empty() => cause + ". No tags were sent",
            ErrorClass::AccessDenied => {
                let tags = self.tags.iter().map(|(key, value)| format!("{key}={value}")).join(", ");
                format!("{cause}. Tags sent: {tags}")
            }
            _ => cause,
        }
    }

    /// What to do about it, as a lower-case clause, where its class says.
    pub fn advice(&self) -> Option<String> {
        let allow = format!("check that the controller's IAM policy allows {}", self.iam_action());
        match self.class {
            ErrorClass::AccessDenied if self.tags.is_empty() => Some(allow),
            ErrorClass::AccessDenied => {
                Some(allow + " with these tags, and put any tag that it requires in --default-tags")
            }
            ErrorClass::Quota => Some("raise the quota in Service Quotas, or use less of it".to_owned()),
            _ => None,
        }
    }

    fn iam_action(&self) -> String {
        format!("{}:{}", self.service.iam_prefix(), self.action)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause())?;
        self.advice().map_or(Ok(()), |advice| write!(f, "; {advice}"))
    }
}

impl std::error::Error for Error {}

pub(crate) fn is_throttle(code: &str) -> bool {
    matches!(
        code,
        "Throttling"
            | "ThrottlingException"
            | "ThrottledException"
            | "RequestLimitExceeded"
            | "RequestThrottled"
            | "RequestThrottledException"
            | "TooManyRequestsException"
            | "EC2ThrottledException"
    )
}

pub(crate) fn is_expired_credentials(code: &str) -> bool {
    matches!(code, "ExpiredToken" | "ExpiredTokenException" | "RequestExpired")
}

/// Whether AWS is still busy with an earlier change. That takes minutes, too long to hold a worker for.
pub(crate) fn is_not_ready(code: &str) -> bool {
    matches!(
        code,
        "CapacityReservationPending"
            | "ConflictException"
            | "PriorRequestNotComplete"
            | "TransactionInProgressException"
            | "TrustStoreNotReady"
            | "WAFUnavailableEntityException"
    )
}

/// The class of a reply with this code and HTTP status.
pub(crate) fn classify(code: &str, status: u16) -> ErrorClass {
    match code {
        _ if is_throttle(code) || is_expired_credentials(code) => ErrorClass::Transient,
        _ if is_not_ready(code) => ErrorClass::Transient,
        "OptimisticLockException" | "RequestTimeout" => ErrorClass::Transient,
        "AccessDenied"
        | "AccessDeniedException"
        | "UnauthorizedOperation"
        | "AuthFailure"
        | "InvalidClientTokenId"
        | "UnrecognizedClientException" => ErrorClass::AccessDenied,
        "ResourceInUse" | "ResourceInUseException" | "DependencyViolation" => ErrorClass::InUse,
        "AcceleratorNotDisabledException"
        | "AssociatedEndpointGroupFoundException"
        | "AssociatedListenerFoundException" => ErrorClass::InUse,
        "EndpointGroupAlreadyExistsException" => ErrorClass::Stale,
        "AcceleratorNotFoundException" | "EndpointGroupNotFoundException" | "ListenerNotFoundException" => {
            ErrorClass::NotFound
        }
        "PriorityInUse"
        | "DuplicateListener"
        | "DuplicateLoadBalancerName"
        | "DuplicateTargetGroupName"
        | "InvalidGroup.Duplicate"
        | "InvalidPermission.Duplicate"
        | "InvalidPermission.NotFound"
        | "ResourceAlreadyExistsException" => ErrorClass::Stale,
        // Only what the controller makes or finds by itself. A missing certificate, policy, subnet or
        // trust store is one that a user named.
        "LoadBalancerNotFound"
        | "ListenerNotFound"
        | "RuleNotFound"
        | "TargetGroupNotFound"
        | "InvalidGroup.NotFound"
        | "InvalidInstanceID.NotFound"
        | "InvalidNetworkInterfaceID.NotFound"
        | "InvalidVpcID.NotFound"
        | "ResourceNotFoundException" => ErrorClass::NotFound,
        _ if code.starts_with("TooMany")
            || code.contains("LimitExceeded")
            || code.contains("LimitsExceeded") =>
        {
            ErrorClass::Quota
        }
        _ if matches!(status, 401 | 403) => ErrorClass::AccessDenied,
        _ if status >= 500 || matches!(status, 408 | 429) => ErrorClass::Transient,
        _ => ErrorClass::Refused,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_that_look_alike_get_their_own_class() {
        for (code, status, class) in [
            ("RequestLimitExceeded", 503, ErrorClass::Transient),
            ("RulesPerSecurityGroupLimitExceeded", 400, ErrorClass::Quota),
            ("TooManyRequestsException", 400, ErrorClass::Transient),
            ("TooManyRules", 400, ErrorClass::Quota),
            ("ExpiredToken", 403, ErrorClass::Transient),
            ("SignatureDoesNotMatch", 403, ErrorClass::AccessDenied),
            ("ListenerNotFound", 400, ErrorClass::NotFound),
            ("CertificateNotFound", 400, ErrorClass::Refused),
            ("InvalidPermission.NotFound", 400, ErrorClass::Stale),
            ("", 502, ErrorClass::Transient),
        ] {
            assert_eq!(classify(code, status), class, "{code}");
        }
    }
}
