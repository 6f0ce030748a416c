//! What the TCP probe learns from the answer to its FIN.

use std::sync::Mutex;

use super::{connections_so_far, default_probes, wait_for_probes};
use crate::rig::*;

#[test]
fn the_default_probe_finds_a_frozen_cache() {
    let caches = [("a", Cache::memcached()), ("b", Cache::redis())];
    let config = (caches.iter()).fold(default_probes(), |config, (name, cache)| {
        config.backend(name, cache.address)
    });
    let mut watcher = RedisClient(connect(caches[1].1.address));
    let before = connections_so_far(&mut watcher);
    let proxy = Proxy::start(config);
    eventually("a whole round of probes", || {
        connections_so_far(&mut watcher) >= before + 2
    });
    caches.iter().for_each(|(_, cache)| cache.freeze());
    proxy.wait_for_metric("hrw_backend_up", &[], 0.0);
    assert!(proxy.wait_for_log("backend is down").contains("frozen"));
    caches.iter().for_each(|(_, cache)| cache.thaw());
    proxy.wait_for_metric("hrw_backend_up", &[], 2.0);
}

/// Accepts connections, and neither reads nor closes them.
fn never_closing(address: std::net::SocketAddr) -> Mock {
    let held = Mutex::new(Vec::new());
    Mock::start_at(address, move |stream| held.lock().unwrap().push(stream))
}

fn quick_probes() -> Config {
    (Config::bounded().health("interval = '20ms'")).health("timeout = '200ms'")
}

#[test]
fn a_server_that_has_never_answered_a_close_stays_up() {
    let backend = never_closing(free_address());
    let proxy = Proxy::start(quick_probes().backend("a", backend.address));
    wait_for_probes(&backend, 12);
    assert_eq!(proxy.metric("hrw_backend_errors_total", &[]), 0.0);
}

#[test]
fn a_new_server_is_not_judged_by_the_habits_of_the_old_one() {
    let old = Mock::start(echo);
    let address = old.address;
    let proxy = Proxy::start(quick_probes().backend("a", address));
    wait_for_probes(&old, 2);
    let elsewhere = never_closing(free_address());
    proxy.reload(quick_probes().backend("a", elsewhere.address));
    wait_for_probes(&elsewhere, 5);
    assert_eq!(proxy.metric("hrw_backend_up", &[]), 1.0);

    proxy.reload(quick_probes().backend("a", address));
    wait_for_probes(&old, 2);
    drop(old);
    proxy.wait_for_health("a", false);
    let _restarted = never_closing(address);
    proxy.wait_for_health("a", true);
}
