//! `hrw-proxy completions`.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::Shell;

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hrw-proxy completions bash > /etc/bash_completion.d/hrw-proxy")]
pub struct Args {
    /// The shell to print it for
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    // Through a buffer, because the generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(
        args.shell,
        &mut super::Cli::command(),
        "hrw-proxy",
        &mut script,
    );
    // The bash generator escapes the hyphen in our name in two different ways, which breaks completion.
    let script = String::from_utf8(script)?.replace("hrw__subcmd__proxy", "hrw__proxy");
    Ok(io::stdout().write_all(script.as_bytes())?)
}
