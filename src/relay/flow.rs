//! One direction of a relay.

use std::io::{self, ErrorKind};
use std::task::{Context, Poll, ready};

use serde::{Deserialize, Serialize};

use super::Scratch;
use super::backlog::Backlog;
use super::scratch::BUFFER_BYTES;
use crate::net::{Endpoint, end_turn};

/// A read this large means a stream. Below it, copying costs less than splicing's extra call.
const STREAM_BYTES: usize = 32 << 10;
/// How many small reads in a row end a stream. A large reply's tail is often one.
const STREAM_CREDIT: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    Open,
    Ended,
    Failed,
}

/// What a flow is given for one poll.
pub struct FlowContext<'a> {
    pub from: &'a Endpoint,
    pub to: &'a Endpoint,
    /// Whether the caller will send a FIN as soon as the flow is done.
    pub passes_end: bool,
    /// Asked between each read and its write. If it says no, the bytes wait for the next poll.
    pub may_send: &'a dyn Fn() -> bool,
    pub moved: &'a mut u64,
}

pub struct Flow {
    /// Read but not yet sent. Nothing more is read until it has gone, which is the back-pressure.
    backlog: Option<Backlog>,
    source: Source,
    /// Whether the receiver refused the last write.
    blocked: bool,
    stream_credit: u8,
}

#[derive(Serialize, Deserialize)]
pub struct SavedFlow {
    #[serde(with = "serde_bytes")]
    backlog: Vec<u8>,
    source: Source,
}

impl Flow {
    pub fn new(unsent: &[u8]) -> Self {
        Self {
            backlog: Backlog::of(unsent),
            source: Source::Open,
            blocked: false,
            stream_credit: 0,
        }
    }

    pub fn save(self, scratch: &mut Scratch) -> io::Result<SavedFlow> {
        let backlog = self.backlog.map(|backlog| backlog.into_bytes(scratch));
        Ok(SavedFlow {
            backlog: backlog.transpose()?.unwrap_or_default(),
            source: self.source,
        })
    }

    pub fn restore(saved: SavedFlow) -> Self {
        Self {
            source: saved.source,
            ..Self::new(&saved.backlog)
        }
    }

    pub fn has_backlog(&self) -> bool {
        self.backlog.is_some()
    }

    pub fn source(&self) -> Source {
        self.source
    }

    pub fn is_stream(&self) -> bool {
        self.stream_credit > 0
    }

    pub fn is_reading(&self) -> bool {
        self.source == Source::Open && self.backlog.is_none()
    }

    pub fn is_done(&self) -> bool {
        self.source != Source::Open && self.backlog.is_none()
    }

    /// Ready when the flow is done, or with the receiver's error.
    pub fn poll(
        &mut self,
        cx: &mut Context<'_>,
        mut context: FlowContext,
        scratch: &mut Scratch,
    ) -> Poll<io::Result<()>> {
        let mut turn_bytes = 0;
        loop {
            ready!(self.poll_backlog(cx, &mut context, scratch))?;
            if self.source != Source::Open {
                return Poll::Ready(Ok(()));
            }
            if turn_bytes >= scratch.turn_bytes() {
                scratch.end_turn();
                return pause(cx);
            }
            let spliced = match scratch.splices(self.is_stream()) {
                true => ready!(self.poll_splice(cx, context.from, scratch)),
                false => None,
            };
            let length = match spliced {
                Some(length) => length,
                None => ready!(self.poll_copy(cx, &mut context, scratch))?,
            };
            turn_bytes += length;
            self.stream_credit = match length {
                STREAM_BYTES.. => STREAM_CREDIT,
                _ => self.stream_credit.saturating_sub(1),
            };
        }
    }

    /// Reads and throws away, for a flow whose receiver is gone.
    pub fn poll_discard(
        &mut self,
        cx: &mut Context<'_>,
        from: &Endpoint,
        scratch: &mut Scratch,
    ) -> Poll<()> {
        // A pipe with bytes in it is closed here, never reused.
        self.backlog = None;
        if self.source == Source::Open {
            let read = ready!(from.poll_recv(cx, scratch.buffer()));
            if self.note(read) > 0 {
                return pause(cx);
            }
        }
        Poll::Ready(())
    }

    fn poll_backlog(
        &mut self,
        cx: &mut Context<'_>,
        context: &mut FlowContext,
        scratch: &mut Scratch,
    ) -> Poll<io::Result<()>> {
        let Some(backlog) = &mut self.backlog else {
            return Poll::Ready(Ok(()));
        };
        if !(context.may_send)() {
            return pause(cx);
        }
        // A short write is followed by another at once: a short splice may have swallowed the
        // socket's error, and the other flow must not read that socket's 0 before we know.
        while !backlog.is_empty() {
            if self.blocked {
                ready!(context.to.poll_write_event(cx))?;
            }
            let sent = unless_blocked(backlog.send(context.to))?;
            self.blocked = sent == 0;
            *context.moved += sent as u64;
            // Or a few stalled receivers would end splicing for all of the worker's connections.
            if self.blocked && scratch.is_out_of_pipes() {
                backlog.give_back_pipe(scratch)?;
            }
        }
        if let Some(Backlog::Pipe(pipe)) = self.backlog.take() {
            scratch.put_pipe(pipe);
        }
        Poll::Ready(Ok(()))
    }

    /// Fills a pipe and makes it the backlog. `None` leaves this read to `recv`.
    fn poll_splice(
        &mut self,
        cx: &mut Context<'_>,
        from: &Endpoint,
        scratch: &mut Scratch,
    ) -> Poll<Option<usize>> {
        loop {
            let Ok(mut readable) = ready!(from.poll_readable(cx)) else {
                return Poll::Ready(None);
            };
            let Some(mut pipe) = scratch.take_pipe() else {
                return Poll::Ready(None);
            };
            // The last pipe's bytes may have to move to memory, where a connection holds no more than this.
            let most_bytes = if scratch.is_out_of_pipes() {
                BUFFER_BYTES
            } else {
                scratch.turn_bytes()
            };
            // The pipe is empty, so "would block" is about the socket. A short splice says nothing:
            // tiny segments use up a pipe's slots long before its bytes.
            let filled = pipe.fill_from(from, most_bytes);
            if let Ok(length @ 1..) = filled {
                self.backlog = Some(Backlog::Pipe(pipe));
                return Poll::Ready(Some(length));
            }
            scratch.put_pipe(pipe);
            match filled {
                Err(error) if error.kind() != ErrorKind::WouldBlock => {
                    return Poll::Ready(Some(self.note(Err(error))));
                }
                Err(_) if !from.may_read_short() => readable.clear_ready(),
                // At an urgent byte, splice reports the end or an empty socket. `recv` steps over it.
                _ => return Poll::Ready(None),
            }
        }
    }

    fn poll_copy(
        &mut self,
        cx: &mut Context<'_>,
        context: &mut FlowContext,
        scratch: &mut Scratch,
    ) -> Poll<io::Result<usize>> {
        let buffer = scratch.buffer();
        let read = ready!(context.from.poll_recv(cx, buffer));
        let mut length = self.note(read);
        if (1..buffer.len()).contains(&length) && context.from.may_read_short() {
            // The end is probably next. Finding it before sending lets the FIN ride with the data.
            match context.from.try_recv(&mut buffer[length..]) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                read => length += self.note(read),
            }
        }
        if length > 0 {
            let fin_follows = context.passes_end && self.source == Source::Ended;
            let sent = match (context.may_send)() {
                true => unless_blocked(context.to.try_send(&buffer[..length], fin_follows))?,
                false => 0,
            };
            *context.moved += sent as u64;
            self.backlog = Backlog::of(&buffer[sent..length]);
        }
        Poll::Ready(Ok(length))
    }

    /// Records what a read says about the source, and gives its length.
    fn note(&mut self, read: io::Result<usize>) -> usize {
        self.source = match read {
            Ok(0) => Source::Ended,
            Ok(length) => return length,
            Err(_) => Source::Failed,
        };
        0
    }
}

fn unless_blocked(written: io::Result<usize>) -> io::Result<usize> {
    match written {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(0),
        written => written,
    }
}

fn pause<T>(cx: &mut Context<'_>) -> Poll<T> {
    end_turn(cx);
    Poll::Pending
}
