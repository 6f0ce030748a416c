//! Real caches, their counters, and the little of their protocols that the clients speak.

use std::io::{Read, Write};
use std::process::Command;

use anyhow::{Result, ensure};
use hrw_proxy::protocol::redis::command;

use crate::process::{Server, free_address};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Protocol {
    Redis,
    Memcached,
}

impl Protocol {
    /// Chooses between Redis's way and memcached's.
    pub fn either<T>(self, redis: T, memcached: T) -> T {
        match self {
            Self::Redis => redis,
            Self::Memcached => memcached,
        }
    }

    pub fn name(self) -> &'static str {
        self.either("redis", "memcached")
    }

    pub fn start_cache(self) -> Result<Server> {
        let address = free_address()?;
        let mut command = Command::new(self.either("redis-server", "memcached"));
        command.args(self.either(
            &["--save", "", "--bind", "127.0.0.1", "--port"][..],
            &["-u", "nobody", "-t", "1", "-l", "127.0.0.1", "-p"],
        ));
        Server::start(command.arg(address.port().to_string()), address)
    }

    /// How many keys the cache has read or written, by its own count.
    pub fn keys_served(self, cache: &Server) -> Result<u64> {
        let (mut stream, mut text) = (cache.connect()?, String::new());
        let question = self.either("INFO all\r\nQUIT\r\n", "stats\r\nquit\r\n");
        stream.write_all(question.as_bytes())?;
        stream.read_to_string(&mut text)?;
        let names = self.either(
            ["keyspace_hits:", "keyspace_misses:", "cmdstat_set:calls="],
            ["STAT get_hits ", "STAT get_misses ", "STAT cmd_set "],
        );
        ensure!(text.contains(names[0]), "a cache's counters are {text:?}");
        let figures =
            (names.iter()).filter_map(|name| text.split_once(name)?.1.split(['\r', ',']).next());
        figures.map(|figure| Ok(figure.parse::<u64>()?)).sum()
    }

    pub fn set(self, key: &str, value: &str) -> Vec<u8> {
        match self {
            Self::Redis => command(&[b"SET", key.as_bytes(), value.as_bytes()]),
            Self::Memcached => format!("set {key} 0 0 {}\r\n{value}\r\n", value.len()).into(),
        }
    }

    pub fn get(self, keys: &[String]) -> Vec<u8> {
        match self {
            Self::Redis => {
                let name = if keys.len() == 1 { "GET" } else { "MGET" };
                let words = [name].into_iter().chain(keys.iter().map(String::as_str));
                command(&words.map(str::as_bytes).collect::<Vec<_>>())
            }
            Self::Memcached => format!("get {}\r\n", keys.join(" ")).into(),
        }
    }

    /// Whether `reply` is all of the reply to a request for so many keys. Values must end with a full
    /// stop and have no dollar sign.
    pub fn is_whole(self, reply: &[u8], keys: usize) -> Result<bool> {
        let is_error = ["-", "SERVER_ERROR", "CLIENT_ERROR", "ERROR"]
            .map(|start| reply.starts_with(start.as_bytes()));
        ensure!(
            !is_error.contains(&true),
            "the reply is {}",
            reply.escape_ascii()
        );
        Ok(match self {
            Self::Redis => {
                let has_begun_the_last = memchr::memchr_iter(b'$', reply).count() == keys;
                let has_ended_one = reply.ends_with(b".\r\n") || reply.ends_with(b"$-1\r\n");
                reply == b"+OK\r\n" || (has_begun_the_last && has_ended_one)
            }
            Self::Memcached => reply == b"STORED\r\n" || reply.ends_with(b"END\r\n"),
        })
    }
}
