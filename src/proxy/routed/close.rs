//! Ending a routed connection.

use std::future::poll_fn;
use std::net::Shutdown;

use super::Routed;
use crate::net::Closed;
use crate::proxy::record::{ConnectionRecord, Outcome};
use crate::router::Parted;

impl Routed {
    pub(super) async fn close(self, closed: Closed, record: &mut ConnectionRecord) {
        if closed == Closed::OverBudget {
            tracing::warn!(
                listener = record.listener.name, client = %record.client,
                "closing a client that had too much queued and was not reading; see [limits]"
            );
        }
        record.ends_as(Outcome::Closed(closed));
        let patience = self.client.pool().settings().timeouts.reset;
        let Some(parted) = self.client.part(false) else {
            return;
        };
        // Bytes that arrive at a closed socket reset it, and that throws away the last replies.
        if parted.state.is_answered
            && parted.state.is_still_sending
            && parted.endpoint.socket().shutdown(Shutdown::Write).is_ok()
        {
            let scratch = &self.subscription.worker.scratch;
            let read =
                || poll_fn(|cx| parted.endpoint.poll_recv(cx, scratch.borrow_mut().buffer()));
            let discard =
                tokio::time::timeout(patience, async { while let Ok(1..) = read().await {} });
            self.subscription
                .worker
                .orders
                .unless_interrupted(discard)
                .await;
        }
        close_now(parted, closed, record);
    }
}

/// Closes cleanly if the client has had every reply that it is owed, and otherwise resets it.
pub(super) fn close_now(parted: Parted, closed: Closed, record: &mut ConnectionRecord) {
    record.ends_as(Outcome::Closed(closed));
    let state = &parted.state;
    if state.is_answered
        && state.output.is_empty()
        && (closed == Closed::Finished || state.input.is_empty())
    {
        parted.endpoint.finish();
    }
}
