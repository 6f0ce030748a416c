//! Files as editors save them and as people write them.

use super::*;

/// The pools in the status of a proxy started from `file`.
fn loaded_pools(file: &str) -> serde_json::Value {
    Proxy::start(file).status()["pools"].take()
}

#[test]
fn line_ends_and_a_byte_order_mark_change_nothing() {
    let (expected, crlf) = (loaded_pools(GOOD), GOOD.replace('\n', "\r\n"));
    assert_eq!(expected[0]["backends"][1]["name"], "b");
    for file in [
        &crlf,
        &format!("\u{feff}{GOOD}"),
        &format!("\u{feff}{crlf}"),
        GOOD.trim_end(),
    ] {
        assert_eq!(loaded_pools(file), expected);
    }
}

#[test]
fn line_ends_and_a_byte_order_mark_do_not_shift_line_numbers() {
    // At the very start of a line, where an offset that is three bytes out lands on the one before.
    let file = good_but("health", "wealth").replace('\n', "\r\n");
    expect_refusal(format!("\u{feff}{file}"), Some(10), &["wealth"]);
}

#[test]
fn a_number_may_be_written_with_or_without_a_point() {
    let with = |number: &str| {
        let file = good_but("name = 'b'", &format!("name = 'b', weight = {number}"));
        loaded_pools(&file.replace("health", &format!("epsilon = {number}\nhealth")))
    };
    let whole = with("2");
    assert_eq!(whole[0]["backends"][1]["weight"], 2.0);
    assert_eq!(whole[0]["backends"][1]["cap"], 48);
    assert_eq!(whole, with("2.0"));
}

#[test]
fn words_may_be_in_any_letter_case_and_names_keep_theirs() {
    let config = Config::bounded()
        .backend("Cache-A", refusing())
        .backend("cache-a", refusing())
        .listener("key = 'Client-IP'")
        .pool("mode = 'PINNED'")
        .pool("overflow = 'Hot-First'")
        .pool("epsilon = 'Auto'")
        .pool("idle_timeout = 'OFF'")
        .health("probe = 'Memcached'")
        .process("relay = 'Copy'")
        .set("log", "format = 'JSON'")
        .set("log", "level = 'Info'");
    let proxy = Proxy::start(config);
    let status = proxy.status();
    assert_eq!(status["listeners"][0]["key"], "client-ip");
    assert_eq!(status["pools"][0]["mode"], "pinned");
    for name in ["Cache-A", "cache-a"] {
        assert_eq!(
            proxy.metric("hrw_backend_weight", &[("backend", name)]),
            1.0
        );
    }
    assert!(proxy.wait_for_log("ready").starts_with('{'));
}

#[test]
fn utf_16_is_named_as_the_cause() {
    for encode in [u16::to_le_bytes, u16::to_be_bytes] {
        let file = format!("\u{feff}{GOOD}");
        let bytes: Vec<_> = file.encode_utf16().flat_map(encode).collect();
        expect_refusal(bytes, None, &["UTF-16", "UTF-8"]);
    }
}

#[test]
fn pasted_quotes_and_spaces_are_named_as_the_cause() {
    expect_refusal(
        good_but("'bounded'", "“bounded”"),
        Some(9),
        &["curly quotes"],
    );
    expect_refusal(good_but("mode = ", "mode =\u{a0}"), Some(9), &["no-break"]);
}

#[test]
fn a_code_fence_bare_carriage_returns_and_a_quoted_number_are_named_as_the_cause() {
    expect_refusal(format!("```toml\n{GOOD}```\n"), Some(1), &["Markdown"]);
    expect_refusal(GOOD.replace('\n', "\r"), Some(1), &["CR alone"]);
    let quoted = good_but("health", "epsilon = '0.25'\nhealth");
    expect_refusal(quoted, Some(10), &["unquoted"]);
}

#[test]
fn minutes_in_capitals_are_not_taken_for_months() {
    expect_refusal(good_but("'1h'", "'5M'"), Some(10), &["minutes", "months"]);
    expect_valid(good_but("'1h'", "'5m'"));
}

#[test]
fn an_invisible_character_in_a_backends_name_is_shown() {
    let check = spawn_on_file("check", good_but("'b'", "'b\u{200b}'"));
    assert!(check.wait_for_exit().success());
    assert!(
        check
            .log()
            .contains(r#""b\u{200b}" has a no-break or invisible"#)
    );
}

#[test]
fn a_legacy_encoding_is_named_as_the_cause() {
    expect_refusal([GOOD.as_bytes(), b"# caf\xe9\n"].concat(), None, &["UTF-8"]);
}

#[test]
fn one_file_may_hold_several_listeners_and_pools() {
    let (pages, sessions, second) = (
        Mock::named("pages"),
        Mock::named("sessions"),
        free_address(),
    );
    let first = Config::bounded().backend("a", pages.address);
    let proxy = Proxy::start(format!(
        "{first}
        [[listener]]
        address = '{second}'
        pool = 'sessions'

        [pool.sessions]
        mode = 'pinned'

        [[pool.sessions.backends]]
        name = 'a'
        address = '{}'",
        sessions.address
    ));
    assert_eq!(proxy.backend_of("key"), "pages");
    let mut client = connect(second);
    client.send(header("key"));
    assert_eq!(client.line(), "sessions");
    proxy.wait_for_metric("hrw_backend_active_connections", &[("pool", "cache")], 0.0);
    proxy.wait_for_metric(
        "hrw_backend_active_connections",
        &[("pool", "sessions")],
        1.0,
    );
}
