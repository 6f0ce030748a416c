//! Everything that happens to an open connection because time has passed, as a state machine that is
//! told the time. `runtime.rs` connects it to the clock.
//!
//! Messages do not touch the timer, except for the first after a quiet period. A connection has at most
//! one, and when it fires, the byte counts show whether anything has happened since the last time. An
//! idle connection with no timeout has none at all.

mod runtime;
mod saved;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use runtime::RuntimeAlarm;
pub use saved::SavedTimers;

use crate::config::{self, Rebalance};
use crate::net::{Closed, Direction};
use crate::relay::Phase;

/// Keepalive is turned on after this long, which saves short connections its system calls.
const FIRST_CHECK: Duration = Duration::from_secs(1);
/// A quiet period is measured in this many steps, and so ends up to one of them late.
const STEPS: u32 = 4;
/// The shortest and longest time between two checks of whether a failed stream has been delivered.
const DELIVERY_CHECK: [Duration; 2] = [Duration::from_millis(1), Duration::from_millis(100)];

/// What the timers ask of a connection.
pub trait Timed {
    fn phase(&self) -> Phase;
    fn moved_bytes(&self) -> u64;
    fn unacknowledged_bytes(&self) -> u64;
    fn keep_alive(&self, idle: Duration);
    /// Names a side that has stopped acknowledging for as long as keepalive allows.
    fn vanished(&self, idle: Duration) -> Option<Closed>;
    /// `Some` if the connection is away from its home in a pool that rebalances.
    fn rebalance_rules(&self) -> Option<Rebalance>;
    /// `Err` says when to ask again.
    fn claim_rebalance(&self, rules: Rebalance, now: Instant) -> Result<(), Duration>;
}

/// Holds the time at which [`Timers::check`] is next due.
pub trait Alarm {
    fn at(deadline: Instant) -> Self;
    fn deadline(&self) -> Instant;
    fn reset(&mut self, deadline: Instant);
}

pub struct Timers<A> {
    /// As they were when the connection opened: a reload leaves its timeouts alone.
    settings: Arc<config::Pool>,
    timer: Option<Box<Timer<A>>>,
    /// The phase that the timer was set for. `None` asks for it to be set again.
    planned_for: Option<Phase>,
    /// The phase in which it was handed over, until the first plan. That phase is not a new one.
    restored_in: Option<Phase>,
    keepalive_set: bool,
    /// Whether a peer may have bytes to acknowledge. While it has, keepalive does not probe it.
    awaits_acknowledgement: bool,
    last_moved: Option<Direction>,
}

struct Timer<A> {
    alarm: A,
    /// The bytes moved and the bytes unacknowledged, at the last check.
    progress: (u64, u64),
    /// Since the last progress that was seen, or since the failure.
    quiet_since: Instant,
}

impl<A: Alarm> Timers<A> {
    pub fn new(settings: Arc<config::Pool>) -> Self {
        Self {
            keepalive_set: settings.timeouts.keepalive.is_none(),
            settings,
            timer: None,
            planned_for: None,
            awaits_acknowledgement: true,
            restored_in: None,
            last_moved: None,
        }
    }

    pub fn note(&mut self, moved: Direction) {
        self.last_moved = Some(moved);
        if !std::mem::replace(&mut self.awaits_acknowledgement, true) {
            self.planned_for = None;
        }
    }

    /// Whether the client has spoken since the backend last did.
    pub fn awaits_reply(&self) -> bool {
        self.last_moved == Some(Direction::ToBackend)
    }

    pub fn has_set_keepalive(&self) -> bool {
        self.keepalive_set && self.settings.timeouts.keepalive.is_some()
    }

    /// After a reload, which may have made this a connection to rebalance.
    pub fn plan_again(&mut self) {
        if self.planned_for == Some(Phase::Open) {
            self.planned_for = None;
        }
    }

    fn needs_plan(&self, phase: Phase) -> bool {
        self.planned_for != Some(phase)
    }

    /// Sets the alarm for a new phase, or brings it forward.
    fn plan(&mut self, now: Instant, connection: &impl Timed) {
        let phase = connection.phase();
        self.planned_for = Some(phase);
        let is_new_phase = self.restored_in.take() != Some(phase);
        // A FIN has to be acknowledged too.
        self.awaits_acknowledgement |= phase != Phase::Open;
        let first_check = (!self.keepalive_set).then_some(FIRST_CHECK);
        let Some(delay) = self.step(connection).into_iter().chain(first_check).min() else {
            return;
        };
        let timer = self.timer.get_or_insert_with(|| {
            Box::new(Timer {
                alarm: A::at(now + delay),
                progress: (connection.moved_bytes(), 0),
                quiet_since: now,
            })
        });
        if phase != Phase::Open && is_new_phase {
            timer.quiet_since = now;
        }
        if now + delay < timer.alarm.deadline() {
            timer.alarm.reset(now + delay);
        }
    }

    /// The time between checks, if there is anything to check.
    fn step(&self, connection: &impl Timed) -> Option<Duration> {
        let phase = connection.phase();
        if let Phase::Failing(_) = phase {
            return Some(DELIVERY_CHECK[0]);
        }
        let rebalance = rebalancing(connection).map(|rules| rules.quiet);
        let keepalive = (self.settings.timeouts.keepalive).filter(|_| self.awaits_acknowledgement);
        let limits = self.limits(phase).map(|(limit, _)| limit);
        Some(limits.chain(rebalance).chain(keepalive).min()? / STEPS)
    }

    /// How long the connection may be quiet, and what it means when it has been.
    fn limits(&self, phase: Phase) -> impl Iterator<Item = (Duration, Closed)> {
        let timeouts = self.settings.timeouts;
        let idle = timeouts.idle.zip(Some(Closed::IdleTimeout));
        let limits = match phase {
            Phase::Open => [idle, None],
            Phase::HalfClosed => [
                timeouts.half_close.zip(Some(Closed::HalfCloseTimeout)),
                idle,
            ],
            Phase::Failing(reason) => [Some((timeouts.reset, reason)), None],
        };
        limits.into_iter().flatten()
    }

    /// Runs when the alarm is due, and sets it again or drops it. `Err` ends the connection.
    fn check(&mut self, now: Instant, connection: &impl Timed) -> Result<(), Closed> {
        self.check_peers(connection)?;
        let (Some(mut delay), Some(mut timer)) = (self.step(connection), self.timer.take()) else {
            return Ok(());
        };
        let phase = connection.phase();
        if let Phase::Failing(_) = phase {
            // Progress does not extend this deadline. The checks get rarer as time passes.
            delay = ((now - timer.quiet_since) / 2).clamp(DELIVERY_CHECK[0], DELIVERY_CHECK[1]);
        } else {
            // A slow reader that is still working through the kernel's buffer is not quiet.
            let progress = (connection.moved_bytes(), connection.unacknowledged_bytes());
            if std::mem::replace(&mut timer.progress, progress) != progress {
                timer.quiet_since = now;
            }
        }
        let quiet = now - timer.quiet_since;
        if let Some((_, closed)) = self.limits(phase).find(|&(limit, _)| quiet >= limit) {
            return Err(closed);
        }
        if let Some(rules) = rebalancing(connection)
            && self.last_moved == Some(Direction::ToClient)
            && timer.progress.1 == 0
            && quiet >= rules.quiet
        {
            match connection.claim_rebalance(rules, now) {
                Ok(()) => return Err(Closed::Rebalanced),
                Err(ask_again) => delay = delay.min(ask_again),
            }
        }
        timer.alarm.reset(now + delay);
        self.timer = Some(timer);
        Ok(())
    }

    /// Turns keepalive on, and does its job for a peer that it does not probe.
    fn check_peers(&mut self, connection: &impl Timed) -> Result<(), Closed> {
        let Some(idle) = self.settings.timeouts.keepalive else {
            return Ok(());
        };
        if !std::mem::replace(&mut self.keepalive_set, true) {
            connection.keep_alive(idle);
        }
        if self.awaits_acknowledgement && !matches!(connection.phase(), Phase::Failing(_)) {
            self.awaits_acknowledgement = connection.unacknowledged_bytes() > 0;
            if self.awaits_acknowledgement {
                return connection.vanished(idle).map_or(Ok(()), Err);
            }
        }
        Ok(())
    }
}

fn rebalancing(connection: &impl Timed) -> Option<Rebalance> {
    (connection.phase() == Phase::Open).then(|| connection.rebalance_rules())?
}
