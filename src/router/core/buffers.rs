//! Buffers that are lent to whoever has bytes to keep, so that an idle client holds none.

use super::replies::Queue;
use crate::protocol::ByteQueue;

/// A value of this size is worth a system call, or a pass, to save copying it or to keep it in the CPU's
/// cache.
pub const LARGE_BYTES: usize = 32 << 10;
/// The most that one read adds to a large value.
pub const APPENDED_BYTES: usize = 256 << 10;
const MAX_BUFFER_BYTES: usize = 2 << 20;
/// A larger buffer may be this many times what it holds, which is all that the budget counts.
const MOST_SPARE: usize = 4;
const MAX_TOTAL_BYTES: usize = 16 << 20;
/// A request of this size stays in the buffer that it was read into, and a reply in the one that it was
/// copied into. Lent buffers lie a page or more apart, so thousands of smaller ones would compete for a few
/// lines of the CPU's cache.
pub const MOVED_REQUEST_BYTES: usize = 8 << 10;
pub const MOVED_REPLY_BYTES: usize = 4 << 10;

/// The one given last is taken first.
pub struct Spares<T> {
    items: Vec<T>,
    /// How many of the first have not been taken since the last trim.
    unused: usize,
}

impl<T> Default for Spares<T> {
    fn default() -> Self {
        Self {
            items: Vec::new(),
            unused: 0,
        }
    }
}

impl<T> Spares<T> {
    #[inline]
    pub fn take(&mut self) -> Option<T> {
        let item = self.items.pop();
        self.unused = self.unused.min(self.items.len());
        item
    }

    pub fn give(&mut self, item: T) {
        self.items.push(item);
    }

    fn trim(&mut self) {
        self.items.drain(..self.unused);
        self.unused = self.items.len();
    }
}

#[derive(Default)]
pub struct Buffers {
    small: Spares<Vec<u8>>,
    large: Spares<Vec<u8>>,
    total_bytes: usize,
    /// At most one, above [`MAX_BUFFER_BYTES`]. Fresh pages would cost more than all the rest of a huge reply.
    huge: Spares<Vec<u8>>,
    pub queues: Spares<Box<Queue>>,
}

impl Buffers {
    /// Frees what has not been used since the last call.
    pub fn trim(&mut self) {
        self.small.trim();
        self.large.trim();
        self.huge.trim();
        self.queues.trim();
        let buffers = self.small.items.iter().chain(&self.large.items);
        self.total_bytes = buffers.map(Vec::capacity).sum();
    }

    #[inline]
    pub fn copy_of(&mut self, bytes: &[u8]) -> Vec<u8> {
        if bytes.len() < MOVED_REPLY_BYTES {
            return bytes.to_vec();
        }
        let mut copy = self.take_for(bytes.len());
        copy.extend_from_slice(bytes);
        copy
    }

    /// A buffer that is likely to have room for `bytes`.
    #[inline]
    pub fn take_for(&mut self, bytes: usize) -> Vec<u8> {
        let buffer = self.of_size(bytes).take().unwrap_or_default();
        self.total_bytes -= buffer.capacity();
        buffer
    }

    fn of_size(&mut self, bytes: usize) -> &mut Spares<Vec<u8>> {
        match bytes {
            ..LARGE_BYTES => &mut self.small,
            _ => &mut self.large,
        }
    }

    #[inline]
    pub fn give(&mut self, mut buffer: Vec<u8>) {
        let capacity = buffer.capacity();
        buffer.clear();
        if capacity > MAX_BUFFER_BYTES {
            if self.huge_bytes() < capacity {
                self.huge.take();
                self.huge.give(buffer);
            }
        } else if capacity > 0 && self.total_bytes < MAX_TOTAL_BYTES {
            self.total_bytes += capacity;
            self.of_size(capacity).give(buffer);
        }
    }

    fn huge_bytes(&self) -> usize {
        self.huge.items.first().map_or(0, Vec::capacity)
    }

    /// Makes room for `more` bytes that are sure to come.
    pub fn reserve(&mut self, buffer: &mut Vec<u8>, more: usize) {
        let needed = buffer.len() + more;
        if buffer.capacity() < needed
            && (needed..=MOST_SPARE * needed).contains(&self.huge_bytes())
            && let Some(mut huge) = self.huge.take()
        {
            huge.extend_from_slice(buffer);
            *buffer = huge;
        }
        buffer.reserve(more);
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
    /// moved out of a large buffer.
    pub fn take_from(&mut self, queue: &mut ByteQueue, length: usize) {
        queue.take(length);
        if queue.is_empty() {
            self.give(std::mem::take(queue.back()));
        } else if queue.capacity() > MAX_BUFFER_BYTES.max(MOST_SPARE * queue.len()) {
            self.give(queue.shrink());
        }
    }
}
