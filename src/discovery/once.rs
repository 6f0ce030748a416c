//! A pool's members for the commands that run without a proxy.

use std::io;
use std::sync::Arc;

use super::{DnsCache, look_up};
use crate::config::{Backend, Config};
use crate::placement::Ranking;

/// The listed and discovered backends of the pool `name`, and their ranking.
pub fn members_now(config: &Config, name: &str) -> io::Result<(Vec<Backend>, Ranking)> {
    let mut config = config.clone();
    config.pools.retain(|other, _| other == name);
    let mut pool = crate::config::Pool::clone(&config.pools[name]);
    pool.rules.mode = crate::placement::Mode::Pinned;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let mut cache = DnsCache::default();
    let answers = runtime.block_on(look_up(Arc::new(config.clone()), cache.clone(), 16, None));
    cache.update(answers, &config);
    let list = cache.member_list(&pool).ok_or_else(|| {
        let name = cache.awaited_by(&pool).map_or("", |name| name.as_str());
        io::Error::other(format!("cannot resolve {name}"))
    })?;
    Ok((list.backends, list.ranking))
}
