//! The configuration file, validated once into types that cannot be wrong.
//!
//! Each value is checked as it is deserialized, and rules that span several values right after, so
//! that every error has a line. `docs/configuration.md` says what each option means.

mod address;
mod backend;
mod error;
mod health;
mod limits;
mod listener;
mod log;
mod membership;
mod pool;
mod ports;
mod process;
mod routing;
mod size;
mod value;
mod warnings;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, Deserializer};

pub use address::{Address, AddressError, Host};
pub use backend::{Backend, Discovery, Query};
pub use error::{ConfigError, Location, Origin};
pub use health::{Health, Login, Probe, read_password};
pub use limits::Limits;
pub use listener::Listener;
pub use log::{AccessTarget, Log, LogFormat, LogLevel};
pub use membership::MAX_BACKENDS;
pub use pool::{Pool, Rebalance, Timeouts};
pub use process::{Admin, Dns, Process, RelayPath};
pub use routing::{DEFAULT_MAX_STALE, Routing};
pub use value::{Choice, socket_address};

use error::{Problem, Text};
use size::MAX_FILE_BYTES;
use warnings::WrittenOptions;

/// A whole, valid configuration.
#[derive(Clone, Debug)]
pub struct Config {
    pub listeners: Vec<Arc<Listener>>,
    pub pools: BTreeMap<String, Arc<Pool>>,
    pub admin: Option<Admin>,
    pub process: Process,
    pub limits: Limits,
    pub log: Log,
    pub dns: Dns,
    /// What is valid but probably not meant.
    pub warnings: Vec<ConfigError>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default, deserialize_with = "listener::list")]
    listener: Vec<Spanned<listener::Table>>,
    #[serde(default)]
    pool: BTreeMap<Spanned<value::Name>, pool::Table>,
    #[serde(default)]
    admin: process::AdminTable,
    #[serde(default)]
    process: Process,
    #[serde(default)]
    limits: limits::Table,
    #[serde(default)]
    log: Log,
    #[serde(default)]
    dns: Dns,
}

impl Config {
    /// Reads and validates a file.
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        Self::parse(&Self::read_file(path)?, Origin::File(path.into()))
    }

    /// The text of a file, not yet validated.
    pub fn read_file(path: &Path) -> Result<String, ConfigError> {
        let origin = Origin::File(path.into());
        let refuse = |message: String| ConfigError::new(origin.clone().into(), &message);
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| refuse(format!("cannot read it: {error}; check the path")))?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(refuse(
                "it is over the limit of 32 MiB; check the path".into(),
            ));
        }
        String::from_utf8(bytes)
            .map_err(|_| refuse("it is not UTF-8 (UTF-16 or Latin-1?); save it as UTF-8".into()))
    }

    /// Validates the text of a file.
    pub fn parse(text: &str, origin: Origin) -> Result<Self, ConfigError> {
        let text = Text::new(text, origin);
        Self::read(&text).map_err(|problem| text.report(problem))
    }

    fn read(text: &Text) -> Result<Self, Problem> {
        size::check(text.content)?;
        let document = DeTable::parse(text.content)?;
        let written = WrittenOptions::of(document.get_ref());
        let file = File::deserialize(Deserializer::from(document))?;
        let mut config = Self::validate(file, text)?;
        config.warnings = warnings::find(&config, &written, text);
        Ok(config)
    }

    fn validate(file: File, text: &Text) -> Result<Self, Problem> {
        let mut pools = BTreeMap::new();
        for (name, table) in file.pool {
            let pool = table.validate(&name)?;
            pools.insert(name.into_inner().0, Arc::new(pool));
        }
        if pools.is_empty() {
            return Err(Problem::anywhere(
                "there is no pool; add a [pool.NAME] table with a mode and backends",
            ));
        }
        let admin = file.admin.validate(text);
        let listeners = listener::validate(file.listener, &mut pools, admin.as_ref(), text)?;
        let limits = (file.limits).validate(pools.values().any(|pool| pool.routing.is_some()))?;
        Ok(Self {
            listeners,
            pools,
            admin,
            process: file.process,
            limits,
            log: file.log,
            dns: file.dns,
            warnings: Vec::new(),
        })
    }
}
