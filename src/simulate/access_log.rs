//! A trace from the proxy's access log.

use std::collections::BTreeSet;
use std::io::{self, BufRead, Read};

use ahash::AHashMap;
use serde::Deserialize;

use super::trace::Span;
use super::{MAX_CONNECTIONS, Trace};
use crate::placement::KeyHash;

/// Well above the longest line that the proxy writes: a 64 KiB key with every byte escaped.
const MAX_LINE_BYTES: u64 = 1 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Why a log does not give a trace.
#[derive(Debug, thiserror::Error)]
pub enum AccessLogError {
    /// Reading failed.
    #[error(transparent)]
    Read(#[from] io::Error),
    /// A line is not an access log record.
    #[error(
        "line {line} is not an access log record ({reason}): give the UTF-8, uncompressed file that `log.access` names"
    )]
    Malformed {
        /// Counted from 1.
        line: usize,
        /// What the parser found.
        reason: String,
    },
    /// The log is too long to hold.
    #[error(
        "more than {MAX_CONNECTIONS} connections: give a part of the log, with `head` or `tail`"
    )]
    TooLong,
    /// The log has no connection with a key for that pool.
    #[error("no connection with a key to pool {pool:?}; the pools in the log are {seen:?}")]
    Empty {
        /// The pool that was asked for.
        pool: String,
        /// Some of the pools that the log has.
        seen: BTreeSet<String>,
    },
    /// No pool was asked for, and nothing has a key.
    #[error("no connection with a key: set `log.access` and let the proxy serve some clients")]
    NoKeys,
    /// No pool was asked for, and the log has several.
    #[error("the log has more than one pool ({0:?} and {1:?}): choose one with --pool")]
    SeveralPools(String, String),
}

#[derive(Deserialize)]
struct Record {
    start_us: u64,
    duration_us: u64,
    pool: String,
    key: Option<String>,
}

/// The connections that a log records for one pool.
#[derive(Debug)]
pub struct AccessLog {
    /// Those with a key. The log has a key's fingerprint, which stands in for the key.
    pub trace: Trace,
    /// Whether the last line was cut short and left out, as happens while the proxy is writing.
    pub truncated: bool,
}

impl AccessLog {
    /// Reads the connections to `pool`, which may be left out if the log has only one.
    pub fn read(mut input: impl BufRead, pool: Option<&str>) -> Result<Self, AccessLogError> {
        let mut chosen = pool.map(str::to_owned);
        let (mut keys, mut indexes, mut spans) = (Vec::new(), AHashMap::new(), Vec::new());
        let (mut seen, mut truncated, mut bytes) = (BTreeSet::new(), false, Vec::new());
        for line in 1.. {
            bytes.clear();
            let length = input
                .by_ref()
                .take(MAX_LINE_BYTES)
                .read_until(b'\n', &mut bytes)? as u64;
            if length == 0 {
                break;
            }
            let malformed = |reason: String| AccessLogError::Malformed { line, reason };
            if length == MAX_LINE_BYTES {
                return Err(malformed("it is over 1 MiB".into()));
            }
            let text = bytes
                .strip_prefix(BYTE_ORDER_MARK)
                .unwrap_or(&bytes)
                .trim_ascii();
            let record: Record = match serde_json::from_slice(text) {
                Ok(record) => record,
                Err(_) if text.is_empty() => continue,
                Err(error) if error.is_eof() && !bytes.ends_with(b"\n") => {
                    truncated = true;
                    break;
                }
                Err(error) => {
                    return Err(malformed(
                        error.to_string().replace("at line 1 column", "at column"),
                    ));
                }
            };
            let Some(key) = record.key else { continue };
            let wanted = chosen.get_or_insert_with(|| record.pool.clone());
            if *wanted != record.pool {
                if pool.is_none() {
                    return Err(AccessLogError::SeveralPools(wanted.clone(), record.pool));
                }
                seen.extend((seen.len() < 10).then_some(record.pool));
                continue;
            }
            if spans.len() == MAX_CONNECTIONS {
                return Err(AccessLogError::TooLong);
            }
            let hash = KeyHash::of(key.as_bytes());
            let key = *indexes.entry(hash).or_insert_with(|| {
                keys.push(hash);
                keys.len() - 1
            });
            let end = record.start_us.saturating_add(record.duration_us);
            spans.push(Span {
                start: record.start_us,
                end,
                key,
            });
        }
        match chosen {
            _ if !spans.is_empty() => Ok(Self {
                trace: Trace::new(keys, spans),
                truncated,
            }),
            Some(pool) if !seen.is_empty() => Err(AccessLogError::Empty { pool, seen }),
            _ => Err(AccessLogError::NoKeys),
        }
    }
}
