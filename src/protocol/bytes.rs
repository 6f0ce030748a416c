//! Small tools for bytes on the wire.

use std::ops::{Deref, Range};

/// Bytes that are added at the back and taken from the front.
#[derive(Default)]
pub struct ByteQueue {
    bytes: Vec<u8>,
    taken: usize,
}

impl ByteQueue {
    /// For appending. What has been taken may still be at its front.
    #[inline]
    pub fn back(&mut self) -> &mut Vec<u8> {
        // Moving the rest down only when it is the smaller part keeps the cost linear.
        if self.taken > self.len() {
            self.bytes.drain(..std::mem::take(&mut self.taken));
        }
        &mut self.bytes
    }

    pub fn capacity(&self) -> usize {
        self.bytes.capacity()
    }

    /// Moves its bytes to a buffer of their own size, and gives up the one that they were in.
    pub fn shrink(&mut self) -> Vec<u8> {
        std::mem::replace(self, self.to_vec().into()).bytes
    }

    /// Drops all but these bytes, and moves none.
    pub fn keep(&mut self, range: Range<usize>) {
        self.bytes.truncate(self.taken + range.end);
        self.taken += range.start;
    }

    pub fn take(&mut self, length: usize) {
        self.taken = (self.taken + length).min(self.bytes.len());
        if self.is_empty() {
            self.bytes.clear();
            self.taken = 0;
        }
    }
}

impl From<Vec<u8>> for ByteQueue {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes, taken: 0 }
    }
}

impl From<ByteQueue> for Vec<u8> {
    fn from(mut queue: ByteQueue) -> Self {
        queue.bytes.drain(..queue.taken);
        queue.bytes
    }
}

impl Deref for ByteQueue {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[self.taken..]
    }
}

pub(super) fn put_number(out: &mut Vec<u8>, number: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

pub(super) fn parse_number<Number: std::str::FromStr>(digits: &[u8]) -> Option<Number> {
    str::from_utf8(digits).ok()?.parse().ok()
}
