//! Each stated limit is reached, and one step past it is refused.

use super::*;

type Setter = fn(Config, String) -> Config;

#[test]
fn each_option_takes_its_whole_range_and_nothing_else() {
    let ranges: [(Setter, &str, &[&str], &[&str]); 8] = [
        (Config::listener, "length_bytes", &["2", "4"], &["3"]),
        (
            Config::listener,
            "max_key_bytes",
            &["1", "65535"],
            &["0", "65536"],
        ),
        (
            Config::listener,
            "header_timeout",
            &["'365days'"],
            &["'366days'", "'-1s'"],
        ),
        (Config::pool, "jitter", &["1", "64"], &["0", "65"]),
        (
            Config::pool,
            "epsilon",
            &["0.001", "'auto'"],
            &["0", "-1", "nan", "inf"],
        ),
        (Config::pool, "min_share", &["0"], &["-1"]),
        (Config::pool, "keepalive", &["'1s'", "'off'"], &["'999ms'"]),
        (Config::process, "workers", &["1", "1024"], &["0", "1025"]),
    ];
    for (set, name, valid, invalid) in ranges {
        let file = |value| {
            let config = Config::bounded().backend("a", refusing());
            set(config, format!("{name} = {value}")).to_string()
        };
        for value in valid {
            expect_valid(file(value));
        }
        for file in invalid.iter().map(file) {
            let index = file
                .lines()
                .position(|line| line.starts_with(name))
                .unwrap();
            expect_refusal(&file, Some(index + 1), &[]);
        }
    }
}

#[test]
fn the_longest_durations_work_in_a_running_proxy() {
    let backend = Mock::named("a");
    let mut config = Config::bounded().backend("a", backend.address);
    for name in [
        "slow_start",
        "connect_timeout",
        "failover_timeout",
        "idle_timeout",
        "half_close_timeout",
        "reset_timeout",
        "keepalive",
    ] {
        config = config.pool(format!("{name} = '365days'"));
    }
    let proxy = Proxy::start(
        config
            .listener("header_timeout = '365days'")
            .health("interval = '365days'"),
    );
    let mut client = proxy.connect("key");
    client.finish();
    client.expect_rest("a\n", Ending::Eof);
}

#[test]
fn a_name_has_at_most_300_bytes_and_no_control_characters() {
    let backend = |name: &str| good_but("'b'", &format!("\"{name}\""));
    let pool = |name: &str| {
        let quoted = format!("\"{name}\"");
        good_but("'cache'", &quoted).replace("pool.cache", &format!("pool.{quoted}"))
    };
    let tier = |name: &str| {
        let file = good_but(
            "health",
            &format!("tiers = [{{ name = \"{name}\", weight = 1 }}]\nhealth"),
        );
        file.replace("{ name = '", &format!("{{ tier = \"{name}\", name = '"))
    };
    let longest = "é".repeat(150);
    for file in [&backend as &dyn Fn(&str) -> String, &pool, &tier] {
        expect_valid(file(&longest));
        expect_refusal(file(&format!("{longest}x")), None, &["300"]);
        expect_refusal(file(r"a\nb"), None, &["control"]);
    }
}

/// Checks a file that takes a debug build a second of CPU time, however slowly the machine grants it.
fn check_large(file: &str) -> Proxy {
    let check = spawn_on_file("check", file);
    for tenths in 1..100 {
        eventually("the check goes on", || {
            check.exited().is_some() || check.cpu_seconds() * 10.0 > f64::from(tenths)
        });
    }
    check
}

#[test]
fn a_file_has_at_most_32_mib() {
    let mut file = good_but("$ADMIN", "127.0.0.1:3").replace("$LISTEN", "127.0.0.1:4") + "#";
    file += &" ".repeat((32 << 20) - file.len());
    assert!(check_large(&file).wait_for_exit().success());
    expect_failure(&spawn_on_file("check", file + " "), &["32 MiB"]);
}

#[test]
fn a_file_without_an_end_is_not_read_for_ever() {
    let proxy =
        Launch::args(["check", "--config", "/dev/zero"]).under(&["prlimit", "--as=2000000000"]);
    expect_failure(&proxy.spawn(), &["/dev/zero", "32 MiB"]);
}

fn with_backends(count: usize) -> String {
    let entries: String = (0..count)
        .map(|number| format!("{{address='unix:/{number}'}},"))
        .collect();
    Config::bounded()
        .pool(format!("backends = [{entries}]"))
        .to_string()
}

#[test]
fn a_pool_may_have_100_000_backends() {
    let check = check_large(&with_backends(100_000));
    assert!(check.wait_for_exit().success());
}

#[test]
fn a_pool_may_not_have_more_than_100_000_backends() {
    let message = expect_failure(&check_large(&with_backends(100_001)), &["backends"]);
    assert!(message.replace(',', "").contains("100000"));
}
