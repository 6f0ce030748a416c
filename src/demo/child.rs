//! The proxy, as a child process that ends when the demo does.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, bail};
use command_fds::{CommandFdExt, FdMapping};
use serde::Deserialize;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use toml::{Table, toml};

use super::CACHES;
use super::cache::Cache;
use crate::server::{self, Overrides, Source};

const STATUS_TIMEOUT: Duration = Duration::from_secs(15);

/// The part of `/status` that the demo reads.
#[derive(Deserialize)]
pub struct Status {
    pub max_connections: usize,
    pub pools: Vec<PoolStatus>,
}

#[derive(Deserialize)]
pub struct PoolStatus {
    pub backends: Vec<BackendStatus>,
}

#[derive(Deserialize)]
pub struct BackendStatus {
    pub active: u32,
    pub cap: u32,
}

pub struct ChildProxy {
    pub address: SocketAddr,
    pub admin: SocketAddr,
    process: Child,
}

/// Runs the proxy in the child process. It exits when standard input closes, which happens however
/// the demo ends, even by SIGKILL.
pub fn run_child_proxy(config: &Table) -> anyhow::Result<()> {
    std::thread::Builder::new().spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        std::process::exit(0);
    })?;
    Ok(server::run(Source::flags(config, Overrides::default()))?)
}

impl ChildProxy {
    /// Binds the ports here and passes them on, as systemd would, so nobody can take them in between.
    /// `key` is the listener's, and `pool` has options for its pool.
    pub fn start(
        [listen, admin]: [SocketAddr; 2],
        caches: &[Cache],
        key: &str,
        pool: Table,
    ) -> anyhow::Result<Self> {
        let sockets = [bind(listen)?, bind(admin)?];
        let (address, admin) = (sockets[0].local_addr()?, sockets[1].local_addr()?);
        let mappings = sockets
            .into_iter()
            .zip(3..)
            .map(|(socket, child_fd)| FdMapping {
                parent_fd: socket.into(),
                child_fd,
            });
        let program = std::env::current_exe().context("cannot find this program's own file")?;
        let process = Command::new(program)
            .args(["demo", "--child"])
            .arg(config(address, admin, caches, key, pool).to_string())
            .env("LISTEN_FDS", "2")
            .env_remove("LISTEN_PID")
            .env_remove("NOTIFY_SOCKET")
            .fd_mappings(mappings.collect())?
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()
            .context("cannot start the proxy")?;
        Ok(Self {
            address,
            admin,
            process,
        })
    }

    pub async fn status(&mut self) -> anyhow::Result<Status> {
        let answer = tokio::time::timeout(STATUS_TIMEOUT, fetch_status(self.admin)).await;
        if let Some(exit) = self.process.try_wait()? {
            bail!("the proxy has ended ({exit})");
        }
        (answer.map_err(anyhow::Error::from).flatten())
            .with_context(|| format!("no status from the proxy on {}", self.admin))
    }
}

impl Drop for ChildProxy {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn bind(wanted: SocketAddr) -> anyhow::Result<TcpListener> {
    match TcpListener::bind(wanted) {
        Err(error) if error.kind() == ErrorKind::AddrInUse => TcpListener::bind((wanted.ip(), 0)),
        bound => bound,
    }
    .with_context(|| format!("cannot listen on {wanted}"))
}

/// Placement keeps its defaults.
fn config(
    address: SocketAddr,
    admin: SocketAddr,
    caches: &[Cache],
    key: &str,
    mut pool: Table,
) -> Table {
    let backends = (CACHES.into_iter().zip(caches)).map(|((name, weight), cache)| {
        toml! {
            name = name
            weight = weight
            address = (cache.address.to_string())
        }
    });
    pool.extend(toml! {
        mode = "bounded"
        health = { probe = "memcached" }
        backends = (backends.collect::<Vec<_>>())
    });
    toml! {
        admin = { address = (admin.to_string()) }
        listener = [{ address = (address.to_string()), pool = "demo", key = key }]
        process = { workers = 1 }
        log = { level = "error" }
        pool = { demo = pool }
    }
}

async fn fetch_status(admin: SocketAddr) -> anyhow::Result<Status> {
    let mut stream = TcpStream::connect(admin).await?;
    stream.write_all(b"GET /status HTTP/1.0\r\n\r\n").await?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await?;
    let (_, body) = reply.split_once("\r\n\r\n").context("no HTTP reply")?;
    Ok(serde_json::from_str(body)?)
}
