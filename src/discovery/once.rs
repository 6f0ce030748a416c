//! A pool's members, for the commands that run without a proxy.

use std::io;
use std::sync::Arc;

use super::answer::LookupError;
use super::{DnsCache, MemberList, Resolver, Round, Scope};
use crate::config::{Backend, Config, Host};
use crate::placement::Ranking;

const LOOKUPS_AT_ONCE: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum MembersError {
    #[error("cannot resolve {}: {}", .0.as_str(), .1)]
    Unresolved(Host, LookupError),
    #[error("cannot ask DNS: {0}")]
    Runtime(#[from] io::Error),
}

/// The listed and discovered backends of the pool `name`, and their ranking. Every source must
/// answer, since what holds for a part of a fleet is wrong for the whole.
pub fn members_now(config: &Config, name: &str) -> Result<(Vec<Backend>, Ranking), MembersError> {
    Ok(look_up(config, name, Scope::Sources)?.members(&config.pools[name]))
}

/// The same with each backend's addresses, so every host name must resolve too.
pub fn member_list_now(config: &Config, name: &str) -> Result<MemberList, MembersError> {
    let cache = look_up(config, name, Scope::All)?;
    Ok(cache.member_list(&config.pools[name]).unwrap_or_default())
}

fn look_up(config: &Config, name: &str, scope: Scope) -> Result<DnsCache, MembersError> {
    let mut config = config.clone();
    config.pools.retain(|other, _| other == name);
    let config = Arc::new(config);
    let resolver = Arc::new(Resolver::new(LOOKUPS_AT_ONCE));
    let mut cache = DnsCache::default();
    let round = Round::new(&resolver, &config, &cache, scope);
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let mut answers = runtime.enable_all().build()?.block_on(round.run());

    // The proxy leaves such a record out too.
    let is_fatal = |error: &LookupError| !matches!(error, LookupError::UnusableTarget(_));
    let mut failures = std::mem::take(&mut answers.failures).into_iter();
    cache.update(answers, &config);
    let is_unanswered = |name: &Host| !cache.services.contains_key(name);
    match failures.find(|(name, error)| is_fatal(error) || is_unanswered(name)) {
        Some((name, error)) => Err(MembersError::Unresolved(name, error)),
        None => Ok(cache),
    }
}
