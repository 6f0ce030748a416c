//! Addresses that no other test, and no other run of the suite, will use.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Once;
use std::sync::atomic::{AtomicU16, Ordering};

use rustix::process::{Resource, getrlimit, setrlimit};
use socket2::{Domain, Socket, Type};

/// Linux hands out ports from here up to outgoing connections.
const FIRST_EPHEMERAL_PORT: u16 = 32768;

/// This process's own loopback address, made from its pid, which has at most 22 bits.
pub fn own_ip() -> Ipv4Addr {
    let [_, high, middle, low] = std::process::id().to_be_bytes();
    Ipv4Addr::new(127, 64 + high, middle, low)
}

/// An address on which nothing listens. It is handed out once, so a server can stop and return to it.
pub fn free_address() -> SocketAddr {
    static NEXT_PORT: AtomicU16 = AtomicU16::new(12000);
    raise_descriptor_limit();
    loop {
        let port = NEXT_PORT.fetch_add(1, Ordering::Relaxed);
        assert!(port < FIRST_EPHEMERAL_PORT, "the rig has run out of ports");
        let address = SocketAddr::from((own_ip(), port));
        // Some other program may listen on this port of every address.
        if bind(address).is_ok() {
            return address;
        }
    }
}

pub(super) fn bind(address: SocketAddr) -> std::io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    Ok(socket)
}

/// Several tests hold thousands of sockets, and the usual soft limit is 1,024.
fn raise_descriptor_limit() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let mut limit = getrlimit(Resource::Nofile);
        limit.current = limit.maximum;
        setrlimit(Resource::Nofile, limit).expect("raise the descriptor limit");
    });
}
