//! The record of one client connection. Dropping it gives back every count and reports the close, so
//! that happens exactly once however the connection ends.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::Instant;

use super::{Listener, Proxy, Worker};
use crate::placement::KeyHash;
use crate::pool::Seat;
use crate::relay::Moved;
use crate::telemetry::KeyLabel;
use crate::telemetry::access::{AccessLog, Entry};
use crate::telemetry::outcome::{BackendError, Closed, Direction, Rejected};

pub struct Visit {
    pub proxy: Arc<Proxy>,
    pub listener: Arc<Listener>,
    /// The peer, or whom a trusted peer speaks for.
    pub client: SocketAddr,
    /// Set once a backend has been reached.
    pub seat: Option<Seat>,
    pub key: Option<KeyLabel>,
    outcome: Outcome,
    moved: Moved,
    worker: u16,
    /// Its place among the worker's wakers.
    slot: Option<u32>,
    began: Instant,
}

#[derive(Clone, Copy)]
pub enum Outcome {
    Rejected(Rejected),
    Closed(Closed),
}

impl Visit {
    /// Takes over a place that the gate has given.
    pub fn begin(
        proxy: Arc<Proxy>,
        worker: usize,
        listener: Arc<Listener>,
        client: SocketAddr,
    ) -> Self {
        proxy.workers[worker].connections.fetch_add(1, Relaxed);
        Self {
            proxy,
            listener,
            client,
            seat: None,
            // What stands if the task is dropped.
            outcome: Outcome::Rejected(Rejected::Shutdown),
            key: None,
            moved: Moved::default(),
            worker: worker as u16,
            slot: None,
            began: Instant::now(),
        }
    }

    pub fn worker(&self) -> &Worker {
        &self.proxy.workers[usize::from(self.worker)]
    }

    /// Lets a change of membership wake the connection, however idle it is.
    pub fn enrol(&mut self, waker: Waker) {
        let slot = self.worker().wakers.lock().insert(waker);
        self.slot = Some(slot as u32);
    }

    /// Ends the wait for the key. Its bytes are kept only if they are to be shown.
    pub fn identify(&mut self, key: &[u8]) -> KeyLabel {
        self.proxy.gate.stop_waiting();
        let label = KeyLabel {
            hash: KeyHash::of(key),
            plain: self.proxy.show_keys.load(Relaxed).then(|| key.into()),
        };
        self.key.insert(label).clone()
    }

    /// Sets what the drop will report.
    pub fn ends_as(&mut self, outcome: Outcome) {
        self.outcome = outcome;
    }

    pub fn count(&mut self, direction: Direction, bytes: u64) {
        self.moved[direction] += bytes;
        if let Some(seat) = &self.seat {
            seat.backend
                .count_bytes(self.worker.into(), direction, bytes);
        }
    }

    pub fn moved_bytes(&self) -> u64 {
        self.moved.values().sum()
    }

    fn log(&mut self, log: &AccessLog) {
        let (route, seat) = (self.listener.route.load(), self.seat.as_ref());
        let entry = Entry {
            listener: &self.listener.name,
            client: self.client,
            pool: &seat.map_or(&route.pool, |seat| &seat.pool).name,
            key: self
                .key
                .take()
                .map(|key| key.shown(self.proxy.show_keys.load(Relaxed))),
            backend: seat.map(|seat| &*seat.backend.name),
            placed: seat.map(|seat| seat.placement.into()),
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

impl Drop for Visit {
    fn drop(&mut self) {
        let was_waiting = self.key.is_none();
        match (self.outcome, &self.seat) {
            (Outcome::Rejected(reason), _) => self.listener.rejected.add(reason, 1),
            (Outcome::Closed(reason), Some(seat)) => {
                seat.pool.closed.add(reason, 1);
                seat.pool.connection_timing.record(self.began.elapsed());
                if reason == Closed::BackendReset {
                    seat.backend.errors.add(BackendError::Reset, 1);
                }
            }
            (Outcome::Closed(_), None) => {}
        }
        let is_probe = matches!(self.outcome, Outcome::Rejected(Rejected::NoData));
        if let Some(log) = self.proxy.access_log.load().as_ref().filter(|_| !is_probe) {
            self.log(log);
        }
        self.seat = None;
        if let Some(slot) = self.slot {
            self.worker().wakers.lock().try_remove(slot as usize);
        }
        self.worker().connections.fetch_sub(1, Relaxed);
        self.proxy.gate.leave(was_waiting);
    }
}
