//! Writes whose clients would not hear of a failure, as with memcached's `noreply`.
//!
//! A server that was only frozen or cut off comes back with the value that such a write was to replace.
//! So when one fails, the pool is told to delete the key before that server serves again.

use std::collections::VecDeque;

use super::dispatch::Dispatch;
use super::link::Link;
use super::{Common, Core};
use crate::protocol::{ByteQueue, Cause, Join, Request};

/// The keys of one link's unconfirmed writes.
#[derive(Default)]
pub struct Unconfirmed {
    /// Each write's waiter's number, and the length of its key.
    writes: VecDeque<(u64, usize)>,
    keys: ByteQueue,
}

impl Unconfirmed {
    /// Forgets the writes that are numbered below `end`.
    fn forget(&mut self, end: u64) {
        while let Some((_, length)) = self.writes.pop_front_if(|(number, _)| *number < end) {
            self.keys.take(length);
        }
    }
}

impl Link {
    /// For a link that is being closed.
    pub fn report_lost_writes(&mut self, cause: Cause, common: &Common) {
        let (Some(backend), unconfirmed) = (self.backend, &mut self.unconfirmed) else {
            return;
        };
        unconfirmed.forget(self.answered);
        while let Some(&(number, length)) = unconfirmed.writes.front() {
            (common.fleet.note_lost_write)(&unconfirmed.keys[..length], backend, cause);
            unconfirmed.forget(number + 1);
        }
    }
}

impl Core {
    /// Closes the links that have unconfirmed writes outstanding, so that the pool hears of those.
    pub fn give_up_unconfirmed_writes(&mut self) {
        let is_outstanding = |link: &Link| {
            (link.unconfirmed.writes.back()).is_some_and(|&(number, _)| number >= link.answered)
        };
        let links = self.links.iter().filter(|(_, link)| is_outstanding(link));
        for id in links.map(|(id, _)| id).collect::<Vec<_>>() {
            self.close_link(id, Cause::LinkLost);
        }
    }
}

impl Dispatch<'_> {
    pub(super) fn send_keeping_key(
        &mut self,
        backend: usize,
        key: &[u8],
        request: Request<'_>,
        join: Join,
    ) {
        match self.shared_link(self.state.group, backend) {
            Ok(link) => {
                let number = self.send_on(link, request, None, join);
                if let Some((link, number)) = self.links.get(link).zip(number) {
                    link.unconfirmed.forget(link.answered);
                    link.unconfirmed.writes.push_back((number, key.len()));
                    link.unconfirmed.keys.back().extend_from_slice(key);
                }
            }
            Err(failure) => {
                (self.common.fleet.note_lost_write)(key, backend, failure.cause);
                self.fail(failure, join);
            }
        }
    }
}
