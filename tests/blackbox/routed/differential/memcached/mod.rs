//! memcached, through the proxy and directly.

mod pipeline;

use std::io::{BufRead, BufReader};
use std::net::TcpStream;

use self::pipeline::{Request, pipeline};
use super::pair::{Pair, Routing, exchange, exchange_cut};
use super::template::Template;
use super::{Totals, for_each_seed, shown};
use crate::rig::{Cache, Wire, connect};

/// It follows each request to the reference, to show where the replies end even if there are none.
const MARK: &[u8] = b"md mark Omark\r\n";
const MARK_REPLY: &[u8] = b"NF Omark\r\n";

#[test]
fn memcached_answers_as_one_server_by_request() {
    compare_seeds(Routing::ByRequest);
}

#[test]
fn memcached_answers_as_one_server_and_refuses_nothing_by_connection() {
    compare_seeds(Routing::ByConnection);
}

fn compare_seeds(routing: Routing) {
    let pair = Pair::start("memcached", routing, Cache::memcached);
    let templates = Template::read_all(include_str!("commands.txt"));
    let empty_caches = || {
        for server in pair.servers() {
            let reply = exchange(connect(server.address), b"flush_all\r\nquit\r\n");
            assert_eq!(reply, b"OK\r\n");
        }
    };
    for_each_seed(empty_caches, |client| {
        let requests = pipeline(client, &templates, routing);
        let bytes = requests.iter().map(|request| &request.bytes[..]);
        let bytes = bytes.chain([&b"quit\r\n"[..]]).collect::<Vec<_>>().concat();
        let replies = exchange_cut(pair.connect(&client.name), &bytes, &mut client.rng);
        compare(&pair, &requests, &replies)
    });
}

/// The reference gets one request at a time, because it drops its unsent replies after some errors.
fn compare(pair: &Pair, requests: &[Request], mut replies: &[u8]) -> Totals {
    let (mut reference, mut totals) = (
        BufReader::new(connect(pair.reference.address)),
        Totals::default(),
    );
    for (index, request) in requests.iter().enumerate() {
        let history = || {
            let lines = requests[..=index].iter().map(|it| shown(&it.bytes) + "\n");
            lines.collect::<String>()
        };
        if request.template.section == "unshared" && pair.routing != Routing::ByConnection {
            let refusal = shown(&read_reply(&mut replies));
            assert!(
                refusal.starts_with("CLIENT_ERROR hrw-proxy: "),
                "{refusal} after\n{}",
                history()
            );
            totals.refused += 1;
            continue;
        }
        for expected in ask(&mut reference, &request.bytes) {
            let reply = read_reply(&mut replies);
            let (got, wanted) = (shown(&reply), shown(&expected));
            assert!(
                reply == expected,
                "got {got}, not {wanted}, at the end of\n{}",
                history()
            );
        }
        totals.compared += 1;
    }
    assert_eq!(shown(replies), "", "there are replies left over");
    totals
}

fn ask(server: &mut BufReader<TcpStream>, request: &[u8]) -> Vec<Vec<u8>> {
    server.get_mut().send([request, MARK].concat());
    let replies = std::iter::repeat_with(|| read_reply(server));
    let is_wanted = |reply: &Vec<u8>| {
        assert!(
            !reply.is_empty(),
            "the reference hung up on {}",
            shown(request)
        );
        reply != MARK_REPLY
    };
    replies.take_while(is_wanted).collect()
}

/// A line and any value after it, without what depends on the clock or on a server's count of writes.
fn read_reply(input: &mut impl BufRead) -> Vec<u8> {
    let mut line = Vec::new();
    input.read_until(b'\n', &mut line).expect("a reply");
    let Some(text) = line.strip_suffix(b"\r\n") else {
        return line;
    };
    let mut words: Vec<_> = text.split(|&byte| byte == b' ').collect();
    let length = match words[..] {
        [b"VALUE", _, _, length, ..] | [b"VA", length, ..] => Some(shown(length)),
        _ => None,
    };
    let kind = words[0];
    for (index, word) in words.iter_mut().enumerate() {
        match (kind, *word) {
            (b"VALUE", _) if index == 4 => *word = b"unique",
            (b"VA" | b"HD" | b"NS" | b"EX" | b"NF", [b'c' | b't', b'1'..=b'9', ..]) => {
                *word = &word[..1]
            }
            (
                b"ME",
                [b'e', b'x', b'p', b'=', ..]
                | [b'l', b'a', b'=', ..]
                | [b'c', b'a', b's', b'=', ..],
            ) => {
                *word = &word[..3];
            }
            _ => {}
        }
    }
    let mut value =
        vec![0; length.map_or(0, |length| length.parse::<usize>().expect("a length") + 2)];
    input.read_exact(&mut value).expect("a whole value");
    [&words.join(&b' ')[..], b"\r\n", &value].concat()
}

#[test]
fn memcached_takes_back_the_unique_value_that_it_gave() {
    let pair = Pair::start("memcached", Routing::ByRequest, Cache::memcached);
    let mut client = pair.connect("");
    for key in 0..20 {
        client.send(format!("set {key} 0 0 1 noreply\r\na\r\ngets {key}\r\n"));
        let line = client.line();
        let unique = line.rsplit(' ').next().expect("a word");
        client.send(format!("cas {key} 0 0 1 {unique}\r\nb\r\n").repeat(2));
        client.expect_bytes("a\r\nEND\r\nSTORED\r\nEXISTS\r\n");
    }
}

/// A server settles on text or binary at a connection's first byte.
#[test]
fn memcached_stays_with_the_protocol_that_a_connection_began_in() {
    let pair = Pair::start("memcached", Routing::ByConnection, Cache::memcached);
    let binary_quit = [&[0x80, 0x07][..], &[0; 22]].concat();
    for bytes in [&binary_quit[..], b"mn\r\n\x80\r\nmn\r\nquit\r\n"] {
        let expected = exchange(connect(pair.reference.address), bytes);
        assert_eq!(
            shown(&exchange(pair.connect("tenant"), bytes)),
            shown(&expected)
        );
    }
}
