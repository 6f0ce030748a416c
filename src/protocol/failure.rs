//! Why a request got no reply from a backend. The client reads these messages.

use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use enum_map::Enum;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

/// The advice for a client that sends what cannot be routed.
pub(super) const USE_TCP: &str = "use a pool with protocol = \"tcp\"";

/// The names are metric labels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enum, IntoStaticStr, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    NoBackend,
    HomeDown,
    HomeDraining,
    HomeFull,
    Unreachable,
    Denied,
    Timeout,
    LinkLost,
    KeyMoved,
    FailoverFull,
    BinaryProtocol,
    MaxLinks,
    MaxRequestBytes,
    MaxClientBytes,
    MaxQueuedBytes,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub cause: Cause,
    pub backend: Option<Arc<str>>,
    /// The backend's own error, when it would not open a link for the client's user or database.
    pub denial: Option<Rc<[u8]>>,
}

impl Failure {
    pub fn at(cause: Cause, backend: &Arc<str>) -> Self {
        Self {
            backend: Some(Arc::clone(backend)),
            ..cause.into()
        }
    }

    /// Whether a backend is dead, slow or out of service, as opposed to a refusal or a limit.
    pub fn is_outage(&self) -> bool {
        use Cause::*;
        matches!(
            self.cause,
            NoBackend | HomeDown | HomeDraining | HomeFull | Unreachable | Timeout | LinkLost
        )
    }
}

impl From<Cause> for Failure {
    fn from(cause: Cause) -> Self {
        Self {
            cause,
            backend: None,
            denial: None,
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("hrw-proxy: ")?;
        if let Some(backend) = &self.backend {
            write!(f, "backend {backend}: ")?;
        }
        f.write_str(match self.cause {
            Cause::NoBackend => "no backend can take the request; check the pool's health",
            Cause::HomeDown => "the key's home is down, so nothing was sent; try again later",
            Cause::HomeDraining => {
                "the key's home is draining, so nothing was sent; take `drain` off or remove it"
            }
            Cause::HomeFull => {
                "the key's home is at its max_connections, so nothing was sent; raise that"
            }
            Cause::Unreachable => "cannot connect, so nothing was sent; try again later",
            Cause::Denied => {
                "it wants a login that a link cannot give it; check the password or, for memcached, use a \
 pool with protocol = \"tcp\""
            }
            Cause::Timeout => {
                "no reply within request_timeout; the request may have been carried out"
            }
            Cause::LinkLost => {
                "the connection broke before the reply; the request may have been carried out"
            }
            Cause::KeyMoved => "the key got a new home while the command waited; send it again",
            Cause::FailoverFull => {
                "the key's home is down, and too many of its keys have been written elsewhere to \
                 remember more, so nothing was sent; bring it back or remove it"
            }
            Cause::BinaryProtocol => {
                "memcached's binary protocol is not supported with key = \"request\"; use a pool with \
                 protocol = \"tcp\", or the client's text protocol"
            }
            Cause::MaxLinks => {
                "too many backend connections, so nothing was sent; raise limits.max_links"
            }
            Cause::MaxRequestBytes => {
                "the request is too large; split it, or raise limits.max_request_bytes"
            }
            Cause::MaxClientBytes => {
                "too much is queued for this connection, so this request or its reply was dropped; \
                 read replies sooner, or raise limits.max_client_bytes"
            }
            Cause::MaxQueuedBytes => {
                "too much is queued in the proxy, so this request or its reply was dropped; try \
                 again, or raise limits.max_queued_bytes"
            }
        })
    }
}
