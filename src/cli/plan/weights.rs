//! Weights from capacities.

use std::io::Write;

use anyhow::{Context, bail};
use bytesize::ByteSize;
use serde_json::json;

use crate::cli::offline::{percent, write_table};
use crate::placement::Weight;

#[derive(Clone)]
pub struct Capacity {
    name: String,
    bytes: u64,
    has_unit: bool,
}

pub fn capacity(text: &str) -> Result<Capacity, &'static str> {
    let (name, size) = text.rsplit_once('=').unwrap_or((text, text));
    let has_unit = size.contains(char::is_alphabetic);
    // A number without a unit is read as megabytes, so that a fraction such as 1.5 is not lost.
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

/// Each capacity over the smallest, to one decimal.
pub fn suggest_weights(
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
