//! The candidates, shares and caps that hold for one attempt to place a connection.

use super::fleet::{BackendLoad, Sums};
use super::keys::Demand;
use super::{Overflow, Refusal, Rules};

/// Takes rounding error off a limit: `1.1 * 10.0` is a little over 11, and the cap must not be 12.
const ROUNDING_MARGIN: f64 = 1.0 - 1e-12;

/// A hot key has at least this many times the connections of a typical one. Moving a key protects
/// only the keys that are smaller, so where every client has a large pool, none is worth moving.
const HOT_RATIO: f64 = 6.0;

/// How full a backend may be and still take a connection.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Limit {
    Share,
    Cap,
}

pub(super) struct Attempt {
    pub rules: Rules,
    number: u64,
    /// Whether the candidates are the backends that are up, or, if there are none, those that are down.
    pub among_up: bool,
    /// `(live + 1) / total_weight`.
    load_per_unit: f64,
}

impl Attempt {
    /// A number that marks no backend as tried.
    pub const UNTRIED: u64 = u64::MAX;

    pub fn new(rules: Rules, sums: Sums, number: u64) -> Self {
        let among_up = sums.of(true).units > 0;
        let sum = sums.of(among_up);
        let load_per_unit = (sum.live + 1) as f64 / sum.units.max(1) as f64;
        Self {
            rules,
            number,
            among_up,
            load_per_unit,
        }
    }

    pub fn is_candidate(&self, backend: &BackendLoad) -> bool {
        backend.condition.up == self.among_up
            && backend.is_open()
            && backend.tried_in != self.number
    }

    /// The share for a weight, without slow start.
    fn full_share(&self, full_weight: f64) -> f64 {
        (self.load_per_unit * full_weight.max(1.0)).max(self.rules.min_share.into())
    }

    /// No backend of this weight or less has a higher limit.
    pub fn highest_limit(&self, full_weight: f64) -> f64 {
        let share = self.full_share(full_weight);
        share + self.rules.epsilon.headroom(share)
    }

    pub fn share(&self, backend: &BackendLoad) -> f64 {
        // The floor of one unit matches the sums, so that some candidate is always under its share.
        (self.full_share(backend.full_weight) * backend.condition.ramp).max(self.load_per_unit)
    }

    /// A count is under a limit exactly when it is under the limit's ceiling, so none is taken.
    pub fn limit(&self, backend: &BackendLoad, limit: Limit) -> f64 {
        let share = self.share(backend);
        ROUNDING_MARGIN
            * match limit {
                Limit::Share => share,
                Limit::Cap => share + self.rules.epsilon.headroom(share),
            }
    }

    /// Whether it is a candidate that would be under `limit` even with `spare` more connections.
    pub fn has_room(&self, backend: &BackendLoad, limit: Limit, spare: f64) -> bool {
        f64::from(backend.active) + spare < self.limit(backend, limit) && self.is_candidate(backend)
    }

    /// The limit for a key that has `home` as its best candidate.
    pub fn limit_for(&self, home: &BackendLoad, demand: Demand) -> Limit {
        // Slow start is left out: a ramping home's tiny headroom would make every pool hot, and
        // scatter it rather than leave it on its second choice, where its data is.
        let headroom = self
            .rules
            .epsilon
            .headroom(self.full_share(home.full_weight));
        let threshold = headroom.max(2.0).max(HOT_RATIO * demand.typical);
        let hot = self.rules.overflow == Overflow::HotFirst
            && f64::from(demand.connections) >= ROUNDING_MARGIN * threshold;
        if hot { Limit::Share } else { Limit::Cap }
    }

    /// Pinned mode's whole rule.
    pub fn check_pinned(&self, home: &BackendLoad) -> Result<(), Refusal> {
        if home.condition.draining {
            Err(Refusal::HomeDraining)
        } else if !home.condition.up || home.tried_in == self.number {
            Err(Refusal::HomeDown)
        } else if home.is_full() {
            Err(Refusal::HomeFull)
        } else {
            Ok(())
        }
    }
}
