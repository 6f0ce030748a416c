//! `hrw-proxy plan`.

mod report;
mod weights;

use std::collections::BTreeSet;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::ensure;
use serde_json::json;

use self::report::Report;
use self::weights::{Capacity, capacity, suggest_weights};
use super::offline::require_listed;
use crate::config::Config;
use crate::placement::Ranking;

const EXAMPLES: &str = "\
Examples:
  hrw-proxy plan old.toml new.toml
  hrw-proxy plan --capacity cache-a=64GB --capacity cache-c=200GB";

/// Show which keys a change of configuration moves, or suggest weights for capacities
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The configuration in force
    #[arg(required_unless_present = "capacity", requires = "new")]
    old: Option<PathBuf>,
    /// The configuration to come
    new: Option<PathBuf>,
    /// Only this pool
    #[arg(long, value_name = "NAME")]
    pool: Option<String>,
    /// A backend's usable capacity, such as cache-a=64GB; repeat it
    #[arg(long, value_name = "[NAME=]SIZE", value_parser = capacity, conflicts_with_all = ["old", "pool"])]
    capacity: Vec<Capacity>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match args.old.as_deref().zip(args.new.as_deref()) {
        Some((old, new)) => compare(old, new, &args, &mut out)?,
        None => suggest_weights(&args.capacity, args.json, &mut out)?,
    }
    Ok(out.flush()?)
}

fn compare(
    old_path: &Path,
    new_path: &Path,
    args: &Args,
    out: &mut impl Write,
) -> anyhow::Result<()> {
    let (old, new) = (Config::load(old_path)?.pools, Config::load(new_path)?.pools);
    let mut names: BTreeSet<&String> = old.keys().chain(new.keys()).collect();
    if let Some(name) = &args.pool {
        ensure!(
            names.contains(name),
            "neither file has a pool {name:?}, only {names:?}"
        );
        names = BTreeSet::from([name]);
    }
    let absent = Ranking::default();
    let mut reports = Vec::new();
    for name in names {
        let [before, after] =
            [(old_path, &old), (new_path, &new)].map(|(path, pools)| match pools.get(name) {
                Some(pool) => require_listed(path, name, pool).map(|()| &pool.ranking),
                None => Ok(&absent),
            });
        reports.push(Report::new(name, before?, after?));
    }

    if args.json {
        return Ok(writeln!(out, "{}", json!({ "pools": reports }))?);
    }
    for (number, report) in reports.iter().enumerate() {
        if number > 0 {
            writeln!(out)?;
        }
        report.write(out)?;
    }
    Ok(())
}
