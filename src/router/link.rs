//! A link's socket, and the task that connects and reads it.

use std::future::poll_fn;
use std::io::{ErrorKind, IoSlice};
use std::net::Shutdown;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Instant;

use tokio::task::{AbortHandle, spawn_local};

use super::core::{ClientId, Fault, LARGE_BYTES, LinkId, OwnLink};
use super::driver::{READ_BYTES, Router, State, TURN_BYTES};
use crate::config::Timeouts;
use crate::net::{Dialed, Direction, dial_fresh, end_turn};
use crate::pool::{Addresses, LiveBackend};
use crate::telemetry::outcome::{BackendError, Operation};
use crate::telemetry::process::COUNTERS;

/// Dropping it resets the connection, so that the backend throws away half a request.
pub(super) struct LinkSocket {
    backend: Arc<LiveBackend>,
    pub dialed: Option<Dialed>,
    task: AbortHandle,
    waker: Option<Waker>,
    write_blocked: bool,
}

impl LinkSocket {
    fn new(
        backend: &Arc<LiveBackend>,
        dialed: Option<Dialed>,
        task: impl Future<Output = ()> + 'static,
    ) -> Self {
        Self {
            backend: Arc::clone(backend),
            dialed,
            task: spawn_local(task).abort_handle(),
            waker: None,
            write_blocked: false,
        }
    }
}

impl Drop for LinkSocket {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Router {
    pub(super) fn connect(self: &Rc<Self>, state: &mut State, id: LinkId) {
        let Some(backend) = state.core.backend_of(id) else {
            return state.core.link_lost(id, false);
        };
        let (backend, timeouts) = (
            state.seen.view.backend(backend),
            state.seen.view.settings.timeouts,
        );
        let task = Rc::clone(self).serve_link(id, Arc::clone(backend.addresses), timeouts);
        state
            .links
            .insert(id, LinkSocket::new(backend.live, None, task));
    }

    /// Gives a new client a link that it had before, if that still leads to a backend of the pool.
    pub(super) fn adopt(
        self: &Rc<Self>,
        state: &mut State,
        client: ClientId,
        own: &OwnLink,
        dialed: Dialed,
    ) {
        let backend = state
            .seen
            .view
            .find(&own.backend)
            .filter(|backend| backend.addresses.contains(&dialed.address));
        let id = state
            .core
            .adopt_link(client, own, backend.map(|backend| backend.index));
        if let Some((id, backend)) = id.zip(backend) {
            let task = Rc::clone(self).read_link(id);
            state
                .links
                .insert(id, LinkSocket::new(backend.live, Some(dialed), task));
        }
    }

    async fn serve_link(self: Rc<Self>, id: LinkId, addresses: Addresses, timeouts: Timeouts) {
        let began = Instant::now();
        let dialed = dial_fresh(&addresses, b"", timeouts.connect).await;
        {
            let state = &mut *self.state.borrow_mut();
            let Some(socket) = state.links.get_mut(id) else {
                return;
            };
            match dialed {
                Ok(dialed) => {
                    self.pool.connect_timing.record(began.elapsed());
                    timeouts
                        .keepalive
                        .inspect(|&idle| dialed.endpoint.keep_alive(idle));
                    socket.dialed = Some(dialed);
                    self.write_link(state, id);
                }
                Err(error) => {
                    if error.is_local() {
                        COUNTERS.local_errors.add(Operation::Connect, 1);
                        tracing::warn!(%error, "local error while opening a link");
                    } else {
                        self.pool
                            .report_failure(&socket.backend, error.blame(), &error);
                    }
                    state.core.link_lost(id, false);
                    return state.wake_if_needed();
                }
            }
        }
        self.read_link(id).await;
    }

    async fn read_link(self: Rc<Self>, id: LinkId) {
        let poll = |cx: &mut Context<'_>| {
            let state = &mut *self.state.borrow_mut();
            let result = self.poll_link(cx, state, id);
            state.wake_if_needed();
            result
        };
        poll_fn(poll).await;
    }

    /// Ready when the link is gone.
    fn poll_link(self: &Rc<Self>, cx: &mut Context<'_>, state: &mut State, id: LinkId) -> Poll<()> {
        while let Some(socket) = state.links.get_mut(id)
            && socket.write_blocked
            && (socket.dialed.as_ref())
                .is_some_and(|dialed| dialed.endpoint.poll_write_event(cx).is_ready())
        {
            socket.write_blocked = false;
            self.write_link(state, id);
        }
        let mut turn_bytes = 0;
        while turn_bytes < TURN_BYTES {
            let Some(length) = ready!(self.read_once(cx, state, id)) else {
                return Poll::Ready(());
            };
            turn_bytes += length;
            // Replies go on while they are in the CPU's cache, and not after every other link has been read.
            if length >= LARGE_BYTES {
                self.pass(state);
            }
        }
        end_turn(cx);
        Poll::Pending
    }

    /// Gives the number of bytes, or `None` if the link is gone.
    fn read_once(
        &self,
        cx: &mut Context<'_>,
        state: &mut State,
        id: LinkId,
    ) -> Poll<Option<usize>> {
        let Some(LinkSocket {
            dialed: Some(Dialed { endpoint, .. }),
            backend,
            waker,
            ..
        }) = state.links.get_mut(id)
        else {
            return Poll::Ready(None);
        };
        waker.get_or_insert_with(|| cx.waker().clone());
        let room = state.core.link_room(id);
        let is_appended = room.is_some();
        state.buffer.clear();
        let (buffer, most) = room.unwrap_or((&mut state.buffer, READ_BYTES));
        let Ok(length @ 1..) = ready!(endpoint.poll_append(cx, buffer, most)) else {
            state.core.link_lost(id, true);
            return Poll::Ready(None);
        };
        backend.count_bytes(self.worker, Direction::ToClient, length as u64);
        let serves = match is_appended {
            true => state.core.link_appended(id, length, self.now()),
            false => (state.core).link_received(id, &state.buffer, self.now()),
        };
        if serves {
            backend.report_success();
        }
        Poll::Ready(Some(length))
    }

    pub(super) fn write_link(&self, state: &mut State, id: LinkId) {
        let Some((socket, output)) = state.links.get_mut(id).zip(state.core.link_output(id)) else {
            return;
        };
        (socket.backend).count_requests(self.worker, output.new_requests);
        let Some(Dialed { endpoint, .. }) =
            socket.dialed.as_ref().filter(|_| !socket.write_blocked)
        else {
            return;
        };
        let sent = match output.parts().next() {
            None => Ok(0),
            Some(all) if all.len() == output.length => endpoint.try_send(all, false),
            Some(_) => {
                let parts: Vec<_> = output.parts().map(IoSlice::new).collect();
                endpoint.socket().send_vectored(&parts)
            }
        };
        let length = match sent {
            Ok(length) => length,
            Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
            // The link's task reads the replies that came before the failure, and then its end.
            Err(_) => return,
        };
        (socket.backend).count_bytes(self.worker, Direction::ToBackend, length as u64);
        socket.write_blocked = length < output.length;
        if socket.write_blocked {
            socket.waker.iter().for_each(Waker::wake_by_ref);
        } else if output.ends {
            // If it fails, the link's task is about to find the connection gone.
            let _ = endpoint.socket().shutdown(Shutdown::Write);
        }
        state.core.link_wrote(id, length);
    }

    pub(super) fn blame(&self, state: &mut State, id: LinkId, fault: &Fault) {
        let Some(socket) = state.links.get(id) else {
            return;
        };
        let backend = &socket.backend;
        tracing::warn!(
            pool = self.pool.name,
            backend = &*backend.name,
            "a link failed: {fault}"
        );
        match fault {
            // One client's slow script, or a `CLIENT KILL`, does this to every worker's link at once. A
            // probe tells that from a server that has failed.
            Fault::Silent | Fault::HungUp => {
                let kind = if *fault == Fault::Silent {
                    BackendError::Timeout
                } else {
                    BackendError::Reset
                };
                backend.errors.add(kind, 1);
                backend.report_hang_up();
            }
            Fault::NotOpened => self
                .pool
                .report_failure(backend, BackendError::Connect, fault),
            _ => self
                .pool
                .report_failure(backend, BackendError::Reset, fault),
        }
        // A frozen server still acknowledges packets. One that does not is cut off, and TCP's growing
        // pauses would keep the link unusable long after the network had mended.
        let timeout = state.seen.view.settings.timeouts.request;
        if (socket.dialed.as_ref())
            .is_some_and(|dialed| dialed.endpoint.is_unanswered_for(timeout / 2))
        {
            state.core.link_lost(id, false);
        }
    }
}
