//! The system's resolver when DNS is slow, or drops queries.

use super::name_server::NameServer;
use super::namespace::on_own_machine;
use super::system::{PORT, backend_on_every_address, failures, listing, often};
use crate::rig::*;

/// Backends `n0.test` and so on, each at an address of its own, and the records for them.
fn many_names(count: usize) -> (Config, String) {
    let mut config = Config::pinned();
    let mut records = String::new();
    for number in 0..count {
        config = config.backend(&format!("n{number}"), format!("n{number}.test:{PORT}"));
        records += &format!(
            "n{number}.test 127.1.{}.{}\n",
            number / 250,
            number % 250 + 1
        );
    }
    (config, records)
}

#[track_caller]
fn expect_every_key_served(proxy: &Proxy) {
    for number in 0..200 {
        assert!(
            proxy
                .backend_of(format!("key:{number}"))
                .starts_with("127.1.")
        );
    }
}

#[test]
fn dropped_ipv6_queries_cost_no_name_its_ipv4_address() {
    on_own_machine(|_| {
        let _backend = backend_on_every_address();
        let (config, records) = many_names(100);
        let rules = format!("* drop AAAA\n {records} _c._tcp.test srv n0.test 7000\n");
        let server = NameServer::system("127.0.0.1", &rules);
        let proxy = Proxy::start(often(config.pool("discover = [{ srv = '_c._tcp.test' }]")));
        expect_every_key_served(&proxy);
        assert!(failures(&proxy) >= 100.0);
        // Changes are still seen, although every look-up of both families hangs.
        server.serve(&format!(
            "{rules} _c._tcp.test srv new.test 7000\n new.test 127.1.9.9"
        ));
        proxy.wait_for_metric("hrw_pool_backends", &[], 102.0);
        expect_every_key_served(&proxy);
    });
}

#[test]
fn a_start_a_reload_and_an_upgrade_wait_for_many_slow_names() {
    on_own_machine(|_| {
        let _backend = backend_on_every_address();
        let (config, records) = many_names(1000);
        let _server = NameServer::system("127.0.0.1", &format!("* delay 50\n {records}"));
        // Less than the names take together.
        let impatient = |config: Config| config.set("dns", "timeout = '1s'");
        let proxy = Proxy::start(impatient(config.clone()));
        expect_every_key_served(&proxy);
        proxy.upgrade();
        expect_every_key_served(&proxy);
        assert_eq!(failures(&proxy), 0.0);

        let proxy = Proxy::start(impatient(many_names(1).0));
        proxy.reload(impatient(config));
        expect_every_key_served(&proxy);
    });
}

#[test]
fn an_answer_that_comes_after_the_timeout_is_still_used() {
    on_own_machine(|_| {
        let _backend = backend_on_every_address();
        let _server = NameServer::system("127.0.0.1", "* delay 400\n a.test 127.0.1.1");
        let config = (listing("a.test").health("eject_after = 1000000"))
            .set("dns", "timeout = '50ms'")
            .set("dns", "refresh = '300ms'");
        let proxy = Proxy::start(config);
        assert!(proxy.wait_for_log("cannot resolve").contains("dns.timeout"));
        eventually("it resolves", || proxy.connect("key").try_line().is_ok());
    });
}

#[test]
fn look_ups_that_hang_are_bounded_and_hold_up_no_scrape_and_no_exit() {
    on_own_machine(|machine| {
        let server = NameServer::system("127.0.0.1", "* drop");
        // Far longer than any wait in a test.
        machine.resolv_conf("nameserver 127.0.0.1\noptions timeout:30 attempts:5\n");
        let proxy = Proxy::start(often(many_names(200).0).set("dns", "timeout = '20ms'"));
        eventually("ten rounds fail", || failures(&proxy) >= 2000.0);
        let threads = std::fs::read_dir(format!("/proc/{}/task", proxy.pid()));
        assert!(threads.unwrap().count() < 80);

        let patient = |name| listing(name).set("dns", "timeout = '1h'");
        let starting = Launch::config(patient("start.test")).spawn();
        let reloading = Proxy::start(listing("127.0.0.1"));
        reloading.rewrite(patient("reload.test"));
        reloading.signal(Signal::HUP);
        for name in ["start.test", "reload.test"] {
            eventually("it asks", || server.queries_for(name) > 0);
        }
        assert_eq!(reloading.metric("hrw_pool_backends", &[]), 1.0);
        for proxy in [proxy, starting, reloading] {
            proxy.signal(Signal::TERM);
            assert!(proxy.wait_for_exit().success());
        }
    });
}
