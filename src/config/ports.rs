//! Which addresses cannot be listened on together, and which backends a listener would receive.
//!
//! Both use hash look-ups, so a file with many listeners and backends is checked in linear time.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use ahash::{AHashMap, AHashSet};

use super::{Address, Pool};

/// The addresses that a configuration listens on.
pub(super) struct Ports {
    admin: Option<SocketAddr>,
    /// From each address in its plain form to the address as written.
    taken: AHashMap<SocketAddr, SocketAddr>,
    /// For a wildcard address, one taken address that it covers.
    covered: AHashMap<SocketAddr, SocketAddr>,
}

impl Ports {
    pub fn new(admin: Option<SocketAddr>) -> Self {
        let mut ports = Self {
            admin: admin.filter(|admin| admin.port() != 0),
            taken: AHashMap::new(),
            covered: AHashMap::new(),
        };
        if let Some(admin) = ports.admin {
            ports.take(admin);
        }
        ports
    }

    pub fn add_listener(&mut self, address: SocketAddr) -> Result<(), String> {
        let Some(other) = self.overlap(address) else {
            self.take(address);
            return Ok(());
        };
        let owner = match self.admin == Some(other) {
            true => "the admin port",
            false => "another listener",
        };
        if address == other {
            return Err(format!(
                "{address} is used twice, here and by {owner}; give each port one use"
            ));
        }
        let why = if plain(address) == plain(other) {
            "they are one address"
        } else if [address, other]
            .iter()
            .any(|one| one.ip() == Ipv6Addr::UNSPECIFIED)
        {
            "[::] covers every IPv6 and IPv4 address"
        } else {
            "0.0.0.0 covers every IPv4 address"
        };
        Err(format!(
            "{address} overlaps {other}, the address of {owner}: {why}; give each port one use"
        ))
    }

    fn overlap(&self, address: SocketAddr) -> Option<SocketAddr> {
        let address = plain(address);
        let wider = || wildcards(address).find_map(|wildcard| self.taken.get(&wildcard));
        let found = self.taken.get(&address).or_else(wider);
        found.or_else(|| self.covered.get(&address)).copied()
    }

    fn take(&mut self, address: SocketAddr) {
        self.taken.insert(plain(address), address);
        for wildcard in wildcards(plain(address)) {
            self.covered.entry(wildcard).or_insert(address);
        }
    }
}

/// An IPv4 address written as IPv6 becomes IPv4. Any other keeps its scope.
fn plain(address: SocketAddr) -> SocketAddr {
    match address.ip().to_canonical() {
        IpAddr::V4(ip) => (ip, address.port()).into(),
        IpAddr::V6(_) => address,
    }
}

/// The wildcard addresses that cover `address`. None covers port 0, which stands for any free port.
fn wildcards(address: SocketAddr) -> impl Iterator<Item = SocketAddr> {
    let both_families = IpAddr::from(Ipv6Addr::UNSPECIFIED);
    let ipv4 = address.is_ipv4().then_some(Ipv4Addr::UNSPECIFIED.into());
    (ipv4.into_iter().chain([both_families]))
        .map(move |ip| SocketAddr::new(ip, address.port()))
        .filter(|wildcard| wildcard.port() != 0)
}

/// The listening addresses that would receive connections meant for a pool's backends.
pub(super) struct BackendAddresses(AHashSet<SocketAddr>);

impl BackendAddresses {
    pub fn of(pool: &Pool) -> Self {
        let mut addresses = AHashSet::new();
        for backend in &pool.backends {
            if let Address::Ip(address) = backend.address {
                let address = plain(address);
                addresses.insert(address);
                if address.ip().is_loopback() {
                    addresses.extend(wildcards(address));
                }
            }
        }
        Self(addresses)
    }

    pub fn lead_to(&self, listener: SocketAddr) -> bool {
        self.0.contains(&plain(listener))
    }
}
