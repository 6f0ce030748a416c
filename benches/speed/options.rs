//! What to run, and how often.

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, ensure};

use crate::{
    contestant::{self, Contestant},
    row::{Row, Setting, Work},
};

#[derive(clap::Args)]
pub struct Options {
    /// A build of hrw-proxy. Give several to compare them side by side.
    #[arg(
        long,
        short,
        value_name = "[NAME=]PATH",
        default_value = "target/release/hrw-proxy"
    )]
    proxy: Vec<String>,
    /// Rows or groups of rows, separated by commas. A * matches any text. [default: all]
    #[arg(long, short, value_delimiter = ',')]
    rows: Vec<String>,
    /// Peers, likewise, or `none`. A tuning named in full runs even on rows that do not suit it.
    #[arg(long, short, value_delimiter = ',')]
    pub contestants: Vec<String>,
    /// Of a row that is measured both ways, run only one.
    #[arg(long)]
    only: Option<Core>,
    /// Rounds, each with fresh processes. [default: 5, or as many as fit in six minutes]
    #[arg(long, short = 'n', value_parser = clap::value_parser!(u16).range(1..))]
    pub repeats: Option<u16>,
    /// The turns that each contestant has in a round.
    #[arg(long, short, default_value = "6", value_parser = clap::value_parser!(u16).range(1..))]
    pub laps: u16,
    /// The length of the shortest turn, or of `hold`. [default: 0.05 and 30]
    #[arg(long, short, value_parser = seconds)]
    pub seconds: Option<Duration>,
    /// Where the Markdown, JSON and SVG go.
    #[arg(long, short, value_name = "DIRECTORY", default_value = "target/bench")]
    pub output: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Core {
    Saturated,
    WholeCore,
}

fn seconds(text: &str) -> Result<Duration> {
    let seconds: f64 = text.parse()?;
    ensure!((0.05..=600.0).contains(&seconds), "choose from 0.05 to 600");
    Ok(Duration::from_secs_f64(seconds))
}

impl Options {
    pub fn choose_rows(&self, rows: Vec<Row>) -> Result<Vec<Row>> {
        let mut rows = select(rows, &self.rows, |row| [&row.name, row.group.into()])?;
        let unwanted = self.only.map(|only| match only {
            Core::Saturated => Setting::WholeCore,
            Core::WholeCore => Setting::Saturated,
        });
        for row in &mut rows {
            if let Work::Traffic(phases) = &mut row.work
                && phases[0].setting == Setting::Saturated
            {
                phases.retain(|phase| Some(phase.setting) != unwanted);
            }
        }
        Ok(rows)
    }

    /// The builds, and the chosen peers.
    pub fn choose_contestants(&self) -> Result<Vec<Contestant>> {
        let everyone = contestant::all(&self.proxy)?;
        let mut chosen: Vec<_> = everyone
            .iter()
            .filter(|one| one.is_hrw())
            .cloned()
            .collect();
        let named = select(everyone, &self.contestants, |one| {
            [&one.name, if one.is_hrw() { "none" } else { &one.name }]
        })?;
        chosen.extend(named.into_iter().filter(|one| !one.is_hrw()));
        Ok(chosen)
    }
}

/// The items with a name that matches a pattern, or all of them if there is no pattern.
fn select<T>(mut items: Vec<T>, patterns: &[String], names: fn(&T) -> [&str; 2]) -> Result<Vec<T>> {
    let matches = |pattern: &str, item: &T| {
        names(item)
            .iter()
            .any(|&name| match pattern.split_once('*') {
                Some((start, end)) => name
                    .strip_prefix(start)
                    .is_some_and(|rest| rest.ends_with(end)),
                None => name == pattern,
            })
    };
    for pattern in patterns {
        ensure!(
            items.iter().any(|item| matches(pattern, item)),
            "nothing is named {pattern}: `scripts/bench list` has the names"
        );
    }
    items.retain(|item| patterns.is_empty() || patterns.iter().any(|one| matches(one, item)));
    Ok(items)
}
