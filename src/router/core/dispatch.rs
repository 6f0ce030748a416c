//! Taking a client's requests off its input, and putting them on links.

use std::ops::Range;
use std::rc::Rc;

use slotmap::Key;

use super::buffers::MOVED_REQUEST_BYTES;
use super::client::{Batch, Client, Placement, State, millis};
use super::link::{Recipient, Role};
use super::links::{GroupId, Links};
use super::moving::addresses;
use super::sharing::Sharing;
use super::versions::Version;
use super::{ClientId, Common, Core, LinkId};
use crate::net::Closed;
use crate::protocol::{
    Alone, Answer, CacheKey, Cause, Dispatcher, Failure, Found, Identity, Join, KeyRead, Layout,
    Request, Scope, Step,
};

/// How many requests of one client are taken before the others get a turn.
const TURN_STEPS: usize = 1024;
/// Far above any server's, so that a command that names a client cannot reach a stranger.
const FIRST_CLIENT_ID: u64 = 1 << 52;

impl Core {
    pub(super) fn dispatch(&mut self, id: ClientId) {
        let Some(Client {
            session,
            input,
            state,
        }) = self.clients.get_mut(id)
        else {
            return;
        };
        state.is_ready = false;
        self.busy.note(&mut state.busy_in);
        let was_answered = state.replies.slots() == 0;
        if !state.is_unreachable {
            state.last_active_ms = millis(self.common.now);
        }
        let mut to = Dispatch {
            id,
            room: self
                .common
                .budget
                .request_room(input.len() + session.held_bytes()),
            state,
            links: &mut self.links,
            sharing: &mut self.sharing,
            common: &mut self.common,
            failure: None,
            reads: 0,
            input: addresses(input),
            moved: None,
        };
        let mut taken = 0;
        for _ in 0..TURN_STEPS {
            if !to.state.may_send() || !to.state.is_placed(to.common) {
                break;
            }
            to.state.must_settle = false;
            to.common.written.clear();
            to.failure = match to.state.placement {
                Some(Placement::Refused { cause, .. }) => Some(cause.into()),
                _ => None,
            };
            let slots = to.state.replies.slots();
            let step = session.step(&input[taken..], &mut self.workspace, &mut to);
            to.state
                .replies
                .mark_reads(slots, std::mem::take(&mut to.reads));
            match step {
                Step::Took(length) => taken += length,
                Step::NeedInput => to.state.needs_input = true,
                Step::Wait => to.state.must_settle = true,
                Step::Close => to.state.stop(Closed::Finished),
                Step::Relay => to.state.detaching = true,
            }
            if let Some((link, end)) = to.moved.take() {
                to.finish_move(link, end, input, &mut taken);
            }
            to.state.needs_input |= taken == input.len();
            to.state.question.take_if(|_| step != Step::Wait);
        }
        if to.state.needs_input {
            (to.state.placement)
                .take_if(|placement| matches!(placement, Placement::Refused { .. }));
        }
        state.batch = match was_answered && state.needs_input {
            true => Batch::Whole,
            false => Batch::None,
        };
        state.taken_bytes += taken as u64;
        self.common.buffers.take_from(input, taken);
        if self.common.is_draining {
            self.stop_between_requests(id);
        }
        self.touch(id);
    }
}

pub(super) struct Dispatch<'a> {
    pub id: ClientId,
    pub state: &'a mut State,
    pub links: &'a mut Links,
    pub sharing: &'a mut Sharing,
    pub common: &'a mut Common,
    room: (usize, Cause),
    /// What every send in this step meets.
    pub failure: Option<Failure>,
    /// The bits of the routing keys that this step reads.
    pub reads: u64,
    /// The addresses of the client's input.
    pub input: Range<usize>,
    /// The part of it that this step has left out of a link's output.
    pub moved: Option<(LinkId, Range<usize>)>,
}

impl Dispatch<'_> {
    #[inline(always)]
    pub fn check(&self, backend: usize) -> Result<(), Failure> {
        let refusal = || self.common.fleet.refusal(backend);
        self.failure.clone().or_else(refusal).map_or(Ok(()), Err)
    }

    /// The link, once the client's earlier reads for that backend are on it.
    #[inline(always)]
    pub fn shared_link(&mut self, group: GroupId, backend: usize) -> Result<LinkId, Failure> {
        self.check(backend)?;
        self.send_own_gatherings(|_, read| read.backend == backend);
        self.links.shared(group, backend, self.common)
    }

    /// Returns the waiter's number.
    #[inline(always)]
    pub fn enqueue(
        &mut self,
        id: LinkId,
        request: Request<'_>,
        recipient: Recipient,
        found: Option<Found>,
    ) -> Option<u64> {
        let request_bytes = request.bytes().map(<[u8]>::len).iter().sum();
        let request = match request_bytes {
            ..MOVED_REQUEST_BYTES => request,
            _ => self.begin_move(id, request),
        };
        let link = self.links.get(id)?;
        if link.needs_recheck(self.state.connected_ms, self.common) {
            link.recheck(self.common);
        }
        link.begin_writes(self.common);
        let number = link.next_number();
        link.enqueue(id, (request, request_bytes), recipient, found, self.common);
        if let Some(token) = self
            .common
            .fleet
            .token
            .as_ref()
            .filter(|_| !matches!(link.role, Role::Blocking(..)))
        {
            link.hold_token(token);
        }
        if recipient != Recipient::Nobody {
            self.state.in_flight += 1;
            self.state.in_flight_bytes += request_bytes;
        }
        Some(number)
    }

    /// Sends a request whose reply has a slot, and returns the waiter's number.
    pub fn send_on(
        &mut self,
        link: LinkId,
        request: Request<'_>,
        found: Option<Found>,
        join: Join,
    ) -> Option<u64> {
        let slot = (self.state.replies).push(None, join, &mut self.common.buffers);
        self.enqueue(link, request, Recipient::Slot(self.id, slot), found)
    }

    /// Gives a request that cannot be sent its slot.
    #[cold]
    pub fn fail(&mut self, failure: Failure, join: Join) {
        self.count(failure.cause);
        (self.state.replies).push(Some(Err(failure)), join, &mut self.common.buffers);
    }

    pub fn send_plain(
        &mut self,
        backend: usize,
        request: Request<'_>,
        found: Option<Found>,
        join: Join,
    ) {
        match self.shared_link(self.state.group, backend) {
            Ok(link) => _ = self.send_on(link, request, found, join),
            Err(failure) => self.fail(failure, join),
        }
    }

    fn set_role(&mut self, id: LinkId, role: Role) {
        if let Some(link) = self.links.get(id) {
            link.role = role;
        }
    }
}

impl Dispatcher for Dispatch<'_> {
    fn layout(&self) -> &Rc<Layout> {
        &self.common.fleet.layout
    }

    fn splits_transactions(&self) -> bool {
        self.common.fleet.settings.split_transactions
    }

    #[inline]
    fn connection_backend(&self) -> Option<usize> {
        match self.state.placement? {
            Placement::ByRequest => None,
            Placement::On(home) | Placement::Refused { home, .. } => Some(home as usize),
        }
    }

    fn request_room(&self) -> (usize, Cause) {
        self.room
    }

    fn is_quiet(&self) -> bool {
        self.state.in_flight == 0
    }

    fn client_id(&self) -> u64 {
        let key = self.id.data().as_ffi();
        let (index, version) = (key % (1 << 24), (key >> 33) % (1 << 18));
        FIRST_CLIENT_ID | u64::from(self.common.fleet.settings.worker) << 42 | version << 24 | index
    }

    fn identity(&self) -> &Identity {
        self.links.identity(self.state.group)
    }

    fn switch_to(&mut self, identity: Identity) {
        let group = self.links.join(&identity);
        // The old links may still have requests that the next one must not overtake.
        self.state.must_settle |= group != self.state.group;
        self.links
            .leave(std::mem::replace(&mut self.state.group, group));
    }

    fn is_accepted(&self, identity: &Identity) -> bool {
        let group = match std::ptr::eq(identity, self.identity()) {
            true => Some(self.state.group),
            false => self.links.find(identity),
        };
        self.failure.is_none()
            && group.is_some_and(|group| self.links.has_open(group, self.connection_backend()))
    }

    fn reply(&mut self, bytes: &[u8]) {
        self.state
            .replies
            .push_ready(bytes, &mut self.common.buffers);
    }

    fn count(&mut self, cause: Cause) {
        self.common.effects.failures[cause] += 1;
    }

    fn send(&mut self, backend: usize, request: Request<'_>, join: Join) {
        self.send_plain(backend, request, None, join);
    }

    fn send_unconfirmed(&mut self, backend: usize, key: &[u8], request: Request<'_>, join: Join) {
        self.send_keeping_key(backend, key, request, join);
    }

    fn send_alone(&mut self, backend: usize, request: Request<'_>, why: Alone) {
        if matches!(why, Alone::Blocking(_)) && self.state.is_unreachable {
            return self.state.stop(Closed::ClientReset);
        }
        let own = match why {
            Alone::Watch(_) | Alone::Exec => self.state.watching.take(),
            Alone::Large | Alone::Blocking(_) => None,
        };
        let link = own.map_or_else(
            || {
                (self.check(backend))
                    .and_then(|()| self.links.borrow(self.state.group, backend, self.common))
            },
            Ok,
        );
        self.state.must_settle = true;
        let link = match link {
            Ok(link) => link,
            Err(failure) => return self.fail(failure, Join::Pass),
        };
        let by_request = self.connection_backend().is_none();
        let role = match why {
            Alone::Large | Alone::Exec => Role::Borrowed,
            Alone::Watch(key) => {
                self.state.watching = Some(link);
                Role::Watching(self.id, by_request.then_some(key))
            }
            Alone::Blocking(key) => {
                (self.state.blocked_on, self.state.is_waiting_at_backend) = (Some(link), false);
                if self.state.has_ended {
                    self.links.half_close(link, self.common);
                }
                Role::Blocking(self.id, by_request.then_some(key))
            }
        };
        self.set_role(link, role);
        self.send_on(link, request, None, Join::Pass);
    }

    fn join_last(&mut self, parts: usize, join: Join) {
        self.state
            .replies
            .join_last(parts, join, &mut self.common.buffers);
    }

    fn send_unawaited(&mut self, backend: usize, request: Request<'_>) {
        if let Ok(link) = self.shared_link(self.state.group, backend) {
            self.enqueue(link, request, Recipient::Nobody, None);
        }
    }

    fn fail_sends(&mut self, failure: Failure) {
        self.failure = Some(failure);
    }

    #[inline]
    fn will_read(&mut self, backend: usize, key: CacheKey<'_>) -> KeyRead {
        self.note_read(backend, key)
    }

    #[inline]
    fn will_write(&mut self, backend: usize, key: CacheKey<'_>, scope: Scope) {
        self.note_write(backend, key, scope);
    }

    fn will_flush(&mut self) {
        self.note_version(None, Version::ALL);
    }

    #[inline]
    fn send_read(
        &mut self,
        backend: usize,
        shared: Option<KeyRead>,
        found: Found,
        request: Request<'_>,
        join: Join,
    ) {
        match shared {
            Some(key) => self.share_read(backend, key, found, request, join),
            None => self.send_plain(backend, request, Some(found), join),
        }
    }

    fn count_refused(&mut self, command: &'static str) {
        self.common.meter.refused(command);
    }

    fn failure(&self) -> Option<Failure> {
        self.failure.clone()
    }

    fn ask(
        &mut self,
        wanted: Option<usize>,
        identity: &Identity,
        request: Request<'_>,
    ) -> Option<Answer> {
        self.ask_question(wanted, identity, request)
    }

    fn is_watching(&self) -> bool {
        self.state.watching.is_some()
    }

    fn unwatch(&mut self, request: Request<'_>) {
        if let Some(link) = self.state.watching.take() {
            self.set_role(link, Role::Borrowed);
            self.enqueue(link, request, Recipient::Nobody, None);
        }
    }
}
