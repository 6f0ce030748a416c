//! Where a backend's replies end.

use super::invariants::{any_replies, command, key, redis, replies};
use super::{damaged, every_cut, noise, text};
use crate::protocol::memcached::Ending;
use crate::protocol::{Conversation, Malformed, Protocol, Request};

const REDIS_REPLIES: [&str; 22] = [
    "+OK\r\n",
    "+\r\n",
    "-NOSPACE\r\n",
    "-\r\n",
    ":-9223372036854775808\r\n",
    "$-1\r\n",
    "$0\r\n\r\n",
    "$7\r\n\r\n+OK\r\n\r\n",
    "*-1\r\n",
    "*0\r\n",
    "*3\r\n*2\r\n*0\r\n*1\r\n-E\r\n$-1\r\n*-1\r\n",
    "_\r\n",
    "#t\r\n",
    ",-inf\r\n",
    "(123456789012345678901234567890123456789\r\n",
    "!3\r\nE\r\n\r\n",
    "=5\r\ntxt:a\r\n",
    "%0\r\n",
    "%2\r\n+a\r\n~2\r\n:1\r\n_\r\n+b\r\n%1\r\n$0\r\n\r\n*0\r\n",
    "|1\r\n+ttl\r\n:3\r\n$1\r\na\r\n",
    "|0\r\n:1\r\n",
    "*2\r\n|1\r\n+a\r\n*1\r\n:1\r\n:1\r\n:2\r\n",
];
const PUSH: &str = ">2\r\n$10\r\ninvalidate\r\n*1\r\n$1\r\na\r\n";

#[track_caller]
fn expect(requests: &[Request<'_>], input: &str, expected: &[&str]) {
    let expected = Ok(expected
        .iter()
        .map(|reply| text(reply.as_bytes()))
        .collect());
    assert_eq!(replies(requests, &[input.as_bytes()]), expected);
    for pieces in every_cut(input.as_bytes()) {
        assert_eq!(
            replies(requests, &pieces),
            expected,
            "cut after {}",
            pieces[0].len()
        );
    }
}

#[test]
fn redis_replies_of_every_type_are_found_whole() {
    expect(&[redis(1); 22], &REDIS_REPLIES.concat(), &REDIS_REPLIES);
}

#[test]
fn redis_pushes_answer_no_request() {
    let input = [PUSH, &REDIS_REPLIES.join(PUSH), PUSH].concat();
    expect(&[redis(1); 22], &input, &REDIS_REPLIES);
}

#[test]
fn a_transaction_is_answered_by_its_last_reply() {
    let input = format!("+OK\r\n{PUSH}+QUEUED\r\n*1\r\n:1\r\n:2\r\n");
    expect(&[redis(3), redis(1)], &input, &["*1\r\n:1\r\n", ":2\r\n"]);
}

#[test]
fn a_login_behind_other_requests_may_go_unanswered() {
    let requests = [
        redis(1),
        Request::redis(crate::protocol::redis::RECHECK),
        redis(1),
    ];
    for login in ["", "+OK\r\n", "-WRONGPASS\r\n", "%1\r\n+a\r\n+PONG\r\n"] {
        for ping in ["+PONG\r\n", "-NOPERM\r\n"] {
            let input = [":1\r\n", login, ping, "+OK\r\n"].concat();
            expect(&requests, &input, &[":1\r\n", login, "+OK\r\n"]);
        }
    }
}

#[test]
fn redis_replies_may_nest_to_any_depth() {
    let input = "*1\r\n".repeat(200_000) + ":1\r\n";
    let found = replies(&[redis(1)], &[input.as_bytes()]);
    assert!(found == Ok(vec![text(input.as_bytes())]));
}

#[test]
fn what_is_no_reply_is_malformed() {
    let too_many = "%9223372036854775807\r\n".repeat(2);
    for input in [
        "HTTP/1.1 400\r\n",
        "$-2\r\n",
        "%-1\r\n",
        "$?\r\n",
        "*1\rx",
        &too_many,
        "+OK\r\n+OK\r\n",
    ] {
        assert_eq!(
            replies(&[redis(1)], &[input.as_bytes()]),
            Err(Malformed),
            "{input}"
        );
    }
    for input in [
        "VALUE b 0 1\r\n",
        "VALUE a 0 -1\r\n",
        "STORED\r\n",
        "\r\n",
        "END\r\nEND\r\n",
    ] {
        assert_eq!(
            replies(&[key("a")], &[input.as_bytes()]),
            Err(Malformed),
            "{input}"
        );
    }
}

#[test]
fn memcached_reads_are_merged_until_a_key_comes_again() {
    let (mut link, mut sent) = (Conversation::new(Protocol::Memcached), Vec::new());
    for name in ["a", "b", "a", "c"] {
        link.write(key(name), &mut sent);
    }
    link.seal();
    link.write(key("d"), &mut sent);
    assert_eq!(text(&sent), r"gets a b\r\ngets a c\r\ngets d\r\n");
}

#[test]
fn memcached_values_go_to_their_keys_and_misses_are_empty() {
    let (empty, tricky) = ("VALUE ab 0 0 1\r\n\r\n", "VALUE a 5 5 2\r\nEND\r\n\r\n");
    expect(
        &["a", "ab", "c", "a"].map(key),
        &format!("{empty}END\r\n{tricky}END\r\n"),
        &["", empty, "", tricky],
    );
}

#[test]
fn memcached_commands_are_answered_whether_or_not_they_are_silent() {
    use Ending::{MaybeSilent, One, Stats};
    let (value, stats) = (
        "VA 11 f0\r\nVERSION 1\r\n\r\n",
        "STAT a 1\r\nSTAT b 2\r\nEND\r\n",
    );
    let version = "VERSION 1.6\r\n";
    expect(
        &[MaybeSilent, One, MaybeSilent, MaybeSilent, One, Stats, One].map(command),
        &[
            version,
            version,
            value,
            version,
            "ERROR\r\n",
            version,
            value,
            stats,
            "HD\r\n",
        ]
        .concat(),
        &["", version, value, "ERROR\r\n", value, stats, "HD\r\n"],
    );
}

#[test]
fn any_bytes_give_the_same_replies_however_they_are_cut() {
    let values =
        "34120000VALUE b 0 2 1\r\nab\r\nEND\r\nVA 1\r\na\r\nVERSION 1\r\nSTAT a 1\r\nEND\r\n";
    let resp = format!("44444444{}", REDIS_REPLIES[6..].join(PUSH));
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        for (protocol, valid) in [(Protocol::Redis, &*resp), (Protocol::Memcached, values)] {
            for input in [damaged(valid.as_bytes(), &mut rng), noise(&mut rng)] {
                any_replies(protocol, &[vec![rng.u8(..20)], input].concat());
            }
        }
    }
}
