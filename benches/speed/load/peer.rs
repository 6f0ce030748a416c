//! The two ends of a connection: what each does with the bytes that it receives.

use std::{collections::VecDeque, time::Instant};

use anyhow::{Context, Result};

use super::{
    bytes::{Queue, verify},
    commands::{self, GREETING_MARK},
    synthetic::{HEAD_BYTES, Request},
};
use crate::stream::{Protocol, Stream, Tally};

pub struct Client {
    pub stream: usize,
    /// The reply to a greeting differs from server to server, and is skipped up to these bytes.
    marks: &'static [u8],
    expected: Queue,
    /// The length of the rest of each awaited reply, and when its request was due to be sent.
    awaited: VecDeque<(usize, Instant)>,
}

impl Client {
    pub fn new(stream: usize, greets: bool) -> Self {
        Self {
            stream,
            marks: if greets { &[GREETING_MARK, b'\n'] } else { &[] },
            expected: Queue::default(),
            awaited: VecDeque::new(),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.awaited.is_empty()
    }

    pub fn ask(&mut self, stream: &Stream, number: usize, due: Instant, outbox: &mut Queue) {
        let before = self.expected.len();
        match stream.protocol {
            Protocol::Synthetic => Request::of(stream, number).exchange(outbox, &mut self.expected),
            _ => commands::exchange(stream, number, outbox, &mut self.expected),
        }
        self.awaited.push_back((self.expected.len() - before, due));
    }

    pub fn receive(&mut self, mut bytes: &[u8], tally: &mut Tally) -> Result<()> {
        let now = Instant::now();
        while let ([mark, marks @ ..], [byte, rest @ ..]) = (self.marks, bytes) {
            if byte == mark {
                self.marks = marks;
            }
            bytes = rest;
        }
        self.expected.check_off(bytes).context("in a reply")?;
        let mut length = bytes.len();
        while let Some((rest, due)) = self.awaited.front_mut() {
            if length < *rest {
                *rest -= length;
                break;
            }
            length -= *rest;
            tally.latencies.push(now - *due);
            self.awaited.pop_front();
        }
        Ok(())
    }
}

pub struct Backend {
    /// What is left of an opening that the proxy passes on.
    skip_bytes: usize,
    head: [u8; HEAD_BYTES],
    head_bytes: usize,
    body: &'static [u8],
    reply: &'static [u8],
}

impl Backend {
    pub fn new(skip_bytes: usize) -> Self {
        Self {
            skip_bytes,
            head: [0; HEAD_BYTES],
            head_bytes: 0,
            body: &[],
            reply: &[],
        }
    }

    /// Returns how many requests these bytes completed.
    pub fn receive(&mut self, bytes: &[u8], outbox: &mut Queue) -> Result<u64> {
        let skipped = self.skip_bytes.min(bytes.len());
        self.skip_bytes -= skipped;
        let mut bytes = &bytes[skipped..];
        let mut answered = 0;
        while !bytes.is_empty() {
            if self.head_bytes < HEAD_BYTES {
                let (part, rest) = bytes.split_at(bytes.len().min(HEAD_BYTES - self.head_bytes));
                self.head[self.head_bytes..][..part.len()].copy_from_slice(part);
                self.head_bytes += part.len();
                bytes = rest;
                if self.head_bytes < HEAD_BYTES {
                    break;
                }
                let request = Request::decode(self.head)?;
                (self.body, self.reply) = (request.body(), request.reply());
            }
            let length = verify(self.body, bytes).context("in a request")?;
            (self.body, bytes) = (&self.body[length..], &bytes[length..]);
            if self.body.is_empty() {
                outbox.push(self.reply);
                self.head_bytes = 0;
                answered += 1;
            }
        }
        Ok(answered)
    }
}
