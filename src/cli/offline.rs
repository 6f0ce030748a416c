//! What `route`, `plan` and `simulate` share.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use tabwriter::TabWriter;

use crate::config::{Config, Pool};

/// The pool named `name`, or the file's only one.
pub fn load_pool(path: &Path, name: Option<&str>) -> anyhow::Result<Pool> {
    let mut pools = Config::load(path)?.pools;
    let (file, names) = (path.display(), pools.keys().cloned().collect::<Vec<_>>());
    let name = match (name, &names[..]) {
        (Some(name), _) => name,
        (None, [only]) => only,
        (None, _) => bail!("{file} has the pools {names:?}: choose one with --pool"),
    };
    let pool = (pools.remove(name))
        .with_context(|| format!("{file} has no pool {name:?}, only {names:?}"))?;
    require_listed(path, name, &pool)?;
    Ok(Arc::unwrap_or_clone(pool))
}

/// An answer from part of a fleet would be wrong for the whole, so there is none.
pub fn require_listed(path: &Path, name: &str, pool: &Pool) -> anyhow::Result<()> {
    ensure!(
        pool.discover.is_empty(),
        "{}: pool {name:?} finds backends in DNS, which this command does not ask; in a copy of the \
         file, replace `discover` with the names and weights that /status shows",
        path.display()
    );
    Ok(())
}

/// Writes lines of tab-separated cells in aligned columns.
pub fn write_table(out: impl Write, rows: impl IntoIterator<Item = String>) -> io::Result<()> {
    let mut table = TabWriter::new(out);
    for row in rows {
        writeln!(table, "{row}")?;
    }
    table.flush()
}

/// With more decimals for a small share, such as one backend's among 10,000.
pub fn percent(share: f64) -> String {
    let decimals = if share > 0.0 && share < 0.001 { 4 } else { 2 };
    format!("{:.decimals$}%", share * 100.0)
}
