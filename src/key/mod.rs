//! Finding the routing key in a connection's first bytes.
//!
//! The parsers are pure. Each is given everything received so far and answers `Ok(Some(_))`,
//! `Ok(None)` for "more is needed", or why the bytes can never be valid.

pub mod header;
mod preamble;
pub mod proxy_protocol;
pub mod sni;

use std::borrow::Cow;
use std::net::SocketAddr;

pub use preamble::Preamble;

use header::{LengthBytes, LikelyProtocol};
use proxy_protocol::Addresses;

/// Where a listener finds its keys.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeySource {
    Header {
        length_bytes: LengthBytes,
        max_key_bytes: u16,
    },
    ClientIp,
    Sni,
    Fixed(Box<[u8]>),
    /// The connection has no key. Each of its requests has one.
    Request,
}

impl KeySource {
    /// The source's name in the configuration.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Header { .. } => "header",
            Self::ClientIp => "client-ip",
            Self::Sni => "sni",
            Self::Fixed(_) => "fixed",
            Self::Request => "request",
        }
    }
}

/// Why a connection's first bytes hold no key. No message repeats them: they may be a password.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Invalid {
    #[error("its header has an empty key; send a key of at least one byte")]
    EmptyKey,
    #[error("{0}")]
    KeyTooLong(LikelyProtocol),
    #[error(
        "it is listed in proxy_protocol_from but {0}; make it send PROXY v1 or v2, or take it off \
         the list"
    )]
    ProxyHeader(&'static str),
    #[error("{0}; a listener with key = \"sni\" takes only TLS clients")]
    ClientHello(&'static str),
    #[error("its TLS ClientHello names no server; make the client send SNI")]
    NoServerName,
}

/// The key and addresses that a client sent before its payload.
#[derive(Debug, PartialEq, Eq)]
pub struct Greeting<'a> {
    /// Empty only for [`KeySource::Request`].
    pub key: Cow<'a, [u8]>,
    /// What a PROXY header reported, if there was one and it had addresses.
    pub addresses: Option<Addresses>,
    /// The received bytes that belong to the backend.
    pub payload: &'a [u8],
}

/// Reads the PROXY header, if `peer` is `proxied` and so must send one, and then the key.
pub fn greeting<'a>(
    source: &'a KeySource,
    peer: SocketAddr,
    proxied: bool,
    mut payload: &'a [u8],
) -> Result<Option<Greeting<'a>>, Invalid> {
    let mut addresses = None;
    if proxied {
        let Some(parsed) = proxy_protocol::parse(payload)? else {
            return Ok(None);
        };
        (addresses, payload) = parsed;
    }
    let key = match source {
        KeySource::Header {
            length_bytes,
            max_key_bytes,
        } => header::parse(payload, *length_bytes, *max_key_bytes)?.map(|(key, rest)| {
            payload = rest;
            Cow::Borrowed(key)
        }),
        KeySource::ClientIp => {
            let client = addresses.map_or(peer, |addresses| addresses.source);
            Some(client.ip().to_string().into_bytes().into())
        }
        KeySource::Sni => sni::parse(payload)?.map(Cow::Owned),
        KeySource::Fixed(key) => Some(Cow::Borrowed(&**key)),
        KeySource::Request => Some(Cow::Borrowed(&[][..])),
    };
    Ok(key.map(|key| Greeting {
        key,
        addresses,
        payload,
    }))
}

/// The address with `::ffff:a.b.c.d` as plain IPv4, so that a client is the same on any listener.
pub fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

fn big_endian(bytes: &[u8]) -> usize {
    bytes
        .iter()
        .fold(0, |sum, &byte| sum << 8 | usize::from(byte))
}
