//! Pruning a memcached.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use ahash::AHashMap;
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode;
use socket2::Socket;

use super::error::quote;
use super::survey::Identity;
use super::{CacheError, Sweep, socket};
use crate::config::Address;

const MAX_LINE_BYTES: u64 = 4096;
const MAX_STATS: usize = 10_000;
/// Of a key as it is written in a command.
const MAX_KEY_BYTES: usize = 250;
/// The strays of one listing that are kept for deleting. For the rest, the keys are listed again.
const MAX_HELD_BYTES: usize = 64 << 20;
/// There is one crawler. It may be looking for expired items, or listing for someone else.
const CRAWLER_PATIENCE: Duration = Duration::from_secs(120);
const CRAWLER_RETRY: Duration = Duration::from_millis(200);
/// These only ever rise, and each command moves the first two.
const RISING_STATS: [&str; 5] = [
    "bytes_read",
    "bytes_written",
    "total_connections",
    "rusage_user",
    "rusage_system",
];

pub struct Memcached {
    socket: BufReader<Socket>,
    line: Vec<u8>,
}

struct Stats(AHashMap<String, f64>);

impl Stats {
    fn get(&self, name: &str) -> Result<f64, CacheError> {
        self.0.get(name).copied().ok_or(CacheError::NoId)
    }
}

/// memcached has no id, and containers that start together have the same pid and start time. But only
/// one process's counters always lie between those that it gave just before and just after.
pub fn is_one_process(one: &Address, other: &Address) -> Result<bool, CacheError> {
    let (mut one, mut other) = (Memcached::connect(one)?, Memcached::connect(other)?);
    let samples = [one.stats()?, other.stats()?, one.stats()?];
    let rises = |name: &&str| samples.iter().map(|stats| stats.0.get(*name)).is_sorted();
    let read = samples.iter().map(|stats| stats.0.get("bytes_read"));
    Ok(RISING_STATS.iter().all(rises) && read.is_sorted_by(|a, b| a < b))
}

impl Memcached {
    pub fn connect(address: &Address) -> Result<Self, CacheError> {
        let socket = socket::connect(address)
            .map_err(|error| CacheError::Unreachable(address.clone(), error))?;
        Ok(Self {
            socket: BufReader::with_capacity(256 << 10, socket),
            line: Vec::new(),
        })
    }

    pub fn identify(&mut self) -> Result<Identity, CacheError> {
        let stats = self.stats()?;
        let started = stats.get("time")? - stats.get("uptime")?;
        Ok(Identity {
            marks: vec![format!("{} {started}", stats.get("pid")?)],
            keys: stats.get("curr_items")? as u64,
        })
    }

    pub fn sweep(&mut self, sweep: &mut Sweep) -> Result<(), CacheError> {
        let mut is_first_listing = true;
        loop {
            // Nothing here waits for the pace or the proxy: some versions hold a lock, which clients
            // need too, for as long as the listing is not read.
            let (mut deletes, mut is_complete) = (Vec::new(), true);
            self.list(|key, cas| {
                let should_delete = match is_first_listing {
                    true => sweep.judge(key),
                    false => sweep.is_stray(key),
                };
                if should_delete && deletes.len() < MAX_HELD_BYTES {
                    write_delete(&mut deletes, key, cas);
                } else if should_delete {
                    is_complete = false;
                }
            })?;
            let mut lines = deletes.split_inclusive(|&byte| byte == b'\n').peekable();
            while lines.peek().is_some() {
                let batch: Vec<_> = lines.by_ref().take(sweep.batch_keys()).collect();
                self.delete(&batch, sweep)?;
            }
            if is_complete {
                return Ok(());
            }
            is_first_listing = false;
        }
    }

    /// Each delete names the version that was listed, and the proxies are asked after the listing. So
    /// if a reload brings a key home just after they have answered, and a client writes it, it stays.
    fn delete(&mut self, commands: &[&[u8]], sweep: &mut Sweep) -> Result<(), CacheError> {
        let began = Instant::now();
        sweep.guard.check()?;
        self.send(&commands.concat())?;
        let mut was_rewritten = false;
        for _ in commands {
            let reply = self.read_line()?;
            match reply.get(..2) {
                Some(b"HD" | b"OK") => sweep.count_deleted(1, 1),
                Some(b"NF") => sweep.count_deleted(1, 0),
                Some(b"EX") => was_rewritten = true,
                _ => return Err(CacheError::Answered(quote(reply))),
            }
        }
        if was_rewritten {
            sweep.guard.check()?;
            return Err(CacheError::InUse);
        }
        sweep.pace(began, commands.len());
        Ok(())
    }

    /// Walks the hash table. A walk of the LRUs (`metadump all`) skips items that are locked or moving.
    fn list(&mut self, mut each: impl FnMut(&[u8], u64)) -> Result<(), CacheError> {
        let deadline = Instant::now() + CRAWLER_PATIENCE;
        self.send(b"lru_crawler metadump hash\r\n")?;
        loop {
            let line = self.read_line()?;
            if line == b"END" {
                return Ok(());
            } else if let Some(fields) = line.strip_prefix(b"key=") {
                let (key, cas) = listed(fields).ok_or(CacheError::Malformed)?;
                each(&key, cas);
            } else if !line.starts_with(b"BUSY") && !line.starts_with(b"ERROR locked") {
                return Err(CacheError::NoListing(quote(line)));
            } else if Instant::now() > deadline {
                return Err(CacheError::Answered(quote(line)));
            } else {
                std::thread::sleep(CRAWLER_RETRY);
                self.send(b"lru_crawler metadump hash\r\n")?;
            }
        }
    }

    fn stats(&mut self) -> Result<Stats, CacheError> {
        self.send(b"stats\r\n")?;
        let mut stats = AHashMap::new();
        for _ in 0..MAX_STATS {
            let line = self.read_line()?;
            match String::from_utf8_lossy(line).split(' ').collect::<Vec<_>>()[..] {
                ["END"] => return Ok(Stats(stats)),
                ["STAT", name, value] => {
                    stats.extend(value.parse().map(|value| (name.into(), value)))
                }
                ["STAT", ..] => {}
                _ => return Err(CacheError::Answered(quote(line))),
            }
        }
        Err(CacheError::Malformed)
    }

    fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.socket.get_mut().write_all(bytes)
    }

    fn read_line(&mut self) -> Result<&[u8], CacheError> {
        self.line.clear();
        let mut limited = self.socket.by_ref().take(MAX_LINE_BYTES);
        match limited.read_until(b'\n', &mut self.line)? as u64 {
            _ if self.line.ends_with(b"\n") => Ok(self.line.trim_ascii_end()),
            MAX_LINE_BYTES => Err(CacheError::Malformed),
            _ => Err(io::Error::from(ErrorKind::UnexpectedEof).into()),
        }
    }
}

/// An item's key and version, from what follows `key=` in a listing.
fn listed(fields: &[u8]) -> Option<(Vec<u8>, u64)> {
    let mut fields = fields.split(|&byte| byte == b' ');
    let key = percent_decode(fields.next()?).collect();
    let cas = fields.find_map(|field| field.strip_prefix(b"cas="))?;
    Some((key, str::from_utf8(cas).ok()?.parse().ok()?))
}

/// A binary key that is too long for base64 came by the binary protocol. No command can name it, so
/// the proxy can never serve it either.
fn write_delete(out: &mut Vec<u8>, key: &[u8], cas: u64) {
    let (key, flag) = match memchr::memchr3(b' ', b'\n', 0, key) {
        None => (key, ""),
        Some(_) => (&BASE64_STANDARD.encode(key).into_bytes()[..], " b"),
    };
    if key.len() <= MAX_KEY_BYTES {
        out.extend([b"md ", key, format!("{flag} C{cas}\r\n").as_bytes()].concat());
    }
}
