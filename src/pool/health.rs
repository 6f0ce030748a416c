//! One backend's health and slow start, as pure state.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::config;
use crate::placement::slow_start_ramp;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Health {
    pub up: bool,
    /// Probes in a row that disagree with `up`.
    contrary_probes: u32,
}

impl Health {
    pub const UP: Self = Self {
        up: true,
        contrary_probes: 0,
    };
    pub const DOWN: Self = Self {
        up: false,
        contrary_probes: 0,
    };

    pub fn record_probe(&mut self, passed: bool, rules: &config::Health) {
        self.contrary_probes = if passed == self.up {
            0
        } else {
            self.contrary_probes + 1
        };
        let needed = if self.up { rules.fall } else { rules.rise };
        if self.contrary_probes >= needed {
            *self = Self {
                up: passed,
                contrary_probes: 0,
            };
        }
    }

    /// Whether the last probe agreed with `up`.
    pub fn is_settled(self) -> bool {
        self.contrary_probes == 0
    }
}

/// A slow start in progress. `level` is the part of its weight that the backend has reached.
#[derive(Clone, Copy, Debug)]
pub struct Ramp {
    pub level: f64,
    pub from: f64,
    pub since: Instant,
}

impl Ramp {
    /// `None` if no slow start is needed.
    pub fn starting(from: f64, now: Instant, length: Duration) -> Option<Self> {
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
            level: slow_start_ramp(self.from, elapsed.div_duration_f64(length)),
            ..self
        })
    }
}
