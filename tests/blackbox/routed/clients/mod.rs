//! Stock clients, unchanged, before four real caches. Their programs are in tests/clients.

mod connection_keys;
mod crowds;
mod libraries;
mod placement;
mod tools;

use std::process::Command;

use super::{Fleet, NAMES};
use crate::clients::prepared;
use crate::rig::*;

/// The tests in a Python file.
fn pytest(file: &str) -> Command {
    let mut command = Command::new(prepared("target/python/bin/python3"));
    command.args(["-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", file]);
    command
}

/// The tests in a JavaScript file.
fn node(file: &str) -> Command {
    prepared("node_modules/redis");
    let mut command = Command::new(program("node"));
    command.arg(file);
    command
}

fn redis_crate() -> Command {
    Command::new(prepared("target/debug/redis-crate-test"))
}

/// What a command prints. It must succeed.
#[track_caller]
fn output(command: &mut Command) -> String {
    let Finished {
        status,
        stdout,
        stderr,
    } = run(command);
    assert!(status.success(), "{command:?}\n{stdout}\n{stderr}");
    stdout
}

#[track_caller]
fn expect_to_pass(client: &mut Command, proxy: &Proxy) {
    output(
        client
            .current_dir(in_repository("tests/clients"))
            .env("PROXY_ADDRESS", proxy.address.to_string()),
    );
}

/// The number after `name` in a list of figures, each on its own line.
#[track_caller]
fn figure(list: &str, name: &str) -> usize {
    let found = list.lines().find_map(|line| line.strip_prefix(name));
    found.expect(name).parse().expect("a number")
}

/// What a cache itself has counted since it started.
#[derive(Debug)]
struct Counters {
    hits: usize,
    connections: usize,
}

impl Counters {
    fn of_each(fleet: &Fleet) -> Vec<Self> {
        let read = match fleet.config.to_string().contains("protocol = 'redis'") {
            true => Self::of_redis,
            false => Self::of_memcached,
        };
        fleet.caches.iter().map(read).collect()
    }

    fn of_redis(cache: &Cache) -> Self {
        let mut client = RedisClient(connect(cache.address));
        let info = client.call("INFO stats").unwrap();
        Self {
            hits: figure(&info, "keyspace_hits:"),
            connections: figure(&info, "total_connections_received:"),
        }
    }

    fn of_memcached(cache: &Cache) -> Self {
        let mut stream = connect(cache.address);
        stream.send("stats\r\nquit\r\n");
        let stats = String::from_utf8(stream.rest().0).unwrap();
        Self {
            hits: figure(&stats, "STAT get_hits "),
            connections: figure(&stats, "STAT total_connections "),
        }
    }
}

#[track_caller]
fn expect_hits_on_every_cache(fleet: &Fleet) {
    let counters = Counters::of_each(fleet);
    assert!(counters.iter().all(|cache| cache.hits > 0), "{counters:?}");
}

/// Each probe is a connection, which tests that count connections must leave out.
fn without_probes(config: Config) -> Config {
    config.health("interval = '1h'")
}
