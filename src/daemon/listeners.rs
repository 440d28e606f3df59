//! The ports that the controller serves.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use anyhow::Context;
use axum::Router;

/// Opens the port that `flag` asks for, if it asks for one.
pub fn bind(flag: &str, address: Option<SocketAddr>) -> anyhow::Result<Option<TcpListener>> {
    let open =
        |address| open(address).with_context(|| format!("cannot listen on {address}; change --{flag}"));
    address.map(open).transpose()
}

fn open(address: SocketAddr) -> io::Result<TcpListener> {
    let listener = match TcpListener::bind(address) {
        // `::` stands for every address, and a node may have no IPv6.
        Err(error) if address.ip().is_unspecified() && error.kind() != ErrorKind::AddrInUse => {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port()))
        }
        bound => bound,
    }?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// Serves plain HTTP in the background, for the life of the process.
pub fn serve(listener: Option<TcpListener>, routes: Router) -> io::Result<()> {
    if let Some(listener) = listener {
        tokio::spawn(axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).into_future());
    }
    Ok(())
}
