//! The longest time in the last minute. A mean would hide a stall, which delays few requests.

const SLOTS: usize = 7;
const SLOT_SECONDS: f64 = 10.0;

/// It remembers for 60 to 70 seconds, so a scrape each minute misses nothing.
#[derive(Default)]
pub struct Slowest {
    /// The newest first.
    slots: [Option<f32>; SLOTS],
    slot_age_seconds: f64,
}

impl Slowest {
    /// `longest` is from the `seconds` since the last call, if anything was timed.
    pub fn update(&mut self, seconds: f64, longest: Option<f32>) {
        let age = self.slot_age_seconds + seconds;
        for _ in 0..SLOTS.min((age / SLOT_SECONDS) as usize) {
            self.slots.rotate_right(1);
            self.slots[0] = None;
        }
        self.slot_age_seconds = age % SLOT_SECONDS;
        self.slots[0] = self.slots[0].into_iter().chain(longest).reduce(f32::max);
    }

    pub fn seconds(&self) -> Option<f32> {
        self.slots.into_iter().flatten().reduce(f32::max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stall_is_remembered_for_a_minute_whenever_it_comes() {
        for start in 0..10 {
            let mut slowest = Slowest::default();
            slowest.update(start.into(), Some(0.3));
            (0..60).for_each(|_| slowest.update(1.0, Some(0.001)));
            assert_eq!(slowest.seconds(), Some(0.3));
            (0..10).for_each(|_| slowest.update(1.0, Some(0.001)));
            assert_eq!(slowest.seconds(), Some(0.001));
            slowest.update(3600.0, None);
            assert_eq!(slowest.seconds(), None);
        }
    }
}
