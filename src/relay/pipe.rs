//! A kernel pipe, through which `splice(2)` moves pages between sockets without copying them.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};

use super::PipeCounts;
use crate::net::Endpoint;

const CAPACITY_BYTES: usize = 256 << 10;
/// Never `MORE`: it would hold a reply's tail back for 200 ms.
const FLAGS: SpliceFlags = SpliceFlags::NONBLOCK;

pub struct Pipe {
    read: File,
    write: OwnedFd,
    held_bytes: usize,
    counts: Arc<PipeCounts>,
}

impl Pipe {
    pub const SUPPORTED: bool = true;

    pub fn open(counts: &Arc<PipeCounts>) -> io::Result<Self> {
        let (read, write) = pipe_with(PipeFlags::NONBLOCK | PipeFlags::CLOEXEC)?;
        // Past `pipe-user-pages-soft` this fails, and the tiny pipe would be slower than copying.
        fcntl_setpipe_size(&write, CAPACITY_BYTES)?;
        counts.open.fetch_add(1, Relaxed);
        Ok(Self {
            read: read.into(),
            write,
            held_bytes: 0,
            counts: Arc::clone(counts),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.held_bytes == 0
    }

    pub fn fill_from(&mut self, from: &Endpoint, most_bytes: usize) -> io::Result<usize> {
        let length = splice(from.socket(), None, &self.write, None, most_bytes, FLAGS)?;
        self.held_bytes += length;
        Ok(length)
    }

    /// Empties the pipe into memory, unless it holds more than `most_bytes`.
    pub fn take_bytes(&mut self, most_bytes: usize) -> io::Result<Option<Box<[u8]>>> {
        if self.held_bytes > most_bytes {
            return Ok(None);
        }
        let mut bytes = vec![0; self.held_bytes].into_boxed_slice();
        self.read.read_exact(&mut bytes)?;
        self.held_bytes = 0;
        Ok(Some(bytes))
    }

    pub fn drain_into(&mut self, to: &Endpoint) -> io::Result<usize> {
        let length = splice(&self.read, None, to.socket(), None, self.held_bytes, FLAGS)?;
        self.held_bytes -= length;
        self.counts.spliced_bytes.fetch_add(length as u64, Relaxed);
        Ok(length)
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        self.counts.open.fetch_sub(1, Relaxed);
    }
}
