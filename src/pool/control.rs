//! Each backend's health and slow start, and how a change in them reaches the counts and the view.

use std::time::Instant;

use tokio_util::task::AbortOnDropHandle;

use super::counts::BATCH;
use super::health::{Health, Ramp};
use super::probe::CloseBehavior;
use super::view::Homes;
use super::{Pool, View};
use crate::config;
use crate::placement::Condition;

/// Whoever holds this is the only one who may publish a view.
#[derive(Default)]
pub struct Control {
    /// In the order of the view's backends.
    pub states: Vec<BackendState>,
}

pub struct BackendState {
    pub health: Health,
    pub ramp: Option<Ramp>,
    pub habits: CloseBehavior,
    pub probe: Option<AbortOnDropHandle<()>>,
}

impl BackendState {
    pub fn ramp_level(&self) -> f64 {
        self.ramp.map_or(1.0, |ramp| ramp.level)
    }

    pub fn condition(&self, settings: &config::Backend) -> Condition {
        Condition {
            up: self.health.up,
            draining: settings.drain,
            max_connections: settings.max_connections,
            ramp: self.ramp_level(),
        }
    }
}

impl Pool {
    /// Lets `change` alter a backend's state, and returns its health and whether `up` changed.
    /// `None` if the backend has left the pool.
    pub(super) fn update_state(
        &self,
        control: &mut Control,
        name: &str,
        change: impl FnOnce(&mut BackendState),
    ) -> Option<(Health, bool)> {
        let view = self.view();
        let backend = view.find(name)?;
        let state = &mut control.states[backend.index];
        change(state);
        let up = state.health.up;
        if up != backend.up {
            backend.live.forget_failures();
            state.ramp =
                Ramp::starting(0.0, Instant::now(), view.settings.slow_start).filter(|_| up);
            let condition = state.condition(&view.members.list.backends[backend.index]);
            self.with_counts(|counts| counts.balancer.set_condition(backend.index, condition));
            let mut next = View::clone(&view);
            next.up[backend.index] = up;
            self.published.publish(next, Homes::Same, || ());
        }
        Some((state.health, up != backend.up))
    }

    pub(super) fn advance_ramps(&self, now: Instant) {
        let mut control = self.control.lock();
        let (view, mut changed) = (self.view(), Vec::new());
        for (index, state) in control.states.iter_mut().enumerate() {
            if let Some(ramp) = state.ramp {
                state.ramp = ramp.at(now, view.settings.slow_start);
                changed.push((index, state.condition(&view.members.list.backends[index])));
            }
        }
        for batch in changed.chunks(BATCH) {
            self.with_counts(|counts| {
                for &(index, condition) in batch {
                    counts.balancer.set_condition(index, condition);
                }
            });
        }
    }
}
