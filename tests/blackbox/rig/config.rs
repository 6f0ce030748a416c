//! The usual configuration file: one listener before one pool, named `cache`.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

/// Builds TOML for [`Proxy::start`](super::Proxy::start), which also takes plain text. Options are
/// written as in the file, one a call, and a later one replaces an earlier one of the same name.
///
/// Two defaults differ from the product's: there are two workers, and probes are an hour apart.
#[derive(Clone, Debug)]
pub struct Config {
    tables: BTreeMap<String, BTreeMap<String, String>>,
    backends: Vec<(String, String)>,
}

impl Config {
    pub fn bounded() -> Self {
        let empty = Self {
            tables: BTreeMap::new(),
            backends: Vec::new(),
        };
        empty
            .set("admin", "address = '$ADMIN'")
            .listener("address = '$LISTEN'")
            .listener("pool = 'cache'")
            .pool("mode = 'bounded'")
            .health("interval = '1h'")
            .process("workers = 2")
    }

    pub fn pinned() -> Self {
        Self::bounded().pool("mode = 'pinned'")
    }

    /// Sets an option in any table, as in `set("limits", "max_waiting = 4")`.
    pub fn set(mut self, table: &str, option: impl AsRef<str>) -> Self {
        let (name, value) = option.as_ref().split_once('=').expect("name = value");
        let table = self.tables.entry(table.to_owned()).or_default();
        table.insert(name.trim().to_owned(), value.trim().to_owned());
        self
    }

    pub fn listener(self, option: impl AsRef<str>) -> Self {
        self.set("[listener]", option)
    }

    pub fn pool(self, option: impl AsRef<str>) -> Self {
        self.set("pool.cache", option)
    }

    pub fn health(self, option: impl AsRef<str>) -> Self {
        self.set("pool.cache.health", option)
    }

    pub fn process(self, option: impl AsRef<str>) -> Self {
        self.set("process", option)
    }

    /// Adds a backend, in place of any of the same name.
    pub fn backend(self, name: &str, address: impl Display) -> Self {
        self.backend_with(name, address, "")
    }

    /// The same with more fields, such as `"weight = 2, drain = true"`.
    pub fn backend_with(self, name: &str, address: impl Display, fields: impl AsRef<str>) -> Self {
        let fields = fields.as_ref();
        let comma = if fields.is_empty() { "" } else { ", " };
        let entry = format!("{{ name = {name:?}, address = '{address}'{comma}{fields} }}");
        let mut config = self.without(name);
        config.backends.push((name.to_owned(), entry));
        config
    }

    /// Removes a backend.
    pub fn without(mut self, name: &str) -> Self {
        self.backends.retain(|(other, _)| other != name);
        self
    }
}

impl Display for Config {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (table, options) in &self.tables {
            writeln!(out, "[{table}]")?;
            for (name, value) in options {
                writeln!(out, "{name} = {value}")?;
            }
            if table == "pool.cache" && !self.backends.is_empty() {
                writeln!(out, "backends = [")?;
                for (_, entry) in &self.backends {
                    writeln!(out, "  {entry},")?;
                }
                writeln!(out, "]")?;
            }
        }
        Ok(())
    }
}
