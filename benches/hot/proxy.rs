//! The proxies, each configured for the same caches.

use std::fmt;
use std::net::SocketAddr;
use std::process::Command;

use anyhow::Result;
use tempfile::NamedTempFile;

use crate::process::{Server, free_address};
use crate::protocol::Protocol;

/// hrw-proxy's two modes come with a number of workers.
#[derive(Clone, Copy, PartialEq)]
pub enum Proxy {
    Twemproxy,
    Haproxy,
    Bounded(usize),
    Pinned(usize),
}

/// A cache's name, address and weight.
type Backend = (String, SocketAddr, u32);

impl fmt::Display for Proxy {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Twemproxy => write!(out, "twemproxy"),
            Self::Haproxy => write!(out, "HAProxy"),
            Self::Bounded(1) | Self::Pinned(1) => write!(out, "{}, 1 worker", self.mode()),
            Self::Bounded(workers) | Self::Pinned(workers) => {
                write!(out, "{}, {workers} workers", self.mode())
            }
        }
    }
}

impl Proxy {
    fn mode(self) -> &'static str {
        match self {
            Self::Pinned(_) => "pinned",
            _ => "bounded",
        }
    }

    pub fn start(self, protocol: Protocol, caches: &[Server], weights: &[u32]) -> Result<Server> {
        let backends: Vec<Backend> = (caches.iter().zip(weights).zip(1..))
            .map(|((cache, &weight), number)| (format!("cache-{number}"), cache.address, weight))
            .collect();
        let listen = free_address()?;
        let (program, arguments, config) = match self {
            Self::Twemproxy => (
                "nutcracker",
                format!("-o /dev/null -a 127.0.0.1 -s {} -c", free_address()?.port()),
                twemproxy(protocol, listen, &backends),
            ),
            Self::Haproxy => (
                "haproxy",
                "-db -q -f".to_owned(),
                haproxy(protocol, listen, &backends),
            ),
            Self::Bounded(workers) | Self::Pinned(workers) => (
                env!("CARGO_BIN_EXE_hrw-proxy"),
                format!("run --workers {workers} --log-level error --config"),
                hrw_proxy(protocol, listen, &backends, self.mode()),
            ),
        };
        let file = NamedTempFile::new()?;
        std::fs::write(&file, config)?;
        let mut command = Command::new(program);
        Server::start(command.args(arguments.split(' ')).arg(file.path()), listen)
    }
}

/// One connection to each server is the default, and lets it batch the most.
fn twemproxy(protocol: Protocol, listen: SocketAddr, backends: &[Backend]) -> String {
    let mut text = format!(
        "caches:
  listen: {listen}
  redis: {}
  hash: murmur
  distribution: ketama
  preconnect: true
  auto_eject_hosts: false
  servers:
",
        protocol == Protocol::Redis
    );
    for (name, address, weight) in backends {
        text += &format!("   - {address}:{weight} {name}\n");
    }
    text
}

/// HAProxy places connections, so its clients open one for each request, and it hashes the key in that
/// with the same bound as ours. Weights are scaled up to give its ring more points.
fn haproxy(protocol: Protocol, listen: SocketAddr, backends: &[Backend]) -> String {
    let key = format!(r"req.payload(0,0),word({},\ \r\n)", protocol.either(5, 2));
    let mut text = format!(
        "global
  nbthread 1
  maxconn 2000
defaults
  mode tcp
  option nolinger
  timeout connect 20s
  timeout client 1m
  timeout server 1m
frontend clients
  bind {listen}
  tcp-request inspect-delay 20s
  tcp-request content set-var(sess.key) {key} if {{ req.len gt 0 }}
  tcp-request content reject unless {{ var(sess.key) -m beg key- }}
  default_backend caches
backend caches
  balance hash var(sess.key)
  hash-type consistent
  hash-balance-factor 125
"
    );
    for (name, address, weight) in backends {
        text += &format!("  server {name} {address} weight {}\n", weight * 64);
    }
    text
}

fn hrw_proxy(protocol: Protocol, listen: SocketAddr, backends: &[Backend], mode: &str) -> String {
    let mut text = format!(
        "admin.address = '127.0.0.1:0'
listener = [{{ address = '{listen}', pool = 'caches', key = 'request' }}]
[pool.caches]
protocol = '{}'
mode = '{mode}'
",
        protocol.name()
    );
    for (name, address, weight) in backends {
        text += &format!(
            "[[pool.caches.backends]]\nname = '{name}'\naddress = '{address}'\nweight = {weight}\n"
        );
    }
    text
}
