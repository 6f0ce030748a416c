//! The length and key that open a connection, well-formed and otherwise.

use std::io::{ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use socket2::SockRef;

use crate::rig::*;

/// Pinned, so that however many connections a key has, they all belong at its home.
fn start(options: &[&str]) -> (NamedFleet, Proxy) {
    let fleet = NamedFleet::start(&["a", "b", "c", "d", "e"].map(|name| (name, 1.0)));
    // Unless a test says otherwise, a reset cannot be the deadline's doing.
    let config = fleet
        .add_to(Config::pinned())
        .listener("header_timeout = '1h'");
    let proxy = Proxy::start(options.iter().fold(config, Config::listener));
    (fleet, proxy)
}

/// Waits until `count` clients have been rejected for `reason`.
#[track_caller]
fn expect_rejected(proxy: &Proxy, reason: &str, count: usize) {
    proxy.wait_for_metric(
        "hrw_rejected_connections_total",
        &[("reason", reason)],
        count as f64,
    );
}

#[test]
fn a_header_may_be_split_anywhere() {
    let (key, payload) = (b"\0user:\xff\r\n42", b"\0\x03get x\r\n");
    for (option, padding) in [("length_bytes = 2", &[][..]), ("length_bytes = 4", &[0, 0])] {
        let (fleet, proxy) = start(&[option]);
        let bytes = [padding, &header(key), payload].concat();
        let mut clients = Vec::new();
        for offset in 1..bytes.len() {
            let mut client = connect(proxy.address);
            client.send(&bytes[..offset]);
            clients.push((client, &bytes[offset..]));
        }
        proxy.wait_for_metric("hrw_open_connections", &[], clients.len() as f64);
        proxy.wait_for_metric(
            "hrw_waiting_connections",
            &[],
            (clients.len() - payload.len()) as f64,
        );
        for (mut client, remainder) in clients {
            client.send(remainder);
            client.finish();
            assert_eq!(client.line(), fleet.homes.of(key));
            client.expect_rest(payload, Ending::Eof);
        }
    }
}

#[test]
fn header_payload_and_end_may_come_together() {
    let (fleet, proxy) = start(&[]);
    for length in [0, 1, 1000, 4096, 16_384, 40_000] {
        let (key, payload) = (format!("key:{length}"), seeded_bytes(1, length));
        let mut client = connect(proxy.address);
        SockRef::from(&client).set_tcp_cork(true).unwrap();
        client.send([header(&key), payload.clone()].concat());
        client.finish();
        assert_eq!(client.line(), fleet.homes.of(&key));
        client.expect_rest(payload, Ending::Eof);
    }
}

// Holding the handshake's last ACK for data that never comes would cost 200 ms.
#[test]
fn a_backend_that_speaks_first_is_heard_at_once() {
    let (fleet, proxy) = start(&[]);
    assert_no_stall(Duration::from_millis(150), || {
        let start = Instant::now();
        assert_eq!(proxy.backend_of("key"), fleet.homes.of("key"));
        start.elapsed()
    });
}

#[test]
fn keys_up_to_the_limit_count_in_full_and_longer_ones_are_refused() {
    let limits: [(&[&str], usize); 3] = [
        (&[], 1024),
        (&["max_key_bytes = 1"], 1),
        (&["max_key_bytes = 65535"], 65_535),
    ];
    for (options, limit) in limits {
        let (fleet, proxy) = start(options);
        for last_byte in 0..8 {
            let key = [vec![b'k'; limit - 1], vec![last_byte]].concat();
            assert_eq!(proxy.backend_of(&key), fleet.homes.of(&key));
        }
        if let Ok(too_long) = u16::try_from(limit + 1) {
            let mut client = connect(proxy.address);
            client.send(too_long.to_be_bytes());
            client.expect_reset();
            expect_rejected(&proxy, "key_too_long", 1);
        }
    }
}

#[test]
fn a_wide_length_is_judged_by_all_four_bytes() {
    let (_fleet, proxy) = start(&["length_bytes = 4", "max_key_bytes = 65535"]);
    for length in [0x1_0000, 0x1_0003, u32::MAX] {
        let mut client = connect(proxy.address);
        client.send([&length.to_be_bytes()[..], b"key"].concat());
        client.expect_reset();
    }
    expect_rejected(&proxy, "key_too_long", 3);
}

#[test]
fn an_empty_key_is_refused() {
    let (_fleet, proxy) = start(&[]);
    proxy.connect("").expect_reset();
    expect_rejected(&proxy, "empty_key", 1);
}

#[test]
fn a_header_that_ends_early_is_refused() {
    let (fleet, proxy) = start(&[]);
    let header = header("key");
    for length in 1..header.len() {
        let mut client = connect(proxy.address);
        client.send(&header[..length]);
        client.finish();
        client.expect_reset();
    }
    expect_rejected(&proxy, "header_truncated", header.len() - 1);
    assert!(fleet.mocks.iter().all(|mock| mock.accepted() == 0));
}

#[test]
fn one_deadline_covers_the_whole_header_and_nothing_after_it() {
    let (_fleet, proxy) = start(&["header_timeout = '700ms'"]);
    let mut served = proxy.connect("key");
    served.line();

    let start = Instant::now();
    let (mut silent, mut dripping) = (connect(proxy.address), connect(proxy.address));
    dripping
        .set_read_timeout(Some(Duration::from_millis(100)))
        .unwrap();
    let failure = header([b'k'; 100]).into_iter().find_map(|byte| {
        let outcome = dripping
            .write_all(&[byte])
            .and_then(|()| uninterrupted(|| dripping.read(&mut [0])));
        Some(outcome.map_err(|error| error.kind()))
            .filter(|outcome| *outcome != Err(ErrorKind::WouldBlock))
    });
    assert_eq!(failure, Some(Err(ErrorKind::ConnectionReset)));
    assert!(start.elapsed() >= Duration::from_millis(700));
    silent.expect_reset();
    expect_rejected(&proxy, "header_timeout", 2);

    served.send("still here\n");
    assert_eq!(served.line(), "still here");
}

#[test]
fn a_client_without_a_header_is_reset_and_its_protocol_is_logged_but_not_its_bytes() {
    let openings: [(&str, &[u8]); 4] = [
        ("memcached", b"get hunter2\r\n"),
        ("redis", b"*2\r\n$4\r\nAUTH\r\n$7\r\nhunter2\r\n"),
        (
            "tls",
            b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03hunter2",
        ),
        ("http", b"GET /hunter2 HTTP/1.1\r\n\r\n"),
    ];
    for (protocol, opening) in openings {
        let (_fleet, proxy) = start(&[]);
        let mut client = connect(proxy.address);
        client.send(opening);
        client.expect_reset();
        expect_rejected(&proxy, "key_too_long", 1);
        eventually(&format!("the log names {protocol} and the header"), || {
            let log = proxy.log().to_lowercase();
            log.lines()
                .any(|line| line.contains(protocol) && line.contains("header"))
        });
        assert!(!proxy.log().contains("hunter2"));
    }
}

#[test]
fn a_bare_connect_and_close_is_counted_and_not_logged() {
    let (_fleet, proxy) = start(&[]);
    proxy.wait_for_log("ready");
    let lines_before = proxy.log().lines().count();
    // Load balancers probe in both ways.
    drop(connect(proxy.address));
    connect(proxy.address).reset();
    expect_rejected(&proxy, "no_data", 2);

    // Lines are written in order, so this one shows that no other is on its way.
    connect(proxy.address).send("*1\r\n$4\r\nPING\r\n");
    proxy.wait_for_log("Redis");
    assert_eq!(proxy.log().lines().count(), lines_before + 1);
}
