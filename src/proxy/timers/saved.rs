//! The timers in the form in which another process takes them over. Times are kept as distances from
//! the moment of saving, so the pause counts towards no timeout.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::{Alarm, Timer, Timers};
use crate::config::{self, Timeouts};
use crate::net::Direction;
use crate::placement::Ranking;
use crate::relay::Phase;

#[derive(Serialize, Deserialize)]
pub struct SavedTimers {
    timeouts: Timeouts,
    timer: Option<SavedTimer>,
    keepalive_set: bool,
    last_moved: Option<Direction>,
}

#[derive(Serialize, Deserialize)]
struct SavedTimer {
    due_in: Duration,
    progress: (u64, u64),
    quiet_for: Duration,
}

impl<A: Alarm> Timers<A> {
    pub fn save(&self, now: Instant) -> SavedTimers {
        SavedTimers {
            timeouts: self.settings.timeouts,
            timer: self.timer.as_ref().map(|timer| SavedTimer {
                due_in: timer.alarm.deadline().saturating_duration_since(now),
                progress: timer.progress,
                quiet_for: now.saturating_duration_since(timer.quiet_since),
            }),
            keepalive_set: self.keepalive_set,
            last_moved: self.last_moved,
        }
    }

    /// `pool` is the pool's settings now. The connection keeps the timeouts with which it opened.
    pub fn restore(
        saved: SavedTimers,
        pool: &Arc<config::Pool>,
        phase: Phase,
        now: Instant,
    ) -> Self {
        let settings = match pool.timeouts == saved.timeouts {
            true => Arc::clone(pool),
            false => Arc::new(config::Pool {
                timeouts: saved.timeouts,
                backends: Vec::new(),
                discover: Vec::new(),
                ranking: Ranking::default(),
                health: pool.health.clone(),
                ..**pool
            }),
        };
        let timer = saved.timer.map(|timer| Timer {
            alarm: A::at(now.checked_add(timer.due_in).unwrap_or(now)),
            progress: timer.progress,
            quiet_since: now.checked_sub(timer.quiet_for).unwrap_or(now),
        });
        Self {
            timer: timer.map(Box::new),
            restored_in: Some(phase),
            keepalive_set: saved.keepalive_set,
            last_moved: saved.last_moved,
            ..Self::new(settings)
        }
    }
}
