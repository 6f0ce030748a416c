//! Large values and long pipelines, within the default limits.

use super::*;
use crate::rig::*;

const PIPELINE: usize = 500_000;

fn expect_values_of_every_size(protocol: Protocol) {
    let site = Site::start(protocol, 1);
    let (mut client, mut other) = (site.client(), site.served_client());
    let before = site.proxy.resident_bytes();
    let block = seeded_bytes(1, 1_000_003).repeat(100);
    let edges = [16 << 10, 64 << 10, 1 << 20].map(|edge| [edge - 30, edge, edge + 1]);
    for &size in [&[0, 1], edges.as_flattened(), &[100_000_000]]
        .concat()
        .iter()
    {
        let value = &block[..size];
        // The read must not overtake the write, whichever connection that takes.
        client.send([protocol.set("k", value), protocol.get("k")].concat());
        client.expect_bytes(protocol.stored());
        protocol.expect_service(&mut other, "other");
        client.expect_bytes(protocol.hit("k", value));
    }
    site.proxy.wait_for_metric(QUEUED, &[], 0.0);
    // The allocator keeps some, but less than the one value.
    eventually_eq("the memory is given back", 0, || {
        protocol.expect_service(&mut other, "other");
        (site.proxy.resident_bytes()).saturating_sub(before + (80 << 20))
    });
}

#[test]
fn redis_values_may_have_0_bytes_to_100_mb() {
    expect_values_of_every_size(Redis);
}

#[test]
fn memcached_values_may_have_0_bytes_to_100_mb() {
    expect_values_of_every_size(Memcached);
}

fn expect_a_long_pipeline(protocol: Protocol) {
    let site = Site::start(protocol, 2);
    let mut client = site.client();
    // Long keys make the requests too many for the kernel's buffers.
    let keys = [0, 1].map(|cache| format!("{{{}}}{}", site.key(cache), "-".repeat(20)));
    let values = ["a", "b"].map(|letter| letter.repeat(200));
    let (mut requests, mut replies) = (Vec::new(), Vec::new());
    for (key, value) in keys.iter().zip(&values) {
        protocol.store(&mut client, key, value);
        requests.extend(protocol.get(key));
        replies.extend(protocol.hit(key, value));
    }
    let requests = requests.repeat(PIPELINE / 2);
    client.send(&requests);
    protocol.expect_service(&mut site.client(), "other");
    let queued = site.proxy.metric(QUEUED, &[]) as usize;
    assert!(queued < requests.len() + (2 << 20), "{queued} are queued");

    let replies = replies.repeat(PIPELINE / 200);
    (0..100).for_each(|_| client.expect_bytes(&replies));
    protocol.expect_service(&mut client, "last");
    site.proxy.wait_for_metric(QUEUED, &[], 0.0);
}

#[test]
fn a_redis_client_may_write_500_000_requests_before_it_reads() {
    expect_a_long_pipeline(Redis);
}

#[test]
fn a_memcached_client_may_write_500_000_requests_before_it_reads() {
    expect_a_long_pipeline(Memcached);
}

#[test]
fn a_client_that_asks_for_gigabytes_and_never_reads_holds_little() {
    for protocol in BOTH {
        let site = Site::start(protocol, 1);
        let (mut greedy, mut other) = (site.client(), site.client());
        let value = vec![b'v'; 500_000];
        protocol.store(&mut other, "k", &value);
        greedy.send(protocol.get("k").repeat(4_000));
        eventually("replies queue", || site.proxy.metric(QUEUED, &[]) > 5e5);
        for _ in 0..5 {
            protocol.expect_value(&mut other, "k", &value);
            assert!(site.proxy.metric(QUEUED, &[]) < 64e6);
        }
        greedy.expect_bytes(protocol.hit("k", &value));
    }
}
