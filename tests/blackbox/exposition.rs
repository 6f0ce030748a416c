//! What Prometheus gets when it scrapes.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::process::Command;

use crate::rig::*;

mod bad_scrapers;
pub mod requests;

const AWKWARD_NAME: &str = r#"caché "a",b="c" \n\"#;

/// A proxy that has relayed two connections and rejected one.
fn after_some_traffic() -> Proxy {
    let backend = Mock::named("hello");
    let proxy = Proxy::start(Config::bounded().backend(AWKWARD_NAME, backend.address));
    for _ in 0..2 {
        let mut client = proxy.connect("a-secret-key");
        client.send("0123456789");
        client.finish();
        client.expect_rest("hello\n0123456789", Ending::Eof);
    }
    proxy.connect("").expect_reset();
    proxy.wait_until_idle();
    proxy
}

#[test]
fn promtool_finds_nothing_wrong() {
    expect_promtool_to_accept(&after_some_traffic());
}

fn expect_promtool_to_accept(proxy: &Proxy) {
    let (response, path) = (proxy.get("/metrics"), proxy.directory().join("scrape"));
    assert!(
        response.head.contains("content-type: text/plain"),
        "{}",
        response.head
    );
    assert!(response.body.contains("hrw_backend_up{"));
    fs::write(&path, response.body).unwrap();
    let promtool = Process::spawn_with(&mut Command::new(program("promtool")), |command| {
        command
            .args(["check", "metrics"])
            .stdin(File::open(&path).unwrap());
    });
    assert!(promtool.wait_for_exit().success());
    assert_eq!(promtool.log() + &promtool.stdout(), "");
}

#[test]
fn the_series_are_those_that_the_manual_lists() {
    let documented: BTreeSet<_> = (include_str!("../../docs/metrics.md").split('`'))
        .filter(|word| word.starts_with("hrw_"))
        .filter(|word| {
            word.bytes()
                .all(|byte| byte.is_ascii_lowercase() || byte == b'_')
        })
        .collect();
    let scrape =
        after_some_traffic().metrics().text + &requests::after_some_requests().proxy.metrics().text;
    let exported: BTreeSet<_> = (scrape.lines())
        .filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next())
        .collect();
    let in_only_one: Vec<_> = documented.symmetric_difference(&exported).collect();
    assert!(in_only_one.is_empty(), "{in_only_one:?}");
}

#[test]
fn the_figures_match_the_traffic() {
    let metrics = after_some_traffic().metrics();
    let of_backend =
        |name, label| metrics.get(name, &[("pool", "cache"), ("backend", AWKWARD_NAME), label]);
    assert_eq!(
        of_backend("hrw_backend_connections_total", ("placed", "home")),
        2.0
    );
    assert_eq!(
        of_backend("hrw_backend_bytes_total", ("direction", "to_backend")),
        20.0
    );
    assert_eq!(
        of_backend("hrw_backend_bytes_total", ("direction", "to_client")),
        32.0
    );
    for (name, expected) in [
        ("hrw_backend_errors_total", 0.0),
        ("hrw_backend_up", 1.0),
        ("hrw_backend_share", 16.0),
        ("hrw_backend_cap", 20.0),
        ("hrw_pool_closed_connections_total", 2.0),
        ("hrw_rejected_connections_total", 1.0),
    ] {
        assert_eq!(metrics.get(name, &[]), expected, "{name}");
    }
    for histogram in [
        "hrw_connect_duration_seconds",
        "hrw_connection_duration_seconds",
    ] {
        assert_eq!(
            metrics.get(&format!("{histogram}_bucket"), &[("le", "+Inf")]),
            2.0
        );
        assert!(metrics.values(&format!("{histogram}_bucket"), &[]).len() > 5);
        let seconds = metrics.get(&format!("{histogram}_sum"), &[]);
        assert!(
            seconds > 0.0 && seconds < PATIENCE.as_secs_f64(),
            "{histogram}: {seconds}"
        );
    }
    assert!(!metrics.text.contains("a-secret-key"));
}

#[test]
fn the_series_of_a_backend_and_a_pool_go_when_they_do() {
    let config = Config::bounded().backend("staying", refusing());
    let proxy = Proxy::start(format!(
        "{}{}",
        config.clone().backend("leaving", refusing()),
        "[pool.leaving]\nmode = 'pinned'\nbackends = [{ address = '127.0.0.1:1' }]"
    ));
    let metrics = proxy.metrics();
    assert_eq!(metrics.values("hrw_backend_up", &[]).len(), 3);
    assert_eq!(
        metrics
            .values("hrw_connect_duration_seconds_count", &[])
            .len(),
        2
    );
    expect_promtool_to_accept(&proxy);
    proxy.reload(config);
    let scrape = proxy.metrics().text;
    assert!(scrape.contains("staying") && !scrape.contains("leaving"));
}

#[test]
fn every_name_of_backslashes_and_quotes_is_a_series_of_its_own() {
    let mut names = vec![String::new()];
    for index in 0..40 {
        names.extend(['\\', '"', 'n'].map(|next| format!("{}{next}", names[index])));
    }
    let names = &names[1..];
    let add = |config: Config, name: &String| config.backend(name, format!("unix:/{}", name.len()));
    let proxy = Proxy::start(names.iter().fold(Config::bounded(), add));
    let metrics = proxy.metrics();
    for name in names {
        let weights = metrics.values("hrw_backend_weight", &[("backend", name)]);
        assert_eq!(weights, [1.0], "{name}");
    }
    expect_promtool_to_accept(&proxy);
}

#[test]
fn cpu_time_has_fractions_of_a_second_and_series_keep_their_order() {
    let proxy = after_some_traffic();
    let [first, second] = [(); 2].map(|()| proxy.metrics());
    assert!(first.get("hrw_process_cpu_seconds_total", &[]).fract() > 0.0);
    let order = |metrics: Metrics| -> Vec<_> {
        (metrics.samples.into_iter())
            .map(|sample| (sample.name, sample.labels))
            .collect()
    };
    assert_eq!(order(first), order(second));
}
