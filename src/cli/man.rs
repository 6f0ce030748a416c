//! `hrw-proxy man`.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::{Command, CommandFactory};
use clap_mangen::Man;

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
    let mut command = super::Cli::command().disable_help_subcommand(true);
    command.build();
    match args.directory {
        None => Ok(io::stdout().write_all(page(&Man::new(command))?.as_bytes())?),
        Some(directory) => write_pages(&command, &directory)
            .with_context(|| format!("cannot write the pages into {}", directory.display())),
    }
}

fn write_pages(command: &Command, directory: &Path) -> io::Result<()> {
    fs::create_dir_all(directory)?;
    for command in command.get_subcommands().chain([command]) {
        let man = Man::new(command.clone());
        fs::write(directory.join(man.get_filename()), page(&man)?)?;
    }
    Ok(())
}

/// The examples keep their lines. The generator would fill and justify them like prose.
fn page(man: &Man) -> io::Result<String> {
    let mut roff = Vec::new();
    man.render(&mut roff)?;
    Ok(String::from_utf8_lossy(&roff).replace(".SH EXTRA\n", ".SH USAGE\n.nf\n"))
}
