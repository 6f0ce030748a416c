//! Which keys move when the fleet changes, and the closed forms that predict it.

use std::collections::HashMap;

use proptest::prelude::*;

use crate::fleets::*;

#[test]
fn a_newcomer_takes_its_share_and_nothing_else_moves() {
    let (before, after) = (flat(&[1.0, 1.0, 2.0]), flat(&[1.0, 1.0, 2.0, 2.0]));
    let moved: Vec<_> = (0..60_000)
        .map(key)
        .filter(|&key| before.home(key) != after.home(key))
        .collect();
    assert!(moved.iter().all(|&key| after.home(key) == Some(3)));
    assert!(moved.len().abs_diff(20_000) < 400, "{}", moved.len());
    assert!((before.moved_share(&after) - 1.0 / 3.0).abs() < 1e-12);
    assert_eq!(before.flows(&after, 2), None);
    assert_eq!(before.flows(&after, 3).unwrap().len(), 3);
}

#[test]
fn scaling_every_weight_moves_nothing() {
    let weights = [1.0, 3.0, 7.0, 11.0, 13.0, 0.3];
    for factor in (1..50).map(|tenths| f64::from(tenths) / 10.0) {
        let (before, after) = (flat(&weights), flat(&weights.map(|weight| weight * factor)));
        assert_eq!(
            (before.moved_share(&after), before.flows(&after, 99)),
            (0.0, Some(Vec::new())),
            "times {factor}"
        );
    }
}

#[test]
fn the_largest_flow_comes_first() {
    let flows = flat(&[2.0, 1.0, 3.0]).flows(&flat(&[2.0, 1.0, 3.0, 1.0]), 9);
    let sources: Vec<_> = flows.unwrap().iter().map(|flow| flow.from).collect();
    assert_eq!(sources, [2, 0, 1]);
}

#[test]
fn to_or_from_an_empty_fleet_everything_moves() {
    let (empty, full) = (flat(&[]), flat(&[1.0, 1.0]));
    let moved = [(&empty, &empty), (&empty, &full), (&full, &empty)].map(|(a, b)| a.moved_share(b));
    assert_eq!(moved, [0.0, 1.0, 1.0]);
    assert_eq!(full.flows(&empty, 9), Some(Vec::new()));
}

#[test]
fn among_ten_thousand_in_tiers_a_change_stays_inside_its_tier() {
    let after = tiered(100, 100);
    let before = after.without(9999);
    assert!((before.moved_share(&after) - 1e-4).abs() < 1e-12);
    let flows = before.flows(&after, 1000).unwrap();
    assert_eq!(flows.len(), 99);
    assert!(
        flows
            .iter()
            .all(|flow| flow.to == 9999 && flow.from % 100 == 99)
    );
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn removing_a_member_leaves_the_others_in_order(ranking in any_ranking(30, any_weight()), pick: prop::sample::Index) {
        let removed = pick.index(ranking.members().len());
        let smaller = ranking.without(removed);
        for key in (0..100).map(key) {
            let others = order(&ranking, key).into_iter().filter(|&index| index != removed);
            prop_assert!(others.map(|index| index - usize::from(index > removed)).eq(order(&smaller, key)));
        }
        prop_assert!((ranking.moved_share(&smaller) - ranking.shares()[removed]).abs() < 1e-9);
    }

    #[test]
    fn flows_add_up_to_the_shares(before in any_ranking(12, any_weight()), after in any_ranking(12, any_weight())) {
        let mut shares = before.kept_shares(&after);
        for flow in before.flows(&after, 1000).unwrap() {
            shares[flow.from] += flow.share;
        }
        for (sum, share) in shares.into_iter().zip(before.shares()) {
            prop_assert!((sum - share).abs() < 1e-6, "{sum} against {share}");
        }
        prop_assert!((before.moved_share(&after) - after.moved_share(&before)).abs() < 1e-6);
    }

    #[test]
    fn flows_match_real_keys(
        before in any_ranking(6, (0.5..4.0).prop_map(weight)),
        after in any_ranking(6, (0.5..4.0).prop_map(weight)),
    ) {
        const KEYS: f64 = 8000.0;
        let mut counts: HashMap<_, f64> = HashMap::new();
        for key in (0..KEYS as usize).map(key).filter(|&key| home_name(&before, key) != home_name(&after, key)) {
            *counts.entry((before.home(key).unwrap(), after.home(key).unwrap())).or_default() += 1.0;
        }
        let near = |count: f64, share: f64| (count - share * KEYS).abs() < 3.0 + 4.5 * (share * KEYS).sqrt();
        prop_assert!(near(counts.values().sum(), before.moved_share(&after)));
        for flow in before.flows(&after, 1000).unwrap() {
            let count = counts.remove(&(flow.from, flow.to)).unwrap_or(0.0);
            prop_assert!(near(count, flow.share), "{count} keys for {flow:?}");
        }
        prop_assert!(counts.is_empty(), "not predicted: {counts:?}");
    }
}
