//! Moving bytes both ways between two sockets, and how that ends.
//!
//! A clean end is passed on as a half-close. A failure is passed on as a reset, but only once the
//! other side has taken everything that came before it.

mod backlog;
mod flow;
#[cfg_attr(not(target_os = "linux"), path = "no_pipe.rs")]
mod pipe;
mod saved;
mod scratch;
#[cfg(test)]
mod tests;

use std::net::Shutdown;
use std::task::{Context, Poll};
use std::time::Duration;

use enum_map::{EnumMap, enum_map};

pub use saved::SavedRelay;
pub use scratch::{PipeCounts, Scratch};

use crate::net::{Closed, Direction, Endpoint};
use flow::{Flow, FlowContext, Source};

/// Bytes moved in each direction.
pub type Moved = EnumMap<Direction, u64>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Open,
    /// One side has finished sending.
    HalfClosed,
    /// One side has failed, for this reason. What it sent before is being delivered.
    Failing(Closed),
}

pub struct Relay {
    /// By the direction that reads from them: `ToBackend` is the client's.
    sources: EnumMap<Direction, Endpoint>,
    flows: EnumMap<Direction, Flow>,
    /// The direction whose source failed first.
    failed: Option<Direction>,
    /// The direction whose source ended or failed first.
    stopped_first: Option<Direction>,
}

const DIRECTIONS: [Direction; 2] = [Direction::ToBackend, Direction::ToClient];

fn reverse(direction: Direction) -> Direction {
    match direction {
        Direction::ToBackend => Direction::ToClient,
        Direction::ToClient => Direction::ToBackend,
    }
}

fn blame(failed: Direction) -> Closed {
    match failed {
        Direction::ToBackend => Closed::ClientReset,
        Direction::ToClient => Closed::BackendReset,
    }
}

impl Relay {
    /// `unsent` was read from the client before the backend was there, and goes first.
    pub fn new(client: Endpoint, backend: Endpoint, unsent: &[u8]) -> Self {
        Self {
            sources: EnumMap::from_array([client, backend]),
            flows: enum_map! {
                Direction::ToBackend => Flow::new(unsent),
                Direction::ToClient => Flow::new(&[]),
            },
            failed: None,
            stopped_first: None,
        }
    }

    /// Moves what can be moved, and adds it to `moved`. Once it is ready, drop the relay to reset
    /// both sides or, after [`Closed::Finished`], finish its [ends](Self::into_ends) at once.
    ///
    /// While it is [`Phase::Failing`] the caller must poll it on a timer as well: no event says
    /// that a peer has acknowledged the last byte.
    ///
    /// `may_send` is asked after each read. If it says no, the bytes are kept and the task is woken
    /// again, so that the caller can decide whether the connection may go on.
    pub fn poll(
        &mut self,
        cx: &mut Context<'_>,
        scratch: &mut Scratch,
        may_send: &dyn Fn() -> bool,
        moved: &mut Moved,
    ) -> Poll<Closed> {
        let replied_bytes = moved[Direction::ToClient];
        loop {
            let failed_before = self.failed;
            let step = DIRECTIONS
                .into_iter()
                .try_for_each(|direction| {
                    self.advance(direction, cx, scratch, may_send, &mut moved[direction])
                })
                .and_then(|()| self.notice_failures(cx));
            if let Err(closed) = step {
                return Poll::Ready(closed);
            }
            // A new failure changes what both flows have to do.
            if self.failed == failed_before {
                break;
            }
        }
        // A request says nothing yet of its reply's size.
        if moved[Direction::ToClient] > replied_bytes && !self.flows.values().any(Flow::is_stream) {
            scratch.note_small_message();
        }
        match self.failed {
            Some(failed) if self.is_delivered(failed) => Poll::Ready(blame(failed)),
            _ => Poll::Pending,
        }
    }

    /// `Err` means that the connection is over.
    fn advance(
        &mut self,
        direction: Direction,
        cx: &mut Context<'_>,
        scratch: &mut Scratch,
        may_send: &dyn Fn() -> bool,
        moved: &mut u64,
    ) -> Result<(), Closed> {
        let (from, to) = (&self.sources[direction], &self.sources[reverse(direction)]);
        let flow = &mut self.flows[direction];
        if flow.is_done() {
            return Ok(());
        }
        let progress = match self.failed {
            // The surviving side may be blocked in a write, and would then never read its last bytes.
            Some(failed) if failed != direction => flow.poll_discard(cx, from, scratch).map(Ok),
            failed => {
                let passes_end = failed.is_none();
                flow.poll(
                    cx,
                    FlowContext {
                        from,
                        to,
                        passes_end,
                        may_send,
                        moved,
                    },
                    scratch,
                )
            }
        };
        if flow.source() != Source::Open {
            self.stopped_first.get_or_insert(direction);
        }
        if flow.source() == Source::Failed {
            self.fail(direction)?;
        }
        match progress {
            Poll::Ready(Err(_)) => self.fail(reverse(direction)),
            // After a failure, a read gives 0 as if the stream were whole. It is not.
            Poll::Ready(Ok(())) if self.failed.is_none() => self.pass_end(direction),
            _ => Ok(()),
        }
    }

    fn pass_end(&mut self, direction: Direction) -> Result<(), Closed> {
        if self.flows[reverse(direction)].is_done() {
            // The close sends this FIN, with no `shutdown` before it.
            return Err(Closed::Finished);
        }
        match self.sources[reverse(direction)]
            .socket()
            .shutdown(Shutdown::Write)
        {
            Ok(()) => Ok(()),
            Err(_) => self.fail(reverse(direction)),
        }
    }

    /// A source that has ended, or whose receiver is behind, is not read, so no read reports its reset.
    fn notice_failures(&mut self, cx: &mut Context<'_>) -> Result<(), Closed> {
        for direction in DIRECTIONS {
            let watched = self.failed != Some(direction) && !self.flows[direction].is_reading();
            if watched && self.sources[direction].has_failed(cx) {
                self.fail(direction)?;
            }
        }
        Ok(())
    }

    fn fail(&mut self, direction: Direction) -> Result<(), Closed> {
        match *self.failed.get_or_insert(direction) {
            first if first == direction => Ok(()),
            // Both sides have failed, so there is nothing left to deliver.
            first => Err(blame(first)),
        }
    }

    fn is_delivered(&self, direction: Direction) -> bool {
        self.flows[direction].is_done()
            && self.sources[reverse(direction)].unacknowledged_bytes() == 0
    }

    /// The client's socket and the backend's.
    pub fn into_ends(self) -> [Endpoint; 2] {
        self.sources.into_array()
    }

    /// Whether the backend failed, or ended its stream before the client did.
    pub fn backend_hung_up(&self) -> bool {
        [self.failed, self.stopped_first].contains(&Some(Direction::ToClient))
    }

    /// Whether nothing is on its way in either direction, and the client could still send a request.
    pub fn is_quiet(&self) -> bool {
        self.failed.is_none()
            && self.flows[Direction::ToBackend].is_reading()
            && !self.flows[Direction::ToClient].has_backlog()
            && !(self.sources.values()).any(|end| end.has_unread_bytes() || end.is_backed_up())
    }

    pub fn phase(&self) -> Phase {
        match self.failed {
            Some(failed) => Phase::Failing(blame(failed)),
            None if self.flows.values().any(Flow::is_done) => Phase::HalfClosed,
            None => Phase::Open,
        }
    }

    /// Bytes handed to the kernel that the peers have yet to take. It costs two system calls.
    pub fn unacknowledged_bytes(&self) -> u64 {
        self.sources
            .values()
            .map(|end| end.unacknowledged_bytes() as u64)
            .sum()
    }

    /// Names a side that has stopped acknowledging for as long as keepalive allows.
    pub fn vanished(&self, idle: Duration) -> Option<Closed> {
        let mut sides = DIRECTIONS.into_iter();
        sides
            .find(|&side| self.sources[side].has_vanished(idle))
            .map(blame)
    }

    pub fn keep_alive(&self, idle: Duration) {
        self.sources.values().for_each(|end| end.keep_alive(idle));
    }
}
