//! The test protocol, in which both ends know every byte that should arrive.
//!
//! A request is its number, the length of its body and the length of the reply, then the body.
//! The body and the reply are slices of one random pattern, at an offset set by the number, so a
//! byte that is lost, repeated, altered or given to the wrong connection is noticed.

use std::{
    borrow::Cow,
    collections::VecDeque,
    io::{self, IoSlice, Write},
    sync::LazyLock,
};

use anyhow::{Result, ensure};

pub const HEAD_BYTES: usize = 16;
const MAX_VALUE_BYTES: usize = 1 << 20;
/// A prime, so that neighbouring requests never share an offset.
const OFFSETS: usize = 65_521;

static PATTERN: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut pattern = vec![0; MAX_VALUE_BYTES + OFFSETS];
    fastrand::Rng::with_seed(1).fill(&mut pattern);
    pattern
});

pub struct Request {
    pub number: u64,
    pub body_bytes: usize,
    pub reply_bytes: usize,
}

impl Request {
    pub fn encode(&self) -> [u8; HEAD_BYTES] {
        let lengths = (self.body_bytes as u128) << 32 | self.reply_bytes as u128;
        (u128::from(self.number) << 64 | lengths).to_be_bytes()
    }

    pub fn decode(head: [u8; HEAD_BYTES]) -> Result<Self> {
        let bits = u128::from_be_bytes(head);
        let request = Self {
            number: (bits >> 64) as u64,
            body_bytes: (bits >> 32) as u32 as usize,
            reply_bytes: bits as u32 as usize,
        };
        let longest = request.body_bytes.max(request.reply_bytes);
        ensure!(longest <= MAX_VALUE_BYTES, "a request arrived damaged");
        Ok(request)
    }

    pub fn body(&self) -> &'static [u8] {
        slice(!self.number, self.body_bytes)
    }

    pub fn reply(&self) -> &'static [u8] {
        slice(self.number, self.reply_bytes)
    }
}

fn slice(number: u64, length: usize) -> &'static [u8] {
    let offset = (number.wrapping_mul(64) % OFFSETS as u64) as usize;
    &PATTERN[offset..offset + length]
}

/// Compares as much as both have, and advances both past it.
pub fn verify(expected: &mut &[u8], received: &mut &[u8]) -> Result<()> {
    let length = expected.len().min(received.len());
    ensure!(
        expected[..length] == received[..length],
        "the bytes that arrived are not the bytes that were sent"
    );
    (*expected, *received) = (&expected[length..], &received[length..]);
    Ok(())
}

/// Bytes waiting to be sent. Small pieces are joined, and large ones are never copied.
#[derive(Default)]
pub struct Outbox {
    pieces: VecDeque<Cow<'static, [u8]>>,
}

impl Outbox {
    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    pub fn copy(&mut self, bytes: &[u8]) {
        match self.pieces.back_mut() {
            Some(Cow::Owned(last)) => last.extend_from_slice(bytes),
            _ if bytes.is_empty() => {}
            _ => self.pieces.push_back(bytes.to_vec().into()),
        }
    }

    pub fn push(&mut self, bytes: &'static [u8]) {
        match bytes.len() {
            ..=1024 => self.copy(bytes),
            _ => self.pieces.push_back(bytes.into()),
        }
    }

    /// Makes one write, of about `limit_bytes` at most.
    pub fn send(&mut self, mut socket: impl Write, limit_bytes: usize) -> io::Result<()> {
        let limited = |index: usize| {
            let piece = self.pieces.get(index).map_or(&[][..], |piece| piece);
            IoSlice::new(&piece[..piece.len().min(limit_bytes)])
        };
        let (first, second) = (limited(0), limited(1));
        let mut sent = match first.len() < limit_bytes && !second.is_empty() {
            true => socket.write_vectored(&[first, second])?,
            false => socket.write(&first)?,
        };
        while let Some(piece) = self.pieces.front_mut() {
            if sent < piece.len() {
                match piece {
                    Cow::Borrowed(bytes) => *bytes = &bytes[sent..],
                    Cow::Owned(bytes) => drop(bytes.drain(..sent)),
                }
                break;
            }
            sent -= piece.len();
            self.pieces.pop_front();
        }
        Ok(())
    }
}
