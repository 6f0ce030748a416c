//! One memcached client: where its requests end, and those that take more than a step.

use super::exchange::{Ending, Request, VERSION, Verb, command};
use super::join::Join;
use super::line::{self, BAD_FORMAT, ERROR, Line, MAX_KEY_BYTES};
use super::one_line;
use super::refusal::{self, BINARY_MAGIC};
use super::storage::{Storage, removal};
use crate::protocol::{self, Dispatcher, Failure, Outcome, Step, hash_of};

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
    /// Keys are taken one at a time, so that a long retrieval is held back like a pipeline. The line
    /// has this many bytes of keys left, and then some that are not.
    Keys {
        verb: Verb,
        key_bytes: u32,
        other_bytes: u32,
    },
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
            State::Keys {
                verb,
                key_bytes,
                other_bytes,
            } => {
                let keys = Line(&input[..key_bytes as usize]);
                Step::Took(self.next_key(verb, keys, other_bytes as usize, to))
            }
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

    pub fn join(&mut self, join: &Join, parts: &[Outcome<'_>], out: &mut Vec<u8>) {
        join.write(parts, &mut self.failed_retrieval, out);
    }

    pub fn is_in_request(&self) -> bool {
        !matches!(self.state, State::Line { .. })
    }

    fn unfinished_line(&mut self, input: &[u8], to: &mut impl Dispatcher) -> Step {
        let (room, limit) = to.request_room();
        let is_retrieval = || {
            let start = Line(&input[..MAX_LINE_BYTES]);
            matches!(start.word(0), b"get" | b"gets" | b"gat" | b"gats")
        };
        if input.len() > MAX_LINE_BYTES && !is_retrieval() {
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
        let (verb, rest) = line.split_word().unwrap_or((b"", line));
        let (room, limit) = to.request_room();
        match verb {
            b"get" | b"gets" | b"gat" | b"gats" => match retrieval(verb, rest) {
                Ok(_) if length > room => refusal::fail(&limit.into(), to),
                Ok((verb, keys)) => {
                    let start = line.0.len() - keys.0.len();
                    return Step::Took(
                        start + self.next_key(verb, keys, length - line.0.len(), to),
                    );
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

    /// Sends the first of `keys`, and returns how many bytes it is done with.
    fn next_key(
        &mut self,
        verb: Verb,
        keys: Line<'_>,
        other_bytes: usize,
        to: &mut impl Dispatcher,
    ) -> usize {
        let mut rest = keys;
        if let Some((key, after)) = keys.split_word() {
            let request = protocol::Request::Memcached(Request::Key(verb, key));
            to.send(to.backend_for(hash_of(key)), request, Join::Value.into());
            rest = after;
        }
        if rest.0.iter().all(|&byte| byte == b' ') {
            to.join_last(0, Join::End.into());
            return keys.0.len() + other_bytes;
        }
        self.state = State::Keys {
            verb,
            key_bytes: rest.0.len() as u32,
            other_bytes: other_bytes as u32,
        };
        keys.0.len() - rest.0.len()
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
        let (backend, (room, limit)) = (to.backend_for(storage.key), to.request_room());
        if line_bytes + storage.data_bytes > room {
            if let Some(removal) = removal(line) {
                to.send(
                    backend,
                    command(&removal, b"", Ending::One),
                    Join::Silent.into(),
                );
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
        to.send(
            backend,
            command(scratch, data, storage.ending),
            storage.join(),
        );
        Step::Took(line_bytes + data.len())
    }
}

/// The verb and the keys of a valid retrieval. An error is the reply.
fn retrieval<'a>(verb: &[u8], rest: Line<'a>) -> Result<(Verb, Line<'a>), &'static [u8]> {
    let (first, after) = rest.split_word().ok_or(ERROR)?;
    let expiry = || line::expiry(first).ok_or(&b"CLIENT_ERROR invalid exptime argument\r\n"[..]);
    let (verb, keys) = match verb {
        b"get" => (Verb::Get, rest),
        b"gets" => (Verb::Gets, rest),
        b"gat" => (Verb::Gat(expiry()?), after),
        _ => (Verb::Gats(expiry()?), after),
    };
    // On a link, such a key would also cost other clients their replies.
    match keys.0.len() > MAX_KEY_BYTES && keys.words().any(|key| key.len() > MAX_KEY_BYTES) {
        true => Err(BAD_FORMAT),
        false => Ok((verb, keys)),
    }
}
