//! Bytes that have been read and not yet sent.

use std::io;

use super::Scratch;
use super::pipe::Pipe;
use super::scratch::BUFFER_BYTES;
use crate::net::Endpoint;

pub enum Backlog {
    Bytes { bytes: Box<[u8]>, sent: usize },
    Pipe(Pipe),
}

impl Backlog {
    pub fn of(bytes: &[u8]) -> Option<Self> {
        (!bytes.is_empty()).then(|| Self::Bytes {
            bytes: bytes.into(),
            sent: 0,
        })
    }

    pub fn send(&mut self, to: &Endpoint) -> io::Result<usize> {
        match self {
            Self::Bytes { bytes, sent } => to
                .try_send(&bytes[*sent..], false)
                .inspect(|length| *sent += length),
            Self::Pipe(pipe) => pipe.drain_into(to),
        }
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Self::Bytes { bytes, sent } => *sent == bytes.len(),
            Self::Pipe(pipe) => pipe.is_empty(),
        }
    }

    /// The bytes that have not been sent.
    pub fn into_bytes(self, scratch: &mut Scratch) -> io::Result<Vec<u8>> {
        match self {
            Self::Bytes { bytes, sent } => Ok(bytes[sent..].into()),
            Self::Pipe(mut pipe) => {
                let bytes = pipe.take_bytes(usize::MAX)?;
                scratch.put_pipe(pipe);
                Ok(bytes.unwrap_or_default().into())
            }
        }
    }

    /// Moves the bytes from a pipe to memory, if they are few enough, and frees the pipe for others.
    pub fn give_back_pipe(&mut self, scratch: &mut Scratch) -> io::Result<()> {
        if let Self::Pipe(pipe) = self
            && let Some(bytes) = pipe.take_bytes(BUFFER_BYTES)?
            && let Self::Pipe(pipe) = std::mem::replace(self, Self::Bytes { bytes, sent: 0 })
        {
            scratch.put_pipe(pipe);
        }
        Ok(())
    }
}
