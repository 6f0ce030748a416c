//! The two proxies, each configured for the same fleet and bound.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use hrw_proxy::placement::Member;
use hrw_proxy::simulate::{Change, Scenario};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::process::{Server, free_address};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Haproxy,
    Hrw,
}

pub struct Proxy {
    pub kind: Kind,
    server: Server,
    files: Files,
}

struct Files {
    directory: TempDir,
    listen: SocketAddr,
    backends: Vec<(Member, SocketAddr)>,
}

impl Proxy {
    pub fn start(kind: Kind, scenario: &Scenario, addresses: &[SocketAddr]) -> Result<Self> {
        let members = scenario.ranking.members().iter().cloned();
        let files = Files {
            directory: TempDir::new()?,
            listen: free_address()?,
            backends: members.zip(addresses.iter().copied()).collect(),
        };
        let absent = match scenario.change {
            Some(Change::Join { index, .. }) => Some(index),
            _ => None,
        };
        let server = match kind {
            Kind::Haproxy => {
                let config = files.write_haproxy(absent)?;
                Server::start(
                    Command::new("haproxy")
                        .args(["-db", "-q", "-f"])
                        .arg(config),
                    files.listen,
                )?
            }
            Kind::Hrw => {
                let mut command = Command::new(env!("CARGO_BIN_EXE_hrw-proxy"));
                command.args(["run", "--workers", "1", "--log-level", "error", "--config"]);
                Server::start(command.arg(files.write_hrw(absent)?), files.listen)?
            }
        };
        Ok(Self {
            kind,
            server,
            files,
        })
    }

    /// Connects, and sends the key's header with `payload` behind it.
    pub fn connect(&self, key: &str, payload: &[u8]) -> Result<TcpStream> {
        let mut stream = self.server.connect()?;
        let length = u16::try_from(key.len())?.to_be_bytes();
        stream.write_all(&[&length, key.as_bytes(), payload].concat())?;
        Ok(stream)
    }

    /// HAProxy is told of a failure at once, as by a perfect health check. hrw-proxy learns of it
    /// from failed connects.
    pub fn announce(&self, change: Change) -> Result<()> {
        let (verb, index) = match (self.kind, change) {
            (Kind::Haproxy, Change::Fail(index)) => ("disable", index),
            (Kind::Haproxy, Change::Join { index, .. }) => ("enable", index),
            (Kind::Hrw, Change::Fail(_)) => return Ok(()),
            (Kind::Hrw, Change::Join { .. }) => {
                self.files.write_hrw(None)?;
                return Ok(kill_process(
                    Pid::from_child(&self.server.child),
                    Signal::HUP,
                )?);
            }
        };
        let mut socket = UnixStream::connect(self.files.directory.path().join("admin"))?;
        writeln!(
            socket,
            "{verb} server caches/{}",
            self.files.backends[index].0.name
        )?;
        let mut reply = String::new();
        socket.read_to_string(&mut reply)?;
        anyhow::ensure!(reply.trim().is_empty(), "HAProxy said: {reply}");
        Ok(())
    }
}

impl Files {
    fn write(&self, text: &str) -> Result<PathBuf> {
        let path = self.directory.path().join("config");
        std::fs::write(&path, text)?;
        Ok(path)
    }

    /// The key goes through a variable: hashing the fetch itself silently falls back to round robin.
    /// Weights are scaled up to HAProxy's maximum, which gives its ring the most points.
    fn write_haproxy(&self, absent: Option<usize>) -> Result<PathBuf> {
        let mut text = format!(
            "global
  nbthread 1
  maxconn 8000
  stats socket {}/admin level admin
defaults
  mode tcp
  timeout connect 20s
  timeout client 1h
  timeout server 1h
frontend clients
  bind {}
  tcp-request inspect-delay 20s
  tcp-request content set-var(sess.key) req.payload_lv(0,2) if {{ req.payload_lv(0,2) -m found }}
  tcp-request content reject unless {{ var(sess.key) -m found }}
  default_backend caches
backend caches
  balance hash var(sess.key)
  hash-type consistent
  hash-balance-factor 125
",
            self.directory.path().display(),
            self.listen
        );
        let weights = self.backends.iter().map(|(member, _)| member.weight.get());
        let scale = 256.0 / weights.fold(0.0, f64::max);
        for (index, (member, address)) in self.backends.iter().enumerate() {
            let state = if absent == Some(index) {
                "disabled"
            } else {
                ""
            };
            let weight = (member.weight.get() * scale).round();
            text += &format!(
                "  server {} {address} weight {weight} {state}\n",
                member.name
            );
        }
        self.write(&text)
    }

    /// Slow start is off, as it is in HAProxy: it depends on real time, which a replay does not follow.
    fn write_hrw(&self, absent: Option<usize>) -> Result<PathBuf> {
        let mut text = format!(
            "admin.address = '127.0.0.1:0'
listener = [{{ address = '{}', pool = 'caches' }}]
[pool.caches]
mode = 'bounded'
slow_start = '0s'
",
            self.listen
        );
        for (index, (member, address)) in self.backends.iter().enumerate() {
            if absent != Some(index) {
                let (name, weight) = (&member.name, member.weight.get());
                text += &format!(
                    "[[pool.caches.backends]]\nname = '{name}'\naddress = '{address}'\nweight = {weight}\n"
                );
            }
        }
        self.write(&text)
    }
}
