//! Connecting to a backend.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::time::Duration;

use socket2::{Domain, SockAddr, Socket, Type};

use super::{Endpoint, Spares, prepare_for_relay, system};
use crate::telemetry::outcome::BackendError;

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
    #[error("this host has no address from which to reach it (is IPv6 turned off?): {0}")]
    NoSourceAddress(io::Error),
    /// Ports are counted for each destination, so another backend may still be reachable.
    #[error("no local port is free: {0}; widen net.ipv4.ip_local_port_range")]
    NoLocalPort(io::Error),
    #[error("out of descriptors or memory: {0}; raise the limit or lower max_connections")]
    Exhausted(io::Error),
}

impl DialError {
    /// Whether the fault is this host's, so that it says nothing of the backend.
    pub fn is_local(&self) -> bool {
        matches!(self, Self::NoLocalPort(_) | Self::Exhausted(_))
    }

    /// How it counts against the backend, unless it [is local](Self::is_local).
    pub fn blame(&self) -> BackendError {
        match self {
            Self::TimedOut => BackendError::Timeout,
            _ => BackendError::Connect,
        }
    }

    fn of(error: io::Error, address: &SockAddr) -> Self {
        match error.raw_os_error() {
            Some(libc::EAFNOSUPPORT) => Self::NoSourceAddress(error),
            Some(libc::EADDRNOTAVAIL) if lacks_source_address(address) => {
                Self::NoSourceAddress(error)
            }
            Some(libc::EADDRNOTAVAIL | libc::EADDRINUSE) => Self::NoLocalPort(error),
            // ENOSPC is epoll's limit on watched descriptors.
            Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM | libc::ENOBUFS | libc::ENOSPC) => {
                Self::Exhausted(error)
            }
            _ => Self::Failed(error),
        }
    }
}

/// The kernel gives one error for two causes: no free port, and no usable address. Connecting a UDP
/// socket sends nothing and needs no TCP port, so it fails in this way only for the second.
fn lacks_source_address(address: &SockAddr) -> bool {
    Socket::new(address.domain(), Type::DGRAM, None)
        .and_then(|socket| socket.connect(address))
        .is_err_and(|error| error.kind() == ErrorKind::AddrNotAvailable)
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
    dial_with(addresses, first_bytes, timeout, |domain| {
        spares.take(domain)
    })
    .await
}

/// [`dial`] with a new socket, never a spare one.
pub async fn dial_fresh(
    addresses: &[Arc<SockAddr>],
    first_bytes: &[u8],
    timeout: Duration,
) -> Result<Dialed, DialError> {
    dial_with(addresses, first_bytes, timeout, |_| None).await
}

async fn dial_with(
    addresses: &[Arc<SockAddr>],
    first_bytes: &[u8],
    timeout: Duration,
    spare: impl Fn(Domain) -> Option<Socket>,
) -> Result<Dialed, DialError> {
    let mut failure = DialError::Unresolved;
    for address in addresses {
        let connecting = connect(address, first_bytes, spare(address.domain()));
        let error = match tokio::time::timeout(timeout, connecting).await {
            Ok(Ok((endpoint, sent_bytes))) => {
                return Ok(Dialed {
                    endpoint,
                    address: Arc::clone(address),
                    sent_bytes,
                });
            }
            Ok(Err(error)) => DialError::of(error, address),
            Err(_) => DialError::TimedOut,
        };
        // The first error is reported, unless it only says that this host lacks an address family.
        if matches!(
            failure,
            DialError::Unresolved | DialError::NoSourceAddress(_)
        ) {
            failure = error;
        }
    }
    Err(failure)
}

async fn connect(
    address: &SockAddr,
    first_bytes: &[u8],
    spare: Option<Socket>,
) -> io::Result<(Endpoint, usize)> {
    let socket = match address.is_unix() {
        true => connect_unix(address).await?,
        false => start_tcp(
            spare.map_or_else(|| open_tcp(address.domain()), Ok)?,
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

fn open_tcp(domain: Domain) -> io::Result<Socket> {
    let socket = system::open(domain)?;
    prepare_for_relay(&socket).map(|()| socket)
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
