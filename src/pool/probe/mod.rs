//! Active health checks: when each backend is probed, and what the result does to its health.

mod failure;
mod pace;
mod protocol;
mod tcp;

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::sleep;

pub use pace::{PoolTurns, ProbePace};
pub use tcp::CloseBehavior;

use super::health::Health;
use super::{LiveBackend, Pool, random_source};
use crate::config::{self, Probe};
use crate::telemetry::outcome::BackendError;
use failure::Failure;
use pace::Urgency;

/// The first probe comes soon, because a TCP probe recognises a frozen server only if it has seen it
/// running. `chance` is from 0 to 1.
pub fn first_delay(rules: &config::Health, chance: f64) -> Duration {
    rules.interval.mul_f64((1.0 + chance) / 50.0)
}

/// Runs until the backend leaves the pool, the pool is retired, or its `health` settings change.
pub async fn keep_probing(pool: Arc<Pool>, backend: Arc<LiveBackend>, first_delay: Duration) {
    let (interval, eject_after) = {
        let rules = &pool.settings().health;
        (rules.interval, rules.eject_after)
    };
    sleep(first_delay).await;
    let (mut delay, mut urgency, mut heeds_clients) = (Duration::ZERO, Urgency::Healthy, false);
    let mut rng = random_source();
    loop {
        let routine = async {
            sleep(delay).await;
            pool.wait_for_turn(urgency).await;
        };
        let prompted = tokio::select! {
            () = routine => false,
            () = backend.hang_ups(eject_after), if heeds_clients => true,
        };
        if prompted {
            pool.wait_for_turn(Urgency::InDoubt).await;
        }
        // Boxed, so that ten thousand waiting tasks do not each hold a probe's state.
        let Some(health) = Box::pin(probe_once(&pool, &backend, prompted)).await else {
            return;
        };
        // So clients cause at most one extra probe in each interval.
        heeds_clients = health.up && !prompted;
        (delay, urgency) = (interval, Urgency::of(health));
        // At a fixed interval, probes could fall in step with a stall that recurs, and never meet it.
        if matches!(urgency, Urgency::Healthy) {
            delay = interval.mul_f64(0.5 + rng.f64());
        }
    }
}

/// `prompted` says that the backend has been hanging up on clients. Returns its health afterwards, or
/// `None` if it has left the pool.
async fn probe_once(pool: &Pool, backend: &LiveBackend, prompted: bool) -> Option<Health> {
    let _slot = pool.context.probe_slots.acquire().await;
    let view = pool.view();
    let (settings, found) = (&view.settings, view.find(&backend.name)?);
    let mut habits = CloseBehavior::default();
    pool.update_state(&mut pool.control.lock(), &backend.name, |state| {
        habits = state.habits
    })?;
    let is_timed = settings.routing.is_none()
        && (settings.health.probe != Probe::Tcp || habits.times_the_server(prompted));
    let began = Instant::now();
    let result = match settings.health.probe {
        Probe::Tcp => tcp::ask(found, settings, &mut habits, prompted).await,
        _ => protocol::ask(&pool.name, found, settings).await,
    };
    if is_timed && matches!(result, Ok(()) | Err(Failure::TimedOut | Failure::Frozen)) {
        backend.meter.add_probe(began.elapsed());
    }
    let verdict = match &result {
        Ok(()) => Some(true),
        Err(Failure::Dial(error)) if error.is_local() => None,
        Err(_) => Some(false),
    };
    match verdict {
        Some(true) => backend.mark_answered(),
        Some(false) => backend.errors.add(BackendError::Probe, 1),
        None => {}
    }
    // Clients alone never mark it down: a healthy server may hang up on some of them for what they send.
    let confirmed = prompted && result.as_ref().is_err_and(Failure::is_hang_up);
    let same_server = pool.view().find(&backend.name)?.addresses == found.addresses;
    let (health, changed) =
        pool.update_state(&mut pool.control.lock(), &backend.name, |state| {
            if same_server {
                state.habits = habits;
            }
            match verdict {
                _ if confirmed => state.health = Health::DOWN,
                Some(passed) => state.health.record_probe(passed, &settings.health),
                None => {}
            }
        })?;
    let (pool, backend) = (&pool.name, &*backend.name);
    match result {
        _ if !changed => {}
        Ok(()) => tracing::info!(pool, backend, "backend is up"),
        Err(error) => tracing::warn!(pool, backend, %error, "backend is down: its probes fail"),
    }
    Some(health)
}
