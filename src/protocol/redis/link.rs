//! Opening a link, and what replies say about the server.

use super::resp;
use crate::protocol::{Identity, Verdict};

pub const PING: &[u8] = b"*1\r\n$4\r\nPING\r\n";
/// It succeeds exactly while the default user needs no password, and changes nothing either way.
pub const RECHECK: &[u8] = b"*3\r\n$4\r\nAUTH\r\n$7\r\ndefault\r\n$0\r\n\r\n";
pub const WRONG_PASSWORD: &[u8] =
    b"-WRONGPASS invalid username-password pair or user is disabled.\r\n";
const NEEDS_PASSWORD: &[u8] = b"-NOAUTH Authentication required.\r\n";

pub fn hello(resp3: bool) -> Vec<u8> {
    resp::command(&[b"HELLO", if resp3 { b"3" } else { b"2" }])
}

fn select(database: i64) -> Vec<u8> {
    resp::command(&[b"SELECT", database.to_string().as_bytes()])
}

/// `WAIT` covers only its own connection's writes, and on a new one would succeed at once. This changes
/// no key, but replicas are sent it after every earlier write, so waiting for it covers them all.
pub fn write_nothing() -> Vec<u8> {
    resp::command(&[b"SPUBLISH", b"hrw-proxy:wait", b""])
}

/// The commands that give a new connection its identity. There is always one, because a server that
/// wants a password closes a connection that sends a large request without it.
pub fn opening(identity: &Identity) -> Vec<Vec<u8>> {
    let commands = [
        identity.login.as_deref().map(<[u8]>::to_vec),
        identity.resp3.then(|| hello(true)),
        (identity.database != 0).then(|| select(identity.database)),
        (*identity == Identity::default()).then(|| PING.to_vec()),
    ];
    commands.into_iter().flatten().collect()
}

/// Whether this is one of the proxy's own requests with a password. A client's is never sent as it came.
#[inline]
pub fn is_login(request: &[u8]) -> bool {
    matches!(request.get(4..14), Some(b"$4\r\nAUTH\r\n"))
        || request.starts_with(b"*5\r\n$5\r\nHELLO\r\n")
}

/// Whether a reply that begins with this line can answer `PING`, and so cannot answer a login.
pub fn answers_ping(line: &[u8]) -> bool {
    const STARTS: [&[u8]; 8] = [
        b"+PONG",
        b"-NOAUTH",
        b"-NOPERM",
        b"-LOADING",
        b"-BUSY",
        b"-MISCONF",
        b"-MASTERDOWN",
        b"-ERR unknown command 'PING'",
    ];
    STARTS.iter().any(|start| line.starts_with(start))
}

/// `reply`, or the error that the server left out if it is empty.
pub fn or_wrong_password(reply: &[u8]) -> &[u8] {
    if reply.is_empty() {
        WRONG_PASSWORD
    } else {
        reply
    }
}

#[inline]
pub fn judge(reply: &[u8]) -> Verdict {
    // Whole sentences, since a script can return an error of its own with any code.
    const UNAVAILABLE: [&[u8]; 5] = [
        b"-LOADING Redis is loading the dataset",
        b"-LOADING Valkey is loading the dataset",
        b"-ERR max number of clients reached",
        b"-DENIED Redis is running in protected mode",
        b"-DENIED Running in protected mode",
    ];
    match resp::is_error(or_wrong_password(reply)) {
        false => Verdict::Fine,
        true if UNAVAILABLE.iter().any(|sign| reply.starts_with(sign)) => Verdict::Unavailable,
        true => Verdict::Error,
    }
}

pub fn judge_opening<'a>(identity: &Identity, reply: &'a [u8]) -> (Verdict, &'a [u8]) {
    let reply = or_wrong_password(reply);
    let is_plain = *identity == Identity::default();
    match judge(reply) {
        _ if identity.login.is_none() && reply.starts_with(b"-WRONGPASS") => {
            (Verdict::Error, NEEDS_PASSWORD)
        }
        // A server that is loading or busy, or a user that may not PING, will say so to each request.
        _ if is_plain && reply.starts_with(b"-LOADING ") => (Verdict::Fine, reply),
        Verdict::Error if is_plain && !reply.starts_with(b"-NOAUTH") => (Verdict::Fine, reply),
        verdict => (verdict, reply),
    }
}
