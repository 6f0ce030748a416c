//! What requests say about a backend's health, and what they must not be taken to say.

use std::net::TcpStream;

use super::*;
use crate::rig::*;

const LOADING: &str = "-LOADING Redis is loading the dataset in memory\r\n";
const ERRORS: &str = "hrw_backend_errors_total";

#[test]
fn a_frozen_backend_goes_down_and_is_sent_nothing_until_it_returns() {
    for protocol in BOTH {
        let site = Site::start(protocol, 1);
        let mut client = site.served_client();
        site.set_request_timeout("50ms");
        site.caches[0].freeze();
        client.send(protocol.set("k", "v"));
        protocol.expect_error(&mut client, "request_timeout");
        site.proxy
            .wait_for_metric(ERRORS, &[("kind", "timeout")], 1.0);

        let probed = site.config.clone().health("interval = '20ms'");
        site.proxy.reload(probed.clone().health("timeout = '50ms'"));
        site.proxy.wait_for_health("a", false);
        client.send(protocol.set("unsent", "v"));
        protocol.expect_error(&mut client, "home is down");

        site.proxy.reload(probed.health("timeout = '1m'"));
        site.caches[0].thaw();
        site.proxy.wait_for_health("a", true);
        protocol.expect_miss(&mut client, "unsent");
    }
}

#[test]
fn a_backend_that_hangs_up_on_every_link_goes_down_without_a_probe() {
    for protocol in BOTH {
        let backend = Mock::start(drop);
        let proxy = Proxy::start(one_worker(protocol).backend("a", backend.address));
        let mut client = connect(proxy.address);
        for _ in 0..3 {
            client.send(protocol.set("k", "v"));
            protocol.expect_error(&mut client, "nothing was sent");
        }
        proxy.wait_for_health("a", false);
    }
}

#[test]
fn a_link_that_breaks_before_its_reply_counts_against_the_backend() {
    for protocol in BOTH {
        let scripted = Scripted::start(protocol, |config| config);
        let (mut client, mut link) = scripted.open();
        client.send(protocol.get("k"));
        link.expect_bytes(protocol.get("k"));
        drop(link);
        (scripted.proxy).wait_for_metric(ERRORS, &[("kind", "reset")], 1.0);
    }
}

#[test]
fn a_redis_that_is_loading_says_so_and_goes_down() {
    let scripted = Scripted::start(Redis, |config| config);
    let (mut client, mut link) = scripted.open();
    for _ in 0..3 {
        client.send(Redis.get("k"));
        link.expect_bytes(Redis.get("k"));
        link.send(LOADING);
        client.expect_bytes(LOADING);
    }
    scripted.proxy.wait_for_health("a", false);
    scripted.proxy.wait_for_log("LOADING");
}

#[test]
fn the_probe_follows_the_protocol() {
    for protocol in BOTH {
        let scripted = Scripted::start(protocol, |it| it.health("interval = '20ms'"));
        // No client has come, so what asks for `PONG` or the version is a probe.
        scripted.accept();
    }
}

#[test]
fn errors_that_a_client_brings_on_itself_eject_nobody() {
    let site = Site::start(Redis, 1);
    let mut client = site.served_client();
    for error in ["LOADING my data", "DENIED by my script", "BUSY elsewhere"] {
        for _ in 0..5 {
            let script = format!("EVAL \"return redis.error_reply('{error}')\" 1 k");
            assert_eq!(client.call(&script), format!("-{error}"));
        }
    }
    Redis.expect_service(&mut client, "k");
    site.expect_no_ejection();
}

#[test]
fn killing_blocked_clients_ejects_nobody() {
    let site = Site::start(Redis, 1);
    let mut blocked: Vec<TcpStream> = (0..6).map(|_| site.client()).collect();
    (blocked.iter_mut()).for_each(|client| client.send("BLPOP jobs 0\r\n"));
    site.wait_for_blocked(0, 6);
    site.direct(0).call("CLIENT KILL TYPE normal");
    for client in &mut blocked {
        Redis.expect_error(client, "the connection broke");
    }
    Redis.expect_service(&mut blocked[0], "k");
    site.expect_no_ejection();
}

#[test]
fn one_slow_script_delays_only_its_own_backend_and_ejects_nobody() {
    let site = Site::start(Redis, 2);
    let (mut slow, mut other) = (site.served_client(), site.client());
    let (a, b) = (site.key(0), site.key(1));
    let mut direct = site.direct(0);
    assert_eq!(direct.call("CONFIG SET busy-reply-threshold 10"), "+OK");
    site.send_through(
        &mut slow,
        format!("EVAL \"while true do end\" 1 {a}\r\n"),
        1,
    );
    eventually("the script runs", || {
        direct.call("PING").starts_with("-BUSY")
    });
    let mut behind: Vec<TcpStream> = (0..10).map(|_| site.client()).collect();
    (behind.iter_mut()).for_each(|client| client.send(Redis.get(&a)));
    Redis.expect_service(&mut other, &b);
    assert_eq!(direct.call("SCRIPT KILL"), "+OK");
    has(&slow.reply(), "killed");
    (behind.iter_mut()).for_each(|client| assert_eq!(client.reply(), "$1 0"));
    site.expect_no_ejection();
}

#[test]
fn requests_that_wait_behind_a_sleeping_server_are_all_answered() {
    let site = Site::start(Redis, 1);
    let (mut client, mut direct) = (site.served_client(), site.direct(0));
    direct.send("DEBUG SLEEP 0.3\r\n");
    client.send(Redis.increment("n").repeat(2000));
    client.expect_bytes((1..=2000).map(|n| format!(":{n}\r\n")).collect::<String>());
    assert_eq!(direct.reply(), "+OK");
    assert_eq!(site.proxy.metric(ERRORS, &[]), 0.0);
}

#[test]
fn many_requests_that_time_out_behind_one_stall_eject_nobody() {
    for protocol in BOTH {
        let site = Site::with(protocol, 1, |it| it.process("workers = 4"));
        let mut clients: Vec<TcpStream> = (0..8).map(|_| site.served_client()).collect();
        site.caches[0].freeze();
        site.set_request_timeout("200ms");
        for client in &mut clients {
            client.send(protocol.set("k", "v").repeat(2));
        }
        for client in &mut clients {
            (0..2).for_each(|_| protocol.expect_error(client, "request_timeout"));
        }
        site.set_request_timeout("1m");
        site.caches[0].thaw();
        protocol.expect_service(&mut clients[0], "later");
        site.expect_no_ejection();
    }
}
