//! Stock memcached and Redis behind the proxy.

use std::sync::Barrier;
use std::thread;

use crate::rig::*;

const NAMES: [&str; 3] = ["a", "b", "c"];

/// From one byte to a megabyte, with lengths on both sides of the usual buffer sizes.
const LENGTHS: [usize; 11] = [
    1, 2, 100, 4095, 4097, 16_384, 65_535, 65_537, 262_144, 1_000_000, 1_048_576,
];

fn three(start: fn() -> Cache, mut config: Config) -> ([Cache; 3], Proxy) {
    let caches = NAMES.map(|_| start());
    for (name, cache) in NAMES.iter().zip(&caches) {
        config = config.backend(name, cache.address);
    }
    (caches, Proxy::start(config))
}

/// Stores and fetches on separate connections, then looks in each cache directly.
fn values_come_back_intact(
    start: fn() -> Cache,
    set: fn(std::net::TcpStream, &str, &[u8]),
    get: fn(std::net::TcpStream, &str) -> Option<Vec<u8>>,
) {
    let (caches, proxy) = three(start, Config::bounded());
    let homes = Homes::equal(&NAMES);
    for length in LENGTHS {
        let (key, value) = (
            format!("value:{length}"),
            seeded_bytes(length as u64, length),
        );
        set(proxy.connect(&key), &key, &value);
        assert_same_bytes(&get(proxy.connect(&key), &key).expect("a hit"), &value);
        for (name, cache) in NAMES.into_iter().zip(&caches) {
            let stored = get(connect(cache.address), &key).is_some();
            assert_eq!(stored, name == homes.of(&key), "{key} in {name}");
        }
    }
    proxy.wait_until_idle();
}

#[test]
fn memcached_values_from_a_byte_to_a_megabyte_come_back_intact() {
    values_come_back_intact(
        Cache::memcached,
        |stream, key, value| MemcachedClient(stream).set(key, value),
        |stream, key| MemcachedClient(stream).get(key),
    );
}

#[test]
fn redis_values_from_a_byte_to_a_megabyte_come_back_intact() {
    values_come_back_intact(
        Cache::redis,
        |stream, key, value| {
            let reply = RedisClient(stream).call_bytes(&[b"SET", key.as_bytes(), value]);
            assert_eq!(reply.unwrap(), b"OK");
        },
        |stream, key| RedisClient(stream).call_bytes(&[b"GET", key.as_bytes()]),
    );
}

/// Fifty clients with one key, all connected at once, each count themselves and try for a lock.
/// Returns the counts that they saw, in order, and how many won the lock.
fn count_and_lock(config: Config) -> (Vec<u32>, usize) {
    let (_caches, proxy) = three(Cache::redis, config);
    let clients: Vec<_> = (0..50)
        .map(|_| RedisClient(proxy.connect("job:7")))
        .collect();
    proxy.wait_for_metric("hrw_pool_active_connections", &[], 50.0);
    let start = &Barrier::new(clients.len());
    let outcomes: Vec<(u32, bool)> = thread::scope(|scope| {
        let race = |mut client: RedisClient| {
            scope.spawn(move || {
                start.wait();
                let count = client.call("INCR visits").unwrap().parse().unwrap();
                (count, client.call("SET lock mine NX").is_some())
            })
        };
        let racers: Vec<_> = clients.into_iter().map(race).collect();
        racers
            .into_iter()
            .map(|racer| racer.join().unwrap())
            .collect()
    });
    let mut counts: Vec<_> = outcomes.iter().map(|&(count, _)| count).collect();
    counts.sort_unstable();
    (counts, outcomes.iter().filter(|&&(_, won)| won).count())
}

#[test]
fn pinned_connections_with_one_key_share_one_counter_and_one_lock() {
    assert_eq!(count_and_lock(Config::pinned()), ((1..=50).collect(), 1));
}

#[test]
fn bounded_connections_with_one_hot_key_meet_several_copies() {
    let (_, winners) = count_and_lock(Config::bounded());
    assert!(winners > 1, "{winners} won the lock");
}
