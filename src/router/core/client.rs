//! One client: how many of its requests may be in flight, when it is read, and when it is over.

use std::time::Duration;

use super::budget::ALLOWANCE_BYTES;
use super::links::GroupId;
use super::questions::Question;
use super::replies::Replies;
use super::{ClientId, Common, LinkId};
use crate::net::Closed;
use crate::protocol::{ByteQueue, Cause, Protocol, Session};

/// About how many bytes of one client's requests, and of its replies, may be in flight. A link cannot
/// be paused for one client, so what has been asked for has to be taken in.
const FLIGHT_BYTES: usize = 1 << 20;
const LEAST_WINDOW: u32 = 2;
/// How much of a pipeline's replies may be held back for the rest, and for how long.
const HELD_BYTES: usize = 32 << 10;
const HELD_MS: u64 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Reading,
    /// Enough of its requests are queued.
    Paused,
    NeedsPlace {
        /// Whether the backend that it was last placed on cannot be reached.
        after_failure: bool,
    },
    /// It has had every reply, and its next request is not for this core.
    Detachable,
    /// Nothing of its is in flight, unless it is a blocking command.
    Frozen,
    Over(Closed),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    ByRequest,
    On(u32),
    /// Its requests fail, until it has none queued and is placed again.
    Refused {
        cause: Cause,
        home: u32,
    },
}

/// Requests that came together are answered in one write, as one server would answer them. Their
/// replies come from several backends, and a write for each would cost more than all the rest.
#[derive(Clone, Copy, PartialEq)]
pub enum Batch {
    None,
    /// All that the client awaits came together.
    Whole,
    /// The low bits of its deadline, which tell it from an earlier batch of the same client.
    Held(u16),
}

pub struct Client {
    pub session: Session,
    pub input: ByteQueue,
    /// Apart, so that the session can change it while it reads the input.
    pub state: State,
}

pub struct State {
    pub replies: Replies,
    pub group: GroupId,
    /// It holds for the fleet of `epoch`.
    pub placement: Option<Placement>,
    pub epoch: u32,
    pub question: Option<Box<Question>>,
    pub watching: Option<LinkId>,
    pub blocked_on: Option<LinkId>,

    pub in_flight: u32,
    pub in_flight_bytes: usize,
    /// How many slots it may have. It shrinks when replies are large.
    window: u32,
    /// Whether its next request has to wait until nothing is in flight.
    pub must_settle: bool,
    /// Whether its input has no whole request.
    pub needs_input: bool,
    pub write_blocked: bool,
    pub batch: Batch,
    pub busy_in: Option<u16>,

    /// Whether it has sent all that it will.
    pub has_ended: bool,
    /// Whether it has reset, so that its replies are thrown away.
    pub is_unreachable: bool,
    /// Set when no more of its requests will be taken, with how it will then end.
    pub stopped: Option<Closed>,
    pub has_dropped_input: bool,
    pub detaching: bool,
    pub is_frozen: bool,
    /// Whether its blocking command has been sent.
    pub is_waiting_at_backend: bool,
    pub taken_bytes: u64,
    pub status: Status,
    pub is_ready: bool,
    pub is_listed_to_write: bool,
    pub has_keepalive: bool,
    pub charged_bytes: usize,
    pub connected_ms: u64,
    pub last_active_ms: u64,
}

/// The first window and the largest. memcached has a slot for each key, and values of 1 MiB at most
/// unless it is told otherwise.
fn windows(protocol: Protocol) -> (u32, u32) {
    match protocol {
        Protocol::Redis => (16, 256),
        Protocol::Memcached => (64, 512),
    }
}

pub fn millis(time: Duration) -> u64 {
    time.as_millis() as u64
}

impl Client {
    pub fn new(session: Session, input: ByteQueue, group: GroupId, common: &Common) -> Self {
        let state = State {
            replies: Replies::default(),
            group,
            placement: None,
            epoch: common.epoch,
            question: None,
            watching: None,
            blocked_on: None,
            in_flight: 0,
            in_flight_bytes: 0,
            window: windows(common.protocol).0,
            must_settle: false,
            needs_input: input.is_empty(),
            write_blocked: false,
            batch: Batch::None,
            busy_in: None,
            has_ended: false,
            is_unreachable: false,
            stopped: None,
            detaching: false,
            has_dropped_input: false,
            is_frozen: false,
            is_waiting_at_backend: false,
            taken_bytes: 0,
            status: Status::Reading,
            is_ready: false,
            is_listed_to_write: false,
            has_keepalive: false,
            charged_bytes: 0,
            connected_ms: millis(common.now),
            last_active_ms: 0,
        };
        Self {
            session,
            input,
            state,
        }
    }

    pub fn receive(&mut self, bytes: &[u8], common: &mut Common) {
        if !bytes.is_empty() {
            (common.buffers.lend_to(self.input.back(), bytes.len())).extend_from_slice(bytes);
            self.state.needs_input = false;
        }
    }

    /// Whether it could be closed after the replies that it is owed without cutting a request short.
    pub fn is_between_requests(&self) -> bool {
        self.input.is_empty() && !self.session.is_in_request()
    }

    pub fn update(&mut self, id: ClientId, common: &mut Common, ready: &mut Vec<ClientId>) {
        let state = &mut self.state;
        state
            .replies
            .advance(&mut self.session, &mut common.buffers);
        if state.stopped.is_some() {
            state.has_dropped_input |= !self.input.is_empty();
            common.buffers.take_from(&mut self.input, usize::MAX / 2);
        }
        if state.is_unreachable {
            state.wrote(state.replies.output().len(), common);
        }
        let held = self.input.len() + self.session.held_bytes() + state.replies.held_bytes();
        common.budget.charge(&mut state.charged_bytes, held);

        let has_output = !state.replies.output().is_empty() && !state.write_blocked;
        if has_output
            && !state.holds_output(id, common)
            && !std::mem::replace(&mut state.is_listed_to_write, true)
        {
            common.effects.clients_to_write.push(id);
        }
        if state.may_send()
            && state.is_placed(common)
            && !std::mem::replace(&mut state.is_ready, true)
        {
            ready.push(id);
        }
        let status = state.next_status(self.input.len(), common);
        if std::mem::replace(&mut state.status, status) != status {
            common.effects.clients_to_wake.push(id);
        }
    }
}

impl State {
    pub fn stop(&mut self, how: Closed) {
        self.stopped.get_or_insert(how);
    }

    pub fn own_links(&self) -> impl Iterator<Item = LinkId> + use<> {
        [self.watching, self.blocked_on].into_iter().flatten()
    }

    pub fn is_placed(&self, common: &Common) -> bool {
        self.placement.is_some() && self.epoch == common.epoch
    }

    #[inline]
    pub fn may_send(&self) -> bool {
        !self.needs_input
            && self.stopped.is_none()
            && !self.detaching
            && !self.is_frozen
            && (!self.must_settle || self.in_flight == 0)
            && self.replies.slots() < self.window as usize
            && self.in_flight_bytes < FLIGHT_BYTES
            && self.replies.held_bytes() < ALLOWANCE_BYTES
    }

    /// Takes one request out of flight.
    #[inline]
    pub fn landed(&mut self, request_bytes: usize, reply_bytes: usize, common: &Common) {
        self.in_flight -= 1;
        self.in_flight_bytes -= request_bytes;
        // The wait was the backend's doing, and must not count towards the client's own timeouts.
        if !self.is_unreachable {
            self.last_active_ms = millis(common.now);
        }
        let most = windows(common.protocol).1;
        self.window = match self.window as usize * reply_bytes > FLIGHT_BYTES {
            true => ((FLIGHT_BYTES / reply_bytes) as u32).max(LEAST_WINDOW),
            false => (self.window + 1).min(most),
        };
    }

    fn holds_output(&mut self, id: ClientId, common: &mut Common) -> bool {
        if self.replies.slots() == 0 || self.replies.held_bytes() >= HELD_BYTES {
            self.batch = Batch::None;
        }
        match self.batch {
            Batch::None => false,
            Batch::Whole => {
                let until_ms = millis(common.now) + HELD_MS;
                self.batch = Batch::Held(until_ms as u16);
                common.holding.push_back((until_ms, id));
                true
            }
            Batch::Held(_) => true,
        }
    }

    pub fn wrote(&mut self, length: usize, common: &mut Common) {
        self.replies.take_output(length, &mut common.buffers);
        self.write_blocked = !self.replies.output().is_empty();
        self.is_listed_to_write = false;
        if length > 0 && !self.is_unreachable {
            self.last_active_ms = millis(common.now);
        }
    }

    pub fn is_answered(&self) -> bool {
        self.in_flight == 0 && self.replies.slots() == 0 && self.replies.output().is_empty()
    }

    fn next_status(&self, input_bytes: usize, common: &Common) -> Status {
        let is_served = self.is_answered();
        let has_no_more = self.stopped.is_some() || (self.has_ended && self.needs_input);
        match self.stopped {
            _ if matches!(self.status, Status::Over(_)) => self.status,
            _ if has_no_more && is_served && self.is_unreachable => {
                Status::Over(Closed::ClientReset)
            }
            how if has_no_more && is_served => Status::Over(how.unwrap_or(Closed::Finished)),
            _ if self.is_frozen => match self.in_flight
                == u32::from(self.is_waiting_at_backend && self.blocked_on.is_some())
            {
                true => Status::Frozen,
                false => Status::Paused,
            },
            // What it sends now is thrown away, so that it can finish writing and come to read.
            Some(_) => Status::Reading,
            None if self.detaching && is_served => Status::Detachable,
            None if !self.detaching && !self.needs_input && !self.is_placed(common) => {
                Status::NeedsPlace {
                    after_failure: self.placement.is_none() && self.question.is_some(),
                }
            }
            None if self.needs_input || input_bytes < ALLOWANCE_BYTES => Status::Reading,
            // A client may write a whole pipeline before it reads, and one that is blocked may hang up.
            None if (self.write_blocked || self.blocked_on.is_some())
                && input_bytes < common.budget.room(input_bytes).0 =>
            {
                Status::Reading
            }
            None => Status::Paused,
        }
    }
}
