//! Buffers that are lent to whoever has bytes to keep, so that an idle client holds none and a busy
//! one allocates none.

use std::collections::VecDeque;

use super::replies::Slot;
use crate::protocol::ByteQueue;

const MAX_BUFFER_BYTES: usize = 1 << 20;
const MAX_TOTAL_BYTES: usize = 8 << 20;
const MAX_SLOT_QUEUES: usize = 512;
const MAX_SLOTS: usize = 256;

#[derive(Default)]
pub struct Buffers {
    bytes: Vec<Vec<u8>>,
    total_bytes: usize,
    slots: Vec<VecDeque<Slot>>,
}

impl Buffers {
    #[inline]
    pub fn take(&mut self) -> Vec<u8> {
        let buffer = self.bytes.pop().unwrap_or_default();
        self.total_bytes -= buffer.capacity();
        buffer
    }

    #[inline]
    pub fn give(&mut self, mut buffer: Vec<u8>) {
        let capacity = buffer.capacity();
        if (1..=MAX_BUFFER_BYTES).contains(&capacity) && self.total_bytes < MAX_TOTAL_BYTES {
            buffer.clear();
            self.total_bytes += capacity;
            self.bytes.push(buffer);
        }
    }

    /// The back of `queue`, in a lent buffer if it has none.
    #[inline]
    pub fn back_of<'a>(&mut self, queue: &'a mut ByteQueue) -> &'a mut Vec<u8> {
        let back = queue.back();
        if back.capacity() == 0 {
            *back = self.take();
        }
        back
    }

    /// Takes bytes off `queue`, and its buffer back if they were the last. A few bytes that stay are
    /// moved out of a large buffer, which the budget would not see.
    pub fn take_from(&mut self, queue: &mut ByteQueue, length: usize) {
        queue.take(length);
        if queue.is_empty() {
            self.give(std::mem::take(queue.back()));
        } else if queue.back().capacity() > MAX_BUFFER_BYTES.max(4 * queue.len()) {
            queue.back().shrink_to_fit();
        }
    }

    pub fn take_slots(&mut self) -> VecDeque<Slot> {
        self.slots.pop().unwrap_or_default()
    }

    pub fn give_slots(&mut self, slots: VecDeque<Slot>) {
        if (1..=MAX_SLOTS).contains(&slots.capacity()) && self.slots.len() < MAX_SLOT_QUEUES {
            self.slots.push(slots);
        }
    }
}
