//! One client connection, from the accept to the close: read its key, then relay it or route its
//! requests.

use std::future::poll_fn;
use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use socket2::Socket;
use tokio::task::spawn_local;

use super::connect::{Reached, local_error, reach_backend};
use super::frozen::{Frozen, State};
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

/// How far a client has got, while it has no backend.
#[derive(Serialize, Deserialize)]
pub enum Opening {
    /// It has sent these bytes, which do not hold its whole key.
    Greeting(#[serde(with = "serde_bytes")] Vec<u8>),
    Identified(Greeting),
}

/// A client's socket and how far it has got. A new client is passed as a bare socket, which keeps its task
/// small.
pub trait Arrival {
    fn into_parts(self) -> (Socket, Opening);
}

impl Arrival for Socket {
    fn into_parts(self) -> (Socket, Opening) {
        (self, Opening::Greeting(Vec::new()))
    }
}

impl Arrival for (Socket, Opening) {
    fn into_parts(self) -> Self {
        self
    }
}

/// Serves a client. If its task is dropped, both sockets are reset.
// An `async fn` would keep a second copy of `record` in every connection's task.
#[expect(clippy::manual_async_fn)]
pub fn serve(
    worker: Rc<WorkerState>,
    mut record: ConnectionRecord,
    client: impl Arrival,
) -> impl Future<Output = ()> {
    async move {
        // Boxed, so that an idle connection does not pay for the state of its opening.
        let mut session = match Box::pin(open(&worker, &mut record, client.into_parts())).await {
            Ok(Opened::Relayed(session)) => session,
            // A task of its own keeps its state out of every relayed connection's.
            Ok(Opened::Routed(routed)) => return drop(spawn_local(routed.serve(record))),
            Ok(Opened::Interrupted(client, opening)) => {
                let frozen = Frozen {
                    record,
                    state: State::Opening(opening),
                    sockets: vec![client.into_socket().into()],
                };
                return frozen.deposit(&worker);
            }
            Err(reason) => return record.ends_as(Outcome::Rejected(reason)),
        };
        let closed = poll_fn(|cx| session.poll(cx, &mut record)).await;
        session.stop(closed, record, None);
    }
}

enum Opened {
    Relayed(Session),
    Routed(Routed),
    /// By an order from the server. No backend has been sent anything.
    Interrupted(Endpoint, Opening),
}

async fn open(
    worker: &Rc<WorkerState>,
    record: &mut ConnectionRecord,
    (socket, opening): (Socket, Opening),
) -> Result<Opened, Rejected> {
    let client = Endpoint::new(socket).map_err(|error| local_error(Operation::Accept, &error))?;
    let greeting = match opening {
        Opening::Identified(greeting) => greeting,
        Opening::Greeting(mut received) => {
            let settings = Arc::clone(&record.listener.route.load().settings);
            let reading = read_greeting(record, worker, &client, &settings, &mut received);
            match worker.orders.unless_interrupted(reading).await {
                None => return Ok(Opened::Interrupted(client, Opening::Greeting(received))),
                Some(Ok(greeting)) => {
                    record.identify(&greeting.key);
                    greeting
                }
                // A load balancer could take a reset for a failed probe.
                Some(Err(Rejected::NoData)) => {
                    client.finish();
                    return Err(Rejected::NoData);
                }
                Some(Err(reason)) => return Err(reason),
            }
        }
    };
    let (pool, view) = record.listener.current_pool();
    let routing = view.settings.routing;
    let identified = Identified {
        client,
        greeting,
        pool,
        view,
    };
    match (routing, record.key.clone()) {
        (None, Some(key)) => open_relay(worker, record, identified, &key).await,
        (Some(routing), key) if routing.by_request == key.is_none() => {
            Routed::start(Rc::clone(worker), record, identified, routing.protocol)
                .map(Opened::Routed)
                .ok_or(Rejected::NoBackend)
        }
        // A reload has changed both the listener and its pool since the greeting began.
        _ => Err(Rejected::NoBackend),
    }
}

/// Chooses and dials a backend, and sends it what the client has sent so far.
async fn open_relay(
    worker: &Rc<WorkerState>,
    record: &mut ConnectionRecord,
    Identified {
        client,
        greeting,
        pool,
        view,
    }: Identified,
    key: &KeyLabel,
) -> Result<Opened, Rejected> {
    let (preamble, timeouts) = (view.settings.preamble, &view.settings.timeouts);
    let addresses = match greeting.addresses() {
        None if preamble.proxy_protocol => own_addresses(record, &client),
        reported => reported,
    };
    let first_bytes = preamble.before(greeting.payload(), &greeting.key, addresses);
    // A dial that is still waiting has sent nothing, so it can be made again.
    let reaching = reach_backend(&pool, key, &first_bytes, timeouts, &worker.spares);
    let Some(reached) = worker.orders.unless_interrupted(reaching).await else {
        return Ok(Opened::Interrupted(client, Opening::Identified(greeting)));
    };
    let Reached { assignment, dialed } = reached?;

    let connected = Connected {
        client,
        backend: dialed.endpoint,
        address: dialed.address,
        assignment,
        unsent: &first_bytes[dialed.sent_bytes..],
        settings: Arc::clone(&view.settings),
    };
    // The view is from before the pick, so a change at any time after the pick is noticed.
    let subscription = Subscription::new(Rc::clone(worker), pool, view.homes_generation);
    let mut session = Session::start(connected, subscription, record);
    record.count(Direction::ToBackend, dialed.sent_bytes as u64);
    if !greeting.payload().is_empty() {
        session.note_request();
    }
    Ok(Opened::Relayed(session))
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
