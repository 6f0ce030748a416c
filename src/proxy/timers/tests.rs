//! The timers on virtual time.

use std::cell::Cell;

use super::*;
use crate::config::{Config, Origin};

impl Alarm for Instant {
    fn at(deadline: Instant) -> Self {
        deadline
    }

    fn deadline(&self) -> Instant {
        *self
    }

    fn reset(&mut self, deadline: Instant) {
        *self = deadline;
    }
}

/// A connection that is whatever the test says.
#[derive(Default)]
struct Scripted {
    phase: Option<Phase>,
    moved: u64,
    unacknowledged: u64,
    vanished: Option<Closed>,
    away: Option<Rebalance>,
    home_is_full: bool,
    keepalive_calls: Cell<u32>,
}

impl Timed for Scripted {
    fn phase(&self) -> Phase {
        self.phase.unwrap_or(Phase::Open)
    }

    fn moved_bytes(&self) -> u64 {
        self.moved
    }

    fn unacknowledged_bytes(&self) -> u64 {
        self.unacknowledged
    }

    fn keep_alive(&self, _: Duration) {
        self.keepalive_calls.update(|calls| calls + 1);
    }

    fn vanished(&self, _: Duration) -> Option<Closed> {
        self.vanished
    }

    fn rebalance_rules(&self) -> Option<Rebalance> {
        self.away
    }

    fn claim_rebalance(&self, _: Rebalance, _: Instant) -> Result<(), Duration> {
        (!self.home_is_full)
            .then_some(())
            .ok_or(Duration::from_millis(300))
    }
}

struct Run {
    timers: Timers<Instant>,
    connection: Scripted,
    now: Instant,
}

impl Run {
    fn with(options: &str) -> Self {
        let text = format!(
            "[[listener]]\naddress = '127.0.0.1:1'\npool = 'p'\n[pool.p]\nmode = 'bounded'\n\
             backends = [{{ name = 'a', address = '127.0.0.1:2' }}]\n{options}"
        );
        let config = Config::parse(&text, Origin::File("test.toml".into())).unwrap();
        Self {
            timers: Timers::new(Arc::clone(&config.pools["p"])),
            connection: Scripted::default(),
            now: Instant::now(),
        }
    }

    fn message(&mut self, direction: Direction) {
        self.connection.moved += 1;
        self.timers.note(direction);
    }

    /// Lets up to `seconds` pass, and says how the connection ended if it did.
    fn wait(&mut self, seconds: f64) -> Option<Closed> {
        let end = self.now + Duration::from_secs_f64(seconds);
        if self.timers.needs_plan(self.connection.phase()) {
            self.timers.plan(self.now, &self.connection);
        }
        while let Some(timer) = self
            .timers
            .timer
            .as_ref()
            .filter(|timer| timer.alarm <= end)
        {
            self.now = timer.alarm;
            if let Err(closed) = self.timers.check(self.now, &self.connection) {
                return Some(closed);
            }
        }
        self.now = end;
        None
    }
}

#[test]
fn an_idle_connection_gets_keepalive_once_and_then_has_no_timer() {
    let mut run = Run::with("");
    assert_eq!(run.wait(0.9), None);
    assert!(!run.timers.has_set_keepalive());
    for _ in 0..2 {
        assert_eq!(run.wait(3600.0), None);
        assert!(run.timers.timer.is_none());
        run.message(Direction::ToBackend);
    }
    assert_eq!(run.connection.keepalive_calls.get(), 1);
}

#[test]
fn the_idle_timeout_is_never_early_and_at_most_a_step_late() {
    for offset in [0.1, 1.3, 5.0, 7.9] {
        let mut run = Run::with("idle_timeout = '8s'");
        assert_eq!(run.wait(offset), None);
        run.message(Direction::ToClient);
        assert_eq!(run.wait(7.99), None);
        assert_eq!(run.wait(2.02), Some(Closed::IdleTimeout));
    }
}

#[test]
fn a_reader_that_is_still_taking_bytes_is_not_idle() {
    let mut run = Run::with("idle_timeout = '8s'");
    for left in (1..10).rev() {
        run.connection.unacknowledged = left;
        assert_eq!(run.wait(7.0), None);
    }
    assert_eq!(run.wait(3.0), Some(Closed::IdleTimeout));
}

#[test]
fn the_half_close_timeout_counts_from_the_half_close() {
    let mut run = Run::with("");
    assert_eq!(run.wait(100.0), None);
    run.connection.phase = Some(Phase::HalfClosed);
    assert_eq!(run.wait(29.9), None);
    assert_eq!(run.wait(0.2), Some(Closed::HalfCloseTimeout));
}

#[test]
fn progress_does_not_extend_the_time_to_deliver_a_failed_stream() {
    let mut run = Run::with("");
    run.connection.phase = Some(Phase::Failing(Closed::BackendReset));
    for _ in 0..49 {
        run.message(Direction::ToClient);
        assert_eq!(run.wait(0.1), None);
    }
    assert_eq!(run.wait(0.2), Some(Closed::BackendReset));
}

#[test]
fn a_peer_is_found_to_have_vanished_only_while_it_has_bytes_to_acknowledge() {
    let mut run = Run::with("");
    run.connection.vanished = Some(Closed::ClientReset);
    assert_eq!(run.wait(600.0), None);
    run.message(Direction::ToClient);
    run.connection.unacknowledged = 1;
    assert_eq!(run.wait(15.0), Some(Closed::ClientReset));
}

#[test]
fn rebalancing_waits_for_a_delivered_reply_a_quiet_period_and_room_at_home() {
    let away = |last, unacknowledged, home_is_full| {
        let mut run = Run::with("");
        run.message(last);
        assert_eq!(run.wait(10.0), None);
        run.connection.unacknowledged = unacknowledged;
        run.connection.home_is_full = home_is_full;
        run.connection.away = Some(Rebalance {
            quiet: Duration::from_secs(4),
            per_second: 1,
        });
        run.timers.plan_again();
        assert_eq!(run.wait(3.9), None);
        run
    };
    let rebalanced = Some(Closed::Rebalanced);
    assert_eq!(away(Direction::ToClient, 0, false).wait(0.2), rebalanced);
    assert_eq!(away(Direction::ToBackend, 0, false).wait(60.0), None);
    assert_eq!(away(Direction::ToClient, 1, false).wait(60.0), None);
    let mut run = away(Direction::ToClient, 0, true);
    assert_eq!(run.wait(60.0), None);
    run.connection.home_is_full = false;
    assert_eq!(run.wait(0.3), rebalanced);
}
