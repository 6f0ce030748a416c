//! Listening sockets: bound afresh or inherited, and the task that accepts on each.

use std::io;
use std::net::{Ipv6Addr, SocketAddr};

use listenfd::ListenFd;
use socket2::Socket;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::ServerError;
use crate::config::Location;
use crate::net::{self, Acceptor};
use crate::proxy::{Accepted, Stop};

/// Sockets from systemd, or from the binary that this one replaces.
#[derive(Default)]
pub struct Inherited(Vec<(SocketAddr, Socket, Option<Accepted>)>);

impl Inherited {
    pub fn from_environment() -> io::Result<Self> {
        let (mut passed, mut inherited) = (ListenFd::from_env(), Self::default());
        for index in 0..passed.len() {
            if let Some(socket) = passed.take_tcp_listener(index)? {
                inherited.add(socket.into(), None)?;
            }
        }
        Ok(inherited)
    }

    /// `held` is a client that was accepted on it and waits for a place.
    pub fn add(&mut self, socket: Socket, held: Option<Socket>) -> io::Result<()> {
        let address = socket.local_addr()?.as_socket();
        // A client that has reset meanwhile has no address, and is dropped.
        let held = held.and_then(|client| Some((client.peer_addr().ok()?.as_socket()?, client)));
        let held = held.map(|(peer, client)| (client, peer));
        self.0
            .push((address.ok_or(io::ErrorKind::InvalidInput)?, socket, held));
        Ok(())
    }

    pub fn count(&self) -> u64 {
        self.0.len() as u64
    }

    fn claim(&mut self, wanted: SocketAddr) -> Option<(Socket, Option<Accepted>)> {
        // systemd's `ListenStream=7400` binds `[::]`, which serves a configured `0.0.0.0` too.
        let serves = |bound: SocketAddr| {
            let covers = bound.ip() == Ipv6Addr::UNSPECIFIED && wanted.ip().is_unspecified();
            (covers || bound.ip() == wanted.ip()) && [0, bound.port()].contains(&wanted.port())
        };
        let index = self.0.iter().position(|&(bound, ..)| serves(bound))?;
        let (_, socket, held) = self.0.remove(index);
        Some((socket, held))
    }

    /// After an upgrade, an unused socket is just a listener that has left the file.
    pub fn close_unused(self, upgraded: bool) {
        for (address, ..) in self.0.into_iter().filter(|_| !upgraded) {
            tracing::warn!(%address, "no listener has this inherited socket's address; add one");
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Clients,
    Admin,
}

/// A socket that listens. Until it is served, clients queue, and dropping it undoes everything.
pub struct Port {
    pub address: SocketAddr,
    /// While it is paused, the client that it had accepted and found no place for.
    pub held: Option<Accepted>,
    acceptor: Acceptor,
    stop: Option<oneshot::Sender<Stop>>,
    task: Option<JoinHandle<Option<Accepted>>>,
}

impl Port {
    /// `runtime` is where it will be accepted on.
    pub fn open(
        (address, location): (SocketAddr, &Location),
        role: Role,
        inherited: &mut Inherited,
        runtime: &Handle,
    ) -> Result<Self, ServerError> {
        let mut open = || {
            let (socket, held) = inherited
                .claim(address)
                .map_or_else(|| net::bind(address).map(|socket| (socket, None)), Ok)?;
            if role == Role::Clients {
                net::prepare_for_relay(&socket)?;
            }
            net::listen(&socket)?;
            let _context = runtime.enter();
            io::Result::Ok(Self {
                address: socket.local_addr()?.as_socket().unwrap_or(address),
                acceptor: Acceptor::new(socket)?,
                held,
                stop: None,
                task: None,
            })
        };
        open().map_err(|error| ServerError::Listen {
            location: location.clone(),
            address,
            role: match role {
                Role::Clients => "clients",
                Role::Admin => "the admin port",
            },
            error,
        })
    }

    pub fn socket(&self) -> &Socket {
        self.acceptor.socket()
    }

    /// Unless a task is accepting already, `spawn` starts one.
    pub fn serve(
        &mut self,
        spawn: impl FnOnce(
            Acceptor,
            Option<Accepted>,
            oneshot::Receiver<Stop>,
        ) -> JoinHandle<Option<Accepted>>,
    ) {
        if self.task.is_none() {
            let (stop, stopped) = oneshot::channel();
            self.task = Some(spawn(self.acceptor.clone(), self.held.take(), stopped));
            self.stop = Some(stop);
        }
    }

    /// Tells its task to stop, and keeps the socket open.
    pub fn pause(&mut self) {
        self.stop.take().map(|stop| stop.send(Stop::HandOver));
    }

    /// Waits for the task to have stopped after [`Self::pause`].
    pub async fn paused(&mut self) {
        if let Some(task) = self.task.take() {
            self.held = task.await.unwrap_or_default();
        }
    }

    pub fn close(self) {
        // Ours goes first, so that the socket closes the moment its task has swept it.
        drop(self.acceptor);
        self.stop.map(|stop| stop.send(Stop::Close));
    }
}
