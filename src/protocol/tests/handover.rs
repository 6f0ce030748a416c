//! Saving a session, and going on from there.

use super::damaged;
use super::invariants::any_saved_session;
use super::recorder::{Recorder, record};
use crate::protocol::Protocol::{self, Memcached, Redis};
use crate::protocol::Session;

const ROOM: usize = 200;

fn inputs() -> [(Protocol, String); 2] {
    let (value, keys) = ("x".repeat(250), " key".repeat(60));
    let redis = format!(
        "CLIENT SETNAME me\nWATCH a\nMULTI\nINCR a\nEXEC\nWATCH a\nMULTI\nINCR b\nEXEC\n\
         MULTI\nPING\nMSET a 1 b 2 c 3\nEXEC\nMULTI\n*3\r\n$3\r\nSET\r\n$250\r\n{value}\r\n$1\r\na\r\n\
         EXEC\nCLIENT GETNAME\n"
    );
    let memcached = format!("gats 5 a b c\r\nset a 0 0 250\r\n{value}\r\nget{keys}\r\nget a b\r\n");
    [(Redis, redis), (Memcached, memcached)]
}

/// Calls `handle` with the saved form after every step, and goes on with the session that it returns.
fn hand_over(
    protocol: Protocol,
    bytes: &[u8],
    mut handle: impl FnMut(Vec<u8>) -> Session,
) -> Vec<String> {
    let (mut recorder, mut session, mut input) =
        (Recorder::new(ROOM, &[]), Session::new(protocol), Vec::new());
    for &byte in bytes {
        input.push(byte);
        loop {
            session = handle(serde_json::to_vec(&session.save()).unwrap());
            if !recorder.step(&mut session, &mut input) {
                break;
            }
        }
    }
    recorder.events
}

fn restore(saved: &[u8]) -> Option<Session> {
    Session::restore(serde_json::from_slice(saved).ok()?)
}

#[test]
fn a_restored_session_goes_on_as_the_saved_one_would() {
    for (protocol, input) in inputs() {
        let events = hand_over(protocol, input.as_bytes(), |saved| restore(&saved).unwrap());
        assert_eq!(events, record(protocol, &[input.as_bytes()], ROOM));
    }
}

#[test]
fn a_damaged_session_in_the_form_of_an_upgrade_is_refused_or_can_be_saved_again() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (protocol, input) in inputs() {
        hand_over(protocol, input.as_bytes(), |saved| {
            let session = restore(&saved).unwrap();
            let saved = rmp_serde::to_vec_named(&session.save()).unwrap();
            any_saved_session(&[damaged(&saved, &mut rng), input.clone().into()].concat());
            session
        });
    }
}

#[test]
fn a_damaged_session_is_refused_or_goes_on_without_a_panic() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (protocol, input) in inputs().iter().cycle().take(40) {
        let events = hand_over(*protocol, input.as_bytes(), |saved| {
            restore(&damaged(&saved, &mut rng))
                .or_else(|| restore(&saved))
                .unwrap()
        });
        assert!(!events.is_empty());
    }
}

#[test]
fn a_transaction_that_would_put_a_link_out_of_step_is_not_restored() {
    let saved = |commands: &str| {
        let queued = serde_json::json!({ "commands": commands.as_bytes(), "has_keys": true });
        let session = serde_json::json!({ "redis": { "transaction": { "queued": queued } } });
        restore(session.to_string().as_bytes())
    };
    assert!(saved("*1\r\n$4\r\nPING\r\n").is_some());
    for commands in [
        "*1\r\n$4\r\nPI",
        "PING\n",
        "*1\r\n$4\r\nEXEC\r\n",
        "*1\r\n$4\r\nQUIT\r\n",
    ] {
        assert!(saved(commands).is_none(), "{commands}");
    }
}
