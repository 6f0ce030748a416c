//! One trace through one balancer.

use super::{Event, Meter, Reading, Trace, Usage};
use crate::placement::{Balancer, Condition, Lease, Placed, Ranking, Rules, slow_start_ramp};

/// Connections between two calls of the progress callback.
const PROGRESS_STEP: usize = 1024;

/// What happens to the fleet halfway through the trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// The member at this index goes down.
    Fail(usize),
    /// The member at `index`, absent until then, joins with an empty cache.
    Join {
        /// Its index in the scenario's ranking.
        index: usize,
        /// How many connections its slow start lasts.
        ramp_connections: usize,
    },
}

/// A fleet, and what its clients do.
#[derive(Clone, Debug)]
pub struct Scenario {
    /// Every backend, including one that joins.
    pub ranking: Ranking,
    /// The caches and requests.
    pub usage: Usage,
    /// A failure or a newcomer.
    pub change: Option<Change>,
}

/// The figures of one replay, after its warm-up.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Outcome {
    /// Misses, stale reads and peak load.
    pub reading: Reading,
    /// The part of connections that left a home that was too full.
    pub overflow_share: f64,
    /// The part whose home was down.
    pub failover_share: f64,
    /// The part that was refused. They make no requests.
    pub refused_share: f64,
}

impl Scenario {
    /// The number of the connection just before which the change happens.
    pub fn change_at(trace: &Trace) -> usize {
        trace.connections() / 2
    }

    /// Each backend's fair share before or after the change: 0 for one that is out of service.
    pub fn shares(&self, changed: bool) -> Vec<f64> {
        let mut shares = self.ranking.shares();
        match self.change {
            Some(Change::Fail(index)) if changed => shares[index] = 0.0,
            Some(Change::Join { index, .. }) if !changed => {
                shares = self.ranking.without(index).shares();
                shares.insert(index, 0.0);
            }
            _ => {}
        }
        shares
    }

    /// A meter for the start of `trace`.
    pub fn meter(&self, trace: &Trace) -> Meter {
        let mut meter = Meter::new(trace, &self.ranking.shares(), self.usage);
        meter.set_shares(&self.shares(false));
        meter
    }

    /// Places every connection of `trace`. `progress` is called with the number placed since its last call.
    ///
    /// # Panics
    /// If the change's index is not one of the ranking's.
    pub fn replay(&self, trace: &Trace, rules: Rules, mut progress: impl FnMut(usize)) -> Outcome {
        let mut absent = match self.change {
            Some(Change::Join { index, .. }) => Some(index),
            _ => None,
        };
        let ranking =
            absent.map_or_else(|| self.ranking.clone(), |index| self.ranking.without(index));
        let mut balancer = Balancer::new(ranking, rules);
        let mut meter = self.meter(trace);
        let mut rng = fastrand::Rng::with_seed(0);
        let mut open: ahash::AHashMap<usize, (Lease, usize)> = Default::default();
        let first_counted = self.usage.first_counted(trace);
        let [mut overflowed, mut failed_over, mut refused] = [0usize; 3];

        for event in trace.events() {
            let (connection, key) = match event {
                Event::Open { connection, key } => (connection, key),
                Event::Close { connection } => {
                    if let Some((lease, index)) = open.remove(&connection) {
                        balancer.release(lease);
                        meter.close(index);
                    }
                    continue;
                }
            };
            if let Some(since) = connection.checked_sub(Self::change_at(trace)) {
                if since == 0 {
                    absent = None;
                    balancer.reconfigure(self.ranking.clone(), rules);
                    meter.set_shares(&self.shares(true));
                }
                self.set_condition(&mut balancer, since);
            }
            let counted = usize::from(connection >= first_counted);
            match balancer.admit(trace.keys()[key], &[], &mut rng) {
                Ok(admission) => {
                    let index = admission.index
                        + usize::from(absent.is_some_and(|absent| admission.index >= absent));
                    overflowed += counted * usize::from(admission.placed == Placed::Overflow);
                    failed_over += counted * usize::from(admission.placed == Placed::Failover);
                    meter.open(connection, key, index);
                    open.insert(connection, (admission.lease, index));
                }
                Err(_) => refused += counted,
            }
            if (connection + 1).is_multiple_of(PROGRESS_STEP) {
                progress(PROGRESS_STEP);
            }
        }
        progress(trace.connections() % PROGRESS_STEP);

        let part = |count: usize| {
            count as f64 / trace.connections().saturating_sub(first_counted).max(1) as f64
        };
        Outcome {
            reading: meter.reading(),
            overflow_share: part(overflowed),
            failover_share: part(failed_over),
            refused_share: part(refused),
        }
    }

    fn set_condition(&self, balancer: &mut Balancer, since_change: usize) {
        let healthy = Condition::default();
        match self.change {
            Some(Change::Fail(index)) => balancer.set_condition(
                index,
                Condition {
                    up: false,
                    ..healthy
                },
            ),
            Some(Change::Join {
                index,
                ramp_connections,
            }) if since_change < ramp_connections => {
                let ramp = slow_start_ramp(0.0, since_change as f64 / ramp_connections as f64);
                balancer.set_condition(index, Condition { ramp, ..healthy });
            }
            Some(Change::Join { index, .. }) => balancer.set_condition(index, healthy),
            None => {}
        }
    }
}
