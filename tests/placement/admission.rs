//! The admission rules, one behaviour a test.

use std::collections::BTreeSet;
use std::sync::Mutex;

use hrw_proxy::placement::*;

use crate::fleets::*;

fn classic(jitter: u32) -> Rules {
    Rules {
        overflow: Overflow::Classic,
        jitter,
        ..Rules::new(Mode::Bounded)
    }
}

fn indexes(admissions: &[Admission]) -> Vec<usize> {
    admissions.iter().map(|admission| admission.index).collect()
}

#[test]
fn min_share_keeps_a_small_pool_at_home_in_an_idle_fleet() {
    let ranking = flat(&[1.0; 5]);
    let opened = Pool::bounded(&ranking).open_many(key(0), 10);
    assert!(
        opened
            .iter()
            .all(|admission| admission.placed == Placed::Home)
    );

    let bare = Rules {
        min_share: 0,
        ..Rules::new(Mode::Bounded)
    };
    assert_eq!(
        Pool::new(&ranking, bare).open_many(key(0), 2)[1].placed,
        Placed::Overflow
    );
}

#[test]
fn caps_are_not_raised_by_rounding() {
    for (epsilon, min_share, cap) in [
        (Epsilon::Fixed(0.1), 50, 55),
        (Epsilon::Fixed(0.25), 16, 20),
        (Epsilon::Auto, 100, 110),
    ] {
        let pool = Pool::new(
            &flat(&[1.0; 3]),
            Rules {
                epsilon,
                min_share,
                ..classic(1)
            },
        );
        assert_eq!(pool.0.load(0).cap, cap);
    }
}

#[test]
fn classic_without_jitter_fills_the_ranking_in_order() {
    for ranking in [flat(&[1.0; 40]), tiered(20, 2)] {
        let opened = Pool::new(&ranking, classic(1)).open_many(key(0), 200);
        let expected = order(&ranking, key(0))
            .into_iter()
            .take(10)
            .flat_map(|index| [index; 20]);
        assert_eq!(indexes(&opened), expected.collect::<Vec<_>>());
    }
}

#[test]
fn overflow_starts_on_any_of_the_next_three() {
    let ranking = flat(&[1.0; 12]);
    for (rules, at_home) in [(classic(3), 20), (Rules::new(Mode::Bounded), 16)] {
        let mut pool = Pool::new(&ranking, rules);
        let mut reached = BTreeSet::new();
        for _ in 0..40 {
            let opened = pool.open_many(key(0), at_home + 1);
            reached.insert(opened[at_home].index);
            opened
                .into_iter()
                .for_each(|admission| pool.0.release(admission.lease));
        }
        assert_eq!(
            reached,
            order(&ranking, key(0))[1..4].iter().copied().collect()
        );
    }
}

#[test]
fn a_hot_key_fills_one_backend_at_a_time_to_its_share() {
    let mut pool = Pool::bounded(&flat(&[1.0; 12]));
    let opened = indexes(&pool.open_many(key(0), 80));
    assert!(
        opened.chunk_by(|a, b| a == b).all(|run| run.len() == 16),
        "{opened:?}"
    );
}

#[test]
fn a_hot_key_leaves_the_headroom_to_cold_keys() {
    let ranking = flat(&[1.0; 12]);
    let mut keys = keys_of(&ranking, 0);
    let (hot, cold): (_, Vec<_>) = (keys.next().unwrap(), keys.take(5).collect());
    for (rules, at_home) in [(Rules::new(Mode::Bounded), 4), (classic(3), 0)] {
        let mut pool = Pool::new(&ranking, rules);
        pool.open_many(hot, 30);
        let placed = cold.iter().map(|&key| pool.open(key).placed);
        assert_eq!(
            placed.filter(|&placed| placed == Placed::Home).count(),
            at_home
        );
    }
}

#[test]
fn among_pools_a_pool_is_not_hot_and_skips_a_nearly_full_backend() {
    let ranking = flat(&[1.0; 12]);
    let (mut pool, ranked) = (Pool::bounded(&ranking), order(&ranking, key(0)));
    for key in keys_of(&ranking, ranked[1]).take(2) {
        pool.open_many(key, 9);
    }
    pool.open_many(key(0), 26);
    let active = pool.active();
    assert_eq!([0, 1, 2].map(|place| active[ranked[place]]), [20, 18, 6]);
}

#[test]
fn a_thousand_connections_from_several_threads_keep_the_bound_and_leave_nothing() {
    let pool = Mutex::new(Pool::bounded(&flat(&[1.0, 1.0, 2.0])));
    let open = || {
        (0..250)
            .map(|_| pool.lock().unwrap().open(key(0)))
            .collect::<Vec<_>>()
    };
    let opened = std::thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(open))
            .map(|thread| thread.join().unwrap())
    });
    let mut pool = pool.into_inner().unwrap();
    assert!(
        pool.active()
            .into_iter()
            .zip([250, 250, 500])
            .all(|(active, share)| active.abs_diff(share) <= 1)
    );
    assert_eq!(pool.0.hottest(5), [(key(0), 1000)]);
    opened
        .into_iter()
        .flatten()
        .for_each(|admission| pool.0.release(admission.lease));
    assert_eq!((pool.active(), pool.0.tracked_keys()), (vec![0; 3], 0));
}

#[test]
fn retries_go_through_the_healthy_backends_and_then_the_others() {
    let ranking = flat(&[1.0; 4]);
    let (mut pool, ranked) = (Pool::bounded(&ranking), order(&ranking, key(0)));
    pool.0.set_condition(
        ranked[1],
        Condition {
            up: false,
            ..Condition::default()
        },
    );
    pool.0.set_condition(
        ranked[2],
        Condition {
            draining: true,
            ..Condition::default()
        },
    );
    let (mut tried, mut seen) = (Vec::new(), Vec::new());
    while let Ok(admission) = pool.attempt(key(0), &tried) {
        tried.push(admission.lease.backend());
        seen.push((admission.index, admission.placed));
        pool.0.release(admission.lease);
    }
    assert_eq!(
        seen,
        [
            (ranked[0], Placed::Home),
            (ranked[3], Placed::Failover),
            (ranked[1], Placed::Failover)
        ]
    );
}

#[test]
fn pinned_mode_serves_the_home_or_says_why_not() {
    let mut pool = Pool::new(&flat(&[1.0; 3]), Rules::new(Mode::Pinned));
    let opened = pool.open_many(key(0), 500);
    assert!(
        opened
            .iter()
            .all(|admission| admission.placed == Placed::Home)
    );
    let (home, healthy) = (opened[0].index, Condition::default());
    assert_eq!(
        pool.attempt(key(0), &[opened[0].lease.backend()])
            .unwrap_err(),
        Refusal::HomeDown
    );
    for (condition, refusal, cap) in [
        (
            Condition {
                up: false,
                ..healthy
            },
            Refusal::HomeDown,
            0,
        ),
        (
            Condition {
                draining: true,
                ..healthy
            },
            Refusal::HomeDraining,
            0,
        ),
        (
            Condition {
                max_connections: Some(500),
                ..healthy
            },
            Refusal::HomeFull,
            500,
        ),
    ] {
        pool.0.set_condition(home, condition);
        assert_eq!(
            (
                pool.attempt(key(0), &[]).unwrap_err(),
                pool.0.load(home).cap
            ),
            (refusal, cap)
        );
    }
}

#[test]
fn the_hottest_keys_come_first() {
    let mut pool = Pool::bounded(&flat(&[1.0]));
    for count in [3, 9, 1, 5] {
        pool.open_many(key(count), count);
    }
    assert_eq!(pool.0.hottest(2), [(key(9), 9), (key(5), 5)]);
    assert_eq!((pool.0.hottest(0).len(), pool.0.hottest(4).len()), (0, 4));
}
