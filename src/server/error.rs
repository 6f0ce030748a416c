//! Why the proxy cannot start, or cannot apply a configuration.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use crate::config::{ConfigError, Location, LogFormat};
use crate::telemetry::access::OpenError;

/// Why the proxy did not start, and the format in which to say so.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct FatalError {
    message: String,
    pub log_format: LogFormat,
}

impl FatalError {
    pub fn new(error: impl Display, log_format: LogFormat) -> Self {
        Self {
            message: error.to_string(),
            log_format,
        }
    }
}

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
    #[error("cannot take over from the last binary: {0}; start it again")]
    Handover(io::Error),
    #[error(
        "this binary refuses the configuration in force; first reload one that both accept: {0}"
    )]
    InForce(ConfigError),
    #[error("the old process has given up waiting for this one; send it SIGUSR2 again")]
    TooLate,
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
