//! One client connection, from the accept to the close.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use socket2::{SockAddr, Socket};

use super::connect::{Reached, local_error, reach_backend};
use super::greet::read_greeting;
use super::record::{ConnectionRecord, Outcome};
use super::timers::Timers;
use crate::key::canonical;
use crate::key::proxy_protocol::Addresses;
use crate::net::{Closed, Direction, Endpoint, Spares};
use crate::relay::{Moved, Relay};
use crate::telemetry::outcome::{Operation, Rejected};

/// Serves a client. However it ends, both sockets are reset unless both streams were whole.
// An `async fn` would keep a second copy of `record` in every connection's task.
#[expect(clippy::manual_async_fn)]
pub fn serve(mut record: ConnectionRecord, socket: Socket) -> impl Future<Output = ()> {
    async move {
        // Boxed, so that an idle connection does not pay for the state of its opening.
        let mut session = match Box::pin(open(&mut record, socket)).await {
            Ok(session) => session,
            Err(reason) => return record.ends_as(Outcome::Rejected(reason)),
        };
        record.ends_as(Outcome::Closed(Closed::Shutdown));
        let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        record.enrol(waker);
        let closed = poll_fn(|cx| session.poll(cx, &mut record)).await;
        if closed == Closed::Finished {
            session.finish(&record.worker().spares);
        }
        record.ends_as(Outcome::Closed(closed));
    }
}

/// Reads the key, and connects to a backend for it.
async fn open(record: &mut ConnectionRecord, socket: Socket) -> Result<Session, Rejected> {
    let client = Endpoint::new(socket).map_err(|error| local_error(Operation::Accept, &error))?;
    let settings = Arc::clone(&record.listener.route.load().settings);
    let greeting = match read_greeting(record, &client, &settings).await {
        Ok(greeting) => greeting,
        // A load balancer could take a reset for a failed probe.
        Err(Rejected::NoData) => {
            client.finish();
            return Err(Rejected::NoData);
        }
        Err(reason) => return Err(reason),
    };

    // Read before the pick, so that a change at any time after it is noticed.
    let epoch = record.proxy.epoch();
    let pool = Arc::clone(&record.listener.route.load().pool);
    let pool_settings = pool.settings();
    let addresses = match greeting.addresses {
        None if pool_settings.preamble.proxy_protocol => own_addresses(record, &client),
        reported => reported,
    };
    let first_bytes = pool_settings
        .preamble
        .before(greeting.payload(), &greeting.key, addresses);
    let key = record.identify(&greeting.key);
    let spares = &record.worker().spares;
    let Reached { assignment, dialed } =
        reach_backend(&pool, &key, &first_bytes, &pool_settings.timeouts, spares).await?;

    record.assignment = Some(assignment);
    record.count(Direction::ToBackend, dialed.sent_bytes as u64);
    Ok(Session {
        relay: Relay::new(client, dialed.endpoint, &first_bytes[dialed.sent_bytes..]),
        timers: Timers::new(pool_settings),
        server: dialed.address,
        epoch,
    })
}

fn own_addresses(record: &ConnectionRecord, client: &Endpoint) -> Option<Addresses> {
    Some(Addresses {
        source: record.client,
        destination: canonical(client.socket().local_addr().ok()?.as_socket()?),
    })
}

/// A connection that has its backend.
struct Session {
    relay: Relay,
    timers: Timers,
    server: Arc<SockAddr>,
    /// When its key's home was last checked.
    epoch: u64,
}

impl Session {
    fn poll(&mut self, cx: &mut Context<'_>, record: &mut ConnectionRecord) -> Poll<Closed> {
        // Before any byte moves: once a key's new home has had a write, its old one must be silent.
        let epoch = record.proxy.epoch();
        if std::mem::replace(&mut self.epoch, epoch) != epoch {
            if self.key_has_moved(record) {
                return Poll::Ready(Closed::KeyMoved);
            }
            record
                .assignment
                .iter_mut()
                .for_each(|assignment| assignment.review());
            self.timers.plan_again();
        }

        let mut moved = Moved::default();
        let relayed = self
            .relay
            .poll(cx, &mut record.worker().scratch.lock(), &mut moved);
        // In this order, a request and a reply in one poll count as a request: it may be the later.
        for direction in [Direction::ToClient, Direction::ToBackend] {
            if moved[direction] > 0 {
                record.count(direction, moved[direction]);
                self.timers.note(direction);
            }
        }
        match relayed {
            Poll::Pending => self.timers.poll(cx, &self.relay, record),
            closed => closed,
        }
    }

    fn finish(self, spares: &Spares) {
        let [client, backend] = self.relay.into_ends();
        client.finish();
        // A spare must not take this pool's keepalive to another.
        match self.timers.has_set_keepalive() {
            true => backend.finish(),
            false => spares.finish(backend, self.server.domain()),
        }
    }

    /// Whether a new connection with this key would be pinned to another server than this one is on.
    /// The same name at another address is another server.
    fn key_has_moved(&self, record: &ConnectionRecord) -> bool {
        let (Some(key), Some(assignment)) = (&record.key, &record.assignment) else {
            return false;
        };
        record
            .listener
            .route
            .load()
            .pool
            .pinned_home(key.hash)
            .is_some_and(|home| {
                home.name != assignment.backend.name
                    || !home.addresses.load().contains(&self.server)
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// tokio adds about 100 bytes to a task and rounds it up to a multiple of 128, so a few more
    /// bytes here can cost every idle connection a tenth more memory.
    #[test]
    fn a_connection_fits_a_task_of_512_bytes() {
        fn future_bytes<F>(_: fn(ConnectionRecord, Socket) -> F) -> usize {
            size_of::<F>()
        }
        let bytes = future_bytes(serve);
        assert!(bytes <= 400, "the future takes {bytes} bytes");
    }
}
