//! Accepting clients and handing each to a worker.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use socket2::Socket;
use tokio::sync::oneshot;

use super::Proxy;
use super::record::ConnectionRecord;
use crate::config;
use crate::key::canonical;
use crate::net::{self, Acceptor, ClientOptions};
use crate::pool::{Pool, View};
use crate::telemetry::Tally;
use crate::telemetry::outcome::Rejected;

/// More than the kernel queues by default. It bounds a sweep while clients keep coming.
const MAX_SWEPT: usize = 8192;
/// How long a closing port stays open for queued clients that find the limiter full. It is short,
/// because new clients keep joining the queue when a refusal would send them to another replica.
const SWEEP_TIMEOUT: Duration = Duration::from_secs(1);

/// A port. It lasts as long as its address stays in the configuration.
pub struct Listener {
    /// The address that it is bound to.
    pub name: String,
    pub route: ArcSwap<Route>,
    pub rejected: Tally<Rejected>,
}

impl Listener {
    /// The pool that serves this listener's clients now, and its view. Both hold for as long as that
    /// pool's generation equals the view's, since pointing the listener elsewhere raises it too.
    pub fn current_pool(&self) -> (Arc<Pool>, Arc<View>) {
        loop {
            let route = self.route.load();
            let (mut pool, mut view) = (Arc::clone(&route.pool), route.pool.view());
            while let Some(successor) = view.successor.clone() {
                (view, pool) = (successor.view(), successor);
            }
            // A view from after the listener was pointed away would never be found out of date.
            if Arc::ptr_eq(&route, &self.route.load()) && pool.generation() == view.generation {
                return (pool, view);
            }
        }
    }

    /// Serves a client even if that passes `max_connections`.
    pub fn serve_regardless(self: &Arc<Self>, proxy: &Arc<Proxy>, client: Accepted) {
        proxy.limiter.enter_regardless();
        dispatch(proxy, self, client);
    }

    fn count_unserved(&self, clients: u64) {
        if clients > 0 {
            self.rejected.add(Rejected::Shutdown, clients);
            tracing::warn!(
                listener = self.name,
                clients,
                "the port closed on clients that were waiting for a place under max_connections"
            );
        }
    }
}

/// The part of a listener that a reload replaces.
pub struct Route {
    pub settings: Arc<config::Listener>,
    pub pool: Arc<Pool>,
}

/// What becomes of clients that are queued when accepting stops.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// They are served if there is room, since closing the socket would reset them.
    Close,
    /// They stay in the queue, for whoever accepts on the socket next.
    HandOver,
}

/// A client's socket and address.
pub type Accepted = (Socket, SocketAddr);

/// Runs on the first worker until told to stop. After [`Stop::HandOver`] it returns the client that it
/// had accepted and found no place for, which is the `first` of the next run.
pub async fn accept_clients(
    proxy: Arc<Proxy>,
    listener: Arc<Listener>,
    acceptor: Acceptor,
    first: Option<Accepted>,
    mut stop: oneshot::Receiver<Stop>,
) -> Option<Accepted> {
    let queued = || std::iter::from_fn(|| acceptor.try_accept().ok()).take(MAX_SWEPT);
    // Clients that queued on systemd's socket before we had it have inherited none of our options.
    let mut early = first
        .into_iter()
        .chain(queued())
        .inspect(|client| _ = net::prepare_for_relay(&client.0))
        .fuse();
    let mut options = ClientOptions::default();
    let mut held = Held {
        listener: &listener,
        client: None,
    };
    let stop = loop {
        held.client = Some(match early.next() {
            Some(client) => client,
            None => tokio::select! {
                biased;
                stop = &mut stop => break stop,
                client = acceptor.accept() => {
                    options.apply(&client.0);
                    client
                }
            },
        });
        tokio::select! {
            biased;
            () = held.serve(&proxy) => {}
            stop = &mut stop => break stop,
        }
    };
    if stop == Ok(Stop::Close) {
        let sweep = async {
            held.serve(&proxy).await;
            for client in queued() {
                options.apply(&client.0);
                held.client = Some(client);
                held.serve(&proxy).await;
            }
        };
        let _ = tokio::time::timeout(SWEEP_TIMEOUT, sweep).await;
        // These are counted and not accepted, since systemd may hold the socket for the next process.
        let unserved = acceptor.queue_length() + u64::from(held.client.take().is_some());
        listener.count_unserved(unserved);
    }
    held.client.take_if(|_| stop == Ok(Stop::HandOver))
}

/// A client that has been accepted and waits for a place. It is counted if it never gets one.
struct Held<'a> {
    listener: &'a Arc<Listener>,
    client: Option<Accepted>,
}

impl Held<'_> {
    /// Cancelling it keeps the client.
    async fn serve(&mut self, proxy: &Arc<Proxy>) {
        if self.client.is_some() {
            proxy.limiter.enter().await;
        }
        if let Some(client) = self.client.take() {
            dispatch(proxy, self.listener, client);
        }
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.listener.count_unserved(self.client.is_some().into());
    }
}

/// Starts serving a client that has a place at the limiter.
fn dispatch(proxy: &Arc<Proxy>, listener: &Arc<Listener>, (socket, peer): Accepted) {
    let record = ConnectionRecord::begin(Arc::clone(proxy), Arc::clone(listener), canonical(peer));
    proxy.workers[record.worker().index].serve(record, socket);
}
