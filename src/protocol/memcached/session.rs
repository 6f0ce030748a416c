//! One memcached client: where its requests end, and those that take more than a step.

use super::exchange::{VERSION, Verb, command};
use super::join::Join;
use super::line::Line;
use super::one_line;
use super::refusal::{self, BINARY_MAGIC};
use super::retrieval::{Retrieval, is_retrieval};
use super::storage::{Storage, removal, send_write};
use crate::protocol::saved::{self, Position};
use crate::protocol::{CacheKey, Dispatcher, Failure, Outcome, Step};

/// The longest line that is not a retrieval. Past it the connection is closed, as memcached would.
const MAX_LINE_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct Session {
    state: State,
    /// memcached settles on text or binary at a connection's first byte.
    speaks_text: bool,
    failed_retrieval: Option<Box<Failure>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// This many bytes of the next line have no end in them.
    Line {
        searched: usize,
    },
    Keys(Retrieval),
    /// Passing over the data of a request that was refused.
    IgnoringData(usize),
    IgnoringLine,
}

impl Default for State {
    fn default() -> Self {
        Self::Line { searched: 0 }
    }
}

impl Session {
    pub fn step(&mut self, input: &[u8], scratch: &mut Vec<u8>, to: &mut impl Dispatcher) -> Step {
        if !self.speaks_text && input.first() == Some(&BINARY_MAGIC) {
            return refusal::binary(input, to);
        }
        if to.connection_backend().is_some() {
            match to.reach(VERSION) {
                None => return Step::Wait,
                Some(Err(failure)) if failure.denial.is_some() && !self.is_in_request() => {
                    return Step::Relay;
                }
                Some(Err(failure)) => to.fail_sends(failure),
                Some(Ok(())) => {}
            }
        }
        self.speaks_text = true;
        match std::mem::take(&mut self.state) {
            State::Line { searched } => match memchr::memchr(b'\n', &input[searched..]) {
                Some(end) => self.line(input, searched + end + 1, scratch, to),
                None => self.unfinished_line(input, to),
            },
            State::Keys(retrieval) if input.len() < retrieval.bytes() => {
                self.state = State::Keys(retrieval);
                Step::NeedInput
            }
            State::Keys(retrieval) => Step::Took(self.next_key(retrieval, input, to)),
            State::IgnoringData(bytes) => {
                if bytes > input.len() {
                    self.state = State::IgnoringData(bytes - input.len());
                }
                Step::Took(bytes.min(input.len()))
            }
            State::IgnoringLine => Step::Took(match memchr::memchr(b'\n', input) {
                Some(end) => end + 1,
                None => {
                    self.state = State::IgnoringLine;
                    input.len()
                }
            }),
        }
    }

    #[inline]
    pub fn join(&mut self, join: &Join, parts: &[Outcome<'_>], out: &mut Vec<u8>) {
        match parts {
            [Ok(value)] if self.passes(join) => out.extend_from_slice(value),
            _ => join.write(parts, &mut self.failed_retrieval, out),
        }
    }

    pub fn passes(&self, join: &Join) -> bool {
        matches!(join, Join::Value) && self.failed_retrieval.is_none()
    }

    pub fn is_in_request(&self) -> bool {
        !matches!(self.state, State::Line { .. })
    }

    pub fn save(&self) -> saved::Memcached {
        let position = match self.state {
            State::Line { .. } => Position::Line,
            State::Keys(Retrieval {
                verb,
                key_bytes,
                other_bytes,
            }) => Position::Keys {
                with_unique: matches!(verb, Verb::Gets | Verb::Gats(_)),
                expiry: verb.expiry(),
                key_bytes,
                other_bytes,
            },
            State::IgnoringData(bytes) => Position::IgnoringData(bytes),
            State::IgnoringLine => Position::IgnoringLine,
        };
        saved::Memcached {
            position,
            speaks_text: self.speaks_text,
            failed_retrieval: self.failed_retrieval.as_ref().map(|failure| failure.cause),
        }
    }

    pub fn restore(saved: saved::Memcached) -> Self {
        let state = match saved.position {
            Position::Line => State::default(),
            Position::Keys {
                with_unique,
                expiry,
                key_bytes,
                other_bytes,
            } => {
                let verb = match with_unique {
                    true => expiry.map_or(Verb::Gets, Verb::Gats),
                    false => expiry.map_or(Verb::Get, Verb::Gat),
                };
                State::Keys(Retrieval {
                    verb,
                    key_bytes,
                    other_bytes,
                })
            }
            Position::IgnoringData(bytes) => State::IgnoringData(bytes),
            Position::IgnoringLine => State::IgnoringLine,
        };
        Self {
            state,
            speaks_text: saved.speaks_text,
            failed_retrieval: saved.failed_retrieval.map(|cause| Box::new(cause.into())),
        }
    }

    fn unfinished_line(&mut self, input: &[u8], to: &mut impl Dispatcher) -> Step {
        let (room, limit) = to.request_room();
        if input.len() > MAX_LINE_BYTES && !is_retrieval(Line(&input[..MAX_LINE_BYTES]).word(0)) {
            to.reply(b"CLIENT_ERROR line too long\r\n");
            Step::Close
        } else if input.len() > room {
            refusal::fail(&limit.into(), to);
            self.state = State::IgnoringLine;
            Step::Took(input.len())
        } else {
            self.state = State::Line {
                searched: input.len(),
            };
            Step::NeedInput
        }
    }

    /// `input` begins with a whole line of `length` bytes.
    fn line(
        &mut self,
        input: &[u8],
        length: usize,
        scratch: &mut Vec<u8>,
        to: &mut impl Dispatcher,
    ) -> Step {
        let line = Line::new(&input[..length - 1]);
        let (room, limit) = to.request_room();
        match line.word(0) {
            verb if is_retrieval(verb) => match Retrieval::parse(line, length) {
                Ok(_) if length > room => refusal::fail(&limit.into(), to),
                Ok((retrieval, start)) => {
                    return Step::Took(start + self.next_key(retrieval, &input[start..], to));
                }
                Err(error) => to.reply(error),
            },
            b"set" | b"add" | b"replace" | b"append" | b"prepend" | b"cas" | b"ms" => {
                return self.store(line, &input[length..], length, scratch, to);
            }
            _ => return one_line::run(line, to).err().unwrap_or(Step::Took(length)),
        }
        Step::Took(length)
    }

    /// Returns how many bytes it is done with.
    fn next_key(&mut self, retrieval: Retrieval, input: &[u8], to: &mut impl Dispatcher) -> usize {
        let left = retrieval.send_key(input, to);
        self.state = left.map(State::Keys).unwrap_or_default();
        retrieval.bytes() - left.map_or(0, Retrieval::bytes)
    }

    fn store(
        &mut self,
        line: Line<'_>,
        after: &[u8],
        line_bytes: usize,
        scratch: &mut Vec<u8>,
        to: &mut impl Dispatcher,
    ) -> Step {
        let storage = match Storage::parse(line, scratch) {
            Ok(storage) => storage,
            Err(error) => {
                to.reply(error);
                return Step::Took(line_bytes);
            }
        };
        let (key, (room, limit)) = (line.key(), to.request_room());
        let key = CacheKey::new(&key);
        let backend = to.backend_for(key.routing_key);
        if line_bytes + storage.data_bytes > room {
            // As memcached does, so that a failed write cannot leave stale data.
            if matches!(line.word(0), b"set" | b"ms") {
                let request = removal(key.text, scratch);
                send_write(backend, key, request, Join::Silent.into(), true, to);
            }
            match storage.noreply {
                true => to.count(limit),
                false => refusal::fail(&limit.into(), to),
            }
            self.state = State::IgnoringData(storage.data_bytes);
            return Step::Took(line_bytes);
        }
        let Some(data) = after.get(..storage.data_bytes) else {
            return Step::NeedInput;
        };
        let request = command(scratch, data, storage.ending);
        let is_unconfirmed = storage.noreply && line.word(0) != b"add";
        send_write(backend, key, request, storage.join(), is_unconfirmed, to);
        Step::Took(line_bytes + data.len())
    }
}
