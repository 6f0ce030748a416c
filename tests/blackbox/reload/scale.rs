//! Reloads of a pool with more backends and keys than one hold of its lock covers.

use std::fmt::Write;
use std::fs;
use std::net::SocketAddr;
use std::ops::Range;

use crate::rig::*;

fn large_pool(names: Range<usize>, address: SocketAddr) -> String {
    let mut backends = String::new();
    for name in names {
        write!(backends, "{{ name = 'b{name}', address = '{address}' }},").unwrap();
    }
    // Without keepalive an idle connection has no timer, and so does no work of its own.
    let config = (Config::bounded().pool("keepalive = 'off'")).set("log", "show_keys = true");
    config.pool(format!("backends = [{backends}]")).to_string()
}

/// The CPU time of the worker threads, which a busy machine does not add to.
fn worker_seconds(proxy: &Proxy) -> f64 {
    let threads = fs::read_dir(format!("/proc/{}/task", proxy.pid())).unwrap();
    let nanoseconds = threads.filter_map(|thread| {
        let path = thread.ok()?.path();
        fs::read_to_string(path.join("comm"))
            .ok()?
            .strip_prefix("worker-")?;
        let statistics = fs::read_to_string(path.join("schedstat")).unwrap();
        statistics.split(' ').next()?.parse::<f64>().ok()
    });
    nanoseconds.sum::<f64>() / 1e9
}

#[test]
fn a_reload_that_leaves_a_pool_alone_costs_its_connections_nothing() {
    let backend = Mock::named("any");
    let config = large_pool(0..10_000, backend.address);
    let proxy = Proxy::start(&config);
    let mut held: Vec<_> = (0..400)
        .map(|key| proxy.greeted(key.to_string()).0)
        .collect();
    let opening = worker_seconds(&proxy);
    let address = backend.address;
    let other = format!(
        "[pool.other]\nmode = 'pinned'\nbackends = [{{ name = 'a', address = '{address}' }}]"
    );
    for (reloads, text) in [config.clone(), config + &other].into_iter().enumerate() {
        proxy.rewrite(text);
        proxy.signal(Signal::HUP);
        proxy.wait_for_nth_log(reloads, "reloaded");
        // One on each worker, which answers only after any work that the reload gave it.
        held[..2].iter_mut().for_each(Wire::expect_echo);
    }
    // Finding each key's home again would cost nearly as much as opening did, for each reload.
    let since = worker_seconds(&proxy) - opening;
    assert!(since < opening / 2.0, "{since} s, after {opening} s");
}

#[test]
fn counts_and_hot_keys_stay_true_while_members_change_under_traffic() {
    let backend = Mock::named("any");
    let proxy = &Proxy::start(large_pool(0..600, backend.address));
    let keys = (0..300).chain([7, 7, 299]);
    let held: Vec<_> = keys.map(|key| proxy.greeted(key.to_string()).0).collect();
    let churn = |client: u8| move || drop(proxy.greeted([client]));
    under_load([1, 2].map(churn), |load| {
        for names in [300..900, 500..700, 0..600] {
            proxy.reload(large_pool(names, backend.address));
            load.run_for(3);
        }
    });
    proxy.wait_for_metric("hrw_backend_active_connections", &[], 303.0);
    let hottest = &proxy.status()["pools"][0]["hottest_keys"];
    assert_eq!([&hottest[0]["key"], &hottest[1]["key"]], ["7", "299"]);
    drop(held);
    proxy.wait_until_idle();
}
