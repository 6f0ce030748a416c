//! Bounded mode's choice of a backend.

use super::attempt::{Attempt, Limit};
use super::fleet::Fleet;
use super::keys::Demand;
use super::ranking::Scratch;
use super::{KeyHash, Overflow, Ranking};

/// One connection's search. It passes over the fleet at most four times, however full that is.
pub(super) struct Pick<'a> {
    pub ranking: &'a Ranking,
    pub fleet: &'a Fleet,
    pub attempt: &'a Attempt,
    pub key: KeyHash,
    pub demand: Demand,
    pub scratch: &'a mut Scratch,
    pub rng: &'a mut fastrand::Rng,
}

pub(super) struct Picked {
    pub index: usize,
    /// Whether the key's best candidate was too full.
    pub overflowed: bool,
}

impl Pick<'_> {
    pub fn run(mut self, home: usize) -> Option<Picked> {
        let (attempt, backends) = (self.attempt, &self.fleet.backends);
        let is_candidate = |index: usize| attempt.is_candidate(&backends[index]);
        let best = if is_candidate(home) {
            home
        } else {
            self.one_of_first(1, is_candidate)?
        };
        let limit = attempt.limit_for(&backends[best], self.demand);
        let overflowed = !attempt.has_room(&backends[best], limit, 0.0);
        let index = if overflowed {
            self.overflow(limit)?
        } else {
            best
        };
        Some(Picked { index, overflowed })
    }

    fn overflow(&mut self, limit: Limit) -> Option<usize> {
        let (attempt, backends) = (self.attempt, &self.fleet.backends);
        let has_room = |index: usize| attempt.has_room(&backends[index], limit, 0.0);
        let jitter = attempt.rules.jitter.max(1) as usize;
        if attempt.rules.overflow == Overflow::Classic {
            return self.one_of_first(jitter, has_room);
        }
        // Each further backend is a further copy of the key's data, and each copy starts with misses.
        let previous = self
            .demand
            .overflowed_to
            .and_then(|id| self.fleet.index_of(id));
        if let Some(index) = previous.filter(|&index| has_room(index)) {
            return Some(index);
        }
        if limit == Limit::Share {
            return self.one_of_first(jitter, has_room);
        }
        // Where clients open pools, the rest of one is probably on its way. A backend with a slot or
        // two left would get a copy and be no help.
        let spare = ((self.demand.typical - 1.0) / 2.0).floor().max(0.0);
        // One huge key can make `spare` more than any backend's limit. The search would then fail.
        if spare >= attempt.highest_limit(self.fleet.heaviest) {
            return self.one_of_first(1, has_room);
        }
        let has_spare = |index: usize| attempt.has_room(&backends[index], limit, spare);
        self.one_of_first(1, has_spare)
            .or_else(|| self.one_of_first(1, has_room))
    }

    /// One, at random, of the first `count` backends in the key's ranking that `accept` allows.
    fn one_of_first(&mut self, count: usize, accept: impl Fn(usize) -> bool) -> Option<usize> {
        let first = self.ranking.best(self.key, count, accept, self.scratch);
        self.rng.choice(first).map(|scored| scored.index)
    }
}
