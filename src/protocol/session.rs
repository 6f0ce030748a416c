//! A client's side, in either protocol.

use super::{Dispatcher, Failure, Outcome, Protocol, SavedSession, Step, memcached, redis};

pub enum Session {
    Redis(redis::Session),
    Memcached(memcached::Session),
}

/// How a client's reply is made from the backends' replies.
pub enum Join {
    /// One reply, as it is.
    Pass,
    Redis(Box<redis::Join>),
    Memcached(memcached::Join),
}

/// What a worker's sessions share, so that a request allocates nothing.
#[derive(Default)]
pub struct Workspace {
    pub(super) redis: redis::Workspace,
    pub(super) line: Vec<u8>,
}

impl Workspace {
    /// For when the pool has other backends.
    pub fn forget_backends(&mut self) {
        *self = Self::default();
    }

    /// Gives back what large requests made it take.
    pub fn shrink(&mut self) {
        self.redis.shrink();
    }
}

impl Session {
    pub fn new(protocol: Protocol) -> Self {
        match protocol {
            Protocol::Redis => Self::Redis(redis::Session::default()),
            Protocol::Memcached => Self::Memcached(memcached::Session::default()),
        }
    }

    pub fn protocol(&self) -> Protocol {
        match self {
            Self::Redis(_) => Protocol::Redis,
            Self::Memcached(_) => Protocol::Memcached,
        }
    }

    /// A `SCAN` under way is left out, since its request is still in the input.
    pub fn save(&self) -> SavedSession {
        match self {
            Self::Redis(session) => SavedSession::Redis(session.save()),
            Self::Memcached(session) => SavedSession::Memcached(session.save()),
        }
    }

    /// `None` if no session could have been in that state.
    pub fn restore(saved: SavedSession) -> Option<Self> {
        Some(match saved {
            SavedSession::Redis(saved) => Self::Redis(redis::Session::restore(saved)?),
            SavedSession::Memcached(saved) => Self::Memcached(memcached::Session::restore(saved)),
        })
    }

    /// Deals with the front of `input`, which begins where the last [`Step::Took`] ended.
    #[inline]
    pub fn step(&mut self, input: &[u8], space: &mut Workspace, to: &mut impl Dispatcher) -> Step {
        match self {
            Self::Redis(session) => session.step(input, &mut space.redis, to),
            Self::Memcached(session) => session.step(input, &mut space.line, to),
        }
    }

    /// Whether the next reply needs no change, so that it can be moved instead of copied.
    pub fn passes(&self, join: &Join) -> bool {
        match (self, join) {
            (Self::Memcached(session), Join::Memcached(join)) => session.passes(join),
            _ => matches!(join, Join::Pass),
        }
    }

    /// Appends the client's reply to `out`. Replies are joined in the order of their requests.
    #[inline]
    pub fn join(&mut self, join: &Join, parts: &[Outcome<'_>], out: &mut Vec<u8>) {
        match (self, join, parts) {
            (_, Join::Pass, [Ok(reply)]) => out.extend_from_slice(reply),
            (Self::Memcached(session), Join::Memcached(join), _) => session.join(join, parts, out),
            (_, Join::Redis(join), _) => join.write(parts, out),
            (session, ..) => {
                if let Some(failure) = parts.iter().find_map(|part| part.err()) {
                    session.write_failure(failure, out);
                }
            }
        }
    }

    pub fn write_failure(&self, failure: &Failure, out: &mut Vec<u8>) {
        match self {
            Self::Redis(_) => out.extend(redis::failure(failure)),
            Self::Memcached(_) => memcached::write_failure(failure, out),
        }
    }

    /// Bytes of requests that have been taken and not yet sent.
    pub fn held_bytes(&self) -> usize {
        match self {
            Self::Redis(session) => session.held_bytes(),
            Self::Memcached(_) => 0,
        }
    }

    /// Whether it is part of the way through a request that it has begun to take, or a transaction.
    pub fn is_in_request(&self) -> bool {
        match self {
            Self::Redis(session) => session.is_in_request(),
            Self::Memcached(session) => session.is_in_request(),
        }
    }

    /// What puts a backend connection that has this client's identity in the rest of its state.
    pub fn preface(&self) -> Preface {
        match self {
            Self::Redis(session) => session.preface(),
            Self::Memcached(_) => Preface::default(),
        }
    }
}

/// Requests that go ahead of a relayed client's own, and whose replies it must not see.
#[derive(Default)]
pub struct Preface {
    pub bytes: Vec<u8>,
    pub commands: u32,
}
