//! A link to memcached: merging reads into long `get`s, and matching replies to requests.

use std::collections::VecDeque;

use xxhash_rust::xxh3::xxh3_64;

use super::line::{Line, MAX_SENT_LINE_BYTES};
use crate::protocol::bytes::{parse_number, put_number};
use crate::protocol::{self, ByteQueue, Malformed, Piece, Verdict};

pub const VERSION: protocol::Request<'static> = command(b"version", b"", Ending::One);
const MAX_REPLY_LINE_BYTES: usize = 8 << 10;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Request<'a> {
    /// A line without its end, and any data with its own.
    Command {
        line: &'a [u8],
        data: &'a [u8],
        ending: Ending,
    },
    /// One key of a retrieval. Its reply is the `VALUE` block, or nothing.
    Key(Verb, &'a [u8]),
}

pub const fn command<'a>(line: &'a [u8], data: &'a [u8], ending: Ending) -> protocol::Request<'a> {
    protocol::Request::Memcached(Request::Command { line, data, ending })
}

/// How a command's reply ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ending {
    /// With its first line, or the value after it.
    One,
    /// There may be no reply, so `version` is sent after it and its answer marks the end.
    MaybeSilent,
    /// With the first line that is not a `STAT`.
    Stats,
}

impl Ending {
    pub(super) fn of_meta(line: Line<'_>) -> Self {
        match line.has_flag(b'q') {
            true => Self::MaybeSilent,
            false => Self::One,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Verb {
    Get,
    Gets,
    Gat(i32),
    Gats(i32),
}

#[derive(Clone, Copy)]
enum Expected {
    Command(Ending),
    /// A key of this length, which is the first in `keys`.
    Key(u8),
    /// A line that is no client's: the `END` of a merged retrieval, or the answer to `version`.
    End,
}

/// The retrieval at the end of the unsent bytes, to which more keys can be added.
struct Batch {
    verb: Verb,
    line_bytes: usize,
    /// A bit for each key's hash. A key that came twice could be a miss and then a hit, and the reply
    /// would not say which was which.
    seen: [u64; 16],
}

#[derive(Default)]
pub struct Exchange {
    expected: VecDeque<Expected>,
    keys: ByteQueue,
    batch: Option<Batch>,
    pub value_bytes_left: usize,
}

impl Exchange {
    pub fn write(&mut self, request: Request<'_>, out: &mut Vec<u8>) {
        match request {
            Request::Key(verb, key) => self.write_key(verb, key, out),
            Request::Command { line, data, ending } => {
                self.seal();
                for piece in [line, b"\r\n", data] {
                    out.extend_from_slice(piece);
                }
                if ending == Ending::MaybeSilent {
                    out.extend_from_slice(b"version\r\n");
                }
                self.expected.push_back(Expected::Command(ending));
            }
        }
    }

    fn write_key(&mut self, verb: Verb, key: &[u8], out: &mut Vec<u8>) {
        let hash = xxh3_64(key);
        let (word, bit) = ((hash >> 6) as usize % 16, 1 << (hash % 64));
        let fits = |batch: &Batch| {
            batch.verb == verb
                && batch.line_bytes + key.len() < MAX_SENT_LINE_BYTES
                && batch.seen[word] & bit == 0
        };
        let batch = match &mut self.batch {
            Some(batch) if fits(batch) => {
                out.truncate(out.len() - 2);
                self.expected.pop_back();
                batch
            }
            batch => batch.insert(Batch {
                verb,
                line_bytes: verb.write(out),
                seen: [0; 16],
            }),
        };
        batch.seen[word] |= bit;
        batch.line_bytes += 1 + key.len();
        for piece in [b" ", key, b"\r\n"] {
            out.extend_from_slice(piece);
        }
        self.keys.back().extend_from_slice(key);
        self.expected
            .extend([Expected::Key(key.len() as u8), Expected::End]);
    }

    pub fn seal(&mut self) {
        self.batch = None;
    }

    pub fn read(&mut self, input: &[u8]) -> Result<Piece, Malformed> {
        if input.is_empty() {
            return Ok(Piece::Incomplete);
        }
        let expected = *self.expected.front().ok_or(Malformed)?;
        if self.value_bytes_left > 0 {
            return Ok(self.read_value(expected, 0, input));
        }
        if let Expected::Key(key_bytes) = expected
            && let Some((length, value_bytes)) = value_line(input, &self.keys[..key_bytes.into()])
        {
            self.value_bytes_left = value_bytes as usize + 2;
            return Ok(self.read_value(expected, length, input));
        }
        let Some(end) = memchr::memchr(b'\n', input) else {
            return (input.len() <= MAX_REPLY_LINE_BYTES)
                .then_some(Piece::Incomplete)
                .ok_or(Malformed);
        };
        let (length, mut words) = (end + 1, Line::new(&input[..end]).words());
        let value_bytes = match (expected, words.next().ok_or(Malformed)?) {
            (Expected::Key(key_bytes), b"VALUE")
                if words.next() == Some(&self.keys[..key_bytes.into()]) =>
            {
                words.nth(1)
            }
            (Expected::Key(_), b"VALUE" | b"END") => return Ok(self.finish(Piece::Last(0))),
            (Expected::End, b"END" | b"VERSION") => return Ok(self.finish(Piece::Skip(length))),
            (Expected::Command(Ending::Stats), b"STAT") => return Ok(Piece::Part(length)),
            (Expected::Command(Ending::Stats), _) => return Ok(self.finish(Piece::Last(length))),
            // memcached throws away its unsent replies when it fails in the middle of a `get`.
            (Expected::Key(_) | Expected::End, _) | (_, b"VALUE" | b"END" | b"STAT") => {
                return Err(Malformed);
            }
            _ if input.starts_with(b"SERVER_ERROR out of memory writing") => return Err(Malformed),
            (_, b"VA") => words.next(),
            (Expected::Command(Ending::MaybeSilent), b"VERSION") => {
                self.expected[0] = Expected::End;
                return Ok(Piece::Last(0));
            }
            (Expected::Command(Ending::MaybeSilent), _) => return Ok(Piece::Part(length)),
            (Expected::Command(Ending::One), _) => return Ok(self.finish(Piece::Last(length))),
        };
        let value_bytes: u32 = value_bytes.and_then(parse_number).ok_or(Malformed)?;
        self.value_bytes_left = value_bytes as usize + 2;
        Ok(self.read_value(expected, length, input))
    }

    fn read_value(&mut self, expected: Expected, start: usize, input: &[u8]) -> Piece {
        let length = self.value_bytes_left.min(input.len() - start);
        self.value_bytes_left -= length;
        match (self.value_bytes_left, expected) {
            (1.., _) | (_, Expected::Command(Ending::MaybeSilent)) => Piece::Part(start + length),
            _ => self.finish(Piece::Last(start + length)),
        }
    }

    fn finish(&mut self, piece: Piece) -> Piece {
        if let Some(Expected::Key(key_bytes)) = self.expected.pop_front() {
            self.keys.take(key_bytes.into());
        }
        piece
    }
}

/// The length of a whole `VALUE` line for `key` as memcached writes it, and of its value. It is the
/// commonest line, and this takes one look at each byte.
fn value_line<'a>(input: &'a [u8], key: &[u8]) -> Option<(usize, u32)> {
    let number = |text: &'a [u8]| {
        let text = text.strip_prefix(b" ")?;
        let length = text
            .iter()
            .take(21)
            .position(|byte| !byte.is_ascii_digit())?;
        Some(text.split_at(length)).filter(|_| length > 0)
    };
    let (_flags, rest) = number(input.strip_prefix(b"VALUE ")?.strip_prefix(key)?)?;
    let (digits, rest) = number(rest)?;
    let rest = number(rest).map_or(rest, |(_unique, rest)| rest);
    let add = |sum: u32, digit: &u8| sum.checked_mul(10)?.checked_add(u32::from(digit - b'0'));
    let length = input.len() - rest.strip_prefix(b"\r\n")?.len();
    Some((length, digits.iter().try_fold(0, add)?))
}

impl Verb {
    /// The time to live that it gives the items that it finds, if it does.
    pub fn expiry(self) -> Option<i32> {
        match self {
            Self::Get | Self::Gets => None,
            Self::Gat(expiry) | Self::Gats(expiry) => Some(expiry),
        }
    }

    /// Returns how many bytes it wrote.
    fn write(self, out: &mut Vec<u8>) -> usize {
        let start = out.len();
        out.extend_from_slice(match self {
            Self::Get => b"get",
            Self::Gets => b"gets",
            Self::Gat(_) => b"gat ",
            Self::Gats(_) => b"gats ",
        });
        if let Some(expiry) = self.expiry() {
            put_number(out, expiry);
        }
        out.len() - start
    }
}

/// A server that wants a login would take one client's for the whole link.
pub fn judge_opening(reply: &[u8]) -> Verdict {
    match Line(reply).word(0) {
        b"VERSION" => Verdict::Fine,
        b"CLIENT_ERROR" => Verdict::Error,
        _ => Verdict::Unavailable,
    }
}
