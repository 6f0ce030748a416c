//! A key's order of preference among a fixed set of backends.

use std::collections::{HashMap, HashSet};

use xxhash_rust::xxh3::Xxh3;

use super::level::{Level, Scored};
use super::score::{BACKEND_SEED, TIER_SEED};
use super::{KeyHash, Member, Tier, Weight};

/// Why members and tiers do not make a ranking.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RankingError {
    /// Two members have this name.
    #[error("two backends are named {0:?}: give each its own name")]
    DuplicateMember(String),
    /// Two tiers have this name.
    #[error("two tiers are named {0:?}: give each its own name")]
    DuplicateTier(String),
    /// A member names a tier that is not listed.
    #[error("backend {member:?} is in tier {tier:?}, which is not listed: add it to `tiers`")]
    UnknownTier {
        /// The member's name.
        member: String,
        /// The tier that it names.
        tier: String,
    },
    /// There are tiers, and this member is in none.
    #[error("backend {0:?} has no tier: in a pool with `tiers`, give every backend a `tier`")]
    MissingTier(String),
}

/// One place in a key's ranking.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ranked {
    /// The index into [`Ranking::members`].
    pub index: usize,
    /// The member's score, which orders it within its tier.
    pub score: f64,
    /// Its tier's score, if there are tiers.
    pub tier_score: Option<f64>,
}

/// Weighted rendezvous hashing over named members, flat or in tiers.
#[derive(Clone, Debug)]
pub struct Ranking {
    members: Vec<Member>,
    tiers: Vec<Tier>,
    /// Among the groups that have members.
    pub(super) top: Level,
    /// One a tier, in the tiers' order. A flat ranking is one group.
    pub(super) groups: Vec<Level>,
}

/// Room for a search's results, kept between picks so that they do not allocate.
#[derive(Debug, Default)]
pub(super) struct Scratch {
    groups: Vec<Scored>,
    found: Vec<Scored>,
}

impl Default for Ranking {
    /// A ranking with no members.
    fn default() -> Self {
        Self::new(Vec::new(), Vec::new()).expect("nothing can be wrong with no members")
    }
}

impl Ranking {
    /// Builds a ranking. `members` may be empty, and a tier without members gets no keys.
    pub fn new(members: Vec<Member>, tiers: Vec<Tier>) -> Result<Self, RankingError> {
        let groups = group(&members, &tiers)?;
        let occupied = (0..groups.len())
            .filter(|&index| !groups[index].is_empty())
            .map(|index| match tiers.get(index) {
                Some(tier) => (index, tier.name.as_str(), tier.weight),
                None => (index, "", Weight::ONE),
            });
        let top = Level::new(occupied.collect(), TIER_SEED);
        let groups = groups
            .into_iter()
            .map(|group| Level::new(group, BACKEND_SEED))
            .collect();
        Ok(Self {
            members,
            tiers,
            top,
            groups,
        })
    }

    /// The same ranking less the member at `index`, if there is one. Later indexes are one lower.
    pub fn without(&self, index: usize) -> Self {
        let mut members = self.members.clone();
        if index < members.len() {
            members.remove(index);
        }
        Self::new(members, self.tiers.clone()).expect("no check fails for a member less")
    }

    /// The members, in the order given. Every index in this module points into it.
    pub fn members(&self) -> &[Member] {
        &self.members
    }

    /// The tiers, in the order given.
    pub fn tiers(&self) -> &[Tier] {
        &self.tiers
    }

    /// The key's highest-ranked member, unless there are none. Does not allocate.
    #[inline]
    pub fn home(&self, key: KeyHash) -> Option<usize> {
        self.groups[self.top.winner(key)?].winner(key)
    }

    /// Every member, best first.
    pub fn rank(&self, key: KeyHash) -> Vec<Ranked> {
        let Scratch {
            mut groups,
            mut found,
        } = Scratch::default();
        let mut ranked = Vec::with_capacity(self.members.len());
        self.top.rank_all(key, &mut groups);
        for group in groups {
            let tier_score = (!self.tiers.is_empty()).then_some(group.score);
            self.groups[group.index].rank_all(key, &mut found);
            ranked.extend(found.iter().map(|&Scored { index, score, .. }| Ranked {
                index,
                score,
                tier_score,
            }));
        }
        ranked
    }

    /// The first `limit` members in the key's ranking that `accept` allows, in at most one pass.
    pub(super) fn best<'a>(
        &self,
        key: KeyHash,
        limit: usize,
        accept: impl Fn(usize) -> bool,
        Scratch { groups, found }: &'a mut Scratch,
    ) -> &'a [Scored] {
        found.clear();
        if let Some(first) = self.top.winner(key) {
            self.groups[first].extend_best(key, limit, &accept, found);
        }
        if found.len() < limit && self.groups.len() > 1 {
            self.top.rank_all(key, groups);
            for group in groups.iter().skip(1) {
                self.groups[group.index].extend_best(key, limit, &accept, found);
                if found.len() == limit {
                    break;
                }
            }
        }
        found
    }

    /// The part of all keys that has each member as its home. They sum to 1.
    pub fn shares(&self) -> Vec<f64> {
        let mut shares = vec![0.0; self.members.len()];
        for (group, group_part) in self.top.parts() {
            for (index, part) in self.groups[group].parts() {
                shares[index] = group_part * part;
            }
        }
        shares
    }

    /// A hash of the names, weights and tiers, whatever their order. Two processes with the same
    /// fingerprint give every key the same ranking.
    pub fn fingerprint(&self) -> u64 {
        let members = (self.members.iter())
            .map(|member| (member.tier.as_deref(), member.name.as_str(), member.weight));
        let tiers = (self.top.parts())
            .filter_map(|(group, _)| self.tiers.get(group))
            .map(|tier| (None, tier.name.as_str(), tier.weight));
        let mut rows: Vec<_> = members.chain(tiers).collect();
        rows.sort_unstable_by_key(|&(tier, name, _)| (tier, name));
        let mut hasher = Xxh3::new();
        for (tier, name, weight) in rows {
            for text in [tier.unwrap_or_default(), name] {
                hasher.update(&(text.len() as u64).to_le_bytes());
                hasher.update(text.as_bytes());
            }
            hasher.update(&weight.get().to_le_bytes());
        }
        hasher.digest()
    }
}

type Group<'a> = Vec<(usize, &'a str, Weight)>;

fn group<'a>(members: &'a [Member], tiers: &[Tier]) -> Result<Vec<Group<'a>>, RankingError> {
    let mut positions = HashMap::new();
    for (position, tier) in tiers.iter().enumerate() {
        if positions.insert(&tier.name, position).is_some() {
            return Err(RankingError::DuplicateTier(tier.name.clone()));
        }
    }
    let mut names = HashSet::new();
    let mut groups = vec![Vec::new(); tiers.len().max(1)];
    for (index, Member { name, weight, tier }) in members.iter().enumerate() {
        if !names.insert(name) {
            return Err(RankingError::DuplicateMember(name.clone()));
        }
        let position = match tier {
            None if tiers.is_empty() => 0,
            None => return Err(RankingError::MissingTier(name.clone())),
            Some(tier) => *positions
                .get(tier)
                .ok_or_else(|| RankingError::UnknownTier {
                    member: name.clone(),
                    tier: tier.clone(),
                })?,
        };
        groups[position].push((index, name.as_str(), *weight));
    }
    Ok(groups)
}
