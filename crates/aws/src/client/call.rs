//! One AWS call: its turn, its fence, its retries and its error.
//!
//! The SDK's own retries are off, because they would pass by the scheduler.

use std::cell::Cell;
use std::time::Duration;

use albatross_model::Tags;
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_types::error::metadata::{ErrorMetadata, ProvideErrorMetadata};
use futures::TryFutureExt;
use futures::future::BoxFuture;
use itertools::Itertools;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Aws;
use super::fence::{FENCE, Fenced};
use super::metrics::Reply;
use super::outage::{Stalls, is_add_on};
use crate::error::{classify, is_expired_credentials, is_not_ready, is_throttle};
use crate::{CallPriority, Error, ErrorClass, Service, Urgency};

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(3);
/// WAF and Shield are given up on soon. The object that needs them is told, and tried again.
const ADD_ON_PATIENCE: Duration = Duration::from_secs(5);
const ADD_ON_RETRIES: u32 = 2;

tokio::task_local! {
    static CALLS: Cell<usize>;
}

/// Runs `work`, and counts the attempts that it sends.
pub async fn count_calls<T>(work: impl Future<Output = T>) -> (T, usize) {
    let (output, calls) = CALLS.scope(Cell::new(0), async { (work.await, CALLS.with(Cell::get)) }).await;
    add_calls(calls);
    (output, calls)
}

fn add_calls(calls: usize) {
    _ = CALLS.try_with(|count| count.set(count.get() + calls));
}

/// What the scheduler, the metrics and an error need to know of a call.
#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub service: Service,
    pub action: &'static str,
    pub resource: String,
    tags: Tags,
    is_repeatable: bool,
}

impl Call {
    pub fn new(service: Service, action: &'static str, resource: &str) -> Self {
        Self { service, action, resource: resource.to_owned(), tags: Tags::new(), is_repeatable: true }
    }

    pub fn elb(action: &'static str, resource: &str) -> Self {
        Self::new(Service::Elb, action, resource)
    }

    pub fn ec2(action: &'static str, resource: &str) -> Self {
        Self::new(Service::Ec2, action, resource)
    }

    pub fn acm(action: &'static str, resource: &str) -> Self {
        Self::new(Service::Acm, action, resource)
    }

    /// Has it end with the first attempt that may have landed, since another would make a second resource.
    pub fn unrepeatable(self) -> Self {
        Self { is_repeatable: false, ..self }
    }

    /// Records the tags in the request, for an AccessDenied to name.
    pub fn tagged(self, tags: &Tags) -> Self {
        Self { tags: tags.clone(), ..self }
    }

    /// An error of this call that AWS gave no code for.
    pub fn error(&self, class: ErrorClass, message: impl Into<String>) -> Error {
        Error {
            class,
            service: self.service,
            action: self.action,
            resource: self.resource.clone(),
            code: String::new(),
            message: message.into(),
            tags: self.tags.clone(),
            may_have_landed: false,
        }
    }

    /// The error for a reply that lacks something without which it cannot be used.
    pub fn incomplete(&self, field: &str) -> Error {
        let class = if self.is_write() { ErrorClass::OutcomeUnknown } else { ErrorClass::Transient };
        Error { may_have_landed: self.is_write(), ..self.error(class, format!("the reply has no {field}")) }
    }

    fn is_write(&self) -> bool {
        !["Describe", "List", "Get"].iter().any(|verb| self.action.starts_with(verb))
    }

    fn urgency(&self) -> Urgency {
        let current = Urgency::current();
        match self.action {
            "RegisterTargets" | "DeregisterTargets" => Urgency::new(CallPriority::Targets),
            "AddTags" | "RemoveTags" | "CreateTags" | "DeleteTags" => Urgency::new(CallPriority::Tags),
            _ if self.is_write() => Urgency::new(current.priority().min(CallPriority::Change)),
            _ => current,
        }
    }

    fn fenced(&self) -> Error {
        self.error(ErrorClass::Fenced, "not sent, because this process is not the leader or is read-only")
    }
}

/// A failed attempt.
struct Failure {
    error: Error,
    /// 0 without a reply.
    status: u16,
    /// Whether AWS may have acted on the request.
    is_ambiguous: bool,
}

/// An error that AWS has answered with, whatever the operation.
#[derive(Debug, thiserror::Error)]
#[error("{explanation}")]
struct Refusal {
    meta: ErrorMetadata,
    explanation: String,
}

impl ProvideErrorMetadata for Refusal {
    fn meta(&self) -> &ErrorMetadata {
        &self.meta
    }
}

/// One attempt, as the SDK makes it.
type Sending<'a> = BoxFuture<'a, Result<(), SdkError<Refusal, HttpResponse>>>;

impl Aws {
    /// Makes a call. `send` builds and sends one attempt; it runs again for each retry.
    pub(crate) async fn call<T, E, F>(&self, call: Call, send: impl Fn() -> F + Sync) -> Result<T, Error>
    where
        T: Send,
        E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static,
        F: Future<Output = Result<T, SdkError<E, HttpResponse>>> + Send,
    {
        // The rest does not depend on the operation, and a copy of it for each would add a megabyte to the binary.
        let output = Mutex::new(None);
        let sending = || -> Sending {
            let keep = |reply| *output.lock() = Some(reply);
            let erase = |error: E| Refusal { meta: error.meta().clone(), explanation: explain(&error) };
            Box::pin(send().map_ok(keep).map_err(move |error| error.map_service_error(erase)))
        };
        self.retry(&call, &sending).await?;
        output.into_inner().ok_or_else(|| call.incomplete("body"))
    }

    async fn retry<'a>(&self, call: &Call, send: &(dyn Fn() -> Sending<'a> + Sync)) -> Result<(), Error> {
        self.shared.silences.admit(call)?;
        let started = Instant::now();
        let mut may_have_landed = false;
        let mut retries = 0;
        let mut outcome = loop {
            let failure = match self.attempt(call, send).await {
                Ok(()) => break Ok(()),
                Err(failure) => failure,
            };
            may_have_landed |= failure.is_ambiguous && call.is_write();
            Stalls::failed(&failure.error);
            let is_given_up = is_add_on(call.service)
                && !is_throttle(&failure.error.code)
                && (retries >= ADD_ON_RETRIES || started.elapsed() >= ADD_ON_PATIENCE);
            if failure.error.class != ErrorClass::Transient
                || is_given_up
                || (may_have_landed && !call.is_repeatable)
                || is_not_ready(&failure.error.code)
                || retries + 1 >= self.shared.options.max_attempts
            {
                break Err(failure);
            }
            let backoff = FIRST_BACKOFF.saturating_mul(1 << retries.min(16)).min(LONGEST_BACKOFF);
            tokio::time::sleep(backoff.mul_f64(rand::random_range(0.5..1.0))).await;
            retries += 1;
        };
        Stalls::ended(call);
        match &mut outcome {
            Err(Failure { error, status: 0, is_ambiguous: true }) if is_add_on(call.service) => {
                error.message += ". Let the controller reach that API, by a VPC endpoint or a NAT gateway";
                self.shared.silences.begin(error);
            }
            _ => self.shared.silences.end(call),
        }
        if outcome.as_ref().err().is_none_or(|failure| failure.error.class != ErrorClass::Fenced) {
            self.shared.metrics.call(call, reply(&outcome), started.elapsed(), retries);
        }
        outcome.map_err(|Failure { error, .. }| match error.class {
            ErrorClass::Transient if may_have_landed => {
                Error { class: ErrorClass::OutcomeUnknown, may_have_landed, ..error }
            }
            _ => Error { may_have_landed, ..error },
        })
    }

    async fn attempt<'a>(&self, call: &Call, send: &(dyn Fn() -> Sending<'a> + Sync)) -> Result<(), Failure> {
        let unsent = |error| Failure { error, status: 0, is_ambiguous: false };
        let fence = call.is_write().then(|| self.shared.fence.clone());
        if fence.as_ref().is_some_and(|fence| !fence.may_write()) {
            return Err(unsent(call.fenced()));
        }
        let credentials = self
            .identity
            .credentials
            .get()
            .await
            .map_err(|error| unsent(self.no_credentials(call, &*error)))?;
        let ticket = self.identity.scheduler.turn(call.service, call.action, call.is_write(), call.urgency());
        let ticket =
            ticket.await.ok_or_else(|| unsent(call.error(ErrorClass::Transient, "shutting down")))?;

        let started = Instant::now();
        let limit = if is_add_on(call.service) { ADD_ON_PATIENCE } else { Duration::MAX };
        let timeout = self.shared.options.timeout.min(limit);
        Stalls::sent(call);
        let outcome = match tokio::time::timeout(timeout, FENCE.scope(fence, send())).await {
            Ok(Ok(())) => Ok(()),
            Ok(Err(error)) if causes(&error).any(|cause| cause.is::<Fenced>()) => {
                return Err(unsent(call.fenced()));
            }
            Ok(Err(error)) => Err(failure(call, &error)),
            Err(_) => Err(Failure {
                error: call.error(ErrorClass::Transient, format!("no reply within {timeout:?}")),
                status: 0,
                is_ambiguous: true,
            }),
        };
        add_calls(1);
        let reply = reply(&outcome);
        self.shared.metrics.attempt(call, reply, started.elapsed());
        match reply.code {
            Some(code) if is_throttle(code) => ticket.throttled(),
            Some(code) if is_expired_credentials(code) => self.identity.credentials.forget(&credentials),
            _ if (200..500).contains(&reply.status) => ticket.passed(),
            _ => {}
        }
        outcome
    }

    fn no_credentials(&self, call: &Call, error: &(dyn std::error::Error + 'static)) -> Error {
        let refusal = causes(error).find_map(|cause| cause.downcast_ref::<ErrorMetadata>());
        let refusal =
            refusal.and_then(|refusal| Some((refusal.code()?, refusal.message().unwrap_or_default())));
        match (refusal, &self.identity.role) {
            (Some((code, message)), Some(role)) if classify(code, 400) != ErrorClass::Transient => Error {
                code: code.to_owned(),
                ..Call::new(Service::Sts, "AssumeRole", role).error(classify(code, 400), message)
            },
            _ => call.error(
                ErrorClass::Transient,
                format!(
                    "no AWS credentials: {}. Give the ServiceAccount an IAM role, by IRSA or Pod Identity, \
                     or set AWS_PROFILE or AWS_ACCESS_KEY_ID",
                    explain(error)
                ),
            ),
        }
    }
}

fn reply(outcome: &Result<(), Failure>) -> Reply<'_> {
    match outcome {
        Ok(()) => Reply { status: 200, code: None },
        Err(failure) => Reply { status: failure.status, code: Some(&failure.error.code) },
    }
}

fn failure(call: &Call, error: &SdkError<Refusal, HttpResponse>) -> Failure {
    let status = error.raw_response().map_or(0, |response| response.status().as_u16());
    let (class, is_ambiguous) = match (error, error.code()) {
        (SdkError::ConstructionFailure(_), _) => (ErrorClass::Refused, false),
        (SdkError::ServiceError(_), code) if status >= 400 => {
            let code = code.unwrap_or_default();
            (classify(code, status), status >= 500 && !is_throttle(code))
        }
        _ => (ErrorClass::Transient, true),
    };
    let message = error.message().map_or_else(|| explain(error), str::to_owned);
    let error = Error { code: error.code().unwrap_or_default().to_owned(), ..call.error(class, message) };
    Failure { error, status, is_ambiguous }
}

fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |error| error.source())
}

/// An error with its causes, on one line.
pub(super) fn explain(error: &(dyn std::error::Error + 'static)) -> String {
    causes(error).map(ToString::to_string).dedup().join(": ")
}

/// Reads every page. `page` takes a marker and gives that page's items and the next marker.
pub(crate) async fn pages<T, F>(mut page: impl FnMut(Option<String>) -> F) -> Result<Vec<T>, Error>
where
    F: Future<Output = Result<(Vec<T>, Option<String>), Error>>,
{
    let mut all = Vec::new();
    let mut marker = None;
    loop {
        let (items, next) = page(marker.clone()).await?;
        // WAFv2 gives a marker with its last page too, and the same one with the empty page after it.
        let is_repeated = next == marker;
        all.extend(items);
        marker = next.filter(|next| !next.is_empty());
        if marker.is_none() || is_repeated {
            return Ok(all);
        }
    }
}
