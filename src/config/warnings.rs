//! Warnings for what is valid but probably not meant: mostly options that have no effect where they are.

use std::collections::BTreeMap;
use std::ops::Range;

use ahash::AHashSet;
use toml::de::{DeTable, DeValue};

use super::error::ODD_SPACES;
use super::{Address, Config, ConfigError, Listener, Pool, Text};
use crate::key::KeySource;
use crate::placement::Mode;

/// A file generated from a template can repeat one mistake thousands of times.
const MAX_WARNINGS: usize = 100;

/// The options of one table, and where each is written.
type Options = BTreeMap<String, Range<usize>>;

/// Which options a file sets. A [`Config`] cannot tell those from defaults.
pub(super) struct WrittenOptions {
    listeners: Vec<Options>,
    pools: BTreeMap<String, Options>,
    /// Every table at the top of the file. The options of `pool` are the pools' names.
    tables: BTreeMap<String, Options>,
}

impl WrittenOptions {
    pub fn of(document: &DeTable) -> Self {
        let value = |name| document.get(name).map(|value| value.get_ref());
        let listeners = value("listener").and_then(DeValue::as_array);
        let listeners = listeners.into_iter().flatten();
        Self {
            listeners: listeners.map(|table| options(table.get_ref())).collect(),
            pools: (value("pool").and_then(DeValue::as_table).map(tables)).unwrap_or_default(),
            tables: tables(document),
        }
    }
}

fn tables(parent: &DeTable) -> BTreeMap<String, Options> {
    let tables = parent.iter();
    tables
        .map(|(name, table)| (name.get_ref().to_string(), options(table.get_ref())))
        .collect()
}

fn options(table: &DeValue) -> Options {
    let names = table.as_table().into_iter().flat_map(DeTable::keys);
    names
        .map(|name| (name.get_ref().to_string(), name.span()))
        .collect()
}

/// The warnings, in the order of the file.
pub(super) fn find(config: &Config, written: &WrittenOptions, text: &Text) -> Vec<ConfigError> {
    let mut found = Findings::default();
    for (listener, options) in config.listeners.iter().zip(&written.listeners) {
        found.in_listener(listener, options);
    }
    for (pool, options) in config.pools.values().zip(written.pools.values()) {
        found.in_pool(pool, options, config);
    }
    found.in_other_tables(config, &written.tables);

    let mut found = found.0;
    found.sort_by_key(|(span, _)| span.start);
    let warning = |(span, message): (_, String)| ConfigError::new(text.locate(span), &message);
    let left_out = (found.len() > MAX_WARNINGS).then(|| {
        let count = found.len() - MAX_WARNINGS;
        (None, format!("{count} more warnings are not shown"))
    });
    (found.into_iter().take(MAX_WARNINGS))
        .map(|(span, message)| (Some(span), message))
        .chain(left_out)
        .map(warning)
        .collect()
}

#[derive(Default)]
struct Findings(Vec<(Range<usize>, String)>);

impl Findings {
    /// Warns of each of `names` that is written. `context` completes "has no effect".
    fn unused(&mut self, options: &Options, names: &[&str], context: &str) {
        for (name, span) in names.iter().filter_map(|&name| options.get_key_value(name)) {
            let message = format!("`{name}` has no effect {context}; remove it");
            self.0.push((span.clone(), message));
        }
    }

    fn in_listener(&mut self, listener: &Listener, options: &Options) {
        let with_this_key = format!("with key = {:?}", listener.key.name());
        if !matches!(listener.key, KeySource::Header { .. }) {
            self.unused(options, &["length_bytes", "max_key_bytes"], &with_this_key);
        }
        if !listener.reads_a_header() {
            let context = format!("{with_this_key} and no `proxy_protocol_from`");
            self.unused(options, &["header_timeout"], &context);
        }
    }

    fn in_pool(&mut self, pool: &Pool, options: &Options, config: &Config) {
        let pace = ["rebalance_quiet", "rebalance_per_second"];
        let by_request = pool.is_by_request();
        if pool.rules.mode == Mode::Pinned || by_request {
            let pinned = "in a pinned pool, where only a key's home serves it";
            let context = match by_request {
                true => "with key = \"request\", which places no connections",
                false => pinned,
            };
            if pool.rules.mode == Mode::Pinned {
                self.unused(options, &["epsilon"], pinned);
            }
            self.unused(
                options,
                &["min_share", "overflow", "jitter", "failover_timeout"],
                context,
            );
            self.unused(options, &pace, context);
            // Turning these off asks for what a pinned pool does anyway.
            if !pool.slow_start.is_zero() {
                self.unused(options, &["slow_start"], context);
            }
            if pool.rebalance.is_some() {
                self.unused(options, &["rebalance"], context);
            }
        } else if pool.routing.is_some() {
            self.unused(options, &["rebalance"], "with a `protocol`");
            self.unused(options, &pace, "with a `protocol`");
        } else if pool.rebalance.is_none() {
            self.unused(options, &pace, "without rebalance = true");
        }
        if pool.preamble.header.is_none() {
            self.unused(
                options,
                &["send_length_bytes"],
                "without send_header = true",
            );
        }
        if config.admin.is_none() && pool.required_for_ready {
            self.unused(options, &["required_for_ready"], "without an admin port");
        }
        if let Some(span) = options.get("tiers") {
            self.empty_tiers(pool, span);
        }
        if let Some(span) = options.get("backends") {
            self.pasted_names(pool, span);
        }
    }

    /// Such a name looks like the plain one that another replica may have, and owns other keys.
    fn pasted_names(&mut self, pool: &Pool, span: &Range<usize>) {
        let names = pool.backends.iter().map(|backend| &backend.member.name);
        for name in names.filter(|name| name.contains(ODD_SPACES)) {
            let message = format!(
                "the backend name \"{}\" has a no-break or invisible character; removing it moves \
                 the backend's keys, so do that on every replica or on none",
                name.escape_default()
            );
            self.0.push((span.clone(), message));
        }
    }

    fn empty_tiers(&mut self, pool: &Pool, span: &Range<usize>) {
        let listed = pool.backends.iter().map(|backend| &backend.member.tier);
        let discovered = pool.discover.iter().map(|source| &source.tier);
        let used: AHashSet<_> = listed.chain(discovered).flatten().collect();
        for name in pool.ranking.tiers().iter().map(|tier| &tier.name) {
            if !used.contains(name) {
                let message = format!(
                    "tier {name:?} has no effect, since no backend is in it; add one, or remove it"
                );
                self.0.push((span.clone(), message));
            }
        }
    }

    fn in_other_tables(&mut self, config: &Config, tables: &BTreeMap<String, Options>) {
        let empty = Options::new();
        let table = |name| tables.get(name).unwrap_or(&empty);
        let served: AHashSet<_> = config.listeners.iter().map(|one| &one.pool).collect();
        for (name, span) in table("pool") {
            if !served.contains(name) {
                let message =
                    format!("no listener uses pool {name:?}; add a listener for it, or remove it");
                self.0.push((span.clone(), message));
            }
        }
        if config.admin.is_none() {
            self.unused(table("admin"), &["address"], "with enabled = false");
            if config.log.show_keys && config.log.access.is_none() {
                let context = "without an access log or an admin port";
                self.unused(table("log"), &["show_keys"], context);
            }
        }
        if let (Some(open), Some(waiting)) =
            (config.limits.max_connections, config.limits.max_waiting)
            && waiting > open
        {
            let span = table("limits").get("max_waiting").cloned();
            let message = "`max_waiting` has no effect above `max_connections`; lower it";
            self.0.extend(span.map(|span| (span, message.into())));
        }
        if !config.pools.values().any(|pool| has_host_names(pool)) {
            let context = "while no pool has a host name or `discover`";
            self.unused(table("dns"), &["servers", "refresh", "timeout"], context);
        }
    }
}

fn has_host_names(pool: &Pool) -> bool {
    let mut addresses = pool.backends.iter().map(|backend| &backend.address);
    !pool.discover.is_empty() || addresses.any(|address| matches!(address, Address::Host(..)))
}
