//! A pool's members: listed backends, DNS sources and tiers.

use serde::Deserialize;

use super::value::{self, Name};
use super::{Address, Host};
use crate::placement::{Member, Tier, Weight};

/// One backend, listed or discovered.
#[derive(Clone, Debug, PartialEq)]
pub struct Backend {
    pub member: Member,
    pub address: Address,
    pub drain: bool,
    pub max_connections: Option<u32>,
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a backend such as { address = \"10.0.0.5:11211\" }"
)]
pub(super) struct BackendTable {
    address: String,
    name: Option<Name>,
    #[serde(default, deserialize_with = "value::weight")]
    weight: Option<Weight>,
    tier: Option<Name>,
    #[serde(default)]
    drain: bool,
    #[serde(default, deserialize_with = "value::count")]
    max_connections: Option<u32>,
}

impl BackendTable {
    pub fn validate(self) -> Result<Backend, String> {
        let written = self.address.trim();
        let address = written
            .parse()
            .map_err(|error| format!("the address {error}"))?;
        let name = self
            .name
            .map_or_else(|| Name::try_from(written.to_owned()), Ok)?;
        Ok(Backend {
            member: Member {
                name: name.0,
                weight: self.weight.unwrap_or(Weight::ONE),
                tier: self.tier.map(|tier| tier.0),
            },
            address,
            drain: self.drain,
            max_connections: self.max_connections,
        })
    }
}

/// A DNS name that lists backends.
#[derive(Clone, Debug, PartialEq)]
pub struct Discovery {
    pub query: Query,
    /// Overrides the weights of SRV records.
    pub weight: Option<Weight>,
    pub tier: Option<String>,
    pub max_connections: Option<u32>,
}

/// What to ask DNS.
#[derive(Clone, Debug, PartialEq)]
pub enum Query {
    Srv(Host),
    Addresses(Host, u16),
}

impl Query {
    pub fn name(&self) -> &Host {
        let (Self::Srv(name) | Self::Addresses(name, _)) = self;
        name
    }
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a source such as { srv = \"_memcache._tcp.example\" }"
)]
pub(super) struct DiscoveryTable {
    srv: Option<String>,
    dns: Option<String>,
    #[serde(default, deserialize_with = "value::weight")]
    weight: Option<Weight>,
    tier: Option<Name>,
    #[serde(default, deserialize_with = "value::count")]
    max_connections: Option<u32>,
}

impl DiscoveryTable {
    pub fn validate(self) -> Result<Discovery, String> {
        let query = match (self.srv, self.dns) {
            (Some(name), None) => Query::Srv(
                name.trim()
                    .parse()
                    .map_err(|error| format!("srv {error}"))?,
            ),
            (None, Some(name)) => match name.trim().parse() {
                Ok(Address::Host(host, port)) => Query::Addresses(host, port),
                Ok(_) => return Err(format!("dns {name:?} is not a name; list it in `backends`")),
                Err(error) => return Err(format!("dns {error}")),
            },
            _ => return Err("give each entry of `discover` either `srv` or `dns`".into()),
        };
        Ok(Discovery {
            query,
            weight: self.weight,
            tier: self.tier.map(|tier| tier.0),
            max_connections: self.max_connections,
        })
    }
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a tier such as { name = \"rack-1\", weight = 2 }"
)]
pub(super) struct TierTable {
    name: Name,
    #[serde(deserialize_with = "value::weight")]
    weight: Weight,
}

impl From<TierTable> for Tier {
    fn from(TierTable { name, weight }: TierTable) -> Self {
        Self {
            name: name.0,
            weight,
        }
    }
}
