//! A successor that cannot take connections is started beside the old process, which drains.

use super::*;

/// A pinned pool on the usual port, and a bounded one on `other`.
fn two_pools(pinned: &Mock, other: std::net::SocketAddr, bounded: &Mock) -> String {
    let config = Config::pinned().process("drain_timeout = '1h'");
    format!(
        "{}[[listener]]\naddress = '{other}'\npool = 'other'\n\
         [pool.other]\nmode = 'bounded'\nbackends = [{{ address = '{}' }}]\n",
        config.backend("a", pinned.address),
        bounded.address
    )
}

fn greeted_at(address: std::net::SocketAddr) -> TcpStream {
    let mut client = connect(address);
    client.send(header("key"));
    client.line();
    client
}

#[test]
fn pinned_connections_are_closed_and_the_others_drain() {
    let (backend, other, installed) = (Mock::named("a"), free_address(), Installed::new());
    let proxy = installed
        .launch(two_pools(&backend, other, &backend))
        .start();
    let [mut pinned, mut bounded] = [proxy.address, other].map(greeted_at);
    installed.build_without_hand_over("");
    let (old, new) = (proxy.pid(), proxy.upgrade());
    assert_ne!(old, new);
    pinned.expect_close();
    assert_eq!(proxy.status()["pid"], new);
    assert_eq!(proxy.backend_of("key"), "a");
    bounded.expect_echo();
    drop(bounded);
    assert!(proxy.wait_for_exit().success());
    greeted_at(other).expect_echo();
}

#[test]
fn a_connection_whose_pool_is_pinned_only_in_the_new_file_is_closed_too() {
    let (backend, installed) = (Mock::named("a"), Installed::new());
    let proxy = installed
        .launch(Config::bounded().backend("a", backend.address))
        .start();
    let (mut held, _) = proxy.greeted("key");
    proxy.rewrite(Config::pinned().backend("a", backend.address));
    installed.build_without_hand_over("");
    proxy.upgrade();
    held.expect_close();
}

#[test]
fn one_that_hangs_is_killed_and_the_paused_clients_go_on() {
    let (backend, installed) = (Mock::named("a"), Installed::new());
    let proxy = installed
        .launch(Config::pinned().backend("a", backend.address))
        .start();
    let (mut held, _) = proxy.greeted("key");
    installed.build_without_hand_over("exec sleep 15");
    assert!(
        proxy
            .try_upgrade()
            .unwrap_err()
            .contains("not ready within")
    );
    held.expect_echo();
    // The port closes only if no other process has it.
    proxy.signal(Signal::TERM);
    drop(held);
    proxy.wait_for_exit();
    assert!(try_connect(proxy.address).is_err());
}

#[test]
fn it_is_not_started_without_a_name_that_only_the_old_process_still_knows() {
    let (backend, installed) = (Mock::named("a"), Installed::new());
    let records = [format!("host-record=a.test,{}", backend.address.ip())];
    let mut dns = Dns::start(&records);
    let config = Config::bounded().backend("a", format!("a.test:{}", backend.address.port()));
    let proxy = installed.launch(dns.add_to(config)).start();
    installed.build_without_hand_over("");
    dns.serve(&[]);
    assert!(
        proxy
            .try_upgrade()
            .unwrap_err()
            .contains("a.test does not resolve")
    );
    dns.serve(&records);
    proxy.upgrade();
    assert_eq!(proxy.backend_of("key"), "a");
}

#[test]
#[ignore = "scripts/test-upgrade builds the released binary, and runs this"]
fn from_the_released_build_to_this_one_and_back() {
    let released = std::env::var_os("RELEASED_BINARY").expect("RELEASED_BINARY");
    let ([a, b], other, installed) = (
        ["a", "b"].map(Mock::named),
        free_address(),
        Installed::new(),
    );
    installed.link(&released);
    let proxy = &installed.launch(two_pools(&a, other, &a)).start();
    let newcomer = || {
        let mut client = greeted_at(other);
        client.finish();
        client.expect_rest("", Ending::Eof);
    };
    under_load([newcomer; 3], |load| {
        let [mut pinned, mut bounded] = [proxy.address, other].map(greeted_at);
        installed.this_build();
        proxy.upgrade();
        load.run_for(20);
        pinned.expect_echo();
        // The released process drains, and follows this one's file even through another upgrade.
        proxy.upgrade();
        proxy.reload(two_pools(&b, other, &a));
        pinned.expect_reset();
        bounded.expect_echo();
        installed.link(&released);
        assert!(proxy.try_upgrade().unwrap_err().contains("still draining"));
        drop(bounded);
        assert!(proxy.wait_for_exit().success());

        let [mut pinned, mut bounded] = [proxy.address, other].map(greeted_at);
        let routed = "[pool.routed]\nmode = 'pinned'\nprotocol = 'redis'\nbackends = [{ address = '127.0.0.1:1' }]";
        proxy.rewrite(two_pools(&b, other, &a) + routed);
        assert!(
            proxy
                .try_upgrade()
                .unwrap_err()
                .contains("ended before it was ready")
        );
        pinned.expect_echo();
        proxy.rewrite(two_pools(&b, other, &a));
        let pid = proxy.upgrade();
        assert_eq!(
            fs::read_link(format!("/proc/{pid}/exe")).unwrap(),
            fs::canonicalize(&released).unwrap()
        );
        pinned.expect_close();
        load.run_for(20);
        bounded.expect_echo();
        assert_eq!(proxy.backend_of("key"), "b");
    });
    proxy.signal(Signal::TERM);
    proxy.wait_for_nth_log(2, "stopped");
}
