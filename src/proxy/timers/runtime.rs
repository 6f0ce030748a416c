//! Drives the timers from the runtime's clock.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use tokio::task::coop::unconstrained;
use tokio::time::{Sleep, sleep_until};

use super::{Alarm, Timed, Timers};
use crate::net::Closed;

pub struct RuntimeAlarm(Pin<Box<Sleep>>);

impl Alarm for RuntimeAlarm {
    fn at(deadline: Instant) -> Self {
        Self(Box::pin(sleep_until(deadline.into())))
    }

    fn deadline(&self) -> Instant {
        self.0.deadline().into()
    }

    fn reset(&mut self, deadline: Instant) {
        self.0.as_mut().reset(deadline.into());
    }
}

impl Timers<RuntimeAlarm> {
    /// Reads the clock only if the phase has changed or the alarm is due.
    pub fn poll(&mut self, cx: &mut Context<'_>, connection: &impl Timed) -> Poll<Closed> {
        if self.needs_plan(connection.phase()) {
            self.plan(Instant::now(), connection);
        } else if !(self.timer.as_ref()).is_some_and(|timer| timer.alarm.0.is_elapsed()) {
            // The alarm has had this task's waker since it was set.
            return Poll::Pending;
        }
        while let Some(timer) = &mut self.timer {
            // Unconstrained, or a task that has used up its turn would leave the alarm without a waker.
            ready!(Pin::new(&mut unconstrained(timer.alarm.0.as_mut())).poll(cx));
            if let Err(closed) = self.check(Instant::now(), connection) {
                return Poll::Ready(closed);
            }
        }
        Poll::Pending
    }
}
