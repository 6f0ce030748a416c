//! `hrw-proxy run`.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::bail;
use toml::{Table, Value, toml};

use super::choice;
use crate::config::{Choice, LogFormat, LogLevel, Probe, socket_address};
use crate::placement::Mode;
use crate::protocol::Protocol;
use crate::server::{self, FatalError, Overrides, Source};

const EXAMPLES: &str = "\
Examples:
  hrw-proxy run --mode bounded --probe memcached \\
      --backend cache-a=127.0.0.1:11211 --backend cache-c=127.0.0.1:11213,weight=2
  hrw-proxy run --mode pinned --protocol redis --key request \\
      --backend a=127.0.0.1:6379 --backend b=127.0.0.1:6380,weight=2
  hrw-proxy run --config /etc/hrw-proxy/config.toml --watch

Signals:
  SIGHUP reloads, SIGUSR1 reopens the access log, SIGUSR2 upgrades to the binary now on disk,
  SIGTERM drains.";

/// Run the proxy, from a file or from flags
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The configuration file
    #[arg(
        short,
        long,
        env = "HRW_CONFIG",
        value_name = "FILE",
        conflicts_with = "Flags"
    )]
    config: Option<PathBuf>,
    /// Reload when the file changes
    #[arg(long, env = "HRW_WATCH", value_parser = clap::builder::BoolishValueParser::new())]
    watch: bool,
    /// Threads that serve clients [default: one per core]
    #[arg(long, env = "HRW_WORKERS", value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1024))]
    workers: Option<u32>,
    /// The form of the log on standard error [default: text]
    #[arg(long, env = "HRW_LOG_FORMAT", value_name = "FORMAT", ignore_case = true, value_parser = choice::<LogFormat>())]
    log_format: Option<LogFormat>,
    /// How much to log [default: info]
    #[arg(long, env = "HRW_LOG_LEVEL", value_name = "LEVEL", ignore_case = true, value_parser = choice::<LogLevel>())]
    log_level: Option<LogLevel>,
    #[command(flatten)]
    flags: Flags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Instead of a file")]
struct Flags {
    /// bounded: cap loads and fail over, for data that can be fetched again. pinned: serve a key only from
    /// its home, for sessions, counters and locks
    #[arg(long, env = "HRW_MODE", ignore_case = true, value_parser = choice::<Mode>())]
    mode: Option<Mode>,
    /// A backend; repeat it. Keys follow NAME, which is ADDRESS if not given
    #[arg(long, env = "HRW_BACKENDS", value_name = "[NAME=]ADDRESS[,weight=W]")]
    backend: Vec<String>,
    /// Where clients connect [default: 127.0.0.1:7400]
    #[arg(long, env = "HRW_LISTEN", value_name = "ADDRESS", value_parser = socket_address)]
    listen: Option<SocketAddr>,
    /// Where metrics and status are served [default: 127.0.0.1:9400]
    #[arg(long, env = "HRW_ADMIN", value_name = "ADDRESS", value_parser = socket_address)]
    admin: Option<SocketAddr>,
    /// Headroom over a backend's fair share: a number above 0, or "auto" [default: 0.25]
    #[arg(
        long,
        env = "HRW_EPSILON",
        value_name = "E",
        allow_negative_numbers = true
    )]
    epsilon: Option<String>,
    /// What the backends speak. With redis or memcached, clients share backend connections; tcp relays
    /// bytes [default: tcp]
    #[arg(long, env = "HRW_PROTOCOL", ignore_case = true, value_parser = choice::<Option<Protocol>>())]
    protocol: Option<std::option::Option<Protocol>>,
    /// Where the routing key comes from. With request, which needs --protocol, each request goes to the
    /// home of its own cache key [default: header]
    #[arg(long, env = "HRW_KEY", value_name = "SOURCE", ignore_case = true, value_parser = ["header", "request", "client-ip", "sni"])]
    key: Option<String>,
    /// How backends' health is checked [default: the protocol]
    #[arg(long, env = "HRW_PROBE", value_name = "KIND", ignore_case = true, value_parser = choice::<Probe>())]
    probe: Option<Probe>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let overrides = Overrides {
        workers: args.workers,
        watch: args.watch,
        log_format: args.log_format,
        log_level: args.log_level,
    };
    let source = match args.config {
        Some(path) => Source::file(path, overrides),
        None => {
            let fatal = |error| FatalError::new(error, args.log_format.unwrap_or_default());
            Source::flags(&args.flags.into_table().map_err(fatal)?, overrides)
        }
    };
    Ok(server::run(source)?)
}

impl Flags {
    fn into_table(self) -> anyhow::Result<Table> {
        let backends = self.backend.iter().flat_map(|list| list.split_whitespace());
        let backends = backends.map(backend).collect::<anyhow::Result<Vec<_>>>()?;
        if backends.is_empty() {
            bail!("no backends; give --backend [NAME=]HOST:PORT for each, or --config FILE");
        }
        let Some(mode) = self.mode else {
            bail!(
                "no mode; choose one:\n  \
                 --mode bounded  caps loads and fails over, so a key may be in several caches: for \
                 data that can be fetched again\n  \
                 --mode pinned   serves each key only from its home: for sessions, counters, \
                 locks, and other data that must never be stale"
            );
        };
        let listen = self
            .listen
            .map_or("127.0.0.1:7400".into(), |address| address.to_string());
        let pool = given([
            ("mode", Some(mode.word().into())),
            (
                "protocol",
                self.protocol.map(|protocol| protocol.word().into()),
            ),
            ("backends", Some(backends.into())),
            ("epsilon", self.epsilon.as_deref().map(number)),
            (
                "health",
                self.probe
                    .map(|probe| toml! { probe = (probe.word()) }.into()),
            ),
        ]);
        let listener = given([
            ("address", Some(listen.into())),
            ("pool", Some("default".into())),
            ("key", self.key.map(Value::from)),
        ]);
        let admin = given([(
            "address",
            self.admin.map(|address| address.to_string().into()),
        )]);
        Ok(toml! {
            listener = [listener]
            pool = { default = pool }
            admin = admin
        })
    }
}

fn backend(text: &str) -> anyhow::Result<Table> {
    let (place, option) = text.split_once(',').unzip();
    let place = place.unwrap_or(text);
    let (name, address) = place.split_once('=').unzip();
    let weight = match option.map(|option| option.strip_prefix("weight=")) {
        Some(None) => {
            bail!("cannot read --backend {text:?}; write [NAME=]ADDRESS[,weight=W], once for each")
        }
        weight => weight.flatten(),
    };
    Ok(given([
        ("name", name.map(Value::from)),
        ("address", Some(address.unwrap_or(place).into())),
        ("weight", weight.map(number)),
    ]))
}

/// Text that is not a number is passed on as it is, so that validation reports it.
fn number(text: &str) -> Value {
    text.parse().map_or_else(|_| text.into(), Value::Float)
}

fn given<const N: usize>(options: [(&str, Option<Value>); N]) -> Table {
    options
        .into_iter()
        .filter_map(|(name, value)| Some((name.into(), value?)))
        .collect()
}
