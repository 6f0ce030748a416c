//! Waiting on conditions.

use std::fmt::Debug;
use std::time::{Duration, Instant};

/// How long anything may take. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(20);

fn poll<T>(mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + PATIENCE;
    let mut pause = Duration::from_millis(1);
    loop {
        let found = attempt();
        if found.is_some() || Instant::now() > deadline {
            return found;
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(40));
    }
}

/// Waits until `attempt` gives a value.
#[track_caller]
pub fn eventually_some<T>(what: &str, attempt: impl FnMut() -> Option<T>) -> T {
    match poll(attempt) {
        Some(found) => found,
        None => panic!("gave up waiting: {what}"),
    }
}

/// Waits until `condition` holds.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    eventually_some(what, || condition().then_some(()));
}

/// Waits until `observe` gives `expected`, and shows the last value if it never does.
#[track_caller]
pub fn eventually_eq<T: PartialEq + Debug>(
    what: &str,
    expected: T,
    mut observe: impl FnMut() -> T,
) {
    if poll(|| (observe() == expected).then_some(())).is_none() {
        assert_eq!(observe(), expected, "gave up waiting: {what}");
    }
}

/// Fails if what `round` times stalls as a rule. A busy machine makes any round slow, but a stall makes
/// nearly all of them slow, so this asks only that a quarter of some batch beat `limit`.
#[track_caller]
pub fn assert_no_stall(limit: Duration, mut round: impl FnMut() -> Duration) {
    let mut times = Vec::new();
    for _ in 0..5 {
        times = (0..16).map(|_| round()).collect();
        if times.iter().filter(|&&time| time < limit).count() >= times.len() / 4 {
            return;
        }
    }
    panic!("most rounds took over {limit:?}: {times:?}");
}
