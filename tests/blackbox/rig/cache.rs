//! Real memcached and Redis, and a little of their protocols.

use std::net::{SocketAddr, TcpStream};
use std::ops::Deref;
use std::process::Command;

use super::{Process, Wire, connect, eventually, free_address, program, try_connect};

/// A cache server. `kill`, `freeze` and `thaw` come from [`Process`].
pub struct Cache {
    pub address: SocketAddr,
    command: Command,
    process: Process,
}

impl Deref for Cache {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Cache {
    pub fn memcached() -> Self {
        Self::memcached_with(&[])
    }

    pub fn memcached_with(options: &[&str]) -> Self {
        let address = free_address();
        let mut command = Command::new(program("memcached"));
        command.args([
            "-l",
            &address.ip().to_string(),
            "-p",
            &address.port().to_string(),
        ]);
        // Root must name a user, and for anyone else `-u` is ignored.
        command
            .args(["-u", "root", "-U", "0", "-t", "1", "-I", "2m"])
            .args(options);
        Self::start(address, command)
    }

    pub fn redis() -> Self {
        Self::redis_with(&[])
    }

    /// `TEST_REDIS_SERVER` is the path of another server to run, such as Valkey.
    pub fn redis_with(options: &[&str]) -> Self {
        let address = free_address();
        let server = std::env::var_os("TEST_REDIS_SERVER");
        let mut command = Command::new(server.unwrap_or_else(|| program("redis-server").into()));
        command.args([
            "--bind",
            &address.ip().to_string(),
            "--port",
            &address.port().to_string(),
        ]);
        command
            .args(["--save", "", "--protected-mode", "no"])
            .args(options);
        Self::start(address, command)
    }

    fn start(address: SocketAddr, mut command: Command) -> Self {
        let process = serve(address, &mut command);
        Self {
            address,
            command,
            process,
        }
    }

    /// Kills it if it runs, and starts an empty one on the same address.
    pub fn restart(&mut self) {
        self.kill();
        self.process = serve(self.address, &mut self.command);
    }
}

fn serve(address: SocketAddr, command: &mut Command) -> Process {
    let process = Process::spawn(command);
    eventually("the cache listens", || {
        assert_eq!(process.exited(), None, "{}", process.stdout());
        try_connect(address).is_ok()
    });
    process
}

/// Reads a value and the CRLF after it.
fn value(stream: &mut TcpStream, length: &str) -> Vec<u8> {
    let value = stream.receive(length.parse().expect("a length"));
    stream.expect_bytes("\r\n");
    value
}

/// Speaks memcached's text protocol.
pub struct MemcachedClient(pub TcpStream);

impl MemcachedClient {
    #[track_caller]
    pub fn set(&mut self, key: &str, value: impl AsRef<[u8]>) {
        let value = value.as_ref();
        let command = format!("set {key} 0 0 {}\r\n", value.len());
        self.0.send([command.as_bytes(), value, b"\r\n"].concat());
        assert_eq!(self.0.line(), "STORED");
    }

    #[track_caller]
    pub fn get(&mut self, key: &str) -> Option<Vec<u8>> {
        self.0.send(format!("get {key}\r\n"));
        let line = self.0.line();
        if line == "END" {
            return None;
        }
        let length = line
            .strip_prefix(&format!("VALUE {key} 0 "))
            .expect("a value");
        let value = value(&mut self.0, length);
        assert_eq!(self.0.line(), "END");
        Some(value)
    }
}

/// Speaks Redis's protocol.
pub struct RedisClient(pub TcpStream);

impl RedisClient {
    /// Runs a command whose reply is a status, a number, a string or nil.
    #[track_caller]
    pub fn call_bytes(&mut self, words: &[&[u8]]) -> Option<Vec<u8>> {
        let mut request = format!("*{}\r\n", words.len()).into_bytes();
        for word in words {
            request.extend([format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].concat());
        }
        self.0.send(request);
        let line = self.0.line();
        match line.split_at(1) {
            ("$", "-1") => None,
            ("$", length) => Some(value(&mut self.0, length)),
            ("+" | ":", text) => Some(text.into()),
            _ => panic!("Redis answered {line:?}"),
        }
    }

    /// The same in text, as in `call("SET lock me NX")`.
    #[track_caller]
    pub fn call(&mut self, command: &str) -> Option<String> {
        let words: Vec<_> = command.split(' ').map(str::as_bytes).collect();
        self.call_bytes(&words)
            .map(|reply| String::from_utf8(reply).expect("text"))
    }
}

/// One connection of either protocol.
pub enum CacheClient {
    Redis(RedisClient),
    Memcached(MemcachedClient),
}

impl CacheClient {
    pub fn to(protocol: &str, address: SocketAddr) -> Self {
        match protocol {
            "redis" => Self::Redis(RedisClient(connect(address))),
            _ => Self::Memcached(MemcachedClient(connect(address))),
        }
    }

    pub fn get(&mut self, key: &str) -> Option<String> {
        match self {
            Self::Redis(client) => client.call(&format!("GET {key}")),
            Self::Memcached(client) => client
                .get(key)
                .map(|value| String::from_utf8(value).unwrap()),
        }
    }

    pub fn set(&mut self, key: &str, value: &str) {
        match self {
            Self::Redis(client) => drop(client.call(&format!("SET {key} {value}"))),
            Self::Memcached(client) => client.set(key, value),
        }
    }

    pub fn delete(&mut self, key: &str) {
        match self {
            Self::Redis(client) => drop(client.call(&format!("DEL {key}"))),
            Self::Memcached(client) => {
                client.0.send(format!("delete {key}\r\n"));
                assert!(["DELETED", "NOT_FOUND"].contains(&&*client.0.line()));
            }
        }
    }
}
