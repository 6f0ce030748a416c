//! `hrw-proxy plan`.

mod report;

use std::collections::BTreeSet;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use bytesize::ByteSize;
use serde_json::json;

use self::report::Report;
use super::offline::{percent, require_listed, write_table};
use crate::config::Config;
use crate::placement::{Ranking, Weight};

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

#[derive(Clone)]
struct Capacity {
    name: String,
    bytes: u64,
    has_unit: bool,
}

fn capacity(text: &str) -> Result<Capacity, &'static str> {
    let (name, size) = text.rsplit_once('=').unwrap_or((text, text));
    let has_unit = size.contains(char::is_alphabetic);
    // A bare number is in some large unit of the operator's, so its fraction counts.
    let size = if has_unit {
        size.trim().to_owned()
    } else {
        format!("{}MB", size.trim())
    };
    match size.parse() {
        _ if name.contains(char::is_control) => Err("a name has no control characters"),
        Ok(ByteSize(bytes @ 1..)) => Ok(Capacity {
            name: name.to_owned(),
            bytes,
            has_unit,
        }),
        _ => Err("use a size above 0, such as 64GB or 1.5TiB"),
    }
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

/// Each capacity over the smallest, to one decimal.
fn suggest_weights(
    capacities: &[Capacity],
    as_json: bool,
    out: &mut impl Write,
) -> anyhow::Result<()> {
    if capacities
        .windows(2)
        .any(|pair| pair[0].has_unit != pair[1].has_unit)
    {
        bail!("some capacities have a unit and some have none: give each one, as in 64GB");
    }
    let smallest = capacities
        .iter()
        .map(|capacity| capacity.bytes)
        .min()
        .unwrap_or(1);
    let weight = |capacity: &Capacity| {
        let weight = Weight::new((capacity.bytes as f64 / smallest as f64 * 10.0).round() / 10.0);
        weight
            .map(Weight::get)
            .context("the capacities are too far apart: check their units")
    };
    let weights = capacities
        .iter()
        .map(weight)
        .collect::<Result<Vec<_>, _>>()?;
    let total: f64 = weights.iter().sum();
    let rows = (capacities.iter().zip(weights))
        .map(|(capacity, weight)| (&capacity.name, weight, weight / total));

    if as_json {
        let rows = rows
            .map(|(name, weight, share)| json!({ "name": name, "weight": weight, "share": share }));
        writeln!(out, "{}", json!({ "backends": rows.collect::<Vec<_>>() }))?;
    } else {
        let rows =
            rows.map(|(name, weight, share)| format!("{name}\t{weight}\t{}", percent(share)));
        write_table(
            out,
            ["backend\tweight\tshare".to_owned()]
                .into_iter()
                .chain(rows),
        )?;
    }
    Ok(())
}
