//! The lines of commands that carry data.
//!
//! A server that refuses such a line reads the data as commands. So each is checked here, refused in
//! the server's words, and sent only in a form that the server is sure to take.

use super::exchange::Ending;
use super::join::Join;
use super::line::{self, BAD_FORMAT, ERROR, Line, MAX_KEY_BYTES, MAX_SENT_LINE_BYTES};
use crate::placement::KeyHash;
use crate::protocol::bytes::put_number;
use crate::protocol::{self, hash_of};

const MAX_META_WORDS: usize = 19;

pub struct Storage {
    pub key: KeyHash,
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
            key: hash_of(key),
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
            key: line.meta_key_hash(),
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

/// The command that removes the old value, if `line` would have replaced it. memcached does that when
/// a value is too large, so that a failed write cannot leave stale data.
pub fn removal(line: Line<'_>) -> Option<Vec<u8>> {
    let key = line.word(1);
    match line.word(0) {
        b"set" => Some([b"delete ", key].concat()),
        b"ms" if line.has_flag(b'b') => Some([b"md ", key, b" b"].concat()),
        b"ms" => Some([b"md ", key].concat()),
        _ => None,
    }
}
