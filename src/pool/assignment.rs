//! One connection's place in a pool, from the pick until it is dropped.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::{Addresses, LiveBackend, Pool};
use crate::placement::{BackendId, Lease, Refusal};
use crate::telemetry::KeyLabel;
use crate::telemetry::outcome::Placement;

/// An index that no backend has.
const NO_HOME: u32 = u32::MAX;

pub struct Assignment {
    pub pool: Arc<Pool>,
    pub backend: Arc<LiveBackend>,
    pub placement: Placement,
    /// Taken only by `drop`.
    lease: Option<Lease>,
    away: bool,
    /// While it is away, the index of its key's home. Finding that means reading every backend.
    home: u32,
    key_is_shown: bool,
}

impl Pool {
    /// Picks a backend that has not been `tried`, counts the connection, and adds the pick to `tried`.
    pub fn admit(
        self: &Arc<Self>,
        key: &KeyLabel,
        tried: &mut Vec<BackendId>,
    ) -> Result<(Assignment, Addresses), Refusal> {
        let (view, home, admission) = loop {
            let view = self.view();
            let home = view.ranking().home(key.hash).ok_or(Refusal::NoBackend)?;
            let counts = &mut *self.counts.lock();
            if counts.members_number == view.members.number {
                let admission =
                    (counts.balancer).admit_with_home(key.hash, home, tried, &mut counts.rng)?;
                counts.connections += 1;
                break (view, home, admission);
            }
        };
        if let Some(text) = &key.plain {
            self.shown_keys.add(key.hash, text);
        }
        tried.push(admission.lease.backend());
        let backend = view.backend(admission.index);
        let mut assignment = Assignment {
            pool: Arc::clone(self),
            backend: Arc::clone(backend.live),
            placement: admission.placed.into(),
            lease: Some(admission.lease),
            away: false,
            home: NO_HOME,
            key_is_shown: key.plain.is_some(),
        };
        if backend.index != home {
            assignment.set_away(Some(home));
        }
        Ok((assignment, Arc::clone(backend.addresses)))
    }

    /// Counts a connection that an earlier process made, whatever the backend's limits and even if it
    /// has left the pool. Members must not be changing meanwhile.
    pub fn adopt(self: &Arc<Self>, key: &KeyLabel, name: &str, placement: Placement) -> Assignment {
        let view = self.view();
        let member = view.find(name);
        let lease = self.with_counts(|counts| {
            counts.connections += 1;
            let (index, overflowed) = (member.map(|it| it.index), placement == Placement::Overflow);
            counts
                .balancer
                .adopt(key.hash, index.ok_or(name), overflowed)
        });
        if let Some(text) = &key.plain {
            self.shown_keys.add(key.hash, text);
        }
        Assignment {
            pool: Arc::clone(self),
            backend: match member {
                Some(member) => Arc::clone(member.live),
                None => Arc::new(LiveBackend::new(name, self.context.workers)),
            },
            placement,
            lease: Some(lease),
            away: false,
            home: NO_HOME,
            key_is_shown: key.plain.is_some(),
        }
    }
}

impl Assignment {
    pub fn connected(&self, took: Duration) {
        self.backend.connections.add(self.placement, 1);
        self.backend.report_success();
        self.pool.connect_timing.record(took);
    }

    /// Whether the key's home is another backend.
    pub fn is_away(&self) -> bool {
        self.away
    }

    /// Records that the key's home is another backend, with its index if that is in this pool.
    pub fn set_away(&mut self, home: Option<usize>) {
        self.home = home.map_or(NO_HOME, |index| index as u32);
        if !std::mem::replace(&mut self.away, true) {
            self.backend.away.fetch_add(1, Relaxed);
        }
    }

    pub fn set_at_home(&mut self) {
        if std::mem::take(&mut self.away) {
            self.backend.away.fetch_sub(1, Relaxed);
        }
    }

    /// Asks to reset the connection to send it home, which needs room there and a turn in the pool's
    /// pace. A refusal says when to ask again, at random so that requests are spread out.
    pub fn claim_rebalance(&self, per_second: u32, now: Instant) -> Result<(), Duration> {
        let second = Duration::from_secs(1);
        let mut counts = self.pool.counts.lock();
        let has_room = |lease| counts.balancer.has_room_at_home(lease, self.home as usize);
        if now < counts.next_rebalance || !self.lease.as_ref().is_some_and(has_room) {
            return Err(second.mul_f64(counts.rng.f64()));
        }
        counts.next_rebalance = now + second / per_second;
        Ok(())
    }
}

impl Drop for Assignment {
    fn drop(&mut self) {
        self.set_at_home();
        let Some(lease) = self.lease.take() else {
            return;
        };
        if self.key_is_shown {
            self.pool.shown_keys.remove(lease.key());
        }
        let mut counts = self.pool.counts.lock();
        counts.balancer.release(lease);
        counts.connections -= 1;
    }
}
