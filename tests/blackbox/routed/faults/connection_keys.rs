//! A pool with a protocol whose clients are placed as whole connections.

use std::net::TcpStream;

use super::*;
use crate::rig::*;

const ACTIVE: &str = "hrw_backend_active_connections";

fn by_header(protocol: Protocol, mode: &str) -> Site {
    Site::with(protocol, 2, |config| {
        (config.listener("key = 'header'")).pool(format!("mode = '{mode}'"))
    })
}

/// A client with this key that has been served.
fn tenant(site: &Site, protocol: Protocol, key: &str) -> TcpStream {
    let mut client = site.proxy.connect(key);
    protocol.store(&mut client, "k", "first");
    client
}

#[test]
fn connections_are_counted_and_capped_as_on_the_relay() {
    for protocol in BOTH {
        let caches = [protocol.cache(), protocol.cache()];
        let configs = [Config::pinned(), one_worker(protocol)];
        let [relayed, routed] = configs.map(|config| {
            let config = (config.listener("key = 'header'").pool("mode = 'bounded'"))
                .backend("a", caches[0].address)
                .backend("b", caches[1].address);
            let proxy = Proxy::start(config);
            let mut clients: Vec<_> = Vec::new();
            for _ in 0..48 {
                clients.push(proxy.connect("hot"));
                protocol.expect_service(clients.last_mut().unwrap(), "k");
            }
            let metrics = proxy.metrics();
            let placed = ["home", "overflow"]
                .map(|how| metrics.get("hrw_backend_connections_total", &[("placed", how)]));
            let active = ["a", "b"].map(|name| metrics.get(ACTIVE, &[("backend", name)]));
            assert!(metrics.get("hrw_links", &[]) <= 2.0);
            drop(clients);
            proxy.wait_until_idle();
            (placed, active)
        });
        assert_eq!(routed, relayed);
        assert!(routed.0[1] > 0.0);
    }
}

#[test]
fn in_bounded_mode_a_new_client_fails_over_before_it_has_sent_anything() {
    for protocol in BOTH {
        let site = by_header(protocol, "bounded");
        site.caches[0].kill();
        let _client = tenant(&site, protocol, &site.key(0));
        protocol.expect_value(&mut site.direct(1), "k", "first");
        (site.proxy).wait_for_metric(ACTIVE, &[("backend", "b")], 1.0);
        (site.proxy).wait_for_metric(ACTIVE, &[("backend", "a")], 0.0);
        let failover = [("placed", "failover")];
        (site.proxy).wait_for_metric("hrw_backend_connections_total", &failover, 1.0);
    }
}

#[test]
fn in_bounded_mode_an_open_connection_moves_on_without_its_lost_write() {
    for protocol in BOTH {
        let site = by_header(protocol, "bounded");
        let mut client = tenant(&site, protocol, &site.key(0));
        site.caches[0].freeze();
        site.send_through(&mut client, protocol.set("lost", "v"), 1);
        site.caches[0].kill();
        protocol.expect_error(&mut client, "may have been carried out");
        protocol.store(&mut client, "k", "second");
        protocol.expect_value(&mut site.direct(1), "k", "second");
        protocol.expect_miss(&mut client, "lost");

        site.caches[1].kill();
        site.proxy.wait_for_metric("hrw_links", &[], 0.0);
        client.send(protocol.set("k", "v"));
        protocol.expect_error(&mut client, "");
        drop(client);
        site.proxy.wait_until_idle();
    }
}

#[test]
fn in_pinned_mode_a_dead_home_is_an_error_until_it_returns() {
    for protocol in BOTH {
        let mut site = by_header(protocol, "pinned");
        let mut old = tenant(&site, protocol, &site.key(0));
        site.caches[0].kill();
        site.proxy.wait_for_metric("hrw_links", &[], 0.0);
        let mut new = site.proxy.connect(site.key(0));
        for _ in 0..4 {
            for client in [&mut old, &mut new] {
                client.send([protocol.set("k", "v"), protocol.get("k")].concat());
                protocol.expect_error(client, "nothing was sent");
                protocol.expect_failed_read(client, "nothing was sent");
            }
        }
        protocol.expect_miss(&mut site.direct(1), "k");

        site.caches[0].restart();
        (site.proxy).reload(site.config.clone().health("interval = '20ms'"));
        site.proxy.wait_for_health("a", true);
        protocol.expect_service(&mut old, "k");
        protocol.expect_service(&mut new, "k");
        (site.proxy).wait_for_metric(ACTIVE, &[("backend", "a")], 2.0);
    }
}

#[test]
fn in_pinned_mode_a_full_or_draining_home_is_an_error() {
    for protocol in BOTH {
        let site = by_header(protocol, "pinned");
        let (key, a) = (site.key(0), site.caches[0].address);
        let mut first = tenant(&site, protocol, &key);
        let mut second = site.proxy.connect(site.key(1));
        for (field, words) in [
            ("drain = true", "draining"),
            ("max_connections = 1", "max_conn"),
        ] {
            (site.proxy).reload(site.config.clone().backend_with("a", a, field));
            second = site.proxy.connect(&key);
            second.send(protocol.set("k", "v"));
            protocol.expect_error(&mut second, words);
            protocol.expect_value(&mut first, "k", "first");
        }
        drop(first);
        (site.proxy).wait_for_metric(ACTIVE, &[("backend", "a")], 0.0);
        protocol.expect_value(&mut second, "k", "first");
    }
}

#[test]
fn a_command_that_needs_its_own_connection_is_refused_with_an_error_too() {
    for protocol in BOTH {
        let site = by_header(protocol, "pinned");
        site.caches[0].kill();
        let mut client = site.proxy.connect(site.key(0));
        client.send(protocol.either("SUBSCRIBE news\r\n", "stats items\r\n"));
        protocol.expect_error(&mut client, "nothing was sent");
    }
}

#[test]
fn a_reload_that_moves_a_pinned_key_moves_its_connections_between_requests() {
    for protocol in BOTH {
        let site = by_header(protocol, "pinned");
        let mut client = tenant(&site, protocol, &site.key(0));
        site.caches[0].freeze();
        site.send_through(&mut client, protocol.get("k"), 1);
        site.proxy.reload(site.config.clone().without("a"));
        client.send(protocol.set("k", "second"));
        site.caches[0].thaw();
        client.expect_bytes(protocol.hit("k", "first"));
        client.expect_bytes(protocol.stored());
        protocol.expect_value(&mut site.direct(1), "k", "second");
        protocol.expect_value(&mut site.direct(0), "k", "first");
        site.proxy.wait_for_metric(ACTIVE, &[], 1.0);
        drop(client);
        site.proxy.wait_until_idle();
    }
}

#[test]
fn a_client_that_cannot_share_is_relayed_in_the_state_that_it_had() {
    let site = by_header(Redis, "pinned");
    let mut client = site.proxy.connect(site.key(0));
    let mut direct = site.direct(0);
    assert_eq!(direct.call("ACL SETUSER app on >pw ~* &* +@all"), "+OK");
    client.pipeline(&[
        ("HELLO 3 AUTH app pw SETNAME me", "%7"),
        ("SELECT 2", "+OK"),
        ("MSET x 1 y 2", "+OK"),
        ("RENAME x z", "+OK"),
        ("WATCH y", "+OK"),
    ]);
    let info = client.call("CLIENT INFO");
    for field in [" name=me ", " db=2 ", " user=app ", " resp=3"] {
        has(&info, field);
    }
    direct.pipeline(&[("SELECT 2", "+OK"), ("SET y changed", "+OK")]);
    client.pipeline(&[("MULTI", "+OK"), ("EXEC", "_"), ("SUBSCRIBE news", ">3")]);
    assert_eq!(direct.call("PUBLISH news hello"), ":1");
    has(&client.reply(), "hello");
    site.proxy.wait_for_metric(ACTIVE, &[], 1.0);

    // From now on it is a relayed connection, which cannot move.
    site.proxy.reload(site.config.clone().without("a"));
    assert_eq!(client.rest().0, b"");
    site.proxy.wait_until_idle();
}

#[test]
fn a_client_that_is_relayed_in_mid_pipeline_keeps_its_order() {
    for protocol in BOTH {
        let site = by_header(protocol, "pinned");
        let mut client = site.proxy.connect(site.key(0));
        let own = protocol.either("CLIENT REPLY ON\r\n", "lru_crawler sleep 100\r\n");
        client.send([protocol.set("k", "v"), own.into(), protocol.get("k")].concat());
        client.finish();
        let start = [protocol.stored(), protocol.either("+OK\r\n", "OK\r\n")].concat();
        client.expect_rest([start.into(), protocol.hit("k", "v")].concat(), Ending::Eof);
        site.proxy.wait_until_idle();
    }
}
