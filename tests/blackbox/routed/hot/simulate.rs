//! `hrw-proxy simulate --key request`.

use serde_json::Value;
use tempfile::TempDir;

use super::*;

/// Runs with `file` as the file `file`.
fn simulate(flags: &str, file: impl AsRef<[u8]>) -> Finished {
    let directory = TempDir::new().unwrap();
    std::fs::write(directory.path().join("file"), file).unwrap();
    run(binary()
        .current_dir(directory.path())
        .arg("simulate")
        .args(flags.split(' ')))
}

#[track_caller]
fn report(flags: &str, file: impl AsRef<[u8]>) -> Value {
    let finished = simulate(&format!("--json --epsilon 0.25 {flags}"), file);
    assert_eq!(finished.stderr, "");
    serde_json::from_str(&finished.stdout).unwrap()
}

/// A second's requests: one key has half, and 1% are writes.
fn trace(line: impl Fn(f64, &str, &str) -> String) -> String {
    let request = |number: u32| {
        let key = if number.is_multiple_of(2) { 0 } else { number };
        let command = if number % 100 == 50 { "set" } else { "get" };
        line(
            f64::from(number) / 10_000.0,
            command,
            &format!("user:{key}"),
        )
    };
    (0..10_000).map(request).collect()
}

#[test]
fn a_trace_gives_one_result_however_it_was_saved() {
    let flags = "--key request --trace file";
    let at_rate = format!("{flags} --rate 10000");
    let plain = trace(|_, command, key| format!("{command} {key}\n"));
    let clean = report(&at_rate, &plain);
    let figure = |name: &str| clean["results"][0][name].as_f64().unwrap();
    assert!(
        figure("plain_peak_load") > 2.5 && figure("peak_load") <= 1.25,
        "{clean}"
    );
    assert!((0.3..0.5).contains(&figure("copied_share")), "{clean}");
    assert_eq!(
        (&clean["requests"], &clean["write_share"]),
        (&10_000.into(), &0.01.into())
    );

    let sheet = trace(|_, command, key| format!("\"{}\",\"{key}\",\r\n", command.to_uppercase()));
    for saved in [
        format!("\u{feff}Command,Key\r\n{sheet}"),
        format!("# From Monday\n\n{}", plain.trim_end()),
        trace(|_, command, key| format!("  {command}\t{key} \n \n")),
    ] {
        assert_eq!(report(&at_rate, &saved), clean, "{saved:.60}");
    }
    let timed = trace(|at, command, key| format!("{at};{command};{key}\n"));
    assert_eq!(report(flags, format!("time;op;key\n{timed}")), clean);
    let bare = report(flags, "key\n17\nget\n\"a b\"\nmget a b\nset a value\n");
    assert_eq!(bare["requests"], 6);
}

#[test]
fn a_hash_tag_decides_the_home_but_each_key_has_its_own_heat() {
    let tagged: String = (0..5000)
        .map(|number| format!("{{one}}:{number}\n"))
        .collect();
    let report = report("--key request --weights 1,1,1,1 --trace file", tagged);
    assert_eq!(report["results"][0]["peak_load"], 4.0);
    assert_eq!(report["results"][0]["copied_share"], 0.0);
}

#[test]
fn a_pool_that_routes_by_request_is_simulated_so_with_its_max_stale() {
    let copied = |max_stale: &str| {
        let config = (one_worker(Redis).pool("mode = 'bounded'").pool(max_stale))
            .listener("address = '127.0.0.1:7400'")
            .set("admin", "address = '127.0.0.1:9400'")
            .backend("a", "127.0.0.1:1")
            .backend("b", "127.0.0.1:2");
        let flags = "-c file --viral-share 0.6 --keys 1000 --rate 10000 --seconds 1";
        report(flags, config.to_string())["results"][0]["copied_share"]
            .as_f64()
            .unwrap()
    };
    assert!(copied("max_stale = '50ms'") > 0.1);
    assert_eq!(copied("max_stale = '0s'"), 0.0);
}

#[test]
fn what_cannot_be_simulated_is_refused_with_the_cause() {
    let refused = |flags: &str, file: &[u8], words: &str| {
        let finished = simulate(flags, file);
        assert!(
            !finished.status.success() && finished.stdout.is_empty(),
            "{flags}"
        );
        has(&finished.stderr, words);
    };
    for (file, words) in [
        (&b""[..], "no requests"),
        (b"\x1f\x8b\x08", "gzip"),
        (b"\xff\xfeg\0e\0t\0", "UTF-16"),
        (b"g\0e\0t\0", "UTF-8"),
        (b"get a\rget b\r", "carriage return"),
        (b"get a\nfetch b\n", "`fetch b`"),
        (b"a,17\n", "double quotes"),
        (b"get \"a\n", "not closed"),
        (b"1 get a\nget b\n", "every line has a time"),
        (b"9 get a\n1 get b\n", "sort -n"),
        (b"0 get a\n1e18 get b\n", "in seconds"),
        (b"{\"start_us\":1,\"key\":\"a\"}\n", "`get KEY`"),
    ] {
        refused("--key request --trace file", file, words);
    }
    for (flags, words) in [
        ("--workers 2", "without --key request"),
        ("--key request --fail cache-1", "--fail has no effect"),
        ("--key request --workload pools", "about connections"),
        ("--key request --format svg", "no chart"),
        ("--key request --seconds 4000000", "requests in all"),
        ("--key request --trace file --writes 0.1", "its own writes"),
        ("--key request --trace file --rate 5", "has times"),
    ] {
        refused(flags, b"1 get a\n", words);
    }
}
