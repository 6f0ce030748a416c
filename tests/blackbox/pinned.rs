//! Pinned mode keeps one copy of each key, whatever happens to the fleet.

use std::io::{self, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::rig::*;

#[test]
fn a_change_of_members_closes_the_connections_whose_key_moved_and_no_others() {
    let fleet = NamedFleet::start(&[("a", 1.0), ("b", 1.0), ("c", 1.0)]);
    let config = fleet.add_to(Config::pinned());
    let proxy = Proxy::start(config.clone().without("c"));
    let mut held: Vec<_> = (0..60)
        .map(|key| proxy.greeted(key.to_string()).0)
        .collect();
    proxy.reload(config);
    let mut moved = 0.0;
    for (key, client) in held.iter_mut().enumerate() {
        if fleet.homes.of(key.to_string()) == "c" {
            client.expect_close();
            moved += 1.0;
        } else {
            client.expect_echo();
        }
    }
    assert!(moved > 0.0);
    proxy.wait_for_metric(
        "hrw_pool_closed_connections_total",
        &[("reason", "key_moved")],
        moved,
    );
    proxy.expect_homes(&fleet.homes);
}

#[test]
fn a_new_address_for_the_same_name_closes_its_connections() {
    let (old, new) = (Mock::named("old"), Mock::named("new"));
    let proxy = Proxy::start(Config::pinned().backend("a", old.address));
    let (mut held, _) = proxy.greeted("key");
    proxy.reload(Config::pinned().backend("a", new.address));
    held.expect_close();
    assert_eq!(proxy.backend_of("key"), "new");
}

/// Sends a command to memcached, and returns the value in the reply, if there is one.
fn exchange(stream: &mut TcpStream, command: &str) -> io::Result<Option<String>> {
    stream.write_all(command.as_bytes())?;
    if !stream.try_line()?.starts_with("VALUE") {
        return Ok(None);
    }
    let value = stream.try_line()?;
    stream.try_line().map(|_| Some(value))
}

/// Two long-lived connections and a new one take turns to overwrite or delete a key, and all read it.
fn writer<'a>(proxy: &'a Proxy, key: String, hits: &'a AtomicUsize) -> impl FnMut() + Send + 'a {
    let mut streams = [(); 3].map(|()| proxy.connect(&key));
    let mut round = 0;
    move || {
        round += 1;
        streams[2] = proxy.connect(&key);
        let mut call = |index: usize, command: &str| {
            exchange(&mut streams[index], command)
                .inspect_err(|_| streams[index] = proxy.connect(&key))
        };
        let written = (round % 4 != 0).then(|| format!("{round:08}"));
        let write = match &written {
            Some(value) => format!("set {key} 0 0 8\r\n{value}\r\n"),
            None => format!("delete {key}\r\n"),
        };
        // After a failed write either value is right.
        if call(round % 3, &write).is_err() {
            return;
        }
        for index in 0..3 {
            if let Ok(read @ Some(_)) = call(index, &format!("get {key}\r\n")) {
                assert_eq!(read, written, "a stale read of {key}");
                hits.fetch_add(1, Relaxed);
            }
        }
    }
}

#[test]
fn no_read_is_stale_while_a_backend_is_added_or_dies_and_returns() {
    let [mut a, b, c] = [(); 3].map(|()| Cache::memcached());
    let config = (Config::pinned().health("probe = 'memcached'"))
        .health("interval = '20ms'")
        .backend("a", a.address)
        .backend("b", b.address);
    let (proxy, hits) = (Proxy::start(&config), AtomicUsize::new(0));
    let homes = Homes::equal(&["a", "b", "c"]);
    let keys = [["a", "b"], ["b", "c"], ["c", "a"], ["c", "b"]].map(|order| homes.key_for(&order));
    under_load(keys.map(|key| writer(&proxy, key, &hits)), |load| {
        load.run_for(12);
        proxy.reload(config.backend("c", c.address));
        load.run_for(12);
        a.kill();
        proxy.wait_for_health("a", false);
        load.run_for(12);
        a.restart();
        proxy.wait_for_health("a", true);
        load.run_for(12);
    });
    assert!(hits.into_inner() > 200);
    let metrics = proxy.metrics();
    assert!(
        metrics.get(
            "hrw_pool_closed_connections_total",
            &[("reason", "key_moved")]
        ) >= 4.0
    );
    assert!(metrics.get("hrw_rejected_connections_total", &[("reason", "home_down")]) > 0.0);
    assert_eq!(
        metrics.get("hrw_backend_connections_total", &[("placed", "failover")]),
        0.0
    );
}

#[test]
fn a_delete_is_refused_rather_than_lost_while_the_home_is_frozen() {
    let key = Homes::equal(&["a", "b"]).key_for(&["a"]);
    let delete_then_read = |config: Config| {
        let (a, b) = (Cache::redis(), Cache::redis());
        let config = (config.listener("key = 'fixed'"))
            .listener(format!("fixed_key = '{key}'"))
            .health("probe = 'redis'")
            .health("interval = '10ms'")
            .health("timeout = '200ms'");
        let proxy = Proxy::start(config.backend("a", a.address).backend("b", b.address));
        let redis_cli = |command: &[&str]| {
            let server = format!("redis://{}", proxy.address);
            run(Command::new(program("redis-cli"))
                .args(["-u", &server])
                .args(command))
        };
        assert_eq!(redis_cli(&["SET", "session", "old"]).stdout, "OK\n");
        a.freeze();
        proxy.wait_for_health("a", false);
        let deleted = redis_cli(&["DEL", "session"]).status.success();
        a.thaw();
        proxy.wait_for_health("a", true);
        (deleted, redis_cli(&["GET", "session"]).stdout)
    };
    assert_eq!(delete_then_read(Config::pinned()), (false, "old\n".into()));
    // The same steps in bounded mode read a value that the client has deleted.
    assert_eq!(delete_then_read(Config::bounded()), (true, "old\n".into()));
}
