//! What a pool has learned, in the form in which another process takes it over.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::failover::SavedJournal;
use super::health::{Health, Ramp};
use super::probe::CloseBehavior;
use super::view::Homes;
use super::{Pool, View};

#[derive(Serialize, Deserialize)]
pub struct SavedPool {
    backends: Vec<SavedBackend>,
    journal: SavedJournal,
}

#[derive(Serialize, Deserialize)]
struct SavedBackend {
    name: String,
    health: Health,
    has_answered: bool,
    habits: CloseBehavior,
    /// The level at which its slow start began, and how long ago.
    ramp: Option<(f64, Duration)>,
}

impl Pool {
    pub fn save(&self) -> SavedPool {
        let (control, view) = (self.control.lock(), self.view());
        let backends = view.backends().zip(&control.states);
        let backends = backends.map(|(backend, state)| SavedBackend {
            name: backend.live.name.to_string(),
            health: state.health,
            has_answered: backend.live.has_answered(),
            habits: state.habits,
            ramp: state.ramp.map(|ramp| (ramp.from, ramp.since.elapsed())),
        });
        SavedPool {
            backends: backends.collect(),
            journal: self.failover.save(),
        }
    }

    /// Call it once the members are installed, and before any connection is served.
    pub fn restore(self: &Arc<Self>, saved: SavedPool) {
        let (mut control, now) = (self.control.lock(), Instant::now());
        let old = self.view();
        let (mut view, length) = (View::clone(&old), old.settings.slow_start);
        for saved in saved.backends {
            let Some(backend) = old.find(&saved.name) else {
                continue;
            };
            let state = &mut control.states[backend.index];
            (state.health, state.habits) = (saved.health, saved.habits);
            state.ramp = saved.ramp.and_then(|(from, age)| {
                Ramp::starting(from, now.checked_sub(age)?, length)?.at(now, length)
            });
            if saved.has_answered {
                backend.live.mark_answered();
            }
            view.up[backend.index] = saved.health.up;
            let condition = state.condition(&old.members.list.backends[backend.index]);
            self.with_counts(|counts| counts.balancer.set_condition(backend.index, condition));
        }
        self.published.publish(view, Homes::Same, || ());
        self.restore_failover(saved.journal);
    }
}
