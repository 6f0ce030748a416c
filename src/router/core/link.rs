//! One backend connection: the requests on it, and who waits for each.

use std::collections::VecDeque;
use std::sync::Arc;

use super::budget::LinkPermit;
use super::client::millis;
use super::links::GroupId;
use super::{ClientId, Common, LinkId};
use crate::placement::KeyHash;
use crate::protocol::{ByteQueue, Conversation, Identity, Layout, Request};

/// How long a link that was opened without a password vouches for newer clients.
const RECHECK_MS: u64 = 1000;
/// What may pile up behind a request that has timed out. After that, requests fail at once.
const MAX_STALLED_REQUESTS: usize = 100_000;
const MAX_STALLED_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Shared,
    /// Waiting to be borrowed.
    Spare,
    /// It becomes a spare after its last reply.
    Borrowed,
    /// The key is for a client that is routed by request.
    Blocking(ClientId, Option<KeyHash>),
    Watching(ClientId, Option<KeyHash>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Recipient {
    Slot(ClientId, u32),
    Question(ClientId),
    /// A request that the link itself must pass.
    Opening,
    /// The reply is read and dropped, which keeps the later ones in step.
    Nobody,
}

#[derive(Clone, Copy)]
pub struct Waiter {
    pub recipient: Recipient,
    pub request_bytes: u32,
    pub since_ms: u64,
}

pub struct Link {
    pub group: GroupId,
    /// `None` once the server has left the pool. The link then closes after its last reply.
    pub backend: Option<usize>,
    pub name: Arc<str>,
    pub role: Role,
    pub conversation: Conversation,
    pub waiters: VecDeque<Waiter>,
    /// How many waiters at the front have timed out.
    pub expired: usize,

    pub output: ByteQueue,
    /// While opening requests are unanswered: how many, and how much of the output may be sent.
    pub held: Option<(usize, usize)>,
    /// Input that was too short to make sense of.
    pub unread: Vec<u8>,
    /// The first waiter's reply so far.
    pub reply: Vec<u8>,
    /// Whether that reply is being thrown away instead.
    pub reply_is_cut: bool,

    /// Whether it has passed its opening.
    pub is_open: bool,
    /// Whether a FIN is to follow its output.
    pub is_half_closed: bool,
    pub is_listed_to_write: bool,
    /// Requests that have not been reported yet.
    pub new_requests: u64,
    checked_ms: u64,
    pub last_active_ms: u64,
    pub charged_bytes: usize,
    pub permit: LinkPermit,
}

impl Link {
    pub fn new(group: GroupId, backend: usize, permit: LinkPermit, common: &Common) -> Self {
        Self {
            group,
            backend: Some(backend),
            name: Arc::clone(&common.fleet.servers[backend].name),
            role: Role::Shared,
            conversation: Conversation::new(common.protocol),
            waiters: VecDeque::new(),
            expired: 0,
            output: ByteQueue::default(),
            held: None,
            unread: Vec::new(),
            reply: Vec::new(),
            reply_is_cut: false,
            is_open: false,
            is_half_closed: false,
            is_listed_to_write: false,
            new_requests: 0,
            checked_ms: millis(common.now),
            last_active_ms: millis(common.now),
            charged_bytes: 0,
            permit,
        }
    }

    pub fn begin_opening(&mut self, identity: &Identity, common: &Common) {
        let requests = self
            .conversation
            .write_opening(identity, self.output.back());
        self.hold_for(requests, common);
    }

    /// Waits for the reply to a command that was sent before the link came to this core.
    pub fn await_sent(&mut self, recipient: Recipient, common: &Common) {
        self.conversation.write(
            Request::Redis {
                bytes: b"",
                commands: 1,
            },
            self.output.back(),
        );
        self.waiters.push_back(Waiter {
            recipient,
            request_bytes: 0,
            since_ms: millis(common.now),
        });
    }

    /// Whether all that it has in flight is a blocking command, whole, whose reply has not begun.
    pub fn is_at_rest(&self) -> bool {
        self.waiters.len() == usize::from(matches!(self.role, Role::Blocking(..)))
            && [&self.output[..], &self.unread, &self.reply]
                .iter()
                .all(|bytes| bytes.is_empty())
    }

    /// Keeps later requests back until the last `requests` have been answered.
    fn hold_for(&mut self, requests: usize, common: &Common) {
        self.checked_ms = millis(common.now);
        let waiter = Waiter {
            recipient: Recipient::Opening,
            request_bytes: 0,
            since_ms: self.checked_ms,
        };
        self.waiters.extend(std::iter::repeat_n(waiter, requests));
        self.held = Some((requests, self.output.len()));
    }

    /// A server that is given a password leaves its open connections logged in. Without this, clients
    /// that connect later would be let in through them.
    pub fn recheck_for(&mut self, connected_ms: u64, identity: &Identity, common: &Common) {
        if connected_ms >= self.checked_ms
            && millis(common.now) >= self.checked_ms + RECHECK_MS
            && self.held.is_none()
            && self
                .conversation
                .write_recheck(identity, self.output.back())
        {
            self.hold_for(1, common);
        }
    }

    /// Returns the size of the request.
    pub fn enqueue(
        &mut self,
        id: LinkId,
        request: Request<'_>,
        to: Recipient,
        common: &mut Common,
    ) -> usize {
        let request_bytes = request.bytes().map(<[u8]>::len).iter().sum();
        let now_ms = millis(common.now);
        if self.waiters.is_empty() {
            self.last_active_ms = now_ms;
        }
        self.conversation
            .write(request, common.buffers.back_of(&mut self.output));
        self.waiters.push_back(Waiter {
            recipient: to,
            request_bytes: request_bytes as u32,
            since_ms: now_ms,
        });
        self.new_requests += 1;
        self.list_to_write(id, common);
        request_bytes
    }

    pub fn list_to_write(&mut self, id: LinkId, common: &mut Common) {
        if !std::mem::replace(&mut self.is_listed_to_write, true) {
            common.effects.links_to_write.push(id);
        }
        self.charge(common);
    }

    pub fn cut_reply(&mut self, common: &mut Common) {
        (self.reply, self.reply_is_cut) = (Vec::new(), true);
        self.charge(common);
    }

    pub fn charge(&mut self, common: &mut Common) {
        let held = self.output.len() + self.reply.len();
        common.budget.charge(&mut self.charged_bytes, held);
    }

    pub fn is_overwhelmed(&self) -> bool {
        self.expired > 0
            && (self.waiters.len() > MAX_STALLED_REQUESTS || self.output.len() > MAX_STALLED_BYTES)
    }

    /// Whether it could be closed without anyone noticing.
    pub fn is_idle(&self) -> bool {
        self.waiters.is_empty() && !matches!(self.role, Role::Watching(..))
    }

    /// Whether a change of membership has left it with no use, or waiting where nothing will happen.
    pub fn is_outdated(&self, layout: &Layout) -> bool {
        match self.role {
            Role::Blocking(_, Some(key)) | Role::Watching(_, Some(key)) => {
                self.backend != Some(layout.home(key))
            }
            _ => self.backend.is_none() && self.is_idle(),
        }
    }
}
