//! The table from VPC hosts to loopback servers, which are all that the data plane ever dials.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transport {
    Tcp,
    Udp,
}

/// What a target's ID names. An instance also answers through the backends of its primary address.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Host {
    Address(IpAddr),
    Instance(String),
}

impl From<IpAddr> for Host {
    fn from(address: IpAddr) -> Self {
        Self::Address(address)
    }
}

impl From<Ipv4Addr> for Host {
    fn from(address: Ipv4Addr) -> Self {
        Self::Address(address.into())
    }
}

impl From<&str> for Host {
    fn from(id: &str) -> Self {
        id.parse().map_or_else(|_| Self::Instance(id.to_owned()), Self::Address)
    }
}

impl From<&String> for Host {
    fn from(id: &String) -> Self {
        id.as_str().into()
    }
}

pub(super) struct Machine {
    pub ports: HashMap<(u16, Transport), SocketAddr>,
    pub fails_health_checks: bool,
    pub changed_at: Instant,
}

#[derive(Default)]
pub(crate) struct Backends(HashMap<Host, Machine>);

impl Backends {
    pub(super) fn get(&self, host: &Host) -> Option<&Machine> {
        self.0.get(host)
    }

    fn change(&mut self, host: Host) -> &mut Machine {
        let changed_at = Instant::now();
        let new = Machine { ports: HashMap::new(), fails_health_checks: false, changed_at };
        self.0.entry(host).and_modify(|machine| machine.changed_at = changed_at).or_insert(new)
    }

    pub fn set(&mut self, host: Host, port: u16, transport: Transport, backend: Option<SocketAddr>) {
        let ports = &mut self.change(host).ports;
        match backend {
            Some(backend) => ports.insert((port, transport), backend),
            None => ports.remove(&(port, transport)),
        };
    }

    pub fn clear(&mut self, host: Host) {
        self.change(host).ports.clear();
    }

    pub fn set_failing(&mut self, host: Host, failing: bool) {
        self.change(host).fails_health_checks = failing;
    }
}
