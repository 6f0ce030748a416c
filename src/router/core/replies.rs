//! A client's replies, put back in the order of its requests.

use std::collections::VecDeque;

use super::buffers::Buffers;
use crate::protocol::{Answer, ByteQueue, Failure, Join, Outcome, Session};

/// The place of one backend reply, or of one that the proxy made.
pub struct Slot {
    answer: Option<Answer>,
    /// These two are about the client's reply that begins with this slot.
    join: Join,
    parts: u32,
    /// A bit for the routing key of each key that its request reads.
    reads: u64,
}

#[derive(Default)]
pub struct Replies {
    slots: VecDeque<Slot>,
    /// The number of the first slot. Numbers wrap.
    first: u32,
    /// How many slots from the first on are known to be filled.
    filled: u32,
    slot_bytes: usize,
    output: ByteQueue,
}

impl Replies {
    pub fn output(&self) -> &[u8] {
        &self.output
    }

    pub fn take_output(&mut self, length: usize, buffers: &mut Buffers) {
        buffers.take_from(&mut self.output, length);
    }

    pub fn slots(&self) -> usize {
        self.slots.len()
    }

    pub fn held_bytes(&self) -> usize {
        self.slot_bytes + self.output.len()
    }

    /// Adds a slot, and returns its number.
    #[inline(always)]
    pub fn push(&mut self, answer: Option<Answer>, join: Join, buffers: &mut Buffers) -> u32 {
        if self.slots.capacity() == 0 {
            self.slots = buffers.take_slots();
        }
        self.slot_bytes += answer.iter().flatten().map(Vec::len).sum::<usize>();
        self.slots.push_back(Slot {
            answer,
            join,
            parts: 1,
            reads: 0,
        });
        self.first.wrapping_add(self.slots.len() as u32 - 1)
    }

    pub fn push_ready(&mut self, reply: &[u8], buffers: &mut Buffers) {
        if self.slots.is_empty() {
            return buffers.back_of(&mut self.output).extend_from_slice(reply);
        }
        let mut kept = buffers.take();
        kept.extend_from_slice(reply);
        self.push(Some(Ok(kept)), Join::Pass, buffers);
    }

    /// Records what the slots from the `first` on read.
    #[inline]
    pub fn mark_reads(&mut self, first: usize, reads: u64) {
        for index in first..self.slots.len() {
            self.slots[index].reads = reads;
        }
    }

    /// Whether a slot that is still empty may be reading any of these.
    pub fn awaits_read(&self, reads: u64) -> bool {
        self.slots
            .iter()
            .any(|slot| slot.reads & reads != 0 && slot.answer.is_none())
    }

    pub fn join_last(&mut self, parts: usize, join: Join, buffers: &mut Buffers) {
        if parts == 0 {
            self.push(Some(Ok(Vec::new())), join, buffers);
        } else if let Some(first) = self.slots.iter_mut().nth_back(parts - 1) {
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
        if number == self.first
            && let Some(slot) = self.slots.pop_front_if(|slot| slot.parts == 1)
        {
            session.join(&slot.join, &[Ok(reply)], buffers.back_of(&mut self.output));
            self.first = self.first.wrapping_add(1);
            return;
        }
        let mut kept = match reply.len() {
            0 => Vec::new(),
            bytes => buffers.take_for(bytes),
        };
        kept.extend_from_slice(reply);
        self.fill(number, Ok(kept));
    }

    #[inline(always)]
    pub fn fill(&mut self, number: u32, answer: Answer) {
        if let Some(slot) = self.slots.get_mut(number.wrapping_sub(self.first) as usize) {
            self.slot_bytes += answer.as_ref().map_or(0, Vec::len);
            slot.answer = Some(answer);
        }
    }

    pub fn fail_rest(&mut self, failure: &Failure) {
        for slot in &mut self.slots {
            slot.answer.get_or_insert_with(|| Err(failure.clone()));
        }
    }

    pub fn into_output(mut self) -> Vec<u8> {
        let length = self.output.len();
        let mut output = std::mem::take(self.output.back());
        output.drain(..output.len() - length);
        output
    }

    /// Moves every reply whose turn has come, and whose parts have all come, to the output.
    pub fn advance(&mut self, session: &mut Session, buffers: &mut Buffers) {
        while let Some(first) = self.slots.front_mut() {
            match (first.parts, &mut first.answer) {
                (_, None) => return,
                (1, Some(Ok(reply))) if session.passes(&first.join) && self.output.is_empty() => {
                    self.slot_bytes -= reply.len();
                    std::mem::swap(self.output.back(), reply);
                }
                (1, Some(answer)) => {
                    let out = buffers.back_of(&mut self.output);
                    session.join(&first.join, &[answer.as_deref()], out);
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
        buffers.give_slots(std::mem::take(&mut self.slots));
    }

    /// Writes the reply that has the first `parts` slots. Returns `false` if some are still empty.
    fn join_first(&mut self, parts: u32, session: &mut Session, buffers: &mut Buffers) -> bool {
        let unknown = self.slots.range(self.filled as usize..parts as usize);
        self.filled += unknown.take_while(|slot| slot.answer.is_some()).count() as u32;
        if self.filled < parts {
            return false;
        }
        self.filled = 0;
        let outcomes = self.slots.range(..parts as usize).filter_map(Slot::outcome);
        let out = buffers.back_of(&mut self.output);
        session.join(&self.slots[0].join, &outcomes.collect::<Vec<_>>(), out);
        true
    }

    #[inline(always)]
    fn drop_first(&mut self, buffers: &mut Buffers) {
        self.first = self.first.wrapping_add(1);
        if let Some(Some(Ok(reply))) = self.slots.pop_front().map(|slot| slot.answer) {
            self.slot_bytes -= reply.len();
            buffers.give(reply);
        }
    }
}

impl Slot {
    fn outcome(&self) -> Option<Outcome<'_>> {
        self.answer.as_ref().map(|answer| answer.as_deref())
    }
}
