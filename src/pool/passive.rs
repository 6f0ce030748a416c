//! What clients' traffic says about a backend's health.

use std::fmt::Display;
use std::sync::Arc;

use super::control::Control;
use super::health::Health;
use super::{LiveBackend, Pool};
use crate::telemetry::outcome::BackendError;

impl Pool {
    /// Counts a failure, and marks the backend down after `eject_after` of them with no
    /// [success](LiveBackend::report_success) in between. Report only what no client can provoke in a
    /// healthy server. It never waits, and `cause` may be logged.
    pub fn report_failure(
        self: &Arc<Self>,
        backend: &LiveBackend,
        kind: BackendError,
        cause: &dyn Display,
    ) {
        backend.errors.add(kind, 1);
        tracing::debug!(pool = self.name, backend = &*backend.name, error = %cause, "backend failed");
        let view = self.view();
        // If it is down already, the probes that it has passed since then still count.
        if backend.count_failure() < view.settings.health.eject_after
            || !view.find(&backend.name).is_some_and(|found| found.up)
        {
            return;
        }
        match self.control.try_lock() {
            Some(mut control) => self.eject(&mut control, &backend.name, kind, cause),
            // A reload may hold the lock for a long time, so the main thread does it afterwards.
            None => {
                let (pool, name, cause) =
                    (Arc::clone(self), backend.name.clone(), cause.to_string());
                self.context.runtime.spawn(async move {
                    pool.eject(&mut pool.control.lock(), &name, kind, &cause);
                });
            }
        }
    }

    fn eject(&self, control: &mut Control, backend: &str, kind: BackendError, error: &dyn Display) {
        let updated = self.update_state(control, backend, |state| {
            if state.health.up {
                state.health = Health::DOWN;
            }
        });
        if let Some((_, true)) = updated {
            let what = match kind {
                BackendError::Connect | BackendError::Timeout => "connects to it fail",
                _ => "its connections fail",
            };
            tracing::warn!(pool = self.name, backend, %error, "backend is down: {what}");
        }
    }
}
