//! A backend stalls, dies or hangs up. Each request gets an error or a whole reply, once.

use super::*;
use crate::rig::*;

fn never_ejecting(config: Config) -> Config {
    config.health("eject_after = 1000")
}

#[test]
fn a_late_reply_reaches_nobody_and_its_write_is_not_sent_again() {
    for protocol in BOTH {
        let site = Site::with(protocol, 1, never_ejecting);
        let (mut client, mut other, key) = (site.served_client(), site.client(), site.key(0));
        protocol.store(&mut client, "late", "late");
        site.set_request_timeout("100ms");
        site.caches[0].freeze();
        client.send([protocol.increment(&key), protocol.get("late")].concat());
        protocol.expect_error(&mut client, "may have been carried out");
        protocol.expect_failed_read(&mut client, "request_timeout");
        (site.proxy).wait_for_metric(FAILED, &[("reason", "timeout")], 2.0);

        site.set_request_timeout("1m");
        site.send_through(&mut other, protocol.get(&key), 1);
        site.caches[0].thaw();
        other.expect_bytes(protocol.hit(&key, "1"));
        protocol.expect_value(&mut client, &key, "1");
    }
}

#[test]
fn a_backend_that_dies_at_any_byte_of_a_reply_gives_no_part_of_it() {
    for protocol in BOTH {
        let scripted = Scripted::start(protocol, never_ejecting);
        let reply = protocol.hit("k", "value");
        // memcached's value is whole before its `END`.
        for cut in 0..reply.len() - protocol.either(0, "END\r\n".len()) {
            let (mut client, mut link) = scripted.open();
            let requests = [protocol.get("k"), protocol.increment("k")].concat();
            client.send(&requests);
            link.expect_bytes(&requests);
            link.send(&reply[..cut]);
            match cut % 2 {
                0 => link.reset(),
                _ => drop(link),
            }
            protocol.expect_failed_read(&mut client, "backend a");
            protocol.expect_error(&mut client, "may have been carried out");
            client.finish();
            client.expect_rest("", Ending::Eof);
        }
        // Each new link has begun with the new client's request, so nothing was sent again.
        scripted.open();
    }
}

#[test]
fn a_backend_that_stalls_in_a_large_reply_gives_no_part_of_it() {
    for protocol in BOTH {
        let scripted = Scripted::start(protocol, never_ejecting);
        let (mut client, mut link) = scripted.open();
        let reply = protocol.hit("k", vec![b'v'; 3_000_000]);
        client.send(protocol.get("k"));
        link.expect_bytes(protocol.get("k"));
        link.send(&reply[..2_000_000]);
        let config = never_ejecting(one_worker(protocol)).backend("a", scripted.backend.address);
        (scripted.proxy).reload(config.clone().pool("request_timeout = '100ms'"));
        protocol.expect_failed_read(&mut client, "request_timeout");
        eventually("the part is dropped", || {
            scripted.proxy.metric(QUEUED, &[]) < 1e5
        });

        scripted.proxy.reload(config);
        client.send(protocol.get("k"));
        link.expect_bytes(protocol.get("k"));
        link.send([&reply[2_000_000..], &protocol.hit("k", "new")].concat());
        client.expect_bytes(protocol.hit("k", "new"));
    }
}

#[test]
fn a_write_to_a_cache_that_is_killed_is_not_sent_to_its_successor() {
    for protocol in BOTH {
        for mode in ["mode = 'pinned'", "mode = 'bounded'"] {
            let mut site = Site::with(protocol, 2, |it| never_ejecting(it).pool(mode));
            let (mut client, key) = (site.served_client(), site.key(0));
            site.caches[0].freeze();
            site.send_through(&mut client, protocol.set(&key, "v"), 1);
            site.caches[0].restart();
            protocol.expect_error(&mut client, "may have been carried out");
            protocol.expect_miss(&mut client, &key);
            protocol.expect_miss(&mut site.direct(1), &key);
        }
    }
}

#[test]
fn the_first_request_after_an_idle_link_is_closed_works() {
    for protocol in BOTH {
        let mut site = Site::start(protocol, 1);
        let mut client = site.served_client();
        // More often than `eject_after`.
        for _ in 0..4 {
            match protocol {
                Redis => assert_eq!(site.direct(0).call("CLIENT KILL TYPE normal"), ":1"),
                Memcached => site.caches[0].restart(),
            }
            site.proxy.wait_for_metric("hrw_links", &[], 0.0);
            protocol.expect_service(&mut client, "k");
        }
        assert_eq!(site.proxy.metric(FAILED, &[]), 0.0);
        site.expect_no_ejection();
    }
}

#[test]
fn a_frozen_backend_holds_up_only_those_who_asked_it() {
    for protocol in BOTH {
        let site = Site::start(protocol, 2);
        let (mut client, mut other) = (site.served_client(), site.client());
        let (a, b) = (site.key(0), site.key(1));
        site.caches[0].freeze();
        site.send_through(
            &mut client,
            [protocol.get(&a), protocol.get(&b)].concat(),
            2,
        );
        protocol.expect_service(&mut other, &b);
        // New clients too, with what the proxy answers itself.
        for mut new in (0..8).map(|_| site.client()) {
            wait_until_read(protocol, &mut new);
            protocol.expect_service(&mut new, &b);
        }
        site.caches[0].thaw();
        client.expect_bytes([protocol.hit(&a, "0"), protocol.hit(&b, "0")].concat());
    }
}

#[test]
fn a_read_that_spans_a_dead_backend_is_an_error_or_misses_for_its_part() {
    for protocol in BOTH {
        let site = Site::start(protocol, 2);
        let (mut client, a, b) = (site.served_client(), site.key(0), site.key(1));
        site.caches[0].kill();
        // The first rounds meet a refusal, and the last a backend that is known to be down.
        for _ in 0..6 {
            client.send(format!(
                "{} {a} {b} {a}\r\n",
                protocol.either("MGET", "get")
            ));
            match protocol {
                Redis => protocol.expect_error(&mut client, "backend a"),
                Memcached => client.expect_bytes(protocol.hit(&b, "0")),
            }
            client.send(protocol.set(&a, "v"));
            protocol.expect_error(&mut client, "backend a");
            protocol.expect_value(&mut client, &b, "0");
        }
        site.proxy.wait_for_health("a", false);
        let whole_pool = protocol.either(
            ["DBSIZE", "KEYS *", "SCAN 0 COUNT 1000", "FLUSHALL"],
            ["stats", "version", "verbosity 0", "flush_all"],
        );
        for command in whole_pool {
            client.send(format!("{command}\r\n"));
            protocol.expect_error(&mut client, "backend a");
        }
    }
}

#[test]
fn silent_commands_to_a_dead_backend_leave_later_replies_in_step() {
    let site = Site::start(Memcached, 2);
    let (mut client, a, b) = (site.served_client(), site.key(0), site.key(1));
    site.caches[0].kill();
    for _ in 0..5 {
        client.send(format!(
            "set {a} 0 0 1 noreply\r\nv\r\ndelete {a} noreply\r\nincr {a} 1 noreply\r\n\
             mg {a} v q\r\nmg {a} v Oid\r\nms {a} 1 q\r\nv\r\nmg {b} v q\r\nmn\r\n"
        ));
        assert_eq!(client.line(), "EN Oid");
        Memcached.expect_error(&mut client, "backend a");
        client.expect_bytes("VA 1\r\n0\r\nMN\r\n");
    }
}

#[test]
fn a_backend_that_cannot_be_reached_is_said_to_have_been_sent_nothing() {
    let hole = BlackHole::start();
    for protocol in BOTH {
        for address in [refusing(), hole.address] {
            let config = one_worker(protocol).pool("connect_timeout = '100ms'");
            let proxy = Proxy::start(config.backend("a", address));
            let mut client = connect(proxy.address);
            client.send(protocol.set("k", "v"));
            protocol.expect_error(&mut client, "nothing was sent");
            wait_until_read(protocol, &mut client);
            proxy.wait_for_metric("hrw_links", &[], 0.0);
        }
    }
}

#[test]
fn a_link_that_stays_silent_is_replaced() {
    let scripted = Scripted::start(Memcached, never_ejecting);
    let (mut client, mut link) = scripted.open();
    let config = never_ejecting(one_worker(Memcached)).backend("a", scripted.backend.address);
    (scripted.proxy).reload(config.clone().pool("request_timeout = '100ms'"));
    client.send(Memcached.increment("k"));
    Memcached.expect_error(&mut client, "request_timeout");
    assert_eq!(link.rest().0, Memcached.increment("k"));
    scripted.proxy.reload(config);
    scripted.open();
}

#[test]
fn a_long_pipeline_that_waits_for_a_frozen_backend_gets_errors_and_keeps_its_connection() {
    for protocol in BOTH {
        let site = Site::start(protocol, 1);
        let mut client = site.served_client();
        site.set_request_timeout("100ms");
        site.caches[0].freeze();
        // More than may be in flight, so that the rest is queued and the client is paused.
        let count = 8;
        let requests = protocol.set("k", vec![b'v'; 400_000]).repeat(count);
        let mut writer = client.try_clone().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| writer.send(&requests));
            (0..count).for_each(|_| protocol.expect_error(&mut client, "backend a: "));
        });
        wait_until_read(protocol, &mut client);
    }
}
