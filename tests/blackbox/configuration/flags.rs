//! Running without a file, and flags over a file.

use super::*;

/// `run` on the rig's addresses, with these further words.
fn run_with(flags: &str) -> Launch {
    Launch::args(format!("run --listen $LISTEN --admin $ADMIN {flags}").split_whitespace())
}

fn workers(proxy: &Proxy) -> usize {
    proxy.metrics().values("hrw_worker_connections", &[]).len()
}

/// Starts a proxy from settings that `launch` passes on in its own way, and checks each of them.
fn every_setting_takes_effect(launch: fn(&[(&str, &str)]) -> Launch) {
    let fleet = NamedFleet::start(&[("a", 1.0), ("b", 3.1)]);
    let backends = format!(
        "a={} b={},weight=3.1",
        fleet.mocks[0].address, fleet.mocks[1].address
    );
    let proxy = launch(&[
        ("listen", "$LISTEN"),
        ("admin", "$ADMIN"),
        ("mode", "Bounded"),
        ("backends", &backends),
        ("epsilon", "0.5"),
        ("workers", "3"),
        ("log-format", "json"),
    ])
    .start();
    for key in (0..20).map(|number| format!("key:{number}")) {
        assert_eq!(proxy.backend_of(&key), fleet.homes.of(&key));
    }
    proxy.wait_until_idle();
    assert_eq!(
        proxy.metric(
            "hrw_backend_weight",
            &[("pool", "default"), ("backend", "b")]
        ),
        3.1
    );
    assert_eq!(proxy.metric("hrw_backend_cap", &[("backend", "a")]), 24.0);
    assert_eq!(workers(&proxy), 3);
    serde_json::from_str::<serde_json::Value>(&proxy.wait_for_log("ready")).expect("a JSON line");
}

#[test]
fn flags_alone_start_a_proxy() {
    every_setting_takes_effect(|settings| {
        let mut launch = Launch::args(["run"]);
        for (name, values) in settings {
            for value in values.split(' ') {
                launch = launch
                    .arg(format!("--{}", name.replace("backends", "backend")))
                    .arg(value);
            }
        }
        launch
    });
}

#[test]
fn variables_alone_start_a_proxy() {
    every_setting_takes_effect(|settings| {
        settings
            .iter()
            .fold(Launch::args(["run"]), |launch, (name, value)| {
                launch.env(
                    &format!("HRW_{}", name.to_uppercase().replace('-', "_")),
                    value,
                )
            })
    });
}

#[test]
fn a_flag_beats_a_variable_and_a_variable_beats_the_file() {
    let file = format!("{GOOD}[process]\nworkers = 1");
    let launch = || {
        Launch::args(["run"])
            .file(&file)
            .env("HRW_CONFIG", "$CONFIG")
    };
    assert_eq!(workers(&launch().start()), 1);
    assert_eq!(workers(&launch().env("HRW_WORKERS", 3).start()), 3);
    assert_eq!(
        workers(&launch().env("HRW_WORKERS", 3).arg("--workers=5").start()),
        5
    );
}

#[test]
fn a_list_of_backends_in_a_variable_may_be_loosely_spaced() {
    let list = format!(" a={0}  b={0}\nc={0}\r\n\td={0}\n", refusing());
    let proxy = run_with("--mode pinned").env("HRW_BACKENDS", list).start();
    assert_eq!(proxy.metric("hrw_pool_backends", &[]), 4.0);
}

/// Sets every variable that the subcommand's help names to `blank`.
fn with_blank_variables(launch: Launch, subcommand: &str, blank: &str) -> Launch {
    let help = run(binary().args([subcommand, "--help"])).stdout;
    let words = help.split([' ', '\n', '=', ']']);
    let names: Vec<_> = words.filter(|word| word.starts_with("HRW_")).collect();
    assert!(!names.is_empty(), "{help}");
    (names.into_iter()).fold(launch, |launch, name| launch.env(name, blank))
}

#[test]
fn an_empty_variable_is_not_set() {
    for blank in ["", " \n"] {
        let from_flags = run_with("--mode pinned --backend 127.0.0.1:1");
        let sidecar = "sidecar --key k --listen $LISTEN --admin $ADMIN --to".split(' ');
        let upstream = Mock::named("proxy");
        for (subcommand, launch) in [
            ("run", from_flags),
            ("run", Launch::config(GOOD)),
            ("sidecar", Launch::args(sidecar).arg(upstream.address)),
        ] {
            with_blank_variables(launch, subcommand, blank).start();
        }
        for subcommand in ["check", "route"] {
            let launch = with_blank_variables(Launch::args([subcommand]), subcommand, blank);
            expect_failure(&launch.spawn(), &["required", "--config"]);
        }
    }
}

#[test]
fn a_fatal_error_is_json_when_the_log_is() {
    let taken = Mock::named("other");
    let json = |file: &str| Launch::config(format!("{file}[log]\nformat = 'json'"));
    for (launch, cause) in [
        (json(GOOD).listen(taken.address), "cannot listen"),
        (json(&good_but("'bounded'", "'sticky'")), "sticky"),
        (json(&good_but("'bounded'", "bounded")), "hrw.toml:9"),
        (run_with("--log-format json"), "no backends"),
        (
            Launch::args(["run", "--config", "$CONFIG"]).env("HRW_LOG_FORMAT", "json"),
            "cannot read",
        ),
    ] {
        let log = expect_failure(&launch.spawn(), &[]);
        let lines = log
            .lines()
            .map(|line| serde_json::from_str(line).expect(line));
        let last: serde_json::Value = lines.collect::<Vec<_>>().pop().unwrap();
        assert_eq!(last["level"], "ERROR");
        assert!(last["timestamp"].is_string());
        assert!(last["message"].as_str().unwrap().contains(cause), "{last}");
    }
}

#[test]
fn the_key_source_and_the_probe_can_be_chosen() {
    let backend = Manual::start();
    let flags = format!(
        "--mode pinned --key client-ip --probe memcached --backend {}",
        backend.address
    );
    let proxy = run_with(&flags).start();
    let status = proxy.status();
    assert_eq!(status["listeners"][0]["key"], "client-ip");
    assert_eq!(
        status["pools"][0]["backends"][0]["name"],
        backend.address.to_string()
    );
    assert_eq!(backend.accept().line(), "version");
}

#[test]
fn wrong_flags_are_refused_with_the_reason() {
    let cases: [(&str, &[&str]); 9] = [
        ("--backend 127.0.0.1:1", &["--mode", "bounded", "pinned"]),
        (
            "--mode sticky --backend 127.0.0.1:1",
            &["sticky", "bounded", "pinned"],
        ),
        ("--mode bounded", &["--backend"]),
        ("--mode bounded --backend 127.0.0.1", &["port"]),
        ("--mode bounded --backend 127.0.0.1:1,weight=0", &["weight"]),
        (
            "--mode bounded --backend 127.0.0.1:1,wieght=2",
            &["wieght", "weight"],
        ),
        (
            "--mode bounded --backend a=127.0.0.1:1 --backend a=127.0.0.1:2",
            &["\"a\"", "its own"],
        ),
        (
            "--mode bounded --backend 127.0.0.1:1 --epsilon 0",
            &["epsilon"],
        ),
        (
            "--mode bounded --backend 127.0.0.1:1 --workers 0",
            &["workers"],
        ),
    ];
    for (flags, words) in cases {
        expect_failure(&run_with(flags).spawn(), words);
    }
}

#[test]
fn a_file_excludes_the_flags_that_describe_a_pool() {
    for flag in [
        "--mode=pinned",
        "--backend=127.0.0.1:1",
        "--listen=$LISTEN",
        "--epsilon=1",
    ] {
        let (name, _) = flag.split_once('=').unwrap();
        expect_failure(&Launch::config(GOOD).arg(flag).spawn(), &["--config", name]);
    }
}
