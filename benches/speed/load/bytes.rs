//! The values that are sent, and the queues in which bytes wait to be sent or to be checked.

use std::{
    borrow::Cow,
    collections::VecDeque,
    io::{self, IoSlice, Write},
    sync::LazyLock,
};

use anyhow::{Result, ensure};

pub const LARGE_BYTES: usize = 1 << 20;
pub const HUGE_BYTES: usize = 100_000_000;
/// A prime, so that neighbouring numbers never share an offset.
const OFFSETS: usize = 65_521;

/// A slice of one random pattern, at an offset set by the number. A byte that is lost, repeated,
/// altered or given to the wrong connection is therefore noticed.
pub fn value(number: usize, length: usize) -> &'static [u8] {
    fn pattern<const LENGTH: usize>() -> Vec<u8> {
        let mut pattern = vec![0; LENGTH + OFFSETS];
        fastrand::Rng::with_seed(1).fill(&mut pattern);
        pattern
    }
    static LARGE: LazyLock<Vec<u8>> = LazyLock::new(pattern::<LARGE_BYTES>);
    // Made only when needed, since it slows the start of every child process.
    static HUGE: LazyLock<Vec<u8>> = LazyLock::new(pattern::<HUGE_BYTES>);
    let pattern = if length > LARGE_BYTES { &HUGE } else { &LARGE };
    &pattern[number.wrapping_mul(64) % OFFSETS..][..length]
}

/// Compares as much as both have, and returns that length.
pub fn verify(expected: &[u8], received: &[u8]) -> Result<usize> {
    let length = expected.len().min(received.len());
    ensure!(
        expected[..length] == received[..length],
        "expected \"{:.120}\", and got \"{:.120}\"",
        expected.escape_ascii().to_string(),
        received.escape_ascii().to_string(),
    );
    Ok(length)
}

/// Small pieces are joined, and large ones are never copied.
#[derive(Clone, Default)]
pub struct Queue {
    pieces: VecDeque<Cow<'static, [u8]>>,
    length: usize,
}

impl Queue {
    pub fn len(&self) -> usize {
        self.length
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    pub fn copy(&mut self, bytes: &[u8]) -> &mut Self {
        self.length += bytes.len();
        match self.pieces.back_mut() {
            Some(Cow::Owned(last)) => last.extend_from_slice(bytes),
            _ if bytes.is_empty() => {}
            _ => {
                let mut piece = Vec::with_capacity(512);
                piece.extend_from_slice(bytes);
                self.pieces.push_back(piece.into());
            }
        }
        self
    }

    pub fn push(&mut self, bytes: &'static [u8]) -> &mut Self {
        if bytes.len() <= 1024 {
            return self.copy(bytes);
        }
        self.length += bytes.len();
        self.pieces.push_back(bytes.into());
        self
    }

    pub fn number(&mut self, number: usize) -> &mut Self {
        self.copy(itoa::Buffer::new().format(number).as_bytes())
    }

    /// Makes one write, of `limit_bytes` at most.
    pub fn send(&mut self, mut socket: impl Write, mut limit_bytes: usize) -> io::Result<()> {
        let mut slices = [IoSlice::new(&[]); 4];
        for (slice, piece) in slices.iter_mut().zip(&self.pieces) {
            *slice = IoSlice::new(&piece[..piece.len().min(limit_bytes)]);
            limit_bytes -= slice.len();
        }
        let sent = match slices[1].is_empty() {
            true => socket.write(&slices[0])?,
            false => socket.write_vectored(&slices)?,
        };
        self.advance(sent);
        Ok(())
    }

    /// Removes `received` from the front, or fails if that is not what is there.
    pub fn check_off(&mut self, mut received: &[u8]) -> Result<()> {
        while !received.is_empty() {
            ensure!(!self.is_empty(), "more arrived than was asked for");
            let length = verify(&self.pieces[0], received)?;
            self.advance(length);
            received = &received[length..];
        }
        Ok(())
    }

    fn advance(&mut self, mut length: usize) {
        self.length -= length;
        while let Some(piece) = self.pieces.front_mut() {
            if length < piece.len() {
                match piece {
                    Cow::Borrowed(bytes) => *bytes = &bytes[length..],
                    Cow::Owned(bytes) => drop(bytes.drain(..length)),
                }
                break;
            }
            length -= piece.len();
            self.pieces.pop_front();
        }
    }
}
