//! `hrw-proxy plan`.

mod change;
mod effects;
mod listed;
mod report;
mod weights;

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::bail;
use serde_json::json;

use self::change::Change;
use self::report::Report;
use self::weights::{Capacity, capacity, suggest_weights};
use crate::config::Config;

const EXAMPLES: &str = "\
Examples:
  hrw-proxy plan old.toml new.toml
  hrw-proxy plan old.toml new.toml tenant-42 tenant-43
  hrw-proxy plan old.toml new.toml --keys keys.txt | grep -v 'stays$'
  hrw-proxy plan --capacity cache-a=64GB --capacity cache-c=200GB";

/// Show which keys a change of configuration moves, refuses or may leave stale, or suggest weights
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The configuration in force
    #[arg(required_unless_present = "capacity", requires = "new")]
    old: Option<PathBuf>,
    /// The configuration to come
    new: Option<PathBuf>,
    /// Keys or tenants to report on, one a line of output
    #[arg(value_name = "KEY")]
    keys: Vec<OsString>,
    /// The same from a file with one on each line, or - for standard input
    #[arg(long = "keys", value_name = "FILE", requires = "new")]
    keys_from: Option<PathBuf>,
    /// Keys are written in hexadecimal
    #[arg(long, requires = "new")]
    hex: bool,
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
    let changes = Change::all((old_path, &old), (new_path, &new), args.pool.as_deref())?;
    if args.keys_from.is_some() || !args.keys.is_empty() {
        let [change] = &changes[..] else {
            let titles: Vec<_> = changes.iter().map(Change::title).collect();
            bail!("keys belong to one pool: choose among {titles:?} with --pool");
        };
        return listed::report(change, args, out);
    }
    let reports: Vec<_> = changes.iter().map(Report::new).collect();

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
