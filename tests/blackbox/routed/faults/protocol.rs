//! The same few requests and replies in both protocols.

use std::net::TcpStream;

use crate::rig::*;
use Protocol::*;

pub const BOTH: [Protocol; 2] = [Redis, Memcached];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Redis,
    Memcached,
}

/// A Redis request in the array form.
pub fn resp(words: &[&[u8]]) -> Vec<u8> {
    let mut request = format!("*{}\r\n", words.len()).into_bytes();
    for word in words {
        request.extend_from_slice(&Redis.hit("", word));
    }
    request
}

impl Protocol {
    /// Chooses between Redis's way and memcached's.
    pub fn either<T>(self, redis: T, memcached: T) -> T {
        match self {
            Redis => redis,
            Memcached => memcached,
        }
    }

    pub fn name(self) -> &'static str {
        self.either("redis", "memcached")
    }

    pub fn cache(self) -> Cache {
        match self {
            Redis => Cache::redis_with(&["--enable-debug-command", "yes"]),
            Memcached => Cache::memcached_with(&["-I", "128m", "-m", "1024"]),
        }
    }

    pub fn set(self, key: &str, value: impl AsRef<[u8]>) -> Vec<u8> {
        let value = value.as_ref();
        match self {
            Redis => resp(&[b"SET", key.as_bytes(), value]),
            Memcached => with_data(format!("set {key} 0 0"), value, "\r\n"),
        }
    }

    pub fn get(self, key: &str) -> Vec<u8> {
        match self {
            Redis => resp(&[b"GET", key.as_bytes()]),
            Memcached => format!("get {key}\r\n").into(),
        }
    }

    /// A write that shows how often it was carried out. For memcached the key must hold a number.
    pub fn increment(self, key: &str) -> Vec<u8> {
        match self {
            Redis => resp(&[b"INCR", key.as_bytes()]),
            Memcached => format!("incr {key} 1\r\n").into(),
        }
    }

    pub fn stored(self) -> &'static str {
        self.either("+OK\r\n", "STORED\r\n")
    }

    pub fn hit(self, key: &str, value: impl AsRef<[u8]>) -> Vec<u8> {
        let value = value.as_ref();
        match self {
            Redis => [format!("${}\r\n", value.len()).as_bytes(), value, b"\r\n"].concat(),
            Memcached => with_data(format!("VALUE {key} 0"), value, "\r\nEND\r\n"),
        }
    }

    pub fn miss(self) -> &'static str {
        self.either("$-1\r\n", "END\r\n")
    }

    #[track_caller]
    pub fn store(self, client: &mut TcpStream, key: &str, value: impl AsRef<[u8]>) {
        client.send(self.set(key, value));
        assert_eq!(client.line(), self.stored().trim_end());
    }

    #[track_caller]
    pub fn expect_value(self, client: &mut TcpStream, key: &str, value: impl AsRef<[u8]>) {
        client.send(self.get(key));
        let hit = self.hit(key, value);
        // The first line alone, so that an error is shown instead of waited on.
        let line = client.line() + "\r\n";
        client.expect_bytes(hit.strip_prefix(line.as_bytes()).expect(&line));
    }

    #[track_caller]
    pub fn expect_miss(self, client: &mut TcpStream, key: &str) {
        client.send(self.get(key));
        assert_eq!(client.line(), self.miss().trim_end());
    }

    /// The client must be served, and its replies must be in step.
    #[track_caller]
    pub fn expect_service(self, client: &mut TcpStream, key: &str) {
        let value = client.local_addr().unwrap().to_string();
        self.store(client, key, &value);
        self.expect_value(client, key, &value);
    }

    /// The next reply must be the proxy's own error, with `words` in it.
    #[track_caller]
    pub fn expect_error(self, client: &mut TcpStream, words: &str) {
        let (line, start) = (client.line(), self.either("-ERR", "SERVER_ERROR"));
        let is_the_proxys = line.starts_with(&format!("{start} hrw-proxy: "));
        assert!(is_the_proxys && line.contains(words), "{line:.300}");
    }

    /// The next reply must be to a read whose backend failed: that error, or for memcached a miss.
    #[track_caller]
    pub fn expect_failed_read(self, client: &mut TcpStream, words: &str) {
        match self {
            Redis => self.expect_error(client, words),
            Memcached => assert_eq!(client.line(), "END"),
        }
    }
}

fn with_data(line: String, data: &[u8], end: &str) -> Vec<u8> {
    let line = format!("{line} {}\r\n", data.len());
    [line.as_bytes(), data, end.as_bytes()].concat()
}

/// Redis commands as they are typed, and replies with a space for each line end, as in `*1 $2 hi`.
pub trait Calls: Wire {
    #[track_caller]
    fn reply(&mut self) -> String {
        let mut reply = self.line();
        let count: Option<usize> = reply[1..].parse().ok();
        let parts = match (reply.as_bytes()[0], count) {
            (b'$' | b'=', Some(length)) => {
                vec![String::from_utf8_lossy(&self.receive(length + 2)[..length]).into()]
            }
            (b'*' | b'~' | b'>', Some(count)) => (0..count).map(|_| self.reply()).collect(),
            (b'%', Some(pairs)) => (0..2 * pairs).map(|_| self.reply()).collect(),
            _ => Vec::new(),
        };
        reply.extend(parts.iter().flat_map(|part| [" ", part]));
        reply
    }

    #[track_caller]
    fn call(&mut self, command: &str) -> String {
        self.send(format!("{command}\r\n"));
        self.reply()
    }

    /// Sends the commands in one write. Each reply must begin with the text beside its command.
    #[track_caller]
    fn pipeline(&mut self, steps: &[(&str, &str)]) {
        let commands = steps.iter().flat_map(|(command, _)| [command, "\r\n"]);
        self.send(commands.collect::<String>());
        for (index, (command, start)) in steps.iter().enumerate() {
            let reply = self.reply();
            assert!(reply.starts_with(start), "{index}, {command}: {reply}");
        }
    }
}

impl Calls for TcpStream {}
