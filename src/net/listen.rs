//! Listening sockets.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use socket2::{Domain, Socket};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::system;
use crate::telemetry::outcome::Operation;
use crate::telemetry::process::COUNTERS;

const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);

/// Without `SO_REUSEPORT`, so that a second instance on the port fails instead of sharing it.
pub fn bind(address: SocketAddr) -> io::Result<Socket> {
    let socket = system::open(Domain::for_address(address))?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.bind(&address.into())?;
    Ok(socket)
}

/// Listens with the longest queue that the system allows. An inherited socket may be listening.
pub fn listen(socket: &Socket) -> io::Result<()> {
    socket.set_nonblocking(true)?;
    socket.listen(i32::MAX)
}

/// Sets what every relayed TCP socket needs. On Linux, accepted sockets inherit it from their
/// listener.
pub fn prepare_for_relay(socket: &Socket) -> io::Result<()> {
    socket.set_tcp_nodelay(true)?;
    socket.set_linger(Some(Duration::ZERO))
}

/// Prepares a listener's clients for the relay where they do not inherit that, as under gVisor. Only
/// the first is examined, so it costs no system call for each client elsewhere.
#[derive(Default)]
pub struct ClientOptions {
    inherited: Option<bool>,
}

impl ClientOptions {
    pub fn apply(&mut self, client: &Socket) {
        let is_prepared = || {
            client
                .linger()
                .is_ok_and(|linger| linger == Some(Duration::ZERO))
                && client.tcp_nodelay().unwrap_or(false)
        };
        if !*self.inherited.get_or_insert_with(is_prepared) {
            // It fails only if the client has gone, which the first read reports.
            let _ = prepare_for_relay(client);
        }
    }
}

/// The socket closes when the last clone is dropped.
#[derive(Clone)]
pub struct Acceptor(Arc<AsyncFd<Socket>>);

impl Acceptor {
    pub fn new(socket: Socket) -> io::Result<Self> {
        Ok(Self(system::register(socket, Interest::READABLE)?.into()))
    }

    pub fn socket(&self) -> &Socket {
        self.0.get_ref()
    }

    /// The next client. Cancelling it loses none.
    pub async fn accept(&self) -> (Socket, SocketAddr) {
        loop {
            match self
                .0
                .async_io(Interest::READABLE, |_| self.try_accept())
                .await
            {
                Ok(client) => return client,
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    COUNTERS.local_errors.add(Operation::Accept, 1);
                    tracing::warn!(%error, "cannot accept; clients wait in the queue");
                    // The client is still queued, so trying again at once would spin.
                    tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                }
            }
        }
    }

    /// How many clients are waiting to be accepted, where the system says.
    pub fn queue_length(&self) -> u64 {
        system::queue_length(self.0.get_ref()).unwrap_or(0).into()
    }

    /// A client that is already queued.
    pub fn try_accept(&self) -> io::Result<(Socket, SocketAddr)> {
        let (socket, peer) = system::accept(self.0.get_ref())?;
        let peer = peer.as_socket().ok_or(ErrorKind::ConnectionAborted)?;
        Ok((socket, peer))
    }
}
