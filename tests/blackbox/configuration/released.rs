//! What the manual of 0.1.0 describes still works. The files in `released/` record that version, and
//! must not be changed to make a test pass.

use std::collections::BTreeSet;

use super::*;

const OPTIONS: &str = include_str!("released/options.toml");

#[test]
fn every_other_documented_value_is_still_valid() {
    let values = [
        ("relay = \"auto\"", &["'copy'", "'splice'"][..]),
        ("format = \"text\"", &["'json'"]),
        ("level = \"info\"", &["'error'", "'warn'", "'debug'"]),
        ("access = \"stdout\"", &["'/var/log/hrw-proxy/access.log'"]),
        ("key = \"header\"", &["'client-ip'", "'sni'"]),
        ("length_bytes = 2", &["4"]),
        ("epsilon = 0.25", &["'auto'"]),
        ("min_share = 16", &["0"]),
        ("overflow = \"hot-first\"", &["'classic'"]),
        ("slow_start = \"30s\"", &["'0s'"]),
        ("idle_timeout = \"off\"", &["'250ms'", "'2m'"]),
        ("half_close_timeout = \"30s\"", &["'off'"]),
        ("keepalive = \"60s\"", &["'off'"]),
        ("probe = \"tcp\"", &["'memcached'", "'redis'"]),
        ("mode = \"bounded\"", &["'pinned'"]),
        ("enabled = true", &["false"]),
    ];
    for (setting, others) in values {
        assert!(OPTIONS.contains(setting), "{setting}");
        let (name, _) = setting.split_once('=').unwrap();
        for value in others {
            expect_valid(OPTIONS.replace(setting, &format!("{name}= {value}")));
        }
    }
    expect_valid(OPTIONS.replace("= false", "= true"));
    expect_valid(format!(
        "{OPTIONS}discover = [
           {{ srv = '_memcache._tcp.memcached.test', tier = 'rack-1', max_connections = 9 }},
           {{ dns = 'spare-caches.test:11211', tier = 'rack-2', weight = 0.5 }},
         ]"
    ));
}

#[test]
fn no_key_has_moved() {
    for line in include_str!("released/homes.tsv").lines() {
        let (pool, expected) = line.split_once('\t').unwrap();
        let (key, _) = expected.split_once('\t').unwrap();
        let route = Launch::args(["route", "--config", "$CONFIG", "--pool", pool, key]);
        let route = route.file(OPTIONS).spawn();
        assert!(route.wait_for_exit().success());
        assert_eq!(route.stdout().trim_end(), expected);
    }
}

/// A line has a subcommand, then its flags, each followed by its variable if it has one.
#[test]
fn every_flag_and_variable_is_still_offered() {
    for line in include_str!("released/flags.txt").lines() {
        let mut words = line.split(' ');
        let help = run(binary().args([words.next().unwrap(), "--help"])).stdout;
        let offered: Vec<_> = help.split([' ', '\n', '=', ']']).collect();
        for word in words {
            assert!(offered.contains(&word), "{word} is not in:\n{help}");
        }
    }
}

#[test]
fn the_flags_of_run_still_start_a_proxy() {
    let (backend, key) = (Mock::named("a"), "--key header --probe tcp --epsilon auto");
    let flags = format!(
        "run --mode bounded --backend cache-a={},weight=2 --listen $LISTEN --admin $ADMIN {key} \
         --workers 1 --watch --log-format json --log-level info",
        backend.address
    );
    let proxy = Launch::args(flags.split(' ')).start();
    assert_eq!(proxy.backend_of("key"), "a");
    let labels = [("pool", "default"), ("backend", "cache-a")];
    assert_eq!(proxy.metric("hrw_backend_weight", &labels), 2.0);
}

/// A line has a family's name and type, then each label, with its values where those are fixed.
#[test]
fn every_option_loads_and_every_series_keeps_its_type_labels_and_buckets() {
    let metrics = Proxy::start(OPTIONS).metrics();
    for line in include_str!("released/series.txt").lines() {
        let [name, kind, labels @ ..] = &line.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{line}");
        };
        let declaration = format!("# TYPE {name} {kind}\n");
        assert_eq!(metrics.text.matches(&declaration).count(), 1, "{name}");
        let suffix = if *kind == "histogram" { "_bucket" } else { "" };
        let samples: Vec<_> = (metrics.samples.iter())
            .filter(|sample| sample.name == format!("{name}{suffix}"))
            .collect();
        let labels = labels
            .iter()
            .map(|label| label.split_once('=').unwrap_or((label, "")));
        let names: BTreeSet<_> = labels.clone().map(|(label, _)| label).collect();
        assert_eq!(
            names,
            samples[0].labels.keys().map(String::as_str).collect(),
            "{name}"
        );
        for (label, values) in labels {
            let found: BTreeSet<_> = samples
                .iter()
                .map(|sample| &*sample.labels[label])
                .collect();
            let released: BTreeSet<_> = values.split_terminator(',').collect();
            assert!(released.is_subset(&found), "{name} {label}: {found:?}");
            assert!(label != "le" || released == found, "{name}: {found:?}");
        }
    }
}
