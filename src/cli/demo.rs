//! `hrw-proxy demo`.

use std::net::SocketAddr;
use std::time::Duration;

use crate::config::socket_address;
use crate::demo::{self, Options};

const EXAMPLES: &str = "\
Examples:
  hrw-proxy demo
  hrw-proxy demo --stay";

/// Watch a viral key hit four embedded caches behind the proxy; needs no set-up
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Stay up afterwards, with traffic, to connect, scrape and watch the status page
    #[arg(long)]
    stay: bool,
    /// How long to measure
    #[arg(long, value_name = "N", default_value_t = 12, value_parser = clap::value_parser!(u64).range(2..=3600))]
    seconds: u64,
    /// Where clients connect; a free port is used if this one is taken
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7400", value_parser = socket_address)]
    listen: SocketAddr,
    /// Where metrics and status are served; a free port is used if this one is taken
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9400", value_parser = socket_address)]
    admin: SocketAddr,
    /// Be the demo's child process: the proxy, with this configuration
    #[arg(long, hide = true, value_name = "TOML")]
    child: Option<toml::Table>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    match args.child {
        Some(config) => demo::run_child_proxy(&config),
        None => demo::run(Options {
            stay: args.stay,
            length: Duration::from_secs(args.seconds),
            listen: args.listen,
            admin: args.admin,
        }),
    }
}
