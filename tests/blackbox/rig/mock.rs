//! Backends that do what a test tells them to.
//!
//! A health probe is a connection like any other here. [`Config`](super::Config) keeps probes away
//! unless a test sets `interval`.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use socket2::Socket;

use super::address::bind;
use super::wire::{prepare, uninterrupted};
use super::{PATIENCE, connect, free_address};

/// Stops listening when dropped, even while a thread or a half-started child holds the descriptor.
struct Listening(Arc<Socket>);

impl Listening {
    fn at(address: SocketAddr, backlog: i32) -> Self {
        let socket = bind(address).expect("bind a mock backend");
        socket.listen(backlog).expect("listen");
        Self(Arc::new(socket))
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

/// Runs a closure for each connection, on a thread of its own. A panic there does not fail the test.
/// Once dropped it refuses connections, and those that are open carry on.
pub struct Mock {
    pub address: SocketAddr,
    accepted: Arc<AtomicUsize>,
    _listening: Listening,
}

impl Mock {
    pub fn start(serve: impl Fn(TcpStream) + Send + Sync + 'static) -> Self {
        Self::start_at(free_address(), serve)
    }

    pub fn start_at(
        address: SocketAddr,
        serve: impl Fn(TcpStream) + Send + Sync + 'static,
    ) -> Self {
        let listening = Listening::at(address, i32::MAX);
        let bound = listening.0.local_addr().expect("the mock's address");
        let address = bound.as_socket().unwrap_or(address);
        let accepted = Arc::new(AtomicUsize::new(0));
        let (socket, count, serve) = (listening.0.clone(), accepted.clone(), Arc::new(serve));
        thread::spawn(move || {
            loop {
                let stream = match uninterrupted(|| socket.accept()) {
                    Ok((stream, _)) => prepare(stream.into()).expect("set socket options"),
                    Err(error) if error.kind() == ErrorKind::InvalidInput => return,
                    Err(error) => panic!("a mock backend cannot accept: {error}"),
                };
                count.fetch_add(1, Ordering::SeqCst);
                let serve = serve.clone();
                thread::spawn(move || serve(stream));
            }
        });
        Self {
            address,
            accepted,
            _listening: listening,
        }
    }

    /// Says `name` on a line, then echoes.
    pub fn named(name: &str) -> Self {
        Self::named_at(free_address(), name)
    }

    pub fn named_at(address: SocketAddr, name: &str) -> Self {
        let greeting = format!("{name}\n");
        Self::start_at(address, move |mut stream| {
            if stream.write_all(greeting.as_bytes()).is_ok() {
                echo(stream);
            }
        })
    }

    /// Connections so far, probes included.
    pub fn accepted(&self) -> usize {
        self.accepted.load(Ordering::SeqCst)
    }
}

/// Sends back what it reads until the peer ends the stream, however long that takes.
pub fn echo(mut stream: TcpStream) {
    stream.set_read_timeout(None).expect("clear the timeout");
    let mut buffer = [0; 16 * 1024];
    while let Ok(length @ 1..) = stream.read(&mut buffer) {
        if stream.write_all(&buffer[..length]).is_err() {
            return;
        }
    }
}

/// A backend whose side of each connection the test plays itself.
pub struct Manual {
    pub address: SocketAddr,
    listening: Listening,
}

impl Manual {
    pub fn start() -> Self {
        Self::start_at(free_address())
    }

    pub fn start_at(address: SocketAddr) -> Self {
        let listening = Listening::at(address, i32::MAX);
        listening
            .0
            .set_read_timeout(Some(PATIENCE))
            .expect("set a timeout");
        Self { address, listening }
    }

    /// Waits for the next connection.
    #[track_caller]
    pub fn accept(&self) -> TcpStream {
        let accepted = uninterrupted(|| self.listening.0.accept());
        let (stream, _) = accepted.expect("a connection to the backend");
        prepare(stream.into()).expect("set socket options")
    }

    /// A connection that is already waiting, if there is one.
    pub fn try_accept(&self) -> Option<TcpStream> {
        let socket = &self.listening.0;
        socket.set_nonblocking(true).expect("stop blocking");
        let accepted = socket.accept().ok();
        socket.set_nonblocking(false).expect("block again");
        accepted.map(|(stream, _)| prepare(stream.into()).expect("set socket options"))
    }
}

/// The address of a backend that refuses connections.
pub fn refusing() -> SocketAddr {
    free_address()
}

/// A backend that drops SYNs, because its accept queue is full.
pub struct BlackHole {
    pub address: SocketAddr,
    _listening: Listening,
    _filler: TcpStream,
}

impl BlackHole {
    pub fn start() -> Self {
        Self::start_at(free_address())
    }

    pub fn start_at(address: SocketAddr) -> Self {
        // A backlog of 0 holds one connection.
        let listening = Listening::at(address, 0);
        Self {
            address,
            _listening: listening,
            _filler: connect(address),
        }
    }
}
