//! A pool's members: those that are listed, those that DNS adds, and where each one is.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ahash::{AHashMap, AHashSet};
use socket2::SockAddr;

use super::DnsCache;
use crate::config::{Address, Backend, Discovery, MAX_BACKENDS, Pool, Query};
use crate::placement::{Member, Mode, Ranking, Weight};
use crate::telemetry::process::COUNTERS;

/// A pool's members. The three lists have the same order.
#[derive(Default)]
pub struct MemberList {
    pub backends: Vec<Backend>,
    pub addresses: Vec<Arc<Vec<Arc<SockAddr>>>>,
    pub ranking: Ranking,
}

impl DnsCache {
    /// `None` while the pool awaits a source. `pool` must be the configuration's own, not a copy.
    pub fn member_list(&self, pool: &Pool) -> Option<MemberList> {
        if self.awaited_by(pool).is_some() {
            return None;
        }
        let (backends, ranking) = self.members(pool);
        let looping = self.loops.of(pool);
        let addresses: Vec<_> = (backends.iter())
            .map(|backend| Arc::new(self.usable_addresses(backend, pool.rules.mode, looping)))
            .collect();
        warn_of_shared_addresses(&backends, &addresses);
        Some(MemberList {
            backends,
            addresses,
            ranking,
        })
    }

    pub(super) fn members(&self, pool: &Pool) -> (Vec<Backend>, Ranking) {
        let mut backends = pool.backends.clone();
        if pool.discover.is_empty() {
            return (backends, pool.ranking.clone());
        }
        let (listed, mut seen) = (listed_by_name(&pool.backends), AHashSet::new());
        for source in &pool.discover {
            let found = self.discovered(source);
            if backends.len() + found.len() > MAX_BACKENDS {
                COUNTERS.dns_failures.fetch_add(1, Relaxed);
                let name = source.query.name().as_str();
                tracing::warn!(name, "ignoring an answer that would make a pool too large");
                continue;
            }
            for backend in found {
                if seen.insert(backend.member.name.clone()) {
                    match listed.get(&backend.member.name) {
                        Some(&index) => take_place_of(&mut backends[index], backend),
                        None => backends.push(backend),
                    }
                }
            }
        }
        let members = backends.iter().map(|backend| backend.member.clone());
        let ranking = Ranking::new(members.collect(), pool.ranking.tiers().to_vec())
            .expect("names are unique by now, and validation checked the tiers");
        (backends, ranking)
    }

    pub(super) fn discovered(&self, source: &Discovery) -> Vec<Backend> {
        let backend = |address: Address, weight: u16| Backend {
            member: Member {
                name: address.plain_spelling(),
                // A zone that does not use weights gives every record 0.
                weight: (source.weight.or(Weight::new(weight.into()).ok())).unwrap_or(Weight::ONE),
                tier: source.tier.clone(),
            },
            address,
            drain: false,
            max_connections: source.max_connections,
        };
        match &source.query {
            Query::Srv(name) => (self.services.get(name).into_iter().flatten())
                .map(|found| {
                    (
                        Address::Host(found.target.clone(), found.port),
                        found.weight,
                    )
                })
                .map(|(address, weight)| backend(address, weight))
                .collect(),
            Query::Addresses(host, port) => (self.ips_of(host).iter())
                .map(|&ip| backend(Address::Ip(SocketAddr::new(ip, *port)), 1))
                .collect(),
        }
    }

    /// None for a Unix socket.
    pub(super) fn ip_addresses(&self, address: &Address, mode: Mode) -> Vec<SocketAddr> {
        match address {
            Address::Ip(address) => vec![*address],
            Address::Host(host, port) => {
                let ips = self.ips_of(host).iter();
                let mut addresses: Vec<_> = ips.map(|&ip| SocketAddr::new(ip, *port)).collect();
                // Two addresses of one family may be two servers, and a pinned key must have one.
                if mode == Mode::Pinned {
                    addresses.dedup_by_key(|address| address.is_ipv4());
                }
                addresses
            }
            Address::Unix(_) => Vec::new(),
        }
    }

    /// A backend that loses its addresses here stays in the ranking, so that replicas still agree.
    fn usable_addresses(
        &self,
        backend: &Backend,
        mode: Mode,
        looping: &[SocketAddr],
    ) -> Vec<Arc<SockAddr>> {
        if let Address::Unix(path) = &backend.address {
            return SockAddr::unix(path).into_iter().map(Arc::new).collect();
        }
        let (refused, usable): (Vec<_>, Vec<_>) = (self.ip_addresses(&backend.address, mode))
            .into_iter()
            .partition(|address| looping.contains(address));
        for address in refused {
            tracing::error!(
                backend = backend.member.name,
                %address,
                "refusing a loop: the address is this proxy's own listener, which leads back to the \
                 backend's pool; give the listener or the backend another port"
            );
        }
        let shared = |address: SocketAddr| Arc::new(address.into());
        usable.into_iter().map(shared).collect()
    }
}

/// The listed backends by each name that a discovered one could have. An exact name comes first.
fn listed_by_name(listed: &[Backend]) -> AHashMap<String, usize> {
    let names = (listed.iter().map(|backend| &backend.member.name)).zip(0..);
    let mut indexes: AHashMap<_, _> = (names.clone())
        .map(|(name, index)| (name.clone(), index))
        .collect();
    for (name, index) in names {
        if let Ok(address) = name.parse::<Address>() {
            indexes.entry(address.plain_spelling()).or_insert(index);
        }
    }
    indexes
}

/// The listed backend keeps its settings, and gets the keys and the host of the discovered one.
fn take_place_of(listed: &mut Backend, discovered: Backend) {
    if listed.address.plain_spelling() == discovered.member.name {
        listed.address = discovered.address;
    }
    if listed.member.name != discovered.member.name {
        tracing::warn!(
            listed = listed.member.name,
            discovered = discovered.member.name,
            "taking two spellings for one backend; list it as it is discovered, or it will have \
             other keys once DNS drops it"
        );
        listed.member.name = discovered.member.name;
    }
}

fn warn_of_shared_addresses(backends: &[Backend], addresses: &[Arc<Vec<Arc<SockAddr>>>]) {
    let mut owners = AHashMap::new();
    let mut shared = Vec::new();
    for (backend, addresses) in backends.iter().zip(addresses) {
        let name = &backend.member.name;
        let mut first_owners = (addresses.iter()).map(|at| *owners.entry(&**at).or_insert(name));
        shared.extend((first_owners.find(|&owner| owner != name)).map(|owner| (owner, name)));
    }
    if let Some((first, second)) = shared.first() {
        tracing::warn!(
            first,
            second,
            pairs = shared.len(),
            "two backends have the same address, so that server gets the keys and the load of both; \
             remove one, and use `weight` for a larger share"
        );
    }
}
