//! When a link's requests are written.
//!
//! A write costs the proxy and the backend several times what a request does. While a backend is behind,
//! requests that are sent to it only queue there, so they wait here instead and go in one write when it
//! answers. That loses them one trip at most, and a backend that keeps up is written to at once.

/// A backend is behind when its oldest request has waited this many times its quickest reply.
const BEHIND: u64 = 2;
/// A write of this much is cheap enough.
const ENOUGH_REQUESTS: usize = 512;
const ENOUGH_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Pace {
    quickest_ns: Option<u64>,
    /// The number of the first waiter whose request the socket may not have yet.
    pub released_to: u64,
    /// How much of the output it may have.
    pub released_bytes: usize,
    /// Makes the next write go whatever the backend does, so that a frozen one gets its requests too.
    pub is_overdue: bool,
}

impl Pace {
    #[inline]
    pub fn replied(&mut self, took_ns: u64) {
        self.quickest_ns = Some(self.quickest_ns.unwrap_or(took_ns).min(took_ns));
    }

    pub fn is_worth_waiting(&self, oldest_ns: u64, (requests, bytes): (usize, usize)) -> bool {
        let is_behind = |quickest_ns: u64| oldest_ns > quickest_ns.saturating_mul(BEHIND);
        self.quickest_ns.is_some_and(is_behind)
            && !self.is_overdue
            && requests < ENOUGH_REQUESTS
            && bytes < ENOUGH_BYTES
    }

    pub fn release(&mut self, next_number: u64, output_bytes: usize) {
        (self.released_to, self.released_bytes) = (next_number, output_bytes);
        self.is_overdue = false;
    }
}
