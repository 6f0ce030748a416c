//! Which caches the keys of requests are stored on.

use std::collections::BTreeSet;

use super::*;

/// Keys without a hash tag, with one, and with braces that are not one.
fn keys() -> Vec<String> {
    let forms = [
        "plain:#",
        "{user:#}:cart",
        "a{#}b{c}",
        "{}{#}",
        "}#{",
        "{{#}}",
    ];
    (0..20)
        .flat_map(|number| forms.map(|form| form.replace('#', &number.to_string())))
        .collect()
}

/// `holds` asks a cache directly.
fn expect_keys_only_where_route_says(fleet: &Fleet, holds: impl Fn(&Cache, &str) -> bool) {
    let config = fleet.proxy.config_path();
    let routes = output(
        binary()
            .args(["route", "--config"])
            .arg(config)
            .args(keys()),
    );
    let routes: Vec<_> = (routes.lines().map(|line| line.split_once('\t').unwrap())).collect();
    assert_eq!(routes.len(), keys().len());
    for &(key, home) in &routes {
        let holders: Vec<_> = (NAMES.into_iter().zip(&fleet.caches))
            .filter_map(|(name, cache)| holds(cache, key).then_some(name))
            .collect();
        assert_eq!(holders, [home], "{key}");
    }
    let used: BTreeSet<_> = routes.iter().map(|route| route.1).collect();
    assert_eq!(used.len(), NAMES.len());

    // A tagged key has the home that its tag has as a connection's key.
    let homes = Homes::equal(&NAMES);
    for number in 0..20 {
        let key = format!("{{user:{number}}}:cart");
        assert!(routes.contains(&(&key, homes.of(format!("user:{number}")))));
    }
}

#[test]
fn redis_keys_are_on_the_cache_that_route_names() {
    let fleet = Fleet::redis();
    let pairs = keys().join(" value ");
    RedisClient(connect(fleet.proxy.address)).call(&format!("MSET {pairs} value"));
    expect_keys_only_where_route_says(&fleet, |cache, key| {
        let mut client = RedisClient(connect(cache.address));
        client.call(&format!("GET {key}")).is_some()
    });
}

#[test]
fn memcached_keys_are_on_the_cache_that_route_names() {
    let fleet = Fleet::memcached();
    let mut client = MemcachedClient(connect(fleet.proxy.address));
    keys().iter().for_each(|key| client.set(key, "value"));
    expect_keys_only_where_route_says(&fleet, |cache, key| {
        MemcachedClient(connect(cache.address)).get(key).is_some()
    });
}

#[test]
fn a_tenant_larger_than_one_cache_uses_the_whole_fleet() {
    // 24 MB, in four caches of 16 MiB.
    const VALUES: u64 = 480;
    let value = |number| seeded_bytes(number, 50_000);
    let small_cache = || Cache::memcached_with(&["-m", "16"]);
    let fleet = Fleet::start("memcached", small_cache, |config| config);
    let mut client = MemcachedClient(connect(fleet.proxy.address));
    let mut values_kept = |tenant: &str| {
        let key = |number| format!("{tenant}:{number}");
        (0..VALUES).for_each(|number| client.set(&key(number), value(number)));
        let kept = (0..VALUES).filter(|&number| client.get(&key(number)) == Some(value(number)));
        kept.count() as u64
    };
    assert_eq!(values_kept("tenant"), VALUES);
    // With a hash tag they all have one home, which cannot hold them.
    assert!(values_kept("{tenant}") < VALUES * 3 / 4);
}
