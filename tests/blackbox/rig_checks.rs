//! The rig's stand-ins behave as other tests assume.

use std::io::ErrorKind;
use std::net::TcpStream;
use std::time::Duration;

use crate::rig::*;

#[test]
fn a_black_hole_neither_accepts_nor_refuses() {
    let hole = BlackHole::start();
    let outcome = TcpStream::connect_timeout(&hole.address, Duration::from_millis(100));
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::TimedOut);
}

#[test]
fn a_dropped_mock_refuses_and_can_return() {
    let address = Mock::named("first").address;
    assert_eq!(
        try_connect(address).unwrap_err().kind(),
        ErrorKind::ConnectionRefused
    );
    let _mock = Mock::named_at(address, "second");
    assert_eq!(connect(address).line(), "second");
}

#[test]
fn a_restarted_cache_is_empty() {
    let (mut memcached, mut redis) = (Cache::memcached(), Cache::redis());
    MemcachedClient(connect(memcached.address)).set("key", "value");
    RedisClient(connect(redis.address)).call("SET key value");
    memcached.freeze();
    memcached.restart();
    redis.restart();
    assert_eq!(MemcachedClient(connect(memcached.address)).get("key"), None);
    assert_eq!(RedisClient(connect(redis.address)).call("GET key"), None);
}
