//! Reading a client's first bytes, as far as its key.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::task::Poll;

use serde::{Deserialize, Serialize};

use super::record::ConnectionRecord;
use super::worker::WorkerState;
use crate::config;
use crate::key::proxy_protocol::{self, Addresses};
use crate::key::{self, Invalid};
use crate::net::Endpoint;
use crate::telemetry::outcome::Rejected;

/// Enough for a header and a typical first request, which then goes out with the connect.
const READ_BYTES: usize = 4096;

#[derive(Serialize, Deserialize)]
pub struct Greeting {
    #[serde(with = "serde_bytes")]
    pub key: Vec<u8>,
    /// The source and the destination in a trusted peer's PROXY header.
    reported: Option<(SocketAddr, SocketAddr)>,
    #[serde(with = "serde_bytes")]
    received: Vec<u8>,
    payload_at: usize,
}

impl Greeting {
    /// What was read beyond the header.
    pub fn payload(&self) -> &[u8] {
        self.received.get(self.payload_at..).unwrap_or_default()
    }

    pub fn addresses(&self) -> Option<Addresses> {
        (self.reported).map(|(source, destination)| Addresses {
            source,
            destination,
        })
    }
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("it is not on the listener's allow list")]
    NotAllowed,
    #[error("it did not send its key within header_timeout")]
    TimedOut,
    #[error("it had not sent its key when another client needed its place")]
    Evicted,
    #[error("it closed part of the way through its header")]
    Truncated,
    #[error("it closed without sending anything")]
    NoData,
}

/// Reads the greeting under one deadline, and applies the allow list. `received` is what has been
/// read so far, and still is if the call is cancelled.
pub async fn read_greeting(
    record: &mut ConnectionRecord,
    worker: &WorkerState,
    client: &Endpoint,
    settings: &config::Listener,
    received: &mut Vec<u8>,
) -> Result<Greeting, Rejected> {
    let failure = match read_and_check(record, worker, client, settings, received).await {
        Ok(greeting) => return Ok(greeting),
        Err(failure) => failure,
    };
    let (listener, address) = (&record.listener.name, record.client);
    // A statement for each kind, since the log limits each statement's rate on its own.
    match failure {
        Failure::NoData => {}
        Failure::Invalid(_) => {
            tracing::warn!(listener, client = %address, "reset a client: {failure}")
        }
        Failure::NotAllowed => {
            tracing::warn!(listener, client = %address, "refused a client: {failure}")
        }
        _ => tracing::warn!(listener, client = %address, "gave up on a client: {failure}"),
    }
    Err(match failure {
        Failure::Invalid(invalid) => invalid.into(),
        Failure::NotAllowed => Rejected::NotAllowed,
        Failure::TimedOut => Rejected::HeaderTimeout,
        Failure::Evicted => Rejected::Evicted,
        Failure::Truncated => Rejected::HeaderTruncated,
        Failure::NoData => Rejected::NoData,
    })
}

async fn read_and_check(
    record: &mut ConnectionRecord,
    worker: &WorkerState,
    client: &Endpoint,
    settings: &config::Listener,
    received: &mut Vec<u8>,
) -> Result<Greeting, Failure> {
    let check = |client: SocketAddr| {
        settings
            .allows(client.ip())
            .then_some(())
            .ok_or(Failure::NotAllowed)
    };
    let mut reader = Reader {
        settings,
        peer: record.client,
        proxied: settings.trusts(record.client.ip()),
        received,
    };
    if !reader.proxied {
        check(record.client)?;
    }
    // The header has usually come by now, and then there is no timer to set and no event to wait for.
    let at_once = reader.read(worker, |buffer| Poll::Ready(client.try_recv(buffer)));
    let result = match at_once {
        Poll::Ready(Some(result)) => result,
        _ => tokio::select! {
            biased;
            result = reader.read_rest(worker, client) => result,
            () = tokio::time::sleep_until((record.began + settings.header_timeout).into()) => Err(Failure::TimedOut),
            () = record.proxy.limiter.eviction() => Err(Failure::Evicted),
        },
    };
    let reported = match &result {
        Ok(greeting) => greeting.addresses(),
        // The client at fault is the one to log, and not the balancer before it.
        Err(_) => reader.proxy_header().and_then(|(addresses, _)| addresses),
    };
    if let Some(addresses) = reported {
        record.client = addresses.source;
    }
    let greeting = result?;
    check(record.client).map(|()| greeting)
}

struct Reader<'a> {
    settings: &'a config::Listener,
    peer: SocketAddr,
    proxied: bool,
    received: &'a mut Vec<u8>,
}

impl Reader<'_> {
    async fn read_rest(
        &mut self,
        worker: &WorkerState,
        client: &Endpoint,
    ) -> Result<Greeting, Failure> {
        loop {
            let step = poll_fn(|cx| self.read(worker, |buffer| client.poll_recv(cx, buffer)));
            if let Some(result) = step.await {
                return result;
            }
        }
    }

    /// Reads through the worker's buffer, so that a client that sends nothing holds none.
    fn read(
        &mut self,
        worker: &WorkerState,
        recv: impl FnOnce(&mut [u8]) -> Poll<io::Result<usize>>,
    ) -> Poll<Option<Result<Greeting, Failure>>> {
        let mut scratch = worker.scratch.borrow_mut();
        let buffer = &mut scratch.buffer()[..READ_BYTES];
        recv(buffer).map(|read| self.feed(read.map(|length| &buffer[..length])))
    }

    /// Takes the result of one read. `None` means that more is needed.
    fn feed(&mut self, read: io::Result<&[u8]>) -> Option<Result<Greeting, Failure>> {
        let (bytes, closed) = match read {
            Ok(bytes) => (bytes, bytes.is_empty()),
            Err(error) if error.kind() == ErrorKind::WouldBlock => (&[][..], false),
            // This read has cleared the error, so a relay would take the next read's 0 for a clean end.
            Err(_) => return Some(Err(self.hung_up())),
        };
        self.received.extend_from_slice(bytes);
        match key::greeting(&self.settings.key, self.peer, self.proxied, self.received) {
            Ok(None) => closed.then(|| Err(self.hung_up())),
            Err(invalid) => Some(Err(invalid.into())),
            Ok(Some(greeting)) => Some(Ok(Greeting {
                payload_at: self.received.len() - greeting.payload.len(),
                reported: greeting
                    .addresses
                    .map(|ends| (ends.source, ends.destination)),
                key: greeting.key.into_owned(),
                received: std::mem::take(self.received),
            })),
        }
    }

    /// The trusted peer's PROXY header, if it has come whole.
    fn proxy_header(&self) -> Option<proxy_protocol::Parsed<'_>> {
        let parsed = self.proxied.then(|| proxy_protocol::parse(self.received));
        parsed?.ok()?
    }

    /// A load balancer's probe sends nothing, or only its PROXY header.
    fn hung_up(&self) -> Failure {
        match self.proxy_header() {
            Some((_, [])) => Failure::NoData,
            _ if self.received.is_empty() => Failure::NoData,
            _ => Failure::Truncated,
        }
    }
}
