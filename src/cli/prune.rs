//! `hrw-proxy prune`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use clap::value_parser;
use indicatif::ProgressBar;
use serde::Serialize;
use serde_json::json;

use super::offline::{pool_name, progress_bar, whole_pool, write_table};
use crate::config::{Address, Choice, Config, Login, Pool, read_password, socket_address};
use crate::discovery;
use crate::protocol::Protocol;
use crate::prune::{Access, CacheError, Counts, Guard, Sweep, Target, in_parallel, targets};
use crate::telemetry::resolved_addresses;

const CACHES_AT_ONCE: usize = 8;

const EXAMPLES: &str = "\
Examples:
  hrw-proxy prune --config config.toml
  hrw-proxy prune --config config.toml --next new.toml --delete  # before a change
  hrw-proxy prune --config config.toml --delete                  # after it";

/// Find the keys that caches still hold although their home is elsewhere, and delete them
///
/// For a pool with key = "request". Such a key's old value would be served again if the key came back.
/// The proxy must be running the file. Nothing is deleted without --delete.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The configuration file that the proxy is running
    #[arg(short, long, env = "HRW_CONFIG", value_name = "FILE")]
    config: PathBuf,
    /// The pool, if the file has several that are routed by request
    #[arg(long, value_name = "NAME")]
    pool: Option<String>,
    /// Prepare for a change to this file: caches that join lose every key, and those that leave are skipped
    #[arg(long, value_name = "FILE")]
    next: Option<PathBuf>,
    /// Delete the keys instead of counting them
    #[arg(long)]
    delete: bool,
    /// The proxy's admin port; repeat it for each replica [default: the file's]
    #[arg(long, value_name = "ADDRESS", value_parser = socket_address)]
    admin: Vec<SocketAddr>,
    /// A file with the Redis password [default: the pool's health.password_file]
    #[arg(long, value_name = "FILE")]
    password_file: Option<String>,
    /// The Redis user
    #[arg(long, value_name = "NAME", requires = "password_file")]
    username: Option<String>,
    /// The most keys a second to scan in each Redis, or to delete from each memcached
    #[arg(long, value_name = "KEYS", default_value_t = 10_000, value_parser = value_parser!(u32).range(1..))]
    rate: u32,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Row {
    name: String,
    joins: bool,
    keys: u64,
    strays: u64,
    deleted: u64,
    error: Option<String>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let config = Config::load(&args.config)?;
    let (name, protocol) = args.choose_pool(&config)?;
    let pools = (config.pools.keys())
        .map(|name| Ok((name.clone(), whole_pool(&args.config, &config, name)?)))
        .collect::<anyhow::Result<BTreeMap<_, _>>>()?;
    let login = args.login(&pools[name], protocol)?;
    let access = Access {
        protocol,
        login: login.as_ref(),
    };
    let next = (args.next.as_deref()).map(|path| next_backends(path, name, protocol));
    let next = next.transpose()?;
    let (admin, replicas) = match args.admin.split_first() {
        Some((admin, replicas)) => (*admin, replicas),
        None => (own_admin(&config)?, &[][..]),
    };

    let guard = Guard::new(&pools, name, admin, replicas).context("refusing")?;
    let (targets, missing) = targets(&guard, access, next.as_deref()).context("refusing")?;
    if args.delete {
        announce(&targets)?;
    }
    let keys = (targets.iter()).fold(0, |sum, target| target.keys.saturating_add(sum));
    let bar = progress_bar(keys)?;
    let prune = |target: &Target| args.prune(&guard, access, target, &bar);
    let mut rows = in_parallel(&targets, CACHES_AT_ONCE, prune);
    bar.finish_and_clear();
    rows.extend(missing.into_iter().map(|(name, error)| Row {
        name,
        error: Some(error.to_string()),
        ..Row::default()
    }));
    rows.sort_by(|a, b| a.name.cmp(&b.name));

    // A failure must reach the exit status even if nobody reads the table.
    let printed = args.print(name, &rows);
    let failures: Vec<_> = (rows.iter())
        .filter_map(|row| Some(format!("\n  {}: {}", row.name, row.error.as_ref()?)))
        .collect();
    ensure!(failures.is_empty(), "not finished:{}", failures.concat());
    Ok(printed?)
}

impl Args {
    fn choose_pool<'a>(&'a self, config: &'a Config) -> anyhow::Result<(&'a str, Protocol)> {
        let mut routed = (config.pools.iter()).filter(|(_, pool)| routed_protocol(pool).is_some());
        let only = routed.next().filter(|_| routed.next().is_none());
        let wanted = self.pool.as_ref().or(only.map(|(name, _)| name));
        let name = pool_name(&self.config, config, wanted.map(String::as_str))?;
        let protocol = routed_protocol(&config.pools[name]).with_context(|| {
            format!(
                "pool {name:?} does not have key = \"request\", so a cache key does not say where it \
                 belongs; flush the backends that `hrw-proxy plan` names instead"
            )
        })?;
        Ok((name, protocol))
    }

    fn login(&self, pool: &Pool, protocol: Protocol) -> anyhow::Result<Option<Login>> {
        let Some(path) = &self.password_file else {
            return Ok(pool.health.login.clone());
        };
        ensure!(
            protocol == Protocol::Redis,
            "--password-file is only for Redis; remove it"
        );
        Ok(Some(Login {
            username: self.username.clone(),
            password: read_password(path)
                .map_err(|problem| anyhow!("--password-file {problem}"))?,
        }))
    }

    fn prune(&self, guard: &Guard, access: Access, target: &Target, bar: &ProgressBar) -> Row {
        let mut sweep = Sweep {
            guard,
            target,
            deletes: self.delete,
            keys_per_second: self.rate,
            progress: &|keys| bar.inc(keys),
            counts: Counts::default(),
        };
        let error = sweep.run(access).err();
        Row {
            name: target.name.clone(),
            joins: target.home.is_none(),
            keys: sweep.counts.keys,
            strays: sweep.counts.strays,
            deleted: sweep.counts.deleted,
            error: error.as_ref().map(CacheError::to_string),
        }
    }

    fn print(&self, pool: &str, rows: &[Row]) -> io::Result<()> {
        let mut out = io::stdout().lock();
        if self.json {
            return writeln!(out, "{}", json!({ "pool": pool, "backends": rows }));
        }
        let lines = rows.iter().map(|row| {
            let note = match row {
                Row { error: Some(_), .. } => "\tnot finished",
                Row { joins: true, .. } => "\tjoins",
                _ => "",
            };
            let (name, keys, strays, deleted) = (&row.name, row.keys, row.strays, row.deleted);
            format!("{name}\t{keys}\t{strays}\t{deleted}{note}")
        });
        let heading = "backend\tkeys\tstrays\tdeleted".to_owned();
        write_table(&mut out, [heading].into_iter().chain(lines))?;
        if !self.delete && rows.iter().any(|row| row.strays > 0) {
            writeln!(
                out,
                "\nNothing was deleted. Add --delete to delete the strays."
            )?;
        }
        Ok(())
    }
}

fn routed_protocol(pool: &Pool) -> Option<Protocol> {
    let routing = pool.routing.filter(|routing| routing.by_request)?;
    Some(routing.protocol)
}

fn own_admin(config: &Config) -> anyhow::Result<SocketAddr> {
    let Some(mut address) = config.admin.as_ref().map(|admin| admin.address) else {
        bail!(
            "the file turns the admin port off, and prune has to see what is being served; turn it on"
        );
    };
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    Ok(address)
}

fn next_backends(
    path: &Path,
    name: &str,
    protocol: Protocol,
) -> anyhow::Result<Vec<(String, Vec<Address>)>> {
    let (config, file) = (Config::load(path)?, path.display());
    pool_name(path, &config, Some(name))?;
    ensure!(
        routed_protocol(&config.pools[name]) == Some(protocol),
        "{file} does not route pool {name:?} by {} request; `hrw-proxy plan` says what to flush",
        Some(protocol).word()
    );
    let list = discovery::member_list_now(&config, name)
        .with_context(|| format!("{file}: cannot list pool {name:?}"))?;
    let backends = (list.backends.into_iter().zip(list.addresses))
        .map(|(backend, addresses)| (backend.member.name, resolved_addresses(&addresses)));
    Ok(backends.collect())
}

fn announce(targets: &[Target]) -> io::Result<()> {
    let mut out = io::stderr().lock();
    writeln!(
        out,
        "hrw-proxy: deleting, on the assumption that nobody else uses these caches: no other proxy or \
         client, and no replica with another file"
    )?;
    for target in targets.iter().filter(|target| target.home.is_none()) {
        let (name, address) = (&target.name, &target.address);
        writeln!(
            out,
            "hrw-proxy: emptying {name} at {address}, which is to join"
        )?;
    }
    Ok(())
}
