//! Many connections at once: the bound holds, and every count returns to 0.

use std::net::TcpStream;

use crate::rig::*;

const WEIGHTS: [(&str, f64); 5] = [("a", 1.0), ("b", 1.0), ("c", 2.0), ("d", 1.0), ("e", 3.0)];
const TOTAL_WEIGHT: f64 = 8.0;
const CROWD: usize = 1000;

/// Opens connections that the proxy finds all at once. A stopped process accepts nothing, so each
/// must fit in the kernel's queue, or its SYN is dropped until the test gives up.
fn stampede(proxy: &Proxy, key: &str, count: usize) -> Vec<TcpStream> {
    proxy.freeze();
    let clients = (0..count).map(|_| proxy.connect(key)).collect();
    proxy.thaw();
    clients
}

/// Sends a crowd with one key, whose home is `a`, and returns each backend's connections over its
/// fair share, as the backends themselves count them.
fn loads_under_a_viral_key(mut config: Config, epsilon: impl Fn(f64) -> f64) -> Vec<f64> {
    let backends = WEIGHTS.map(|_| Manual::start());
    for ((name, weight), backend) in WEIGHTS.iter().zip(&backends) {
        config = config.backend_with(name, backend.address, format!("weight = {weight}"));
    }
    let proxy = Proxy::start(config.process("workers = 4"));
    let clients = stampede(&proxy, &Homes::new(&WEIGHTS).key_for(&["a"]), CROWD);

    let mut held = WEIGHTS.map(|_| Vec::new());
    eventually_eq("every client reaches a backend", CROWD, || {
        for (held, backend) in held.iter_mut().zip(&backends) {
            held.extend(std::iter::from_fn(|| backend.try_accept()));
        }
        held.iter().map(Vec::len).sum()
    });
    proxy.wait_for_metric("hrw_backend_connections_total", &[], CROWD as f64);

    let metrics = proxy.metrics();
    let workers = metrics.values("hrw_worker_connections", &[]);
    assert!(
        workers.iter().filter(|&&count| count > 0.0).count() > 1,
        "{workers:?}"
    );
    assert_eq!(metrics.get("hrw_pool_active_keys", &[]), 1.0);
    let at_home = held[0].len() as f64;
    let placed = |how| metrics.get("hrw_backend_connections_total", &[("placed", how)]);
    assert_eq!(
        (placed("home"), placed("overflow")),
        (at_home, CROWD as f64 - at_home)
    );
    assert_eq!(
        metrics.get("hrw_backend_away_connections", &[]),
        placed("overflow")
    );

    let mut loads = Vec::new();
    for ((name, weight), held) in WEIGHTS.into_iter().zip(&held) {
        let (count, share) = (held.len() as f64, CROWD as f64 * weight / TOTAL_WEIGHT);
        // Nothing has closed, so no cap has been higher than the one that the last client met.
        let cap = ((1.0 + epsilon(share)) * share).ceil();
        assert!(count <= cap, "{name} holds {count}, and its cap is {cap}");
        assert_eq!(
            metrics.get("hrw_backend_active_connections", &[("backend", name)]),
            count
        );
        let shown_cap = metrics.get("hrw_backend_cap", &[("backend", name)]);
        assert!(
            (cap..=cap + 1.0).contains(&shown_cap),
            "{name} shows a cap of {shown_cap}"
        );
        loads.push(count / share);
    }
    drop((clients, held));
    proxy.wait_until_idle();
    loads
}

#[test]
fn a_viral_key_is_spread_by_weight_and_keeps_out_of_the_headroom() {
    let loads = loads_under_a_viral_key(Config::bounded(), |_| 0.25);
    assert!(
        loads.iter().all(|load| (0.95..=1.01).contains(load)),
        "{loads:?}"
    );
}

#[test]
fn under_the_classic_rule_a_viral_key_fills_its_home_to_the_cap_and_no_further() {
    let config = Config::bounded()
        .pool("overflow = 'classic'")
        .pool("epsilon = 0.5");
    let loads = loads_under_a_viral_key(config, |_| 0.5);
    assert!(loads[0] > 1.49, "{loads:?}");
    assert!(
        loads.iter().filter(|&&load| load > 0.3).count() >= 4,
        "{loads:?}"
    );
}

#[test]
fn an_automatic_epsilon_narrows_the_headroom_as_load_grows() {
    let config = Config::bounded()
        .pool("overflow = 'classic'")
        .pool("epsilon = 'auto'");
    let loads = loads_under_a_viral_key(config, |share| 1.0 / share.sqrt());
    assert!(loads[0] > 1.08, "{loads:?}");
}

/// How many of ten connections with one key reach its home.
fn of_ten_at_home(config: Config) -> usize {
    let fleet = NamedFleet::start(&WEIGHTS);
    let proxy = Proxy::start(fleet.add_to(config));
    let mut clients = stampede(&proxy, &fleet.homes.key_for(&["a"]), 10);
    clients
        .iter_mut()
        .map(Wire::line)
        .filter(|name| name == "a")
        .count()
}

#[test]
fn ten_connections_with_one_key_to_an_idle_fleet_all_reach_its_home() {
    assert_eq!(of_ten_at_home(Config::bounded()), 10);
}

#[test]
fn without_a_least_share_even_ten_connections_are_spread() {
    assert!(of_ten_at_home(Config::bounded().pool("min_share = 0")) <= 2);
}

#[test]
fn other_keys_stay_home_while_one_is_viral() {
    let fleet = NamedFleet::start(&WEIGHTS);
    let proxy = Proxy::start(fleet.add_to(Config::bounded()));
    let _crowd = stampede(&proxy, "viral", 200);
    proxy.wait_for_metric("hrw_pool_active_connections", &[], 200.0);
    for (name, _) in WEIGHTS {
        assert_eq!(proxy.backend_of(fleet.homes.key_for(&[name])), name);
    }
}

#[test]
fn a_burst_that_finds_the_process_stopped_waits_in_a_long_queue() {
    let system_limit = std::fs::read_to_string("/proc/sys/net/core/somaxconn").unwrap();
    // Past 128 and 1,024, the backlogs that libraries pick.
    let count = system_limit.trim().parse::<usize>().unwrap().min(1100);
    let backend = Manual::start();
    let proxy = Proxy::start(Config::bounded().backend("a", backend.address));
    let clients = stampede(&proxy, "key", count);
    for _ in 0..count {
        backend.accept().send("served\n");
    }
    for mut client in clients {
        assert_eq!(client.line(), "served");
    }
}

#[test]
fn every_count_returns_to_zero_after_a_mix_of_failures() {
    const CLIENTS: usize = 240;
    let (good, rude, hole) = (
        Mock::named("good"),
        Mock::start(Wire::reset),
        BlackHole::start(),
    );
    let config = Config::bounded()
        .backend("good", good.address)
        .backend("rude", rude.address)
        .backend("hole", hole.address)
        .backend("refusing", refusing())
        .pool("connect_timeout = '200ms'")
        .health("eject_after = 1000")
        .listener("header_timeout = '500ms'");
    let proxy = Proxy::start(config);
    let sockets = || {
        proxy
            .descriptors()
            .iter()
            .filter(|kind| kind.starts_with("socket"))
            .count()
    };
    let sockets_at_rest = sockets();

    let (mut rng, mut patient) = (fastrand::Rng::with_seed(19), Vec::new());
    for _ in 0..CLIENTS {
        let header = header(format!("key:{}", rng.u8(..20)));
        let mut client = connect(proxy.address);
        let sent_bytes = if rng.u8(..4) == 0 {
            rng.usize(..header.len())
        } else {
            header.len()
        };
        client.send(&header[..sent_bytes]);
        match rng.u8(..3) {
            0 => client.reset(),
            1 => drop(client),
            _ => patient.push(client),
        }
    }
    for mut client in patient {
        if client.try_line().is_ok() && rng.bool() {
            client.reset();
        }
    }

    eventually_eq("each client is accounted for once", CLIENTS as f64, || {
        let metrics = proxy.metrics();
        metrics.get("hrw_pool_closed_connections_total", &[])
            + metrics.get("hrw_rejected_connections_total", &[])
    });
    proxy.wait_until_idle();
    assert_eq!(
        proxy.status()["pools"][0]["hottest_keys"],
        serde_json::json!([])
    );
    eventually("every socket is closed", || sockets() <= sockets_at_rest);
    for (backend, kind) in [("hole", "timeout"), ("refusing", "connect")] {
        let labels = [("backend", backend), ("kind", kind)];
        assert!(
            proxy.metric("hrw_backend_errors_total", &labels) > 0.0,
            "no {kind} was met"
        );
    }
}
