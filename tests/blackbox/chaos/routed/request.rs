//! What clients ask, in both protocols, and what each reply says.

use std::io::BufRead;

use super::Setup;
use crate::routed::Protocol::{Memcached, Redis};
use crate::routed::resp;

pub const CLIENTS: usize = 8;
pub const TENANTS: usize = 12;

/// Only its writer changes it. Everyone reads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub round: u64,
    pub tenant: usize,
    pub writer: usize,
}

impl Key {
    /// The routing key, which decides the home of all the tenant's keys.
    pub fn tag(self) -> String {
        format!("r{}t{}", self.round, self.tenant)
    }

    fn name(self) -> String {
        format!("{{{}}}w{}", self.tag(), self.writer)
    }

    /// It names its key and version all the way through, and has what looks like the end of a reply.
    fn value(self, version: u64, repeats: usize) -> String {
        format!("{} {version} {repeats} \r\nEND\r\n", self.name()).repeat(repeats)
    }

    /// The version, if `value` is a whole value of this key.
    #[track_caller]
    fn version_in(self, value: &str) -> u64 {
        let mut numbers = value.split(' ').skip(1).map_while(|word| word.parse().ok());
        let found = numbers.next().zip(numbers.next());
        match found.filter(|&(version, repeats)| value == self.value(version, repeats as usize)) {
            Some((version, _)) => version,
            None => panic!("{} has the value {value:.200?}", self.name()),
        }
    }

    /// A counter that only one request names.
    pub fn counter(self, number: u64) -> String {
        format!("{}c{number}", self.name())
    }
}

/// `form` chooses between two ways to say the same thing.
#[derive(Clone, Debug)]
pub enum Request {
    Read {
        keys: Vec<Key>,
        form: bool,
    },
    Write {
        key: Key,
        version: u64,
        repeats: usize,
        form: bool,
    },
    Delete {
        key: Key,
    },
    Count {
        key: Key,
        number: u64,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// The version of each key that was read, if it has one. A write has none.
    Served(Vec<Option<u64>>),
    /// The proxy's own error.
    Failed(String),
    /// The client sent all of it, and left.
    Abandoned,
    /// The client left before it had sent all of it.
    Cut,
}

impl Request {
    pub fn keys(&self) -> &[Key] {
        match self {
            Self::Read { keys, .. } => keys,
            Self::Write { key, .. } | Self::Delete { key, .. } | Self::Count { key, .. } => {
                std::slice::from_ref(key)
            }
        }
    }

    pub fn bytes(&self, setup: Setup) -> Vec<u8> {
        let protocol = setup.protocol;
        let names: Vec<_> = self.keys().iter().map(|key| key.name()).collect();
        let (name, names) = (&names[0], names.join(" "));
        let line = match (protocol, self) {
            (Redis, Self::Read { form: true, .. }) => format!("GET {name}"),
            (Redis, Self::Read { .. }) => format!("MGET {names}"),
            (Redis, Self::Delete { .. }) => format!("DEL {name}"),
            (Redis, Self::Count { key, number }) => format!("INCR {}", key.counter(*number)),
            (Memcached, Self::Read { form: true, .. }) => format!("mg {name} v"),
            (Memcached, Self::Read { .. }) => format!("get {names}"),
            (Memcached, Self::Delete { .. }) => format!("delete {name}"),
            (Memcached, Self::Count { key, number }) => {
                format!("ma {} N0 J1 v", key.counter(*number))
            }
            (
                _,
                &Self::Write {
                    key,
                    version,
                    repeats,
                    form,
                },
            ) => {
                let value = key.value(version, repeats);
                let set = protocol.set(name, &value);
                return match protocol {
                    Redis if form => [resp(&[b"MULTI"]), set, resp(&[b"EXEC"])].concat(),
                    Memcached if form => {
                        format!("ms {name} {} O{version}\r\n{value}\r\n", value.len()).into()
                    }
                    _ => set,
                };
            }
        };
        let words: Vec<_> = line.split(' ').map(str::as_bytes).collect();
        protocol.either(resp(&words), format!("{line}\r\n").into())
    }

    /// Panics on anything but this request's own reply or the proxy's error.
    pub fn read_reply(&self, setup: Setup, input: &mut impl BufRead) -> Outcome {
        let mut reply = Reply {
            request: self,
            input,
        };
        (reply.read(setup)).map_or_else(Outcome::Failed, Outcome::Served)
    }
}

/// In its methods, `Err` is the proxy's error.
struct Reply<'a, Input> {
    request: &'a Request,
    input: &'a mut Input,
}

impl<Input: BufRead> Reply<'_, Input> {
    fn read(&mut self, setup: Setup) -> Result<Vec<Option<u64>>, String> {
        match (setup.protocol, self.request) {
            (Redis, Request::Read { keys, form }) => {
                if !form {
                    self.expect(&[&format!("*{}", keys.len())])?;
                }
                return keys
                    .iter()
                    .map(|&key| self.value(key, "$", "$-1"))
                    .collect();
            }
            (Memcached, Request::Read { keys, form: true }) => {
                return Ok(vec![self.value(keys[0], "VA ", "EN")?]);
            }
            (Memcached, Request::Read { keys, .. }) => return self.retrieval(keys),
            (Redis, Request::Write { form: true, .. }) => {
                let replies = ["+OK", "+QUEUED", "*1"].map(|line| self.expect(&[line]));
                replies.into_iter().collect::<Result<(), _>>()?;
                self.expect(&["+OK"])?;
            }
            (Redis, Request::Write { .. }) => self.expect(&["+OK"])?,
            (Redis, Request::Delete { .. }) => self.expect(&[":0", ":1"])?,
            (Redis, Request::Count { .. }) => self.expect(&[":1"])?,
            (
                Memcached,
                Request::Write {
                    form: true,
                    version,
                    ..
                },
            ) => {
                self.expect(&[&format!("HD O{version}")])?;
            }
            (Memcached, Request::Write { .. }) => self.expect(&["STORED"])?,
            (Memcached, Request::Delete { .. }) => self.expect(&["DELETED", "NOT_FOUND"])?,
            (Memcached, Request::Count { .. }) => {
                self.expect(&["VA 1"])?;
                self.expect(&["1"])?;
            }
        }
        Ok(Vec::new())
    }

    fn line(&mut self) -> Result<String, String> {
        let mut line = String::new();
        let read = self.input.read_line(&mut line);
        let Some(line) = line.strip_suffix("\r\n") else {
            panic!("{:?} got {line:?} and then {read:?}", self.request);
        };
        let is_error = line.starts_with("-ERR hrw-proxy: ")
            || line.starts_with("SERVER_ERROR hrw-proxy: ")
            || line.starts_with("-EXECABORT");
        if is_error {
            Err(line.into())
        } else {
            Ok(line.into())
        }
    }

    fn expect(&mut self, lines: &[&str]) -> Result<(), String> {
        let line = self.line()?;
        assert!(lines.contains(&&*line), "{:?} got {line:?}", self.request);
        Ok(())
    }

    /// The data after `line`, which must be `start` and a length.
    fn data(&mut self, key: Key, line: &str, start: &str) -> u64 {
        let length = line.strip_prefix(start).and_then(|it| it.parse().ok());
        let length: usize = length.unwrap_or_else(|| panic!("{:?} got {line:?}", self.request));
        let mut data = vec![0; length + 2];
        self.input.read_exact(&mut data).expect("a whole value");
        assert!(data.ends_with(b"\r\n"));
        key.version_in(&String::from_utf8_lossy(&data[..length]))
    }

    fn value(&mut self, key: Key, hit: &str, miss: &str) -> Result<Option<u64>, String> {
        let line = self.line()?;
        Ok((line != miss).then(|| self.data(key, &line, hit)))
    }

    fn retrieval(&mut self, keys: &[Key]) -> Result<Vec<Option<u64>>, String> {
        let (mut line, mut versions) = (self.line()?, Vec::new());
        for &key in keys {
            let start = format!("VALUE {} 0 ", key.name());
            let version = line
                .starts_with(&start)
                .then(|| self.data(key, &line, &start));
            if version.is_some() {
                line = self.line()?;
            }
            versions.push(version);
        }
        assert_eq!(line, "END", "{:?}", self.request);
        Ok(versions)
    }
}
