//! Thousands of clients share a few links.

use std::net::TcpStream;

use super::*;

const CLIENTS: usize = 5000;
/// A link from each of two workers, and the test's own connections.
const HANDFUL: usize = 8;

/// Each client writes a key of its own and reads it back, all at once. `exchange` gives the requests
/// and replies for that.
fn expect_few_connections(
    fleet: &Fleet,
    open: impl Fn(&Proxy, &str) -> TcpStream,
    exchange: impl Fn(&str) -> [String; 2],
) {
    let keys = || (0..CLIENTS).map(|number| format!("{number:04}"));
    let descriptors = fleet.proxy.open_descriptors();
    let mut clients: Vec<_> = keys()
        .map(|key| (open(&fleet.proxy, &key), exchange(&key)))
        .collect();
    for (stream, [requests, _]) in &mut clients {
        stream.send(requests);
    }
    for (stream, [_, replies]) in &mut clients {
        stream.expect_bytes(replies);
    }

    let counters = Counters::of_each(fleet);
    for cache in &counters {
        assert!(cache.hits > CLIENTS / 5, "{counters:?}");
        assert!(cache.connections <= HANDFUL, "{counters:?}");
    }
    let taken = fleet.proxy.open_descriptors() - descriptors;
    let most = CLIENTS + HANDFUL * counters.len();
    assert!((CLIENTS..=most).contains(&taken), "{taken} descriptors");
}

fn redis_exchange(key: &str) -> [String; 2] {
    [
        format!("SET {key} {key}\r\nGET {key}\r\n"),
        format!("+OK\r\n$4\r\n{key}\r\n"),
    ]
}

fn memcached_exchange(key: &str) -> [String; 2] {
    [
        format!("set {key} 0 0 4\r\n{key}\r\nget {key}\r\n"),
        format!("STORED\r\nVALUE {key} 0 4\r\n{key}\r\nEND\r\n"),
    ]
}

/// The cases run in turn, since together they would need more descriptors than many systems allow.
#[test]
fn five_thousand_clients_make_a_handful_of_connections_and_take_a_descriptor_each() {
    for key in ["request", "header"] {
        let adjust = |config| without_probes(config).listener(format!("key = '{key}'"));
        let open = |proxy: &Proxy, name: &str| match key {
            "header" => proxy.connect(name),
            _ => connect(proxy.address),
        };
        let fleet = Fleet::start("redis", Cache::redis, adjust);
        expect_few_connections(&fleet, open, redis_exchange);
        let fleet = Fleet::start("memcached", Cache::memcached, adjust);
        expect_few_connections(&fleet, open, memcached_exchange);
    }
}
