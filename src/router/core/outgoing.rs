//! The bytes that a link has yet to send. A large request stays in the buffer that it was read into.

use std::collections::VecDeque;

use super::buffers::Buffers;
use crate::protocol::ByteQueue;

/// A buffer may be mostly empty, which the budget does not see. So past this many, requests are copied.
const MAX_PARTS: usize = 128;

#[derive(Default)]
pub struct Outgoing {
    /// They go before `last`, and none is empty.
    earlier: VecDeque<ByteQueue>,
    earlier_bytes: usize,
    last: ByteQueue,
}

impl Outgoing {
    pub fn len(&self) -> usize {
        self.earlier_bytes + self.last.len()
    }

    /// Only the last may be empty.
    pub fn parts(&self) -> impl Iterator<Item = &[u8]> {
        self.earlier.iter().chain([&self.last]).map(|it| &**it)
    }

    /// For appending.
    #[inline]
    pub fn back(&mut self, buffers: &mut Buffers) -> &mut Vec<u8> {
        buffers.back_of(&mut self.last)
    }

    pub fn has_room_for_part(&self) -> bool {
        self.earlier.len() < MAX_PARTS
    }

    pub fn push(&mut self, bytes: ByteQueue) {
        let last = (!self.last.is_empty()).then(|| std::mem::take(&mut self.last));
        for part in last.into_iter().chain([bytes]) {
            self.earlier_bytes += part.len();
            self.earlier.push_back(part);
        }
    }

    pub fn take(&mut self, mut length: usize, buffers: &mut Buffers) {
        while let Some(first) = self.earlier.front_mut().filter(|_| length > 0) {
            let taken = length.min(first.len());
            buffers.take_from(first, taken);
            (self.earlier_bytes, length) = (self.earlier_bytes - taken, length - taken);
            self.earlier.pop_front_if(|first| first.is_empty());
        }
        buffers.take_from(&mut self.last, length);
    }
}
