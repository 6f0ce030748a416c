//! Exactly when a key leaves its home, and where it goes.

use std::collections::BTreeSet;

use hrw_proxy::placement::*;

use crate::fleets::*;

/// Opens connections until one leaves home. Gives how many stayed, and where that one went.
fn fill_home(pool: &mut Pool, key: KeyHash) -> (usize, usize) {
    let opened = (0..1000).map(|_| pool.open(key));
    let mut away = opened
        .enumerate()
        .filter(|(_, admission)| admission.placed != Placed::Home);
    let (stayed, admission) = away.next().expect("an overflow");
    (stayed, admission.index)
}

/// Opens a pool of `each` connections for `count` keys of the backend at `index`.
fn occupy(pool: &mut Pool, index: usize, (count, each): (usize, usize)) {
    for key in keys_of(pool.0.ranking(), index).skip(1).take(count) {
        pool.open_many(key, each);
    }
}

#[test]
fn a_key_is_hot_from_the_highest_of_its_three_thresholds() {
    let ranking = flat(&[1.0; 20]);
    let key = keys_of(&ranking, 0).next().unwrap();
    for (why, rules, others, ramp, at_home) in [
        ("two connections", rules(0.25, 1), (0, 0), 1.0, 2),
        ("six times a typical key", rules(0.25, 24), (3, 3), 1.0, 18),
        ("the headroom", rules(0.25, 40), (35, 1), 1.0, 10),
        (
            "0.07 * 100 is a little over 7",
            rules(0.07, 100),
            (95, 1),
            1.0,
            7,
        ),
        (
            "slow start leaves it alone",
            rules(0.25, 100),
            (0, 0),
            0.2,
            25,
        ),
    ] {
        let mut pool = Pool::new(&ranking, rules);
        pool.0.set_condition(0, ramping(ramp));
        occupy(&mut pool, 0, others);
        assert_eq!(fill_home(&mut pool, key).0, at_home, "{why}");
    }
}

#[test]
fn a_key_whose_home_is_down_is_hot_by_the_measure_of_its_second_choice() {
    let ranking = flat(&[1000.0, 1.0, 1.0]);
    let mut pool = Pool::bounded(&ranking);
    pool.0.set_condition(0, down());
    pool.open_many(keys_of(&ranking, 0).next().unwrap(), 200);
    assert_eq!(pool.active(), [0, 100, 100]);
}

#[test]
fn jitter_chooses_among_exactly_the_next_three_for_every_key() {
    let rules = Rules {
        overflow: Overflow::Classic,
        ..rules(0.25, 4)
    };
    for ranking in [flat(&[1.0; 12]), tiered(6, 2), tiered(4, 3)] {
        for key in (0..20).map(key) {
            let mut pool = Pool::new(&ranking, rules);
            pool.open_many(key, 5);
            let reached = (0..60).map(|_| {
                let admission = pool.open(key);
                pool.0.release(admission.lease);
                admission.index
            });
            let expected = order(&ranking, key)[1..4].iter().copied().collect();
            assert_eq!(reached.collect::<BTreeSet<_>>(), expected);
        }
    }
}

#[test]
fn overflow_keeps_to_one_backend_while_other_connections_come_and_go() {
    let ranking = flat(&[1.0; 12]);
    for home in [Condition::default(), down()] {
        let mut pool = Pool::bounded(&ranking);
        pool.0.set_condition(order(&ranking, key(0))[0], home);
        let mut opened = pool.open_many(key(0), 17);
        let copy = opened.pop().unwrap().index;
        for admission in opened.into_iter().take(12) {
            pool.0.release(admission.lease);
            assert_eq!(pool.open(key(0)).index, admission.index);
            assert_eq!(pool.open(key(0)).index, copy);
        }
    }
}

#[test]
fn the_second_choice_is_skipped_only_for_one_with_room_for_half_a_typical_pool() {
    let ranking = flat(&[1.0; 20]);
    // Each leaves 16 on the second choice, whose cap is 20. Half of 45 or more fits nowhere.
    for (others, skipped) in [
        ((2, 8), false),
        ((1, 35), true),
        ((1, 45), false),
        ((1, 64), false),
        ((1, 80), false),
    ] {
        for number in 0..8 {
            let key = KeyHash::of(format!("pool-{number}").as_bytes());
            let (mut pool, second) = (Pool::bounded(&ranking), order(&ranking, key)[1]);
            occupy(&mut pool, second, others);
            assert_eq!(fill_home(&mut pool, key).1 != second, skipped, "{others:?}");
        }
    }
}
