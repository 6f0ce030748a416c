//! Who gets a place under `max_connections`, and what becomes of those who never do.

use std::net::{SocketAddr, TcpStream};

use super::REJECTED;
use crate::rig::*;

fn with_second_listener(config: &Config, address: SocketAddr) -> String {
    format!("{config}[[listener]]\naddress = '{address}'\npool = 'cache'\n")
}

fn connect_as(address: SocketAddr, name: &str) -> TcpStream {
    let mut client = connect(address);
    client.send([header("key"), format!("{name}\n").into()].concat());
    client
}

#[test]
fn backlogged_listeners_get_places_in_turn() {
    let (backend, second) = (Manual::start(), free_address());
    let config =
        (Config::bounded().backend("a", backend.address)).set("limits", "max_connections = 1");
    let proxy = Proxy::start(with_second_listener(&config, second));
    let (_first, mut server) = (proxy.connect("key"), backend.accept());
    let _waiting = [(proxy.address, "x"), (second, "y")]
        .map(|(address, name)| [(); 10].map(|()| connect_as(address, name)));
    let mut order = String::new();
    for _ in 0..12 {
        server.reset();
        server = backend.accept();
        order += &server.line();
    }
    let turns = order.matches("xy").count() + order.matches("yx").count();
    assert!(turns >= 9, "{order}");
}

#[test]
fn one_newcomer_evicts_one_client_even_after_the_limit_is_lowered() {
    let backend = Mock::named("a");
    let config =
        (Config::bounded().backend("a", backend.address)).listener("header_timeout = '1h'");
    let proxy = Proxy::start(&config);
    let mut slow: Vec<_> = (0..10).map(|_| connect(proxy.address)).collect();
    proxy.wait_for_metric("hrw_waiting_connections", &[], 10.0);
    proxy.reload(config.set("limits", "max_waiting = 2"));
    let mut newcomer = proxy.connect("key");
    proxy.wait_for_log("another client needed its place");
    let served = slow.iter_mut().filter_map(|client| {
        std::io::Write::write_all(client, &header("key")).ok()?;
        client.try_line().ok()
    });
    assert_eq!(served.count(), 9);
    assert_eq!(newcomer.line(), "a");
    proxy.wait_for_metric(REJECTED, &[("reason", "evicted")], 1.0);
}

#[test]
fn clients_that_a_closing_port_resets_are_counted() {
    let (backend, second) = (Mock::named("a"), free_address());
    let config =
        (Config::bounded().backend("a", backend.address)).set("limits", "max_connections = 1");
    let proxy = Proxy::start(with_second_listener(&config, second));
    let _held = proxy.greeted("key");
    let expect_counted = |address: SocketAddr, close: &dyn Fn()| {
        let waiting = [(); 5].map(|()| connect(address));
        close();
        waiting
            .into_iter()
            .for_each(|mut client| client.expect_reset());
        let labels = [("listener", &*address.to_string()), ("reason", "shutdown")];
        proxy.wait_for_metric(REJECTED, &labels, 5.0);
    };
    expect_counted(second, &|| proxy.reload(&config));
    expect_counted(proxy.address, &|| proxy.signal(Signal::TERM));
    assert!(proxy.wait_for_log("the port closed").contains("clients=5"));
}
