//! Making one reply out of several backends'.

use std::rc::Rc;

use super::commands::Merge;
use super::reply::{self, Elements};
use super::resp;
use crate::protocol::{self, Layout, Outcome, hash_of};

const UNEXPECTED: &str = "ERR hrw-proxy: a backend's reply has an unexpected form; check that the \
                          backends are Redis or Valkey";

pub enum Join {
    Merge(Merging),
    /// Each backend's list of keys, by the membership that it was asked under.
    Keys(Rc<Layout>),
    /// Each backend's `EXEC`. For each command, its merging and the parts that ran some of it.
    Transaction(Vec<(Merging, Vec<usize>)>),
}

pub struct Merging {
    pub merge: Merge,
    /// For [`Merge::Gather`], the part that has each key.
    pub order: Vec<u32>,
}

impl From<Merge> for Merging {
    fn from(merge: Merge) -> Self {
        Self {
            merge,
            order: Vec::new(),
        }
    }
}

impl From<Join> for protocol::Join {
    fn from(join: Join) -> Self {
        Self::Redis(Box::new(join))
    }
}

impl Join {
    pub fn write(&self, parts: &[Outcome<'_>], out: &mut Vec<u8>) {
        let replies = match parts.iter().copied().collect::<Result<Vec<_>, _>>() {
            Ok(replies) => replies,
            Err(failure) if matches!(self, Self::Transaction(_)) => {
                return write_partial_failure(&resp::failure(failure), out);
            }
            Err(failure) => return out.extend(resp::failure(failure)),
        };
        let start = out.len();
        let written = match self {
            Self::Merge(merging) => merging.write(&replies, out),
            Self::Keys(layout) => write_keys(layout, &replies, out),
            Self::Transaction(commands) => write_transaction(commands, &replies, out),
        };
        if written.is_none() {
            out.truncate(start);
            out.extend(resp::text_error(UNEXPECTED));
        }
    }
}

fn first_error<'a>(replies: &[&'a [u8]]) -> Option<&'a [u8]> {
    replies.iter().copied().find(|reply| resp::is_error(reply))
}

fn elements<'a>(replies: &[&'a [u8]]) -> Option<Vec<Elements<'a>>> {
    replies.iter().map(|reply| Elements::of(reply)).collect()
}

impl Merging {
    fn write(&self, replies: &[&[u8]], out: &mut Vec<u8>) -> Option<()> {
        match (self.merge, first_error(replies)) {
            (Merge::Any, error) => {
                let success = replies.iter().copied().find(|reply| !resp::is_error(reply));
                // An idle backend's NOTBUSY says less than a busy one's refusal.
                let is_busy = |reply: &&[u8]| !reply.starts_with(b"-NOTBUSY");
                let refusal = replies.iter().copied().find(is_busy);
                out.extend_from_slice(success.or(refusal).or(error)?);
            }
            (_, Some(error)) => out.extend_from_slice(error),
            (Merge::First, None) => out.extend_from_slice(replies.first()?),
            (Merge::Sum, None) => {
                let add = |sum: i64, reply: &&[u8]| sum.checked_add(reply::integer(reply)?);
                resp::put_header(out, b':', replies.iter().try_fold(0, add)?);
            }
            (Merge::Gather, None) => {
                let mut parts = elements(replies)?;
                resp::put_header(out, b'*', self.order.len());
                for &part in &self.order {
                    out.extend_from_slice(parts.get_mut(part as usize)?.next()?);
                }
            }
            (Merge::All, None) => {
                let mut parts = elements(replies)?;
                let count = Elements::of(replies.first()?)?.count();
                resp::put_header(out, b'*', count);
                for _ in 0..count {
                    let flags = parts.iter_mut().map(|part| reply::integer(part.next()?));
                    resp::put_header(out, b':', flags.min()??);
                }
            }
        }
        Some(())
    }
}

/// The elements of a backend's list of keys that it is the home of. It may still hold others, which
/// no client can reach.
pub fn keys_at_home<'a>(
    layout: &Layout,
    backend: usize,
    keys: Elements<'a>,
) -> impl Iterator<Item = &'a [u8]> {
    keys.filter(move |key| {
        reply::string(key).is_some_and(|key| layout.home(hash_of(key)) == backend)
    })
}

fn write_keys(layout: &Layout, replies: &[&[u8]], out: &mut Vec<u8>) -> Option<()> {
    if let Some(error) = first_error(replies) {
        out.extend_from_slice(error);
        return Some(());
    }
    let lists = elements(replies)?.into_iter().enumerate();
    let keys: Vec<_> = lists
        .flat_map(|(backend, keys)| keys_at_home(layout, backend, keys))
        .collect();
    resp::put_header(out, b'*', keys.len());
    keys.iter().for_each(|key| out.extend_from_slice(key));
    Some(())
}

fn write_transaction(
    commands: &[(Merging, Vec<usize>)],
    replies: &[&[u8]],
    out: &mut Vec<u8>,
) -> Option<()> {
    match first_error(replies) {
        Some(error) if replies.iter().all(|reply| resp::is_error(reply)) => {
            out.extend_from_slice(error);
        }
        Some(error) => write_partial_failure(error, out),
        None => {
            let mut results = elements(replies)?;
            resp::put_header(out, b'*', commands.len());
            for (merging, parts) in commands {
                let replies = parts.iter().map(|&part| results.get_mut(part)?.next());
                merging.write(&replies.collect::<Option<Vec<_>>>()?, out)?;
            }
        }
    }
    Some(())
}

/// A backend's own EXECABORT would tell the client that nothing ran.
fn write_partial_failure(error: &[u8], out: &mut Vec<u8>) {
    out.extend(resp::error(&[
        b"ERR hrw-proxy: one part of a split transaction failed, and the others may have run: ",
        error[1..].trim_ascii_end(),
    ]));
}
