//! What is measured, and how a figure is written.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

/// A column of figures, whose heading gives its unit.
#[derive(
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    #[strum(to_string = "CPU µs")]
    Cpu,
    #[strum(to_string = "caches' CPU µs")]
    CacheCpu,
    #[strum(to_string = "requests/s")]
    Rate,
    #[strum(to_string = "proxy busy %")]
    Busy,
    #[strum(to_string = "TCP segments")]
    Segments,
    #[strum(to_string = "p50 µs")]
    P50,
    #[strum(to_string = "p99 µs")]
    P99,
    #[strum(to_string = "p99.9 µs")]
    P999,
    #[strum(to_string = "bulk MB/s")]
    BulkRate,
    #[strum(to_string = "resident bytes")]
    Memory,
    #[strum(to_string = "descriptors")]
    Descriptors,
    #[strum(to_string = "time ms")]
    Time,
    #[strum(to_string = "CPU ms")]
    CpuTime,
    #[strum(to_string = "slowest reply ms")]
    SlowestReply,
    #[strum(to_string = "fewest on a worker")]
    FewestConnections,
    #[strum(to_string = "most on a worker")]
    MostConnections,
}

pub type Sample = BTreeMap<Metric, f64>;

pub fn microseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e6
}

pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

/// The median, and the bounds of the middle half.
#[derive(Clone, Copy)]
pub struct Spread {
    pub least: f64,
    pub median: f64,
    pub most: f64,
}

impl Spread {
    pub fn of(values: impl Iterator<Item = f64>) -> Option<Self> {
        let mut values: Vec<_> = values.collect();
        values.sort_by(f64::total_cmp);
        Some(Self {
            least: *values.get(values.len() / 4)?,
            most: values[values.len() - 1 - values.len() / 4],
            median: values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]),
        })
    }

    pub fn ranged(self, format: impl Fn(f64) -> String) -> String {
        let [least, median, most] = [self.least, self.median, self.most].map(format);
        match least == most {
            true => median,
            false => format!("{median} ({least}–{most})"),
        }
    }
}

/// Three significant digits or a whole number, with thousands separated.
pub fn figure(value: f64) -> String {
    match value {
        ..9.995 => format!("{value:.2}"),
        ..99.95 => format!("{value:.1}"),
        _ => whole(value.round() as usize),
    }
}

pub fn whole(number: usize) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", whole(number / 1000), number % 1000),
    }
}
