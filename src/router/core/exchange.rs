//! What links send and receive: finding each reply, and what it says about the link.

use std::time::Duration;

use slotmap::Key;

use super::budget::ALLOWANCE_BYTES;
use super::buffers::{APPENDED_BYTES, LARGE_BYTES};
use super::client::millis;
use super::deliver::Arrival;
use super::link::{Recipient, Role};
use super::outgoing::Outgoing;
use super::{Action, ClientId, Core, Fault, LinkId};
use crate::net::Closed;
use crate::protocol::{Cause, Failure, Piece, Verdict};

/// How much of a backend's complaint goes into the log.
const QUOTED_BYTES: usize = 80;
/// Room after a large value for what ends its reply, such as `END`.
const TAIL_BYTES: usize = 64;

/// What a link can send now.
pub struct LinkOutput<'a> {
    output: &'a Outgoing,
    pub length: usize,
    /// Whether a FIN follows it.
    pub ends: bool,
    /// Requests since the last call.
    pub new_requests: u64,
}

impl LinkOutput<'_> {
    /// None is empty.
    pub fn parts(&self) -> impl Iterator<Item = &[u8]> {
        let mut left = self.length;
        self.output.parts().map_while(move |part| {
            let part = &part[..part.len().min(left)];
            left -= part.len();
            Some(part).filter(|part| !part.is_empty())
        })
    }
}

impl Core {
    /// Call [`link_wrote`](Self::link_wrote) next.
    pub fn link_output(&mut self, id: LinkId) -> Option<LinkOutput<'_>> {
        let link = self.links.get(id)?;
        link.conversation.seal();
        link.charge(&mut self.common);
        (link.is_listed_to_write, link.unsent_from) = (false, link.next_number());
        Some(LinkOutput {
            length: link.sendable_bytes(),
            output: &link.output,
            ends: link.is_half_closed && link.held.is_none(),
            new_requests: std::mem::take(&mut link.new_requests),
        })
    }

    pub fn link_wrote(&mut self, id: LinkId, length: usize) {
        if let Some(link) = self.links.get(id) {
            link.output.take(length, &mut self.common.buffers);
            link.held.iter_mut().for_each(|(_, bytes)| *bytes -= length);
            link.charge(&mut self.common);
            // A backend that is taking in a large request is not silent.
            if length > 0 && link.held.is_none() && link.sendable_bytes() > 0 {
                link.last_active_ms = millis(self.common.now);
            }
            if let (Role::Blocking(client, _), true) = (link.role, link.is_at_rest())
                && let Some(waiting) = self.clients.get_mut(client)
            {
                waiting.state.is_waiting_at_backend = true;
                self.touch(client);
            }
        }
    }

    /// Returns whether the bytes show that the backend is serving.
    pub fn link_received(&mut self, id: LinkId, bytes: &[u8], now: Duration) -> bool {
        self.receive(id, now, |core| core.read_replies(id, bytes))
    }

    /// Where the link's next bytes can be read without a copy, and how many at most, if they are the rest
    /// of a large value. Call [`link_appended`](Self::link_appended) if any were.
    pub fn link_room(&mut self, id: LinkId) -> Option<(&mut Vec<u8>, usize)> {
        let link = self.links.get(id).filter(|link| !link.reply.is_empty())?;
        let left =
            Some(link.conversation.value_bytes_left()).filter(|&left| left >= LARGE_BYTES)?;
        self.allows_reply(id, left)?.ok()?;
        let reply = &mut self.links.get(id)?.reply;
        self.common.buffers.reserve(reply, left + TAIL_BYTES);
        Some((reply, left.min(APPENDED_BYTES)))
    }

    /// The same as [`link_received`](Self::link_received), for the last `length` bytes of that room.
    pub fn link_appended(&mut self, id: LinkId, length: usize, now: Duration) -> bool {
        self.receive(id, now, |core| {
            let Some(link) = core.links.get(id) else {
                return false;
            };
            let piece = link
                .conversation
                .read(&link.reply[link.reply.len() - length..]);
            matches!(piece, Ok(Piece::Last(_))) && core.finish_whole_reply(id)
        })
    }

    #[inline(never)]
    fn finish_whole_reply(&mut self, id: LinkId) -> bool {
        self.finish_reply(id, b"")
    }

    fn receive(&mut self, id: LinkId, now: Duration, read: impl FnOnce(&mut Self) -> bool) -> bool {
        self.common.now = now;
        self.receiving = Some(ClientId::null());
        let serves = read(self);
        if let Some(client) = self.receiving.take() {
            self.touch(client);
        }
        if let Some(link) = self.links.get(id) {
            link.last_active_ms = millis(now);
            link.charge(&mut self.common);
        }
        serves
    }

    fn read_replies(&mut self, id: LinkId, bytes: &[u8]) -> bool {
        let Some(link) = self.links.get(id) else {
            return false;
        };
        let mut joined = std::mem::take(&mut link.unread);
        let mut input = bytes;
        if !joined.is_empty() {
            joined.extend_from_slice(bytes);
            input = &joined;
        }
        let mut serves = false;
        while let Some(link) = self.links.get(id) {
            let length = match link.conversation.read(input) {
                Ok(Piece::Incomplete) => {
                    link.unread.extend_from_slice(input);
                    break;
                }
                Ok(Piece::Skip(length)) => length,
                Ok(Piece::Part(length)) => {
                    self.keep(id, &input[..length]);
                    length
                }
                Ok(Piece::Last(length)) => {
                    serves = self.finish_reply(id, &input[..length]);
                    length
                }
                Err(malformed) => {
                    self.blame(id, Fault::Malformed(malformed));
                    self.close_link(id, Cause::LinkLost);
                    return false;
                }
            };
            input = &input[length..];
        }
        serves
    }

    /// The connect failed, or the connection has ended. The caller reports a failed connect itself.
    pub fn link_lost(&mut self, id: LinkId, was_connected: bool) {
        let Some(link) = self.links.get(id) else {
            return;
        };
        if let (Role::Blocking(client, _), true) = (link.role, link.is_half_closed && link.is_open)
        {
            // The server has dropped a blocked client that hung up, and so does the proxy.
            let waiter = link.waiters.pop_back();
            if let Some(client) = self.clients.get_mut(client) {
                client.state.stop(Closed::Finished);
            }
            if let Some(waiter) = waiter {
                self.deliver_owned(waiter, Ok(Vec::new()));
            }
        } else if was_connected && !link.is_open {
            self.blame(id, Fault::NotOpened);
        } else if was_connected && !link.waiters.is_empty() && link.role == Role::Shared {
            self.blame(id, Fault::HungUp);
        }
        self.close_link(id, Cause::LinkLost);
    }

    pub(super) fn blame(&mut self, id: LinkId, fault: Fault) {
        self.common.effects.actions.push(Action::Blame(id, fault));
    }

    /// Whether the first waiter's reply may grow by `bytes`. `None` if nobody wants it.
    fn allows_reply(&mut self, id: LinkId, bytes: usize) -> Option<Result<(), Cause>> {
        let link = self.links.get(id)?;
        let held = match link.waiters.front()?.recipient {
            Recipient::Slot(client, _) | Recipient::Question(client) => {
                self.clients.get(client)?.state.replies.held_bytes()
            }
            Recipient::Gathering(_) => 0,
            Recipient::Opening if link.reply.len() + bytes <= ALLOWANCE_BYTES => {
                return Some(Ok(()));
            }
            Recipient::Opening => return Some(Err(Cause::MaxClientBytes)),
            Recipient::Nobody => return None,
        };
        Some(self.common.budget.allows(held + link.reply.len(), bytes))
    }

    /// Adds to the first waiter's reply, unless nobody wants it or there is no room for it.
    fn keep(&mut self, id: LinkId, bytes: &[u8]) {
        let allowed = self.allows_reply(id, bytes.len());
        let Some(link) = self.links.get(id) else {
            return;
        };
        match (allowed, link.waiters.front_mut()) {
            (Some(Ok(())), _) => {
                let expected = bytes.len() + link.conversation.value_bytes_left();
                (self.common.buffers.lend_to(&mut link.reply, expected)).extend_from_slice(bytes);
            }
            (Some(Err(_)), Some(waiter)) if waiter.recipient == Recipient::Opening => {
                self.close_link(id, Cause::Unreachable);
            }
            (Some(Err(limit)), Some(waiter)) => {
                let refused = *waiter;
                (waiter.recipient, waiter.followed_by) = (Recipient::Nobody, None);
                link.cut_reply(&mut self.common);
                self.fail(refused, &limit.into());
            }
            _ => link.cut_reply(&mut self.common),
        }
    }

    /// Returns whether the reply shows that the backend is serving.
    #[inline]
    fn finish_reply(&mut self, id: LinkId, last: &[u8]) -> bool {
        if self
            .links
            .get(id)
            .is_some_and(|link| !link.reply.is_empty())
        {
            self.keep(id, last);
        }
        let Some(link) = self.links.get(id) else {
            return false;
        };
        let is_timed = link.expired == 0 && !matches!(link.role, Role::Blocking(..));
        let Some(waiter) = link.pop_waiter(&self.common) else {
            return false;
        };
        if waiter.recipient == Recipient::Opening {
            self.opening_answered(id, last);
            return false;
        }
        if let Some(backend) = link.backend.filter(|_| is_timed) {
            let took_ns = waiter.waited_ns(self.common.now);
            self.batch_wait.replied(took_ns);
            self.common.meter.replied(backend, took_ns);
        }
        let reply = if link.reply.is_empty() {
            last
        } else {
            &link.reply
        };
        let verdict = match std::mem::take(&mut link.reply_is_cut) {
            // Its start, which says whether it is an error, is gone.
            true => Verdict::Error,
            false => link.conversation.judge(reply),
        };
        if verdict == Verdict::Unavailable {
            self.common.effects.actions.push(unavailable(id, reply));
        }
        let (role, is_last) = (link.role, link.waiters.is_empty());
        let is_spent = link.backend.is_none() || link.is_half_closed;
        if let Role::Blocking(client, _) = role
            && let Some(client) = self.clients.get_mut(client)
        {
            client.state.blocked_on = None;
        }
        if link.reply.is_empty() {
            self.deliver(waiter, Arrival::Borrowed(last));
        } else {
            let kept = std::mem::take(&mut link.reply);
            self.deliver_owned(waiter, Ok(kept));
        }
        match role {
            _ if !is_last => {}
            Role::Shared | Role::Spare if !is_spent => {}
            // After an error, what the connection holds is not known, so nobody else may have it.
            _ if verdict != Verdict::Fine || is_spent => self.close_link(id, Cause::LinkLost),
            Role::Watching(..) => {}
            _ => self.links.make_spare(id),
        }
        verdict != Verdict::Unavailable
    }

    #[cold]
    fn opening_answered(&mut self, id: LinkId, last: &[u8]) {
        let group = self.links.get(id).map(|link| link.group);
        let identity = group.map(|group| self.links.identity(group).clone());
        let Some((link, identity)) = self.links.get(id).zip(identity) else {
            return;
        };
        let kept = std::mem::take(&mut link.reply);
        let reply = if kept.is_empty() { last } else { &kept };
        let (verdict, denial) = link.conversation.judge_opening(&identity, reply);
        if verdict == Verdict::Unavailable {
            self.common.effects.actions.push(unavailable(id, reply));
        }
        match (verdict, &mut link.held) {
            (Verdict::Fine, Some((unanswered @ 2.., _))) => *unanswered -= 1,
            (Verdict::Fine, held) => {
                *held = None;
                link.list_to_write(id, &mut self.common);
                self.links.note_open(id);
            }
            (Verdict::Error, _) => {
                let failure = Failure {
                    denial: Some(denial.into()),
                    ..Failure::at(Cause::Denied, &link.name)
                };
                self.close_link_with(id, &failure);
            }
            (Verdict::Unavailable, _) => self.close_link(id, Cause::Unreachable),
        }
    }
}

#[cold]
fn unavailable(link: LinkId, reply: &[u8]) -> Action {
    let quoted = reply[..reply.len().min(QUOTED_BYTES)].trim_ascii_end();
    Action::Blame(link, Fault::Unavailable(quoted.escape_ascii().to_string()))
}
