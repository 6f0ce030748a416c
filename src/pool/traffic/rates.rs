//! Turning totals into recent rates.

use enum_map::{Enum, EnumMap};

/// After this long, a rate has made about two thirds of a change.
const SMOOTHING_SECONDS: f64 = 3.0;
/// A rate that has faded to this is zero.
pub const LEAST_RATE: f64 = 0.01;

/// The time between two samples.
#[derive(Clone, Copy)]
pub struct Step {
    pub seconds: f64,
    /// How much of an earlier rate is left after it.
    pub kept: f64,
}

impl Step {
    pub fn of(seconds: f64) -> Self {
        let kept = (-seconds / SMOOTHING_SECONDS).exp();
        Self { seconds, kept }
    }

    /// What `amount` in this step adds to a rate.
    pub fn added(self, amount: f64) -> f64 {
        amount / self.seconds * (1.0 - self.kept)
    }
}

/// A smoothed rate for each of several totals.
pub struct Rates<Kind: Enum> {
    totals: EnumMap<Kind, u64>,
    pub per_second: EnumMap<Kind, f64>,
}

impl<Kind: Enum> Default for Rates<Kind> {
    fn default() -> Self {
        Self {
            totals: EnumMap::default(),
            per_second: EnumMap::default(),
        }
    }
}

impl<Kind: Enum + Copy> Rates<Kind> {
    pub fn update(&mut self, step: Step, total_of: impl Fn(Kind) -> u64) {
        for (kind, rate) in &mut self.per_second {
            let total = total_of(kind);
            let before = std::mem::replace(&mut self.totals[kind], total);
            let next = *rate * step.kept + step.added(total.saturating_sub(before) as f64);
            *rate = if next < LEAST_RATE { 0.0 } else { next };
        }
    }
}

/// `None` if there is no whole to be a part of.
pub fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_settles_whatever_the_steps_and_fades_to_zero() {
        let (mut rates, mut total) = (Rates::<()>::default(), 0);
        for seconds in [1, 2, 5].repeat(4) {
            total += 100 * seconds;
            rates.update(Step::of(seconds as f64), |()| total);
        }
        assert!((rates.per_second[()] - 100.0).abs() < 0.01);
        (0..30).for_each(|_| rates.update(Step::of(1.0), |()| total));
        assert_eq!(rates.per_second[()], 0.0);
    }
}
