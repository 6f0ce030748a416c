//! Backend sockets that have finished one connection and can make another.
//!
//! Creating and destroying a socket is a tenth of a short connection's cost. Only the kernel object
//! is used again: each client still gets a new TCP connection, from a new port.

use std::cell::RefCell;

use socket2::{Domain, Socket};

use super::{Endpoint, system};

/// One worker's spare sockets.
pub struct Spares {
    sockets: RefCell<Vec<(Domain, Socket)>>,
    capacity: usize,
}

impl Spares {
    pub fn new(capacity: usize) -> Self {
        Self {
            sockets: RefCell::default(),
            capacity,
        }
    }

    pub(super) fn take(&self, domain: Domain) -> Option<Socket> {
        let mut sockets = self.sockets.borrow_mut();
        let index = sockets.iter().rposition(|&(kind, _)| kind == domain)?;
        Some(sockets.swap_remove(index).1)
    }

    /// Closes a connection cleanly, and keeps its socket if nothing is left for it to send.
    pub fn finish(&self, endpoint: Endpoint, domain: Domain) {
        let mut sockets = self.sockets.borrow_mut();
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
        self.sockets.borrow_mut().clear();
    }
}
