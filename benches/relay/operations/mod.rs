//! Timings of everything but relaying: key sources, start, reload, the admin port and commands.

mod fleet;
pub mod rows;
mod trial;

use std::{
    collections::BTreeSet,
    path,
    time::{Duration, Instant},
};

use anyhow::Result;

use self::{
    rows::{Operation, Row},
    trial::{SPREAD_CONNECTIONS, SPREAD_WORKERS},
};
use crate::{
    contestant::{self, Contestant, Program},
    options::{Options, rotated, select},
    results::{Metric, Results, table},
    system::{Cores, isolated},
};

const TRIAL: Duration = Duration::from_millis(500);
const BUDGET: Duration = Duration::from_secs(115);
/// A row that takes longer than this is steady enough to run once.
const SLOW: Duration = Duration::from_secs(5);

pub fn run(options: &Options, cores: Cores) -> Result<()> {
    let rows = select(rows::all(), &options.rows, |row| &row.name)?;
    let builds = select(
        contestant::builds(&options.proxy),
        &options.contestants,
        |one| &one.name,
    )?;
    let mut results = Results::new(&builds)?;
    let duration = options.seconds.unwrap_or(TRIAL);
    let mut slow_rows = BTreeSet::new();
    options.each_round(BUDGET, |round| {
        for row in &rows {
            if slow_rows.contains(&row.name) {
                continue;
            }
            let started = Instant::now();
            for build in rotated(&builds, round) {
                if let Program::Hrw(binary) = &build.program {
                    let trial = || trial::run(row, &path::absolute(binary)?, cores, duration);
                    results.record(&row.name, &build.name, round, isolated(cores, trial));
                }
            }
            let took = started.elapsed();
            eprintln!("round {}: {} took {took:.1?}", round + 1, row.name);
            if options.is_limited() && took > SLOW * builds.len() as u32 {
                slow_rows.insert(&row.name);
            }
        }
    });
    results.publish(
        &options.output.join("operations"),
        &tables(&rows, &builds, &results),
    )
}

fn tables(rows: &[Row], builds: &[Contestant], results: &Results) -> String {
    let section = |title, note: &str, columns: &[(&str, Metric)], holds: fn(Operation) -> bool| {
        let labels = if builds.len() > 1 { 2 } else { 1 };
        let mut heads = ["row", "build"][..labels].to_vec();
        heads.extend(columns.iter().map(|column| column.0));
        let mut lines = Vec::new();
        for row in rows.iter().filter(|row| holds(row.operation)) {
            for build in builds {
                let cell = |&(_, metric)| results.cell(&row.name, &build.name, metric, true);
                let mut line = [row.title.clone(), build.name.clone()][..labels].to_vec();
                line.extend(columns.iter().map(cell));
                lines.push(line);
            }
        }
        table(title, note, labels, &heads, &lines)
    };
    let wall = ("time ms", Metric::WallMilliseconds);
    let cpu = ("CPU ms", Metric::CpuMilliseconds);
    [
        section(
            "Key sources",
            "Connect, request, close, at full speed. There are 10 backends unless stated.",
            &[
                ("CPU µs", Metric::CpuMicroseconds),
                ("connections/s", Metric::OperationsPerSecond),
            ],
            |operation| matches!(operation, Operation::Connect { .. }),
        ),
        section(
            "Start, reload and the admin port",
            "The whole process has one core. A start or reload ends when a new listener has served \
             a request. Under load, 256 connections ask at full speed, and the timer shares their \
             core, which can add a few milliseconds to both figures.",
            &[
                wall,
                cpu,
                ("slowest reply ms", Metric::SlowestReplyMilliseconds),
            ],
            |operation| matches!(operation, Operation::Serve { .. }),
        ),
        section(
            "Commands",
            "On one core, from start to exit.",
            &[wall, cpu],
            |operation| {
                use Operation::{Check, Plan, Route, Simulate};
                matches!(operation, Check | Route { .. } | Plan | Simulate { .. })
            },
        ),
        section(
            "Spread over workers",
            &format!(
                "{SPREAD_CONNECTIONS} lasting connections over {SPREAD_WORKERS} workers on two \
                 cores. An even share is {}.",
                SPREAD_CONNECTIONS / SPREAD_WORKERS
            ),
            &[
                ("fewest", Metric::FewestConnections),
                ("most", Metric::MostConnections),
            ],
            |operation| matches!(operation, Operation::Spread { .. }),
        ),
    ]
    .concat()
}
