//! `SCAN` over a pool, with one numeric cursor.
//!
//! The cursor is `(backend's cursor * backends + place) * STAMPS + stamp`, where `place` counts the
//! backends in the order of their names. The stamp comes from the membership, so a scan that began
//! under another one fails instead of skipping keys.

use std::rc::Rc;

use super::forward::LARGE_BYTES;
use super::join::keys_at_home;
use super::reply::{self, Elements};
use super::request::Args;
use super::resp;
use crate::protocol::bytes::parse_number;
use crate::protocol::{Dispatcher, Layout, Request};

/// Small enough that ordinary cursors stay under 2^53, which JavaScript clients need.
const STAMPS: u64 = 1 << 20;
const DEFAULT_COUNT: usize = 10;
/// A call goes on to the next backend while it has few keys, but not through a whole large pool.
const MAX_BACKENDS_A_CALL: usize = 32;
const POOL_CHANGED: &str = "ERR invalid cursor: the pool's backends have changed since this scan \
                            began, or it is not a cursor from hrw-proxy; start again from 0";

/// One call of `SCAN`, which may ask several backends in turn.
pub struct Scan {
    layout: Rc<Layout>,
    place: usize,
    cursor: u64,
    backends_asked: usize,
    keys: Vec<u8>,
    key_count: usize,
}

/// Works on the call, and returns its reply. `None` means that a backend has been asked.
pub fn step(
    state: &mut Option<Box<Scan>>,
    args: Args<'_>,
    to: &mut impl Dispatcher,
) -> Option<Vec<u8>> {
    if args.bytes.len() >= LARGE_BYTES / 2 {
        return Some(resp::text_error(
            "ERR hrw-proxy: a SCAN may have up to 512 KiB; use a shorter pattern",
        ));
    }
    let begun = state
        .take()
        .map_or_else(|| Scan::begin(args, to.layout()), Ok);
    let mut scan = match begun {
        Ok(scan) if Rc::ptr_eq(&scan.layout, to.layout()) => scan,
        Ok(_) => return Some(resp::text_error(POOL_CHANGED)),
        Err(message) => return Some(resp::text_error(message)),
    };
    let identity = to.identity().clone();
    while let Some(&backend) = scan.layout.scan_order().backends.get(scan.place) {
        let cursor = scan.cursor.to_string();
        let words: Vec<_> = [b"SCAN", cursor.as_bytes()]
            .into_iter()
            .chain(args.from(2))
            .collect();
        match to.ask(
            Some(backend),
            &identity,
            Request::redis(&resp::command(&words)),
        ) {
            None => {
                *state = Some(scan);
                return None;
            }
            Some(Err(failure)) => return Some(resp::failure(&failure)),
            Some(Ok(reply)) if scan.add(backend, &reply).is_none() => return Some(reply),
            Some(Ok(_)) => {}
        }
        if scan.cursor != 0
            || scan.key_count >= wanted(args)
            || scan.backends_asked == MAX_BACKENDS_A_CALL
        {
            break;
        }
    }
    Some(scan.reply())
}

fn wanted(args: Args<'_>) -> usize {
    let option = (2..args.len())
        .step_by(2)
        .rfind(|&index| args.is(index, "count"));
    let count = option.and_then(|index| parse_number(args.get(index + 1)));
    count.unwrap_or(DEFAULT_COUNT)
}

fn stamp(layout: &Layout) -> u64 {
    1 + layout.scan_order().fingerprint % (STAMPS - 1)
}

impl Scan {
    fn begin(args: Args<'_>, layout: &Rc<Layout>) -> Result<Box<Self>, &'static str> {
        let cursor: u64 = parse_number(args.get(1)).ok_or("ERR invalid cursor")?;
        if cursor != 0 && cursor % STAMPS != stamp(layout) {
            return Err(POOL_CHANGED);
        }
        let (position, backends) = (cursor / STAMPS, layout.backends().len() as u64);
        Ok(Box::new(Self {
            layout: Rc::clone(layout),
            place: (position % backends) as usize,
            cursor: position / backends,
            backends_asked: 0,
            keys: Vec::new(),
            key_count: 0,
        }))
    }

    /// Takes in a backend's reply. `None` if it is an error.
    fn add(&mut self, backend: usize, reply: &[u8]) -> Option<()> {
        let mut elements = Elements::of(reply)?;
        self.cursor = parse_number(reply::string(elements.next()?)?)?;
        for key in keys_at_home(&self.layout, backend, Elements::of(elements.next()?)?) {
            self.keys.extend_from_slice(key);
            self.key_count += 1;
        }
        self.place += usize::from(self.cursor == 0);
        self.backends_asked += 1;
        Some(())
    }

    fn reply(&self) -> Vec<u8> {
        let backends = self.layout.backends().len();
        let position = u128::from(self.cursor) * backends as u128 + self.place as u128;
        let cursor = match self.place == backends {
            true => Ok(0),
            false => u64::try_from(position * u128::from(STAMPS) + u128::from(stamp(&self.layout))),
        };
        let Ok(cursor) = cursor else {
            return resp::text_error(
                "ERR hrw-proxy: a backend's cursor is too large to pass on; scan the backends directly",
            );
        };
        let mut out = b"*2\r\n".to_vec();
        resp::put_bulk(&mut out, cursor.to_string().as_bytes());
        resp::put_header(&mut out, b'*', self.key_count);
        out.extend_from_slice(&self.keys);
        out
    }
}
