//! Several name servers, or one that fails, in `dns.servers`.

use super::name_server::NameServer;
use super::namespace::on_own_machine;
use super::{wait_for_failed_lookups, with_port};
use crate::rig::*;

fn asking(servers: &[&NameServer], config: Config) -> Config {
    let addresses: Vec<_> = (servers.iter().map(|server| server.address.to_string())).collect();
    config.set("dns", format!("servers = {addresses:?}"))
}

#[test]
fn the_first_server_that_works_decides_however_quick_the_next_is() {
    let backend = Mock::named("a");
    let record = format!("shop_cache_1 {}", backend.address.ip());
    let start = |rules: &str| NameServer::start(free_address(), rules);
    let (slow, knows_nothing) = (start(&format!("* delay 100\n {record}")), start(""));
    let (dead, broken) = (start("* drop"), start("* servfail"));
    for servers in [[&slow, &knows_nothing], [&dead, &slow], [&broken, &slow]] {
        let config = Config::pinned().backend("a", with_port("shop_cache_1", &backend));
        let config = config.set("dns", "timeout = '1s'");
        assert_eq!(
            Proxy::start(asking(&servers, config)).backend_of("key"),
            "a"
        );
    }
}

#[test]
fn a_family_that_fails_keeps_its_members_and_is_counted() {
    let records = "all.test 127.0.1.1\n all.test ::1";
    let server = NameServer::start(free_address(), records);
    let config = (Config::pinned().pool("discover = [{ dns = 'all.test:1' }]"))
        .set("dns", "refresh = '20ms'")
        .set("dns", "timeout = '400ms'");
    let proxy = Proxy::start(asking(&[&server], config));
    proxy.wait_for_metric("hrw_pool_backends", &[], 2.0);
    for fault in ["servfail A", "servfail AAAA", "drop AAAA"] {
        server.serve(&format!("all.test {fault}\n {records}"));
        wait_for_failed_lookups(&proxy);
        assert_eq!(proxy.metric("hrw_pool_backends", &[]), 2.0, "{fault}");
    }
}

#[test]
fn a_reload_that_waits_for_a_name_is_replaced_by_the_next() {
    let (backend, server) = (
        Mock::named("a"),
        NameServer::start(free_address(), "* drop"),
    );
    let config = asking(&[&server], Config::pinned()).set("dns", "timeout = '1h'");
    let proxy = Proxy::start(config.clone().backend("old", refusing()));
    proxy.rewrite(config.clone().backend("mistake", "mistake.test:1"));
    proxy.signal(Signal::HUP);
    eventually("it asks", || server.queries_for("mistake.test") > 0);
    proxy.reload(config.backend("a", backend.address));
    assert_eq!(proxy.backend_of("key"), "a");
}

#[test]
fn the_hosts_file_still_comes_first_and_no_search_domain_is_added() {
    on_own_machine(|machine| {
        let (listed, found) = (Mock::named("listed"), Mock::named("found"));
        let rules = format!("*.wild.test 127.0.9.9\n found {}", found.address.ip());
        let server = NameServer::start(free_address(), &rules);
        machine.hosts(&format!(
            "{} listed.test shop_cache_1\n",
            listed.address.ip()
        ));
        machine.resolv_conf("search wild.test\n");
        for (name, backend, greeting) in [
            ("listed.test", &listed, "listed"),
            ("shop_cache_1", &listed, "listed"),
            ("found", &found, "found"),
        ] {
            let config = Config::pinned().backend("a", with_port(name, backend));
            assert_eq!(
                Proxy::start(asking(&[&server], config)).backend_of("key"),
                greeting
            );
        }
    });
}
