//! A pool's admission settings.

/// Whether a key may be served away from its home.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Loads are bounded, and a key overflows or fails over to other backends.
    Bounded,
    /// A key is served by its home or refused.
    Pinned,
}

/// Who leaves a busy home.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overflow {
    /// Hot keys leave at the home's share, which keeps the room up to its cap for the others.
    HotFirst,
    /// Any key leaves at the home's cap.
    Classic,
}

/// How far above its share a backend may go, as a part of that share.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Epsilon {
    /// The same for every backend. It should be above 0; anything else acts as 0.
    Fixed(f64),
    /// `1 / sqrt(share)`: one standard deviation of a Poisson load.
    Auto,
}

impl Epsilon {
    /// `epsilon * share`.
    pub(super) fn headroom(self, share: f64) -> f64 {
        match self {
            Self::Fixed(epsilon) => epsilon.max(0.0) * share,
            Self::Auto => share.sqrt(),
        }
    }
}

/// A pool's admission settings. Pinned mode reads only `mode`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rules {
    /// Bounded or pinned.
    pub mode: Mode,
    /// The room between a backend's share and its cap.
    pub epsilon: Epsilon,
    /// The least share, so that keys stay home in a quiet fleet.
    pub min_share: u32,
    /// Who leaves a busy home.
    pub overflow: Overflow,
    /// How many backends an overflowing connection chooses among. 0 acts as 1.
    pub jitter: u32,
}

impl Rules {
    /// The defaults: epsilon 0.25, `min_share` 16, hot-first, jitter 3.
    pub fn new(mode: Mode) -> Self {
        Self {
            mode,
            epsilon: Epsilon::Fixed(0.25),
            min_share: 16,
            overflow: Overflow::HotFirst,
            jitter: 3,
        }
    }
}
