//! Accepting clients and handing each to a worker.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arc_swap::ArcSwap;
use socket2::Socket;
use tokio::sync::oneshot;

use super::visit::Visit;
use super::{Proxy, connection};
use crate::config;
use crate::net::{self, Acceptor};
use crate::pool::Pool;
use crate::telemetry::Tally;
use crate::telemetry::outcome::Rejected;

/// More than the kernel queues by default. It bounds a sweep while clients keep coming.
const MAX_SWEPT: usize = 8192;

/// A port. It lasts as long as its address stays in the configuration.
pub struct Listener {
    /// The address that it is bound to.
    pub name: String,
    pub route: ArcSwap<Route>,
    pub rejected: Tally<Rejected>,
}

/// The part of a listener that a reload replaces.
pub struct Route {
    pub settings: Arc<config::Listener>,
    pub pool: Arc<Pool>,
}

/// What becomes of clients that are queued when accepting stops.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// They are served, since closing the socket would reset them.
    Close,
    /// They are left to the process that now has the socket.
    HandOver,
}

/// Runs on the first worker until told to stop.
pub async fn accept_clients(
    proxy: Arc<Proxy>,
    listener: Arc<Listener>,
    acceptor: Acceptor,
    mut stop: oneshot::Receiver<Stop>,
) {
    let queued = || std::iter::from_fn(|| acceptor.try_accept().ok()).take(MAX_SWEPT);
    // Clients that queued on systemd's socket before we had it have inherited none of our options.
    for client in queued() {
        let _ = net::prepare_for_relay(&client.0);
        dispatch(&proxy, &listener, client).await;
    }
    let stop = loop {
        tokio::select! {
            biased;
            stop = &mut stop => break stop,
            client = acceptor.accept() => dispatch(&proxy, &listener, client).await,
        }
    };
    if stop == Ok(Stop::Close) {
        for client in queued() {
            dispatch(&proxy, &listener, client).await;
        }
    }
}

async fn dispatch(
    proxy: &Arc<Proxy>,
    listener: &Arc<Listener>,
    (socket, peer): (Socket, SocketAddr),
) {
    proxy.gate.enter().await;
    // Connections live long and never move, so each goes to the worker that has the fewest. A tie
    // goes to the first, which is this thread.
    if let Some(worker) = proxy
        .workers
        .iter()
        .min_by_key(|worker| worker.connections.load(Relaxed))
    {
        let visit = Visit::begin(Arc::clone(proxy), worker.index, Arc::clone(listener), peer);
        worker.runtime.spawn(connection::serve(visit, socket));
    }
}
