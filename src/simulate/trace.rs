//! Connections opening and closing, in order.

use crate::placement::KeyHash;

/// One connection's life, on any clock that the whole trace shares.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    /// When it opened.
    pub start: u64,
    /// When it closed.
    pub end: u64,
    /// Its key's index in the trace's keys.
    pub key: usize,
}

/// A step of a trace. Connections are numbered from 0 in the order that they open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A connection opens.
    Open {
        /// Its number.
        connection: usize,
        /// Its key's index in [`Trace::keys`].
        key: usize,
    },
    /// A connection closes.
    Close {
        /// Its number.
        connection: usize,
    },
}

/// A replayable sequence of connections.
#[derive(Clone, Debug)]
pub struct Trace {
    keys: Vec<KeyHash>,
    spans: Vec<Span>,
    /// Connection numbers, in the order that they close.
    closes: Vec<usize>,
}

impl Trace {
    pub(super) fn new(keys: Vec<KeyHash>, mut spans: Vec<Span>) -> Self {
        spans.sort_by_key(|span| span.start);
        let mut closes: Vec<usize> = (0..spans.len()).collect();
        closes.sort_by_key(|&connection| spans[connection].end);
        Self {
            keys,
            spans,
            closes,
        }
    }

    /// Every key that the trace may use.
    pub fn keys(&self) -> &[KeyHash] {
        &self.keys
    }

    /// How many connections it has.
    pub fn connections(&self) -> usize {
        self.spans.len()
    }

    /// Every open and close. At the same instant opens come first, so no close precedes its open.
    pub fn events(&self) -> impl Iterator<Item = Event> {
        let mut opens = self.spans.iter().enumerate().peekable();
        let mut closes = self.closes.iter().copied().peekable();
        std::iter::from_fn(move || {
            let next_end = self.spans[*closes.peek()?].end;
            match opens.next_if(|(_, span)| span.start <= next_end) {
                Some((connection, span)) => Some(Event::Open {
                    connection,
                    key: span.key,
                }),
                None => closes.next().map(|connection| Event::Close { connection }),
            }
        })
    }
}
