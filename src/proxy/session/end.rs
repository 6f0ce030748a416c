//! How a relayed connection's sockets are closed.
//!
//! Some clients take a reset for a dead server, and drop writes for a while afterwards. So when the
//! proxy itself ends a connection, it resets only one that is in the middle of an exchange.

use std::time::Duration;

use tokio::task::spawn_local;

use super::Session;
use crate::net::{Closed, Endpoint};
use crate::proxy::record::{ConnectionRecord, Outcome};
use crate::relay::Phase;

/// A server that turns a client away says no more than this.
const MAX_REFUSAL_BYTES: u64 = 128;
/// The relay cannot see where a reply ends, and takes it for whole after this much silence.
const REPLY_SILENCE: Duration = Duration::from_millis(50);

impl Session {
    pub fn end(self, closed: Closed, mut record: ConnectionRecord) {
        record.ends_as(Outcome::Closed(closed));
        if self.relay.backend_hung_up()
            && record.bytes_to_client() <= MAX_REFUSAL_BYTES
            && let Some(assignment) = &record.assignment
        {
            assignment.backend.report_hang_up();
        }
        match closed {
            Closed::Finished => self.finish(),
            Closed::ClientReset | Closed::BackendReset => {}
            _ if self.timers.awaits_reply() || !self.relay.is_quiet() => {}
            _ if self.relay.phase() == Phase::Open => {
                spawn_local(close_after_silence(self.relay.into_ends(), record));
            }
            // The client has had the backend's whole stream. The backend has not had the client's.
            _ => {
                let [client, _backend] = self.relay.into_ends();
                client.finish();
            }
        }
    }

    fn finish(self) {
        let [client, backend] = self.relay.into_ends();
        client.finish();
        // A spare socket would carry this pool's keepalive settings to another pool.
        match self.timers.has_set_keepalive() {
            true => backend.finish(),
            false => (self.subscription.worker.spares).finish(backend, self.address.domain()),
        }
    }
}

/// Resets both sides if the backend turns out to have had more to say.
async fn close_after_silence([client, backend]: [Endpoint; 2], _record: ConnectionRecord) {
    let remaining = REPLY_SILENCE.saturating_sub(client.since_last_send());
    if !remaining.is_zero() {
        tokio::time::sleep(remaining).await;
    }
    if !backend.has_unread_bytes() {
        // A request that came meanwhile has crossed the close. Left unread, it would make that a reset.
        let _ = client.try_recv(&mut vec![0; 64 << 10]);
        client.finish();
        backend.finish();
    }
}
