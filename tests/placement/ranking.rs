//! The ranking against its formula, and the shares that it gives.

use hrw_proxy::placement::*;
use proptest::prelude::*;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::fleets::*;

/// The specification, with none of the library's short cuts.
fn score(key: KeyHash, name: &str, weight: Weight, seed: u64) -> f64 {
    let mut z = key.get() ^ xxh3_64_with_seed(name.as_bytes(), seed);
    z = (z ^ (z >> 30)).wrapping_mul(0xBF58476D1CE4E5B9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94D049BB133111EB);
    z ^= z >> 31;
    -weight.get() / (((z >> 12) as f64 + 0.5) / 4503599627370496.0).ln()
}

fn by_formula(ranking: &Ranking, key: KeyHash) -> Vec<Ranked> {
    let place = |(index, member): (usize, &Member)| {
        let tier = ranking
            .tiers()
            .iter()
            .find(|tier| Some(&tier.name) == member.tier.as_ref());
        Ranked {
            index,
            score: score(key, &member.name, member.weight, 1),
            tier_score: tier.map(|tier| score(key, &tier.name, tier.weight, 2)),
        }
    };
    let mut places: Vec<_> = ranking.members().iter().enumerate().map(place).collect();
    places.sort_by(|a, b| {
        (b.tier_score, b.score)
            .partial_cmp(&(a.tier_score, a.score))
            .unwrap()
    });
    places
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn home_and_order_follow_the_formula(ranking in any_ranking(150, any_weight())) {
        for key in (0..30).map(key) {
            let expected = by_formula(&ranking, key);
            prop_assert_eq!(ranking.home(key), Some(expected[0].index));
            prop_assert_eq!(ranking.rank(key), expected);
        }
    }

    #[test]
    fn list_order_changes_nothing(ranking in any_ranking(40, any_weight()), seed: u64) {
        let (mut members, mut tiers) = (ranking.members().to_vec(), ranking.tiers().to_vec());
        let mut rng = fastrand::Rng::with_seed(seed);
        rng.shuffle(&mut members);
        rng.shuffle(&mut tiers);
        let shuffled = Ranking::new(members, tiers).unwrap();
        prop_assert_eq!(shuffled.fingerprint(), ranking.fingerprint());
        prop_assert_eq!(shuffled.moved_share(&ranking), 0.0);

        // Overflow too: few keys, so that many connections leave home.
        let mut pools = [&ranking, &shuffled].map(|ranking| Pool::new(ranking, Rules { min_share: 0, ..Rules::new(Mode::Bounded) }));
        for number in 0..100 {
            let [first, second] = pools.each_mut().map(|pool| pool.open(key(number % 7 % 4)).index);
            prop_assert_eq!(&ranking.members()[first], &shuffled.members()[second]);
        }
    }
}

fn assert_shares(ranking: &Ranking, expected: &[f64]) {
    const KEYS: usize = 100_000;
    let mut counts = vec![0.0; expected.len()];
    (0..KEYS).for_each(|number| counts[ranking.home(key(number)).unwrap()] += 1.0);
    for ((count, stated), share) in counts.into_iter().zip(ranking.shares()).zip(expected) {
        assert!(
            (stated - share).abs() < 1e-12,
            "states {stated}, not {share}"
        );
        let deviation = (share * (1.0 - share) / KEYS as f64).sqrt();
        assert!(
            (count / KEYS as f64 - share).abs() < 4.0 * deviation,
            "{count} keys for {share}"
        );
    }
}

#[test]
fn keys_spread_by_weight() {
    assert_shares(&flat(&[1.0, 1.0, 2.0]), &[0.25, 0.25, 0.5]);
    assert_shares(
        &flat(&[1.0, 1.0, 2.0, 2.0]),
        &[1.0, 1.0, 2.0, 2.0].map(|weight| weight / 6.0),
    );
    assert_shares(&flat(&[1.0, 3.1]), &[1.0 / 4.1, 3.1 / 4.1]);
}

#[test]
fn a_member_gets_its_part_of_its_tier_and_an_empty_tier_gets_nothing() {
    let members = vec![
        member("a", 1.0, "x"),
        member("b", 3.0, "x"),
        member("c", 50.0, "y"),
    ];
    let ranking = Ranking::new(
        members,
        vec![tier("x", 4.0), tier("empty", 9.0), tier("y", 1.0)],
    );
    assert_shares(&ranking.unwrap(), &[0.2, 0.6, 0.2]);
}

#[test]
fn the_fingerprint_follows_names_weights_and_tiers() {
    let variants = [
        ("a", 1.0, "x", 1.0),
        ("b", 1.0, "x", 1.0),
        ("a", 2.0, "x", 1.0),
        ("a", 1.0, "y", 1.0),
        ("a", 1.0, "x", 2.0),
    ];
    let fingerprints = variants.map(|(name, value, tier_name, tier_value)| {
        let members = vec![
            member(name, value, tier_name),
            member("c", 1.0, "x"),
            member("d", 1.0, "y"),
        ];
        Ranking::new(members, vec![tier("x", tier_value), tier("y", 1.0)])
            .unwrap()
            .fingerprint()
    });
    assert_eq!(
        std::collections::HashSet::from(fingerprints).len(),
        variants.len()
    );
}

#[test]
fn an_empty_ranking_has_no_home() {
    for empty in [flat(&[]), tiered(3, 0)] {
        assert_eq!((empty.home(key(0)), empty.rank(key(0))), (None, Vec::new()));
        assert_eq!(
            Pool::bounded(&empty).attempt(key(0), &[]).unwrap_err(),
            Refusal::NoBackend
        );
    }
}

#[test]
fn bad_weights_and_lists_are_refused() {
    for value in [0.0, -1.0, f64::NAN, f64::INFINITY, 1e-7, 2e9] {
        assert!(Weight::new(value).is_err(), "{value}");
    }
    let error = |members, tiers| Ranking::new(members, tiers).unwrap_err();
    let (plain, in_x, x) = (
        Member::new("a", Weight::ONE),
        member("a", 1.0, "x"),
        tier("x", 1.0),
    );
    assert_eq!(
        error(vec![plain.clone(); 2], vec![]),
        RankingError::DuplicateMember("a".into())
    );
    assert_eq!(
        error(vec![], vec![x.clone(); 2]),
        RankingError::DuplicateTier("x".into())
    );
    assert_eq!(
        error(vec![plain], vec![x]),
        RankingError::MissingTier("a".into())
    );
    assert!(matches!(
        error(vec![in_x], vec![]),
        RankingError::UnknownTier { .. }
    ));
}
