//! Connections that are stopped for an upgrade. A frozen one keeps its counts and its sockets, so it
//! can go on in this process if the upgrade fails. It goes on in the next process by the same code.

use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use socket2::Socket;
use tokio::task::spawn_local;

use super::Listener;
use super::connection::{self, Opening};
use super::order::Order;
use super::record::{ConnectionRecord, Outcome};
use super::routed::Routed;
use super::session::{SavedSession, Session};
use super::worker::WorkerState;
use crate::net::Closed;
use crate::pool::Pool;
use crate::router::SavedClient;

pub struct Frozen {
    pub(super) record: ConnectionRecord,
    pub(super) state: State,
    /// The client's is first.
    pub(super) sockets: Vec<OwnedFd>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum State {
    Opening(Opening),
    Relayed(SavedSession),
    Routed(SavedClient),
}

/// What a worker does with a frozen connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Thaw {
    Resume,
    /// It passes no more bytes.
    Close,
}

impl Frozen {
    pub fn sockets(&self) -> &[OwnedFd] {
        &self.sockets
    }

    /// The listener that it came through, and the pool that serves that now.
    pub fn route(&self) -> (&Listener, Arc<Pool>) {
        (&self.record.listener, self.record.listener.current_pool().0)
    }

    /// Gives it back to its worker.
    pub fn thaw(self, how: Thaw) {
        let worker = Arc::clone(self.record.worker());
        worker.thaw(self, how);
    }

    /// Leaves it for [`Proxy::freeze`](super::Proxy::freeze) to collect.
    pub(super) fn deposit(self, worker: &Rc<WorkerState>) {
        let proxy = Arc::clone(&self.record.proxy);
        if let Some(frozen) = &mut *proxy.frozen.lock() {
            return frozen.push(self);
        }
        // The process is exiting, or the upgrade was called off before this connection was ready.
        match worker.orders.get() {
            Order::Close => self.thaw_on(worker, Thaw::Close),
            _ => self.thaw_on(worker, Thaw::Resume),
        }
    }

    pub(super) fn thaw_on(self, worker: &Rc<WorkerState>, how: Thaw) {
        let Self {
            mut record,
            state,
            mut sockets,
        } = self;
        let worker = Rc::clone(worker);
        if !matches!(state, State::Opening(_)) {
            record.ends_as(Outcome::Closed(Closed::Shutdown));
        }
        match state {
            State::Opening(opening) => {
                if let Some(socket) = sockets.pop().filter(|_| how == Thaw::Resume) {
                    let client = (Socket::from(socket), opening);
                    spawn_local(connection::serve(worker, record, client));
                }
            }
            State::Relayed(saved) => match Session::restore(worker, &record, saved, sockets) {
                Some((session, _)) if how == Thaw::Close => session.end(Closed::Shutdown, record),
                Some((session, link)) => drop(spawn_local(session.serve(record, link))),
                None => {}
            },
            State::Routed(saved) => Routed::thaw(worker, record, (saved, sockets), how),
        }
    }
}
