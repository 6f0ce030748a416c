//! The ceiling on the process's probes.
//!
//! Healthy backends share one allowance and all others a second, so that a large fleet does not delay
//! a verdict. Each pool has one probe at a time in line for an allowance, so pools take turns and a
//! small one is not slowed by a large one.

use std::time::Duration;

use enum_map::{Enum, EnumMap};
use tokio::sync::Mutex;
use tokio::time::{Interval, MissedTickBehavior, interval};

use crate::pool::Pool;
use crate::pool::health::Health;

/// 500 a second for each allowance.
const SPACING: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, Enum)]
pub enum Urgency {
    Healthy,
    Down,
    /// The next few probes may change whether it is up.
    InDoubt,
}

impl Urgency {
    pub fn of(health: Health) -> Self {
        match (health.is_settled(), health.up) {
            (true, true) => Self::Healthy,
            (true, false) => Self::Down,
            (false, _) => Self::InDoubt,
        }
    }
}

/// The two allowances. tokio's mutex serves its waiters in order.
pub struct ProbePace {
    healthy: Mutex<Interval>,
    others: Mutex<Interval>,
}

impl Default for ProbePace {
    fn default() -> Self {
        let allowance = || {
            let mut ticks = interval(SPACING);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            Mutex::new(ticks)
        };
        Self {
            healthy: allowance(),
            others: allowance(),
        }
    }
}

/// Where one pool's probes wait to get in line.
#[derive(Default)]
pub struct PoolTurns(EnumMap<Urgency, Mutex<()>>);

impl Pool {
    pub(super) async fn wait_for_turn(&self, urgency: Urgency) {
        let _turn = self.probe_turns.0[urgency].lock().await;
        let allowance = match urgency {
            Urgency::Healthy => &self.context.probe_pace.healthy,
            Urgency::Down | Urgency::InDoubt => &self.context.probe_pace.others,
        };
        allowance.lock().await.tick().await;
    }
}
