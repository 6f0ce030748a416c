//! What must hold for any input to the framers. The targets in fuzz/ call these too.

use super::recorder::{Recorder, record};
use super::text;
use crate::protocol::memcached::{self, Ending, Verb};
use crate::protocol::{Conversation, Malformed, Piece, Protocol, Request, Session};

/// The whole replies that a link finds in these pieces.
pub fn replies(requests: &[Request<'_>], pieces: &[&[u8]]) -> Result<Vec<String>, Malformed> {
    let mut link = Conversation::new(match requests[0] {
        Request::Redis { .. } => Protocol::Redis,
        Request::Memcached(_) => Protocol::Memcached,
    });
    let (mut sent, mut input) = (Vec::new(), Vec::new());
    requests
        .iter()
        .for_each(|request| link.write(*request, &mut sent));
    let (mut replies, mut reply) = (Vec::new(), String::new());
    for piece in pieces {
        input.extend_from_slice(piece);
        loop {
            match link.read(&input)? {
                Piece::Incomplete => break,
                Piece::Skip(length) => drop(input.drain(..length)),
                Piece::Part(length) => reply += &text(input.drain(..length).as_slice()),
                Piece::Last(length) => {
                    replies
                        .push(std::mem::take(&mut reply) + &text(input.drain(..length).as_slice()));
                }
            }
        }
    }
    Ok(replies)
}

pub fn redis(commands: u32) -> Request<'static> {
    Request::Redis {
        bytes: b"",
        commands,
    }
}

pub fn key(key: &str) -> Request<'_> {
    Request::Memcached(memcached::Request::Key(Verb::Gets, key.as_bytes()))
}

pub fn command(ending: Ending) -> Request<'static> {
    memcached::command(b"", b"", ending)
}

/// Requests mean the same whole and in pieces. The first byte is the size of the pieces.
pub fn any_requests(protocol: Protocol, bytes: &[u8]) {
    if let [size, input @ ..] = bytes {
        let pieces: Vec<_> = input.chunks(1 + usize::from(*size)).collect();
        let [cut, whole] = [&pieces[..], &[input]].map(|it| record(protocol, it, 1 << 20));
        assert_eq!(cut, whole, "{}", text(input));
        // Where a request is found to be too large depends on the cuts, so these are not compared.
        record(protocol, &pieces, 100);
    }
}

/// So do replies. The first byte is the size of the pieces, and the next eight choose the requests.
pub fn any_replies(protocol: Protocol, bytes: &[u8]) {
    let Some(([size, kinds @ ..], input)) = bytes.split_first_chunk::<9>() else {
        return;
    };
    let request = |kind: &u8| match (protocol, kind % 6) {
        (Protocol::Redis, 0) => Request::redis(crate::protocol::redis::RECHECK),
        (Protocol::Redis, kind) => redis(u32::from(kind).div_ceil(3)),
        (Protocol::Memcached, 0) => command(Ending::One),
        (Protocol::Memcached, 1) => command(Ending::MaybeSilent),
        (Protocol::Memcached, 2) => command(Ending::Stats),
        (Protocol::Memcached, kind) => key(["a", "b", "ab"][usize::from(kind) - 3]),
    };
    let requests: Vec<_> = kinds.iter().map(request).collect();
    let pieces: Vec<_> = input.chunks(1 + usize::from(*size)).collect();
    let [cut, whole] = [&pieces[..], &[input]].map(|it| replies(&requests, it));
    assert_eq!(cut, whole, "{}", text(input));
}

/// `bytes` are a saved session and then its client's input. If the session is restored, it goes on, and
/// can be saved and restored again after any step.
pub fn any_saved_session(mut bytes: &[u8]) {
    let Some(mut session) = rmp_serde::from_read(&mut bytes)
        .ok()
        .and_then(Session::restore)
    else {
        return;
    };
    let (mut recorder, mut input) = (Recorder::new(200, &[]), bytes.to_vec());
    while recorder.step(&mut session, &mut input) {
        session = Session::restore(session.save()).expect("a session that was saved is restored");
    }
}
