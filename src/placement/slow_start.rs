//! Slow start: who needs it after a change, and how it rises.

use ahash::AHashMap;

use super::{Member, Ranking};

/// The lowest factor. It is above zero so that a backend's own keys can reach it at once.
const LEAST: f64 = 0.05;

/// The [`ramp`](super::Condition::ramp) of a backend that began at `from`, once the part `progress`
/// of its slow start has passed. A backend with an empty cache begins at 0.
pub fn slow_start_ramp(from: f64, progress: f64) -> f64 {
    let from = from.clamp(LEAST, 1.0);
    from + (1.0 - from) * progress.clamp(0.0, 1.0)
}

impl Ranking {
    /// For each member of `after`, the part of its new weight that it already had in this ranking: 0
    /// for a newcomer, and less than 1 for one that has gained on the others, by its own weight or by
    /// its tier's. Slow start protects the members that stay, so if none does, every part is 1.
    pub fn warm_parts(&self, after: &Self) -> Vec<f64> {
        let old_members: AHashMap<_, _> = (self.members().iter())
            .map(|member| (&member.name, member))
            .collect();
        let old_self = |member: &Member| {
            let old = old_members.get(&member.name)?;
            // In another tier it has other keys.
            let moved = matches!((&old.tier, &member.tier), (Some(a), Some(b)) if a != b);
            (!moved).then_some(*old)
        };
        let (old_tiers, new_tiers) = (tier_weights(self), tier_weights(after));
        // Old weight over new weight, of the member and of its tier.
        let ratios = |member: &Member| {
            let old = old_self(member)?;
            let tiers =
                (old_tiers.get(&old.tier.as_ref())).zip(new_tiers.get(&member.tier.as_ref()));
            let tier_ratio = tiers.map_or(1.0, |(old, new)| old / new);
            Some((old.weight.get() / member.weight.get(), tier_ratio))
        };
        let ratios: Vec<_> = after.members().iter().map(ratios).collect();

        // Growth that all tiers share, or all members of one tier, moves no key.
        let (mut among_tiers, mut within_tier) = (0.0_f64, AHashMap::<_, f64>::new());
        for (member, ratios) in after.members().iter().zip(&ratios) {
            if let Some((own, tier)) = *ratios {
                among_tiers = among_tiers.max(tier);
                let highest = within_tier.entry(&member.tier).or_default();
                *highest = highest.max(own);
            }
        }
        let part = |ratio: f64, highest: f64| (ratio / highest.min(1.0)).min(1.0);
        (after.members().iter().zip(ratios))
            .map(|(member, ratios)| match ratios {
                Some((own, tier)) => part(own, within_tier[&member.tier]) * part(tier, among_tiers),
                None if within_tier.is_empty() => 1.0,
                None => 0.0,
            })
            .collect()
    }
}

fn tier_weights(ranking: &Ranking) -> AHashMap<Option<&String>, f64> {
    (ranking.tiers().iter())
        .map(|tier| (Some(&tier.name), tier.weight.get()))
        .collect()
}
