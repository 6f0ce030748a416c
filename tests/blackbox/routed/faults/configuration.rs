//! Combinations that cannot work are refused, with the reason.

use super::*;
use crate::rig::*;

fn routed() -> Config {
    one_worker(Redis).backend("a", refusing())
}

fn relayed() -> Config {
    Config::pinned().backend("a", refusing())
}

/// `check`, `run` and a reload must all refuse it, with all of `words`.
#[track_caller]
fn expect_refusal(running: &Proxy, config: impl ToString, words: &[&str]) {
    let config = config.to_string();
    for subcommand in ["check", "run"] {
        let launch = Launch::args([subcommand, "--config", "$CONFIG"]);
        let proxy = launch.file(&config).spawn();
        assert!(matches!(proxy.wait_for_exit().code(), Some(1..100)));
        words.iter().for_each(|word| has(&proxy.log(), word));
    }
    assert!(!running.try_reload(config));
}

#[test]
fn keys_and_protocols_that_cannot_work_together_are_refused() {
    let proxy = Proxy::start(routed());
    let by_header = || routed().listener("key = 'header'");
    let second = format!("[[listener]]\naddress = '{}'\npool = 'cache'\n", refusing());
    expect_refusal(
        &proxy,
        routed().to_string() + &second,
        &["request", "cache"],
    );
    for (config, word) in [
        (relayed().listener("key = 'request'"), "request"),
        (routed().listener("key = 'sni'"), "sni"),
        (by_header().pool("send_header = true"), "send_header"),
        (routed().pool("send_proxy_protocol = true"), "send_proxy"),
    ] {
        expect_refusal(&proxy, config, &[word, "protocol"]);
    }
    expect_refusal(&proxy, routed().pool("protocol = 'http'"), &["memcached"]);
}

#[test]
fn an_option_for_requests_is_refused_where_it_has_no_effect() {
    let proxy = Proxy::start(routed());
    for (config, option) in [
        (relayed(), "request_timeout = '1s'"),
        (relayed(), "split_transactions = true"),
        (
            routed().pool("protocol = 'memcached'"),
            "split_transactions = true",
        ),
        (
            routed().listener("key = 'header'"),
            "split_transactions = true",
        ),
        (routed(), "max_stale = '1s'"),
    ] {
        let name = option.split(' ').next().unwrap();
        expect_refusal(&proxy, config.pool(option), &[name]);
    }
}

#[test]
fn a_limit_that_would_serve_nobody_is_refused() {
    let proxy = Proxy::start(routed());
    expect_refusal(
        &proxy,
        routed().pool("request_timeout = '0s'"),
        &["out of range"],
    );
    for (option, words) in [
        ("max_links = 0", "whole number from 1"),
        ("max_request_bytes = 0", "write a size"),
        ("max_request_bytes = '8GiB'", "write a size"),
        ("max_client_bytes = -1", "write a size"),
        ("max_queued_bytes = 'plenty'", "write a size"),
    ] {
        expect_refusal(&proxy, routed().set("limits", option), &[words]);
    }
}

#[test]
fn the_flag_for_request_keys_needs_the_flag_for_a_protocol() {
    let flags = "run --listen $LISTEN --admin $ADMIN --mode pinned --key request --backend";
    let proxy = Launch::args(flags.split(' ')).arg(refusing()).spawn();
    assert!(!proxy.wait_for_exit().success());
    has(&proxy.log(), "protocol");
}
