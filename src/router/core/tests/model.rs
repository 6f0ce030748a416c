//! Requests whose replies say which request they answer, and one server that stands behind every link.

use std::collections::{HashMap, HashSet};

use crate::protocol::Protocol;

#[derive(Debug)]
pub enum Asked {
    /// A write with a number that no other request has.
    Write {
        key: String,
        number: u32,
    },
    Read {
        keys: Vec<String>,
    },
    /// Answered by the proxy.
    Local,
}

/// Keys whose last digit is odd are absent.
fn is_present(key: &str) -> bool {
    key.ends_with(['0', '2', '4', '6', '8'])
}

fn bulk(text: &str) -> String {
    format!("${}\r\n{text}\r\n", text.len())
}

/// A key's version is how many writes it has had.
fn value(protocol: Protocol, key: &str, version: usize) -> String {
    // The data looks like the end of a reply.
    let data = format!("{key}={version:04}\r\nEND\r\n");
    match (protocol, is_present(key)) {
        (Protocol::Redis, true) => bulk(&data),
        (Protocol::Redis, false) => "$-1\r\n".into(),
        (Protocol::Memcached, true) => format!("VALUE {key} 0 {}\r\n{data}\r\n", data.len()),
        (Protocol::Memcached, false) => String::new(),
    }
}

fn number_reply(protocol: Protocol, number: u32) -> String {
    match protocol {
        Protocol::Redis => format!(":{number}\r\n"),
        Protocol::Memcached => format!("{number}\r\n"),
    }
}

/// What a client has received, and has yet to check.
pub struct Received<'a>(pub &'a str);

impl Received<'_> {
    fn take(&mut self, start: &str) -> bool {
        let rest = self.0.strip_prefix(start);
        rest.map(|rest| self.0 = rest).is_some()
    }

    /// The version, if the key's value comes next.
    fn take_value(&mut self, protocol: Protocol, key: &str) -> Option<usize> {
        let digits = self.0.split_once('=').and_then(|(_, rest)| rest.get(..4));
        let version = digits.and_then(|digits| digits.parse().ok()).unwrap_or(0);
        self.take(&value(protocol, key, version)).then_some(version)
    }
}

/// What a client learns from a reply.
#[derive(Default)]
pub struct Answered<'a> {
    /// Whether it was served in full.
    pub is_whole: bool,
    /// The keys that a read found, with their versions.
    pub found: Vec<(&'a str, usize)>,
}

impl Asked {
    pub fn request(&self, protocol: Protocol) -> String {
        let line = match (self, protocol) {
            (Self::Write { key, number }, Protocol::Redis) => format!("INCRBY {key} {number}"),
            (Self::Write { key, number }, Protocol::Memcached) => format!("incr {key} {number}"),
            (Self::Read { keys }, Protocol::Redis) => format!("MGET {}", keys.join(" ")),
            (Self::Read { keys }, Protocol::Memcached) => format!("get {}", keys.join(" ")),
            (Self::Local, Protocol::Redis) => "NOSUCHCOMMAND".into(),
            (Self::Local, Protocol::Memcached) => "mn".into(),
        };
        match protocol {
            Protocol::Redis => {
                format!("*{}\r\n", line.split(' ').count())
                    + &line.split(' ').map(bulk).collect::<String>()
            }
            Protocol::Memcached => line + "\r\n",
        }
    }

    /// Takes this request's reply off `received`. It panics if that is neither the right reply nor the
    /// proxy's own kind of failure.
    pub fn take_reply(&self, protocol: Protocol, received: &mut Received<'_>) -> Answered<'_> {
        let mut answered = Answered::default();
        let is_redis = protocol == Protocol::Redis;
        match self {
            Self::Read { keys } if !is_redis || received.take(&format!("*{}\r\n", keys.len())) => {
                answered.is_whole = true;
                for key in keys {
                    let version = received.take_value(protocol, key);
                    answered.is_whole &= version.is_some();
                    let version = version.filter(|_| is_present(key));
                    answered.found.extend(version.map(|it| (&**key, it)));
                }
                // memcached gives a miss for each key that failed.
                let has_ended = if is_redis {
                    answered.is_whole
                } else {
                    received.take("END\r\n")
                };
                assert!(has_ended, "{self:?} got {:.200?}", received.0);
            }
            Self::Write { number, .. } if received.take(&number_reply(protocol, *number)) => {
                answered.is_whole = true;
            }
            _ => {
                answered.is_whole = matches!(self, Self::Local);
                let starts = match answered.is_whole {
                    true => ["-ERR unknown command 'NOSUCHCOMMAND'", "MN"],
                    false => ["-ERR hrw-proxy: ", "SERVER_ERROR hrw-proxy: "],
                };
                let is_expected = starts.iter().any(|start| received.take(start));
                assert!(is_expected, "{self:?} got {:.200?}", received.0);
                received.0 = received.0.split_once("\r\n").unwrap().1;
            }
        }
        answered
    }
}

#[derive(Default)]
pub struct Server {
    /// The numbers of each key's writes, in the order in which they were carried out.
    writes: HashMap<String, Vec<u32>>,
    numbers: HashSet<u32>,
}

impl Server {
    pub fn version(&self, key: &str) -> usize {
        self.writes.get(key).map_or(0, Vec::len)
    }

    /// The version that a write made.
    pub fn version_after(&self, key: &str, number: u32) -> usize {
        1 + self.writes[key]
            .iter()
            .position(|&it| it == number)
            .unwrap()
    }

    /// Takes one whole request off a link's `input`, and returns its reply.
    pub fn serve(&mut self, protocol: Protocol, input: &mut Vec<u8>) -> Option<String> {
        let words = take_request(protocol, input)?;
        let words: Vec<_> = words.iter().map(|it| str::from_utf8(it).unwrap()).collect();
        let values = || (words[1..].iter()).map(|key| value(protocol, key, self.version(key)));
        Some(match words[..] {
            ["INCRBY" | "incr", key, number] => {
                let number = number.parse().unwrap();
                assert!(self.numbers.insert(number), "a write was carried out twice");
                self.writes.entry(key.into()).or_default().push(number);
                number_reply(protocol, number)
            }
            ["MGET", ..] => format!("*{}\r\n", words.len() - 1) + &values().collect::<String>(),
            ["get", ..] => values().collect::<String>() + "END\r\n",
            ["AUTH", ..] => "+OK\r\n".into(),
            ["PING"] => "+PONG\r\n".into(),
            ["version"] => "VERSION 1.6\r\n".into(),
            _ => panic!("a link carried {words:?}"),
        })
    }
}

/// The words of a whole Redis array or memcached line. It shares no code with the proxy's own framing,
/// and panics on any other form.
pub fn take_request(protocol: Protocol, input: &mut Vec<u8>) -> Option<Vec<Vec<u8>>> {
    fn line<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
        let line = rest.split_off(..rest.iter().position(|&byte| byte == b'\n')? + 1)?;
        Some(line.strip_suffix(b"\r\n").expect("CRLF"))
    }
    fn count(rest: &mut &[u8], mark: char) -> Option<usize> {
        let digits = str::from_utf8(line(rest)?).unwrap().strip_prefix(mark);
        Some(digits.expect("an array of strings").parse().unwrap())
    }
    let mut rest = &input[..];
    let words = match protocol {
        Protocol::Memcached => (line(&mut rest)?.split(|&it| it == b' ').map(Vec::from)).collect(),
        Protocol::Redis => {
            let words = (0..count(&mut rest, '*')?).map(|_| {
                let length = count(&mut rest, '$')?;
                let word = rest.split_off(..length + 2)?;
                Some(word.strip_suffix(b"\r\n").expect("CRLF").to_vec())
            });
            words.collect::<Option<_>>()?
        }
    };
    input.drain(..input.len() - rest.len());
    Some(words)
}
