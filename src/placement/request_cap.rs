//! The cap on requests: which reads should be answered from a copy, so that no backend is swamped.

use std::cmp::Reverse;
use std::time::Duration;

use super::heavy::HeavyKeys;
use super::{Epsilon, KeyHash};

/// Every count is halved this often, so "lately" means about the last half second.
const HALF_LIFE: Duration = Duration::from_millis(250);
/// No share is taken to be less than this many requests, which keeps a nearly idle fleet off copies.
const LEAST_SHARE: f64 = 64.0;
/// A hot key has this part of its backend's share to itself, and at least this count.
const HOT_PART: f64 = 0.01;
const LEAST_HOT_COUNT: u32 = 8;
/// A count this high means about 1,000 reads a second, so a read that waits will soon have company.
const FREQUENT_COUNT: u32 = 375;
/// The parts of the headroom at which demand starts the use of copies, to which they hold the load, and
/// at which reads begin to wait. All are under 1, so that the load stays under the cap although it is only
/// estimated.
const START: f64 = 0.8;
const HOLD: f64 = 0.4;
const WAIT: f64 = 0.6;
/// Demand must also exceed the share by this many standard deviations, so that chance alone starts no
/// copies in a balanced fleet, however quiet it is and however small epsilon is.
const DEVIATIONS: f64 = 4.0;

/// What to do with a read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Heat {
    /// Send it.
    Cold,
    /// Send it. The key is a large part of its backend's traffic, but the backend is within its cap.
    Hot,
    /// Send it, and keep a copy of the reply: the backend would be over its cap without copies.
    Keep,
    /// Answer it from a copy if there is a valid one. Otherwise it is as for `Keep`.
    Copy,
    /// The same, but without a copy let it wait a moment for identical reads, which can share its reply.
    Wait,
}

/// One of the keys that are asked for most.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HeavyKey {
    /// The hash that it was counted by.
    pub key: KeyHash,
    /// The backend that it was last counted for.
    pub backend: usize,
    /// A slight underestimate.
    pub per_second: f64,
}

#[derive(Clone, Copy, Debug)]
struct Traffic {
    part: f64,
    asked: f64,
    sent: f64,
}

/// Counts the keys that one stream of requests asks for, in memory that depends only on the number of
/// backends. Where each of several streams is held to its cap, so is their sum.
#[derive(Debug)]
pub struct RequestCap {
    epsilon: Epsilon,
    backends: Vec<Traffic>,
    asked: f64,
    keys: HeavyKeys,
    halved_at: Duration,
    now: Duration,
}

impl RequestCap {
    /// `parts` are the backends' parts of all keys, as [`Ranking::shares`](super::Ranking::shares) gives them.
    pub fn new(parts: &[f64], epsilon: Epsilon) -> Self {
        let traffic = |&part| Traffic {
            part,
            asked: 0.0,
            sent: 0.0,
        };
        Self {
            epsilon,
            backends: parts.iter().map(traffic).collect(),
            asked: 0.0,
            keys: HeavyKeys::default(),
            halved_at: Duration::ZERO,
            now: Duration::ZERO,
        }
    }

    /// Lets older requests count for less. `now` is the time since any fixed moment.
    pub fn advance(&mut self, now: Duration) {
        self.now = now.max(self.now);
        if self.now - self.halved_at < HALF_LIFE {
            return;
        }
        let times = (self.now - self.halved_at).div_duration_f64(HALF_LIFE) as u32;
        let past = (self.now - self.halved_at).as_nanos() % HALF_LIFE.as_nanos();
        self.halved_at = self.now - Duration::from_nanos(past as u64);
        let factor = 0.5f64.powi(times.min(1000) as i32);
        self.asked *= factor;
        for backend in &mut self.backends {
            (backend.asked, backend.sent) = (backend.asked * factor, backend.sent * factor);
        }
        self.keys.halve(times);
    }

    /// Counts a key that a client reads or writes, by the hash of the whole cache key. It is taken to be
    /// sent to `backend` unless [`spare`](Self::spare) follows.
    #[inline]
    pub fn ask(&mut self, backend: usize, key: KeyHash) -> Heat {
        let Some(traffic) = self.backends.get_mut(backend) else {
            return Heat::Cold;
        };
        self.asked += 1.0;
        traffic.asked += 1.0;
        traffic.sent += 1.0;
        let count = self.keys.add(key, backend);
        if count < LEAST_HOT_COUNT {
            return Heat::Cold;
        }
        let share = (traffic.part * self.asked).max(LEAST_SHARE);
        let headroom = self.epsilon.headroom(share);
        if f64::from(count) < HOT_PART * share {
            Heat::Cold
        } else if traffic.asked <= share + (START * headroom).max(DEVIATIONS * share.sqrt()) {
            Heat::Hot
        } else if traffic.sent <= share + HOLD * headroom {
            Heat::Keep
        } else if traffic.sent <= share + WAIT * headroom || count < FREQUENT_COUNT {
            Heat::Copy
        } else {
            Heat::Wait
        }
    }

    /// Records that a read was answered without a request of its own to `backend`.
    pub fn spare(&mut self, backend: usize) {
        if let Some(traffic) = self.backends.get_mut(backend) {
            traffic.sent = (traffic.sent - 1.0).max(0.0);
        }
    }

    /// Up to `count` of the keys that have lately been asked for most, most first.
    pub fn heaviest(&self, count: usize) -> Vec<HeavyKey> {
        let mut keys: Vec<_> = self.keys.above(LEAST_HOT_COUNT / 2).collect();
        keys.sort_unstable_by_key(|&(key, _, count)| (Reverse(count), key));
        // At a steady rate, a count holds one half-life's requests and those since the last halving.
        let seconds = (HALF_LIFE + (self.now - self.halved_at)).as_secs_f64();
        let heavy = |(key, backend, count)| HeavyKey {
            key,
            backend,
            per_second: f64::from(count) / seconds,
        };
        keys.into_iter().take(count).map(heavy).collect()
    }
}
