//! The buffer and pipes that a worker's connections share, so that an idle one holds neither.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tokio::sync::Notify;

use super::pipe::Pipe;
use crate::config::RelayPath;
use crate::telemetry::outcome::Operation;
use crate::telemetry::process::COUNTERS;

/// Also the most that a connection holds for a slow receiver when it has no pipe.
pub(super) const BUFFER_BYTES: usize = 64 << 10;

/// How much one flow moves before the worker's other connections get their turn.
const TURN_BYTES: usize = 256 << 10;
/// The same for the first few turns after a small message, since more are likely to be waiting. Such turns
/// cost a stream more CPU, so a worker that has only streams takes none.
const SHORT_TURN_BYTES: usize = 64 << 10;
const SHORT_TURNS: u8 = 32;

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
    short_turns_left: u8,
    /// Notified when [`upkeep`](Self::upkeep) has something to do.
    pub needs_upkeep: Rc<Notify>,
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
            short_turns_left: 0,
            needs_upkeep: Rc::default(),
        };
        scratch.upkeep();
        scratch
    }

    pub fn buffer(&mut self) -> &mut [u8] {
        &mut self.buffer
    }

    pub(super) fn note_small_message(&mut self) {
        self.short_turns_left = SHORT_TURNS;
    }

    pub(super) fn turn_bytes(&self) -> usize {
        match self.short_turns_left {
            0 => TURN_BYTES,
            _ => SHORT_TURN_BYTES,
        }
    }

    pub(super) fn end_turn(&mut self) {
        self.short_turns_left = self.short_turns_left.saturating_sub(1);
    }

    /// Goes back to one idle pipe, and lets a refused one be asked for again.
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
            self.needs_upkeep.notify_one();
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
        if self.idle_pipes.len() > 1 {
            self.needs_upkeep.notify_one();
        }
    }
}
