//! Finding where a request ends, and where its arguments are.

use std::ops::Range;

use super::inline;
use super::resp::{self, Header};
use crate::protocol::saved;

/// Redis's own limits, past which it closes the connection.
const MAX_BULK_BYTES: i64 = 512 << 20;
const MAX_INLINE_BYTES: usize = 64 << 10;
pub const MAX_ARGUMENTS: u32 = 4_000_000;

/// A whole request, in the array form. The command's name is argument 0.
#[derive(Clone, Copy)]
pub struct Args<'a> {
    pub bytes: &'a [u8],
    spans: &'a [Range<u32>],
}

impl<'a> Args<'a> {
    pub fn len(self) -> usize {
        self.spans.len()
    }

    /// Empty past the last argument.
    pub fn get(self, index: usize) -> &'a [u8] {
        let bytes = |span: &Range<u32>| &self.bytes[span.start as usize..span.end as usize];
        self.spans.get(index).map_or(&[], bytes)
    }

    /// Some arguments after the command's name, with their headers and line ends.
    pub fn as_written(self, indexes: Range<usize>) -> &'a [u8] {
        let end_of = |index: usize| self.spans[index].end as usize + 2;
        &self.bytes[end_of(indexes.start - 1)..end_of(indexes.end - 1)]
    }

    pub fn is(self, index: usize, word: &str) -> bool {
        self.get(index).eq_ignore_ascii_case(word.as_bytes())
    }

    pub fn from(self, first: usize) -> impl Iterator<Item = &'a [u8]> {
        (first..self.len()).map(move |index| self.get(index))
    }
}

/// Room for the latest request's arguments.
#[derive(Default)]
pub struct Scratch {
    spans: Vec<Range<u32>>,
    /// An inline command, written out as an array.
    array: Vec<u8>,
}

pub enum Frame<'a> {
    Incomplete,
    /// Bytes that need no reply: an empty request, or more of one that was refused.
    Ignored(usize),
    Whole {
        args: Args<'a>,
        length: usize,
    },
    /// The rest of the request will be `Ignored`.
    TooLarge,
    TooManyArguments,
    /// What follows "Protocol error: ". The connection cannot go on.
    Invalid(Vec<u8>),
}

/// Remembers how far it has read, so that a request in many pieces is not read again for each.
#[derive(Default)]
pub struct Framer {
    /// The bytes of whole arguments so far, or of an inline command.
    read_bytes: u32,
    arguments_left: u32,
    /// `Some` while a refused request is passed over, with the bytes to go before its next argument.
    ignoring: Option<u32>,
}

impl Framer {
    pub fn is_ignoring(&self) -> bool {
        self.ignoring.is_some()
    }

    /// Only what it is passing over. Any other request is still in the input, whole.
    pub(in crate::protocol) fn save(&self) -> Option<saved::Ignoring> {
        let arguments = self.arguments_left;
        self.ignoring
            .map(|bytes| saved::Ignoring { bytes, arguments })
    }

    pub(in crate::protocol) fn restore(saved: saved::Ignoring) -> Self {
        let saved::Ignoring { bytes, arguments } = saved;
        Self {
            read_bytes: 0,
            arguments_left: arguments,
            ignoring: (bytes > 0 || arguments > 0).then_some(bytes),
        }
    }

    /// `input` begins with the request. It may have `room` bytes, which must be under 2 GiB.
    #[inline(always)]
    pub fn next<'a>(&mut self, input: &'a [u8], room: usize, to: &'a mut Scratch) -> Frame<'a> {
        let end = match (self.ignoring, input.first()) {
            (_, None) => return Frame::Incomplete,
            (Some(bytes), _) => return self.ignore(input, bytes),
            (None, Some(b'*')) => self.array(input, room, &mut to.spans),
            (None, Some(_)) => return self.inline(input, to),
        };
        match end {
            Ok(length) => Frame::Whole {
                args: Args {
                    bytes: &input[..length],
                    spans: &to.spans,
                },
                length,
            },
            Err(frame) => frame,
        }
    }

    fn array(
        &mut self,
        input: &[u8],
        room: usize,
        spans: &mut Vec<Range<u32>>,
    ) -> Result<usize, Frame<'static>> {
        let resumed = self.read_bytes > 0;
        spans.clear();
        if !resumed {
            let (count, length) = match resp::header(input) {
                Header::Incomplete => return Err(Frame::Incomplete),
                Header::Whole {
                    number: ..=0,
                    length,
                } => return Err(Frame::Ignored(length)),
                Header::Whole { number, length } if number <= i32::MAX.into() => (number, length),
                _ => return Err(invalid("invalid multibulk length")),
            };
            (self.read_bytes, self.arguments_left) = (length as u32, count as u32);
            if self.arguments_left > MAX_ARGUMENTS {
                return Err(self.refuse(Frame::TooManyArguments));
            }
        }
        let (mut at, mut left) = (self.read_bytes as usize, self.arguments_left);
        let stop = loop {
            if left == 0 {
                break None;
            }
            let (start, end) = match bulk_header(&input[at..]) {
                Ok((header_bytes, value_bytes)) => {
                    (at + header_bytes, at + header_bytes + value_bytes)
                }
                Err(frame) => break Some(frame),
            };
            match input.get(end..end + 2) {
                _ if end + 2 > room => break Some(Frame::TooLarge),
                None => break Some(Frame::Incomplete),
                Some(b"\r\n") => spans.push(start as u32..end as u32),
                Some(_) => break Some(invalid("invalid CRLF in request")),
            }
            (at, left) = (end + 2, left - 1);
        };
        (self.read_bytes, self.arguments_left) = (at as u32, left);
        match stop {
            Some(Frame::TooLarge) => return Err(self.refuse(Frame::TooLarge)),
            Some(frame) => return Err(frame),
            None => self.read_bytes = 0,
        }
        match resumed {
            // Other clients have used `spans` since this request's first arguments came.
            true => self.array(input, at, spans),
            false => Ok(at),
        }
    }

    fn refuse(&mut self, frame: Frame<'static>) -> Frame<'static> {
        self.ignoring = Some(std::mem::take(&mut self.read_bytes));
        frame
    }

    fn ignore(&mut self, input: &[u8], mut bytes: u32) -> Frame<'static> {
        if bytes == 0 {
            match bulk_header(input) {
                Ok((header_bytes, value_bytes)) => bytes = (header_bytes + value_bytes + 2) as u32,
                Err(frame) => return frame,
            }
            self.arguments_left -= 1;
        }
        let length = input.len().min(bytes as usize);
        let left = bytes - length as u32;
        self.ignoring = (left > 0 || self.arguments_left > 0).then_some(left);
        Frame::Ignored(length)
    }

    fn inline<'a>(&mut self, input: &[u8], to: &'a mut Scratch) -> Frame<'a> {
        let (line, at) = (
            &input[..input.len().min(MAX_INLINE_BYTES)],
            self.read_bytes as usize,
        );
        let Some(end) = memchr::memchr(b'\n', &line[at..]) else {
            self.read_bytes = line.len() as u32;
            return match line.len() {
                MAX_INLINE_BYTES => invalid("too big inline request"),
                _ => Frame::Incomplete,
            };
        };
        self.read_bytes = 0;
        let length = at + end + 1;
        let Some(words) = inline::words(&input[..length - 1]) else {
            return invalid("unbalanced quotes in request");
        };
        if words.is_empty() {
            return Frame::Ignored(length);
        }
        to.array = resp::command(&words.iter().map(Vec::as_slice).collect::<Vec<_>>());
        match self.array(&to.array, to.array.len(), &mut to.spans) {
            Ok(_) => Frame::Whole {
                args: Args {
                    bytes: &to.array,
                    spans: &to.spans,
                },
                length,
            },
            Err(frame) => frame,
        }
    }
}

/// The length of an argument's header, and of its value.
#[inline(always)]
fn bulk_header(input: &[u8]) -> Result<(usize, usize), Frame<'static>> {
    match (input.first(), resp::header(input)) {
        (_, Header::Incomplete) => Err(Frame::Incomplete),
        (
            Some(b'$'),
            Header::Whole {
                number: number @ 0..=MAX_BULK_BYTES,
                length,
            },
        ) => Ok((length, number as usize)),
        (Some(b'$') | None, _) => Err(invalid("invalid bulk length")),
        (Some(&other), _) => Err(not_a_bulk(other)),
    }
}

#[cold]
fn not_a_bulk(first: u8) -> Frame<'static> {
    Frame::Invalid([b"expected '$', got '", &[first][..], b"'"].concat())
}

#[cold]
fn invalid(problem: &str) -> Frame<'static> {
    Frame::Invalid(problem.into())
}
