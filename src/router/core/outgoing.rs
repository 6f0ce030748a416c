//! The bytes that a link has yet to send. A large request stays in the buffer that it was read into.

use std::collections::VecDeque;

use super::buffers::Buffers;
use crate::protocol::ByteQueue;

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

    /// The first of its bytes.
    pub fn front(&self) -> &[u8] {
        self.earlier.front().unwrap_or(&self.last)
    }

    /// For appending.
    #[inline]
    pub fn back(&mut self, buffers: &mut Buffers) -> &mut Vec<u8> {
        buffers.back_of(&mut self.last)
    }

    pub fn push(&mut self, bytes: ByteQueue) {
        for part in [std::mem::take(&mut self.last), bytes] {
            self.earlier_bytes += part.len();
            self.earlier.extend((!part.is_empty()).then_some(part));
        }
    }

    /// Takes up to all of [`front`](Self::front) off.
    pub fn take(&mut self, length: usize, buffers: &mut Buffers) {
        let Some(first) = self.earlier.front_mut() else {
            return buffers.take_from(&mut self.last, length);
        };
        self.earlier_bytes -= length;
        buffers.take_from(first, length);
        self.earlier.pop_front_if(|first| first.is_empty());
    }
}
