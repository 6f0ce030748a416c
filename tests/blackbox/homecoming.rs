//! What happens when a backend returns: slow start, and connections that are away from home.

use std::io::Write;
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use crate::rig::*;

fn ramp(proxy: &Proxy, index: usize) -> f64 {
    let status = proxy.status();
    status["pools"][0]["backends"][index]["ramp"]
        .as_f64()
        .unwrap()
}

#[test]
fn only_a_backend_that_gains_weight_on_the_others_starts_slowly() {
    let backend = Mock::named("any");
    let weighted = |a: u32, b: u32| {
        (Config::bounded().pool("slow_start = '1h'"))
            .backend_with("a", backend.address, format!("weight = {a}"))
            .backend_with("b", backend.address, format!("weight = {b}"))
    };
    let proxy = Proxy::start(weighted(1, 2));
    proxy.reload(weighted(100, 200));
    assert_eq!(proxy.metrics().values("hrw_backend_cap", &[]), [20.0; 2]);

    proxy.reload(weighted(200, 1600));
    assert_eq!(ramp(&proxy, 0), 1.0);
    assert!((0.25..0.3).contains(&ramp(&proxy, 1)));
}

#[test]
fn a_tier_that_gains_weight_starts_slowly_and_so_does_a_backend_that_changes_tier() {
    let backend = Mock::named("any");
    let tiered = |east: u32, west: u32, own_weights: u32, tier_of_c: &str| {
        let tiers =
            format!("[{{ name = 'east', weight = {east} }}, {{ name = 'west', weight = {west} }}]");
        (Config::bounded().pool("slow_start = '1h'"))
            .pool(format!("tiers = {tiers}"))
            .backend_with(
                "a",
                backend.address,
                format!("tier = 'east', weight = {own_weights}"),
            )
            .backend_with("b", backend.address, "tier = 'west'")
            .backend_with("c", backend.address, format!("tier = '{tier_of_c}'"))
    };
    let proxy = Proxy::start(tiered(1, 1, 1, "west"));
    let percent = || [0, 1, 2].map(|index| (ramp(&proxy, index) * 100.0) as u32);
    // Neither of these moves a key.
    proxy.reload(tiered(10, 10, 5, "west"));
    assert_eq!(percent(), [100, 100, 100]);
    proxy.reload(tiered(10, 40, 5, "west"));
    assert_eq!(percent(), [100, 25, 25]);
    proxy.reload(tiered(10, 40, 5, "east"));
    assert_eq!(percent(), [100, 25, 5]);
}

#[test]
fn a_backend_that_joins_under_load_starts_slowly_and_takes_no_other_keys() {
    let fleet = NamedFleet::start(&[("a", 1.0), ("b", 1.0), ("c", 1.0)]);
    let config = fleet.add_to(Config::bounded().pool("slow_start = '1h'"));
    let proxy = Proxy::start(config.clone().without("c"));
    let open = |keys: std::ops::Range<usize>| -> Vec<_> {
        keys.map(|key| (key.to_string(), proxy.greeted(key.to_string())))
            .collect()
    };
    let _held = open(0..300);

    // At its full weight, c would put a and b over their caps: 150 each, against 126.
    proxy.reload(&config);
    let newer = open(300..390);
    for (key, (_, backend)) in &newer {
        let order = fleet.homes.order(key);
        let allowed = if order[0] == "c" {
            &order[..2]
        } else {
            &order[..1]
        };
        assert!(
            allowed.contains(&backend.as_str()),
            "{order:?} went to {backend}"
        );
    }
    let at_c = newer
        .iter()
        .filter(|(_, (_, backend))| backend == "c")
        .count();
    assert!((5..=15).contains(&at_c), "{at_c} of 90 went to c");
    assert!(ramp(&proxy, 2) < 0.1);

    proxy.reload(config.pool("slow_start = '100ms'"));
    eventually_eq("the ramp", 1.0, || ramp(&proxy, 2));
}

#[test]
fn a_backend_that_recovers_starts_slowly() {
    let (a, b) = (Mock::named("a"), refusing());
    let config = (Config::bounded().pool("slow_start = '1h'")).health("interval = '10ms'");
    let proxy = Proxy::start(config.backend("a", a.address).backend("b", b));
    proxy.wait_for_health("b", false);
    let _b = Mock::named_at(b, "b");
    proxy.wait_for_health("b", true);
    assert_eq!(ramp(&proxy, 0), 1.0);
    assert!(ramp(&proxy, 1) < 0.1);
}

#[test]
fn rebalancing_closes_only_quiet_answered_connections_whose_home_has_room() {
    let fleet = NamedFleet::start(&[("full", 1.0), ("home", 1.0)]);
    // It greets and then never answers.
    let spare = Mock::start(|mut stream| {
        stream.send("spare\n");
        stream.set_read_timeout(None).unwrap();
        let _ = std::io::copy(&mut stream, &mut std::io::sink());
    });
    let homes = Homes::equal(&["full", "home", "spare"]);
    let config = (fleet.add_to(Config::bounded().pool("slow_start = '0s'")))
        .backend_with("full", fleet.mocks[0].address, "max_connections = 1")
        .backend("spare", spare.address);
    let proxy = Proxy::start(config.clone().without("home"));
    let (key, full_key) = (
        homes.key_for(&["home", "spare"]),
        homes.key_for(&["full", "spare"]),
    );
    let [mut at_home, mut home_is_full] = [(); 2].map(|()| proxy.greeted(&full_key).0);
    let [mut asking, mut quiet @ ..] = [(); 5].map(|()| proxy.greeted(&key).0);
    asking.send("request");
    proxy.wait_for_metric(
        "hrw_backend_bytes_total",
        &[("direction", "to_backend")],
        7.0,
    );

    proxy.reload(&config);
    let away = |count| proxy.wait_for_metric("hrw_backend_away_connections", &[], count);
    away(6.0);
    let config = config
        .pool("rebalance = true")
        .pool("rebalance_quiet = '20ms'");
    proxy.reload(config.pool("rebalance_per_second = 20"));
    quiet.iter_mut().for_each(Wire::expect_close);
    away(2.0);
    assert_eq!(proxy.backend_of(&key), "home");
    at_home.expect_echo();
    proxy.wait_for_metric(
        "hrw_pool_closed_connections_total",
        &[("reason", "rebalanced")],
        4.0,
    );

    drop(at_home);
    home_is_full.expect_close();
    away(1.0);
}

#[test]
fn rebalancing_keeps_to_its_pace() {
    let fleet = NamedFleet::start(&[("a", 1.0), ("b", 1.0)]);
    let config = (fleet.add_to(Config::bounded().pool("slow_start = '0s'")))
        .pool("rebalance = true")
        .pool("rebalance_quiet = '10ms'")
        .pool("rebalance_per_second = 20");
    let proxy = Proxy::start(config.clone().without("a"));
    let key = fleet.homes.key_for(&["a"]);
    let mut held = [(); 11].map(|()| proxy.greeted(&key).0);
    // A busy machine can only make this longer.
    let began = std::time::Instant::now();
    proxy.reload(config);
    held.iter_mut().for_each(Wire::expect_close);
    assert!(began.elapsed().as_millis() >= 500);
}

fn version(stream: &mut TcpStream) -> std::io::Result<()> {
    stream.write_all(b"version\r\n")?;
    stream.try_line().map(drop)
}

#[test]
fn killing_a_memcached_fails_only_its_connections_and_its_keys_come_back() {
    let names = ["a", "b", "c"];
    let (mut caches, homes) = (names.map(|_| Cache::memcached()), Homes::equal(&names));
    let config = (Config::bounded().pool("slow_start = '100ms'"))
        .health("probe = 'memcached'")
        .health("interval = '20ms'");
    let config = (names.iter().zip(&caches)).fold(config, |config, (name, cache)| {
        config.backend(name, cache.address)
    });
    let proxy = &Proxy::start(config);
    let keys = names.map(|name| homes.key_for(&[name]));
    let mut held = keys.each_ref().map(|key| proxy.connect(key));
    held.iter_mut().for_each(|client| version(client).unwrap());

    let (failures, is_dying) = (&AtomicUsize::new(0), &AtomicBool::new(false));
    let client = |index: usize| {
        let key = &keys[index];
        move || {
            if version(&mut proxy.connect(key)).is_err() {
                assert!(index == 0 && is_dying.load(SeqCst), "{key} failed");
                failures.fetch_add(1, SeqCst);
            }
        }
    };
    under_load((0..3).map(client), |load| {
        is_dying.store(true, SeqCst);
        caches[0].kill();
        load.run_for(1);
        is_dying.store(false, SeqCst);
        proxy.wait_for_health("a", false);
        load.run_for(20);
        caches[0].restart();
        proxy.wait_for_health("a", true);
        eventually_eq("the ramp", 1.0, || ramp(proxy, 0));
    });
    // One was open to it, and one more can have been in its queue as it died.
    assert!(failures.load(SeqCst) <= 2);
    assert_eq!(
        held.each_mut().map(|client| version(client).is_ok()),
        [false, true, true]
    );
    for (key, cache) in keys.iter().zip(&caches) {
        MemcachedClient(proxy.connect(key)).set(key, "value");
        assert!(MemcachedClient(connect(cache.address)).get(key).is_some());
    }
}
