//! `hrw-proxy man`.

use std::io;
use std::path::PathBuf;

use anyhow::Context;
use clap::CommandFactory;

/// Print the manual page, or write one for each subcommand
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  hrw-proxy man | man -l -\n  hrw-proxy man /usr/local/share/man/man1"
)]
pub struct Args {
    /// Write all the pages into this directory
    directory: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let command = super::Cli::command();
    match args.directory {
        None => Ok(clap_mangen::Man::new(command).render(&mut io::stdout())?),
        Some(directory) => std::fs::create_dir_all(&directory)
            .and_then(|()| clap_mangen::generate_to(command, &directory))
            .with_context(|| format!("cannot write the pages into {}", directory.display())),
    }
}
