//! One connection's place in a pool, from the pick until it is dropped.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::health::Health;
use super::{LiveBackend, Pool};
use crate::net::DialError;
use crate::placement::{BackendId, Lease, Refusal};
use crate::telemetry::KeyLabel;
use crate::telemetry::outcome::{BackendError, Placement};

pub struct Assignment {
    pub pool: Arc<Pool>,
    pub backend: Arc<LiveBackend>,
    pub placement: Placement,
    /// Taken only by `drop`.
    lease: Option<Lease>,
    away: bool,
}

impl Pool {
    /// Picks a backend that has not been `tried`, counts the connection, and adds the pick to `tried`.
    pub fn admit(
        self: &Arc<Self>,
        key: &KeyLabel,
        tried: &mut Vec<BackendId>,
    ) -> Result<Assignment, Refusal> {
        let mut guard = self.members.lock();
        let members = &mut *guard;
        let admission = members.balancer.admit(key.hash, tried, &mut members.rng)?;
        members.connections += 1;
        if let Some(plain) = &key.plain {
            members
                .plain_keys
                .entry(key.hash)
                .or_insert_with(|| plain.clone());
        }
        let backend = Arc::clone(&members.states[admission.index].backend);
        drop(guard);

        tried.push(admission.lease.backend());
        let placement = admission.placed.into();
        let mut assignment = Assignment {
            pool: Arc::clone(self),
            backend,
            placement,
            lease: Some(admission.lease),
            away: false,
        };
        assignment.set_away(placement != Placement::Home);
        Ok(assignment)
    }
}

impl Assignment {
    pub fn connected(&self, took: Duration) {
        self.backend.connections.add(self.placement, 1);
        self.backend.failed_connects_in_a_row.store(0, Relaxed);
        self.pool.connect_timing.record(took);
    }

    /// Holds a failed connect against the backend, and ejects it after too many in a row.
    pub fn connect_failed(&self, error: &DialError) {
        let kind = match error {
            DialError::TimedOut => BackendError::Timeout,
            _ => BackendError::Connect,
        };
        self.backend.errors.add(kind, 1);
        let (pool, backend) = (&self.pool.name, &*self.backend.name);
        tracing::debug!(pool, backend, %error, "cannot connect");

        let settings = self.pool.settings();
        let failures = self
            .backend
            .failed_connects_in_a_row
            .fetch_add(1, Relaxed)
            .saturating_add(1);
        if failures < settings.health.eject_after {
            return;
        }
        let updated =
            self.pool
                .members
                .lock()
                .update_health(&self.backend, settings.slow_start, |health| {
                    // One that is down already keeps the probes that it has passed since.
                    if health.up {
                        *health = Health::DOWN;
                    }
                });
        if let Some((_, true)) = updated {
            tracing::warn!(pool, backend, %error, "backend is down: connects to it fail");
        }
    }

    /// Whether the key's home is another backend.
    pub fn is_away(&self) -> bool {
        self.away
    }

    /// Looks again at where the key's home is, after a change of membership.
    pub fn review(&mut self) {
        let Some(lease) = &self.lease else { return };
        let home = self.pool.members.lock().home(lease.key()).cloned();
        let at_home = home.is_some_and(|home| home.name == self.backend.name);
        self.set_away(!at_home);
    }

    /// Asks to reset the connection to send it home, which needs room there and a turn in the pool's
    /// pace. A refusal says when to ask again: at random, so that askers do not come in bunches.
    pub fn claim_rebalance(&self, per_second: u32, now: Instant) -> Result<(), Duration> {
        let second = Duration::from_secs(1);
        let mut members = self.pool.members.lock();
        let has_room = |lease| members.balancer.home_has_room(lease);
        if now < members.next_rebalance || !self.lease.as_ref().is_some_and(has_room) {
            return Err(second.mul_f64(members.rng.f64()));
        }
        members.next_rebalance = now + second / per_second;
        Ok(())
    }

    fn set_away(&mut self, away: bool) {
        match (std::mem::replace(&mut self.away, away), away) {
            (false, true) => self.backend.away.fetch_add(1, Relaxed),
            (true, false) => self.backend.away.fetch_sub(1, Relaxed),
            _ => return,
        };
    }
}

impl Drop for Assignment {
    fn drop(&mut self) {
        self.set_away(false);
        let Some(lease) = self.lease.take() else {
            return;
        };
        let key = lease.key();
        let mut members = self.pool.members.lock();
        members.balancer.release(lease);
        members.connections -= 1;
        if !members.plain_keys.is_empty() && members.balancer.key_connections(key) == 0 {
            members.plain_keys.remove(&key);
        }
    }
}
