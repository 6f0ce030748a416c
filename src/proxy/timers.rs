//! Everything that happens to an open connection because time has passed.
//!
//! Only the first message after a rest touches the clock or a timer. A connection has at most one timer,
//! and when it fires, the byte counts say whether anything has happened since the last time. An idle
//! connection with no timeout has none at all.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::task::coop::unconstrained;
use tokio::time::{Instant, Sleep, sleep_until};

use super::record::ConnectionRecord;
use crate::config::{self, Rebalance};
use crate::net::{Closed, Direction};
use crate::placement::Mode;
use crate::pool::Assignment;
use crate::relay::{Phase, Relay};

/// Most connections that end at all soon have ended by then, and are spared keepalive's system calls.
const FIRST_CHECK: Duration = Duration::from_secs(1);
/// A quiet spell is measured in this many steps, and so ends up to one of them late.
const STEPS: u32 = 4;
const DELIVERY_CHECK: [Duration; 2] = [Duration::from_millis(1), Duration::from_millis(100)];

pub struct Timers {
    /// As they were when the connection opened: a reload leaves its timeouts alone.
    settings: Arc<config::Pool>,
    timer: Option<Box<Timer>>,
    /// The phase that the timer was set for. `None` asks for it to be set again.
    planned_for: Option<Phase>,
    keepalive_set: bool,
    /// Whether a peer may have yet to acknowledge something. Until it has, keepalive does not probe.
    may_owe: bool,
    replied_last: bool,
}

struct Timer {
    sleep: Pin<Box<Sleep>>,
    /// Bytes moved, and bytes that peers had yet to take, at the last check.
    progress: (u64, u64),
    /// Since the last progress that was seen, or since the failure.
    quiet_since: Instant,
}

impl Timers {
    pub fn new(settings: Arc<config::Pool>) -> Self {
        Self {
            keepalive_set: settings.timeouts.keepalive.is_none(),
            settings,
            timer: None,
            planned_for: None,
            may_owe: true,
            replied_last: false,
        }
    }

    pub fn note(&mut self, moved: Direction) {
        self.replied_last = moved == Direction::ToClient;
        if !std::mem::replace(&mut self.may_owe, true) {
            self.planned_for = None;
        }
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

    pub fn poll(
        &mut self,
        cx: &mut Context<'_>,
        relay: &Relay,
        record: &ConnectionRecord,
    ) -> Poll<Closed> {
        let phase = relay.phase();
        if self.planned_for.replace(phase) != Some(phase) {
            self.plan(phase, record);
        } else if !(self.timer.as_ref()).is_some_and(|timer| timer.sleep.is_elapsed()) {
            // The timer has had this task's waker since it was set.
            return Poll::Pending;
        }
        loop {
            let Some(timer) = &mut self.timer else {
                return Poll::Pending;
            };
            // Unconstrained, or a task that has used up its turn would leave the timer without a waker.
            ready!(Pin::new(&mut unconstrained(timer.sleep.as_mut())).poll(cx));
            if let Err(closed) = self.check(phase, relay, record) {
                return Poll::Ready(closed);
            }
        }
    }

    /// Sets the timer for a new phase, or brings it forward.
    fn plan(&mut self, phase: Phase, record: &ConnectionRecord) {
        // A FIN has to be acknowledged too.
        self.may_owe |= phase != Phase::Open;
        let first_check = (!self.keepalive_set).then_some(FIRST_CHECK);
        let Some(delay) = self
            .step(phase, record)
            .into_iter()
            .chain(first_check)
            .min()
        else {
            return;
        };
        let now = Instant::now();
        let timer = self.timer.get_or_insert_with(|| {
            Box::new(Timer {
                sleep: Box::pin(sleep_until(now + delay)),
                progress: (record.moved_bytes(), 0),
                quiet_since: now,
            })
        });
        if phase != Phase::Open {
            timer.quiet_since = now;
        }
        if now + delay < timer.sleep.deadline() {
            timer.sleep.as_mut().reset(now + delay);
        }
    }

    /// The time between checks, if there is anything to check.
    fn step(&self, phase: Phase, record: &ConnectionRecord) -> Option<Duration> {
        if let Phase::Failing(_) = phase {
            return Some(DELIVERY_CHECK[0]);
        }
        let rebalance = rebalancing(phase, record).map(|(_, rules)| rules.quiet);
        let limits = self.limits(phase).map(|(limit, _)| limit);
        let keepalive = self.settings.timeouts.keepalive.filter(|_| self.may_owe);
        limits
            .chain(rebalance)
            .chain(keepalive)
            .min()
            .map(|limit| limit / STEPS)
    }

    /// How long the connection may be quiet, and what it means when it has been.
    fn limits(&self, phase: Phase) -> impl Iterator<Item = (Duration, Closed)> + use<> {
        let config::Timeouts {
            idle,
            half_close,
            reset,
            ..
        } = self.settings.timeouts;
        let limits = match phase {
            Phase::Open => [idle.zip(Some(Closed::IdleTimeout)), None],
            Phase::HalfClosed => [
                half_close.zip(Some(Closed::HalfCloseTimeout)),
                idle.zip(Some(Closed::IdleTimeout)),
            ],
            Phase::Failing(reason) => [Some((reset, reason)), None],
        };
        limits.into_iter().flatten()
    }

    /// Runs when the timer fires, and sets it again or drops it. `Err` ends the connection.
    fn check(
        &mut self,
        phase: Phase,
        relay: &Relay,
        record: &ConnectionRecord,
    ) -> Result<(), Closed> {
        if !std::mem::replace(&mut self.keepalive_set, true) {
            self.settings
                .timeouts
                .keepalive
                .into_iter()
                .for_each(|idle| relay.keep_alive(idle));
        }
        if let (Some(idle), Phase::Open | Phase::HalfClosed) =
            (self.settings.timeouts.keepalive, phase)
            && self.may_owe
        {
            self.may_owe = relay.unacknowledged_bytes() > 0;
            if self.may_owe
                && let Some(closed) = relay.vanished(idle)
            {
                return Err(closed);
            }
        }
        let (Some(mut delay), Some(mut timer)) = (self.step(phase, record), self.timer.take())
        else {
            self.timer = None;
            return Ok(());
        };
        let now = Instant::now();
        if let Phase::Failing(_) = phase {
            // A deadline that progress does not extend, looked at less often as it nears.
            delay = ((now - timer.quiet_since) / 2).clamp(DELIVERY_CHECK[0], DELIVERY_CHECK[1]);
        } else {
            // A slow reader that is still working through the kernel's buffer is not quiet.
            let progress = (record.moved_bytes(), relay.unacknowledged_bytes());
            if std::mem::replace(&mut timer.progress, progress) != progress {
                timer.quiet_since = now;
            }
        }
        let quiet = now - timer.quiet_since;
        if let Some((_, closed)) = self.limits(phase).find(|&(limit, _)| quiet >= limit) {
            return Err(closed);
        }
        if let Some((assignment, rules)) = rebalancing(phase, record)
            && self.replied_last
            && timer.progress.1 == 0
            && quiet >= rules.quiet
        {
            match assignment.claim_rebalance(rules.per_second, now.into_std()) {
                Ok(()) => return Err(Closed::Rebalanced),
                Err(ask_again) => delay = delay.min(ask_again),
            }
        }
        timer.sleep.as_mut().reset(now + delay);
        self.timer = Some(timer);
        Ok(())
    }
}

/// The pool's current rules, so that turning them on reaches the connections that are already away.
fn rebalancing(phase: Phase, record: &ConnectionRecord) -> Option<(&Assignment, Rebalance)> {
    let assignment = record
        .assignment
        .as_ref()
        .filter(|assignment| assignment.is_away() && phase == Phase::Open)?;
    let settings = assignment.pool.settings();
    Some((
        assignment,
        settings
            .rebalance
            .filter(|_| settings.rules.mode == Mode::Bounded)?,
    ))
}
