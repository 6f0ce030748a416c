//! Names with default settings, which means through the system's resolver.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use super::name_server::NameServer;
use super::namespace::on_own_machine;
use super::{wait_for_failed_lookups, wait_for_members};
use crate::rig::*;

pub const PORT: u16 = 7000;
const PROD_THEN_STAGING: &str =
    "nameserver 127.0.0.1\nsearch prod.test staging.test\noptions timeout:1 attempts:1\n";

/// Tells each client the address that it came to.
pub fn backend_on_every_address() -> Mock {
    Mock::start_at(format!("[::]:{PORT}").parse().unwrap(), |mut stream| {
        let ip = stream.local_addr().unwrap().ip().to_canonical();
        stream.send(format!("{ip}\n"));
        echo(stream);
    })
}

pub fn listing(name: &str) -> Config {
    Config::pinned().backend("a", format!("{name}:{PORT}"))
}

fn discovering(source: &str) -> Config {
    Config::pinned().pool(format!("discover = [{{ {source} }}]"))
}

pub fn often(config: Config) -> Config {
    config.set("dns", "refresh = '20ms'")
}

pub fn failures(proxy: &Proxy) -> f64 {
    proxy.metric("hrw_dns_failures_total", &[])
}

#[test]
fn a_name_has_the_addresses_that_getent_gives() {
    on_own_machine(|machine| {
        let _backend = backend_on_every_address();
        let _first = NameServer::system(
            "127.0.0.1",
            "shop_cache_1.prod.test 127.0.1.1
             late.test delay 100\n late.test 127.0.1.2
             listed.prod.test 127.0.9.9\n listed ::1
             second.staging.test 127.0.1.3
             two.dots 127.0.1.4\n two.dots.prod.test 127.0.1.5
             alias.prod.test cname many.test
             many.test 127.0.1.7\n many.test 127.0.1.6\n many.test ::1",
        );
        let _knows_nothing = NameServer::system("127.0.0.2", "");
        machine.hosts("127.0.0.1 localhost\n127.0.2.1 other Listed db.corp.test # second\n");
        let two_servers = "nameserver 127.0.0.1\nnameserver 127.0.0.2\n";
        let search = "nameserver 127.0.0.1\nsearch prod.test staging.test\n";
        let ndots = &format!("{search}options ndots:5\n");
        for (resolv_conf, names) in [
            ("", &["localhost", "many.test"][..]),
            (two_servers, &["late.test"]),
            (
                search,
                &["shop_cache_1", "listed", "second", "two.dots", "alias"],
            ),
            (
                ndots,
                &["db.corp.test", "two.dots", "two.dots.", "MANY.test"],
            ),
        ] {
            machine.resolv_conf(resolv_conf);
            for name in names {
                let expected = machine.getent(name);
                let proxy = Proxy::start(discovering(&format!("dns = '{name}:{PORT}'")));
                let status = proxy.status();
                let members = status["pools"][0]["backends"].as_array().unwrap().iter();
                let members: BTreeSet<IpAddr> = members
                    .map(|member| member["name"].as_str().unwrap().parse::<SocketAddr>())
                    .map(|address| address.unwrap().ip())
                    .collect();
                assert_eq!(members, expected, "{name} with {resolv_conf:?}");
                assert_eq!(failures(&proxy), 0.0, "{name}");
                let lowest = expected.first().expect(name).to_string();
                assert_eq!(Proxy::start(listing(name)).backend_of("key"), lowest);
            }
        }
    });
}

#[test]
fn a_dead_first_name_server_only_slows_the_start() {
    on_own_machine(|machine| {
        let _backend = backend_on_every_address();
        let _dead = NameServer::system("127.0.0.1", "* drop");
        let _live = NameServer::system("127.0.0.2", "a.test 127.0.1.1");
        machine.resolv_conf("nameserver 127.0.0.1\nnameserver 127.0.0.2\noptions timeout:1\n");
        let proxy = Proxy::start(listing("a.test").set("dns", "timeout = '900ms'"));
        assert_eq!(proxy.backend_of("key"), "127.0.1.1");
    });
}

#[test]
fn srv_targets_are_absolute_and_the_srv_name_is_searched_for() {
    on_own_machine(|machine| {
        let _backend = backend_on_every_address();
        let records = "_c._tcp.prod.test srv c1.prod.test 7000\n c1.prod.test 127.0.1.1
                       *.wild.test 127.0.9.9";
        let server = NameServer::system("127.0.0.1", records);
        machine.resolv_conf("nameserver 127.0.0.1\nsearch wild.test prod.test\noptions ndots:5\n");
        let config = often(discovering("srv = '_c._tcp'"));
        let proxy = Proxy::start(&config);
        wait_for_members(&proxy, &[("c1.prod.test:7000", 1.0)]);
        assert_eq!(proxy.backend_of("key"), "127.0.1.1");
        // Listed to give it a weight, it is still the host of the record.
        proxy.reload(config.backend_with("c1.prod.test:7000", "c1.prod.test:7000", "weight = 2"));
        assert_eq!(proxy.backend_of("key"), "127.0.1.1");

        server.serve(&format!(
            "{records}\n _c._tcp.prod.test srv c!2.prod.test 7000"
        ));
        assert!(proxy.wait_for_log("is left out").contains("2.prod.test"));
        machine.hosts("127.0.2.1 c1.prod.test\n");
        eventually_eq("the hosts file wins", "127.0.2.1".into(), || {
            proxy.connect("key").try_line().unwrap_or_default()
        });
    });
}

#[test]
fn a_failure_in_one_search_domain_does_not_lead_to_the_next() {
    on_own_machine(|machine| {
        let _backend = backend_on_every_address();
        let staging = "*.staging.test 127.0.9.9\n _c._tcp.staging.test srv c.staging.test 7000";
        let records = format!(
            "c.prod.test 127.0.1.1\n _c._tcp.prod.test srv node.test 7000\n node.test 127.0.1.1
             alias.prod.test cname node.test\n {staging}"
        );
        let server = NameServer::system("127.0.0.1", &records);
        machine.resolv_conf(PROD_THEN_STAGING);
        let configs = [
            listing("c"),
            listing("alias"),
            listing("c.prod.test"),
            discovering("srv = '_c._tcp'"),
        ];
        let configs = configs.map(|config| often(config).set("dns", "timeout = '5s'"));
        let short = configs[3].clone().set("dns", "timeout = '1s'");
        let proxies = [&configs[0], &configs[1], &configs[2], &short].map(Proxy::start);
        let mut clients = proxies.each_ref().map(|proxy| proxy.greeted("key").0);
        for fault in ["servfail", "servfail A\n *.prod.test servfail SRV", "drop"] {
            server.serve(&format!("*.prod.test {fault}\n {records}"));
            let before = proxies.each_ref().map(failures);
            for (proxy, before) in proxies.iter().zip(before) {
                eventually(fault, || failures(proxy) > before + 1.0);
                assert_eq!(proxy.backend_of("key"), "127.0.1.1", "{fault}");
            }
        }
        clients.iter_mut().for_each(|client| client.expect_echo());

        // An upgrade keeps the last good answer. A new process has none, and must not take the wrong one.
        server.serve(&format!("*.prod.test servfail\n {records}"));
        proxies[0].upgrade();
        assert_eq!(proxies[0].backend_of("key"), "127.0.1.1");
        Proxy::start(listing("c")).connect("key").expect_reset();

        // A name that has really left the first domain does lead to the second.
        server.serve(staging);
        assert!(machine.getent("c").contains(&[127, 0, 9, 9].into()));
        clients[0].expect_close();
        assert_eq!(proxies[0].backend_of("key"), "127.0.9.9");
    });
}

#[test]
fn a_name_written_in_full_resolves_although_a_search_domain_is_broken() {
    on_own_machine(|machine| {
        let _backend = backend_on_every_address();
        let records = "*.prod.test servfail\n alias.test cname node.test\n node.test 127.0.1.1";
        let _server = NameServer::system("127.0.0.1", records);
        machine.resolv_conf(&format!("{PROD_THEN_STAGING}options ndots:5\n"));
        for name in ["alias.test", "node.test"] {
            assert_eq!(Proxy::start(listing(name)).backend_of("key"), "127.0.1.1");
        }
    });
}

#[test]
fn a_family_that_fails_keeps_its_members_and_one_that_is_gone_does_not() {
    on_own_machine(|_| {
        let records = "all.test 127.0.1.1\n all.test ::1";
        let server = NameServer::system("127.0.0.1", records);
        let proxy = Proxy::start(often(discovering("dns = 'all.test:7000'")));
        let members = [("127.0.1.1:7000", 1.0), ("[::1]:7000", 1.0)];
        for kind in ["A", "AAAA"] {
            server.serve(&format!("all.test servfail {kind}\n {records}"));
            wait_for_failed_lookups(&proxy);
            assert_eq!(proxy.metric("hrw_pool_backends", &[]), 2.0);
        }
        proxy.wait_for_log("for IPv6 only");
        proxy.upgrade();
        wait_for_failed_lookups(&proxy);
        assert_eq!(proxy.metric("hrw_pool_backends", &[]), 2.0);
        let route = run(binary()
            .args(["route", "key", "-c"])
            .arg(proxy.config_path()));
        assert!(
            route.stderr.contains("cannot resolve all.test"),
            "{route:?}"
        );
        assert!(!proxy.log().contains("removed"));

        server.serve("all.test 127.0.1.1");
        wait_for_members(&proxy, &members[..1]);
    });
}
