//! `prune` never deletes a key that is served from where it is.

use std::io;
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

use super::{KEYS, NAMES, fleets, homed_on, keys, prune, totals, write_next};
use crate::rig::*;
use crate::routed::Fleet;

fn pass_on(client: TcpStream, to: SocketAddr) {
    let server = connect(to);
    let copy = |mut from: &TcpStream, mut to: &TcpStream| {
        let _ = io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Write);
    };
    thread::scope(|scope| {
        scope.spawn(|| copy(&client, &server));
        copy(&server, &client);
    });
}

/// Another address for a cache, as NAT gives it.
pub fn alias_of(cache: &Cache) -> Mock {
    let address = cache.address;
    Mock::start(move |client| pass_on(client, address))
}

#[track_caller]
fn expect_refusal(proxy: &Proxy, options: &str, message: &str) {
    let finished = run(prune(proxy, options).arg("--delete"));
    assert!(
        finished.status.code() == Some(1)
            && finished.stderr.contains(message)
            && finished.stdout.is_empty(),
        "expected {message:?}: {finished:?}"
    );
}

fn with_other_pool(config: &Config, options: &str, address: SocketAddr) -> String {
    format!(
        "{config}\n[[listener]]\naddress = '{}'\npool = 'other'\n\
         [pool.other]\nmode = 'pinned'\n{options}\nbackends = [{{ name = 'x', address = '{address}' }}]",
        free_address()
    )
}

#[test]
fn it_refuses_a_file_that_the_proxy_is_not_running() {
    let Fleet {
        proxy,
        caches,
        config,
    } = Fleet::redis();
    let mut client = CacheClient::to("redis", proxy.address);
    client.set_all("live");
    let (a, b) = (caches[0].address, caches[1].address);
    let tiered = (NAMES.iter().zip(&caches)).fold(
        (config.clone()).pool("tiers = [{ name = 't', weight = 1 }]"),
        |config, (name, cache)| config.backend_with(name, cache.address, "tier = 't'"),
    );
    let config = || config.clone();
    for (file, message) in [
        (config().without("d"), "also has a backend \"d\""),
        (config().backend("e", refusing()), "has no backend \"e\""),
        (config().backend("a", b).backend("b", a), "has \"a\" at"),
        (
            config().backend_with("a", a, "weight = 2"),
            "other weights or tiers",
        ),
        (tiered, "other weights or tiers"),
        (config().pool("mode = 'bounded'"), "has mode \"pinned\""),
        (
            config().listener("key = 'header'"),
            "does not have key = \"request\"",
        ),
        (
            config().set("admin", format!("address = '{}'", refusing())),
            "cannot read the proxy's status",
        ),
        (
            config().set("admin", "enabled = false"),
            "turns the admin port off",
        ),
    ] {
        proxy.rewrite(file);
        expect_refusal(&proxy, "", message);
    }
    proxy.rewrite(config());
    let replica = Proxy::start(config().without("d"));
    let both = format!("--admin {} --admin {}", proxy.admin, replica.admin);
    expect_refusal(&proxy, &both, "has no backend \"d\"");
    replica.reload(config().listener("key = 'header'"));
    expect_refusal(&proxy, &both, "has key \"header\"");
    replica.reload(with_other_pool(&config(), "", a));
    expect_refusal(&proxy, &both, "also has a pool \"other\"");
    replica.reload(config());
    assert_eq!(totals(&proxy, &both), [KEYS, 0, 0]);
    assert_eq!(client.count("live"), KEYS);
}

#[test]
fn it_refuses_a_server_that_has_two_roles_by_whatever_address() {
    for (protocol, fleet) in fleets() {
        let (proxy, caches, config) = (fleet.proxy, fleet.caches, fleet.config);
        let mut on_a = CacheClient::to(protocol, caches[0].address);
        on_a.set_all("live");
        let alias = alias_of(&caches[0]);
        for address in [caches[0].address, alias.address] {
            for file in [
                config.clone().backend("e", address).to_string(),
                with_other_pool(&config, "", address),
                with_other_pool(&config, &format!("protocol = '{protocol}'"), address),
            ] {
                proxy.reload(file);
                expect_refusal(&proxy, "", "are one server");
            }
        }
        // A cache that is to join would be emptied.
        let three = config.clone().without("a");
        proxy.reload(with_other_pool(&three, "", alias.address));
        write_next(&proxy, &config);
        expect_refusal(&proxy, "--next next.toml", "are one server");
        assert_eq!(on_a.count("live"), KEYS);

        let stranger = Mock::named("not a cache");
        for address in [stranger.address, caches[0].address] {
            proxy.reload(with_other_pool(&three, "", address));
            assert_eq!(totals(&proxy, "--delete"), [0, 0, 0]);
        }
    }
}

#[test]
fn it_refuses_a_redis_whose_replica_serves_another_pool() {
    let cache = || Cache::redis_with(&["--repl-diskless-sync-delay", "0"]);
    let fleet = Fleet::start("redis", cache, |config| config);
    let primary = fleet.caches[0].address;
    let directory = fleet.proxy.directory().to_str().unwrap();
    let replica = Cache::redis_with(&[
        "--dir",
        directory,
        "--replicaof",
        &primary.ip().to_string(),
        &primary.port().to_string(),
    ]);
    eventually("the replica is in step", || {
        let info = RedisClient(connect(replica.address)).call("INFO replication");
        info.unwrap().contains("master_link_status:up")
    });
    (fleet.proxy).reload(with_other_pool(&fleet.config, "", replica.address));
    expect_refusal(&fleet.proxy, "", "a primary and its replica");
}

#[test]
fn memcached_containers_with_one_pid_and_start_time_are_not_taken_for_one_server() {
    let fleet = Fleet::memcached();
    let in_container = |cache: &Cache| {
        let address = cache.address;
        Mock::start(move |client| {
            let (mut server, mut answers) = (connect(address), client.try_clone().unwrap());
            let lines = io::BufRead::lines(io::BufReader::new(server.try_clone().unwrap()));
            thread::spawn(move || {
                for line in lines.map_while(Result::ok) {
                    let line = match line.split(' ').collect::<Vec<_>>()[..] {
                        ["STAT", name @ ("pid" | "time" | "uptime"), _] => format!("STAT {name} 1"),
                        _ => line,
                    };
                    let _ = io::Write::write_all(&mut answers, format!("{line}\r\n").as_bytes());
                }
            });
            let _ = io::copy(&mut &client, &mut server);
            let _ = server.shutdown(Shutdown::Both);
        })
    };
    let containers: Vec<_> = fleet.caches.iter().map(in_container).collect();
    let named = NAMES.iter().zip(&containers);
    (fleet.proxy).reload(named.fold(fleet.config, |config, (name, mock)| {
        config.backend(name, mock.address)
    }));
    CacheClient::to("memcached", fleet.caches[0].address).set_all("old");
    assert_eq!(totals(&fleet.proxy, "--delete")[2], KEYS - homed_on("a"));
}

#[test]
fn it_refuses_while_a_bounded_pool_fails_over() {
    let fleet = Fleet::start("redis", Cache::redis, |config| {
        config.pool("mode = 'bounded'")
    });
    let d = fleet.caches[3].address;
    (fleet.proxy).reload(fleet.config.clone().backend_with("d", d, "drain = true"));
    expect_refusal(&fleet.proxy, "", "\"d\" of pool \"cache\" is draining");
    fleet.proxy.reload(&fleet.config);
    fleet.caches[3].kill();
    fleet.proxy.wait_for_health("d", false);
    expect_refusal(&fleet.proxy, "", "\"d\" of pool \"cache\" is down");

    CacheClient::to("redis", fleet.proxy.address).set_all("live");
    let mut status = fleet.proxy.status();
    status["pools"][0]["backends"][3]["up"] = true.into();
    let returning = serving(move |_| status.to_string());
    expect_refusal(
        &fleet.proxy,
        &format!("--admin {}", returning.address),
        "still returning",
    );
}

/// An admin port whose status comes from `status`, which is told how many were given before.
fn serving(status: impl Fn(usize) -> String + Send + Sync + 'static) -> Mock {
    let asked = AtomicUsize::new(0);
    Mock::start(move |mut client| {
        while !client.line().is_empty() {}
        let body = status(asked.fetch_add(1, SeqCst));
        client.send(format!("HTTP/1.0 200 OK\r\n\r\n{body}"));
    })
}

#[test]
fn it_stops_when_the_membership_changes_part_of_the_way() {
    for (protocol, fleet) in fleets() {
        let mut on_a = CacheClient::to(protocol, fleet.caches[0].address);
        on_a.set_all("old");
        let running = Process::spawn(&mut prune(&fleet.proxy, "--delete --rate 10"));
        eventually("it has begun", || on_a.count("old") < KEYS);
        fleet.proxy.reload(fleet.config.without("d"));
        assert_eq!(running.wait_for_exit().code(), Some(1));
        assert!(
            running.log().contains("a: stopped: the proxy at"),
            "{}",
            running.log()
        );
        assert!(on_a.count("old") > homed_on("a"));
    }
}

#[test]
fn a_write_just_after_the_proxy_has_been_asked_is_not_deleted() {
    for (protocol, fleet) in fleets() {
        let (proxy, caches, config) = (fleet.proxy, fleet.caches, fleet.config);
        let a = caches[0].address;
        proxy.reload(config.clone().without("b").without("c").without("d"));
        let alone = proxy.status().to_string();
        proxy.reload(config.without("c").without("d"));
        let before = proxy.status().to_string();
        let key = Homes::equal(&NAMES[..2]).key_for(&["b"]);
        CacheClient::to(protocol, a).set(&key, "old");
        // Only `a` is visited, so the second request is the check before its delete. The answer to
        // that is out of date on arrival: `b` has been removed, and a client has written the key.
        write_next(
            &proxy,
            &Config::pinned()
                .listener("key = 'request'")
                .pool(format!("protocol = '{protocol}'"))
                .backend("a", a),
        );
        let written = key.clone();
        let admin = serving(move |asked| {
            if asked == 1 {
                CacheClient::to(protocol, a).set(&written, "new");
            }
            if asked <= 1 { &before } else { &alone }.clone()
        });
        let finished = run(&mut prune(
            &proxy,
            &format!("--delete --next next.toml --admin {}", admin.address),
        ));
        assert!(
            !finished.status.success() && finished.stderr.contains("stopped"),
            "{finished:?}"
        );
        assert_eq!(
            CacheClient::to(protocol, a).get(&key).as_deref(),
            Some("new")
        );
    }
}

#[test]
fn it_gives_up_on_a_cache_whose_strays_someone_keeps_writing() {
    for (protocol, fleet) in fleets() {
        let (a, status) = (fleet.caches[0].address, fleet.proxy.status().to_string());
        let homes = Homes::equal(&NAMES);
        let key = keys().step_by(2).find(|key| homes.of(key) != "a").unwrap();
        let admin = serving(move |_| {
            CacheClient::to(protocol, a).set(&key, "theirs");
            status.clone()
        });
        let finished = run(&mut prune(
            &fleet.proxy,
            &format!("--delete --admin {}", admin.address),
        ));
        assert!(
            finished.stderr.contains("something else uses it"),
            "{finished:?}"
        );
    }
}
