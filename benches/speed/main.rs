//! The benchmark behind `scripts/bench`, which installs what it needs and builds it.
//!
//! Every trial has a fresh network namespace, proxy and backends. The proxy has one core, and the
//! clients and backends share another. Contestants take turns within each round.

// A module uses only those above it.
mod system;

mod metric;
mod process;
mod ready;

mod floor;
mod key;
mod stream;

mod load;
mod row;

mod caches;
mod rows;

mod fleet;

mod peers;

mod contestant;

mod operations;
mod options;
mod results;
mod schedule;
mod trial;

mod report;
mod run;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::Parser;

use crate::{options::Options, results::Results, row::Group};

/// Benchmarks hrw-proxy over loopback. With no command, runs `compare`.
#[derive(Parser)]
#[command(name = "scripts/bench", bin_name = "scripts/bench")]
enum Task {
    /// Measure hrw-proxy beside HAProxy, twemproxy, nginx and a bare relay.
    Compare(Options),
    /// Time key sources, start, reload, the admin port, SCAN and the commands.
    Operations(Options),
    /// Keep one contestant under one row's load, and print its process id for a profiler.
    Hold(Options),
    /// Make one report from several runs. Of a row that two have, the later counts.
    Report {
        /// The JSON file of each run.
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// Where the Markdown, JSON and SVG go.
        #[arg(long, short, value_name = "DIRECTORY", default_value = "target/bench")]
        output: PathBuf,
    },
    /// Name the groups, the rows and the contestants.
    List,
    #[command(hide = true)]
    Floor(floor::Options),
}

fn main() -> ExitCode {
    // `cargo bench` and `cargo test --all-targets` run every bench target, with no command.
    if std::env::var_os("HRW_BENCH").is_none() {
        eprintln!("The speed benchmark is not run by cargo: use scripts/bench.");
        return ExitCode::SUCCESS;
    }
    match perform(Task::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("bench: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn perform(task: Task) -> Result<()> {
    system::raise_descriptor_limit()?;
    let all = rows::all();
    let measure = |options: &Options, name: &str, is_operations: bool| {
        let mut rows = all.clone();
        rows.retain(|row| (row.group == Group::Operations) == is_operations);
        let results = run::rounds(&options.choose_rows(rows)?, options)?;
        report::publish(&results, &all, &options.output, name)
    };
    match task {
        Task::Compare(options) => measure(&options, "compare", false),
        Task::Operations(options) => measure(&options, "operations", true),
        Task::Hold(options) => run::hold(&options.choose_rows(all)?, &options),
        Task::Report { files, output } => {
            let mut results = Results::read(&files[0])?;
            for file in &files[1..] {
                results.merge(Results::read(file)?);
            }
            report::publish(&results, &all, &output, "report")
        }
        Task::List => {
            for rows in all.chunk_by(|left, right| left.group == right.group) {
                println!("{}:", <&str>::from(rows[0].group));
                rows.iter()
                    .for_each(|row| println!("  {:26}{}", row.name, row.title));
            }
            let names: Vec<_> = contestant::all(&[])?
                .into_iter()
                .map(|one| one.name)
                .collect();
            println!("\nPeers: {}", names.join(", "));
            Ok(())
        }
        Task::Floor(options) => floor::run(&options),
    }
}
