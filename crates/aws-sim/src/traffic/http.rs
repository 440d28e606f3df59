//! Application Load Balancers' handling of requests.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_TYPE, HOST, LOCATION, SERVER, UPGRADE};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Request, StatusCode, Version};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::upgrade::{self, OnUpgrade};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::reach::{Arrival, Delivery};
use super::route::{Verdict, decide, preserves_host};
use super::tls::Session;
use super::{Outcome, Probe};
use crate::account::{Action, Attributes, Listener, LoadBalancer};
use crate::api::Context;
use crate::world::Shared;

type Response = http::Response<Either<Full<Bytes>, Incoming>>;

pub(super) struct Connection {
    pub shared: Arc<Shared>,
    pub arrival: Arrival,
    pub session: Session,
}

enum Step {
    Reply(Response),
    /// Send the request to this backend, and wait so long for it.
    Send(SocketAddr, Duration),
}

pub(super) async fn serve(
    connection: Connection,
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) {
    let (is_http2, stream) = (connection.session.is_http2, TokioIo::new(stream));
    let connection = Arc::new(connection);
    let service = service_fn(move |request| answer(connection.clone(), request));
    // The client may hang up at any time.
    _ = if is_http2 {
        http2::Builder::new(TokioExecutor::new()).serve_connection(stream, service).await
    } else {
        http1::Builder::new().serve_connection(stream, service).with_upgrades().await
    };
}

/// An error closes the connection: its listener has gone, or the security groups no longer admit the client.
async fn answer(connection: Arc<Connection>, request: Request<Incoming>) -> io::Result<Response> {
    let (mut head, body) = request.into_parts();
    let planned = connection
        .shared
        .world
        .lock()
        .view()
        .as_seen_by(&connection.arrival.dns_name, |cx| connection.plan(cx, &mut head));
    let (step, attributes) = planned.ok_or(io::ErrorKind::ConnectionAborted)?;
    let mut response = match step {
        Step::Reply(response) => response,
        Step::Send(backend, patience) => {
            match tokio::time::timeout(patience, send(backend, Request::from_parts(head, body))).await {
                Ok(Some(response)) => response,
                Ok(None) => failure(502),
                Err(_) => failure(504),
            }
        }
    };
    add_response_headers(response.headers_mut(), &attributes);
    Ok(response)
}

async fn send(backend: SocketAddr, mut request: Request<Incoming>) -> Option<Response> {
    // An ALB upgrades to nothing else, such as h2c.
    let is_websocket =
        request.headers().get(UPGRADE).is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket"));
    let client = is_websocket.then(|| upgrade::on(&mut request));
    if !is_websocket {
        request.headers_mut().remove(UPGRADE);
    }
    let stream = TcpStream::connect(backend).await.ok()?;
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.ok()?;
    tokio::spawn(connection.with_upgrades());
    let mut response = sender.send_request(request).await.ok()?;
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        tokio::spawn(tunnel(client?, upgrade::on(&mut response)));
    } else {
        response.headers_mut().remove(CONNECTION);
    }
    Some(response.map(Either::Right))
}

async fn tunnel(client: OnUpgrade, target: OnUpgrade) {
    if let Ok((client, target)) = tokio::try_join!(client, target) {
        // Either side may hang up at any time.
        _ = tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut TokioIo::new(target)).await;
    }
}

impl Connection {
    /// Routes a request, and makes its head what a target is to get. Also gives the listener's attributes.
    fn plan(&self, cx: &mut Context, head: &mut Parts) -> Option<(Step, Attributes)> {
        let (balancer, listener) = self.arrival.listener(cx).ok()?;
        let attributes = listener.attributes.clone();
        let probe = self.probe(head, balancer);
        let decision = decide(balancer, listener, &probe, self.arrival.client.address);
        if let Some(challenge) = decision.authentication.and_then(|action| challenge(&action, &probe)) {
            return Some((Step::Reply(challenge), attributes));
        }
        let step = match decision.verdict {
            Verdict::Answer(Outcome::Redirect { status, location }) => {
                Step::Reply(redirect(status, &location))
            }
            Verdict::Answer(Outcome::Fixed { status, content_type, body }) => Step::Reply(reply(
                status,
                content_type.as_deref().unwrap_or("application/octet-stream"),
                body,
            )),
            Verdict::Answer(_) => return None,
            Verdict::Forward { groups, host, path } => {
                let idle = balancer.attributes.get("idle_timeout.timeout_seconds")?.parse().ok()?;
                self.add_request_headers(&mut head.headers, listener, &balancer.attributes);
                set(&mut head.headers, HOST.as_str(), &host);
                head.version = Version::HTTP_11;
                match (path.parse(), self.shared.turns.dispatch(cx, &self.arrival, &groups)) {
                    (Err(_), _) => Step::Reply(failure(500)),
                    (Ok(uri), Some(Delivery::Backend(backend))) => {
                        head.uri = uri;
                        Step::Send(backend, Duration::from_secs(idle))
                    }
                    (_, None) => Step::Reply(failure(503)),
                    (_, Some(Delivery::Dropped)) => Step::Reply(failure(504)),
                    (_, Some(_)) => Step::Reply(failure(502)),
                }
            }
        };
        Some((step, attributes))
    }

    fn probe(&self, head: &Parts, balancer: &LoadBalancer) -> Probe {
        let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let (header, in_url) =
            (head.headers.get(HOST).map(text), head.uri.authority().map(ToString::to_string));
        let host = if preserves_host(balancer) { header.or(in_url) } else { in_url.or(header) };
        let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
        let Arrival { dns_name, port, .. } = &self.arrival;
        Probe {
            method: head.method.to_string(),
            headers: head.headers.iter().map(|(name, value)| (name.to_string(), text(value))).collect(),
            ..Probe::get(dns_name, *port, host.as_ref().unwrap_or(dns_name), path)
        }
    }

    fn add_request_headers(&self, headers: &mut HeaderMap, listener: &Listener, balancer: &Attributes) {
        const FORWARDED_FOR: &str = "x-forwarded-for";
        match balancer.get("routing.http.xff_header_processing.mode").map(String::as_str) {
            Some("preserve") => {}
            Some("remove") => _ = headers.remove(FORWARDED_FOR),
            _ => {
                let earlier = headers.get_all(FORWARDED_FOR).iter().filter_map(|value| value.to_str().ok());
                let chain: String = earlier.flat_map(|address| [address, ", "]).collect();
                set(headers, FORWARDED_FOR, &format!("{chain}{}", self.arrival.client.address));
            }
        }
        set(headers, "x-forwarded-proto", &listener.protocol.to_lowercase());
        set(headers, "x-forwarded-port", &listener.port.to_string());
        if let Some(subject) = &self.session.client_subject {
            set(headers, "x-amzn-mtls-clientcert-subject", subject);
        }
    }
}

/// The answer to a request without a session or a token, which is all there are. `None` lets it pass.
fn challenge(action: &Action, probe: &Probe) -> Option<Response> {
    let Some(login) =
        action.authenticate_oidc_config.as_ref().or(action.authenticate_cognito_config.as_ref())
    else {
        return Some(failure(401));
    };
    match login.on_unauthenticated_request.as_deref() {
        Some("allow") => return None,
        Some("deny") => return Some(failure(401)),
        _ => {}
    }
    let pool = login.user_pool_domain.as_ref().map(|domain| format!("https://{domain}/oauth2/authorize"));
    let endpoint = login.authorization_endpoint.clone().or(pool).unwrap_or_default();
    let query = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(login.client_id.iter().chain(&login.user_pool_client_id).map(|id| ("client_id", id)))
        .append_pair("redirect_uri", &format!("https://{}/oauth2/idpresponse", probe.host))
        .append_pair("response_type", "code")
        .extend_pairs(login.scope.iter().map(|scope| ("scope", scope)))
        .extend_pairs(login.authentication_request_extra_params.iter().flatten())
        .finish();
    Some(redirect(302, &format!("{endpoint}?{query}")))
}

fn add_response_headers(headers: &mut HeaderMap, listener: &Attributes) {
    for (key, value) in listener {
        match key.strip_prefix("routing.http.response.").and_then(|key| key.split_once('.')) {
            Some(("server", _)) if value == "true" && !headers.contains_key(SERVER) => {
                set(headers, "server", "awselb/2.0")
            }
            Some((name, "header_value")) if !value.is_empty() => set(headers, &name.replace('_', "-"), value),
            _ => {}
        }
    }
}

/// Sets a header, unless HTTP cannot carry it.
fn set(headers: &mut HeaderMap, name: &str, value: &str) {
    if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) {
        headers.insert(name, value);
    }
}

fn reply(status: u16, content_type: &str, body: String) -> Response {
    let mut response = Response::new(Either::Left(body.into()));
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    set(response.headers_mut(), CONTENT_TYPE.as_str(), content_type);
    response
}

fn failure(status: u16) -> Response {
    let title = StatusCode::from_u16(status).unwrap_or_default();
    reply(status, "text/html", format!("<html><body><h1>{title}</h1></body></html>"))
}

fn redirect(status: u16, location: &str) -> Response {
    let mut response = failure(status);
    set(response.headers_mut(), LOCATION.as_str(), location);
    response
}
