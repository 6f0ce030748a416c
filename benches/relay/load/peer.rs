//! The two ends of a connection: what each does with the bytes that it receives.

use std::{collections::VecDeque, time::Instant};

use anyhow::{Context, Result};

use super::{
    Stream, Tally,
    wire::{HEAD_BYTES, Outbox, Request, verify},
};

pub struct Client {
    pub stream: usize,
    /// The rest of each awaited reply, and when its request was due to be sent.
    awaited: VecDeque<(&'static [u8], Instant)>,
}

impl Client {
    pub fn new(stream: usize) -> Self {
        let awaited = VecDeque::new();
        Self { stream, awaited }
    }

    pub fn is_idle(&self) -> bool {
        self.awaited.is_empty()
    }

    pub fn ask(&mut self, stream: &Stream, number: u64, due: Instant, outbox: &mut Outbox) {
        let request = Request {
            number,
            body_bytes: stream.body_bytes,
            reply_bytes: stream.reply_bytes,
        };
        outbox.copy(&request.encode());
        outbox.push(request.body());
        self.awaited.push_back((request.reply(), due));
    }

    pub fn receive(&mut self, mut bytes: &[u8], tally: &mut Tally) -> Result<()> {
        let now = Instant::now();
        while !bytes.is_empty() {
            let (rest, due) = self.awaited.front_mut().context("a reply to no request")?;
            verify(rest, &mut bytes).context("in a reply")?;
            if rest.is_empty() {
                tally.latencies.push(now - *due);
                self.awaited.pop_front();
            }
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
    pub fn receive(&mut self, bytes: &[u8], outbox: &mut Outbox) -> Result<u64> {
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
            verify(&mut self.body, &mut bytes).context("in a request")?;
            if self.body.is_empty() {
                outbox.push(self.reply);
                self.head_bytes = 0;
                answered += 1;
            }
        }
        Ok(answered)
    }
}
