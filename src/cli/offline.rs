//! What `route`, `plan`, `prune` and `simulate` share.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, bail};
use indicatif::{ProgressBar, ProgressStyle};
use tabwriter::TabWriter;

use crate::config::{Config, Pool};
use crate::discovery;

/// `wanted`, or the name of the file's only pool.
pub fn pool_name<'a>(
    path: &Path,
    config: &'a Config,
    wanted: Option<&'a str>,
) -> anyhow::Result<&'a str> {
    let (file, names) = (path.display(), config.pools.keys().collect::<Vec<_>>());
    match (wanted, &names[..]) {
        (Some(name), _) if config.pools.contains_key(name) => Ok(name),
        (Some(name), _) => bail!("{file} has no pool {name:?}, only {names:?}"),
        (None, [only]) => Ok(only),
        (None, _) => bail!("{file} has the pools {names:?}: choose one with --pool"),
    }
}

/// The pool `name` of `config`, with the backends that DNS lists now among its `backends` and in its
/// `ranking`. Only a pool with `discover` makes it ask.
pub fn whole_pool(path: &Path, config: &Config, name: &str) -> anyhow::Result<Pool> {
    let mut pool = Pool::clone(&config.pools[name]);
    if !pool.discover.is_empty() {
        (pool.backends, pool.ranking) = discovery::members_now(config, name)
            .with_context(|| format!("{}: cannot list pool {name:?}", path.display()))?;
    }
    Ok(pool)
}

/// Writes lines of tab-separated cells in aligned columns.
pub fn write_table(out: impl Write, rows: impl IntoIterator<Item = String>) -> io::Result<()> {
    let mut table = TabWriter::new(out);
    for row in rows {
        writeln!(table, "{row}")?;
    }
    table.flush()
}

/// It draws on standard error, and only if that is a terminal.
pub fn progress_bar(steps: u64) -> anyhow::Result<ProgressBar> {
    let style = ProgressStyle::with_template("{wide_bar} {percent:>3}%, {eta} left")?;
    Ok(ProgressBar::new(steps).with_style(style))
}

/// With more decimals for a small share, such as one backend's among 10,000.
pub fn percent(share: f64) -> String {
    let decimals = if share > 0.0 && share < 0.001 { 4 } else { 2 };
    format!("{:.decimals$}%", share * 100.0)
}
