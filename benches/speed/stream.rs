//! A kind of traffic, and what came of sending it.

use std::time::Duration;

/// The most keys that a stream reads, unless it has so many in flight that it needs more.
const KEYS: usize = 16_384;
/// What each cache stores for a stream, likewise.
const STORED_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Protocol {
    /// This tool's own, whose backends are part of the load.
    Synthetic,
    Redis,
    Memcached,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Command {
    Get,
    Set,
    /// For a cache, one and the other by turns. Otherwise, a value each way.
    SetAndGet,
    GetMany(usize),
    /// `HGETALL`, in RESP2 or RESP3.
    Hash {
        resp: u8,
    },
    Transaction,
    Script,
    MetaGet,
    MetaSet,
}

/// A set of connections that all make the same kind of request.
#[derive(Clone, Copy)]
pub struct Stream {
    pub protocol: Protocol,
    pub command: Command,
    pub value_bytes: usize,
    pub connections: usize,
    /// Requests that a connection sends at once.
    pub depth: usize,
    /// Whether each request has a connection of its own.
    pub reconnects: bool,
}

impl Protocol {
    pub const fn stream(self, command: Command, value_bytes: usize, connections: usize) -> Stream {
        Stream {
            protocol: self,
            command,
            value_bytes,
            connections,
            depth: 1,
            reconnects: false,
        }
    }
}

impl Stream {
    pub const fn pipelined(self, depth: usize) -> Self {
        Self { depth, ..self }
    }

    pub const fn reconnecting(mut self) -> Self {
        self.reconnects = true;
        self
    }

    pub fn keys_per_request(&self) -> usize {
        match self.command {
            Command::GetMany(keys) => keys,
            _ => 1,
        }
    }

    /// Keys are asked for in rotation. There are more than can be in flight, so that a proxy has no
    /// identical reads to answer with one reply.
    pub fn keys(&self) -> usize {
        let in_flight = self.connections * self.depth * self.keys_per_request();
        (STORED_BYTES / self.value_bytes)
            .clamp(1, KEYS)
            .max(3 * in_flight - 2)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// Each connection asks again as soon as it has its replies.
    FullSpeed,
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
