//! A pool's `protocol`, and the options and listeners that go with it.

use std::time::Duration;

use toml::Spanned;

use super::value::Choice;
use super::{Health, Pool, Probe, Problem};
use crate::key::KeySource;
use crate::protocol::Protocol;

pub const DEFAULT_MAX_STALE: Duration = Duration::from_millis(100);

/// How a pool that knows its protocol serves requests.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Routing {
    pub protocol: Protocol,
    /// Whether its listeners have `key = "request"`.
    pub by_request: bool,
    pub split_transactions: bool,
    /// `None` if it is not written.
    pub(super) written_max_stale: Option<Duration>,
}

impl Routing {
    pub fn max_stale(self) -> Duration {
        self.written_max_stale.unwrap_or(DEFAULT_MAX_STALE)
    }
}

impl Choice for Option<Protocol> {
    const WORDS: &[(&str, Self)] = &[
        ("tcp", None),
        ("redis", Some(Protocol::Redis)),
        ("memcached", Some(Protocol::Memcached)),
    ];
}

/// Refuses an option that is written where it has no effect. `context` completes that sentence.
pub(super) fn refuse_written<T>(
    option: &Option<Spanned<T>>,
    name: &str,
    context: &str,
) -> Result<(), Problem> {
    option.as_ref().map_or(Ok(()), |written| {
        Err(Problem::at(
            written.span(),
            format!("`{name}` has no effect {context}; remove it"),
        ))
    })
}

/// Makes the probe speak `protocol` unless one is named. An error says what is wrong with the pool.
pub(super) fn choose_probe(health: &mut Health, protocol: Protocol) -> Result<(), String> {
    let own = match protocol {
        Protocol::Redis => Probe::Redis,
        Protocol::Memcached => Probe::Memcached,
    };
    match health.probe {
        Probe::Tcp if health.names_its_probe => {}
        Probe::Tcp => health.probe = own,
        probe if probe == own => {}
        other => {
            return Err(format!(
                "speaks {}, which would fail every {} probe; remove health.probe and health.password_file",
                own.word(),
                other.word()
            ));
        }
    }
    Ok(())
}

/// Checks a listener's key against its pool. `earlier` is whether the pool's earlier listeners, if it
/// has any, route by request.
pub(super) fn check_key(
    key: &KeySource,
    pool: &Pool,
    earlier: Option<bool>,
) -> Result<(), &'static str> {
    let by_request = *key == KeySource::Request;
    match pool.routing {
        None if by_request => Err(
            "key = \"request\" needs to know where requests end; add protocol = \"redis\" or \
             \"memcached\" to the pool (--protocol)",
        ),
        Some(_) if *key == KeySource::Sni => Err(
            "key = \"sni\" is for TLS clients, whose requests cannot be read; remove the pool's protocol",
        ),
        _ if earlier.is_some_and(|earlier| earlier != by_request) => Err(
            "this pool would be under both key = \"request\" and a connection's key, which put one \
             cache key on different backends; give each kind a pool of its own",
        ),
        Some(routing) if routing.split_transactions && !by_request => Err(
            "the pool's `split_transactions` has no effect without key = \"request\"; remove it",
        ),
        Some(routing) if routing.written_max_stale.is_some() && !by_request => {
            Err("the pool's `max_stale` has no effect without key = \"request\"; remove it")
        }
        _ => Ok(()),
    }
}
