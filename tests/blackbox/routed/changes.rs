//! Routed clients while backends fail, drain and return.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::{Fleet, NAMES};
use crate::rig::{
    Cache, CacheClient, Config, Homes, MemcachedClient, RedisClient, Signal, Wire, connect,
    eventually,
};

fn bounded(protocol: &str, adjust: impl FnOnce(Config) -> Config) -> Fleet {
    let cache = if protocol == "redis" {
        Cache::redis
    } else {
        Cache::memcached
    };
    Fleet::start(protocol, cache, |config| {
        adjust(config.pool("mode = 'bounded'"))
    })
}

fn keys_of_a(count: usize) -> Vec<String> {
    let homes = Homes::equal(&NAMES);
    let keys = (0..).map(|number| format!("key:{number}"));
    keys.filter(|key| homes.order(key)[..2] == ["a", "b"])
        .take(count)
        .collect()
}

impl Fleet {
    fn drain_a(&self, drain: bool) {
        let fields = format!("drain = {drain}");
        self.proxy.reload(
            self.config
                .clone()
                .backend_with("a", self.caches[0].address, fields),
        );
    }

    fn wait_for_returns(&self, count: usize) {
        eventually("the backend is back", || {
            self.proxy.log().matches("serves its keys again").count() == count
        });
    }
}

#[test]
fn a_frozen_home_comes_back_without_the_values_that_were_replaced_meanwhile() {
    std::thread::scope(|scope| {
        for protocol in ["redis", "memcached"] {
            scope.spawn(move || {
                let fleet = bounded(protocol, |config| config);
                let [replaced, deleted, untouched] = &keys_of_a(3)[..] else {
                    unreachable!()
                };
                let mut client = CacheClient::to(protocol, fleet.proxy.address);
                [replaced, deleted, untouched]
                    .iter()
                    .for_each(|key| client.set(key, "old"));

                fleet.caches[0].freeze();
                fleet.proxy.wait_for_health("a", false);
                client.set(replaced, "new");
                client.delete(deleted);
                assert_eq!(client.get(replaced).as_deref(), Some("new"));
                let mut stand_in = CacheClient::to(protocol, fleet.caches[1].address);
                assert_eq!(stand_in.get(replaced).as_deref(), Some("new"));

                fleet.caches[0].thaw();
                eventually("the home serves again", || {
                    assert_ne!(client.get(replaced).as_deref(), Some("old"));
                    assert_eq!(client.get(deleted), None);
                    client.get(untouched).is_some()
                });
                assert_eq!((client.get(replaced), client.get(deleted)), (None, None));
                eventually("the stand-in has lost its copy", || {
                    stand_in.get(replaced).is_none()
                });
                assert_eq!(
                    fleet.proxy.metric("hrw_pool_failed_requests_total", &[]),
                    0.0
                );
            });
        }
    });
}

#[test]
fn no_read_is_stale_while_a_home_drains_and_returns_under_writes() {
    for protocol in ["redis", "memcached"] {
        let (fleet, is_done) = (bounded(protocol, |config| config), AtomicBool::new(false));
        let (address, keys) = (fleet.proxy.address, keys_of_a(40));
        std::thread::scope(|scope| {
            for keys in keys.chunks(10) {
                scope.spawn(|| {
                    // They are on different workers.
                    let [mut writer, mut reader] =
                        [(); 2].map(|()| CacheClient::to(protocol, address));
                    let mut latest = vec![None; keys.len()];
                    for version in (0..1_000_000).take_while(|_| !is_done.load(SeqCst)) {
                        let index = version % keys.len();
                        let read = reader.get(&keys[index]);
                        assert!(
                            read.is_none() || read == latest[index],
                            "{read:?} after {:?}",
                            latest[index]
                        );
                        writer.set(&keys[index], latest[index].insert(version.to_string()));
                    }
                });
            }
            let wait_for_writes = |backend| {
                let requests = || {
                    fleet
                        .proxy
                        .metric("hrw_backend_requests_total", &[("backend", backend)])
                };
                let before = requests();
                eventually("it is written to", || requests() > before + 200.0);
            };
            for round in 1..=3 {
                wait_for_writes("a");
                fleet.drain_a(true);
                wait_for_writes("b");
                fleet.drain_a(false);
                fleet.wait_for_returns(round);
            }
            is_done.store(true, SeqCst);
        });
    }
}

#[test]
fn keys_are_deleted_as_the_user_and_in_the_database_that_wrote_them() {
    let cache = || Cache::redis_with(&["--requirepass", "sesame"]);
    let fleet = Fleet::start("redis", cache, |config| config.pool("mode = 'bounded'"));
    let key = &keys_of_a(1)[0];
    let [mut three, mut zero] = [3, 0].map(|database| {
        let mut client = RedisClient(connect(fleet.proxy.address));
        for command in [
            "AUTH sesame".into(),
            format!("SELECT {database}"),
            format!("SET {key} old"),
        ] {
            client.call(&command);
        }
        client
    });
    fleet.drain_a(true);
    three.0.send(format!("MULTI\r\nSET {key} new\r\nEXEC\r\n"));
    three.0.expect_bytes("+OK\r\n+QUEUED\r\n*1\r\n+OK\r\n");
    fleet.drain_a(false);
    fleet.wait_for_returns(1);
    assert_eq!(three.call(&format!("GET {key}")), None);
    assert_eq!(zero.call(&format!("GET {key}")).as_deref(), Some("old"));
    assert!(!fleet.proxy.log().contains("sesame"));
}

#[test]
fn once_too_much_is_remembered_only_writes_of_new_keys_are_refused() {
    let fleet = bounded("redis", |config| config.pool("request_timeout = '1m'"));
    let tag = &keys_of_a(1)[0];
    let key = |number: usize| format!("{{{tag}}}{number}{}", "x".repeat(900_000));
    fleet.drain_a(true);
    let mut client = RedisClient(connect(fleet.proxy.address));
    let mut delete = |key: &str| {
        client
            .0
            .send(format!("*2\r\n$3\r\nDEL\r\n${}\r\n{key}\r\n", key.len()));
        client.0.line()
    };
    let remembered = (0..100)
        .take_while(|&number| delete(&key(number)) == ":0")
        .count();
    assert_eq!(
        remembered, 75,
        "128 MiB, with each key counted for its home and its stand-in"
    );
    assert!(delete(&key(99)).contains("nothing was sent"));
    assert_eq!(delete(&key(0)), ":0");
    assert_eq!(delete(&Homes::equal(&NAMES).key_for(&["b"])), ":0");
    fleet.drain_a(false);
    fleet.wait_for_returns(1);
    assert_eq!(delete(&key(99)), ":0");
}

#[test]
fn a_connection_leaves_a_draining_backend_and_goes_home_again_without_a_reset() {
    let fleet = bounded("redis", |config| config.listener("key = 'header'"));
    let mut client = RedisClient(fleet.proxy.connect(&keys_of_a(1)[0]));
    for (cache, name) in fleet.caches.iter().zip(NAMES) {
        let mut direct = RedisClient(connect(cache.address));
        direct.call("SELECT 2");
        direct.call(&format!("SET name {name}"));
    }
    client.call("SELECT 2");
    assert_eq!(client.call("GET name").as_deref(), Some("a"));
    fleet.drain_a(true);
    assert_eq!(client.call("GET name").as_deref(), Some("b"));
    fleet
        .proxy
        .wait_for_metric("hrw_backend_away_connections", &[], 1.0);
    fleet.drain_a(false);
    // It is idle meanwhile.
    fleet
        .proxy
        .wait_for_metric("hrw_backend_active_connections", &[("backend", "a")], 1.0);
    assert_eq!(client.call("GET name").as_deref(), Some("a"));
    assert_eq!(fleet.proxy.metric("hrw_backend_away_connections", &[]), 0.0);
}

#[test]
fn a_proxy_that_stops_during_a_failover_leaves_no_value_that_could_come_back() {
    for protocol in ["redis", "memcached"] {
        let fleet = bounded(protocol, |config| config);
        let [replaced, untouched] = &keys_of_a(2)[..] else {
            unreachable!()
        };
        let mut client = CacheClient::to(protocol, fleet.proxy.address);
        client.set(replaced, "old");
        client.set(untouched, "old");
        fleet.drain_a(true);
        client.set(replaced, "new");
        fleet.proxy.signal(Signal::TERM);
        fleet.proxy.wait_for_exit();

        let [mut home, mut stand_in] =
            [0, 1].map(|cache| CacheClient::to(protocol, fleet.caches[cache].address));
        assert_eq!((home.get(replaced), stand_in.get(replaced)), (None, None));
        assert_eq!(home.get(untouched).as_deref(), Some("old"));
    }
}

#[test]
fn a_proxy_that_stops_names_the_home_that_it_could_not_clean() {
    let fleet = bounded("redis", |config| config);
    fleet.caches[0].kill();
    fleet.proxy.wait_for_health("a", false);
    CacheClient::to("redis", fleet.proxy.address).set(&keys_of_a(1)[0], "new");
    fleet.proxy.signal(Signal::TERM);
    fleet.proxy.wait_for_exit();
    let log = fleet.proxy.log();
    let line = log.lines().find(|line| line.contains("flush this backend"));
    assert!(line.expect(&log).contains("backend=\"a\" keys=1"), "{log}");
}

#[test]
fn a_value_that_a_failed_noreply_write_was_to_replace_is_not_served_again() {
    std::thread::scope(|scope| {
        for source in ["request", "header"] {
            scope.spawn(move || {
                let fleet = Fleet::start("memcached", Cache::memcached, |config| {
                    config.listener(format!("key = '{source}'"))
                });
                let keys = keys_of_a(5);
                let [set, deleted, refused, added, touched] = &keys[..] else {
                    unreachable!()
                };
                let mut client = MemcachedClient(match source {
                    "header" => fleet.proxy.connect(set),
                    _ => connect(fleet.proxy.address),
                });
                keys.iter().for_each(|key| client.set(key, "old"));

                fleet.caches[0].freeze();
                fleet.proxy.wait_for_health("a", false);
                client.0.send(format!(
                    "set {set} 0 0 3 noreply\r\nnew\r\ndelete {deleted} noreply\r\n\
                     add {added} 0 0 3 noreply\r\nnew\r\ntouch {touched} 0 noreply\r\n\
                     set {refused} 0 0 3\r\nnew\r\n"
                ));
                assert!(client.0.line().starts_with("SERVER_ERROR hrw-proxy"));

                fleet.caches[0].thaw();
                eventually("the home serves again", || {
                    assert_eq!((client.get(set), client.get(deleted)), (None, None));
                    client.get(refused).is_some()
                });
                let is_kept = keys.iter().map(|key| client.get(key).is_some());
                assert!(is_kept.eq([false, false, true, true, true]), "{source}");
            });
        }
    });
}
