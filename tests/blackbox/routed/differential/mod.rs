//! The same requests go through the proxy and to one server, and the replies must be the same bytes.
//!
//! `DIFFERENTIAL_SEEDS` says how many seeds each random test runs, and `DIFFERENTIAL_FIRST_SEED` where
//! it starts. A failure names its seed.

mod memcached;
mod pair;
mod redis;
mod template;

use std::iter::Sum;
use std::thread;

use fastrand::Rng;

use crate::rig::setting;

const CONNECTIONS_A_CLIENT: usize = 12;

/// One of a seed's clients. Its connections follow one another, and its keys outlast them.
struct Client {
    rng: Rng,
    /// Part of all its keys, so that what others do meanwhile cannot change its replies.
    name: String,
    /// Whether there are no others, so that it may read or change the whole pool.
    is_alone: bool,
}

#[derive(Debug, Default)]
struct Totals {
    compared: usize,
    refused: usize,
}

impl Sum for Totals {
    fn sum<Parts: Iterator<Item = Self>>(parts: Parts) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            compared: sum.compared + part.compared,
            refused: sum.refused + part.refused,
        })
    }
}

/// Calls `compare` for each connection of each seed. Odd seeds have several clients at once, whose
/// requests mix on the links.
fn for_each_seed(empty_caches: impl Fn(), compare: impl Fn(&mut Client) -> Totals + Sync) {
    let first = setting("DIFFERENTIAL_FIRST_SEED", 0);
    let run_seed = |seed: u64| {
        empty_caches();
        let (count, compare) = (1 + seed % 2 * 2, &compare);
        thread::scope(|scope| {
            let start = |index| {
                let mut client = Client {
                    rng: Rng::with_seed(seed * 4 + index),
                    name: format!("{seed}.{index}"),
                    is_alone: count == 1,
                };
                scope.spawn(move || {
                    let connections = (0..CONNECTIONS_A_CLIENT).map(|_| compare(&mut client));
                    connections.sum::<Totals>()
                })
            };
            let clients: Vec<_> = (0..count).map(start).collect();
            let totals = clients.into_iter().map(|client| client.join());
            totals
                .map(|totals| totals.unwrap_or_else(|_| panic!("seed {seed} failed")))
                .sum::<Totals>()
        })
    };
    let seeds = first..first + setting("DIFFERENTIAL_SEEDS", 12);
    let totals: Totals = seeds.map(run_seed).sum();
    println!("{totals:?}");
    assert!(totals.compared > 4 * totals.refused, "{totals:?}");
}

/// Enough of some bytes to know them by.
fn shown(bytes: &[u8]) -> String {
    bytes[..bytes.len().min(400)].escape_ascii().to_string()
}
