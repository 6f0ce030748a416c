//! Real memcached servers, used as read-through caches.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::Command;

use anyhow::{Context, Result, bail};
use hrw_proxy::placement::Member;

use crate::fleet::{Connection, Fleet};
use crate::process::{Server, free_address};
use crate::proxy::Proxy;

const MEGABYTES_PER_WEIGHT: f64 = 2.0;
/// 75 of these fit a 1 MB slab page, so 21 units of weight hold about 80% of 4,000 keys.
const VALUE_BYTES: usize = 13_000;

pub struct Memcached(Vec<Server>);

impl Memcached {
    pub fn start(members: &[Member]) -> Result<Self> {
        let start = |member: &Member| {
            let address = free_address()?;
            let megabytes = member.weight.get() * MEGABYTES_PER_WEIGHT;
            let arguments = format!(
                "-u nobody -l 127.0.0.1 -p {} -m {megabytes} -t 1 -c 4000",
                address.port()
            );
            Server::start(
                Command::new("memcached").args(arguments.split(' ')),
                address,
            )
        };
        Ok(Self(members.iter().map(start).collect::<Result<_>>()?))
    }
}

/// The lines of a reply, up to the line `last`.
fn reply(reader: &mut BufReader<&TcpStream>, last: &str) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for line in reader.lines() {
        match line? {
            line if line == last => return Ok(lines),
            line if line.starts_with("SERVER_ERROR") => bail!("memcached said {line}"),
            line => lines.push(line),
        }
    }
    bail!("memcached closed before {last}")
}

fn statistics(reader: &mut BufReader<&TcpStream>) -> Result<HashMap<String, u64>> {
    let pair = |line: &String| {
        let (name, value) = line.strip_prefix("STAT ")?.split_once(' ')?;
        Some((name.to_owned(), value.parse().ok()?))
    };
    Ok(reply(reader, "END")?.iter().filter_map(pair).collect())
}

impl Fleet for Memcached {
    fn addresses(&self) -> Vec<SocketAddr> {
        self.0.iter().map(|server| server.address).collect()
    }

    /// HAProxy passes the header on. The line end after it makes that one unknown command, which
    /// memcached answers with `ERROR` and otherwise ignores.
    fn open(&mut self, proxy: &Proxy, key: &str) -> Result<Connection> {
        let client = proxy.connect(key, format!("\r\nstats\r\nget {key}\r\n").as_bytes())?;
        let mut reader = BufReader::new(&client);
        let process = statistics(&mut reader)?.get("pid").copied();
        let index = self
            .0
            .iter()
            .position(|server| Some(server.child.id().into()) == process);
        if reply(&mut reader, "END")?.is_empty() {
            let set = format!(
                "set {key} 0 0 {VALUE_BYTES}\r\n{}\r\n",
                "v".repeat(VALUE_BYTES)
            );
            (&client).write_all(set.as_bytes())?;
            reply(&mut reader, "STORED")?;
        }
        Ok(Connection {
            index: index.context("an unknown memcached answered")?,
            client,
            server: None,
        })
    }

    fn close(&mut self, Connection { mut client, .. }: Connection) -> Result<()> {
        client.write_all(b"quit\r\n")?;
        std::io::copy(&mut client, &mut std::io::sink())?;
        Ok(())
    }

    fn fail(&mut self, index: usize) {
        let _ = self.0[index].child.kill();
    }

    fn counters(&self) -> Result<Option<(u64, u64)>> {
        let (mut misses, mut hits) = (0, 0);
        for server in &self.0 {
            let mut stream = server.connect()?;
            stream.write_all(b"stats\r\n")?;
            let statistics = statistics(&mut BufReader::new(&stream))?;
            misses += statistics.get("get_misses").context("no get_misses")?;
            hits += statistics.get("get_hits").context("no get_hits")?;
        }
        Ok(Some((misses, hits)))
    }
}
