//! Stock clients of a pool that has a protocol, and places whole connections.

use super::*;

const KEY: &str = "shop";

fn fixed(config: Config) -> Config {
    without_probes(config)
        .listener("key = 'fixed'")
        .listener(format!("fixed_key = '{KEY}'"))
}

fn redis() -> Fleet {
    Fleet::start("redis", Cache::redis, fixed)
}

fn memcached() -> Fleet {
    Fleet::start("memcached", Cache::memcached, fixed)
}

/// The client's checks pass, at the key's home alone. Returns what that cache has counted.
#[track_caller]
fn expect_to_use_the_home(fleet: &Fleet, client: &mut Command) -> Counters {
    expect_to_pass(client, &fleet.proxy);
    let mut used: Vec<_> = (NAMES.into_iter().zip(Counters::of_each(fleet)))
        .filter(|(_, counters)| counters.hits > 0)
        .collect();
    assert_eq!(used.len(), 1, "{used:?}");
    let (name, counters) = used.remove(0);
    assert_eq!(name, Homes::equal(&NAMES).of(KEY));
    counters
}

/// Each program makes over 100 connections. Nothing that its library sends on connecting may keep them
/// from sharing, though `WATCH` and blocking commands borrow a few more.
#[track_caller]
fn expect_to_share_links(fleet: &Fleet, mut client: Command) {
    let counters = expect_to_use_the_home(fleet, &mut client);
    assert!(counters.connections < 25, "{counters:?}");
}

#[test]
fn redis_py_shares_links() {
    expect_to_share_links(&redis(), pytest("redis_py.py"));
}

#[test]
fn ioredis_shares_links() {
    expect_to_share_links(&redis(), node("ioredis.mjs"));
}

#[test]
fn node_redis_shares_links() {
    expect_to_share_links(&redis(), node("node_redis.mjs"));
}

#[test]
fn the_redis_crate_shares_links() {
    expect_to_share_links(&redis(), redis_crate());
}

#[test]
fn pymemcache_shares_links() {
    let client = pytest("pymemcache_client.py");
    expect_to_share_links(&memcached(), client);
}

#[test]
fn pylibmc_may_speak_text_or_binary() {
    let mut client = pytest("pylibmc_client.py");
    expect_to_use_the_home(&memcached(), &mut client);
}

#[test]
fn what_cannot_share_a_link_works_with_the_clients_user_database_and_name() {
    let options = "--user shop on >secret ~* &* +@all";
    let options: Vec<_> = options.split(' ').collect();
    let fleet = Fleet::start("redis", || Cache::redis_with(&options), fixed);
    expect_to_use_the_home(&fleet, &mut pytest("redis_py_unshared.py"));
}

#[test]
fn a_client_of_the_header_can_subscribe() {
    let fleet = Fleet::start("redis", Cache::redis, |config| {
        config.listener("key = 'header'")
    });
    let mut subscriber = fleet.proxy.connect(KEY);
    subscriber.send("SET a b\r\nSUBSCRIBE news\r\n");
    subscriber.expect_bytes("+OK\r\n*3\r\n$9\r\nsubscribe\r\n$4\r\nnews\r\n:1\r\n");
    let mut publisher = RedisClient(fleet.proxy.connect(KEY));
    assert_eq!(publisher.call("PUBLISH news hello").unwrap(), "1");
    subscriber.expect_bytes("*3\r\n$7\r\nmessage\r\n$4\r\nnews\r\n$5\r\nhello\r\n");
}
