//! Fixed keys, and the client's address as a key and on the allow list.

use super::*;
use crate::parsers::proxy_protocol::v2;

#[test]
fn a_client_ip_is_ranked_as_its_text() {
    let fleet = NamedFleet::start(&["a", "b", "c", "d"].map(|name| (name, 1.0)));
    let proxy = Proxy::start(fleet.add_to(Config::pinned()).listener("key = 'client-ip'"));
    for ip in (1..=24).map(|last| format!("127.0.0.{last}")) {
        // The backend speaks first: the proxy has no byte to wait for.
        let mut client = connect_from(&ip, proxy.address);
        assert_eq!(client.line(), fleet.homes.of(&ip));
        client.send(header("not a header"));
        client.finish();
        client.expect_rest(header("not a header"), Ending::Eof);
    }
}

#[test]
fn a_fixed_key_is_every_clients_key() {
    let mirror = Mirror::start(&["key = 'fixed'", "fixed_key = 'Tenant 42 é'"]);
    for length in [0, 1, 4096, 20_000] {
        let payload = seeded_bytes(1, length);
        let mut client = mirror.send(&payload);
        client.finish();
        client.expect_rest([header("Tenant 42 é"), payload].concat(), Ending::Eof);
    }
}

#[test]
fn the_longest_fixed_key_is_sent_whole() {
    let key = "k".repeat(65_535);
    let mirror = Mirror::start(&["key = 'fixed'", &format!("fixed_key = '{key}'")]);
    (mirror.send("payload")).expect_bytes([header(key), "payload".into()].concat());
}

#[test]
fn the_allow_list_refuses_without_waiting_for_a_key() {
    let mirror = Mirror::start(&["allow = ['127.0.0.8/30']"]);
    let mut allowed = connect_from("127.0.0.11", mirror.proxy.address);
    allowed.send(header("key"));
    allowed.expect_bytes(header("key"));

    // The reset may come before the connect has returned.
    if let Ok(mut refused) = try_connect(mirror.proxy.address) {
        refused.expect_reset();
    }
    eventually_eq("a refusal", 1.0, || rejected(&mirror.proxy, "not_allowed"));
    assert_eq!(mirror.backend.accepted(), 1);
}

#[test]
fn an_ipv4_client_of_a_dual_stack_listener_is_plain_ipv4_everywhere() {
    let mirror = Mirror::with(
        Config::pinned()
            .listener("address = '[::]:0'")
            .listener("key = 'client-ip'")
            .listener("allow = ['127.0.0.0/24', '::1']")
            .listener("proxy_protocol_from = ['127.0.0.2']")
            .pool("send_proxy_protocol = true"),
    );
    let status = mirror.proxy.status();
    let port = end(status["listeners"][0]["address"].as_str().unwrap()).port();
    let loopback = |ip: &str| SocketAddr::new(ip.parse().unwrap(), port);

    for (from, to) in [("127.0.0.9", "127.0.0.1"), ("::1", "::1")] {
        let mut client = connect_from(from, loopback(to));
        client.expect_bytes(v2(client.local_addr().unwrap(), loopback(to), &[]));
        client.expect_bytes(header(from));
    }

    // A trusted sender is recognised, and may itself report IPv4 in IPv6's form.
    let mut sender = connect_from("127.0.0.2", loopback("127.0.0.1"));
    sender.send("PROXY TCP6 ::ffff:127.0.0.7 ::ffff:127.0.0.8 1 2\r\n");
    sender.expect_bytes(v2(end("127.0.0.7:1"), end("127.0.0.8:2"), &[]));
    sender.expect_bytes(header("127.0.0.7"));
}
