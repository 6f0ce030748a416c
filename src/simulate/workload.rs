//! Seeded synthetic traces.

use std::ops::RangeInclusive;

use super::trace::{Span, Trace};
use crate::placement::KeyHash;

/// Clock ticks between two connections, on average.
const TICKS: f64 = 1000.0;

/// Clients that arrive at random (Poisson), each open a pool of connections with one key, and close
/// them after a random (exponential) time.
#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    /// Connections in all.
    pub connections: usize,
    /// Connections open at once, on average.
    pub live: usize,
    /// Distinct keys.
    pub keys: usize,
    /// The exponent of the keys' popularity: 0 is uniform.
    pub zipf: f64,
    /// The part of all clients that use one key, on top of its own popularity.
    pub viral_share: f64,
    /// Connections in a client's pool.
    pub pool: RangeInclusive<usize>,
    /// Decides the arrivals and the keys' names, and so their homes.
    pub seed: u64,
}

impl Workload {
    /// The bytes of the key at `index`.
    pub fn key_name(&self, index: usize) -> String {
        format!("key-{}-{index}", self.seed)
    }

    /// The same trace for the same workload, every time. Sizes of 0 act as 1.
    pub fn trace(&self) -> Trace {
        let mut rng = fastrand::Rng::with_seed(self.seed);
        let keys = self.keys.max(1);
        let popularity = Zipf::new(keys, self.zipf);
        let smallest = (*self.pool.start()).max(1);
        let largest = (*self.pool.end()).max(smallest);
        let mean_pool = (smallest + largest) as f64 / 2.0;

        let mut spans = Vec::with_capacity(self.connections);
        let mut start = 0;
        while spans.len() < self.connections {
            start += exponential(mean_pool * TICKS, &mut rng);
            let end = start + exponential(self.live as f64 * TICKS, &mut rng);
            let key = if rng.f64() < self.viral_share {
                keys - 1
            } else {
                popularity.sample(&mut rng)
            };
            let pool = rng
                .usize(smallest..=largest)
                .min(self.connections - spans.len());
            spans.extend(std::iter::repeat_n(Span { start, end, key }, pool));
        }
        let hashes = (0..keys).map(|index| KeyHash::of(self.key_name(index).as_bytes()));
        Trace::new(hashes.collect(), spans)
    }
}

fn exponential(mean: f64, rng: &mut fastrand::Rng) -> u64 {
    (-mean * (1.0 - rng.f64()).ln()) as u64
}

/// Running sums of `1 / rank^exponent`.
pub(super) struct Zipf(Vec<f64>);

impl Zipf {
    pub fn new(count: usize, exponent: f64) -> Self {
        let sums = (1..=count).scan(0.0, |sum, rank| {
            *sum += (rank as f64).powf(-exponent);
            Some(*sum)
        });
        Self(sums.collect())
    }

    pub fn sample(&self, rng: &mut fastrand::Rng) -> usize {
        let last = self.0.len() - 1;
        let point = rng.f64() * self.0[last];
        self.0[..last].partition_point(|&sum| sum <= point)
    }
}
