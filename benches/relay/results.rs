//! Measurements, their medians, and how they are written down.

use std::{collections::BTreeMap, fs, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::{contestant::Contestant, system};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    CpuMicroseconds,
    OperationsPerSecond,
    BusyPercent,
    Segments,
    P50Microseconds,
    P99Microseconds,
    P999Microseconds,
    BulkMegabytesPerSecond,
    ResidentBytes,
    Descriptors,
    WallMilliseconds,
    CpuMilliseconds,
    SlowestReplyMilliseconds,
    FewestConnections,
    MostConnections,
}

pub type Sample = BTreeMap<Metric, f64>;

pub fn microseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e6
}

#[derive(Serialize)]
struct Trial {
    row: String,
    contestant: String,
    round: usize,
    #[serde(flatten)]
    sample: Sample,
}

#[derive(Serialize)]
pub struct Results {
    machine: String,
    versions: Vec<String>,
    trials: Vec<Trial>,
    failures: Vec<String>,
}

impl Results {
    pub fn new(contestants: &[Contestant]) -> Result<Self> {
        let mut programs = contestants.to_vec();
        programs.dedup_by(|later, earlier| later.program == earlier.program);
        let versions = programs.iter().filter_map(|one| one.version().transpose());
        Ok(Self {
            machine: system::describe_machine()?,
            versions: versions.collect::<Result<_>>()?,
            trials: Vec::new(),
            failures: Vec::new(),
        })
    }

    /// A failure does not stop the run, but it is shown in the report and in the exit status.
    pub fn record(&mut self, row: &str, contestant: &str, round: usize, outcome: Result<Sample>) {
        match outcome {
            Ok(sample) => self.trials.push(Trial {
                row: row.to_owned(),
                contestant: contestant.to_owned(),
                round,
                sample,
            }),
            Err(error) => {
                let failure = format!("{contestant} failed on {row}: {error:#}");
                eprintln!("{failure}");
                self.failures.push(failure);
            }
        }
    }

    /// The value in each round that has one.
    pub fn series(&self, row: &str, contestant: &str, metric: Metric) -> BTreeMap<usize, f64> {
        self.trials
            .iter()
            .filter(|trial| trial.row == row && trial.contestant == contestant)
            .filter_map(|trial| Some((trial.round, *trial.sample.get(&metric)?)))
            .collect()
    }

    pub fn spread(&self, row: &str, contestant: &str, metric: Metric) -> Option<Spread> {
        Spread::of(self.series(row, contestant, metric).into_values())
    }

    /// The median, followed by the range if `ranged`, or a dash.
    pub fn cell(&self, row: &str, contestant: &str, metric: Metric, ranged: bool) -> String {
        match self.spread(row, contestant, metric) {
            Some(spread) if ranged => spread.ranged(figure),
            Some(spread) => figure(spread.median),
            None => "–".to_owned(),
        }
    }

    /// Prints the report, and saves it with every trial as `STEM.md` and `STEM.json`.
    pub fn publish(&self, stem: &Path, tables: &str) -> Result<()> {
        let rounds = self.trials.iter().map(|trial| trial.round + 1).max();
        let mut report = format!(
            "{}. {}. Each figure is a median, with the quartiles in brackets. Samples: {}.\n{tables}",
            self.machine,
            self.versions.join(", "),
            rounds.unwrap_or(0),
        );
        for failure in &self.failures {
            report += &format!("\n**Failed:** {failure}\n");
        }
        print!("{report}");
        save(&stem.with_extension("md"), &report)?;
        save(
            &stem.with_extension("json"),
            &serde_json::to_string_pretty(self)?,
        )?;
        ensure!(
            self.failures.is_empty(),
            "failed trials: {}",
            self.failures.len()
        );
        Ok(())
    }
}

pub fn save(path: &Path, text: &str) -> Result<()> {
    let directory = path.parent().map_or(Ok(()), fs::create_dir_all);
    directory
        .and_then(|()| fs::write(path, text))
        .with_context(|| format!("cannot write {}", path.display()))?;
    eprintln!("wrote {}", path.display());
    Ok(())
}

/// The median, and the bounds of the middle half.
#[derive(Clone, Copy)]
pub struct Spread {
    pub least: f64,
    pub median: f64,
    pub most: f64,
}

impl Spread {
    pub fn of(values: impl Iterator<Item = f64>) -> Option<Self> {
        let mut values: Vec<_> = values.collect();
        values.sort_by(f64::total_cmp);
        Some(Self {
            least: *values.get(values.len() / 4)?,
            most: values[values.len() - 1 - values.len() / 4],
            median: values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]),
        })
    }

    pub fn ranged(self, format: impl Fn(f64) -> String) -> String {
        let [least, median, most] = [self.least, self.median, self.most].map(format);
        match least == most {
            true => median,
            false => format!("{median} ({least}–{most})"),
        }
    }
}

/// Three significant digits or a whole number, with thousands separated.
pub fn figure(value: f64) -> String {
    match value {
        ..9.995 => format!("{value:.2}"),
        ..99.95 => format!("{value:.1}"),
        _ => whole(value.round() as usize),
    }
}

pub fn whole(number: usize) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", whole(number / 1000), number % 1000),
    }
}

/// A Markdown section with one table, whose first `labels` columns are text and the rest figures.
/// Without lines it is empty.
pub fn table(
    title: &str,
    note: &str,
    labels: usize,
    heads: &[&str],
    lines: &[Vec<String>],
) -> String {
    if lines.is_empty() {
        return String::new();
    }
    let rule = "---|".repeat(labels) + &"---:|".repeat(heads.len() - labels);
    let mut text = format!(
        "\n### {title}\n\n{note}\n\n| {} |\n|{rule}\n",
        heads.join(" | ")
    );
    for line in lines {
        text += &format!("| {} |\n", line.join(" | "));
    }
    text
}
