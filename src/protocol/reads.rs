//! Reads whose replies can serve more than one client.

use std::borrow::Cow;

use xxhash_rust::xxh3::xxh3_64;

use super::{Request, memcached, redis};
use crate::placement::{Heat, KeyHash};

/// A key that is about to be read, as the router has counted it.
#[derive(Clone, Copy)]
pub struct KeyRead {
    /// Of the whole cache key.
    pub key: KeyHash,
    pub routing_key: KeyHash,
    pub heat: Heat,
}

/// What a read's reply holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    /// What one key has.
    Value,
    /// A value for each of some keys.
    Values,
}

/// A read that has been kept, to be compared with others or sent later.
pub struct KeptRead {
    /// The request without its bytes.
    form: Request<'static>,
    bytes: Box<[u8]>,
}

impl<'a> Request<'a> {
    fn with_bytes(self, bytes: &[u8]) -> Request<'_> {
        match self {
            Self::Redis { commands, .. } => Request::Redis { bytes, commands },
            Self::Memcached(memcached::Request::Key(verb, _)) => {
                Request::Memcached(memcached::Request::Key(verb, bytes))
            }
            Self::Memcached(memcached::Request::Command { ending, .. }) => {
                Request::Memcached(memcached::Request::Command {
                    line: bytes,
                    data: b"",
                    ending,
                })
            }
        }
    }

    /// Equal for identical reads of `key`. A collision only keeps a read from being shared.
    #[inline]
    pub fn hash_with(self, seed: u64, key: KeyRead) -> u64 {
        let own = match self {
            Self::Memcached(memcached::Request::Key(verb, _)) => {
                key.key.get() ^ u64::from(verb == memcached::Verb::Get)
            }
            _ => xxh3_64(self.bytes()[0]),
        };
        own ^ seed
    }

    /// It must have no data, and no read has.
    pub fn keep(self) -> KeptRead {
        KeptRead {
            form: self.with_bytes(b""),
            bytes: self.bytes()[0].into(),
        }
    }
}

impl KeptRead {
    pub fn request(&self) -> Request<'_> {
        self.form.with_bytes(&self.bytes)
    }

    /// Its reply, as every client but the first that shares it should get it. memcached tells only one
    /// reader of a stale item to fetch it again.
    pub fn reply_for_others<'a>(&self, reply: &'a [u8]) -> Cow<'a, [u8]> {
        let is_meta = matches!(
            self.form,
            Request::Memcached(memcached::Request::Command { .. })
        );
        match is_meta.then(|| memcached::win_flag_at(reply)).flatten() {
            Some(at) => [&reply[..at], b"Z", &reply[at + 1..]].concat().into(),
            None => reply.into(),
        }
    }
}

impl Found {
    /// The hits and the misses in a whole reply. An error has neither.
    #[inline]
    pub fn count(self, protocol: super::Protocol, reply: &[u8]) -> [u64; 2] {
        match protocol {
            super::Protocol::Redis => redis::count_found(self, reply),
            super::Protocol::Memcached => match reply {
                [] | [b'E', b'N', ..] => [0, 1],
                [b'V', b'A', ..] | [b'H', b'D', ..] => [1, 0],
                _ => [0, 0],
            },
        }
    }
}
