//! `hrw-proxy sidecar`.

use std::net::SocketAddr;

use anyhow::ensure;
use toml::toml;

use crate::config::socket_address;
use crate::server::{self, Overrides, Source};

const DEFAULT_PROXY: &str = "127.0.0.1:7400";

const EXAMPLES: &str = "\
Example:
  hrw-proxy sidecar --key tenant-42 --to proxy.internal:7400 &
  redis-cli -p 7401 get greeting

A bounded pool sends a busy key's connections to several caches, which splits counters and locks.
Lead those to a pinned pool.";

/// Give unmodified clients a local port that leads to one key's backend
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The routing key to send for every connection
    #[arg(long, env = "HRW_SIDECAR_KEY", hide_env_values = true)]
    key: String,
    /// A proxy to send connections to; repeat it for each replica
    #[arg(
        long,
        env = "HRW_SIDECAR_TO",
        value_name = "ADDRESS",
        default_value = DEFAULT_PROXY
    )]
    to: Vec<String>,
    /// Where clients connect
    #[arg(long, env = "HRW_SIDECAR_LISTEN", value_name = "ADDRESS", default_value = "127.0.0.1:7401", value_parser = socket_address)]
    listen: SocketAddr,
    /// Where to serve metrics and status [default: nowhere]
    #[arg(long, env = "HRW_SIDECAR_ADMIN", value_name = "ADDRESS", value_parser = socket_address)]
    admin: Option<SocketAddr>,
    /// The width of the header's length that the proxy expects: 2 or 4
    #[arg(
        long,
        env = "HRW_SIDECAR_LENGTH_BYTES",
        value_name = "N",
        default_value_t = 2
    )]
    length_bytes: u8,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let addresses = args.to.iter().flat_map(|list| list.split_whitespace());
    let proxies: Vec<_> = addresses
        .map(|address| toml! { address = address })
        .collect();
    ensure!(
        !proxies.is_empty(),
        "--to is empty; give a proxy's address, such as {DEFAULT_PROXY}"
    );
    let admin = match args.admin {
        Some(address) => toml! { address = (address.to_string()) },
        None => toml! { enabled = false },
    };
    // Bounded, because every replica leads to the same backend, so failing over between them is safe.
    let table = toml! {
        admin = admin

        [[listener]]
        address = (args.listen.to_string())
        pool = "sidecar"
        key = "fixed"
        fixed_key = (args.key)

        [pool.sidecar]
        mode = "bounded"
        backends = proxies
        required_for_ready = (args.admin.is_some())
        send_header = true
        send_length_bytes = (args.length_bytes)
    };
    let overrides = Overrides {
        workers: Some(1),
        ..Overrides::default()
    };
    Ok(server::run(Source::flags(&table, overrides))?)
}
