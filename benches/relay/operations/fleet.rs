//! A configuration file for a fleet of any size, and hrw-proxy running it.

use std::{
    fs,
    io::{Read, Write},
    net::{Ipv4Addr, SocketAddr, TcpStream},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::{
    load,
    process::{Process, STEP_TIMEOUT, free_addresses},
};

pub struct Fleet {
    pub directory: TempDir,
    pub listen: SocketAddr,
    admin: SocketAddr,
    /// Where a reload adds a listener.
    pub spare: SocketAddr,
    /// The ports that the backends really answer on.
    servers: Vec<SocketAddr>,
    pub backends: usize,
    /// With 0 the fleet is flat.
    pub tiers: usize,
    /// Options of the first listener, and any tables to follow it.
    pub extra: String,
}

impl Fleet {
    pub fn new(servers: Vec<SocketAddr>, backends: usize) -> Result<Self> {
        let [listen, admin, spare] = free_addresses()?;
        Ok(Self {
            directory: tempfile::tempdir()?,
            listen,
            admin,
            spare,
            servers,
            backends,
            tiers: 0,
            extra: String::new(),
        })
    }

    pub fn write(&self, name: &str) -> Result<PathBuf> {
        let tiers = (0..self.tiers).map(|tier| format!("{{ name = 'tier-{tier}', weight = 1 }}"));
        let tiers = match self.tiers {
            0 => String::new(),
            _ => format!("tiers = [{}]", tiers.collect::<Vec<_>>().join(", ")),
        };
        let backends: String = (0..self.backends)
            .map(|index| self.backend(index))
            .collect();
        let Self {
            admin,
            listen,
            extra,
            ..
        } = self;
        let text = format!(
            "[admin]\naddress = '{admin}'\n\
             [[listener]]\naddress = '{listen}'\npool = 'cache'\n{extra}\n\
             [pool.cache]\nmode = 'bounded'\n{tiers}\nbackends = [\n{backends}]\n"
        );
        let path = self.directory.path().join(name);
        fs::write(&path, text)?;
        Ok(path)
    }

    fn backend(&self, index: usize) -> String {
        let host = Ipv4Addr::new(127, 2, (index / 250) as u8, (index % 250 + 1) as u8);
        let port = self.servers[index % self.servers.len()].port();
        let tier = index.checked_rem(self.tiers);
        let tier = tier.map_or_else(String::new, |tier| format!(", tier = 'tier-{tier}'"));
        format!("{{ name = 'cache-{index}', address = '{host}:{port}'{tier} }},\n")
    }

    /// The command that runs this fleet from a file named `config.toml`.
    pub fn command(&self, binary: &Path, workers: usize) -> Result<Command> {
        let mut command = Command::new(binary);
        command.args(["run", "--workers", &workers.to_string(), "--config"]);
        command
            .arg(self.write("config.toml")?)
            .current_dir(&self.directory);
        Ok(command)
    }

    /// Starts the proxy and waits until its ports are open.
    pub fn start(&self, binary: &Path, workers: usize, cores: &[usize]) -> Result<Process> {
        let mut proxy = Process::start(&mut self.command(binary, workers)?, cores, None)?;
        proxy.wait_for_port(self.listen)?;
        proxy.wait_for_port(self.admin)?;
        Ok(proxy)
    }

    /// Fetches a page of the admin port, headers included.
    pub fn fetch(&self, path: &str) -> Result<String> {
        let mut socket = TcpStream::connect(self.admin)?;
        socket.set_read_timeout(Some(STEP_TIMEOUT))?;
        // HTTP/1.0, so that the body ends with the connection and is never chunked.
        socket.write_all(format!("GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n").as_bytes())?;
        let mut response = String::new();
        socket.read_to_string(&mut response)?;
        let status = response.split(' ').nth(1).context("no HTTP status")?;
        ensure!(status == "200", "{path} answered {status}");
        Ok(response)
    }
}

/// Waits until a request sent to `listener` is answered. An open port alone proves too little.
pub fn wait_for_service(proxy: &mut Process, listener: SocketAddr) -> Result<()> {
    proxy.wait_until("a request to be answered", || {
        load::ask_once(listener).is_ok()
    })
}
