//! One level of a ranking: the tiers, or the members of one tier.

use std::cmp::Ordering;
use std::ops::Range;

use super::score::{Draw, Folded};
use super::{KeyHash, Weight};

/// Entrants that share one floor. They are sorted by weight, so the first one's suits them all.
const BLOCK: usize = 32;
/// With more entrants, or more weights, a scan with floors is quicker than going weight by weight.
const FEW_ENTRANTS: usize = 128;
const FEW_WEIGHTS: usize = 4;

/// An entrant's result for one key.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scored {
    pub score: f64,
    name_order: usize,
    pub index: usize,
}

impl Scored {
    /// `Less` ranks first.
    fn order(&self, other: &Self) -> Ordering {
        other
            .score
            .total_cmp(&self.score)
            .then(self.name_order.cmp(&other.name_order))
    }

    fn or_better(self, other: Option<Self>) -> Self {
        other
            .filter(|other| other.order(&self).is_lt())
            .unwrap_or(self)
    }
}

#[derive(Clone, Debug)]
struct Entrant {
    weight: f64,
    name_order: usize,
    index: usize,
}

impl Entrant {
    fn scored(&self, draw: Draw) -> Scored {
        Scored {
            score: draw.score(self.weight),
            name_order: self.name_order,
            index: self.index,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Level {
    /// Parallel to `entrants`, and apart from them so that a scan reads eight bytes a backend.
    names: Vec<Folded>,
    entrants: Vec<Entrant>,
    /// The entrants of each weight, if there are few of both. Otherwise it is empty.
    equals: Vec<Range<usize>>,
    total_weight: f64,
}

impl Level {
    /// Each entrant is the index to report for it, its name and its weight.
    pub fn new(mut listed: Vec<(usize, &str, Weight)>, seed: u64) -> Self {
        listed.sort_unstable_by_key(|&(_, name, _)| name);
        let mut sorted: Vec<_> = (listed.into_iter().enumerate())
            .map(|(name_order, (index, name, weight))| {
                (
                    Folded::name(name, seed),
                    Entrant {
                        weight: weight.get(),
                        name_order,
                        index,
                    },
                )
            })
            .collect();
        sorted.sort_by(|(_, a), (_, b)| b.weight.total_cmp(&a.weight));
        let (names, entrants): (_, Vec<_>) = sorted.into_iter().unzip();
        let total_weight = entrants.iter().map(|entrant| entrant.weight).sum();
        let mut end = 0;
        let range = |equals: &[Entrant]| {
            end += equals.len();
            end - equals.len()..end
        };
        let mut equals: Vec<_> = (entrants.chunk_by(|a, b| a.weight == b.weight))
            .map(range)
            .collect();
        if entrants.len() > FEW_ENTRANTS || equals.len() > FEW_WEIGHTS {
            equals = Vec::new();
        }
        Self {
            names,
            entrants,
            equals,
            total_weight,
        }
    }

    pub fn total_weight(&self) -> f64 {
        self.total_weight
    }

    /// Each entrant's index and weight.
    pub fn weights(&self) -> impl Iterator<Item = (usize, f64)> {
        self.entrants
            .iter()
            .map(|entrant| (entrant.index, entrant.weight))
    }

    /// Each entrant's index and its part of the total weight.
    pub fn parts(&self) -> impl Iterator<Item = (usize, f64)> {
        self.weights()
            .map(|(index, weight)| (index, weight / self.total_weight))
    }

    #[inline]
    pub fn winner(&self, key: KeyHash) -> Option<usize> {
        match &self.entrants[..] {
            [only] => Some(only.index),
            _ => (self.clear_winner(Folded::key(key))).or_else(|| self.scanned_winner(key)),
        }
    }

    /// Scores only the best of each weight. `None` leaves the key to a scan.
    fn clear_winner(&self, key: Folded) -> Option<usize> {
        let best_of = |equals: &Range<usize>| {
            let draws = self.names[equals.clone()].iter();
            Some(equals.start + Draw::clear_best(draws.map(|&name| key.draw(name)))?)
        };
        if let [all] = &self.equals[..] {
            return Some(self.entrants[best_of(all)?].index);
        }
        let mut winner: Option<Scored> = None;
        for equals in &self.equals {
            let place = best_of(equals)?;
            let scored = self.entrants[place].scored(key.draw(self.names[place]));
            winner = Some(scored.or_better(winner));
        }
        winner.map(|winner| winner.index)
    }

    fn scanned_winner(&self, key: KeyHash) -> Option<usize> {
        let mut best: Option<Scored> = None;
        self.scan(
            key,
            |_| true,
            |scored| {
                let leader = scored.or_better(best);
                best.insert(leader).score
            },
        );
        best.map(|best| best.index)
    }

    /// Appends the best entrants that `accept` allows, in order, until `found` holds `limit`.
    pub fn extend_best(
        &self,
        key: KeyHash,
        limit: usize,
        accept: impl Fn(usize) -> bool,
        found: &mut Vec<Scored>,
    ) {
        let start = found.len();
        self.scan(key, accept, |scored| {
            let ahead = found[start..].partition_point(|held| held.order(&scored).is_lt());
            found.insert(start + ahead, scored);
            found.truncate(limit);
            found
                .last()
                .filter(|_| found.len() == limit)
                .map_or(0.0, |last| last.score)
        });
    }

    /// Replaces `found` with every entrant, in order.
    pub fn rank_all(&self, key: KeyHash, found: &mut Vec<Scored>) {
        found.clear();
        self.scan(
            key,
            |_| true,
            |scored| {
                found.push(scored);
                0.0
            },
        );
        found.sort_unstable_by(Scored::order);
    }

    /// Offers every accepted entrant that might reach the score which `offer` last returned. The rest
    /// cost two multiplications each, so a winner takes about ln(N) logarithms whatever the weights.
    #[inline]
    fn scan(
        &self,
        key: KeyHash,
        accept: impl Fn(usize) -> bool,
        mut offer: impl FnMut(Scored) -> f64,
    ) {
        let key = Folded::key(key);
        let mut inverse_score = f64::INFINITY;
        for (names, entrants) in self.names.chunks(BLOCK).zip(self.entrants.chunks(BLOCK)) {
            let heaviest = entrants[0].weight;
            let mut floor = Draw::floor(heaviest, inverse_score);
            for (&name, entrant) in names.iter().zip(entrants) {
                let draw = key.draw(name);
                if draw >= floor && accept(entrant.index) {
                    inverse_score = offer(entrant.scored(draw)).recip();
                    floor = Draw::floor(heaviest, inverse_score);
                }
            }
        }
    }
}
