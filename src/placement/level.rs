//! One level of a ranking: the tiers, or the members of one tier.

use std::cmp::Ordering;

use super::score::{Draw, Folded};
use super::{KeyHash, Weight};

/// Entrants that share one floor. They are sorted by weight, so the first one's suits them all.
const BLOCK: usize = 32;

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
}

#[derive(Clone, Debug)]
struct Entrant {
    weight: f64,
    name_order: usize,
    index: usize,
}

#[derive(Clone, Debug)]
pub(super) struct Level {
    /// Parallel to `entrants`, and apart from them so that a scan reads eight bytes a backend.
    names: Vec<Folded>,
    entrants: Vec<Entrant>,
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
        Self {
            names,
            entrants,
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

    pub fn winner(&self, key: KeyHash) -> Option<usize> {
        if let [only] = &self.entrants[..] {
            return Some(only.index);
        }
        let mut best: Option<Scored> = None;
        self.scan(
            key,
            |_| true,
            |scored| {
                let leader = best
                    .filter(|best| best.order(&scored).is_lt())
                    .unwrap_or(scored);
                best = Some(leader);
                leader.score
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
                    let Entrant {
                        weight,
                        name_order,
                        index,
                    } = *entrant;
                    let score = draw.score(weight);
                    inverse_score = offer(Scored {
                        score,
                        name_order,
                        index,
                    })
                    .recip();
                    floor = Draw::floor(heaviest, inverse_score);
                }
            }
        }
    }
}
