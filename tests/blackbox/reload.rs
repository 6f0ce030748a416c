//! Changing the configuration under open connections.

mod other_pool;
mod scale;

use std::fs;
use std::os::unix::fs::symlink;

use crate::rig::*;

const THREE: [(&str, f64); 3] = [("a", 1.0), ("b", 1.0), ("c", 1.0)];

#[test]
fn counts_counters_and_health_survive_and_the_bound_holds() {
    let fleet = NamedFleet::start(&THREE);
    let config = (fleet.add_to(Config::bounded()))
        .backend("dead", refusing())
        .health("eject_after = 1")
        .pool("overflow = 'classic'")
        .pool("min_share = 0");
    let proxy = Proxy::start(&config);
    let key = Homes::equal(&["a", "b", "c", "dead"]).key_for(&["dead", "a"]);
    let open = |count| {
        (0..count)
            .map(|_| proxy.greeted(&key).0)
            .collect::<Vec<_>>()
    };
    let mut held = open(100);
    let state = || proxy.status()["pools"][0]["backends"].clone();
    let before = state();
    assert_eq!(before[3]["up"], false);

    proxy.reload(config.pool("connect_timeout = '3s'"));
    assert_eq!(state(), before);
    held.extend(open(50));
    let active = proxy
        .metrics()
        .values("hrw_backend_active_connections", &[]);
    // The key fills its best live backend to ceil(1.25 * 150 / 3), and no further.
    assert_eq!(active[0], 63.0);
    assert!(active.iter().all(|&count| count <= 63.0), "{active:?}");
    held.iter_mut().for_each(Wire::expect_echo);
    drop(held);
    proxy.wait_until_idle();
}

#[test]
fn a_removed_backend_gives_up_only_its_keys_and_keeps_its_connections() {
    let fleet = NamedFleet::start(&THREE);
    let config = fleet.add_to(Config::bounded()).pool("slow_start = '0s'");
    let proxy = Proxy::start(&config);
    let (mut held, _) = proxy.greeted(fleet.homes.key_for(&["b"]));

    proxy.reload(config.clone().without("b"));
    proxy.expect_homes(&Homes::equal(&["a", "c"]));
    held.expect_echo();
    proxy.reload(config);
    proxy.expect_homes(&fleet.homes);
    proxy.wait_for_metric("hrw_backend_active_connections", &[("backend", "b")], 1.0);
    drop(held);
    proxy.wait_until_idle();
}

#[test]
fn a_bad_file_leaves_the_last_good_configuration_whole() {
    let (a, b, taken) = (Mock::named("a"), Mock::named("b"), Mock::named("taken"));
    let proxy = Proxy::start(Config::bounded().backend("a", a.address));
    let next = Config::bounded().backend("b", b.address);
    let (text, spare) = (next.to_string(), free_address());
    let listener = |address| format!("[[listener]]\naddress = '{address}'\npool = 'cache'\n");
    let no_directory = next.clone().set("log", "access = '$DIR/missing/log'");
    let bad_files = [
        (String::new(), "there is no"),
        (
            text[..text.find("address = '127").unwrap()].into(),
            "hrw.toml:",
        ),
        (next.clone().pool("epsilon = -1").to_string(), "epsilon"),
        (no_directory.to_string(), "access log"),
        (
            text + &listener(spare) + &listener(taken.address),
            "cannot listen",
        ),
    ];
    for (index, (file, cause)) in bad_files.iter().enumerate() {
        assert!(!proxy.try_reload(file), "{file}");
        let line = proxy.wait_for_nth_log(index, "the last good configuration stays");
        assert!(line.contains(cause), "{line}");
        assert_eq!(proxy.metric("hrw_config_last_reload_successful", &[]), 0.0);
        assert_eq!(proxy.backend_of("key"), "a");
    }
    assert!(try_connect(spare).is_err(), "a refused file's port is open");

    proxy.reload(next);
    assert_eq!(proxy.metric("hrw_config_last_reload_successful", &[]), 1.0);
    assert_eq!(proxy.backend_of("key"), "b");
}

#[test]
fn listeners_and_pools_come_and_go() {
    let (a, b, second) = (Mock::named("a"), Mock::named("b"), free_address());
    let config = Config::bounded().backend("a", a.address);
    let proxy = Proxy::start(&config);
    proxy.reload(format!(
        "{config}[[listener]]\naddress = '{second}'\npool = 'other'\nkey = 'client-ip'\n\
         [pool.other]\nmode = 'pinned'\nbackends = [{{ address = '{}' }}]",
        b.address
    ));
    let mut held = connect(second);
    assert_eq!(held.line(), "b");

    proxy.reload(config);
    eventually("the port closes", || try_connect(second).is_err());
    assert!(!proxy.metrics().text.contains(r#"pool="other""#));
    held.expect_echo();
    assert_eq!(proxy.backend_of("key"), "a");
}

#[test]
fn the_log_says_what_changed_and_how_many_keys_move() {
    let config = (THREE.iter()).fold(Config::bounded(), |config, (name, _)| {
        config.backend(name, refusing())
    });
    let proxy = Proxy::start(&config);
    let grown = config.backend("d", refusing());
    proxy.reload(&grown);
    let line = proxy.wait_for_log("pool changed");
    assert!(
        line.ends_with(r#"pool="cache" added="d" keys_moved=25.0%"#),
        "{line}"
    );

    let next = grown.without("a").backend("b", refusing());
    proxy.reload(next.pool("epsilon = 0.5").process("workers = 1"));
    let line = proxy.wait_for_nth_log(1, "pool changed");
    let expected = r#"removed="a" altered="b" settings="placement" keys_moved=25.0%"#;
    assert!(line.ends_with(expected), "{line}");
    proxy.wait_for_log("process.workers takes effect at the next restart");
}

#[test]
fn a_new_weight_moves_keys_for_new_connections() {
    let fleet = NamedFleet::start(&THREE);
    let config = fleet.add_to(Config::bounded());
    let proxy = Proxy::start(&config);
    proxy.reload(config.backend_with("c", fleet.mocks[2].address, "weight = 2"));
    proxy.expect_homes(&Homes::new(&[("a", 1.0), ("b", 1.0), ("c", 2.0)]));
}

#[test]
fn a_watched_file_is_reloaded_when_a_link_above_it_is_swapped() {
    let (a, b) = (Mock::named("a"), Mock::named("b"));
    let config = Config::bounded().process("watch = true");
    let proxy = Proxy::start(config.backend("a", a.address));
    let text = fs::read_to_string(proxy.config_path()).unwrap();
    let path = |name: &str| proxy.directory().join(name);
    let link = |target: &str, name: &str| {
        symlink(target, path("draft")).unwrap();
        fs::rename(path("draft"), path(name)).unwrap();
    };
    // As the kubelet does it: the file is a link through `..data`, and only `..data` changes.
    let publish = |version: &str, backend: &Mock| {
        fs::create_dir(path(version)).unwrap();
        let text = text.replace(&a.address.to_string(), &backend.address.to_string());
        fs::write(path(version).join("hrw.toml"), text).unwrap();
        link(version, "..data");
    };
    publish("..1", &b);
    link("..data/hrw.toml", "hrw.toml");
    eventually_eq("the first version", "b".into(), || proxy.backend_of("key"));
    publish("..2", &a);
    eventually_eq("the second version", "a".into(), || proxy.backend_of("key"));
    proxy.wait_for_metric("hrw_config_reloads_total", &[], 2.0);
}

#[test]
fn a_draining_backend_keeps_its_connections_and_gets_no_more() {
    let fleet = NamedFleet::start(&THREE);
    let key = fleet.homes.key_for(&["a", "c"]);
    let drained = |config| {
        let config = fleet.add_to(config);
        let proxy = Proxy::start(&config);
        let (mut held, _) = proxy.greeted(&key);
        proxy.reload(config.backend_with("a", fleet.mocks[0].address, "drain = true"));
        held.expect_echo();
        assert_eq!(
            proxy.metric("hrw_backend_draining", &[("backend", "a")]),
            1.0
        );
        proxy
    };
    assert_eq!(drained(Config::bounded()).backend_of(&key), "c");
    let pinned = drained(Config::pinned());
    pinned.connect(&key).expect_reset();
    pinned.wait_for_metric(
        "hrw_rejected_connections_total",
        &[("reason", "home_draining")],
        1.0,
    );
}

#[test]
fn names_that_rotate_leave_no_series_or_memory_behind() {
    let backend = Mock::named("any");
    let generation = |number: usize| {
        (0..100).fold(Config::bounded(), |config, index| {
            config.backend(&format!("cache-{number:02}-{index}"), backend.address)
        })
    };
    let proxy = Proxy::start(generation(0));
    let rotate = |numbers: std::ops::Range<usize>| {
        for number in numbers {
            proxy.reload(generation(number));
            proxy.backend_of("key");
        }
        (proxy.metrics().samples.len(), proxy.resident_bytes())
    };
    let (series, resident_bytes) = rotate(1..6);
    let (series_after, resident_bytes_after) = rotate(6..30);
    assert_eq!(series_after, series);
    let grown_bytes = resident_bytes_after.saturating_sub(resident_bytes);
    assert!(grown_bytes < 2 << 20, "grew by {grown_bytes} bytes");

    rotate(0..1);
    assert_eq!(proxy.metric("hrw_backend_connections_total", &[]), 1.0);
}
