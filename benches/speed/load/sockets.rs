//! The sockets of the clients and the backends, all served by one event loop.
//!
//! Two threads on one core would delay each other by whole scheduler slices, and that delay
//! would swamp the proxy's.

use std::{
    io::Read,
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use mio::net::{TcpListener, TcpStream};
use slab::Slab;

use super::{
    bytes::Queue,
    peer::{Backend, Client},
};
use crate::{
    key::client_address,
    ready::{Turns, connect, new_socket, unless_blocked},
    stream::Tally,
    system::defer_port_choice,
};

const BACKENDS: usize = 3;

enum Role {
    Client(Client),
    Backend { index: usize, backend: Backend },
}

struct Peer {
    socket: TcpStream,
    outbox: Queue,
    role: Role,
}

pub struct Sockets {
    turns: Turns,
    listeners: Vec<TcpListener>,
    /// A peer's token is its index plus `BACKENDS`.
    peers: Slab<Peer>,
    /// Its length is the most that one socket may read in a turn.
    buffer: Vec<u8>,
    write_limit_bytes: usize,
    /// How much of what arrives at a backend is the client's opening.
    pub skip_bytes: usize,
    pub answered_by_backend: [u64; BACKENDS],
}

impl Sockets {
    /// The backends answer on every address of the namespace, which are all loopback, so that a
    /// fleet of any size can have distinct ones.
    pub fn new() -> Result<Self> {
        let mut turns = Turns::new()?;
        let listeners = (0..BACKENDS)
            .map(|token| turns.listen((Ipv4Addr::UNSPECIFIED, 0).into(), token))
            .collect::<Result<_, _>>()?;
        Ok(Self {
            turns,
            listeners,
            peers: Slab::new(),
            buffer: vec![0; 256 << 10],
            write_limit_bytes: usize::MAX,
            skip_bytes: 0,
            answered_by_backend: [0; BACKENDS],
        })
    }

    pub fn limit_turns(&mut self, bytes: usize) {
        self.buffer.truncate(bytes);
        self.write_limit_bytes = bytes;
    }

    pub fn backend_addresses(&self, count: usize) -> Result<Vec<SocketAddr>> {
        let address = |index: usize| {
            let host = Ipv4Addr::new(127, 2, (index / 250) as u8, (index % 250 + 1) as u8);
            Ok((host, self.listeners[index % BACKENDS].local_addr()?.port()).into())
        };
        (0..count).map(address).collect()
    }

    /// Opens a client connection. Its opening will leave in one write with its first request.
    pub fn connect(
        &mut self,
        address: SocketAddr,
        opening: &[u8],
        key: u32,
        client: Client,
    ) -> Result<usize> {
        let socket = new_socket()?;
        defer_port_choice(&socket)?;
        socket.bind(&SocketAddr::from((client_address(key), 0)).into())?;
        let index = self.add(connect(socket, address)?, Role::Client(client))?;
        self.peers[index].outbox.copy(opening);
        Ok(index)
    }

    fn add(&mut self, mut socket: TcpStream, role: Role) -> Result<usize> {
        let token = self.peers.vacant_key() + BACKENDS;
        self.turns.watch(&mut socket, token)?;
        let outbox = Queue::default();
        Ok(self.peers.insert(Peer {
            socket,
            outbox,
            role,
        }))
    }

    pub fn close(&mut self, index: usize) {
        self.peers.remove(index);
    }

    /// Lets `fill` queue requests on a client connection, and starts to send them.
    pub fn send(&mut self, index: usize, fill: impl FnOnce(&mut Client, &mut Queue)) -> Result<()> {
        let peer = &mut self.peers[index];
        if let Role::Client(client) = &mut peer.role {
            fill(client, &mut peer.outbox);
        }
        self.flush(index)
    }

    pub fn gather(&mut self, timeout: Duration) -> Result<usize> {
        Ok(self.turns.gather(Some(timeout))?)
    }

    /// Serves the next socket. If it is a client that now has all of its replies, returns its
    /// stream and its index.
    pub fn take_turn(&mut self, tallies: &mut [Tally]) -> Result<Option<(usize, usize)>> {
        let token = self.turns.take().context("no turn is due")?;
        let Some(index) = token.checked_sub(BACKENDS) else {
            while let Some((socket, _)) = unless_blocked(self.listeners[token].accept())? {
                let (index, backend) = (token, Backend::new(self.skip_bytes));
                self.add(socket, Role::Backend { index, backend })?;
            }
            return Ok(None);
        };
        let Some(peer) = self.peers.get_mut(index) else {
            return Ok(None);
        };
        let mut satisfied = None;
        let state = self.turns.state(token);
        if state.readable {
            match (
                unless_blocked(peer.socket.read(&mut self.buffer)),
                &mut peer.role,
            ) {
                (Ok(None), _) => state.readable = false,
                // A health probe may end with a reset. If a request was lost, its client reports that.
                (Ok(Some(0)) | Err(_), Role::Backend { .. }) => {
                    self.close(index);
                    return Ok(None);
                }
                (Ok(Some(0)), Role::Client(_)) => bail!("a client's connection was closed"),
                (Err(error), Role::Client(_)) => bail!("a client's connection failed: {error}"),
                (Ok(Some(length)), role) => {
                    if length < self.buffer.len() {
                        state.drained();
                    }
                    let bytes = &self.buffer[..length];
                    match role {
                        Role::Client(client) => {
                            client.receive(bytes, &mut tallies[client.stream])?;
                            satisfied = client.is_idle().then_some((client.stream, index));
                        }
                        Role::Backend { index, backend } => {
                            let answered = backend.receive(bytes, &mut peer.outbox)?;
                            self.answered_by_backend[*index] += answered;
                        }
                    }
                }
            }
        }
        self.flush(index)?;
        Ok(satisfied)
    }

    /// Writes once, and queues another turn if there is more to do.
    fn flush(&mut self, index: usize) -> Result<()> {
        let peer = &mut self.peers[index];
        let state = self.turns.state(index + BACKENDS);
        if state.writable && !peer.outbox.is_empty() {
            let sent = peer.outbox.send(&peer.socket, self.write_limit_bytes);
            state.writable = unless_blocked(sent).context("cannot send")?.is_some();
        }
        if state.readable || (state.writable && !peer.outbox.is_empty()) {
            self.turns.schedule(index + BACKENDS);
        }
        Ok(())
    }
}
