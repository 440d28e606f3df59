//! The loopback ports that stand for listeners, and Network Load Balancers' forwarding.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};

use super::reach::{Arrival, Delivery, Path, rotation, weights};
use super::tls::{Offer, client_subject};
use super::{Transport, check_health, http};
use crate::api::Context;
use crate::gateway::accept;
use crate::world::Shared;

const MAX_DATAGRAM: usize = 65_535;
const UDP_REPLY_TIMEOUT: Duration = Duration::from_secs(5);

/// A load balancer's port, as one client reaches it. The listener is looked up for each connection.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Entrance {
    pub dns_name: String,
    pub port: u16,
    pub transport: Transport,
    pub source: Option<IpAddr>,
}

impl Entrance {
    fn arrival(&self, shared: &Shared) -> Arrival {
        shared
            .world
            .lock()
            .edit(|cx| Arrival::new(cx.account, &self.dns_name, self.port, self.transport, self.source))
    }
}

/// Binds an entrance's port on first use. Needs a runtime context.
pub(crate) fn open(shared: &Arc<Shared>, entrance: Entrance) -> io::Result<SocketAddr> {
    let mut entrances = shared.entrances.lock();
    if let Some(address) = entrances.get(&entrance) {
        return Ok(*address);
    }
    let any_port = (Ipv4Addr::LOCALHOST, 0);
    let address;
    if entrance.transport == Transport::Tcp {
        let socket = std::net::TcpListener::bind(any_port)?;
        socket.set_nonblocking(true)?;
        address = socket.local_addr()?;
        tokio::spawn(serve_tcp(shared.clone(), entrance.clone(), TcpListener::from_std(socket)?));
    } else {
        let socket = std::net::UdpSocket::bind(any_port)?;
        socket.set_nonblocking(true)?;
        address = socket.local_addr()?;
        tokio::spawn(serve_udp(shared.clone(), entrance.clone(), Arc::new(UdpSocket::from_std(socket)?)));
    }
    entrances.insert(entrance, address);
    Ok(address)
}

/// Counts the uses of each forward action and each target group, to spread traffic the same way in every run.
#[derive(Default)]
pub(crate) struct Turns(Mutex<HashMap<String, usize>>);

impl Turns {
    fn next(&self, key: String) -> usize {
        *self.0.lock().entry(key).and_modify(|turn| *turn += 1).or_default()
    }

    /// Picks a group by weight, then its next target, and goes there. `None` if there is no target to pick.
    pub(super) fn dispatch(
        &self,
        cx: &mut Context,
        arrival: &Arrival,
        groups: &[(String, u32)],
    ) -> Option<Delivery> {
        self.enter(cx, arrival, self.pick(groups)?)
    }

    fn pick<'a>(&self, groups: &'a [(String, u32)]) -> Option<&'a String> {
        // Multiples of the golden ratio fill an interval evenly from the start, so a few requests show the
        // weights.
        let point = (self.next(format!("{groups:?}")) as f64 * 0.618_033_988_75).fract();
        let mut rest = point * f64::from(groups.iter().map(|(_, weight)| weight).sum::<u32>());
        let (arn, _) = groups.iter().find(|(_, weight)| {
            rest -= f64::from(*weight);
            rest < 0.0
        })?;
        Some(arn)
    }

    fn enter(&self, cx: &mut Context, arrival: &Arrival, arn: &String) -> Option<Delivery> {
        check_health(cx, arn);
        let (balancer, group) =
            (cx.account.load_balancer_at(&arrival.dns_name)?, cx.account.target_groups.get(arn)?);
        let targets = rotation(group);
        let target = targets.get(self.next(arn.clone()).checked_rem(targets.len())?)?;
        Some(Path::new(cx, balancer, group, target).deliver(
            target.port,
            arrival.transport,
            Some(arrival.client.address),
        ))
    }
}

/// What to do with a new connection or a datagram.
struct Reception {
    arrival: Arrival,
    tls: Option<Offer>,
    /// An Application Load Balancer has none yet: it picks one for each request.
    backend: Option<SocketAddr>,
    /// What the backend gets before the client's bytes.
    preface: Vec<u8>,
}

fn receive(cx: &mut Context, turns: &Turns, arrival: Arrival) -> Option<Reception> {
    let (balancer, listener) = arrival.listener(cx).ok()?;
    let tls = Offer::of(cx.account, balancer, listener);
    if balancer.is_application() {
        return Some(Reception { arrival, tls, backend: None, preface: Vec::new() });
    }
    let groups = weights(listener.default_actions.last()?);
    let arn = turns.pick(&groups)?;
    let proxied = cx.account.target_groups.get(arn)?.attributes.get("proxy_protocol_v2.enabled");
    let preface = if proxied.is_some_and(|on| on == "true") { proxy_header(&arrival) } else { Vec::new() };
    match turns.enter(cx, &arrival, arn)? {
        Delivery::Backend(backend) => Some(Reception { arrival, tls, backend: Some(backend), preface }),
        Delivery::Balancer(onward) => receive(cx, turns, onward),
        Delivery::Dropped | Delivery::Refused => None,
    }
}

/// A PROXY protocol version 2 header. The client's port and the load balancer's address are left zero.
fn proxy_header(arrival: &Arrival) -> Vec<u8> {
    let (family, client) = match arrival.client.address {
        IpAddr::V4(address) => (0x11, address.octets().to_vec()),
        IpAddr::V6(address) => (0x21, address.octets().to_vec()),
    };
    let ends = [&client[..], &vec![0; client.len()], &[0, 0], &arrival.port.to_be_bytes()].concat();
    [&b"\r\n\r\n\0\r\nQUIT\n\x21"[..], &[family, 0, ends.len() as u8], &ends].concat()
}

fn receive_at(shared: &Shared, entrance: &Entrance) -> Option<Reception> {
    let arrival = entrance.arrival(shared);
    shared.world.lock().edit(|cx| receive(cx, &shared.turns, arrival))
}

async fn serve_tcp(shared: Arc<Shared>, entrance: Entrance, socket: TcpListener) {
    loop {
        let stream = accept(&socket).await;
        if let Some(reception) = receive_at(&shared, &entrance) {
            tokio::spawn(connect(shared.clone(), reception, stream));
        }
    }
}

async fn connect(shared: Arc<Shared>, reception: Reception, stream: TcpStream) {
    let Some(offer) = &reception.tls else {
        return carry(shared, reception, stream, None).await;
    };
    if let Some(stream) = shared.authority.accept(offer, stream).await {
        let subject = client_subject(&stream);
        carry(shared, reception, stream, subject).await;
    }
}

async fn carry(
    shared: Arc<Shared>,
    reception: Reception,
    mut stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    client_subject: Option<String>,
) {
    let Some(backend) = reception.backend else {
        return http::serve(http::Connection { shared, arrival: reception.arrival, client_subject }, stream)
            .await;
    };
    if let Ok(mut backend) = TcpStream::connect(backend).await
        && backend.write_all(&reception.preface).await.is_ok()
    {
        // Either side may hang up at any time.
        _ = tokio::io::copy_bidirectional(&mut stream, &mut backend).await;
    }
}

async fn serve_udp(shared: Arc<Shared>, entrance: Entrance, socket: Arc<UdpSocket>) {
    let mut buffer = vec![0; MAX_DATAGRAM];
    while let Ok((length, client)) = socket.recv_from(&mut buffer).await {
        if let Some(backend) = receive_at(&shared, &entrance).and_then(|reception| reception.backend) {
            let exchange = exchange(socket.clone(), client, backend, buffer[..length].to_vec());
            tokio::spawn(tokio::time::timeout(UDP_REPLY_TIMEOUT, exchange));
        }
    }
}

/// Sends one datagram on, and one reply back.
async fn exchange(
    front: Arc<UdpSocket>,
    client: SocketAddr,
    backend: SocketAddr,
    datagram: Vec<u8>,
) -> io::Result<usize> {
    let socket = UdpSocket::bind((backend.ip(), 0)).await?;
    socket.connect(backend).await?;
    socket.send(&datagram).await?;
    let mut reply = Vec::with_capacity(MAX_DATAGRAM);
    socket.recv_buf(&mut reply).await?;
    front.send_to(&reply, client).await
}
