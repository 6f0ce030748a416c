//! The joint law of a level's winner before and after a change of weights.
//!
//! A key gives each entrant one exponential variable, used both times. With `r = before / after` and
//! `S(t)` the sum over all entrants of `max(before, after * t)`, entrant `i` wins both times with
//! probability `before_i / S(r_i)`, and loses to `k` with probability `before_i * after_k` times the
//! integral of `1 / S(t)^2` from `r_k` up to `r_i`.

use std::collections::HashMap;

use super::level::Level;

/// An entrant's index in a level, and its weight there.
pub(super) type Side = Option<(usize, f64)>;

#[derive(Default)]
struct Entrant {
    before: Side,
    after: Side,
    kept: f64,
    /// From 0 to its ratio.
    integral: f64,
}

impl Entrant {
    fn weights(&self) -> (f64, f64) {
        let weight = |side: Side| side.map_or(0.0, |(_, weight)| weight);
        (weight(self.before), weight(self.after))
    }

    fn ratio(&self) -> f64 {
        let (before, after) = self.weights();
        before / after
    }

    /// The probability that this one wins before and `other` wins after.
    fn flow_to(&self, other: &Self) -> f64 {
        if std::ptr::eq(self, other) {
            return self.kept;
        }
        self.weights().0 * other.weights().1 * (self.integral - other.integral).max(0.0)
    }
}

/// Entrants in order of their ratio: those that gain most come first.
pub(super) struct Transition(Vec<Entrant>);

impl Transition {
    /// Each entrant is on one side or on both, with a weight above 0.
    pub fn new(sides: impl IntoIterator<Item = (Side, Side)>) -> Self {
        let entrant = |(before, after)| Entrant {
            before,
            after,
            ..Entrant::default()
        };
        let mut entrants: Vec<_> = sides.into_iter().map(entrant).collect();
        entrants.sort_by(|a, b| a.ratio().total_cmp(&b.ratio()));

        // S is linear between neighbouring ratios.
        let mut sum: f64 = entrants.iter().map(|entrant| entrant.weights().0).sum();
        let (mut at, mut slope, mut integral) = (0.0, 0.0, 0.0);
        for entrant in &mut entrants {
            let next = entrant.ratio();
            if next > at {
                let next_sum = sum + slope * (next - at);
                integral += if next.is_finite() {
                    (next - at) / (sum * next_sum)
                } else {
                    1.0 / (slope * sum)
                };
                (at, sum) = (next, next_sum);
            }
            let (before, after) = entrant.weights();
            (entrant.kept, entrant.integral) = (before / sum, integral);
            slope += after;
        }
        Self(entrants)
    }

    /// Matches the entrants of two levels by the names that go with their indexes.
    pub fn between<'a>(
        (before, name_before): (&Level, impl Fn(usize) -> Option<&'a str>),
        (after, name_after): (&Level, impl Fn(usize) -> Option<&'a str>),
    ) -> Self {
        let mut sides: Vec<(Side, Side)> =
            before.weights().map(|side| (Some(side), None)).collect();
        let positions: HashMap<_, _> = before
            .weights()
            .map(|side| name_before(side.0))
            .zip(0..)
            .collect();
        for side in after.weights() {
            match positions.get(&name_after(side.0)) {
                Some(&position) => sides[position] = (sides[position].0, Some(side)),
                None => sides.push((None, Some(side))),
            }
        }
        Self::new(sides)
    }

    /// The index before of each entrant on both sides, and the probability that it wins both times.
    pub fn kept(&self) -> impl Iterator<Item = (usize, f64)> {
        (self.0.iter())
            .filter_map(|entrant| Some((entrant.after.and(entrant.before)?.0, entrant.kept)))
    }

    /// Every possible pair of winners, as an index before, an index after and a probability.
    pub fn flows(&self) -> impl Iterator<Item = (usize, usize, f64)> {
        self.0
            .iter()
            .filter_map(|from| Some((from, from.before?.0)))
            .flat_map(|(from, index)| {
                let gainers = self.0.iter().take_while(|to| to.integral < from.integral);
                (gainers.chain([from]))
                    .filter_map(move |to| Some((index, to.after?.0, from.flow_to(to))))
            })
    }

    /// Gives the probability of one pair of winners, from an index before and an index after.
    pub fn lookup(&self) -> impl Fn(usize, usize) -> f64 {
        let by_index = |side: fn(&Entrant) -> Side| -> HashMap<usize, &Entrant> {
            (self.0.iter())
                .filter_map(|entrant| Some((side(entrant)?.0, entrant)))
                .collect()
        };
        let (before, after) = (
            by_index(|entrant| entrant.before),
            by_index(|entrant| entrant.after),
        );
        move |from, to| before[&from].flow_to(after[&to])
    }
}
