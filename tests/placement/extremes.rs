//! Inputs that random fleets and keys never come upon.

use hrw_proxy::placement::*;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::fleets::*;

#[test]
fn equal_scores_are_ordered_by_name() {
    let score = |ranking: &Ranking, key, index| {
        let ranked = ranking.rank(key);
        ranked
            .iter()
            .find(|place| place.index == index)
            .unwrap()
            .score
    };
    let (equal, mut ties) = (flat(&[1.0, 1.0]), 0);
    for key in (0..40).map(key) {
        // The weight that makes the scores meet, unless rounding keeps them apart.
        let ranking = flat(&[1.0, score(&equal, key, 0) / score(&equal, key, 1)]);
        if score(&ranking, key, 0) == score(&ranking, key, 1) {
            ties += 1;
            let reversed = ranking.members().iter().rev().cloned().collect();
            let reversed = Ranking::new(reversed, Vec::new()).unwrap();
            assert_eq!(
                (ranking.home(key), order(&ranking, key)),
                (Some(0), vec![0, 1])
            );
            assert_eq!(
                (reversed.home(key), order(&reversed, key)),
                (Some(1), vec![1, 0])
            );
        }
    }
    assert!(ties >= 10, "{ties} ties");
}

#[test]
fn the_lowest_possible_score_still_has_a_place() {
    // A key that hashes like a name draws 0 for it. Very short ones can, despite their seeds.
    let mut keys = (0..=u8::MAX).map(|last| KeyHash::of(&[b'a', b'b', last]));
    let key = keys
        .find(|key| key.get() == xxh3_64_with_seed(b"abc", 1))
        .unwrap();
    let members = ["abc", "other"].map(|name| Member::new(name, Weight::ONE));
    let ranking = Ranking::new(members.into(), Vec::new()).unwrap();
    assert_eq!(order(&ranking, key), [1, 0]);
}

#[test]
fn a_backend_listed_twice_as_tried_is_left_out_once() {
    let ranking = flat(&[1.0; 2]);
    let mut pool = Pool::bounded(&ranking);
    let first = pool.open(key(0));
    let second = pool.attempt(key(0), &[first.lease.backend(); 2]).unwrap();
    assert_eq!([first.index, second.index][..], order(&ranking, key(0)));
}

#[test]
fn the_lightest_possible_backend_can_take_everything_even_in_slow_start() {
    let members = vec![
        member("light", 1e-6, "small"),
        member("heavy", 1e9, "small"),
        member("huge", 1.0, "large"),
    ];
    let ranking = Ranking::new(members, vec![tier("small", 1e-6), tier("large", 1e9)]);
    let mut pool = Pool::bounded(&ranking.unwrap());
    for (index, condition) in [ramping(0.1), down(), down()].into_iter().enumerate() {
        pool.0.set_condition(index, condition);
    }
    pool.open_many(key(0), 50);
    assert_eq!(pool.active(), [50, 0, 0]);
}

#[test]
fn backends_at_the_very_start_of_slow_start_share_by_weight() {
    let mut pool = Pool::bounded(&flat(&[1.0, 3.0]));
    (0..2).for_each(|index| pool.0.set_condition(index, ramping(0.0)));
    pool.open_many(key(0), 200);
    assert_eq!(
        [0, 1].map(|index| pool.0.load(index).share.round()),
        [50.0, 151.0]
    );
}
