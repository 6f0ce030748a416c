//! `[pool.NAME]`.

use std::time::Duration;

use ahash::AHashSet;
use serde::Deserialize;
use toml::Spanned;

use super::backend::{BackendTable, DiscoveryTable, TierTable};
use super::value::{self, Choice, Name};
use super::{Backend, Discovery, Problem};
use crate::key::header::{self, LengthBytes};
use crate::key::proxy_protocol::{self, Addresses};
use crate::placement::{Epsilon, Mode, Overflow, Ranking, Rules, Tier};

/// The most backends in one pool.
pub const MAX_BACKENDS: usize = 100_000;

const CHOOSE_A_MODE: &str = "add mode = \"bounded\" to cap loads and fail over (a key may then be \
    in several caches: for read-through or immutable data), or mode = \"pinned\" to serve each key \
    only from its home (for data that is overwritten or deleted)";

/// A set of backends, and how connections to them are placed and kept.
#[derive(Clone, Debug)]
pub struct Pool {
    pub rules: Rules,
    pub backends: Vec<Backend>,
    /// Of the listed backends, in the same order, and the tiers.
    pub ranking: Ranking,
    pub discover: Vec<Discovery>,
    pub slow_start: Duration,
    pub timeouts: Timeouts,
    pub preamble: Preamble,
    pub rebalance: Option<Rebalance>,
    pub health: Health,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timeouts {
    pub connect: Duration,
    pub failover: Duration,
    pub idle: Option<Duration>,
    pub half_close: Option<Duration>,
    pub reset: Duration,
    pub keepalive: Option<Duration>,
}

/// What a backend is sent ahead of the client's bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Preamble {
    pub proxy_protocol: bool,
    pub header: Option<LengthBytes>,
}

impl Preamble {
    /// The preamble and then `payload`. `addresses` is `None` for the proxy's own connections.
    pub fn before(self, payload: &[u8], key: &[u8], addresses: Option<Addresses>) -> Vec<u8> {
        let mut bytes = Vec::new();
        if self.proxy_protocol {
            proxy_protocol::write_v2(addresses, &mut bytes);
        }
        if let Some(length_bytes) = self.header {
            header::write(key, length_bytes, &mut bytes);
        }
        bytes.extend_from_slice(payload);
        bytes
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rebalance {
    pub quiet: Duration,
    pub per_second: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table such as { probe = \"memcached\" }"
)]
pub struct Health {
    #[serde(deserialize_with = "value::choice")]
    pub probe: Probe,
    #[serde(deserialize_with = "value::period")]
    pub interval: Duration,
    #[serde(deserialize_with = "value::period")]
    pub timeout: Duration,
    #[serde(deserialize_with = "value::count")]
    pub fall: u32,
    #[serde(deserialize_with = "value::count")]
    pub rise: u32,
    #[serde(deserialize_with = "value::count")]
    pub eject_after: u32,
}

impl Default for Health {
    fn default() -> Self {
        Self {
            probe: Probe::Tcp,
            interval: Duration::from_secs(1),
            timeout: Duration::from_secs(1),
            fall: 3,
            rise: 2,
            eject_after: 3,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    Tcp,
    Memcached,
    Redis,
}

impl Choice for Probe {
    const WORDS: &[(&str, Self)] = &[
        ("tcp", Self::Tcp),
        ("memcached", Self::Memcached),
        ("redis", Self::Redis),
    ];
}

#[derive(Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table with a name, such as [pool.cache]"
)]
pub(super) struct Table {
    #[serde(deserialize_with = "value::some_choice")]
    mode: Option<Mode>,
    #[serde(deserialize_with = "value::epsilon")]
    epsilon: Epsilon,
    #[serde(deserialize_with = "value::whole::<_, _, 0, 1_000_000_000>")]
    min_share: u32,
    #[serde(deserialize_with = "value::choice")]
    overflow: Overflow,
    #[serde(deserialize_with = "value::whole::<_, _, 1, 64>")]
    jitter: u32,
    #[serde(deserialize_with = "value::delay")]
    slow_start: Duration,
    backends: Vec<Spanned<BackendTable>>,
    discover: Vec<Spanned<DiscoveryTable>>,
    tiers: Vec<Spanned<TierTable>>,
    #[serde(deserialize_with = "value::period")]
    connect_timeout: Duration,
    #[serde(deserialize_with = "value::period")]
    failover_timeout: Duration,
    #[serde(deserialize_with = "value::period_or_off::<_, 1>")]
    idle_timeout: Option<Duration>,
    #[serde(deserialize_with = "value::period_or_off::<_, 1>")]
    half_close_timeout: Option<Duration>,
    #[serde(deserialize_with = "value::period")]
    reset_timeout: Duration,
    #[serde(deserialize_with = "value::period_or_off::<_, 1000>")]
    keepalive: Option<Duration>,
    send_header: bool,
    #[serde(deserialize_with = "value::length_bytes")]
    send_length_bytes: LengthBytes,
    send_proxy_protocol: bool,
    rebalance: bool,
    #[serde(deserialize_with = "value::period")]
    rebalance_quiet: Duration,
    #[serde(deserialize_with = "value::count")]
    rebalance_per_second: u32,
    health: Health,
}

impl Default for Table {
    fn default() -> Self {
        let rules = Rules::new(Mode::Bounded);
        Self {
            mode: None,
            epsilon: rules.epsilon,
            min_share: rules.min_share,
            overflow: rules.overflow,
            jitter: rules.jitter,
            slow_start: Duration::from_secs(30),
            backends: Vec::new(),
            discover: Vec::new(),
            tiers: Vec::new(),
            connect_timeout: Duration::from_secs(2),
            failover_timeout: Duration::from_secs(10),
            idle_timeout: None,
            half_close_timeout: Some(Duration::from_secs(30)),
            reset_timeout: Duration::from_secs(5),
            keepalive: Some(Duration::from_secs(60)),
            send_header: false,
            send_length_bytes: LengthBytes::Two,
            send_proxy_protocol: false,
            rebalance: false,
            rebalance_quiet: Duration::from_secs(5),
            rebalance_per_second: 10,
            health: Health::default(),
        }
    }
}

impl Table {
    pub fn validate(self, name: &Spanned<Name>) -> Result<Pool, Problem> {
        let refuse =
            |what: &str| Problem::at(name.span(), format!("pool {:?} {what}", name.get_ref().0));
        let mode = self
            .mode
            .ok_or_else(|| refuse(&format!("has no mode; {CHOOSE_A_MODE}")))?;
        if self.backends.is_empty() && self.discover.is_empty() {
            return Err(refuse(
                "has no backends; add backends = [{ address = \"HOST:PORT\" }]",
            ));
        }
        if self.backends.len() > MAX_BACKENDS {
            return Err(refuse(&format!(
                "has over {MAX_BACKENDS} backends; split it"
            )));
        }

        let mut tier_names = AHashSet::new();
        let tiers = each(self.tiers, |table| {
            let tier = Tier::from(table);
            unique(&mut tier_names, &tier.name, "tier").map(|()| tier)
        })?;
        let mut names = AHashSet::new();
        let backends = each(self.backends, |table| {
            let backend = table.validate()?;
            unique(&mut names, &backend.member.name, "backend")?;
            in_tier(&tier_names, backend.member.tier.as_ref()).map(|()| backend)
        })?;
        let discover = each(self.discover, |table| {
            let source = table.validate()?;
            in_tier(&tier_names, source.tier.as_ref()).map(|()| source)
        })?;
        let members = backends
            .iter()
            .map(|backend| backend.member.clone())
            .collect();
        let ranking = Ranking::new(members, tiers)
            .map_err(|error| refuse(&format!("is invalid: {error}")))?;

        Ok(Pool {
            rules: Rules {
                mode,
                epsilon: self.epsilon,
                min_share: self.min_share,
                overflow: self.overflow,
                jitter: self.jitter,
            },
            backends,
            ranking,
            discover,
            slow_start: self.slow_start,
            timeouts: Timeouts {
                connect: self.connect_timeout,
                failover: self.failover_timeout,
                idle: self.idle_timeout,
                half_close: self.half_close_timeout,
                reset: self.reset_timeout,
                keepalive: self.keepalive,
            },
            preamble: Preamble {
                proxy_protocol: self.send_proxy_protocol,
                header: self.send_header.then_some(self.send_length_bytes),
            },
            rebalance: self.rebalance.then_some(Rebalance {
                quiet: self.rebalance_quiet,
                per_second: self.rebalance_per_second,
            }),
            health: self.health,
        })
    }
}

/// Validates each entry of a list, and blames the entry's own line for an error.
fn each<Entry, Valid>(
    entries: Vec<Spanned<Entry>>,
    mut validate: impl FnMut(Entry) -> Result<Valid, String>,
) -> Result<Vec<Valid>, Problem> {
    let validate = |entry: Spanned<Entry>| {
        let span = entry.span();
        validate(entry.into_inner()).map_err(|message| Problem::at(span, message))
    };
    entries.into_iter().map(validate).collect()
}

fn unique(seen: &mut AHashSet<String>, name: &str, kind: &str) -> Result<(), String> {
    match seen.insert(name.into()) {
        true => Ok(()),
        false => Err(format!(
            "duplicate {kind} name {name:?}; give each {kind} a name of its own"
        )),
    }
}

fn in_tier(tiers: &AHashSet<String>, tier: Option<&String>) -> Result<(), String> {
    match tier {
        Some(tier) if !tiers.contains(tier) => Err(format!(
            "there is no tier {tier:?}; add it to the pool's `tiers`"
        )),
        None if !tiers.is_empty() => Err("the pool has tiers; add `tier` to this entry".into()),
        _ => Ok(()),
    }
}
