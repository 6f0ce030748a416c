//! Stopping: first not ready, then not accepting, then gone.

use crate::rig::*;
use crate::routed::Fleet;

fn start(backend: &Mock, option: &str) -> Proxy {
    let config = Config::bounded().backend("a", backend.address);
    Proxy::start(config.process("drain_timeout = '1h'").process(option))
}

#[test]
fn it_accepts_through_the_delay_while_readiness_fails() {
    let backend = Mock::named("a");
    let proxy = start(&backend, "drain_delay = '1h'");
    proxy.signal(Signal::TERM);
    eventually_eq("/readyz", 503, || proxy.get("/readyz").status);
    assert_eq!(proxy.get("/healthz").status, 200);
    assert_eq!(proxy.metric("hrw_draining", &[]), 1.0);
    assert_eq!(proxy.backend_of("key"), "a");
    assert!(
        proxy
            .try_upgrade()
            .unwrap_err()
            .contains("already stopping")
    );
}

#[test]
fn after_the_delay_it_refuses_clients_and_exits_with_the_last_connection() {
    let backend = Mock::named("a");
    let proxy = start(&backend, "drain_delay = '50ms'");
    let (mut held, _) = proxy.greeted("key");
    proxy.signal(Signal::TERM);
    eventually("the port closes", || try_connect(proxy.address).is_err());
    proxy.wait_for_metric("hrw_open_connections", &[], 1.0);
    held.send("last words");
    held.finish();
    held.expect_rest("last words", Ending::Eof);
    assert!(proxy.wait_for_exit().success());
}

#[test]
fn clients_that_are_queued_at_the_signal_are_served() {
    let backend = Mock::named("a");
    let proxy = start(&backend, "drain_delay = '0s'");
    proxy.freeze();
    let queued: Vec<_> = (0..100).map(|_| proxy.connect("key")).collect();
    proxy.signal(Signal::TERM);
    proxy.thaw();
    for mut client in queued {
        assert_eq!(client.line(), "a");
    }
    assert!(proxy.wait_for_exit().success());
}

#[test]
fn the_port_closes_although_clients_wait_at_max_connections() {
    let backend = Mock::named("a");
    let config =
        (Config::bounded().process("drain_timeout = '1h'")).set("limits", "max_connections = 1");
    let proxy = Proxy::start(config.backend("a", backend.address));
    let (mut held, _) = proxy.greeted("key");
    let waiting = [(); 2].map(|()| proxy.connect("key"));
    proxy.signal(Signal::TERM);
    for mut client in waiting {
        client.expect_reset();
    }
    assert!(try_connect(proxy.address).is_err());
    held.expect_echo();
    drop(held);
    assert!(proxy.wait_for_exit().success());
}

#[test]
fn connections_that_outlast_the_deadline_are_closed() {
    let backend = Mock::named("a");
    let proxy = start(&backend, "drain_timeout = '100ms'");
    let (mut held, _) = proxy.greeted("key");
    proxy.signal(Signal::TERM);
    held.expect_close();
    assert!(proxy.wait_for_exit().success());
    proxy.wait_for_log("drain_timeout has passed");
}

#[test]
fn a_second_signal_stops_it_at_once() {
    let backend = Mock::named("a");
    for (first, delay) in [(Signal::TERM, "1h"), (Signal::INT, "0s")] {
        let proxy = start(&backend, &format!("drain_delay = '{delay}'"));
        let (mut held, _) = proxy.greeted("key");
        proxy.signal(first);
        proxy.wait_for_log("a second signal stops at once");
        held.expect_echo();
        proxy.signal(Signal::TERM);
        held.expect_close();
        assert!(proxy.wait_for_exit().success());
    }
}

#[test]
fn pinned_connections_follow_a_watched_file_to_the_end() {
    let (a, b) = (Mock::named("a"), Mock::named("b"));
    let config = (Config::pinned().process("watch = true")).process("drain_timeout = '1h'");
    let proxy = Proxy::start(config.clone().backend("a", a.address));
    let (mut held, _) = proxy.greeted("key");
    proxy.signal(Signal::TERM);
    proxy.wait_for_log("draining");
    proxy.rewrite(config.backend("b", b.address));
    held.expect_close();
}

#[test]
fn a_drain_closes_each_client_between_requests_without_waiting_for_its_deadline() {
    let fleet = Fleet::start("redis", Cache::redis, |config| {
        config.process("drain_timeout = '1h'")
    });
    let client = |request: &str, reply: &str| {
        let mut stream = connect(fleet.proxy.address);
        stream.send(request);
        stream.expect_bytes(reply);
        stream
    };
    let rest = |mut stream: std::net::TcpStream| stream.rest();
    let idle = client("PING\r\n", "+PONG\r\n");
    let blocked = client("PING\r\nBLPOP list 0\r\n", "+PONG\r\n");
    let abandoned = client("MULTI\r\n", "+OK\r\n");
    let script =
        "local a = redis.call('TIME')[1] while redis.call('TIME')[1] - a < 2 do end return 7";
    let slow = client(&format!("PING\r\nEVAL \"{script}\" 1 key\r\n"), "+PONG\r\n");
    fleet.proxy.signal(Signal::TERM);
    assert_eq!(
        [idle, blocked, abandoned, slow].map(rest),
        ["", "", "", ":7\r\n"].map(|rest| (rest.into(), Ending::Eof))
    );
    assert!(fleet.proxy.wait_for_exit().success());
}
