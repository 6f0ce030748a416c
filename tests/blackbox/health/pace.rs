//! The ceiling on probes is the process's.

use std::fmt::Display;
use std::time::Instant;

use super::{default_probes, wait_for_probes};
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
    let (backend, began) = (Mock::start(echo), Instant::now());
    let first = default_probes().backend("a", backend.address);
    let _proxy = Proxy::start(many_pools(first, 300, 30, backend.address));
    wait_for_probes(&backend, 1);
    let (before, first_probe) = (backend.accepted(), Instant::now());
    wait_for_probes(&backend, 1000);
    let probes = (backend.accepted() - before) as f64;
    // A slow machine only lowers the rate. It may count late the probes that were under way.
    let allowed = 500.0 * first_probe.elapsed().as_secs_f64() + 200.0;
    assert!(
        probes <= allowed,
        "{probes} probes, {:?} in",
        began.elapsed()
    );
}

#[test]
fn a_large_pool_does_not_hold_up_a_small_pools_probes() {
    let (small, large) = (Mock::start(echo), Mock::start(echo));
    let first = default_probes().backend("a", small.address);
    let _proxy = Proxy::start(many_pools(first, 1, 10_000, large.address));
    wait_for_probes(&small, 3);
    assert!((1..10_000).contains(&large.accepted()));
}
