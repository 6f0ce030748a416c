//! The lines of commands that carry data.
//!
//! A server that refuses such a line reads the data as commands. So each is checked here, refused in
//! the server's words, and sent only in a form that the server is sure to take.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::exchange::{Ending, command};
use super::join::Join;
use super::line::{self, BAD_FORMAT, ERROR, Line, MAX_KEY_BYTES, MAX_SENT_LINE_BYTES};
use crate::protocol::bytes::put_number;
use crate::protocol::{self, CacheKey, Dispatcher, Scope};

const MAX_META_WORDS: usize = 19;
/// The longest key whose base64 form a server takes.
const MAX_ENCODED_KEY_BYTES: usize = MAX_KEY_BYTES / 4 * 3;

pub struct Storage {
    /// With the line end after it.
    pub data_bytes: usize,
    pub ending: Ending,
    pub noreply: bool,
}

impl Storage {
    /// Checks `line` and writes the one to send. An error is the reply.
    pub fn parse(line: Line<'_>, out: &mut Vec<u8>) -> Result<Self, &'static [u8]> {
        out.clear();
        match line.word(0) {
            b"ms" => Self::meta(line, out),
            _ => Self::classic(line, out),
        }
    }

    fn classic(line: Line<'_>, out: &mut Vec<u8>) -> Result<Self, &'static [u8]> {
        let (mut words, mut count) = ([&b""[..]; 8], 0);
        for (place, word) in words.iter_mut().zip(line.words()) {
            (*place, count) = (word, count + 1);
        }
        let [verb, key, flags, expiry, length, unique, ..] = words;
        let needed = 5 + usize::from(verb == b"cas");
        if !(needed..=needed + 1).contains(&count) {
            return Err(ERROR);
        }
        let noreply = words[count - 1] == b"noreply";
        let mut write = || {
            let data_bytes = data_bytes(length).filter(|_| key.len() <= MAX_KEY_BYTES)?;
            for piece in [verb, b" ", key, b" "] {
                out.extend_from_slice(piece);
            }
            put_number(out, line::number::<u64>(flags)? as u32);
            out.push(b' ');
            put_number(out, line::expiry(expiry)?);
            out.push(b' ');
            put_number(out, data_bytes - 2);
            if verb == b"cas" {
                out.push(b' ');
                put_number(out, line::number::<u64>(unique)?);
            }
            Some(data_bytes)
        };
        Ok(Self {
            data_bytes: write().ok_or(if noreply { &b""[..] } else { BAD_FORMAT })?,
            ending: Ending::One,
            noreply,
        })
    }

    fn meta(line: Line<'_>, out: &mut Vec<u8>) -> Result<Self, &'static [u8]> {
        match line.words().count() {
            1 => return Err(ERROR),
            _ if line.word(1).len() > MAX_KEY_BYTES => return Err(BAD_FORMAT),
            count if count > MAX_META_WORDS => {
                return Err(b"CLIENT_ERROR options flags too long\r\n");
            }
            _ if line.0.len() > MAX_SENT_LINE_BYTES => return Err(BAD_FORMAT),
            _ => out.extend_from_slice(line.0),
        }
        Ok(Self {
            data_bytes: data_bytes(line.word(2)).ok_or(BAD_FORMAT)?,
            ending: Ending::of_meta(line),
            noreply: false,
        })
    }

    pub fn join(&self) -> protocol::Join {
        match self.noreply {
            true => Join::Silent.into(),
            false => protocol::Join::Pass,
        }
    }
}

fn data_bytes(word: &[u8]) -> Option<usize> {
    let length = line::number::<i32>(word).filter(|length| *length >= 0)?;
    Some(length.checked_add(2)? as usize)
}

/// Tells the router of a key that may change. Returns `false` instead if no server could hold that key.
pub fn will_write(backend: usize, key: CacheKey<'_>, to: &mut impl Dispatcher) -> bool {
    let is_valid = match key.text.len() {
        1..=MAX_ENCODED_KEY_BYTES => true,
        length => (1..=MAX_KEY_BYTES).contains(&length) && !needs_base64(key.text),
    };
    if is_valid {
        to.will_write(backend, key, Scope::Key);
    }
    is_valid
}

/// Sends a request that may change `key`. It `is_unconfirmed` if it would replace a value, and its client
/// would not hear that it had failed to.
pub fn send_write(
    backend: usize,
    key: CacheKey<'_>,
    request: protocol::Request<'_>,
    join: protocol::Join,
    is_unconfirmed: bool,
    to: &mut impl Dispatcher,
) {
    match will_write(backend, key, to) && is_unconfirmed {
        true => to.send_unconfirmed(backend, key.text, request, join),
        false => to.send(backend, request, join),
    }
}

fn needs_base64(key: &[u8]) -> bool {
    key == b"noreply" || memchr::memchr3(b' ', b'\n', 0, key).is_some()
}

/// The request that deletes `key`, written into `line`.
pub fn removal<'a>(key: &[u8], line: &'a mut Vec<u8>) -> protocol::Request<'a> {
    *line = match needs_base64(key) {
        true => format!("md {} b", BASE64_STANDARD.encode(key)).into(),
        false => [b"delete ", key].concat(),
    };
    command(line, b"", Ending::One)
}
