//! Finding where replies end, by the grammar alone.
//!
//! Only the number of values still to come is kept, so nesting costs nothing and has no limit.

use std::collections::VecDeque;

use super::resp::{self, Header};
use crate::protocol::{Malformed, Piece};

/// The replies that a link is waiting for.
#[derive(Default)]
pub struct Replies {
    /// For each request, how many of its commands have yet to be answered.
    expected: VecDeque<u32>,
    value: Value,
    /// Whether the value being read is a push, which answers no request.
    is_push: bool,
}

impl Replies {
    pub fn expect(&mut self, commands: u32) {
        self.expected.push_back(commands);
    }

    pub fn read(&mut self, input: &[u8]) -> Result<Piece, Malformed> {
        let Some(&first) = input.first() else {
            return Ok(Piece::Incomplete);
        };
        if self.value.is_done() {
            self.is_push = first == b'>';
        }
        let unanswered = match self.expected.front_mut() {
            _ if self.is_push => None,
            None => return Err(Malformed),
            front => front,
        };
        let length = self.value.advance(input)?;
        Ok(match (unanswered, self.value.is_done()) {
            _ if length == 0 => Piece::Incomplete,
            (Some(1), false) => Piece::Part(length),
            (Some(1), true) => {
                self.expected.pop_front();
                Piece::Last(length)
            }
            (Some(unanswered), true) => {
                *unanswered -= 1;
                Piece::Skip(length)
            }
            _ => Piece::Skip(length),
        })
    }
}

/// How much is left of one value and all that is nested in it.
#[derive(Default)]
struct Value {
    values_left: u64,
    string_bytes_left: u64,
    in_line: bool,
}

impl Value {
    fn is_done(&self) -> bool {
        self.values_left == 0 && self.string_bytes_left == 0 && !self.in_line
    }

    /// Reads on to the end of the value, or of `input`, and returns how far that is. It stops before a
    /// header that is not whole.
    fn advance(&mut self, input: &[u8]) -> Result<usize, Malformed> {
        let mut at = 0;
        while let Some(rest @ [kind, ..]) = input.get(at..) {
            if self.string_bytes_left > 0 {
                let length = self.string_bytes_left.min(rest.len() as u64);
                self.string_bytes_left -= length;
                at += length as usize;
            } else if self.in_line {
                let end = memchr::memchr(b'\n', rest);
                self.in_line = end.is_none();
                at += end.map_or(rest.len(), |end| end + 1);
            } else if b"+-:_#,(".contains(kind) {
                self.values_left = self.values_left.saturating_sub(1);
                self.in_line = true;
            } else {
                match resp::header(rest) {
                    Header::Incomplete => break,
                    Header::Invalid => return Err(Malformed),
                    Header::Whole { number, length } => {
                        self.begin(*kind, number).ok_or(Malformed)?;
                        at += length;
                    }
                }
            }
            if self.is_done() {
                break;
            }
        }
        Ok(at)
    }

    fn begin(&mut self, kind: u8, number: i64) -> Option<()> {
        let nested = match (kind, u64::try_from(number)) {
            (b'$' | b'*', Err(_)) if number == -1 => 0,
            (b'$' | b'=' | b'!', Ok(bytes)) => {
                self.string_bytes_left = bytes + 2;
                0
            }
            (b'*' | b'~' | b'>', Ok(count)) => count,
            (b'%', Ok(pairs)) => pairs * 2,
            // Attributes come before the value that they describe.
            (b'|', Ok(pairs)) => pairs * 2 + 1,
            _ => return None,
        };
        self.values_left = self.values_left.saturating_sub(1).checked_add(nested)?;
        Some(())
    }
}

/// The values in a whole array, set or map.
pub struct Elements<'a>(&'a [u8]);

impl<'a> Elements<'a> {
    pub fn of(reply: &'a [u8]) -> Option<Self> {
        match (reply.first()?, resp::header(reply)) {
            (
                b'*' | b'~' | b'%',
                Header::Whole {
                    number: 0..,
                    length,
                },
            ) => Some(Self(&reply[length..])),
            _ => None,
        }
    }
}

impl<'a> Iterator for Elements<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let length = Value::default().advance(self.0).ok()?;
        self.0.split_off(..length).filter(|_| length > 0)
    }
}

/// The bytes of a whole bulk string.
pub fn string(reply: &[u8]) -> Option<&[u8]> {
    match (reply.first()?, resp::header(reply)) {
        (b'$', Header::Whole { length, .. }) => reply[length..].strip_suffix(b"\r\n"),
        _ => None,
    }
}

pub fn integer(reply: &[u8]) -> Option<i64> {
    match (reply.first()?, resp::header(reply)) {
        (b':', Header::Whole { number, .. }) => Some(number),
        _ => None,
    }
}
