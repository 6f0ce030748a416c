//! Clients that come and go with their state: to another pool, to the relay, or to another process.

use std::sync::Arc;
use std::time::Duration;

use super::budget::LinkPermit;
use super::client::Client;
use super::link::{Recipient, Role};
use super::{ClientId, Core, LinkId};
use crate::net::Closed;
use crate::placement::KeyHash;
use crate::protocol::{ByteQueue, Cause, Identity, Join, Protocol, Session};

/// A client that is in no core.
pub struct Detached {
    pub session: Session,
    pub identity: Identity,
    pub input: ByteQueue,
    /// Replies that it has yet to be sent.
    pub output: Vec<u8>,
    /// Whether it is to be closed after those.
    pub is_closing: bool,
    /// Whether it was sent the reply to every request that was taken from its input.
    pub is_answered: bool,
    /// Whether it went on sending after its requests were no longer taken.
    pub is_still_sending: bool,
}

/// A link that one client has to itself.
pub struct OwnLink {
    pub backend: Arc<str>,
    /// Whether it waits for a blocking command's reply. Otherwise it holds a `WATCH`.
    pub blocks: bool,
    pub key: Option<KeyHash>,
}

impl Detached {
    pub fn new(protocol: Protocol) -> Self {
        Self {
            session: Session::new(protocol),
            identity: Identity::default(),
            input: ByteQueue::default(),
            output: Vec::new(),
            is_closing: false,
            is_answered: true,
            is_still_sending: false,
        }
    }
}

impl Core {
    /// It sends nothing until it is [placed](Self::place).
    pub fn add_client(&mut self, from: Detached, now: Duration) -> ClientId {
        self.common.now = now;
        let group = self.links.join(&from.identity);
        let mut client = Client::new(from.session, from.input, group, &self.common);
        if !from.output.is_empty() {
            client
                .state
                .replies
                .push_ready(&from.output, &mut self.common.buffers);
        }
        client.state.stopped = from.is_closing.then_some(Closed::Finished);
        self.clients.insert(client)
    }

    /// Gives a new client a link that it had before, which is connected already. Without a `backend`, or
    /// room for the link, it is as if the link had broken.
    pub fn adopt_link(
        &mut self,
        id: ClientId,
        own: &OwnLink,
        backend: Option<usize>,
    ) -> Option<LinkId> {
        let (state, common) = (&mut self.clients.get_mut(id)?.state, &mut self.common);
        let role = if own.blocks {
            Role::Blocking(id, own.key)
        } else {
            Role::Watching(id, own.key)
        };
        let link = backend.and_then(|backend| self.links.adopt(state.group, backend, role, common));
        let is_home = own
            .key
            .is_none_or(|key| backend == Some(common.fleet.layout.home(key)));
        if own.blocks {
            let failure = link.is_none().then(|| Err(Cause::KeyMoved.into()));
            let slot = state.replies.push(failure, Join::Pass, &mut common.buffers);
            let (link_id, link) = (link?, self.links.get(link?)?);
            link.await_sent(Recipient::Slot(id, slot), common);
            (state.blocked_on, state.in_flight, state.must_settle) = (Some(link_id), 1, true);
            state.is_waiting_at_backend = true;
        } else {
            state.watching = link;
        }
        if !is_home {
            self.close_link(link?, Cause::KeyMoved);
        }
        link
    }

    /// Takes no more of the client's requests, so that it becomes [`Detachable`](super::Status::Detachable).
    /// Its own links are closed, since a WATCH or a blocked command cannot follow it to another pool.
    pub fn release(&mut self, id: ClientId) {
        let Some(client) = self.clients.get_mut(id) else {
            return;
        };
        client.state.detaching = true;
        for link in client.state.own_links() {
            self.close_link(link, Cause::KeyMoved);
        }
        self.touch(id);
    }

    /// Stops reading the client and taking its requests, so that it becomes [`Frozen`](super::Status::Frozen).
    pub fn freeze(&mut self, id: ClientId) {
        if let Some(client) = self.clients.get_mut(id) {
            client.state.is_frozen = true;
            self.touch(id);
        }
    }

    /// Takes out the client's own links that have nothing half sent or half read.
    pub fn take_own_links(&mut self, id: ClientId) -> Vec<(LinkId, OwnLink, LinkPermit)> {
        let Some(client) = self.clients.get_mut(id) else {
            return Vec::new();
        };
        let state = &mut client.state;
        let take = |link_id| {
            let link = self.links.get(link_id).filter(|link| link.is_at_rest())?;
            let (blocks, key) = match link.role {
                Role::Blocking(_, key) => (true, key),
                Role::Watching(_, key) => (false, key),
                _ => return None,
            };
            let link = self.links.remove(link_id, &mut self.common)?;
            // Its slot is made again where the link is adopted.
            if let Some(Recipient::Slot(_, slot)) =
                link.waiters.front().map(|waiter| waiter.recipient)
            {
                state.replies.fill(slot, Ok(Vec::new()));
            }
            Some((
                link_id,
                OwnLink {
                    backend: link.name,
                    blocks,
                    key,
                },
                link.permit,
            ))
        };
        let links = [state.watching, state.blocked_on];
        links.into_iter().flatten().filter_map(take).collect()
    }

    /// Forgets the client. Its requests in flight go on, and in its output they have timed out.
    pub fn remove_client(&mut self, id: ClientId) -> Option<Detached> {
        let Client {
            mut session,
            input,
            mut state,
        } = self.clients.remove(id)?;
        self.common.budget.charge(&mut state.charged_bytes, 0);
        for link in state.own_links() {
            self.close_link(link, Cause::LinkLost);
        }
        let is_answered = state.is_answered() && !state.is_unreachable;
        state.replies.fail_rest(&Cause::Timeout.into());
        state
            .replies
            .advance(&mut session, &mut self.common.buffers);
        Some(Detached {
            identity: self.links.leave(state.group),
            output: state.replies.into_output(),
            is_closing: state.stopped.is_some(),
            is_answered,
            is_still_sending: state.has_dropped_input && !state.has_ended,
            session,
            input,
        })
    }
}
