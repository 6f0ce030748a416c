//! How many keys change home between two rankings, in closed form.

use std::collections::{BTreeMap, HashMap};

use super::Ranking;

/// An entrant's weight before and after a change; 0 where it is absent.
type Change = (f64, f64);

/// The joint law of a contest's winner before and after a change of weights.
///
/// A key gives each entrant one exponential variable, used both times. With `r = before / after` and
/// `S(t)` the sum over all entrants of `max(before, after * t)`, entrant `i` wins both times with
/// probability `before_i / S(r_i)`, and loses to `k` with probability `before_i * after_k` times the
/// integral of `1 / S(t)^2` from `r_k` up to `r_i`.
struct Transition {
    changes: Vec<Change>,
    kept: Vec<f64>,
    /// The integral from 0 to each entrant's ratio.
    integrals: Vec<f64>,
}

impl Transition {
    fn new(changes: Vec<Change>) -> Self {
        let ratio = |index: usize| changes[index].0 / changes[index].1;
        let mut order: Vec<usize> = (0..changes.len())
            .filter(|&index| changes[index] != (0.0, 0.0))
            .collect();
        order.sort_by(|&a, &b| ratio(a).total_cmp(&ratio(b)));

        let (mut kept, mut integrals) = (vec![0.0; changes.len()], vec![0.0; changes.len()]);
        // S is linear between neighbouring ratios, and its slope only grows.
        let mut sum: f64 = changes.iter().map(|change| change.0).sum();
        let (mut at, mut slope, mut integral) = (0.0, 0.0, 0.0);
        for index in order {
            let next = ratio(index);
            if next > at {
                let next_sum = sum + slope * (next - at);
                integral += if next.is_finite() {
                    (next - at) / (sum * next_sum)
                } else {
                    1.0 / (slope * sum)
                };
                (at, sum) = (next, next_sum);
            }
            kept[index] = changes[index].0 / sum;
            integrals[index] = integral;
            slope += changes[index].1;
        }
        Self {
            changes,
            kept,
            integrals,
        }
    }

    /// The probability that `from` wins before and `to` wins after.
    fn flow(&self, from: usize, to: usize) -> f64 {
        if from == to {
            return self.kept[from];
        }
        let span = (self.integrals[from] - self.integrals[to]).max(0.0);
        self.changes[from].0 * self.changes[to].1 * span
    }
}

/// The transition among tiers, and where each group of `after` stands in it. The groups of `before`
/// keep their own indexes.
fn tier_transition(before: &Ranking, after: &Ranking) -> (Transition, Vec<usize>) {
    let name =
        |ranking: &Ranking, group: usize| ranking.tiers().get(group).map(|tier| tier.name.clone());
    let mut changes = vec![(0.0, 0.0); before.groups.len()];
    let mut known = HashMap::new();
    for (group, part) in before.top.parts() {
        changes[group].0 = part;
        known.insert(name(before, group), group);
    }
    let mut positions = vec![0; after.groups.len()];
    for (group, part) in after.top.parts() {
        positions[group] = known.get(&name(after, group)).copied().unwrap_or_else(|| {
            changes.push((0.0, 0.0));
            changes.len() - 1
        });
        changes[positions[group]].1 = part;
    }
    (Transition::new(changes), positions)
}

impl Ranking {
    /// The part of all keys whose home in `after` has another name. Exact, in O(N log N).
    ///
    /// It is 1 when either ranking is empty and the other is not.
    pub fn moved_share(&self, after: &Ranking) -> f64 {
        if self.fingerprint() == after.fingerprint() {
            return 0.0;
        }
        (1.0 - self.kept_shares(after).iter().sum::<f64>()).clamp(0.0, 1.0)
    }

    /// For each member, the part of all keys that have it as their home both here and in `after`.
    pub fn kept_shares(&self, after: &Ranking) -> Vec<f64> {
        let successors: HashMap<&str, (usize, f64)> = (after.groups.iter().enumerate())
            .flat_map(|(group, contest)| {
                contest
                    .parts()
                    .map(move |(index, _)| (group, &after.members()[index]))
            })
            .map(|(group, member)| (member.name.as_str(), (group, member.weight.get())))
            .collect();
        let mut survivors: BTreeMap<(usize, usize), (Vec<usize>, Vec<Change>)> = BTreeMap::new();
        for (from, contest) in self.groups.iter().enumerate() {
            for (index, _) in contest.parts() {
                let member = &self.members()[index];
                if let Some(&(to, weight)) = successors.get(member.name.as_str()) {
                    let (indexes, changes) = survivors.entry((from, to)).or_default();
                    indexes.push(index);
                    changes.push((member.weight.get(), weight));
                }
            }
        }

        let (tiers, positions) = tier_transition(self, after);
        let mut kept = vec![0.0; self.members().len()];
        for ((from, to), (indexes, mut changes)) in survivors {
            // Members on one side only act as one entrant of their joint weight.
            let (old, new) = changes.iter().fold((0.0, 0.0), |sum, change| {
                (sum.0 + change.0, sum.1 + change.1)
            });
            changes.push(((self.groups[from].total_weight() - old).max(0.0), 0.0));
            changes.push((0.0, (after.groups[to].total_weight() - new).max(0.0)));
            for (index, within) in indexes.into_iter().zip(Transition::new(changes).kept) {
                kept[index] = tiers.flow(from, positions[to]) * within;
            }
        }
        kept
    }
}
