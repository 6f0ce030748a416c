//! A bad request gets the server's answer, and does nothing to the link that others share.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};

use super::*;
use crate::rig::*;

/// All that a new connection is sent for `request` and a FIN.
fn answer(address: SocketAddr, request: &[u8]) -> String {
    let mut client = connect(address);
    // A server may hang up before it has read everything.
    let _ = client.write_all(request);
    let _ = client.shutdown(std::net::Shutdown::Write);
    client.rest().0.escape_ascii().to_string()
}

/// Each request, followed by a good one, must be answered as by a server of its own.
#[track_caller]
fn expect_the_servers_answers(site: &Site, reference: &Cache, protocol: Protocol, cases: &[&[u8]]) {
    let mut other = site.served_client();
    let before = site.connections_made(0);
    for case in cases {
        let request = [&protocol.set("k", "old"), *case, &protocol.get("k")].concat();
        let expected = answer(reference.address, &request);
        let answer = answer(site.proxy.address, &request);
        assert_eq!(answer, expected, "{:.200}", case.escape_ascii().to_string());
        protocol.expect_service(&mut other, "other");
    }
    assert_eq!(site.connections_made(0), before + 1, "a link was replaced");
    site.expect_no_ejection();
}

#[test]
fn a_bad_redis_request_gets_the_servers_answer() {
    let cases: &[&[u8]] = &[
        b"GET\r\n",
        b"GET k extra\r\n",
        b"MSET k 1 odd\r\n",
        b"SET k v EX -1\r\n",
        b"EXPIRE k -1\r\n",
        b"LPUSH k wrong-type\r\n",
        b"EVAL x -1\r\n",
        b"EVAL x 9 k\r\n",
        b"EXEC\r\n",
        b"MULTI\r\nGET\r\nSET k new\r\nEXEC\r\n",
        b"MULTI\r\nSET k new\r\n",
        &Redis.set("a\0b\r\n", "v"),
        &Redis.set(&"k".repeat(251), "v"),
        b"*0\r\n*-1\r\n\r\n",
        b"*x\r\n",
        b"*99999999999\r\n",
        b"*1\r\n*1\r\n*1\r\n$4\r\nPING\r\n",
        b"*1\r\n:1\r\n",
        b"*2\r\n$3\r\nGET\r\n$-1\r\n",
        b"*2\r\n$3\r\nGET\r\n$536870913\r\n",
        b"GET \"unbalanced\r\n",
        b"QUIT\r\n",
    ];
    expect_the_servers_answers(&Site::start(Redis, 1), &Redis.cache(), Redis, cases);
}

#[test]
fn a_bad_memcached_request_gets_the_servers_answer() {
    let long = "k".repeat(251);
    let too_long = [
        format!("set {long} 0 0 1\r\nv\r\n"),
        format!("set {long} 0 0 1 noreply\r\nv\r\n"),
        format!("delete {long}\r\n"),
        format!("incr {long} 1\r\n"),
        format!("mg {long} v\r\n"),
        format!("ms {long} 1\r\nv\r\n"),
    ];
    let mut cases: Vec<&[u8]> = vec![
        b"get\r\n",
        b"\r\n",
        b"nonsense k\r\n",
        b"GET k\r\n",
        b"set k 0 0\r\n",
        b"set k 0 0 -1\r\n",
        b"set k x 0 1\r\nv\r\n",
        b"set k 0 0 1\r\ntoo long\r\n",
        b"set k 0 0 5\r\nab\r\nmn\r\n",
        b"set k 0 -1 1\r\nv\r\n",
        b"touch k -1\r\n",
        b"gat x k\r\n",
        b"set a\0b 0 0 1\r\nv\r\n",
        b"get k\0b\r\n",
        b"incr k 1\r\n",
        b"delete k 1 2 3\r\n",
        b"mg\r\n",
        b"mg k !\r\n",
        b"ms k 1 !\r\nv\r\n",
        b"ms k 1\r\ntoo long\r\n",
        b"ms !!! 1 b\r\nv\r\n",
        b"quit\r\n",
    ];
    cases.extend(too_long.iter().map(String::as_bytes));
    let site = Site::start(Memcached, 1);
    expect_the_servers_answers(&site, &Memcached.cache(), Memcached, &cases);
}

#[test]
fn silent_commands_that_fail_leave_later_replies_in_step() {
    let over = |line: &str| format!("{line}\r\n{}\r\n", "v".repeat(3_000_000)).into_bytes();
    let cases: &[&[u8]] = &[
        b"add k 0 0 1 noreply\r\nv\r\n",
        b"cas k 0 0 1 999999 noreply\r\nv\r\n",
        b"set k 0 0 1 noreply\r\ntoo long\r\n",
        b"incr k 1 noreply\r\n",
        b"incr k x noreply\r\n",
        b"touch k x noreply\r\n",
        b"delete absent noreply\r\n",
        b"delete k 5 noreply\r\n",
        b"flush_all x noreply\r\n",
        b"mg absent v q\r\nmg k v q\r\nmg k q !\r\nmn\r\n",
        b"ms k 1 q ME\r\nv\r\nms k 1 q\r\nw\r\nmn\r\n",
        b"md absent q\r\nma k q\r\nmn\r\n",
        // These are over the cache's limit. The read that follows shows if the old value is left.
        &over("set k 0 0 3000000"),
        &over("set k 0 0 3000000 noreply"),
        &over("append k 0 0 3000000"),
        &over("ms k 3000000 q"),
    ];
    let site = Site::before(Memcached, vec![Cache::memcached()], |config| config);
    expect_the_servers_answers(&site, &Cache::memcached(), Memcached, cases);
}

/// Runs `act` while another client's write waits on the link of a frozen cache.
#[track_caller]
fn beside_a_waiting_client(site: &Site, protocol: Protocol, act: impl FnOnce(&mut TcpStream)) {
    let mut other = site.served_client();
    site.caches[0].freeze();
    site.send_through(&mut other, protocol.set("other", "v"), 1);
    act(&mut site.client());
    site.caches[0].thaw();
    other.expect_bytes(protocol.stored());
}

#[test]
fn a_read_of_a_251_byte_key_costs_nobody_else_a_reply() {
    beside_a_waiting_client(&Site::start(Memcached, 1), Memcached, |client| {
        client.send(format!("get k {}\r\nmn\r\n", "k".repeat(251)));
        client.expect_bytes("CLIENT_ERROR bad command line format\r\nMN\r\n");
    });
}

#[test]
fn an_unknown_redis_command_is_refused_in_the_servers_words() {
    beside_a_waiting_client(&Site::start(Redis, 1), Redis, |client| {
        client.pipeline(&[
            ("NONSENSE k", "-ERR unknown command 'NONSENSE', with args"),
            ("\"a\\r\\n+OK\"", "-ERR unknown command 'a  +OK'"),
            ("CLIENT REPLY OFF", "-ERR hrw-proxy: "),
            ("SUBSCRIBE news", "-ERR hrw-proxy: "),
            ("PING", "+PONG"),
        ]);
    });
}

#[test]
fn the_body_of_an_http_request_is_not_carried_out() {
    for protocol in BOTH {
        let site = Site::start(protocol, 1);
        beside_a_waiting_client(&site, protocol, |client| {
            let head = b"POST / HTTP/1.1\r\nHost: cache\r\n\r\n";
            client.send([&head[..], &protocol.set("planted", "v")].concat());
            assert_eq!(client.rest().0, b"");
        });
        protocol.expect_miss(&mut site.client(), "planted");
    }
}

#[test]
fn a_line_without_an_end_is_cut_off() {
    for protocol in BOTH {
        beside_a_waiting_client(&Site::start(protocol, 1), protocol, |client| {
            client.send("x".repeat(protocol.either(64 << 10, (16 << 10) + 1)));
            has(&client.line(), protocol.either("too big", "too long"));
            assert_eq!(client.rest().0, b"");
        });
    }
}

#[test]
fn a_request_over_the_servers_own_limit_closes_no_shared_link() {
    let strict = Cache::redis_with(&["--proto-max-bulk-len", "1mb"]);
    let site = Site::before(Redis, vec![strict], |config| config);
    let (mut client, mut direct) = (site.served_client(), site.direct(0));
    let mut oldest = || {
        direct
            .call("CLIENT LIST")
            .split(' ')
            .nth(1)
            .map(String::from)
    };
    let (link, large) = (oldest(), &vec![b'v'; (1 << 20) + 1][..]);
    let requests: [&[&[u8]]; 7] = [
        &[b"SET", b"k", large],
        &[b"MSET", b"j", b"v", b"k", large],
        &[b"GET", large],
        &[b"EVAL", large, b"1", b"k"],
        &[b"SCRIPT", b"LOAD", large],
        &[b"KEYS", large],
        &[b"SCAN", b"0", b"MATCH", large],
    ];
    for words in requests {
        client.send(resp(words));
        has(&client.reply(), "-ERR ");
        Redis.expect_service(&mut client, "k");
        assert_eq!(oldest(), link, "{}", words[0].escape_ascii());
    }
    client.send([b"MULTI\r\n", &Redis.set("k", large)[..], b"EXEC\r\n"].concat());
    client.expect_bytes("+OK\r\n+QUEUED\r\n");
    has(&client.reply(), "-E");
    Redis.expect_service(&mut client, "k");
    assert_eq!(oldest(), link);
    site.expect_no_ejection();
}
