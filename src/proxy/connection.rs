//! One client connection, from the accept to the close: read its key, then relay it or route its
//! requests.

use std::future::poll_fn;
use std::rc::Rc;
use std::sync::Arc;

use socket2::Socket;
use tokio::task::spawn_local;

use super::connect::{Reached, local_error, reach_backend};
use super::greet::{Greeting, read_greeting};
use super::record::{ConnectionRecord, Outcome};
use super::routed::Routed;
use super::session::{Connected, Session};
use super::subscription::Subscription;
use super::worker::WorkerState;
use crate::key::canonical;
use crate::key::proxy_protocol::Addresses;
use crate::net::{Direction, Endpoint};
use crate::pool::{Pool, View};
use crate::telemetry::KeyLabel;
use crate::telemetry::outcome::{Operation, Rejected};

/// A client whose key has been read, and the pool that is to serve it.
pub struct Identified {
    pub client: Endpoint,
    /// The key's bytes, and the payload that has been read so far.
    pub greeting: Greeting,
    pub pool: Arc<Pool>,
    pub view: Arc<View>,
}

/// Serves a client. However it ends, both sockets are reset unless both streams were whole.
// An `async fn` would keep a second copy of `record` in every connection's task.
#[expect(clippy::manual_async_fn)]
pub fn serve(
    worker: Rc<WorkerState>,
    mut record: ConnectionRecord,
    socket: Socket,
) -> impl Future<Output = ()> {
    async move {
        // Boxed, so that an idle connection does not pay for the state of its opening.
        let mut session = match Box::pin(open(worker, &mut record, socket)).await {
            Ok(Opened::Relayed(session)) => session,
            // A task of its own keeps its state out of every relayed connection's.
            Ok(Opened::Routed(routed)) => return drop(spawn_local(routed.serve(record))),
            Err(reason) => return record.ends_as(Outcome::Rejected(reason)),
        };
        let closed = poll_fn(|cx| session.poll(cx, &mut record)).await;
        session.end(closed, &mut record);
    }
}

enum Opened {
    Relayed(Session),
    Routed(Routed),
}

async fn open(
    worker: Rc<WorkerState>,
    record: &mut ConnectionRecord,
    socket: Socket,
) -> Result<Opened, Rejected> {
    let identified = identify(&worker, record, socket).await?;
    let routing = identified.view.settings.routing;
    match (routing, record.key.clone()) {
        (None, Some(key)) => open_relay(worker, record, identified, &key)
            .await
            .map(Opened::Relayed),
        (Some(routing), key) if routing.by_request == key.is_none() => {
            Routed::start(worker, record, identified, routing.protocol)
                .map(Opened::Routed)
                .ok_or(Rejected::NoBackend)
        }
        // A reload has changed both the listener and its pool since the greeting began.
        _ => Err(Rejected::NoBackend),
    }
}

async fn identify(
    worker: &WorkerState,
    record: &mut ConnectionRecord,
    socket: Socket,
) -> Result<Identified, Rejected> {
    let client = Endpoint::new(socket).map_err(|error| local_error(Operation::Accept, &error))?;
    let settings = Arc::clone(&record.listener.route.load().settings);
    let greeting = match read_greeting(record, worker, &client, &settings).await {
        Ok(greeting) => greeting,
        // A load balancer could take a reset for a failed probe.
        Err(Rejected::NoData) => {
            client.finish();
            return Err(Rejected::NoData);
        }
        Err(reason) => return Err(reason),
    };
    record.identify(&greeting.key);
    let (pool, view) = record.listener.current_pool();
    Ok(Identified {
        client,
        greeting,
        pool,
        view,
    })
}

/// Chooses and dials a backend, and sends it what the client has sent so far.
async fn open_relay(
    worker: Rc<WorkerState>,
    record: &mut ConnectionRecord,
    Identified {
        client,
        greeting,
        pool,
        view,
    }: Identified,
    key: &KeyLabel,
) -> Result<Session, Rejected> {
    let (preamble, timeouts) = (view.settings.preamble, &view.settings.timeouts);
    let addresses = match greeting.addresses {
        None if preamble.proxy_protocol => own_addresses(record, &client),
        reported => reported,
    };
    let first_bytes = preamble.before(greeting.payload(), &greeting.key, addresses);
    let Reached { assignment, dialed } =
        reach_backend(&pool, key, &first_bytes, timeouts, &worker.spares).await?;

    let connected = Connected {
        client,
        backend: dialed.endpoint,
        address: dialed.address,
        assignment,
        unsent: &first_bytes[dialed.sent_bytes..],
        settings: Arc::clone(&view.settings),
    };
    // The view is from before the pick, so a change at any time after the pick is noticed.
    let subscription = Subscription::new(worker, pool, view.homes_generation);
    let session = Session::start(connected, subscription, record);
    record.count(Direction::ToBackend, dialed.sent_bytes as u64);
    Ok(session)
}

fn own_addresses(record: &ConnectionRecord, client: &Endpoint) -> Option<Addresses> {
    Some(Addresses {
        source: record.client,
        destination: canonical(client.socket().local_addr().ok()?.as_socket()?),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// tokio adds about 100 bytes to a task and rounds it up to a multiple of 128, so a few more
    /// bytes here can cost every idle connection a tenth more memory.
    #[test]
    fn a_connection_fits_a_task_of_512_bytes() {
        fn future_bytes<F>(_: fn(Rc<WorkerState>, ConnectionRecord, Socket) -> F) -> usize {
            size_of::<F>()
        }
        let bytes = future_bytes(serve);
        assert!(bytes <= 400, "the future takes {bytes} bytes");
    }
}
