//! What one pick costs: hash the key, lock, admit, and later lock and release.
//!
//! `cargo bench --bench pick --no-default-features`

use std::hint::black_box;
use std::sync::Mutex;
use std::time::Duration;

use cpu_time::ThreadTime;
use hrw_proxy::placement::*;
use xxhash_rust::xxh3::xxh3_64;

const ROUNDS: usize = 7;
const ROUND: Duration = Duration::from_millis(15);
const THREADS: usize = 4;
/// Too many for the branch predictor to learn.
const KEYS: usize = 1 << 16;

fn fleet(count: usize, tiers: usize, weight: fn(usize) -> f64) -> Ranking {
    let tier = |index: usize| index.checked_rem(tiers).map(|tier| format!("tier-{tier}"));
    let members = (0..count).map(|index| Member {
        name: format!("10.0.{}.{}:11211", index / 250, index % 250),
        weight: Weight::new(weight(index)).expect("in range"),
        tier: tier(index),
    });
    let tiers = (0..tiers).filter_map(tier).map(|name| Tier {
        name,
        weight: Weight::ONE,
    });
    Ranking::new(members.collect(), tiers.collect()).expect("distinct names")
}

/// The median over the rounds of this thread's CPU time for one call, in nanoseconds.
fn time(mut work: impl FnMut(usize)) -> f64 {
    let (mut calls, mut batch) = (0, 1);
    let mut rounds = [(); ROUNDS].map(|()| {
        let (start, first) = (ThreadTime::now(), calls);
        while start.elapsed() < ROUND {
            (calls..calls + batch).for_each(&mut work);
            calls += batch;
            batch = (batch * 2).min(1024);
        }
        start.elapsed().as_nanos() as f64 / (calls - first) as f64
    });
    rounds.sort_by(f64::total_cmp);
    rounds[ROUNDS / 2]
}

/// Hash name and key together, take a logarithm each, and sort.
fn naive_pick(ranking: &Ranking, key: &[u8]) -> usize {
    let mut joined = Vec::new();
    let score = |member: &Member| {
        joined.clear();
        joined.extend_from_slice(member.name.as_bytes());
        joined.extend_from_slice(key);
        let unit = ((xxh3_64(&joined) >> 12) as f64 + 0.5) / (1u64 << 52) as f64;
        -member.weight.get() / unit.ln()
    };
    let mut scores: Vec<_> = ranking.members().iter().map(score).zip(0..).collect();
    scores.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
    scores[0].1
}

/// Times picks of `keys`, each of which must be placed as `expected`.
fn picks(balancer: &Mutex<Balancer>, keys: &[String], expected: Placed) -> f64 {
    let mut rng = fastrand::Rng::with_seed(1);
    let lock = || balancer.lock().expect("no pick panics");
    time(|call| {
        let key = KeyHash::of(keys[call % keys.len()].as_bytes());
        let admission = lock().admit(key, &[], &mut rng).expect("all are up");
        assert_eq!(admission.placed, expected);
        lock().release(admission.lease);
    })
}

fn classic(jitter: u32) -> Rules {
    Rules {
        overflow: Overflow::Classic,
        jitter,
        ..Rules::new(Mode::Bounded)
    }
}

/// A balancer in which one key has filled half of the backends, and some of `keys` whose home is full.
/// Under the classic rule they are full to the cap, so each of those keys has to search the fleet.
fn half_full(ranking: &Ranking, keys: &[String]) -> (Mutex<Balancer>, Vec<String>) {
    let mut balancer = Balancer::new(ranking.clone(), classic(1));
    let (viral, mut rng) = (KeyHash::of(b"viral"), fastrand::Rng::with_seed(1));
    let ranked = ranking.rank(viral);
    let middle = ranked[ranked.len() / 2].index;
    while balancer
        .admit(viral, &[], &mut rng)
        .expect("all are up")
        .index
        != middle
    {}
    balancer.reconfigure(ranking.clone(), Rules::new(Mode::Bounded));
    let is_displaced = |key: &&String| {
        let load = balancer.load(
            ranking
                .home(KeyHash::of(key.as_bytes()))
                .expect("not empty"),
        );
        load.active >= load.cap
    };
    let displaced = keys
        .iter()
        .filter(is_displaced)
        .take(KEYS / 8)
        .cloned()
        .collect();
    (Mutex::new(balancer), displaced)
}

fn row(name: &str, ranking: &Ranking, keys: &[String]) {
    let plain = time(|call| _ = black_box(naive_pick(ranking, keys[call % KEYS].as_bytes())));
    let idle = Mutex::new(Balancer::new(ranking.clone(), Rules::new(Mode::Bounded)));
    let home = picks(&idle, keys, Placed::Home);
    let shared = std::thread::scope(|scope| {
        let threads: Vec<_> = (keys.chunks(KEYS / THREADS))
            .map(|keys| scope.spawn(|| picks(&idle, keys, Placed::Home)))
            .collect();
        threads
            .into_iter()
            .map(|thread| thread.join().expect("no pick panics"))
            .sum::<f64>()
            / THREADS as f64
    });
    let (crowded, displaced) = half_full(ranking, keys);
    let overflow = picks(&crowded, &displaced, Placed::Overflow);
    let viral = picks(&crowded, &["viral".to_owned()], Placed::Overflow);
    let mut balancer = crowded.into_inner().expect("no pick panics");
    balancer.reconfigure(ranking.clone(), classic(3));
    let searching = picks(
        &Mutex::new(balancer),
        &["viral".to_owned()],
        Placed::Overflow,
    );
    println!(
        "| {name} | {plain:.0} | {home:.0} | {shared:.0} | {overflow:.0} | {viral:.0} | {searching:.0} |"
    );
}

fn main() {
    let keys: Vec<_> = (0..KEYS).map(|number| format!("user:{number}")).collect();
    let few: fn(usize) -> f64 = |index| [1.0, 2.0, 4.0][index % 3];
    let distinct: fn(usize) -> f64 = |index| 1.0 + 3.0 * (index as f64 * 0.618_034).fract();
    println!("Nanoseconds of CPU time for one pick and its release.\n");
    println!(
        "| Backends | Weights | Textbook | Home | Home, {THREADS} threads | Overflow | Viral | Viral, classic |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    for (count, tiers) in [
        (3, 0),
        (16, 0),
        (100, 0),
        (1000, 0),
        (10_000, 0),
        (10_000, 100),
    ] {
        for (weights, weight) in [("three", few), ("distinct", distinct)] {
            let grouping = if tiers > 0 {
                format!(" in {tiers} tiers")
            } else {
                String::new()
            };
            row(
                &format!("{count}{grouping} | {weights}"),
                &fleet(count, tiers, weight),
                &keys,
            );
        }
    }
}
