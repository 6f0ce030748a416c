//! `hrw-proxy check`.

use std::io::{self, Write};
use std::path::PathBuf;

use crate::config::{Choice, Config};
use crate::telemetry::MembershipFingerprint;

/// Validate a configuration file, without opening a port or asking DNS
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hrw-proxy check --config new.toml && systemctl reload hrw-proxy"
)]
pub struct Args {
    /// The configuration file
    #[arg(short, long, env = "HRW_CONFIG", value_name = "FILE")]
    config: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let config = Config::load(&args.config)?;
    for warning in &config.warnings {
        writeln!(io::stderr(), "hrw-proxy: warning: {warning}")?;
    }
    let mut out = io::stdout().lock();
    writeln!(out, "{} is valid", args.config.display())?;
    for listener in &config.listeners {
        let (address, key, pool) = (listener.address, listener.key.name(), &listener.pool);
        writeln!(out, "listener {address}: key {key}, pool {pool}")?;
    }
    for (name, pool) in &config.pools {
        let (mode, listed) = (pool.rules.mode.word(), pool.backends.len());
        write!(out, "pool {name}: mode {mode}, backends {listed}")?;
        match pool.discover.len() {
            0 => writeln!(
                out,
                ", membership {}",
                MembershipFingerprint::of(&pool.ranking)
            )?,
            sources => writeln!(out, ", DNS sources {sources}")?,
        }
    }
    Ok(())
}
