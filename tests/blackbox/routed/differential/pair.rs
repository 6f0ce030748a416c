//! Four caches behind a proxy, and one more to compare them with.

use std::io::Write;
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use fastrand::Rng;

use crate::rig::{Cache, Wire, connect};
use crate::routed::Fleet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Routing {
    ByRequest,
    SplitTransactions,
    ByConnection,
}

pub struct Pair {
    pub routing: Routing,
    pub reference: Cache,
    pub fleet: Fleet,
}

impl Pair {
    pub fn start(protocol: &str, routing: Routing, cache: impl Fn() -> Cache) -> Self {
        Self {
            routing,
            reference: cache(),
            fleet: Fleet::start(protocol, cache, |config| match routing {
                Routing::ByRequest => config,
                Routing::SplitTransactions => config.pool("split_transactions = true"),
                Routing::ByConnection => config.listener("key = 'header'"),
            }),
        }
    }

    pub fn servers(&self) -> impl Iterator<Item = &Cache> {
        self.fleet.caches.iter().chain([&self.reference])
    }

    /// A connection through the proxy. `key` places it, where connections are placed.
    pub fn connect(&self, key: &str) -> TcpStream {
        match self.routing {
            Routing::ByConnection => self.fleet.proxy.connect(key),
            _ => connect(self.fleet.proxy.address),
        }
    }
}

/// Sends `bytes`, which must make the peer hang up, and returns all that it answers.
pub fn exchange(stream: TcpStream, bytes: &[u8]) -> Vec<u8> {
    exchange_pieces(stream, &[bytes])
}

/// The same, with the bytes cut at random places.
pub fn exchange_cut(stream: TcpStream, bytes: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut cuts = vec![0, bytes.len()];
    for _ in 0..rng.usize(..8) {
        let first = rng.usize(..bytes.len());
        cuts.extend((first..bytes.len()).take(rng.usize(1..6)));
    }
    cuts.sort_unstable();
    cuts.dedup();
    let pieces: Vec<_> = cuts.windows(2).map(|cut| &bytes[cut[0]..cut[1]]).collect();
    exchange_pieces(stream, &pieces)
}

fn exchange_pieces(mut stream: TcpStream, pieces: &[&[u8]]) -> Vec<u8> {
    let mut writer = stream.try_clone().expect("a second handle");
    thread::scope(|scope| {
        scope.spawn(move || {
            // A peer that hangs up too early is found out by its replies.
            for piece in pieces {
                if writer.write_all(piece).is_err() {
                    break;
                }
                // Without a pause, the peer would mostly read the pieces as one.
                thread::sleep(Duration::from_micros(100));
            }
        });
        stream.rest().0
    })
}
