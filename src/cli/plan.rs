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
use super::offline::whole_pool;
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
    let (old, new) = (Config::load(old_path)?, Config::load(new_path)?);
    let mut names: BTreeSet<&String> = old.pools.keys().chain(new.pools.keys()).collect();
    if let Some(name) = &args.pool {
        ensure!(
            names.contains(name),
            "neither file has a pool {name:?}, only {names:?}"
        );
        names = BTreeSet::from([name]);
    }
    let mut rankings = Vec::new();
    for name in names {
        let ranking = |path, config: &Config| match config.pools.contains_key(name) {
            true => whole_pool(path, config, name).map(|pool| pool.ranking),
            false => Ok(Ranking::default()),
        };
        rankings.push((name, ranking(old_path, &old)?, ranking(new_path, &new)?));
    }
    let reports: Vec<_> = (rankings.iter())
        .map(|(name, before, after)| Report::new(name, before, after))
        .collect();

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
