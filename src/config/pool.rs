//! `[pool.NAME]`.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::backend::{BackendTable, DiscoveryTable, TierTable};
use super::routing::{choose_probe, refuse_written};
use super::value::{self, Name};
use super::{Backend, Discovery, Health, Problem, Routing, membership};
use crate::key::Preamble;
use crate::key::header::LengthBytes;
use crate::placement::{Epsilon, Mode, Overflow, Ranking, Rules};
use crate::protocol::Protocol;

const CHOOSE_A_MODE: &str = "add mode = \"bounded\" to cap loads and fail over (a key may then be \
    in several caches: for data that can be fetched again), or mode = \"pinned\" to serve each key \
    only from its home (for sessions, counters, locks, and other data that must never be stale)";

/// A set of backends, and how connections to them are placed and kept.
#[derive(Clone, Debug)]
pub struct Pool {
    pub rules: Rules,
    /// `None` for the relay.
    pub routing: Option<Routing>,
    pub backends: Vec<Backend>,
    /// Of the listed backends, in the same order, and the tiers.
    pub ranking: Ranking,
    pub discover: Vec<Discovery>,
    pub slow_start: Duration,
    pub timeouts: Timeouts,
    pub preamble: Preamble,
    pub rebalance: Option<Rebalance>,
    pub health: Health,
    /// Whether `/readyz` fails while none of its backends answers.
    pub required_for_ready: bool,
}

impl Pool {
    /// Whether its listeners have `key = "request"`.
    pub fn is_by_request(&self) -> bool {
        self.routing.is_some_and(|routing| routing.by_request)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timeouts {
    pub connect: Duration,
    pub failover: Duration,
    pub request: Duration,
    pub idle: Option<Duration>,
    pub half_close: Option<Duration>,
    pub reset: Duration,
    pub keepalive: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rebalance {
    pub quiet: Duration,
    pub per_second: u32,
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
    #[serde(deserialize_with = "value::choice")]
    protocol: Option<Protocol>,
    request_timeout: Option<Spanned<Period>>,
    split_transactions: Option<Spanned<bool>>,
    max_stale: Option<Spanned<Delay>>,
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
    required_for_ready: bool,
}

#[derive(Deserialize)]
struct Period(#[serde(deserialize_with = "value::period")] Duration);

#[derive(Deserialize)]
struct Delay(#[serde(deserialize_with = "value::delay")] Duration);

impl Default for Table {
    fn default() -> Self {
        let rules = Rules::new(Mode::Bounded);
        Self {
            mode: None,
            protocol: None,
            request_timeout: None,
            split_transactions: None,
            max_stale: None,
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
            required_for_ready: false,
        }
    }
}

impl Table {
    /// Whether it routes by request is not known until the listeners have been read.
    fn routing(&mut self, refuse: impl Fn(&str) -> Problem) -> Result<Option<Routing>, Problem> {
        if self.protocol != Some(Protocol::Redis) {
            refuse_written(
                &self.split_transactions,
                "split_transactions",
                "without protocol = \"redis\"",
            )?;
        }
        if self.protocol.is_none() || self.mode == Some(Mode::Pinned) {
            refuse_written(
                &self.max_stale,
                "max_stale",
                "unless the pool is bounded and has a `protocol`",
            )?;
        }
        let Some(protocol) = self.protocol else {
            return refuse_written(
                &self.request_timeout,
                "request_timeout",
                "without a `protocol`",
            )
            .map(|()| None);
        };
        if self.send_header || self.send_proxy_protocol {
            return Err(refuse(
                "has a protocol, so its backend connections are shared and cannot carry one client's \
                 key or address; remove send_header and send_proxy_protocol, or the protocol",
            ));
        }
        choose_probe(&mut self.health, protocol).map_err(|problem| refuse(&problem))?;
        Ok(Some(Routing {
            protocol,
            by_request: false,
            written_max_stale: self.max_stale.take().map(|delay| delay.into_inner().0),
            split_transactions: self
                .split_transactions
                .take()
                .is_some_and(Spanned::into_inner),
        }))
    }

    pub fn validate(mut self, name: &Spanned<Name>) -> Result<Pool, Problem> {
        let refuse =
            |what: &str| Problem::at(name.span(), format!("pool {:?} {what}", name.get_ref().0));
        let mode = self
            .mode
            .ok_or_else(|| refuse(&format!("has no mode; {CHOOSE_A_MODE}")))?;
        let routing = self.routing(refuse)?;
        let (backends, discover, ranking) =
            membership::validate(self.backends, self.discover, self.tiers, refuse)?;
        Ok(Pool {
            rules: Rules {
                mode,
                epsilon: self.epsilon,
                min_share: self.min_share,
                overflow: self.overflow,
                jitter: self.jitter,
            },
            routing,
            backends,
            ranking,
            discover,
            slow_start: self.slow_start,
            timeouts: Timeouts {
                connect: self.connect_timeout,
                failover: self.failover_timeout,
                request: self
                    .request_timeout
                    .map_or(Duration::from_secs(5), |period| period.into_inner().0),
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
            required_for_ready: self.required_for_ready,
        })
    }
}
