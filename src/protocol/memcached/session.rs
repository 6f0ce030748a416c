//! One memcached client: what becomes of its next request.

use super::exchange::{Ending, Request, VERSION, Verb};
use super::join::{Join, meta_miss, write_failure};
use super::line::{self, BAD_FORMAT, ERROR, Line, MAX_KEY_BYTES, MAX_SENT_LINE_BYTES};
use super::storage::{Storage, removal};
use crate::protocol::{self, Cause, Dispatcher, Failure, Outcome, Step, hash_of};

/// The longest line that is not a retrieval. Past it the connection is closed, as memcached would.
const MAX_LINE_BYTES: usize = 16 << 10;
const BINARY_MAGIC: u8 = 0x80;
const BINARY_HEADER_BYTES: usize = 24;
const USE_TCP: &str = "is not supported with key = \"request\"; use a pool with protocol = \"tcp\"";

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

fn command<'a>(line: &'a [u8], data: &'a [u8], ending: Ending) -> protocol::Request<'a> {
    protocol::Request::Memcached(Request::Command { line, data, ending })
}

impl Session {
    pub fn step(&mut self, input: &[u8], scratch: &mut Vec<u8>, to: &mut impl Dispatcher) -> Step {
        if !self.speaks_text && input.first() == Some(&BINARY_MAGIC) {
            return refuse_binary(input, to);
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
            } => self.next_key(
                verb,
                Line(&input[..key_bytes as usize]),
                other_bytes as usize,
                to,
            ),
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
            refuse_size(limit, to);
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
        match verb {
            b"get" | b"gets" | b"gat" | b"gats" => match retrieval(verb, rest) {
                Ok(_) if length > to.request_room().0 => refuse_size(to.request_room().1, to),
                Ok((verb, keys)) => {
                    let start = line.0.len() - keys.0.len();
                    return match self.next_key(verb, keys, length - line.0.len(), to) {
                        Step::Took(taken) => Step::Took(start + taken),
                        step => step,
                    };
                }
                Err(error) => to.reply(error),
            },
            b"set" | b"add" | b"replace" | b"append" | b"prepend" | b"cas" | b"ms" => {
                return self.store(line, &input[length..], length, scratch, to);
            }
            b"delete" | b"incr" | b"decr" | b"touch" | b"mg" | b"md" | b"ma" | b"me"
            | b"flush_all" | b"verbosity"
                if line.0.len() > MAX_SENT_LINE_BYTES =>
            {
                to.reply(if line.ends_with_noreply() {
                    b""
                } else {
                    BAD_FORMAT
                });
            }
            b"delete" | b"incr" | b"decr" | b"touch" => {
                let (ending, join) = match Line(rest.0).split_word() {
                    Some((_, after_key)) if after_key.ends_with_noreply() => {
                        (Ending::MaybeSilent, Join::NoReply.into())
                    }
                    // memcached is silent here too, for some commands, if the key is "noreply".
                    _ if line.ends_with_noreply() => (Ending::MaybeSilent, protocol::Join::Pass),
                    _ => (Ending::One, protocol::Join::Pass),
                };
                to.send(
                    to.backend_for(hash_of(line.word(1))),
                    command(line.0, b"", ending),
                    join,
                );
            }
            b"mg" | b"md" | b"ma" | b"me" => {
                let ending = if line.has_flag(b'q') {
                    Ending::MaybeSilent
                } else {
                    Ending::One
                };
                // With `N`, a miss creates the item, and the client expects to hear so.
                let join = match verb == b"mg" && !line.has_flag(b'N') {
                    true => Join::MetaGet(meta_miss(line)).into(),
                    false => protocol::Join::Pass,
                };
                to.send(
                    to.backend_for(line.meta_key_hash()),
                    command(line.0, b"", ending),
                    join,
                );
            }
            b"mn" => to.reply(b"MN\r\n"),
            b"quit" => return Step::Close,
            b"version" => to.send_to_all(VERSION, Join::First.into()),
            b"flush_all" | b"verbosity" => match line.ends_with_noreply() {
                true => to.send_to_all(
                    command(line.0, b"", Ending::MaybeSilent),
                    Join::NoReply.into(),
                ),
                false => to.send_to_all(command(line.0, b"", Ending::One), Join::First.into()),
            },
            b"stats" => match rest.word(0) {
                b"" => to.send_to_all(command(b"stats", b"", Ending::Stats), Join::Stats.into()),
                b"reset" => to.send_to_all(
                    command(b"stats reset", b"", Ending::One),
                    Join::First.into(),
                ),
                b"settings" => {
                    to.send_to_all(
                        command(b"stats settings", b"", Ending::Stats),
                        Join::First.into(),
                    );
                }
                _ if to.connection_backend().is_some() => return relay(length, to),
                b"items" | b"slabs" | b"sizes" | b"conns" | b"cachedump" | b"detail"
                | b"extstore" => {
                    refuse("this kind of stats", to);
                }
                _ => to.reply(ERROR),
            },
            _ if to.connection_backend().is_some() => return relay(length, to),
            b"cache_memlimit" | b"shutdown" | b"slabs" | b"lru" | b"lru_crawler" | b"watch"
            | b"extstore" | b"refresh_certs" | b"misbehave" => refuse("this command", to),
            // memcached hangs up, so that a web page cannot make a browser send it commands.
            _ if line
                .words()
                .last()
                .is_some_and(|word| word.starts_with(b"HTTP/")) =>
            {
                return Step::Close;
            }
            _ => to.reply(ERROR),
        }
        Step::Took(length)
    }

    fn next_key(
        &mut self,
        verb: Verb,
        keys: Line<'_>,
        other_bytes: usize,
        to: &mut impl Dispatcher,
    ) -> Step {
        let mut rest = keys;
        if let Some((key, after)) = keys.split_word() {
            let request = protocol::Request::Memcached(Request::Key(verb, key));
            to.send(to.backend_for(hash_of(key)), request, Join::Value.into());
            rest = after;
        }
        if rest.0.iter().all(|&byte| byte == b' ') {
            to.join_last(0, Join::End.into());
            return Step::Took(keys.0.len() + other_bytes);
        }
        self.state = State::Keys {
            verb,
            key_bytes: rest.0.len() as u32,
            other_bytes: other_bytes as u32,
        };
        Step::Took(keys.0.len() - rest.0.len())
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
                false => refuse_size(limit, to),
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

fn refuse(what: &str, to: &mut impl Dispatcher) {
    to.reply(format!("CLIENT_ERROR hrw-proxy: {what} {USE_TCP}\r\n").as_bytes());
}

fn refuse_size(limit: Cause, to: &mut impl Dispatcher) {
    fail(&limit.into(), to);
}

fn fail(failure: &Failure, to: &mut impl Dispatcher) {
    let mut error = Vec::new();
    write_failure(failure, &mut error);
    to.count(failure.cause);
    to.reply(&error);
}

/// For a line of `length` bytes that cannot share a link.
fn relay(length: usize, to: &mut impl Dispatcher) -> Step {
    to.failure().map_or(Step::Relay, |failure| {
        fail(&failure, to);
        Step::Took(length)
    })
}

/// Answers the first request in its own form, with the status "not supported".
fn refuse_binary(input: &[u8], to: &mut impl Dispatcher) -> Step {
    if to.connection_backend().is_some() && to.failure().is_none() {
        return Step::Relay;
    }
    let Some(request) = input.get(..BINARY_HEADER_BYTES) else {
        return Step::NeedInput;
    };
    let unsupported = || format!("hrw-proxy: the binary protocol {USE_TCP}");
    let message = to
        .failure()
        .map_or_else(unsupported, |failure| failure.to_string());
    let (opcode, opaque) = (request[1], &request[12..16]);
    let start = [0x81, opcode, 0, 0, 0, 0, 0, 0x83];
    let length = (message.len() as u32).to_be_bytes();
    to.reply(&[&start[..], &length, opaque, &[0; 8], message.as_bytes()].concat());
    Step::Close
}
