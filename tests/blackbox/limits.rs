//! The limits that an operator sets, and those of the admin port.

mod places;

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};

use socket2::{Domain, Socket, Type};

use crate::rig::*;

const REJECTED: &str = "hrw_rejected_connections_total";

fn connect_from(source: Ipv4Addr, address: SocketAddr) -> TcpStream {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from((source, 0)).into()).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.connect(&address.into()).unwrap();
    socket.into()
}

#[test]
fn a_backend_at_its_maximum_gets_no_more() {
    let (a, b) = (Mock::named("a"), Mock::named("b"));
    let key = Homes::equal(&["a", "b"]).key_for(&["a"]);
    for (config, served, reason) in [
        (Config::bounded(), &["a", "a", "b"][..], "no_backend"),
        (Config::pinned(), &["a", "a"], "home_full"),
    ] {
        let config = config.backend_with("a", a.address, "max_connections = 2");
        let proxy = Proxy::start(config.backend_with("b", b.address, "max_connections = 1"));
        let (held, names): (Vec<_>, Vec<_>) = served.iter().map(|_| proxy.greeted(&key)).unzip();
        assert_eq!(names, served);
        proxy.connect(&key).expect_reset();
        proxy.wait_for_metric(REJECTED, &[("reason", reason)], 1.0);
        drop(held);
        proxy.wait_until_idle();
        assert_eq!(proxy.backend_of(&key), "a");
    }
}

#[test]
fn the_allow_list_sees_a_dual_stack_listeners_ipv4_clients_as_ipv4() {
    let backend = Mock::named("a");
    let config = (Config::bounded().backend("a", backend.address))
        .listener("address = '[::]:0'")
        .listener("key = 'client-ip'")
        .set("log", "show_keys = true");
    let proxy = Proxy::start(config.clone().listener("allow = ['127.0.1.0/24']"));
    let bound = proxy.status()["listeners"][0]["address"].clone();
    let port = bound
        .as_str()
        .unwrap()
        .parse::<SocketAddr>()
        .unwrap()
        .port();
    let from = |source: [u8; 4]| connect_from(source.into(), (own_ip(), port).into());
    let mut held = from([127, 0, 1, 9]);
    assert_eq!(held.line(), "a");
    assert_eq!(
        proxy.status()["pools"][0]["hottest_keys"][0]["key"],
        "127.0.1.9"
    );

    let expect_refusal = |source: [u8; 4], count| {
        // The reset can come before the connect has returned.
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.bind(&SocketAddr::from((source, 0)).into()).unwrap();
        let _ = socket.connect(&SocketAddr::from((own_ip(), port)).into());
        proxy.wait_for_metric(REJECTED, &[("reason", "not_allowed")], count);
    };
    expect_refusal([127, 0, 2, 9], 1.0);
    assert!(
        proxy
            .wait_for_log("allow list")
            .contains("client=127.0.2.9:")
    );
    proxy.reload(config.listener("allow = ['127.0.2.9', '::1']"));
    expect_refusal([127, 0, 1, 9], 2.0);
    assert_eq!(from([127, 0, 2, 9]).line(), "a");
    held.expect_echo();
    assert_eq!(backend.accepted(), 2);
}

#[test]
fn clients_past_max_connections_wait_for_a_place_or_a_higher_limit() {
    let backend = Mock::named("a");
    let config = Config::bounded().backend("a", backend.address);
    let proxy = Proxy::start(config.clone().set("limits", "max_connections = 2"));
    let [(first, _), (mut second, _)] = [(); 2].map(|()| proxy.greeted("key"));
    let [mut third, mut fourth] = [(); 2].map(|()| proxy.connect("key"));
    second.expect_echo();
    assert_eq!(proxy.metric("hrw_open_connections", &[]), 2.0);
    drop(first);
    assert_eq!(third.line(), "a");
    assert_eq!(backend.accepted(), 3);
    proxy.reload(config.set("limits", "max_connections = 3"));
    assert_eq!(fourth.line(), "a");
}

#[test]
fn clients_that_never_finish_a_header_cannot_lock_out_those_that_do() {
    let backend = Mock::named("a");
    for (max_connections, max_waiting) in [(100, 4), (5, 100)] {
        let config = (Config::bounded().listener("header_timeout = '1h'"))
            .set("limits", format!("max_connections = {max_connections}"))
            .set("limits", format!("max_waiting = {max_waiting}"));
        let proxy = Proxy::start(config.backend("a", backend.address));
        let (mut held, _) = proxy.greeted("key");
        // Stopped, so that the last client's header is there by the time that it is accepted.
        proxy.freeze();
        let mut stalled: Vec<_> = (0..200).map(|_| connect(proxy.address)).collect();
        stalled
            .iter_mut()
            .step_by(2)
            .for_each(|client| client.send([0]));
        let mut prompt = proxy.connect("key");
        proxy.thaw();

        assert_eq!(prompt.line(), "a");
        held.expect_echo();
        stalled[0].expect_reset();
        let metrics = proxy.metrics();
        assert_eq!(metrics.get("hrw_waiting_connections", &[]), 3.0);
        assert_eq!(metrics.get(REJECTED, &[("reason", "evicted")]), 197.0);
        drop((held, stalled, prompt));
        proxy.wait_until_idle();
    }
}

#[test]
fn slow_clients_cannot_block_the_admin_port() {
    // A scrape too large for the kernel to take from a client that does not read.
    let config = (0..300).fold(Config::bounded(), |config, index| {
        config.backend(&format!("{index:0>300}"), "127.0.0.1:1")
    });
    let proxy = Launch::config(config)
        .under(&["prlimit", "--nofile=128"])
        .start();
    let requests = ["", "GET /metrics HT", "GET /metrics HTTP/1.0\r\n\r\n"];
    let mut slow = Vec::new();
    for (request, count) in requests.into_iter().zip([200, 200, 10]) {
        for _ in 0..count {
            let mut client = connect(proxy.admin);
            // It may have lost its place already.
            let _ = client.write_all(request.as_bytes());
            slow.push(client);
        }
        assert_eq!(proxy.get("/healthz").status, 200);
    }
    assert_eq!(proxy.metric("hrw_local_errors_total", &[]), 0.0);
}

#[test]
fn the_admin_port_refuses_long_requests_and_all_but_reading() {
    let proxy = Proxy::start(Config::bounded().backend("a", refusing()));
    let status_of = |method: &str, cookie_bytes: usize| {
        let cookie = "x".repeat(cookie_bytes);
        let mut client = connect(proxy.admin);
        let request = format!("{method} /healthz HTTP/1.1\r\nCookie: {cookie}\r\n\r\n");
        let (mut status, _) = ([0; 12], client.write_all(request.as_bytes()));
        client.read_exact(&mut status).unwrap();
        String::from_utf8_lossy(&status[9..]).into_owned()
    };
    assert_eq!(status_of("GET", 16_000), "200");
    assert_eq!(status_of("GET", 17_000), "431");
    assert_eq!(status_of("HEAD", 0), "200");
    assert_eq!(status_of("POST", 0), "405");
    assert_eq!(proxy.get("/reload").status, 404);
}
