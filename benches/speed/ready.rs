//! An edge-triggered event loop that serves its entries in turns, so that none starves another.

use std::{collections::VecDeque, io, net::SocketAddr, time::Duration};

use mio::{
    Events, Interest, Poll, Token,
    net::{TcpListener, TcpStream},
};
use socket2::{Domain, Socket, Type};

pub struct Turns {
    poll: Poll,
    events: Events,
    queue: VecDeque<usize>,
    states: Vec<Readiness>,
}

#[derive(Clone, Copy, Default)]
pub struct Readiness {
    pub readable: bool,
    pub writable: bool,
    /// The end of the stream has arrived, so a short read does not mean that nothing is left.
    ended: bool,
    queued: bool,
}

impl Readiness {
    /// Notes a read that returned less than it had room for.
    pub fn drained(&mut self) {
        self.readable = self.ended;
    }
}

impl Turns {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            poll: Poll::new()?,
            events: Events::with_capacity(1024),
            queue: VecDeque::new(),
            states: Vec::new(),
        })
    }

    /// Listens with the longest backlog. Accepted sockets inherit `TCP_NODELAY`.
    pub fn listen(&mut self, address: SocketAddr, token: usize) -> io::Result<TcpListener> {
        let socket = new_socket()?;
        socket.bind(&address.into())?;
        socket.listen(i32::MAX)?;
        let mut listener = TcpListener::from_std(socket.into());
        self.reset(token);
        let registry = self.poll.registry();
        registry.register(&mut listener, Token(token), Interest::READABLE)?;
        Ok(listener)
    }

    pub fn watch(&mut self, socket: &mut TcpStream, token: usize) -> io::Result<()> {
        self.reset(token);
        let interest = Interest::READABLE | Interest::WRITABLE;
        self.poll
            .registry()
            .register(socket, Token(token), interest)
    }

    fn reset(&mut self, token: usize) {
        if self.states.len() <= token {
            self.states.resize(token + 1, Readiness::default());
        }
        let state = &mut self.states[token];
        (state.readable, state.writable, state.ended) = (false, true, false);
    }

    pub fn state(&mut self, token: usize) -> &mut Readiness {
        &mut self.states[token]
    }

    pub fn schedule(&mut self, token: usize) {
        if !std::mem::replace(&mut self.states[token].queued, true) {
            self.queue.push_back(token);
        }
    }

    /// Collects events, waiting only if nothing is queued, and returns how many turns are due.
    pub fn gather(&mut self, timeout: Option<Duration>) -> io::Result<usize> {
        let timeout = match self.queue.is_empty() {
            true => timeout,
            false => Some(Duration::ZERO),
        };
        match self.poll.poll(&mut self.events, timeout) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => self.events.clear(),
            outcome => outcome?,
        }
        for event in &self.events {
            let state = &mut self.states[event.token().0];
            state.ended |= event.is_read_closed() || event.is_error();
            state.readable |= event.is_readable() || state.ended;
            state.writable |= event.is_writable();
            if !std::mem::replace(&mut state.queued, true) {
                self.queue.push_back(event.token().0);
            }
        }
        Ok(self.queue.len())
    }

    pub fn take(&mut self) -> Option<usize> {
        let token = self.queue.pop_front()?;
        self.states[token].queued = false;
        Some(token)
    }
}

pub fn new_socket() -> io::Result<Socket> {
    let socket = Socket::new(Domain::IPV4, Type::STREAM.nonblocking(), None)?;
    socket.set_tcp_nodelay(true)?;
    Ok(socket)
}

/// Starts to connect. A failure shows in the first read or write.
pub fn connect(socket: Socket, address: SocketAddr) -> io::Result<TcpStream> {
    match socket.connect(&address.into()) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
        _ => Ok(TcpStream::from_std(socket.into())),
    }
}

/// Turns "would block" into `None`.
pub fn unless_blocked<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
        outcome => outcome.map(Some),
    }
}
