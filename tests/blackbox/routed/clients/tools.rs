//! The command-line programs that come with Redis and libmemcached.

use std::collections::BTreeSet;
use std::io::{Seek, Write};
use std::net::SocketAddr;

use super::*;

/// These programs all take `-h` and `-p`.
fn tool(name: &str, address: SocketAddr, arguments: &str) -> Command {
    let mut command = Command::new(program(name));
    command.args(["-h", &address.ip().to_string()]);
    command.args(["-p", &address.port().to_string()]);
    command.args(arguments.split(' '));
    command
}

#[track_caller]
fn redis_cli(address: SocketAddr, arguments: &str) -> String {
    output(&mut tool("redis-cli", address, arguments))
}

fn key_counts(caches: &[Cache]) -> Vec<usize> {
    let count = |cache: &Cache| RedisClient(connect(cache.address)).call("DBSIZE").unwrap();
    (caches.iter().map(|cache| count(cache).parse().unwrap())).collect()
}

#[test]
fn one_command_starts_a_proxy_that_redis_cli_can_use() {
    let caches = [Cache::redis(), Cache::redis()];
    let command = format!(
        "run --mode pinned --protocol redis --key request --backend a={} --backend b={},weight=2 \
         --listen $LISTEN --admin $ADMIN",
        caches[0].address, caches[1].address
    );
    let proxy = Launch::args(command.split(' ')).start();
    assert_eq!(redis_cli(proxy.address, "mset x 1 y 2 z 3"), "OK\n");
    assert_eq!(redis_cli(proxy.address, "mget z y x"), "3\n2\n1\n");

    let homes = Homes::new(&[("a", 1.0), ("b", 2.0)]);
    let at_home = |name| ["x", "y", "z"].map(|key| homes.of(key) == name);
    let expected = ["a", "b"].map(|name| at_home(name).into_iter().filter(|&is| is).count());
    assert_eq!(key_counts(&caches), expected);
}

#[test]
fn redis_cli_loads_with_pipe_and_lists_with_scan() {
    let fleet = Fleet::redis();
    let keys: BTreeSet<_> = (0..2000).map(|number| format!("key:{number}")).collect();
    let mut commands = tempfile::tempfile().unwrap();
    for key in &keys {
        write!(commands, "SET {key} value\r\n").unwrap();
    }
    commands.rewind().unwrap();
    let mut pipe = tool("redis-cli", fleet.proxy.address, "--pipe");
    let pipe = Process::spawn_with(&mut pipe, |command| {
        command.stdin(commands);
    });
    assert!(pipe.wait_for_exit().success());
    assert!(pipe.stdout().ends_with("errors: 0, replies: 2000\n"));
    assert!(key_counts(&fleet.caches).iter().all(|&count| count > 400));

    let listed = redis_cli(fleet.proxy.address, "--scan");
    assert_eq!(keys, listed.lines().map(str::to_owned).collect());
    let summary = redis_cli(fleet.proxy.address, "--bigkeys");
    assert!(
        summary.contains("2000 strings with 10000 bytes"),
        "{summary}"
    );
}

#[test]
fn redis_cli_speaks_resp3() {
    let fleet = Fleet::redis();
    let call = |command: &str| redis_cli(fleet.proxy.address, &format!("-3 --no-raw {command}"));
    for number in 0..12 {
        assert_eq!(call(&format!("hset hash:{number} a b")), "(integer) 1\n");
        assert_eq!(
            call(&format!("hgetall hash:{number}")),
            "1# \"a\" => \"b\"\n"
        );
    }
    expect_hits_on_every_cache(&fleet);
}

#[test]
fn redis_benchmark_runs_its_default_tests() {
    let fleet = Fleet::redis();
    // It stops at the first error. `-r` varies the keys.
    let arguments = "-n 200 -r 1000 --csv";
    let report = output(&mut tool("redis-benchmark", fleet.proxy.address, arguments));
    for test in ["PING_INLINE", "SET", "SPOP", "LRANGE_600", "MSET"] {
        assert!(report.contains(&format!("\n\"{test}")), "{report}");
    }
    assert_eq!(redis_cli(fleet.proxy.address, "llen mylist"), "200\n");
    assert!(key_counts(&fleet.caches).iter().all(|&count| count > 100));
}

#[test]
fn memccapable_passes_every_test_of_the_text_protocol() {
    let fleet = Fleet::memcached();
    let report = output(&mut tool("memccapable", fleet.proxy.address, "-a -t 20"));
    assert_eq!(report.matches("[pass]").count(), 27, "{report}");
    expect_hits_on_every_cache(&fleet);
}
