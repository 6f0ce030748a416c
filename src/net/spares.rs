//! Backend sockets that have finished one connection and can make another.
//!
//! Creating and destroying a socket is a tenth of a short connection's cost. Only the kernel object
//! is used again: each client still gets a new TCP connection, from a new port.

use std::io;

use parking_lot::Mutex;
use socket2::{Domain, Socket};

use super::{Endpoint, prepare_for_relay, system};

/// One worker's spare sockets. The default keeps none.
#[derive(Default)]
pub struct Spares {
    sockets: Mutex<Vec<(Domain, Socket)>>,
    capacity: usize,
}

impl Spares {
    pub fn new(capacity: usize) -> Self {
        Self {
            sockets: Mutex::default(),
            capacity,
        }
    }

    /// An unconnected TCP socket, prepared for the relay.
    pub(super) fn take_or_open(&self, domain: Domain) -> io::Result<Socket> {
        let mut sockets = self.sockets.lock();
        match sockets.iter().rposition(|&(kind, _)| kind == domain) {
            Some(index) => Ok(sockets.swap_remove(index).1),
            None => {
                system::open(domain).and_then(|socket| prepare_for_relay(&socket).map(|()| socket))
            }
        }
    }

    /// Closes a connection cleanly, and keeps its socket if nothing is left for it to send.
    pub fn finish(&self, endpoint: Endpoint, domain: Domain) {
        let mut sockets = self.sockets.lock();
        if sockets.len() < self.capacity
            && domain != Domain::UNIX
            && system::make_reusable(endpoint.socket())
        {
            sockets.push((domain, endpoint.into_socket()));
        } else {
            endpoint.finish();
        }
    }

    /// Closes them all, so that a quiet proxy holds none.
    pub fn clear(&self) {
        self.sockets.lock().clear();
    }
}
