//! Which keys change home between two rankings, in closed form.

use std::collections::{BTreeMap, HashMap};

use super::Ranking;
use super::transition::{Side, Transition};

/// A loss below this part of a backend's share is rounding error, as when every weight is scaled by 0.1.
const ROUNDING: f64 = 1e-10;

/// Keys that go from one home to another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Flow {
    /// The index of their home in the earlier ranking.
    pub from: usize,
    /// The index of their home in the later one.
    pub to: usize,
    /// Their part of all keys.
    pub share: f64,
}

impl Ranking {
    /// The part of all keys whose home in `after` has another name. Exact, in O(N log N).
    ///
    /// It is 1 when either ranking is empty and the other is not.
    pub fn moved_share(&self, after: &Ranking) -> f64 {
        if self.members().is_empty() {
            return f64::from(u8::from(!after.members().is_empty()));
        }
        let shares = self.shares().into_iter().zip(self.kept_shares(after));
        shares
            .map(|(share, kept)| share - kept)
            .sum::<f64>()
            .min(1.0)
    }

    /// For each member, the part of all keys that have it as their home both here and in `after`. For
    /// one that loses no keys, this equals its entry in [`Ranking::shares`].
    pub fn kept_shares(&self, after: &Ranking) -> Vec<f64> {
        let successors: HashMap<&str, (usize, Side)> = (after.groups.iter().enumerate())
            .flat_map(|(group, level)| level.weights().map(move |side| (group, side)))
            .map(|(group, side)| (after.members()[side.0].name.as_str(), (group, Some(side))))
            .collect();
        let mut survivors: BTreeMap<(usize, usize), Vec<(Side, Side)>> = BTreeMap::new();
        for (from, level) in self.groups.iter().enumerate() {
            for side in level.weights() {
                if let Some(&(to, successor)) = successors.get(self.members()[side.0].name.as_str())
                {
                    survivors
                        .entry((from, to))
                        .or_default()
                        .push((Some(side), successor));
                }
            }
        }

        let tiers = self.tier_transition(after);
        let tier_flow = tiers.lookup();
        let shares = self.shares();
        let mut kept = vec![0.0; shares.len()];
        for ((from, to), mut sides) in survivors {
            // Members on one side only act as one entrant of their joint weight. Listing them would
            // be quadratic when many change tier.
            let (old, new): (Vec<_>, Vec<_>) = sides.iter().copied().unzip();
            let rest = |total: f64, sides: Vec<Side>| {
                let weight = total - sides.into_iter().flatten().map(|side| side.1).sum::<f64>();
                (weight > 0.0).then_some((usize::MAX, weight))
            };
            sides
                .extend(rest(self.groups[from].total_weight(), old).map(|side| (Some(side), None)));
            sides.extend(rest(after.groups[to].total_weight(), new).map(|side| (None, Some(side))));
            for (index, within) in Transition::new(sides).kept() {
                let share = tier_flow(from, to) * within;
                let loses = share < shares[index] * (1.0 - ROUNDING);
                kept[index] = if loses { share } else { shares[index] };
            }
        }
        kept
    }

    /// Where the moved keys go, largest flow first, unless there are more than `limit` pairs of backends.
    pub fn flows(&self, after: &Ranking, limit: usize) -> Option<Vec<Flow>> {
        let (shares, mut flows) = (self.shares(), Vec::new());
        let mut pairs = 0usize;
        for (from, to, tier_share) in self.tier_transition(after).flows() {
            let members = Transition::between(
                (&self.groups[from], |index| self.member_name(index)),
                (&after.groups[to], |index| after.member_name(index)),
            );
            for (from, to, within) in members.flows() {
                if self.member_name(from) == after.member_name(to) {
                    continue;
                }
                pairs += 1;
                let share = tier_share * within;
                if pairs > limit {
                    return None;
                } else if share > shares[from] * ROUNDING {
                    flows.push(Flow { from, to, share });
                }
            }
        }
        flows.sort_by(|a, b| b.share.total_cmp(&a.share));
        Some(flows)
    }

    fn tier_transition(&self, after: &Ranking) -> Transition {
        Transition::between(
            (&self.top, |group| self.tier_name(group)),
            (&after.top, |group| after.tier_name(group)),
        )
    }

    fn member_name(&self, index: usize) -> Option<&str> {
        Some(&self.members().get(index)?.name)
    }

    fn tier_name(&self, group: usize) -> Option<&str> {
        Some(&self.tiers().get(group)?.name)
    }
}
