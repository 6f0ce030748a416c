//! A kind of traffic, and what came of sending it.

use std::time::Duration;

use super::wire::HEAD_BYTES;

const SMALL_REQUEST_BYTES: usize = 64;

/// A set of connections that all make the same request.
#[derive(Clone, Copy)]
pub struct Stream {
    pub connections: usize,
    pub body_bytes: usize,
    pub reply_bytes: usize,
    /// Requests that a connection sends at once.
    pub depth: usize,
    /// Whether each request has a connection of its own.
    pub reconnects: bool,
}

impl Stream {
    pub const fn download(reply_bytes: usize, connections: usize) -> Self {
        Self {
            connections,
            body_bytes: SMALL_REQUEST_BYTES - HEAD_BYTES,
            reply_bytes,
            depth: 1,
            reconnects: false,
        }
    }

    pub const fn upload(body_bytes: usize, connections: usize) -> Self {
        Self {
            body_bytes,
            ..Self::download(8, connections)
        }
    }

    pub const fn pipelined(self, depth: usize) -> Self {
        Self { depth, ..self }
    }

    pub const fn reconnecting(mut self) -> Self {
        self.reconnects = true;
        self
    }

    pub fn value_bytes(&self) -> usize {
        self.body_bytes.max(self.reply_bytes)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// Each connection asks again as soon as it has its replies.
    Saturate,
    /// Requests fall due on a fixed schedule, whether or not earlier ones have been answered.
    PerSecond(u32),
}

#[derive(Default)]
pub struct Tally {
    pub asked: usize,
    /// For each verified reply, the time since its request fell due. A stall anywhere, the load
    /// tool included, therefore counts against every request that it delays.
    pub latencies: Vec<Duration>,
}

impl Tally {
    pub fn answered(&self) -> usize {
        self.latencies.len()
    }

    /// The latency exceeded by one reply in `one_in`, if there were that many.
    pub fn tail(&mut self, one_in: usize) -> Option<Duration> {
        let count = self.answered();
        let rank = count - count / one_in;
        (count >= one_in).then(|| *self.latencies.select_nth_unstable(rank - 1).1)
    }
}
