//! Pools that know their protocol.

mod changes;
mod clients;
mod differential;
mod faults;
mod hot;

pub use faults::protocol::{Protocol, resp};

use crate::rig::{Cache, Config, Homes, MemcachedClient, Proxy, RedisClient, connect};

const NAMES: [&str; 4] = ["a", "b", "c", "d"];

/// Four real caches, named `a` to `d`, behind a pinned pool that routes by request.
pub struct Fleet {
    pub proxy: Proxy,
    pub caches: Vec<Cache>,
    pub config: Config,
}

impl Fleet {
    pub fn redis() -> Self {
        Self::start("redis", Cache::redis, |config| config)
    }

    pub fn memcached() -> Self {
        Self::start("memcached", Cache::memcached, |config| config)
    }

    /// `adjust` changes the configuration, whose options are otherwise the product's defaults.
    pub fn start(
        protocol: &str,
        cache: impl Fn() -> Cache,
        adjust: impl FnOnce(Config) -> Config,
    ) -> Self {
        let caches: Vec<_> = NAMES.iter().map(|_| cache()).collect();
        let config = Config::pinned()
            .listener("key = 'request'")
            .pool(format!("protocol = '{protocol}'"))
            .health("interval = '1s'");
        let named = NAMES.iter().zip(&caches);
        let config = adjust(named.fold(config, |config, (name, cache)| {
            config.backend(name, cache.address)
        }));
        Self {
            proxy: Proxy::start(&config),
            caches,
            config,
        }
    }
}

#[test]
fn a_write_of_several_keys_puts_each_on_its_home() {
    let (redis, memcached) = (Fleet::redis(), Fleet::memcached());
    let homes = Homes::equal(&NAMES);
    let keys: Vec<_> = (0..20).map(|number| format!("key:{number}")).collect();
    let pairs: Vec<_> = keys.iter().map(|key| format!("{key} {key}")).collect();
    let reply =
        RedisClient(connect(redis.proxy.address)).call(&format!("MSET {}", pairs.join(" ")));
    assert_eq!(reply.as_deref(), Some("OK"));
    let mut client = MemcachedClient(connect(memcached.proxy.address));
    keys.iter().for_each(|key| client.set(key, key));

    for key in &keys {
        assert_eq!(client.get(key).as_deref(), Some(key.as_bytes()));
        for (index, name) in NAMES.iter().enumerate() {
            let in_redis =
                RedisClient(connect(redis.caches[index].address)).call(&format!("GET {key}"));
            let in_memcached = MemcachedClient(connect(memcached.caches[index].address)).get(key);
            let is_home = homes.of(key) == *name;
            assert_eq!(
                (in_redis.is_some(), in_memcached.is_some()),
                (is_home, is_home),
                "{key} on {name}"
            );
        }
    }
    assert_eq!(redis.proxy.metric("hrw_backend_requests_total", &[]), 4.0);
    redis.proxy.reload(redis.config.without("d"));
    let homes = Homes::equal(&NAMES[..3]);
    let mut client = RedisClient(connect(redis.proxy.address));
    for key in &keys {
        let stayed = homes.of(key) == Homes::equal(&NAMES).of(key);
        assert_eq!(
            client.call(&format!("GET {key}")).is_some(),
            stayed,
            "{key}"
        );
    }
}
