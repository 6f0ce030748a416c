//! The rows of each table.

use crate::proxy::Proxy::{self, Bounded, Haproxy, Pinned, Twemproxy};

const EIGHT: &[u32] = &[1; 8];
const WEIGHTED: &[u32] = &[1, 2, 4, 1, 2, 4, 1, 2, 4];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Table {
    /// One key with 40% of reads, before eight equal caches
    Viral,
    /// Reads of four keys, of which one is always the same
    MultiKey,
    /// Skewed and uniform keys with writes, before nine weighted caches
    Workloads,
}

#[derive(Clone, Copy)]
pub struct Traffic {
    pub name: &'static str,
    pub zipf: f64,
    /// The part of requests that have the hot key, once it has appeared.
    pub viral_share: f64,
    pub write_share: f64,
    pub keys_in_a_read: usize,
}

pub struct Case {
    pub traffic: Traffic,
    pub proxy: Proxy,
    pub connections: usize,
    pub weights: &'static [u32],
}

const fn traffic(name: &'static str, zipf: f64, viral_share: f64, write_share: f64) -> Traffic {
    Traffic {
        name,
        zipf,
        viral_share,
        write_share,
        keys_in_a_read: 1,
    }
}

const VIRAL: Traffic = traffic("One key, 40%", 0.0, 0.4, 0.0);
const MULTI_KEY: Traffic = Traffic {
    keys_in_a_read: 4,
    ..traffic("In every read of 4", 0.0, 1.0, 0.0)
};
const WORKLOADS: [Traffic; 5] = [
    traffic("Uniform, 5% writes", 0.0, 0.0, 0.05),
    traffic("Zipf 0.9, 5% writes", 0.9, 0.0, 0.05),
    traffic("Zipf 0.9, 5% writes, one key 25%", 0.9, 0.25, 0.05),
    traffic("Zipf 1.2, 5% writes", 1.2, 0.0, 0.05),
    traffic("Zipf 1.2, 13% writes", 1.2, 0.0, 0.13),
];

impl Table {
    pub fn cases(self) -> Vec<Case> {
        let (traffic, weights, proxies): (&[_], _, &[_]) = match self {
            Self::Viral => (
                &[VIRAL],
                EIGHT,
                &[
                    (Twemproxy, 256),
                    (Haproxy, 256),
                    (Bounded(1), 8),
                    (Bounded(4), 8),
                    (Bounded(1), 256),
                    (Bounded(4), 256),
                    (Pinned(1), 8),
                    (Pinned(1), 256),
                    (Pinned(4), 256),
                ],
            ),
            Self::MultiKey => (
                &[MULTI_KEY],
                EIGHT,
                &[
                    (Twemproxy, 256),
                    (Bounded(1), 8),
                    (Bounded(4), 256),
                    (Pinned(1), 256),
                ],
            ),
            Self::Workloads => (
                &WORKLOADS,
                WEIGHTED,
                &[(Twemproxy, 64), (Bounded(1), 64), (Bounded(4), 64)],
            ),
        };
        let rows = |&traffic| {
            (proxies.iter()).map(move |&(proxy, connections)| Case {
                traffic,
                proxy,
                connections,
                weights,
            })
        };
        traffic.iter().flat_map(rows).collect()
    }
}
