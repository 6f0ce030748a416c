//! The record of one client connection. Dropping it gives back every count and reports the close, so
//! that happens exactly once however the connection ends.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::{Listener, Proxy, Worker};
use crate::net::{Closed, Direction};
use crate::placement::KeyHash;
use crate::pool::Assignment;
use crate::relay::Moved;
use crate::telemetry::KeyLabel;
use crate::telemetry::access::{AccessLog, Entry};
use crate::telemetry::outcome::{BackendError, Rejected};

pub struct ConnectionRecord {
    pub proxy: Arc<Proxy>,
    pub listener: Arc<Listener>,
    /// The peer's address, or the one in a trusted peer's PROXY header.
    pub client: SocketAddr,
    /// Set once a backend has been reached.
    pub assignment: Option<Assignment>,
    /// `None` until it has been read, and for a client that is routed by request.
    pub key: Option<KeyLabel>,
    pub(super) is_waiting: bool,
    outcome: Outcome,
    pub(super) moved: Moved,
    worker: u16,
    pub(super) began: Instant,
}

#[derive(Clone, Copy)]
pub enum Outcome {
    Rejected(Rejected),
    Closed(Closed),
}

impl ConnectionRecord {
    /// Takes over a place that the limiter has given, and chooses the connection's worker.
    pub fn begin(proxy: Arc<Proxy>, listener: Arc<Listener>, client: SocketAddr) -> Self {
        // Connections live long and never move, so each goes to the worker that has the fewest. A tie
        // goes to the first, which is the one that accepts.
        let workers = proxy.workers.iter();
        let least_busy = workers.min_by_key(|worker| worker.connections.load(Relaxed));
        let worker = least_busy.map_or(0, |worker| worker.index);
        proxy.workers[worker].connections.fetch_add(1, Relaxed);
        Self {
            proxy,
            listener,
            client,
            assignment: None,
            // This is reported if the task is dropped before it sets another.
            outcome: Outcome::Rejected(Rejected::Shutdown),
            key: None,
            is_waiting: true,
            moved: Moved::default(),
            worker: worker as u16,
            began: Instant::now(),
        }
    }

    pub fn worker(&self) -> &Arc<Worker> {
        &self.proxy.workers[usize::from(self.worker)]
    }

    /// Ends the wait for the key. Its bytes are kept only if they are to be shown.
    pub fn identify(&mut self, key: &[u8]) {
        self.proxy.limiter.stop_waiting();
        self.is_waiting = false;
        self.key = (!key.is_empty()).then(|| KeyLabel {
            hash: KeyHash::of(key),
            plain: self.proxy.show_keys.load(Relaxed).then(|| key.into()),
        });
    }

    /// Sets what the drop will report.
    pub fn ends_as(&mut self, outcome: Outcome) {
        self.outcome = outcome;
    }

    /// Counts bytes for the access log and the hottest keys. A link counts its own for the backend.
    pub fn note(&mut self, direction: Direction, bytes: u64) {
        self.moved[direction] += bytes;
        if let (Some(key), Some(assignment)) = (&self.key, &self.assignment) {
            (assignment.pool).count_key_bytes(self.worker.into(), key, bytes);
        }
    }

    pub fn count(&mut self, direction: Direction, bytes: u64) {
        self.note(direction, bytes);
        if let Some(assignment) = &self.assignment {
            assignment
                .backend
                .count_bytes(self.worker.into(), direction, bytes);
        }
    }

    pub fn moved_bytes(&self) -> u64 {
        self.moved.values().sum()
    }

    pub fn bytes_to_client(&self) -> u64 {
        self.moved[Direction::ToClient]
    }

    fn log(&mut self, log: &AccessLog) {
        let (route, assignment) = (self.listener.route.load(), self.assignment.as_ref());
        let entry = Entry {
            listener: &self.listener.name,
            client: self.client,
            pool: &assignment
                .map_or(&route.pool, |assignment| &assignment.pool)
                .name,
            key: self
                .key
                .take()
                .map(|key| key.shown(self.proxy.show_keys.load(Relaxed))),
            backend: assignment.map(|assignment| &*assignment.backend.name),
            placed: assignment.map(|assignment| assignment.placement.into()),
            bytes_to_backend: self.moved[Direction::ToBackend],
            bytes_to_client: self.moved[Direction::ToClient],
            closed: match self.outcome {
                Outcome::Rejected(reason) => reason.into(),
                Outcome::Closed(reason) => reason.into(),
            },
        };
        log.write(entry, self.began.elapsed());
    }
}

impl Drop for ConnectionRecord {
    fn drop(&mut self) {
        match (self.outcome, &self.assignment) {
            (Outcome::Rejected(reason), _) => self.listener.rejected.add(reason, 1),
            (Outcome::Closed(reason), Some(assignment)) => {
                assignment.pool.count_closed(reason, self.began.elapsed());
                if reason == Closed::BackendReset {
                    assignment.backend.errors.add(BackendError::Reset, 1);
                }
            }
            (Outcome::Closed(reason), None) => {
                (self.listener.route.load().pool).count_closed(reason, self.began.elapsed());
            }
        }
        let is_probe = matches!(self.outcome, Outcome::Rejected(Rejected::NoData));
        if let Some(log) = self.proxy.access_log.load().as_ref().filter(|_| !is_probe) {
            self.log(log);
        }
        self.assignment = None;
        self.worker().connections.fetch_sub(1, Relaxed);
        self.proxy.limiter.leave(self.is_waiting);
    }
}
