//! Counts and conditions as backends come and go.

use hrw_proxy::placement::*;

use crate::fleets::*;

fn named(names: &[&str]) -> Ranking {
    Ranking::new(
        names
            .iter()
            .map(|&name| Member::new(name, Weight::ONE))
            .collect(),
        Vec::new(),
    )
    .unwrap()
}

#[test]
fn counts_and_conditions_follow_the_name() {
    let mut pool = Pool::bounded(&named(&["a"]));
    let (mut opened, rules) = (pool.open_many(key(0), 3), pool.0.rules());
    pool.0.set_condition(
        0,
        Condition {
            max_connections: Some(7),
            ..Condition::default()
        },
    );
    pool.0.reconfigure(named(&["b", "a"]), rules);
    assert_eq!((pool.active(), pool.0.load(1).cap), (vec![0, 3], 7));

    pool.0.reconfigure(named(&["b"]), rules);
    assert_eq!(pool.0.index_of(opened[0].lease.backend()), None);
    pool.0.release(opened.pop().unwrap().lease);
    pool.0.reconfigure(named(&["a", "b"]), rules);
    assert_eq!((pool.active(), pool.0.load(0).cap), (vec![2, 0], 20));
    assert_eq!(pool.0.index_of(opened[0].lease.backend()), Some(0));
}

#[test]
fn rotating_names_leaves_no_memory_behind() {
    let mut pool = Pool::bounded(&named(&["first"]));
    let mut rotate = |names: std::ops::Range<usize>| {
        for number in names {
            let admission = pool.open(key(number));
            pool.0
                .reconfigure(named(&[&format!("cache-{number}")]), pool.0.rules());
            pool.0.release(admission.lease);
        }
    };
    rotate(1000..1010);
    assert_eq!(
        allocation_counter::measure(|| rotate(1010..3000)).bytes_current,
        0
    );
}

#[test]
fn a_backend_in_slow_start_does_not_displace_the_keys_of_the_others() {
    let (before, after) = (flat(&[1.0, 1.0]), flat(&[1.0, 1.0, 2.0]));
    let displaced = |ramp: f64| {
        let mut pool = Pool::bounded(&before);
        (0..2000).for_each(|number| _ = pool.open(key(number)));
        pool.0.reconfigure(after.clone(), pool.0.rules());
        pool.0.set_condition(
            2,
            Condition {
                ramp,
                ..Condition::default()
            },
        );
        let opened: Vec<_> = (2000..2400).map(|number| pool.open(key(number))).collect();
        // Neither at its new home nor where its data is.
        let astray = |admission: &&Admission| {
            admission.placed != Placed::Home
                && before.home(admission.lease.key()) != Some(admission.index)
        };
        (opened.iter().filter(astray).count(), pool.active()[2])
    };
    let (astray, on_newcomer) = displaced(0.02);
    assert_eq!(astray, 0);
    assert!((30..=60).contains(&on_newcomer), "{on_newcomer}");
    assert!(displaced(1.0).0 > 150);
}

#[test]
fn shares_do_not_drift_as_backends_of_very_different_weights_flap() {
    let mut pool = Pool::new(
        &flat(&[1e9, 0.1, 0.3, 1e-6]),
        Rules {
            min_share: 0,
            ..Rules::new(Mode::Bounded)
        },
    );
    let down = Condition {
        up: false,
        ..Condition::default()
    };
    pool.0.set_condition(0, down);
    let share = pool.0.load(1).share;
    assert!((share - 0.1 / 0.400001).abs() < 1e-12);
    for step in 1..=10_000 {
        pool.0.set_condition(
            0,
            Condition {
                ramp: 1.0 / f64::from(step),
                ..Condition::default()
            },
        );
        pool.0.set_condition(0, down);
    }
    assert_eq!(pool.0.load(1).share, share);
}

#[test]
fn nonsense_settings_still_find_a_backend() {
    for odd in [f64::NAN, -1.0, 0.0, f64::INFINITY] {
        let rules = Rules {
            epsilon: Epsilon::Fixed(odd),
            min_share: 0,
            jitter: 0,
            ..Rules::new(Mode::Bounded)
        };
        let mut pool = Pool::new(&flat(&[1.0, 2.0]), rules);
        (0..3).for_each(|index| {
            pool.0.set_condition(
                index,
                Condition {
                    ramp: odd,
                    ..Condition::default()
                },
            )
        });
        pool.open_many(key(0), 50);
        assert_eq!(pool.active().iter().sum::<u32>(), 50);
        assert!(pool.0.load(0).share.is_finite());
    }
}
