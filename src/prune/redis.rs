//! Pruning a Redis.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::time::Instant;

use socket2::Socket;

use super::error::quote;
use super::survey::Identity;
use super::{CacheError, Sweep, socket};
use crate::config::{Address, Login};
use crate::protocol::Piece;
use crate::protocol::redis::{Elements, Replies, command, integer, string};

/// Room for the longest key that Redis takes.
const MAX_REPLY_BYTES: usize = 1 << 30;

pub struct Redis(BufReader<Socket>);

impl Redis {
    pub fn connect(address: &Address, login: Option<&Login>) -> Result<Self, CacheError> {
        let socket = socket::connect(address)
            .map_err(|error| CacheError::Unreachable(address.clone(), error))?;
        let mut redis = Self(BufReader::new(socket));
        if let Some(Login { username, password }) = login {
            let words = [Some("AUTH"), username.as_deref(), Some(password.expose())];
            let words: Vec<_> = words.into_iter().flatten().map(str::as_bytes).collect();
            redis.call(&words).map_err(|error| match error {
                CacheError::Answered(_) | CacheError::Denied(_) => CacheError::LoginRefused,
                other => other,
            })?;
        }
        Ok(redis)
    }

    /// A replica has its primary's `master_replid`, and loses whatever is deleted there.
    pub fn identify(&mut self) -> Result<Identity, CacheError> {
        let info = self.info()?;
        let is_mark =
            |line: &&str| line.starts_with("run_id:") || line.starts_with("master_replid:");
        let marks: Vec<_> = info.lines().filter(is_mark).map(str::to_owned).collect();
        if marks.is_empty() {
            return Err(CacheError::NoId);
        }
        let keys = databases(&info).fold(0, |sum, (_, keys)| keys.saturating_add(sum));
        Ok(Identity { marks, keys })
    }

    pub fn sweep(&mut self, sweep: &mut Sweep) -> Result<(), CacheError> {
        for (database, _) in databases(&self.info()?) {
            // Some servers have no SELECT, and so only the database that a connection starts in.
            if database != "0" {
                self.call(&[b"SELECT", database.as_bytes()])?;
            }
            self.sweep_database(sweep)?;
        }
        Ok(())
    }

    fn sweep_database(&mut self, sweep: &mut Sweep) -> Result<(), CacheError> {
        let (mut cursor, count) = (b"0".to_vec(), sweep.batch_keys().to_string());
        loop {
            let began = Instant::now();
            let reply = self.call(&[b"SCAN", &cursor, b"COUNT", count.as_bytes()])?;
            let (next, mut keys) = scanned(&reply).ok_or(CacheError::Malformed)?;
            keys.retain(|key| sweep.judge(key));
            if !keys.is_empty() {
                let deleted = self.delete(&keys, sweep)?;
                sweep.count_deleted(keys.len(), deleted);
            }
            if next == b"0" {
                return Ok(());
            }
            cursor = next.to_vec();
            sweep.pace(began, sweep.batch_keys());
        }
    }

    /// The proxies are asked after the `WATCH`. So if a reload brings a key home just after they have
    /// answered, and a client writes it, the delete does not run.
    fn delete(&mut self, keys: &[&[u8]], sweep: &Sweep) -> Result<u64, CacheError> {
        let mut deleted = 0;
        let mut batches = vec![keys];
        while let Some(keys) = batches.pop() {
            match (self.try_delete(keys, sweep)?, keys) {
                (Some(count), _) => deleted += count,
                // A key that expires also spoils a `WATCH`, but it does so only once.
                (None, [_]) => deleted += self.try_delete(keys, sweep)?.ok_or(CacheError::InUse)?,
                (None, _) => batches.extend(keys.chunks(keys.len().div_ceil(2))),
            }
        }
        Ok(deleted)
    }

    /// `None` if one of the keys changed.
    fn try_delete(&mut self, keys: &[&[u8]], sweep: &Sweep) -> Result<Option<u64>, CacheError> {
        self.call(&[&[&b"WATCH"[..]], keys].concat())?;
        sweep.guard.check()?;
        self.call(&[b"MULTI"])?;
        self.call(&[&[&b"UNLINK"[..]], keys].concat())?;
        let reply = self.call(&[b"EXEC"])?;
        let Some(mut results) = Elements::of(&reply) else {
            return Ok(None);
        };
        let result = results.next().ok_or(CacheError::Malformed)?;
        let count = integer(result).and_then(|count| count.try_into().ok());
        count
            .map(Some)
            .ok_or_else(|| CacheError::Answered(quote(result)))
    }

    fn info(&mut self) -> Result<String, CacheError> {
        let reply = self.call(&[b"INFO"])?;
        Ok(String::from_utf8_lossy(string(&reply).ok_or(CacheError::Malformed)?).into_owned())
    }

    /// Returns the whole reply, unless that is an error.
    fn call(&mut self, words: &[&[u8]]) -> Result<Vec<u8>, CacheError> {
        self.0.get_mut().write_all(&command(words))?;
        let (mut replies, mut reply, mut framed) = (Replies::default(), Vec::new(), 0);
        replies.expect(1);
        while reply.len() <= MAX_REPLY_BYTES {
            match replies.read(&reply[framed..]) {
                Ok(Piece::Incomplete) => {}
                Ok(Piece::Part(length)) => framed += length,
                Ok(Piece::Last(_)) => {
                    return match reply.strip_prefix(b"-") {
                        None => Ok(reply),
                        Some(error)
                            if error.starts_with(b"NOAUTH") || error.starts_with(b"NOPERM") =>
                        {
                            Err(CacheError::Denied(quote(error)))
                        }
                        Some(error) => Err(CacheError::Answered(quote(error))),
                    };
                }
                Ok(Piece::Skip(_)) | Err(_) => break,
            }
            let more = self.0.fill_buf()?;
            if more.is_empty() {
                return Err(io::Error::from(ErrorKind::UnexpectedEof).into());
            }
            reply.extend_from_slice(more);
            self.0.consume(self.0.buffer().len());
        }
        Err(CacheError::Malformed)
    }
}

/// The number of each database that has keys, from the lowest up, and how many it has.
fn databases(info: &str) -> impl Iterator<Item = (&str, u64)> {
    info.lines().filter_map(|line| {
        let (number, rest) = line.strip_prefix("db")?.split_once(":keys=")?;
        Some((number, rest.split(',').next()?.parse().ok()?))
    })
}

/// The cursor and the keys in a reply to `SCAN`.
fn scanned(reply: &[u8]) -> Option<(&[u8], Vec<&[u8]>)> {
    let mut parts = Elements::of(reply)?;
    let cursor = string(parts.next()?)?;
    let keys = Elements::of(parts.next()?)?.map(string);
    Some((cursor, keys.collect::<Option<_>>()?))
}
