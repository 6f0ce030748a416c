//! A client's replies, put back in the order of its requests.

use std::collections::VecDeque;
use std::ops::Range;

use super::budget::ALLOWANCE_BYTES;
use super::buffers::{Buffers, MOVED_REPLY_BYTES};
use super::sharing::GatheringId;
use crate::protocol::{Answer, ByteQueue, Failure, Join, Outcome, Session};

/// A queue that has grown past this many slots is not lent again.
const MAX_LENT_SLOTS: usize = 512;

enum Content {
    /// A part of the queue's `stash`.
    Stashed(Range<u32>),
    Owned(Vec<u8>),
    Failed(Box<Failure>),
}

impl From<Answer> for Content {
    fn from(answer: Answer) -> Self {
        answer.map_or_else(|failure| Self::Failed(Box::new(failure)), Self::Owned)
    }
}

impl Content {
    #[inline(always)]
    fn outcome<'a>(&'a self, stash: &'a [u8]) -> Outcome<'a> {
        match self {
            Self::Stashed(part) => Ok(&stash[part.start as usize..part.end as usize]),
            Self::Owned(reply) => Ok(reply),
            Self::Failed(failure) => Err(failure),
        }
    }
}

/// The place of one backend reply, or of one that the proxy made.
struct Slot {
    answer: Option<Content>,
    /// These two are about the client's reply that begins with this slot.
    join: Join,
    parts: u32,
    /// A bit for the routing key of each key that its request reads.
    reads: u64,
}

/// A client that is owed nothing has no queue.
#[derive(Default)]
pub struct Replies(Option<Box<Queue>>);

#[derive(Default)]
pub struct Queue {
    slots: VecDeque<Slot>,
    /// The number of the first slot. Numbers wrap.
    first: u32,
    /// How many slots from the first on are known to be filled.
    filled: u32,
    slot_bytes: usize,
    /// Small replies that came before their turn, and how many of them are still in slots.
    stash: Vec<u8>,
    stashed: u32,
    output: ByteQueue,
    /// The gatherings that its slots have joined and that may not have been sent yet.
    gatherings: Vec<GatheringId>,
}

impl Replies {
    #[inline]
    fn queue(&mut self, buffers: &mut Buffers) -> &mut Queue {
        (self.0).get_or_insert_with(|| buffers.queues.take().unwrap_or_default())
    }

    pub fn output(&self) -> &[u8] {
        self.0.as_ref().map_or(&[], |queue| &queue.output)
    }

    pub fn take_output(&mut self, length: usize, buffers: &mut Buffers) {
        if let Some(queue) = &mut self.0 {
            buffers.take_from(&mut queue.output, length);
        }
    }

    pub fn slots(&self) -> usize {
        self.0.as_ref().map_or(0, |queue| queue.slots.len())
    }

    pub fn held_bytes(&self) -> usize {
        (self.0.as_ref()).map_or(0, |queue| queue.slot_bytes + queue.output.len())
    }

    /// `None` if it has no slot.
    pub fn gatherings(&mut self) -> Option<&mut Vec<GatheringId>> {
        Some(&mut self.0.as_mut()?.gatherings)
    }

    /// Adds a slot, and returns its number.
    #[inline(always)]
    pub fn push(&mut self, answer: Option<Answer>, join: Join, buffers: &mut Buffers) -> u32 {
        let queue = self.queue(buffers);
        queue.slot_bytes += answer.iter().flatten().map(Vec::len).sum::<usize>();
        queue.slots.push_back(Slot {
            answer: answer.map(Content::from),
            join,
            parts: 1,
            reads: 0,
        });
        queue.first.wrapping_add(queue.slots.len() as u32 - 1)
    }

    pub fn push_ready(&mut self, reply: &[u8], buffers: &mut Buffers) {
        match self.slots() {
            0 => {
                let output = &mut self.queue(buffers).output;
                buffers.back_of(output).extend_from_slice(reply);
            }
            _ => _ = self.push(Some(Ok(buffers.copy_of(reply))), Join::Pass, buffers),
        }
    }

    /// Records what the slots from the `first` on read.
    #[inline]
    pub fn mark_reads(&mut self, first: usize, reads: u64) {
        if let Some(queue) = &mut self.0 {
            (first..queue.slots.len()).for_each(|index| queue.slots[index].reads = reads);
        }
    }

    /// Whether a slot that is still empty may be reading any of these.
    pub fn awaits_read(&self, reads: u64) -> bool {
        let mut slots = self.0.iter().flat_map(|queue| &queue.slots);
        slots.any(|slot| slot.reads & reads != 0 && slot.answer.is_none())
    }

    pub fn join_last(&mut self, parts: usize, join: Join, buffers: &mut Buffers) {
        if parts == 0 {
            self.push(Some(Ok(Vec::new())), join, buffers);
        } else if let Some(first) = self.queue(buffers).slots.iter_mut().nth_back(parts - 1) {
            (first.join, first.parts) = (join, parts as u32);
        }
    }

    /// Fills a slot from bytes that cannot be kept. The first slot's go straight to the output.
    #[inline(always)]
    pub fn fill_from(
        &mut self,
        number: u32,
        reply: &[u8],
        session: &mut Session,
        buffers: &mut Buffers,
    ) {
        if let Some(queue) = self.0.as_mut().filter(|queue| queue.first == number)
            && let Some(slot) = queue.slots.pop_front_if(|slot| slot.parts == 1)
        {
            let out = buffers.lend_to(queue.output.back(), reply.len());
            session.join(&slot.join, &[Ok(reply)], out);
            queue.first = queue.first.wrapping_add(1);
            return;
        }
        let Some(queue) = &mut self.0 else { return };
        let start = queue.stash.len();
        if reply.len() >= MOVED_REPLY_BYTES || start >= ALLOWANCE_BYTES {
            return self.fill(number, Ok(buffers.copy_of(reply)));
        }
        if let Some(slot) = (queue.slots).get_mut(number.wrapping_sub(queue.first) as usize) {
            (buffers.lend_to(&mut queue.stash, 0)).extend_from_slice(reply);
            slot.answer = Some(Content::Stashed(start as u32..queue.stash.len() as u32));
            queue.slot_bytes += reply.len();
            queue.stashed += 1;
        }
    }

    pub fn fill(&mut self, number: u32, answer: Answer) {
        if let Some(queue) = &mut self.0
            && let Some(slot) = (queue.slots).get_mut(number.wrapping_sub(queue.first) as usize)
        {
            queue.slot_bytes += answer.as_ref().map_or(0, Vec::len);
            slot.answer = Some(answer.into());
        }
    }

    pub fn fail_rest(&mut self, failure: &Failure) {
        for slot in self.0.iter_mut().flat_map(|queue| &mut queue.slots) {
            slot.answer
                .get_or_insert_with(|| Err(failure.clone()).into());
        }
    }

    pub fn into_output(self) -> Vec<u8> {
        self.0.map(|queue| queue.output.into()).unwrap_or_default()
    }

    /// Moves every reply whose turn has come, and whose parts have all come, to the output.
    pub fn advance(&mut self, session: &mut Session, buffers: &mut Buffers) {
        let is_done = |queue: &mut Box<Queue>| {
            queue.advance(session, buffers);
            queue.slots.is_empty() && queue.output.is_empty()
        };
        if let Some(mut queue) = self.0.take_if(is_done)
            && queue.slots.capacity() <= MAX_LENT_SLOTS
        {
            // This puts the ring back at its start, which is likelier to be in the CPU's cache.
            queue.slots.clear();
            queue.gatherings.clear();
            buffers.queues.give(queue);
        }
    }
}

impl Queue {
    fn advance(&mut self, session: &mut Session, buffers: &mut Buffers) {
        while let Some(first) = self.slots.front_mut() {
            match (first.parts, &mut first.answer) {
                (_, None) => return,
                (1, Some(Content::Owned(reply)))
                    if reply.len() >= MOVED_REPLY_BYTES
                        && session.passes(&first.join)
                        && self.output.is_empty() =>
                {
                    self.slot_bytes -= reply.len();
                    std::mem::swap(self.output.back(), reply);
                }
                (1, Some(answer)) => {
                    let out = buffers.back_of(&mut self.output);
                    session.join(&first.join, &[answer.outcome(&self.stash)], out);
                }
                (parts, _) => {
                    if !self.join_first(parts, session, buffers) {
                        return;
                    }
                    (1..parts).for_each(|_| self.drop_first(buffers));
                }
            }
            self.drop_first(buffers);
        }
    }

    /// Writes the reply that has the first `parts` slots. Returns `false` if some are still empty.
    fn join_first(&mut self, parts: u32, session: &mut Session, buffers: &mut Buffers) -> bool {
        let unknown = self.slots.range(self.filled as usize..parts as usize);
        self.filled += unknown.take_while(|slot| slot.answer.is_some()).count() as u32;
        if self.filled < parts {
            return false;
        }
        self.filled = 0;
        let outcomes = (self.slots.range(..parts as usize))
            .filter_map(|slot| Some(slot.answer.as_ref()?.outcome(&self.stash)));
        let out = buffers.back_of(&mut self.output);
        session.join(&self.slots[0].join, &outcomes.collect::<Vec<_>>(), out);
        true
    }

    #[inline(always)]
    fn drop_first(&mut self, buffers: &mut Buffers) {
        self.first = self.first.wrapping_add(1);
        match self.slots.pop_front().and_then(|slot| slot.answer) {
            Some(Content::Stashed(part)) => {
                self.slot_bytes -= part.len();
                self.stashed -= 1;
                if self.stashed == 0 {
                    buffers.give(std::mem::take(&mut self.stash));
                }
            }
            Some(Content::Owned(reply)) => {
                self.slot_bytes -= reply.len();
                if reply.capacity() >= MOVED_REPLY_BYTES {
                    buffers.give(reply);
                }
            }
            Some(Content::Failed(_)) | None => {}
        }
    }
}
