//! Fleets, keys and strategies that the tests share.

use hrw_proxy::placement::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

pub fn weight(value: f64) -> Weight {
    Weight::new(value).unwrap()
}

pub fn key(number: usize) -> KeyHash {
    KeyHash::of(&number.to_le_bytes())
}

pub fn flat(weights: &[f64]) -> Ranking {
    let member = |(index, &value)| Member::new(format!("cache-{index}"), weight(value));
    Ranking::new(weights.iter().enumerate().map(member).collect(), Vec::new()).unwrap()
}

pub fn member(name: &str, value: f64, tier: &str) -> Member {
    Member {
        tier: Some(tier.into()),
        ..Member::new(name, weight(value))
    }
}

pub fn tier(name: &str, value: f64) -> Tier {
    Tier {
        name: name.into(),
        weight: weight(value),
    }
}

/// Equal tiers of equal members.
pub fn tiered(tiers: usize, each: usize) -> Ranking {
    let tier = |number: usize| format!("tier-{number}");
    let members = (0..tiers * each).map(|index| Member {
        tier: Some(tier(index % tiers)),
        ..Member::new(format!("cache-{index}"), Weight::ONE)
    });
    let tiers = (0..tiers).map(|number| Tier {
        name: tier(number),
        weight: Weight::ONE,
    });
    Ranking::new(members.collect(), tiers.collect()).unwrap()
}

pub fn order(ranking: &Ranking, key: KeyHash) -> Vec<usize> {
    ranking.rank(key).iter().map(|place| place.index).collect()
}

pub fn home_name(ranking: &Ranking, key: KeyHash) -> &str {
    &ranking.members()[ranking.home(key).unwrap()].name
}

/// Keys whose home is the member at `index`.
pub fn keys_of(ranking: &Ranking, index: usize) -> impl Iterator<Item = KeyHash> + use<> {
    let ranking = ranking.clone();
    (0..)
        .map(key)
        .filter(move |&key| ranking.home(key) == Some(index))
}

pub fn down() -> Condition {
    Condition {
        up: false,
        ..Condition::default()
    }
}

pub fn ramping(ramp: f64) -> Condition {
    Condition {
        ramp,
        ..Condition::default()
    }
}

/// Bounded mode with these two settings.
pub fn rules(epsilon: f64, min_share: u32) -> Rules {
    Rules {
        epsilon: Epsilon::Fixed(epsilon),
        min_share,
        ..Rules::new(Mode::Bounded)
    }
}

/// A balancer with its own random numbers.
pub struct Pool(pub Balancer, fastrand::Rng);

impl Pool {
    pub fn new(ranking: &Ranking, rules: Rules) -> Self {
        Self(
            Balancer::new(ranking.clone(), rules),
            fastrand::Rng::with_seed(1),
        )
    }

    pub fn bounded(ranking: &Ranking) -> Self {
        Self::new(ranking, Rules::new(Mode::Bounded))
    }

    pub fn attempt(&mut self, key: KeyHash, tried: &[BackendId]) -> Result<Admission, Refusal> {
        self.0.admit(key, tried, &mut self.1)
    }

    pub fn open(&mut self, key: KeyHash) -> Admission {
        self.attempt(key, &[]).unwrap()
    }

    pub fn open_many(&mut self, key: KeyHash, count: usize) -> Vec<Admission> {
        (0..count).map(|_| self.open(key)).collect()
    }

    pub fn active(&self) -> Vec<u32> {
        (0..self.0.ranking().members().len())
            .map(|index| self.0.load(index).active)
            .collect()
    }
}

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

pub fn any_weight() -> impl Strategy<Value = Weight> + Clone {
    prop_oneof![4 => Just(1.0), 8 => 0.2..8.0, 1 => Just(1e-6), 1 => Just(1e9)].prop_map(weight)
}

/// Flat or in up to four tiers. Names come from a small set, so two rankings overlap.
pub fn any_ranking(
    names: usize,
    weights: impl Strategy<Value = Weight> + Clone,
) -> impl Strategy<Value = Ranking> {
    let members = prop::collection::btree_map(0..names, (weights.clone(), 0..12usize), 1..=names);
    let tiers = prop_oneof![Just(Vec::new()), prop::collection::vec(weights, 1..=4)];
    (members, tiers).prop_map(|(members, tiers)| {
        let members = members.into_iter().map(|(name, (weight, tier))| Member {
            tier: tier
                .checked_rem(tiers.len())
                .map(|tier| format!("tier-{tier}")),
            ..Member::new(format!("cache-{name}"), weight)
        });
        let tier = |(number, &weight)| Tier {
            name: format!("tier-{number}"),
            weight,
        };
        Ranking::new(
            members.collect(),
            tiers.iter().enumerate().map(tier).collect(),
        )
        .unwrap()
    })
}
