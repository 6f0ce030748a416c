//! A proxy before real caches, or before one whose part the test plays.

use std::net::TcpStream;
use std::time::Duration;

use super::*;
use crate::rig::*;

pub const FAILED: &str = "hrw_pool_failed_requests_total";
pub const QUEUED: &str = "hrw_queued_bytes";
const NAMES: [&str; 3] = ["a", "b", "c"];

/// A pinned pool that routes by request. With one worker, all clients share the same links. Nothing
/// is probed or times out, so that a busy machine changes no answer.
pub fn one_worker(protocol: Protocol) -> Config {
    eprintln!("with {protocol:?}");
    (Config::pinned().process("workers = 1"))
        .health("interval = '100h'")
        .listener("key = 'request'")
        .pool(format!("protocol = '{}'", protocol.name()))
        .pool("request_timeout = '1m'")
}

#[track_caller]
pub fn has(text: &str, words: &str) {
    assert!(text.contains(words), "no {words:?} in {text:.2000}");
}

/// Returns once the proxy's only worker has read what was sent to it earlier, on any connection.
#[track_caller]
pub fn wait_until_read(protocol: Protocol, idle_client: &mut TcpStream) {
    for _ in 0..2 {
        idle_client.send(protocol.either("PING\r\n", "mn\r\n"));
        idle_client.expect_bytes(protocol.either("+PONG\r\n", "MN\r\n"));
    }
}

/// The caches are named `a`, `b` and `c`.
pub struct Site {
    pub proxy: Proxy,
    pub caches: Vec<Cache>,
    pub config: Config,
    pub homes: Homes,
    protocol: Protocol,
}

impl Site {
    pub fn start(protocol: Protocol, caches: usize) -> Self {
        Self::with(protocol, caches, |config| config)
    }

    pub fn with(protocol: Protocol, caches: usize, adjust: impl Fn(Config) -> Config) -> Self {
        let caches = (0..caches).map(|_| protocol.cache()).collect();
        Self::before(protocol, caches, adjust)
    }

    pub fn before(
        protocol: Protocol,
        caches: Vec<Cache>,
        adjust: impl Fn(Config) -> Config,
    ) -> Self {
        let add = |config: Config, (name, cache): (_, &Cache)| config.backend(name, cache.address);
        let config = adjust((NAMES.into_iter().zip(&caches)).fold(one_worker(protocol), add));
        Self {
            proxy: Proxy::start(&config),
            homes: Homes::equal(&NAMES[..caches.len()]),
            caches,
            config,
            protocol,
        }
    }

    pub fn client(&self) -> TcpStream {
        connect(self.proxy.address)
    }

    /// A connection to a cache that does not pass through the proxy.
    pub fn direct(&self, cache: usize) -> TcpStream {
        connect(self.caches[cache].address)
    }

    /// A key whose home is that cache.
    pub fn key(&self, cache: usize) -> String {
        self.homes.key_for(&[NAMES[cache]])
    }

    /// A client that has been served by every cache, so that the links are open.
    pub fn served_client(&self) -> TcpStream {
        let mut client = self.client();
        for cache in 0..self.caches.len() {
            self.protocol.store(&mut client, &self.key(cache), "0");
        }
        client
    }

    /// A short timeout is set only while requests are meant to fail.
    pub fn set_request_timeout(&self, timeout: &str) {
        let option = format!("request_timeout = '{timeout}'");
        self.proxy.reload(self.config.clone().pool(option));
    }

    /// Sends requests, and waits until the proxy has passed on `count` of them.
    #[track_caller]
    pub fn send_through(&self, client: &mut TcpStream, requests: impl AsRef<[u8]>, count: usize) {
        let sent = || self.proxy.metric("hrw_backend_requests_total", &[]);
        let before = sent();
        client.send(requests);
        eventually("the requests are sent", || sent() >= before + count as f64);
    }

    /// A figure from a cache's `INFO` or `stats`. Asking for it makes one connection.
    #[track_caller]
    pub fn figure(&self, cache: usize, name: &str) -> usize {
        let mut direct = self.direct(cache);
        direct.send(
            self.protocol
                .either("INFO\r\nQUIT\r\n", "stats\r\nquit\r\n"),
        );
        let text = String::from_utf8(direct.rest().0).unwrap();
        let start = (self.protocol).either(format!("{name}:"), format!("STAT {name} "));
        let value = text.lines().find_map(|line| line.strip_prefix(&start));
        value.expect(name).parse().unwrap()
    }

    /// How many connections a cache has accepted, that of this call included.
    pub fn connections_made(&self, cache: usize) -> usize {
        let name = (self.protocol).either("total_connections_received", "total_connections");
        self.figure(cache, name)
    }

    #[track_caller]
    pub fn wait_for_blocked(&self, cache: usize, clients: usize) {
        let blocked = || self.figure(cache, "blocked_clients");
        eventually_eq("clients are blocked", clients, blocked);
    }

    /// No cache may have been marked down at any time.
    #[track_caller]
    pub fn expect_no_ejection(&self) {
        let up = self.proxy.metric("hrw_backend_up", &[]);
        assert_eq!(up, self.caches.len() as f64);
        assert!(!self.proxy.log().contains("is down"));
    }
}

/// One backend, named `a`, that says what the test tells it to.
pub struct Scripted {
    pub proxy: Proxy,
    pub backend: Manual,
    protocol: Protocol,
}

impl Scripted {
    pub fn start(protocol: Protocol, adjust: impl Fn(Config) -> Config) -> Self {
        let backend = Manual::start();
        let config = one_worker(protocol).backend("a", backend.address);
        Self {
            proxy: Proxy::start(adjust(config)),
            backend,
            protocol,
        }
    }

    /// By the proxy's clock, which counts milliseconds, it is older than any link opened later. For a
    /// newer client the proxy may ask the server whether it has come to want a password.
    pub fn client(&self) -> TcpStream {
        let mut client = connect(self.proxy.address);
        client.send("nonsense\r\n");
        client.line();
        std::thread::sleep(Duration::from_millis(1));
        client
    }

    /// Accepts a link and answers its opening request.
    #[track_caller]
    pub fn accept(&self) -> TcpStream {
        let (mut link, protocol) = (self.backend.accept(), self.protocol);
        link.expect_bytes(protocol.either("*1\r\n$4\r\nPING\r\n", "version\r\n"));
        link.send(protocol.either("+PONG\r\n", "VERSION 1.6.18\r\n"));
        link
    }

    /// A client that has been served, and the link that served it.
    #[track_caller]
    pub fn open(&self) -> (TcpStream, TcpStream) {
        let (mut client, protocol) = (self.client(), self.protocol);
        client.send(protocol.get("first"));
        let mut link = self.accept();
        link.expect_bytes(protocol.get("first"));
        link.send(protocol.miss());
        client.expect_bytes(protocol.miss());
        (client, link)
    }
}
