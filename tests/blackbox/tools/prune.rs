//! `prune`, before real caches.

mod refusals;

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use crate::rig::*;
use crate::routed::Fleet;

const NAMES: [&str; 4] = ["a", "b", "c", "d"];
const KEYS: usize = 200;

fn prune(proxy: &Proxy, options: &str) -> Command {
    let mut command = binary();
    command.current_dir(proxy.directory());
    command.args(["prune", "--config"]).arg(proxy.config_path());
    command.args(options.split_whitespace());
    command
}

/// The sums of the report's keys, strays and deletions.
#[track_caller]
fn totals(proxy: &Proxy, options: &str) -> [usize; 3] {
    let finished = run(prune(proxy, options).arg("--json"));
    assert!(finished.status.success(), "{finished:?}");
    let report: Value = serde_json::from_str(&finished.stdout).unwrap();
    let rows = report["backends"].as_array().unwrap();
    ["keys", "strays", "deleted"].map(|column| {
        rows.iter()
            .map(|row| row[column].as_u64().unwrap() as usize)
            .sum()
    })
}

/// Writes `next.toml` beside the proxy's file.
fn write_next(proxy: &Proxy, config: &Config) -> PathBuf {
    let path = proxy.directory().join("next.toml");
    let text = (config
        .to_string()
        .replace("$LISTEN", &proxy.address.to_string()))
    .replace("$ADMIN", &proxy.admin.to_string());
    std::fs::write(&path, text).unwrap();
    path
}

/// What these tests do with all of [`keys`].
impl CacheClient {
    fn set_all(&mut self, value: &str) {
        keys().for_each(|key| self.set(&key, value));
    }

    fn count(&mut self, value: &str) -> usize {
        keys()
            .filter(|key| self.get(key).as_deref() == Some(value))
            .count()
    }
}

/// Half of them have a hash tag.
fn keys() -> impl Iterator<Item = String> {
    (0..KEYS / 2).flat_map(|number| [format!("key:{number}"), format!("{{key:{number}}}:cart")])
}

fn homed_on(name: &str) -> usize {
    let homes = Homes::equal(&NAMES);
    2 * (0..KEYS / 2)
        .filter(|number| homes.of(format!("key:{number}")) == name)
        .count()
}

fn fleets() -> impl Iterator<Item = (&'static str, Fleet)> {
    let starts = [
        ("redis", Fleet::redis as fn() -> Fleet),
        ("memcached", Fleet::memcached),
    ];
    starts
        .into_iter()
        .map(|(protocol, start)| (protocol, start()))
}

#[test]
fn no_old_value_comes_back_when_a_node_is_added_removed_and_added_again() {
    for (protocol, fleet) in fleets() {
        let Fleet {
            proxy,
            caches: _caches,
            config: four,
        } = fleet;
        let (three, moved) = (four.clone().without("d"), homed_on("d"));
        let mut client = CacheClient::to(protocol, proxy.address);
        proxy.reload(&three);
        client.set_all("first");
        proxy.reload(&four);
        client.set_all("second");

        assert_eq!(totals(&proxy, ""), [KEYS + moved, moved, 0]);
        let counted = run(&mut prune(&proxy, ""));
        assert!(
            counted.stdout.contains("Nothing was deleted") && counted.stderr.is_empty(),
            "{counted:?}"
        );
        assert_eq!(totals(&proxy, "--delete"), [KEYS + moved, moved, moved]);
        assert_eq!(client.count("second"), KEYS);
        proxy.reload(&three);
        assert_eq!(
            [client.count("first"), client.count("second")],
            [0, KEYS - moved]
        );

        client.set_all("third");
        write_next(&proxy, &four);
        let emptied = run(&mut prune(&proxy, "--next next.toml --delete"));
        assert!(emptied.status.success(), "{emptied:?}");
        assert!(
            emptied.stderr.contains("nobody else uses these caches")
                && emptied.stderr.contains("emptying d at")
        );
        assert_eq!(client.count("third"), KEYS);
        proxy.reload(&four);
        assert_eq!(
            [client.count("second"), client.count("third")],
            [0, KEYS - moved]
        );
    }
}

#[test]
fn a_dead_node_of_a_pinned_pool_does_not_keep_the_others_from_being_pruned() {
    for (protocol, fleet) in fleets() {
        let mut on_a = CacheClient::to(protocol, fleet.caches[0].address);
        on_a.set_all("old");
        fleet.caches[3].kill();
        fleet.proxy.wait_for_health("d", false);
        let partly = run(&mut prune(&fleet.proxy, ""));
        assert!(
            !partly.status.success() && partly.stderr.contains("d: cannot connect"),
            "{partly:?}"
        );

        write_next(&fleet.proxy, &fleet.config.without("d"));
        totals(&fleet.proxy, "--next next.toml --delete");
        assert_eq!(on_a.count("old"), homed_on("a"));
    }
}

#[test]
fn a_server_that_stays_under_a_new_name_and_address_keeps_the_keys_that_it_serves() {
    for (protocol, fleet) in fleets() {
        let mut client = CacheClient::to(protocol, fleet.proxy.address);
        client.set_all("live");
        let alias = refusals::alias_of(&fleet.caches[3]);
        write_next(
            &fleet.proxy,
            &fleet.config.without("d").backend("e", alias.address),
        );
        assert_eq!(
            totals(&fleet.proxy, "--next next.toml --delete"),
            [KEYS, 0, 0]
        );
        assert_eq!(client.count("live"), KEYS);
    }
}

/// Keys that text, escapes or line ends could spoil, each with its home.
fn awkward_keys() -> Vec<(Vec<u8>, String)> {
    let homes = Homes::equal(&NAMES);
    let long = "%é".repeat(82);
    let stems = [
        &b"a b"[..],
        b"a\r\nflush_all\r\n",
        b"\0\xff",
        b"%41+",
        b"\r\t",
        long.as_bytes(),
    ];
    let keys =
        (stems.iter()).flat_map(|stem| (b'a'..=b'p').map(move |last| [*stem, &[last]].concat()));
    keys.map(|key| (key.clone(), homes.of(key).to_owned()))
        .collect()
}

#[test]
fn binary_keys_are_pruned_in_every_redis_database() {
    let fleet = Fleet::redis();
    let mut on_a = RedisClient(connect(fleet.caches[0].address));
    for database in [0, 3, 15] {
        on_a.call(&format!("SELECT {database}"));
        for (key, _) in awkward_keys() {
            on_a.call_bytes(&[b"RPUSH", &key, b"item"]);
        }
    }
    totals(&fleet.proxy, "--delete");
    for database in [0, 3, 15] {
        on_a.call(&format!("SELECT {database}"));
        for (key, home) in awkward_keys() {
            let exists = on_a.call_bytes(&[b"EXISTS", &key]).unwrap() == b"1";
            assert_eq!(exists, home == "a", "{}", key.escape_ascii());
        }
    }
}

#[test]
fn binary_keys_are_pruned_in_memcached_with_or_without_versions() {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let spell = |key: &[u8]| match str::from_utf8(key) {
        Ok(text) if text.len() > 100 => (text.to_owned(), ""),
        _ => (BASE64_STANDARD.encode(key), " b"),
    };
    for options in [&[][..], &["--disable-cas"]] {
        let fleet = Fleet::start(
            "memcached",
            || Cache::memcached_with(options),
            |config| config,
        );
        let mut on_a = connect(fleet.caches[0].address);
        for (key, flag) in awkward_keys().iter().map(|(key, _)| spell(key)) {
            on_a.send(format!("ms {key} 1{flag}\r\nx\r\n"));
            assert_eq!(on_a.line().trim_end(), "HD");
        }
        totals(&fleet.proxy, "--delete");
        for (key, home) in awkward_keys() {
            let (spelled, flag) = spell(&key);
            on_a.send(format!("mg {spelled}{flag}\r\n"));
            assert_eq!(
                on_a.line().starts_with("HD"),
                home == "a",
                "{}",
                key.escape_ascii()
            );
        }
    }
}

#[test]
fn the_password_comes_from_a_file_and_is_never_shown() {
    let users = "--requirepass hunter2 --user janitor on >mop ~* +info +select +scan +watch +multi +unlink +exec";
    let cache = || Cache::redis_with(&users.split(' ').collect::<Vec<_>>());
    let fleet = Fleet::start("redis", cache, |config| config);
    let mut on_a = RedisClient(connect(fleet.caches[0].address));
    on_a.call("AUTH hunter2");
    CacheClient::Redis(on_a).set_all("old");
    for (file, text) in [
        ("right", "hunter2\r\n"),
        ("wrong", "hunter3"),
        ("mop", "mop"),
    ] {
        std::fs::write(fleet.proxy.directory().join(file), text).unwrap();
    }
    for (options, message) in [
        ("", "give --password-file"),
        ("--password-file wrong", "refused the login"),
        ("--password-file absent", "cannot be read"),
    ] {
        let finished = run(&mut prune(&fleet.proxy, options));
        assert!(
            !finished.status.success() && finished.stderr.contains(message),
            "{finished:?}"
        );
        assert!(!finished.stderr.contains("hunter"), "{finished:?}");
    }
    let strays = KEYS - homed_on("a");
    assert_eq!(
        totals(&fleet.proxy, "--password-file right"),
        [KEYS, strays, 0]
    );
    assert_eq!(
        totals(
            &fleet.proxy,
            "--password-file mop --username janitor --delete"
        )[2],
        strays
    );
    (fleet.proxy).reload(fleet.config.health("password_file = '$DIR/right'"));
    assert_eq!(totals(&fleet.proxy, ""), [KEYS - strays, 0, 0]);
}

#[test]
fn a_terminal_gets_a_progress_bar() {
    let fleet = Fleet::redis();
    CacheClient::to("redis", fleet.proxy.address).set_all("live");
    let line = format!(
        "stty cols 80 rows 24; {} prune --rate 200 --config {}",
        env!("CARGO_BIN_EXE_hrw-proxy"),
        fleet.proxy.config_path().display()
    );
    let mut script = Command::new(program("script"));
    let shown = run(script
        .env("TERM", "xterm")
        .args(["-qec", &line, "/dev/null"]));
    assert!(
        shown.status.success() && shown.stdout.contains("%, "),
        "{shown:?}"
    );
}

#[test]
fn caches_are_found_through_dns_and_at_unix_sockets() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("redis").display().to_string();
    let caches = [Cache::redis(), Cache::redis_with(&["--unixsocket", &path])];
    let (ip, port) = (caches[0].address.ip(), caches[0].address.port());
    let dns = Dns::start(&[
        format!("srv-host=_cache._tcp.test,a.test,{port}"),
        format!("host-record=a.test,{ip}"),
    ]);
    let config = (dns.add_to(Config::pinned()))
        .listener("key = 'request'")
        .pool("protocol = 'redis'")
        .pool("discover = [{ srv = '_cache._tcp.test' }]")
        .backend("b", format!("unix:{path}"));
    let proxy = Proxy::start(&config);
    for cache in &caches {
        CacheClient::to("redis", cache.address).set_all("value");
    }
    write_next(&proxy, &config);
    assert_eq!(totals(&proxy, "--next next.toml"), [2 * KEYS, KEYS, 0]);
    assert_eq!(totals(&proxy, "--delete"), [2 * KEYS, KEYS, KEYS]);
    assert_eq!(CacheClient::to("redis", proxy.address).count("value"), KEYS);
}
