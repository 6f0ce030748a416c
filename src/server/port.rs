//! Listening sockets: bound afresh or inherited, and the task that accepts on each.

use std::io;
use std::net::{Ipv6Addr, SocketAddr};

use listenfd::ListenFd;
use socket2::Socket;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::ServerError;
use crate::config::Location;
use crate::net::{self, Acceptor};
use crate::proxy::Stop;

/// Sockets from systemd, or from the process that this one replaces. Both pass them the same way.
#[derive(Default)]
pub struct Inherited(Vec<(SocketAddr, Socket)>);

impl Inherited {
    pub fn from_environment() -> Result<Self, ServerError> {
        let mut passed = ListenFd::from_env();
        let mut sockets = Vec::new();
        for index in 0..passed.len() {
            if let Some(socket) = passed
                .take_tcp_listener(index)
                .map_err(ServerError::Inherited)?
            {
                sockets.push((
                    socket.local_addr().map_err(ServerError::Inherited)?,
                    socket.into(),
                ));
            }
        }
        Ok(Self(sockets))
    }

    fn claim(&mut self, wanted: SocketAddr) -> Option<Socket> {
        // systemd's `ListenStream=7400` binds `[::]`, which serves a configured `0.0.0.0` too.
        let serves = |bound: SocketAddr| {
            let covers = bound.ip() == Ipv6Addr::UNSPECIFIED && wanted.ip().is_unspecified();
            (covers || bound.ip() == wanted.ip()) && [0, bound.port()].contains(&wanted.port())
        };
        let index = self.0.iter().position(|&(bound, _)| serves(bound))?;
        Some(self.0.remove(index).1)
    }

    /// After an upgrade, an unused socket is just a listener that has left the file.
    pub fn close_unused(self, upgraded: bool) {
        for (address, _) in self.0.into_iter().filter(|_| !upgraded) {
            tracing::warn!(%address, "no listener has this inherited socket's address; add one");
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Clients,
    Admin,
}

/// A socket that listens, with nobody accepting yet. Dropping it undoes everything.
pub struct Bound {
    pub address: SocketAddr,
    socket: Socket,
    acceptor: Acceptor,
}

impl Bound {
    /// `runtime` is where it will be accepted on.
    pub fn open(
        (address, location): (SocketAddr, &Location),
        role: Role,
        inherited: &mut Inherited,
        runtime: &Handle,
    ) -> Result<Self, ServerError> {
        let mut open = || {
            let socket = inherited
                .claim(address)
                .map_or_else(|| net::bind(address), Ok)?;
            if role == Role::Clients {
                net::prepare_for_relay(&socket)?;
            }
            net::listen(&socket)?;
            let _context = runtime.enter();
            io::Result::Ok(Self {
                address: socket.local_addr()?.as_socket().unwrap_or(address),
                acceptor: Acceptor::new(&socket)?,
                socket,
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

    /// `spawn` starts the task that accepts.
    pub fn serve(self, spawn: impl FnOnce(Acceptor, oneshot::Receiver<Stop>)) -> Port {
        let (stop, stopped) = oneshot::channel();
        spawn(self.acceptor, stopped);
        Port {
            socket: self.socket,
            stop,
        }
    }
}

/// A socket that is being accepted on.
pub struct Port {
    pub socket: Socket,
    stop: oneshot::Sender<Stop>,
}

impl Port {
    pub fn stop(self, how: Stop) {
        // Ours goes first, so that the socket closes the moment its task has swept it.
        drop(self.socket);
        let _ = self.stop.send(how);
    }
}
