//! A row's backends, and hrw-proxy's configuration for them.

use std::{
    fs,
    io::{Read, Write},
    net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::{
    caches::Caches, load::Load, process::STEP_TIMEOUT, row::Row, stream::Protocol, system::Cores,
};

// Each trial has a network namespace, so every port is free.
pub const LISTEN: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 7400);
pub const ADMIN: SocketAddr = SocketAddr::new(LISTEN.ip(), 9400);
pub const CONFIG: &str = "config.toml";
/// With fewer keys than this for each cache, the load is uneven, and bounded mode would use copies.
const EVEN_KEYS: usize = 128;

pub struct Fleet<'a> {
    pub row: &'a Row,
    /// `None` if the backends are the load's own.
    pub caches: Option<Caches>,
    pub addresses: Vec<SocketAddr>,
    /// With 0 the fleet is flat.
    pub tiers: usize,
    /// Tables to follow the listener.
    pub tables: String,
    pub directory: TempDir,
}

impl<'a> Fleet<'a> {
    /// Must be called inside `system::isolated`.
    pub fn start(row: &'a Row, load: &Load, cores: Cores) -> Result<Self> {
        let directory = tempfile::tempdir()?;
        let count = row.setup.backends;
        let (addresses, caches) = match row.stream.protocol {
            Protocol::Synthetic => (load.backends(count)?, None),
            protocol => {
                let caches = Caches::start(protocol, count, cores.load, directory.path())?;
                (caches.addresses.clone(), Some(caches))
            }
        };
        Ok(Self {
            row,
            caches,
            addresses,
            tiers: 0,
            tables: row.setup.tables.to_owned(),
            directory,
        })
    }

    /// Formats each backend's name and address.
    pub fn each(&self, line: impl Fn(&str, SocketAddr) -> String) -> Vec<String> {
        let named = |(index, &address)| line(&format!("cache-{index}"), address);
        self.addresses.iter().enumerate().map(named).collect()
    }

    pub fn save(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.directory.path().join(name);
        fs::write(&path, text)?;
        Ok(path)
    }

    /// Writes hrw-proxy's configuration.
    pub fn write(&self, name: &str) -> Result<PathBuf> {
        let Row { setup, stream, .. } = self.row;
        let (key, tables) = (setup.key.listener_options(), &self.tables);
        let is_uneven = setup.is_routed && stream.keys() < EVEN_KEYS * setup.backends;
        let mode = if is_uneven { "pinned" } else { "bounded" };
        let mut text = format!(
            "[admin]\naddress = '{ADMIN}'\n\
             [[listener]]\naddress = '{LISTEN}'\npool = 'cache'\n{key}\n{tables}\n\
             [pool.cache]\nmode = '{mode}'\n"
        );
        if setup.is_routed {
            text += &format!("protocol = '{}'\n", stream.protocol);
        }
        for tier in 0..self.tiers {
            text += &format!("[[pool.cache.tiers]]\nname = 'tier-{tier}'\nweight = 1\n");
        }
        let backends = self.each(|name, at| format!("name = '{name}'\naddress = '{at}'\n"));
        for (index, backend) in backends.iter().enumerate() {
            text += &format!("[[pool.cache.backends]]\n{backend}");
            if let Some(tier) = index.checked_rem(self.tiers) {
                text += &format!("tier = 'tier-{tier}'\n");
            }
        }
        self.save(name, &text)
    }

    /// The command that makes hrw-proxy run this fleet.
    pub fn command(&self, binary: &Path) -> Result<Command> {
        let mut command = Command::new(binary);
        let workers = self.row.setup.workers.to_string();
        command.args(["run", "--workers", &workers, "--config"]);
        command
            .arg(self.write(CONFIG)?)
            .current_dir(&self.directory);
        Ok(command)
    }
}

/// Fetches a page of hrw-proxy's admin port, headers included.
pub fn fetch(path: &str) -> Result<String> {
    let mut socket = TcpStream::connect(ADMIN)?;
    socket.set_read_timeout(Some(STEP_TIMEOUT))?;
    // HTTP/1.0, so that the body ends with the connection and is never chunked.
    socket.write_all(format!("GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n").as_bytes())?;
    let mut response = String::new();
    socket.read_to_string(&mut response)?;
    let status = response.split(' ').nth(1).context("no HTTP status")?;
    ensure!(status == "200", "{path} answered {status}");
    Ok(response)
}

/// The values of hrw-proxy's series with this name, whose labels contain `label`.
pub fn series(name: &str, label: &str) -> Result<Vec<f64>> {
    let metrics = fetch("/metrics")?;
    let lines = metrics
        .lines()
        .filter_map(|line| line.strip_prefix(name)?.rsplit_once(' '));
    let chosen = lines.filter(|(labels, _)| labels.starts_with('{') && labels.contains(label));
    chosen.map(|(_, value)| Ok(value.parse()?)).collect()
}
