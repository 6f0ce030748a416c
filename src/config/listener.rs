//! `[[listener]]`.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::ports::{BackendAddresses, Ports};
use super::routing::check_key;
use super::value::{self, Choice, Listen, Network};
use super::{Admin, Location, Pool, Problem, Text};
use crate::key::KeySource;
use crate::key::header::LengthBytes;

/// A port that clients connect to.
#[derive(Clone, Debug, PartialEq)]
pub struct Listener {
    pub address: SocketAddr,
    /// Where the address was written, for when it cannot be bound.
    pub location: Location,
    pub pool: String,
    pub key: KeySource,
    pub header_timeout: Duration,
    allow: Option<Vec<IpNet>>,
    proxy_protocol_from: Vec<IpNet>,
}

impl Listener {
    pub fn allows(&self, client: IpAddr) -> bool {
        self.allow
            .as_ref()
            .is_none_or(|allow| contains(allow, client))
    }

    /// Whether anything is read from a client before its backend is chosen.
    pub(super) fn reads_a_header(&self) -> bool {
        matches!(self.key, KeySource::Header { .. } | KeySource::Sni)
            || !self.proxy_protocol_from.is_empty()
    }

    /// Equal in all but the line that it is on.
    pub fn behaves_like(&self, other: &Self) -> bool {
        let location = self.location.clone();
        *self
            == Self {
                location,
                ..other.clone()
            }
    }

    /// Whether the peer must send a PROXY header, whose client address is then used.
    pub fn trusts(&self, peer: IpAddr) -> bool {
        contains(&self.proxy_protocol_from, peer)
    }
}

fn contains(networks: &[IpNet], ip: IpAddr) -> bool {
    networks.iter().any(|network| network.contains(&ip))
}

/// The value of `key`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum KeyKind {
    #[default]
    Header,
    ClientIp,
    Sni,
    Fixed,
    Request,
}

impl Choice for KeyKind {
    const WORDS: &[(&str, Self)] = &[
        ("header", Self::Header),
        ("client-ip", Self::ClientIp),
        ("sni", Self::Sni),
        ("fixed", Self::Fixed),
        ("request", Self::Request),
    ];
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[listener]] table")]
pub(super) struct Table {
    address: Spanned<Listen>,
    pool: Spanned<String>,
    #[serde(default, deserialize_with = "value::choice")]
    key: KeyKind,
    fixed_key: Option<Spanned<String>>,
    #[serde(default, deserialize_with = "value::length_bytes")]
    length_bytes: LengthBytes,
    #[serde(default, deserialize_with = "value::whole::<_, _, 1, 65535>")]
    max_key_bytes: Option<u32>,
    #[serde(default = "default_header_timeout", deserialize_with = "value::period")]
    header_timeout: Duration,
    allow: Option<Spanned<Vec<Network>>>,
    #[serde(default)]
    proxy_protocol_from: Vec<Network>,
}

fn default_header_timeout() -> Duration {
    Duration::from_secs(5)
}

/// Reads the listeners, with a useful message for `[listener]` in single brackets.
pub(super) fn list<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Spanned<Table>>, D::Error> {
    struct List;
    impl<'de> Visitor<'de> for List {
        type Value = Vec<Spanned<Table>>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("[[listener]], in double brackets")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut tables: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| tables.next_element().transpose()).collect()
        }
    }
    from.deserialize_seq(List)
}

pub(super) fn validate(
    tables: Vec<Spanned<Table>>,
    pools: &mut BTreeMap<String, Arc<Pool>>,
    admin: Option<&Admin>,
    text: &Text,
) -> Result<Vec<Arc<Listener>>, Problem> {
    if tables.is_empty() {
        return Err(Problem::anywhere(
            "there is no listener; add a [[listener]] table with an address and a pool",
        ));
    }
    let mut listeners = Vec::new();
    let mut ports = Ports::new(admin.map(|admin| admin.address));
    let mut backend_addresses = BTreeMap::new();
    let mut by_request = BTreeMap::new();
    for table in tables {
        let (span, table) = (table.span(), table.into_inner());
        let address = table.address.get_ref().0;
        let refuse = |message| Problem::at(table.address.span(), message);
        ports.add_listener(address).map_err(refuse)?;
        let Some(pool) = pools.get(table.pool.get_ref()) else {
            let known: Vec<_> = pools.keys().collect();
            let message = format!(
                "there is no pool {:?}; use one of {known:?}",
                table.pool.get_ref()
            );
            return Err(Problem::at(table.pool.span(), message));
        };
        let backends = backend_addresses
            .entry(table.pool.get_ref().clone())
            .or_insert_with(|| BackendAddresses::of(pool));
        if backends.lead_to(address) {
            let message = format!("{address} is a backend of its own pool; give it another port");
            return Err(refuse(message));
        }
        if let Some(allow) = table
            .allow
            .as_ref()
            .filter(|allow| allow.get_ref().is_empty())
        {
            let message = "an empty `allow` would refuse everyone; list networks, or remove it";
            return Err(Problem::at(allow.span(), message));
        }
        let key = table.key_source(span.clone())?;
        let earlier = by_request.insert(table.pool.get_ref().clone(), key == KeySource::Request);
        check_key(&key, pool, earlier).map_err(|message| Problem::at(span, message))?;
        let networks = |list: Vec<Network>| list.into_iter().map(|network| network.0).collect();
        listeners.push(Arc::new(Listener {
            address,
            location: text.locate(Some(table.address.span())),
            key,
            pool: table.pool.into_inner(),
            header_timeout: table.header_timeout,
            allow: table.allow.map(|allow| networks(allow.into_inner())),
            proxy_protocol_from: networks(table.proxy_protocol_from),
        }));
    }
    for (name, pool) in pools {
        if let Some(routing) = &mut Arc::make_mut(pool).routing {
            routing.by_request = by_request.get(name) == Some(&true);
        }
    }
    Ok(listeners)
}

impl Table {
    fn key_source(&self, span: std::ops::Range<usize>) -> Result<KeySource, Problem> {
        match (self.key, &self.fixed_key) {
            (KeyKind::Header, None) => Ok(KeySource::Header {
                length_bytes: self.length_bytes,
                max_key_bytes: self.max_key_bytes.map_or(1024, |bytes| bytes as u16),
            }),
            (KeyKind::ClientIp, None) => Ok(KeySource::ClientIp),
            (KeyKind::Sni, None) => Ok(KeySource::Sni),
            (KeyKind::Request, None) => Ok(KeySource::Request),
            (KeyKind::Fixed, None) => Err(Problem::at(
                span,
                "key = \"fixed\" needs the key; add fixed_key = \"…\"",
            )),
            (KeyKind::Fixed, Some(key)) => match key.get_ref().len() {
                1..=65535 => Ok(KeySource::Fixed(key.get_ref().as_bytes().into())),
                _ => Err(Problem::at(
                    key.span(),
                    "a fixed key must be 1 to 65535 bytes long",
                )),
            },
            (_, Some(key)) => Err(Problem::at(
                key.span(),
                "fixed_key is unused; add key = \"fixed\", or remove it",
            )),
        }
    }
}
