//! Which reads may get another's reply, and which never do.

use std::collections::HashSet;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use super::steps::{other_load, reply};
use super::*;

/// Sends each client's request many times, all before any reply is read.
fn bursts(protocol: Protocol, clients: &mut [TcpStream], request: &str) -> Vec<Vec<String>> {
    let requests = format!("{request}\r\n").repeat(BURST);
    clients.iter_mut().for_each(|client| client.send(&requests));
    let replies = |client: &mut TcpStream| (0..BURST).map(|_| reply(protocol, client)).collect();
    clients.iter_mut().map(replies).collect()
}

fn overload(protocol: Protocol, site: &Site, client: &mut TcpStream) {
    client.send(other_load(protocol, site).text);
    reply(protocol, client);
}

/// Repeats `read` until some replies have come from copies, and returns each client's last replies.
fn until_copied(
    protocol: Protocol,
    site: &Site,
    clients: &mut [TcpStream],
    read: &str,
) -> Vec<Vec<String>> {
    let before = site.proxy.metric(SPARED, COPIED);
    eventually_some("reads are answered from copies", || {
        overload(protocol, site, &mut clients[0]);
        // On a slow machine a copy can expire between bursts, but hardly between these.
        for _ in 0..10 {
            clients[0].send(format!("{read}\r\n"));
            reply(protocol, &mut clients[0]);
        }
        let replies = bursts(protocol, clients, read);
        (site.proxy.metric(SPARED, COPIED) > before).then_some(replies)
    })
}

fn heat(protocol: Protocol, site: &Site, read: &str) {
    until_copied(protocol, site, &mut [site.client()], read);
}

/// The requests that the first cache has served, by its own count.
fn served(protocol: Protocol, site: &Site) -> usize {
    let names = protocol.either(&["total_commands_processed"][..], &["cmd_get", "cmd_touch"]);
    names.iter().map(|name| site.figure(0, name)).sum()
}

#[test]
fn users_databases_and_resp_versions_each_get_their_own_reply() {
    let site = Site::with(Redis, 3, lasting_copies);
    let key = site.key(0);
    for cache in 0..3 {
        site.direct(cache).pipeline(&[
            ("ACL SETUSER reader on >secret ~* +@all", "+OK"),
            ("ACL SETUSER outsider on >secret ~other:* +@all", "+OK"),
        ]);
    }
    let [zero, one] = ["zero", "one"].map(|value| format!("HSET {key} in {value}"));
    (site.client()).pipeline(&[(&zero, ":1"), ("SELECT 1", "+OK"), (&one, ":1")]);
    let kinds = [
        ("PING", "*2 $2 in $4 zero"),
        ("SELECT 1", "*2 $2 in $3 one"),
        ("HELLO 3", "%1 $2 in $4 zero"),
        ("AUTH reader secret", "*2 $2 in $4 zero"),
        ("AUTH outsider secret", "-NOPERM"),
    ];
    let mut clients = kinds.map(|(opening, _)| {
        let mut client = site.client();
        assert!(!client.call(opening).starts_with('-'));
        client
    });
    for _ in 0..3 {
        let replies = until_copied(Redis, &site, &mut clients, &format!("HGETALL {key}"));
        for ((opening, start), replies) in kinds.iter().zip(replies) {
            let wrong = replies.iter().find(|reply| !reply.starts_with(start));
            assert_eq!(wrong, None, "after {opening}");
        }
    }
}

#[test]
fn a_client_without_the_password_gets_no_copy() {
    let caches = (0..3).map(|_| Cache::redis_with(&["--requirepass", "secret"]));
    let site = Site::before(Redis, caches.collect(), lasting_copies);
    let (key, mut trusted) = (site.key(0), [site.client()]);
    trusted[0].pipeline(&[
        ("AUTH secret", "+OK"),
        (&format!("SET {key} private"), "+OK"),
    ]);
    let read = format!("GET {key}");
    until_copied(Redis, &site, &mut trusted, &read);
    let mut strangers = [site.client(), site.client()];
    has(&strangers[1].call("AUTH wrong"), "WRONGPASS");
    for reply in bursts(Redis, &mut strangers, &read).concat() {
        has(&reply, "NOAUTH");
    }
}

#[test]
fn redis_commands_with_chance_or_side_effects_all_reach_the_server() {
    let site = Site::with(Redis, 3, lasting_copies);
    let (key, mut clients) = (site.key(0), [site.client(), site.client()]);
    let pairs: String = (0..50)
        .map(|number| format!(" {number} {number}"))
        .collect();
    for (fill, commands) in [
        ("SADD", &["SRANDMEMBER KEY", "SPOP KEY 0"][..]),
        ("HSET", &["HRANDFIELD KEY"]),
        (
            "ZADD",
            &[
                "ZRANDMEMBER KEY",
                "TOUCH KEY",
                "EVAL_RO \"return redis.call('TIME')\" 1 KEY",
            ],
        ),
    ] {
        clients[0].pipeline(&[
            (&format!("DEL {key}"), ":"),
            (&format!("{fill} {key}{pairs}"), ":50"),
        ]);
        for command in commands {
            heat(Redis, &site, &format!("TYPE {key}"));
            let before = served(Redis, &site);
            let replies = bursts(Redis, &mut clients, &command.replace("KEY", &key)).concat();
            assert!(!replies[0].starts_with('-'), "{}", replies[0]);
            assert!(served(Redis, &site) >= before + 2 * BURST, "{command}");
            if command.contains("RAND") {
                assert!(HashSet::<_>::from_iter(replies).len() > 25, "{command}");
            }
        }
    }
    clients[0].call(&format!("DEL {key}"));
    let counts = bursts(Redis, &mut clients, &format!("INCR {key}")).concat();
    assert_eq!(HashSet::<_>::from_iter(counts).len(), 2 * BURST);
}

#[test]
fn memcached_reads_with_side_effects_all_reach_the_server() {
    let site = Site::with(Memcached, 3, lasting_copies);
    let (key, mut clients) = (site.key(0), [site.client(), site.client()]);
    Memcached.store(&mut clients[0], &key, "value");
    for command in [
        "gat 100 KEY",
        "gats 100 KEY",
        "mg KEY v T100",
        "mg KEY v h",
        "mg KEY v R1",
    ] {
        heat(Memcached, &site, &format!("mg {key} v"));
        let before = served(Memcached, &site);
        let replies = bursts(Memcached, &mut clients, &command.replace("KEY", &key)).concat();
        assert!(replies.iter().all(|reply| reply.contains("value")));
        assert!(served(Memcached, &site) >= before + 2 * BURST, "{command}");
    }
}

#[test]
fn only_one_reader_wins_the_right_to_fetch_a_missing_or_stale_item() {
    let site = Site::with(Memcached, 3, lasting_copies);
    let (key, mut clients) = (site.key(0), [site.client(), site.client()]);
    for (removal, flags) in [("", "v N30"), (" I", "v")] {
        Memcached.store(&mut clients[0], &key, "value");
        heat(Memcached, &site, &format!("mg {key} v"));
        clients[0].send(format!("md {key}{removal}\r\n"));
        assert_eq!(clients[0].line(), "HD");
        let read = format!("mg {key} {flags}");
        let replies = [(); 2].map(|()| bursts(Memcached, &mut clients, &read).concat());
        let has_won = |reply: &&String| reply.split(' ').any(|flag| flag == "W");
        assert_eq!(
            replies.iter().flatten().filter(has_won).count(),
            1,
            "{read}"
        );
    }
}

#[test]
fn reads_inside_multi_or_after_watch_see_the_server_and_not_a_copy() {
    let site = Site::with(Redis, 3, lasting_copies);
    let (key, mut client) = (site.key(0), [site.client()]);
    let read = format!("GET {key}");
    for (value, opening, closing) in [
        ("1", "MULTI", "EXEC"),
        ("2", &*format!("WATCH {key}"), "UNWATCH"),
    ] {
        Redis.store(&mut client[0], &key, "old");
        heat(Redis, &site, &read);
        Redis.store(&mut site.direct(0), &key, value);
        assert_eq!(client[0].call(opening), "+OK");
        let replies =
            bursts(Redis, &mut client, &read).concat().join(" ") + &client[0].call(closing);
        assert_eq!(replies.matches(&format!("$1 {value}")).count(), BURST);
    }
}

#[test]
fn a_flush_through_the_proxy_ends_every_copy() {
    for protocol in BOTH {
        let site = Site::with(protocol, 3, lasting_copies);
        let (key, mut client) = (site.key(0), [site.client()]);
        let read = format!("get {key}");
        for flush in protocol.either(
            ["FLUSHALL", "FLUSHDB ASYNC"],
            ["flush_all", "flush_all noreply\r\nmn"],
        ) {
            protocol.store(&mut client[0], &key, "value");
            heat(protocol, &site, &read);
            client[0].send(format!("{flush}\r\n"));
            assert!(["+OK", "OK", "MN"].contains(&&*client[0].line()));
            overload(protocol, &site, &mut client[0]);
            let replies = bursts(protocol, &mut client, &read).concat();
            assert_eq!(replies, [protocol.miss().trim_end(); BURST], "{flush}");
        }
    }
}

#[test]
fn by_default_a_write_that_bypasses_the_proxy_is_seen_within_100_ms() {
    for protocol in BOTH {
        let site = Site::with(protocol, 3, |config| config.pool("mode = 'bounded'"));
        let (key, mut client) = (site.key(0), [site.client()]);
        let read = format!("get {key}");
        protocol.store(&mut client[0], &key, "old");
        heat(protocol, &site, &read);
        protocol.store(&mut site.direct(0), &key, "new");
        let (written, mut is_due) = (Instant::now(), false);
        // The key stays hot meanwhile, so only its age can end the copy.
        while !is_due {
            overload(protocol, &site, &mut client[0]);
            is_due = written.elapsed() > Duration::from_millis(100);
            let replies = bursts(protocol, &mut client, &read).concat();
            assert!(!is_due || replies.iter().all(|reply| reply.contains("new")));
        }
    }
}

#[test]
fn with_no_staleness_allowed_reads_are_shared_but_not_copied() {
    for protocol in BOTH {
        let site = Site::with(protocol, 3, |config| {
            lasting_copies(config).pool("max_stale = '0s'")
        });
        let mut clients = [site.served_client(), site.served_client()];
        eventually("reads are shared", || {
            bursts(protocol, &mut clients, &format!("get {}", site.key(0)));
            site.proxy.metric(SPARED, SHARED) > 10.0 * BURST as f64
        });
        assert_eq!(site.proxy.metric(SPARED, COPIED), 0.0);
    }
}

#[test]
fn keys_with_one_hash_tag_are_read_together() {
    let site = Site::with(Redis, 3, lasting_copies);
    let (mut writer, mut readers) = (site.direct(0), [site.client()]);
    let [first, second] = ["first", "second"].map(|name| format!("{{{}}}{name}", site.key(0)));
    writer.call(&format!("MSET {first} old {second} old"));
    heat(Redis, &site, &format!("MGET {first}"));
    writer.call(&format!("MSET {first} new {second} new"));
    let replies = bursts(Redis, &mut readers, &format!("MGET {first} {second}")).concat();
    assert_eq!(replies, ["*2 $3 new $3 new"; BURST]);
}
