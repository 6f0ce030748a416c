//! Making sure that the running proxies serve each key from where the file says.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use ahash::AHashMap;

use super::Refusal;
use super::status::{self, Status};
use crate::config::{Address, Choice, Pool};
use crate::key::KeySource;
use crate::placement::Mode;
use crate::telemetry::MembershipFingerprint;

pub struct Guard<'a> {
    /// Every pool of the file, with its discovered backends. Any of them could come to share a cache.
    pub(super) pools: &'a BTreeMap<String, Pool>,
    /// The one to prune.
    pub(super) name: &'a str,
    admins: Vec<SocketAddr>,
    /// The first proxy's status at the start, whose addresses are the ones that are visited.
    pub(super) first: Status,
}

impl<'a> Guard<'a> {
    /// `replicas` are the admin ports of any other proxies that have to agree.
    pub fn new(
        pools: &'a BTreeMap<String, Pool>,
        name: &'a str,
        admin: SocketAddr,
        replicas: &[SocketAddr],
    ) -> Result<Self, Refusal> {
        let guard = Self {
            pools,
            name,
            admins: [&[admin], replicas].concat(),
            first: Status::fetch(admin)?,
        };
        if guard.first.is_remote
            && let Some(address) = backends(&guard.first)
                .flat_map(|(_, backend)| &backend.resolved)
                .find(|address| is_local_to_a_host(address))
        {
            return Err(Refusal::OtherHost(admin, address.clone()));
        }
        guard.judge(admin, &guard.first)?;
        (replicas.iter()).try_for_each(|&admin| guard.judge(admin, &Status::fetch(admin)?))?;
        Ok(guard)
    }

    /// Asks every proxy again.
    pub fn check(&self) -> Result<(), Refusal> {
        (self.admins.iter()).try_for_each(|&admin| self.judge(admin, &Status::fetch(admin)?))
    }

    pub(super) fn pool(&self) -> &'a Pool {
        &self.pools[self.name]
    }

    fn judge(&self, admin: SocketAddr, status: &Status) -> Result<(), Refusal> {
        if let Some(difference) = self.difference(status) {
            return Err(Refusal::OtherMembership(admin, difference));
        }
        let first: AHashMap<_, _> = backends(&self.first).collect();
        for (names @ (pool, name), now) in backends(status) {
            match first.get(&names) {
                // It may have given no id, and so may be a server that is being pruned.
                Some(then) if now.up && !then.up => {
                    return Err(Refusal::CameBack(admin, label(pool, name)));
                }
                Some(then) if now.resolved == then.resolved => {}
                _ => return Err(Refusal::OtherAddresses(admin, label(pool, name))),
            }
        }
        let fails_over = self.pool().rules.mode == Mode::Bounded;
        let backends = status.pool(self.name).into_iter();
        for backend in backends.flat_map(|pool| &pool.backends) {
            let state = match backend {
                status::Backend { draining: true, .. } if fails_over => "is draining",
                status::Backend { up: false, .. } if fails_over => "is down",
                status::Backend { covered: true, .. } => "is still returning from a failover",
                _ => continue,
            };
            return Err(Refusal::FailingOver {
                admin,
                backend: label(self.name, &backend.name),
                state,
            });
        }
        Ok(())
    }

    fn difference(&self, status: &Status) -> Option<String> {
        let mut running = status.pools.iter().map(|pool| &pool.name);
        if let Some(name) = running.find(|name| !self.pools.contains_key(*name)) {
            return Some(format!("it also has a pool {name:?}"));
        }
        let mut listeners = (status.listeners.iter()).filter(|listener| listener.pool == self.name);
        if let Some(other) = listeners.find(|listener| listener.key != KeySource::Request.name()) {
            return Some(format!("its pool {:?} has key {:?}", self.name, other.key));
        }
        self.pools.iter().find_map(|(name, pool)| {
            let Some(running) = status.pool(name) else {
                return Some(format!("it has no pool {name:?}"));
            };
            Some(format!("its pool {name:?} {}", difference(pool, running)?))
        })
    }
}

/// Completes a sentence about the running pool.
fn difference(file: &Pool, running: &status::Pool) -> Option<String> {
    let protocol = file.routing.map(|routing| routing.protocol);
    if (file.rules.mode.word(), protocol.word()) != (&running.mode, &running.protocol) {
        let (mode, protocol) = (&running.mode, &running.protocol);
        return Some(format!("has mode {mode:?} and protocol {protocol:?}"));
    }
    let mut listed: BTreeMap<_, _> = (file.backends.iter())
        .map(|backend| (&backend.member.name, &backend.address))
        .collect();
    for status::Backend { name, address, .. } in &running.backends {
        match listed.remove(name) {
            None => return Some(format!("also has a backend {name:?}")),
            Some(written) if written.to_string() != *address => {
                return Some(format!("has {name:?} at {address:?}"));
            }
            Some(_) => {}
        }
    }
    if let Some((name, _)) = listed.pop_first() {
        return Some(format!("has no backend {name:?}"));
    }
    (MembershipFingerprint::of(&file.ranking).to_string() != running.membership)
        .then(|| "has other weights or tiers".into())
}

/// Every backend, by its pool's name and its own.
fn backends(status: &Status) -> impl Iterator<Item = ((&str, &str), &status::Backend)> {
    status.pools.iter().flat_map(|pool| {
        (pool.backends.iter()).map(|backend| ((&*pool.name, &*backend.name), backend))
    })
}

fn is_local_to_a_host(address: &Address) -> bool {
    !matches!(address, Address::Ip(at) if !at.ip().is_loopback() && !at.ip().is_unspecified())
}

pub(super) fn label(pool: &str, backend: &str) -> String {
    format!("backend {backend:?} of pool {pool:?}")
}
