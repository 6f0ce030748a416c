//! A backend's side of a link: requests go in, and each one's reply is found again.

use super::memcached::Ending;
use super::{Identity, Protocol, memcached, redis};

/// What is sent to a backend, and how its reply ends.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Request<'a> {
    /// Whole commands. Only the last one's reply is wanted.
    Redis {
        bytes: &'a [u8],
        commands: u32,
    },
    Memcached(memcached::Request<'a>),
}

impl<'a> Request<'a> {
    pub(super) fn redis(bytes: &'a [u8]) -> Self {
        Self::Redis { bytes, commands: 1 }
    }

    /// The request without the bytes that end it, and those bytes, if they go on a link as they are.
    pub fn split_end(self) -> Option<(Self, &'a [u8])> {
        match self {
            Self::Redis { bytes, commands } => Some((
                Self::Redis {
                    bytes: b"",
                    commands,
                },
                bytes,
            )),
            Self::Memcached(memcached::Request::Command {
                line,
                data,
                ending: Ending::One,
            }) => Some((memcached::command(line, b"", Ending::One), data)),
            Self::Memcached(_) => None,
        }
    }

    /// The bytes that say what is asked, and the data that follows them.
    pub fn bytes(self) -> [&'a [u8]; 2] {
        match self {
            Self::Redis { bytes, .. } | Self::Memcached(memcached::Request::Key(_, bytes)) => {
                [bytes, b""]
            }
            Self::Memcached(memcached::Request::Command { line, data, .. }) => [line, data],
        }
    }
}

/// What the first bytes of a link's input are. Each variant has their number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece {
    /// Too few to tell. Call again with these and more.
    Incomplete,
    /// Nobody wants them.
    Skip(usize),
    /// They belong to the oldest request's reply, and more will.
    Part(usize),
    /// They end that reply.
    Last(usize),
}

/// Bytes that are no reply to what was asked. Nothing that follows them can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("it sent something that is not the reply that was due; check the pool's protocol")]
pub struct Malformed;

/// What a reply says about the server, or about the link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Fine,
    /// The request was refused.
    Error,
    /// The server cannot serve anyone.
    Unavailable,
}

pub enum Conversation {
    Redis(redis::Replies),
    Memcached(Box<memcached::Exchange>),
}

impl Conversation {
    pub fn new(protocol: Protocol) -> Self {
        match protocol {
            Protocol::Redis => Self::Redis(redis::Replies::default()),
            Protocol::Memcached => Self::Memcached(Box::default()),
        }
    }

    /// Appends `request` to the link's unsent bytes.
    #[inline]
    pub fn write(&mut self, request: Request<'_>, out: &mut Vec<u8>) {
        match (self, request) {
            (Self::Redis(replies), Request::Redis { bytes, commands }) => {
                replies.write(bytes, commands, out);
            }
            (Self::Memcached(exchange), Request::Memcached(request)) => {
                exchange.write(request, out);
            }
            _ => debug_assert!(false, "a pool's sessions and links have one protocol"),
        }
    }

    /// Says that the bytes written so far may be sent, so that nothing more is merged into them.
    pub fn seal(&mut self) {
        if let Self::Memcached(exchange) = self {
            exchange.seal();
        }
    }

    #[inline]
    pub fn read(&mut self, input: &[u8]) -> Result<Piece, Malformed> {
        match self {
            Self::Redis(replies) => replies.read(input),
            Self::Memcached(exchange) => exchange.read(input),
        }
    }

    /// How many of the next bytes are the rest of one value, and so one piece whatever they are.
    pub fn value_bytes_left(&self) -> usize {
        match self {
            Self::Redis(replies) => replies.value_bytes_left(),
            Self::Memcached(exchange) => exchange.value_bytes_left,
        }
    }

    /// Writes the requests that give a new connection its identity, and returns their number. Nothing
    /// else may be sent until each has passed [`judge_opening`](Self::judge_opening).
    pub fn write_opening(&mut self, identity: &Identity, out: &mut Vec<u8>) -> usize {
        if let Self::Memcached(_) = self {
            self.write(memcached::VERSION, out);
            return 1;
        }
        let commands = redis::opening(identity);
        for command in &commands {
            self.write(Request::redis(command), out);
        }
        commands.len()
    }

    /// Whether `identity` can come to need a password, which an open connection is not told.
    pub fn has_recheck(&self, identity: &Identity) -> bool {
        matches!(self, Self::Redis(_)) && identity.login.is_none()
    }

    /// Writes a request that then fails as an opening would.
    pub fn write_recheck(&mut self, out: &mut Vec<u8>) {
        self.write(Request::redis(redis::RECHECK), out);
    }

    #[inline]
    pub fn judge(&self, reply: &[u8]) -> Verdict {
        match self {
            Self::Redis(_) => redis::judge(reply),
            Self::Memcached(_) => Verdict::Fine,
        }
    }

    /// Judges the reply to an opening request, or to a recheck. With [`Verdict::Error`] comes what the
    /// clients are told.
    pub fn judge_opening<'a>(&self, identity: &Identity, reply: &'a [u8]) -> (Verdict, &'a [u8]) {
        match self {
            Self::Redis(_) => redis::judge_opening(identity, reply),
            Self::Memcached(_) => (memcached::judge_opening(reply), reply),
        }
    }
}
