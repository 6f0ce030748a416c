//! The commands that are one line, and no retrieval.

use super::exchange::{Ending, VERSION, command};
use super::join::{Join, meta_miss};
use super::line::{BAD_FORMAT, ERROR, Line, MAX_SENT_LINE_BYTES};
use super::refusal::{self, BINARY_MAGIC};
use super::storage::send_write;
use crate::protocol::{self, CacheKey, Dispatcher, Found, Step};

const ADMINISTRATION: [&str; 9] = [
    "cache_memlimit",
    "shutdown",
    "slabs",
    "lru",
    "lru_crawler",
    "watch",
    "extstore",
    "refresh_certs",
    "misbehave",
];

/// `Err` leaves the line in the input.
pub fn run(line: Line<'_>, to: &mut impl Dispatcher) -> Result<(), Step> {
    let has_own_backend = to.connection_backend().is_some();
    match (line.word(0), line.word(1)) {
        (
            b"delete" | b"incr" | b"decr" | b"touch" | b"mg" | b"md" | b"ma" | b"me" | b"flush_all"
            | b"verbosity",
            _,
        ) if line.0.len() > MAX_SENT_LINE_BYTES => {
            if !line.ends_with_noreply() {
                to.reply(BAD_FORMAT);
            }
        }
        (b"delete" | b"incr" | b"decr" | b"touch", key) => send_classic(line, key, to),
        (b"mg" | b"md" | b"ma" | b"me", _) => send_meta(line, to),
        (b"mn", _) => to.reply(b"MN\r\n"),
        (b"quit", _) => return Err(Step::Close),
        (b"version", _) => to.send_to_all(VERSION, Join::First.into()),
        (b"flush_all" | b"verbosity", _) if line.ends_with_noreply() => {
            send_to_all(line.0, Ending::MaybeSilent, Join::NoReply, to);
        }
        (b"flush_all" | b"verbosity", _) => send_to_all(line.0, Ending::One, Join::First, to),
        (b"stats", b"") => send_to_all(b"stats", Ending::Stats, Join::Stats, to),
        (b"stats", b"reset") => send_to_all(b"stats reset", Ending::One, Join::First, to),
        (b"stats", b"settings") => send_to_all(b"stats settings", Ending::Stats, Join::First, to),
        // As a new connection's first byte, this would make the server speak binary.
        ([BINARY_MAGIC, ..], _) => to.reply(ERROR),
        _ if has_own_backend => refusal::fail(&to.failure().ok_or(Step::Relay)?, to),
        (
            b"stats",
            b"items" | b"slabs" | b"sizes" | b"conns" | b"cachedump" | b"detail" | b"extstore",
        ) => refusal::unsupported("stats", "this kind of stats", to),
        (verb, _)
            if let Some(name) = ADMINISTRATION.iter().find(|name| name.as_bytes() == verb) =>
        {
            refusal::unsupported(name, "this command", to);
        }
        // memcached hangs up, so that a web page cannot make a browser send it commands.
        _ if (line.words().last()).is_some_and(|word| word.starts_with(b"HTTP/")) => {
            return Err(Step::Close);
        }
        _ => {
            to.count_refused("unknown");
            to.reply(ERROR);
        }
    }
    Ok(())
}

fn send_classic(line: Line<'_>, key: &[u8], to: &mut impl Dispatcher) {
    let (ending, join) = match line.ends_with_noreply() {
        false => (Ending::One, protocol::Join::Pass),
        // The key is "noreply", which makes memcached silent for some commands only.
        true if line.word(2).is_empty() => (Ending::MaybeSilent, protocol::Join::Pass),
        true => (Ending::MaybeSilent, Join::NoReply.into()),
    };
    let key = CacheKey::new(key);
    let backend = to.backend_for(key.routing_key);
    let is_unconfirmed = !matches!(join, protocol::Join::Pass) && line.word(0) != b"touch";
    let request = command(line.0, b"", ending);
    send_write(backend, key, request, join, is_unconfirmed, to);
}

fn send_meta(line: Line<'_>, to: &mut impl Dispatcher) {
    // With `N`, a miss creates the item, and the client expects to hear so.
    let join = match line.word(0) == b"mg" && !line.has_flag(b'N') {
        true => Join::MetaGet(meta_miss(line)).into(),
        false => protocol::Join::Pass,
    };
    let key = line.key();
    let key = CacheKey::new(&key);
    let backend = to.backend_for(key.routing_key);
    let request = command(line.0, b"", Ending::of_meta(line));
    if changes_item(line) {
        return send_write(backend, key, request, join, false, to);
    }
    let read = to.will_read(backend, key);
    if line.word(0) != b"mg" {
        return to.send(backend, request, join);
    }
    // The other flags ask who read the item before, or for the right to fetch it again.
    let is_shareable = line.flags().all(|flag| b"bcfkqstuvOPL".contains(&flag[0]));
    to.send_read(
        backend,
        is_shareable.then_some(read),
        Found::Value,
        request,
        join,
    );
}

fn changes_item(meta: Line<'_>) -> bool {
    match meta.word(0) {
        b"mg" => meta.has_flag(b'N') || meta.has_flag(b'T'),
        verb => verb != b"me",
    }
}

fn send_to_all(line: &[u8], ending: Ending, join: Join, to: &mut impl Dispatcher) {
    if Line(line).word(0) == b"flush_all" {
        to.will_flush();
    }
    to.send_to_all(command(line, b"", ending), join.into());
}
