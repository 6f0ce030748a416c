//! The results as a table, JSON or a chart.

use std::io::{self, Write};

use serde_json::{Value, json};

use crate::cli::offline::{percent, write_table};
use crate::config::Choice;
use crate::placement::{Epsilon, Mode, Rules};
use crate::simulate::{Bar, Outcome, Scenario, Trace, chart};

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Svg,
}

pub fn epsilon_text(epsilon: Epsilon) -> String {
    match epsilon {
        Epsilon::Fixed(number) => number.to_string(),
        Epsilon::Auto => "auto".to_owned(),
    }
}

pub fn epsilon_json(epsilon: Epsilon) -> Value {
    match epsilon {
        Epsilon::Fixed(number) => json!(number),
        Epsilon::Auto => json!(epsilon_text(epsilon)),
    }
}

/// One replay. Pinned mode has no overflow rule and no epsilon.
pub struct Row {
    mode: &'static str,
    overflow: Option<&'static str>,
    epsilon: Option<Epsilon>,
    outcome: Outcome,
}

impl Row {
    pub fn new(rules: Rules, outcome: Outcome) -> Self {
        let bounded = rules.mode == Mode::Bounded;
        Self {
            mode: rules.mode.word(),
            overflow: bounded.then(|| rules.overflow.word()),
            epsilon: bounded.then_some(rules.epsilon),
            outcome,
        }
    }

    fn epsilon_text(&self) -> Option<String> {
        self.epsilon.map(epsilon_text)
    }

    fn cells(&self) -> String {
        let Outcome {
            reading,
            overflow_share,
            failover_share,
            refused_share,
        } = self.outcome;
        let shares = [
            reading.miss_ratio,
            reading.stale_ratio,
            overflow_share,
            failover_share,
            refused_share,
        ];
        format!(
            "{}\t{}\t{}\t{}\t{:.2}x\t{}",
            self.mode,
            self.overflow.unwrap_or("-"),
            self.epsilon_text().as_deref().unwrap_or("-"),
            shares.map(percent).join("\t"),
            reading.peak_load,
            reading.peak_connections,
        )
    }

    fn bar(&self) -> Bar {
        Bar {
            series: self.overflow.unwrap_or(self.mode).to_owned(),
            group: self
                .epsilon_text()
                .map_or("no bound".to_owned(), |epsilon| {
                    format!("epsilon {epsilon}")
                }),
            reading: self.outcome.reading,
        }
    }

    fn json(&self) -> Value {
        let reading = self.outcome.reading;
        json!({
            "mode": self.mode,
            "overflow": self.overflow,
            "epsilon": self.epsilon.map(epsilon_json),
            "miss_ratio": reading.miss_ratio,
            "stale_ratio": reading.stale_ratio,
            "overflow_share": self.outcome.overflow_share,
            "failover_share": self.outcome.failover_share,
            "refused_share": self.outcome.refused_share,
            "peak_load": reading.peak_load,
            "peak_connections": reading.peak_connections,
        })
    }
}

impl Format {
    pub fn write(
        self,
        scenario: &Scenario,
        trace: &Trace,
        rows: &[Row],
        out: &mut impl Write,
    ) -> io::Result<()> {
        let (backends, keys) = (scenario.ranking.members().len(), trace.keys().len());
        let connections = trace.connections();
        let counted = connections - scenario.usage.first_counted(trace);
        match self {
            Self::Table => {
                writeln!(
                    out,
                    "{backends} backends, {keys} keys, {connections} connections, of which the last {counted} count\n"
                )?;
                let heading = "mode\trule\tepsilon\tmisses\tstale\toverflow\tfailover\trefused\tpeak load\tpeak connections";
                write_table(
                    out,
                    [heading.to_owned()]
                        .into_iter()
                        .chain(rows.iter().map(Row::cells)),
                )
            }
            Self::Json => {
                let results: Vec<_> = rows.iter().map(Row::json).collect();
                let report = json!({ "backends": backends, "keys": keys, "connections": connections, "counted": counted, "results": results });
                writeln!(out, "{report}")
            }
            Self::Svg => {
                let bars: Vec<_> = rows.iter().map(Row::bar).collect();
                out.write_all(chart(&bars).as_bytes())
            }
        }
    }
}
