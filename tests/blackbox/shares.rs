//! Which keys the running proxy sends where.

use crate::rig::*;

const KEYS: usize = 1200;

/// The backend that each key reaches, which must be the home that the library computes.
#[track_caller]
fn placement(proxy: &Proxy, homes: &Homes, keys: usize) -> Vec<String> {
    let keys: Vec<_> = (0..keys).map(|number| format!("user:{number}")).collect();
    let mut reached = Vec::new();
    // In batches, since a busy machine makes every round trip slow.
    for batch in keys.chunks(100) {
        let clients: Vec<_> = batch.iter().map(|key| proxy.connect(key)).collect();
        for (key, mut client) in batch.iter().zip(clients) {
            let name = client.line();
            assert_eq!(name, homes.of(key), "{key}");
            reached.push(name);
        }
    }
    reached
}

/// The keys are fixed, so this margin of about two standard deviations cannot fail by chance.
#[track_caller]
fn assert_percent(count: usize, expected: f64) {
    let percent = 100.0 * count as f64 / KEYS as f64;
    assert!(
        (percent - expected).abs() < 3.0,
        "{percent:.1}% is not {expected}%"
    );
}

#[track_caller]
fn assert_shares(reached: &[String], percents: &[(&str, f64)]) {
    for &(name, percent) in percents {
        assert_percent(
            reached.iter().filter(|&other| other == name).count(),
            percent,
        );
    }
}

/// No backend is ever full, so only the ranking decides.
fn uncrowded() -> Config {
    Config::bounded()
        .pool("min_share = 10000")
        .pool("slow_start = '0s'")
}

#[test]
fn keys_follow_the_weights_and_a_newcomer_takes_only_its_own() {
    let weights = [("a", 1.0), ("b", 1.0), ("c", 2.0), ("d", 2.0)];
    let fleet = NamedFleet::start(&weights);
    let four = fleet.add_to(uncrowded());
    let proxy = Proxy::start(four.clone().without("d"));
    let before = placement(&proxy, &Homes::new(&weights[..3]), KEYS);
    assert_shares(&before, &[("a", 25.0), ("b", 25.0), ("c", 50.0)]);

    proxy.reload(four);
    let after = placement(&proxy, &fleet.homes, KEYS);
    assert_shares(
        &after,
        &[("a", 16.7), ("b", 16.7), ("c", 33.3), ("d", 33.3)],
    );
    let moved: Vec<_> = before
        .iter()
        .zip(&after)
        .filter(|(old, new)| old != new)
        .collect();
    assert_percent(moved.len(), 33.3);
    assert!(moved.iter().all(|&(_, new)| new == "d"));
}

#[test]
fn a_fractional_weight_is_not_rounded() {
    let fleet = NamedFleet::start(&[("a", 1.0), ("b", 1.0), ("c", 3.1)]);
    let proxy = Proxy::start(fleet.add_to(uncrowded()));
    let reached = placement(&proxy, &fleet.homes, KEYS);
    assert_shares(&reached, &[("a", 19.6), ("b", 19.6), ("c", 60.8)]);

    let rounded = Homes::new(&[("a", 1.0), ("b", 1.0), ("c", 3.0)]);
    let differs = |(number, name): (usize, &String)| rounded.of(format!("user:{number}")) != name;
    assert!(
        reached.iter().enumerate().any(differs),
        "these keys cannot tell 3.1 from 3"
    );
}

#[test]
fn processes_agree_whatever_the_list_order_the_addresses_and_restarts() {
    let mut weights = [("a", 1.0), ("b", 1.0), ("c", 2.0), ("d", 0.5)];
    let fleet = NamedFleet::start(&weights);
    weights.reverse();
    let reversed = NamedFleet::start(&weights);
    let other_config = reversed.add_to(uncrowded().process("workers = 3"));
    let observe = |proxy: &Proxy| {
        let fingerprint = proxy.metric("hrw_pool_membership_fingerprint", &[]);
        (placement(proxy, &fleet.homes, 100), fingerprint)
    };

    let (one, other) = (
        Proxy::start(fleet.add_to(uncrowded())),
        Proxy::start(&other_config),
    );
    let expected = observe(&one);
    assert_eq!(observe(&other), expected);
    other.kill();
    let restarted = Launch::config(&other_config)
        .listen(other.address)
        .admin(other.admin)
        .start();
    assert_eq!(observe(&restarted), expected);
}

#[test]
fn a_backend_without_a_name_is_ranked_by_its_address_as_written() {
    let addresses = [(); 3].map(|()| free_address());
    let names = addresses.map(|address| address.to_string());
    let _mocks = addresses.map(|address| Mock::named_at(address, &address.to_string()));
    let entries = names
        .each_ref()
        .map(|name| format!("{{ address = '{name}' }}"));
    let proxy = Proxy::start(uncrowded().pool(format!("backends = [{}]", entries.join(", "))));
    placement(
        &proxy,
        &Homes::equal(&names.each_ref().map(String::as_str)),
        50,
    );
}
