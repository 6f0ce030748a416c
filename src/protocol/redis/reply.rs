//! Finding where replies end, by the grammar alone.
//!
//! Only the number of values still to come is kept, so nesting costs nothing and has no limit.

use std::collections::VecDeque;

use super::link;
use super::resp::{self, Header};
use crate::protocol::{Found, Malformed, Piece};

/// The replies that a link is waiting for.
#[derive(Default)]
pub struct Replies {
    expected: VecDeque<Expected>,
    value: Value,
    /// Whether the value being read is a push, which answers no request.
    is_push: bool,
}

enum Expected {
    /// A request, with how many of its commands have yet to be answered.
    Commands(u32),
    /// A login, whose reply is empty if the next one comes first.
    Login,
    /// The `PING` after a login.
    Ping,
}

impl Replies {
    pub fn expect(&mut self, commands: u32) {
        self.expected.push_back(Expected::Commands(commands));
    }

    /// Appends a request to the link's unsent bytes.
    #[inline]
    pub fn write(&mut self, request: &[u8], commands: u32, out: &mut Vec<u8>) {
        out.extend_from_slice(request);
        // Redis 8 says nothing to a wrong password while it has other replies to send. The answer
        // to a `PING` shows when that has happened.
        if link::is_login(request) && !self.expected.is_empty() {
            out.extend_from_slice(link::PING);
            self.expected.extend([Expected::Login, Expected::Ping]);
        } else {
            self.expect(commands);
        }
    }

    #[inline]
    pub fn read(&mut self, input: &[u8]) -> Result<Piece, Malformed> {
        if let Some(Expected::Commands(1)) = self.expected.front()
            && self.value.is_done()
            && let Some(length) = whole_string(input)
        {
            self.expected.pop_front();
            return Ok(Piece::Last(length));
        }
        self.read_any(input)
    }

    pub fn value_bytes_left(&self) -> usize {
        self.value.string_bytes_left as usize
    }

    fn read_any(&mut self, input: &[u8]) -> Result<Piece, Malformed> {
        let Some(&first) = input.first() else {
            return Ok(Piece::Incomplete);
        };
        if self.value.is_done() {
            self.is_push = first == b'>';
        }
        let expected = match self.expected.front_mut() {
            _ if self.is_push => None,
            None => return Err(Malformed),
            Some(login @ Expected::Login) => {
                let Some(end) = memchr::memchr(b'\n', input) else {
                    return Ok(Piece::Incomplete);
                };
                if link::answers_ping(&input[..end]) {
                    self.expected.pop_front();
                    return Ok(Piece::Last(0));
                }
                *login = Expected::Commands(1);
                Some(login)
            }
            front => front,
        };
        let length = self.value.advance(input)?;
        Ok(match (expected, self.value.is_done()) {
            _ if length == 0 => Piece::Incomplete,
            (Some(Expected::Commands(1)), false) => Piece::Part(length),
            (Some(Expected::Commands(1)), true) => {
                self.expected.pop_front();
                Piece::Last(length)
            }
            (Some(Expected::Commands(unanswered)), true) => {
                *unanswered -= 1;
                Piece::Skip(length)
            }
            (Some(Expected::Ping), true) => {
                self.expected.pop_front();
                Piece::Skip(length)
            }
            _ => Piece::Skip(length),
        })
    }
}

/// The length of the commonest replies, which need no state if they are whole.
#[inline(always)]
fn whole_string(input: &[u8]) -> Option<usize> {
    match input {
        [b'$', b'-', b'1', b'\r', b'\n', ..] | [b'+', b'O', b'K', b'\r', b'\n', ..] => Some(5),
        [b'$', ..] => match resp::header(input) {
            Header::Whole { number, length } => usize::try_from(number)
                .ok()?
                .checked_add(length + 2)
                .filter(|&end| end <= input.len()),
            _ => None,
        },
        _ => None,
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
        let length = whole_string(self.0).or_else(|| Value::default().advance(self.0).ok())?;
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

/// The hits and the misses in a whole reply to a read. Nil and an empty collection are misses.
#[inline]
pub fn count_found(found: Found, reply: &[u8]) -> [u64; 2] {
    let is_miss = |value: &[u8]| {
        matches!(
            value,
            [b'_', ..] | [b'$' | b'*', b'-', ..] | [b'*' | b'%' | b'~', b'0', ..]
        )
    };
    let count = |value| if is_miss(value) { [0, 1] } else { [1, 0] };
    let add = |sum: [u64; 2], next: [u64; 2]| [sum[0] + next[0], sum[1] + next[1]];
    match found {
        _ if resp::is_error(reply) => [0, 0],
        Found::Value => count(reply),
        Found::Values => (Elements::of(reply).into_iter().flatten())
            .map(count)
            .fold([0, 0], add),
    }
}
