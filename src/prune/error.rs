//! Why nothing may be deleted, and why one cache could not be pruned.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use crate::config::Address;

const MAX_QUOTED_BYTES: usize = 200;

/// A reason to think that a key which looks stray may still be served.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(
        "cannot read the proxy's status at {0}: {1}; prune has to see what is being served, so start \
         the proxy or give its address with --admin"
    )]
    NoStatus(SocketAddr, String),
    #[error(
        "the proxy at {0} is not running this file: {1}; reload it, or give the file that it runs \
         as --config and the one to come as --next"
    )]
    OtherMembership(SocketAddr, String),
    #[error(
        "the proxy at {0} has {1} at other addresses than prune began with; run it again once DNS \
         has settled"
    )]
    OtherAddresses(SocketAddr, String),
    #[error("{1} was down at the start and is up for the proxy at {0}; run prune again")]
    CameBack(SocketAddr, String),
    #[error(
        "the proxy at {0} is on another host, where {1} is not what it is here; run prune on that host"
    )]
    OtherHost(SocketAddr, Address),
    #[error(
        "{backend} {state}, so the proxy at {admin} serves its keys from other caches; wait until it \
         is back, or remove it"
    )]
    FailingOver {
        admin: SocketAddr,
        backend: String,
        state: &'static str,
    },
    #[error(
        "{0} and {1} are one server, or a primary and its replica, so each would lose the other's \
         keys; give each a server of its own"
    )]
    SharedServer(String, String),
    #[error("cannot tell whether {0} is also listed as another backend: {1}")]
    Unidentified(String, CacheError),
    #[error(
        "cannot tell whether {0} is one of these caches: it wants a login; give its pool a \
         health.password_file for a user who may run INFO"
    )]
    NoLoginForOtherPool(String),
}

#[derive(Debug, thiserror::Error)]
pub enum CacheError {
    #[error("cannot connect to {0}: {1}")]
    Unreachable(Address, io::Error),
    #[error("its host name has not resolved")]
    Unresolved,
    #[error("it did not answer in time")]
    TimedOut,
    #[error("the connection failed: {0}")]
    Lost(io::Error),
    #[error("its answer is not in the pool's protocol")]
    Malformed,
    #[error("it gives no id of its own, so it may be a proxy")]
    NoId,
    #[error("it answered \"{0}\"")]
    Answered(String),
    #[error(
        "it answered \"{0}\"; give --password-file, and --username for a user who may run INFO, \
         SELECT, SCAN, WATCH, MULTI, UNLINK and EXEC on every key"
    )]
    Denied(String),
    /// The server's own words are left out, since they may repeat the password.
    #[error("it refused the login; check the password file and the user name")]
    LoginRefused,
    #[error(
        "it cannot list its keys (\"{0}\"); that takes memcached 1.6.10 or later, with its LRU \
         crawler on and without -X"
    )]
    NoListing(String),
    #[error(
        "keys whose home is elsewhere are being written to it, so something else uses it; look for \
         a replica with another file, or a client that connects directly"
    )]
    InUse,
    #[error("stopped: {0}")]
    Stopped(Box<Refusal>),
}

impl From<io::Error> for CacheError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => Self::TimedOut,
            _ => Self::Lost(error),
        }
    }
}

impl From<Refusal> for CacheError {
    fn from(refusal: Refusal) -> Self {
        Self::Stopped(Box::new(refusal))
    }
}

/// A server's line, made safe to print.
pub fn quote(line: &[u8]) -> String {
    let line = line[..line.len().min(MAX_QUOTED_BYTES)].trim_ascii_end();
    line.escape_ascii().to_string().replace("\\'", "'")
}
