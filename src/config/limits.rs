//! `[limits]`.

use bytesize::ByteSize;
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::routing::refuse_written;
use super::{Problem, value};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// The counts that are not set are derived from the descriptor limit at run time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub max_connections: Option<u32>,
    pub max_waiting: Option<u32>,
    pub max_links: Option<u32>,
    pub max_request_bytes: usize,
    pub max_client_bytes: usize,
    pub max_queued_bytes: usize,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [limits] table")]
pub(super) struct Table {
    #[serde(deserialize_with = "value::count")]
    max_connections: Option<u32>,
    #[serde(deserialize_with = "value::count")]
    max_waiting: Option<u32>,
    max_links: Option<Spanned<Count>>,
    max_request_bytes: Option<Spanned<Size<GIB>>>,
    max_client_bytes: Option<Spanned<Size<{ 1024 * GIB }>>>,
    max_queued_bytes: Option<Spanned<Size<{ 1024 * GIB }>>>,
}

#[derive(Deserialize)]
struct Count(#[serde(deserialize_with = "value::count")] u32);

/// A number of bytes from 1 KiB to `MOST`.
struct Size<const MOST: u64>(u64);

impl<'de, const MOST: u64> Deserialize<'de> for Size<MOST> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        value::convert(from, |value| {
            let bytes = match value.as_str() {
                Some(text) => text.trim().parse().ok().map(|size: ByteSize| size.as_u64()),
                None => value.as_integer().and_then(|bytes| bytes.try_into().ok()),
            };
            bytes.filter(|bytes| (KIB..=MOST).contains(bytes)).map(Self).ok_or_else(|| {
                let most = MOST / GIB;
                format!("{value} will not do here; write a size from \"1KiB\" to \"{most}GiB\", in quotes")
            })
        })
    }
}

impl Table {
    pub fn validate(self, has_a_protocol: bool) -> Result<Limits, Problem> {
        if !has_a_protocol {
            let context = "while no pool has a `protocol`";
            refuse_written(&self.max_links, "max_links", context)?;
            refuse_written(&self.max_request_bytes, "max_request_bytes", context)?;
            refuse_written(&self.max_client_bytes, "max_client_bytes", context)?;
            refuse_written(&self.max_queued_bytes, "max_queued_bytes", context)?;
        }
        Ok(Limits {
            max_connections: self.max_connections,
            max_waiting: self.max_waiting,
            max_links: self.max_links.map(|count| count.into_inner().0),
            max_request_bytes: bytes_or(self.max_request_bytes, 256 * MIB),
            max_client_bytes: bytes_or(self.max_client_bytes, 512 * MIB),
            max_queued_bytes: bytes_or(self.max_queued_bytes, GIB),
        })
    }
}

fn bytes_or<const MOST: u64>(written: Option<Spanned<Size<MOST>>>, default: u64) -> usize {
    let bytes = written.map_or(default, |size| size.into_inner().0);
    bytes.try_into().unwrap_or(usize::MAX / 2)
}
