//! Every sample of a run, and the file that keeps them.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::{
    contestant::Contestant,
    metric::{Metric, Sample},
    row::{Row, Setting},
    system,
};

/// What one contestant gave in one lap: a sample for each phase, or one for an operation.
pub type Lap = Vec<(Option<Setting>, Sample)>;

#[derive(Serialize, Deserialize)]
struct Record {
    contestant: String,
    setting: Option<Setting>,
    lap: usize,
    sample: Sample,
}

#[derive(Serialize, Deserialize)]
pub struct Results {
    pub machine: String,
    pub versions: Vec<String>,
    pub contestants: Vec<Contestant>,
    rows: BTreeMap<String, Vec<Record>>,
    pub failures: Vec<String>,
}

/// One kind of figure that a row gives for each contestant.
#[derive(Clone, Copy)]
pub struct Measure<'a> {
    pub row: &'a Row,
    pub setting: Option<Setting>,
    pub metric: Metric,
}

impl Results {
    pub fn new(contestants: &[Contestant]) -> Result<Self> {
        let mut versions = Vec::new();
        for tunings in contestants.chunk_by(|left, right| left.program == right.program) {
            let Contestant { name, program, .. } = &tunings[0];
            versions.extend(program.version()?.map(|number| format!("{name} {number}")));
        }
        Ok(Self {
            machine: system::describe_machine()?,
            versions,
            contestants: contestants.to_vec(),
            rows: BTreeMap::new(),
            failures: Vec::new(),
        })
    }

    pub fn read(path: &Path) -> Result<Self> {
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(path)?)?);
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    /// Adds a later run, whose rows replace any of the same name.
    pub fn merge(&mut self, later: Self) {
        for contestant in later.contestants {
            if self
                .contestants
                .iter()
                .all(|one| one.name != contestant.name)
            {
                self.contestants.push(contestant);
            }
        }
        for version in later.versions {
            if !self.versions.contains(&version) {
                self.versions.push(version);
            }
        }
        self.rows.extend(later.rows);
        self.failures.extend(later.failures);
    }

    /// A failure does not stop the run, but it is shown in the report and in the exit status.
    pub fn record(
        &mut self,
        row: &Row,
        contestant: &str,
        first_lap: usize,
        outcome: Result<Vec<Lap>>,
    ) {
        let records = self.rows.entry(row.name.clone()).or_default();
        let laps = outcome.unwrap_or_else(|error| {
            let failure = format!("{contestant} failed on {}: {error:#}", row.name);
            eprintln!("{failure}");
            self.failures.push(failure);
            Vec::new()
        });
        for (lap, samples) in (first_lap..).zip(laps) {
            records.extend(samples.into_iter().map(|(setting, sample)| Record {
                contestant: contestant.to_owned(),
                setting,
                lap,
                sample,
            }));
        }
    }

    /// The value in each lap that has one.
    pub fn series(&self, measure: Measure, contestant: &Contestant) -> BTreeMap<usize, f64> {
        let records = self.rows.get(&measure.row.name).into_iter().flatten();
        records
            .filter(|record| {
                record.contestant == contestant.name && record.setting == measure.setting
            })
            .filter_map(|record| Some((record.lap, *record.sample.get(&measure.metric)?)))
            .collect()
    }

    /// The most samples behind any figure.
    pub fn laps(&self) -> usize {
        self.rows
            .values()
            .flatten()
            .map(|record| record.lap + 1)
            .max()
            .unwrap_or(0)
    }
}
