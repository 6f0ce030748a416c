//! The routing header: a big-endian length, then that many bytes of key.

use std::fmt;

use super::Invalid;

/// The width of the header's length.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LengthBytes {
    #[default]
    Two = 2,
    Four = 4,
}

/// A key, and the bytes after it.
pub type Parsed<'a> = (&'a [u8], &'a [u8]);

pub fn parse(
    bytes: &[u8],
    length_bytes: LengthBytes,
    max_key_bytes: u16,
) -> Result<Option<Parsed<'_>>, Invalid> {
    let Some((length, rest)) = bytes.split_at_checked(length_bytes as usize) else {
        return Ok(None);
    };
    match super::big_endian(length) {
        0 => Err(Invalid::EmptyKey),
        length if length > usize::from(max_key_bytes) => {
            Err(Invalid::KeyTooLong(LikelyProtocol::of(bytes)))
        }
        length => Ok(rest.split_at_checked(length)),
    }
}

/// Appends the header for `key`. No key source gives a key too long for either width.
pub fn write(key: &[u8], length_bytes: LengthBytes, out: &mut Vec<u8>) {
    let length = (key.len() as u32).to_be_bytes();
    out.extend_from_slice(&length[length.len() - length_bytes as usize..]);
    out.extend_from_slice(key);
}

/// What a client that sent no valid header seems to speak.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LikelyProtocol {
    Memcached,
    Redis,
    Http,
    Tls,
    ProxyProtocol,
    Unknown,
}

impl LikelyProtocol {
    fn of(bytes: &[u8]) -> Self {
        const MEMCACHED: &[&str] = &[
            "get",
            "gat",
            "set ",
            "add ",
            "cas ",
            "replace ",
            "append ",
            "prepend ",
            "delete ",
            "incr ",
            "decr ",
            "touch ",
            "stats",
            "version",
            "flush_all",
            "mg ",
            "ms ",
            "md ",
            "ma ",
            "mn",
        ];
        const HTTP: &[&str] = &["GET /", "HEAD /", "POST /", "PUT /", "PRI * "];
        const REDIS: &[&str] = &["*", "PING", "AUTH ", "HELLO", "INFO", "GET ", "SET "];
        let begins = |words: &[&str]| words.iter().any(|word| bytes.starts_with(word.as_bytes()));
        match bytes {
            [0x16, 0x03, ..] => Self::Tls,
            [0x80, ..] => Self::Memcached,
            _ if begins(&["PROXY ", "\r\n\r\n"]) => Self::ProxyProtocol,
            _ if begins(HTTP) => Self::Http,
            _ if begins(REDIS) => Self::Redis,
            _ if begins(MEMCACHED) => Self::Memcached,
            _ => Self::Unknown,
        }
    }
}

impl fmt::Display for LikelyProtocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SEND_HEADER_ADVICE: &str = "for a stock client, set key = \"request\" and the pool's `protocol`; or \
                               make the client send the header first, or put `hrw-proxy sidecar` before it";
        let (protocol, fix) = match self {
            Self::Memcached => ("memcached", SEND_HEADER_ADVICE),
            Self::Redis => ("Redis", SEND_HEADER_ADVICE),
            Self::Http => ("HTTP", "metrics and status are on the admin port"),
            Self::Tls => ("TLS", "set key = \"sni\" to route by server name"),
            Self::ProxyProtocol => ("the PROXY protocol", "add it to proxy_protocol_from"),
            Self::Unknown => {
                return f.write_str(
                    "its header's length is over max_key_bytes; check that the client sends a \
                     big-endian length of length_bytes bytes, or raise the limit",
                );
            }
        };
        write!(
            f,
            "it sent no routing header and looks like {protocol}; {fix}"
        )
    }
}
