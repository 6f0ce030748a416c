//! What the process has learned: health, slow start, counts, and where pinned keys are.

use super::*;
use crate::routed::Fleet;

#[test]
fn a_frozen_backend_stays_down_and_is_still_known_to_be_frozen() {
    let [a, b] = [(); 2].map(|()| Cache::memcached());
    let config = (Config::bounded().health("interval = '20ms'")).health("timeout = '100ms'");
    let proxy = Proxy::start(config.backend("a", a.address).backend("b", b.address));
    let key = Homes::equal(&["a", "b"]).key_for(&["a"]);
    let failed_probes = || {
        proxy.metric(
            "hrw_backend_errors_total",
            &[("backend", "a"), ("kind", "probe")],
        )
    };
    eventually("a probe has seen it run", || {
        let mut stats = connect(a.address);
        stats.send("stats\r\nquit\r\n");
        let stats = String::from_utf8(stats.rest().0).unwrap();
        let total = stats
            .split_whitespace()
            .skip_while(|&word| word != "total_connections")
            .nth(1);
        total.unwrap().parse::<u32>().unwrap() > 20
    });
    a.freeze();
    proxy.wait_for_health("a", false);
    proxy.upgrade();
    assert_eq!(proxy.metric("hrw_backend_up", &[("backend", "a")]), 0.0);
    MemcachedClient(proxy.connect(&key)).set("key", "value");
    eventually("its probes go on failing", || failed_probes() >= 4.0);
    assert_eq!(proxy.metric("hrw_backend_up", &[("backend", "a")]), 0.0);
    a.thaw();
    proxy.wait_for_health("a", true);
}

#[test]
fn counts_and_a_slow_start_carry_over() {
    let fleet = NamedFleet::start(&[("a", 1.0), ("b", 1.0), ("c", 1.0)]);
    let config = fleet.add_to(
        Config::bounded()
            .pool("slow_start = '1h'")
            .pool("min_share = 0"),
    );
    let proxy = Proxy::start(config.clone().without("c"));
    let held: Vec<_> = (0..60)
        .map(|number| proxy.greeted((number % 7).to_string()))
        .collect();
    proxy.reload(config);
    let counts = || {
        let metrics = proxy.metrics();
        [
            "backend_active_connections",
            "backend_away_connections",
            "backend_cap",
            "pool_active_keys",
        ]
        .map(|name| metrics.values(&format!("hrw_{name}"), &[]))
    };
    let mut held: Vec<_> = held.into_iter().map(|(client, _)| client).collect();
    held.iter_mut().for_each(Wire::expect_echo);
    let before = counts();
    assert!(before[1].iter().sum::<f64>() > 0.0);
    assert!(proxy.metric("hrw_backend_cap", &[("backend", "c")]) < 5.0);
    proxy.upgrade();
    eventually_eq("the counts", before, counts);
    drop(held);
    proxy.wait_until_idle();
}

#[test]
fn a_change_that_only_the_upgrade_puts_in_force_closes_the_pinned_connections_that_it_moves() {
    let fleet = NamedFleet::start(&[("a", 1.0), ("b", 1.0), ("c", 1.0)]);
    let config = fleet.add_to(Config::pinned());
    let proxy = Proxy::start(config.clone().without("b").without("c"));
    let [mut stays, mut to_b, mut to_c] = [["a", "b"], ["b", "a"], ["c", "a"]]
        .map(|order| proxy.greeted(fleet.homes.key_for(&order)).0);

    // Another port, another name for the pool, and another backend.
    let moved = config.listener(format!("address = '{}'", free_address()));
    let renamed = |config: Config| config.to_string().replace("cache", "renamed");
    proxy.rewrite(renamed(moved.clone().without("c")));
    proxy.upgrade();
    to_b.expect_close();
    to_c.expect_echo();

    proxy.rewrite(renamed(moved));
    proxy.upgrade();
    to_c.expect_close();
    stays.expect_echo();
}

#[test]
fn what_was_written_while_a_home_was_down_is_still_deleted_there() {
    let fleet = Fleet::start("redis", Cache::redis, |config| {
        (config.pool("mode = 'bounded'").health("interval = '20ms'")).health("timeout = '200ms'")
    });
    let key = Homes::equal(&["a", "b", "c", "d"]).key_for(&["a"]);
    let mut client = RedisClient(connect(fleet.proxy.address));
    client.call(&format!("SET {key} old"));
    fleet.caches[0].freeze();
    fleet.proxy.wait_for_health("a", false);
    client.call(&format!("SET {key} new"));
    fleet.proxy.upgrade();
    assert_eq!(client.call(&format!("GET {key}")).unwrap(), "new");
    fleet.caches[0].thaw();
    let mut home = RedisClient(connect(fleet.caches[0].address));
    eventually("the home loses the old value", || {
        assert_ne!(client.call(&format!("GET {key}")).as_deref(), Some("old"));
        home.call(&format!("GET {key}")).is_none()
    });
}
