//! Giving a link the buffer that a large request was read into, instead of a copy.

use std::ops::Range;

use super::LinkId;
use super::dispatch::Dispatch;
use crate::protocol::{ByteQueue, Request};

pub fn addresses(bytes: &[u8]) -> Range<usize> {
    let start = bytes.as_ptr().addr();
    start..start + bytes.len()
}

impl Dispatch<'_> {
    /// Leaves out the end of a large request, if the link can have the client's buffer instead of a copy.
    /// A step sends a link nothing after a part of its input, so the end can be added when the step is over.
    #[cold]
    pub(super) fn begin_move<'r>(&mut self, link: LinkId, request: Request<'r>) -> Request<'r> {
        let Some((start, end)) = request.split_end().filter(|_| self.moved.is_none()) else {
            return request;
        };
        let has_room = (self.links.get(link)).is_some_and(|link| link.output.has_room_for_part());
        let (input, end) = (&self.input, addresses(end));
        // What follows it has to be copied, so that must be less.
        if !has_room || !input.contains(&end.start) || input.end - end.end >= end.len() {
            return request;
        }
        self.moved = Some((link, end.start - input.start..end.end - input.start));
        start
    }

    #[cold]
    pub(super) fn finish_move(
        &mut self,
        link: LinkId,
        end: Range<usize>,
        input: &mut ByteQueue,
        taken: &mut usize,
    ) {
        let (Some(link), buffers) = (self.links.get(link), &mut self.common.buffers) else {
            return;
        };
        if *taken != end.end {
            return link.output.back(buffers).extend_from_slice(&input[end]);
        }
        let (mut moved, rest_bytes) = (std::mem::take(input), self.input.len() - end.end);
        if rest_bytes > 0 {
            (buffers.lend_to(input.back(), rest_bytes)).extend_from_slice(&moved[end.end..]);
        }
        moved.keep(end);
        link.output.push(moved);
        self.state.taken_bytes += std::mem::take(taken) as u64;
        self.input = addresses(input);
    }
}
