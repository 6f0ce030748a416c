//! The frozen scoring function. A change to any result here moves keys in every deployment.

use xxhash_rust::xxh3::xxh3_64_with_seed;

pub(super) const BACKEND_SEED: u64 = 1;
pub(super) const TIER_SEED: u64 = 2;
const KEY_SEED: u64 = 0;

/// A key as placement sees it. The hash is not keyed, so it does not hide a guessable key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KeyHash(u64);

impl KeyHash {
    /// Hashes a key's bytes.
    pub fn of(key: &[u8]) -> Self {
        Self(xxh3_64_with_seed(key, KEY_SEED))
    }

    /// The hash that [`get`](Self::get) gave this number.
    pub fn from_raw(hash: u64) -> Self {
        Self(hash)
    }

    /// The key's XXH3-64 with seed 0.
    pub fn get(self) -> u64 {
        self.0
    }
}

/// A key's or a name's hash after the mixer's first shift. That step distributes over XOR, so each
/// side takes it once and not once a pair.
#[derive(Clone, Copy, Debug)]
pub(super) struct Folded(u64);

impl Folded {
    pub fn key(key: KeyHash) -> Self {
        Self::new(key.0)
    }

    pub fn name(name: &str, seed: u64) -> Self {
        Self::new(xxh3_64_with_seed(name.as_bytes(), seed))
    }

    fn new(hash: u64) -> Self {
        Self(hash ^ (hash >> 30))
    }

    #[inline]
    pub fn draw(self, name: Self) -> Draw {
        let z = (self.0 ^ name.0).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        Draw((z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB))
    }
}

/// The mixer's state before its last shift, which leaves the top 31 bits alone. Those are enough to
/// rule most backends out.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) struct Draw(u64);

impl Draw {
    pub fn score(self, weight: f64) -> f64 {
        let z = self.0 ^ (self.0 >> 31);
        let unit = ((z >> 12) as f64 + 0.5) / (1u64 << 52) as f64;
        -weight / unit.ln()
    }

    /// The place of the draw that scores highest at equal weights, unless another comes so close that
    /// only their scores can tell. It takes no logarithm, and no branch that depends on the key.
    #[inline]
    pub fn clear_best(draws: impl Iterator<Item = Self>) -> Option<usize> {
        const STEP: u64 = 1 << 33;
        let (mut best, mut second) = (0, 0);
        for (draw, place) in draws.zip(0..) {
            let marked = (draw.0 & !(STEP - 1)) | place;
            (best, second) = (best.max(marked), second.max(best.min(marked)));
        }
        (best - second >= 3 * STEP).then_some((best % STEP) as usize)
    }

    /// Any lower draw, at `weight` or less, scores below the score whose inverse is given.
    ///
    /// As `-ln(u) >= 1 - u`, reaching `score` takes `u >= 1 - weight / score`. The floor is two steps
    /// of the top 31 bits lower still, which covers the last shift and all rounding.
    #[inline]
    pub fn floor(weight: f64, inverse_score: f64) -> Self {
        const STEPS: f64 = (1u64 << 31) as f64;
        let steps = (STEPS - 2.0 - weight * inverse_score * STEPS) as u32;
        Self(u64::from(steps) << 33)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_that_only_their_scores_can_tell_apart_have_no_clear_best() {
        let best = |draws: [u64; 3]| Draw::clear_best(draws.map(Draw).into_iter());
        let (high, step) = (u64::MAX / 3, 1 << 33);
        assert_eq!(best([5, high, high - 4 * step]), Some(1));
        for gap in [0, 1, step, 2 * step] {
            assert_eq!(best([5, high, high - gap]), None);
            assert_eq!(best([high - gap, 5, high]), None);
        }
    }
}
