//! Requests to Redis and memcached, each with the exact reply that it must get.
//!
//! A key's value depends only on its name, and a write stores that same value again.

use super::bytes::{Queue, value};
use crate::stream::{Command, Protocol, Stream};

pub const KEY_PREFIX: &str = "key:";
/// What a greeting has echoed after `HELLO`, whose reply has no such byte.
pub const GREETING_MARK: u8 = b'!';
const SCRIPT: &[u8] = b"return redis.call('GET', KEYS[1])";
const SCRIPT_SHA1: &[u8] = b"d3c21d0c2b9ca22f82737626a27bcaf5d288f99f";
/// Few and small enough for Redis to keep them in the order in which they were set.
const FIELDS: [&[u8]; 8] = [
    b"id", b"name", b"mail", b"city", b"plan", b"token", b"seen", b"theme",
];

struct Item {
    key: [u8; 20],
    value: &'static [u8],
}

impl Item {
    /// The name includes the value's length, so that two streams can share a cache.
    fn new(stream: &Stream, index: usize) -> Self {
        let mut key = *b"key:0000000000000000";
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(stream.value_bytes * 10_000_000 + index);
        let start = key.len() - digits.len();
        key[start..].copy_from_slice(digits.as_bytes());
        let value = value(index, stream.value_bytes);
        Self { key, value }
    }

    fn fields(&self, queue: &mut Queue) {
        let parts = self.value.chunks(self.value.len() / FIELDS.len());
        for (name, part) in FIELDS.iter().zip(parts) {
            queue.word(name).word(part);
        }
    }

    fn redis_set(&self, request: &mut Queue) {
        request
            .array(3)
            .word(b"SET")
            .word(&self.key)
            .bulk(self.value);
    }

    /// A line of memcached's with the key and the value's length, and then the value.
    fn block(&self, queue: &mut Queue, [first, middle, last]: [&[u8]; 3]) {
        queue.copy(first).copy(&self.key).copy(middle);
        queue.number(self.value.len()).copy(last).copy(b"\r\n");
        queue.push(self.value).copy(b"\r\n");
    }
}

impl Queue {
    fn header(&mut self, kind: u8, length: usize) -> &mut Self {
        self.copy(&[kind]).number(length).copy(b"\r\n")
    }

    fn array(&mut self, length: usize) -> &mut Self {
        self.header(b'*', length)
    }

    fn word(&mut self, word: &[u8]) -> &mut Self {
        self.header(b'$', word.len()).copy(word).copy(b"\r\n")
    }

    fn bulk(&mut self, value: &'static [u8]) -> &mut Self {
        self.header(b'$', value.len()).push(value).copy(b"\r\n")
    }
}

/// What a connection says before its first request. The reply's last line is `GREETING_MARK`.
pub fn greeting(stream: &Stream) -> &'static [u8] {
    match stream.command {
        Command::Hash { resp: 3 } => b"HELLO 3\r\nECHO !\r\n",
        _ => b"",
    }
}

fn command(stream: &Stream, number: usize) -> Command {
    match stream.command {
        Command::SetAndGet if number.is_multiple_of(2) => Command::Set,
        Command::SetAndGet => Command::Get,
        command => command,
    }
}

/// The hits that the caches must count for a request.
pub fn hits(stream: &Stream, number: usize) -> usize {
    match command(stream, number) {
        Command::Set | Command::MetaSet => 0,
        _ => stream.keys_per_request(),
    }
}

/// Queues a stream's request of this number, and the reply that it must get.
pub fn exchange(stream: &Stream, number: usize, request: &mut Queue, reply: &mut Queue) {
    let (count, keys) = (stream.keys_per_request(), stream.keys());
    let item = |offset| Item::new(stream, (number * count + offset) % keys);
    let first = item(0);
    match (stream.protocol, command(stream, number)) {
        (Protocol::Redis, Command::Set) => {
            first.redis_set(request);
            reply.copy(b"+OK\r\n");
        }
        (Protocol::Redis, Command::GetMany(_)) => {
            request.array(count + 1).word(b"MGET");
            reply.array(count);
            for item in (0..count).map(item) {
                request.word(&item.key);
                reply.bulk(item.value);
            }
        }
        (_, Command::Hash { resp }) => {
            request.array(2).word(b"HGETALL").word(&first.key);
            first.fields(match resp {
                3 => reply.header(b'%', FIELDS.len()),
                _ => reply.array(2 * FIELDS.len()),
            });
        }
        (_, Command::Transaction) => {
            first.redis_set(request.array(1).word(b"MULTI"));
            request.array(2).word(b"GET").word(&first.key);
            request.array(1).word(b"EXEC");
            reply.copy(b"+OK\r\n+QUEUED\r\n+QUEUED\r\n*2\r\n+OK\r\n");
            reply.bulk(first.value);
        }
        (_, Command::Script) => {
            request.array(4).word(b"EVALSHA").word(SCRIPT_SHA1);
            request.word(b"1").word(&first.key);
            reply.bulk(first.value);
        }
        (Protocol::Redis, _) => {
            request.copy(b"*2\r\n$3\r\nGET\r\n").word(&first.key);
            reply.bulk(first.value);
        }
        (_, Command::Set) => {
            first.block(request, [b"set ", b" 0 0 ", b""]);
            reply.copy(b"STORED\r\n");
        }
        (_, Command::MetaSet) => {
            first.block(request, [b"ms ", b" ", b" T0 F0"]);
            reply.copy(b"HD\r\n");
        }
        (_, Command::MetaGet) => {
            request.copy(b"mg ").copy(&first.key).copy(b" v f\r\n");
            reply
                .copy(b"VA ")
                .number(first.value.len())
                .copy(b" f0\r\n");
            reply.push(first.value).copy(b"\r\n");
        }
        _ => {
            request.copy(b"get");
            for item in (0..count).map(item) {
                request.copy(b" ").copy(&item.key);
                item.block(reply, [b"VALUE ", b" 0 ", b""]);
            }
            request.copy(b"\r\n");
            reply.copy(b"END\r\n");
        }
    }
}

/// The requests that give a cache a stream's first `keys` keys. Only the last may get a reply.
pub fn contents(stream: &Stream, keys: usize) -> Queue {
    let mut requests = Queue::default();
    let items = (0..keys).map(|index| Item::new(stream, index));
    if stream.protocol == Protocol::Memcached {
        items.for_each(|item| item.block(&mut requests, [b"set ", b" 0 0 ", b" noreply"]));
        return requests;
    }
    requests.copy(b"CLIENT REPLY OFF\r\n");
    requests.array(3).word(b"SCRIPT").word(b"LOAD").word(SCRIPT);
    for item in items {
        match stream.command {
            Command::Hash { .. } => {
                requests.array(2 + 2 * FIELDS.len()).word(b"HSET");
                item.fields(requests.word(&item.key));
            }
            _ => item.redis_set(&mut requests),
        }
    }
    requests.copy(b"CLIENT REPLY ON\r\n");
    requests
}
