//! Where a simulation's decisions come from.

use fastrand::Rng;

/// A fuzzer's bytes while they last, and then a seeded generator.
pub struct Choices<'a> {
    bytes: std::slice::Iter<'a, u8>,
    rng: Rng,
}

impl<'a> Choices<'a> {
    pub fn new(bytes: &'a [u8], seed: u64) -> Self {
        Self {
            bytes: bytes.iter(),
            rng: Rng::with_seed(seed),
        }
    }

    /// `bound` is from 1 to 256.
    pub fn below(&mut self, bound: usize) -> usize {
        match self.bytes.next() {
            Some(&byte) => usize::from(byte) % bound,
            None => self.rng.usize(..bound),
        }
    }

    pub fn one_of<T>(&mut self, mut items: impl ExactSizeIterator<Item = T>) -> Option<T> {
        items.nth(self.below(items.len().max(1)))
    }
}
