//! Buffers that are lent to whoever has bytes to keep, so that an idle client holds none and a busy
//! one allocates none.

use std::collections::VecDeque;

use super::replies::Slot;
use crate::protocol::ByteQueue;

/// A value of this size is worth a system call, or a pass, to save copying it or to keep it in the CPU's
/// cache.
pub const LARGE_BYTES: usize = 32 << 10;
/// The most that one read adds to a large value.
pub const APPENDED_BYTES: usize = 256 << 10;
const MAX_BUFFER_BYTES: usize = 2 << 20;
const MAX_TOTAL_BYTES: usize = 16 << 20;
const MAX_SLOT_QUEUES: usize = 512;
const MAX_SLOTS: usize = 256;

#[derive(Default)]
pub struct Buffers {
    small: Vec<Vec<u8>>,
    large: Vec<Vec<u8>>,
    total_bytes: usize,
    slots: Vec<VecDeque<Slot>>,
}

impl Buffers {
    #[inline]
    pub fn take(&mut self) -> Vec<u8> {
        self.take_for(0)
    }

    /// A buffer that is likely to have room for `bytes`.
    #[inline]
    pub fn take_for(&mut self, bytes: usize) -> Vec<u8> {
        let buffer = self.of_size(bytes).pop().unwrap_or_default();
        self.total_bytes -= buffer.capacity();
        buffer
    }

    fn of_size(&mut self, bytes: usize) -> &mut Vec<Vec<u8>> {
        match bytes {
            ..LARGE_BYTES => &mut self.small,
            _ => &mut self.large,
        }
    }

    #[inline]
    pub fn give(&mut self, mut buffer: Vec<u8>) {
        let capacity = buffer.capacity();
        if (1..=MAX_BUFFER_BYTES).contains(&capacity) && self.total_bytes < MAX_TOTAL_BYTES {
            buffer.clear();
            self.total_bytes += capacity;
            self.of_size(capacity).push(buffer);
        }
    }

    /// The back of `queue`, in a lent buffer if it has none.
    #[inline]
    pub fn back_of<'a>(&mut self, queue: &'a mut ByteQueue) -> &'a mut Vec<u8> {
        self.lend_to(queue.back(), 0)
    }

    /// Gives `buffer` one that suits about so many `bytes`, if it has none.
    #[inline]
    pub fn lend_to<'a>(&mut self, buffer: &'a mut Vec<u8>, bytes: usize) -> &'a mut Vec<u8> {
        if buffer.capacity() == 0 {
            *buffer = self.take_for(bytes);
        }
        buffer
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
