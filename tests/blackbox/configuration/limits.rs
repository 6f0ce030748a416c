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

fn check_large(file: &str) -> Proxy {
    wait_while_working(spawn_on_file("check", file))
}

/// Allows a debug build ten seconds of CPU time, however slowly the machine grants it.
fn wait_while_working(check: Proxy) -> Proxy {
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

#[test]
fn a_pool_of_100_000_backends_may_set_every_field_in_either_notation() {
    let fields = |number: usize| {
        [
            format!("name = 'cache-{number}'"),
            format!(
                "address = '10.1.{}.{}:{}'",
                number % 250,
                number / 250 % 250,
                11211 + number / 62_500
            ),
            "weight = 1.5".into(),
            "tier = 'rack'".into(),
            "drain = false".into(),
            "max_connections = 1000".into(),
        ]
    };
    let start = Config::bounded().pool("tiers = [{ name = 'rack', weight = 1 }]");
    let inline = (0..100_000).map(|number| format!("  {{ {} }},\n", fields(number).join(", ")));
    let tables = (0..100_000)
        .map(|number| format!("\n[[pool.cache.backends]]\n{}\n", fields(number).join("\n")));
    for file in [
        start
            .clone()
            .pool(format!("backends = [\n{}]", inline.collect::<String>()))
            .to_string(),
        start.to_string() + &tables.collect::<String>(),
    ] {
        let check = check_large(&file);
        assert!(check.wait_for_exit().success());
        assert!(check.stdout().contains("backends 100000"));
    }
}

#[test]
fn a_file_that_would_take_gigabytes_is_refused_before_it_is_parsed() {
    let filled = |piece: &str| piece.repeat((31 << 20) / piece.len());
    let dotted = (0..1_000_000).map(|number| format!("k{number}.a.b.c.d.e = 1\n"));
    for (file, limit) in [
        (format!("a = [{}]", filled("1,")), "400000"),
        (format!("a = [{}]", filled("{b=1},")), "400000"),
        (format!("a = [{}]", filled("[],")), "400000"),
        (filled("[[listener]]\n"), "400000"),
        (dotted.collect(), "400000"),
        (filled("\n"), "6000000"),
    ] {
        // The limit on data leaves no room for parsing any of them.
        let check = Launch::args(["check", "--config", "$CONFIG"])
            .file(file)
            .under(&["prlimit", "--data=400000000"]);
        expect_failure(
            &wait_while_working(check.spawn()),
            &["hrw.toml:", limit, "memory"],
        );
    }
}

#[test]
fn a_huge_value_is_not_quoted_whole() {
    let file = good_but("'1h'", &format!("'{}'", "é".repeat(1 << 20)));
    expect_refusal(file, Some(10), &["with a unit"]);
}

// Comparing each listener with every other, or with every backend, would outlast the test's patience.
#[test]
fn many_listeners_may_share_a_large_pool() {
    let listener = |port| format!("[[listener]]\naddress = '127.0.0.1:{port}'\npool = 'cache'\n");
    let file = with_backends(30_000) + &(10_000..40_000).map(listener).collect::<String>();
    assert!(check_large(&file).wait_for_exit().success());
}
