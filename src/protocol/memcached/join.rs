//! Making a client's reply from the backends', or from the lack of one.

use ahash::AHashMap;

use super::line::Line;
use crate::protocol::bytes::parse_number;
use crate::protocol::{self, Failure, Outcome};

/// The figures of `stats` that describe a server and do not add up.
const NOT_SUMMED: [&[u8]; 9] = [
    b"pid",
    b"uptime",
    b"time",
    b"version",
    b"libevent",
    b"pointer_size",
    b"accepting_conns",
    b"hash_power_level",
    b"hash_is_expanding",
];

pub enum Join {
    /// One key of a retrieval. A backend that fails gives a miss.
    Value,
    /// The end of a retrieval. It has no part.
    End,
    /// `mg`, with what a miss would be.
    MetaGet(Box<[u8]>),
    /// `noreply`: whatever the server sends all the same, and nothing for a failure, which the client
    /// would take for its next command's reply.
    NoReply,
    /// Nothing, whatever happens.
    Silent,
    /// Every backend's: the first error, or else the first reply.
    First,
    Stats,
}

impl From<Join> for protocol::Join {
    fn from(join: Join) -> Self {
        Self::Memcached(join)
    }
}

pub fn write_failure(failure: &Failure, out: &mut Vec<u8>) {
    out.extend_from_slice(format!("SERVER_ERROR {failure}\r\n").as_bytes());
}

fn is_error(reply: &[u8]) -> bool {
    [&b"ERROR"[..], b"CLIENT_ERROR", b"SERVER_ERROR"]
        .iter()
        .any(|word| reply.starts_with(word))
}

impl Join {
    /// `failed` is why the retrieval under way cannot be answered, if it cannot.
    pub(super) fn write(
        &self,
        parts: &[Outcome<'_>],
        failed: &mut Option<Box<Failure>>,
        out: &mut Vec<u8>,
    ) {
        let failure = parts.iter().find_map(|part| part.err());
        let replies = || parts.iter().flatten().copied();
        let first = || replies().find(|reply| is_error(reply)).or(replies().next());
        match (self, failure) {
            (Self::Value, Some(failure)) if !failure.is_outage() => {
                failed.get_or_insert_with(|| Box::new(failure.clone()));
            }
            (Self::Value, _) if failed.is_some() => {}
            (Self::End, _) => match failed.take() {
                Some(failure) => write_failure(&failure, out),
                None => out.extend_from_slice(b"END\r\n"),
            },
            (Self::Value | Self::NoReply, Some(_)) | (Self::Silent, _) => {}
            (Self::MetaGet(miss), Some(failure)) if failure.is_outage() => {
                out.extend_from_slice(miss);
            }
            (_, Some(failure)) => write_failure(failure, out),
            (Self::Stats, None) if !replies().any(is_error) => write_stats(replies(), out),
            (_, None) => out.extend_from_slice(first().unwrap_or_default()),
        }
    }
}

/// What `mg` gives for a key that is not there. The flags that name the request come back.
pub fn meta_miss(line: Line<'_>) -> Box<[u8]> {
    if line.has_flag(b'q') {
        return Box::default();
    }
    let mut miss = b"EN".to_vec();
    for flag in line.flags() {
        match flag[0] {
            b'O' => miss.extend([b" ", flag].concat()),
            b'k' if line.has_flag(b'b') => miss.extend([b" k", line.word(1), b" b"].concat()),
            b'k' => miss.extend([b" k", line.word(1)].concat()),
            _ => {}
        }
    }
    miss.extend_from_slice(b"\r\n");
    miss.into()
}

/// The first backend's lines, with the others' figures added to them.
fn write_stats<'a>(replies: impl Iterator<Item = &'a [u8]>, out: &mut Vec<u8>) {
    let (mut names, mut values) = (Vec::new(), AHashMap::<&[u8], Vec<&[u8]>>::new());
    for line in replies.flat_map(|reply| reply.split(|&byte| byte == b'\n')) {
        if let Some(stat) = Line::new(line).0.strip_prefix(b"STAT ")
            && let Some((name, value)) = Line(stat).split_word()
        {
            let all = values.entry(name).or_default();
            names.extend(all.is_empty().then_some(name));
            all.push(value.0.trim_ascii_start());
        }
    }
    for name in names {
        let all = &values[name];
        let whole = || {
            all.iter()
                .map(|value| parse_number::<u64>(value).map(u128::from))
                .sum()
        };
        let real = || all.iter().map(|value| parse_number::<f64>(value)).sum();
        let sum = Option::map(whole(), |sum: u128| sum.to_string())
            .or_else(|| Option::map(real(), |sum: f64| format!("{sum:.6}")))
            .filter(|_| !NOT_SUMMED.contains(&name));
        let value = sum.as_ref().map_or(all[0], String::as_bytes);
        out.extend([b"STAT ", name, b" ", value, b"\r\n"].concat());
    }
    out.extend_from_slice(b"END\r\n");
}

/// Where the flag `W` is in a meta reply, if it has one.
pub fn win_flag_at(reply: &[u8]) -> Option<usize> {
    let line = &reply[..=memchr::memchr(b'\r', reply)?];
    Some(
        1 + line
            .windows(3)
            .position(|bytes| matches!(bytes, b" W " | b" W\r"))?,
    )
}
