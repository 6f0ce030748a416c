//! `get`, `gets`, `gat` and `gats`. Keys are taken one at a time, so that a long retrieval is held back
//! like a pipeline.

use super::exchange::{Request, Verb};
use super::join::Join;
use super::line::{self, BAD_FORMAT, ERROR, Line, MAX_KEY_BYTES};
use super::storage::will_write;
use crate::protocol::{self, CacheKey, Dispatcher, Found};

/// What is left of a retrieval's line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Retrieval {
    pub verb: Verb,
    pub key_bytes: u32,
    /// They follow the keys, and end the line.
    pub other_bytes: u32,
}

pub fn is_retrieval(verb: &[u8]) -> bool {
    matches!(verb, b"get" | b"gets" | b"gat" | b"gats")
}

impl Retrieval {
    /// Checks a line that has `length` bytes with its end, and says where its keys begin. An error is
    /// the reply.
    pub fn parse(line: Line<'_>, length: usize) -> Result<(Self, usize), &'static [u8]> {
        let (verb, rest) = line.split_word().ok_or(ERROR)?;
        let (first, after) = rest.split_word().ok_or(ERROR)?;
        let expiry =
            || line::expiry(first).ok_or(&b"CLIENT_ERROR invalid exptime argument\r\n"[..]);
        let (verb, keys) = match verb {
            b"get" => (Verb::Get, rest),
            b"gets" => (Verb::Gets, rest),
            b"gat" => (Verb::Gat(expiry()?), after),
            _ => (Verb::Gats(expiry()?), after),
        };
        // On a link, such a key would also cost other clients their replies.
        if keys.0.len() > MAX_KEY_BYTES && keys.words().any(|key| key.len() > MAX_KEY_BYTES) {
            return Err(BAD_FORMAT);
        }
        let retrieval = Self {
            verb,
            key_bytes: keys.0.len() as u32,
            other_bytes: (length - line.0.len()) as u32,
        };
        Ok((retrieval, line.0.len() - keys.0.len()))
    }

    pub fn bytes(self) -> usize {
        self.key_bytes as usize + self.other_bytes as usize
    }

    /// Sends the first key in `input`, which has all that is left. Returns what is left then.
    pub fn send_key(self, input: &[u8], to: &mut impl Dispatcher) -> Option<Self> {
        let mut rest = Line(&input[..self.key_bytes as usize]);
        if let Some((key, after)) = rest.split_word() {
            let key = CacheKey::new(key);
            let backend = to.backend_for(key.routing_key);
            let shared = match self.verb.expiry() {
                None => Some(to.will_read(backend, key)),
                Some(_) => {
                    will_write(backend, key, to);
                    None
                }
            };
            let request = protocol::Request::Memcached(Request::Key(self.verb, key.text));
            to.send_read(backend, shared, Found::Value, request, Join::Value.into());
            rest = after;
        }
        if rest.0.iter().all(|&byte| byte == b' ') {
            to.join_last(0, Join::End.into());
            return None;
        }
        let key_bytes = rest.0.len() as u32;
        Some(Self { key_bytes, ..self })
    }
}
