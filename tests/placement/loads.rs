//! The shares and caps that a balancer reports.

use hrw_proxy::placement::*;

use crate::fleets::*;

#[test]
fn new_rules_take_effect_at_once() {
    let ranking = flat(&[1.0; 3]);
    let mut pool = Pool::bounded(&ranking);
    pool.0.reconfigure(ranking, rules(0.5, 40));
    assert_eq!((pool.0.rules(), pool.0.load(0).cap), (rules(0.5, 40), 60));
}

#[test]
fn rounding_in_slow_start_does_not_raise_a_cap() {
    let mut pool = Pool::new(&flat(&[1.0; 3]), rules(1.0, 100));
    // 0.07 * 100 is a little over 7.
    pool.0.set_condition(0, ramping(0.07));
    assert_eq!(pool.0.load(0).cap, 14);
}

#[test]
fn a_share_does_not_jump_at_the_hard_maximum() {
    let mut pool = Pool::bounded(&flat(&[1.0, 3.0]));
    (0..400).for_each(|number| _ = pool.open(key(number)));
    let before = pool.0.load(0);
    let cap = before.active;
    pool.0.set_condition(
        0,
        Condition {
            max_connections: Some(cap),
            ..Condition::default()
        },
    );
    assert_eq!(pool.0.load(0), Load { cap, ..before });
}

#[test]
fn when_every_backend_is_down_they_have_shares_only_in_bounded_mode() {
    for (mode, share) in [(Mode::Bounded, 16.0), (Mode::Pinned, 0.0)] {
        let mut pool = Pool::new(&flat(&[1.0]), Rules::new(mode));
        pool.0.set_condition(0, down());
        assert_eq!(pool.0.load(0).share, share);
    }
}
