//! One backend connection: the requests on it, and who waits for each.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::budget::LinkPermit;
use super::client::millis;
use super::links::GroupId;
use super::outgoing::Outgoing;
use super::sharing::GatheringId;
use super::unconfirmed::Unconfirmed;
use super::versions::Version;
use super::{ClientId, Common, LinkId};
use crate::placement::KeyHash;
use crate::protocol::{Conversation, Found, Identity, Layout, Request};

/// How long a link that was opened without a password is trusted for newer clients before it is checked
/// again.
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
    Gathering(GatheringId),
    /// A request that the link itself must pass.
    Opening,
    /// The reply is read and dropped, which keeps the later ones in step.
    Nobody,
}

#[derive(Clone, Copy)]
pub struct Waiter {
    pub recipient: Recipient,
    pub request_bytes: u32,
    pub since_ns: u64,
    /// If it is a read, what its reply holds.
    pub found: Option<Found>,
    /// The identical reads that are to be sent when this one is over.
    pub followed_by: Option<GatheringId>,
}

impl Waiter {
    pub fn new(recipient: Recipient, now: Duration) -> Self {
        Self {
            recipient,
            request_bytes: 0,
            since_ns: now.as_nanos() as u64,
            found: None,
            followed_by: None,
        }
    }

    pub fn since_ms(&self) -> u64 {
        self.since_ns / 1_000_000
    }

    pub fn waited_ns(&self, now: Duration) -> u64 {
        (now.as_nanos() as u64).saturating_sub(self.since_ns)
    }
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
    /// Waiters are numbered in order. This is the first one's number, and the first that has not been
    /// given to the socket.
    pub answered: u64,
    pub unsent_from: u64,
    /// The writes to end, and the failover tokens to drop, when the waiter with that number has been
    /// answered.
    writes: VecDeque<(u64, Version)>,
    tokens: VecDeque<(u64, Arc<()>)>,
    pub unconfirmed: Unconfirmed,

    pub output: Outgoing,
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
    has_recheck: bool,
    checked_ms: u64,
    pub last_active_ms: u64,
    pub charged_bytes: usize,
    pub permit: LinkPermit,
}

impl Link {
    pub fn new(
        (group, identity): (GroupId, &Identity),
        backend: usize,
        permit: LinkPermit,
        common: &Common,
    ) -> Self {
        let conversation = Conversation::new(common.protocol);
        Self {
            has_recheck: conversation.has_recheck(identity),
            group,
            backend: Some(backend),
            name: Arc::clone(&common.fleet.servers[backend].name),
            role: Role::Shared,
            conversation,
            waiters: VecDeque::new(),
            expired: 0,
            answered: 0,
            unsent_from: 0,
            writes: VecDeque::new(),
            tokens: VecDeque::new(),
            unconfirmed: Unconfirmed::default(),
            output: Outgoing::default(),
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

    pub fn begin_opening(&mut self, identity: &Identity, common: &mut Common) {
        let requests = self
            .conversation
            .write_opening(identity, self.output.back(&mut common.buffers));
        self.hold_for(requests, common);
    }

    /// Waits for the reply to a command that was sent before the link came to this core.
    pub fn await_sent(&mut self, recipient: Recipient, common: &mut Common) {
        self.conversation.write(
            Request::Redis {
                bytes: b"",
                commands: 1,
            },
            self.output.back(&mut common.buffers),
        );
        self.waiters.push_back(Waiter::new(recipient, common.now));
    }

    /// Whether all that it has in flight is a blocking command, whole, whose reply has not begun.
    pub fn is_at_rest(&self) -> bool {
        self.waiters.len() == usize::from(matches!(self.role, Role::Blocking(..)))
            && self.output.len() + self.unread.len() + self.reply.len() == 0
    }

    /// Keeps later requests back until the last `requests` have been answered.
    fn hold_for(&mut self, requests: usize, common: &Common) {
        self.checked_ms = millis(common.now);
        let waiter = Waiter::new(Recipient::Opening, common.now);
        self.waiters.extend(std::iter::repeat_n(waiter, requests));
        self.held = Some((requests, self.output.len()));
    }

    /// A server that is given a password leaves its open connections logged in. Without this, clients
    /// that connect later would be let in through them.
    #[inline]
    pub fn needs_recheck(&self, connected_ms: u64, common: &Common) -> bool {
        connected_ms >= self.checked_ms
            && millis(common.now) >= self.checked_ms + RECHECK_MS
            && self.held.is_none()
            && self.has_recheck
    }

    pub fn recheck(&mut self, common: &mut Common) {
        self.conversation
            .write_recheck(self.output.back(&mut common.buffers));
        self.hold_for(1, common);
    }

    pub fn next_number(&self) -> u64 {
        self.answered + self.waiters.len() as u64
    }

    /// The waiter with this number, if its reply is still due, and whether it has been sent.
    pub fn waiter(&mut self, number: u64) -> Option<(&mut Waiter, bool)> {
        let index = number.checked_sub(self.answered)? as usize;
        let waiter = self
            .waiters
            .get_mut(index)
            .filter(|_| index >= self.expired)?;
        Some((waiter, number < self.unsent_from))
    }

    /// Ends the copies of what the next request may change, until that has been answered.
    #[inline(always)]
    pub fn begin_writes(&mut self, common: &Common) {
        for &(backend, version) in &common.written {
            if backend.is_none_or(|backend| Some(backend) == self.backend) {
                common.budget.usage.versions.begin_write(version);
                self.writes.push_back((self.next_number(), version));
            }
        }
    }

    /// Keeps the fleet's token until the latest request has been answered.
    pub fn hold_token(&mut self, token: &Arc<()>) {
        let latest = self.next_number() - 1;
        match self.tokens.back_mut() {
            Some((number, held)) if Arc::ptr_eq(held, token) => *number = latest,
            _ => self.tokens.push_back((latest, Arc::clone(token))),
        }
    }

    #[inline(always)]
    pub fn pop_waiter(&mut self, common: &Common) -> Option<Waiter> {
        let waiter = self.waiters.pop_front()?;
        self.expired = self.expired.saturating_sub(1);
        self.answered += 1;
        self.end_writes(self.answered, common);
        self.tokens
            .pop_front_if(|(number, _)| *number < self.answered);
        Some(waiter)
    }

    /// Ends the writes of the waiters numbered below `end`.
    #[inline(always)]
    pub fn end_writes(&mut self, end: u64, common: &Common) {
        while let Some((_, version)) = self.writes.pop_front_if(|(number, _)| *number < end) {
            common.budget.usage.versions.end_write(version);
        }
    }

    /// `request_bytes` may count an end that the caller will add to the output.
    #[inline(always)]
    pub fn enqueue(
        &mut self,
        id: LinkId,
        (request, request_bytes): (Request<'_>, usize),
        to: Recipient,
        found: Option<Found>,
        common: &mut Common,
    ) {
        if self.waiters.is_empty() {
            self.last_active_ms = millis(common.now);
        }
        self.conversation
            .write(request, self.output.back(&mut common.buffers));
        self.waiters.push_back(Waiter {
            request_bytes: request_bytes as u32,
            found,
            ..Waiter::new(to, common.now)
        });
        self.new_requests += 1;
        self.list_to_write(id, common);
    }

    #[inline(always)]
    pub fn list_to_write(&mut self, id: LinkId, common: &mut Common) {
        if !std::mem::replace(&mut self.is_listed_to_write, true) {
            common.effects.links_to_write.push(id);
        }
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

    /// How many bytes may be sent now.
    pub fn sendable_bytes(&self) -> usize {
        self.held.map_or(self.output.len(), |(_, bytes)| bytes)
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
