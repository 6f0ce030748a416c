//! Rendered documents on their way to clients, within a memory budget.
//!
//! A client holds only the piece that is being sent, so a document can be freed while a client that
//! has stopped reading is still connected. That client's download then fails short of its length.

use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Instant;

use hyper::body::{Body, Bytes, Frame, SizeHint};
use parking_lot::Mutex;

const PIECE_BYTES: usize = 32 << 10;
/// What earlier documents may hold when another is rendered.
const BUDGET_BYTES: usize = 32 << 20;
/// So many stay whatever their size, so that a pair of Prometheus servers never cut each other off.
const ALWAYS_KEPT: usize = 2;

pub struct Document {
    length: usize,
    state: Mutex<State>,
}

struct State {
    /// `None` once it has been freed.
    text: Option<Box<[u8]>>,
    last_read: Instant,
}

/// The documents that some client has yet to finish.
#[derive(Default)]
pub struct Documents(Vec<Weak<Document>>);

impl Documents {
    pub fn add(&mut self, render: impl FnOnce() -> String) -> Arc<Document> {
        self.free_least_recently_read();
        let text = render().into_bytes();
        let document = Arc::new(Document {
            length: text.len(),
            state: Mutex::new(State {
                text: Some(text.into()),
                last_read: Instant::now(),
            }),
        });
        self.0.push(Arc::downgrade(&document));
        document
    }

    fn free_least_recently_read(&mut self) {
        let mut held: Vec<_> = self.0.iter().filter_map(Weak::upgrade).collect();
        held.sort_by_cached_key(|document| document.state.lock().last_read);
        self.0.clear();
        let mut bytes = 0;
        for document in held.iter().rev() {
            bytes += document.length;
            match self.0.len() < ALWAYS_KEPT || bytes <= BUDGET_BYTES {
                true => self.0.push(Arc::downgrade(document)),
                false => document.state.lock().text = None,
            }
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the client read too slowly, and its document was freed")]
pub struct Freed;

/// One client's place in a document.
pub struct Download {
    document: Arc<Document>,
    sent: usize,
}

impl Download {
    pub fn new(document: Arc<Document>) -> Self {
        Self { document, sent: 0 }
    }

    fn next_piece(&mut self) -> Result<Bytes, Freed> {
        let mut state = self.document.state.lock();
        state.last_read = Instant::now();
        let rest = &state.text.as_ref().ok_or(Freed)?[self.sent..];
        let piece = Bytes::copy_from_slice(&rest[..rest.len().min(PIECE_BYTES)]);
        self.sent += piece.len();
        Ok(piece)
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = Freed;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Freed>>> {
        Poll::Ready((!self.is_end_stream()).then(|| self.next_piece().map(Frame::data)))
    }

    fn is_end_stream(&self) -> bool {
        self.sent == self.document.length
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact((self.document.length - self.sent) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_reader_outlasts_later_clients_that_never_read() {
        let mut documents = Documents::default();
        let mut download = || Download::new(documents.add(|| "x".repeat(BUDGET_BYTES / 3)));
        let (mut slow, mut stalled) = (download(), Vec::new());
        for _ in 0..6 {
            stalled.push(download());
            slow.next_piece().unwrap();
        }
        while !slow.is_end_stream() {
            slow.next_piece().unwrap();
        }
        let kept = stalled.iter_mut().map(|client| client.next_piece().is_ok());
        assert_eq!(
            kept.collect::<Vec<_>>(),
            [false, false, false, true, true, true]
        );
    }
}
