//! Keys that do not come from a routing header, the PROXY protocol, and chains of proxies.

mod addresses;
mod chain;
mod haproxy;
mod proxy_protocol;
mod sni;

use std::net::{SocketAddr, TcpStream};

use socket2::{Domain, SockRef, Socket, Type};

use crate::rig::*;

/// Where [`connect`] comes from.
const TRUST_LOOPBACK: &str = "proxy_protocol_from = ['127.0.0.1']";

/// A proxy whose one backend echoes the routing header, so that a client is told its own key.
struct Mirror {
    proxy: Proxy,
    backend: Mock,
}

impl Mirror {
    fn start(listener_options: &[&str]) -> Self {
        Self::with(
            listener_options
                .iter()
                .fold(Config::pinned(), Config::listener),
        )
    }

    fn with(config: Config) -> Self {
        let backend = Mock::start(echo);
        // So that a reset cannot be the deadline's doing.
        let config = config.listener("header_timeout = '1h'");
        let config = config.pool("send_header = true");
        let proxy = Proxy::start(config.backend("mirror", backend.address));
        Self { proxy, backend }
    }

    fn send(&self, bytes: impl AsRef<[u8]>) -> TcpStream {
        let mut client = connect(self.proxy.address);
        client.send(bytes);
        client
    }

    /// A client that sends `bytes` is reset, counted under `reason`, and reaches no backend.
    #[track_caller]
    fn expect_refusal(&self, bytes: impl AsRef<[u8]>, reason: &str) {
        let (before, accepted) = (rejected(&self.proxy, reason), self.backend.accepted());
        self.send(bytes).expect_reset();
        eventually_eq(reason, before + 1.0, || rejected(&self.proxy, reason));
        assert_eq!(self.backend.accepted(), accepted);
    }

    /// Sends `greeting`, a payload and FIN: first in one segment, then split at every offset.
    #[track_caller]
    fn expect_at_every_split(&self, greeting: &[u8], key: &str, passed_on: &[u8]) {
        let payload = b"\r\n\0payload";
        let bytes = [greeting, payload].concat();
        let expected = [&header(key), passed_on, payload].concat();
        let clients: Vec<_> = (0..greeting.len())
            .map(|at| self.send(&bytes[..at]))
            .collect();
        (self.proxy).wait_for_metric("hrw_waiting_connections", &[], clients.len() as f64);
        for (at, mut client) in clients.iter().enumerate() {
            SockRef::from(client).set_tcp_cork(true).unwrap();
            std::io::Write::write_all(&mut client, &bytes[at..]).unwrap();
            client.finish();
        }
        for mut client in clients {
            client.expect_rest(&expected, Ending::Eof);
        }
    }
}

fn rejected(proxy: &Proxy, reason: &str) -> f64 {
    let found = (proxy.metrics()).find("hrw_rejected_connections_total", &[("reason", reason)]);
    found.unwrap_or(0.0)
}

fn end(text: &str) -> SocketAddr {
    text.parse().unwrap()
}

/// Connects from another loopback address.
fn connect_from(ip: &str, address: SocketAddr) -> TcpStream {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None).unwrap();
    let source = SocketAddr::new(ip.parse().unwrap(), 0);
    socket.bind(&source.into()).unwrap();
    socket.connect(&address.into()).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.into()
}

/// Probes a pool's backends often enough to watch, and patiently enough for a busy machine.
fn probed(config: Config, kind: &str) -> Config {
    (config.health(format!("probe = '{kind}'")))
        .health("interval = '20ms'")
        .health("timeout = '10s'")
}

/// Only a failed probe can mark the backend down here, and only a passed one can bring it back.
#[track_caller]
fn expect_probes_to_follow(cache: &mut Cache, proxy: &Proxy) {
    cache.kill();
    proxy.wait_for_metric("hrw_backend_up", &[], 0.0);
    cache.restart();
    proxy.wait_for_metric("hrw_backend_up", &[], 1.0);
}
