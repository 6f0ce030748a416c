//! What a pool's traffic is like: who carries it, how quickly they answer, and which keys cause it.
//!
//! Workers only add to totals. Once a second the main thread [samples](sample) them, which gives the
//! rates and the history that the admin port shows.

mod hot_keys;
mod meter;
mod rates;
mod report;
mod sample;
mod slowest;

use std::collections::BTreeMap;
use std::sync::OnceLock;

use crossbeam_utils::CachePadded;
use enum_map::Enum;
use parking_lot::Mutex;

pub use hot_keys::BusyKey;
pub use meter::{BackendMeter, BackendRates};
pub use report::{BackendTraffic, HotRequestKey, RequestReport};
pub use sample::{HISTORY_STEP, Point, PoolRates};

use crate::telemetry::Tally;
use hot_keys::WorkerKeys;
use sample::Sampler;

/// What is counted of the keys that requests name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enum)]
pub enum KeyCount {
    Reads,
    Writes,
    Hits,
    Misses,
    Shared,
    Copied,
}

pub struct PoolTraffic {
    pub keys: Tally<KeyCount>,
    refused: Mutex<BTreeMap<&'static str, u64>>,
    /// Each is made on first use, so that many pools on many workers stay small.
    workers: Box<[OnceLock<Box<CachePadded<WorkerKeys>>>]>,
    /// No worker takes this lock.
    sampler: Mutex<Sampler>,
}

impl PoolTraffic {
    pub(super) fn new(workers: usize) -> Self {
        Self {
            keys: Tally::default(),
            refused: Mutex::default(),
            workers: (0..workers).map(|_| OnceLock::new()).collect(),
            sampler: Mutex::default(),
        }
    }

    /// How often each command has been refused, by name.
    pub fn refused(&self) -> BTreeMap<&'static str, u64> {
        self.refused.lock().clone()
    }

    fn worker(&self, index: usize) -> &WorkerKeys {
        self.workers[index].get_or_init(Box::default)
    }

    fn active_workers(&self) -> impl Iterator<Item = &WorkerKeys> {
        (self.workers.iter().filter_map(OnceLock::get)).map(|worker| &***worker)
    }
}
