//! Whether a worker should let more events gather before it looks for them.
//!
//! A worker that keeps up with a crowd makes small batches, and a write costs it and the backend several
//! times what a request does. While requests queue at the backends anyway, a short wait makes the batches
//! larger and delays them little.

use std::time::Duration;

const PERIOD: Duration = Duration::from_millis(5);
/// Passes are kept apart by this part of the time for which the last period's requests queued. A worker
/// that is itself the bottleneck takes longer than that for a pass, and so does not wait.
const PART_OF_QUEUEING: u64 = 8;
/// The kernel makes a shorter wait about this long anyway, and a longer one saves no more.
const SHORTEST: Duration = Duration::from_micros(50);
const LONGEST: Duration = Duration::from_micros(300);
/// With fewer replies in a period, or fewer clients, a wait would gather too little.
const LEAST_REPLIES: u64 = 100;
const LEAST_CLIENTS: usize = 32;

#[derive(Default)]
pub struct BatchWait {
    began: Duration,
    replies: u64,
    total_ns: u64,
    quickest_ns: Option<u64>,
    gap: Duration,
    /// When the present pass began to gather.
    resumed: Duration,
}

impl BatchWait {
    #[inline]
    pub fn replied(&mut self, took_ns: u64) {
        self.replies += 1;
        self.total_ns = self.total_ns.saturating_add(took_ns);
        self.quickest_ns = Some(self.quickest_ns.unwrap_or(took_ns).min(took_ns));
    }

    /// Call it at the end of each pass.
    pub fn wait(&mut self, now: Duration, busy_clients: usize) -> Option<Duration> {
        if now >= self.began + PERIOD {
            let is_busy = self.replies >= LEAST_REPLIES && now < self.began + 2 * PERIOD;
            let quickest_ns = self.quickest_ns.filter(|_| is_busy);
            let queued_ns = quickest_ns.map_or(0, |least| self.total_ns / self.replies - least);
            *self = Self {
                began: now,
                gap: Duration::from_nanos(queued_ns / PART_OF_QUEUEING).min(LONGEST),
                resumed: self.resumed,
                ..Self::default()
            };
        }
        let wait = Some((self.resumed + self.gap).saturating_sub(now));
        let wait = wait.filter(|&wait| wait >= SHORTEST && busy_clients >= LEAST_CLIENTS);
        self.resumed = now + wait.unwrap_or_default();
        wait
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(replies: u64, [quickest_us, others_us]: [u64; 2], clients: usize) -> Option<Duration> {
        let mut batch_wait = BatchWait::default();
        batch_wait.replied(quickest_us * 1000);
        (1..replies).for_each(|_| batch_wait.replied(others_us * 1000));
        assert_eq!(batch_wait.wait(PERIOD, clients), None, "a long pass");
        let wait = batch_wait.wait(PERIOD, clients);
        assert_eq!(
            batch_wait.wait(2 * PERIOD, clients),
            None,
            "the crowd has gone"
        );
        wait
    }

    #[test]
    fn only_a_crowd_whose_requests_queue_is_made_to_wait() {
        let longest = Some(LONGEST);
        assert_eq!(after(500, [100, 50_000], 256), longest);
        assert_eq!(after(500, [100, 50_000], 1), None, "a lone pipeline");
        assert_eq!(after(10, [100, 50_000], 256), None, "few requests");
        assert_eq!(after(500, [100, 200], 256), None, "quick backends");
        assert_eq!(after(500, [5_000, 5_100], 256), None, "distant backends");
    }
}
