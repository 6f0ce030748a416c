//! The tool's own protocol, in which both ends know every byte that should arrive.
//!
//! A request is its number, the length of its body and the length of the reply, then the body.

use anyhow::{Result, ensure};

use super::bytes::{LARGE_BYTES, Queue, value};
use crate::stream::{Command, Stream};

pub const HEAD_BYTES: usize = 16;
const SMALL_REQUEST_BYTES: usize = 64;
pub const SMALL_REPLY_BYTES: usize = 8;

pub struct Request {
    number: usize,
    body_bytes: usize,
    reply_bytes: usize,
}

impl Request {
    pub fn of(stream: &Stream, number: usize) -> Self {
        let (body_bytes, reply_bytes) = match stream.command {
            Command::Set => (stream.value_bytes, SMALL_REPLY_BYTES),
            Command::SetAndGet => (stream.value_bytes, stream.value_bytes),
            _ => (SMALL_REQUEST_BYTES - HEAD_BYTES, stream.value_bytes),
        };
        Self {
            number,
            body_bytes,
            reply_bytes,
        }
    }

    /// Queues the request, and the reply that it must get.
    pub fn exchange(&self, request: &mut Queue, reply: &mut Queue) {
        let lengths = (self.body_bytes as u128) << 32 | self.reply_bytes as u128;
        let head = (self.number as u128) << 64 | lengths;
        request.copy(&head.to_be_bytes()).push(self.body());
        reply.push(self.reply());
    }

    pub fn decode(head: [u8; HEAD_BYTES]) -> Result<Self> {
        let bits = u128::from_be_bytes(head);
        let request = Self {
            number: (bits >> 64) as usize,
            body_bytes: (bits >> 32) as u32 as usize,
            reply_bytes: bits as u32 as usize,
        };
        let longest = request.body_bytes.max(request.reply_bytes);
        ensure!(longest <= LARGE_BYTES, "a request arrived damaged");
        Ok(request)
    }

    pub fn body(&self) -> &'static [u8] {
        value(!self.number, self.body_bytes)
    }

    pub fn reply(&self) -> &'static [u8] {
        value(self.number, self.reply_bytes)
    }
}
