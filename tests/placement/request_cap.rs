//! The cap on requests, alone and in the simulator's model of a proxy.

use std::time::Duration;

use hrw_proxy::placement::{Epsilon, Heat, KeyHash, RequestCap};
use hrw_proxy::simulate::{
    CopyRules, Request, RequestModel, RequestOutcome, RequestWorkload, arrivals,
};

use crate::fleets::flat;

const WEIGHTS: [f64; 9] = [1.0, 2.0, 4.0, 1.0, 2.0, 4.0, 1.0, 2.0, 4.0];
const RATE: u32 = 50_000;
const EPSILON: Epsilon = Epsilon::Fixed(0.25);
const DEFAULTS: CopyRules = CopyRules {
    epsilon: EPSILON,
    max_stale: Duration::from_millis(100),
    workers: 1,
};

fn workload(zipf: f64, viral_share: f64, write_share: f64, seed: u64) -> RequestWorkload {
    RequestWorkload {
        keys: 1_000_000,
        zipf,
        viral_share,
        write_share,
        seed,
    }
}

/// 100,000 requests.
fn run(workload: RequestWorkload, rate: u32, rules: CopyRules) -> RequestOutcome {
    let ranking = flat(&WEIGHTS);
    let mut model = RequestModel::new(&ranking.shares(), rules);
    for (at, drawn) in arrivals(rate).zip(workload.requests()).take(100_000) {
        let key = KeyHash::of(drawn.key.as_bytes());
        let (home, is_write) = (ranking.home(key).unwrap(), drawn.is_write);
        model.serve(Request {
            at,
            key,
            home,
            is_write,
        });
    }
    model.outcome()
}

#[test]
fn skewed_workloads_stay_under_the_cap_unless_their_writes_alone_exceed_it() {
    for (zipf, viral, writes, least_plain, most) in [
        (0.9, 0.0, 0.05, 1.1, 1.25),
        (0.9, 0.25, 0.05, 2.0, 1.25),
        (1.2, 0.0, 0.05, 1.5, 1.25),
        // The first key's writes, and the read after each, can fill the smallest share by themselves.
        (1.2, 0.0, 0.13, 1.5, 1.6),
    ] {
        for seed in 1..=3 {
            let outcome = run(workload(zipf, viral, writes, seed), RATE, DEFAULTS);
            let case = format!("{zipf} {viral} {writes} {seed}: {outcome:?}");
            assert!(outcome.plain_peak_load > least_plain, "{case}");
            assert!(outcome.peak_load <= most, "{case}");
            assert!(outcome.copied_share < 0.45, "{case}");
        }
    }
}

#[test]
fn workers_that_count_apart_hold_the_cap_together() {
    let rules = CopyRules {
        workers: 8,
        ..DEFAULTS
    };
    let outcome = run(workload(0.0, 0.4, 0.0, 1), RATE, rules);
    assert!(
        outcome.plain_peak_load > 2.5 && outcome.peak_load <= 1.25,
        "{outcome:?}"
    );
}

#[test]
fn uniform_keys_a_nearly_idle_fleet_writes_and_no_staleness_get_no_copies() {
    let viral = workload(0.9, 0.4, 0.0, 1);
    let never_stale = CopyRules {
        max_stale: Duration::ZERO,
        ..DEFAULTS
    };
    for (case, outcome) in [
        ("uniform", run(workload(0.0, 0.0, 0.05, 1), RATE, DEFAULTS)),
        ("idle", run(viral, 100, DEFAULTS)),
        ("writes", run(workload(0.9, 0.4, 1.0, 1), RATE, DEFAULTS)),
        ("never stale", run(viral, RATE, never_stale)),
    ] {
        assert_eq!(outcome.copied_share, 0.0, "{case}");
        assert_eq!(outcome.peak_load, outcome.plain_peak_load, "{case}");
    }
}

#[test]
fn a_balanced_fleet_keeps_no_copy_of_its_hot_keys_at_any_rate_or_epsilon() {
    for epsilon in [EPSILON, Epsilon::Fixed(0.01), Epsilon::Auto] {
        for rate in [500, 2_000, 8_000, RATE] {
            let mut cap = RequestCap::new(&[0.125; 8], epsilon);
            let mut rng = fastrand::Rng::with_seed(rate.into());
            let heats = arrivals(rate).take(100_000).map(|at| {
                let backend = rng.u8(..8);
                cap.advance(at);
                cap.ask(backend.into(), KeyHash::of(&[backend]))
            });
            assert_eq!(heats.max(), Some(Heat::Hot), "{epsilon:?} at {rate}");
        }
    }
}

#[test]
fn copies_begin_soon_after_a_key_goes_viral_are_only_of_it_and_end_with_it() {
    let (viral, mut rng) = (KeyHash::of(b"viral"), fastrand::Rng::with_seed(1));
    let mut cap = RequestCap::new(&[0.125; 8], EPSILON);
    let mut copied_at = Vec::new();
    for at in arrivals(RATE).take(5 * RATE as usize) {
        cap.advance(at);
        let viral_share = if at.as_secs() == 1 { 0.4 } else { 0.005 };
        if rng.f64() >= viral_share {
            let cold = KeyHash::from_raw(rng.u64(..));
            assert_eq!(cap.ask(rng.usize(..8), cold), Heat::Cold);
        } else if cap.ask(0, viral) >= Heat::Copy {
            cap.spare(0);
            copied_at.push(at.as_millis());
        }
        if at == Duration::from_millis(1990) {
            let heaviest = cap.heaviest(1)[0];
            assert_eq!((heaviest.key, heaviest.backend), (viral, 0));
            assert!((18_000.0..=21_000.0).contains(&heaviest.per_second));
        }
    }
    assert!((1000..1050).contains(&copied_at[0]), "{}", copied_at[0]);
    assert!(copied_at.last().unwrap() < &3000);
}

#[test]
fn the_rules_memory_is_small_and_does_not_grow_with_keys() {
    let mut cap = None;
    let made = allocation_counter::measure(|| cap = Some(RequestCap::new(&[0.125; 8], EPSILON)));
    assert!(made.bytes_total < 40_000, "{made:?}");
    let (mut cap, mut rng) = (cap.unwrap(), fastrand::Rng::with_seed(1));
    let used = allocation_counter::measure(|| {
        for at in arrivals(RATE).take(1_000_000) {
            cap.advance(at);
            cap.ask(rng.usize(..8), KeyHash::from_raw(rng.u64(..)));
        }
    });
    assert_eq!(used.count_total, 0);
}

#[test]
fn an_unknown_backend_and_any_time_are_harmless() {
    let (mut cap, key) = (RequestCap::new(&[0.5; 2], EPSILON), KeyHash::of(b"key"));
    for now in [Duration::from_secs(1 << 40), Duration::ZERO, Duration::MAX] {
        cap.advance(now);
        cap.spare(2);
        assert_eq!([0, 2].map(|backend| cap.ask(backend, key)), [Heat::Cold; 2]);
        assert_eq!(cap.heaviest(1), []);
    }
}
