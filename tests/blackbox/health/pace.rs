//! The ceiling on probes is the process's.

use std::fmt::Display;
use std::time::Instant;

use super::{connections_so_far, default_probes, wait_for_probes};
use crate::rig::*;

/// The usual pool, and `pools` more whose backends are all at `address`.
fn many_pools(first: Config, pools: usize, backends: usize, address: impl Display) -> String {
    let backends: String = (0..backends)
        .map(|index| format!("{{ name = 'b{index}', address = '{address}' }},"))
        .collect();
    (0..pools).fold(first.to_string(), |text, pool| {
        text + &format!("[pool.p{pool}]\nmode = 'bounded'\nbackends = [{backends}]\n")
    })
}

#[test]
fn many_small_pools_share_one_ceiling() {
    let redis = Cache::redis();
    let mut watcher = RedisClient(connect(redis.address));
    let first = default_probes().backend("a", redis.address);
    let _proxy = Proxy::start(many_pools(first, 300, 30, redis.address));
    let (began, before) = (Instant::now(), connections_so_far(&mut watcher));
    eventually("a thousand probes", || {
        let probes = connections_so_far(&mut watcher) - before;
        // A slow machine only lowers the rate. Probes that were under way may be counted late.
        let allowed = 500.0 * began.elapsed().as_secs_f64() + 200.0;
        assert!(f64::from(probes) <= allowed, "{probes} probes");
        probes >= 1000
    });
}

#[test]
fn a_large_pool_does_not_hold_up_a_small_pools_probes() {
    let (small, large) = (Mock::start(echo), Mock::start(echo));
    let first = default_probes().backend("a", small.address);
    let _proxy = Proxy::start(many_pools(first, 1, 10_000, large.address));
    wait_for_probes(&small, 3);
    assert!((1..10_000).contains(&large.accepted()));
}
