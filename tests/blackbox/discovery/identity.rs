//! When two backends are one host, and when a backend is the proxy itself.

use std::net::SocketAddr;
use std::process::Command;

use super::namespace::on_own_machine;
use super::{SRV, host, service, wait_for_members, with_port};
use crate::rig::*;

#[test]
fn a_discovered_backend_is_drained_under_any_spelling_and_no_key_moves() {
    let (a, b) = (Mock::named("a"), Mock::named("b"));
    let dns = Dns::start(&[service("a.test", &a, 0, 1), service("b.test", &b, 0, 1)].concat());
    let config = dns.add_to(Config::bounded().pool(SRV));
    let proxy = Proxy::start(&config);
    let names = [with_port("a.test", &a), with_port("b.test", &b)];
    let key = Homes::equal(&[&names[0], &names[1]]).key_for(&[&names[0]]);
    let membership = proxy.metric("hrw_pool_membership_fingerprint", &[]);
    for spelling in ["a.test.", "A.test", "A.TEST."] {
        assert_eq!(proxy.backend_of(&key), "a");
        let entry = format!(
            "{{ address = '{}', drain = true }}",
            with_port(spelling, &a)
        );
        proxy.reload(config.clone().pool(format!("backends = [{entry}]")));
        assert_eq!(proxy.backend_of(&key), "b", "{spelling}");
        assert_eq!(
            proxy.metric("hrw_pool_membership_fingerprint", &[]),
            membership
        );
        proxy.reload(&config);
    }
}

#[test]
fn a_listed_backend_keeps_its_name_as_written_and_a_doubled_address_is_warned_of() {
    let (a, b) = (Mock::named("a"), Mock::named("b"));
    let dns = Dns::start(&[host("a.test", &a)]);
    let written = with_port("A.test.", &a);
    let with_second = |address: SocketAddr| {
        let entries =
            format!("{{ address = '{written}' }}, {{ name = 'b', address = '{address}' }}");
        dns.add_to(Config::pinned().pool(format!("backends = [{entries}]")))
    };
    let proxy = Proxy::start(with_second(b.address));
    wait_for_members(&proxy, &[(&written, 1.0), ("b", 1.0)]);
    proxy.wait_for_log(" ready ");
    assert!(!proxy.log().contains("same address"));
    proxy.reload(with_second(a.address));
    assert!(proxy.wait_for_log("same address").contains(&written));
}

#[track_caller]
fn expect_no_loop(proxy: &Proxy) {
    proxy.wait_for_log("refusing a loop");
    proxy.connect("key").expect_reset();
    proxy.wait_until_idle();
    assert_eq!(proxy.metric("hrw_backend_connections_total", &[]), 0.0);
}

#[test]
fn a_name_that_leads_to_the_listener_is_refused_once_it_resolves() {
    on_own_machine(|machine| {
        let added =
            run(Command::new(program("ip")).args("address add 192.0.2.1/32 dev lo".split(' ')));
        assert!(added.status.success(), "{added:?}");
        let config = (Config::bounded().backend("self", "self.test:7400"))
            .pool("send_header = true")
            .set("dns", "refresh = '20ms'");
        for (listen, ip) in [
            ("127.0.0.1", "127.0.0.1"),
            ("127.0.0.1", "0.0.0.0"),
            ("0.0.0.0", "127.0.5.5"),
            ("0.0.0.0", "192.0.2.1"),
            ("[::]", "::1"),
            ("[::]", "192.0.2.1"),
        ] {
            let launch =
                || Launch::config(&config).listen(format!("{listen}:7400").parse().unwrap());
            machine.hosts("");
            let proxy = launch().start();
            machine.hosts(&format!("{ip} self.test\n"));
            expect_no_loop(&proxy);
            drop(proxy);
            expect_no_loop(&launch().start());
        }
    });
}

#[test]
fn one_listener_may_lead_to_another_unless_that_leads_back() {
    let (backend, inner) = (Mock::named("a"), free_address());
    let config = |last: &dyn std::fmt::Display| {
        let outer = Config::bounded().pool("send_header = true");
        format!(
            "{}[[listener]]\naddress = '{inner}'\npool = 'inner'\n\
             [pool.inner]\nmode = 'pinned'\nbackends = [{{ address = '{last}' }}]\n\
             health = {{ interval = '1h' }}",
            outer.backend("inner", inner)
        )
    };
    assert_eq!(
        Proxy::start(config(&backend.address)).backend_of("key"),
        "a"
    );
    expect_no_loop(&Proxy::start(config(&"$LISTEN")));
}

#[test]
fn a_mistake_with_tiers_is_reported_at_its_line() {
    let pool = "[[listener]]\naddress = '$LISTEN'\npool = 'p'\n[pool.p]\nmode = 'pinned'\n";
    let tiers = "tiers = [{ name = 'x', weight = 1 }]";
    let (listed, source) = ("address = '127.0.0.1:1'", "srv = '_c._tcp.test'");
    for (lines, cause) in [
        (
            format!(
                "backends = [{{ {listed}, tier = 'x' }}]\ntiers = [{{ name = 'x', weight = 1 }},\n{{ name = 'x', weight = 2 }}]"
            ),
            "two tiers",
        ),
        (
            format!(
                "{tiers}\nbackends = [{{ {listed}, name = 'a', tier = 'x' }},\n{{ {listed} }}]"
            ),
            "has no tier",
        ),
        (
            format!("{tiers}\nbackends = [\n{{ {listed}, tier = 'y' }}]"),
            "\"y\", which is not listed",
        ),
        (
            format!("{tiers}\ndiscover = [{{ {source}, tier = 'x' }},\n{{ {source} }}]"),
            "has no tier",
        ),
        (
            format!("\ndiscover = [\n{{ {source}, tier = 'y' }}]"),
            "\"y\", which is not listed",
        ),
    ] {
        let check = Launch::args(["check", "-c", "$CONFIG"])
            .file(format!("{pool}{lines}"))
            .spawn();
        assert!(!check.wait_for_exit().success());
        let message = check.log();
        assert!(
            message.contains("hrw.toml:8: ") && message.contains(cause),
            "{message}"
        );
    }
}
