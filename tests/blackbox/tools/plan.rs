//! `plan` with lists of keys, and for changes that give no key a new home.

use serde_json::{Value, json};

use super::{Files, THREE, fleet};
use crate::rig::*;

fn by_request(config: Config) -> Config {
    config
        .listener("key = 'request'")
        .pool("protocol = 'redis'")
}

fn pinned() -> Config {
    fleet(&THREE).pool("mode = 'pinned'")
}

fn draining(config: Config) -> Config {
    config.backend_with("cache-a", "127.0.0.1:1", "drain = true")
}

/// Each effect's outcomes and share.
fn effects(old: &Config, new: &Config) -> Vec<String> {
    let report = Files::new(old, new).json("plan old.toml new.toml --json");
    let describe = |effect: &Value| {
        let share = effect["share"].as_f64();
        let share = share.map_or("some".into(), |share| format!("{share:.3}"));
        format!("{} {share}", effect["outcomes"]).replace(['"', '[', ']'], "")
    };
    let effects = report["pools"][0]["effects"].as_array().unwrap();
    effects.iter().map(describe).collect()
}

#[test]
fn each_listed_key_has_the_fate_that_the_proxy_gives_it() {
    let backends = NamedFleet::start(&[&THREE[..], &[("cache-d", 2.0)]].concat());
    let all = backends.add_to(Config::pinned());
    let proxy = Proxy::start(all.clone().without("cache-d"));
    let keys: Vec<_> = (0..40).map(|number| format!("tenant-{number}")).collect();
    let before: Vec<_> = keys.iter().map(|key| proxy.backend_of(key)).collect();
    let old = proxy.directory().join("old.toml");
    std::fs::copy(proxy.config_path(), &old).unwrap();
    proxy.reload(all.backend_with("cache-a", backends.mocks[0].address, "drain = true"));

    let planned = run(binary()
        .arg("plan")
        .arg(old)
        .arg(proxy.config_path())
        .args(&keys));
    let mut expected = String::new();
    for (key, from) in keys.iter().zip(&before) {
        let (to, fate) = match backends.homes.of(key) {
            "cache-a" => {
                proxy.connect(key).expect_reset();
                ("cache-a".to_owned(), "refused")
            }
            "cache-d" => (proxy.backend_of(key), "moves"),
            _ => (proxy.backend_of(key), "stays"),
        };
        expected += &format!("{key}\t{from}\t{to}\t{fate}\n");
    }
    assert_eq!(planned.stdout, expected);
    let moved = expected.matches("moves").count();
    assert!(moved > 0 && expected.contains("refused") && expected.contains("stays"));
    assert_eq!(planned.stderr, format!("{moved} of 40 keys move\n"));
}

#[test]
fn lists_are_read_as_route_reads_them() {
    let files = Files::new(&fleet(&THREE), &fleet(&THREE[..2]));
    let typed = files.text("plan old.toml new.toml a ключ user:42");
    for source in ["-", "input"] {
        let line = format!("plan old.toml new.toml --keys {source}");
        assert_eq!(
            files.feed(&line, "\u{feff}a\r\n\r\nключ\r\nuser:42").stdout,
            typed
        );
        files.assert_refuses(&line, b"\xff\xfea\0\n\0", "UTF-16");
        files.assert_refuses(&line, &[b'k'; 1025], "line 1: a key has 1 to 1024 bytes");
    }
    files.assert_refuses(
        "plan old.toml new.toml --keys absent",
        b"",
        "cannot read absent",
    );
    let [hex, text] =
        ["--hex 6b31", "k1"].map(|key| files.json(&format!("plan old.toml new.toml --json {key}")));
    assert_eq!([&hex["from"], &hex["to"]], [&text["from"], &text["to"]]);
}

#[test]
fn a_hash_tag_counts_only_in_a_pool_that_is_routed_by_request() {
    let key = Homes::new(&THREE).key_for(&["cache-c"]);
    let homes = |old: Config, new: Config| {
        let list: String = (0..20).map(|item| format!("{{{key}}}:{item}\n")).collect();
        let planned = Files::new(&old, &new).feed("plan old.toml new.toml --keys -", list);
        planned.stdout.matches("\tcache-c\t").count()
    };
    let (old, new) = (fleet(&THREE), fleet(&THREE[..2]));
    assert_eq!(homes(by_request(old.clone()), by_request(new.clone())), 20);
    assert!(homes(old.clone(), new.clone()) < 20);
    let advice = Files::new(&by_request(old), &by_request(new)).text("plan old.toml new.toml");
    assert!(
        advice.contains("hrw-proxy prune") && !advice.contains("Flush"),
        "{advice}"
    );
}

#[test]
fn changes_that_move_no_key_say_what_is_refused_cold_or_stale() {
    let (bounded, routed) = (|| fleet(&THREE), || by_request(fleet(&THREE)));
    let redis = || pinned().pool("protocol = 'redis'");
    let fixed = |home| {
        let key = Homes::new(&THREE).key_for(home);
        (pinned().listener("key = 'fixed'")).listener(format!("fixed_key = '{key}'"))
    };
    let cases: Vec<(Config, Config, &[&str])> = vec![
        (pinned(), pinned(), &[]),
        (pinned(), draining(pinned()), &["refused 0.250"]),
        (draining(pinned()), pinned(), &[]),
        (bounded(), draining(bounded()), &["cold,may-be-stale 0.250"]),
        (draining(bounded()), bounded(), &["may-be-stale 0.250"]),
        (routed(), draining(routed()), &["cold 0.250"]),
        (draining(routed()), routed(), &["cold 0.250"]),
        (fleet(&THREE[..1]), draining(fleet(&[])), &["refused 1.000"]),
        (
            pinned(),
            pinned().backend("cache-b", "127.0.0.1:9"),
            &["cold,may-be-stale 0.250"],
        ),
        (
            pinned().backend("cache-b", "b.test:9"),
            pinned().backend("cache-b", "B.test:9"),
            &[],
        ),
        (pinned(), bounded(), &["may-be-stale 1.000"]),
        (bounded(), pinned(), &["may-be-stale 1.000"]),
        (pinned(), redis(), &["refused some"]),
        (redis(), pinned(), &[]),
        (
            redis(),
            redis().pool("protocol = 'memcached'"),
            &["refused 1.000"],
        ),
        (
            routed().pool("split_transactions = true"),
            routed(),
            &["refused some"],
        ),
        (
            pinned(),
            pinned().listener("key = 'client-ip'"),
            &["refused some", "cold,may-be-stale 0.625"],
        ),
        (
            redis(),
            by_request(pinned()),
            &["refused some", "refused some", "cold,may-be-stale 0.625"],
        ),
        (
            fixed(&["cache-a"]),
            fixed(&["cache-b"]),
            &["cold,may-be-stale 1.000"],
        ),
        (
            fixed(&["cache-a", "cache-b"]),
            fixed(&["cache-a", "cache-c"]),
            &[],
        ),
        (
            pinned(),
            pinned().listener("length_bytes = 4"),
            &["refused 1.000"],
        ),
        (
            pinned(),
            pinned().listener("max_key_bytes = 4"),
            &["refused some"],
        ),
        (
            pinned(),
            pinned().listener("address = '127.0.0.1:7401'"),
            &["refused some"],
        ),
    ];
    for (old, new, expected) in cases {
        assert_eq!(effects(&old, &new), expected, "{old}\n{new}");
    }
}

#[test]
fn only_tagged_keys_keep_their_place_when_requests_take_over_from_a_header() {
    let files = Files::new(&pinned(), &by_request(pinned()));
    let home = Homes::new(&THREE).of("tenant").to_owned();
    assert_eq!(
        files.text("plan old.toml new.toml {tenant}:cart tenant"),
        format!(
            "{{tenant}}:cart\t{home}\t{home}\tstays\ntenant\t-\t{home}\tmoves,cold,may-be-stale\n"
        )
    );
}

#[test]
fn a_listener_that_gets_another_pool_is_a_change_from_the_one_to_the_other() {
    let files = Files::three();
    let renamed = fleet(&THREE[..2])
        .to_string()
        .replace("pool.cache", "pool.next");
    std::fs::write(
        files.0.path().join("new.toml"),
        renamed.replace("'cache'", "'next'"),
    )
    .unwrap();
    let pools = &files.json("plan old.toml new.toml --json")["pools"];
    assert_eq!(pools.as_array().unwrap().len(), 1);
    assert_eq!(
        [
            &pools[0]["was"],
            &pools[0]["pool"],
            &pools[0]["moved_share"]
        ],
        [&json!("cache"), &json!("next"), &json!(0.5)]
    );
}
