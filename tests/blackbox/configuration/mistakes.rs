//! A wrong file gets one message: where, what, and the fix.

use super::*;

#[test]
fn the_file_that_these_tests_start_from_is_valid() {
    expect_valid(GOOD);
}

#[test]
fn a_missing_mode_is_explained() {
    expect_refusal(
        good_but("mode = 'bounded'", ""),
        Some(8),
        &["mode", "bounded", "pinned"],
    );
}

#[test]
fn an_unknown_word_is_shown_with_the_choices() {
    expect_refusal(
        good_but("'bounded'", "'sticky'"),
        Some(9),
        &["sticky", "bounded", "pinned"],
    );
}

#[test]
fn an_unknown_field_is_shown_with_the_right_ones() {
    for (old, new, line, words) in [
        ("[admin]", "[admni]", 1, ["admni", "admin"]),
        (
            "pool = 'cache'",
            "pool = 'cache'\nalow = []",
            7,
            ["alow", "allow"],
        ),
        (
            "mode = 'bounded'",
            "mode = 'bounded'\nepsilom = 1",
            10,
            ["epsilom", "epsilon"],
        ),
        ("interval", "intervall", 10, ["intervall", "`interval`"]),
        (
            "name = 'b'",
            "name = 'b', wieght = 2",
            13,
            ["wieght", "weight"],
        ),
    ] {
        expect_refusal(good_but(old, new), Some(line), &words);
    }
}

#[test]
fn a_duplicate_name_is_reported_at_its_second_use() {
    expect_refusal(good_but("'b'", "'a'"), Some(13), &["\"a\"", "its own"]);
}

#[test]
fn a_weight_must_be_a_positive_number() {
    for weight in ["0", "0.0", "-1", "-0.5", "nan", "inf", "1e300"] {
        let file = good_but("name = 'b'", &format!("name = 'b', weight = {weight}"));
        expect_refusal(file, Some(13), &["weight", "number"]);
    }
}

#[test]
fn a_pool_needs_backends() {
    let (before, _) = GOOD.split_once("backends").unwrap();
    expect_refusal(before, Some(8), &["cache", "add backends"]);
    expect_refusal(
        format!("{before}backends = []"),
        None,
        &["cache", "add backends"],
    );
}

#[test]
fn a_listener_must_name_a_pool_that_exists() {
    expect_refusal(good_but("'cache'", "'cash'"), Some(6), &["cash", "pool"]);
}

#[test]
fn an_address_needs_a_port() {
    expect_refusal(good_but("127.0.0.1:2", "127.0.0.1"), Some(13), &["port"]);
    expect_refusal(
        good_but("127.0.0.1:2", "127.0.0.1:65536"),
        Some(13),
        &["port"],
    );
    expect_refusal(good_but("$LISTEN", "127.0.0.1"), Some(5), &["port"]);
}

#[test]
fn a_duration_needs_a_unit() {
    for duration in ["5", "'5'", "'soon'"] {
        expect_refusal(good_but("'1h'", duration), Some(10), &["unit"]);
    }
}

#[test]
fn broken_syntax_is_reported_with_its_line() {
    expect_refusal(good_but("'bounded'", "'bounded"), Some(9), &[]);
}

#[test]
fn an_incomplete_file_is_told_what_it_lacks() {
    expect_refusal("", None, &["[pool.NAME]"]);
    expect_refusal(
        &GOOD[GOOD.find("[pool").unwrap()..],
        None,
        &["[[listener]]"],
    );
}

#[test]
fn a_file_that_cannot_be_read_is_named() {
    for (path, cause) in [("$DIR/absent.toml", "No such file"), ("$DIR", "directory")] {
        let proxy = Launch::args(["run", "--config", path]).spawn();
        expect_failure(&proxy, &[&proxy.directory().to_string_lossy(), cause]);
    }
}

#[test]
fn a_port_in_use_is_named_with_the_file() {
    let other_server = Manual::start();
    let taken = other_server.address;
    for launch in [
        Launch::config(GOOD).listen(taken),
        Launch::config(GOOD).admin(taken),
    ] {
        let proxy = launch.spawn();
        let path = proxy.config_path().display().to_string();
        let message = expect_failure(&proxy, &[&path, &taken.to_string(), "in use"]);
        assert_eq!(message.matches("in use").count(), 1);
    }
}

// With `SO_REUSEPORT` it would start, and quietly take a part of the first one's clients.
#[test]
fn a_second_instance_on_the_same_port_fails_and_leaves_the_first_alone() {
    let backend = Mock::named("a");
    let config = Config::bounded().backend("a", backend.address);
    let first = Proxy::start(&config);
    let second = Launch::config(&config).listen(first.address).spawn();
    expect_failure(&second, &[&first.address.to_string(), "in use"]);
    let third = Launch::config(&config).admin(first.admin).spawn();
    expect_failure(&third, &[&first.admin.to_string(), "in use"]);
    assert_eq!(first.backend_of("key"), "a");
}

#[test]
fn a_file_can_be_checked_while_its_ports_are_in_use() {
    let running = Proxy::start(GOOD);
    let checked = run(binary()
        .arg("check")
        .arg("--config")
        .arg(running.config_path()));
    assert!(checked.status.success(), "{checked:?}");
}
