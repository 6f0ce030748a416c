//! The alerts on traffic, in a Prometheus that scrapes proxies in trouble.

use super::{Prometheus, read};
use crate::page::scene::{HOT_KEY, Scene};
use crate::rig::*;

/// The shipped rules, with seconds for their minutes and hours.
fn hurried_rules() -> String {
    let rules = read("prometheus/alerts.yml");
    let hurry = |line: &str| match line.split_once("for: ") {
        Some((indent, _)) => format!("{indent}for: 1s\n"),
        None => format!("{line}\n")
            .replace("[1h] offset 15m", "[1m] offset 2s")
            .replace("[5m]", "[5s]")
            .replace("[2m]", "[5s]"),
    };
    rules.lines().map(hurry).collect()
}

#[test]
fn a_hot_key_and_a_stalling_backend_raise_the_alerts() {
    let scene = Scene::start(|[relay, routed], names, caches| {
        // Probes that meet a stall fail, but never enough of them to take the backend down.
        let relay = (relay
            .health("interval = '200ms'")
            .health("timeout = '150ms'"))
        .health("fall = 100");
        // The requests for a pinned backend that drains fail.
        let routed = routed.backend_with(&names[2], caches[2].address, "drain = true");
        let named = |config: Config, name| {
            let config = config.listener(format!("pool = '{name}'")).to_string();
            config.replace("pool.cache", &format!("pool.{name}"))
        };
        [named(relay, "relay"), named(routed, "routed")]
    });
    let targets = [scene.relay.admin, scene.routed.admin];
    let prometheus = Prometheus::with_rules(&targets, &hurried_rules());
    let has_fired = |alert: &str, labels: &str| {
        let series = format!("ALERTS{{alertstate='firing',alertname='{alert}',{labels}}}");
        prometheus.finds(&format!("count_over_time({series}[5m])"))
    };
    let expect = |alert: &str, labels: String| {
        eventually(&format!("{alert} {labels}"), || has_fired(alert, &labels));
    };
    let (home, slow) = (&scene.names[0], &scene.names[1]);
    scene.play(|| {
        eventually("both proxies have been scraped", || {
            prometheus.finds("count(count_over_time(hrw_build_info[1m]) > 1) == 2")
        });
        for pool in ["relay", "routed"] {
            expect(
                "HrwBackendOverShare",
                format!("pool='{pool}',backend='{home}'"),
            );
            expect("HrwBackendSlow", format!("pool='{pool}',backend='{slow}'"));
        }
        expect("HrwBackendErrors", format!("pool='relay',backend='{slow}'"));
        expect("HrwConnectionsAway", "pool='relay'".into());
        expect("HrwRequestsFailing", "pool='routed'".into());

        let mut cache = connect(scene.caches[0].address);
        cache.send(format!("delete {HOT_KEY}\r\n"));
        assert_eq!(cache.line(), "DELETED");
        expect("HrwHitRatioFalling", "pool='routed'".into());
    });
    assert!(!has_fired(
        "HrwBackendOverShare",
        &format!("backend='{slow}'")
    ));
}
