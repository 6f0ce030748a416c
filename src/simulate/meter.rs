//! Model caches behind a balancer, and the misses and loads that result from its choices.

use std::num::NonZeroUsize;

use ahash::AHashMap;
use lru::LruCache;

use super::Trace;

/// What connections do with their caches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Usage {
    /// The part of all objects that the caches hold between them. Each has room by its weight.
    pub cache_share: f64,
    /// Objects that one key stands for, all equally popular.
    pub objects: u32,
    /// Requests that a connection makes as it opens.
    pub requests: u32,
    /// The part of requests that are writes. A write reaches only its connection's backend.
    pub write_share: f64,
    /// The part of the trace that fills the caches before anything is counted.
    pub warm_up: f64,
}

impl Default for Usage {
    fn default() -> Self {
        Self {
            cache_share: 0.8,
            objects: 1,
            requests: 1,
            write_share: 0.0,
            warm_up: 0.5,
        }
    }
}

impl Usage {
    /// The number of the first connection that is counted.
    pub fn first_counted(&self, trace: &Trace) -> usize {
        (self.warm_up * trace.connections() as f64) as usize
    }
}

/// What a meter saw after the warm-up.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reading {
    /// The part of reads that found nothing.
    pub miss_ratio: f64,
    /// The part of reads that found a value which had been overwritten elsewhere.
    pub stale_ratio: f64,
    /// The highest of a backend's connections over its fair share, taken as each one opens.
    pub peak_load: f64,
    /// The most connections on one backend.
    pub peak_connections: u32,
}

/// A key's index and one of its objects.
type Object = (usize, u32);

struct BackendMeter {
    /// The version held of each object.
    cache: LruCache<Object, u64>,
    /// Its part of the keys, or 0 while it is out of service.
    share: f64,
    active: u32,
}

/// Follows connections to per-backend LRU caches. It is told only where each went, so the simulator
/// and the benchmark of real proxies count in the same way.
pub struct Meter {
    usage: Usage,
    first_counted: usize,
    backends: Vec<BackendMeter>,
    versions: AHashMap<Object, u64>,
    /// Connections and shares, summed over the backends in service.
    live: u64,
    total_share: f64,
    reads: u64,
    misses: u64,
    stale: u64,
    peak_load: f64,
    peak_connections: u32,
}

impl Meter {
    /// Empty caches, one for each of `shares`.
    pub fn new(trace: &Trace, shares: &[f64], usage: Usage) -> Self {
        let room = usage.cache_share * trace.keys().len() as f64 * f64::from(usage.objects);
        let backend = |&share: &f64| {
            let mut cache = LruCache::unbounded();
            cache.resize(
                NonZeroUsize::new((room * share).round() as usize).unwrap_or(NonZeroUsize::MIN),
            );
            BackendMeter {
                cache,
                share,
                active: 0,
            }
        };
        Self {
            usage,
            first_counted: usage.first_counted(trace),
            backends: shares.iter().map(backend).collect(),
            versions: AHashMap::new(),
            live: 0,
            total_share: shares.iter().sum(),
            reads: 0,
            misses: 0,
            stale: 0,
            peak_load: 0.0,
            peak_connections: 0,
        }
    }

    /// Changes the backends' fair shares, with 0 for one that is out of service.
    pub fn set_shares(&mut self, shares: &[f64]) {
        (self.live, self.total_share) = (0, shares.iter().sum());
        for (backend, &share) in self.backends.iter_mut().zip(shares) {
            backend.share = share;
            self.live += if share > 0.0 {
                backend.active.into()
            } else {
                0
            };
        }
    }

    /// A connection reaches the backend at `index` and makes its requests.
    pub fn open(&mut self, connection: usize, key: usize, index: usize) {
        let counted = u64::from(connection >= self.first_counted);
        let backend = &mut self.backends[index];
        backend.active += 1;
        self.live += u64::from(backend.share > 0.0);
        if counted > 0 && backend.share > 0.0 {
            let fair = self.live as f64 * backend.share / self.total_share;
            self.peak_load = self.peak_load.max(f64::from(backend.active) / fair);
            self.peak_connections = self.peak_connections.max(backend.active);
        }

        // Seeded by the connection, so that it makes the same requests of whichever backend it reaches.
        let mut rng = fastrand::Rng::with_seed(connection as u64);
        for _ in 0..self.usage.requests {
            let object = (key, rng.u32(..self.usage.objects.max(1)));
            let version = self.versions.get(&object).copied().unwrap_or(0);
            if rng.f64() < self.usage.write_share {
                self.versions.insert(object, version + 1);
                backend.cache.put(object, version + 1);
                continue;
            }
            self.reads += counted;
            match backend.cache.get(&object) {
                Some(&held) if held == version => {}
                Some(_) => self.stale += counted,
                None => {
                    self.misses += counted;
                    backend.cache.put(object, version);
                }
            }
        }
    }

    /// A connection to the backend at `index` closes.
    pub fn close(&mut self, index: usize) {
        let backend = &mut self.backends[index];
        backend.active -= 1;
        self.live -= u64::from(backend.share > 0.0);
    }

    /// The figures so far.
    pub fn reading(&self) -> Reading {
        let of_reads = |count: u64| count as f64 / self.reads.max(1) as f64;
        Reading {
            miss_ratio: of_reads(self.misses),
            stale_ratio: of_reads(self.stale),
            peak_load: self.peak_load,
            peak_connections: self.peak_connections,
        }
    }
}
