//! The buffer and pipes that a worker's connections share, so that an idle one holds neither.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::pipe::Pipe;
use crate::config::RelayPath;
use crate::telemetry::outcome::Operation;
use crate::telemetry::process::COUNTERS;

/// Also the most that a connection holds for a slow receiver when it has no pipe.
pub(super) const BUFFER_BYTES: usize = 64 << 10;

/// One worker's pipes, for the metrics.
#[derive(Default)]
pub struct PipeCounts {
    pub open: AtomicU64,
    pub spliced_bytes: AtomicU64,
}

pub struct Scratch {
    buffer: Box<[u8]>,
    path: RelayPath,
    /// All empty.
    idle_pipes: Vec<Pipe>,
    max_pipes: u64,
    /// Set when the system refuses a pipe, so that it is not asked again for every read.
    refused: bool,
    counts: Arc<PipeCounts>,
}

impl Scratch {
    pub fn new(path: RelayPath, max_pipes: u64, counts: Arc<PipeCounts>) -> Self {
        let mut scratch = Self {
            buffer: vec![0; BUFFER_BYTES].into(),
            path: if Pipe::SUPPORTED {
                path
            } else {
                RelayPath::Copy
            },
            idle_pipes: Vec::new(),
            max_pipes,
            refused: false,
            counts,
        };
        scratch.upkeep();
        scratch
    }

    pub fn buffer(&mut self) -> &mut [u8] {
        &mut self.buffer
    }

    /// Goes back to one idle pipe. Call it about once a second.
    pub fn upkeep(&mut self) {
        self.idle_pipes.truncate(1);
        if !std::mem::take(&mut self.refused) && self.splices(true) {
            let kept = self.take_pipe();
            self.idle_pipes.extend(kept);
        }
    }

    pub(super) fn splices(&self, streaming: bool) -> bool {
        match self.path {
            RelayPath::Auto => streaming,
            RelayPath::Copy => false,
            RelayPath::Splice => true,
        }
    }

    /// Whether every pipe that this worker may have is taken. Whoever took the last must not keep it.
    pub(super) fn is_out_of_pipes(&self) -> bool {
        self.idle_pipes.is_empty() && self.counts.open.load(Relaxed) >= self.max_pipes
    }

    /// `None` when pipes have run short. The caller copies instead.
    pub(super) fn take_pipe(&mut self) -> Option<Pipe> {
        if !self.idle_pipes.is_empty() || self.refused || self.is_out_of_pipes() {
            return self.idle_pipes.pop();
        }
        let opened = Pipe::open(&self.counts).inspect_err(|error| {
            self.refused = true;
            COUNTERS.local_errors.add(Operation::Pipe, 1);
            tracing::debug!(%error, "the system refused a pipe; copying instead");
        });
        opened.ok()
    }

    /// A pipe that still has bytes is closed, so that they can never reach another client.
    pub(super) fn put_pipe(&mut self, pipe: Pipe) {
        if pipe.is_empty() {
            self.idle_pipes.push(pipe);
        }
    }
}
