//! Why the proxy cannot start, or cannot apply a configuration.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use crate::config::{ConfigError, Location};
use crate::telemetry::access::OpenError;

#[derive(Debug, thiserror::Error)]
pub enum ServerError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("{location}: cannot listen on {address} for {role}: {error}; {}", advice(.error))]
    Listen {
        location: Location,
        address: SocketAddr,
        role: &'static str,
        error: io::Error,
    },
    #[error(transparent)]
    AccessLog(#[from] OpenError),
    #[error("cannot use an inherited socket: {0}; pass only listening TCP sockets (Accept=no)")]
    Inherited(io::Error),
    #[error("cannot start: {0}; check the limits on descriptors and threads, or use fewer workers")]
    Resources(io::Error),
}

fn advice(error: &io::Error) -> &'static str {
    match error.kind() {
        ErrorKind::AddrInUse => "stop the program that has the port, or choose another",
        ErrorKind::PermissionDenied => "choose a port above 1023, or grant CAP_NET_BIND_SERVICE",
        _ => "use an address that this host has",
    }
}
