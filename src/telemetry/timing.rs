//! A pool's histogram of durations.

use std::time::Duration;

use metrics::{Histogram, describe_histogram, histogram, with_local_recorder};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};

use super::Labels;
use super::series::{self, Series};

/// Each has a recorder of its own, so that its series go away with its pool.
pub struct Timing {
    histogram: Histogram,
    handle: PrometheusHandle,
}

impl Timing {
    pub fn of_connects(pool: &str) -> Self {
        let buckets = [
            1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.1, 0.5, 1.0, 2.5,
        ];
        Self::new(series::CONNECT_DURATION, pool, &buckets)
    }

    pub fn of_connections(pool: &str) -> Self {
        let buckets = [1e-3, 0.01, 0.1, 1.0, 10.0, 60.0, 600.0, 3600.0, 86400.0];
        Self::new(series::CONNECTION_DURATION, pool, &buckets)
    }

    fn new(series: Series<series::Histogram>, pool: &str, buckets: &[f64]) -> Self {
        let builder = PrometheusBuilder::new().set_buckets(buckets);
        let recorder = builder
            .expect("the buckets are constants and not empty")
            .build_recorder();
        let histogram = with_local_recorder(&recorder, || {
            describe_histogram!(series.name, series.help);
            histogram!(series.name, Labels::new("pool", pool).shared())
        });
        Self {
            histogram,
            handle: recorder.handle(),
        }
    }

    pub fn record(&self, duration: Duration) {
        self.histogram.record(duration);
    }

    /// Folds waiting samples into the buckets. Without it they pile up until the next scrape.
    pub fn upkeep(&self) {
        self.handle.run_upkeep();
    }

    pub(super) fn render(&self) -> String {
        self.handle.render()
    }
}
