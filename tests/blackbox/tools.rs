//! `route`, `plan`, `prune` and `simulate`.

mod plan;
mod prune;

use std::fs::{self, File};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::rig::{Config, Dns, Finished, NamedFleet, Proxy, binary, eventually, run};

const THREE: [(&str, f64); 3] = [("cache-a", 1.0), ("cache-b", 1.0), ("cache-c", 2.0)];

/// These commands open no socket, so the addresses are never used.
fn fleet(weights: &[(&str, f64)]) -> Config {
    let config = (Config::bounded().listener("address = '127.0.0.1:7400'"))
        .set("admin", "address = '127.0.0.1:9400'");
    (weights.iter().zip(1..)).fold(config, |config, ((name, weight), port)| {
        config.backend_with(
            name,
            format!("127.0.0.1:{port}"),
            format!("weight = {weight}"),
        )
    })
}

/// A directory with `old.toml` and `new.toml`, in which commands run.
struct Files(TempDir);

impl Files {
    fn new(old: &Config, new: &Config) -> Self {
        let files = Self(TempDir::new().unwrap());
        fs::write(files.0.path().join("old.toml"), old.to_string()).unwrap();
        fs::write(files.0.path().join("new.toml"), new.to_string()).unwrap();
        files
    }

    fn three() -> Self {
        Self::new(&fleet(&THREE), &fleet(&THREE))
    }

    fn command(&self, line: &str) -> Command {
        let mut command = binary();
        command.current_dir(self.0.path()).args(line.split(' '));
        command
    }

    fn feed(&self, line: &str, input: impl AsRef<[u8]>) -> Finished {
        let path = self.0.path().join("input");
        fs::write(&path, input).unwrap();
        let output = self
            .command(line)
            .stdin(File::open(path).unwrap())
            .output()
            .unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Finished {
            status: output.status,
            stdout,
            stderr,
        }
    }

    #[track_caller]
    fn text(&self, line: &str) -> String {
        let finished = run(&mut self.command(line));
        assert!(finished.status.success(), "{finished:?}");
        finished.stdout
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.text(line)).unwrap()
    }

    #[track_caller]
    fn assert_refuses(&self, line: &str, input: &[u8], message: &str) {
        let finished = self.feed(line, input);
        let refused = matches!(finished.status.code(), Some(1 | 2)) && finished.stdout.is_empty();
        assert!(
            refused && finished.stderr.contains(message),
            "{line}: {finished:?}"
        );
    }
}

#[test]
fn route_names_the_backend_that_the_proxy_uses() {
    let backends = NamedFleet::start(&THREE);
    let proxy = Proxy::start(backends.add_to(Config::bounded()));
    let keys: Vec<_> = (0..20).map(|number| format!("user:{number}")).collect();
    let routed = run(binary()
        .args(["route", "--config"])
        .arg(proxy.config_path())
        .args(&keys));
    let served: Vec<_> = keys
        .iter()
        .map(|key| format!("{key}\t{}\n", proxy.backend_of(key)))
        .collect();
    assert_eq!(routed.stdout, served.concat());
}

#[test]
fn route_reads_keys_as_people_save_them_and_keeps_each_on_its_line() {
    let files = Files::three();
    let saved = files
        .feed("route -c old.toml", "\u{feff}a\r\n\r\nключ\r\nuser:42")
        .stdout;
    assert_eq!(saved, files.text("route -c old.toml a ключ user:42"));

    let home = &files.json("route -c old.toml --json --hex 6109ff")["home"];
    let binary_key = files.feed("route -c old.toml", b"a\t\xff\n").stdout;
    assert_eq!(
        binary_key,
        format!("a\\t\\xff\t{}\n", home.as_str().unwrap())
    );
}

#[test]
fn route_gives_the_whole_ranking_with_scores() {
    let tiered = (fleet(&[])
        .pool("tiers = [{ name = 'x', weight = 1 }, { name = 'y', weight = 2 }]"))
    .backend_with("a", "127.0.0.1:1", "tier = 'x'")
    .backend_with("b", "127.0.0.1:2", "tier = 'y'");
    let files = Files::new(
        &fleet(&[("cache-a", 1.0), ("cache-b", 1.0), ("cache-c", 3.1)]),
        &tiered,
    );
    let route = files.json("route -c old.toml --ranking --json user:42");
    let places = route["ranking"].as_array().unwrap().iter();
    let places = places.map(|place| {
        format!(
            "{} {:.4}",
            place["backend"],
            place["score"].as_f64().unwrap()
        )
    });
    assert!(
        places.eq([
            r#""cache-b" 2.1338"#,
            r#""cache-c" 1.6591"#,
            r#""cache-a" 0.8866"#
        ]),
        "{route}"
    );

    let text = files.text("route -c new.toml --ranking user:42");
    assert!(
        text.lines().map(|line| line.split('\t').count()).eq([5, 5]),
        "{text}"
    );
}

#[test]
fn plan_shows_what_a_newcomer_takes_from_whom() {
    let files = Files::new(
        &fleet(&THREE),
        &fleet(&[&THREE[..], &[("cache-d", 2.0)]].concat()),
    );
    let expected = "\
pool cache: 33.33% of keys move

backend  before  after   loses   gains
cache-a  25.00%  16.67%  8.33%   -
cache-b  25.00%  16.67%  8.33%   -
cache-c  50.00%  33.33%  16.67%  -
cache-d  -       33.33%  -       33.33%

from     to       keys
cache-c  cache-d  16.67%
cache-a  cache-d  8.33%
cache-b  cache-d  8.33%

Flush first, unless empty or the data never changes: cache-d
";
    assert_eq!(files.text("plan old.toml new.toml"), expected);
    let back = &files.json("plan new.toml old.toml --json")["pools"][0];
    assert_eq!(back["flush"], json!(["cache-a", "cache-b", "cache-c"]));
    let same = &files.json("plan old.toml old.toml --json")["pools"][0];
    assert_eq!(
        [&same["moved_share"], &same["moves"], &same["flush"]],
        [&json!(0.0), &json!([]), &json!([])]
    );
}

#[test]
fn plan_suggests_weights_from_capacities() {
    let files = Files::three();
    for (small, large) in [
        ("a=64GB", "c=200GB"),
        ("65536MiB", "200gib"),
        ("0.5", "1.55"),
    ] {
        let backends = &files.json(&format!(
            "plan --json --capacity {small} --capacity {large}"
        ))["backends"];
        assert_eq!([&backends[0]["weight"], &backends[1]["weight"]], [1.0, 3.1]);
    }
}

#[test]
fn simulate_compares_modes_and_rules_in_each_format() {
    let files = Files::three();
    let line = "simulate --workload viral --connections 6000 --live 600 --keys 300 --writes 0.1 --epsilon 0.25,auto";
    let results = &files.json(&format!("{line} --json"))["results"];
    let figure = |row: usize, name: &str| results[row][name].as_f64().unwrap();
    let (pinned, hot_first, classic) = (0, 1, 3);
    assert_eq!(
        [&results[classic]["overflow"], &results[4]["epsilon"]],
        ["classic", "auto"]
    );
    assert!(figure(hot_first, "miss_ratio") < figure(classic, "miss_ratio"));
    assert!(figure(hot_first, "peak_load") < 1.3 && figure(pinned, "peak_load") > 1.5);
    assert!(figure(hot_first, "stale_ratio") > 0.0 && figure(pinned, "stale_ratio") == 0.0);

    let misses = format!(" {:.2}% ", figure(hot_first, "miss_ratio") * 100.0);
    assert!(
        files
            .text(line)
            .lines()
            .any(|row| row.contains("hot-first") && row.contains(&misses))
    );
    assert_eq!(
        files
            .text(&format!("{line} --format svg"))
            .matches("<path")
            .count(),
        10
    );
}

#[test]
fn simulate_replays_the_access_log_of_the_proxy() {
    let backends = NamedFleet::start(&THREE);
    let proxy =
        Proxy::start(backends.add_to(Config::bounded().set("log", "access = '$DIR/access.log'")));
    for number in 0..40 {
        proxy.backend_of(format!("user:{}", number % 4));
    }
    let read = || fs::read_to_string(proxy.directory().join("access.log")).unwrap_or_default();
    eventually("40 lines are logged", || read().matches('\n').count() == 40);

    let line = "simulate -c old.toml --trace - --json --warm-up 0 --cache-share 10";
    let report: Value = serde_json::from_str(&Files::three().feed(line, read()).stdout).unwrap();
    assert_eq!([&report["connections"], &report["keys"]], [40, 4]);
    assert_eq!(report["results"][0]["miss_ratio"], 0.1);
}

#[test]
fn bad_input_is_refused_with_the_cause() {
    let dns = Dns::start(&[]);
    let discovering = fleet(&THREE).pool("discover = [{ dns = 'caches.test:11211' }]");
    let files = Files::new(&fleet(&THREE), &dns.add_to(discovering));
    for (line, message) in [
        ("route -c new.toml a", "cannot resolve caches.test"),
        ("plan old.toml new.toml", "cannot resolve caches.test"),
        ("simulate -c new.toml", "cannot resolve caches.test"),
        ("route -c old.toml --pool other a", "no pool \"other\""),
        ("route -c old.toml --hex abc", "pairs of the digits"),
        ("plan old.toml", "<NEW>"),
        ("plan old.toml missing.toml", "missing.toml"),
        ("plan --capacity 0GB", "above 0"),
        ("plan --capacity 64 --capacity 200GB", "have a unit"),
        ("simulate --epsilon 0", "above 0"),
        ("simulate --weights 1,nan", "out of range"),
        ("simulate --connections 99999999999", "is not in"),
        ("simulate --requests 1000", "requests in all"),
        ("simulate --fail nobody", "no backend is named"),
        (
            "simulate --trace old.toml",
            "old.toml: line 1 is not an access log record",
        ),
    ] {
        files.assert_refuses(line, b"", message);
    }
}

#[test]
fn route_refuses_input_that_is_not_keys_which_a_client_could_send() {
    let files = Files::new(&fleet(&THREE), &fleet(&THREE).listener("max_key_bytes = 4"));
    let gzip = Command::new("gzip")
        .arg("--stdout")
        .arg(files.0.path().join("old.toml"))
        .output();
    for (input, message) in [
        (&b"\xff\xfea\0\n\0"[..], "UTF-16"),
        (&gzip.unwrap().stdout, "gzip"),
        (b"a\rb\rc\r", "line 1 has a carriage return"),
        (&b"a\r".repeat(100_000), "line 1 has a carriage return"),
        (&[b'k'; 1025], "line 1: a key has 1 to 1024 bytes"),
        (&[b'k'; 200_000], "line 1: a key has 1 to 1024 bytes"),
    ] {
        files.assert_refuses("route -c old.toml", input, message);
    }
    files.assert_refuses("route -c new.toml abcde", b"", "max_key_bytes");
    assert!(
        files
            .text("route -c new.toml --hex 610d6263")
            .starts_with("610d6263\tcache-")
    );
}

#[test]
fn the_tools_see_discovered_backends_as_the_proxy_does() {
    let backends = NamedFleet::start(&THREE);
    let records = backends
        .mocks
        .iter()
        .zip(THREE)
        .flat_map(|(mock, (name, weight))| {
            let (ip, port) = (mock.address.ip(), mock.address.port());
            [
                format!("srv-host=_cache._tcp.test,{name}.test,{port},0,{weight}"),
                format!("host-record={name}.test,{ip}"),
            ]
        });
    let dns = Dns::start(&records.collect::<Vec<_>>());
    let discovering =
        |config: Config| dns.add_to(config.pool("discover = [{ srv = '_cache._tcp.test' }]"));
    let proxy = Proxy::start(discovering(Config::pinned()));
    let files = Files::new(
        &discovering(fleet(&[])),
        &discovering(fleet(&[("new", 4.0)])),
    );
    for key in (0..20).map(|number| format!("user:{number}")) {
        let expected = format!("{key}\t{}.test:", proxy.backend_of(&key));
        assert!(
            files
                .text(&format!("route -c old.toml {key}"))
                .starts_with(&expected)
        );
    }
    assert!(
        files
            .text("plan old.toml new.toml")
            .contains("50.00% of keys move")
    );
    let last = format!("cache-c.test:{}", backends.mocks[2].address.port());
    let report = files.json(&format!(
        "simulate -c old.toml --connections 500 --live 50 --json --fail {last}"
    ));
    assert_eq!(report["connections"], 500);
}
