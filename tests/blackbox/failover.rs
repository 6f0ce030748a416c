//! A backend that does not answer a connect is passed over. One that has been sent a byte never is.

use std::net::SocketAddr;

use crate::rig::*;

/// A proxy before three backends, and a key that ranks them in the order given.
fn ranked(mut config: Config, addresses: [SocketAddr; 3]) -> (Proxy, String) {
    // Not the order of the list, nor of the names.
    let order = ["c", "a", "b"];
    for index in [1, 2, 0] {
        config = config.backend(order[index], addresses[index]);
    }
    (Proxy::start(config), Homes::equal(&order).key_for(&order))
}

fn errors(proxy: &Proxy, kind: &str) -> f64 {
    proxy.metric("hrw_backend_errors_total", &[("kind", kind)])
}

/// The request and its end are sent before any backend has answered, and must arrive once.
fn expect_service(proxy: &Proxy, key: &str, backend: &Manual) {
    let request = seeded_bytes(1, 20_000);
    let mut client = connect(proxy.address);
    client.send([header(key), request.clone()].concat());
    client.finish();
    let mut server = backend.accept();
    server.expect_rest(request, Ending::Eof);
    server.send("reply");
    drop(server);
    client.expect_rest("reply", Ending::Eof);
    proxy.wait_until_idle();
    assert_eq!(proxy.metric("hrw_backend_connections_total", &[]), 1.0);
    assert_eq!(
        proxy.metric("hrw_backend_connections_total", &[("placed", "failover")]),
        1.0
    );
}

#[test]
fn a_refused_connect_goes_on_to_the_second_choice() {
    let (second, third) = (Manual::start(), Manual::start());
    let (proxy, key) = ranked(
        Config::bounded(),
        [refusing(), second.address, third.address],
    );
    expect_service(&proxy, &key, &second);
    assert_eq!(errors(&proxy, "connect"), 1.0);
    assert!(third.try_accept().is_none());
}

#[test]
fn a_timeout_and_then_a_refusal_lead_to_the_third_choice() {
    let (hole, third) = (BlackHole::start(), Manual::start());
    let config = Config::bounded().pool("connect_timeout = '500ms'");
    let (proxy, key) = ranked(config, [hole.address, refusing(), third.address]);
    expect_service(&proxy, &key, &third);
    assert_eq!(
        (errors(&proxy, "timeout"), errors(&proxy, "connect")),
        (1.0, 1.0)
    );
}

#[test]
fn a_client_is_reset_once_every_backend_has_refused() {
    let (proxy, key) = ranked(Config::bounded(), [refusing(), refusing(), refusing()]);
    proxy.connect(key).expect_reset();
    proxy.wait_for_metric(
        "hrw_rejected_connections_total",
        &[("reason", "no_backend")],
        1.0,
    );
    let tries = proxy
        .metrics()
        .values("hrw_backend_errors_total", &[("kind", "connect")]);
    assert_eq!(tries, [1.0; 3]);
    proxy.wait_until_idle();
}

#[test]
fn no_further_backend_is_tried_after_the_failover_timeout() {
    let (hole, spare) = (BlackHole::start(), Manual::start());
    let config = Config::bounded()
        .pool("connect_timeout = '300ms'")
        .pool("failover_timeout = '100ms'");
    let (proxy, key) = ranked(config, [hole.address, spare.address, spare.address]);
    proxy.connect(key).expect_reset();
    assert!(spare.try_accept().is_none());
}

#[test]
fn a_pinned_key_is_refused_rather_than_sent_elsewhere() {
    let spare = Manual::start();
    let (proxy, key) = ranked(Config::pinned(), [refusing(), spare.address, spare.address]);
    proxy.connect(key).expect_reset();
    proxy.wait_for_metric(
        "hrw_rejected_connections_total",
        &[("reason", "home_down")],
        1.0,
    );
    assert!(spare.try_accept().is_none());
}

#[test]
fn a_request_that_has_reached_a_backend_is_never_sent_to_another() {
    let (home, spare) = (Manual::start(), Manual::start());
    let (proxy, key) = ranked(
        Config::bounded(),
        [home.address, spare.address, spare.address],
    );
    for ending in [Ending::Reset, Ending::Eof] {
        // In the header's segment, so that the proxy has a copy that it could send again.
        let mut client = connect(proxy.address);
        client.send([&header(&key)[..], b"INCR visits\r\n"].concat());
        let mut server = home.accept();
        assert_eq!(server.line(), "INCR visits");
        match ending {
            Ending::Reset => server.reset(),
            Ending::Eof => drop(server),
        }
        client.expect_rest("", ending);
    }
    proxy.wait_until_idle();
    assert!(spare.try_accept().is_none() && home.try_accept().is_none());
}

#[test]
fn a_client_that_resets_before_the_connect_does_not_look_finished_to_the_backend() {
    let (second, third) = (Manual::start(), Manual::start());
    let (proxy, key) = ranked(
        Config::bounded(),
        [refusing(), second.address, third.address],
    );
    proxy.freeze();
    let mut client = connect(proxy.address);
    client.send([&header(&key)[..], b"half a mess"].concat());
    client.reset();
    proxy.thaw();
    second.accept().expect_rest("half a mess", Ending::Reset);
    proxy.wait_until_idle();
}
