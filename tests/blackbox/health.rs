//! Finding out that a backend is down, and that it is back.

mod frozen;
mod full;
mod pace;
mod password;

use tempfile::TempDir;

use crate::rig::*;

fn probing(probe: &str) -> Config {
    (Config::bounded().health("interval = '10ms'")).health(format!("probe = '{probe}'"))
}

/// With the product's own interval, in place of the rig's.
fn default_probes() -> Config {
    Config::bounded().health("interval = '1s'")
}

fn wait_for_probes(backend: &Mock, more: usize) {
    let before = backend.accepted();
    eventually("more probes", || backend.accepted() >= before + more);
}

fn connections_so_far(redis: &mut RedisClient) -> u32 {
    let stats = redis.call("INFO stats").unwrap();
    let count = (stats.lines()).find_map(|line| line.strip_prefix("total_connections_received:"));
    count.unwrap().parse().unwrap()
}

#[test]
fn only_so_many_probes_in_a_row_change_a_backend() {
    let backend = Manual::start();
    let config = probing("memcached").health("timeout = '1h'");
    let proxy = Proxy::start(config.backend("a", backend.address));
    let mut probe = backend.accept();
    // By default three failures take it down, and two passes bring it back.
    let answers = "-+--+---+-+-++";
    let expected = "11111110000001";
    for (answer, state) in answers.chars().zip(expected.chars()) {
        assert_eq!(probe.line(), "version");
        probe.send(if answer == '+' {
            "VERSION 1\r\n"
        } else {
            "SERVER_ERROR\r\n"
        });
        // The next probe shows that the last has been counted.
        probe = backend.accept();
        assert_eq!(
            proxy.metric("hrw_backend_up", &[]).to_string(),
            state.to_string()
        );
    }
    assert!(
        proxy
            .wait_for_log("backend is down")
            .contains("SERVER_ERROR")
    );
    proxy.wait_for_log("backend is up");
    assert_eq!(
        proxy.metric("hrw_backend_errors_total", &[("kind", "probe")]),
        8.0
    );
}

#[test]
fn failed_connects_eject_a_backend_and_no_client_notices() {
    let (hole, b) = (BlackHole::start(), Mock::named("b"));
    let key = Homes::equal(&["a", "b"]).key_for(&["a"]);
    for (address, kind) in [(refusing(), "connect"), (hole.address, "timeout")] {
        let config = Config::bounded().pool("connect_timeout = '200ms'");
        let proxy = Proxy::start(config.backend("a", address).backend("b", b.address));
        for up in [1.0, 1.0, 0.0, 0.0, 0.0] {
            assert_eq!(proxy.backend_of(&key), "b");
            assert_eq!(proxy.metric("hrw_backend_up", &[("backend", "a")]), up);
        }
        let metrics = proxy.metrics();
        assert_eq!(
            metrics.get("hrw_backend_errors_total", &[("kind", kind)]),
            3.0
        );
        assert_eq!(
            metrics.get("hrw_backend_connections_total", &[("placed", "failover")]),
            5.0
        );
    }
}

#[test]
fn a_failed_backend_gives_up_only_its_keys_and_gets_them_back() {
    let mut fleet = NamedFleet::start(&[("a", 1.0), ("b", 2.0), ("c", 1.0)]);
    let proxy = Proxy::start(fleet.add_to(probing("tcp").pool("slow_start = '0s'")));
    let address = fleet.mocks.remove(1).address;
    proxy.wait_for_health("b", false);
    proxy.expect_homes(&Homes::equal(&["a", "c"]));
    let _b = Mock::named_at(address, "b");
    proxy.wait_for_health("b", true);
    proxy.expect_homes(&fleet.homes);
}

#[test]
fn with_every_backend_down_clients_fail_at_once_until_any_accepts() {
    let (a, b) = (refusing(), refusing());
    let config = Config::bounded().health("eject_after = 1");
    let proxy = Proxy::start(config.backend("a", a).backend("b", b));
    let key = Homes::equal(&["a", "b"]).key_for(&["a"]);
    proxy.connect(&key).expect_reset();
    proxy.wait_for_metric(
        "hrw_rejected_connections_total",
        &[("reason", "no_backend")],
        1.0,
    );
    assert_eq!(proxy.get("/readyz").status, 200);

    let _b = Mock::named_at(b, "b");
    assert_eq!(proxy.backend_of(&key), "b");
    let _a = Mock::named_at(a, "a");
    assert_eq!(proxy.backend_of(&key), "a");
    // Only probes bring a backend back, and none has run.
    assert_eq!(proxy.metric("hrw_backend_up", &[]), 0.0);
}

#[test]
fn a_small_backend_takes_everyone_when_the_largest_refuses_unnoticed() {
    let small = Mock::named("small");
    let config = (Config::bounded().health("eject_after = 1000"))
        .pool("min_share = 0")
        .backend_with("large", refusing(), "weight = 100")
        .backend("small", small.address);
    let proxy = Proxy::start(config);
    let mut clients: Vec<_> = (0..100).map(|key| proxy.connect(key.to_string())).collect();
    clients
        .iter_mut()
        .for_each(|client| assert_eq!(client.line(), "small"));
    assert_eq!(proxy.metric("hrw_backend_up", &[]), 2.0);
}

#[test]
fn a_protocol_probe_finds_a_frozen_server() {
    for (probe, cache) in [("memcached", Cache::memcached()), ("redis", Cache::redis())] {
        let config = probing(probe).health("timeout = '100ms'");
        let proxy = Proxy::start(config.backend("a", cache.address));
        cache.freeze();
        proxy.wait_for_health("a", false);
        assert!(proxy.wait_for_log("backend is down").contains("no answer"));
        cache.thaw();
        proxy.wait_for_health("a", true);
    }
}

#[test]
fn a_server_that_wants_a_password_is_alive() {
    let directory = TempDir::new().unwrap();
    let users = directory.path().join("users");
    std::fs::write(&users, "user:secret\n").unwrap();
    let memcached = Cache::memcached_with(&["-Y", users.to_str().unwrap()]);
    let redis = Cache::redis_with(&["--requirepass", "secret"]);
    for (probe, mut cache) in [("memcached", memcached), ("redis", redis)] {
        cache.kill();
        let proxy = Proxy::start(probing(probe).backend("a", cache.address));
        proxy.wait_for_health("a", false);
        cache.restart();
        proxy.wait_for_health("a", true);
    }
}

/// A Redis that loads its data until `key-load-delay` is set to 0.
fn loading_redis(directory: &TempDir, options: &[&str], password: Option<&str>) -> Cache {
    let slow = [
        "--dir",
        directory.path().to_str().unwrap(),
        "--rdbcompression",
        "no",
        // 20 ms for each key, and it answers clients after each.
        "--key-load-delay",
        "20000",
        "--loading-process-events-interval-bytes",
        "1024",
    ];
    let mut redis = Cache::redis_with(&[&slow, options].concat());
    let mut client = RedisClient(connect(redis.address));
    if let Some(password) = password {
        client.call(&format!("AUTH {password}"));
    }
    let value = "x".repeat(1024);
    let pairs: String = (0..2000).map(|key| format!(" {key} {value}")).collect();
    client.call(&format!("MSET{pairs}"));
    client.call("SAVE");
    redis.restart();
    redis
}

#[test]
fn a_redis_that_is_still_loading_is_down() {
    let directory = TempDir::new().unwrap();
    let redis = loading_redis(&directory, &[], None);
    let proxy = Proxy::start(probing("redis").backend("a", redis.address));
    assert!(proxy.wait_for_log("backend is down").contains("LOADING"));
    RedisClient(connect(redis.address)).call("CONFIG SET key-load-delay 0");
    proxy.wait_for_health("a", true);
}
