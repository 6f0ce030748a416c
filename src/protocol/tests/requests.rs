//! Where a client's requests end.

use super::invariants::any_requests;
use super::recorder::record;
use super::{damaged, every_cut, noise};
use crate::protocol::Protocol::{self, Memcached, Redis};

const ROOM: usize = 200;

/// Each event must begin as expected, wherever the input is cut.
#[track_caller]
fn expect(protocol: Protocol, input: impl AsRef<[u8]>, expected: &[&str]) {
    let whole = record(protocol, &[input.as_ref()], ROOM);
    let agrees = (whole.iter().zip(expected)).all(|(event, start)| event.starts_with(start));
    assert!(agrees && whole.len() == expected.len(), "{whole:#?}");
    for pieces in every_cut(input.as_ref()) {
        assert_eq!(
            record(protocol, &pieces, ROOM),
            whole,
            "cut after {}",
            pieces[0].len()
        );
    }
}

#[test]
fn redis_arrays_are_sent_as_they_came() {
    expect(
        Redis,
        "*3\r\n$3\r\nSET\r\n$0\r\n\r\n$4\r\n*1\r\n\r\n*0\r\n*-1\r\n*2\r\n$3\r\nget\r\n$1\r\n\0\r\n*1\r\n$3\r\nGE",
        &[
            r"send *3\r\n$3\r\nSET\r\n$0\r\n\r\n$4\r\n*1\r\n\r\n",
            r"send *2\r\n$3\r\nget\r\n$1\r\n\x00\r\n",
        ],
    );
}

#[test]
fn redis_inline_commands_are_sent_as_arrays() {
    expect(
        Redis,
        "\r\n \n  GET\ta \r\nSET a\"b c\" \"\\x41\\n\\xz\"\nECHO 'it\\'s \\n'\r\nECHO \"\"\n",
        &[
            r"send *2\r\n$3\r\nGET\r\n$1\r\na\r\n",
            r"send *3\r\n$3\r\nSET\r\n$4\r\nab c\r\n$4\r\nA\nxz\r\n",
            r"reply $7\r\nit\'s \\n\r\n",
            r"reply $0\r\n\r\n",
        ],
    );
}

#[test]
fn redis_requests_that_break_the_grammar_end_the_connection() {
    for (input, problem) in [
        ("*x\r\n", "invalid multibulk length"),
        ("*01\r\n", "invalid multibulk length"),
        ("*2147483648\r\n", "invalid multibulk length"),
        ("*1\r\n$-1\r\n", "invalid bulk length"),
        ("*1\r\n$536870913\r\n", "invalid bulk length"),
        ("*1\r\n*1\r\n", r"expected \'$\', got \'*\'"),
        ("*1\r\n$1\r\nabc", "invalid CRLF"),
        ("GET 'a\n", "unbalanced quotes"),
        ("GET \"a\"b\n", "unbalanced quotes"),
    ] {
        let error = format!("reply -ERR Protocol error: {problem}");
        expect(
            Redis,
            format!("PING\n{input}PING\n"),
            &["reply +PONG", &error, "Close"],
        );
    }
}

#[test]
fn a_request_that_is_too_large_is_passed_over_to_its_end() {
    let value = "PING\r\n".repeat(50);
    expect(
        Redis,
        format!("*4\r\n$3\r\nSET\r\n$1\r\na\r\n$300\r\n{value}\r\n$2\r\nNX\r\nPING\r\n"),
        &[
            "reply -ERR hrw-proxy: the request is too large",
            "reply +PONG",
        ],
    );
    let refusal = "reply SERVER_ERROR hrw-proxy: the request is too large";
    expect(
        Memcached,
        format!("set a 0 0 300\r\n{value}\r\nmn\r\n"),
        &["send delete a", refusal, "reply MN"],
    );
    let keys = " key".repeat(60);
    expect(
        Memcached,
        format!("get{keys}\r\nmn\r\n"),
        &[refusal, "reply MN"],
    );
}

#[test]
fn memcached_data_is_found_by_its_length() {
    expect(
        Memcached,
        "set a 1 0 0\r\n\r\ncas  a 01 +0 4 7 noreply\nmn\r\n\r\nms YQ== 2 b q\r\n\r\n\r\ngets a  b \r\nset a 0 0 2\r\nx",
        &[
            r"send set a 1 0 0\r\n",
            r"send cas a 1 0 4 7mn\r\n\r\n",
            r"send ms YQ== 2 b q\r\n\r\n",
            "send a",
            "send b",
        ],
    );
}

#[test]
fn memcached_data_after_a_bad_line_is_read_as_commands() {
    expect(
        Memcached,
        "set a x 0 2\r\nmn\r\nms a\r\n\r\nquit\r\nmn\r\n",
        &[
            "reply CLIENT_ERROR bad",
            "reply MN",
            "reply CLIENT_ERROR bad",
            "reply ERROR",
            "Close",
        ],
    );
}

#[test]
fn any_bytes_mean_the_same_however_they_are_cut() {
    let redis = "*3\r\n$4\r\nMGET\r\n$1\r\na\r\n$1\r\nb\r\nSELECT 1\nWATCH a\nUNWATCH\nMULTI\nPING\n\
        MSET a 1 b 2\nEXEC\nEVAL \"x\\x41\" 1 a\nZUNIONSTORE a 2 a a\nXREAD BLOCK 1 STREAMS a 0\n\
        SORT a BY {a}* STORE a\nSCAN 0 COUNT 1\nHELLO 3 AUTH a b SETNAME c\nINFO server\n";
    let memcached = "get a b\r\ngat 1 a\r\nset a 1 2 3 noreply\r\nabc\r\ncas a 0 0 1 1\r\na\r\n\
        ms YQ== 1 b q\r\na\r\nmg a k O1 v\r\nincr a 1\r\nflush_all 1\r\nstats reset\r\n";
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        for (protocol, valid) in [(Redis, redis), (Memcached, memcached)] {
            for input in [damaged(valid.as_bytes(), &mut rng), noise(&mut rng)] {
                any_requests(protocol, &[vec![rng.u8(..20)], input].concat());
            }
        }
    }
}
