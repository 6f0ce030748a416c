//! Lines on their way to a destination that may be slow, full or closed.
//!
//! Callers never wait and never make a system call per line: a thread writes in batches. A line
//! that does not fit in the queue, or that the destination refuses, is counted.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::outcome::Dropped;
use super::process::COUNTERS;

const GATHER: Duration = Duration::from_millis(10);
const FLUSH_TIMEOUT: Duration = Duration::from_millis(500);
/// The most that a pipe takes in one piece, so lines do not mix with another process's.
const ATOMIC_WRITE_BYTES: usize = 4096;

/// Its thread ends, after writing what is queued, when it is dropped.
pub struct Sink(Arc<Shared>);

struct Shared {
    queue: Mutex<Queue>,
    changed: Condvar,
    capacity_bytes: usize,
}

#[derive(Default)]
struct Queue {
    lines: Vec<u8>,
    writing: bool,
    closed: bool,
}

impl Sink {
    pub fn new(output: impl Write + Send + 'static, capacity_bytes: usize) -> io::Result<Self> {
        let shared = Arc::new(Shared {
            queue: Mutex::default(),
            changed: Condvar::new(),
            capacity_bytes,
        });
        let writer = Arc::clone(&shared);
        std::thread::Builder::new()
            .name("log".into())
            .spawn(move || writer.drain_into(output))?;
        Ok(Self(shared))
    }

    /// Queues one whole line, with its newline.
    pub fn push(&self, line: &[u8]) {
        let mut queue = self.0.queue.lock();
        if queue.lines.len() >= self.0.capacity_bytes {
            return COUNTERS.dropped_lines.add(Dropped::Output, 1);
        }
        queue.lines.extend_from_slice(line);
        if !std::mem::replace(&mut queue.writing, true) {
            self.0.changed.notify_all();
        }
    }

    /// Waits a little for what is queued to be written. A stuck destination cannot hold up an exit.
    pub fn flush(&self) {
        let mut queue = self.0.queue.lock();
        self.0
            .changed
            .wait_while_for(&mut queue, |queue| queue.writing, FLUSH_TIMEOUT);
    }
}

impl Drop for Sink {
    fn drop(&mut self) {
        self.0.queue.lock().closed = true;
        self.0.changed.notify_all();
    }
}

impl Write for &Sink {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.push(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Shared {
    fn drain_into(&self, mut output: impl Write) {
        let mut queue = self.queue.lock();
        loop {
            self.changed
                .wait_while(&mut queue, |queue| !queue.writing && !queue.closed);
            if !queue.writing {
                return;
            }
            let batch = std::mem::take(&mut queue.lines);
            if batch.is_empty() {
                queue.writing = false;
                self.changed.notify_all();
                continue;
            }
            MutexGuard::unlocked(&mut queue, || {
                write_lines(&batch, &mut output);
                std::thread::sleep(GATHER);
            });
        }
    }
}

fn write_lines(mut lines: &[u8], output: &mut impl Write) {
    let is_end = |byte: &u8| *byte == b'\n';
    while !lines.is_empty() {
        let fitting = lines[..lines.len().min(ATOMIC_WRITE_BYTES)]
            .iter()
            .rposition(is_end);
        let end = fitting.or_else(|| lines.iter().position(is_end));
        let piece;
        (piece, lines) = lines.split_at(end.map_or(lines.len(), |end| end + 1));
        if output.write_all(piece).is_err() {
            let lost = piece.iter().filter(|byte| is_end(byte)).count();
            COUNTERS.dropped_lines.add(Dropped::Output, lost as u64);
        }
    }
}
