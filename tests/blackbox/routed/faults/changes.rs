//! Reloads under clients that are routed by request.

use std::collections::BTreeSet;
use std::net::TcpStream;

use super::*;
use crate::rig::*;

/// Two caches, of which only `a` is in the pool yet.
fn before_b_joins(protocol: Protocol) -> (Site, Config) {
    let site = Site::with(protocol, 2, |config| config.without("b"));
    let joined = site.config.clone().backend("b", site.caches[1].address);
    (site, joined)
}

#[test]
fn a_backend_that_joins_says_noscript_until_the_script_is_loaded_again() {
    let (site, joined) = before_b_joins(Redis);
    let mut client = site.client();
    let loaded = client.call("SCRIPT LOAD \"return 7\"");
    let hash = loaded.strip_prefix("$40 ").unwrap();
    let run = format!("EVALSHA {hash} 1 {}", site.key(1));
    assert_eq!(client.call(&run), ":7");
    site.proxy.reload(joined);
    client.pipeline(&[
        (&run, "-NOSCRIPT"),
        (&format!("SCRIPT EXISTS {hash}"), "*1 :0"),
        ("SCRIPT LOAD \"return 7\"", &loaded),
        (&run, ":7"),
    ]);
}

/// One call: the next cursor, or the error.
fn scan(client: &mut TcpStream, cursor: &str, keys: &mut BTreeSet<String>) -> String {
    let reply = client.call(&format!("SCAN {cursor}"));
    if reply.starts_with('-') {
        return reply;
    }
    let words: Vec<_> = reply.split(' ').collect();
    keys.extend(words.iter().skip(5).step_by(2).map(|&key| key.to_owned()));
    words[2].to_owned()
}

#[test]
fn a_scan_across_a_reload_finds_every_key_or_fails() {
    let site = Site::start(Redis, 3);
    let mut client = site.client();
    let pairs: String = (0..200).map(|number| format!(" k{number} v")).collect();
    assert_eq!(client.call(&format!("MSET{pairs}")), "+OK");
    let (config, a) = (|| site.config.clone(), site.caches[0].address);

    let mut keys = BTreeSet::new();
    let first = scan(&mut client, "0", &mut keys);
    for changed in [
        config().without("c"),
        config().backend_with("a", a, "weight = 2"),
    ] {
        site.proxy.reload(changed);
        has(&scan(&mut client, &first, &mut keys), "start again from 0");
    }

    // The same backends in another order are the same pool, for any connection.
    site.proxy.reload(config().backend("a", a));
    let mut cursor = first;
    eventually("the scan ends", || {
        cursor = scan(&mut site.client(), &cursor, &mut keys);
        assert!(!cursor.starts_with('-'), "{cursor}");
        cursor == "0"
    });
    assert_eq!(keys.len(), 200);
}

#[test]
fn a_request_does_not_overtake_one_that_went_to_the_keys_old_home() {
    for protocol in BOTH {
        let (site, joined) = before_b_joins(protocol);
        let (mut client, mut other, key) = (site.served_client(), site.client(), site.key(1));
        site.caches[0].freeze();
        let write_and_read = |value| [protocol.set(&key, value), protocol.get(&key)].concat();
        site.send_through(&mut client, write_and_read("1"), 2);
        site.proxy.reload(joined);
        client.send(write_and_read("2"));
        protocol.expect_miss(&mut other, &key);
        protocol.expect_miss(&mut other, &key);

        site.caches[0].thaw();
        for value in ["1", "2"] {
            client.expect_bytes(protocol.stored());
            client.expect_bytes(protocol.hit(&key, value));
        }
        protocol.expect_value(&mut site.direct(1), &key, "2");
    }
}

#[test]
fn a_backend_that_leaves_still_answers_what_it_was_asked() {
    for protocol in BOTH {
        let site = Site::start(protocol, 2);
        let (mut client, key) = (site.served_client(), site.key(0));
        site.caches[0].freeze();
        site.send_through(&mut client, protocol.get(&key), 1);
        site.proxy.reload(site.config.clone().without("a"));
        site.caches[0].thaw();
        client.expect_bytes(protocol.hit(&key, "0"));
        protocol.expect_miss(&mut client, &key);
        site.proxy.wait_for_metric("hrw_links", &[], 1.0);
    }
}

#[test]
fn a_backend_with_a_new_address_gets_new_links() {
    for protocol in BOTH {
        let site = Site::start(protocol, 1);
        let (mut client, moved) = (site.served_client(), protocol.cache());
        (site.proxy).reload(site.config.clone().backend("a", moved.address));
        protocol.store(&mut client, "k", "v");
        protocol.expect_value(&mut connect(moved.address), "k", "v");
        site.proxy.wait_for_metric("hrw_links", &[], 1.0);
    }
}

#[test]
fn nobody_is_left_waiting_or_watching_at_a_keys_old_home() {
    let (site, joined) = before_b_joins(Redis);
    let (moves, stays) = (site.key(1), site.key(0));
    let [mut moved, mut stayed, mut watching] = [(); 3].map(|()| site.client());
    moved.send(format!("BLPOP {moves} 0\r\n"));
    stayed.send(format!("BLPOP {stays} 0\r\n"));
    assert_eq!(watching.call(&format!("WATCH {moves}")), "+OK");
    site.wait_for_blocked(0, 2);
    site.proxy.reload(joined);

    Redis.expect_error(&mut moved, "new home");
    let write = format!("SET {moves} v");
    watching.pipeline(&[("MULTI", "+OK"), (&write, "+QUEUED"), ("EXEC", "*-1")]);
    assert_eq!(moved.call(&format!("RPUSH {stays} job")), ":1");
    has(&stayed.reply(), "job");
}

#[test]
fn clients_follow_their_listener_to_another_pool() {
    for protocol in BOTH {
        let (site, _) = before_b_joins(protocol);
        let mut client = site.served_client();
        if protocol == Redis {
            assert_eq!(client.call("SELECT 1"), "+OK");
        }
        let backends = format!("backends = [{{ address = '{}' }}]", site.caches[1].address);
        let repointed = (site.config.clone().listener("pool = 'other'"))
            .set("pool.other", "mode = 'pinned'")
            .set("pool.other", format!("protocol = '{}'", protocol.name()))
            .set("pool.other", backends);
        site.proxy.reload(repointed);
        protocol.store(&mut client, "k", "v");
        let mut direct = site.direct(1);
        if protocol == Redis {
            assert_eq!(direct.call("SELECT 1"), "+OK");
        }
        protocol.expect_value(&mut direct, "k", "v");
        drop(client);
        site.proxy.wait_until_idle();
    }
}

#[test]
fn a_change_of_protocol_ends_the_old_clients_after_their_replies() {
    for (old, new) in [(Redis, Memcached), (Memcached, Redis)] {
        let (site, cache) = (Site::start(old, 1), new.cache());
        let (mut idle, mut waiting) = (site.served_client(), site.client());
        site.caches[0].freeze();
        site.send_through(&mut waiting, old.set("k", "v"), 1);
        site.proxy
            .reload(one_worker(new).backend("a", cache.address));
        new.expect_service(&mut site.client(), "k");
        idle.expect_rest("", Ending::Eof);
        site.caches[0].thaw();
        waiting.expect_rest(old.stored(), Ending::Eof);
        site.proxy.wait_for_metric("hrw_links", &[], 1.0);
    }
}

#[test]
fn a_pool_may_change_to_the_relay_and_back() {
    let site = Site::start(Redis, 1);
    let mut routed = site.served_client();
    (site.proxy).reload(Config::pinned().backend("a", site.caches[0].address));
    Redis.expect_service(&mut site.proxy.connect("tenant"), "k");
    routed.expect_rest("", Ending::Eof);
    site.proxy.reload(&site.config);
    Redis.expect_service(&mut site.client(), "k");
    site.proxy.wait_until_idle();
}
