//! The command line: a file for each subcommand.

mod check;
mod completions;
mod demo;
mod keys;
mod man;
mod offline;
mod plan;
mod prune;
mod route;
mod run;
mod sidecar;
mod simulate;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;
use std::time::SystemTime;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Arg, CommandFactory, FromArgMatches, Parser, Subcommand};
use serde_json::json;

use crate::config::{Choice, LogFormat};
use crate::server::FatalError;

const EXAMPLES: &str = "\
Examples:
  hrw-proxy demo
  hrw-proxy run --mode bounded --probe memcached \\
      --backend a=10.0.0.1:11211 --backend b=10.0.0.2:11211,weight=2
  hrw-proxy run --mode pinned --protocol redis --key request \\
      --backend a=10.0.0.1:6379 --backend b=10.0.0.2:6379
  hrw-proxy run --config /etc/hrw-proxy/config.toml
  hrw-proxy route --config /etc/hrw-proxy/config.toml tenant-42";

/// A TCP load balancer for cache fleets: weighted rendezvous hashing with bounded loads
#[derive(Parser)]
#[command(name = "hrw-proxy", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Args),
    Run(run::Args),
    Check(check::Args),
    Route(route::Args),
    Plan(plan::Args),
    Prune(prune::Args),
    Simulate(simulate::Args),
    Sidecar(sidecar::Args),
    Completions(completions::Args),
    Man(man::Args),
}

/// Runs the subcommand that the process's arguments name.
pub fn main() -> ExitCode {
    if let Some(status) = crate::server::answer_check() {
        return status;
    }
    let result = match parse().command {
        Command::Demo(args) => demo::run(args),
        Command::Run(args) => run::run(args),
        Command::Check(args) => check::run(args),
        Command::Route(args) => route::run(args),
        Command::Plan(args) => plan::run(args),
        Command::Prune(args) => prune::run(args),
        Command::Simulate(args) => simulate::run(args),
        Command::Sidecar(args) => sidecar::run(args),
        Command::Completions(args) => completions::run(args),
        Command::Man(args) => man::run(args),
    };
    match result {
        Err(error) if !is_broken_pipe(&error) => {
            // If standard error is closed too, the exit code has to do.
            let _ = writeln!(io::stderr(), "{}", last_line(&error));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn parse() -> Cli {
    let command = Cli::command().mut_subcommands(|command| command.mut_args(ignore_blank_variable));
    Cli::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit())
}

/// Compose, Helm and shell scripts pass on a variable that has no value as an empty one.
fn ignore_blank_variable(arg: Arg) -> Arg {
    match arg.get_env().map(std::env::var) {
        Some(Ok(value)) if value.trim().is_empty() => arg.env(None),
        _ => arg,
    }
}

/// The error that ends the process, in the format of the log before it.
fn last_line(error: &anyhow::Error) -> String {
    match error.downcast_ref::<FatalError>() {
        Some(fatal) if fatal.log_format == LogFormat::Json => {
            let timestamp = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
            json!({ "timestamp": timestamp, "level": "ERROR", "message": fatal.to_string() })
                .to_string()
        }
        _ => format!("hrw-proxy: {error:#}"),
    }
}

/// A reader such as `head` has seen all that it wanted.
fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}

/// Parses one of the configuration's words, and lists them in help and completions.
fn choice<T: Choice + Send + Sync>() -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(T::WORDS.iter().map(|&(word, _)| word))
        .try_map(|word| T::from_word(&word))
}
