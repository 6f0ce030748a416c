//! Real Redis and memcached servers.

use std::{
    io::Read,
    net::{Ipv4Addr, SocketAddr, TcpStream},
    path::Path,
    process::Command,
};

use anyhow::{Context, Result, ensure};

use crate::{
    load::{bytes::Queue, commands},
    process::{Process, STEP_TIMEOUT},
    stream::{Protocol, Stream},
};

const FIRST_PORT: u16 = 11_000;

pub struct Caches {
    protocol: Protocol,
    pub servers: Vec<Process>,
    pub addresses: Vec<SocketAddr>,
}

impl Caches {
    /// Each has one thread for requests, since they all share a core.
    pub fn start(protocol: Protocol, count: usize, core: usize, directory: &Path) -> Result<Self> {
        let (program, arguments) = match protocol {
            Protocol::Memcached => (
                "memcached",
                "-l 127.0.0.1 -u root -t 1 -c 12000 -m 1024 -I 128m",
            ),
            // Direct clients come from other loopback addresses. `--save` has an empty argument.
            _ => (
                "redis-server",
                "--bind 127.0.0.1 --protected-mode no --save  --hz 1",
            ),
        };
        let ports = (FIRST_PORT..).take(count);
        let addresses: Vec<SocketAddr> = ports
            .map(|port| (Ipv4Addr::LOCALHOST, port).into())
            .collect();
        let start = |address: &SocketAddr| {
            let mut command = Command::new(program);
            command.args(arguments.split(' ')).current_dir(directory);
            command.args(["--port", &address.port().to_string()]);
            Process::start(&mut command, &[core], None)
        };
        let mut servers: Vec<_> = addresses.iter().map(start).collect::<Result<_>>()?;
        for (server, &address) in servers.iter_mut().zip(&addresses) {
            server.wait_for_port(address)?;
        }
        Ok(Self {
            protocol,
            servers,
            addresses,
        })
    }

    /// Gives every cache every key, so that a read is a hit wherever a proxy sends it.
    pub fn fill(&self, stream: &Stream, keys: usize) -> Result<()> {
        self.statistics(&commands::contents(stream, keys)).map(drop)
    }

    pub fn hits(&self) -> Result<usize> {
        self.total("keyspace_hits:", "STAT get_hits ")
    }

    pub fn keys(&self) -> Result<usize> {
        self.total("db0:keys=", "STAT curr_items ")
    }

    /// Adds up the numbers that follow a label, which is given for each protocol.
    fn total(&self, redis: &str, memcached: &str) -> Result<usize> {
        let label = if self.protocol == Protocol::Redis {
            redis
        } else {
            memcached
        };
        let number = |text: &String| {
            let (_, rest) = text.split_once(label)?;
            rest.split([',', '\r']).next()?.parse::<usize>().ok()
        };
        let statistics = self.statistics(&Queue::default())?;
        let total = statistics.iter().map(number).sum::<Option<_>>();
        total.with_context(|| format!("a cache's statistics lack {label:?}"))
    }

    /// Each cache's statistics, once it has carried out `requests`.
    fn statistics(&self, requests: &Queue) -> Result<Vec<String>> {
        let ask = |address| {
            let mut requests = requests.clone();
            requests.copy(match self.protocol {
                Protocol::Memcached => b"stats\r\n",
                _ => b"INFO\r\nECHO END\r\n",
            });
            read_to_end_line(&mut TcpStream::connect(address)?, requests)
        };
        self.addresses.iter().map(ask).collect()
    }
}

/// Runs a whole `SCAN`, and counts the keys that it lists.
pub fn scan(address: SocketAddr) -> Result<usize> {
    let mut socket = TcpStream::connect(address)?;
    let (mut cursor, mut keys) = ("0".to_owned(), 0);
    loop {
        let mut request = Queue::default();
        request.copy(format!("SCAN {cursor} COUNT 1000\r\nECHO END\r\n").as_bytes());
        let reply = read_to_end_line(&mut socket, request)?;
        ensure!(reply.starts_with("*2\r\n"), "SCAN answered {reply:?}");
        keys += reply.matches(commands::KEY_PREFIX).count();
        cursor = reply.lines().nth(2).context("no cursor")?.to_owned();
        if cursor == "0" {
            return Ok(keys);
        }
    }
}

/// Sends `requests`, and reads their replies up to a line that says `END`.
fn read_to_end_line(socket: &mut TcpStream, mut requests: Queue) -> Result<String> {
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(STEP_TIMEOUT))?;
    socket.set_write_timeout(Some(STEP_TIMEOUT))?;
    while !requests.is_empty() {
        requests.send(&*socket, usize::MAX)?;
    }
    let (mut replies, mut buffer) = (Vec::new(), [0; 64 << 10]);
    while !replies.ends_with(b"\nEND\r\n") {
        let length = socket.read(&mut buffer)?;
        ensure!(length > 0, "closed after \"{}\"", replies.escape_ascii());
        replies.extend(&buffer[..length]);
    }
    Ok(String::from_utf8(replies)?)
}
