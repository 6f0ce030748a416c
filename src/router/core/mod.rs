//! One worker's clients and links for one pool, with no I/O and no clock.
//!
//! The caller hands in the bytes that it has read, calls [`Core::run`], and then carries out the
//! [`Effects`]. Doing that once for all the sockets that were ready is what batches the writes.

mod batch_wait;
mod budget;
mod buffers;
mod busy;
mod client;
mod copies;
mod deliver;
mod dispatch;
mod effects;
mod exchange;
mod expiry;
mod fleet;
mod keys;
mod link;
mod links;
mod meter;
mod moving;
mod outgoing;
mod questions;
mod replies;
mod sharing;
#[cfg(any(test, feature = "fuzzing"))]
pub mod tests;
mod transfer;
mod unconfirmed;
mod versions;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use slotmap::{SlotMap, new_key_type};

pub use budget::{LinkPermit, Usage};
pub use buffers::LARGE_BYTES;
pub use client::{Placement, Status};
pub use effects::{Action, Effects, Fault};
pub use fleet::{Fleet, Server, Settings};
pub use meter::Report;
pub use transfer::{Detached, OwnLink};

use crate::net::Closed;
use crate::protocol::{Cause, Protocol, Workspace};
use batch_wait::BatchWait;
use budget::Budget;
use buffers::{Buffers, MOVED_REQUEST_BYTES};
use busy::BusyClients;
use client::{Batch, Client};
use links::Links;
use meter::Meter;
use sharing::Sharing;
use versions::Version;

new_key_type! {
    pub struct ClientId;
    pub struct LinkId;
}

pub struct Core {
    clients: SlotMap<ClientId, Client>,
    /// The clients that may have a request to send.
    ready: Vec<ClientId>,
    /// While a link's bytes are read, the client that got the latest reply. A pipeline's replies come in a
    /// row, and it is touched once after them.
    receiving: Option<ClientId>,
    busy: BusyClients,
    batch_wait: BatchWait,
    links: Links,
    sharing: Sharing,
    workspace: Workspace,
    common: Common,
    last_sweep: Duration,
}

/// What clients and links both need, apart from them so that it can be borrowed beside either.
struct Common {
    protocol: Protocol,
    fleet: Fleet,
    /// Goes up with each new fleet.
    epoch: u32,
    /// Since any fixed moment.
    now: Duration,
    is_draining: bool,
    budget: Budget,
    buffers: Buffers,
    meter: Meter,
    /// What the request being dispatched may change, and at which backend if not at all.
    written: Vec<(Option<usize>, Version)>,
    /// The clients whose output is being held back, and until when in milliseconds. Oldest first.
    holding: VecDeque<(u64, ClientId)>,
    effects: Effects,
}

impl Core {
    pub fn new(protocol: Protocol, fleet: Fleet, usage: Arc<Usage>) -> Self {
        Self {
            clients: SlotMap::default(),
            ready: Vec::new(),
            receiving: None,
            busy: BusyClients::default(),
            batch_wait: BatchWait::default(),
            links: Links::default(),
            sharing: Sharing::default(),
            workspace: Workspace::default(),
            common: Common {
                protocol,
                meter: Meter::new(&fleet),
                written: Vec::new(),
                fleet,
                epoch: 0,
                now: Duration::ZERO,
                is_draining: false,
                budget: Budget::new(usage),
                buffers: Buffers::default(),
                holding: VecDeque::new(),
                effects: Effects::default(),
            },
            last_sweep: Duration::ZERO,
        }
    }

    pub fn effects(&mut self) -> &mut Effects {
        &mut self.common.effects
    }

    /// Whether [`run`](Self::run) or the effects have anything to do.
    pub fn has_work(&self) -> bool {
        let effects = &self.common.effects;
        self.sharing.has_work()
            || !(self.ready.is_empty()
                && effects.actions.is_empty()
                && effects.links_to_write.is_empty()
                && effects.clients_to_write.is_empty()
                && effects.clients_to_wake.is_empty())
    }

    /// When to [`run`](Self::run) again, even without work.
    pub fn deadline(&self) -> Option<Duration> {
        let held = self.common.holding.front();
        let held = held.map(|&(until_ms, _)| Duration::from_millis(until_ms));
        held.into_iter().chain(self.sharing.deadline()).min()
    }

    /// How long to let events gather after a [`run`](Self::run), if that pays.
    pub fn wait_for_batch(&mut self, now: Duration) -> Option<Duration> {
        self.batch_wait.wait(now, self.busy.count())
    }

    pub fn is_empty(&self) -> bool {
        self.clients.is_empty() && self.links.is_empty()
    }

    /// Sends what can be sent of every ready client's requests.
    pub fn run(&mut self, now: Duration) {
        self.common.now = now;
        self.common.meter.cap.advance(now);
        let is_over = |(until_ms, _): &mut (u64, _)| *until_ms <= client::millis(now);
        while let Some((until_ms, id)) = self.common.holding.pop_front_if(is_over) {
            if let Some(client) = self.clients.get_mut(id)
                && client.state.batch == Batch::Held(until_ms as u16)
            {
                client.state.batch = Batch::None;
                self.touch(id);
            }
        }
        let mut ready = std::mem::take(&mut self.ready);
        for id in ready.drain(..) {
            self.dispatch(id);
        }
        ready.append(&mut self.ready);
        self.ready = ready;
        self.send_gatherings();
    }

    /// Answers [`Status::NeedsPlace`], for the present fleet. It may also be called unasked.
    pub fn place(&mut self, id: ClientId, placement: Placement) {
        let Some(client) = self.clients.get_mut(id) else {
            return;
        };
        let state = &mut client.state;
        // Requests that are on their way to a key's old home must not be overtaken.
        state.must_settle |= (state.placement, state.epoch) != (Some(placement), self.common.epoch);
        let backend = match placement {
            Placement::ByRequest => None,
            Placement::On(backend) => Some(Some(backend as usize)),
            Placement::Refused { .. } => Some(None),
        };
        (state.placement, state.epoch) = (Some(placement), self.common.epoch);
        for link in state.own_links() {
            if backend.is_some_and(|backend| self.links.backend_of(link) != backend) {
                self.close_link(link, Cause::KeyMoved);
            }
        }
        self.touch(id);
    }

    /// `None` if the server has left the pool, or the link is gone.
    pub fn backend_of(&self, link: LinkId) -> Option<usize> {
        self.links.backend_of(link)
    }

    pub fn client_received(&mut self, id: ClientId, bytes: &[u8]) {
        if let Some(client) = self.clients.get_mut(id) {
            client.receive(bytes, &mut self.common);
            self.touch(id);
        }
    }

    /// The same, but it may keep `buffer` instead of copying it, and leave another in its place.
    pub fn client_filled(&mut self, id: ClientId, buffer: &mut Vec<u8>) {
        match self.clients.get_mut(id) {
            Some(client) if buffer.len() >= MOVED_REQUEST_BYTES && client.input.is_empty() => {
                let spare = self.common.buffers.take_for(LARGE_BYTES);
                client.input = std::mem::replace(buffer, spare).into();
                self.client_appended(id);
            }
            _ => self.client_received(id, buffer),
        }
    }

    /// Where the client's next bytes can be read without a copy, and how many at most, if they are more
    /// of a large request. Call [`client_appended`](Self::client_appended) if any were.
    pub fn client_room(&mut self, id: ClientId) -> Option<(&mut Vec<u8>, usize)> {
        let Client { input, state, .. } = self.clients.get_mut(id)?;
        (state.needs_input && input.len() >= MOVED_REQUEST_BYTES).then(|| {
            let most = match input.len() {
                ..LARGE_BYTES => LARGE_BYTES,
                _ => buffers::APPENDED_BYTES,
            };
            (input.back(), most)
        })
    }

    pub fn client_appended(&mut self, id: ClientId) {
        if let Some(client) = self.clients.get_mut(id) {
            client.state.needs_input = false;
            self.touch(id);
        }
    }

    /// The client has sent all that it will. Unless it has `reset`, it is still owed its replies.
    pub fn client_ended(&mut self, id: ClientId, reset: bool) {
        let Some(client) = self.clients.get_mut(id) else {
            return;
        };
        client.state.has_ended = true;
        match client.state.blocked_on {
            _ if reset => self.client_unreachable(id),
            Some(link) => self.links.half_close(link, &mut self.common),
            None => self.touch(id),
        }
    }

    /// Its whole requests are still carried out, but nothing waits or is kept for it.
    pub fn client_unreachable(&mut self, id: ClientId) {
        let Some(client) = self.clients.get_mut(id) else {
            return;
        };
        client.state.is_unreachable = true;
        if let Some(link) = client.state.blocked_on {
            client.state.stop(Closed::ClientReset);
            self.close_link(link, Cause::LinkLost);
        }
        self.touch(id);
    }

    pub fn client_output(&self, id: ClientId) -> &[u8] {
        self.clients
            .get(id)
            .map_or(&[], |client| client.state.replies.output())
    }

    /// Less than all of its output means that the client is not keeping up.
    pub fn client_wrote(&mut self, id: ClientId, length: usize) {
        if let Some(client) = self.clients.get_mut(id) {
            client.state.wrote(length, &mut self.common);
            self.touch(id);
        }
    }

    pub fn status(&self, id: ClientId) -> Status {
        let gone = Status::Over(Closed::Shutdown);
        self.clients
            .get(id)
            .map_or(gone, |client| client.state.status)
    }

    /// Bytes of the client's requests that have been taken since the last call.
    pub fn take_request_bytes(&mut self, id: ClientId) -> u64 {
        self.clients
            .get_mut(id)
            .map_or(0, |client| std::mem::take(&mut client.state.taken_bytes))
    }

    /// Whether the client holds something on its backend that a move would lose.
    pub fn has_own_link(&self, id: ClientId) -> bool {
        self.clients
            .get(id)
            .is_some_and(|client| client.state.own_links().next().is_some())
    }

    /// From now on, each client is closed when it is next between requests.
    pub fn drain(&mut self) {
        self.common.is_draining = true;
    }

    /// Brings a client's replies, budget and status up to date after anything has happened to it.
    fn touch(&mut self, id: ClientId) {
        if let Some(client) = self.clients.get_mut(id) {
            client.update(id, &mut self.common, &mut self.ready);
        }
    }
}
