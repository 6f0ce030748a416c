//! Servers that accept and hang up, because they are full or because of what a client sent.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::{default_probes, wait_for_probes};
use crate::rig::*;

/// A request, and how the answer of a server with room begins.
type Question = (&'static str, &'static str);
const VERSION: Question = ("version\r\n", "VERSION");
const PING: Question = ("PING\r\n", "+PONG");

fn is_served(stream: &mut TcpStream, (request, answer): Question) -> bool {
    stream.write_all(request.as_bytes()).is_ok()
        && stream.try_line().is_ok_and(|line| line.starts_with(answer))
}

/// Takes every connection that the server allows. One of its places may be a probe's for a moment.
fn fill(address: SocketAddr, question: Question) -> Vec<TcpStream> {
    let streams = (0..200).filter_map(|_| try_connect(address).ok());
    let held: Vec<_> = streams
        .filter_map(|mut stream| is_served(&mut stream, question).then_some(stream))
        .collect();
    assert!(held.len() < 200, "it has no limit");
    held
}

fn only_its_own_share_fails(full: Cache, others: [Cache; 3], question: Question) {
    const CLIENTS: usize = 400;
    let hogs = fill(full.address, question);
    let config = (["b", "c", "d"].iter().zip(&others)).fold(
        default_probes().backend("a", full.address),
        |config, (name, cache)| config.backend(name, cache.address),
    );
    // Routine probes are too rare to find it in time, so its clients' failures have to.
    let proxy = Proxy::start(config.clone().health("interval = '30s'"));
    // Clients that stay, with few keys, so that many of them overflow.
    let homes = Homes::equal(&["a", "b", "c", "d"]);
    let keys = ["a", "b", "b", "b"].map(|home| homes.key_for(&[home]));
    let mut clients = Vec::new();
    for (tried, key) in keys.iter().cycle().take(CLIENTS).enumerate() {
        // All of them could come in the milliseconds that the confirming probe takes.
        if tried - clients.len() == 10 {
            proxy.wait_for_log("backend is down");
        }
        let mut client = proxy.connect(key);
        clients.extend(is_served(&mut client, question).then_some(client));
    }
    let failed = CLIENTS - clients.len();
    assert!(failed <= CLIENTS / 4, "{failed} clients failed");
    let line = proxy.wait_for_log("backend is down");
    assert!(line.contains("at its connection limit"), "{line}");

    drop(hogs);
    proxy.reload(config);
    proxy.wait_for_health("a", true);
}

#[test]
fn a_memcached_at_its_limit_goes_down_and_draws_no_other_keys() {
    let others = [(); 3].map(|()| Cache::memcached());
    only_its_own_share_fails(Cache::memcached_with(&["-c", "40"]), others, VERSION);
}

#[test]
fn a_redis_at_its_limit_goes_down_and_draws_no_other_keys() {
    let others = [(); 3].map(|()| Cache::redis());
    only_its_own_share_fails(Cache::redis_with(&["--maxclients", "5"]), others, PING);
}

#[test]
fn a_full_cache_goes_down_with_no_client_to_show_it() {
    let redis = Cache::redis_with(&["--maxclients", "5"]);
    let hogs = fill(redis.address, PING);
    let proxy = Proxy::start(default_probes().backend("a", redis.address));
    proxy.wait_for_health("a", false);
    drop(hogs);
    proxy.wait_for_health("a", true);
}

#[test]
fn a_server_that_hangs_up_without_a_word_is_down_until_it_stops() {
    let is_full = Arc::new(AtomicBool::new(true));
    let seen = Arc::clone(&is_full);
    let backend = Mock::start(move |stream| {
        if !seen.load(SeqCst) {
            echo(stream);
        }
    });
    let config = Config::bounded().health("interval = '100ms'");
    let proxy = Proxy::start(config.backend("a", backend.address));
    for _ in 0..3 {
        proxy.connect("key").rest();
    }
    assert!(proxy.wait_for_log("backend is down").contains("hangs up"));
    wait_for_probes(&backend, 4);
    assert!(!proxy.log().contains("backend is up"));
    is_full.store(false, SeqCst);
    proxy.wait_for_health("a", true);
}

#[test]
fn clients_that_a_healthy_server_hangs_up_on_cannot_take_it_down() {
    let (memcached, redis) = (Cache::memcached(), Cache::redis());
    let greeter = Mock::start(|mut stream| stream.send("the time is noon\n"));
    let provocations = [
        (memcached.address, "quit\r\n"),
        (redis.address, "*1\r\n$-5\r\n"),
        (redis.address, "POST / HTTP/1.1\r\n\r\n"),
        (greeter.address, ""),
    ];
    let proxies = provocations.map(|(address, request)| {
        (
            Proxy::start(default_probes().backend("a", address)),
            request,
        )
    });
    // Long enough for probes that the clients have prompted, and for three that they have not.
    let until = std::time::Instant::now() + std::time::Duration::from_secs(4);
    while std::time::Instant::now() < until {
        for (proxy, request) in &proxies {
            let mut client = connect(proxy.address);
            client.send([header("key"), request.as_bytes().into()].concat());
            client.rest();
            assert_eq!(proxy.metric("hrw_backend_up", &[]), 1.0, "{request:?}");
        }
    }
    for (proxy, _) in proxies {
        assert_eq!(
            proxy.metric("hrw_backend_errors_total", &[("kind", "probe")]),
            0.0
        );
    }
}
