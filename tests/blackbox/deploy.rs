//! The files in deploy/, given to the programs that they are for.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::rig::*;

mod trouble;

fn deploy(path: &str) -> PathBuf {
    in_repository("deploy").join(path)
}

fn read(path: &str) -> String {
    fs::read_to_string(deploy(path)).unwrap()
}

#[track_caller]
fn succeed(command: &mut Command) -> Finished {
    let finished = run(command);
    assert!(finished.status.success(), "{command:?}: {finished:#?}");
    finished
}

/// The configurations in a directory: files of their own, and blocks in manifests.
fn configurations(directory: &Path) -> Vec<String> {
    let mut found = Vec::new();
    for path in fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        if path.is_dir() {
            found.extend(configurations(&path));
            continue;
        }
        let text = fs::read_to_string(&path).unwrap();
        for block in text.split(".toml: |\n").skip(1) {
            let lines = block
                .lines()
                .take_while(|line| line.is_empty() || line.starts_with("    "));
            found.push(lines.collect::<Vec<_>>().join("\n"));
        }
        found.extend(path.extension().filter(|&end| end == "toml").map(|_| text));
    }
    found
}

#[test]
fn every_configuration_is_valid_and_probes_its_protocol() {
    let all = configurations(&deploy(""));
    assert_eq!(all.len(), 3);
    for text in all {
        let check = Launch::args(["check", "--config", "$CONFIG"])
            .file(&text)
            .spawn();
        assert!(check.wait_for_exit().success(), "{text}");
        assert_eq!(check.log(), "", "{text}");
        let table: toml::Table = text.parse().unwrap();
        for pool in table["pool"].as_table().unwrap().values() {
            assert_eq!(pool["health"]["probe"].as_str(), Some("memcached"));
        }
    }
}

#[test]
fn the_config_map_discovers_a_stateful_set() {
    let cache = Cache::memcached();
    let (ip, port) = (cache.address.ip(), cache.address.port());
    let dns = Dns::start(&[
        format!("srv-host=_memcache._tcp.memcached.cache.svc.test,memcached-0.test,{port}"),
        format!("host-record=memcached-0.test,{ip}"),
    ]);
    let config = configurations(&deploy("kubernetes"))[0]
        .replace("0.0.0.0:7400", "$LISTEN")
        .replace("0.0.0.0:9400", "$ADMIN")
        .replace("cluster.local", "test");
    let proxy = Proxy::start(format!("{config}\n[dns]\nservers = ['{}']", dns.address));
    proxy.wait_for_health(&format!("memcached-0.test:{port}"), true);
    MemcachedClient(proxy.connect("key")).set("item", "value");
    assert!(
        MemcachedClient(connect(cache.address))
            .get("item")
            .is_some()
    );

    let manifest = read("kubernetes/proxy.yaml");
    let probes = manifest.split("httpGet: { path: ").skip(1);
    let answers = probes.map(|rest| proxy.get(rest.split(',').next().unwrap()).status);
    assert_eq!(answers.collect::<Vec<_>>(), [200, 200]);
}

// Every version of Kubernetes waits for readiness in a rolling update, but not for minReadySeconds.
#[test]
fn a_new_cache_gets_traffic_at_once_and_is_ready_only_after_slow_start() {
    let manifest = read("kubernetes/memcached.yaml");
    let value = |name| {
        manifest
            .lines()
            .find_map(|line| line.trim().strip_prefix(name))
    };
    assert_eq!(value("publishNotReadyAddresses: "), Some("true"));
    let delay_seconds: u64 = value("initialDelaySeconds: ").unwrap().parse().unwrap();

    let text = &configurations(&deploy("kubernetes"))[0];
    let config = hrw_proxy::config::Config::parse(text, hrw_proxy::config::Origin::Flags).unwrap();
    let until_at_full_share = config.dns.refresh + config.pools["cache"].slow_start;
    assert!(delay_seconds > until_at_full_share.as_secs());
}

#[test]
fn systemd_accepts_the_units_and_finds_them_hardened() {
    let directory = TempDir::new().unwrap();
    let units = ["hrw-proxy.service", "hrw-proxy.socket"].map(|name| {
        // The check wants the program to exist.
        let text = read(&format!("systemd/{name}"))
            .replace("/usr/local/bin/hrw-proxy", env!("CARGO_BIN_EXE_hrw-proxy"));
        fs::write(directory.path().join(name), text).unwrap();
        directory.path().join(name)
    });
    let analyze = || Command::new(program("systemd-analyze"));
    // A misspelt setting is only a warning.
    let verified = succeed(analyze().args(["verify", "--man=no"]).args(&units));
    assert!(!verified.stderr.contains("hrw-proxy"), "{verified:?}");
    succeed(
        analyze()
            .args(["security", "--offline=yes", "--threshold=20"])
            .arg(&units[0]),
    );
}

#[test]
fn promtool_passes_the_rules_and_their_tests() {
    let promtool = || Command::new(program("promtool"));
    succeed(
        promtool()
            .args(["check", "config"])
            .arg(deploy("prometheus/prometheus.yml")),
    );
    succeed(
        promtool()
            .args(["test", "rules"])
            .arg(deploy("prometheus/alerts.test.yml")),
    );
}

struct Prometheus {
    address: SocketAddr,
    _process: Process,
    _directory: TempDir,
}

impl Prometheus {
    fn scraping(targets: &[SocketAddr]) -> Self {
        Self::with_rules(targets, &read("prometheus/alerts.yml"))
    }

    fn with_rules(targets: &[SocketAddr], rules: &str) -> Self {
        let (address, directory) = (free_address(), TempDir::new().unwrap());
        let targets: Vec<_> = targets.iter().map(SocketAddr::to_string).collect();
        let config = read("prometheus/prometheus.yml")
            .replace("scrape_interval: 5s", "scrape_interval: 1s")
            .replace("evaluation_interval: 15s", "evaluation_interval: 1s")
            .replace(r#"["proxy:9400"]"#, &format!("{targets:?}"));
        assert!(!config.contains("proxy:9400"));
        fs::write(directory.path().join("prometheus.yml"), config).unwrap();
        fs::write(directory.path().join("alerts.yml"), rules).unwrap();
        let process = Process::spawn(
            Command::new(program("prometheus"))
                .current_dir(&directory)
                .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"])
                .arg(format!("--web.listen-address={address}")),
        );
        eventually("Prometheus is ready", || {
            http_get(address, "/-/ready").is_ok_and(|response| response.status == 200)
        });
        Self {
            address,
            _process: process,
            _directory: directory,
        }
    }

    fn api(&self, path: &str) -> Value {
        let response = http_get(self.address, &format!("/api/v1/{path}")).unwrap();
        assert_eq!(response.status, 200, "{}", response.body);
        serde_json::from_str::<Value>(&response.body).unwrap()["data"].take()
    }

    fn finds(&self, query: &str) -> bool {
        let encoded: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
        self.api(&format!("query?query={encoded}"))["result"][0].is_object()
    }

    /// Waits until these are the alerts whose condition holds. A scrape may time out on a busy machine.
    #[track_caller]
    fn wait_for_alerts(&self, expected: &[&str]) {
        let groups = self.api("rules");
        let rules = &groups["groups"][0]["rules"];
        let (names, queries) = (strings_at(rules, "name"), strings_at(rules, "query"));
        eventually_eq("the alerts that hold", expected.to_vec(), || {
            let holding = (names.iter().zip(&queries)).filter(|(_, query)| self.finds(query));
            holding.map(|(&name, _)| name).collect()
        });
    }
}

/// The series that a query names, each with its label matchers.
fn selectors(query: &str) -> Vec<&str> {
    let starts = query
        .match_indices("hrw_")
        .chain(query.match_indices("up{job"));
    let found = starts.map(|(start, _)| {
        let rest = &query[start..];
        let after = rest.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
        match after.starts_with('{') {
            true => &rest[..=rest.find('}').unwrap()],
            false => &rest[..rest.len() - after.len()],
        }
    });
    found.collect()
}

fn strings_at<'a>(items: &'a Value, field: &str) -> Vec<&'a str> {
    let items = items.as_array().unwrap().iter();
    items.map(|item| item[field].as_str().unwrap()).collect()
}

#[test]
fn every_dashboard_and_alert_query_finds_its_series() {
    let cache = Cache::memcached();
    let config = Config::bounded().backend("a", cache.address);
    let other = config
        .clone()
        .backend_with("a", cache.address, "weight = 2");
    let proxies = [Proxy::start(config), Proxy::start(other)];
    let routed = Config::pinned()
        .listener("key = 'request'")
        .listener("pool = 'routed'")
        .pool("protocol = 'memcached'")
        .backend("a", cache.address);
    let routed = Proxy::start(routed.to_string().replace("pool.cache", "pool.routed"));
    let prometheus = Prometheus::scraping(&[proxies[0].admin, proxies[1].admin, routed.admin]);
    let mut client = MemcachedClient(proxies[0].connect("key"));
    client.set("item", "value");
    let mut routed_client = MemcachedClient(connect(routed.address));
    routed_client.0.send("stats items\r\n");
    routed_client.0.line();
    eventually(
        "every proxy has been scraped twice, with traffic between",
        || {
            client.get("item");
            routed_client.get("item");
            prometheus.finds("count(count_over_time(hrw_build_info[1m]) > 1) == 3")
                && prometheus.finds("rate(hrw_pool_refused_commands_total[1m])")
                && prometheus.finds("rate(hrw_backend_sent_keys_total[1m]) > 0")
                && prometheus.finds("count(hrw_backend_traffic_share > 0) == 3")
        },
    );

    let dashboard: Value = serde_json::from_str(&read("grafana/dashboard.json")).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let graphs: Vec<_> = panels
        .flat_map(|panel| strings_at(&panel["targets"], "expr"))
        .map(|query| {
            query
                .replace("$__rate_interval", "1m")
                .replace("$pool", "cache|routed")
                .replace("$instance", ".+")
        })
        .collect();
    assert!(graphs.len() > 10);
    for query in &graphs {
        assert!(prometheus.finds(query), "no data for {query}");
    }
    for query in &strings_at(&dashboard["templating"]["list"], "query")[1..] {
        let arguments = query
            .strip_prefix("label_values(")
            .unwrap()
            .trim_end_matches(')');
        let (series, label) = arguments.split_once(", ").unwrap();
        assert!(
            prometheus.finds(&format!("{series}{{{label}!=''}}")),
            "{query}"
        );
    }

    let groups = prometheus.api("rules");
    let alerts = strings_at(&groups["groups"][0]["rules"], "query");
    for query in graphs
        .iter()
        .map(String::as_str)
        .chain(alerts.iter().copied())
    {
        assert!(!selectors(query).is_empty(), "{query} names no series");
        for selector in selectors(query) {
            assert!(prometheus.finds(selector), "{selector} does not exist");
        }
    }
    assert!(!prometheus.finds(selectors("rate(hrw_no_such_total[1m])")[0]));
    prometheus.wait_for_alerts(&["HrwReplicasDisagree"]);
}

#[test]
fn pinned_replicas_with_a_backend_on_two_servers_raise_an_alert() {
    let caches = [Cache::redis(), Cache::redis()];
    let config = |cache: &Cache| Config::pinned().backend("a", cache.address);
    let proxies = caches.each_ref().map(|cache| Proxy::start(config(cache)));
    let prometheus = Prometheus::scraping(&[proxies[0].admin, proxies[1].admin]);
    let winners = |lock: &str| {
        let take =
            |proxy: &Proxy| RedisClient(proxy.connect(lock)).call(&format!("SET {lock} me NX"));
        proxies.iter().filter_map(take).count()
    };
    assert_eq!(winners("first"), 2);
    prometheus.wait_for_alerts(&["HrwReplicaAddressesDiffer"]);
    eventually("Prometheus has raised it", || {
        prometheus.finds("ALERTS{alertname='HrwReplicaAddressesDiffer',pool='cache'}")
    });

    proxies[1].reload(config(&caches[0]));
    assert_eq!(winners("second"), 1);
    prometheus.wait_for_alerts(&[]);
}
