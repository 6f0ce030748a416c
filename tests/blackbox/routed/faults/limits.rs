//! The limits on bytes. Past one, that client gets an error and others are unharmed.

use std::io::Write;
use std::net::TcpStream;

use super::*;
use crate::rig::*;

const MIB: usize = 1 << 20;

/// A site whose proxy must never have had more memory than the tests' limits explain.
struct Limited(Site);

impl std::ops::Deref for Limited {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.0
    }
}

impl Drop for Limited {
    fn drop(&mut self) {
        let peak = self.proxy.peak_resident_bytes();
        assert!(std::thread::panicking() || peak < 160 * MIB, "{peak} bytes");
    }
}

fn limited(protocol: Protocol, limits: &[&str]) -> Limited {
    Limited(Site::with(protocol, 1, |config| {
        (limits.iter()).fold(config, |config, limit| config.set("limits", limit))
    }))
}

/// A `set` of `k` that has exactly this many bytes.
fn set_of(protocol: Protocol, bytes: usize) -> Vec<u8> {
    let overhead = protocol.set("k", vec![0; bytes - 100]).len() - (bytes - 100);
    let request = protocol.set("k", vec![b'v'; bytes - overhead]);
    assert_eq!(request.len(), bytes);
    request
}

/// Reads `count` replies, each `hit` or an error that names `limit`, and counts the errors.
#[track_caller]
fn count_errors(client: &mut TcpStream, count: usize, hit: &[u8], limit: &str) -> usize {
    let mut errors = 0;
    for _ in 0..count {
        let line = client.line();
        match hit.strip_prefix(format!("{line}\r\n").as_bytes()) {
            Some(rest) => client.expect_bytes(rest),
            None => {
                has(&line, limit);
                errors += 1;
            }
        }
    }
    errors
}

#[test]
fn a_request_may_have_max_request_bytes_and_no_more() {
    for protocol in BOTH {
        let site = limited(protocol, &["max_request_bytes = '2MiB'"]);
        let (mut client, mut other) = (site.client(), site.client());
        client.send(set_of(protocol, 2 * MIB));
        client.expect_bytes(protocol.stored());
        for bytes in [2 * MIB + 1, 30 * MIB] {
            let request = set_of(protocol, bytes);
            client.send(&request[..bytes - 10]);
            protocol.expect_error(&mut client, "limits.max_request_bytes");
            assert!(site.proxy.metric(QUEUED, &[]) < 3e6);
            protocol.expect_service(&mut other, "other");
            client.send(&request[bytes - 10..]);
            protocol.expect_service(&mut client, "k");
        }
        (site.proxy).wait_for_metric(FAILED, &[("reason", "max_request_bytes")], 2.0);
        site.proxy.wait_for_metric(QUEUED, &[], 0.0);
    }
}

#[test]
fn by_default_a_request_over_256_mib_is_refused_at_its_header() {
    for protocol in BOTH {
        let site = limited(protocol, &[]);
        let mut client = site.client();
        let start = protocol.either("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$", "set k 0 0 ");
        client.send(format!("{start}{}\r\n", 256 * MIB));
        protocol.expect_error(&mut client, "limits.max_request_bytes");
    }
}

#[test]
fn a_memcached_set_over_the_proxys_limit_removes_the_old_value() {
    let site = limited(Memcached, &["max_request_bytes = '2MiB'"]);
    let mut client = site.client();
    for (line, is_silent, removes) in [
        ("set k 0 0 3000000", false, true),
        ("set k 0 0 3000000 noreply", true, true),
        ("ms k 3000000", false, true),
        ("add k 0 0 3000000", false, false),
    ] {
        Memcached.store(&mut client, "k", "old");
        client.send(format!("{line}\r\n{}\r\n", "v".repeat(3_000_000)));
        if !is_silent {
            Memcached.expect_error(&mut client, "limits.max_request_bytes");
        }
        match removes {
            true => Memcached.expect_miss(&mut client, "k"),
            false => Memcached.expect_value(&mut client, "k", "old"),
        }
    }
}

#[test]
fn a_transaction_counts_as_one_request() {
    let site = limited(Redis, &["max_request_bytes = '2MiB'"]);
    let mut client = site.client();
    client.send([b"MULTI\r\n".into(), set_of(Redis, 900_000).repeat(3)].concat());
    client.expect_bytes("+OK\r\n+QUEUED\r\n+QUEUED\r\n");
    Redis.expect_error(&mut client, "limits.max_request_bytes");
    client.pipeline(&[("EXEC", "-EXECABORT"), ("GET k", "$-1")]);
    site.proxy.wait_for_metric(QUEUED, &[], 0.0);
}

#[test]
fn a_request_may_declare_4_000_000_arguments_and_no_more() {
    let site = limited(Redis, &[]);
    let mut other = site.served_client();
    let before = site.proxy.resident_bytes();
    let declare = |count: usize| {
        let mut client = site.client();
        client.send(format!("*{count}\r\n$3\r\nDEL\r\n$200000000\r\nk"));
        client
    };
    let within: Vec<_> = (0..20).map(|_| declare(4_000_000)).collect();
    for count in [4_000_001, i32::MAX as usize] {
        Redis.expect_error(&mut declare(count), "4000000 arguments");
    }
    Redis.expect_service(&mut other, "k");
    // What is only declared takes no memory.
    assert!(site.proxy.resident_bytes() < before + 20 * MIB);
    for mut client in within {
        client.finish();
        assert_eq!(client.rest().0, b"");
    }
}

#[test]
fn a_reply_may_have_max_client_bytes_and_no_more() {
    for protocol in BOTH {
        let limits = ["max_request_bytes = '1MiB'", "max_client_bytes = '2MiB'"];
        let site = limited(protocol, &limits);
        let (mut client, mut direct) = (site.client(), site.direct(0));
        // The limit is on the reply, which has a few bytes more than its value.
        let fits = vec![b'v'; 2 * MIB - protocol.either(12, 26)];
        protocol.store(&mut direct, "k", &fits);
        protocol.expect_value(&mut client, "k", &fits);
        for bytes in [2 * MIB, 30 * MIB] {
            protocol.store(&mut direct, "k", vec![b'v'; bytes]);
            client.send(protocol.get("k"));
            protocol.expect_error(&mut client, "limits.max_client_bytes");
            protocol.expect_service(&mut client, "other");
        }
        (site.proxy).wait_for_metric(FAILED, &[("reason", "max_client_bytes")], 2.0);
        site.proxy.wait_for_metric(QUEUED, &[], 0.0);
        site.expect_no_ejection();
    }
}

#[test]
fn a_list_of_keys_that_is_too_long_is_an_error_for_that_client() {
    let site = Site::with(Redis, 2, |config| {
        (config.set("limits", "max_request_bytes = '1MiB'"))
            .set("limits", "max_client_bytes = '2MiB'")
    });
    for cache in 0..2 {
        assert_eq!(site.direct(cache).call("DEBUG POPULATE 100000"), "+OK");
    }
    let mut client = site.client();
    client.send("KEYS *\r\n");
    Redis.expect_service(&mut site.client(), "other");
    Redis.expect_error(&mut client, "limits.max_client_bytes");
    assert_eq!(client.call("KEYS key:7"), "*1 $5 key:7");
    site.proxy.wait_for_metric(QUEUED, &[], 0.0);
}

#[test]
fn a_client_that_only_writes_is_told_of_max_client_bytes() {
    for protocol in BOTH {
        let limits = ["max_request_bytes = '1MiB'", "max_client_bytes = '8MiB'"];
        let site = limited(protocol, &limits);
        let (mut client, key, value) = (site.client(), "k".repeat(200), vec![b'v'; 10_000]);
        protocol.store(&mut client, &key, &value);
        let requests = protocol.get(&key).repeat(200_000);
        std::thread::scope(|scope| {
            scope.spawn(|| (&client).write_all(&requests).unwrap());
            eventually("the requests queue", || {
                site.proxy.metric(QUEUED, &[]) > 8e6
            });
            protocol.expect_service(&mut site.client(), "other");
            assert!(site.proxy.metric(QUEUED, &[]) < 12e6);
            site.set_request_timeout("200ms");
        });
        let (replies, ending) = client.rest();
        let (hit, mut rest) = (protocol.hit(&key, &value), &replies[..]);
        while let Some(after) = rest.strip_prefix(&hit[..]) {
            rest = after;
        }
        has(&String::from_utf8_lossy(rest), "limits.max_client_bytes");
        assert_eq!(ending, Ending::Eof);
        site.proxy.wait_for_metric(QUEUED, &[], 0.0);
    }
}

/// They differ, because identical reads would be sent as one.
fn hog_keys() -> Vec<String> {
    (0..16).map(|number| format!("{{k}}{number}")).collect()
}

/// Clients that have asked for more than the process may queue, and have read nothing.
fn hogs(site: &Site, protocol: Protocol, value: &[u8]) -> Vec<TcpStream> {
    let mut hogs: Vec<_> = (0..4).map(|_| site.client()).collect();
    let keys = hog_keys();
    keys.iter()
        .for_each(|key| protocol.store(&mut hogs[0], key, value));
    for hog in &mut hogs {
        let requests: Vec<_> = keys.iter().flat_map(|key| protocol.get(key)).collect();
        site.send_through(hog, requests, 16);
    }
    // This is answered after them.
    protocol.expect_service(&mut site.client(), "other");
    assert!(site.proxy.metric(FAILED, &[("reason", "max_queued_bytes")]) > 0.0);
    assert!(site.proxy.metric(QUEUED, &[]) <= 33.0 * MIB as f64);
    hogs
}

const SMALL_PROCESS: [&str; 3] = [
    "max_request_bytes = '4MiB'",
    "max_client_bytes = '32MiB'",
    "max_queued_bytes = '32MiB'",
];

#[test]
fn only_those_who_fill_max_queued_bytes_get_its_errors() {
    for protocol in BOTH {
        let (site, value) = (limited(protocol, &SMALL_PROCESS), vec![b'v'; MIB]);
        let hogs = hogs(&site, protocol, &value);
        let mut other = site.client();
        // Room is kept for those who hold under a 64th of the limit.
        protocol.store(&mut other, "modest", &value[..500_000]);
        protocol.expect_value(&mut other, "modest", &value[..500_000]);

        let mut errors = 0;
        for mut hog in hogs {
            for key in hog_keys() {
                errors += count_errors(
                    &mut hog,
                    1,
                    &protocol.hit(&key, &value),
                    "limits.max_queued_bytes",
                );
            }
        }
        site.proxy.wait_for_metric(FAILED, &[], errors as f64);
        site.proxy.wait_for_metric(QUEUED, &[], 0.0);
    }
}

#[test]
fn clients_that_keep_the_process_full_are_closed() {
    for protocol in BOTH {
        let site = limited(protocol, &SMALL_PROCESS);
        let mut idle = site.served_client();
        let _hogs = hogs(&site, protocol, &vec![b'v'; MIB]);
        site.set_request_timeout("200ms");
        eventually("there is room again", || {
            site.proxy.metric(QUEUED, &[]) <= 24.0 * MIB as f64
        });
        let closed = [("reason", "over_budget")];
        eventually("the close is counted", || {
            site.proxy
                .metric("hrw_pool_closed_connections_total", &closed)
                > 0.0
        });
        wait_until_read(protocol, &mut idle);
    }
}

#[test]
fn a_clients_name_is_not_kept_outside_the_budget() {
    let site = limited(Redis, &[]);
    let mut client = site.client();
    client.send(resp(&[b"CLIENT", b"SETNAME", &vec![b'n'; 2 * MIB]]));
    let is_refused = client.reply().starts_with("-ERR hrw-proxy: ");
    wait_until_read(Redis, &mut client);
    eventually("the name is refused or counted", || {
        is_refused || site.proxy.metric(QUEUED, &[]) >= 2e6
    });
}

#[test]
fn an_inline_command_may_have_64_kib_and_no_more() {
    let site = limited(Redis, &[]);
    let set = |bytes: usize| format!("SET k {}", "v".repeat(bytes - "SET k \r\n".len()));
    assert_eq!(site.client().call(&set(64 << 10)), "+OK");
    has(&site.client().call(&set((64 << 10) + 1)), "too big inline");
}

#[test]
fn a_memcached_line_may_have_1_000_bytes_and_no_more() {
    let site = limited(Memcached, &[]);
    let mut client = site.client();
    for (bytes, reply) in [
        (1000, "NOT_FOUND"),
        (1001, "CLIENT_ERROR"),
        (16 << 10, "CLIENT_ERROR"),
    ] {
        client.send(format!(
            "incr k{}1\r\n",
            " ".repeat(bytes - "incr k1".len())
        ));
        has(&client.line(), reply);
    }
    Memcached.expect_service(&mut client, "k");
}
