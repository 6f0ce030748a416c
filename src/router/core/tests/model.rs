//! Requests whose replies say which request they answer, and a backend that serves them.

use crate::protocol::Protocol;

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

fn value(protocol: Protocol, key: &str) -> String {
    // The data looks like the end of a reply.
    let data = format!("{key}\r\nEND\r\n");
    match (protocol, is_present(key)) {
        (Protocol::Redis, true) => bulk(&data),
        (Protocol::Redis, false) => "$-1\r\n".into(),
        (Protocol::Memcached, true) => format!("VALUE {key} 0 {}\r\n{data}\r\n", data.len()),
        (Protocol::Memcached, false) => String::new(),
    }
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

    fn reply(&self, protocol: Protocol) -> String {
        let values = |keys: &[String]| {
            keys.iter()
                .map(|key| value(protocol, key))
                .collect::<String>()
        };
        match (self, protocol) {
            (Self::Write { number, .. }, Protocol::Redis) => format!(":{number}\r\n"),
            (Self::Write { number, .. }, Protocol::Memcached) => format!("{number}\r\n"),
            (Self::Read { keys }, Protocol::Redis) => {
                format!("*{}\r\n{}", keys.len(), values(keys))
            }
            (Self::Read { keys }, Protocol::Memcached) => values(keys) + "END\r\n",
            (Self::Local, Protocol::Redis) => "+PONG\r\n".into(),
            (Self::Local, Protocol::Memcached) => "VERSION 1.6\r\n".into(),
        }
    }

    /// Takes this request's reply off `received`, and returns whether it was served in full. It panics if
    /// that is neither the right reply nor the proxy's own kind of failure.
    pub fn take_reply(&self, protocol: Protocol, received: &mut &str) -> bool {
        let mut take = |start: &str| {
            received
                .strip_prefix(start)
                .map(|rest| *received = rest)
                .is_some()
        };
        if let (Self::Read { keys }, Protocol::Memcached) = (self, protocol) {
            let misses = keys
                .iter()
                .filter(|key| !take(&value(protocol, key)))
                .count();
            assert!(take("END\r\n"), "{keys:?} got {received:?}");
            return misses == 0;
        }
        let is_local = matches!(self, Self::Local);
        if !is_local && take(&self.reply(protocol)) {
            return true;
        }
        let starts: &[_] = match is_local {
            true => &["-ERR unknown command 'NOSUCHCOMMAND'", "MN"],
            false => &["-ERR hrw-proxy: ", "SERVER_ERROR hrw-proxy: "],
        };
        assert!(
            starts.iter().any(|start| take(start)),
            "{:?} got {received:?}",
            self.request(protocol)
        );
        *received = received.split_once("\r\n").unwrap().1;
        is_local
    }
}

/// Takes one whole request off a link's `input`, and returns it with its reply.
pub fn serve(protocol: Protocol, input: &mut String) -> Option<(Asked, String)> {
    let mut lines = input
        .split_inclusive("\r\n")
        .take_while(|line| line.ends_with("\r\n"));
    let first = lines.next()?;
    let count = first
        .strip_prefix('*')
        .map_or(0, |count| 2 * count.trim().parse::<usize>().unwrap());
    let rest: Vec<_> = lines.take(count).collect();
    if rest.len() < count {
        return None;
    }
    let words: Vec<_> = match protocol {
        Protocol::Redis => rest
            .iter()
            .skip(1)
            .step_by(2)
            .map(|word| word.trim().to_owned())
            .collect(),
        Protocol::Memcached => first.split_whitespace().map(str::to_owned).collect(),
    };
    input.drain(..first.len() + rest.concat().len());
    let asked = match &*words[0] {
        "INCRBY" | "incr" => Asked::Write {
            key: words[1].clone(),
            number: words[2].parse().unwrap(),
        },
        "MGET" | "get" => Asked::Read {
            keys: words[1..].to_vec(),
        },
        "AUTH" => return Some((Asked::Local, "+OK\r\n".into())),
        "PING" | "version" => Asked::Local,
        other => panic!("a link carried {other:?}"),
    };
    let reply = asked.reply(protocol);
    Some((asked, reply))
}
