//! An option that has no effect where it is written gets a warning, and the file still loads.

use super::*;

fn warnings(file: impl ToString) -> Vec<String> {
    let check = spawn_on_file("check", file.to_string());
    assert!(check.wait_for_exit().success());
    check.log().lines().map(str::to_owned).collect()
}

/// `check` and `run` must each give one warning, at the line that begins with `line`.
#[track_caller]
fn expect_warning(file: impl ToString, line: &str, reason: &str) {
    let file = file.to_string();
    let index = file.lines().position(|text| text.starts_with(line));
    let place = format!("hrw.toml:{}: ", index.unwrap() + 1);
    let [warning] = &warnings(&file)[..] else {
        panic!("not one warning for:\n{file}");
    };
    let (_, message) = warning.split_once(&place).expect(warning);
    assert!(message.contains(reason), "{warning}");

    let proxy = Launch::config(&file).spawn();
    proxy.wait_for_log(" ready");
    assert!(
        proxy
            .wait_for_log(&format!("{place}{message}"))
            .contains("WARN")
    );
}

fn bounded() -> Config {
    Config::bounded().backend("a", refusing())
}

fn pinned() -> Config {
    bounded().pool("mode = 'pinned'")
}

#[test]
fn each_option_of_bounded_mode_is_reported_in_a_pinned_pool() {
    let options = [
        "epsilon = 0.25",
        "min_share = 4",
        "overflow = 'classic'",
        "jitter = 2",
        "slow_start = '5s'",
        "failover_timeout = '1s'",
        "rebalance = true",
        "rebalance_quiet = '1s'",
        "rebalance_per_second = 5",
    ];
    for option in options {
        expect_warning(pinned().pool(option), option, "no effect in a pinned pool");
    }
    assert_eq!(
        warnings(options.iter().fold(bounded(), Config::pool)),
        [""; 0]
    );
    let turned_off = pinned().pool("rebalance = false").pool("slow_start = '0s'");
    assert_eq!(warnings(turned_off), [""; 0]);
}

#[test]
fn an_option_is_reported_until_what_it_depends_on_is_set() {
    type Setter = fn(Config, &'static str) -> Config;
    let by_address = || bounded().listener("key = 'client-ip'");
    let cases: [(Config, Setter, _, _); 6] = [
        (
            bounded(),
            Config::pool,
            "rebalance_quiet = '1s'",
            "rebalance = true",
        ),
        (
            bounded(),
            Config::pool,
            "rebalance_per_second = 1",
            "rebalance = true",
        ),
        (
            bounded(),
            Config::pool,
            "send_length_bytes = 4",
            "send_header = true",
        ),
        (
            by_address(),
            Config::listener,
            "length_bytes = 4",
            "key = 'header'",
        ),
        (
            by_address(),
            Config::listener,
            "max_key_bytes = 9",
            "key = 'header'",
        ),
        (
            by_address(),
            Config::listener,
            "header_timeout = '1s'",
            "proxy_protocol_from = ['::1']",
        ),
    ];
    for (config, set, option, needed) in cases {
        let config = set(config, option);
        expect_warning(&config, option, needed.split(' ').next().unwrap());
        assert_eq!(warnings(set(config, needed)), [""; 0]);
    }
}

#[test]
fn unused_options_of_the_process_are_reported() {
    let no_admin = bounded().set("admin", "enabled = false");
    expect_warning(&no_admin, "address = '$ADMIN'", "enabled = false");
    let no_admin = |config: Config| {
        config
            .to_string()
            .replace("address = '$ADMIN'", "enabled = false")
    };
    let shown = bounded().set("log", "show_keys = true");
    expect_warning(no_admin(shown), "show_keys", "access log");
    let required = bounded().pool("required_for_ready = true");
    expect_warning(no_admin(required), "required_for_ready", "admin port");

    let limits = bounded().set("limits", "max_connections = 5");
    let waiting = limits.set("limits", "max_waiting = 6");
    expect_warning(waiting, "max_waiting", "above `max_connections`");

    let dns = bounded().set("dns", "refresh = '1s'");
    expect_warning(&dns, "refresh", "host name");
    assert_eq!(warnings(dns.backend("b", "localhost:1")), [""; 0]);
}

#[test]
fn a_pool_without_a_listener_and_a_tier_without_a_backend_are_reported() {
    let spare = "[pool.spare]\nmode = 'pinned'\nbackends = [{ address = '127.0.0.1:3' }]";
    expect_warning(format!("{GOOD}{spare}"), "[pool.spare]", "no listener");

    let tiers = bounded()
        .backend_with("a", refusing(), "tier = 'x'")
        .pool("tiers = [{ name = 'x', weight = 1 }, { name = 'y', weight = 1 }]");
    expect_warning(tiers, "tiers", "tier \"y\"");
}

#[test]
fn a_flag_without_effect_is_reported() {
    let flags =
        "run --mode pinned --epsilon 0.5 --backend 127.0.0.1:1 --listen $LISTEN --admin $ADMIN";
    let proxy = Launch::args(flags.split(' ')).start();
    proxy.wait_for_log("the command line: `epsilon` has no effect");
}

#[test]
fn a_mistake_that_is_repeated_gets_at_most_100_warnings() {
    let pool = |number| {
        format!("[pool.p{number}]\nmode = 'pinned'\nbackends = [{{ address = 'unix:/a' }}]\n")
    };
    let warnings = warnings(GOOD.to_owned() + &(0..150).map(pool).collect::<String>());
    assert_eq!(warnings.len(), 101);
    assert!(warnings[100].contains("50 more"));
}
