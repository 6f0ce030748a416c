//! A client's socket, and the handle through which its task feeds the core.

use std::io::ErrorKind;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use super::core::{ClientId, Detached, LARGE_BYTES, LinkPermit, OwnLink, Placement, Status};
use super::driver::{READ_BYTES, Router, Routers, State, TURN_BYTES};
use crate::net::{Dialed, Endpoint, end_turn};
use crate::pool::{Pool, View};
use crate::protocol::Protocol;

pub(super) struct ClientSocket {
    pub endpoint: Endpoint,
    task: Option<Waker>,
    /// Bytes since the task last asked.
    written_bytes: u64,
    write_blocked: bool,
    read_ended: bool,
    failed: bool,
}

impl ClientSocket {
    pub fn wake(&self) {
        self.task.iter().for_each(Waker::wake_by_ref);
    }
}

/// A client that is being served by a router. Dropping it resets the connection.
pub struct RoutedClient {
    router: Rc<Router>,
    id: ClientId,
}

/// A client that has left its router.
pub struct Parted {
    pub endpoint: Endpoint,
    pub state: Detached,
    /// The backend connections that it has to itself.
    pub links: Vec<(OwnLink, Dialed, Option<LinkPermit>)>,
}

impl Parted {
    /// A client that has yet to send anything.
    pub fn new(endpoint: Endpoint, protocol: Protocol) -> Self {
        Self {
            endpoint,
            state: Detached::new(protocol),
            links: Vec::new(),
        }
    }
}

impl RoutedClient {
    /// It has to be [placed](Self::place) next.
    pub fn new(
        routers: &Routers,
        pool: &Arc<Pool>,
        Parted {
            endpoint,
            state: from,
            links,
        }: Parted,
    ) -> Self {
        let router = routers.get(pool, from.session.protocol());
        let mut state = router.state.borrow_mut();
        router.follow_pool(&mut state);
        let id = state.core.add_client(from, router.now());
        for (own, dialed, permit) in links {
            drop(permit);
            router.adopt(&mut state, id, &own, dialed);
        }
        let socket = ClientSocket {
            endpoint,
            task: None,
            written_bytes: 0,
            write_blocked: false,
            read_ended: false,
            failed: false,
        };
        state.clients.insert(id, socket);
        drop(state);
        Self { router, id }
    }

    pub fn pool(&self) -> &Arc<Pool> {
        &self.router.pool
    }

    pub fn protocol(&self) -> Protocol {
        self.router.protocol
    }

    fn with<T>(&self, action: impl FnOnce(&mut State) -> T) -> T {
        let state = &mut *self.router.state.borrow_mut();
        let result = action(state);
        state.wake_if_needed();
        result
    }

    /// Gives it bytes that were read before it came here.
    pub fn feed(&self, bytes: &[u8]) {
        self.with(|state| state.core.client_received(self.id, bytes));
    }

    /// Says where its requests go under `view`. If that is out of date, the client will ask again.
    pub fn place(&self, view: &View, placement: Placement) {
        self.with(|state| {
            self.router.follow_pool(state);
            if state.seen.view.generation == view.generation {
                state.core.place(self.id, placement);
            }
        });
    }

    /// Makes it [`Status::Detachable`] once it has had the replies to what has been sent.
    pub fn release(&self) {
        self.with(|state| state.core.release(self.id));
    }

    /// Makes it [`Status::Frozen`] once nothing is in flight but a blocking command.
    pub fn freeze(&self) {
        self.with(|state| state.core.freeze(self.id));
    }

    /// Whether it watches a key or is blocked.
    pub fn has_own_link(&self) -> bool {
        self.with(|state| state.core.has_own_link(self.id))
    }

    /// Reads what the client has sent. It is ready with a status that the caller has to act on. Bytes
    /// of requests and of replies are added to `moved`, in that order.
    pub fn poll(&self, cx: &mut Context<'_>, moved: &mut [u64; 2]) -> Poll<Status> {
        self.with(|state| {
            let id = self.id;
            state.clients[id]
                .task
                .get_or_insert_with(|| cx.waker().clone());
            while state.clients[id].write_blocked
                && state.clients[id].endpoint.poll_write_event(cx).is_ready()
            {
                state.write_client(id);
            }
            self.read(cx, state);
            moved[0] += state.core.take_request_bytes(id);
            moved[1] += std::mem::take(&mut state.clients[id].written_bytes);
            match state.core.status(id) {
                Status::Reading | Status::Paused => Poll::Pending,
                status => Poll::Ready(status),
            }
        })
    }

    fn read(&self, cx: &mut Context<'_>, state: &mut State) {
        let (id, mut turn_bytes) = (self.id, 0);
        while !state.clients[id].read_ended && state.core.status(id) == Status::Reading {
            if turn_bytes >= TURN_BYTES {
                return end_turn(cx);
            }
            let (socket, core) = (&mut state.clients[id], &mut state.core);
            let room = core.client_room(id);
            let is_appended = room.is_some();
            state.buffer.clear();
            let (buffer, most) = room.unwrap_or((&mut state.buffer, READ_BYTES));
            let length = match socket.endpoint.poll_append(cx, buffer, most) {
                Poll::Pending => return,
                Poll::Ready(Ok(length @ 1..)) => length,
                Poll::Ready(ended) => {
                    socket.failed |= ended.is_err();
                    socket.read_ended = true;
                    return core.client_ended(id, socket.failed);
                }
            };
            match is_appended {
                true => core.client_appended(id),
                false => core.client_filled(id, &mut state.buffer),
            }
            turn_bytes += length;
            // A large request is sent on now, while it is in the CPU's cache, instead of after the other
            // clients' reads.
            if is_appended || length >= LARGE_BYTES {
                self.router.pass(state);
            }
        }
    }

    /// Takes it out of the router, with its own links or without.
    pub fn part(self, with_links: bool) -> Option<Parted> {
        self.with(|state| {
            let endpoint = state.clients.remove(self.id)?.endpoint;
            let links = if with_links {
                state.core.take_own_links(self.id)
            } else {
                Vec::new()
            };
            let links = links.into_iter().filter_map(|(link, own, permit)| {
                Some((own, state.links.remove(link)?.dialed.take()?, Some(permit)))
            });
            Some(Parted {
                endpoint,
                links: links.collect(),
                state: state.core.remove_client(self.id)?,
            })
        })
    }
}

impl Drop for RoutedClient {
    fn drop(&mut self) {
        self.with(|state| {
            state.clients.remove(self.id);
            state.core.remove_client(self.id);
        });
    }
}

impl State {
    pub(super) fn write_client(&mut self, id: ClientId) {
        let Some(socket) = self.clients.get_mut(id) else {
            return;
        };
        let output = self.core.client_output(id);
        let length = match socket.endpoint.try_send(output, false) {
            Ok(length) => length,
            Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
            Err(_) => {
                // What it sent before may still be in the socket, and is read and carried out.
                (socket.failed, socket.write_blocked) = (true, false);
                return self.core.client_unreachable(id);
            }
        };
        socket.written_bytes += length as u64;
        let was_blocked = std::mem::replace(&mut socket.write_blocked, length < output.len());
        if socket.write_blocked && !was_blocked {
            socket.wake();
        }
        self.core.client_wrote(id, length);
    }
}
