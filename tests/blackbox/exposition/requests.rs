//! The series that only a pool with a protocol has.

use super::{after_some_traffic, expect_promtool_to_accept};
use crate::rig::*;
use crate::routed::Fleet;

/// Two writes, three hits, one miss and two refusals.
pub fn after_some_requests() -> Fleet {
    let fleet = Fleet::redis();
    let mut client = RedisClient(connect(fleet.proxy.address));
    client.call("MSET secret-1 a secret-2 b");
    for number in [1, 2, 1, 3] {
        client.call(&format!("GET secret-{number}"));
    }
    for command in ["MONITOR", "secret-command"] {
        client.0.send(format!("{command}\r\n"));
        assert!(client.0.line().starts_with('-'));
    }
    (fleet.proxy).wait_for_metric("hrw_pool_refused_commands_total", &[], 2.0);
    fleet
}

#[test]
fn the_figures_match_the_requests() {
    let fleet = after_some_requests();
    let proxy = &fleet.proxy;
    for (name, labels, expected) in [
        (
            "hrw_pool_requested_keys_total",
            &[("operation", "write")][..],
            2.0,
        ),
        (
            "hrw_pool_requested_keys_total",
            &[("operation", "read")],
            4.0,
        ),
        ("hrw_pool_lookups_total", &[("result", "hit")], 3.0),
        ("hrw_pool_lookups_total", &[("result", "miss")], 1.0),
        ("hrw_pool_spared_reads_total", &[], 0.0),
        ("hrw_backend_asked_keys_total", &[], 6.0),
        ("hrw_backend_sent_keys_total", &[], 6.0),
        ("hrw_backend_traffic_share", &[("backend", "a")], 0.25),
    ] {
        proxy.wait_for_metric(name, labels, expected);
    }
    let metrics = proxy.metrics();
    assert!(metrics.get("hrw_backend_answers_total", &[]) >= 5.0);
    assert!(metrics.get("hrw_backend_answer_seconds_total", &[]) > 0.0);
    assert!(!(metrics.text + &proxy.get("/status").body).contains("secret"));
    expect_promtool_to_accept(proxy);
}

#[test]
fn the_relay_has_none_of_them() {
    let scrape = after_some_traffic().metrics().text;
    for word in [
        "requests_total",
        "keys_total",
        "lookups",
        "reads",
        "commands",
    ] {
        assert!(!scrape.contains(word), "{word}");
    }
}

#[test]
fn a_probe_that_waits_in_vain_for_a_close_is_not_a_slow_answer() {
    let never_closes = std::net::TcpListener::bind(free_address()).unwrap();
    let cache = Cache::memcached();
    let config = (Config::bounded().health("interval = '20ms'"))
        .backend("silent", never_closes.local_addr().unwrap())
        .backend("cache", cache.address);
    let proxy = Proxy::start(config);
    // Each connection is made once the probe before it is over.
    let _probes = [(); 3].map(|()| never_closes.accept().unwrap());
    let answers = |name| proxy.metric("hrw_backend_answers_total", &[("backend", name)]);
    eventually("the cache has been timed", || answers("cache") > 0.0);
    assert_eq!(answers("silent"), 0.0);
}
