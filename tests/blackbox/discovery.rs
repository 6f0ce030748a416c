//! Backends' addresses, and DNS. Every test names its own server or has a network of its own, so no
//! query leaves loopback.

mod identity;
mod name_server;
mod namespace;
mod servers;
mod slow;
mod system;

use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::os::unix::net::UnixListener;

use tempfile::TempDir;

use crate::rig::*;

/// The same port on another address that only this process uses.
fn sibling(address: SocketAddr) -> SocketAddr {
    let [_, high, middle, low] = own_ip().octets();
    (Ipv4Addr::new(127, high + 64, middle, low), address.port()).into()
}

fn host(name: &str, backend: &Mock) -> String {
    format!("host-record={name},{}", backend.address.ip())
}

fn with_port(name: &str, backend: &Mock) -> String {
    format!("{name}:{}", backend.address.port())
}

/// An SRV record for `_cache._tcp.test`, and its target's address.
fn service(target: &str, backend: &Mock, priority: u16, weight: u16) -> [String; 2] {
    let port = backend.address.port();
    let record = format!("srv-host=_cache._tcp.test,{target},{port},{priority},{weight}");
    [record, host(target, backend)]
}

const SRV: &str = "discover = [{ srv = '_cache._tcp.test' }]";

#[track_caller]
fn wait_for_members(proxy: &Proxy, expected: &[(&str, f64)]) {
    let expected = expected
        .iter()
        .map(|&(name, weight)| (name.to_owned(), weight));
    eventually_eq("the members", expected.collect(), || {
        (proxy.metrics().samples.into_iter())
            .filter(|sample| sample.name == "hrw_backend_weight")
            .map(|sample| (sample.labels["backend"].clone(), sample.value))
            .collect::<std::collections::BTreeMap<_, _>>()
    });
}

fn wait_for_failed_lookups(proxy: &Proxy) {
    let failures = || proxy.metric("hrw_dns_failures_total", &[]);
    let before = failures();
    eventually("look-ups fail", || failures() > before + 1.0);
}

#[test]
fn a_backend_may_be_an_ipv6_address_a_name_or_a_unix_socket() {
    let on_ipv6 = |name| Mock::named_at("[::1]:0".parse().unwrap(), name);
    let (six, named, named_six) = (on_ipv6("six"), Mock::named("a"), on_ipv6("aaaa"));
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("cache.sock");
    let unix = UnixListener::bind(&path).unwrap();
    std::thread::spawn(move || unix.accept().unwrap().0.write_all(b"unix\n"));
    // The second name's IPv4 address refuses, so its IPv6 address is used.
    let both = format!("host-record=both.test,{},::1", sibling(named.address).ip());
    let dns = Dns::start(&[host("a.test", &named), both]);
    let config = (dns.add_to(Config::pinned()))
        .backend("six", six.address)
        .backend("a", with_port("a.test", &named))
        .backend("aaaa", with_port("both.test", &named_six))
        .backend("unix", format!("unix:{}", path.display()));
    let (proxy, names) = (Proxy::start(config), ["six", "a", "aaaa", "unix"]);
    for name in names {
        assert_eq!(
            proxy.backend_of(Homes::equal(&names).key_for(&[name])),
            name
        );
    }
}

#[test]
fn a_name_may_be_missing_at_first_then_move_and_then_outlive_dns() {
    let (first, spare) = (Mock::named("first"), Mock::named("spare"));
    let second = Mock::named_at(sibling(first.address), "second");
    let mut dns = Dns::start(&[]);
    let config = (dns.add_to(Config::bounded()))
        .set("dns", "timeout = '200ms'")
        .health("eject_after = 1000")
        .backend("a", with_port("a.test", &first))
        .backend("spare", spare.address);
    let (proxy, key) = (
        Proxy::start(config),
        Homes::equal(&["a", "spare"]).key_for(&["a"]),
    );
    let membership = proxy.metric("hrw_pool_membership_fingerprint", &[]);
    assert!(proxy.wait_for_log("cannot resolve").contains("a.test"));
    assert_eq!(proxy.backend_of(&key), "spare");

    for (backend, name) in [(&first, "first"), (&second, "second")] {
        dns.serve(&[host("a.test", backend)]);
        eventually_eq("the address", name.into(), || proxy.backend_of(&key));
    }
    let outages: [fn(&mut Dns); _] = [|dns| dns.serve(&[]), |dns| dns.freeze(), |dns| dns.kill()];
    for outage in outages {
        outage(&mut dns);
        wait_for_failed_lookups(&proxy);
        assert_eq!(proxy.backend_of(&key), "second");
    }
    assert_eq!(
        proxy.metric("hrw_pool_membership_fingerprint", &[]),
        membership
    );
}

#[test]
fn a_silent_server_delays_the_start_only_by_the_timeout_and_is_reported() {
    let silent = UdpSocket::bind(free_address()).unwrap();
    let config = Config::bounded()
        .set(
            "dns",
            format!("servers = ['{}']", silent.local_addr().unwrap()),
        )
        .set("dns", "timeout = '100ms'")
        .set("dns", "refresh = '1h'");
    let proxy = Proxy::start(config.backend("a", "a.test:11211"));
    assert!(proxy.wait_for_log("cannot resolve").contains("a.test"));
    proxy.connect("key").expect_reset();
}

#[test]
fn srv_records_name_backends_by_target_so_a_new_address_moves_no_key() {
    let (zero, one, backup) = (
        Mock::named("zero"),
        Mock::named("one"),
        Mock::named("backup"),
    );
    let moved = Mock::named_at(sibling(one.address), "moved");
    let records = |one: &Mock| {
        let first = [
            service("pod-0.test", &zero, 0, 0),
            service("pod-1.test", one, 0, 3),
        ];
        [first.concat(), service("backup.test", &backup, 1, 1).into()].concat()
    };
    let mut dns = Dns::start(&records(&one));
    let proxy = Proxy::start(dns.add_to(Config::pinned().pool(SRV)));
    let names = [
        with_port("pod-0.test", &zero),
        with_port("pod-1.test", &one),
    ];
    let members = [(&*names[0], 1.0), (&*names[1], 3.0)];
    let keys = members.map(|(name, _)| Homes::new(&members).key_for(&[name]));
    wait_for_members(&proxy, &members);
    let [(mut at_zero, first), (mut at_one, second)] =
        keys.each_ref().map(|key| proxy.greeted(key));
    assert_eq!([first, second], ["zero", "one"]);

    dns.serve(&records(&moved));
    at_one.expect_close();
    assert_eq!(proxy.backend_of(&keys[1]), "moved");
    dns.serve(&service("pod-0.test", &zero, 0, 0));
    wait_for_members(&proxy, &members[..1]);
    dns.serve(&[]);
    wait_for_failed_lookups(&proxy);
    assert_eq!(proxy.backend_of(&keys[1]), "zero");
    at_zero.expect_echo();
}

#[test]
fn an_srv_answer_too_long_for_a_datagram_is_read_whole() {
    let backend = Mock::named("any");
    let records = (0..150).flat_map(|pod| service(&format!("pod-{pod}.test"), &backend, 0, 1));
    let dns = Dns::start(&records.collect::<Vec<_>>());
    // On a busy machine some targets resolve only after the start, and no probe would undo an ejection.
    let config = Config::pinned().pool(SRV).health("eject_after = 1000000");
    let proxy = Proxy::start(dns.add_to(config));
    proxy.wait_for_metric("hrw_pool_backends", &[], 150.0);
    eventually("its target resolves", || {
        proxy.connect("key").try_line().is_ok()
    });
}

#[test]
fn each_address_of_a_name_is_a_backend_and_a_listed_one_takes_its_place() {
    let six = Mock::named_at("[::1]:0".parse().unwrap(), "six");
    let port = six.address.port();
    let four = SocketAddr::from((own_ip(), port));
    let addresses = [four, sibling(four), six.address];
    let records = addresses.map(|address| format!("host-record=all.test,{}", address.ip()));
    let names = addresses.map(|address| address.to_string());
    let members = names.each_ref().map(|name| (name.as_str(), 2.0));
    let mut dns = Dns::start(&records[..1]);
    let source = format!("discover = [{{ dns = 'all.test:{port}', weight = 2 }}]");
    let config = dns.add_to(Config::bounded().pool(source));
    let proxy = Proxy::start(&config);
    wait_for_members(&proxy, &members[..1]);
    dns.serve(&records);
    wait_for_members(&proxy, &members);
    assert_eq!(
        proxy.backend_of(Homes::new(&members).key_for(&[&names[2]])),
        "six"
    );

    proxy.reload(config.backend_with(&names[0], four, "weight = 5"));
    wait_for_members(&proxy, &[(&names[0], 5.0), members[1], members[2]]);
}

#[test]
fn only_bounded_mode_moves_on_to_a_names_second_server() {
    let dead = refusing();
    let second = Mock::named_at(sibling(dead), "second");
    let records = [dead, second.address].map(|at| format!("host-record=two.test,{}", at.ip()));
    let dns = Dns::start(&records);
    let with_backend =
        |config: Config| dns.add_to(config.backend("a", with_port("two.test", &second)));

    let proxy = Proxy::start(with_backend(Config::bounded()));
    assert_eq!(proxy.backend_of("key"), "second");
    let proxy = Proxy::start(with_backend(Config::pinned()));
    proxy.connect("key").expect_reset();
}

#[test]
fn a_pinned_pool_serves_nobody_until_every_source_has_answered() {
    let (listed, found) = (Mock::named("listed"), Mock::named("found"));
    let mut dns = Dns::start(&[]);
    let config = Config::pinned().pool(SRV).backend("listed", listed.address);
    let proxy = Proxy::start(dns.add_to(config));
    proxy.connect("key").expect_reset();
    dns.serve(&service("pod.test", &found, 0, 1));
    wait_for_members(
        &proxy,
        &[("listed", 1.0), (&with_port("pod.test", &found), 1.0)],
    );
}

#[test]
fn an_upgrade_keeps_the_last_good_answers() {
    let backend = Mock::named("a");
    let mut dns = Dns::start(&service("pod.test", &backend, 0, 1));
    let config = Config::bounded().pool(SRV).backend("never", "never.test:1");
    let proxy = Proxy::start(dns.add_to(config));
    dns.serve(&[]);
    proxy.upgrade();
    assert_eq!(proxy.backend_of("key"), "a");
    dns.freeze();
    proxy.upgrade();
    assert_eq!(proxy.backend_of("key"), "a");
}

#[test]
fn a_pinned_name_that_has_moved_before_an_upgrade_is_never_served_from_both_addresses() {
    let old = Mock::named("old");
    let new = Mock::named_at(sibling(old.address), "new");
    let mut dns = Dns::start(&[host("a.test", &old)]);
    let config = dns.add_to(Config::pinned().backend("a", with_port("a.test", &old)));
    let proxy = Proxy::start(config.set("dns", "refresh = '1h'"));
    let (mut held, _) = proxy.greeted("key");
    dns.serve(&[host("a.test", &new)]);
    proxy.upgrade();
    eventually("a client reaches the new address", || {
        (proxy.connect("key").try_line()).is_ok_and(|name| name == "new")
    });
    // It may have been closed already.
    let _ = held.write(b"a write that the new home would never see");
    assert_eq!(held.rest().0, b"");
}

#[test]
fn an_upgrade_waits_for_a_pinned_pools_new_source() {
    let backend = Mock::named("a");
    let mut dns = Dns::start(&[]);
    let config = dns.add_to(Config::pinned().backend("a", backend.address));
    let (proxy, with_source) = (Proxy::start(&config), config.pool(SRV));
    // The new binary takes the file as a reload, so the pool keeps its members.
    proxy.rewrite(&with_source);
    proxy.upgrade();
    proxy.wait_for_log("keeps its members");
    let line = proxy.try_upgrade().unwrap_err();
    assert!(line.contains("_cache._tcp.test does not resolve"), "{line}");
    assert_eq!(proxy.backend_of("key"), "a");

    dns.serve(&service("pod.test", &backend, 0, 1));
    proxy.wait_for_metric("hrw_pool_backends", &[], 2.0);
    proxy.upgrade();
}

#[test]
fn a_new_answer_rebuilds_only_the_pools_that_use_it() {
    let backend = Mock::named("a");
    let mut dns = Dns::start(&[]);
    // This pool warns each time that its members are worked out.
    let doubled =
        "{ name = 'x', address = '127.0.0.1:1' }, { name = 'y', address = '127.0.0.1:1' }";
    let config = (Config::bounded().pool(SRV))
        .set("pool.other", "mode = 'pinned'")
        .set("pool.other", format!("backends = [{doubled}]"));
    let proxy = Proxy::start(dns.add_to(config));
    dns.serve(&service("pod.test", &backend, 0, 1));
    proxy.wait_for_metric("hrw_pool_backends", &[("pool", "cache")], 1.0);
    proxy.signal(Signal::TERM);
    proxy.wait_for_exit();
    assert_eq!(proxy.log().matches("same address").count(), 1);
}
