//! Backends that are this proxy's own listeners, and lead back to the pool that they are in.
//!
//! One connection to such a backend makes another, until none are left for clients. A listener that
//! leads on to another pool and ends there is a chain, and is allowed.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::sync::Arc;

use ahash::{AHashMap, AHashSet};

use super::DnsCache;
use crate::config::{Config, Pool};

#[derive(Clone, Default)]
pub struct Loops {
    /// By port: each listener's bound address, and the name of its pool.
    listeners: Arc<AHashMap<u16, Vec<(IpAddr, String)>>>,
    looping: Vec<(Arc<Pool>, Vec<SocketAddr>)>,
}

/// For each pool, its backends' addresses that are listeners, and those listeners' pools.
type Links<'a> = AHashMap<&'a str, Vec<(SocketAddr, &'a str)>>;

impl Loops {
    pub fn new(listeners: Vec<(SocketAddr, String)>) -> Self {
        let mut by_port = AHashMap::<_, Vec<_>>::new();
        for (address, pool) in listeners {
            (by_port.entry(address.port()).or_default()).push((address.ip().to_canonical(), pool));
        }
        Self {
            listeners: Arc::new(by_port),
            looping: Vec::new(),
        }
    }

    /// The addresses that `pool` must not connect to.
    pub fn of(&self, pool: &Pool) -> &[SocketAddr] {
        let found = (self.looping.iter()).find(|(other, _)| std::ptr::eq(&**other, pool));
        found.map_or(&[], |(_, addresses)| addresses)
    }

    /// The loops that the same listeners have with the addresses now in `dns`.
    pub fn found_again(&self, config: &Config, dns: &DnsCache) -> Self {
        let links: Links = (config.pools.iter())
            .map(|(name, pool)| (name.as_str(), self.links_from(pool, dns)))
            .collect();
        let looping = config.pools.iter().filter_map(|(name, pool)| {
            let addresses: Vec<_> = (links[name.as_str()].iter())
                .filter(|(_, next)| leads_to(&links, next, name))
                .map(|&(address, _)| address)
                .collect();
            (!addresses.is_empty()).then(|| (Arc::clone(pool), addresses))
        });
        Self {
            listeners: Arc::clone(&self.listeners),
            looping: looping.collect(),
        }
    }

    fn links_from(&self, pool: &Pool, dns: &DnsCache) -> Vec<(SocketAddr, &str)> {
        let discovered: Vec<_> = (pool.discover.iter())
            .flat_map(|source| dns.discovered(source))
            .collect();
        let addresses = (pool.backends.iter().chain(&discovered))
            .flat_map(|backend| dns.ip_addresses(&backend.address, pool.rules.mode));
        let link = |address: SocketAddr| {
            let mut listeners = self.listeners.get(&address.port())?.iter();
            let (_, next) = listeners.find(|&&(bound, _)| accepts(bound, address))?;
            Some((address, next.as_str()))
        };
        addresses.filter_map(link).collect()
    }
}

fn leads_to<'a>(links: &Links<'a>, from: &'a str, to: &str) -> bool {
    let (mut visited, mut to_visit) = (AHashSet::new(), vec![from]);
    while let Some(pool) = to_visit.pop() {
        if visited.insert(pool) {
            to_visit.extend(links.get(pool).into_iter().flatten().map(|&(_, next)| next));
        }
    }
    visited.contains(to)
}

/// Whether a listener on `bound`, with the port of `address`, gets the connections to `address`.
fn accepts(bound: IpAddr, mut address: SocketAddr) -> bool {
    address.set_ip(match address.ip().to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    });
    match bound.is_unspecified() {
        // A listener on [::] takes IPv4 too.
        true => (bound.is_ipv6() || address.is_ipv4()) && is_on_this_host(address),
        false => bound == address.ip(),
    }
}

/// The route to one of a host's own addresses has that address as its source. Connecting a UDP socket
/// looks the route up and sends nothing. Binding would prove nothing where `ip_nonlocal_bind` is set.
fn is_on_this_host(address: SocketAddr) -> bool {
    let source = || {
        let any = match address {
            SocketAddr::V4(_) => IpAddr::from(Ipv4Addr::UNSPECIFIED),
            SocketAddr::V6(_) => IpAddr::from(Ipv6Addr::UNSPECIFIED),
        };
        let socket = UdpSocket::bind((any, 0))?;
        socket.connect(address)?;
        socket.local_addr()
    };
    address.ip().is_loopback() || source().is_ok_and(|source| source.ip() == address.ip())
}
