//! HTTPS in front of the hooks.

use std::io;
use std::net::TcpListener;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use albatross_runtime::metrics::{
    Counters, DEFAULT_BUCKETS, Gauges, Histograms, counters, gauges, histograms,
};
use axum::extract::DefaultBodyLimit;
use axum::extract::rejection::JsonRejection;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use axum_server::tls_rustls::RustlsConfig;

use crate::hooks::{HOOKS, Hook};
use crate::review::{self, Review};
use crate::{Certificate, Webhooks};

/// The API server takes objects of up to 3 MiB, and an update carries two.
const BODY_LIMIT: usize = 7 * 1024 * 1024;

struct Families {
    requests: Counters<2>,
    latency: Histograms<1>,
    in_flight: Gauges<1>,
    validation_failures: Counters<2>,
    mutation_failures: Counters<2>,
}

static FAMILIES: LazyLock<Families> = LazyLock::new(|| {
    let failure = ["webhook_name", "error_category"];
    Families {
        requests: counters("controller_runtime_webhook_requests", "Admission requests", ["webhook", "code"]),
        latency: histograms(
            "controller_runtime_webhook_latency_seconds",
            "Time to answer one",
            ["webhook"],
            DEFAULT_BUCKETS,
        ),
        in_flight: gauges(
            "controller_runtime_webhook_requests_in_flight",
            "Those being answered",
            ["webhook"],
        ),
        validation_failures: counters(
            "awslbc_webhook_validation_failure",
            "Refusals by a validating webhook",
            failure,
        ),
        mutation_failures: counters(
            "awslbc_webhook_mutation_failure",
            "Refusals by a mutating webhook",
            failure,
        ),
    }
});

/// Answers admission requests until it is dropped.
pub async fn serve(listener: TcpListener, certificate: &Certificate, webhooks: Webhooks) -> io::Result<()> {
    let webhooks = Arc::new(webhooks);
    let routes = HOOKS.into_iter().fold(Router::new(), |routes, (path, hook)| {
        let webhooks = webhooks.clone();
        routes.route(path, post(move |body| answer(webhooks, path, hook, body)))
    });
    axum_server::from_tcp_rustls(listener, RustlsConfig::from_config(certificate.server_config()))?
        .serve(routes.layer(DefaultBodyLimit::max(BODY_LIMIT)).into_make_service())
        .await
}

async fn answer(
    webhooks: Arc<Webhooks>,
    path: &'static str,
    hook: Hook,
    body: Result<Json<Review>, JsonRejection>,
) -> Response {
    let _timer = InFlight::start(path);
    let response = match body {
        Err(rejection) => rejection.into_response(),
        Ok(Json(Review { request })) => {
            let verdict = webhooks.review(hook, &request).await;
            if let Err(refusal) = &verdict {
                let is_mutating = path.starts_with("/mutate");
                let failures =
                    if is_mutating { &FAMILIES.mutation_failures } else { &FAMILIES.validation_failures };
                failures.with([path, refusal.category]).inc();
                tracing::debug!(logger = "webhooks", webhook = path, error = refusal.message, "refused");
            }
            Json(review::respond(&request.uid, verdict)).into_response()
        }
    };
    FAMILIES.requests.with([path, response.status().as_str()]).inc();
    response
}

/// A guard, since a caller that hangs up drops the request where it stands.
struct InFlight(&'static str, Instant);

impl InFlight {
    fn start(path: &'static str) -> Self {
        FAMILIES.in_flight.with([path]).inc();
        Self(path, Instant::now())
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        FAMILIES.in_flight.with([self.0]).dec();
        FAMILIES.latency.with([self.0]).observe(self.1.elapsed().as_secs_f64());
    }
}
