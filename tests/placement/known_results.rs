//! Figures that theory predicts.

use hrw_proxy::placement::*;
use hrw_proxy::simulate::{Scenario, Usage, Workload};

use crate::fleets::*;

/// Rendezvous overflow sends each displaced key to a fresh random bin, so loads are Poisson, clipped
/// at the cap. Tolerances are three to four standard deviations for 1,000 bins.
fn fill_bins(cap: u32, variance: (f64, f64), full: (f64, f64)) {
    let mut pool = Pool::new(
        &flat(&[1.0; 1000]),
        Rules {
            min_share: cap,
            ..Rules::new(Mode::Bounded)
        },
    );
    let condition = Condition {
        max_connections: Some(cap),
        ..Condition::default()
    };
    (0..1000).for_each(|index| pool.0.set_condition(index, condition));
    (0..10_000).for_each(|number| _ = pool.open(key(number)));

    let mean = |of: &dyn Fn(u32) -> f64| pool.active().into_iter().map(of).sum::<f64>() / 1000.0;
    let measured = (
        mean(&|load| (f64::from(load) - 10.0).powi(2)),
        mean(&|load| f64::from(load == cap)),
    );
    println!("cap {cap}: variance and part full {measured:?}");
    assert!((measured.0 - variance.0).abs() < variance.1);
    assert!((measured.1 - full.0).abs() < full.1);
}

#[test]
fn bins_with_a_tenth_to_spare() {
    fill_bins(11, (2.6, 0.4), (0.63, 0.035));
}

#[test]
fn bins_with_three_tenths_to_spare() {
    fill_bins(13, (6.6, 0.8), (0.25, 0.03));
}

#[test]
fn bins_with_as_much_again_to_spare() {
    fill_bins(20, (9.9, 1.4), (0.003, 0.006));
}

#[test]
fn automatic_epsilon_keeps_uniform_overflow_under_five_percent_only_for_large_shares() {
    let scenario = Scenario {
        ranking: flat(&[1.0; 20]),
        usage: Usage {
            warm_up: 0.2,
            ..Usage::default()
        },
        change: None,
    };
    let rules = Rules {
        epsilon: Epsilon::Auto,
        min_share: 0,
        ..Rules::new(Mode::Bounded)
    };
    let overflow = [10, 30, 200].map(|share| {
        let workload = Workload {
            connections: 30_000,
            live: share * 20,
            keys: 30_000,
            zipf: 0.0,
            viral_share: 0.0,
            pool: 1..=1,
            seed: 1,
        };
        scenario
            .replay(&workload.trace(), rules, drop)
            .overflow_share
    });
    assert!(
        overflow[0] > overflow[1] && overflow[1] > 0.05 && overflow[2] < 0.05,
        "{overflow:?}"
    );
}
