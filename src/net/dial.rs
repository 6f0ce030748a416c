//! Connecting to a backend.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::time::Duration;

use socket2::{SockAddr, Socket};

use super::{Endpoint, Spares, system};

const UNIX_QUEUE_RETRY: Duration = Duration::from_millis(5);

/// Why no connection was made. In every case the backend has been sent nothing.
#[derive(Debug, thiserror::Error)]
pub enum DialError {
    #[error("{0}")]
    Failed(io::Error),
    #[error("no answer within connect_timeout")]
    TimedOut,
    #[error("its name has not resolved")]
    Unresolved,
    /// Ports are counted for each destination, so another backend may still be reachable.
    #[error("no local port or address is free: {0}; widen net.ipv4.ip_local_port_range")]
    NoLocalAddress(io::Error),
    #[error("out of descriptors or memory: {0}; raise the limit or lower max_connections")]
    Exhausted(io::Error),
}

impl DialError {
    /// Whether the fault is this host's, so that it says nothing of the backend.
    pub fn is_local(&self) -> bool {
        matches!(self, Self::NoLocalAddress(_) | Self::Exhausted(_))
    }
}

impl From<io::Error> for DialError {
    fn from(error: io::Error) -> Self {
        match error.raw_os_error() {
            Some(libc::EADDRNOTAVAIL | libc::EADDRINUSE) => Self::NoLocalAddress(error),
            // ENOSPC is epoll's limit on watched descriptors.
            Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM | libc::ENOBUFS | libc::ENOSPC) => {
                Self::Exhausted(error)
            }
            _ => Self::Failed(error),
        }
    }
}

pub struct Dialed {
    pub endpoint: Endpoint,
    pub address: Arc<SockAddr>,
    /// How many of the first bytes have gone.
    pub sent_bytes: usize,
}

/// Connects to the first address that answers, and sends what it can of `first_bytes`.
pub async fn dial(
    addresses: &[Arc<SockAddr>],
    first_bytes: &[u8],
    timeout: Duration,
    spares: &Spares,
) -> Result<Dialed, DialError> {
    let mut failure = DialError::Unresolved;
    for address in addresses {
        let error = match tokio::time::timeout(timeout, connect(address, first_bytes, spares)).await
        {
            Ok(Ok((endpoint, sent_bytes))) => {
                return Ok(Dialed {
                    endpoint,
                    address: Arc::clone(address),
                    sent_bytes,
                });
            }
            Ok(Err(error)) => error.into(),
            Err(_) => DialError::TimedOut,
        };
        // On a host without IPv6, what the IPv4 address said is the news.
        if matches!(failure, DialError::Unresolved) {
            failure = error;
        }
    }
    Err(failure)
}

async fn connect(
    address: &SockAddr,
    first_bytes: &[u8],
    spares: &Spares,
) -> io::Result<(Endpoint, usize)> {
    let socket = match address.is_unix() {
        true => connect_unix(address).await?,
        false => start_tcp(
            spares.take_or_open(address.domain())?,
            address,
            !first_bytes.is_empty(),
        )?,
    };
    let endpoint = Endpoint::new(socket)?;
    match established(&endpoint, first_bytes).await {
        Ok(sent_bytes) => Ok((endpoint, sent_bytes)),
        // It spoke before it hung up. The relay delivers that, and then meets the failure itself.
        Err(_) if peek(&endpoint).is_ok_and(|length| length > 0) => Ok((endpoint, 0)),
        Err(error) => Err(error),
    }
}

async fn connect_unix(address: &SockAddr) -> io::Result<Socket> {
    let socket = system::open(address.domain())?;
    loop {
        match socket.connect(address) {
            // A full queue refuses a Unix socket at once, where TCP would wait.
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                tokio::time::sleep(UNIX_QUEUE_RETRY).await
            }
            result => return result.map(|()| socket),
        }
    }
}

fn start_tcp(socket: Socket, address: &SockAddr, data_waits: bool) -> io::Result<Socket> {
    if data_waits {
        system::delay_handshake_ack(&socket)?;
    }
    match socket.connect(address) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
        // Given a dead local backend's own port, a socket connects to itself and echoes requests.
        _ if is_own_address(&socket, address)? => Err(ErrorKind::ConnectionRefused.into()),
        _ => Ok(socket),
    }
}

fn is_own_address(socket: &Socket, address: &SockAddr) -> io::Result<bool> {
    let ends = socket.local_addr()?.as_socket().zip(address.as_socket());
    // A connect to `0.0.0.0` or `[::]` goes to loopback.
    Ok(ends.is_some_and(|(own, peer)| {
        own.port() == peer.port()
            && (own.ip() == peer.ip() || peer.ip().to_canonical().is_unspecified())
    }))
}

async fn established(endpoint: &Endpoint, first_bytes: &[u8]) -> io::Result<usize> {
    if first_bytes.is_empty() {
        return match poll_fn(|cx| endpoint.poll_write_event(cx)).await? {
            // Peeking reports the socket's error only if no bytes come before it.
            true => peek(endpoint).map(|_| 0),
            false => Ok(0),
        };
    }
    // A send succeeds only once connected and reports a failed connect, so it is the whole check.
    loop {
        match endpoint.try_send(first_bytes, false) {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::WouldBlock | ErrorKind::NotConnected
                ) =>
            {
                poll_fn(|cx| endpoint.poll_write_event(cx)).await?;
            }
            result => return result,
        }
    }
}

fn peek(endpoint: &Endpoint) -> io::Result<usize> {
    endpoint.socket().peek(&mut [MaybeUninit::uninit()])
}
