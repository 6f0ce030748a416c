//! One backend's health and slow start, as pure state.

use std::time::{Duration, Instant};

use crate::config;

/// Where slow start begins. Above zero, so that a backend's own keys can reach it at once.
const LEAST_RAMP: f64 = 0.05;

#[derive(Clone, Copy, Debug)]
pub struct Health {
    pub up: bool,
    /// Probes in a row that disagree with `up`.
    dissent: u32,
}

impl Health {
    pub const UP: Self = Self {
        up: true,
        dissent: 0,
    };
    pub const DOWN: Self = Self {
        up: false,
        dissent: 0,
    };

    pub fn record_probe(&mut self, passed: bool, rules: &config::Health) {
        self.dissent = if passed == self.up {
            0
        } else {
            self.dissent + 1
        };
        let needed = if self.up { rules.fall } else { rules.rise };
        if self.dissent >= needed {
            *self = Self {
                up: passed,
                dissent: 0,
            };
        }
    }

    pub fn is_settled_up(self) -> bool {
        self.up && self.dissent == 0
    }
}

/// The part of its weight with which a backend is admitted to.
#[derive(Clone, Copy, Debug)]
pub struct Ramp {
    pub level: f64,
    from: f64,
    since: Instant,
}

impl Ramp {
    /// `None` if there is nothing to climb.
    pub fn starting(from: f64, now: Instant, length: Duration) -> Option<Self> {
        let from = from.max(LEAST_RAMP);
        Self {
            level: from,
            from,
            since: now,
        }
        .at(now, length)
    }

    /// `None` once it is over.
    pub fn at(self, now: Instant, length: Duration) -> Option<Self> {
        let elapsed = now.saturating_duration_since(self.since);
        (self.from < 1.0 && elapsed < length).then(|| Self {
            level: self.from + (1.0 - self.from) * elapsed.div_duration_f64(length),
            ..self
        })
    }
}
