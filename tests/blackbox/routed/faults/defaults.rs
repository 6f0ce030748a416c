//! Faults before four caches, with the product's own timeouts and probes.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use super::*;
use crate::rig::*;
use crate::routed::{Fleet, NAMES};

#[test]
fn a_frozen_cache_costs_only_its_own_keys_and_is_used_again_afterwards() {
    let [frozen, healthy] = ["a", "b"].map(|name| Homes::equal(&NAMES).key_for(&[name]));
    let try_with = |protocol: Protocol, fleet: Fleet| {
        let [mut client, mut other] = [(); 2].map(|()| connect(fleet.proxy.address));
        protocol.expect_service(&mut client, &frozen);
        fleet.caches[0].freeze();
        client.send([protocol.set(&frozen, "v"), protocol.get(&frozen)].concat());
        protocol.expect_service(&mut other, &healthy);
        protocol.expect_error(&mut client, "backend a");
        protocol.expect_failed_read(&mut client, "backend a");
        fleet.proxy.wait_for_health("a", false);
        fleet.caches[0].thaw();
        fleet.proxy.wait_for_health("a", true);
        protocol.expect_service(&mut client, &frozen);
    };
    thread::scope(|scope| {
        scope.spawn(|| try_with(Redis, Fleet::redis()));
        try_with(Memcached, Fleet::memcached());
    });
}

#[test]
fn no_write_is_repeated_or_reordered_while_links_keep_breaking() {
    // Links that are killed before they open would otherwise take the cache out for seconds.
    let fleet = Fleet::start("redis", Cache::redis, |it| it.health("eject_after = 1000"));
    let (is_over, key) = (AtomicBool::new(false), Homes::equal(&NAMES).key_for(&["a"]));
    let mut direct = connect(fleet.caches[0].address);
    let write = || {
        let (mut client, mut acknowledged) = (connect(fleet.proxy.address), Vec::new());
        let list = format!("{{{key}}}{}", client.local_addr().unwrap());
        for batch in (0..200_000)
            .step_by(20)
            .take_while(|_| !is_over.load(SeqCst))
        {
            let push = |number| format!("RPUSH {list} {number}\r\n");
            client.send((batch..batch + 20).map(push).collect::<String>());
            acknowledged.extend((batch..batch + 20).filter(|_| client.reply().starts_with(':')));
        }
        (list, acknowledged)
    };
    let results = thread::scope(|scope| {
        let writers = [(); 4].map(|()| scope.spawn(write));
        eventually("many requests have lost their link", || {
            direct.call("CLIENT KILL TYPE normal");
            fleet.proxy.metric(FAILED, &[("reason", "link_lost")]) >= 200.0
        });
        is_over.store(true, SeqCst);
        writers.map(|writer| writer.join().unwrap())
    });
    for (list, acknowledged) in results {
        let reply = direct.call(&format!("LRANGE {list} 0 -1"));
        let stored: Vec<u32> = reply.split(' ').filter_map(|it| it.parse().ok()).collect();
        assert!(stored.is_sorted_by(|a, b| a < b), "{stored:?}");
        assert!(
            acknowledged
                .iter()
                .all(|it| stored.binary_search(it).is_ok())
        );
    }
}

#[test]
fn a_client_is_served_through_an_upgrade() {
    for (protocol, fleet) in [(Redis, Fleet::redis()), (Memcached, Fleet::memcached())] {
        let mut old = connect(fleet.proxy.address);
        protocol.store(&mut old, "k", "v");
        fleet.proxy.upgrade();
        protocol.expect_value(&mut connect(fleet.proxy.address), "k", "v");
        protocol.expect_value(&mut old, "k", "v");
    }
}
