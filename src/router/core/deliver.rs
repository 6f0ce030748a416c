//! Getting each reply, or failure, to whoever waits for it.

use super::link::{Recipient, Role, Waiter};
use super::{Action, ClientId, Core, LinkId};
use crate::protocol::{Answer, Cause, Failure, Found, Outcome};

/// A reply that is in the caller's buffer, or one that has been put together, or why there is none.
pub enum Arrival<'a> {
    Borrowed(&'a [u8]),
    Owned(Answer),
}

impl Arrival<'_> {
    fn outcome(&self) -> Outcome<'_> {
        match self {
            Self::Borrowed(reply) => Ok(reply),
            Self::Owned(answer) => answer.as_deref(),
        }
    }
}

impl Core {
    /// Closes a link, and fails what it had left. Nothing is sent again.
    pub(super) fn close_link(&mut self, id: LinkId, cause: Cause) {
        if let Some(link) = self.links.get(id) {
            // Before its opening has passed, no client's request has left.
            let cause = if link.is_open || cause == Cause::KeyMoved {
                cause
            } else {
                Cause::Unreachable
            };
            let failure = Failure::at(cause, &link.name);
            self.close_link_with(id, &failure);
        }
    }

    pub(super) fn close_link_with(&mut self, id: LinkId, failure: &Failure) {
        let Some(mut link) = self.links.remove(id, &mut self.common) else {
            return;
        };
        link.report_lost_writes(failure.cause, &self.common);
        self.common.effects.actions.push(Action::Close(id));
        if let Role::Blocking(client, _) | Role::Watching(client, _) = link.role
            && let Some(client) = self.clients.get_mut(client)
        {
            for own in [&mut client.state.watching, &mut client.state.blocked_on] {
                own.take_if(|own| *own == id);
            }
        }
        for waiter in link.waiters {
            self.fail(waiter, failure);
        }
    }

    pub(super) fn fail(&mut self, waiter: Waiter, failure: &Failure) {
        self.deliver_owned(waiter, Err(failure.clone()));
    }

    #[inline(never)]
    pub(super) fn deliver_owned(&mut self, waiter: Waiter, answer: Answer) {
        self.deliver(waiter, Arrival::Owned(answer));
    }

    pub(super) fn deliver_shared(
        &mut self,
        client: ClientId,
        slot: u32,
        found: Found,
        outcome: Outcome<'_>,
    ) {
        let waiter = Waiter {
            found: Some(found),
            ..Waiter::new(Recipient::Slot(client, slot), self.common.now)
        };
        match outcome {
            Ok(reply) => self.deliver(waiter, Arrival::Borrowed(reply)),
            Err(failure) => self.fail(waiter, failure),
        }
    }

    /// Inlined, so that the common kind of arrival gets code of its own.
    #[inline(always)]
    pub(super) fn deliver(&mut self, waiter: Waiter, arrival: Arrival<'_>) {
        self.sharing.release_follower(&waiter);
        if let Recipient::Gathering(gathering) = waiter.recipient {
            return self.answer_gathering(gathering, arrival.outcome());
        }
        if let (Some(found), Ok(reply)) = (waiter.found, arrival.outcome()) {
            self.common
                .meter
                .found(found.count(self.common.protocol, reply));
        }
        let (Recipient::Slot(id, _) | Recipient::Question(id)) = waiter.recipient else {
            return;
        };
        let Some(client) = self.clients.get_mut(id) else {
            return;
        };
        let (state, common) = (&mut client.state, &mut self.common);
        let reply_bytes = arrival.outcome().map_or(0, <[u8]>::len);
        state.landed(waiter.request_bytes as usize, reply_bytes, common);
        let arrival = match arrival {
            Arrival::Borrowed(_)
                if let Err(limit) = common
                    .budget
                    .allows(state.replies.held_bytes(), reply_bytes) =>
            {
                Arrival::Owned(Err(limit.into()))
            }
            arrival => arrival,
        };
        match (waiter.recipient, arrival) {
            (Recipient::Slot(_, slot), Arrival::Borrowed(reply)) => {
                (state.replies).fill_from(slot, reply, &mut client.session, &mut common.buffers);
            }
            (Recipient::Slot(_, slot), Arrival::Owned(answer)) => {
                if let Err(failure) = &answer {
                    common.effects.failures[failure.cause] += 1;
                }
                state.replies.fill(slot, answer);
            }
            (_, Arrival::Borrowed(reply)) => state.answer_question(Ok(reply.to_vec()), common),
            (_, Arrival::Owned(answer)) => state.answer_question(answer, common),
        }
        match self.receiving {
            None => self.touch(id),
            Some(earlier) if earlier == id => {}
            Some(earlier) => {
                self.receiving = Some(id);
                self.touch(earlier);
            }
        }
    }
}
