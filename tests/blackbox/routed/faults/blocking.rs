//! `WATCH` and blocking commands, which borrow a connection.

use std::net::TcpStream;

use super::*;
use crate::rig::*;

const TRANSACTION: [(&str, &str); 3] = [("MULTI", "+OK"), ("INCR n", "+QUEUED"), ("EXEC", "*1 :")];

#[test]
fn a_watch_does_not_pass_to_the_next_borrower() {
    let site = Site::start(Redis, 1);
    let (mut next, mut direct) = (site.served_client(), site.direct(0));
    let endings: [fn(TcpStream); 7] = [
        |mut client| client.pipeline(&[("UNWATCH", "+OK")]),
        |mut client| client.pipeline(&[("MULTI", "+OK"), ("DISCARD", "+OK")]),
        |mut client| client.pipeline(&[("MULTI", "+OK"), ("GET", "-"), ("EXEC", "-EXECABORT")]),
        |mut client| client.pipeline(&[("MULTI", "+OK"), ("DEL {w}", "+QUEUED")]),
        |mut client| client.pipeline(&[("RESET", "+RESET")]),
        drop,
        Wire::reset,
    ];
    for end in endings {
        let mut client = site.client();
        assert_eq!(client.call("WATCH w"), "+OK");
        end(client);
        site.proxy.wait_for_metric("hrw_open_connections", &[], 1.0);
        assert_eq!(next.call("WATCH n"), "+OK");
        assert_eq!(direct.call("SET w changed"), "+OK");
        next.pipeline(&TRANSACTION);
    }
}

#[test]
fn a_transaction_does_not_run_if_its_watch_was_broken_or_lost() {
    let site = Site::start(Redis, 1);
    let mut client = site.client();
    for command in ["SET n 0", "CLIENT KILL TYPE normal"] {
        assert_eq!(client.call("WATCH n"), "+OK");
        site.direct(0).call(command);
        client.pipeline(&TRANSACTION[..2]);
        let reply = client.call("EXEC");
        assert!(reply == "*-1" || reply.contains("hrw-proxy"), "{reply}");
        assert_eq!(site.direct(0).call("GET n"), "$1 0");
    }
    client.pipeline(&TRANSACTION);
}

#[test]
fn nothing_is_popped_for_a_client_that_has_left() {
    let site = Site::start(Redis, 1);
    let mut other = site.served_client();
    let endings: [fn(TcpStream); 3] = [drop, Wire::reset, |mut client| {
        client.finish();
        client.expect_rest("", Ending::Eof);
    }];
    // More than the proxy reads ahead for a client that is merely waiting.
    let backlog = "BLPOP jobs 0\r\n".repeat(20_000);
    for requests in [
        "BLPOP jobs 0\r\n",
        "BLMOVE jobs {jobs}x LEFT LEFT 0\r\n",
        &backlog,
    ] {
        for end in endings {
            let mut client = site.client();
            client.send(requests);
            site.wait_for_blocked(0, 1);
            end(client);
            site.wait_for_blocked(0, 0);
            site.proxy.wait_for_metric("hrw_open_connections", &[], 1.0);
            other.pipeline(&[("RPUSH jobs one", ":1"), ("LPOP jobs", "$3 one")]);
        }
    }
}

#[test]
fn a_half_closed_client_gets_what_it_need_not_wait_for() {
    let site = Site::start(Redis, 1);
    let mut client = site.client();
    client.send("RPUSH jobs one\r\nBLPOP jobs 0\r\nLLEN jobs\r\nBLPOP jobs 0\r\n");
    client.finish();
    let replies = ":1\r\n*2\r\n$4\r\njobs\r\n$3\r\none\r\n:0\r\n";
    client.expect_rest(replies, Ending::Eof);
}

#[test]
fn a_blocking_command_outlasts_every_timeout_and_holds_up_nobody() {
    let site = Site::start(Redis, 1);
    let mut client = site.client();
    client.send("BLPOP jobs 0\r\n");
    site.wait_for_blocked(0, 1);
    Redis.expect_service(&mut site.client(), "k");

    let mut idle = site.served_client();
    let hasty = site.config.clone().pool("request_timeout = '50ms'");
    site.proxy.reload(hasty.pool("idle_timeout = '400ms'"));
    idle.expect_rest("", Ending::Eof);
    assert_eq!(site.direct(0).call("RPUSH jobs one"), ":1");
    assert_eq!(client.reply(), "*2 $4 jobs $3 one");
    site.expect_no_ejection();
}

#[test]
fn requests_keep_their_order_around_a_blocking_command() {
    Site::start(Redis, 2).client().pipeline(&[
        ("SELECT 3", "+OK"),
        ("RPUSH jobs one two", ":2"),
        ("BLPOP jobs 0", "*2 $4 jobs $3 one"),
        ("LPOP jobs", "$3 two"),
        ("BLPOP jobs 0.01", "*-1"),
        ("RPUSH jobs three", ":1"),
        ("SELECT 0", "+OK"),
        ("BLPOP jobs 0.01", "*-1"),
    ]);
}
