//! The log and the access log, and keeping keys out of everything that people read.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::rig::*;

mod destinations;

const DROPPED: &str = "hrw_log_dropped_lines_total";
const SECRET: &str = "session-hunter2";

fn json_lines(text: &str) -> Vec<Value> {
    let whole = text
        .split_inclusive('\n')
        .filter(|line| line.ends_with('\n'));
    whole
        .map(|line| serde_json::from_str(line).expect(line))
        .collect()
}

#[track_caller]
fn wait_for_entry(path: &Path, index: usize) -> Value {
    eventually_some("a line of the access log", || {
        json_lines(&fs::read_to_string(path).ok()?)
            .into_iter()
            .nth(index)
    })
}

fn logging(backend: &Mock) -> Config {
    (Config::bounded().backend("a", backend.address)).set("log", "access = '$DIR/access'")
}

#[test]
fn every_line_of_a_json_log_is_an_object() {
    let config = (Config::bounded().backend("a", refusing())).set("log", "format = 'json'");
    let proxy = Proxy::start(config.health("eject_after = 1"));
    proxy.connect("key").expect_reset();
    assert!(!proxy.try_reload("\"quoted\\nand broken\" = 1"));
    proxy.signal(Signal::TERM);
    proxy.wait_for_exit();
    let lines = json_lines(&proxy.log());
    assert!(lines.iter().all(|line| line["timestamp"].is_string()));
    let down = lines.iter().find(|line| line["backend"] == "a").unwrap();
    assert_eq!(
        (&down["level"], &down["pool"]),
        (&json!("WARN"), &json!("cache"))
    );
    assert_eq!(lines.last().unwrap()["message"], "stopped");
}

#[test]
fn the_access_log_tells_each_connections_story() {
    let backend = Mock::named("a");
    let proxy = Proxy::start(logging(&backend).backend("dead", refusing()));
    let path = proxy.directory().join("access");
    // A load balancer's probe gets no line.
    drop(connect(proxy.address));
    proxy.wait_for_metric("hrw_rejected_connections_total", &[], 1.0);

    let (mut client, _) = proxy.greeted(Homes::equal(&["a", "dead"]).key_for(&["dead"]));
    let fingerprint = proxy.status()["pools"][0]["hottest_keys"][0]["key"].clone();
    client.send("hello");
    client.finish();
    client.expect_rest("hello", Ending::Eof);
    let mut entry = wait_for_entry(&path, 0);
    let mut take = |field| entry.as_object_mut().unwrap().remove(field).unwrap();
    assert!(take("time").as_str().unwrap().ends_with('Z'));
    assert!(take("start_us").as_u64() > take("duration_us").as_u64());
    let expected = json!({
        "listener": proxy.address, "client": client.local_addr().unwrap(), "pool": "cache",
        "key": fingerprint, "backend": "a", "placed": "failover",
        "bytes_to_backend": 5, "bytes_to_client": 7, "closed": "finished",
    });
    assert_eq!(entry, expected);

    proxy.connect("").expect_reset();
    let entry = wait_for_entry(&path, 1);
    assert_eq!(
        (&entry["closed"], &entry["backend"]),
        (&json!("empty_key"), &Value::Null)
    );
}

#[test]
fn a_reload_reopens_the_access_log_and_an_exit_completes_it() {
    let backend = Mock::named("a");
    let config = logging(&backend).process("drain_timeout = '10ms'");
    let proxy = Proxy::start(&config);
    let (path, _held) = (proxy.directory().join("access"), proxy.greeted("key"));
    fs::rename(&path, proxy.directory().join("access.1")).unwrap();
    proxy.reload(config);
    proxy.signal(Signal::TERM);
    proxy.wait_for_exit();
    assert_eq!(wait_for_entry(&path, 0)["closed"], "shutdown");
}

#[test]
fn by_default_no_key_is_in_any_log_or_page() {
    let backend = Mock::named("a");
    let config = (logging(&backend).set("log", "level = 'debug'"))
        .backend_with("a", backend.address, "max_connections = 1")
        .backend("dead", refusing());
    let proxies = [(); 2].map(|()| Proxy::start(&config));
    let fingerprints = proxies.each_ref().map(|proxy| {
        let held = proxy.greeted(SECRET);
        proxy.connect(SECRET).expect_reset();
        let mut headerless = connect(proxy.address);
        headerless.send(format!("AUTH {SECRET}\r\n"));
        headerless.expect_reset();
        let pages = ["/", "/status", "/metrics"].map(|path| proxy.get(path).body);
        drop(held);
        let path = proxy.directory().join("access");
        wait_for_entry(&path, 2);
        proxy.signal(Signal::TERM);
        proxy.wait_for_exit();
        for text in [
            proxy.log(),
            fs::read_to_string(&path).unwrap(),
            pages.concat(),
        ] {
            assert!(!text.contains("hunter2"), "{text}");
        }
        json_lines(&pages[1])[0]["pools"][0]["hottest_keys"][0]["key"].clone()
    });
    // Nobody can test guesses against a fingerprint by running a proxy of their own.
    assert_ne!(fingerprints[0], fingerprints[1]);
}

#[test]
fn show_keys_shows_them_escaped_until_it_is_turned_off() {
    let backend = Mock::named("a");
    let proxy = Proxy::start(logging(&backend).set("log", "show_keys = true"));
    let (key, shown) = (b"user\n\"\xff\x1b[2J", r#"user\n\"\xff\x1b[2J"#);
    let hottest = || proxy.status()["pools"][0]["hottest_keys"][0]["key"].clone();
    let (path, held) = (proxy.directory().join("access"), proxy.greeted(key));
    proxy.backend_of(key);
    assert_eq!(hottest(), shown);
    assert_eq!(wait_for_entry(&path, 0)["key"], shown);
    assert!(!proxy.metrics().text.contains("user"));

    proxy.reload(logging(&backend));
    assert_ne!(hottest(), shown);
    drop(held);
    assert_ne!(wait_for_entry(&path, 1)["key"], shown);
}

#[test]
fn odd_names_stay_text() {
    let names = [r#"a"} 1"#, r"a\", r"a\\", r"a\n", r#"a\""#, "<b>é {x}"];
    let pool = r#"p"\n\"#;
    let config = (names.iter()).fold(Config::bounded(), |config, name| {
        config.backend(name, refusing())
    });
    let text = (config.health("eject_after = 1").to_string())
        .replace("pool.cache", &format!("pool.'{pool}'"))
        .replace("'cache'", &format!("'{pool}'"));
    let proxy = Proxy::start(text);
    proxy.connect("key").expect_reset();
    let (metrics, status) = (proxy.metrics(), proxy.status());
    for (index, name) in names.into_iter().enumerate() {
        assert_eq!(
            metrics.values("hrw_backend_up", &[("pool", pool), ("backend", name)]),
            [0.0]
        );
        assert_eq!(status["pools"][0]["backends"][index]["name"], name);
        proxy.wait_for_log(&format!("backend={name:?}"));
    }
    assert_eq!(
        metrics.get("hrw_connect_duration_seconds_count", &[("pool", pool)]),
        0.0
    );
}

#[test]
fn a_flood_of_one_warning_is_cut_short_and_hides_no_other() {
    let proxy = Proxy::start(Config::bounded().backend("a", refusing()));
    (0..200).for_each(|_| proxy.connect("").expect_reset());
    let dropped = proxy.metric(DROPPED, &[("cause", "rate_limit")]) as usize;
    assert!(dropped > 100);
    proxy.connect("key").expect_reset();
    proxy.wait_for_log("no backend could take it");
    assert_eq!(proxy.log().matches("reset a client").count(), 201 - dropped);
}

#[test]
fn traffic_goes_on_when_nobody_reads_the_log() {
    let backend = Mock::named("any");
    // Long names make long lines, which soon fill the pipe and the proxy's own queue.
    let generation = |number: usize| {
        (0..8).fold(Config::bounded(), |config, index| {
            config.backend(&format!("{number}-{index:0>290}"), backend.address)
        })
    };
    for is_closed in [false, true] {
        let (reader, writer) = std::io::pipe().unwrap();
        let _reader = (!is_closed).then_some(reader);
        let proxy = Launch::config(generation(0)).stderr(writer).start();
        let has_dropped = (1..30).any(|batch| {
            (0..10).for_each(|number| proxy.reload(generation(batch * 10 + number)));
            proxy.metric(DROPPED, &[("cause", "output")]) > 0.0
        });
        assert!(has_dropped);
        proxy.connect("").expect_reset();
        assert_eq!(proxy.backend_of("key"), "any");
        proxy.signal(Signal::TERM);
        assert!(proxy.wait_for_exit().success());
    }
}
