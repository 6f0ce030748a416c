//! When each fault of a round happened, and so which keys it can have touched.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::request::Key;
use crate::rig::Homes;

pub const CACHES: usize = 4;

/// A cache with 0 is not in the pool.
pub type Weights = [u8; CACHES];

pub fn name(cache: usize) -> String {
    format!("cache-{cache}")
}

/// Times are since the round began, and each range is wide enough to hold what it describes.
#[derive(Debug)]
pub struct Timeline {
    began: Instant,
    /// When each membership may have been in force.
    fleets: Vec<(Range<Duration>, Weights)>,
    /// When each cache may have been out of service.
    outages: [Option<Range<Duration>>; CACHES],
    emptied: Vec<(Range<Duration>, usize)>,
}

/// The faults that met one key in a span of time.
pub struct Trouble {
    /// It had more than one home.
    pub moved: bool,
    pub home_was_out: bool,
    pub home_was_emptied: bool,
    pub any_was_out: bool,
    /// The fleet changed at any time before the span's end.
    pub fleet_has_changed: bool,
}

impl Timeline {
    pub fn new(weights: Weights) -> Self {
        Self {
            began: Instant::now(),
            fleets: vec![(Duration::ZERO..Duration::MAX, weights)],
            outages: Default::default(),
            emptied: Vec::new(),
        }
    }

    pub fn since_start(&self, time: Instant) -> Duration {
        time - self.began
    }

    fn timed(&self, act: impl FnOnce()) -> Range<Duration> {
        let start = self.began.elapsed();
        act();
        start..self.began.elapsed()
    }

    pub fn change_fleet(&mut self, weights: Weights, reload: impl FnOnce()) {
        let during = self.timed(reload);
        self.fleets.last_mut().expect("a fleet").0.end = during.end;
        self.fleets.push((during.start..Duration::MAX, weights));
    }

    pub fn empty(&mut self, cache: usize, kill: impl FnOnce()) {
        self.emptied.push((self.timed(kill), cache));
    }

    pub fn begin_outage(&mut self, cache: usize) {
        self.outages[cache].get_or_insert(self.began.elapsed()..Duration::MAX);
    }

    pub fn end_outages(&mut self) {
        for outage in self.outages.iter_mut().flatten() {
            outage.end = self.began.elapsed();
        }
    }

    pub fn trouble(&self, key: Key, span: Range<Instant>) -> Trouble {
        let span = self.since_start(span.start)..self.since_start(span.end);
        let meets = |other: &Range<Duration>| other.start <= span.end && span.start <= other.end;
        let fleets = self.fleets.iter().filter(|(during, _)| meets(during));
        let homes: Vec<_> = fleets.map(|(_, weights)| home(key, weights)).collect();
        let was_out = |cache: &usize| self.outages[*cache].as_ref().is_some_and(meets);
        Trouble {
            moved: homes.iter().any(|&home| home != homes[0]),
            home_was_out: homes.iter().any(was_out),
            home_was_emptied: (self.emptied.iter())
                .any(|(during, cache)| meets(during) && homes.contains(cache)),
            any_was_out: (0..CACHES).any(|cache| was_out(&cache)),
            fleet_has_changed: self.fleets[1..].iter().any(|it| it.0.start <= span.end),
        }
    }
}

fn home(key: Key, weights: &Weights) -> usize {
    let names: Vec<_> = (0..CACHES).map(name).collect();
    let members = names.iter().zip(weights).filter(|(_, weight)| **weight > 0);
    let members: Vec<_> = (members.map(|(name, &weight)| (&**name, weight.into()))).collect();
    let homes = Homes::new(&members);
    let home = names.iter().position(|name| name == homes.of(key.tag()));
    home.expect("a cache's name")
}
