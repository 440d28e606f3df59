//! The HTTP routes for Prometheus and the kubelet.

use axum::Router;
use axum::routing::get;
use http::StatusCode;
use http::header::CONTENT_TYPE;

use crate::health::{self, Condition};

/// `/metrics`.
pub fn metrics() -> Router {
    let scrape =
        async || ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], crate::metrics::render());
    Router::new().route("/metrics", get(scrape))
}

/// `/healthz` and `/readyz`. A failing probe lists its reasons.
pub fn probes() -> Router {
    Router::new().route("/healthz", get(async || probe(false))).route("/readyz", get(async || probe(true)))
}

fn probe(must_be_ready: bool) -> (StatusCode, String) {
    let problems: String = health::conditions()
        .into_iter()
        .filter_map(|condition| match condition {
            Condition::Dead(problem) => Some(problem + "\n"),
            Condition::Unready(problem) if must_be_ready => Some(problem + "\n"),
            Condition::Unready(_) | Condition::Fine => None,
        })
        .collect();
    match problems.is_empty() {
        true => (StatusCode::OK, "ok".to_owned()),
        false => (StatusCode::INTERNAL_SERVER_ERROR, problems),
    }
}
