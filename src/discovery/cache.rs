//! The last good answers from DNS, and the members that they give a pool.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use ahash::{AHashMap, AHashSet};
use socket2::SockAddr;

use super::Answers;
use crate::config::{self, Address, Config, Discovery, Host, MAX_BACKENDS, Query};
use crate::placement::{Member, Mode, Ranking, Weight};

/// One record of an SRV answer.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Service {
    pub target: Host,
    pub port: u16,
    pub weight: u16,
}

/// A pool's members. The three lists have the same order.
#[derive(Default)]
pub struct MemberList {
    pub backends: Vec<config::Backend>,
    pub addresses: Vec<Arc<Vec<Arc<SockAddr>>>>,
    pub ranking: Ranking,
}

/// No list in it is empty.
#[derive(Clone, Default, PartialEq)]
pub struct DnsCache {
    pub(super) services: AHashMap<Host, Vec<Service>>,
    ips: AHashMap<Host, Vec<IpAddr>>,
}

impl DnsCache {
    /// The SRV names that `config` uses.
    pub(super) fn service_names(config: &Config) -> impl Iterator<Item = &Host> {
        let sources = config.pools.values().flat_map(|pool| &pool.discover);
        sources.filter_map(|source| match &source.query {
            Query::Srv(name) => Some(name),
            Query::Addresses(..) => None,
        })
    }

    /// The host names that `config` uses, the targets of its SRV names included.
    pub(super) fn host_names(&self, config: &Config) -> AHashSet<Host> {
        let mut hosts = AHashSet::new();
        for pool in config.pools.values() {
            for backend in &pool.backends {
                if let Address::Host(host, _) = &backend.address {
                    hosts.insert(host.clone());
                }
            }
            for source in &pool.discover {
                match &source.query {
                    Query::Addresses(host, _) => hosts.extend([host.clone()]),
                    Query::Srv(name) => {
                        let services = self.services.get(name).into_iter().flatten();
                        hosts.extend(services.map(|service| service.target.clone()));
                    }
                }
            }
        }
        hosts
    }

    pub(super) fn knows_host(&self, host: &Host) -> bool {
        self.ips.contains_key(host)
    }

    /// A name that `config` uses, for which this has an answer and `fresh` has none.
    pub fn forgotten_by(&self, fresh: &Self, config: &Config) -> Option<Host> {
        let service = Self::service_names(config)
            .find(|name| self.services.contains_key(name) && !fresh.services.contains_key(name));
        let mut hosts = fresh.host_names(config).into_iter();
        let is_lost = |host: &Host| self.knows_host(host) && !fresh.knows_host(host);
        service.cloned().or_else(|| hosts.find(is_lost))
    }

    /// Takes in what was answered, and forgets the names that `config` does not use.
    pub fn update(&mut self, answers: Answers, config: &Config) {
        self.services.extend(answers.services);
        for (host, [v4, v6]) in answers.ips {
            // A family whose look-up failed keeps its old addresses.
            let old = self.ips.get(&host).into_iter().flatten().copied();
            let kept = old.filter(|ip| {
                if ip.is_ipv4() {
                    v4.is_none()
                } else {
                    v6.is_none()
                }
            });
            let mut ips: Vec<_> = kept.collect();
            ips.extend(v4.into_iter().chain(v6).flatten());
            // Servers rotate their answers. Every replica must try the same address first.
            ips.sort_unstable();
            ips.dedup();
            if !ips.is_empty() {
                self.ips.insert(host, ips);
            }
        }
        let (services, hosts) = (
            Self::service_names(config).collect::<AHashSet<_>>(),
            self.host_names(config),
        );
        self.services.retain(|name, _| services.contains(name));
        self.ips.retain(|host, _| hosts.contains(host));
    }

    /// A source that has never answered, if the pool is pinned: ranking only some of its backends would
    /// give keys other homes than the other replicas do.
    pub fn awaited_by<'a>(&self, pool: &'a config::Pool) -> Option<&'a Host> {
        let has_answered = |query: &Query| match query {
            Query::Srv(name) => self.services.contains_key(name),
            Query::Addresses(host, _) => self.knows_host(host),
        };
        let mut queries = pool.discover.iter().map(|source| &source.query);
        let silent = queries.find(|query| !has_answered(query))?;
        (pool.rules.mode == Mode::Pinned).then(|| silent.name())
    }

    /// `None` while the pool awaits a source.
    pub fn member_list(&self, pool: &config::Pool) -> Option<MemberList> {
        if self.awaited_by(pool).is_some() {
            return None;
        }
        let mut backends = pool.backends.clone();
        let mut ranking = pool.ranking.clone();
        if !pool.discover.is_empty() {
            let mut names: AHashSet<_> = backends
                .iter()
                .map(|backend| backend.member.name.clone())
                .collect();
            for source in &pool.discover {
                let found = self.discovered(source);
                if backends.len() + found.len() > MAX_BACKENDS {
                    tracing::warn!(?source.query, "ignoring an answer that would make a pool too large");
                    continue;
                }
                backends.extend(
                    found
                        .into_iter()
                        .filter(|backend| names.insert(backend.member.name.clone())),
                );
            }
            let members = backends
                .iter()
                .map(|backend| backend.member.clone())
                .collect();
            // Names are unique by now, and validation checked the tiers.
            ranking = Ranking::new(members, ranking.tiers().to_vec()).ok()?;
        }
        Some(MemberList {
            addresses: backends
                .iter()
                .map(|backend| Arc::new(self.resolve(&backend.address, pool.rules.mode)))
                .collect(),
            backends,
            ranking,
        })
    }

    fn discovered(&self, source: &Discovery) -> Vec<config::Backend> {
        let backend = |address: Address, weight: u16| config::Backend {
            member: Member {
                name: address.to_string(),
                // Weight 0 is what a zone with no opinion says.
                weight: source
                    .weight
                    .or(Weight::new(weight.into()).ok())
                    .unwrap_or(Weight::ONE),
                tier: source.tier.clone(),
            },
            address,
            drain: false,
            max_connections: source.max_connections,
        };
        match &source.query {
            Query::Srv(name) => (self.services.get(name).into_iter().flatten())
                .map(|found| {
                    backend(
                        Address::Host(found.target.clone(), found.port),
                        found.weight,
                    )
                })
                .collect(),
            Query::Addresses(host, port) => self
                .with_port(host, *port)
                .map(|address| backend(Address::Ip(address), 1))
                .collect(),
        }
    }

    fn with_port(&self, host: &Host, port: u16) -> impl Iterator<Item = SocketAddr> {
        self.ips
            .get(host)
            .into_iter()
            .flatten()
            .map(move |&ip| SocketAddr::new(ip, port))
    }

    fn resolve(&self, address: &Address, mode: Mode) -> Vec<Arc<SockAddr>> {
        let shared = |address: SocketAddr| Arc::new(address.into());
        match address {
            Address::Ip(address) => vec![shared(*address)],
            Address::Host(host, port) => {
                let mut addresses: Vec<_> = self.with_port(host, *port).collect();
                // Two addresses of one family may be two servers, and a pinned key must have one.
                if mode == Mode::Pinned {
                    addresses.dedup_by_key(|address| address.is_ipv4());
                }
                addresses.into_iter().map(shared).collect()
            }
            Address::Unix(path) => SockAddr::unix(path).into_iter().map(Arc::new).collect(),
        }
    }
}
