//! Blocking connections on which every wait ends.

use std::io::{self, ErrorKind};
use std::time::Duration;

use socket2::{SockAddr, Socket, Type};

use crate::config::Address;

const TIMEOUT: Duration = Duration::from_secs(5);

/// `address` is one that has been resolved.
pub fn connect(address: &Address) -> io::Result<Socket> {
    let address = match address {
        Address::Ip(address) => SockAddr::from(*address),
        Address::Unix(path) => SockAddr::unix(path)?,
        Address::Host(..) => return Err(ErrorKind::InvalidInput.into()),
    };
    let socket = Socket::new(address.domain(), Type::STREAM, None)?;
    socket.connect_timeout(&address, TIMEOUT)?;
    socket.set_read_timeout(Some(TIMEOUT))?;
    socket.set_write_timeout(Some(TIMEOUT))?;
    if !address.is_unix() {
        socket.set_tcp_nodelay(true)?;
    }
    Ok(socket)
}
