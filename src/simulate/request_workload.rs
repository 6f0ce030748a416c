//! Seeded synthetic requests.

use std::time::Duration;

use super::workload::Zipf;

/// Requests, each for a key chosen at random.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RequestWorkload {
    /// Distinct keys.
    pub keys: usize,
    /// The exponent of the keys' popularity: 0 is uniform.
    pub zipf: f64,
    /// The part of all requests that are for one key, on top of its own popularity.
    pub viral_share: f64,
    /// The part of requests that write their key, whichever that is.
    pub write_share: f64,
    /// Decides the order of requests and the keys' names, and so their homes.
    pub seed: u64,
}

/// One request of a [`RequestWorkload`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Drawn {
    pub key: String,
    pub is_write: bool,
}

impl RequestWorkload {
    /// The key that has the `viral_share`.
    pub fn viral_key(&self) -> String {
        self.key_name(self.keys.saturating_sub(1))
    }

    /// The key at `index` in order of popularity.
    pub fn key_name(&self, index: usize) -> String {
        format!("key-{}-{index}", self.seed)
    }

    /// The same endless requests for the same workload, every time. No keys acts as one.
    pub fn requests(self) -> impl Iterator<Item = Drawn> {
        let mut rng = fastrand::Rng::with_seed(self.seed);
        let popularity = Zipf::new(self.keys.max(1), self.zipf);
        std::iter::repeat_with(move || Drawn {
            key: match rng.f64() < self.viral_share {
                true => self.viral_key(),
                false => self.key_name(popularity.sample(&mut rng)),
            },
            is_write: rng.f64() < self.write_share,
        })
    }
}

/// When each request arrives, at a steady rate.
pub fn arrivals(per_second: u32) -> impl Iterator<Item = Duration> {
    (0..).map(move |number| Duration::from_secs(number) / per_second.max(1))
}
