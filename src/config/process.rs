//! The tables that concern the whole process.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::value::{self, Choice, Listen};
use super::{Location, Text};

/// `[admin]`.
#[derive(Clone, Debug)]
pub struct Admin {
    pub address: SocketAddr,
    /// Where the address was written, for when it cannot be bound.
    pub location: Location,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an [admin] table with an address")]
pub(super) struct AdminTable {
    address: Option<Spanned<Listen>>,
    enabled: Option<bool>,
}

impl AdminTable {
    pub fn validate(self, text: &Text) -> Option<Admin> {
        let default = SocketAddr::from((Ipv4Addr::LOCALHOST, 9400));
        self.enabled.unwrap_or(true).then(|| Admin {
            location: text.locate(self.address.as_ref().map(Spanned::span)),
            address: self
                .address
                .map_or(default, |address| address.into_inner().0),
        })
    }
}

/// `[process]`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [process] table")]
pub struct Process {
    #[serde(deserialize_with = "value::whole::<_, _, 1, 1024>")]
    pub workers: Option<u32>,
    #[serde(deserialize_with = "value::choice")]
    pub relay: RelayPath,
    pub watch: bool,
    #[serde(deserialize_with = "value::delay")]
    pub drain_delay: Duration,
    #[serde(deserialize_with = "value::delay")]
    pub drain_timeout: Duration,
}

impl Default for Process {
    fn default() -> Self {
        Self {
            workers: None,
            relay: RelayPath::Auto,
            watch: false,
            drain_delay: Duration::ZERO,
            drain_timeout: Duration::from_secs(30),
        }
    }
}

/// How bytes are moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelayPath {
    Auto,
    Copy,
    Splice,
}

impl Choice for RelayPath {
    const WORDS: &[(&str, Self)] = &[
        ("auto", Self::Auto),
        ("copy", Self::Copy),
        ("splice", Self::Splice),
    ];
}

/// `[dns]`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [dns] table")]
pub struct Dns {
    /// Empty for the system's.
    #[serde(deserialize_with = "name_servers")]
    pub servers: Vec<SocketAddr>,
    #[serde(deserialize_with = "value::period")]
    pub refresh: Duration,
    #[serde(deserialize_with = "value::period")]
    pub timeout: Duration,
}

impl Default for Dns {
    fn default() -> Self {
        Self {
            servers: Vec::new(),
            refresh: Duration::from_secs(5),
            timeout: Duration::from_secs(2),
        }
    }
}

fn name_servers<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<SocketAddr>, D::Error> {
    let parse = |text: &String| {
        let with_default_port = |_| text.parse().map(|ip| SocketAddr::new(ip, 53));
        text.parse().or_else(with_default_port).map_err(|_| {
            D::Error::custom(format!(
                "{text:?} is not a name server; write it like \"10.0.0.2\" or \"127.0.0.1:5353\""
            ))
        })
    };
    Vec::deserialize(from)?.iter().map(parse).collect()
}
