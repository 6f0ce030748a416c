//! The benchmark behind `scripts/bench`, which installs what it needs and builds it.
//!
//! Every trial has a fresh network namespace and a fresh proxy. The proxy has one core, and the
//! clients and backends share another. Contestants take turns within each round.

mod compare;
mod contestant;
mod floor;
mod load;
mod meter;
mod operations;
mod options;
mod peers;
mod process;
mod ready;
mod results;
mod system;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::{options::Options, system::Cores};

/// Benchmarks hrw-proxy over loopback. With no command, runs `compare`.
#[derive(Parser)]
#[command(name = "scripts/bench", bin_name = "scripts/bench")]
enum Task {
    /// Measure hrw-proxy beside HAProxy, nginx and a bare relay (6 minutes at most).
    Compare(Options),
    /// Time key sources, start, reload, the admin port and the commands (2 minutes at most).
    Operations(Options),
    /// Keep one contestant under one row's load, and print its process id for a profiler.
    Hold(Options),
    /// Name the rows and the contestants.
    List,
    #[command(hide = true)]
    Floor(floor::Options),
}

fn main() -> ExitCode {
    // `cargo bench` and `cargo test --all-targets` run every bench target, with no command.
    if std::env::var_os("HRW_BENCH").is_none() {
        eprintln!("The relay benchmark is not run by cargo: use scripts/bench.");
        return ExitCode::SUCCESS;
    }
    match run(Task::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("bench: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(task: Task) -> Result<()> {
    system::raise_descriptor_limit()?;
    match task {
        Task::Compare(options) => compare::run(&options, Cores::choose()?),
        Task::Operations(options) => operations::run(&options, Cores::choose()?),
        Task::Hold(options) => compare::hold(&options, Cores::choose()?),
        Task::Floor(options) => floor::run(&options),
        Task::List => {
            list();
            Ok(())
        }
    }
}

fn list() {
    println!("Rows of compare and hold:");
    for row in compare::rows::all() {
        println!("  {:22}{}", row.name, row.title);
    }
    println!("\nRows of operations:");
    for row in operations::rows::all() {
        println!("  {:22}{}", row.name, row.title);
    }
    let names: Vec<_> = contestant::others().map(|one| one.name).collect();
    println!("\nContestants: hrw-proxy, {}", names.join(", "));
}
