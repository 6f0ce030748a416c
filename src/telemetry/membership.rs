//! How a pool's membership is shown, so that replicas and files can be compared.

use std::fmt;

use crate::placement::Ranking;

/// A ranking's fingerprint cut to 48 bits, which a Prometheus sample holds exactly.
#[derive(Clone, Copy)]
pub struct MembershipFingerprint(u64);

impl MembershipFingerprint {
    pub fn of(ranking: &Ranking) -> Self {
        Self(ranking.fingerprint() >> 16)
    }

    pub fn sample(self) -> f64 {
        self.0 as f64
    }
}

impl fmt::Display for MembershipFingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:012x}", self.0)
    }
}
