//! Clients that close, half-close or fall silent with requests outstanding.

use super::*;
use crate::rig::*;

const CLOSED: &str = "hrw_pool_closed_connections_total";

#[test]
fn a_half_closed_client_gets_every_reply() {
    for protocol in BOTH {
        let site = Site::start(protocol, 2);
        let mut client = site.served_client();
        let (a, b, value) = (site.key(0), site.key(1), seeded_bytes(2, 5_000));
        protocol.store(&mut client, &a, &value);
        site.caches[0].freeze();
        client.send([protocol.get(&a), protocol.get(&b)].concat().repeat(1000));
        client.finish();
        wait_until_read(protocol, &mut site.client());
        site.caches[0].thaw();
        let replies = [protocol.hit(&a, &value), protocol.hit(&b, "0")].concat();
        client.expect_rest(replies.repeat(1000), Ending::Eof);
        (site.proxy).wait_for_metric(CLOSED, &[("reason", "finished")], 2.0);
        site.proxy.wait_until_idle();
    }
}

#[test]
fn the_whole_requests_of_a_client_that_has_gone_are_carried_out() {
    for protocol in BOTH {
        let site = Site::start(protocol, 1);
        let (mut other, key) = (site.served_client(), site.key(0));
        for (resets, total) in [(false, "1000"), (true, "2000")] {
            let mut client = site.client();
            site.caches[0].freeze();
            site.send_through(&mut client, protocol.increment(&key).repeat(1000), 1);
            wait_until_read(protocol, &mut other);
            match resets {
                true => client.reset(),
                false => drop(client),
            }
            site.caches[0].thaw();
            site.proxy.wait_for_metric("hrw_open_connections", &[], 1.0);
            protocol.expect_value(&mut other, &key, total);
        }
    }
}

#[test]
fn half_a_request_never_reaches_a_link() {
    for protocol in BOTH {
        let scripted = Scripted::start(protocol, |config| config);
        let (mut other, mut link) = scripted.open();
        let requests = protocol.either(
            [b"MULTI\r\nSET k v\r\nEXEC\r\n".into(), Redis.set("k", "v")],
            [b"get j k l\r\n".into(), Memcached.set("k", "v")],
        );
        for request in requests {
            for cut in 1..request.len() {
                let mut client = scripted.client();
                client.send(&request[..cut]);
                wait_until_read(protocol, &mut other);
                if cut % 2 == 0 {
                    client.reset();
                } else {
                    client.finish();
                    client.rest();
                }
            }
        }
        (scripted.proxy).wait_for_metric("hrw_open_connections", &[], 1.0);
        other.send(protocol.get("last"));
        link.expect_bytes(protocol.get("last"));
    }
}

#[test]
fn an_idle_client_is_closed_cleanly_and_one_that_waits_is_not_idle() {
    for protocol in BOTH {
        let site = Site::start(protocol, 1);
        let mut waiting = site.served_client();
        let (mut idle, mut halfway) = (site.served_client(), site.served_client());
        halfway.send(&protocol.set("k", "v")[..12]);
        site.caches[0].freeze();
        site.send_through(&mut waiting, protocol.set("k", "v"), 1);
        (site.proxy).reload(site.config.clone().pool("idle_timeout = '100ms'"));
        idle.expect_rest("", Ending::Eof);
        halfway.expect_reset();
        (site.proxy).wait_for_metric(CLOSED, &[("reason", "idle_timeout")], 2.0);
        site.caches[0].thaw();
        waiting.expect_rest(protocol.stored(), Ending::Eof);
        site.proxy.wait_until_idle();
    }
}

#[test]
fn a_half_closed_client_that_does_not_read_is_reset() {
    for protocol in BOTH {
        let site = Site::with(protocol, 1, |it| it.pool("half_close_timeout = '100ms'"));
        let (mut client, mut other) = (site.client(), site.client());
        protocol.store(&mut other, "k", vec![b'v'; 500_000]);
        client.send(protocol.get("k").repeat(100));
        client.finish();
        (site.proxy).wait_for_metric(CLOSED, &[("reason", "half_close_timeout")], 1.0);
        assert_eq!(client.rest().1, Ending::Reset);
        site.proxy.wait_for_metric(QUEUED, &[], 0.0);
        protocol.expect_service(&mut other, "k");
    }
}

#[test]
fn a_client_that_has_gone_does_not_keep_a_link_busy_for_ever() {
    for protocol in BOTH {
        let site = Site::start(protocol, 1);
        let mut client = site.client();
        protocol.store(&mut client, "k", vec![b'v'; 500_000]);
        // These ask for 100 GB.
        let requests = protocol.get("k").repeat(200_000);
        client.send(&requests);
        eventually("the requests are read", || {
            site.proxy.metric(QUEUED, &[]) > 0.9 * requests.len() as f64
        });
        client.reset();
        (site.proxy).reload(site.config.clone().pool("half_close_timeout = '100ms'"));
        site.proxy.wait_until_idle();
        site.proxy.wait_for_metric(QUEUED, &[], 0.0);
    }
}

#[test]
fn a_request_in_flight_is_answered_before_the_proxy_stops() {
    for protocol in BOTH {
        let site = Site::start(protocol, 1);
        let mut client = site.served_client();
        site.caches[0].freeze();
        site.send_through(&mut client, protocol.set("k", "v"), 1);
        site.proxy.signal(Signal::TERM);
        site.proxy.wait_for_metric("hrw_draining", &[], 1.0);
        site.caches[0].thaw();
        client.expect_bytes(protocol.stored());
        drop(client);
        assert!(site.proxy.wait_for_exit().success());
    }
}

#[test]
fn a_client_that_has_quit_gets_its_last_replies_and_the_close_after_an_upgrade() {
    let (site, value) = (Site::start(Redis, 1), vec![b'v'; 30 << 20]);
    Redis.store(&mut site.direct(0), "k", &value);
    let mut client = site.client();
    client.send("GET k\r\nQUIT\r\n");
    client.peek(&mut [0]).unwrap();
    site.proxy.upgrade();
    client.expect_bytes(Redis.hit("k", &value));
    assert_eq!(client.rest(), (b"+OK\r\n".into(), Ending::Eof));
}
