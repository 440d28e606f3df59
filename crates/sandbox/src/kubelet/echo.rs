//! What every Pod runs: a server that says who it is and what it was asked.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::Result;
use aws_sim::Transport;
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

const PROXY_SIGNATURE: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";

/// The answer to an HTTP request, a line sent over TCP, or a datagram.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Echo {
    /// The name of the Pod.
    pub pod: String,
    /// Its namespace.
    pub namespace: String,
    /// Its `app` label.
    pub app: String,
    /// The image of its container.
    pub image: String,
    /// The container port that was reached.
    pub port: u16,
    /// The HTTP method; empty for plain TCP and UDP, as are the next two.
    pub method: String,
    /// The path and the query string.
    pub path: String,
    /// The request's headers, by their lower-case names.
    pub headers: BTreeMap<String, String>,
    /// The request's body, the line or the datagram.
    pub body: String,
    /// Whether the connection began with a PROXY protocol header.
    pub proxy_protocol: bool,
}

impl Echo {
    fn answer(&self, body: &[u8]) -> Vec<u8> {
        let echo = Self { body: String::from_utf8_lossy(body).into_owned(), ..self.clone() };
        format!("{}\n", serde_json::json!(echo)).into_bytes()
    }
}

/// One port of one Pod.
#[derive(Debug, Clone, Default)]
pub(super) struct Responder {
    pub identity: Echo,
    /// Cancelled when the container stops, which cuts its connections.
    pub stopped: CancellationToken,
}

#[derive(Default)]
struct Rotation {
    responders: Vec<Responder>,
    turn: usize,
}

impl Rotation {
    fn next(&mut self) -> Option<Responder> {
        self.turn += 1;
        self.responders.get(self.turn.checked_rem(self.responders.len())?).cloned()
    }
}

/// A loopback port. Each connection or datagram is answered in the name of the next of its responders.
pub struct EchoServer {
    address: SocketAddr,
    rotation: Arc<Mutex<Rotation>>,
    _task: AbortOnDropHandle<()>,
}

impl EchoServer {
    /// A backend for a target that is no Pod of the kubelet's. Give its address to `Sim::set_backend`.
    pub fn answering_as(identity: Echo, transport: Transport) -> Result<Self> {
        Ok(Self::start(transport, vec![Responder { identity, ..Responder::default() }])?)
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub(super) fn start(transport: Transport, responders: Vec<Responder>) -> io::Result<Self> {
        let rotation = Arc::new(Mutex::new(Rotation { responders, turn: 0 }));
        let (address, task) = match transport {
            Transport::Tcp => {
                let socket = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
                socket.set_nonblocking(true)?;
                (socket.local_addr()?, tokio::spawn(accept(TcpListener::from_std(socket)?, rotation.clone())))
            }
            Transport::Udp => {
                let socket = std::net::UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
                socket.set_nonblocking(true)?;
                (socket.local_addr()?, tokio::spawn(receive(UdpSocket::from_std(socket)?, rotation.clone())))
            }
        };
        Ok(Self { address, rotation, _task: AbortOnDropHandle::new(task) })
    }

    pub(super) fn set_responders(&self, responders: Vec<Responder>) {
        self.rotation.lock().responders = responders;
    }
}

async fn receive(socket: UdpSocket, rotation: Arc<Mutex<Rotation>>) {
    let mut datagram = vec![0; 2048];
    while let Ok((length, peer)) = socket.recv_from(&mut datagram).await {
        let Some(responder) = rotation.lock().next() else { continue };
        let _ = socket.send_to(&responder.identity.answer(&datagram[..length]), peer).await;
    }
}

async fn accept(listener: TcpListener, rotation: Arc<Mutex<Rotation>>) {
    while let Ok((stream, _)) = listener.accept().await {
        let Some(Responder { identity, stopped }) = rotation.lock().next() else { continue };
        tokio::spawn(stopped.run_until_cancelled_owned(converse(stream, identity)));
    }
}

/// Speaks HTTP if the client does, and otherwise answers line by line.
async fn converse(stream: TcpStream, mut identity: Echo) -> Result<()> {
    let mut stream = BufReader::new(stream);
    if stream.fill_buf().await?.starts_with(PROXY_SIGNATURE) {
        stream.read_exact(&mut [0; PROXY_SIGNATURE.len() + 2]).await?;
        let length = stream.read_u16().await?;
        stream.read_exact(&mut vec![0; length.into()]).await?;
        identity.proxy_protocol = true;
    }
    if String::from_utf8_lossy(stream.fill_buf().await?).contains(" HTTP/1.") {
        let service = hyper::service::service_fn(|request| respond(request, identity.clone()));
        return Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?);
    }
    let mut lines = stream.lines();
    while let Some(line) = lines.next_line().await? {
        lines.get_mut().write_all(&identity.answer(line.as_bytes())).await?;
    }
    Ok(())
}

async fn respond(request: hyper::Request<Incoming>, mut echo: Echo) -> Result<hyper::Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    echo.method = head.method.to_string();
    echo.path = head.uri.path_and_query().map(ToString::to_string).unwrap_or_default();
    for (name, value) in &head.headers {
        echo.headers.insert(name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned());
    }
    let answer = echo.answer(&body.collect().await?.to_bytes());
    Ok(hyper::Response::builder().header("content-type", "application/json").body(answer.into())?)
}
