//! What to run, and how often.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

#[derive(clap::Args)]
pub struct Options {
    /// A build of hrw-proxy. Give several to compare them side by side.
    #[arg(
        long,
        short,
        value_name = "[NAME=]PATH",
        default_value = "target/release/hrw-proxy"
    )]
    pub proxy: Vec<String>,
    /// Rows, separated by commas. A final * matches any ending. [default: all]
    #[arg(long, short, value_delimiter = ',')]
    pub rows: Vec<String>,
    /// Contestants, likewise. A tuning named in full runs even on rows that do not suit it.
    #[arg(long, short, value_delimiter = ',')]
    pub contestants: Vec<String>,
    /// Rounds. [default: 5, or fewer if a run with default --seconds would pass its time limit]
    #[arg(long, short = 'n', value_parser = clap::value_parser!(u16).range(1..))]
    repeats: Option<u16>,
    /// The length of a turn, an operation's trial, or `hold`. [default: 0.05, 0.5 and 30]
    #[arg(long, short, value_parser = seconds)]
    pub seconds: Option<Duration>,
    /// Where the Markdown, JSON and SVG go.
    #[arg(long, short, value_name = "DIRECTORY", default_value = "target/bench")]
    pub output: PathBuf,
}

fn seconds(text: &str) -> Result<Duration> {
    let seconds: f64 = text.parse()?;
    ensure!((0.05..=600.0).contains(&seconds), "choose from 0.05 to 600");
    Ok(Duration::from_secs_f64(seconds))
}

impl Options {
    /// A run has a time limit unless the user chose the number or the length of its trials.
    pub fn is_limited(&self) -> bool {
        self.repeats.is_none() && self.seconds.is_none()
    }

    /// Runs the rounds. A limited run starts none that would end after `budget`.
    pub fn each_round(&self, budget: Duration, mut run: impl FnMut(usize)) {
        let started = Instant::now();
        let mut last_round = Duration::ZERO;
        for round in 0..self.repeats.unwrap_or(5) {
            let before = started.elapsed();
            if self.is_limited() && before + last_round > budget {
                eprintln!("stopping, to stay within {budget:?}: --repeats lifts the limit");
                break;
            }
            run(round.into());
            last_round = started.elapsed() - before;
        }
    }
}

/// The items whose names match a pattern, or all of them if there is no pattern.
pub fn select<T>(mut items: Vec<T>, patterns: &[String], name: fn(&T) -> &str) -> Result<Vec<T>> {
    let matches = |pattern: &str, item: &T| match pattern.strip_suffix('*') {
        Some(prefix) => name(item).starts_with(prefix),
        None => name(item) == pattern,
    };
    for pattern in patterns {
        ensure!(
            items.iter().any(|item| matches(pattern, item)),
            "nothing is named {pattern}: choose from {}",
            items.iter().map(name).collect::<Vec<_>>().join(", ")
        );
    }
    items.retain(|item| patterns.is_empty() || patterns.iter().any(|one| matches(one, item)));
    Ok(items)
}

/// The items in an order that changes with the round, so that none always runs first.
pub fn rotated<T>(items: &[T], round: usize) -> impl Iterator<Item = &T> {
    items.iter().cycle().skip(round).take(items.len())
}
