//! PROXY headers from senders that the test plays itself.

use super::*;
use crate::parsers::proxy_protocol::{v1, v2, v2_local};

fn both_versions(source: &str) -> [Vec<u8>; 2] {
    let source = end(source);
    let destination = SocketAddr::new(source.ip(), 7400);
    [
        v1(source, destination),
        v2(source, destination, b"\x04\0\x01x"),
    ]
}

#[test]
fn a_header_may_be_split_anywhere() {
    let by_address = Mirror::start(&[TRUST_LOOPBACK, "key = 'client-ip'"]);
    let by_header = Mirror::start(&[TRUST_LOOPBACK]);
    for (source, key) in [("127.1.2.3:4", "127.1.2.3"), ("[::1]:4", "::1")] {
        for opening in both_versions(source) {
            by_address.expect_at_every_split(&opening, key, &[]);
            by_header.expect_at_every_split(&[opening, header("key")].concat(), "key", &[]);
        }
    }
}

#[test]
fn an_untrusted_peer_is_not_believed() {
    const TRUST_ANOTHER: &str = "proxy_protocol_from = ['127.0.0.2']";
    let by_address = Mirror::start(&[TRUST_ANOTHER, "key = 'client-ip'"]);
    let by_header = Mirror::start(&[TRUST_ANOTHER]);
    for opening in both_versions("127.0.0.2:4") {
        let as_payload = [&header("127.0.0.1")[..], &opening].concat();
        by_address.send(&opening).expect_bytes(as_payload);
        by_header.expect_refusal([opening, header("key")].concat(), "key_too_long");
    }
    by_header
        .proxy
        .wait_for_log("add it to proxy_protocol_from");
}

#[test]
fn a_trusted_peer_must_send_a_valid_header() {
    let mirror = Mirror::start(&[TRUST_LOOPBACK]);
    mirror.expect_refusal(header("key"), "bad_proxy_header");
    mirror.proxy.wait_for_log("it sent no PROXY header");
    mirror.expect_refusal("PROXY TCP4 127.0.0.1\r\n", "bad_proxy_header");

    let mut cut_short = mirror.send("PROXY TCP4");
    cut_short.finish();
    cut_short.expect_reset();
    eventually_eq("a count", 1.0, || {
        rejected(&mirror.proxy, "header_truncated")
    });
}

#[test]
fn only_the_first_header_is_believed() {
    let mirror = Mirror::start(&[TRUST_LOOPBACK, "key = 'client-ip'"]);
    let ([real, _], [forged, _]) = (both_versions("127.1.1.1:4"), both_versions("127.2.2.2:4"));
    let mut client = mirror.send([&real[..], &forged].concat());
    client.expect_bytes([header("127.1.1.1"), forged].concat());
}

#[test]
fn a_sender_that_names_no_client_is_the_client() {
    let mirror = Mirror::start(&[TRUST_LOOPBACK, "key = 'client-ip'"]);
    for opening in [b"PROXY UNKNOWN\r\n".to_vec(), v2_local()] {
        mirror.send(opening).expect_bytes(header("127.0.0.1"));
    }
}

#[test]
fn the_allow_list_judges_the_reported_client() {
    let mirror = Mirror::start(&[TRUST_LOOPBACK, "allow = ['127.1.0.0/16']"]);
    let greeting = |opening| [opening, header("key")].concat();
    for opening in both_versions("127.1.2.3:4") {
        mirror.send(greeting(opening)).expect_bytes(header("key"));
    }
    for opening in both_versions("127.2.2.3:4").into_iter().chain([v2_local()]) {
        mirror.expect_refusal(greeting(opening), "not_allowed");
    }
    mirror.proxy.wait_for_log("client=127.2.2.3:4");
}

#[test]
fn the_log_names_the_client_at_fault_and_not_its_balancer() {
    let mirror = Mirror::start(&[TRUST_LOOPBACK]);
    let [opening, _] = both_versions("127.1.2.3:4");
    mirror.expect_refusal([&opening[..], b"get x\r\n"].concat(), "key_too_long");
    let line = mirror.proxy.wait_for_log("looks like memcached");
    assert!(line.contains("client=127.1.2.3:4"), "{line}");
}

#[test]
fn headers_up_to_the_limits_pass_and_longer_ones_are_refused_at_once() {
    let mirror = Mirror::start(&[TRUST_LOOPBACK, "key = 'client-ip'"]);
    let line = |bytes: usize| format!("{:1$}\r\n", "PROXY UNKNOWN", bytes - 2);
    mirror.send(line(107)).expect_bytes(header("127.0.0.1"));
    mirror.expect_refusal(&line(108)[..107], "bad_proxy_header");

    let frame = |bytes: usize| v2(end("127.1.2.3:4"), end("127.0.0.1:5"), &vec![0; bytes - 28]);
    mirror.send(frame(4096)).expect_bytes(header("127.1.2.3"));
    mirror.expect_refusal(&frame(4097)[..16], "bad_proxy_header");
}
