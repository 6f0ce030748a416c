//! What happens to a byte stream, on each of the relay's paths.

use std::io::{ErrorKind, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::AsRawFd;
use std::time::Duration;

use crate::rig::*;

/// Makes `copy`, `splice` and `auto` tests from a function of a [`Link`], with these pool options.
macro_rules! on_every_path {
    ($scenario:ident $(, $option:literal)*) => {
        mod $scenario {
            on_every_path!(@path copy, $scenario $(, $option)*);
            on_every_path!(@path splice, $scenario $(, $option)*);
            on_every_path!(@path auto, $scenario $(, $option)*);
        }
    };
    (@path $path:ident, $scenario:ident $(, $option:literal)*) => {
        #[test]
        fn $path() {
            let link = super::Link::start(stringify!($path), &[$($option),*]);
            super::$scenario(&link);
            link.check_path(stringify!($path));
        }
    };
}

mod endings;
mod failures;
mod flow;
mod linger;
mod moves;
mod quiet;
mod reuse;
mod timeouts;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// A proxy before a backend that the test plays. It has one worker, so that all its connections
/// share a buffer and pipes.
struct Link {
    proxy: Proxy,
    backend: Manual,
}

impl Link {
    fn start(path: &str, pool_options: &[&str]) -> Self {
        let backend = Manual::start();
        let config = Config::bounded()
            .backend("a", backend.address)
            .process("workers = 1")
            .process(format!("relay = '{path}'"));
        let proxy = Proxy::start(pool_options.iter().fold(config, Config::pool));
        Self { proxy, backend }
    }

    /// The client's and the backend's ends of a new connection that the proxy is already relaying.
    fn open(&self) -> (TcpStream, TcpStream) {
        let mut client = self.proxy.connect("key");
        let mut server = self.backend.accept();
        transfer(&mut server, &mut client, 1);
        (client, server)
    }

    /// Plays `scenario` with the client as its first party, then with the backend as its first.
    fn each_way(&self, mut scenario: impl FnMut(TcpStream, TcpStream)) {
        println!("client first");
        let (client, server) = self.open();
        scenario(client, server);
        println!("backend first");
        let (client, server) = self.open();
        scenario(server, client);
    }

    /// The proxy finds all that `events` did at one wake-up.
    fn at_once<T>(&self, events: impl FnOnce() -> T) -> T {
        self.proxy.freeze();
        let outcome = events();
        self.proxy.thaw();
        outcome
    }

    #[track_caller]
    fn expect_closed(&self, reason: &str, count: f64) {
        let labels = [("reason", reason)];
        self.proxy
            .wait_for_metric("hrw_pool_closed_connections_total", &labels, count);
    }

    fn spliced_bytes(&self) -> f64 {
        self.proxy.metric("hrw_spliced_bytes_total", &[])
    }

    /// Checks that a forced path was the one taken, and that the scenario left nothing behind.
    fn check_path(&self, path: &str) {
        self.proxy.wait_until_idle();
        let relayed = self.proxy.metric("hrw_backend_bytes_total", &[]);
        let spliced = self.spliced_bytes();
        match path {
            "copy" => assert_eq!(spliced, 0.0),
            "splice" => assert!(spliced > relayed / 2.0, "spliced {spliced} of {relayed}"),
            _ => {}
        }
    }
}

/// Sends `length` bytes and checks that they arrive.
#[track_caller]
fn transfer(from: &mut TcpStream, to: &mut TcpStream, length: usize) {
    let bytes = seeded_bytes(length as u64, length);
    std::thread::scope(|scope| {
        scope.spawn(|| from.send(&bytes));
        to.expect_bytes(&bytes);
    });
}

/// Sends until everything on the way to a receiver that is not reading is full. Returns what it sent.
#[track_caller]
fn fill(sender: &mut TcpStream) -> Vec<u8> {
    sender
        .set_write_timeout(Some(Duration::from_millis(50)))
        .unwrap();
    let mut sent = Vec::new();
    while sent.len() < 128 * MIB {
        let chunk = seeded_bytes(sent.len() as u64, 64 * KIB);
        match uninterrupted(|| sender.write(&chunk)) {
            Ok(length) => sent.extend_from_slice(&chunk[..length]),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                sender.set_write_timeout(Some(PATIENCE)).unwrap();
                return sent;
            }
            Err(error) => panic!("send: {error}"),
        }
    }
    panic!("the sender was never held back");
}

/// Bytes written to `stream` that the proxy's host has not acknowledged.
#[allow(unsafe_code)]
fn unacknowledged(stream: &TcpStream) -> usize {
    let mut bytes: libc::c_int = 0;
    // SAFETY: the descriptor is open, and TIOCOUTQ writes one `int` through the pointer.
    let result = unsafe { libc::ioctl(stream.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) };
    assert_eq!(result, 0);
    bytes.try_into().unwrap()
}

/// Sends `bytes` and waits until the proxy's host has them, so that a reset cannot overtake them.
#[track_caller]
fn deliver(stream: &mut TcpStream, bytes: impl AsRef<[u8]>) {
    stream.send(bytes);
    eventually("the bytes are acknowledged", || unacknowledged(stream) == 0);
}

/// The fields of each line in `/proc/net/tcp` for a socket whose peer is `address`.
fn sockets_towards(address: SocketAddr) -> Vec<Vec<String>> {
    let SocketAddr::V4(address) = address else {
        panic!("{address} is not IPv4");
    };
    let ip = u32::from_ne_bytes(address.ip().octets());
    let peer = format!("{ip:08X}:{:04X}", address.port());
    let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
    (table.lines())
        .filter(|line| line.split_whitespace().nth(2) == Some(&peer))
        .map(|line| line.split_whitespace().map(String::from).collect())
        .collect()
}

/// Gives a proxy that would do the wrong thing the time to do it. No test needs this to pass.
fn dawdle() {
    std::thread::sleep(Duration::from_millis(100));
}
