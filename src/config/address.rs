//! Where a backend is.

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::str::FromStr;

/// The shorter of Linux's and macOS's limits on a socket's path.
const MAX_SOCKET_PATH_BYTES: usize = 103;

/// A backend's address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Ip(SocketAddr),
    Host(Host, u16),
    Unix(PathBuf),
}

/// A well-formed DNS name, in lower case. With a dot at its end it is absolute: no search domain is
/// added to it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Host(String);

/// Text that is not an address.
#[derive(Debug, thiserror::Error)]
#[error("{text:?} {problem}")]
pub struct AddressError {
    text: String,
    problem: &'static str,
}

impl AddressError {
    fn new(text: &str, problem: &'static str) -> Self {
        Self {
            text: text.into(),
            problem,
        }
    }
}

impl Host {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn without_final_dot(&self) -> &str {
        self.0.trim_end_matches('.')
    }

    pub fn is_absolute(&self) -> bool {
        self.0.ends_with('.')
    }

    pub fn to_absolute(&self) -> Self {
        Self(format!("{}.", self.without_final_dot()))
    }
}

impl Address {
    /// The same text for every way to write this address. Discovered backends are named by it, so
    /// a change here moves keys.
    pub fn plain_spelling(&self) -> String {
        match self {
            Self::Host(host, port) => format!("{}:{port}", host.without_final_dot()),
            _ => self.to_string(),
        }
    }
}

impl FromStr for Host {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        let name = text.strip_suffix('.').unwrap_or(text);
        let is_label = |label: &str| {
            let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
            (1..=63).contains(&label.len()) && label.bytes().all(allowed)
        };
        if name.len() > 253 || !name.split('.').all(is_label) {
            let problem =
                "is not a host name; use only letters, digits, hyphens, underscores and dots";
            Err(AddressError::new(text, problem))
        } else if name
            .bytes()
            .all(|byte| byte.is_ascii_digit() || byte == b'.')
        {
            let problem = "is not an IPv4 address; write four numbers up to 255, no leading zeros";
            Err(AddressError::new(text, problem))
        } else {
            Ok(Self(text.to_ascii_lowercase()))
        }
    }
}

impl FromStr for Address {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        let refuse = |problem| Err(AddressError::new(text, problem));
        if let Some((scheme, path)) = text.split_once(':')
            && scheme.eq_ignore_ascii_case("unix")
        {
            return match (1..=MAX_SOCKET_PATH_BYTES).contains(&path.len()) {
                true => Ok(Self::Unix(path.into())),
                false => refuse("needs a socket path of 1 to 103 bytes"),
            };
        }
        if text.contains('/') {
            return refuse("is not an address; write HOST:PORT with no scheme, or unix:PATH");
        }
        let Some((host, Ok(port @ 1..))) = text
            .rsplit_once(':')
            .map(|(host, port)| (host, port.parse()))
        else {
            return refuse("needs a port from 1 to 65535, as in \"10.0.0.5:11211\"");
        };
        match text.parse() {
            Ok(address) => Ok(Self::Ip(address)),
            Err(_) if host.contains(':') => {
                refuse("is not an address; write IPv6 in brackets, as in \"[fd00::5]:11211\"")
            }
            Err(_) => Ok(Self::Host(host.parse()?, port)),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ip(address) => address.fmt(f),
            Self::Host(host, port) => write!(f, "{}:{port}", host.0),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}
