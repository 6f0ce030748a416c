//! Requests and replies are found by the grammar alone, wherever a read ends.

use super::*;
use crate::rig::*;

#[test]
fn requests_may_be_cut_at_any_byte() {
    for protocol in BOTH {
        let site = Site::start(protocol, 2);
        let (mut client, mut other) = (site.served_client(), site.client());
        let (a, b) = (site.key(0), site.key(1));
        // The value looks like the end of one request and the start of another.
        let value = "\r\n*1\r\nEND\r\nget x\r\n";
        let rest = protocol.either(
            format!("*3\r\n$4\r\nMGET\r\n$0\r\n\r\n$1\r\n?\r\n\r\nECHO \"a b\"\nDEL {a} {b}\r\n"),
            format!("ms {b} 2 q\r\nhi\r\nmg {b} v\r\ndelete {a} noreply\r\nget {a} {b}\n"),
        );
        let rest_replies = protocol.either(
            "*2\r\n$-1\r\n$-1\r\n$3\r\na b\r\n:2\r\n".into(),
            format!("VA 2\r\nhi\r\nVALUE {b} 0 2\r\nhi\r\nEND\r\n"),
        );
        let sets = [protocol.set(&a, value), protocol.set(&b, "")].concat();
        let requests = [sets, protocol.get(&a), rest.into()].concat();
        let stored = protocol.stored().repeat(2);
        let replies = [stored.into(), protocol.hit(&a, value), rest_replies.into()].concat();

        let halves = (1..requests.len()).map(|cut| vec![&requests[..cut], &requests[cut..]]);
        for pieces in halves.chain([requests.chunks(1).collect()]) {
            for piece in pieces {
                client.send(piece);
                wait_until_read(protocol, &mut other);
            }
            client.expect_bytes(&replies);
        }
    }
}

/// Has the backend send `sent` for `request`, cut at each byte in turn and then at all of them, with
/// another client's reply right behind it. The client must get `expected`.
#[track_caller]
fn expect_framing(protocol: Protocol, cases: &[(&str, &str, &str)]) {
    let scripted = Scripted::start(protocol, |config| config);
    let [mut client, mut next, mut idle] = [(); 3].map(|()| scripted.client());
    let (_opener, mut link) = scripted.open();
    for &(request, sent, expected) in cases {
        eprintln!("{sent:?}");
        let sent = [sent, protocol.stored()].concat().into_bytes();
        let halves = (1..sent.len()).map(|cut| vec![&sent[..cut], &sent[cut..]]);
        for pieces in halves.chain([sent.chunks(1).collect()]) {
            client.send(request);
            link.expect_bytes(request);
            next.send(protocol.set("next", "1"));
            link.expect_bytes(protocol.set("next", "1"));
            for piece in pieces {
                link.send(piece);
                wait_until_read(protocol, &mut idle);
            }
            client.expect_bytes(expected);
            next.expect_bytes(protocol.stored());
        }
    }
    client.finish();
    client.expect_rest("", Ending::Eof);
}

const GET: &str = "*2\r\n$3\r\nGET\r\n$1\r\nk\r\n";

#[test]
fn redis_replies_of_every_type_may_be_cut_at_any_byte() {
    let replies = [
        "+\r\n",
        "-\r\n",
        "-NOSPACE\r\n",
        ":-12\r\n",
        "$-1\r\n",
        "$0\r\n\r\n",
        "$9\r\n\r\n+OK\r\n$1\r\n",
        "*-1\r\n",
        "*0\r\n",
        "*3\r\n*2\r\n*0\r\n*1\r\n-E\r\n$-1\r\n*1\r\n*-1\r\n",
        "_\r\n",
        "#t\r\n",
        ",-inf\r\n",
        "(123456789012345678901234567890\r\n",
        "!6\r\nE a\r\nb\r\n",
        "=7\r\ntxt:a\r\n\r\n",
        "%2\r\n+a\r\n~2\r\n:1\r\n_\r\n*0\r\n%0\r\n",
        "|1\r\n+ttl\r\n:3\r\n$1\r\nv\r\n",
        "*2\r\n|1\r\n+a\r\n*1\r\n:1\r\n:2\r\n|0\r\n:3\r\n",
    ];
    expect_framing(Redis, &replies.map(|reply| (GET, reply, reply)));
}

#[test]
fn a_push_is_not_taken_for_a_reply() {
    let push = ">2\r\n$10\r\ninvalidate\r\n*1\r\n$1\r\nk\r\n";
    let (before, after) = (format!("{push}>0\r\n:1\r\n"), format!(":1\r\n{push}"));
    expect_framing(Redis, &[(GET, &before, ":1\r\n"), (GET, &after, ":1\r\n")]);
}

#[test]
fn memcached_replies_may_be_cut_at_any_byte() {
    let cases = [
        ("get k\r\n", "END\r\n"),
        ("get k\r\n", "VALUE k 0 0\r\n\r\nEND\r\n"),
        ("get j k l\r\n", "VALUE k 7 7\r\n\r\nEND\r\n\r\nEND\r\n"),
        (
            "gets k kk\r\n",
            "VALUE k 0 1 9\r\na\r\nVALUE kk 0 1 10\r\nb\r\nEND\r\n",
        ),
        ("mg k v f\r\n", "VA 4 f1\r\nEN\r\n\r\n"),
        ("mg k v\r\n", "VA 0\r\n\r\n"),
        ("mg k v\r\n", "EN\r\n"),
        ("incr k 1\r\n", "12\r\n"),
        ("delete k\r\n", "ERROR\r\n"),
        ("touch k 1\r\n", "SERVER_ERROR\r\n"),
        ("stats\r\n", "STAT pid 1\r\nSTAT bytes 2\r\nEND\r\n"),
    ];
    let cases = cases.map(|(request, reply)| (request, reply, reply));
    expect_framing(Memcached, &cases);
}

#[test]
fn a_reply_may_nest_to_any_depth() {
    let scripted = Scripted::start(Redis, |config| config);
    let (mut client, mut link) = scripted.open();
    let reply = "*1\r\n".repeat(100_000) + ":1\r\n";
    client.send(GET);
    link.expect_bytes(GET);
    link.send(&reply);
    client.expect_bytes(&reply);
}

#[test]
fn bytes_that_are_no_reply_reach_no_client() {
    for protocol in BOTH {
        let scripted = Scripted::start(protocol, |config| config.health("eject_after = 100"));
        let wrong = protocol.either(
            [
                "HTTP/1.1 400 No\r\n",
                "$-2\r\n",
                "*99999999999999999999\r\n",
            ],
            [
                "HTTP/1.1 400 No\r\n",
                "VALUE k 0 -2\r\n",
                "VALUE other 0 1\r\n",
            ],
        );
        for sent in wrong {
            let (mut client, mut link) = scripted.open();
            let requests = [protocol.get("k"), protocol.set("k", "v")].concat();
            client.send(&requests);
            link.expect_bytes(&requests);
            link.send(sent);
            protocol.expect_failed_read(&mut client, "backend a");
            protocol.expect_error(&mut client, "backend a");
            assert_eq!(link.rest().0, b"");
        }

        let (_client, mut link) = scripted.open();
        link.send(protocol.hit("first", "nobody asked"));
        assert_eq!(link.rest().0, b"");
        scripted.open();
    }
}
