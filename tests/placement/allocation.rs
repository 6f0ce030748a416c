//! Picks leave the allocator alone.

use hrw_proxy::placement::Placed;

use crate::fleets::*;

#[test]
fn a_pick_does_not_allocate_once_the_tables_have_grown() {
    let distinct: Vec<_> = (1..=200).map(f64::from).collect();
    for ranking in [flat(&[1.0; 3]), flat(&distinct), tiered(20, 2)] {
        let mut pool = Pool::bounded(&ranking);
        let mut held = Vec::with_capacity(200);
        let mut round = |keys: &dyn Fn(usize) -> usize, count| {
            held.extend((0..count).map(|number| pool.open(key(keys(number)))));
            let away = held
                .iter()
                .filter(|admission| admission.placed != Placed::Home)
                .count();
            held.drain(..)
                .for_each(|admission| pool.0.release(admission.lease));
            away
        };
        round(&|number| number, 200);
        let at_home =
            allocation_counter::measure(|| assert_eq!(round(&|number| number + 200, 15), 0));
        round(&|_| 0, 200);
        let overflowing = allocation_counter::measure(|| assert!(round(&|_| 0, 200) > 100));
        assert_eq!((at_home.count_total, overflowing.count_total), (0, 0));
    }
}
