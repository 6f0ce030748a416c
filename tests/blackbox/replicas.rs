//! Several proxies before one fleet, with nothing shared between them.

use crate::rig::*;

const WEIGHTS: [(&str, f64); 4] = [("a", 1.0), ("b", 2.0), ("c", 1.0), ("d", 4.0)];

fn fingerprint(proxy: &Proxy) -> f64 {
    proxy.metric("hrw_pool_membership_fingerprint", &[])
}

/// Each lists the backends in another order.
fn three_replicas(fleet: &NamedFleet) -> [Proxy; 3] {
    [0, 1, 2].map(|last| {
        let (name, weight) = WEIGHTS[last];
        let fields = format!("weight = {weight}");
        Proxy::start(fleet.add_to(Config::bounded()).backend_with(
            name,
            fleet.mocks[last].address,
            fields,
        ))
    })
}

#[test]
fn three_replicas_agree_on_every_home() {
    let fleet = NamedFleet::start(&WEIGHTS);
    let replicas = three_replicas(&fleet);
    for replica in &replicas {
        replica.expect_homes(&fleet.homes);
        assert_eq!(fingerprint(replica), fingerprint(&replicas[0]));
    }
}

#[test]
fn the_fleet_wide_bound_is_the_sum_of_the_replicas() {
    let fleet = NamedFleet::start(&WEIGHTS);
    let replicas = three_replicas(&fleet);
    // Uneven, and half of it one key.
    let clients = [400, 150, 10];
    let key = |number: usize| if number.is_multiple_of(2) { 0 } else { number }.to_string();
    let held: Vec<_> = (replicas.iter().zip(clients))
        .flat_map(|(replica, count)| (0..count).map(|number| replica.greeted(key(number))))
        .collect();
    for (name, weight) in WEIGHTS {
        let cap = |count: usize| (1.25 * (count as f64 * weight / 8.0).max(16.0)).ceil() as usize;
        let load = held.iter().filter(|(_, backend)| backend == name).count();
        assert!(load <= clients.map(cap).iter().sum(), "{name} has {load}");
    }
}

#[test]
fn the_fingerprint_changes_with_homes_and_with_nothing_else() {
    let base = Config::bounded()
        .backend("a", refusing())
        .backend("b", refusing());
    let proxy = Proxy::start(&base);
    let original = fingerprint(&proxy);
    assert_eq!(
        proxy.status()["pools"][0]["membership"],
        format!("{:012x}", original as u64)
    );
    let with = |name, fields| base.clone().backend_with(name, refusing(), fields);
    for (config, is_same) in [
        (with("a", "drain = true").pool("epsilon = 1"), true),
        (with("a", "weight = 1.001"), false),
        (with("c", ""), false),
        (with("c", "").without("b"), false),
        (with("a", "max_connections = 5"), true),
    ] {
        proxy.reload(&config);
        assert_eq!(fingerprint(&proxy) == original, is_same, "{config}");
    }
}

#[test]
fn the_address_fingerprint_is_of_where_each_name_leads() {
    let (a, b) = (refusing(), free_address());
    let dns = Dns::start(&[format!("host-record=b.test,{}", b.ip())]);
    let base = || dns.add_to(Config::pinned());
    let proxy = Proxy::start(base().backend("a", a).backend("b", b));
    let addresses = || proxy.metric("hrw_pool_address_fingerprint", &[]);
    let (original, homes) = (addresses(), fingerprint(&proxy));
    for (config, is_same) in [
        (base().backend("b", b).backend("a", a), true),
        (
            base()
                .backend("a", a)
                .backend("b", format!("b.test:{}", b.port())),
            true,
        ),
        (base().backend("a", b).backend("b", a), false),
        (base().backend("a", a).backend("b", free_address()), false),
    ] {
        proxy.reload(&config);
        assert_eq!(addresses() == original, is_same, "{config}");
        assert_eq!(fingerprint(&proxy), homes);
    }
}
